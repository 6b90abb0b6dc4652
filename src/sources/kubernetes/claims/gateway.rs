//! Gateway: its own annotated hosts, and where it leads those of its routes.

use super::hosts::Targets;
use super::reading::Reading;
use crate::authority::store::Rank;
use crate::sources::kubernetes::entry::Entry;
use crate::sources::kubernetes::kind::Key;
use crate::sources::kubernetes::object::{Annotation, Annotations, Gateway, Object};
use crate::sources::kubernetes::warning::{Reason, Warning};

/// A Gateway's targets are multiplied by all of its routes. Its status holds at most 16.
pub const MAX_TARGETS: usize = 100;

pub fn read(gateway: &Gateway, object: &Object, reading: &mut Reading<'_>) {
    let annotations = &object.annotations;
    check_targets(annotations, reading);
    if !annotations.has_any(Annotation::Hostname) {
        reading.ignore(annotations, Annotation::Ttl, "it belongs on the routes");
    }
    let (targets, ttl) =
        (targets(annotations, &object.key, gateway, reading), reading.ttl(annotations));
    for host in reading.hosts(annotations.list(Annotation::Hostname)) {
        reading.point(&host, &targets, ttl);
    }
    reading.respect_controller(annotations);
}

pub fn read_listener_set(object: &Object, reading: &mut Reading<'_>) {
    check_targets(&object.annotations, reading);
}

/// The `target` of these annotations, or else the Gateway's addresses.
pub fn targets(
    annotations: &Annotations,
    key: &Key,
    gateway: &Gateway,
    reading: &mut Reading<'_>,
) -> Targets {
    let declared = annotations.list(Annotation::Target).take(MAX_TARGETS);
    match annotations.has_any(Annotation::Target) {
        true => reading.parse_targets(Rank::Annotation, declared),
        false => reading.status_targets(Entry::of_gateway(key, gateway), &gateway.addresses),
    }
}

pub fn check_targets(annotations: &Annotations, reading: &mut Reading<'_>) {
    if annotations.list(Annotation::Target).nth(MAX_TARGETS).is_some() {
        let message = format!("the limit is {MAX_TARGETS} targets, and the others are not served");
        reading.report(Warning::new(Reason::TooManyRecords, &message));
    }
}
