//! Takes zonelet out of a cluster, whatever is left of it there.

use zonelet::support::{MANAGED_BY, MANAGER};

use super::coredns::{self, CoreDns};
use super::helm::{self, Release};
use super::steps::{Progress, Steps, tell};
use super::{NAME, key, own, proof, rollout};
use crate::api::{Api, text};
use crate::cleanup::cleanup;
use crate::config::kubernetes::Section;

pub const NAMESPACE: &str = "/api/v1/namespaces/zonelet";
pub const CREATED_BY: &str = "app.kubernetes.io/created-by";
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/zonelet/leases";
/// The chart's objects that run, and those that lie outside its namespace.
const WORKLOADS: (&str, &[&str]) = ("/apis/apps/v1", &["daemonsets", "deployments"]);
const RIGHTS: (&str, &[&str]) = (
    "/apis/rbac.authorization.k8s.io/v1",
    &["clusterrolebindings", "clusterroles", "rolebindings", "roles"],
);
const OTHERS: (&str, &[&str]) = ("/api/v1", &["services", "configmaps", "serviceaccounts"]);

pub fn uninstall(steps: &mut Steps, api: &Api) -> anyhow::Result<()> {
    let (release, coredns, namespace) =
        (Release::read(api)?, CoreDns::find(api)?, api.get(NAMESPACE)?);
    let config = api.get(&own(&format!("configmaps/{}", helm::name_of(&release.values()))))?;
    let config: toml::Table = text(&config["data"]["zonelet.toml"]).parse()?;
    let mut section =
        config.get("kubernetes").and_then(|it| it.as_table()).cloned().unwrap_or_default();
    // A block in CoreDNS's config may also be that of a release in another namespace.
    let is_alone =
        api.list("/api/v1/pods?labelSelector=app.kubernetes.io/name=zonelet&limit=1")?.is_empty();
    let was_installed = !namespace.is_null()
        || !orphans(api, RIGHTS)?.is_empty()
        || coredns.has_block() && is_alone;
    if !was_installed {
        steps.found("nothing of zonelet's in this cluster");
        return coredns::restore(steps, api);
    }

    if release.exists() {
        release.uninstall(steps, api)?;
    }
    // In the plan, the release's objects are still there.
    let has_release = release.exists() && steps.dry_run;
    let sweep = |steps: &mut Steps, kinds| match has_release {
        true => Ok(()),
        false => orphans(api, kinds)?.iter().try_for_each(|(name, path)| {
            steps.change(&format!("delete {name}"), "", || api.delete(path))
        }),
    };
    sweep(steps, WORKLOADS)?;
    if !steps.dry_run {
        proof::remove_pods(api)?;
        steps.wait("zonelet has stopped", || {
            Ok(match api.list(&own(rollout::PODS))?.len() {
                0 => Progress::Done,
                count => Progress::Pending(format!("{count} pods are left")),
            })
        })?;
        // The pods lost their rights before they could give it back.
        api.delete(&format!("{LEASES}?labelSelector={MANAGED_BY}={MANAGER}"))?;
    }

    // Those files are the pod's.
    section.remove("extra-kubeconfigs");
    section.insert("coredns".into(), coredns.config_map.into());
    let section = section.try_into::<Section>()?.in_context(&api.context);
    let dry_run = steps.dry_run;
    let clean = || api.runtime.block_on(cleanup(&section, dry_run));
    steps.change(
        "take zonelet out of CoreDNS's config, and off the objects that it wrote to",
        "",
        clean,
    )?;
    if steps.shows_details {
        clean()?;
    }
    coredns::restore(steps, api)?;
    sweep(steps, OTHERS)?;
    sweep(steps, RIGHTS)?;
    key::unshare(steps, api)?;
    if coredns.is_outdated() && !steps.dry_run {
        let pods = "pods with hostNetwork or dnsPolicy Default that started under release 0.2.0";
        tell("note", &format!("restart {pods}: each of their lookups waits 1 s for zonelet"));
    }
    if namespace["metadata"]["labels"][CREATED_BY] == NAME {
        delete_namespace(steps, api, has_release)?;
    }
    Ok(())
}

/// The name and path of each object that Helm has made for the release.
fn orphans(api: &Api, (group, plurals): (&str, &[&str])) -> anyhow::Result<Vec<(String, String)>> {
    let mut found = Vec::new();
    for plural in plurals {
        for object in
            api.list(&format!("{group}/{plural}?labelSelector=app.kubernetes.io/name=zonelet"))?
        {
            let (metadata, name) = (&object["metadata"], text(&object["metadata"]["name"]));
            let owner = ["name", "namespace"]
                .map(|key| &metadata["annotations"][format!("meta.helm.sh/release-{key}")]);
            let scope = metadata["namespace"].as_str().map(|it| format!("namespaces/{it}/"));
            if owner == [NAME; 2] {
                found.push((
                    format!("{plural}/{name}"),
                    format!("{group}/{}{plural}/{name}", scope.unwrap_or_default()),
                ));
            }
        }
    }
    Ok(found)
}

/// It stays while it holds written records, or anything else of the user's.
fn delete_namespace(steps: &mut Steps, api: &Api, has_release: bool) -> anyhow::Result<()> {
    let mut kept = Vec::new();
    for plural in ["configmaps", "secrets", "services", "pods", "persistentvolumeclaims"] {
        for object in api.list(&own(plural))? {
            let (name, labels) = (text(&object["metadata"]["name"]), &object["metadata"]["labels"]);
            let is_of_release =
                labels["owner"] == "helm" || labels["app.kubernetes.io/instance"] == NAME;
            if !(["kube-root-ca.crt", key::SECRET].contains(&name) || has_release && is_of_release)
            {
                kept.push(format!("{plural}/{name}"));
            }
        }
    }
    if kept.is_empty() {
        return steps.change(&format!("delete the namespace {NAME}"), "", || api.delete(NAMESPACE));
    }
    tell("keep", &format!("the namespace {NAME}, for {}", kept.join(", ")));
    let command = format!("kubectl delete namespace {NAME} {}", api.context_flag());
    tell("", &format!("`{command}` deletes them, and so all written records"));
    Ok(())
}
