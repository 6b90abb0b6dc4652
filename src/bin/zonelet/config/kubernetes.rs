//! The `[kubernetes]` section.

use std::net::IpAddr;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer};

use smart_default::SmartDefault;
use zonelet::Manifests;
use zonelet::kubernetes::{Class, Config, Domain, IpMode, Label, Selector, SourceKind, StandIn};

use super::file::beside_config;
use super::values::Choice;

/// Whether to write to the cluster.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, strum::VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Write {
    #[default]
    Auto,
    On,
    Off,
}

#[derive(Debug, Clone, SmartDefault, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[group(skip)]
#[command(next_help_heading = "Kubernetes")]
pub struct Section {
    /// Watch the cluster of KUBECONFIG, else ~/.kube/config, else the pod's service account
    #[arg(long = "kubernetes")]
    pub enabled: bool,
    /// The kubeconfig context; repeat it for several clusters [default: the current one]
    #[arg(long = "context", value_name = "NAME")]
    #[serde(rename = "context", deserialize_with = "one_or_more")]
    pub contexts: Vec<String>,
    /// Also serve the cluster of this kubeconfig, or of each one in this folder
    #[arg(long = "extra-kubeconfig", value_name = "PATH")]
    #[serde(deserialize_with = "beside_config")]
    pub extra_kubeconfigs: Vec<PathBuf>,
    /// Whether to write to the cluster; auto does in a pod, or if the cluster is local [default: auto]
    #[arg(long, value_name = "WHEN", ignore_case = true)]
    pub write: Choice<Write>,
    /// Serve the objects in a YAML or JSON file, or a folder of them
    #[arg(long, value_name = "PATH")]
    #[serde(deserialize_with = "beside_config")]
    manifests: Vec<PathBuf>,
    /// Take names only from this kind [default: all]
    #[arg(long = "source", value_name = "KIND", ignore_case = true)]
    #[default(Config::default().sources.into_iter().map(Choice).collect())]
    sources: Vec<Choice<SourceKind>>,
    /// Read only this namespace [default: all]
    #[arg(long = "namespace", value_name = "NAME")]
    namespaces: Vec<Label>,
    /// Take names only from objects with these labels, written as for kubectl
    #[arg(long, value_name = "SELECTOR")]
    selector: Selector,
    /// Serve only Ingresses of this class [default: all]
    #[arg(long = "ingress-class", value_name = "CLASS")]
    ingress_classes: Vec<String>,
    /// A DNSRecord spec.type that this provider owns, even if another has served it [default: zonelet,
    /// and powerdns unless another provider has]
    #[arg(long = "dnsrecord-type", value_name = "TYPE")]
    dnsrecord_types: Option<Vec<Label>>,
    /// A DNSRecord class whose status to write; all are served [default: all]
    #[arg(long = "dnsrecord-class", value_name = "CLASS", ignore_case = true)]
    #[default(Config::default().dnsrecord_classes.into_iter().map(Choice).collect())]
    dnsrecord_classes: Vec<Choice<Class>>,
    #[arg(skip)]
    #[default(Config::default().mirror)]
    mirror: bool,
    /// The spec.type of the DNSRecords that zonelet makes for Ingress hosts [default: the first --dnsrecord-type]
    #[arg(long, value_name = "TYPE")]
    mirror_type: Option<Label>,
    /// Serve this for hosts whose object has no address yet: an IP, node, ingress-controller,
    /// service/NAMESPACE/NAME, or reachable for whichever takes connections from this machine
    #[arg(long = "fallback-address", value_name = "ADDR")]
    fallback_addresses: Vec<StandIn>,
    /// The same, for objects' hosts that would get a loopback address
    #[arg(long = "localhost-address", value_name = "ADDR")]
    localhost_addresses: Vec<StandIn>,
    /// Write this into the status of pending LoadBalancer Services
    #[arg(long = "load-balancer-address", value_name = "IP")]
    load_balancer_addresses: Vec<IpAddr>,
    /// Give the load balancer address only to Services with these labels
    #[arg(long, value_name = "SELECTOR")]
    load_balancer_selector: Selector,
    /// Whether kube-proxy captures the load balancer address (vip) or not [default: vip]
    #[arg(long, value_name = "MODE", ignore_case = true)]
    #[default(Choice(Config::default().load_balancer_ip_mode))]
    load_balancer_ip_mode: Choice<IpMode>,
    /// Serve Services and pods in this domain, as the cluster's DNS does
    #[arg(long, value_name = "DOMAIN")]
    cluster_domain: Option<Domain>,
    /// In a pod, the Service that leads to it; its address is then that of ns.<zone>
    #[arg(long, value_name = "NAME")]
    service: Option<Label>,
    /// Keep a block that sends the zones to that Service in this ConfigMap of kube-system: the one
    /// with the Corefile, or coredns-custom
    #[arg(long, value_name = "CONFIGMAP")]
    coredns: Option<Label>,
}

fn one_or_more<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a name, or a list of names")]
    enum Names {
        One(String),
        More(Vec<String>),
    }
    Ok(match Names::deserialize(deserializer)? {
        Names::One(name) => vec![name],
        Names::More(names) => names,
    })
}

impl Section {
    /// For the cluster of this context, with the right to write to it.
    pub fn in_context(self, context: &str) -> Self {
        Self { contexts: vec![context.into()], write: Choice(Write::On), ..self }
    }

    /// The kubelet gives each pod the addresses of the Services in its namespace.
    pub fn service_address(&self) -> Option<IpAddr> {
        let name = self.service.as_ref()?.as_str().to_uppercase().replace('-', "_");
        std::env::var(format!("{name}_SERVICE_HOST")).ok()?.parse().ok()
    }

    /// The chart gives a server both only under `clusterDns`.
    pub fn is_cluster_dns(&self) -> bool {
        self.cluster_domain.is_some() && self.service.is_some()
    }

    pub fn config(&self) -> Config {
        let (this, mut config) = (self.clone(), Config::default());
        config.sources = this.sources.iter().map(|choice| choice.0).collect();
        config.namespaces = this.namespaces;
        config.selector = this.selector;
        config.ingress_classes = this.ingress_classes;
        config.take_over_dnsrecords = this.dnsrecord_types.is_some();
        config.dnsrecord_types = this.dnsrecord_types.unwrap_or(config.dnsrecord_types);
        config.dnsrecord_classes = this.dnsrecord_classes.iter().map(|choice| choice.0).collect();
        config.mirror = this.mirror;
        config.mirror_type = this.mirror_type;
        config.fallback_addresses = this.fallback_addresses;
        config.localhost_addresses = this.localhost_addresses;
        config.load_balancer_addresses = this.load_balancer_addresses;
        config.load_balancer_selector = this.load_balancer_selector;
        config.load_balancer_ip_mode = this.load_balancer_ip_mode.0;
        config.cluster_domain = this.cluster_domain;
        config.coredns = this.coredns;
        config.service_address = self.service_address();
        config
    }

    /// The source for `--manifests`, if there are any.
    pub fn manifests(&self) -> Option<Manifests> {
        let mut config = self.config();
        config.cluster_domain.take_if(|_| self.enabled);
        let mut manifests = Manifests::new(&self.manifests).config(config);
        manifests.is_beside_cluster = self.enabled;
        (!self.manifests.is_empty()).then_some(manifests)
    }

    /// The settings that are valid, but have no effect.
    pub fn warnings(&self) -> impl Iterator<Item = &'static str> {
        let is_read = self.enabled;
        let config = self.config();
        let misses_service = config.followed_namespaces().any(|it| !config.reads(it));
        let balances = !config.load_balancer_addresses.is_empty();
        let has_contexts = !self.contexts.is_empty();
        let has_extras = !self.extra_kubeconfigs.is_empty();
        let all = [
            (
                misses_service,
                "service/NAMESPACE/NAME gives no address unless --namespace lists its namespace",
            ),
            (
                config.cluster_domain.is_some() && !is_read && self.manifests.is_empty(),
                "--cluster-domain has no effect without --kubernetes",
            ),
            (has_contexts && !is_read, "--context has no effect without --kubernetes"),
            (has_extras && !is_read, "--extra-kubeconfig has no effect without --kubernetes"),
            (balances && !is_read, "--load-balancer-address has no effect without --kubernetes"),
            (
                balances && is_read && self.write.0 == Write::Off,
                "--load-balancer-address has no effect with --write off",
            ),
        ];
        all.into_iter().filter_map(|(applies, text)| applies.then_some(text))
    }
}
