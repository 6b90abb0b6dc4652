//! The zones, and the queries that are asked of them.

use zonelet::internals::name::Name;
use zonelet::internals::record_type::RecordType;
use zonelet::internals::wire::{flag, query_packet, set_dnssec_ok};

use super::servers::Kind;

pub const STORED_NAMES: u32 = 100_000;
pub const ZONE_HEAD: &str =
    "$TTL 60\n@ SOA ns hostmaster 1 3600 600 86400 60\n@ NS ns\nns A 127.0.0.1\n";
/// More than any server's packet cache can turn into hits within a run.
const QUERIES: usize = 400_000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Workload {
    Stored,
    Wildcard,
    Missing,
    Spelled,
    /// 200 outside names, again and again.
    Cached,
    /// Outside names whose TTL is 0, so that each query goes upstream.
    Uncached,
    /// Outside names that are kept, more than a cache holds.
    Filling,
    /// 1,000 stored names, again and again.
    Popular,
    /// The same with the DO bit.
    Signed,
    /// Spelled names with the DO bit, so that each needs a new signature.
    NewlySigned,
    /// Missing names with the DO bit.
    SignedMissing,
}

pub fn address(number: u32) -> std::net::Ipv4Addr {
    (0x0a00_0000 + number).into()
}

pub fn zone(names: u32) -> String {
    let mut text = format!(
        "$ORIGIN bench.test.\n{ZONE_HEAD}*.wild A 10.0.0.1\n*.long 3600 A 10.0.0.1\n*.brief 0 A 10.0.0.1\n"
    );
    text.extend((0..names).map(|number| format!("host{number} A {}\n", address(number))));
    text
}

/// The stored names and the wildcard of [`zone`], as an Ingress each.
pub fn ingresses() -> Vec<String> {
    let ingress = |(number, host): (u32, String)| {
        let object = serde_json::json!({
            "apiVersion": "networking.k8s.io/v1", "kind": "Ingress",
            "metadata": {"name": format!("app-{number}")},
            "spec": {"rules": [{"host": format!("{host}.bench.test")}]},
            "status": {"loadBalancer": {"ingress": [{"ip": address(number)}]}},
        });
        object.to_string()
    };
    let hosts = (0..STORED_NAMES).map(|number| format!("host{number}")).chain(["*.wild".into()]);
    (0..).zip(hosts).map(ingress).collect()
}

pub fn query(name: &str) -> Vec<u8> {
    query_packet(0, flag::RD, name.parse::<Name>().unwrap().wire(), RecordType::A)
}

impl Workload {
    pub const ALL: [Self; 4] = [Self::Stored, Self::Wildcard, Self::Missing, Self::Spelled];

    pub fn label(self) -> &'static str {
        match self {
            Self::Stored => "stored name",
            Self::Wildcard => "wildcard",
            Self::Missing => "NXDOMAIN",
            Self::Spelled => "spelled name",
            Self::Cached => "hit",
            Self::Uncached => "miss",
            Self::Filling => "miss that is kept",
            Self::Popular => "without DO",
            Self::Signed => "signed, repeated",
            Self::NewlySigned => "signed, fresh",
            Self::SignedMissing => "signed, missing",
        }
    }

    fn is_signed(self) -> bool {
        matches!(self, Self::Signed | Self::NewlySigned | Self::SignedMissing)
    }

    /// The response code and the number of answers.
    pub fn expected(self, server: Kind) -> (u8, u8) {
        match (self, server) {
            // Knot's on-line signing says that every name exists.
            (_, Kind::Reflector) | (Self::SignedMissing, Kind::Signing(Kind::Knot)) => (0, 0),
            (Self::Missing | Self::SignedMissing, _) => (3, 0),
            _ => (0, 1 + u8::from(self.is_signed())),
        }
    }

    pub fn queries(self) -> Vec<Vec<u8>> {
        let mut random = fastrand::Rng::with_seed(self as u64);
        let one = |_| {
            let label: String = (0..random.usize(4..16)).map(|_| random.lowercase()).collect();
            let mut packet = query(&match self {
                Self::Stored => format!("host{}.bench.test", random.u32(..STORED_NAMES)),
                Self::Wildcard => format!("{label}.wild.bench.test"),
                Self::Missing | Self::SignedMissing => format!("no-{label}.bench.test"),
                Self::Cached => format!("host{}.long.bench.test", random.u32(..200)),
                Self::Uncached => format!("{label}.brief.bench.test"),
                Self::Filling => format!("{label}.long.bench.test"),
                Self::Popular | Self::Signed => format!("host{}.bench.test", random.u32(..1000)),
                // The one form that Knot and PowerDNS read too.
                Self::Spelled | Self::NewlySigned => {
                    let dashed = address(random.u32(..1 << 24)).to_string().replace('.', "-");
                    format!("ip-{dashed}.spell.test")
                }
            });
            set_dnssec_ok(&mut packet, self.is_signed());
            packet
        };
        (0..QUERIES).map(one).collect()
    }
}
