//! How far the pods of a workload have come.

use anyhow::bail;
use serde_json::Value;

use super::steps::Progress;
use super::{NAME, own};
use crate::api::{Api, each, text};

/// Pods in these states do not get better by waiting.
const HOPELESS: [&str; 4] =
    ["ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CrashLoopBackOff"];
/// The controller has then tried for a few seconds.
const REFUSALS: u64 = 9;
pub const PODS: &str = "pods?labelSelector=app.kubernetes.io/instance";

/// The names of the release's pods whose node cannot get their image.
pub fn pods_without_image(api: &Api) -> anyhow::Result<Vec<String>> {
    let lacks_image = |it: &Value| text(&it["state"]["waiting"]["reason"]).contains("Image");
    let statuses = ["initContainerStatuses", "containerStatuses"];
    let mut pods = api.list(&own(PODS))?;
    pods.retain(|pod| statuses.iter().flat_map(|list| each(&pod["status"][list])).any(lacks_image));
    Ok(pods.iter().map(|pod| text(&pod["metadata"]["name"]).into()).collect())
}

/// The image to go on with, as a run that was interrupted may have `named` one that cannot run.
/// `None` if no image is known to be good.
pub fn proven_image(api: &Api, named: String) -> anyhow::Result<Option<String>> {
    let pods = api.list(&own(PODS))?;
    let image = |pod: &Value| text(&pod["spec"]["containers"][0]["image"]).to_owned();
    let container = |pod: &Value| pod["status"]["containerStatuses"][0].clone();
    let ready =
        Vec::from_iter(pods.iter().filter(|pod| container(pod)["ready"] == true).map(image));
    let fails = |pod: &Value| {
        let reason = &container(pod)["state"]["waiting"]["reason"];
        image(pod) == named && (HOPELESS.contains(&text(reason)) || reason == "ErrImagePull")
    };
    let is_good = ready.contains(&named) || ready.is_empty() && !pods.iter().any(fails);
    Ok(if is_good { Some(named) } else { ready.into_iter().next() })
}

pub fn of_release(api: &Api) -> anyhow::Result<Progress> {
    let of_chart = "labelSelector=app.kubernetes.io/name=zonelet";
    let mut images = Vec::new();
    let mut progress = Progress::Done;
    let is_silent = |it: &Value| it["type"] == "Ready" && it["status"] == "Unknown";
    let nodes = api.list("/api/v1/nodes")?;
    let silent =
        nodes.iter().filter(|node| each(&node["status"]["conditions"]).any(is_silent)).count();
    for plural in ["daemonsets", "deployments"] {
        for workload in api.list(&format!("/apis/apps/v1/namespaces/{NAME}/{plural}?{of_chart}"))? {
            images.push(workload["spec"]["template"]["spec"]["containers"][0]["image"].clone());
            if let pending @ Progress::Pending(_) = of_all_but(&workload, silent as u64) {
                check_admission(api, &workload)?;
                progress = pending;
            }
        }
    }
    for pod in api.list(&own(PODS))? {
        // The pods of an earlier, failed run are on their way out.
        let is_current = images.contains(&pod["spec"]["containers"][0]["image"])
            && pod["metadata"]["deletionTimestamp"].is_null();
        for container in each(&pod["status"]["containerStatuses"]).filter(|_| is_current) {
            let (name, waiting) = (text(&pod["metadata"]["name"]), &container["state"]["waiting"]);
            let reason = text(&waiting["reason"]);
            // A pod that starts before the kubelet knows its Service fails once.
            if HOPELESS.contains(&reason) && container["restartCount"] != 1 {
                bail!(
                    "the pod {name} is in {reason}: {}\nLoad its image into the nodes, or name \
                     another with --image; if it has run, see `{} logs {name}`",
                    text(&waiting["message"]),
                    api.kubectl(NAME)
                );
            }
        }
    }
    Ok(progress)
}

/// Fails if the cluster keeps refusing a DaemonSet's pods. The first tries may come too early.
fn check_admission(api: &Api, workload: &Value) -> anyhow::Result<()> {
    let (status, uid) = (&workload["status"], text(&workload["metadata"]["uid"]));
    if status["currentNumberScheduled"] != 0 {
        return Ok(());
    }
    let events = api.list(&own(&format!(
        "events?fieldSelector=reason=FailedCreate,involvedObject.uid={uid}"
    )))?;
    let tries: u64 = events.iter().map(|event| event["count"].as_u64().unwrap_or(1)).sum();
    match events.last() {
        Some(event) if tries >= REFUSALS => {
            bail!("the cluster refuses its pods: {}", text(&event["message"]))
        }
        _ => Ok(()),
    }
}

/// Whether a Deployment or DaemonSet runs only pods of its present template, all ready.
pub fn of(workload: &Value) -> Progress {
    of_all_but(workload, 0)
}

/// A DaemonSet also counts the pods of nodes that are `silent`, though they never start.
fn of_all_but(workload: &Value, silent: u64) -> Progress {
    let count = |field: &str| workload["status"][field].as_u64().unwrap_or(0);
    let [wanted, all, updated, ready] = match workload["spec"]["replicas"].as_u64() {
        Some(wanted) => {
            [wanted, count("replicas"), count("updatedReplicas"), count("availableReplicas")]
        }
        None => [
            "desiredNumberScheduled",
            "currentNumberScheduled",
            "updatedNumberScheduled",
            "numberAvailable",
        ]
        .map(count),
    };
    let is_seen = workload["metadata"]["generation"] == count("observedGeneration");
    let least =
        if workload["spec"]["replicas"].is_null() { wanted.saturating_sub(silent) } else { wanted };
    if is_seen && [all, updated, ready].iter().all(|count| (least..=wanted).contains(count)) {
        return Progress::Done;
    }
    let name = text(&workload["metadata"]["name"]);
    Progress::Pending(format!(
        "of the {wanted} pods of {name}, {updated} are new and {ready} ready"
    ))
}
