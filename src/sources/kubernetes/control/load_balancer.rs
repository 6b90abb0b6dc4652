//! Gives pending LoadBalancer Services an address, in clusters that have nothing else to do so.

use std::net::IpAddr;

use serde_json::{Value, json};

use crate::setting::Setting;
use crate::sources::kubernetes::catalog::Catalog;
use crate::sources::kubernetes::edit::Step;
use crate::sources::kubernetes::index::Link;
use crate::sources::kubernetes::object::{Body, Object, Service};
use crate::sources::kubernetes::warning::{Reason, Warning};

/// Returns the write that the status needs, and adds a warning if a port is shared.
pub fn plan(
    object: &Object,
    service: &Service,
    catalog: &Catalog,
    warnings: &mut Vec<Warning>,
) -> Vec<Step> {
    let ours = &catalog.config.load_balancer_addresses;
    if ours.is_empty() || object.deleting {
        return Vec::new();
    }
    let wanted = addresses_to_be(service, ours);
    warnings.extend(shared_port(object, service, catalog));
    let mode = catalog.config.load_balancer_ip_mode.as_str();
    let has_other_mode =
        service.balancer_is_ours && service.ip_mode.as_deref().is_some_and(|it| it != mode);
    if wanted == addresses_now(service) && !has_other_mode {
        return Vec::new();
    }
    let entries: Vec<Value> = wanted.iter().map(|ip| json!({ "ip": ip, "ipMode": mode })).collect();
    let entries = Some(entries).filter(|entries| !entries.is_empty());
    vec![Step::Status(json!({ "loadBalancer": { "ingress": entries } }))]
}

fn addresses_now(service: &Service) -> Vec<IpAddr> {
    service.balancer.iter().filter_map(|target| target.parse().ok()).collect()
}

fn addresses_to_be(service: &Service, ours: &[IpAddr]) -> Vec<IpAddr> {
    if !service.balancer.is_empty() && !service.balancer_is_ours {
        addresses_now(service)
    } else if service.wants_balancer {
        ours.to_vec()
    } else {
        Vec::new()
    }
}

/// Of two Services that share a port, the one that zonelet gave the address is told; if it gave
/// both theirs, the newer one.
fn shared_port(object: &Object, service: &Service, catalog: &Catalog) -> Option<Warning> {
    let ours = &catalog.config.load_balancer_addresses;
    let is_given =
        |it: &Service| it.wants_balancer && (it.balancer.is_empty() || it.balancer_is_ours);
    let rival = |peer: &Object| {
        let Body::Service(other) = &peer.body else { return None };
        let is_older = (peer.created, &peer.key) < (object.created, &object.key);
        let shared = addresses_to_be(other, ours).into_iter().find(|ip| ours.contains(ip))?;
        (is_older || !is_given(other)).then(|| (peer.key.clone(), shared))
    };
    service.balanced_ports().filter(|_| is_given(service)).find_map(|port| {
        let (peer, address) = catalog.index.linked_to(Link::Port(port.clone())).find_map(rival)?;
        let message = format!(
            "it shares the address {address} and the port {port} with {peer}, so only one of them \
             can be reached; change a port, or narrow {}",
            Setting::LoadBalancerSelector
        );
        Some(Warning::new(Reason::SharedPort, &message))
    })
}
