//! Whether the resolver here reaches zonelet, and the lines that make it.

use std::net::SocketAddr;

use zonelet::support::{Environment, Name, name};

use super::finding::Finding;
use super::server::Running;
use crate::installs::HostServer;
use crate::program::quoted;
use crate::route::zones::{Route, is_harmless};
use crate::route::{Resolver, dnsmasq_lines, macos_lines, reaches, resolved_commands};

/// How many zones are looked up.
const MAX_ZONES: usize = 8;

/// A resolver that can send some zones to another server.
#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum Kind {
    SystemdResolved,
    Dnsmasq,
    Macos,
    Coredns,
}

/// The server, and the zones that resolvers must send to it.
pub struct Target {
    server: SocketAddr,
    zones: Vec<Name>,
}

impl Target {
    pub fn new(server: SocketAddr, zones: &[Name]) -> Self {
        Self { server, zones: name::outermost_plain(zones) }
    }

    /// The resolver's own config, or the commands for those that take none for single zones.
    pub fn snippet(&self, kind: Kind) -> String {
        let (server, zones) = (self.server, Vec::from_iter(self.zones.iter().map(Name::host)));
        match kind {
            Kind::SystemdResolved => {
                let with_sudo = |line: &String| {
                    format!("sudo {}", Vec::from_iter(line.split(' ').map(quoted)).join(" "))
                };
                let route = Route { server: HostServer(0), dns: server, zones: self.zones.clone() };
                Vec::from_iter(resolved_commands(&route).iter().map(with_sudo)).join("\n")
            }
            Kind::Dnsmasq => dnsmasq_lines(&self.zones, server).trim_end().into(),
            Kind::Macos => {
                let text = macos_lines(server).replace('\n', "\\n");
                let write = |zone| format!("\nprintf '{text}' | sudo tee /etc/resolver/{zone}");
                format!("sudo mkdir -p /etc/resolver{}", String::from_iter(zones.iter().map(write)))
            }
            Kind::Coredns => {
                format!("{} {{\n    errors\n    forward . {server}\n}}", zones.join(" "))
            }
        }
    }

    /// Looks names up as programs here do, and compares with zonelet's own answers.
    pub fn check(&self, running: Option<&Running>, here: &Environment) -> Vec<Finding> {
        let (asker, fix) = match running.map(|it| &it.status.environment) {
            _ if self.zones.is_empty() => return Vec::new(),
            Some(environment) if environment.is_sidecar() => {
                let message = "a sidecar is asked by those containers whose resolv.conf names it";
                return vec![Finding::skipped("resolver", message)];
            }
            Some(environment) if here.is_pod => {
                ("this pod's resolver", self.coredns_fix(environment, "kubectl -n kube-system"))
            }
            Some(environment) if environment.is_pod => {
                let cluster = running.and_then(|it| it.cluster.as_ref());
                let context = cluster.map(|(flag, _)| format!(" {flag}")).unwrap_or_default();
                ("this host's resolver", format!("zonelet install --only host{context}"))
            }
            _ => ("this host's resolver", self.host_fix()),
        };
        let Some(running) = running else {
            let message = "not checked while no zonelet runs; this would send its zones to it";
            return vec![Finding::warning("resolver", message, fix)];
        };
        let (mut reached, mut missed) = (Vec::new(), Vec::new());
        let zones = self.zones.iter().take(MAX_ZONES);
        for (zone, agrees) in zones.clone().zip(reaches(zones.map(|zone| (&running.remote, zone))))
        {
            match agrees {
                Some(true) => reached.push(zone.host()),
                Some(false) => missed.push(zone.host()),
                None => {}
            }
        }
        let mut findings = Vec::new();
        if !reached.is_empty() {
            let message = format!("{asker} reaches zonelet for {}", reached.join(", "));
            findings.push(Finding::ok("resolver", message));
        }
        if !missed.is_empty() {
            let message = format!("{asker} does not reach zonelet for {}", missed.join(", "));
            findings.push(Finding::warning("resolver", message, fix));
        } else if reached.is_empty() {
            let message = "not checked, since no zone has an address at ns.<zone> to look up";
            findings.push(Finding::warning("resolver", message, fix));
        }
        findings
    }

    /// How to have the cluster's DNS send the zones to a server that runs at `environment`.
    pub fn coredns_fix(&self, environment: &Environment, kubectl: &str) -> String {
        let by_chart = environment.helm_release.as_ref().map(
            |_| "# Set the chart value coredns to coredns, or on k3s to coredns-custom. Or else:\n",
        );
        let (by_chart, block) = (by_chart.unwrap_or_default(), self.snippet(Kind::Coredns));
        format!("{by_chart}# Add this with: {kubectl} edit configmap coredns\n{block}")
    }

    /// The commands for the resolver that this host seems to run.
    fn host_fix(&self) -> String {
        let install = |kind, folder: &str, restart: &str| {
            let snippet = self.snippet(kind);
            format!(
                "sudo mkdir -p {folder}\nprintf '%s\\n' '{}' | sudo tee {folder}/zonelet.conf\nsudo systemctl restart {restart}",
                snippet.replace('\n', "' '")
            )
        };
        let commands = match Resolver::of_this_host() {
            Resolver::Macos => self.snippet(Kind::Macos),
            Resolver::SystemdResolved => self.snippet(Kind::SystemdResolved),
            Resolver::NetworkManager => {
                install(Kind::Dnsmasq, "/etc/NetworkManager/dnsmasq.d", "NetworkManager")
            }
            Resolver::Dnsmasq => install(Kind::Dnsmasq, "/etc/dnsmasq.d", "dnsmasq"),
            Resolver::ResolvConf => {
                let zones = String::from_iter(
                    self.zones
                        .iter()
                        .filter(|it| !is_harmless(it))
                        .map(|it| format!(" --zone {}", it.host())),
                );
                format!("sudo zonelet route host resolv-conf --server {}{zones}", self.server)
            }
        };
        format!(
            "{commands}\n# `zonelet install` sets this up for good.\n# For others: zonelet doctor --snippet systemd-resolved|dnsmasq|macos|coredns"
        )
    }
}
