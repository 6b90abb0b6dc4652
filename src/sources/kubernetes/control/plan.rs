//! Decides what one pass over an object says and writes. It does no I/O.

use std::hash::BuildHasher;

use jiff::Timestamp;
use serde_json::json;

use super::events::Event;
use super::provider::{self, Outcome};
use super::{load_balancer, mirror};
use crate::authority::store::Decision;
use crate::sources::kubernetes::catalog::Catalog;
use crate::sources::kubernetes::edit::{Edit, Step};
use crate::sources::kubernetes::kind::{Key, Kind};
use crate::sources::kubernetes::object::contract::Request;
use crate::sources::kubernetes::object::{Body, Object};
use crate::sources::kubernetes::warning::{Reason, Warning};

#[derive(Default)]
pub struct Plan {
    pub warnings: Vec<Warning>,
    pub events: Vec<Event>,
    pub edits: Vec<Edit>,
    /// Whether the edits answer a `reconcile` annotation.
    pub is_requested: bool,
    /// A hash of what the edits were planned from.
    pub inputs: u64,
}

impl Plan {
    /// `owes_status` carries a `reconcile` request over from a pass that failed halfway.
    pub fn make(key: &Key, catalog: &Catalog, is_leading: bool, owes_status: bool) -> Self {
        let object = catalog.index.get(key);
        let (decisions, warnings) = object.map(|it| catalog.assess(it)).unwrap_or_default();
        let mut plan = Self { warnings, ..Self::default() };
        let is_ours = match object.map(|object| &object.body) {
            Some(Body::DnsRecord(record)) => record.is_handled(&catalog.config),
            _ => catalog.config.is_primary(),
        };
        if !is_leading || !is_ours {
            return plan;
        }
        if key.kind == Kind::Ingress {
            plan.edits = mirror::plan(key, catalog, &decisions, &mut plan.warnings);
        }
        let Some(object) = object else { return plan };
        let steps = plan.steps(object, catalog, &decisions, owes_status);
        plan.edits.extend(Edit::of(object, steps));
        if !object.deleting {
            plan.events = plan.warnings.iter().map(|warning| Event::new(object, warning)).collect();
        }
        if !plan.edits.is_empty() {
            let claims = decisions
                .iter()
                .map(|Decision { claim, .. }| (&claim.name, claim.rtype, claim.ttl, &claim.values));
            let inputs = (&object.uid, object.generation, Vec::from_iter(claims), &plan.warnings);
            plan.inputs = foldhash::fast::FixedState::default().hash_one(inputs);
        }
        plan
    }

    /// The writes to the object itself.
    fn steps(
        &mut self,
        object: &Object,
        catalog: &Catalog,
        decisions: &[Decision],
        owes_status: bool,
    ) -> Vec<Step> {
        match &object.body {
            Body::Service(service) => {
                load_balancer::plan(object, service, catalog, &mut self.warnings)
            }
            // A mirror is seen to in the pass over its Ingress.
            Body::DnsRecord(record) if record.mirror.is_some() => Vec::new(),
            // A record that the selector has let go of may still carry the finalizer and a success.
            Body::DnsRecord(record)
                if object.selected || object.deleting || record.has_our_status =>
            {
                self.is_requested = owes_status || record.request == Some(Request::Reconcile);
                let error = self.warnings.iter().find(|it| it.reason != Reason::Ignored);
                let outcome = match object.selected {
                    true => Outcome::of(decisions.first(), error, catalog),
                    false => Outcome::left_out(),
                };
                provider::steps(object, record, &outcome, self.is_requested, Timestamp::now())
            }
            Body::DnsEndpoint(endpoint)
                if object.selected && endpoint.observed_generation != Some(object.generation) =>
            {
                vec![Step::Status(json!({ "observedGeneration": object.generation }))]
            }
            _ => Vec::new(),
        }
    }
}
