//! Nodes and Pods, of which only the addresses of nodes are kept.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::NodeAddress;
use kube::ResourceExt;
use serde::Deserialize;

use super::RawObject;
use super::json::{SpecAndStatus, parse};
use crate::invalid::Invalid;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Node {
    pub internal: Box<[IpAddr]>,
    pub external: Box<[IpAddr]>,
    /// How kind's users mark the nodes that run the ingress controller.
    pub is_ingress_ready: bool,
}

/// Which of the nodes' addresses a Service asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum Access {
    Public,
    Private,
}

impl Node {
    pub fn parse(raw: &RawObject) -> Result<Self, Invalid> {
        // k8s-openapi's NodeStatus would also build the list of images, on every heartbeat.
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            addresses: Vec<NodeAddress>,
        }

        let SpecAndStatus::<serde::de::IgnoredAny, Status> { status, .. } = parse(&raw.json)?;
        let of_type = |wanted: &str| {
            let entries = status.addresses.iter().filter(|entry| entry.type_ == wanted);
            entries.filter_map(|entry| entry.address.parse().ok()).collect()
        };
        let is_ingress_ready = raw.labels().get("ingress-ready").is_some_and(|it| it == "true");
        Ok(Self {
            internal: of_type("InternalIP"),
            external: of_type("ExternalIP"),
            is_ingress_ready,
        })
    }

    /// The addresses of some nodes, as external-dns picks them: by default the public ones, if any
    /// node has an external address.
    pub fn addresses(nodes: &[&Self], access: Option<Access>) -> Vec<IpAddr> {
        let has_external = nodes.iter().any(|node| !node.external.is_empty());
        let internal = nodes.iter().flat_map(|node| node.internal.iter().copied());
        if access.map_or(!has_external, |access| access == Access::Private) {
            return internal.collect();
        }
        // IPv6 has no NAT, so such an address is public whatever its type says.
        let external = nodes.iter().flat_map(|node| node.external.iter().copied());
        external.chain(internal.filter(IpAddr::is_ipv6)).collect()
    }
}

/// Where a Pod runs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pod {
    pub node: Option<Box<str>>,
    pub host_ips: Box<[IpAddr]>,
}

impl Pod {
    pub fn parse(json: &str) -> Result<Self, Invalid> {
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Spec {
            node_name: Option<Box<str>>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            #[serde(rename = "hostIP")]
            first: String,
            #[serde(rename = "hostIPs")]
            all: Vec<k8s_openapi::api::core::v1::HostIP>,
        }

        let SpecAndStatus::<Spec, Status> { spec, status } = parse(json)?;
        let others = status.all.iter().map(|entry| &entry.ip).filter(|ip| **ip != status.first);
        let host_ips = others.chain([&status.first]).filter_map(|ip| ip.parse().ok()).collect();
        Ok(Self { node: spec.node_name, host_ips })
    }
}
