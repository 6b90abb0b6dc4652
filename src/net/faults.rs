//! Makes chosen queries fail, so that a test can see how its client copes.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::authority::answer::Transport;
use crate::dns::name::{self, Name, NameBuf};
use crate::dns::record_type::RecordType;
use crate::dns::wire::{Query, opcode};
use crate::error::Error;

const MAX_FAULTS: usize = 1000;
const MAX_DELAY: Duration = Duration::from_secs(60);
/// How many queries may be held back at once. Further ones get SERVFAIL.
const MAX_DELAYED: usize = 4096;

/// What happens to a query in place of its answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effect {
    /// It gets SERVFAIL.
    ServFail,
    /// It gets REFUSED.
    Refused,
    /// It gets no reply.
    Drop,
    /// It is answered after this long, at most a minute.
    Delay(Duration),
    /// Over UDP it gets an empty reply that sends the client to TCP.
    Truncate,
}

/// A fault for [`Authority::inject`](crate::Authority::inject).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// The name that is asked for. A wildcard stands for all names below its parent.
    pub name: String,
    /// Only queries of this type, instead of all.
    pub record_type: Option<String>,
    /// What happens to them.
    pub effect: Effect,
    /// Only the next so many queries, instead of all.
    pub count: Option<u64>,
}

impl Fault {
    /// A fault for every query for this name, until it is cleared.
    pub fn new(name: impl Into<String>, effect: Effect) -> Self {
        Self { name: name.into(), record_type: None, effect, count: None }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.count {
            None => f.write_str("queries"),
            Some(1) => f.write_str("the next query"),
            Some(count) => write!(f, "the next {count} queries"),
        }?;
        write!(f, " for {}", self.name)?;
        self.record_type.iter().try_for_each(|rtype| write!(f, " {rtype}"))?;
        match self.effect {
            Effect::ServFail => f.write_str(" will get SERVFAIL"),
            Effect::Refused => f.write_str(" will get REFUSED"),
            Effect::Drop => f.write_str(" will get no reply"),
            Effect::Delay(delay) => write!(f, " will be answered after {delay:?}"),
            Effect::Truncate => f.write_str(" will be truncated over UDP"),
        }
    }
}

struct Injected {
    name: Name,
    rtype: Option<RecordType>,
    effect: Effect,
    /// How many more queries it applies to, unless that is all.
    left: Option<AtomicU64>,
}

impl Injected {
    fn covers(&self, name: &[u8], rtype: RecordType) -> bool {
        let own = self.name.wire();
        let is_below = |parent| name::parent(name).is_some_and(|up| name::is_within(up, parent));
        (own == name || own.strip_prefix(name::ASTERISK).is_some_and(is_below))
            && self.rtype.is_none_or(|own| own == rtype)
    }

    /// Counts a query, if any is left.
    fn take(&self) -> bool {
        let take = |left: &AtomicU64| left.fetch_update(Relaxed, Relaxed, |it| it.checked_sub(1));
        self.left.as_ref().is_none_or(|left| take(left).is_ok())
    }

    /// `None` once it is used up.
    fn describe(&self) -> Option<Fault> {
        let (name, record_type) = (self.name.host(), self.rtype.map(|rtype| rtype.to_string()));
        let count = self.left.as_ref().map(|left| left.load(Relaxed));
        (count != Some(0)).then_some(Fault { name, record_type, effect: self.effect, count })
    }
}

/// The faults in force, the newest first. The first that covers a query applies.
pub struct Faults {
    all: ArcSwap<Vec<Arc<Injected>>>,
    delayed: Arc<Semaphore>,
}

impl Default for Faults {
    fn default() -> Self {
        Self { all: ArcSwap::default(), delayed: Arc::new(Semaphore::new(MAX_DELAYED)) }
    }
}

impl Faults {
    /// Replaces any fault for the same name and type.
    pub fn inject(&self, Fault { name, record_type, effect, count }: Fault) -> Result<(), Error> {
        let invalid = |why| Error::Invalid(format!("{name:?} is not a domain name: {why}"));
        let name: Name = name.parse().map_err(invalid)?;
        let rtype = record_type.map(|it| it.parse()).transpose()?;
        if matches!(effect, Effect::Delay(delay) if delay > MAX_DELAY) {
            return Err(Error::Invalid(format!("a delay can be at most {MAX_DELAY:?}")));
        }
        let new = Arc::new(Injected { name, rtype, effect, left: count.map(AtomicU64::new) });
        let stays = |it: &&Arc<Injected>| {
            (&it.name, it.rtype) != (&new.name, rtype) && it.describe().is_some()
        };
        if self.all.load().iter().filter(stays).count() >= MAX_FAULTS {
            return Err(Error::Invalid(format!("there are {MAX_FAULTS} faults; clear them first")));
        }
        self.all
            .rcu(|all| Vec::from_iter([&new].into_iter().chain(all.iter().filter(stays)).cloned()));
        Ok(())
    }

    pub fn clear(&self) {
        self.all.store(Arc::default());
    }

    pub fn list(&self) -> Vec<Fault> {
        self.all.load().iter().filter_map(|fault| fault.describe()).collect()
    }

    /// The fault that the next query for this lower-case name would meet.
    pub fn next_for(&self, name: &[u8], rtype: RecordType) -> Option<Fault> {
        self.all.load().iter().filter(|it| it.covers(name, rtype)).find_map(|it| it.describe())
    }

    /// What is to happen to a request, which this counts.
    pub(super) fn take(&self, query: &Query<'_>, transport: Transport) -> Option<Effect> {
        let name = NameBuf::lowered(query.name).filter(|_| query.opcode() == opcode::QUERY)?;
        let applies = |fault: &&Arc<Injected>| {
            fault.covers(name.wire(), query.rtype)
                && (fault.effect != Effect::Truncate || transport == Transport::Udp)
                && fault.take()
        };
        self.all.load().iter().find(applies).map(|fault| fault.effect)
    }

    pub(super) fn place_to_wait(&self) -> Option<OwnedSemaphorePermit> {
        self.delayed.clone().try_acquire_owned().ok()
    }
}
