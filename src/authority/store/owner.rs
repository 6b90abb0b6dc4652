//! Who makes a claim.

use std::fmt;
use std::sync::Arc;

/// Who makes a claim. The order breaks ties between owners of one age.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Owner {
    /// Empty outside the cluster.
    pub namespace: String,
    /// Tells owners of one kind apart.
    pub name: String,
    /// What it is.
    pub kind: OwnerKind,
    /// The name of the source that feeds its claims; empty for the server's own.
    pub source: Arc<str>,
}

/// What an [`Owner`] is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum OwnerKind {
    /// What was written in one zone, through the API or by UPDATE.
    Written,
    /// A secondary zone's copy.
    Secondary,
    /// A Kubernetes object.
    Object(ObjectKind),
    /// The same from a file, beside a cluster that may hold its twin.
    Manifest(ObjectKind),
    /// The SOA, NS and name server address of a generated zone.
    GeneratedZone,
    /// A zone's key records, and its delegation from a signed zone.
    Dnssec,
    /// One name and type that a program has set.
    LibraryCall,
    /// A zone's master file.
    ZoneFile,
    /// A single record from the settings.
    Record,
    /// A hosts file.
    HostsFile,
    /// Whatever a program's own source says.
    Custom,
}

impl OwnerKind {
    /// Whether its claims are served outside the zones too.
    pub(super) fn overrides(self) -> bool {
        matches!(self, Self::Record | Self::Written)
    }

    /// Whether it gives single names, with no thought of the zone that they may lie in.
    pub(super) fn is_single_record(self) -> bool {
        matches!(self, Self::Record | Self::HostsFile)
    }
}

/// The kinds of Kubernetes object that zonelet reads. They are in alphabetical order, which breaks
/// ties, and so must be the same in all replicas.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr)]
#[allow(missing_docs, reason = "each is the kind of that name")]
pub enum ObjectKind {
    #[strum(serialize = "DNSEndpoint")]
    DnsEndpoint,
    #[strum(serialize = "DNSRecord")]
    DnsRecord,
    EndpointSlice,
    #[strum(serialize = "GRPCRoute")]
    GrpcRoute,
    Gateway,
    #[strum(serialize = "HTTPProxy")]
    HttpProxy,
    #[strum(serialize = "HTTPRoute")]
    HttpRoute,
    Ingress,
    IngressRoute,
    #[strum(serialize = "IngressRouteTCP")]
    IngressRouteTcp,
    #[strum(serialize = "IngressRouteUDP")]
    IngressRouteUdp,
    #[strum(serialize = "Istio Gateway")]
    IstioGateway,
    ListenerSet,
    Namespace,
    Node,
    Pod,
    Service,
    #[strum(serialize = "TCPRoute")]
    TcpRoute,
    #[strum(serialize = "TLSRoute")]
    TlsRoute,
    #[strum(serialize = "UDPRoute")]
    UdpRoute,
    VirtualService,
}

impl Owner {
    /// How the name of a source starts that is one of several clusters.
    pub const CLUSTER: &str = "cluster ";

    /// An owner that lives in no namespace, and that no source feeds.
    pub fn new(kind: OwnerKind, name: impl Into<String>) -> Self {
        Self { namespace: String::new(), name: name.into(), kind, source: Arc::default() }
    }

    /// The same owner, fed by this source.
    pub fn fed_by(self, source: &Arc<str>) -> Self {
        Self { source: source.clone(), ..self }
    }

    /// For people, with the `file:line` that it was read from.
    pub fn at(&self, location: Option<&str>) -> String {
        match location {
            Some(location) if self.kind == OwnerKind::ZoneFile => format!("zone file {location}"),
            Some(location) if self.kind == OwnerKind::HostsFile => format!("hosts file {location}"),
            Some(location) => format!("{self} ({location})"),
            None => self.to_string(),
        }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            OwnerKind::Written => f.write_str("API/UPDATE in"),
            OwnerKind::Secondary => f.write_str("secondary zone"),
            OwnerKind::Object(kind) => f.write_str(kind.into()),
            OwnerKind::Manifest(kind) => write!(f, "{} manifest", <&str>::from(kind)),
            OwnerKind::GeneratedZone => f.write_str("generated zone"),
            OwnerKind::Dnssec => f.write_str("DNSSEC for"),
            OwnerKind::LibraryCall => f.write_str("library call"),
            OwnerKind::ZoneFile => f.write_str("zone file"),
            OwnerKind::Record => f.write_str("record"),
            OwnerKind::HostsFile => f.write_str("hosts file"),
            OwnerKind::Custom => f.write_str(&self.source),
        }?;
        match self.namespace.as_str() {
            "" => write!(f, " {}", self.name),
            namespace => write!(f, " {namespace}/{}", self.name),
        }?;
        match self.kind {
            OwnerKind::Object(_) if self.source.starts_with(Self::CLUSTER) => {
                write!(f, " in {}", self.source)
            }
            _ => Ok(()),
        }
    }
}
