//! Tells the Services of ingress controllers and Gateways from others, by their labels.

use k8s_openapi::api::core::v1::ServiceSpec;
use kube::ResourceExt;

use super::RawObject;
use crate::sources::kubernetes::kind::{Key, Kind};

/// What a controller's Service or pods have under one of [`NAME_LABELS`], and its usual class.
const CONTROLLERS: [(&str, &str); 9] = [
    ("ingress-nginx", "nginx"),
    ("rke2-ingress-nginx", "nginx"),
    ("traefik", "traefik"),
    ("contour", "contour"),
    ("haproxy-ingress", "haproxy"),
    ("kubernetes-ingress", "haproxy"),
    ("kong", "kong"),
    ("proxy-kong", "kong"),
    ("istio-ingressgateway", "istio"),
];
const NAME_LABELS: [&str; 2] = ["app.kubernetes.io/name", "app"];

/// Whose traffic a Service takes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Proxy {
    /// That of any object. The controller's usual Ingress class is given.
    Shared(&'static str),
    /// That of this Gateway's routes.
    Gateway(Key),
}

impl Proxy {
    pub fn of(raw: &RawObject, spec: &ServiceSpec) -> Option<Self> {
        let namespace = raw.metadata.namespace.as_deref().unwrap_or_default();
        let both = |key: &'static str| {
            let maps = [Some(raw.labels()), spec.selector.as_ref()].into_iter().flatten();
            maps.filter_map(move |labels| labels.get(key)).map(String::as_str)
        };
        let label = |key| both(key).next();
        let gateway = |namespace, name| Self::Gateway(Key::new(Kind::Gateway, namespace, name));
        if let Some(name) = label("gateway.envoyproxy.io/owning-gateway-name") {
            return Some(gateway(label("gateway.envoyproxy.io/owning-gateway-namespace")?, name));
        } else if let Some(name) = label("gateway.networking.k8s.io/gateway-name") {
            return Some(gateway(namespace, name));
        } else if label("gateway.envoyproxy.io/owning-gatewayclass").is_some() {
            return Some(Self::Shared("envoy"));
        } else if label("app.kubernetes.io/component") == Some("default-backend") {
            return None;
        }
        NAME_LABELS.into_iter().flat_map(both).find_map(|name| {
            // Contour's quickstart says no more than that, and not every Envoy is a controller.
            let name =
                if (namespace, name) == ("projectcontour", "envoy") { "contour" } else { name };
            CONTROLLERS.iter().find(|(known, _)| *known == name).map(|(_, it)| Self::Shared(it))
        })
    }
}
