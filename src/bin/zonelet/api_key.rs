//! Where commands find the API key. They look in the order that `serve` does.

use std::path::{Path, PathBuf};

use zonelet::support::{Problem, key_from_variable, read_key_file};

#[derive(Debug, Clone, clap::Args)]
pub struct KeySource {
    /// The file with the server's API key [default: the variable ZONELET_API_KEY or
    /// PDNS_AUTH_API_KEY, else the file that its config names]
    #[arg(long, value_name = "FILE", env = "ZONELET_API_KEY_FILE")]
    api_key_file: Option<PathBuf>,
}

impl KeySource {
    pub fn read(&self, otherwise: Option<&Path>) -> Result<Option<String>, Problem> {
        match (self.api_key_file.as_deref(), key_from_variable()) {
            (None, Some(key)) => Ok(Some(key)),
            (file, _) => file.or(otherwise).map(read_key_file).transpose(),
        }
    }
}
