//! Contour's HTTPProxy, read as an Ingress with one host.

use k8s_openapi::api::networking::v1::IngressStatus;
use serde::Deserialize;

use super::Ingress;
use super::json::{SpecAndStatus, parse, texts};
use crate::invalid::Invalid;

pub fn http_proxy(json: &str) -> Result<Ingress, Invalid> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Spec {
        virtualhost: VirtualHost,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct VirtualHost {
        fqdn: String,
    }

    let SpecAndStatus::<Spec, IngressStatus> { spec, status } = parse(json)?;
    let (hosts, targets) = (texts([spec.virtualhost.fqdn]), Ingress::targets_in(status));
    Ok(Ingress { hosts, class: "contour".into(), targets })
}
