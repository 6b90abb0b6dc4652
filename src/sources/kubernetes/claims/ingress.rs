//! Ingress, and the kinds that are read as one: its hosts lead to the addresses in its status.

use super::annotations::HostSource;
use super::reading::Reading;
use crate::authority::store::Rank;
use crate::setting::Setting;
use crate::sources::kubernetes::entry::Entry;
use crate::sources::kubernetes::kind::Kind;
use crate::sources::kubernetes::object::{Annotation, Ingress, Object};

pub fn read(ingress: &Ingress, object: &Object, reading: &mut Reading<'_>) {
    let annotations = &object.annotations;
    let source = reading.host_source(annotations, Annotation::IngressHostnameSource);
    let in_spec = reading.hosts(&ingress.hosts);
    let annotated = reading.hosts(annotations.list(Annotation::Hostname));
    let targets = match annotations.has_any(Annotation::Target) {
        true => reading.parse_targets(Rank::Annotation, annotations.list(Annotation::Target)),
        false => reading.status_targets(Entry::of_ingress(&ingress.class), &ingress.targets),
    };
    let ttl = reading.ttl(annotations);
    for host in in_spec.union(&annotated) {
        let counts = source.is_some_and(|source| match source {
            HostSource::Both => true,
            HostSource::Spec => in_spec.contains(host),
            HostSource::Annotation => annotated.contains(host),
        });
        if counts {
            reading.point(host, &targets, ttl);
        } else {
            let fault = if source.is_some() { "leaves it out" } else { "is invalid" };
            let why = format!("has this host, but its ingress-hostname-source annotation {fault}");
            reading.note(host, &why);
        }
    }
    reading.respect_controller(annotations);
    let classes = &reading.config.ingress_classes;
    let is_filtered = object.key.kind == Kind::Ingress && !classes.is_empty();
    if is_filtered && !classes.iter().any(|class| **class == *ingress.class) {
        let class = &ingress.class;
        reading.withhold(&format!(
            "has this host, but {} lacks its class {class:?}",
            Setting::IngressClass
        ));
    }
}
