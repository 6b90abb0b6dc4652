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
/// names that get no answer cannot shut the others out. The older half never do, or behind a slow
/// upstream none would get to its end.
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
            let mut all = Vec::from_iter(under_way.iter().map(|(key, it)| (it.began, key)));
            let (_, &mut (began, middle), _) = all.select_nth_unstable(self.places / 2);
            let middle = (began + GIVES_WAY_AFTER <= now).then(|| middle.clone())?;
            under_way.remove(&middle)?.abort.abort();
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
        let mut under_way = lock(&self.under_way);
        if self.take(&mut under_way).is_some_and(|exchange| exchange.is_current) {
            keep(&self.key);
        }
    }

    /// The map shares the key for as long as the place is this exchange's.
    fn is_held(&self) -> bool {
        Arc::strong_count(&self.key) > 1
    }

    fn take(&self, under_way: &mut ByKey) -> Option<Exchange> {
        self.is_held().then(|| under_way.remove(&self.key))?
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if self.is_held() {
            self.take(&mut lock(&self.under_way));
        }
    }
}

fn lock(under_way: &Mutex<ByKey>) -> MutexGuard<'_, ByKey> {
    under_way.lock().expect("not poisoned")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn when_places_are_short_new_questions_get_in_and_old_ones_go_on() {
        let (exchanges, start) = (Exchanges::new(4), Instant::now());
        let join = |key: u8, time: u64| {
            exchanges.join(&[key], start + Duration::from_millis(time), |place| async move {
                let _place = place;
                std::future::pending().await
            })
        };
        let mut shares = Vec::from_iter((0..4).flat_map(|key| join(key, key.into())));
        assert!(join(4, 100).is_none() && join(3, 100).is_some_and(|it| !it.is_first));
        shares.extend((4..8).flat_map(|key| join(key, 300 * u64::from(key))));
        let goes_on = shares.iter().map(|share| share.work.clone().now_or_never().is_none());
        assert!(goes_on.eq([true, true, false, false, false, false, true, true]));
        drop(shares);
        assert!(lock(&exchanges.under_way).is_empty());
    }
}
