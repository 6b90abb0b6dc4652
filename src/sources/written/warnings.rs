//! Logs written records that are kept but not served. Their writer has long had its reply.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use super::Service;
use crate::authority::store::{Decision, OwnerKind, Subscription, Verdict};
use crate::dns::name::Name;
use crate::feed::Feed;
use crate::setting::Setting;
use crate::storage::model::Origin;

/// How many lines are remembered, so that each is logged once.
const MAX_TOLD: usize = 10_000;

/// Says when a delegation, a zone or another record comes to hide one. Only some names of
/// a change are looked at; the status page lists the rest.
pub fn of_hidden_records(feed: &Feed) -> Subscription {
    let (judge, told) = (feed.clone(), Mutex::new(HashSet::new()));
    feed.subscribe(move |change| {
        let decisions = change.stored_names.iter().flat_map(|name| judge.decisions_on(name));
        let decisions = decisions.filter(|it| it.owner.kind == OwnerKind::Written);
        let is_hidden =
            |it: &Decision| it.is_problem() && !matches!(it.verdict, Verdict::OutsideZones(_));
        for Decision { claim, verdict, .. } in decisions.filter(is_hidden) {
            let line = format!("{} {} is kept, but {verdict}", claim.name.host(), claim.rtype);
            let mut told = told.lock().expect("not poisoned");
            if told.len() == MAX_TOLD {
                told.clear();
            }
            if told.insert(line.clone()) {
                tracing::warn!("the written {line}");
            }
        }
    })
}

/// Says which stored records a change of the config has left in an odd place.
pub async fn of_strays(service: Arc<Service>) {
    service.feed.server_ready().await;
    let (state, snapshot) = (service.storage.served(), service.feed.served());
    for (apex, zone) in state.zones.iter().filter(|(_, zone)| !zone.names.is_empty()) {
        let host = apex.host();
        match state.origin(apex, &snapshot) {
            None if *apex == Name::root() => {}
            None => tracing::warn!(
                "records written in {host} are kept but not served, since that zone is no \
                 longer configured; {} would serve them",
                Setting::Zone.with(&host)
            ),
            Some(Origin::File) => tracing::warn!(
                "{host} now comes from a zone file; its {} written names are served where \
                 the file has no such records, and can be changed only with writable = true in its [[zone]]",
                zone.names.len()
            ),
            Some(_) => {}
        }
    }
}
