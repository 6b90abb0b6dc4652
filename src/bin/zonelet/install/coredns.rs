//! The cluster's CoreDNS. zonelet's leader edits its config; this foresees what it will do, and
//! has CoreDNS read the result at once.

use std::net::{IpAddr, Ipv4Addr};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use zonelet::support::corefile::{Blocks, CUSTOM, Data, Forward, MAIN, MAIN_KEY, RKE2};
use zonelet::support::{CoreDnsConfig, Name, corefile};

use super::steps::{Progress, Steps};
use super::{NAME, own, rollout};
use crate::api::{Api, text};

/// The names of CoreDNS's ConfigMap and Deployment, and of its Service.
const INSTALLS: [(&str, &str); 2] = [(MAIN, "kube-dns"), (RKE2, RKE2)];
/// Setting it on the pod template restarts the pods, and so does taking it off again. It holds the
/// server and the zones of the block that they have read, so a run that broke off is made up for.
const RESTARTED: &str = "zonelet/restarted-at";
/// A leader that was killed holds its Lease for 10 s.
const WRITE_PATIENCE: Duration = Duration::from_secs(25);

pub struct CoreDns {
    /// The ConfigMap that takes further server blocks.
    pub config_map: &'static str,
    /// The domain of Services, and the address of its server.
    pub cluster_domain: Option<(String, String)>,
    pub has_corefile: bool,
    deployment: &'static str,
    /// That ConfigMap's data before this run, and that of the other one that CoreDNS reads.
    found: Data,
    other: Data,
    /// The Corefile of node-local-dns, which pods ask first where it runs.
    node_cache: Option<String>,
    /// zonelet's Service, if it is there yet.
    server: IpAddr,
    left_out: Option<String>,
}

impl CoreDns {
    pub fn find(api: &Api) -> anyhow::Result<Self> {
        let (mut names, mut main) = (INSTALLS[0], Data::new());
        for install in INSTALLS {
            let data = api.coredns_data(install.0)?;
            if data.contains_key(MAIN_KEY) {
                (names, main) = (install, data);
                break;
            }
        }
        let ((deployment, service), has_corefile) = (names, !main.is_empty());
        let custom = api.coredns_data(CUSTOM)?;
        // k3s and Gardener undo edits to the Corefile, and import further blocks instead.
        let imports = deployment == MAIN && corefile::read(&custom, Some(&main)).is_ok();
        let (config_map, found, other) =
            if imports { (CUSTOM, custom, main) } else { (deployment, main, custom) };

        let others = corefile::without_block(&found);
        let blocks = corefile::read(&others, Some(&other));
        let address =
            cluster_ip(api, &format!("/api/v1/namespaces/kube-system/services/{service}"))?;
        let domain = blocks.as_ref().ok().and_then(Blocks::cluster_domain);
        let left_out = blocks.err().map(|why| match has_corefile {
            true => format!("{why}; `zonelet doctor --snippet coredns` prints a block to add"),
            false => format!(
                "the cluster has no Corefile in kube-system/{MAIN}; have its DNS forward the zones \
                 to the Service {NAME}/{NAME}"
            ),
        });
        let server = cluster_ip(api, &own(&format!("services/{NAME}")))?;
        Ok(Self {
            cluster_domain: domain.map(|it| it.host()).zip(address.map(|it| it.to_string())),
            node_cache: api.coredns_data("node-local-dns")?.remove(MAIN_KEY),
            server: server.unwrap_or(Ipv4Addr::UNSPECIFIED.into()),
            config_map,
            has_corefile,
            deployment,
            found,
            other,
            left_out,
        })
    }

    pub fn has_block(&self) -> bool {
        self.found.values().any(|text| !corefile::own_text(text).is_empty())
    }

    /// Whether the config, as it was found, sends the zone to zonelet.
    pub fn sends(&self, zone: &Name) -> bool {
        let mut texts = self.found.values().chain(self.other.values());
        texts.any(|text| corefile::forwards(text, zone, self.server))
    }

    /// Why pods cannot be set up at all.
    pub fn left_out(&self) -> Option<&str> {
        self.left_out.as_deref()
    }

    /// Whether release 0.2.0 keeps the block.
    pub fn is_outdated(&self) -> bool {
        self.found.values().any(|text| is_outdated(text))
    }

    /// Why pods will not get this zone from zonelet.
    pub fn zone_left_out(&self, zone: &Name) -> Option<String> {
        if let Some(why) = self.left_out() {
            return Some(why.into());
        }
        if self.node_cache_forward(zone).is_some_and(|it| it.forces_tcp) {
            return Some(format!(
                "node-local-dns asks its upstream over TCP; in its ConfigMap, forward {} to the \
                 Service {NAME}/{NAME}",
                zone.host()
            ));
        }
        let zones = std::slice::from_ref(zone);
        corefile::with_zonelet(&self.found, Some(&self.other), zones, self.server)
            .1
            .into_keys()
            .next()
    }

    /// What would stop working for these zones with zonelet in front, and the fix.
    pub fn passed_by(&self, zones: &[Name]) -> Vec<String> {
        let mut found = Vec::new();
        if self.node_cache.is_some() {
            found.push("node-local-dns would be passed by, or pass zonelet by; remove it".into());
        }
        match corefile::read(&corefile::without_block(&self.found), Some(&self.other)) {
            Ok(blocks) => found.extend(zones.iter().flat_map(|zone| {
                let (host, rules) = (zone.host(), blocks.rules_on(zone, self.server));
                rules.into_iter().map(move |it| {
                    format!("the Corefile has `{it}`, which would no longer act on {host}")
                })
            })),
            Err(why) => {
                found.push(format!("the rules for the cluster's names are not known: {why}"))
            }
        }
        found
    }

    /// Takes out the block of an earlier run.
    pub fn remove_block(&self, steps: &mut Steps, api: &Api) -> anyhow::Result<()> {
        if self.has_block() {
            let remove = async {
                let config = CoreDnsConfig::read(&api.client, self.config_map).await?;
                config.write(&corefile::without_zonelet(&config.data())).await
            };
            let what = format!("take zonelet's block out of kube-system/{}", self.config_map);
            steps.change(&what, "", || Ok(api.runtime.block_on(remove)?))?;
        }
        restore(steps, api)
    }

    /// Whether pods get the zone from their node, and not from CoreDNS.
    pub fn relies_on_nodes(&self, zone: &Name) -> bool {
        self.node_cache_forward(zone).is_some()
    }

    /// How node-local-dns asks the node's servers for the zone, if it does. The nodes route such
    /// queries like their own, but only over UDP.
    fn node_cache_forward(&self, zone: &Name) -> Option<Forward<'_>> {
        let forward = Blocks::read(self.node_cache.as_ref()?, None).ok()?.forward_of(zone)?;
        let is_of_node =
            |it: &&str| ["__PILLAR__UPSTREAM__SERVERS__", "/etc/resolv.conf"].contains(it);
        forward.servers.iter().any(is_of_node).then_some(forward)
    }

    /// Left alone, CoreDNS would find a new block only after a minute or two.
    pub fn take_up(
        &self,
        steps: &mut Steps,
        api: &Api,
        zone: &Name,
        server: IpAddr,
    ) -> anyhow::Result<()> {
        if self.zone_left_out(zone).is_some() {
            return Ok(());
        }
        let place = format!("kube-system/{}", self.config_map);
        let sends_zone = |text: &String| corefile::forwards(text, zone, server);
        let others = corefile::without_block(&self.found);
        if others.values().chain(self.other.values()).any(sends_zone) {
            return Ok(());
        }
        let mut zones = Vec::new();
        let start = Instant::now();
        steps.wait(&format!("{place} sends {} to zonelet", zone.host()), || {
            let data = api.coredns_data(self.config_map)?;
            if let Some(text) = data.values().find(|it| sends_zone(it) && !is_outdated(it)) {
                zones = corefile::own_zones(text);
                return Ok(Progress::Done);
            }
            anyhow::ensure!(
                start.elapsed() < WRITE_PATIENCE,
                "zonelet has not written its block into {place}; `{} logs -l \
                 app.kubernetes.io/name=zonelet` says why",
                api.kubectl(NAME)
            );
            Ok(Progress::Pending("not yet".into()))
        })?;
        let deployment = api.get(&deployment_path(self.deployment))?;
        let mark = text(&deployment["spec"]["template"]["metadata"]["annotations"][RESTARTED]);
        let mut read = mark.split(' ');
        if read.next() == Some(&server.to_string())
            && read.any(|outer| outer.parse().is_ok_and(|outer| zone.is_within(&outer)))
        {
            return Ok(());
        }
        let details = format!("zonelet keeps a block for its zones in {place}");
        let mark = format!("{server} {}", Vec::from_iter(zones.iter().map(Name::host)).join(" "));
        restart(steps, api, self.deployment, &details, mark.into())
    }

    /// Whether [`Self::take_up`] can have CoreDNS read a block at once.
    pub fn can_restart(&self, api: &Api) -> anyhow::Result<bool> {
        Ok(!api.get(&deployment_path(self.deployment))?.is_null())
    }
}

/// Whether the text has a block of release 0.2.0.
fn is_outdated(text: &str) -> bool {
    let own = corefile::own_text(text);
    !own.is_empty() && !own.contains("policy sequential")
}

/// The restart also drops a block that has just been removed.
pub fn restore(steps: &mut Steps, api: &Api) -> anyhow::Result<()> {
    for (name, _) in INSTALLS {
        let deployment = api.get(&deployment_path(name))?;
        if deployment["spec"]["template"]["metadata"]["annotations"].get(RESTARTED).is_some() {
            restart(steps, api, name, "", Value::Null)?;
        }
    }
    Ok(())
}

fn restart(
    steps: &mut Steps,
    api: &Api,
    name: &str,
    details: &str,
    mark: Value,
) -> anyhow::Result<()> {
    let path = deployment_path(name);
    if api.get(&path)?.is_null() {
        return Ok(());
    }
    let patch = json!({"spec": {"template": {"metadata": {"annotations": {RESTARTED: mark}}}}});
    steps.change("restart CoreDNS", details, || api.patch(&path, &patch))?;
    steps.wait("CoreDNS has restarted", || Ok(rollout::of(&api.get(&path)?)))
}

fn deployment_path(name: &str) -> String {
    format!("/apis/apps/v1/namespaces/kube-system/deployments/{name}")
}

fn cluster_ip(api: &Api, service: &str) -> anyhow::Result<Option<IpAddr>> {
    Ok(text(&api.get(service)?["spec"]["clusterIP"]).parse().ok())
}
