//! Whether each zone of an install reaches pods, nodes and this host. `status` shows this too.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::Serialize;
use zonelet::report::Status;
use zonelet::support::Name;

use super::finding::Finding;
use crate::api::Api;
use crate::install::coredns::CoreDns;
use crate::install::nodes::{self, NodeState, Routing};
use crate::install::{cluster_dns, host, is_deleted};
use crate::installs::{Cluster, HostServer, Install, Installs, NAME};
use crate::release::Release;
use crate::remote::{OtherVersion, Remote};
use crate::route::zones::{current_routes, served_zones, server_for};
use crate::route::{self, Resolver};

/// How many zones are looked up on this host. The others take the same way.
const MAX_LOOKUPS: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Reach {
    Routed,
    LeftOut,
    Broken,
}

/// `None` where nothing is installed, or nothing can be told.
#[derive(Debug, Default, Serialize)]
pub struct Places {
    pub pods: Option<Reach>,
    pub nodes: Option<Reach>,
    pub host: Option<Reach>,
}

#[derive(Debug, Default)]
pub struct Survey {
    pub zones: BTreeMap<Name, Places>,
    pub findings: Vec<Finding>,
    /// Whether the cluster is stopped or deleted, which explains much else.
    pub has_lost_cluster: bool,
}

impl Survey {
    pub fn of(installs: &Installs, install: &Install) -> Self {
        let mut survey = Self::default();
        survey.zones.extend(install.zones.iter().map(|zone| (zone.clone(), Places::default())));
        if let Some(cluster) = &install.cluster
            && let Err(why) = survey.cluster(install, cluster)
        {
            let (message, fix) = match is_deleted(install) {
                true => (
                    format!("{} is no longer in its kubeconfig", install.label()),
                    install.command("uninstall"),
                ),
                false => (
                    format!("{why:#}"),
                    format!("Start it, or: {}", install.command("uninstall --only host")),
                ),
            };
            survey.findings.push(Finding::problem("cluster", message, fix));
            survey.has_lost_cluster = true;
        }
        if let Some(server) = install.server
            && let Err(why) = survey.host(installs, install, server)
        {
            survey.findings.push(Finding::problem(
                "host",
                format!("{why:#}"),
                install.command("install"),
            ));
        }
        survey
    }

    fn cluster(&mut self, install: &Install, cluster: &Cluster) -> anyhow::Result<()> {
        let api = Api::open_in(&cluster.kubeconfig, cluster.context.clone())?;
        api.check_reach()?;
        if install.release.is_none() {
            return Ok(());
        }
        let (again, pods) = (install.command("install"), format!("{} get pods", api.kubectl(NAME)));
        let Some(release) =
            Release::in_cluster(api, Some(NAME))?.filter(|it| it.replicas[0].is_ready)
        else {
            let message = format!("no zonelet is ready in {}", install.label());
            self.findings.push(Finding::problem("replicas", message, format!("{pods}\n{again}")));
            self.zones
                .values_mut()
                .for_each(|it| (it.pods, it.nodes) = (Some(Reach::Broken), Some(Reach::Broken)));
            return Ok(());
        };
        let replica = &release.replicas[0];
        let remote = Remote::new(release.forward(replica, false)?).known_as(replica.to_string());
        let zones = served_zones(remote.address).unwrap_or_default();
        if zones.is_empty()
            && let Err(why) = remote.get::<Status>("/admin/status", &[])
            && why.is::<OtherVersion>()
        {
            self.findings.push(Finding::problem("version", why.to_string(), again));
            return Ok(());
        }
        let api = &release.api;
        if nodes::is_on(api, nodes::OF_PODS)? {
            self.pods_in_front(&nodes::states(api, nodes::OF_PODS)?, &zones, &pods);
            for why in cluster_dns::check_installed(api)? {
                self.note(Finding::problem(
                    "pods",
                    why,
                    install.command("install --cluster-dns=false"),
                ));
            }
        } else {
            self.pods(&CoreDns::find(api)?, &zones, &again);
        }
        self.nodes(&nodes::states(api, nodes::OF_NODE)?, &zones, &pods);
        Ok(())
    }

    fn pods_in_front(&mut self, nodes: &[NodeState], zones: &[Name], fix: &str) {
        for (routing, names) in by_state(nodes) {
            self.note(match routing {
                Routing::Routes(_) => {
                    Finding::ok("pods", format!("those on {names} ask zonelet directly"))
                }
                Routing::Pending(why) => Finding::problem("pods", format!("{names}: {why}"), fix),
                Routing::LeftOut(why) => Finding::warning(
                    "pods",
                    format!("{names}: {why}"),
                    "Pods there do without zonelet.",
                ),
            });
        }
        for zone in zones {
            self.zones.entry(zone.clone()).or_default().pods = Some(reach(nodes, zone));
        }
    }

    fn pods(&mut self, coredns: &CoreDns, zones: &[Name], again: &str) {
        for zone in zones {
            let reach = match coredns.zone_left_out(zone) {
                _ if coredns.sends(zone) => Reach::Routed,
                Some(why) => {
                    self.note(Finding::warning(
                        "coredns",
                        why,
                        "Until then, pods do without zonelet there.",
                    ));
                    Reach::LeftOut
                }
                None => Reach::Broken,
            };
            self.zones.entry(zone.clone()).or_default().pods = Some(reach);
        }
        if let Some(sent) = self.hosts_where(|it| it.pods == Some(Reach::Routed)) {
            self.note(Finding::ok("coredns", format!("it sends {sent} to zonelet")));
        }
        if let Some(missed) = self.hosts_where(|it| it.pods == Some(Reach::Broken)) {
            self.note(Finding::problem(
                "coredns",
                format!("it does not send {missed} to zonelet"),
                again,
            ));
        }
    }

    fn nodes(&mut self, nodes: &[NodeState], zones: &[Name], pods: &str) {
        for (routing, names) in by_state(nodes) {
            self.note(match routing {
                Routing::Routes(zones) => {
                    Finding::ok("nodes", format!("{names}: {} go to zonelet", zones.join(", ")))
                }
                Routing::Pending(why) => Finding::problem("nodes", format!("{names}: {why}"), pods),
                Routing::LeftOut(why) => Finding::warning(
                    "nodes",
                    format!("{names}: {why}"),
                    "Image pulls there do without zonelet.",
                ),
            });
        }
        for zone in zones {
            self.zones.entry(zone.clone()).or_default().nodes = Some(reach(nodes, zone));
        }
    }

    fn host(
        &mut self,
        installs: &Installs,
        install: &Install,
        server: HostServer,
    ) -> anyhow::Result<()> {
        let again = install.command("install --only host");
        let (service, router) = (host::service_of(server)?, host::router()?);
        let served = served_zones(server.http());
        let stopped = [
            (server.name(), &service, served.is_none()),
            ("zonelet-route".into(), &router, !router.is_running()),
        ];
        let mut is_stopped = false;
        for (name, service, _) in stopped.iter().filter(|(.., is_stopped)| *is_stopped) {
            let fix = format!("{}\n{again}", service.log_hint());
            self.note(Finding::problem("host", format!("the service {name} does not run"), fix));
            is_stopped = true;
        }
        if is_stopped {
            self.zones.values_mut().for_each(|places| places.host = Some(Reach::Broken));
            return Ok(());
        }
        let (dns, resolver) = (server.dns(), Resolver::of_this_host());
        self.note(Finding::ok("host", format!("its server runs on {dns}, behind {resolver}")));

        let routes = current_routes(installs);
        let mut routed = Vec::new();
        for zone in served.into_iter().flatten() {
            let left_out = host::why_not_routed(installs, install, &zone);
            let holder = server_for(&routes, &zone).filter(|_| left_out.is_none());
            if let Some((why, fix)) = left_out {
                self.note(Finding::warning(
                    "resolver",
                    format!("{} is not routed here: {why}", zone.host()),
                    fix,
                ));
            }
            routed.extend(holder.map(|holder| (holder.http(), zone.clone())));
            self.zones.entry(zone).or_default().host =
                Some(holder.map_or(Reach::LeftOut, |_| Reach::Routed));
        }
        routed.sort_by_key(|(_, zone)| !install.zones.contains(zone));
        routed.truncate(MAX_LOOKUPS);
        self.look_up(&routed, &format!("{}\n{again}", router.log_hint()));
        Ok(())
    }

    /// Each zone comes with the HTTP address of the server that the resolver is to ask.
    fn look_up(&mut self, zones: &[(SocketAddr, Name)], fix: &str) {
        let asked = Vec::from_iter(zones.iter().map(|(http, zone)| (Remote::new(*http), zone)));
        let reached = route::reaches(asked.iter().map(|(remote, zone)| (remote, *zone)));
        for ((_, zone), _) in
            zones.iter().zip(reached).filter(|(_, reached)| *reached == Some(false))
        {
            self.zones.entry(zone.clone()).or_default().host = Some(Reach::Broken);
        }
        if let Some(missed) = self.hosts_where(|it| it.host == Some(Reach::Broken)) {
            let message = format!("this host's resolver does not reach zonelet for {missed}");
            self.note(Finding::problem("resolver", message, fix));
        } else if let Some(reached) = self.hosts_where(|it| it.host == Some(Reach::Routed)) {
            self.note(Finding::ok(
                "resolver",
                format!("this host's resolver reaches zonelet for {reached}"),
            ));
        }
    }

    fn hosts_where(&self, holds: impl Fn(&Places) -> bool) -> Option<String> {
        let zones = self.zones.iter().filter(|(_, places)| holds(places));
        Some(Vec::from_iter(zones.map(|(zone, _)| zone.host())).join(", "))
            .filter(|it| !it.is_empty())
    }

    fn note(&mut self, finding: Finding) {
        if !self.findings.contains(&finding) {
            self.findings.push(finding);
        }
    }
}

/// The nodes' names, with commas.
fn by_state(nodes: &[NodeState]) -> impl Iterator<Item = (&Routing, String)> {
    let mut names = BTreeMap::<_, Vec<&str>>::new();
    for NodeState { name, routing } in nodes {
        names.entry(routing).or_default().push(name);
    }
    names.into_iter().map(|(routing, names)| (routing, names.join(", ")))
}

fn reach(nodes: &[NodeState], zone: &Name) -> Reach {
    let covers = |routed: &String| routed.parse().is_ok_and(|it| zone.is_within(&it));
    let mut states = nodes.iter().map(|node| &node.routing);
    if states.clone().any(|it| matches!(it, Routing::Pending(_))) {
        Reach::Broken
    } else if states.any(|it| matches!(it, Routing::Routes(all) if all.iter().any(covers))) {
        Reach::Routed
    } else {
        Reach::LeftOut
    }
}
