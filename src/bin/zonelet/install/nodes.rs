//! Which nodes send zonelet's zones to it.

use std::time::Duration;

use serde_json::Value;

use super::own;
use crate::api::{Api, each, text};
use crate::route::NodeReport;

const PODS: &str = "pods?labelSelector=app.kubernetes.io/name=zonelet-node";
/// The first with tables that end with their process.
const OLDEST_KERNEL: (u32, u32) = (5, 12);
/// A node that has just stopped still counts as ready, and its log never comes.
const LOG_PATIENCE: Duration = Duration::from_secs(3);
const LOGS_AT_ONCE: usize = 32;

/// A container of the pod on each node, and the chart value that adds it.
#[derive(Clone, Copy)]
pub struct Router {
    container: &'static str,
    value: &'static str,
}

pub const OF_NODE: Router = Router { container: "route", value: "nodeResolver" };
pub const OF_PODS: Router = Router { container: "pods", value: "clusterDns.enabled" };

pub struct NodeState {
    pub name: String,
    pub routing: Routing,
}

/// A reason reads as in "the node is left out: REASON".
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Routing {
    /// These zones.
    Routes(Vec<String>),
    Pending(String),
    LeftOut(String),
}

/// What the Nodes themselves tell. Those with nothing against them are pending.
pub fn foresee(api: &Api) -> anyhow::Result<Vec<NodeState>> {
    let state = |node: &Value| NodeState {
        name: text(&node["metadata"]["name"]).into(),
        routing: obstacle(node)
            .map_or(Routing::Pending("it has no pod yet".into()), Routing::LeftOut),
    };
    Ok(api.list("/api/v1/nodes")?.iter().map(state).collect())
}

pub fn is_on(api: &Api, router: Router) -> anyhow::Result<bool> {
    let sets =
        "/apis/apps/v1/namespaces/zonelet/daemonsets?labelSelector=app.kubernetes.io/name=zonelet";
    Ok(api.list(sets)?.iter().any(|set| {
        each(&set["spec"]["template"]["spec"]["containers"])
            .any(|it| it["name"] == router.container)
    }))
}

/// As [`foresee`], with what each node's pod says.
pub fn states(api: &Api, router: Router) -> anyhow::Result<Vec<NodeState>> {
    use futures::StreamExt;

    let (mut nodes, mut pods, is_on) = (foresee(api)?, api.list(&own(PODS))?, is_on(api, router)?);
    pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    pods.sort_by_key(|pod| text(&pod["metadata"]["creationTimestamp"]).to_owned());
    let pods = &pods;
    let update = |node: &mut NodeState, routing| node.routing = routing;
    let pending = nodes.iter_mut().filter(|node| matches!(node.routing, Routing::Pending(_)));
    let ask = futures::stream::iter(pending).for_each_concurrent(LOGS_AT_ONCE, async |node| {
        match pods.iter().rfind(|pod| pod["spec"]["nodeName"] == node.name) {
            _ if !is_on => {
                update(node, Routing::LeftOut(format!("the chart value {} is off", router.value)))
            }
            Some(pod) => update(node, routing(api, pod, router.container).await),
            None => {}
        }
    });
    api.runtime.block_on(ask);
    Ok(nodes)
}

fn obstacle(node: &Value) -> Option<String> {
    let system = &node["status"]["nodeInfo"];
    let (os, kernel) = (text(&system["operatingSystem"]), text(&system["kernelVersion"]));
    let mut numbers = kernel.split(['.', '-']).map_while(|part| part.parse::<u32>().ok());
    let is_ready = each(&node["status"]["conditions"]).find(|it| it["type"] == "Ready");
    if !["linux", ""].contains(&os) {
        Some(format!("it runs {os}"))
    } else if numbers.next().zip(numbers.next()).is_some_and(|version| version < OLDEST_KERNEL) {
        let (major, minor) = OLDEST_KERNEL;
        Some(format!("its kernel {kernel} is older than {major}.{minor}"))
    } else if is_ready.is_some_and(|condition| condition["status"] == "Unknown") {
        Some("it does not respond".into())
    } else {
        None
    }
}

async fn routing(api: &Api, pod: &Value, container: &str) -> Routing {
    let status = each(&pod["status"]["containerStatuses"]).find(|it| it["name"] == container);
    let (name, state) = (text(&pod["metadata"]["name"]), &status.unwrap_or_default()["state"]);
    if state["running"].is_null() {
        let reason = state["waiting"]["reason"].as_str().unwrap_or("not running");
        return Routing::Pending(format!("its pod {name} is {reason}"));
    }
    let log = match api
        .read(&own(&format!("pods/{name}/log?tailLines=20&container={container}")), LOG_PATIENCE)
        .await
    {
        Ok(log) => log,
        Err(why) => {
            return Routing::Pending(format!("the log of its pod {name} cannot be read: {why}"));
        }
    };
    match log.lines().rev().find_map(|line| serde_json::from_str(line).ok()) {
        Some(NodeReport::Routes(zones)) => Routing::Routes(zones),
        Some(NodeReport::LeftOut(why)) => Routing::LeftOut(why),
        Some(NodeReport::Waiting(why)) => Routing::Pending(why),
        None => Routing::Pending(format!("its pod {name} has not reported yet")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_node_tells_what_stands_against_it() {
        for (os, kernel, ready, why) in [
            ("linux", "6.6.87.2-microsoft-standard-WSL2", "True", None),
            ("linux", "5.12-rc1", "False", None),
            ("linux", "5.10.207", "True", Some("its kernel 5.10.207 is older than 5.12")),
            ("linux", "6.8.0-generic", "Unknown", Some("it does not respond")),
            ("windows", "10.0.20348.1", "True", Some("it runs windows")),
        ] {
            let node = json!({"status": {
                "nodeInfo": {"operatingSystem": os, "kernelVersion": kernel},
                "conditions": [{"type": "Ready", "status": ready}],
            }});
            assert_eq!(obstacle(&node).as_deref(), why);
        }
    }
}
