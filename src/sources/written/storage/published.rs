//! Hands the written state to the store.

use std::collections::BTreeSet;
use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio::sync::watch;

use crate::authority::signing::Keys;
use crate::authority::store::{Owner, OwnerKind, SerialPolicy, Store};
use crate::dns::dnssec::SHA_256;
use crate::dns::name::Name;
use crate::sources::written::metadata::Metadata;
use crate::sources::written::model::{self, Written};

/// The state that the store has been given.
pub struct Published {
    store: Store,
    source: Arc<str>,
    state: ArcSwap<Written>,
    /// The zones that are never served unsigned.
    signed: BTreeSet<Name>,
    /// Changes with the state.
    pub changes: watch::Sender<()>,
}

impl Published {
    pub fn new(store: Store, source: Arc<str>) -> Self {
        Self {
            store,
            source,
            state: ArcSwap::default(),
            signed: BTreeSet::new(),
            changes: watch::Sender::default(),
        }
    }

    /// Makes these zones wait for their keys.
    pub fn signing(mut self, zones: &[Name]) -> Self {
        self.signed.extend(zones.iter().cloned());
        self.store.change(|writer| {
            zones.iter().for_each(|apex| writer.set_keys(apex, self.keys(&self.state(), apex)));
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
        self.store.change(|writer| {
            for (before, after) in old.changed_zones(&new) {
                let apex = &after.apex;
                writer.set_client_zone(apex, after.stands_alone());
                let metadata = &after.header.metadata;
                let floor = metadata.stamp().map(|stamp| stamp.serial);
                writer
                    .set_serial_policy(apex, SerialPolicy { edit: metadata.serial_edit(), floor });
                let owner = Owner::new(OwnerKind::Written, apex.host()).fed_by(&self.source);
                let changed = model::changes(&before.names, &after.names).map(|(name, _)| name);
                writer.set_stored_zone(apex, owner, after.clone(), changed);
                let choices = |it: &Metadata| (it.nsec3(), it.digest_types());
                if choices(&before.header.metadata) != choices(&after.header.metadata) {
                    writer.set_keys(apex, self.keys(&new, apex));
                }
            }
            for (apex, _) in model::changes(&old.signing_keys, &new.signing_keys) {
                writer.set_keys(apex, self.keys(&new, apex));
            }
            // Before the store's subscribers hear of the change, since they read its metadata.
            self.state.store(new.clone());
        });
        self.changes.send_replace(());
    }
}
