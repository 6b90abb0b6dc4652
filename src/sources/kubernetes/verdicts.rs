//! Asks the store what became of an object's claims.
//!
//! The store weighs all claims on a name to answer for one. Where a thousand Ingresses split one
//! host by path, doing that for each would take quadratic time, so such answers are kept until
//! any verdict may have changed.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use crate::authority::store::{Claims, Decision, Owner, Subscription};
use crate::dns::name::Name;
use crate::feed::Feed;

/// With fewer claims on a name, asking again is as cheap as keeping the answer.
const CROWD: usize = 16;

type ByOwner = HashMap<Owner, Vec<Decision>>;

pub struct Verdicts {
    feed: Feed,
    /// Counts the store's changes that bear on some owner.
    changes: Arc<AtomicU64>,
    /// The crowded names, as of that count.
    kept: Mutex<(u64, HashMap<Name, ByOwner>)>,
    _subscription: Subscription,
}

impl Verdicts {
    pub fn new(feed: Feed) -> Self {
        let changes = Arc::new(AtomicU64::new(0));
        let counter = changes.clone();
        let _subscription = feed.subscribe(move |change| {
            counter.fetch_add((!change.owners.is_empty()).into(), Ordering::SeqCst);
        });
        Self { feed, changes, kept: Mutex::default(), _subscription }
    }

    /// The fate of `claims`, which `owner` has in the store.
    pub fn on(&self, owner: &Owner, claims: &Claims) -> Vec<Decision> {
        let (as_of, crowded) = &mut *self.kept.lock().expect("not poisoned");
        let changes = self.changes.load(Ordering::SeqCst);
        if std::mem::replace(as_of, changes) != changes {
            crowded.clear();
        }
        let mut decisions = Vec::new();
        for name in BTreeSet::from_iter(claims.sets.iter().map(|claim| &claim.name)) {
            if !crowded.contains_key(name) {
                let all = self.feed.decisions_on(name);
                if all.len() < CROWD {
                    decisions.extend(all.into_iter().filter(|decision| decision.owner == *owner));
                    continue;
                }
                let by_owner = crowded.entry(name.clone()).or_default();
                all.into_iter()
                    .for_each(|it| by_owner.entry(it.owner.clone()).or_default().push(it));
            }
            decisions.extend(crowded[name].get(owner).into_iter().flatten().cloned());
        }
        decisions
    }
}
