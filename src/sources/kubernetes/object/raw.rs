//! An object of any kind, of which only the metadata has been parsed.

use std::borrow::Cow;

use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use kube::core::DynamicResourceScope;
use kube::{Resource, ResourceExt};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::json::parse_used;
use crate::invalid::Invalid;
use crate::sources::kubernetes::kind::{Key, Kind};

/// The field manager of zonelet's writes, and the value of its labels.
pub const MANAGER: &str = "zonelet";
/// The label on zonelet's Leases and Events.
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

const USED: &str = "metadata name namespace uid resourceVersion generation creationTimestamp \
                    deletionTimestamp labels annotations finalizers ownerReferences kind \
                    controller managedFields manager subresource time";

/// Unlike a `DynamicObject`, it is hardly larger than its JSON, and one that is nested too deeply
/// to parse cannot fail a whole list.
#[derive(Debug, Clone)]
pub struct RawObject {
    pub metadata: ObjectMeta,
    pub json: Box<str>,
}

impl RawObject {
    pub fn parse(json: &str) -> Result<Self, Invalid> {
        #[derive(Deserialize)]
        struct Head {
            metadata: ObjectMeta,
        }
        let Head { mut metadata } = parse_used(json, USED)?;
        metadata.managed_fields.iter_mut().flatten().for_each(|entry| entry.fields_v1 = None);
        Ok(Self { metadata, json: json.into() })
    }

    pub fn key(&self, kind: Kind) -> Key {
        let ObjectMeta { namespace, name, .. } = &self.metadata;
        Key::new(kind, namespace.as_deref().unwrap_or(""), name.as_deref().unwrap_or(""))
    }

    /// Each field manager, and the subresource that it wrote to, or "".
    pub fn managers(&self) -> impl Iterator<Item = (&str, &str)> {
        let entries = self.managed_fields().iter();
        entries.filter_map(|by| {
            Some((by.manager.as_deref()?, by.subresource.as_deref().unwrap_or("")))
        })
    }

    /// Whether the last to write the status was not zonelet.
    pub fn has_foreign_status(&self) -> bool {
        let entries = self.managed_fields().iter();
        let of_status = entries.filter(|by| by.subresource.as_deref() == Some("status"));
        let latest = of_status.map(|by| (&by.time, by.manager.as_deref() != Some(MANAGER))).max();
        latest.is_some_and(|(_, is_foreign)| is_foreign)
    }

    /// Whether some field of the status is as zonelet wrote it.
    pub fn has_our_status(&self) -> bool {
        self.managers().any(|entry| entry == (MANAGER, "status"))
    }
}

impl<'de> Deserialize<'de> for RawObject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(<&RawValue>::deserialize(deserializer)?.get()).map_err(serde::de::Error::custom)
    }
}

impl Resource for RawObject {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::kind(resource)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::group(resource)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::version(resource)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::plural(resource)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
