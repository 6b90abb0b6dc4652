//! Hands the written state to the store.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, Weak};

use arc_swap::ArcSwap;
use tokio::sync::watch;

use crate::authority::signing::Keys;
use crate::authority::store::{Owner, OwnerKind, SerialPolicy};
use crate::dns::dnssec::SHA_256;
use crate::dns::name::Name;
use crate::feed::{Batch, Feed};
use crate::storage::metadata::Metadata;
use crate::storage::model::{self, Kind, Written};

/// The stored state, as the stores have been given it. There are two of those during a reload.
#[derive(Default)]
pub struct Published {
    state: ArcSwap<Written>,
    readers: Mutex<Vec<Weak<Reader>>>,
    /// Changes with the state.
    pub changes: watch::Sender<()>,
}

/// A store that is kept current for as long as this lives.
pub struct Reader {
    feed: Feed,
    /// The zones that are never served unsigned.
    signed: BTreeSet<Name>,
}

impl Published {
    /// Serves the state through this feed. The zones in `signed` wait for their keys.
    pub fn serve(&self, feed: &Feed, signed: &[Name]) -> Arc<Reader> {
        let reader =
            Arc::new(Reader { feed: feed.clone(), signed: signed.iter().cloned().collect() });
        let mut readers = self.readers.lock().expect("not poisoned");
        let state = self.state();
        feed.change(|batch| {
            signed.iter().for_each(|apex| batch.set_keys(apex, reader.keys(&state, apex)));
            reader.apply(&Written::default(), &state, batch);
        });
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

impl Reader {
    /// How a zone is signed, if it is.
    fn keys(&self, state: &Written, apex: &Name) -> Option<Keys> {
        let keys = state.signing_keys_of(apex).in_use();
        let metadata = &state.zone(apex).header.metadata;
        let digest_types = metadata.digest_types().unwrap_or(vec![SHA_256]);
        (!keys.is_empty() || self.signed.contains(apex))
            .then(|| Keys::new(apex.clone(), keys, metadata.nsec3(), digest_types))
    }

    fn apply(&self, old: &Written, new: &Written, batch: &mut Batch<'_>) {
        for (before, after) in old.changed_zones(new) {
            let apex = &after.apex;
            let metadata = &after.header.metadata;
            let floor = metadata.version().map(|version| version.serial);
            batch.set_serial_policy(apex, SerialPolicy { edit: metadata.serial_edit(), floor });
            let is_copy = after.header.kind == Kind::Slave;
            let kind = if is_copy { OwnerKind::Secondary } else { OwnerKind::Written };
            let owner = Owner::new(kind, apex.host());
            let changed = model::changes(&before.names, &after.names).map(|(name, _)| name);
            batch.set_stored_zone(apex, owner, after.clone(), changed);
            let choices = |it: &Metadata| (it.nsec3(), it.digest_types());
            if choices(&before.header.metadata) != choices(&after.header.metadata) {
                batch.set_keys(apex, self.keys(new, apex));
            }
        }
        for (apex, _) in model::changes(&old.signing_keys, &new.signing_keys) {
            batch.set_keys(apex, self.keys(new, apex));
        }
    }
}
