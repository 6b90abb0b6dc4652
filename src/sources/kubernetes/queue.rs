//! The objects that wait for a pass. Each waits at most once, and is in at most one pass.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard};

use foldhash::HashSet;
use tokio::sync::Notify;

use super::kind::{Key, Kind};

#[derive(Default)]
pub struct Queue {
    waiting: Mutex<Waiting>,
    has_work: Notify,
}

#[derive(Default)]
struct Waiting {
    urgent: VecDeque<Key>,
    /// Ingresses come last, so that thousands of mirrors never keep Gardener waiting.
    ingresses: VecDeque<Key>,
    wanted: HashSet<Key>,
    running: HashSet<Key>,
}

impl Waiting {
    fn push(&mut self, key: Key) {
        match key.kind {
            Kind::Ingress => self.ingresses.push_back(key),
            _ => self.urgent.push_back(key),
        }
    }

    fn pop(&mut self) -> Option<Key> {
        let key = self.urgent.pop_front().or_else(|| self.ingresses.pop_front())?;
        self.wanted.remove(&key);
        if self.wanted.is_empty() {
            // A list queues every object; that room is not needed again soon.
            self.wanted.shrink_to(64);
            self.urgent.shrink_to(64);
            self.ingresses.shrink_to(64);
        }
        self.running.insert(key.clone());
        Some(key)
    }
}

impl Queue {
    pub fn add(&self, keys: impl IntoIterator<Item = Key>) {
        let mut waiting = self.waiting();
        for key in keys {
            if waiting.wanted.insert(key.clone()) && !waiting.running.contains(&key) {
                waiting.push(key);
                self.has_work.notify_one();
            }
        }
    }

    /// Takes an object. [`Self::done`] must follow.
    pub async fn next(&self) -> Key {
        loop {
            if let Some(next) = self.waiting().pop() {
                return next;
            }
            self.has_work.notified().await;
        }
    }

    pub fn done(&self, key: Key) {
        let mut waiting = self.waiting();
        waiting.running.remove(&key);
        if waiting.wanted.contains(&key) {
            // Its mirrors are finished before thousands of others are begun.
            match key.kind {
                Kind::Ingress => waiting.ingresses.push_front(key),
                _ => waiting.push(key),
            }
            self.has_work.notify_one();
        }
    }

    fn waiting(&self) -> MutexGuard<'_, Waiting> {
        self.waiting.lock().expect("not poisoned")
    }
}
