//! Turns the stored state into what one server's store gets.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use super::metadata::Metadata;
use super::model::{self, Kind, Written, WrittenZone};
use crate::authority::signing::Keys;
use crate::authority::store::{Owner, OwnerKind, SerialPolicy};
use crate::clock::unix_time;
use crate::dns::dnssec::SHA_256;
use crate::dns::name::Name;
use crate::feed::{Batch, Feed};

/// What the settings say of zones, whatever is stored.
#[derive(Default)]
pub struct Wanted {
    /// These are never served unsigned.
    pub signed: BTreeSet<Name>,
    /// These come from a primary.
    pub secondary: BTreeSet<Name>,
}

/// A store that is kept current for as long as this lives.
pub struct Reader {
    pub(super) feed: Feed,
    wanted: Wanted,
    /// The zones whose stored records the store has not been given.
    withheld: Mutex<BTreeSet<Name>>,
}

impl Reader {
    pub(super) fn new(feed: &Feed, wanted: Wanted, state: &Written) -> Self {
        let this = Self { feed: feed.clone(), wanted, withheld: Mutex::default() };
        feed.change(|batch| {
            for apex in &this.wanted.signed {
                batch.set_keys(apex, this.keys(state, apex));
            }
            for apex in &this.wanted.secondary {
                let empty = Arc::new(WrittenZone::new(apex.clone()));
                this.apply_records(&empty, empty.clone(), batch);
            }
            this.apply(&Written::default(), state, batch);
        });
        this
    }

    pub(super) fn apply(&self, old: &Written, new: &Written, batch: &mut Batch<'_>) {
        for (before, after) in old.changed_zones(new) {
            let (apex, metadata) = (&after.apex, &after.header.metadata);
            let floor = metadata.version().map(|version| version.serial);
            batch.set_serial_policy(apex, SerialPolicy { edit: metadata.serial_edit(), floor });
            self.apply_records(&before, after.clone(), batch);
            let choices = |it: &Metadata| (it.nsec3(), it.digest_types(), it.is_signed());
            if choices(&before.header.metadata) != choices(metadata) {
                batch.set_keys(apex, self.keys(new, apex));
            }
        }
        for (apex, _) in model::changes(&old.signing_keys, &new.signing_keys) {
            batch.set_keys(apex, self.keys(new, apex));
        }
    }

    fn apply_records(&self, before: &WrittenZone, after: Arc<WrittenZone>, batch: &mut Batch<'_>) {
        let (apex, following) = (&after.apex.clone(), &after.header.following);
        let (is_copy, is_wanted) =
            (after.header.kind == Kind::Slave, self.wanted.secondary.contains(apex));
        let is_dropped = is_copy && following.is_configured && !is_wanted;
        let is_secondary = is_copy && !is_dropped || is_wanted && after.names.is_empty();
        let is_withheld = is_dropped || is_copy && has_expired(&after);

        let (mut withheld, empty) =
            (self.withheld.lock().expect("not poisoned"), Arc::new(WrittenZone::new(apex.clone())));
        let before = if withheld.remove(apex) { &empty } else { before };
        withheld.extend(is_withheld.then(|| apex.clone()));
        let after = if is_withheld { empty.clone() } else { after };
        if *apex == Name::root() && !batch.is_configured(apex) {
            // A root zone that the API has made holds its records as any zone does.
            apply_overrides(if after.header.own_zone { &empty } else { &after }, batch);
            if !before.header.own_zone && !after.header.own_zone {
                return;
            }
        }
        let kind = if is_secondary { OwnerKind::Secondary } else { OwnerKind::Written };
        let changed = model::changes(&before.names, &after.names).map(|(name, _)| name);
        batch.set_stored_zone(apex, Owner::new(kind, apex.host()), after.clone(), changed);
    }

    /// How a zone is signed, if it is.
    fn keys(&self, state: &Written, apex: &Name) -> Option<Keys> {
        let keys = state.signing_keys_of(apex).in_use();
        let metadata = &state.zone(apex).header.metadata;
        let digest_types = metadata.digest_types().unwrap_or(vec![SHA_256]);
        (!keys.is_empty() || metadata.is_signed() || self.wanted.signed.contains(apex))
            .then(|| Keys::new(apex.clone(), keys, metadata.nsec3(), digest_types))
    }
}

/// A copy that was imported has never been checked, and lasts until its first check has failed.
fn has_expired(copy: &WrittenZone) -> bool {
    let checked_at = copy.header.following.checked_at;
    let age = unix_time().saturating_sub(checked_at);
    checked_at > 0 && copy.timers().is_some_and(|[.., expire]| age >= expire)
}

/// Names outside every zone are stored under the root, and served as single records are.
fn apply_overrides(root: &WrittenZone, batch: &mut Batch<'_>) {
    let sets =
        root.names.iter().flat_map(|(name, sets)| sets.node().sets().map(move |it| (name, it)));
    let claims = Vec::from_iter(sets.map(|(name, set)| set.to_claim(name)));
    batch.replace_claims(HashMap::from([(
        Owner::new(OwnerKind::Written, "no zone"),
        claims.into(),
    )]));
    batch.set_hosts(&Default::default());
}
