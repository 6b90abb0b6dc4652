//! Hands the written state to the store.

use std::collections::BTreeSet;
use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio::sync::watch;

use crate::authority::signing::Keys;
use crate::authority::store::{Owner, OwnerKind, SerialPolicy};
use crate::dns::dnssec::SHA_256;
use crate::dns::name::Name;
use crate::feed::Feed;
use crate::storage::metadata::Metadata;
use crate::storage::model::{self, Kind, Written};

/// The state that the store has been given.
pub struct Published {
    feed: Feed,
    state: ArcSwap<Written>,
    /// The zones that are never served unsigned.
    signed: BTreeSet<Name>,
    /// Changes with the state.
    pub changes: watch::Sender<()>,
}

impl Published {
    pub fn new(feed: Feed) -> Self {
        Self {
            feed,
            state: ArcSwap::default(),
            signed: BTreeSet::new(),
            changes: watch::Sender::default(),
        }
    }

    /// Makes these zones wait for their keys.
    pub fn signing(mut self, zones: &[Name]) -> Self {
        self.signed.extend(zones.iter().cloned());
        self.feed.change(|batch| {
            zones.iter().for_each(|apex| batch.set_keys(apex, self.keys(&self.state(), apex)));
        });
        self
    }

    /// How a zone is signed, if it is.
    fn keys(&self, state: &Written, apex: &Name) -> Option<Keys> {
        let keys = state.signing_keys_of(apex).in_use();
        let metadata = &state.zone(apex).header.metadata;
        let digest_types = metadata.digest_types().unwrap_or(vec![SHA_256]);
        (!keys.is_empty() || self.signed.contains(apex))
            .then(|| Keys::new(apex.clone(), keys, metadata.nsec3(), digest_types))
    }

    pub fn state(&self) -> Arc<Written> {
        self.state.load_full()
    }

    /// Serves `new` in one batch, at the cost of the names that differ. The backend's lock keeps
    /// calls in order.
    pub fn replace(&self, new: Written) {
        let (old, new) = (self.state(), Arc::new(new));
        self.feed.change(|batch| {
            for (before, after) in old.changed_zones(&new) {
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
                    batch.set_keys(apex, self.keys(&new, apex));
                }
            }
            for (apex, _) in model::changes(&old.signing_keys, &new.signing_keys) {
                batch.set_keys(apex, self.keys(&new, apex));
            }
            // Before the store's subscribers hear of the change, since they read its metadata.
            self.state.store(new.clone());
        });
        self.changes.send_replace(());
    }
}
