//! Where the API server has the objects of each kind.

use kube::Api;
use kube::api::{ApiResource, GroupVersionKind};

use super::kind::Kind;
use super::object::RawObject;

/// The objects of a kind in one namespace or all, for each version that zonelet knows.
pub fn versions(
    client: &kube::Client,
    kind: Kind,
    namespace: Option<&str>,
) -> impl Iterator<Item = Api<RawObject>> {
    kind.names().versions.iter().map(move |version| at_version(client, kind, version, namespace))
}

/// As [`versions`], for the newest.
pub fn objects(client: &kube::Client, kind: Kind, namespace: Option<&str>) -> Api<RawObject> {
    at_version(client, kind, kind.names().versions[0], namespace)
}

fn at_version(
    client: &kube::Client,
    kind: Kind,
    version: &str,
    namespace: Option<&str>,
) -> Api<RawObject> {
    let names = kind.names();
    let group_version_kind = GroupVersionKind::gvk(names.group, version, names.kind);
    let resource = ApiResource::from_gvk_with_plural(&group_version_kind, names.plural);
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    }
}
