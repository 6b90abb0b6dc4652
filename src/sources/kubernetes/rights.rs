//! The rights that a config needs.

use super::config::Config;
use super::kind::Kind;
use super::{corefile, crds};
use crate::access::AccessConfig;
use crate::cluster::connection::Connection;
use crate::storage::format::KEYS_OBJECT;

/// Verbs on one resource.
#[derive(Debug, Clone)]
pub struct Right {
    pub group: &'static str,
    /// Such as `services` or `services/status`.
    pub resource: String,
    /// The one object that it is needed on, unless that is all.
    pub name: Option<String>,
    pub verbs: &'static [&'static str],
    /// `None` means in all namespaces.
    pub namespace: Option<String>,
    /// The kind that must be installed for the right to matter.
    pub kind: Option<Kind>,
}

impl Right {
    /// Whether few objects need it, or it only saves requests.
    pub fn is_optional(&self) -> bool {
        use Kind::{ListenerSet, Node, Pod, TcpRoute, UdpRoute};
        matches!(self.kind, Some(Node | Pod | ListenerSet | TcpRoute | UdpRoute))
            || self.resource == crds::PLURAL
    }
}

/// `stored` is given if written records and keys are kept in this cluster.
pub fn needed(
    config: &Config,
    connection: &Connection,
    stored: Option<&AccessConfig>,
) -> Vec<Right> {
    let on = |kind: Kind, suffix: &str, verbs| {
        let (group, resource) = (kind.names().group, format!("{}{suffix}", kind.names().plural));
        Right { group, resource, name: None, verbs, namespace: None, kind: Some(kind) }
    };
    let other = |group, resource: &str, verbs| Right {
        group,
        resource: resource.into(),
        name: None,
        verbs,
        namespace: None,
        kind: None,
    };
    let mut rights = Vec::from_iter(Kind::all().map(|kind| on(kind, "", &["list", "watch"])));
    if connection.may_write {
        let mirrors = config.is_primary() && config.mirror && Kind::Ingress.is_read(config);
        let verbs: &[_] = if mirrors { &["create", "patch", "delete"] } else { &["patch"] };
        rights.extend([on(Kind::DnsRecord, "", verbs), on(Kind::DnsRecord, "/status", &["patch"])]);
        rights.push(other("", "events", &["get", "create"]));
        if config.is_primary() {
            rights.push(on(Kind::DnsEndpoint, "/status", &["patch"]));
        }
        if config.is_primary() && !config.load_balancer_addresses.is_empty() {
            rights.push(on(Kind::Service, "/status", &["patch"]));
        }
    }
    rights.retain(|right| right.kind.is_none_or(|kind| kind.is_read(config)));
    // No Role can grant Nodes.
    rights.retain(|right| right.kind != Some(Kind::Node) || config.namespaces.is_empty());

    if crds::are_watched(config) {
        rights.push(other(crds::GROUP, crds::PLURAL, &["list", "watch"]));
    }

    let within = |right: &Right, scope: Option<&str>| Right {
        namespace: scope.map(Into::into),
        ..right.clone()
    };
    let mut scoped = Vec::new();
    for scope in config.scopes() {
        scoped.extend(rights.iter().map(|right| within(right, scope)));
    }
    let named = |resource, name: &str, verbs| Right {
        name: Some(name.into()),
        ..other("", resource, verbs)
    };
    let writes = connection.may_write;
    let takes_records = stored.is_some_and(|it| it.takes_records());
    let signs = stored.is_some_and(|it| !it.sign.is_empty());
    let own = [
        (writes, other("coordination.k8s.io", "leases", &["get", "create", "update"])),
        (stored.is_some(), other("", "configmaps", &["get", "list", "watch"])),
        (takes_records && writes, other("", "configmaps", &["create", "update", "delete"])),
        (signs, named("secrets", KEYS_OBJECT, &["get", "list", "watch"])),
        (signs && writes, named("secrets", KEYS_OBJECT, &["update"])),
        (signs && writes, other("", "secrets", &["create"])),
    ];
    let own = own.iter().filter(|(is_needed, _)| *is_needed);
    scoped.extend(own.map(|(_, right)| within(right, Some(&connection.namespace))));

    if let Some(edited) = config.coredns.as_ref().filter(|_| writes) {
        let on_coredns =
            |name, verbs| within(&named("configmaps", name, verbs), Some("kube-system"));
        scoped.extend(match edited.as_str() {
            main @ (corefile::MAIN | corefile::RKE2) => {
                vec![on_coredns(main, &["get", "patch"]), on_coredns(corefile::CUSTOM, &["get"])]
            }
            custom => vec![
                on_coredns(corefile::MAIN, &["get"]),
                on_coredns(custom, &["get", "patch", "create", "delete"]),
            ],
        });
    }
    scoped
}
