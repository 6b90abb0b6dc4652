//! Where the traffic of an object's hosts enters the cluster, and which Service takes it.

use std::net::IpAddr;

use super::kind::Key;
use super::object::{Body, Gateway, Object, Proxy};

const WEB_PORTS: [u16; 2] = [80, 443];

#[derive(Debug, Clone)]
pub struct Entry {
    gateway: Option<Key>,
    class: Box<str>,
    /// The TCP ports.
    pub ports: Vec<u16>,
}

/// The Service of an ingress controller or a Gateway.
#[derive(Debug, PartialEq, Eq)]
pub struct Controller {
    pub key: Key,
    pub cluster_ips: Vec<IpAddr>,
    /// Those of its load balancer, and its external ones.
    pub outer_ips: Vec<IpAddr>,
    proxy: Proxy,
    ports: Vec<i32>,
    is_exposed: bool,
    created: Option<i64>,
}

impl Entry {
    pub fn of_ingress(class: &str) -> Self {
        Self { gateway: None, class: class.into(), ports: WEB_PORTS.into() }
    }

    pub fn of_gateway(key: &Key, gateway: &Gateway) -> Self {
        let listeners = gateway.listeners.iter().filter(|listener| listener.protocol != "UDP");
        let mut ports = Vec::from_iter(listeners.map(|listener| listener.port));
        ports.sort();
        ports.dedup();
        Self { gateway: Some(key.clone()), class: "".into(), ports }
    }

    /// The one made for it, else one that anyone may use. Among equals the oldest stays, so a new
    /// Service cannot take the hosts over.
    pub fn controller<'a>(&self, all: &'a [Controller]) -> Option<&'a Controller> {
        // An admission webhook has the controller's labels, and only port 443.
        let has_port = |it: &Controller| match self.gateway {
            Some(_) => it.is_exposed && self.ports.iter().any(|at| it.ports.contains(&(*at).into())),
            None => false,
        } || it.ports.contains(&80);
        let preference = |it: &Controller| match (&it.proxy, &self.gateway) {
            (Proxy::Gateway(its), Some(own)) => (its == own).then_some(0),
            _ if !has_port(it) => None,
            (Proxy::Shared(class), _) if self.class.contains(class) => Some(0),
            (Proxy::Shared(_), _) => Some(1),
            (Proxy::Gateway(_), None) => Some(2),
        };
        let ranked = all.iter().filter_map(|it| Some((preference(it)?, it)));
        let best = ranked.min_by_key(|(rank, it)| (*rank, !it.is_exposed, it.created, &it.key));
        best.map(|(_, controller)| controller)
    }
}

impl Controller {
    pub fn of(object: &Object) -> Option<Self> {
        let Body::Service(service) = &object.body else { return None };
        let ips =
            |texts: &[Box<str>]| Vec::from_iter(texts.iter().filter_map(|it| it.parse().ok()));
        let controller = Self {
            proxy: service.proxy.clone()?,
            key: object.key.clone(),
            cluster_ips: ips(&service.cluster_ips),
            outer_ips: [ips(&service.balancer), ips(&service.external_ips)].concat(),
            ports: service.ports.iter().map(|port| port.port).collect(),
            is_exposed: service.is_balanced() || service.is_node_port(),
            created: object.created,
        };
        (!controller.cluster_ips.is_empty()).then_some(controller)
    }
}
