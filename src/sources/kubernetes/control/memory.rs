//! What the controllers remember: what was said and tried for each object, and when to come back.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::setting::Setting;
use crate::sources::kubernetes::kind::Key;
use crate::sources::kubernetes::view::View;
use crate::sources::kubernetes::warning::Warning;

/// After this many repairs in a row, with nothing new in between, another writer is undoing them.
const MAX_REPAIRS: u32 = 10;
/// The pause between repairs from then on.
const REPAIR_PAUSE: Duration = Duration::from_secs(5);

/// Most objects leave nothing to remember, and take no room here.
#[derive(Default)]
pub struct Memories(Mutex<HashMap<Key, Box<Memory>>>);

impl Memories {
    pub fn take(&self, key: &Key) -> Memory {
        *self.0.lock().expect("not poisoned").remove(key).unwrap_or_default()
    }

    /// The objects that have Events.
    pub fn with_events(&self) -> Vec<Key> {
        let all = self.0.lock().expect("not poisoned");
        all.iter().filter(|(_, it)| !it.announced.is_empty()).map(|(key, _)| key.clone()).collect()
    }

    /// Has the next pass over an object look whether its Events are still there.
    pub fn forget_events(&self, key: &Key) {
        if let Some(memory) = self.0.lock().expect("not poisoned").get_mut(key) {
            memory.announced.clear();
        }
    }

    pub fn keep(&self, key: &Key, memory: Memory) {
        if memory != Memory::default() {
            let mut all = self.0.lock().expect("not poisoned");
            all.insert(key.clone(), memory.into());
        }
    }
}

/// What is kept about an object from one pass to the next.
#[derive(Debug, Default, PartialEq)]
pub struct Memory {
    /// The present warnings that are in the log.
    pub logged: Vec<Warning>,
    /// The names of the Events that exist for the present warnings.
    pub announced: Vec<String>,
    /// Whether a `reconcile` annotation has been taken off and not yet answered.
    pub owes_status: bool,
    pub failures: u32,
    pub returns_at: Option<Instant>,
    pub repairs: Option<Repairs>,
}

/// A run of writes that were all planned from the same inputs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Repairs {
    inputs: u64,
    count: u32,
    last: Instant,
}

impl Memory {
    /// Sets a timer for another pass, unless one is running.
    pub fn requeue_after(&mut self, key: &Key, pause: Duration, view: &View) {
        let now = Instant::now();
        if self.returns_at.is_none_or(|at| at <= now) {
            self.returns_at = Some(now + pause);
            let (key, queue) = (key.clone(), view.queue.clone());
            view.spawn(async move {
                tokio::time::sleep(pause).await;
                queue.add([key]);
            });
        }
    }

    /// How long to hold back, if two writers are undoing each other's work.
    pub fn repair_backoff(&self, inputs: u64) -> Option<Duration> {
        let run = self.repairs.filter(|run| run.inputs == inputs && run.count >= MAX_REPAIRS)?;
        REPAIR_PAUSE.checked_sub(run.last.elapsed())
    }

    pub fn count_repair(&mut self, key: &Key, inputs: u64) {
        let goes_on = |run: &Repairs| run.inputs == inputs && run.last.elapsed() < 2 * REPAIR_PAUSE;
        let count = self.repairs.filter(goes_on).map_or(1, |run| run.count.saturating_add(1));
        if count == MAX_REPAIRS {
            tracing::warn!(
                "{key}: something keeps undoing zonelet's writes; if it is a second zonelet, give \
                 that one {}, or other DNSRecord types or classes",
                Setting::Write.with("off")
            );
        }
        self.repairs = Some(Repairs { inputs, count, last: Instant::now() });
    }
}
