//! Gateway API: a route's hosts, as far as listeners admit them, lead to its Gateways.

use std::collections::{BTreeMap, BTreeSet};

use kube::core::{Selector, SelectorExt};

use super::annotations::HostSource;
use super::gateway;
use super::hosts::{Targets, parse_host};
use super::reading::Reading;
use crate::dns::name::Name;
use crate::invalid::Invalid;
use crate::sources::kubernetes::index::{Index, Link, Pool};
use crate::sources::kubernetes::kind::{GATEWAY_GROUP, Key, Kind};
use crate::sources::kubernetes::object::{
    AllowedKind, AllowedNamespaces, AllowedRoutes, Annotation, Annotations, Body, Gateway,
    Listener, Object, Parent, Route,
};

/// How many pairs of a host and a listener's host are compared. The CRDs allow 16 hosts, 32 parents
/// and 64 listeners, but an annotation can add any number of hosts.
pub const MAX_PAIRS: usize = 100_000;

pub fn read(route: &Route, object: &Object, reading: &mut Reading<'_>) {
    let annotations = &object.annotations;
    let source = reading.host_source(annotations, Annotation::GatewayHostnameSource);
    let mut hosts = BTreeSet::new();
    if source != Some(HostSource::Annotation) {
        hosts.extend(reading.hosts(&route.hosts));
    }
    if source != Some(HostSource::Spec) {
        hosts.extend(reading.hosts(annotations.list(Annotation::Hostname)));
    }
    // A route without hosts of its own takes those of its listeners.
    let takes_all = route.hosts.is_empty() && source != Some(HostSource::Annotation);
    let wanted = Vec::from_iter(hosts.iter().map(Some).chain(takes_all.then_some(None)));
    let matches = Matches::of(route, object, &wanted, reading);

    let ttl = reading.ttl(annotations);
    for (name, parents) in &matches.parents_by_name {
        let mut targets = Targets::observed([]);
        for &parent in parents.iter().take_while(|_| !reading.is_full()) {
            targets.merge(&matches.targets[parent]);
        }
        reading.point(name, &targets, ttl);
    }
    let has_no_host =
        hosts.is_empty() && matches!(object.key.kind, Kind::TcpRoute | Kind::UdpRoute);
    if has_no_host && matches.pairs <= MAX_PAIRS {
        reading.ignore(annotations, Annotation::Ttl, "add a hostname annotation");
    }
    let why = format!("has this host, but {}", matches.obstacle);
    hosts
        .iter()
        .filter(|host| !matches.admitted.contains(host))
        .for_each(|it| reading.note(it, &why));
    reading.respect_controller(annotations);
}

/// What comes of holding a route's hosts against the listeners of its parents.
#[derive(Default)]
struct Matches<'a> {
    /// Where each parent that counts leads.
    targets: Vec<Targets>,
    /// The names to serve, each with its parents' places in `targets`.
    parents_by_name: BTreeMap<Name, BTreeSet<usize>>,
    /// The route's hosts that some listener admits.
    admitted: BTreeSet<&'a Name>,
    /// Why the last parent does not serve the other hosts.
    obstacle: String,
    pairs: usize,
}

impl<'a> Matches<'a> {
    /// Among the `wanted` hosts, `None` stands for all.
    fn of(
        route: &Route,
        object: &Object,
        wanted: &[Option<&'a Name>],
        reading: &mut Reading<'_>,
    ) -> Self {
        let obstacle = match route.uses_defaults {
            true => "no Gateway has defaultScope: All",
            false => "it names no Gateway among its parentRefs",
        };
        let (index, mut this) =
            (reading.index, Self { obstacle: obstacle.into(), ..Self::default() });
        let defaults = index.linked_to(Link::In(Pool::DefaultGateways));
        let defaults = defaults.take_while(|_| route.uses_defaults).map(|gateway| Parent {
            key: gateway.key.clone(),
            section: None,
            port: None,
        });
        for parent in &Vec::from_iter(route.parents.iter().cloned().chain(defaults)) {
            let Attachment { listeners, key, gateway, annotations } =
                match attachment(route, parent, object, index) {
                    Ok(attachment) => attachment,
                    Err(why) => {
                        this.obstacle = why.to_string();
                        continue;
                    }
                };
            let offered =
                hosts_of(listeners.iter().filter(|it| admits(it, &object.key, parent, index)));
            this.pairs += offered.len() * wanted.len();
            if this.pairs > MAX_PAIRS {
                this.obstacle = "it is over the limit of records for one object".into();
                reading.refuse_more();
                break;
            }
            this.obstacle = format!("no listener of {} admits it", parent.key);
            this.add_parent(wanted, &offered, gateway::targets(annotations, key, gateway, reading));
        }
        this
    }

    fn add_parent(
        &mut self,
        wanted: &[Option<&'a Name>],
        offered: &BTreeSet<Option<Name>>,
        targets: Targets,
    ) {
        for listeners_host in offered {
            for &host in wanted {
                let Some(name) = intersect(host, listeners_host.as_ref()) else { continue };
                self.parents_by_name.entry(name.clone()).or_default().insert(self.targets.len());
                self.admitted.extend(host);
            }
        }
        self.targets.push(targets);
    }
}

/// `None` stands for a listener that takes all hosts. One whose host is invalid takes none.
fn hosts_of<'a>(listeners: impl Iterator<Item = &'a Listener>) -> BTreeSet<Option<Name>> {
    let texts = listeners.map(|it| it.hostname.as_deref().filter(|text| !text.is_empty()));
    texts.flat_map(|text| text.map(parse_host).transpose()).collect()
}

/// What a parent offers a route.
struct Attachment<'a> {
    listeners: &'a [Listener],
    key: &'a Key,
    gateway: &'a Gateway,
    /// Those of the object whose `target` counts.
    annotations: &'a Annotations,
}

/// A parent that counts; the error completes "... has this host, but".
fn attachment<'a>(
    route: &Route,
    parent: &Parent,
    object: &Object,
    index: &'a Index,
) -> Result<Attachment<'a>, Invalid> {
    let missing = |key| format!("{key} is missing, or in a namespace that is not read");
    // No controller has seen a manifest, so none can have accepted it.
    let is_manifest = object.location.is_some();
    let named = index.get(&parent.key).ok_or_else(|| missing(&parent.key))?;
    let (gateway_key, added_listeners) = match &named.body {
        Body::ListenerSet(set) if !set.is_accepted.unwrap_or(is_manifest) => {
            return Err(invalid!("{} has not accepted {}", set.gateway, parent.key));
        }
        Body::ListenerSet(set) => (&set.gateway, Some(&set.listeners)),
        _ => (&parent.key, None),
    };
    let Some(found @ Object { body: Body::Gateway(gateway), .. }) = index.get(gateway_key) else {
        return Err(missing(gateway_key).into());
    };
    // Some controllers leave the section or the port out of the status.
    let covers = |accepted: &Parent| {
        accepted.key == parent.key
            && (accepted.section.is_none() || accepted.section == parent.section)
            && (accepted.port.is_none() || accepted.port == parent.port)
    };
    if (route.has_status || !is_manifest) && !route.accepted.iter().any(covers) {
        return Err(invalid!("{} has not accepted the route", parent.key));
    } else if found.annotations.is_for_another() {
        return Err(invalid!(
            "{gateway_key} has a controller annotation that is not dns-controller"
        ));
    }
    let targeted = if named.annotations.has_any(Annotation::Target) { named } else { found };
    let listeners = added_listeners.unwrap_or(&gateway.listeners);
    Ok(Attachment { listeners, key: &found.key, gateway, annotations: &targeted.annotations })
}

fn admits(listener: &Listener, route: &Key, parent: &Parent, index: &Index) -> bool {
    let protocols: &[_] = match route.kind {
        Kind::TlsRoute => &["TLS"],
        // A listener that ends TLS passes on plain TCP.
        Kind::TcpRoute => &["TCP", "TLS"],
        Kind::UdpRoute => &["UDP"],
        _ => &["HTTP", "HTTPS"],
    };
    let AllowedRoutes { namespaces, kinds } = &listener.allowed_routes;
    let is_kind = |allowed: &AllowedKind| {
        allowed.kind == route.kind.names().kind
            && allowed.group.as_ref().is_none_or(|group| group == GATEWAY_GROUP)
    };
    parent.section.as_ref().is_none_or(|section| *section == listener.name)
        && parent.port.is_none_or(|port| port == listener.port)
        && protocols.contains(&listener.protocol.as_str())
        && (kinds.is_empty() || kinds.iter().any(is_kind))
        && match namespaces.from.as_deref() {
            None | Some("Same") => route.namespace == parent.key.namespace,
            Some("All") => true,
            Some("Selector") => selects(namespaces, &route.namespace, index),
            Some(_) => false,
        }
}

fn selects(allowed: &AllowedNamespaces, namespace: &str, index: &Index) -> bool {
    let Some(Ok(selector)) = allowed.selector.clone().map(Selector::try_from) else {
        return false;
    };
    match index.get(&Key::new(Kind::Namespace, "", namespace)).map(|it| &it.body) {
        Some(Body::Namespace(labels)) => {
            let mut labels = labels.clone();
            // The API server adds this label; a manifest lacks it.
            labels.insert("kubernetes.io/metadata.name".into(), namespace.into());
            selector.matches(&labels)
        }
        // Without sight of the Namespace, trust the controller that accepted the route.
        _ => true,
    }
}

/// The more specific of two hosts, if one covers the other. `None` covers all.
fn intersect<'a>(a: Option<&'a Name>, b: Option<&'a Name>) -> Option<&'a Name> {
    let covers = |wide: &Name, narrow: &Name| {
        let is_below = |parent: Name| *narrow != parent && narrow.is_within(&parent);
        wide == narrow || wide.is_wildcard() && wide.parent().is_some_and(is_below)
    };
    match (a, b) {
        (Some(a), Some(b)) => covers(a, b).then_some(b).or(covers(b, a).then_some(a)),
        _ => a.or(b),
    }
}
