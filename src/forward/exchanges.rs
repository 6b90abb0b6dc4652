//! The questions that are with upstreams.
//!
//! Equal questions share one exchange, and so take one place. That also bounds a loop: a query that
//! comes back waits for itself, instead of going round again.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use futures::FutureExt;
use futures::future::{AbortHandle, Abortable, BoxFuture, Shared, WeakShared};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::resolution::Resolution;

/// How many queries may wait in all, and for one question. A question's first is always let in.
const MAX_WAITING: usize = 8192;
const MAX_WAITING_FOR_ONE: usize = 1024;
/// When all places are taken, an exchange that has lasted this long gives way to a new one. So
/// names that get no answer cannot shut the others out.
const GIVES_WAY_AFTER: Duration = Duration::from_millis(200);

/// It yields `None` if it has had to give way.
type Work = BoxFuture<'static, Option<Arc<Resolution<'static>>>>;

/// A share in an exchange. Whoever awaits one drives the exchange, which ends with the last share.
pub struct Share {
    pub work: Shared<Work>,
    pub is_first: bool,
    _room: Option<OwnedSemaphorePermit>,
}

pub struct Exchanges {
    under_way: Arc<Mutex<ByKey>>,
    /// How many may be under way. Each holds a descriptor.
    places: usize,
    room: Arc<Semaphore>,
}

type ByKey = HashMap<Arc<[u8]>, Exchange>;

struct Exchange {
    began: Instant,
    work: WeakShared<Work>,
    abort: AbortHandle,
    is_current: bool,
}

/// An exchange's place, which is free again once this is dropped.
pub struct Place {
    under_way: Arc<Mutex<ByKey>>,
    key: Arc<[u8]>,
}

impl Exchanges {
    pub fn new(places: usize) -> Self {
        Self { under_way: Arc::default(), places, room: Semaphore::new(MAX_WAITING).into() }
    }

    /// Joins the exchange for a key, or starts it. `None` if there is no room.
    pub fn join<F: Future<Output = Resolution<'static>> + Send + 'static>(
        &self,
        key: &[u8],
        now: Instant,
        start: impl FnOnce(Place) -> F,
    ) -> Option<Share> {
        let mut under_way = lock(&self.under_way);
        let known = under_way.get(key).filter(|exchange| exchange.is_current);
        if let Some(work) = known.and_then(|exchange| exchange.work.upgrade()) {
            // Dropping the last share takes the lock.
            drop(under_way);
            let room = self.room.clone().try_acquire_owned().ok()?;
            let has_room = work.strong_count().is_none_or(|count| count <= MAX_WAITING_FOR_ONE);
            return has_room.then_some(Share { work, is_first: false, _room: Some(room) });
        }
        if let Some(outdated) = under_way.remove(key) {
            outdated.abort.abort();
        } else if under_way.len() >= self.places {
            let oldest = under_way.iter().min_by_key(|(_, exchange)| exchange.began);
            let oldest = oldest.filter(|(_, it)| it.began + GIVES_WAY_AFTER <= now)?.0.clone();
            under_way.remove(&oldest)?.abort.abort();
        }
        let (key, (abort, signal)) = (Arc::<[u8]>::from(key), AbortHandle::new_pair());
        let work = start(Place { under_way: self.under_way.clone(), key: key.clone() });
        let work = Abortable::new(work, signal).map(|it| it.ok().map(Arc::new)).boxed().shared();
        let weak = work.downgrade().expect("it has not been polled");
        under_way.insert(key, Exchange { began: now, work: weak, abort, is_current: true });
        Some(Share { work, is_first: true, _room: None })
    }

    /// Keeps what is under way from being joined, and its answers from being kept.
    pub fn outdate(&self) {
        lock(&self.under_way).values_mut().for_each(|exchange| exchange.is_current = false);
    }
}

impl Place {
    /// Calls `keep` with the key, unless the exchange is outdated.
    pub fn finish(self, keep: impl FnOnce(&[u8])) {
        let under_way = lock(&self.under_way);
        if self.own(&under_way).is_some_and(|exchange| exchange.is_current) {
            keep(&self.key);
        }
    }

    /// Another exchange may have taken the key meanwhile.
    fn own<'a>(&self, under_way: &'a ByKey) -> Option<&'a Exchange> {
        let (key, exchange) = under_way.get_key_value(&self.key)?;
        Arc::ptr_eq(key, &self.key).then_some(exchange)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut under_way = lock(&self.under_way);
        if self.own(&under_way).is_some() {
            under_way.remove(&self.key);
        }
    }
}

fn lock(under_way: &Mutex<ByKey>) -> MutexGuard<'_, ByKey> {
    under_way.lock().expect("not poisoned")
}
