//! The provider's side of Gardener's `DNSRecord` contract: finalizer, status and annotations.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::authority::store::Decision;
use crate::dns::name::Name;
use crate::setting::Setting;
use crate::sources::kubernetes::catalog::Catalog;
use crate::sources::kubernetes::edit::Step;
use crate::sources::kubernetes::object::contract::{
    FINALIZER, LastOperationState, OPERATION, Operation, Phase, Request,
};
use crate::sources::kubernetes::object::{DnsRecord, Object};
use crate::sources::kubernetes::warning::Warning;

/// These problems get fixed outside the Shoot, which should then recover unaided.
const ERROR_CODE: &str = "ERR_RETRYABLE_CONFIGURATION_PROBLEM";

/// What became of a record.
#[derive(Default)]
pub struct Outcome {
    zone: Option<String>,
    /// Why it is not served.
    error: Option<String>,
}

impl Outcome {
    pub fn of(decision: Option<&Decision>, warning: Option<&Warning>, catalog: &Catalog) -> Self {
        let claim = decision.map(|decision| &decision.claim);
        let zone = claim.and_then(|claim| Self::served(&claim.name, catalog).zone);
        Self { zone, error: warning.map(|warning| warning.message.clone()) }
    }

    pub fn left_out() -> Self {
        let why =
            &format!("it is no longer served, as its labels do not match {}", Setting::Selector);
        Self { zone: None, error: Some(why.into()) }
    }

    pub fn served(name: &Name, catalog: &Catalog) -> Self {
        let snapshot = catalog.feed.served();
        Self { zone: snapshot.zone_of(name.wire()).map(|zone| zone.apex().host()), error: None }
    }

    fn state(&self) -> LastOperationState {
        if self.error.is_some() { LastOperationState::Error } else { LastOperationState::Succeeded }
    }
}

/// The writes that a record needs. `is_requested` asks for a fresh status in any case.
pub fn steps(
    object: &Object,
    record: &DnsRecord,
    outcome: &Outcome,
    is_requested: bool,
    now: Timestamp,
) -> Vec<Step> {
    let unannotate = || json!({ "annotations": { OPERATION: null } });
    let has_finalizer = record.has_finalizer();
    let release = has_finalizer.then(|| without_finalizer(&record.finalizers));
    // Gardener's clock may run ahead, and it takes an earlier time for an earlier run.
    let time = record.requested_at.map_or(now, |requested| requested.max(now));
    let report = Report { object, record, time: time.strftime("%Y-%m-%dT%H:%M:%SZ").to_string() };

    let mut steps = Vec::new();
    if record.request == Some(Request::Reconcile) {
        steps.push(Step::Metadata(unannotate()));
    }
    match record.phase(object.deleting) {
        Phase::Waiting => {}
        // It is left only if a migration broke off after its status.
        Phase::Migrated => steps.extend(release),
        Phase::Run(Operation::Migrate) => {
            let description = "zonelet has let go of the record, and serves it while it exists";
            steps.push(Step::Status(report.status(Operation::Migrate, description, None)));
            let mut metadata = unannotate();
            metadata["finalizers"] = Value::Null;
            steps.push(Step::Metadata(metadata));
        }
        Phase::Run(Operation::Delete) => {
            if has_finalizer && record.status.conditions.created != Some(false) {
                let description = "zonelet no longer serves the record";
                steps.push(Step::Status(report.status(Operation::Delete, description, None)));
            }
            steps.extend(release);
        }
        Phase::Run(operation) => {
            if record.mirror.is_some() {
                steps.extend(release);
            } else if !has_finalizer {
                let all = [&record.finalizers[..], &[FINALIZER.into()]].concat();
                steps.push(Step::Metadata(json!({ "finalizers": all })));
            }
            let ends_restore = record.request == Some(Request::Restore) && outcome.error.is_none();
            if is_requested || ends_restore || !report.is_in_place(operation, outcome) {
                steps.push(Step::Status(report.publication(operation, outcome)));
            }
            if ends_restore {
                steps.push(Step::Metadata(unannotate()));
            }
        }
    }
    steps
}

/// Takes the providers' finalizer off, and leaves the others.
pub fn without_finalizer(finalizers: &[String]) -> Step {
    let others: Vec<_> = finalizers.iter().filter(|name| *name != FINALIZER).collect();
    Step::Metadata(json!({ "finalizers": others }))
}

struct Report<'a> {
    object: &'a Object,
    record: &'a DnsRecord,
    time: String,
}

impl Report<'_> {
    /// Whether the status already says this, and late enough for Gardener.
    fn is_in_place(&self, operation: Operation, outcome: &Outcome) -> bool {
        let status = &self.record.status;
        let Some(last) = status.last_operation else { return false };
        let second = |time: Option<Timestamp>| time.map(Timestamp::as_second);
        last.state == outcome.state()
            && (operation == last.r#type || operation == Operation::Reconcile)
            && second(last.last_update_time) >= second(self.record.requested_at)
            && status.observed_generation == self.object.generation
            && status.last_error.as_ref().map(|error| &*error.description)
                == outcome.error.as_deref()
            && status.zone.as_deref() == outcome.zone.as_deref()
            && self.created(outcome).is_none()
    }

    /// The new value of the `Created` condition. An error does not take back a `True`.
    fn created(&self, outcome: &Outcome) -> Option<bool> {
        match (self.record.status.conditions.created, &outcome.error) {
            (None | Some(false), None) => Some(true),
            (None, Some(_)) => Some(false),
            _ => None,
        }
    }

    fn publication(&self, operation: Operation, outcome: &Outcome) -> Value {
        let description = outcome.error.as_deref().unwrap_or("zonelet serves the record");
        let mut status = self.status(operation, description, outcome.error.as_deref());
        status["zone"] = json!(outcome.zone);
        if let Some(created) = self.created(outcome) {
            let condition = json!({
                "type": "Created",
                "status": if created { "True" } else { "False" },
                "reason": if created { "Success" } else { "Error" },
                "message": description,
                "lastTransitionTime": self.time,
                "lastUpdateTime": self.time,
            });
            let others = &self.record.status.conditions.others[..];
            status["conditions"] = [others, &[condition]].concat().into();
        }
        status
    }

    fn status(&self, operation: Operation, description: &str, error: Option<&str>) -> Value {
        let (state, progress) =
            error.map_or((LastOperationState::Succeeded, 100), |_| (LastOperationState::Error, 50));
        json!({
            "observedGeneration": self.object.generation,
            "lastOperation": {
                "type": operation,
                "state": state,
                "progress": progress,
                "description": description,
                "lastUpdateTime": self.time,
            },
            "lastError": error.map(|cause| {
                json!({ "description": cause, "codes": [ERROR_CODE], "lastUpdateTime": self.time })
            }),
        })
    }
}
