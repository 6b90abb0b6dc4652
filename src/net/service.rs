//! What every listener does with a request: respond or defer, then count and report the reply.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use arc_swap::{ArcSwap, ArcSwapOption};
use futures::StreamExt;

use super::cookies::{self, Cookie, Cookies};
use super::counters::{Counters, Totals};
use super::deferred::{BUSY, BoundedHandler, Forward, Later, Origin, Replies};
use super::faults::{Effect, Faults, INJECTED};
use super::queries::QueryLog;
use super::rate_limit::{Admission, RateLimit};
use crate::authority::answer::{Asker, Reply, Responder, Response, Transport, bare_reply};
use crate::authority::store::{Snapshot, Store};
use crate::dns::wire::{MAX_MESSAGE, Malformed, PLAIN_UDP_SIZE, Query, Rcode, code_and_type, flag};
use crate::tasks::Tasks;

/// Is shown each reply, on the thread that made it, before it is sent. For a request that gets
/// none, it is shown that.
pub type Observer = Box<dyn Fn(Asker, &[u8]) + Send + Sync>;

/// The service that takes the listeners' requests now. New settings bring a new one.
pub type Current = Arc<ArcSwap<Service>>;

/// What each service passes on to the next.
#[derive(Default)]
pub struct Lasting {
    /// Owns all that runs for the server.
    pub tasks: Tasks,
    /// For all but the UDP workers.
    pub(super) shared_counters: Counters,
    worker_counters: Mutex<Vec<Arc<Counters>>>,
}

impl Lasting {
    pub(super) fn counters_for_worker(&self) -> Arc<Counters> {
        let counters = Arc::new(Counters::default());
        self.worker_counters.lock().expect("not poisoned").push(counters.clone());
        counters
    }
}

/// The parts that all listeners share.
pub struct Service {
    /// What is served.
    pub store: Store,
    /// Turns a query into a reply.
    pub responder: Arc<Responder>,
    /// Owns what ends with this service.
    pub tasks: Tasks,
    pub lasting: Arc<Lasting>,
    observer: Option<Observer>,
    /// Keeps the observer's first panic, which must not take the server with it.
    pub(crate) observing: Tasks,
    /// Set if the latest queries are kept.
    pub(crate) queries: Option<Arc<QueryLog>>,
    /// Takes the queries to be forwarded.
    pub(crate) forwarder: Option<Box<dyn Forward>>,
    pub(crate) cookies: Option<Cookies>,
    /// Applies only if `cookies` is set, since a valid cookie exempts a client.
    pub(crate) rate_limit: Option<RateLimit>,
    pub faults: Faults,
    /// Whether the API may inject them too.
    #[cfg_attr(not(feature = "powerdns"), allow(dead_code, reason = "only the API asks"))]
    pub(crate) takes_faults_by_api: bool,
    /// Takes updates, transfers and signed queries.
    pub privileged: ArcSwapOption<BoundedHandler>,
}

/// What became of a request.
pub(super) enum Handled {
    Silence,
    /// The reply is in the buffer, with this length.
    Now(usize),
    Later(Pending),
}

/// The replies to a deferred request.
pub(super) struct Pending {
    service: Arc<Service>,
    asker: Asker,
    replies: Later,
    is_reported: bool,
    /// The request, if its reply may need a cookie, or an observer may need to be shown it.
    request: Option<Vec<u8>>,
    /// Its id among the queries that are kept.
    id: Option<u64>,
}

impl Pending {
    pub async fn next(&mut self) -> Option<Vec<u8>> {
        let (mut reply, origin) = self.replies.next().await?;
        // A transfer is many messages, but one request.
        if !self.is_reported
            && let Some((rcode, rtype)) = code_and_type(&reply)
        {
            let Service { lasting, cookies, .. } = &*self.service;
            lasting.shared_counters.count(self.asker.transport, rtype, rcode, reply.len());
            if let Some((cookies, request)) = cookies.as_ref().zip(self.request.as_ref()) {
                let made = Reply { len: reply.len(), rcode, rtype };
                reply.resize(PLAIN_UDP_SIZE.max(made.len + cookies::ROOM), 0);
                let len = cookies.add(request, self.asker, made, &mut reply);
                reply.truncate(len);
            }
            self.report(Some((&reply, origin)));
        }
        Some(reply)
    }

    fn report(&mut self, reply: Option<(&[u8], Origin)>) {
        self.is_reported = true;
        if let Some((queries, id)) = self.service.queries.as_ref().zip(self.id) {
            queries.end(id, reply);
        }
        if let Some(message) = reply.map(|(reply, _)| reply).or(self.request.as_deref()) {
            self.service.observe(self.asker, message);
        }
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if !self.is_reported {
            self.report(None);
        }
    }
}

impl Service {
    /// A service that only answers from the store, until more is set.
    pub fn new(store: Store, responder: Arc<Responder>, observer: Option<Observer>) -> Self {
        let lasting = Arc::<Lasting>::default();
        Self {
            store,
            responder,
            tasks: lasting.tasks.child(),
            lasting,
            observer,
            observing: Tasks::default(),
            queries: None,
            forwarder: None,
            cookies: None,
            rate_limit: None,
            faults: Faults::default(),
            takes_faults_by_api: false,
            privileged: ArcSwapOption::empty(),
        }
    }

    /// Makes it one that can take another's place.
    pub(crate) fn sharing(self, lasting: Arc<Lasting>) -> Self {
        Self { tasks: lasting.tasks.child(), lasting, ..self }
    }

    /// The counts so far.
    pub fn totals(&self) -> Totals {
        let workers = self.lasting.worker_counters.lock().expect("not poisoned");
        let all = workers.iter().map(Arc::as_ref).chain([&self.lasting.shared_counters]);
        Totals::of(&all.collect::<Vec<_>>())
    }

    /// The one reply to a request, for a listener that sends no more than one.
    pub async fn exchange(self: &Arc<Self>, packet: &[u8], asker: Asker) -> Option<Vec<u8>> {
        let mut out = vec![0; MAX_MESSAGE];
        match self.handle(
            &self.store.snapshot(),
            packet,
            asker,
            &mut out,
            &self.lasting.shared_counters,
        ) {
            Handled::Silence => None,
            Handled::Now(length) => Some(out[..length].to_vec()),
            Handled::Later(mut pending) => pending.next().await,
        }
    }

    /// Deals with a request, and signs what that takes.
    pub(super) fn handle(
        self: &Arc<Self>,
        snapshot: &Snapshot,
        packet: &[u8],
        asker: Asker,
        out: &mut [u8],
        counters: &Counters,
    ) -> Handled {
        self.intercept(packet, asker, out, counters)
            .unwrap_or_else(|| self.answer(snapshot, packet, asker, out, counters))
    }

    /// Deals with a request that is not to get its usual answer.
    #[inline]
    pub(super) fn intercept(
        self: &Arc<Self>,
        packet: &[u8],
        asker: Asker,
        out: &mut [u8],
        counters: &Counters,
    ) -> Option<Handled> {
        if let Some(cookies) = &self.cookies
            && let Some(handled) = self.turn_away(cookies, packet, asker, out, counters)
        {
            return Some(handled);
        }
        if self.faults.has_any() { self.fail(packet, asker, out, counters) } else { None }
    }

    /// Deals with a request that meets an injected fault.
    #[cold]
    fn fail(
        self: &Arc<Self>,
        packet: &[u8],
        asker: Asker,
        out: &mut [u8],
        counters: &Counters,
    ) -> Option<Handled> {
        let (query, snapshot) = (Query::parse(packet).ok()?, self.store.snapshot());
        let hit = self.faults.take(&snapshot, &query, asker)?;
        let reply = match hit.effect {
            Effect::ServFail => {
                bare_reply(&query, (Rcode::SERVFAIL, flag::RA), Some(INJECTED), out)
            }
            Effect::Refused => bare_reply(&query, (Rcode::REFUSED, flag::RA), Some(INJECTED), out),
            Effect::Truncate => {
                bare_reply(&query, (Rcode::NOERROR, flag::RA | flag::TC), None, out)
            }
            Effect::NxDomain => hit.deny(&snapshot, (&query, asker), Rcode::NXDOMAIN, out),
            Effect::NoData => hit.deny(&snapshot, (&query, asker), Rcode::NOERROR, out),
            Effect::Drop => {
                self.report(asker, Origin::Fault, packet);
                return Some(Handled::Silence);
            }
            Effect::Delay(delay) => match self.delay(packet, asker, delay) {
                Some(replies) => return Some(self.later(packet, asker, replies, Origin::Fault)),
                None => bare_reply(&query, (Rcode::SERVFAIL, flag::RA), Some(BUSY), out),
            },
        };
        Some(self.now(packet, asker, (reply, Origin::Fault), out, counters))
    }

    /// Deals with a request that is over its network's rate, or is only about its cookie.
    fn turn_away(
        &self,
        cookies: &Cookies,
        packet: &[u8],
        asker: Asker,
        out: &mut [u8],
        counters: &Counters,
    ) -> Option<Handled> {
        let (Ok(query) | Err(Malformed::Partly(query))) = Query::parse(packet) else { return None };
        let cookie = cookies.judge(packet, asker.ip());
        let may_be_forged = asker.transport == Transport::Udp && cookie != Cookie::Valid;
        let limit = self.rate_limit.as_ref().filter(|_| may_be_forged);
        let admission = limit.map_or(Admission::Answer, |limit| limit.admit(asker.ip()));
        if admission != Admission::Answer {
            counters.count_limited();
        }
        let code_and_flags = match (admission, cookie) {
            (Admission::Answer, _) => (Cookies::verdict(cookie, &query, packet)?, 0),
            (Admission::Challenge, Cookie::First | Cookie::Invalid) => (Rcode::BADCOOKIE, 0),
            (Admission::Challenge, _) => (Rcode::NOERROR, flag::TC),
            (Admission::Drop, _) => {
                self.report(asker, Origin::Own, packet);
                return Some(Handled::Silence);
            }
        };
        let reply = bare_reply(&query, code_and_flags, None, out);
        Some(self.now(packet, asker, (reply, Origin::Own), out, counters))
    }

    /// Gives a request its usual answer, and signs what that takes.
    pub(super) fn answer(
        self: &Arc<Self>,
        snapshot: &Snapshot,
        packet: &[u8],
        asker: Asker,
        out: &mut [u8],
        counters: &Counters,
    ) -> Handled {
        let response = self.responder.respond(snapshot, packet, asker, out);
        self.carry_out(response, snapshot, (packet, asker), out, counters)
    }

    /// Does what the responder asks for, short of signing.
    #[inline]
    pub(super) fn carry_out(
        self: &Arc<Self>,
        response: Response,
        snapshot: &Snapshot,
        (packet, asker): (&[u8], Asker),
        out: &mut [u8],
        counters: &Counters,
    ) -> Handled {
        match self.replies(response, snapshot, packet, asker, out) {
            Some(Replies::Now(reply, origin)) => {
                self.now(packet, asker, (reply, origin), out, counters)
            }
            Some(Replies::Later(replies, origin)) => self.later(packet, asker, replies, origin),
            None => {
                counters.count_unanswered();
                Handled::Silence
            }
        }
    }

    #[inline]
    fn replies(
        &self,
        response: Response,
        snapshot: &Snapshot,
        packet: &[u8],
        asker: Asker,
        out: &mut [u8],
    ) -> Option<Replies> {
        Some(match response {
            Response::Forward(local) if let Some(forwarder) = &self.forwarder => {
                forwarder.forward(snapshot, (packet, asker), local, out)
            }
            Response::Privileged(local)
                if asker.transport.takes_signed_requests()
                    && let Some(handler) = self.privileged.load_full() =>
            {
                match handler.start(packet, asker, &out[..local.len], &self.tasks) {
                    Some(replies) => Replies::Later(replies, Origin::Own),
                    None => {
                        let query = Query::parse(packet).ok()?;
                        let reply = bare_reply(&query, (Rcode::SERVFAIL, 0), Some(BUSY), out);
                        Replies::Now(reply, Origin::Own)
                    }
                }
            }
            _ => Replies::Now(response.reply()?, Origin::Own),
        })
    }

    /// Responds after a while, unless too many queries are held back already.
    fn delay(self: &Arc<Self>, packet: &[u8], asker: Asker, delay: Duration) -> Option<Later> {
        let (place, this, packet) = (self.faults.place_to_wait()?, self.clone(), packet.to_vec());
        let (sender, mut receiver) = tokio::sync::mpsc::channel(2);
        self.tasks.spawn(async move {
            tokio::time::sleep(delay).await;
            let (_place, mut out) = (place, vec![0; MAX_MESSAGE]);
            let snapshot = this.store.snapshot();
            let response = this.responder.respond(&snapshot, &packet, asker, &mut out);
            let send = |reply| sender.send((reply, Origin::Fault));
            match this.replies(response, &snapshot, &packet, asker, &mut out)? {
                Replies::Now(reply, _) => send(out[..reply.len].into()).await.ok(),
                Replies::Later(mut later, _) => loop {
                    send(later.next().await?.0).await.ok()?;
                },
            }
        });
        Some(futures::stream::poll_fn(move |context| receiver.poll_recv(context)).boxed())
    }

    #[inline]
    fn now(
        &self,
        packet: &[u8],
        asker: Asker,
        (reply, origin): (Reply, Origin),
        out: &mut [u8],
        counters: &Counters,
    ) -> Handled {
        let len = self.cookies.as_ref().map_or(reply.len, |it| it.add(packet, asker, reply, out));
        counters.count(asker.transport, reply.rtype, reply.rcode, len);
        self.report(asker, origin, &out[..len]);
        Handled::Now(len)
    }

    fn later(
        self: &Arc<Self>,
        packet: &[u8],
        asker: Asker,
        replies: Later,
        origin: Origin,
    ) -> Handled {
        let request = (self.cookies.is_some() || self.observer.is_some()).then(|| packet.into());
        let id = self.queries.as_ref().map(|queries| queries.begin(asker, origin, packet));
        let service = self.clone();
        Handled::Later(Pending { service, asker, replies, is_reported: false, request, id })
    }

    /// Takes the reply, or the request if that gets none.
    #[inline]
    fn report(&self, asker: Asker, origin: Origin, message: &[u8]) {
        if let Some(queries) = &self.queries {
            queries.note(asker, origin, message);
        }
        self.observe(asker, message);
    }

    #[inline]
    fn observe(&self, asker: Asker, message: &[u8]) {
        if let Some(observer) = &self.observer {
            self.observing.run_thread(|| observer(asker, message));
        }
    }
}
