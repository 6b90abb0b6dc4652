//! An Ingress: its hosts, class and addresses.

use std::collections::BTreeSet;

use k8s_openapi::api::networking::v1::{IngressSpec, IngressStatus};
use kube::ResourceExt;

use super::RawObject;
use super::json::{SpecAndStatus, parse_used, texts};
use crate::invalid::Invalid;

const USED: &str =
    "spec ingressClassName rules host tls hosts status loadBalancer ingress ip hostname";

#[derive(Debug, Clone)]
pub struct Ingress {
    pub hosts: Box<[Box<str>]>,
    pub class: Box<str>,
    pub targets: Box<[Box<str>]>,
}

impl Ingress {
    pub fn parse(raw: &RawObject) -> Result<Self, Invalid> {
        let SpecAndStatus::<IngressSpec, IngressStatus> { spec, status } =
            parse_used(&raw.json, USED)?;
        let ruled = spec.rules.into_iter().flatten().filter_map(|rule| rule.host);
        let secured = spec.tls.into_iter().flatten().filter_map(|tls| tls.hosts).flatten();
        let annotated = raw.annotations().get("kubernetes.io/ingress.class").cloned();
        let class = spec.ingress_class_name.filter(|class| !class.is_empty()).or(annotated);
        Ok(Self {
            hosts: texts(BTreeSet::from_iter(ruled.chain(secured))),
            class: class.unwrap_or_default().into(),
            targets: Self::targets_in(status),
        })
    }

    pub(super) fn targets_in(status: IngressStatus) -> Box<[Box<str>]> {
        let entries = status.load_balancer.and_then(|it| it.ingress).into_iter().flatten();
        texts(entries.flat_map(|entry| [entry.ip, entry.hostname]).flatten())
    }
}
