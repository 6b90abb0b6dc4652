//! `zonelet install` and `uninstall`: make names work in pods, on nodes and on this host.
//!
//! Each step looks at what is there and changes only what differs, so a run can be repeated, also
//! after a failure.

mod cluster;
pub mod cluster_dns;
pub mod coredns;
mod follow;
mod helm;
pub mod host;
mod image;
mod key;
pub mod nodes;
mod policies;
mod proof;
mod record;
mod removal;
mod rollout;
mod service;
mod steps;
mod values;

use std::process::ExitCode;

use anyhow::{Context as _, anyhow, bail, ensure};
use zonelet::support::{Name, outermost_plain};

pub use self::record::is_deleted;
use self::steps::{Consent, Steps};
use super::api::Api;
use super::installs::{Install, Installs, NAME};
use super::route::zones::{is_harmless, served_zones};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Make names work in a cluster's pods, on its nodes and on this host
    Install(InstallArgs),
    /// Undo all that `install` did for a cluster
    Uninstall(UninstallArgs),
    /// The server that `install` runs on this host
    #[command(hide = true)]
    Follow(Box<follow::Args>),
}

#[derive(clap::Args)]
pub(super) struct InstallArgs {
    /// A zone to serve besides nip.io, sslip.io and those of earlier runs
    #[arg(long = "zone", value_name = "ZONE", value_delimiter = ',')]
    zones: Vec<Name>,
    /// The image for the cluster [default: the release's, or one made of this binary]
    #[arg(long, value_name = "REF")]
    image: Option<String>,
    /// Have pods ask zonelet directly, in front of CoreDNS. Later runs keep the choice
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    cluster_dns: Option<bool>,
    /// A chart value, as for helm. Later runs keep it
    #[arg(long = "set", value_name = "KEY=VALUE")]
    sets: Vec<String>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub(super) struct UninstallArgs {
    /// Stop serving only this zone, and keep the rest
    #[arg(long = "zone", value_name = "ZONE", value_delimiter = ',')]
    zones: Vec<Name>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
struct Options {
    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME", env = "ZONELET_CONTEXT")]
    context: Option<String>,
    /// Change only the cluster, or only this host
    #[arg(long, value_name = "PART", ignore_case = true)]
    only: Option<Part>,
    #[command(flatten)]
    consent: Consent,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Part {
    Cluster,
    Host,
}

pub(super) fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Install(args) => {
            Steps::take(&args.options.consent, |steps| install(steps, &args))?
        }
        Command::Uninstall(UninstallArgs { zones, options }) => {
            Steps::take(&options.consent, |steps| match zones.is_empty() {
                true => uninstall(steps, &options),
                false => uninstall_zones(steps, &options, &zones),
            })?;
        }
        Command::Follow(args) => follow::run(*args)?,
    }
    Ok(ExitCode::SUCCESS)
}

impl Options {
    fn covers(&self, part: Part) -> bool {
        self.only.is_none_or(|only| only == part)
    }

    fn context(&self) -> Option<String> {
        self.context.clone().or_else(Api::current_context)
    }

    /// Opens the cluster, and if it is to be changed, sees to the user's consent.
    fn cluster(&self, steps: &mut Steps) -> anyhow::Result<Api> {
        let otherwise = match self.covers(Part::Cluster) {
            true => "leave it out with --only host",
            false => "go without one by setting KUBECONFIG=/dev/null",
        };
        let api =
            Api::open(self.context.clone()).map_err(|why| anyhow!("{why:#}; or {otherwise}"))?;
        api.check_reach().with_context(|| format!("start it, or {otherwise}"))?;
        steps.found(&format!("the cluster {} at {}", api.context, api.server));
        if let Some(why) = api.why_not_local().filter(|_| self.covers(Part::Cluster)) {
            steps.found(&format!("that it may not be yours alone, as {why}"));
            steps.ask("This cluster does not look local. Change its DNS, and that of its nodes?");
        }
        Ok(api)
    }

    /// The install that `uninstall` is meant for.
    fn meant<'a>(
        &self,
        installs: &'a Installs,
        api: Option<&Api>,
    ) -> anyhow::Result<Option<&'a Install>> {
        let found = match api {
            Some(api) => record::find(installs, Some(&record::cluster_of(api)?)),
            None => self.context().and_then(|context| installs.of_context(&context)),
        };
        let only_server = match installs.with_servers()[..] {
            [(_, only)] if self.only == Some(Part::Host) => Some(only),
            _ => None,
        };
        let otherwise = record::find(installs, None).or(only_server);
        Ok(found.or(otherwise.filter(|_| self.context.is_none() && self.covers(Part::Host))))
    }
}

fn install(steps: &mut Steps, args: &InstallArgs) -> anyhow::Result<()> {
    let InstallArgs { zones, options, .. } = args;
    for zone in zones {
        let is_plain = !outermost_plain(std::slice::from_ref(zone)).is_empty();
        ensure!(is_plain, "--zone {zone}: write a plain name, such as lab.test");
    }
    let changes_cluster = options.covers(Part::Cluster);
    for (flag, is_given) in
        [("--set", !args.sets.is_empty()), ("--cluster-dns", args.cluster_dns.is_some())]
    {
        ensure!(changes_cluster || !is_given, "{flag} changes the cluster; leave out --only");
    }
    let has_cluster = changes_cluster || options.context().is_some();
    let api = has_cluster.then(|| options.cluster(steps)).transpose()?;

    let before = Installs::read()?;
    let cluster = api.as_ref().map(record::cluster_of).transpose()?;
    let old = record::find(&before, cluster.as_ref());
    let mut install = Install { cluster, ..old.cloned().unwrap_or_default() };
    let mut named = zones.clone();
    match &api {
        Some(api) if changes_cluster => {
            let (name, added) = cluster::install(steps, api, args)?;
            install.release = Some(name);
            named.extend(added);
        }
        Some(api) => {
            let served = install.server.and_then(|server| served_zones(server.http()));
            install.release = cluster::release_with(api, zones, &served.unwrap_or_default())?;
        }
        None => {}
    }
    install.zones.extend(named);
    install.zones.sort();
    install.zones.dedup();

    match options.covers(Part::Host).then(|| host::check(steps)) {
        Some(Ok(())) => return host::install(steps, &before, old, install),
        Some(Err(why)) if !changes_cluster => return Err(why),
        Some(Err(why)) => steps.leave_out("this host", why),
        None => {}
    }
    record::save(steps, &before.with(old, install))
}

fn uninstall(steps: &mut Steps, options: &Options) -> anyhow::Result<()> {
    let before = Installs::read()?;
    let is_there = match options.context() {
        Some(context) => before.of_context(&context).is_none_or(|it| !is_deleted(it)),
        None => false,
    };
    let opened = (is_there && options.covers(Part::Cluster)).then(|| options.cluster(steps));
    let api = opened.as_ref().and_then(|opened| opened.as_ref().ok());
    let old = options.meant(&before, api)?;
    let mut install = old.cloned().unwrap_or_default();

    // The host comes first, so that it is restored even if the cluster cannot be.
    let mut after = before.clone();
    if options.covers(Part::Host) {
        install.server = None;
        after = host::without_deleted(steps, before.with(old, install.clone()));
        host::apply(steps, &before, &after, None)?;
    }
    if let Some(api) = api {
        removal::uninstall(steps, api)?;
        after = after.with(Some(&install), Install { release: None, ..install.clone() });
        record::save(steps, &after)?;
    }
    for other in after.all.iter().filter(|other| other.cluster != install.cluster) {
        let command = other.command("uninstall");
        steps.found(&format!(
            "an install for {}, which stays; `{command}` removes it",
            other.label()
        ));
    }
    // Without a record, the half that is left alone may still need the key.
    if after.all.is_empty() && (options.only.is_none() || !before.all.is_empty()) {
        key::remove(steps)?;
    }
    match opened {
        Some(Err(why)) if steps.dry_run => steps.leave_out("the cluster", why),
        Some(Err(why)) => bail!("the cluster is left as it is: {why:#}"),
        _ => {}
    }
    Ok(())
}

fn uninstall_zones(steps: &mut Steps, options: &Options, zones: &[Name]) -> anyhow::Result<()> {
    let before = Installs::read()?;
    let has_cluster = options.covers(Part::Cluster) && options.context().is_some();
    let api = has_cluster.then(|| options.cluster(steps)).transpose()?;
    let old = options.meant(&before, api.as_ref())?;
    let mut install = old.cloned().unwrap_or_default();
    let in_chart = api.as_ref().map(cluster::zones).transpose()?.unwrap_or_default();
    for zone in zones.iter().filter(|zone| !in_chart.contains(zone)) {
        let host = zone.host();
        ensure!(
            install.zones.contains(zone),
            "{host} is no zone of this install; `zonelet status` lists them. One that was made \
             through the API is deleted there"
        );
        ensure!(
            install.release.is_none() || api.is_some() || !is_harmless(zone),
            "this host has {host} for as long as the cluster does; leave out --only"
        );
    }
    if let Some(api) = api.filter(|_| zones.iter().any(|zone| in_chart.contains(zone))) {
        cluster::remove_zones(steps, &api, zones)?;
    }
    install.zones.retain(|zone| !zones.contains(zone));
    let after = before.with(old, install);
    match options.covers(Part::Host) && old.is_some_and(|old| old.server.is_some()) {
        true => host::apply(steps, &before, &after, None),
        false => record::save(steps, &after),
    }
}

/// The path of core objects in zonelet's namespace, such as `pods` or `services/zonelet`.
fn own(rest: &str) -> String {
    format!("/api/v1/namespaces/{NAME}/{rest}")
}
