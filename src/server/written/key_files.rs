//! Takes up changed key files.

use std::path::PathBuf;
use std::sync::Arc;

use arc_swap::ArcSwap;

use crate::access::AccessConfig;
use crate::access::keys::Keyring;
use crate::feed::Feed;
use crate::sources::files::config_files::ConfigFiles;
use crate::text::problem::Problem;

pub struct KeyFiles {
    pub config: AccessConfig,
    pub keyring: Arc<ArcSwap<Keyring>>,
}

impl KeyFiles {
    pub const NAME: &str = "key files";
}

impl ConfigFiles for KeyFiles {
    type Value = Keyring;
    const KEPT: &str = "the earlier keys stay in use";

    fn paths(&self) -> Vec<PathBuf> {
        self.config.key_files().cloned().collect()
    }

    fn read(&self) -> Result<Keyring, Problem> {
        Keyring::load(&self.config)
    }

    fn apply(&mut self, keyring: Keyring, _: &Feed) {
        if keyring != **self.keyring.load() {
            self.keyring.store(Arc::new(keyring));
            tracing::info!("the key files were read again");
        }
    }
}
