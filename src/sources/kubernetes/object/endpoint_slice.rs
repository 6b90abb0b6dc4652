//! An EndpointSlice: the addresses and names of pods.

use std::net::IpAddr;

use k8s_openapi::api::discovery::v1 as discovery;
use kube::ResourceExt;
use serde::Deserialize;

use super::RawObject;
use super::json::parse_used;
use crate::invalid::Invalid;

const USED: &str =
    "addressType endpoints addresses hostname conditions ready targetRef kind name nodeName";

/// The pods behind a Service.
#[derive(Debug, Clone)]
pub struct EndpointSlice {
    pub service: Box<str>,
    pub endpoints: Box<[PodEndpoint]>,
}

#[derive(Debug, Clone)]
pub struct PodEndpoint {
    pub addresses: Box<[IpAddr]>,
    pub hostname: Option<Box<str>>,
    pub pod: Option<Box<str>>,
    pub node: Option<Box<str>>,
    pub ready: bool,
}

impl EndpointSlice {
    /// The label that names a slice's Service.
    pub const SERVICE_LABEL: &str = "kubernetes.io/service-name";

    pub fn parse(raw: &RawObject) -> Result<Self, Invalid> {
        // k8s-openapi's EndpointSlice would refuse a manifest of an older version.
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Slice {
            address_type: String,
            endpoints: Option<Vec<discovery::Endpoint>>,
        }

        let Slice { address_type, endpoints } = parse_used(&raw.json, USED)?;
        let pods = endpoints.into_iter().flatten().filter(|endpoint| {
            let kind = endpoint.target_ref.as_ref().and_then(|target| target.kind.as_ref());
            address_type != "FQDN" && kind.is_none_or(|kind| kind == "Pod")
        });
        let pods = Vec::from_iter(pods);
        if let Some(odd) =
            pods.iter().flat_map(|pod| &pod.addresses).find(|it| it.parse::<IpAddr>().is_err())
        {
            return Err(invalid!("endpoints holds {odd:?}, which is no IP address"));
        }
        let endpoints = pods.into_iter().map(|pod| PodEndpoint {
            addresses: pod.addresses.iter().filter_map(|text| text.parse().ok()).collect(),
            pod: pod.target_ref.and_then(|target| target.name).map(Into::into),
            node: pod.node_name.map(Into::into),
            hostname: pod.hostname.map(Into::into),
            ready: pod.conditions.and_then(|conditions| conditions.ready).unwrap_or(true),
        });
        let service = raw.labels().get(Self::SERVICE_LABEL).map_or("", String::as_str);
        Ok(Self { service: service.into(), endpoints: endpoints.collect() })
    }
}
