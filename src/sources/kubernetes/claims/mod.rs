//! Pure functions from an object to its claims. The cluster and the manifests share them.

mod annotations;
mod dnsendpoint;
mod dnsrecord;
mod gateway;
mod hosts;
mod ingress;
mod istio;
mod reading;
mod route;
mod service;

pub use self::dnsrecord::record_name;
pub use self::hosts::parse_alias;
pub use self::reading::MAX_RECORDS;
use self::reading::Reading;
use super::config::{Config, SourceKind};
use super::index::Index;
use super::object::{Body, Object};
use super::stand_ins::StandIns;
use super::warning::Warning;
use crate::authority::store::{Claims, Snapshot};
use crate::setting::Setting;

/// What an object claims, and the invalid values that were left out.
pub fn read(
    object: &Object,
    index: &Index,
    stand_ins: &StandIns,
    config: &Config,
    snapshot: &Snapshot,
) -> (Claims, Vec<Warning>) {
    let location = object.location.as_deref().map(Into::into);
    let claims = Claims { created: object.created, location, ..Claims::default() };
    let warnings = object.annotations.ignored.to_vec();
    let mut reading = Reading { claims, warnings, config, index, stand_ins, snapshot, records: 0 };
    match &object.body {
        Body::Ingress(ingress) => ingress::read(ingress, object, &mut reading),
        Body::Service(service) if config.sources.contains(&SourceKind::Service) => {
            service::read(service, object, &mut reading);
        }
        Body::Gateway(gateway) => gateway::read(gateway, object, &mut reading),
        Body::ListenerSet(_) => gateway::read_listener_set(object, &mut reading),
        Body::Route(route) => route::read(route, object, &mut reading),
        Body::DnsRecord(record) => dnsrecord::read(record, object, &mut reading),
        Body::DnsEndpoint(endpoint) => dnsendpoint::read(endpoint, &mut reading),
        Body::IstioGateway(gateway) if config.sources.contains(&SourceKind::IstioGateway) => {
            istio::read_gateway(gateway, object, &mut reading);
        }
        Body::VirtualService(it) => istio::read_virtual_service(it, object, &mut reading),
        Body::Unreadable(cause) => reading.invalid(&format!("it is skipped: {cause}")),
        // What external-dns reads from Nodes and Pods is no mistake, and they get no Events.
        _ if object.location.is_none() => reading.warnings.clear(),
        _ => {}
    }
    if !object.selected {
        reading
            .withhold(&format!("has this name, but its labels do not match {}", Setting::Selector));
    }
    let Reading { mut claims, warnings, .. } = reading;
    claims.notes.sort_by(|a, b| (&a.name, &a.text).cmp(&(&b.name, &b.text)));
    claims.notes.dedup();
    claims.notes.shrink_to_fit();
    (claims, warnings)
}
