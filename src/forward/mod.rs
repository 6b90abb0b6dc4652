//! Asks upstream servers about the names that are not answered here, and keeps their answers.
//!
//! The responder has looked at zonelet's own names first, so those always beat the cache. A reply
//! grows link by link: each name of a chain of aliases is looked up here, in the cache, or by its
//! own route.

pub mod alias_targets;
mod cache;
mod exchanges;
mod policy;
mod relay;
mod resolution;
mod resolv_conf;
mod routes;
mod server;
mod status;
mod transport;
mod upstream;

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures::{FutureExt, StreamExt};
use tokio::time::timeout_at;

pub use self::cache::{Age, Cache};
use self::cache::{Bits, Key};
use self::exchanges::{Exchanges, Share};
#[cfg(feature = "http")]
pub use self::policy::State;
use self::policy::{Answer, DEADLINE, Failure};
use self::relay::{Delegation, Relay, Relayed};
pub use self::resolution::{MAX_TTL, Resolution};
pub use self::resolv_conf::RESOLV_CONF;
#[cfg(feature = "cli")]
pub use self::resolv_conf::name_servers;
pub use self::routes::{Route, Routes, private_networks};
pub use self::status::UpstreamStatus;
pub use self::transport::Transport;
#[cfg(feature = "cli")]
pub use self::transport::hop_limit::FORWARDED_HOP_LIMIT;
pub use self::upstream::{Scope, Upstream};
use crate::authority::answer::{Asker, Reply, Responder, bare_reply};
use crate::authority::store::{Snapshot, Store};
use crate::dns::name::{self, Name};
use crate::dns::record_type::RecordType;
use crate::dns::wire::{MAX_MESSAGE, Message, Query, Rcode, flag, query_packet};
use crate::net::{BUSY, Forward, Origin, Replies, Service, descriptors};
use crate::tasks::Tasks;

/// How long a query waits for upstreams when there is an expired answer (RFC 8767 section 5).
const STALE_AFTER: Duration = Duration::from_millis(1800);
/// The longest TTL from any upstream but the first, which may know better once it is back.
const STAND_IN_TTL: u32 = 10;

thread_local! {
    /// Where a reply is written that has had to wait.
    static REPLY: RefCell<Vec<u8>> = RefCell::new(vec![0; MAX_MESSAGE]);
}

pub struct Forwarder {
    pub routes: Routes,
    pub cache: Cache,
    store: Store,
    responder: Arc<Responder>,
    tasks: Tasks,
    exchanges: Exchanges,
}

/// How a name that is left to the forwarder is answered.
pub struct Inspection {
    /// The zone that the route is for.
    pub zone: Name,
    pub route: Route,
    pub is_delegated: bool,
    /// What the cache has, or what a route without servers gives.
    pub known: Option<(Resolution<'static>, Age)>,
}

/// An exchange that a query needs, and whether an expired answer could stand in.
struct Wait {
    share: Share,
    has_expired: bool,
}

/// What a query has needed so far.
#[derive(Clone, Copy)]
struct Trace {
    origin: Origin,
    /// The cache's counts are of clients' queries, not of the server's own.
    is_counted: bool,
}

impl Trace {
    fn note(&mut self, origin: Origin, count: &AtomicU64) {
        self.origin = self.origin.max(origin);
        if self.is_counted {
            count.fetch_add(1, Relaxed);
        }
    }
}

/// What came of a [`Wait`]; `None` if there was no room for it.
type Heard = Option<Arc<Resolution<'static>>>;

impl Forward for Arc<Forwarder> {
    fn forward(
        &self,
        snapshot: &Snapshot,
        request: (&[u8], Asker),
        local: Reply,
        out: &mut [u8],
    ) -> Replies {
        let mut trace = Trace { origin: Origin::Own, is_counted: request.1 != Asker::LOCAL };
        match self.advance(snapshot, request, local, None, &mut trace, out) {
            (reply, None) => Replies::Now(reply, trace.origin),
            (reply, Some(wait)) => {
                let (packet, asker) = request;
                // With room for a usual reply.
                let mut both = Vec::with_capacity(packet.len() + reply.len + 64);
                both.extend_from_slice(&out[..reply.len]);
                both.extend_from_slice(packet);
                let waiting =
                    Waiting { forwarder: self.clone(), asker, reply, bytes: both, wait, trace };
                Replies::Later(waiting.complete().into_stream().boxed(), trace.origin)
            }
        }
    }
}

impl Forwarder {
    pub fn new(routes: Routes, cache: Cache, service: &Service) -> Self {
        let Service { store, responder, tasks, .. } = service;
        let (store, responder, tasks) = (store.clone(), responder.clone(), tasks.clone());
        let exchanges = Exchanges::new(descriptors::budget().upstream_exchanges);
        Self { routes, cache, store, responder, tasks, exchanges }
    }

    /// Forgets the answers at and below a name, and returns how many there were.
    pub fn flush(&self, top: &Name) -> usize {
        self.exchanges.outdate();
        self.cache.flush(top.wire())
    }

    /// Takes the way of a client's query, so that the same upstreams, cache and rules apply.
    pub async fn resolve(self: &Arc<Self>, name: &[u8], rtype: RecordType) -> Option<Message> {
        let (packet, mut out) = (query_packet(0, flag::RD, name, rtype), vec![0; MAX_MESSAGE]);
        let exists_here =
            self.store.peek().lookup(name, rtype).is_some_and(relay::lacks_only_the_type);
        let rcode = if exists_here { Rcode::NOERROR } else { Rcode::SERVFAIL };
        let local = bare_reply(&Query::parse(&packet).ok()?, (rcode, 0), None, &mut out);
        let replies = self.forward(&self.store.peek(), (&packet, Asker::LOCAL), local, &mut out);
        match replies {
            Replies::Now(reply, _) => Message::parse(&out[..reply.len]),
            Replies::Later(mut replies, _) => Message::parse(&replies.next().await?.0),
        }
    }

    /// For a plain query. `None` if nobody is in charge of the name.
    pub fn inspect(
        &self,
        snapshot: &Snapshot,
        name: &[u8],
        rtype: RecordType,
    ) -> Option<Inspection> {
        let delegation = snapshot.lookup(name, rtype).and_then(Delegation::of);
        let (zone, route) = self.route(name, delegation.as_ref())?;
        let is_delegated = delegation.is_some();
        let key = Key::new(name, rtype, Bits { is_delegated, ..Bits::default() });
        let cached =
            || self.cache.get(key.bytes(), Instant::now(), |it| (it.resolution.to_owned(), it.age));
        let known = unasked(&zone, &route, name, rtype).map(|it| (it, Age::NEW)).or_else(cached);
        Some(Inspection { zone, route, is_delegated, known })
    }

    /// Adds links to the `reply` in `out`, until it is whole or needs an upstream. `heard` is for
    /// its last name.
    fn advance(
        self: &Arc<Self>,
        snapshot: &Snapshot,
        (packet, asker): (&[u8], Asker),
        mut reply: Reply,
        mut heard: Option<Heard>,
        trace: &mut Trace,
        out: &mut [u8],
    ) -> (Reply, Option<Wait>) {
        let own = (snapshot, &*self.responder);
        while let Some(relay) = Relay::new(own, packet, asker, &out[..reply.len]) {
            let relayed = match heard.take() {
                Some(heard) => self.deliver(&relay, heard.as_deref(), trace, out),
                None => match self.look_up(&relay, trace, out) {
                    Ok(relayed) => relayed,
                    Err(wait) => return (reply, Some(wait)),
                },
            };
            match relayed {
                Some(Relayed { reply: longer, leads_on: true }) => reply = longer,
                Some(Relayed { reply: whole, leads_on: false }) => return (whole, None),
                None => break,
            }
        }
        (reply, None)
    }

    /// Writes one link if that needs no upstream. `None` leaves the reply as it is.
    fn look_up(
        self: &Arc<Self>,
        relay: &Relay<'_>,
        trace: &mut Trace,
        out: &mut [u8],
    ) -> Result<Option<Relayed>, Wait> {
        let (key, now, counts) = (relay.key(), Instant::now(), &self.cache.counts);
        let cached = self.cache.get(key.bytes(), now, |it| {
            (it.age != Age::Expired)
                .then(|| (relay.reply(&it.resolution, it.age, out), it.age, it.is_due))
        });
        let has_expired = cached.is_some();
        let route = || self.route(relay.name(), relay.delegation.as_ref());
        if let Some((relayed, age, is_due)) = cached.flatten() {
            match age {
                Age::Stale => trace.note(Origin::Stale, &counts.stale),
                _ => trace.note(Origin::Cached, &counts.hits),
            }
            let share = is_due.then(route).flatten().and_then(|it| self.join(relay, it, now));
            share.filter(|it| it.is_first).map(|it| self.tasks.spawn(it.work));
            return Ok(relayed);
        }
        let Some((zone, mut route)) = route() else { return Ok(None) };
        if self.routes.takes_back(relay.name()) {
            route = Route::Nonexistent;
        }
        if let Some(resolution) = unasked(&zone, &route, relay.name(), relay.rtype()) {
            return Ok(relay.reply(&resolution, Age::NEW, out));
        }
        trace.note(Origin::Forwarded, &counts.misses);
        match self.join(relay, (zone, route), now) {
            Some(share) => Err(Wait { share, has_expired }),
            None => Ok(self.deliver(relay, None, trace, out)),
        }
    }

    /// Writes what an exchange has brought. An expired answer beats a failure.
    fn deliver(
        &self,
        relay: &Relay<'_>,
        heard: Option<&Resolution<'_>>,
        trace: &mut Trace,
        out: &mut [u8],
    ) -> Option<Relayed> {
        let why = match heard.map(|it| (it, it.error())) {
            Some((answer, None)) => return relay.reply(answer, Age::NEW, out),
            Some((_, Some(why))) => why,
            None => BUSY,
        };
        let (key, now) = (relay.key(), Instant::now());
        let stale = self.cache.get(key.bytes(), now, |it| {
            it.resolution.error().is_none().then(|| relay.reply(&it.resolution, it.age, out))
        });
        let Some(relayed) = stale.flatten() else { return Some(relay.fail(why, out)) };
        trace.note(Origin::Stale, &self.cache.counts.stale);
        // The next query then need not wait.
        heard.inspect(|it| self.cache.insert(key.bytes(), it, it.ttl(relay.rtype()), now));
        relayed
    }

    fn route(&self, name: &[u8], delegation: Option<&Delegation>) -> Option<(Name, Route)> {
        match delegation {
            Some(Delegation { zone, servers }) => {
                Some((zone.clone(), self.routes.delegated(zone, servers)?))
            }
            None => self.routes.table().closest(name).map(|(zone, it)| (zone.clone(), it.clone())),
        }
    }

    /// Has the question asked, unless it is under way.
    fn join(
        self: &Arc<Self>,
        relay: &Relay<'_>,
        (zone, route): (Name, Route),
        now: Instant,
    ) -> Option<Share> {
        let Route::Servers(servers) = route else { return None };
        self.exchanges.join(relay.key().bytes(), now, |place| {
            let (this, question) = (self.clone(), relay.question());
            let is_delegated = relay.delegation.is_some();
            async move {
                let answer = server::ask(&servers, &question).await;
                // Where nobody else can be asked, the upstream's word is all that there is.
                let is_in_charge = |name: &[u8]| match is_delegated {
                    true => name::is_within(name, zone.wire()),
                    false => this.routes.table().closest(name).is_none_or(|(top, _)| *top == zone),
                };
                let resolution = match answer {
                    Ok(Answer { upstream, reply }) => {
                        let max_ttl = if upstream == 0 { MAX_TTL } else { STAND_IN_TTL };
                        Resolution::of(&question, reply, is_in_charge, max_ttl)
                    }
                    Err(failure) => Resolution::of_failure(&failure),
                };
                let ttl = resolution.ttl(question.rtype);
                place.finish(|key| this.cache.insert(key, &resolution, ttl, Instant::now()));
                resolution
            }
        })
    }
}

/// A query whose reply needs an upstream.
struct Waiting {
    forwarder: Arc<Forwarder>,
    asker: Asker,
    reply: Reply,
    /// The reply so far, and then the query.
    bytes: Vec<u8>,
    wait: Wait,
    trace: Trace,
}

impl Waiting {
    /// Waits for each link that needs an upstream, all within one deadline.
    async fn complete(mut self) -> (Vec<u8>, Origin) {
        let (began, mut is_first_link) = (Instant::now(), true);
        loop {
            let Wait { share: Share { work, .. }, has_expired } = &mut self.wait;
            // An exchange has that deadline too, so the usual query needs no timer of its own.
            let patience =
                if *has_expired { Some(STALE_AFTER) } else { (!is_first_link).then_some(DEADLINE) };
            let heard = match patience {
                Some(it) => Box::pin(timeout_at((began + it).into(), &mut *work)).await,
                None => Ok((&mut *work).await),
            };
            let heard = heard.unwrap_or_else(|_| {
                // Its answer may still serve the next query.
                self.forwarder.tasks.spawn(work.clone());
                Some(Resolution::of_failure(&Failure::Silent).into())
            });
            let Some(next) = REPLY.with_borrow_mut(|out| self.advance(heard, out)) else {
                self.bytes.truncate(self.reply.len);
                return (self.bytes, self.trace.origin);
            };
            (self.wait, is_first_link) = (next, false);
        }
    }

    fn advance(&mut self, heard: Heard, out: &mut [u8]) -> Option<Wait> {
        let Self { forwarder, asker, reply, bytes, trace, .. } = self;
        let length = reply.len;
        let (so_far, packet) = bytes.split_at(length);
        out[..length].copy_from_slice(so_far);
        let snapshot = forwarder.store.peek();
        let (longer, next) =
            forwarder.advance(&snapshot, (packet, *asker), *reply, Some(heard), trace, out);
        self.bytes.splice(..length, out[..longer.len].iter().copied());
        self.reply = longer;
        next
    }
}

/// The answer for a name that nobody is asked about.
fn unasked(
    zone: &Name,
    route: &Route,
    name: &[u8],
    rtype: RecordType,
) -> Option<Resolution<'static>> {
    Some(match route {
        Route::Servers(_) => return None,
        Route::Localhost => Resolution::of_localhost(name, rtype),
        Route::Empty => Resolution::of_denial(Rcode::NOERROR, zone),
        Route::Private if name == zone.wire() => Resolution::of_denial(Rcode::NOERROR, zone),
        Route::Private | Route::Nonexistent => Resolution::of_denial(Rcode::NXDOMAIN, zone),
    })
}
