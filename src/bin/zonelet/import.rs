//! `zonelet import`.

use std::path::PathBuf;

use zonelet::support::{Request, import};

use super::api_key::KeySource;

#[derive(Debug, Clone, clap::Args)]
pub(super) struct Args {
    /// pdns.conf, the folder that holds it, or the URL of a running server's API
    source: String,

    /// The folder to write, which must be new or empty
    #[arg(long, value_name = "DIR")]
    output: PathBuf,

    /// The sqlite database, if it is not where pdns.conf says
    #[arg(long, value_name = "FILE")]
    database: Option<PathBuf>,

    #[command(flatten)]
    key: KeySource,

    /// Write the records as objects for `serve --kubernetes`, instead of as a data folder
    #[arg(long)]
    for_kubernetes: bool,

    /// Write a server to try beside PowerDNS: it listens on loopback, and notifies nobody
    #[arg(long)]
    trial: bool,
}

pub(super) fn run(args: Args) -> anyhow::Result<()> {
    let Args { source, output, database, key, for_kubernetes, trial } = args;
    let api_key = key.read(None)?;
    import(Request { source, output, database, api_key, for_kubernetes, is_trial: trial })
}
