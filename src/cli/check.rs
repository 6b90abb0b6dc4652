//! `zonelet check`: loads everything that `serve` would, into a store that nobody queries.

use std::process::ExitCode;

use super::config::{Flags, Loaded};
use super::{complain, say};
use crate::authority::store::Store;
use crate::clock::unix_time;
use crate::feed::context::Context;
use crate::feed::{Feed, Scope};
use crate::net::Service;
use crate::sources::files::reload;
use crate::sources::files::zones::ZoneFiles;
use crate::storage::Place;
use crate::tasks::Tasks;
use crate::text::diagnostic::count;

pub(super) fn run(flags: &Flags) -> anyhow::Result<ExitCode> {
    let Loaded { config, builder, .. } = flags.load()?;
    let routes = builder.routes(&config.listen_addresses(), Tasks::default())?;
    #[cfg(feature = "tls")]
    config.tls()?.map_or(Ok(()), |tls| tls.check())?;
    let store = Store::new(builder.settings()?, unix_time);
    let service = Service::new(store.clone(), Default::default(), Vec::new());
    let context = Context::new(service, None, config.environment());
    let feed = Feed::new(&context, "check", Scope::Within(Vec::new()))?;
    let mut diagnostics = config.warnings();
    if let Some(routes) = routes {
        diagnostics.extend(routes.read_system()?.1);
    }
    diagnostics.extend(reload::check(ZoneFiles::of(config.zone_files.clone()).files(&feed)));
    if let Some(records) = config.local_records()? {
        diagnostics.extend(reload::check(records.files(&feed)));
    }
    // What is kept in a cluster, or has no folder yet, cannot be checked.
    let written = config.written(config.watches_cluster().then_some(Place::Memory));
    let written = written.or_else(|_| config.written(Some(Place::Memory)))?;
    diagnostics.extend(written.iter().flat_map(|written| written.check(&feed)));
    #[cfg(feature = "kubernetes")]
    if let Some(manifests) = config.kubernetes.manifests() {
        diagnostics.extend(reload::check(manifests.files(&feed)));
    }
    diagnostics.iter().for_each(complain);

    if diagnostics.iter().any(|diagnostic| diagnostic.is_error()) {
        return Ok(ExitCode::FAILURE);
    }
    let snapshot = store.snapshot();
    let zones = count(snapshot.zones().count(), "zone");
    let records = count(snapshot.zones().map(|zone| zone.records()).sum(), "record");
    say(format_args!("ok: {zones}, {records}, {}", count(diagnostics.len(), "warning")));
    Ok(ExitCode::SUCCESS)
}
