//! `--ready-file`: tells whoever started the server that it is ready, and where.

use std::fs;
use std::path::PathBuf;

use anyhow::Context;
use zonelet::Server;

/// The file exists only while the server is ready.
pub(super) struct ReadyFile(PathBuf);

impl ReadyFile {
    /// Removes what an earlier run has left.
    pub fn new(path: PathBuf) -> anyhow::Result<Self> {
        let is_other = path.symlink_metadata().is_ok_and(|found| !found.is_file());
        anyhow::ensure!(!is_other, "--ready-file {} is not a regular file", path.display());
        _ = fs::remove_file(&path);
        Ok(Self(path))
    }

    /// Renames it into place, so that no reader sees a part of it.
    pub fn write(&self, server: &Server) -> anyhow::Result<()> {
        let text = serde_json::json!({ "dns": server.addresses(), "http": server.http_address() });
        let draft = self.0.with_added_extension("new");
        let written =
            fs::write(&draft, format!("{text}\n")).and_then(|()| fs::rename(&draft, &self.0));
        written.with_context(|| format!("cannot write --ready-file {}", self.0.display()))
    }
}

impl Drop for ReadyFile {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.0);
    }
}
