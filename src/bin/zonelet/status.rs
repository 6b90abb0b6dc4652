//! `zonelet status`: what `install` has set up, and whether it works.

use std::net::SocketAddr;
use std::process::ExitCode;

use serde::Serialize;
use zonelet::support::Printable;

use super::api::Api;
use super::doctor::finding::{Finding, Level};
use super::doctor::installed::{Places, Reach, Survey};
use super::installs::{self, Cluster, HostServer, Install, Installs, NAME};
use super::release::Release;
use super::say;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    #[serde(skip)]
    label: String,
    context: Option<String>,
    in_cluster: bool,
    /// The addresses of its server on this host.
    dns: Option<SocketAddr>,
    http: Option<SocketAddr>,
    works: bool,
    zones: Vec<Zone>,
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct Zone {
    name: String,
    #[serde(flatten)]
    places: Places,
}

pub(super) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let mut installs = Installs::read()?;
    installs.all.extend(unlisted(&installs));
    let reports = std::thread::scope(|scope| {
        let threads = installs.all.iter().map(|install| scope.spawn(|| report(&installs, install)));
        Vec::from_iter(Vec::from_iter(threads).into_iter().filter_map(|thread| thread.join().ok()))
    });
    let works = reports.iter().all(|report| report.works);
    if args.json {
        say(serde_json::to_string_pretty(
            &serde_json::json!({"works": works, "installs": reports}),
        )?);
    } else if reports.is_empty() {
        say("nothing is installed; `zonelet install` does that");
    } else {
        reports.iter().for_each(print);
    }
    Ok(if works { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// A release in the current cluster that Helm or another user has installed.
fn unlisted(installs: &Installs) -> Option<Install> {
    let context = Api::current_context().filter(|it| installs.of_context(it).is_none())?;
    let release = Release::find(Some(context.clone()), Some(NAME)).ok()??;
    let cluster =
        Cluster { context, kubeconfig: installs::kubeconfig(), path: None, uid: String::new() };
    let release = Some(release.replicas[0].instance.clone());
    Some(Install { release, cluster: Some(cluster), ..Install::default() })
}

fn report(installs: &Installs, install: &Install) -> Report {
    let Survey { zones, mut findings, .. } = Survey::of(installs, install);
    findings.retain(|finding| finding.level != Level::Ok);
    Report {
        label: install.label(),
        context: install.context().map(Into::into),
        in_cluster: install.release.is_some(),
        dns: install.server.map(HostServer::dns),
        http: install.server.map(HostServer::http),
        works: findings.iter().all(|finding| finding.level != Level::Problem),
        zones: zones.into_iter().map(|(zone, places)| Zone { name: zone.host(), places }).collect(),
        findings,
    }
}

fn print(report: &Report) {
    let verdict = match report.works {
        true => "works",
        false if report.findings.iter().all(|it| it.check == "version") => "cannot be checked",
        false => "DOES NOT WORK",
    };
    let server = report
        .dns
        .zip(report.http)
        .map(|(dns, http)| format!(", served here on {dns} and http://{http}"));
    say(format_args!("{}{}: {verdict}", Printable(&report.label), server.unwrap_or_default()));
    let width =
        report.zones.iter().map(|zone| zone.name.len()).max().unwrap_or(0).max("zone".len());
    let row = |name: &str, [pods, nodes, host]: [String; 3]| {
        say(format_args!("  {name:<width$}  {pods:<10}{nodes:<10}{host}"))
    };
    row("zone", ["pods", "nodes", "host"].map(Into::into));
    for Zone { name, places } in &report.zones {
        let word = |reach: Option<Reach>| reach.map_or("-".into(), |reach| reach.to_string());
        row(name, [places.pods, places.nodes, places.host].map(word));
    }
    report.findings.iter().for_each(Finding::print);
    say("");
}
