//! Whether the credentials here suffice for `serve --kubernetes`: access, CRDs and rights.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview};
use k8s_openapi::api::rbac::v1::{
    ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject,
};
use kube::api::{Api, ObjectMeta, PostParams};
use serde_json::json;
use zonelet::support::api::{Failure, NOT_FOUND};
use zonelet::support::rights::{self, Right};
use zonelet::support::{AccessConfig, Kind, Printable, api};

use crate::api::FIRST_CONTACT;
use crate::config::kubernetes::Section;
use crate::doctor::finding::Finding;
use crate::kubeconfig::Cluster;

const UNAUTHORIZED: u16 = 401;
const RBAC: &str = "rbac.authorization.k8s.io";

/// `stored` is given if written records and keys are kept in the first cluster.
pub async fn check(section: &Section, stored: Option<&AccessConfig>) -> Vec<Finding> {
    let fault = |message: String, fix: &str| vec![Finding::problem("cluster", message, fix)];
    let clusters = match Cluster::open_all(section).await {
        Ok(clusters) => clusters,
        Err(error) => {
            let message = Printable(&format!("{error:#}")).to_string();
            return fault(message, "point KUBECONFIG at a kubeconfig that works with kubectl");
        }
    };
    let mut findings = Vec::new();
    for (place, cluster) in clusters.iter().enumerate() {
        let examined = examine(cluster, stored.filter(|_| place == 0)).await;
        let mut own = examined.unwrap_or_else(|failure| {
            let fix = match failure.code {
                UNAUTHORIZED => "renew the credentials in the kubeconfig",
                _ => "start the cluster, or pick another with --context; try: kubectl version",
            };
            fault(format!("cannot use the cluster at {}: {failure}", cluster.server), fix)
        });
        if let Some(name) = &cluster.name {
            own.iter_mut()
                .for_each(|it| it.message = format!("{}: {}", Printable(name), it.message));
        }
        findings.extend(own);
    }
    findings
}

async fn examine(
    cluster: &Cluster,
    stored: Option<&AccessConfig>,
) -> Result<Vec<Finding>, Failure> {
    let Cluster { connection, config, server, write_choice, .. } = cluster;
    let client = &connection.client;
    let version = api::within(FIRST_CONTACT, client.apiserver_version()).await?.git_version;
    let access = format!("Kubernetes {} answers at {server}; {write_choice}", Printable(&version));
    let mut findings = vec![Finding::ok("cluster", access)];

    let (mut installed, mut missing) = (Vec::new(), Vec::new());
    for kind in Kind::all().filter(|kind| kind.is_custom() && kind.is_read(config)) {
        match is_served(client, kind).await? {
            true => installed.push(kind),
            false => missing.push(kind),
        }
    }
    findings.extend(crds(&installed, &missing));

    let mut needed = rights::needed(config, connection, stored);
    needed.retain(|right| right.kind.is_none_or(|kind| !missing.contains(&kind)));
    let asks = needed.iter().flat_map(|right| right.verbs.iter().map(move |verb| (right, *verb)));
    let asks: Vec<_> = asks.map(|(right, verb)| denial(client, right, verb)).collect();
    let denied: Vec<_> = stream::iter(asks).buffered(8).try_collect().await?;
    let denied: Vec<_> = denied.into_iter().flatten().collect();
    findings.push(match denied.is_empty() {
        true => Finding::ok("rights", "these credentials have every right that the config needs"),
        false => lacking(&denied, &whoami(client).await, server),
    });
    Ok(findings)
}

/// Goes by discovery, which needs no right.
async fn is_served(client: &kube::Client, kind: Kind) -> Result<bool, Failure> {
    let names = kind.names();
    for version in names.versions {
        let group = format!("{}/{version}", names.group);
        match api::within(api::TIMEOUT, client.list_api_group_resources(&group)).await {
            Ok(list) if list.resources.iter().any(|it| it.name == names.plural) => return Ok(true),
            Err(failure) if failure.code != NOT_FOUND => return Err(failure),
            _ => {}
        }
    }
    Ok(false)
}

fn crds(installed: &[Kind], missing: &[Kind]) -> Vec<Finding> {
    let list = |kinds: &[Kind]| Vec::from_iter(kinds.iter().map(|it| it.title())).join(", ");
    // Few clusters have all of them, and each is read once it comes.
    let groups = [("installed", installed), ("not installed, and so not read", missing)];
    let filled = groups.into_iter().filter(|(_, kinds)| !kinds.is_empty());
    filled.map(|(state, kinds)| Finding::ok("crds", format!("{state}: {}", list(kinds)))).collect()
}

/// The right and verb again, if they are denied.
async fn denial<'a>(
    client: &kube::Client,
    right: &'a Right,
    verb: &'static str,
) -> Result<Option<(&'a Right, &'static str)>, Failure> {
    let (resource, subresource) = right.resource.split_once('/').unwrap_or((&right.resource, ""));
    let mut review = SelfSubjectAccessReview::default();
    review.spec.resource_attributes = Some(ResourceAttributes {
        group: Some(right.group.into()),
        resource: Some(resource.into()),
        subresource: Some(subresource.into()),
        verb: Some(verb.into()),
        name: right.name.clone(),
        namespace: right.namespace.clone(),
        ..Default::default()
    });
    let (reviews, params) = (Api::all(client.clone()), PostParams::default());
    let status = api::within(api::TIMEOUT, reviews.create(&params, &review)).await?.status;
    Ok(status.is_none_or(|status| !status.allowed).then_some((right, verb)))
}

/// The credentials' user as the subject of a binding.
async fn whoami(client: &kube::Client) -> Subject {
    let (reviews, params) = (Api::<SelfSubjectReview>::all(client.clone()), PostParams::default());
    let review = api::within(api::TIMEOUT, reviews.create(&params, &Default::default())).await;
    let user = review.ok().and_then(|review| review.status?.user_info?.username);
    let user = user.as_deref().unwrap_or("YOUR-USER");
    let account = user.strip_prefix("system:serviceaccount:").and_then(|it| it.split_once(':'));
    let (kind, namespace, name) = match account {
        Some((namespace, name)) => ("ServiceAccount", Some(namespace.into()), name),
        None => ("User", None, user),
    };
    Subject { kind: kind.into(), namespace, name: name.into(), api_group: None }
}

/// Names the rights, and writes roles and bindings that grant just those.
fn lacking(denied: &[(&Right, &str)], subject: &Subject, server: &str) -> Finding {
    let mut scopes = BTreeMap::<_, BTreeMap<_, Vec<String>>>::new();
    for (right, verb) in denied {
        let rules = scopes.entry(&right.namespace).or_default();
        rules
            .entry((right.group, &right.resource, &right.name))
            .or_default()
            .push(verb.to_string());
    }
    let (mut items, mut named) = (Vec::new(), Vec::new());
    // A name of its own, so that it never replaces a role from an earlier run.
    let name = format!("zonelet-{:04x}", fastrand::u16(..));
    for (namespace, rules) in scopes {
        let place =
            namespace.as_ref().map(|it| format!(" in {}", Printable(it))).unwrap_or_default();
        let rules = rules.into_iter().map(|((group, resource, object), verbs)| {
            let which = object.as_ref().map(|it| format!("/{it}")).unwrap_or_default();
            named.push(format!("{} on {resource}{which}{place}", verbs.join(", ")));
            let (api_groups, resources) = (Some(vec![group.into()]), Some(vec![resource.clone()]));
            let resource_names = object.clone().map(|object| vec![object]);
            PolicyRule { api_groups, resources, resource_names, verbs, ..Default::default() }
        });
        let (rules, subjects) = (Some(rules.collect()), Some(vec![subject.clone()]));
        let metadata = ObjectMeta {
            name: Some(name.clone()),
            namespace: namespace.clone(),
            ..Default::default()
        };
        let kind = if namespace.is_some() { "Role" } else { "ClusterRole" };
        let role_ref = RoleRef { api_group: RBAC.into(), kind: kind.into(), name: name.clone() };
        items.extend(match namespace {
            Some(_) => [
                json!(Role { metadata: metadata.clone(), rules }),
                json!(RoleBinding { metadata, role_ref, subjects }),
            ],
            None => [
                json!(ClusterRole { metadata: metadata.clone(), rules, aggregation_rule: None }),
                json!(ClusterRoleBinding { metadata, role_ref, subjects }),
            ],
        });
    }
    // One list, since `---` between documents would not survive being shown indented.
    let list = json!({ "apiVersion": "v1", "kind": "List", "items": items });
    let yaml = serde_saphyr::to_string(&list).unwrap_or_else(|_| list.to_string());
    let fix = format!(
        "# As an admin of {server}, pipe this to: kubectl create -f -\n{}",
        yaml.trim_end()
    );
    let message = format!("these credentials lack {}", named.join("; "));
    match denied.iter().all(|(right, _)| right.is_optional()) {
        true => Finding::warning("rights", message + "; all else works without", fix),
        false => Finding::problem("rights", message, fix),
    }
}
