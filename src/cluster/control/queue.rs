//! The objects that wait for a pass. Each waits at most once, and is in at most one pass.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use foldhash::{HashMap, HashSet};
use tokio::sync::Notify;

use super::Memory;
use crate::cluster::kind::{Key, Kind};

#[derive(Default)]
pub(in crate::cluster) struct Queue {
    state: Mutex<State>,
    has_work: Notify,
}

#[derive(Default)]
struct State {
    urgent: VecDeque<Key>,
    /// Ingresses come last, so that thousands of mirrors never keep Gardener waiting.
    ingresses: VecDeque<Key>,
    wanted: HashSet<Key>,
    running: HashSet<Key>,
    memories: HashMap<Key, Box<Memory>>,
}

impl State {
    fn push(&mut self, key: Key) {
        match key.kind {
            Kind::Ingress => self.ingresses.push_back(key),
            _ => self.urgent.push_back(key),
        }
    }

    fn pop(&mut self) -> Option<(Key, Memory)> {
        let key = self.urgent.pop_front().or_else(|| self.ingresses.pop_front())?;
        self.wanted.remove(&key);
        if self.wanted.is_empty() {
            // A list queues every object; that room is not needed again soon.
            self.wanted.shrink_to(64);
            self.urgent.shrink_to(64);
            self.ingresses.shrink_to(64);
        }
        self.running.insert(key.clone());
        let memory = self.memories.remove(&key).unwrap_or_default();
        Some((key, *memory))
    }
}

impl Queue {
    pub fn add(&self, keys: impl IntoIterator<Item = Key>) {
        let mut state = self.state();
        for key in keys {
            if state.wanted.insert(key.clone()) && !state.running.contains(&key) {
                state.push(key);
                self.has_work.notify_one();
            }
        }
    }

    /// Takes an object, with what its last pass left. [`Self::done`] must follow.
    pub(super) async fn next(&self) -> (Key, Memory) {
        loop {
            if let Some(next) = self.state().pop() {
                return next;
            }
            self.has_work.notified().await;
        }
    }

    pub(super) fn done(&self, key: Key, memory: Memory) {
        let mut state = self.state();
        state.running.remove(&key);
        if memory != Memory::default() {
            state.memories.insert(key.clone(), memory.into());
        }
        if state.wanted.contains(&key) {
            // Its mirrors are finished before thousands of others are begun.
            match key.kind {
                Kind::Ingress => state.ingresses.push_front(key),
                _ => state.push(key),
            }
            self.has_work.notify_one();
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
