//! Writes to one object, as data: the controllers and `cleanup` plan them, and this sends them.

use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use serde_json::{Value, json};

use super::kind::Key;
use super::object::{MANAGER, Object};
use crate::cluster::api::{self, Failure};

#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    /// A merge patch of `metadata`.
    Metadata(Value),
    /// A merge patch of `status`.
    Status(Value),
    /// A server-side apply of the whole object, by this field manager.
    Apply(String, Value),
    Delete,
}

/// Steps to take in order. Each holds only if nobody else has written since the one before.
#[derive(Debug, Clone)]
pub struct Edit {
    pub key: Key,
    /// The resource version that the plan rests on; `None` if the object does not exist.
    pub version: Option<String>,
    pub steps: Vec<Step>,
}

impl Edit {
    /// `None` if there is nothing to do.
    pub fn of(object: &Object, steps: Vec<Step>) -> Option<Self> {
        let (key, version) = (object.key.clone(), Some(object.version.to_string()));
        (!steps.is_empty()).then_some(Self { key, version, steps })
    }
}

impl Step {
    /// Takes the step on this version of an object, and returns its new version.
    pub async fn take(
        &self,
        client: &kube::Client,
        key: &Key,
        version: Option<&str>,
    ) -> Result<Option<String>, Failure> {
        let (objects, name) =
            (super::resources::objects(client, key.kind, Some(&key.namespace)), &key.name);
        let guarded = |mut body: Value| {
            if let Some(version) = version {
                body["metadata"]["resourceVersion"] = version.into();
            }
            body
        };
        let params = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
        let written = match self {
            Self::Metadata(fields) => {
                let patch = Patch::Merge(guarded(json!({ "metadata": fields })));
                api::within(api::TIMEOUT, objects.patch(name, &params, &patch)).await?
            }
            Self::Status(fields) => {
                let patch = Patch::Merge(guarded(json!({ "status": fields })));
                api::within(api::TIMEOUT, objects.patch_status(name, &params, &patch)).await?
            }
            Self::Apply(manager, object) => {
                // Unforced, a creation cannot take over what someone else has just made.
                let params =
                    PatchParams { force: version.is_some(), ..PatchParams::apply(manager) };
                let patch = Patch::Apply(guarded(object.clone()));
                api::within(api::TIMEOUT, objects.patch(name, &params, &patch)).await?
            }
            Self::Delete => {
                let guard = Preconditions { resource_version: version.map(Into::into), uid: None };
                let params = DeleteParams::default().preconditions(guard);
                return api::within(api::TIMEOUT, objects.delete(name, &params))
                    .await
                    .map(|_| None);
            }
        };
        Ok(written.metadata.resource_version)
    }
}
