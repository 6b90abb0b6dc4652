//! Serves zone files, and reloads them when they change.

pub mod watch;

use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::context::Context;
use crate::diagnostic::Diagnostic;
use crate::name::Name;
use crate::store::Store;

/// `[ORIGIN=]PATH`: a master file, or a folder of `*.zone`.
#[derive(Debug, Clone, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct ZoneFile {
    origin: Option<Name>,
    path: PathBuf,
}

impl ZoneFile {
    /// Makes a relative path start from the config file's folder.
    pub fn rebase(&mut self, folder: &Path) {
        self.path = folder.join(&self.path);
    }
}

impl FromStr for ZoneFile {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(Self { origin: None, path: text.into() })
    }
}

impl TryFrom<String> for ZoneFile {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// Loads the files into the store once.
pub fn check(files: &[ZoneFile], store: &Store) -> Vec<Diagnostic> {
    let _ = store;
    files.iter().map(|file| Diagnostic::error(file.path.display(), "cannot be read yet")).collect()
}

/// Loads the files and keeps them current. The listeners are already answering.
pub async fn start(files: &[ZoneFile], context: &Context) -> anyhow::Result<()> {
    anyhow::ensure!(check(files, &context.store).is_empty(), "zone files cannot be read yet");
    Ok(())
}
