//! `zonelet import`.

use std::path::PathBuf;

use crate::access::api_key;
use crate::powerdns::import::{Request, import};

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

    /// The server's API key. The variable ZONELET_API_KEY or PDNS_AUTH_API_KEY may hold it instead
    #[arg(long, value_name = "FILE")]
    api_key_file: Option<PathBuf>,

    /// Write the records as objects for `serve --kubernetes`, instead of as a data folder
    #[arg(long)]
    for_kubernetes: bool,
}

pub(super) fn run(args: Args) -> anyhow::Result<()> {
    let Args { source, output, database, api_key_file, for_kubernetes } = args;
    let api_key = api_key_file.as_deref().map(api_key::read_file).transpose()?;
    let api_key = api_key.or_else(api_key::from_variable);
    import(Request { source, output, database, api_key, for_kubernetes })
}
