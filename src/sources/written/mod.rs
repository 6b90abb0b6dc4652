//! Records that clients write, through the PowerDNS API or RFC 2136 updates.
#![cfg_attr(
    not(feature = "cli"),
    allow(dead_code, reason = "parts serve only the API or importer")
)]

mod changes;
pub mod first_keys;
pub mod metrics;
pub mod seeded;
pub mod update;
pub mod warnings;

use std::sync::Arc;

use arc_swap::ArcSwap;

use self::metrics::Metrics;
use crate::access::Config;
use crate::access::keys::Keyring;
use crate::authority::store::Table;
use crate::dns::name::Name;
use crate::dns::tsig;
use crate::feed::Feed;
use crate::storage::Storage;
use crate::storage::model::{Origin, Written};

/// What the API, updates, secondary zones and transfers share.
pub struct Service {
    pub config: Config,
    pub feed: Feed,
    pub keyring: Arc<ArcSwap<Keyring>>,
    pub storage: Storage,
    pub metrics: Metrics,
}

impl Service {
    /// The file that seeds a zone which clients may write in.
    pub fn seed(&self, apex: &Name, origin: Origin) -> Option<Arc<Table>> {
        (origin == Origin::WritableFile).then(|| self.feed.file(apex)).flatten()
    }

    /// The TSIG key of this name. A key file beats the API.
    pub fn key(&self, name: &Name, state: &Written) -> Option<tsig::Key> {
        self.keyring.load().tsig.get(name).or(state.keys.get(name)).cloned()
    }
}
