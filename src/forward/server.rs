//! An upstream in use: carries out the [`Plan`] of each question, and its checks.

use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Poll;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, join, join_all};
use tokio::time::{sleep_until, timeout, timeout_at};
use tracing::{error, info, warn};

use super::policy::{Answer, Attempt, Failure, Health, Plan, Step};
use super::status::UpstreamStatus;
use super::transport::{Connection, Transport};
use super::upstream::{Endpoint, Protocol, Scope};
use crate::dns::name::{self, Name};
use crate::dns::record_type::RecordType;
use crate::dns::wire::Message;
use crate::net::client::Question;

/// How the first label of a probe for a loop starts.
pub const PROBE: &str = "zonelet-loop-check-";
/// A loop is local, so a probe that takes longer is not in one.
const PROBE_PATIENCE: Duration = Duration::from_secs(1);

type Sent<'a> = BoxFuture<'a, Result<Message, Failure>>;

pub struct Server {
    pub scope: Scope,
    pub endpoint: Endpoint,
    /// The first zone of its scope, which checks ask about. A delegation's server is not checked.
    zone: Option<Name>,
    health: Mutex<Health>,
    transport: Arc<Transport>,
    connection: Connection,
    /// Nobody else asks for a name that starts so. If a query for one arrives, it came from here.
    probe: String,
    /// Whether a task sees to its checks.
    is_watched: AtomicBool,
    /// Held during a check. It has the failure that was logged last.
    checking: tokio::sync::Mutex<Option<Failure>>,
}

/// Asks these servers as the policy says.
pub async fn ask(servers: &[Arc<Server>], question: &Question) -> Result<Answer, Failure> {
    let upstreams = servers.iter().map(|it| (&it.health, it.endpoint.protocol != Protocol::Udp));
    let mut now = Instant::now();
    let mut plan = Plan::new(question, upstreams, now);
    let (mut open, mut permits) = (Vec::new(), Vec::new());
    loop {
        match plan.step(now) {
            Step::Send(attempt) => {
                let server = &servers[attempt.upstream];
                // When descriptors are short, the oldest query makes room.
                if open.len() > permits.len() {
                    match server.transport.further_queries.try_acquire() {
                        Ok(permit) => permits.push(permit),
                        Err(_) => drop(open.remove(0)),
                    }
                }
                open.push((attempt, server.send(question, attempt)));
            }
            Step::Check(upstream) => servers[upstream].watch(),
            Step::Wait(until) => {
                let heard = timeout_at(until.into(), first_of(&mut open)).await;
                now = Instant::now();
                if let Ok((attempt, heard)) = heard {
                    plan.hear(attempt, heard, now);
                }
            }
            Step::Done(result) => return result,
        }
    }
}

/// Waits for any of the open queries, and takes it out.
fn first_of(
    open: &mut Vec<(Attempt, Sent<'_>)>,
) -> impl Future<Output = (Attempt, Result<Message, Failure>)> {
    poll_fn(|context| {
        for index in 0..open.len() {
            if let Poll::Ready(heard) = open[index].1.poll_unpin(context) {
                return Poll::Ready((open.remove(index).0, heard));
            }
        }
        Poll::Pending
    })
}

impl Server {
    pub fn new(scope: Scope, endpoint: Endpoint, transport: &Arc<Transport>) -> Self {
        Self {
            zone: scope.zones().into_iter().next(),
            ..Self::unchecked(scope, endpoint, transport)
        }
    }

    /// One that lasts for a single question.
    pub fn unchecked(scope: Scope, endpoint: Endpoint, transport: &Arc<Transport>) -> Self {
        Self {
            scope,
            endpoint,
            zone: None,
            health: Mutex::new(Health::new(Instant::now())),
            transport: transport.clone(),
            connection: Connection::default(),
            probe: format!("{PROBE}{:016x}", fastrand::u64(..)),
            is_watched: false.into(),
            checking: tokio::sync::Mutex::default(),
        }
    }

    pub fn status(&self) -> UpstreamStatus {
        UpstreamStatus::of(&self.scope, &self.endpoint, &self.health())
    }

    /// Whether it has had trouble, and is not yet known to be failing.
    #[cfg(feature = "http")]
    pub fn is_in_doubt(&self) -> bool {
        self.is_watched.load(SeqCst) && self.health().failure().is_none()
    }

    /// Finds out whether it works and whether it loops, or waits for the check that is under way.
    pub async fn check(self: &Arc<Self>) {
        let (Some(zone), Ok(mut logged)) = (&self.zone, self.checking.try_lock()) else {
            return drop(self.checking.lock().await);
        };
        let began = Instant::now();
        let (questions, domains) = self.health().begin_check(zone, began);
        let asked = questions.iter().map(|question| ask(std::slice::from_ref(self), question));
        let probes = join_all(domains.into_iter().map(|domain| self.probe(domain)));
        let (results, _) = join(join_all(asked), probes).await;

        let mut health = self.health();
        let failures = results.into_iter().filter_map(Result::err).collect();
        health.end_check(began, failures, Instant::now());
        match health.failure() {
            same if same == logged.as_ref() => {}
            Some(failure) => warn!("the upstream {} failed: it {failure}", self.endpoint),
            None => info!("the upstream {} works again", self.endpoint),
        }
        *logged = health.failure().cloned();
    }

    /// Whether this lower-case name is a probe of its own that has come back. It then is not asked
    /// about that domain, and the one above is probed.
    pub fn takes_back(self: &Arc<Self>, name: &[u8]) -> bool {
        let is_own = name::first_label(name).starts_with(self.probe.as_bytes());
        let Some(domain) = name::parent(name).filter(|_| is_own).map(Name::from_wire) else {
            return false;
        };
        let (now, mut health) = (Instant::now(), self.health());
        if health.loops(now).next().is_none() {
            error!("forwarding loop: {} {}", self.endpoint, Failure::Loop);
        }
        let is_known = health.loops(now).any(|top| domain.is_within(top));
        if let Some(above) =
            domain.parent().filter(|_| !is_known && Some(&domain) != self.zone.as_ref())
        {
            let this = self.clone();
            self.transport.tasks.spawn(async move { this.probe(above).await });
        }
        health.note_loop(domain, now);
        true
    }

    /// A host's resolver may send only some domains back here, so the probe lies in one.
    async fn probe(&self, domain: Name) {
        // The second number keeps caches on the way from answering.
        if let Ok(name) = domain.child(&format!("{}{:08x}", self.probe, fastrand::u32(..))) {
            let is_stream = self.endpoint.protocol != Protocol::Udp;
            let attempt = Attempt::single(is_stream, Instant::now());
            _ = timeout(PROBE_PATIENCE, self.send(&Question::new(name, RecordType::A), attempt))
                .await;
        }
    }

    /// Has it checked in the background, for as long as it needs that and is in use.
    fn watch(self: &Arc<Self>) {
        if self.zone.is_none() || self.is_watched.swap(true, SeqCst) {
            return;
        }
        let server = Arc::downgrade(self);
        self.transport.tasks.spawn(async move {
            while let Some(due) = server.upgrade().and_then(|it| it.next_check()) {
                sleep_until(due.into()).await;
                let Some(server) = server.upgrade() else { break };
                server.check().await;
            }
        });
    }

    /// `None` ends the watch. That happens under the lock, so that no new trouble is missed.
    fn next_check(&self) -> Option<Instant> {
        let health = self.health();
        let due = health.next_check(Instant::now());
        self.is_watched.store(due.is_some(), SeqCst);
        due
    }

    fn send<'a>(&'a self, question: &'a Question, attempt: Attempt) -> Sent<'a> {
        self.transport.send((&self.endpoint, &self.connection), question, attempt)
    }

    fn health(&self) -> MutexGuard<'_, Health> {
        self.health.lock().expect("not poisoned")
    }
}
