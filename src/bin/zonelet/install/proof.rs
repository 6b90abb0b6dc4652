//! Really looks a name up, from each place.

use std::time::{Duration, Instant};

use anyhow::bail;
use serde_json::{Value, json};
use zonelet::support::Name;

use super::coredns::CoreDns;
use super::nodes::{self, NodeState, Router, Routing};
use super::steps::{Progress, Steps, tell};
use super::{NAME, cluster_dns, image, own};
use crate::api::{Api, text};

const LABEL: &str = "zonelet-lookup";
/// All is in place by then, so a lookup waits only for kube-proxy and for caches.
const LOOKUP_PATIENCE: Duration = Duration::from_secs(20);
/// For a CoreDNS that must find its new block by itself.
const RELOAD_PATIENCE: Duration = Duration::from_secs(130);
/// A node's pod runs by then, and reports at once.
const REPORT_PATIENCE: Duration = Duration::from_secs(10);

/// Has one pod look `name` up as any pod does, and one on each node as the node does. A place that
/// is known to be left out is only mentioned.
pub fn in_cluster(
    steps: &Steps,
    api: &Api,
    values: &Value,
    name: &str,
    address: &str,
) -> anyhow::Result<()> {
    if steps.dry_run {
        return Ok(());
    }
    let nodes = if values["nodeResolver"] == true {
        settled(steps, api, nodes::OF_NODE)?
    } else {
        Vec::new()
    };
    let mut places = Vec::new();
    for NodeState { name: node, routing } in &nodes {
        let place = format!("on the node {node}");
        match routing {
            Routing::Routes(_) => {
                places.push((place, on_node(lookup(values, name, address, LOOKUP_PATIENCE), node)))
            }
            Routing::Pending(why) | Routing::LeftOut(why) => {
                tell("skip", &format!("{name} {place}: {why}"));
            }
        }
    }
    let (coredns, all_nodes_route) = (CoreDns::find(api)?, places.len() == nodes.len().max(1));
    let zone = name.parse::<Name>()?.parent().unwrap_or_else(Name::root);
    if cluster_dns::is_on(values) {
        // Only zonelet has this name, also while CoreDNS still has the block of an earlier run.
        let first_try = format!("{name}.{NAME}.svc.{}", cluster_dns::domain(values));
        let (mut spec, before) =
            (lookup(values, &first_try, address, LOOKUP_PATIENCE), places.len());
        for NodeState { name: node, routing } in settled(steps, api, nodes::OF_PODS)? {
            let place = format!("in a pod on {node}");
            spec["nodeName"] = node.into();
            match routing {
                Routing::Routes(_) => places.push((place, spec.clone())),
                Routing::Pending(why) | Routing::LeftOut(why) => {
                    tell("skip", &format!("{name} {place}: {why}"))
                }
            }
        }
        anyhow::ensure!(
            places.len() > before,
            "no node sends its pods to zonelet; leave out --cluster-dns"
        );
    // The plan has told of a zone that is left out.
    } else if values["coredns"] != "" && coredns.zone_left_out(&zone).is_none() {
        if coredns.relies_on_nodes(&zone) && !all_nodes_route {
            let why = "node-local-dns gives them only the zones that their node routes";
            tell("skip", &format!("{name} in pods: {why}"));
        } else {
            let patience =
                if coredns.can_restart(api)? { LOOKUP_PATIENCE } else { RELOAD_PATIENCE };
            places.insert(0, ("in a pod".into(), lookup(values, name, address, patience)));
        }
    }
    let run = fastrand::u16(..);
    let pod_name = |index| format!("{LABEL}-{run:04x}-{index}");
    let prove = || {
        for (index, (_, spec)) in places.iter().enumerate() {
            let metadata = json!({"name": pod_name(index), "labels": {LABEL: ""}});
            let pod =
                json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
            api.apply(&own(&format!("pods/{}", pod_name(index))), &pod)?;
        }
        places.iter().enumerate().try_for_each(|(index, (place, _))| {
            let what = format!("{name} is {address} {place}");
            steps.wait(&what, || outcome(api, &pod_name(index), place))
        })
    };
    prove().and(remove_pods(api))
}

/// The nodes' states, once none is pending or the time is up.
fn settled(steps: &Steps, api: &Api, router: Router) -> anyhow::Result<Vec<NodeState>> {
    let (start, mut states) = (Instant::now(), Vec::new());
    steps.wait("the nodes have reported", || {
        states = nodes::states(api, router)?;
        let pending = states.iter().find_map(|node| match &node.routing {
            Routing::Pending(why) => Some(Progress::Pending(format!("{}: {why}", node.name))),
            _ => None,
        });
        Ok(pending.filter(|_| start.elapsed() < REPORT_PATIENCE).unwrap_or(Progress::Done))
    })?;
    Ok(states)
}

/// Also takes those of a run that was interrupted.
pub fn remove_pods(api: &Api) -> anyhow::Result<()> {
    api.delete(&own(&format!("pods?labelSelector={LABEL}&gracePeriodSeconds=0")))
}

fn lookup(values: &Value, name: &str, address: &str, patience: Duration) -> Value {
    let timeout = format!("--timeout={}s", patience.as_secs());
    let rtype = if address.contains(':') { "AAAA" } else { "A" };
    json!({
        "restartPolicy": "Never",
        "automountServiceAccountToken": false,
        "imagePullSecrets": values["imagePullSecrets"],
        "tolerations": [{"operator": "Exists"}],
        "containers": [{
            "name": "lookup",
            "image": image::reference(&values["image"]),
            "imagePullPolicy": "IfNotPresent",
            "args": ["wait", name, rtype, "--system", "--value", address, timeout],
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }],
    })
}

/// In the node's network, with the node's name servers.
fn on_node(mut spec: Value, node: &str) -> Value {
    spec["nodeName"] = node.into();
    spec["hostNetwork"] = true.into();
    spec["dnsPolicy"] = "Default".into();
    spec
}

fn outcome(api: &Api, pod: &str, place: &str) -> anyhow::Result<Progress> {
    let status = api.get(&own(&format!("pods/{pod}")))?["status"].take();
    let state = &status["containerStatuses"][0]["state"];
    let waiting = text(&state["waiting"]["reason"]);
    let cannot_start = waiting.contains("Err") || waiting.contains("Image");
    let complaint = match text(&status["phase"]) {
        "Succeeded" => return Ok(Progress::Done),
        "Failed" => state["terminated"]["message"].as_str().unwrap_or(text(&status["message"])),
        _ if cannot_start => state["waiting"]["message"].as_str().unwrap_or(waiting),
        phase => {
            return Ok(Progress::Pending(format!("the pod {pod} is {}", phase.to_lowercase())));
        }
    };
    bail!(
        "the lookup {place} failed: {}\n`{} logs -l app.kubernetes.io/instance` may say why",
        complaint.trim(),
        api.kubectl(NAME)
    )
}
