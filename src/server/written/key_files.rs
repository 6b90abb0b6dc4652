//! Takes up changed key files.

use std::path::PathBuf;
use std::sync::Arc;

use arc_swap::ArcSwap;

use crate::access::Config;
use crate::access::keys::Keyring;
use crate::feed::Feed;
use crate::sources::files::config_files::ConfigFiles;
use crate::text::diagnostic::Diagnostic;

pub struct KeyFiles {
    pub config: Config,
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

    fn read(&self) -> Result<Keyring, Diagnostic> {
        Keyring::load(&self.config)
    }

    fn apply(&mut self, keyring: Keyring, _: &Feed) {
        if keyring != **self.keyring.load() {
            self.keyring.store(Arc::new(keyring));
            tracing::info!("the key files were read again");
        }
    }
}
