//! An object cut down to the fields that zonelet needs.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::config::Config;
use super::kind::{Key, Kind};
use super::selector::Labels;
use super::sources::{
    Annotations, DnsEndpoint, DnsRecord, EndpointSlice, Gateway, Ingress, Route, Service,
};

/// The field manager of zonelet's writes, and the value of its labels.
pub(super) const MANAGER: &str = "zonelet";
/// The label on zonelet's Leases and Events.
pub(super) const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

#[derive(Debug, Clone)]
pub(super) struct Object {
    pub key: Key,
    pub uid: Box<str>,
    pub version: Box<str>,
    pub generation: i64,
    /// In Unix seconds.
    pub created: Option<i64>,
    pub deleting: bool,
    /// Whether `--selector` matches.
    pub selected: bool,
    /// The `file:line` of a manifest.
    pub location: Option<Box<str>>,
    pub annotations: Annotations,
    pub body: Body,
}

#[derive(Debug, Clone)]
pub(super) enum Body {
    Ingress(Ingress),
    Service(Box<Service>),
    EndpointSlice(EndpointSlice),
    Namespace(Labels),
    Gateway(Gateway),
    Route(Box<Route>),
    DnsRecord(Box<DnsRecord>),
    DnsEndpoint(DnsEndpoint),
    /// Why the object does not parse.
    Unreadable(String),
}

/// An object's whole `metadata`, which is dropped once the object is read.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    pub labels: Labels,
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<OwnerReference>,
    pub managed_fields: Vec<Manager>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct OwnerReference {
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Manager {
    pub manager: String,
    pub subresource: String,
}

impl Metadata {
    /// Reads it from a whole object.
    pub fn parse(json: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Metadata,
        }
        parse::<Head>(json).map(|head| head.metadata)
    }

    /// Whether some field of the status is as zonelet wrote it.
    pub fn has_our_status(&self) -> bool {
        self.managed_fields.iter().any(|by| by.manager == MANAGER && by.subresource == "status")
    }
}

impl Object {
    /// Fails only if the metadata does not parse; other faults give [`Body::Unreadable`].
    pub fn parse(kind: Kind, json: &str, config: &Config) -> Result<Self, String> {
        let metadata = Metadata::parse(json)?;
        let body = match kind {
            Kind::Ingress => Ingress::parse(json, &metadata).map(Body::Ingress),
            Kind::Service => {
                Service::parse(json, &metadata, config).map(|it| Body::Service(it.into()))
            }
            Kind::EndpointSlice => EndpointSlice::parse(json, &metadata).map(Body::EndpointSlice),
            Kind::Namespace => Ok(Body::Namespace(metadata.labels.clone())),
            Kind::Gateway => Gateway::parse(json).map(Body::Gateway),
            Kind::HttpRoute | Kind::GrpcRoute | Kind::TlsRoute => {
                Route::parse(json, &metadata).map(|it| Body::Route(it.into()))
            }
            Kind::DnsRecord => {
                DnsRecord::parse(json, &metadata, config).map(|it| Body::DnsRecord(it.into()))
            }
            Kind::DnsEndpoint => DnsEndpoint::parse(json).map(Body::DnsEndpoint),
        };
        Ok(Self {
            key: Key::new(kind, &metadata.namespace, &metadata.name),
            uid: metadata.uid.as_str().into(),
            version: metadata.resource_version.as_str().into(),
            generation: metadata.generation,
            created: metadata.creation_timestamp.map(Timestamp::as_second),
            deleting: metadata.deletion_timestamp.is_some(),
            selected: config.selector.matches(&metadata.labels),
            location: None,
            annotations: Annotations::pick(&metadata.annotations),
            body: body.unwrap_or_else(Body::Unreadable),
        })
    }
}

/// The two halves that most kinds have.
#[derive(Deserialize)]
pub(super) struct Halves<Spec: Default, Status: Default> {
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

/// Reads JSON; the error names the field. As in Kubernetes, `null` counts as absent.
pub(super) fn parse<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    serde_json::from_str(json).or_else(|_| {
        let mut value = serde_json::from_str(json).map_err(|error| error.to_string())?;
        drop_nulls(&mut value);
        serde_path_to_error::deserialize(value).map_err(|error| error.to_string())
    })
}

fn drop_nulls(value: &mut serde_json::Value) {
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(drop_nulls);
    } else if let Some(items) = value.as_array_mut() {
        items.retain(|item| !item.is_null());
        items.iter_mut().for_each(drop_nulls);
    }
}
