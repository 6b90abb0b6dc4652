//! `zonelet check`: loads everything that `serve` would, into zones that nobody queries.

use std::process::ExitCode;

use zonelet::Builder;
use zonelet::support::{Place, Problem, count};

use super::config::{Flags, Loaded, Places};
use super::{complain, say};

pub(super) fn run(flags: &Flags) -> anyhow::Result<ExitCode> {
    let Loaded { config, builder, .. } = flags.load()?;
    let builder = config.add_files(builder)?;
    #[cfg(feature = "tls")]
    let builder = config.tls()?.into_iter().fold(builder, Builder::tls);
    // What is kept in a cluster, or has no folder yet, cannot be checked.
    let (places, memory) = (Places::default(), || Place::Memory(Default::default()));
    let written = config.written(&places, config.watches_cluster().then(memory));
    let written = written.or_else(|_| config.written(&places, Some(memory())))?;
    let (status, found) = written.into_iter().fold(builder, Builder::source).check()?;
    let problems = [config.warnings(), found].concat();
    problems.iter().for_each(complain);

    if problems.iter().any(Problem::is_error) {
        return Ok(ExitCode::FAILURE);
    }
    let (zones, records) = (count(status.zone_count, "zone"), count(status.record_count, "record"));
    say(format_args!("ok: {zones}, {records}, {}", count(problems.len(), "warning")));
    Ok(ExitCode::SUCCESS)
}
