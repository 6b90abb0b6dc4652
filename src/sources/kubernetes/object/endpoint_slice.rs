//! An EndpointSlice: the addresses and names of pods.

use std::net::IpAddr;

use k8s_openapi::api::discovery::v1 as discovery;
use kube::ResourceExt;
use serde::Deserialize;

use super::json::parse_used;
use super::{NamedPort, RawObject};
use crate::invalid::Invalid;

const USED: &str = "addressType endpoints addresses hostname conditions ready targetRef kind name \
                    nodeName ports port protocol";
/// Parts the names, of which none can hold it.
const SEPARATOR: &str = "\0";

/// The pods behind a Service. A large cluster has more of them than of anything else, so they are
/// packed.
#[derive(Debug, Clone)]
pub struct EndpointSlice {
    pub service: Box<str>,
    pub ports: Box<[NamedPort]>,
    /// Each address, whether it is ready, and whether it is a pod's.
    addresses: Box<[(IpAddr, bool, bool)]>,
    /// For each of those its host name, pod and node, which may be empty.
    names: Box<str>,
}

#[derive(Debug, Clone, Copy)]
pub struct PodEndpoint<'a> {
    pub address: IpAddr,
    pub hostname: Option<&'a str>,
    pub pod: Option<&'a str>,
    pub node: Option<&'a str>,
    pub ready: bool,
    /// False if it refers to another kind, such as a Node.
    pub is_pod: bool,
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
            ports: Option<Vec<discovery::EndpointPort>>,
        }

        let Slice { address_type, endpoints, ports } = parse_used(&raw.json, USED)?;
        let (mut addresses, mut names) = (Vec::new(), Vec::new());
        for endpoint in endpoints.iter().flatten().filter(|_| address_type != "FQDN") {
            let target = endpoint.target_ref.as_ref();
            let is_pod = target.and_then(|it| it.kind.as_ref()).is_none_or(|kind| kind == "Pod");
            let ready = endpoint.conditions.as_ref().and_then(|it| it.ready).unwrap_or(true);
            let pod = target.and_then(|it| it.name.as_deref());
            let own = [endpoint.hostname.as_deref(), pod, endpoint.node_name.as_deref()];
            for text in &endpoint.addresses {
                let odd = |_| invalid!("endpoints holds {text:?}, which is no IP address");
                addresses.push((text.parse().map_err(odd)?, ready, is_pod));
                names.extend(
                    own.map(|it| it.filter(|it| !it.contains(SEPARATOR)).unwrap_or_default()),
                );
            }
        }
        let ports = ports.iter().flatten();
        Ok(Self {
            service: raw.labels().get(Self::SERVICE_LABEL).map_or("", String::as_str).into(),
            ports: ports
                .filter_map(|it| NamedPort::new(&it.name, &it.protocol, it.port?))
                .collect(),
            addresses: addresses[..].into(),
            names: names.join(SEPARATOR).into(),
        })
    }

    pub fn endpoints(&self) -> impl Iterator<Item = PodEndpoint<'_>> {
        let mut names = self.names.split(SEPARATOR);
        self.addresses.iter().map(move |&(address, ready, is_pod)| {
            let [hostname, pod, node] = [(); 3].map(|()| names.next().filter(|it| !it.is_empty()));
            PodEndpoint { address, hostname, pod, node, ready, is_pod }
        })
    }
}
