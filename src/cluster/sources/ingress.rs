//! Ingress: rule and TLS hosts lead to the addresses in the status.

use serde::Deserialize;

use super::Reading;
use super::annotations::{Annotation, HostSource};
use super::hosts::BalancerStatus;
use crate::cluster::object::{Halves, Metadata, Object, parse};

#[derive(Debug, Clone)]
pub(in crate::cluster) struct Ingress {
    hosts: Box<[Box<str>]>,
    class: Box<str>,
    targets: Box<[Box<str>]>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    ingress_class_name: String,
    rules: Vec<Rule>,
    tls: Vec<Tls>,
}

#[derive(Deserialize)]
struct Rule {
    host: Option<Box<str>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tls {
    hosts: Vec<Box<str>>,
}

impl Ingress {
    pub fn parse(json: &str, metadata: &Metadata) -> Result<Self, String> {
        let Halves::<Spec, BalancerStatus> { spec, status } = parse(json)?;
        let ruled = spec.rules.into_iter().filter_map(|rule| rule.host);
        let mut hosts: Vec<_> = ruled.chain(spec.tls.into_iter().flat_map(|t| t.hosts)).collect();
        hosts.sort();
        hosts.dedup();
        let annotated = metadata.annotations.get("kubernetes.io/ingress.class");
        let class = annotated.filter(|_| spec.ingress_class_name.is_empty());
        let class = class.unwrap_or(&spec.ingress_class_name).as_str().into();
        Ok(Self { hosts: hosts.into(), class, targets: status.targets() })
    }

    pub(super) fn read(&self, object: &Object, reading: &mut Reading<'_>) {
        let annotations = &object.annotations;
        let source = annotations.host_source(Annotation::IngressHostnameSource, reading);
        let in_spec = reading.hosts(&self.hosts);
        let annotated = reading.hosts(annotations.list(Annotation::Hostname));
        let (targets, ttl) =
            (reading.targets(annotations, &self.targets), annotations.ttl(reading));
        for host in in_spec.union(&annotated) {
            let counts = source.is_some_and(|source| match source {
                HostSource::Both => true,
                HostSource::Spec => in_spec.contains(host),
                HostSource::Annotation => annotated.contains(host),
            });
            if counts {
                reading.lead(host, &targets, ttl);
            } else {
                let why = "has this host, but its ingress-hostname-source annotation leaves it out";
                reading.note(host, why);
            }
        }
        annotations.respect_controller(reading);
        let classes = &reading.config.ingress_classes;
        if !classes.is_empty() && !classes.iter().any(|class| **class == *self.class) {
            let class = &self.class;
            reading
                .withhold(&format!("has this host, but --ingress-class lacks its class {class:?}"));
        }
    }
}
