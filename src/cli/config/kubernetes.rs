//! The `[kubernetes]` section of the config, and its flags.

use std::net::IpAddr;
use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use serde::{Deserialize, Deserializer};

use super::values::Choice;
use crate::sources::kubernetes::{
    Class, Config, IpMode, Label, Manifests, Selector, SourceKind, StandIn,
};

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

/// The section, or the flags that lie over it. What is `None` keeps its default.
#[derive(Debug, Clone, Default, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[group(skip)]
#[command(next_help_heading = "Kubernetes")]
pub struct Section {
    /// Watch the cluster of KUBECONFIG, else ~/.kube/config, else the pod's service account
    #[arg(long = "kubernetes", env = "ZONELET_KUBERNETES")]
    #[arg(value_name = "BOOL", hide_possible_values = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = BoolishValueParser::new())]
    enabled: Option<bool>,

    /// The kubeconfig context; repeat it for several clusters [default: the current one]
    #[arg(long = "context", env = "ZONELET_CONTEXT", value_name = "NAME", value_delimiter = ',')]
    #[serde(rename = "context", deserialize_with = "one_or_more")]
    pub contexts: Option<Vec<String>>,

    /// Also serve the cluster of this kubeconfig, or of each one in this folder
    #[arg(long = "extra-kubeconfig", env = "ZONELET_EXTRA_KUBECONFIG")]
    #[arg(value_name = "PATH", value_delimiter = ',')]
    pub extra_kubeconfigs: Option<Vec<PathBuf>>,

    /// Whether to write to the cluster; auto does in a pod, or if the cluster is local [default: auto]
    #[arg(long, env = "ZONELET_WRITE", value_name = "WHEN", ignore_case = true)]
    write: Option<Choice<Write>>,

    /// Serve the objects in a YAML or JSON file, or a folder of them
    #[arg(long, env = "ZONELET_MANIFESTS", value_name = "PATH", value_delimiter = ',')]
    manifests: Option<Vec<PathBuf>>,

    /// Take names only from this kind [default: all]
    #[arg(long = "source", env = "ZONELET_SOURCE", value_name = "KIND", value_delimiter = ',')]
    #[arg(ignore_case = true)]
    sources: Option<Vec<Choice<SourceKind>>>,

    /// Read only this namespace [default: all]
    #[arg(long = "namespace", env = "ZONELET_NAMESPACE")]
    #[arg(value_name = "NAME", value_delimiter = ',')]
    namespaces: Option<Vec<Label>>,

    /// Take names only from objects with these labels, written as for kubectl
    #[arg(long, env = "ZONELET_SELECTOR", value_name = "SELECTOR")]
    selector: Option<Selector>,

    /// Serve only Ingresses of this class [default: all]
    #[arg(long = "ingress-class", env = "ZONELET_INGRESS_CLASS")]
    #[arg(value_name = "CLASS", value_delimiter = ',')]
    ingress_classes: Option<Vec<String>>,

    /// A DNSRecord spec.type that this provider owns [default: zonelet, powerdns]
    #[arg(long = "dnsrecord-type", env = "ZONELET_DNSRECORD_TYPE")]
    #[arg(value_name = "TYPE", value_delimiter = ',')]
    dnsrecord_types: Option<Vec<Label>>,

    /// A DNSRecord class whose status to write; all are served [default: all]
    #[arg(long = "dnsrecord-class", env = "ZONELET_DNSRECORD_CLASS")]
    #[arg(value_name = "CLASS", value_delimiter = ',')]
    #[arg(ignore_case = true)]
    dnsrecord_classes: Option<Vec<Choice<Class>>>,

    #[arg(skip)]
    mirror: Option<bool>,

    /// The spec.type of mirrors [default: the first --dnsrecord-type]
    #[arg(long, env = "ZONELET_MIRROR_TYPE", value_name = "TYPE")]
    mirror_type: Option<Label>,

    /// Serve this for hosts whose object has no address yet: an IP, node, ingress-controller,
    /// service/NAMESPACE/NAME, or reachable for whichever takes connections from this machine
    #[arg(long = "fallback-address", env = "ZONELET_FALLBACK_ADDRESS")]
    #[arg(value_name = "ADDR", value_delimiter = ',')]
    fallback_addresses: Option<Vec<StandIn>>,

    /// The same, for objects' hosts that would get a loopback address
    #[arg(long = "localhost-address", env = "ZONELET_LOCALHOST_ADDRESS")]
    #[arg(value_name = "ADDR", value_delimiter = ',')]
    localhost_addresses: Option<Vec<StandIn>>,

    /// Write this into the status of pending LoadBalancer Services
    #[arg(long = "load-balancer-address", env = "ZONELET_LOAD_BALANCER_ADDRESS")]
    #[arg(value_name = "IP", value_delimiter = ',')]
    load_balancer_addresses: Option<Vec<IpAddr>>,

    /// Give the load balancer address only to Services with these labels
    #[arg(long, env = "ZONELET_LOAD_BALANCER_SELECTOR", value_name = "SELECTOR")]
    load_balancer_selector: Option<Selector>,

    /// Whether kube-proxy captures the load balancer address (vip) or not [default: vip]
    #[arg(long, env = "ZONELET_LOAD_BALANCER_IP_MODE", value_name = "MODE", ignore_case = true)]
    load_balancer_ip_mode: Option<Choice<IpMode>>,

    /// In a pod, the Service that leads to it; its address is then that of ns.<zone>
    #[arg(long, env = "ZONELET_SERVICE", value_name = "NAME")]
    service: Option<Label>,

    /// Keep a block that sends the zones to that Service in this ConfigMap of kube-system: the one
    /// with the Corefile, or coredns-custom
    #[arg(long, env = "ZONELET_COREDNS", value_name = "CONFIGMAP")]
    coredns: Option<Label>,

    /// The namespace of an install whose written records this server shares, even with --write off.
    #[arg(skip)]
    #[serde(skip)]
    pub records_namespace: Option<String>,
}

fn one_or_more<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Vec<String>>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a name, or a list of names")]
    enum Names {
        One(String),
        More(Vec<String>),
    }
    Ok(Some(match Names::deserialize(deserializer)? {
        Names::One(name) => vec![name],
        Names::More(names) => names,
    }))
}

impl Section {
    /// Takes from `file` what is not set here.
    pub fn or(self, file: Self) -> Self {
        Self {
            enabled: self.enabled.or(file.enabled),
            contexts: self.contexts.or(file.contexts),
            extra_kubeconfigs: self.extra_kubeconfigs.or(file.extra_kubeconfigs),
            write: self.write.or(file.write),
            manifests: self.manifests.or(file.manifests),
            sources: self.sources.or(file.sources),
            namespaces: self.namespaces.or(file.namespaces),
            selector: self.selector.or(file.selector),
            ingress_classes: self.ingress_classes.or(file.ingress_classes),
            dnsrecord_types: self.dnsrecord_types.or(file.dnsrecord_types),
            dnsrecord_classes: self.dnsrecord_classes.or(file.dnsrecord_classes),
            mirror: self.mirror.or(file.mirror),
            mirror_type: self.mirror_type.or(file.mirror_type),
            fallback_addresses: self.fallback_addresses.or(file.fallback_addresses),
            localhost_addresses: self.localhost_addresses.or(file.localhost_addresses),
            load_balancer_addresses: self.load_balancer_addresses.or(file.load_balancer_addresses),
            load_balancer_selector: self.load_balancer_selector.or(file.load_balancer_selector),
            load_balancer_ip_mode: self.load_balancer_ip_mode.or(file.load_balancer_ip_mode),
            service: self.service.or(file.service),
            coredns: self.coredns.or(file.coredns),
            records_namespace: self.records_namespace,
        }
    }

    /// The cluster of this context, with the right to write to it.
    pub fn of_context(context: &str) -> Self {
        Self {
            contexts: Some(vec![context.into()]),
            write: Some(Choice(Write::On)),
            ..Self::default()
        }
    }

    /// The kubelet gives each pod the addresses of the Services in its namespace.
    pub fn service_address(&self) -> Option<IpAddr> {
        let name = self.service.as_ref()?.as_str().to_uppercase().replace('-', "_");
        std::env::var(format!("{name}_SERVICE_HOST")).ok()?.parse().ok()
    }

    pub fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.manifests.iter_mut().chain(&mut self.extra_kubeconfigs).flatten()
    }

    pub fn watches_cluster(&self) -> bool {
        self.enabled == Some(true)
    }

    pub fn write(&self) -> Write {
        self.write.unwrap_or_default().0
    }

    pub fn config(&self) -> Config {
        fn chosen<T>(choices: Vec<Choice<T>>) -> Vec<T> {
            choices.into_iter().map(|choice| choice.0).collect()
        }
        let (this, default) = (self.clone(), Config::default());
        Config {
            sources: this.sources.map_or(default.sources, chosen),
            namespaces: this.namespaces.unwrap_or(default.namespaces),
            selector: this.selector.unwrap_or(default.selector),
            ingress_classes: this.ingress_classes.unwrap_or(default.ingress_classes),
            dnsrecord_types: this.dnsrecord_types.unwrap_or(default.dnsrecord_types),
            dnsrecord_classes: this.dnsrecord_classes.map_or(default.dnsrecord_classes, chosen),
            mirror: this.mirror.unwrap_or(default.mirror),
            mirror_type: this.mirror_type,
            fallback_addresses: this.fallback_addresses.unwrap_or(default.fallback_addresses),
            localhost_addresses: this.localhost_addresses.unwrap_or(default.localhost_addresses),
            load_balancer_addresses: this
                .load_balancer_addresses
                .unwrap_or(default.load_balancer_addresses),
            load_balancer_selector: this
                .load_balancer_selector
                .unwrap_or(default.load_balancer_selector),
            load_balancer_ip_mode: this
                .load_balancer_ip_mode
                .map_or(default.load_balancer_ip_mode, |it| it.0),
            coredns: this.coredns,
            service_address: self.service_address(),
        }
    }

    /// The source for `--manifests`, if there are any.
    pub fn manifests(&self) -> Option<Manifests> {
        let paths = self.manifests.as_ref().filter(|paths| !paths.is_empty())?;
        let mut manifests = Manifests::new(paths).config(self.config());
        manifests.is_beside_cluster = self.watches_cluster();
        Some(manifests)
    }

    /// The settings that are valid, but have no effect.
    pub fn warnings(&self) -> impl Iterator<Item = &'static str> {
        let is_read = self.watches_cluster();
        let config = self.config();
        let misses_service = config.followed_namespaces().any(|it| !config.reads(it));
        let balances = !config.load_balancer_addresses.is_empty();
        let has_contexts = self.contexts.iter().flatten().next().is_some();
        let has_extras = self.extra_kubeconfigs.iter().flatten().next().is_some();
        let all = [
            (
                misses_service,
                "service/NAMESPACE/NAME gives no address unless --namespace lists its namespace",
            ),
            (has_contexts && !is_read, "--context has no effect without --kubernetes"),
            (has_extras && !is_read, "--extra-kubeconfig has no effect without --kubernetes"),
            (balances && !is_read, "--load-balancer-address has no effect without --kubernetes"),
            (
                balances && is_read && self.write() == Write::Off,
                "--load-balancer-address has no effect with --write off",
            ),
        ];
        all.into_iter().filter_map(|(applies, text)| applies.then_some(text))
    }
}
