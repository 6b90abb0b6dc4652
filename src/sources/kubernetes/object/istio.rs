//! Istio's Gateway and VirtualService.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::json::{SpecAndStatus, parse};
use crate::invalid::Invalid;
use crate::sources::kubernetes::kind::{Key, Kind};
use crate::sources::kubernetes::selector::Labels;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct IstioGateway {
    /// The labels of the pods that take its traffic.
    pub selector: Labels,
    servers: Vec<Server>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Server {
    hosts: Vec<String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VirtualService {
    hosts: Vec<String>,
    gateways: Vec<String>,
    export_to: Vec<String>,
}

impl IstioGateway {
    pub fn parse(json: &str) -> Result<Self, Invalid> {
        parse(json).map(|it: SpecAndStatus<Self, IgnoredAny>| it.spec)
    }

    /// Each host, after the namespace whose VirtualServices may have it: `*` for all, `.` for its own.
    pub fn hosts(&self) -> impl Iterator<Item = (&str, &str)> {
        let hosts = self.servers.iter().flat_map(|server| &server.hosts);
        hosts.map(|host| host.split_once('/').unwrap_or(("*", host)))
    }
}

impl VirtualService {
    pub fn parse(json: &str) -> Result<Self, Invalid> {
        parse(json).map(|it: SpecAndStatus<Self, IgnoredAny>| it.spec)
    }

    /// Less the names of Services, which are meant for the mesh.
    pub fn hosts(&self) -> impl Iterator<Item = &str> {
        let hosts = self.hosts.iter().filter_map(|host| host.rsplit('/').next());
        hosts.filter(|host| host.contains('.') && !host.ends_with(".svc.cluster.local"))
    }

    pub fn gateways(&self, own: &Key) -> impl Iterator<Item = Key> {
        let named = self.gateways.iter().filter(|name| *name != "mesh");
        named.map(|name| own.referent(Kind::IstioGateway, name))
    }

    pub fn is_exported(&self, own: &Key, namespace: &str) -> bool {
        self.export_to.is_empty() || self.export_to.iter().any(|to| means(to, own, namespace))
    }
}

/// Whether a namespace, as the object `own` writes it, stands for this one.
pub fn means(written: &str, own: &Key, namespace: &str) -> bool {
    written == "*" || written == namespace || written == "." && *own.namespace == *namespace
}
