//! Hands the written state to the store.

use std::sync::{Arc, Mutex, Weak};

use arc_swap::ArcSwap;
use tokio::sync::watch;

use super::model::Written;
use super::reader::{Reader, Wanted};
use crate::feed::Feed;

/// The stored state, as the stores have been given it. There are two of those during a reload.
#[derive(Default)]
pub struct Published {
    state: ArcSwap<Written>,
    readers: Mutex<Vec<Weak<Reader>>>,
    /// Changes with the state.
    pub changes: watch::Sender<()>,
}

impl Published {
    /// Serves the state through this feed, as the settings ask.
    pub fn serve(&self, feed: &Feed, wanted: Wanted) -> Arc<Reader> {
        let mut readers = self.readers.lock().expect("not poisoned");
        let reader = Arc::new(Reader::new(feed, wanted, &self.state()));
        readers.retain(|reader| reader.strong_count() > 0);
        readers.push(Arc::downgrade(&reader));
        reader
    }

    pub fn state(&self) -> Arc<Written> {
        self.state.load_full()
    }

    /// Serves `new` in one batch, at the cost of the names that differ. The backend's lock keeps
    /// calls in order.
    pub fn replace(&self, new: Written) {
        let readers = self.readers.lock().expect("not poisoned");
        let (old, new) = (self.state(), Arc::new(new));
        for reader in readers.iter().filter_map(Weak::upgrade) {
            reader.feed.change(|batch| {
                reader.apply(&old, &new, batch);
                // Before the store's subscribers hear of the change, since they read its metadata.
                self.state.store(new.clone());
            });
        }
        self.state.store(new);
        self.changes.send_replace(());
    }
}
