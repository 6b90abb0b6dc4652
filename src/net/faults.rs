//! Makes chosen queries fail, so that a test can see how its client copes.

use std::collections::VecDeque;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::authority::answer::{Asker, Reply, Transport};
use crate::authority::store::{MAX_CHAIN, Snapshot};
use crate::dns::name::{self, Name};
use crate::dns::record_type::RecordType;
use crate::dns::wire::{ExtendedError, Full, MessageWriter, Query, Rcode, Section, flag, opcode};
use crate::invalid::{ErrorKind, Invalid};

const MAX_FAULTS: usize = 1000;
const MAX_DELAY: Duration = Duration::from_secs(60);
/// How many queries may be held back at once. Further ones get SERVFAIL.
const MAX_DELAYED: usize = 4096;

pub(super) const INJECTED: ExtendedError =
    ExtendedError(ExtendedError::OTHER, "this fault was injected");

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
    /// It is told that the name does not exist.
    NxDomain,
    /// It is told that the name has no records of its type.
    NoData,
}

/// A fault for [`Authority::inject`](crate::Authority::inject).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// The name that is asked for, or that a CNAME or DNAME served here leads to. A wildcard stands
    /// for all names below its parent.
    pub name: String,
    /// Only queries of this type, instead of all.
    pub record_type: Option<String>,
    /// What happens to them.
    pub effect: Effect,
    /// Only the next so many queries, instead of all.
    pub count: Option<u64>,
    /// See [`Self::queued`].
    pub is_queued: bool,
}

impl Fault {
    /// A fault for every query for this name, until it is cleared.
    pub fn new(name: impl Into<String>, effect: Effect) -> Self {
        Self { name: name.into(), record_type: None, effect, count: None, is_queued: false }
    }

    /// Limits it to the next so many queries.
    #[must_use]
    pub fn times(self, count: u64) -> Self {
        Self { count: Some(count), ..self }
    }

    /// Limits it to queries of one type, given as a [`RecordType`] or as text.
    #[must_use]
    pub fn for_type(self, record_type: impl fmt::Display) -> Self {
        Self { record_type: Some(record_type.to_string()), ..self }
    }

    /// Makes it wait until the faults for the same name and type are used up, instead of replacing
    /// them.
    #[must_use]
    pub fn queued(self) -> Self {
        Self { is_queued: true, ..self }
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
            Effect::NxDomain => f.write_str(" will get NXDOMAIN"),
            Effect::NoData => f.write_str(" will get no records"),
        }
    }
}

/// The faults for one name and type.
struct Queue {
    name: Name,
    rtype: Option<RecordType>,
    /// Each effect, with how many more queries it applies to unless that is all. Never empty.
    effects: VecDeque<(Effect, Option<u64>)>,
}

impl Queue {
    fn covers(&self, name: &[u8], rtype: RecordType) -> bool {
        let own = self.name.wire();
        let is_below = |parent| name::parent(name).is_some_and(|up| name::is_within(up, parent));
        (own == name || own.strip_prefix(name::ASTERISK).is_some_and(is_below))
            && self.rtype.is_none_or(|own| own == rtype)
    }

    fn faults(&self) -> impl Iterator<Item = Fault> {
        self.effects.iter().enumerate().map(|(index, &(effect, count))| Fault {
            name: self.name.host(),
            record_type: self.rtype.map(|rtype| rtype.to_string()),
            effect,
            count,
            is_queued: index > 0,
        })
    }
}

/// The faults in force.
pub struct Faults {
    /// The newest first. The first that covers a name applies.
    queues: Mutex<Vec<Queue>>,
    /// Spares queries the lock.
    has_any: AtomicBool,
    delayed: Arc<Semaphore>,
}

/// A fault that a query has met.
pub(super) struct Hit {
    pub effect: Effect,
    /// From the question's name to the one with the fault, each with the TTL of the alias to it.
    chain: Vec<(Name, u32)>,
}

impl Default for Faults {
    fn default() -> Self {
        let delayed = Arc::new(Semaphore::new(MAX_DELAYED));
        Self { queues: Mutex::default(), has_any: false.into(), delayed }
    }
}

impl Faults {
    pub fn inject(&self, fault: Fault) -> Result<(), Invalid> {
        let Fault { name, record_type, effect, count, is_queued } = fault;
        let name = Name::from_input(&name)?;
        let rtype = record_type.map(|it| it.parse()).transpose()?;
        if matches!(effect, Effect::Delay(delay) if delay > MAX_DELAY) {
            return Err(invalid!("a delay can be at most {MAX_DELAY:?}").of(ErrorKind::Limit));
        }
        self.change(|queues| {
            let same = queues.iter().position(|it| (&it.name, it.rtype) == (&name, rtype));
            let kept = same.filter(|_| is_queued).map(|at| queues[at].effects.clone());
            let mut effects = kept.unwrap_or_default();
            if effects.back().is_some_and(|(_, count)| count.is_none()) {
                let why = invalid!("the fault before it never ends; give that one a count");
                return Err(why.of(ErrorKind::Conflict));
            }
            effects.extend((count != Some(0)).then_some((effect, count)));
            let others = queues.iter().enumerate().filter(|(at, _)| Some(*at) != same);
            if others.map(|(_, it)| it.effects.len()).sum::<usize>() + effects.len() > MAX_FAULTS {
                let why = invalid!("there are {MAX_FAULTS} faults; clear them first");
                return Err(why.of(ErrorKind::Limit));
            }
            same.map(|at| queues.remove(at));
            queues.insert(same.filter(|_| is_queued).unwrap_or(0), Queue { name, rtype, effects });
            Ok(())
        })
    }

    /// Ends the faults that were given this name and this type. `None` stands for any.
    pub fn clear(&self, name: Option<&Name>, rtype: Option<RecordType>) {
        let is_meant = |it: &Queue| {
            name.is_none_or(|name| *name == it.name) && (rtype.is_none() || rtype == it.rtype)
        };
        self.change(|queues| queues.retain(|it| !is_meant(it)));
    }

    pub fn list(&self) -> Vec<Fault> {
        self.queues().iter().flat_map(Queue::faults).collect()
    }

    /// The fault that the next query for this name would meet.
    pub fn next_for(&self, snapshot: &Snapshot, name: &Name, rtype: RecordType) -> Option<Fault> {
        let (chain, queues) = (chain(snapshot, name.clone(), rtype), self.queues());
        let queue_of = |name: &Name| queues.iter().find(|it| it.covers(name.wire(), rtype));
        chain.iter().find_map(|(name, _)| queue_of(name))?.faults().next()
    }

    #[inline]
    pub(super) fn has_any(&self) -> bool {
        self.has_any.load(Relaxed)
    }

    /// What is to happen to a request, which this counts.
    pub(super) fn take(&self, snapshot: &Snapshot, query: &Query<'_>, by: Asker) -> Option<Hit> {
        let name =
            name::NameBuf::lowered(query.name).filter(|_| query.opcode() == opcode::QUERY)?;
        let mut chain = chain(snapshot, Name::from_wire(name.wire()), query.rtype);
        let applies = |queue: &Queue, name: &Name| {
            queue.covers(name.wire(), query.rtype)
                && (queue.effects[0].0 != Effect::Truncate || by.transport == Transport::Udp)
        };
        self.change(|queues| {
            let (link, at) = chain.iter().enumerate().find_map(|(link, (name, _))| {
                Some((link, queues.iter().position(|queue| applies(queue, name))?))
            })?;
            let effects = &mut queues[at].effects;
            let (effect, left) = effects.pop_front()?;
            if left != Some(1) {
                effects.push_front((effect, left.map(|left| left - 1)));
            }
            chain.truncate(link + 1);
            Some(Hit { effect, chain })
        })
    }

    pub(super) fn place_to_wait(&self) -> Option<OwnedSemaphorePermit> {
        self.delayed.clone().try_acquire_owned().ok()
    }

    fn change<T>(&self, change: impl FnOnce(&mut Vec<Queue>) -> T) -> T {
        let mut queues = self.queues();
        let result = change(&mut queues);
        queues.retain(|queue| !queue.effects.is_empty());
        self.has_any.store(!queues.is_empty(), Relaxed);
        result
    }

    fn queues(&self) -> MutexGuard<'_, Vec<Queue>> {
        self.queues.lock().expect("not poisoned")
    }
}

/// A name, and those that a client is led to from it. An ALIAS leads no client anywhere.
fn chain(snapshot: &Snapshot, first: Name, rtype: RecordType) -> Vec<(Name, u32)> {
    let next = |(name, _): &(Name, u32)| {
        let outcome = snapshot.lookup(name.wire(), rtype)?;
        let (next, set) = snapshot.next_name(name.wire(), rtype, outcome)?;
        let is_followed = set.rtype() != RecordType::ALIAS && rtype != RecordType::CNAME;
        is_followed.then(|| (next, set.ttl()))
    };
    std::iter::successors(Some((first, 0)), next).take(MAX_CHAIN + 1).collect()
}

impl Hit {
    /// Writes the aliases to the name, and denies it. The SOA has no TTL, so that no cache makes
    /// the fault last longer than its count.
    pub fn deny(
        &self,
        snapshot: &Snapshot,
        (query, asker): (&Query<'_>, Asker),
        rcode: Rcode,
        out: &mut [u8],
    ) -> Reply {
        let limit = asker.size_limit(query).min(out.len());
        let mut message = MessageWriter::reply_to(query, &[], &mut out[..limit]);
        let mut write = || {
            for ((name, _), (target, ttl)) in self.chain.iter().zip(&self.chain[1..]) {
                message.record(
                    Section::Answer,
                    name.wire(),
                    RecordType::CNAME,
                    *ttl,
                    target.wire(),
                )?;
            }
            let zone = self.chain.last().and_then(|(name, _)| snapshot.zone_of(name.wire()));
            let Some((apex, soa)) = zone.and_then(|it| Some((it.apex(), it.soa()?))) else {
                return Ok(());
            };
            message.record(Section::Authority, apex.wire(), RecordType::SOA, 0, soa.first())
        };
        if write() == Err(Full) {
            message.clear();
            message.flags |= flag::TC;
        }
        message.flags |= flag::AA | flag::RA;
        Reply { len: message.finish(rcode, Some(INJECTED)), rcode, rtype: query.rtype }
    }
}
