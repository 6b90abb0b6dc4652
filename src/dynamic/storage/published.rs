//! Turns the written state into the store's claims.

use std::sync::Arc;

use arc_swap::ArcSwap;

use crate::dynamic::model::{self, Origin, RecordSet, State};
use crate::health::Health;
use crate::name::Name;
use crate::store::{Claim, Owner, Rank, Standing, Store, Verdict};

/// How many names of one change are looked at for records that are not served. The status page
/// lists the rest.
const MAX_JUDGED: usize = 100;

/// The state that the store has been given.
pub struct Published {
    store: Store,
    state: ArcSwap<State>,
}

impl Published {
    pub fn new(store: Store) -> Self {
        Self { store, state: ArcSwap::default() }
    }

    pub fn state(&self) -> Arc<State> {
        self.state.load_full()
    }

    /// Serves `new` in one batch, at the cost of the names that differ. The backend's lock keeps
    /// calls in order.
    pub fn replace(&self, new: State) {
        let (old, new) = (self.state(), Arc::new(new));
        let mut judged = Vec::new();
        self.store.change(|writer| {
            for (before, after) in old.changed_zones(&new) {
                let apex = &after.apex;
                writer.set_client_zone(apex, after.serial().is_some());
                for (name, sets) in model::changes(&before.names, &after.names) {
                    let sets = sets.iter().flat_map(|sets| sets.iter());
                    let claims: Vec<_> = sets.map(|set| claim(apex, name, set)).collect();
                    writer.set(owner(apex, name), claims.into());
                    judged.extend((judged.len() < MAX_JUDGED).then(|| owner(apex, name)));
                }
            }
            // Before the store's subscribers hear of the change, since they read its metadata.
            self.state.store(new.clone());
        });
        let standings = judged.iter().flat_map(|owner| self.store.standings_of(owner));
        let is_hidden = |standing: &Standing| {
            standing.is_trouble() && !matches!(standing.verdict, Verdict::OutsideZones(_))
        };
        for Standing { claim, verdict, .. } in standings.filter(is_hidden) {
            tracing::warn!(
                "the written {} {} is kept, but {verdict}",
                claim.name.host(),
                claim.rtype
            );
        }
    }

    /// Says which stored records a change of the config has left in an odd place.
    pub async fn warn_of_strays(self: Arc<Self>, health: Health) {
        health.ready().await;
        let (state, snapshot) = (self.state(), self.store.snapshot());
        for (apex, zone) in state.zones.iter().filter(|(_, zone)| !zone.names.is_empty()) {
            let host = apex.host();
            match state.origin(apex, &snapshot) {
                None => tracing::warn!(
                    "records written in {host} are kept but not served, since that zone is no \
                     longer configured; --zone {host} would serve them"
                ),
                Some(Origin::File) => tracing::warn!(
                    "{host} now comes from a zone file; its {} written names are served beside \
                     the file's, and cannot be changed while the file is in use",
                    zone.names.len()
                ),
                Some(Origin::Api | Origin::Generated) => {}
            }
        }
    }
}

fn owner(apex: &Name, name: &Name) -> Owner {
    Owner::new("API/UPDATE", format!("{} in {}", name.host(), apex.host()))
}

fn claim(apex: &Name, name: &Name, set: &RecordSet) -> Claim {
    let values = set.enabled().map(|record| record.value.clone()).collect();
    let claim = Claim::new(name.clone(), set.rtype, set.ttl, Rank::Direct, values);
    Claim { zone: Some(apex.clone()), ..claim }
}
