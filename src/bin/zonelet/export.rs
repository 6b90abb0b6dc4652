//! `zonelet export`.

use std::io::{BufRead, BufReader, BufWriter, ErrorKind, Write};
use std::time::Duration;

use anyhow::{Context, ensure};
use serde_json::Value;
use zonelet::support::{EXPORT_NOTE, Name, Printable, to_id};

use super::complain;
use super::records::{Access, ZONES};

/// For a million names through a forwarded port.
const PATIENCE: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub(super) struct Args {
    /// The zone
    zone: Name,
    #[command(flatten)]
    access: Access,
}

pub(super) fn run(Args { zone, access }: &Args) -> anyhow::Result<()> {
    let mut server = access.open(Some(zone))?;
    let found: Vec<Value> = server.remote.get(ZONES, &[("zone", &zone.to_string())])?;
    ensure!(!found.is_empty(), "{} has no zone {}", server.remote.server, zone.host());
    server.remote.patience = PATIENCE;
    let text = server.remote.download(&format!("{ZONES}/{}/export?served=true", to_id(zone)))?;
    let mut out = BufWriter::new(std::io::stdout().lock());
    let written = BufReader::new(text).lines().try_for_each(|line| {
        let line = line?;
        if let Some(note) = line.strip_prefix(EXPORT_NOTE) {
            complain(format_args!("note: {}", Printable(note)));
        }
        writeln!(out, "{line}")
    });
    match written.and_then(|()| out.flush()) {
        // Its reader has seen enough, as `head` does.
        Err(why) if why.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("the export is not whole"),
    }
}
