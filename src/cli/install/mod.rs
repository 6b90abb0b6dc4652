//! `zonelet install` and `uninstall`: make names work in pods, on nodes and on this host.
//!
//! Each step looks at what is there and changes only what differs, so a run can be repeated, also
//! after a failure. Nothing is remembered between runs.

mod cluster;
mod coredns;
mod follow;
mod helm;
mod host;
mod image;
mod key;
pub mod nodes;
mod proof;
mod rollout;
mod service;
mod steps;
mod values;

use std::process::ExitCode;

use anyhow::{Context as _, anyhow, ensure};

use self::steps::Steps;
use super::api::Api;
use super::say;
use crate::dns::name::{Name, outermost_plain};

/// The name of the release, its namespace, its Service and its config.
pub(super) const NAME: &str = "zonelet";

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Make names work in a cluster's pods, on its nodes and on this host
    Install(Args),
    /// Undo all that `install` did
    Uninstall(Options),
    /// The server that `install` runs on this host
    #[command(hide = true)]
    Follow(Box<follow::Args>),
}

pub(super) fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Install(args) => install(&args)?,
        Command::Uninstall(options) => uninstall(&options)?,
        Command::Follow(args) => follow::run(*args)?,
    }
    Ok(ExitCode::SUCCESS)
}

#[derive(clap::Args)]
pub(super) struct Args {
    /// A zone to serve besides nip.io, sslip.io and those of earlier runs
    #[arg(long = "zone", value_name = "ZONE", value_delimiter = ',')]
    zones: Vec<Name>,
    /// The image for the cluster [default: the release's, or one made of this binary]
    #[arg(long, value_name = "REF")]
    image: Option<String>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub(super) struct Options {
    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME", env = "ZONELET_CONTEXT")]
    context: Option<String>,
    /// Change only the cluster, or only this host
    #[arg(long, value_name = "PART", ignore_case = true)]
    only: Option<Part>,
    /// Show every change, and make none
    #[arg(long)]
    dry_run: bool,
    /// Ask nothing
    #[arg(long, short)]
    yes: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Part {
    Cluster,
    Host,
}

impl Options {
    fn covers(&self, part: Part) -> bool {
        self.only.is_none_or(|only| only == part)
    }

    /// Opens the cluster in order to change it.
    fn cluster(&self, steps: &Steps) -> anyhow::Result<Api> {
        let api = Api::open(self.context.clone());
        let api = api.map_err(|why| anyhow!("{why:#}; or leave it out with --only host"))?;
        api.check_reach().context("start it, or leave it out with --only host")?;
        say(format_args!("cluster {} at {}", api.context, api.server));
        if !api.looks_local() {
            steps.confirm(
                "This cluster does not look local. Change its DNS, and that of its nodes?",
            )?;
        }
        Ok(api)
    }
}

fn install(Args { zones, image, options }: &Args) -> anyhow::Result<()> {
    for zone in zones {
        let is_plain = !outermost_plain(std::slice::from_ref(zone)).is_empty();
        ensure!(is_plain, "--zone {zone}: write a plain name, such as lab.test");
    }
    Steps::take(options, |steps| {
        let mut values = None;
        let api = if options.covers(Part::Cluster) {
            let api = options.cluster(steps)?;
            values = Some(cluster::install(steps, &api, zones, image.as_deref())?);
            Some(api)
        } else if options.context.is_some() || Api::has_kubeconfig() {
            Some(Api::open(options.context.clone())?)
        } else {
            None
        };
        if options.covers(Part::Host) {
            host::install(steps, api.as_ref(), zones, values)?;
        }
        Ok(())
    })
}

fn uninstall(options: &Options) -> anyhow::Result<()> {
    Steps::take(options, |steps| {
        let has_host = host::is_installed()?;
        let may_be_in_cluster = !has_host || host::follows_a_release()?;
        let stays_in_cluster = !options.covers(Part::Cluster) && may_be_in_cluster;
        let stays_on_host = !options.covers(Part::Host) && has_host;
        // The host comes first, so that it is restored even if the cluster is gone.
        if options.covers(Part::Host) {
            host::uninstall(steps)?;
        }
        if options.covers(Part::Cluster) {
            let api = options.cluster(steps)?;
            cluster::uninstall(steps, &api)?;
        }
        if !stays_in_cluster && !stays_on_host {
            key::remove(steps)?;
        }
        Ok(())
    })
}

/// The path of core objects in zonelet's namespace, such as `pods` or `services/zonelet`.
fn own(rest: &str) -> String {
    format!("/api/v1/namespaces/{NAME}/{rest}")
}
