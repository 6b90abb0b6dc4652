//! What every listener does with a request: respond or defer, then count and report the reply.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use arc_swap::{ArcSwap, ArcSwapOption};
use futures::StreamExt;

use super::cookies::{self, Cookie, Cookies};
use super::counters::{Counters, Totals};
use super::deferred::{BUSY, BoundedHandler, Forward, Later, Replies, Request};
use super::faults::{Effect, Faults};
use super::queries::QueryLog;
use super::rate_limit::{Admission, RateLimit};
use crate::authority::answer::{Asker, Reply, Responder, Response, Transport, bare_reply};
use crate::authority::store::{Snapshot, Store};
use crate::dns::wire::{
    ExtendedError, MAX_MESSAGE, Malformed, PLAIN_UDP_SIZE, Query, Rcode, code_and_type, flag,
};
use crate::error::Error;
use crate::tasks::Tasks;

const INJECTED: ExtendedError = ExtendedError(ExtendedError::OTHER, "this fault was injected");

/// Is shown each reply, on the thread that made it, before it is sent. For a query that is
/// dropped on purpose, it is shown that.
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
    observers: Vec<Observer>,
    /// Set if the latest queries are kept.
    pub(crate) queries: Option<Arc<QueryLog>>,
    /// Takes the queries to be forwarded.
    pub(crate) forwarder: Option<Box<dyn Forward>>,
    pub(crate) cookies: Option<Cookies>,
    /// Applies only if `cookies` is set, since a valid cookie exempts a client.
    pub(crate) rate_limit: Option<RateLimit>,
    /// Set if faults may be injected.
    pub faults: Option<Faults>,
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
    /// The request, if its reply may need a cookie.
    request: Option<Vec<u8>>,
}

impl Pending {
    pub async fn next(&mut self) -> Option<Vec<u8>> {
        let mut reply = self.replies.next().await?;
        // A transfer is many messages, but one request.
        if !std::mem::replace(&mut self.is_reported, true)
            && let Some((rcode, rtype)) = code_and_type(&reply)
        {
            self.service.lasting.shared_counters.count(
                self.asker.transport,
                rtype,
                rcode,
                reply.len(),
            );
            if let Some((cookies, request)) =
                self.service.cookies.as_ref().zip(self.request.as_ref())
            {
                let made = Reply { len: reply.len(), rcode, rtype };
                reply.resize(PLAIN_UDP_SIZE.max(made.len + cookies::ROOM), 0);
                let len = cookies.add(request, self.asker, made, &mut reply);
                reply.truncate(len);
            }
            self.service.observe(self.asker, &reply);
        }
        Some(reply)
    }
}

impl Service {
    /// A service that only answers from the store, until more is set.
    pub fn new(store: Store, responder: Arc<Responder>, observers: Vec<Observer>) -> Self {
        let lasting = Arc::<Lasting>::default();
        Self {
            store,
            responder,
            tasks: lasting.tasks.child(),
            lasting,
            observers,
            queries: None,
            forwarder: None,
            cookies: None,
            rate_limit: None,
            faults: None,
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

    pub(crate) fn faults(&self) -> Result<&Faults, Error> {
        let why = "faults are off; switch them on with Builder::faults";
        self.faults.as_ref().ok_or_else(|| Error::Invalid(why.into()))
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
        if let Some(faults) = &self.faults
            && let Ok(query) = Query::parse(packet)
            && let Some(effect) = faults.take(&query, asker.transport)
        {
            let (code_and_flags, error) = match effect {
                Effect::ServFail => ((Rcode::SERVFAIL, flag::RA), Some(INJECTED)),
                Effect::Refused => ((Rcode::REFUSED, flag::RA), Some(INJECTED)),
                Effect::Truncate => ((Rcode::NOERROR, flag::RA | flag::TC), None),
                Effect::Drop => {
                    self.observe(asker, packet);
                    return Some(Handled::Silence);
                }
                Effect::Delay(delay) => match self.delay(packet, asker, delay, faults) {
                    Some(replies) => return Some(self.later(packet, asker, replies)),
                    None => ((Rcode::SERVFAIL, flag::RA), Some(BUSY)),
                },
            };
            let reply = bare_reply(&query, code_and_flags, error, out);
            return Some(self.now(packet, asker, reply, out, counters));
        }
        None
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
            (Admission::Drop, _) => return Some(Handled::Silence),
        };
        Some(self.now(packet, asker, bare_reply(&query, code_and_flags, None, out), out, counters))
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
            Some(Replies::Now(reply)) => self.now(packet, asker, reply, out, counters),
            Some(Replies::Later(replies)) => self.later(packet, asker, replies),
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
                    Some(replies) => Replies::Later(replies),
                    None => Replies::Now(bare_reply(
                        &Query::parse(packet).ok()?,
                        (Rcode::SERVFAIL, 0),
                        Some(BUSY),
                        out,
                    )),
                }
            }
            _ => Replies::Now(response.reply()?),
        })
    }

    /// Responds after a while, unless too many queries are held back already.
    fn delay(
        self: &Arc<Self>,
        packet: &[u8],
        asker: Asker,
        delay: Duration,
        faults: &Faults,
    ) -> Option<Later> {
        let (place, this) = (faults.place_to_wait()?, self.clone());
        let (Request { packet, replies, .. }, receiver) = Request::new(packet, asker, &[]);
        self.tasks.spawn(async move {
            tokio::time::sleep(delay).await;
            let (_place, mut out) = (place, vec![0; MAX_MESSAGE]);
            let snapshot = this.store.snapshot();
            let response = this.responder.respond(&snapshot, &packet, asker, &mut out);
            match this.replies(response, &snapshot, &packet, asker, &mut out)? {
                Replies::Now(reply) => replies.send(out[..reply.len].into()).await.ok(),
                Replies::Later(mut later) => loop {
                    replies.send(later.next().await?).await.ok()?;
                },
            }
        });
        Some(receiver)
    }

    #[inline]
    fn now(
        &self,
        packet: &[u8],
        asker: Asker,
        reply: Reply,
        out: &mut [u8],
        counters: &Counters,
    ) -> Handled {
        let len = self.cookies.as_ref().map_or(reply.len, |it| it.add(packet, asker, reply, out));
        counters.count(asker.transport, reply.rtype, reply.rcode, len);
        self.observe(asker, &out[..len]);
        Handled::Now(len)
    }

    fn later(self: &Arc<Self>, packet: &[u8], asker: Asker, replies: Later) -> Handled {
        let (service, request) = (self.clone(), self.cookies.as_ref().map(|_| packet.into()));
        Handled::Later(Pending { service, asker, replies, is_reported: false, request })
    }

    fn observe(&self, asker: Asker, reply: &[u8]) {
        for observer in &self.observers {
            observer(asker, reply);
        }
    }
}
