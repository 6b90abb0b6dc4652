//! external-dns's annotations, under either prefix, and k8s_gateway's.

use kube::ResourceExt;
use strum::VariantArray;

use super::RawObject;
use crate::sources::kubernetes::kind::Kind;
use crate::sources::kubernetes::warning::{MAX_PER_OBJECT, Reason, Warning};

/// The newer prefix comes first, and wins key by key.
const PREFIXES: [&str; 2] = ["external-dns.kubernetes.io/", "external-dns.alpha.kubernetes.io/"];
/// How the keys start that external-dns hands to a provider, and so are not meant for zonelet.
const PROVIDERS: [&str; 10] = [
    "alias",
    "aws-",
    "azure-",
    "cloudflare-",
    "coredns-",
    "ibmcloud-",
    "oci-",
    "scw-",
    "set-identifier",
    "webhook-",
];

/// The text form is the key, less any of [`PREFIXES`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Annotation {
    Hostname,
    InternalHostname,
    Target,
    Ttl,
    Controller,
    IngressHostnameSource,
    GatewayHostnameSource,
    Access,
    EndpointsType,
    Ingress,
    #[strum(serialize = "coredns.io/hostname")]
    CoreDnsHostname,
}

impl Annotation {
    /// The annotation with this whole key, and the place of its prefix.
    fn of_key(key: &str) -> Option<(usize, Self)> {
        let mut prefixes = PREFIXES.iter().enumerate();
        let prefixed =
            prefixes.find_map(|(at, it)| Some((at, key.strip_prefix(it)?.parse().ok()?)));
        prefixed.or_else(|| {
            (key.parse() == Ok(Self::CoreDnsHostname)).then_some((0, Self::CoreDnsHostname))
        })
    }

    /// Where it belongs, unless that is on this kind.
    fn place_instead_of(self, kind: Option<Kind>) -> Option<&'static str> {
        use Kind::*;
        let is_route = kind.is_some_and(Kind::is_route);
        let has_hosts = kind.is_some_and(|kind| {
            !matches!(
                kind,
                EndpointSlice | Namespace | Node | Pod | ListenerSet | DnsRecord | DnsEndpoint
            )
        });
        let (fits, place) = match self {
            Self::Target if is_route => (false, "the route's Gateway"),
            Self::Target => {
                (has_hosts || kind == Some(ListenerSet), "an Ingress, Service or Gateway")
            }
            Self::Hostname | Self::Ttl | Self::Controller => {
                (has_hosts, "an Ingress, Service, Gateway or route")
            }
            Self::Ingress => (kind == Some(IstioGateway), "an Istio Gateway"),
            Self::IngressHostnameSource => (kind == Some(Ingress), "an Ingress"),
            Self::GatewayHostnameSource => (is_route, "a route"),
            Self::InternalHostname | Self::Access | Self::EndpointsType | Self::CoreDnsHostname => {
                (kind == Some(Service), "a Service")
            }
        };
        (!fits).then_some(place)
    }
}

#[derive(Debug, Clone)]
pub struct Annotations {
    /// Those that count for the object's kind, by precedence.
    known: Box<[(Annotation, Box<str>)]>,
    /// Those that seem meant for zonelet, and do not count.
    pub ignored: Box<[Warning]>,
}

impl Annotations {
    /// `kind` is `None` for one that zonelet does not read.
    pub fn pick(kind: Option<Kind>, raw: &RawObject) -> Self {
        let (mut known, mut ignored) = (Vec::new(), Vec::new());
        for (key, value) in raw.annotations() {
            let fix = match Annotation::of_key(key) {
                Some((precedence, which)) => which
                    .place_instead_of(kind)
                    .map(|place| format!("it belongs on {place}"))
                    .or_else(|| {
                        known.push((precedence, (which, value.trim().into())));
                        None
                    }),
                None => correction(key, value),
            };
            ignored.extend(fix.map(|fix| format!("the annotation {key} is ignored: {fix}")));
        }
        for key in raw.labels().keys().filter(|key| Annotation::of_key(key).is_some()) {
            ignored.push(format!("the label {key} is ignored: make it an annotation"));
        }
        // They must leave room for what keeps a name from being served.
        ignored.truncate(MAX_PER_OBJECT / 2);
        known.sort_by_key(|(precedence, _)| *precedence);
        Self {
            known: known.into_iter().map(|(_, entry)| entry).collect(),
            ignored: ignored.iter().map(|why| Warning::new(Reason::Ignored, why)).collect(),
        }
    }

    pub fn get(&self, which: Annotation) -> Option<&str> {
        self.known.iter().find(|(known, _)| *known == which).map(|(_, value)| &**value)
    }

    /// The items of a list with commas, spaces or line breaks.
    pub fn list(&self, which: Annotation) -> impl Iterator<Item = &str> {
        let items =
            self.get(which).unwrap_or_default().split(|c: char| c == ',' || c.is_whitespace());
        items.filter(|item| !item.is_empty())
    }

    pub fn has_any(&self, which: Annotation) -> bool {
        self.list(which).next().is_some()
    }

    /// Whether the object is meant for another DNS controller.
    pub fn is_for_another(&self) -> bool {
        self.get(Annotation::Controller).is_some_and(|name| name != "dns-controller")
    }
}

/// The fix for an unknown key, if it is meant for zonelet.
fn correction(key: &str, value: &str) -> Option<String> {
    let lower = key.to_lowercase();
    // Other prefixes are how a second external-dns is addressed, and most keys are neither's.
    if !lower.starts_with("ext") && !lower.starts_with("core") {
        return None;
    }
    let is_near =
        |a: &str, b: &str| a.len().abs_diff(b.len()) <= 2 && strsim::osa_distance(a, b) <= 2;
    if is_near(&lower, &Annotation::CoreDnsHostname.to_string()) {
        return Some(format!("write {}", Annotation::CoreDnsHostname));
    }
    let (prefix, name) = lower.split_at(lower.find('/')? + 1);
    let spelled_out = prefix.replace("k8s", "kubernetes").replace("beta", "alpha");
    let prefix = PREFIXES.into_iter().find(|ours| is_near(ours, &spelled_out))?;
    let mut names = Annotation::VARIANTS.iter().map(Annotation::to_string);
    match names.find(|known| is_near(known, name)) {
        Some(known) => Some(format!("write {prefix}{known}")),
        None if PROVIDERS.iter().any(|provider| name.starts_with(provider)) => None,
        // An empty value turns external-dns's PTR records off.
        None if name == "record-type" => (!value.trim().is_empty())
            .then(|| "zonelet makes no PTR records for hosts; declare them in a DNSEndpoint".into()),
        None => Some("zonelet reads no such key; remove it, or see the Kubernetes manual for those that it reads".into()),
    }
}
