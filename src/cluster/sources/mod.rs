//! Pure functions from an object to its claims. The cluster and the manifests share them.

mod annotations;
mod dnsendpoint;
mod dnsrecord;
mod gateway;
mod hosts;
mod ingress;
mod service;

pub(super) use self::annotations::Annotations;
pub(super) use self::dnsendpoint::DnsEndpoint;
pub(super) use self::dnsrecord::{DnsRecord, contract, record_name};
pub(super) use self::gateway::{Gateway, Route};
pub(super) use self::ingress::Ingress;
pub(super) use self::service::{EndpointSlice, Port, Service};
use super::catalog::Catalog;
use super::config::{Config, Source};
use super::object::{Body, Object};
use super::trouble::{Reason, Trouble};
use crate::diagnostic::Printable;
use crate::name::Name;
use crate::store::{Claims, Note};

/// What an object comes to.
pub(super) struct Reading<'a> {
    pub claims: Claims,
    /// The values that were left out. Each leaves the rest of the object in force.
    pub troubles: Vec<Trouble>,
    config: &'a Config,
}

/// Reads an object. The catalog supplies the config and the objects that this one refers to.
pub(super) fn read<'a>(object: &Object, catalog: &'a Catalog) -> Reading<'a> {
    let location = object.location.as_deref().map(Into::into);
    let claims = Claims { created: object.created, location, ..Claims::default() };
    let mut reading = Reading { claims, troubles: Vec::new(), config: &catalog.config };
    match &object.body {
        Body::Ingress(ingress) => ingress.read(object, &mut reading),
        Body::Service(service) if catalog.config.sources.contains(&Source::Service) => {
            service.read(object, catalog, &mut reading);
        }
        Body::Route(route) => route.read(object, catalog, &mut reading),
        Body::DnsRecord(record) => record.read(object, &mut reading),
        Body::DnsEndpoint(endpoint) => endpoint.read(&mut reading),
        Body::Unreadable(cause) => reading.invalid(&format!("it is skipped: {cause}")),
        _ => {}
    }
    if !object.selected {
        reading.withhold("has this name, but its labels do not match --selector");
    }
    reading.claims.notes.sort_by(|a, b| (&a.name, &a.text).cmp(&(&b.name, &b.text)));
    reading.claims.notes.dedup();
    reading.claims.notes.shrink_to_fit();
    reading
}

impl Reading<'_> {
    fn invalid(&mut self, message: &str) {
        self.troubles.push(Trouble::new(Reason::InvalidValue, message));
    }

    fn note(&mut self, name: &Name, text: &str) {
        self.claims.notes.push(Note { name: name.clone(), text: Printable(text).to_string() });
    }

    /// Turns all that was read into near misses with one cause.
    fn withhold(&mut self, why: &str) {
        let Claims { sets, notes, .. } = &mut self.claims;
        let claimed = std::mem::take(sets).into_iter().map(|claim| claim.name);
        let names: Vec<_> = claimed.chain(notes.drain(..).map(|note| note.name)).collect();
        names.iter().for_each(|name| self.note(name, why));
        self.troubles.clear();
    }
}
