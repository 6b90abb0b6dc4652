//! The settings of `serve`, declared once. A field is a key of the TOML file and, unless clap skips
//! it, a flag and a `ZONELET_*` variable too. `config/zonelet.toml` explains each key.

mod builder;
mod dynamic;
mod file;
mod flags;
#[cfg(feature = "kubernetes")]
pub mod kubernetes;
mod values;
mod zones;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use smart_default::SmartDefault;
use zonelet::support::{Name, Problem, Severity, Subject, ZoneFile, default_zones, wildcard_among};

pub use zonelet::support::Address;
pub use zonelet::support::Network;

pub use self::builder::helm_release;
pub use self::dynamic::Places;
use self::file::beside_config;
pub use self::flags::{Flags, Loaded};
pub use self::values::{Choice, Http, Time};
use self::values::{Record, UpstreamList};
use self::zones::ZoneTable;

pub const DEFAULT_DNS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 1053);
pub const DEFAULT_HTTP: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 8053);
const MAX_WORKERS: usize = 256;
const MAX_SPIN: Duration = Duration::from_millis(10);
/// It must fit beside any question in a reply of 512 bytes.
const MAX_IDENTITY: usize = 128;

#[derive(Debug, Clone, SmartDefault, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[group(skip)]
pub struct Config {
    /// A zone to serve, for the names of clusters and clients. It gets a SOA and an NS record
    #[arg(long = "zone", value_name = "ZONE", help_heading = "Names")]
    pub zones: Vec<Name>,
    /// A record, in or outside the zones, such as '*.test 127.0.0.1'. A and AAAA may be left out
    #[arg(long = "record", value_name = "NAME [TYPE] VALUE", help_heading = "Names")]
    #[arg(value_delimiter = '\n')]
    records: Vec<Record>,
    /// A master file, or a folder of *.zone files
    #[arg(long = "zone-file", value_name = "[ORIGIN=]PATH", help_heading = "Names")]
    #[serde(deserialize_with = "beside_config")]
    pub zone_files: Vec<ZoneFile>,
    /// Serve the names of a file like /etc/hosts, or of a folder of them, and their PTR records
    #[arg(long = "hosts-file", value_name = "PATH", help_heading = "Names")]
    #[serde(deserialize_with = "beside_config")]
    hosts_files: Vec<PathBuf>,
    /// A zone whose names hold their own address, as app.10.0.0.1.nip.io does [default: nip.io, sslip.io]
    #[arg(long, value_name = "ZONE", help_heading = "Names")]
    #[default(default_zones())]
    pub synthesize: Vec<Name>,
    /// Sign this zone's answers with DNSSEC. Its key is stored with the records that clients write
    #[arg(long, value_name = "ZONE", help_heading = "Names")]
    sign: Vec<Name>,
    /// What wins when a name holds one address and its object's status another [default: name]
    #[arg(long, ignore_case = true, help_heading = "Names")]
    pub prefer: Choice<Prefer>,
    /// The address of ns.ZONE [default: the listen addresses]
    #[arg(long = "ns-address", value_name = "IP", help_heading = "Names")]
    pub ns_addresses: Vec<IpAddr>,
    #[arg(skip)]
    rotate: bool,
    #[arg(skip)]
    #[serde(rename = "zone")]
    zone_tables: Vec<toml::Spanned<ZoneTable>>,

    /// An address for UDP and TCP [default: 127.0.0.1:1053]
    #[arg(long, value_name = "ADDR", help_heading = "Addresses")]
    #[default(vec![Address(DEFAULT_DNS)])]
    pub listen: Vec<Address<53>>,
    /// The address for probes, metrics, the status page and the APIs, or "off" [default: 127.0.0.1:8053]
    #[arg(long, value_name = "ADDR", help_heading = "Addresses")]
    #[default(Http(Some(DEFAULT_HTTP)))]
    pub http: Http,
    /// Once ready, write the addresses to this file, as JSON
    #[arg(long, value_name = "FILE", help_heading = "Addresses")]
    #[serde(deserialize_with = "beside_config")]
    pub ready_file: Option<PathBuf>,
    #[cfg(feature = "tls")]
    #[arg(skip)]
    pub tls: Tls,

    /// An upstream for all other names, or for one zone or network: ADDR, tcp://ADDR, tls://ADDR#NAME or "system"
    // A value is split later, so that what one list holds can be told from repeated flags.
    #[arg(long, value_name = "[ZONE=]ADDR", value_delimiter = '\n', help_heading = "Forwarding")]
    forward: Vec<UpstreamList>,
    /// Where the servers of "system" are read from [default: /etc/resolv.conf]
    #[arg(long, value_name = "FILE", help_heading = "Forwarding")]
    #[serde(deserialize_with = "beside_config")]
    resolv_file: Option<PathBuf>,
    /// MiB for the cache of upstreams' answers; 0 turns it off [default: 16]
    #[arg(long, value_name = "MIB", help_heading = "Forwarding")]
    #[default(16)]
    cache_size: u16,
    #[arg(skip)]
    forward_for: Option<Vec<Network>>,

    #[cfg(feature = "kubernetes")]
    #[command(flatten)]
    pub kubernetes: kubernetes::Section,
    #[command(flatten)]
    pub dynamic: dynamic::Section,
    #[command(flatten)]
    pub log: Log,
    #[command(flatten)]
    admin: Admin,
    /// Let holders of the API key make queries fail, for tests
    #[arg(long, help_heading = "Logs and tests")]
    faults: bool,

    /// UDP threads for each address [default: the usable CPUs, at most 4]
    #[arg(long, value_name = "N", help_heading = "Tuning")]
    #[default(std::thread::available_parallelism().map_or(1, usize::from).min(4))]
    workers: usize,
    /// How long a UDP thread polls before it sleeps: lower latency for more CPU [default: 0s]
    #[arg(long, value_name = "TIME", help_heading = "Tuning")]
    spin: Time,
    /// UDP replies a second for each /24 or /56, but for clients with a cookie; 0 is no limit [default: 0]
    #[arg(long, value_name = "N", help_heading = "Tuning")]
    rate_limit: u32,
    /// Share the ports with another zonelet of this user, so that it can be replaced without a gap
    #[arg(long, help_heading = "Tuning")]
    reuse_port: bool,
    /// How long to keep answering, unready, after SIGTERM [default: 0s]
    #[arg(long, value_name = "TIME", help_heading = "Tuning")]
    pub drain: Time,
    #[arg(skip)]
    cookies: bool,
    #[arg(skip)]
    #[serde(deserialize_with = "beside_config")]
    cookie_secret_file: Option<PathBuf>,
    #[arg(skip)]
    identity: String,
    #[arg(skip)]
    #[default(concat!("zonelet ", env!("CARGO_PKG_VERSION")).into())]
    version: String,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[group(skip)]
#[command(next_help_heading = "Logs and tests")]
pub struct Log {
    /// How much to log [default: info]
    #[arg(long = "log-level", value_name = "LEVEL", ignore_case = true)]
    pub level: Choice<LogLevel>,
    /// How to log [default: text]
    #[arg(long = "log-format", value_name = "FORMAT", ignore_case = true)]
    pub format: Choice<LogFormat>,
    /// Log each query, and list recent ones on the status page
    #[arg(long = "log-queries")]
    queries: bool,
}

#[derive(Debug, Clone, Default, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[group(skip)]
struct Admin {
    #[arg(skip)]
    remote: bool,
    #[arg(skip)]
    hosts: Vec<Name>,
    /// Keep the latest queries, for /admin/queries and the status page
    #[arg(long, help_heading = "Logs and tests")]
    recent_queries: bool,
}

#[cfg(feature = "tls")]
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Tls {
    #[serde(deserialize_with = "beside_config")]
    certificate_file: Option<PathBuf>,
    #[serde(deserialize_with = "beside_config")]
    key_file: Option<PathBuf>,
    listen: Vec<Address<853>>,
    https_listen: Vec<Address<443>>,
    quic_listen: Vec<Address<853>>,
}

/// Which wins when a name spells one address and its object's status holds another.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, strum::VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Prefer {
    #[default]
    Name,
    Status,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, strum::VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, strum::VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum LogLevel {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
}

impl Config {
    /// The file alone, without flags and variables.
    pub fn read(path: &Path) -> Result<Self, Problem> {
        Ok(file::ConfigFile::read(path)?.1)
    }

    pub fn listen_addresses(&self) -> Vec<SocketAddr> {
        let mut addresses = Vec::new();
        for &Address(address) in &self.listen {
            if !addresses.contains(&address) {
                addresses.push(address);
            }
        }
        addresses
    }

    pub fn watches_cluster(&self) -> bool {
        #[cfg(feature = "kubernetes")]
        return self.kubernetes.enabled;
        #[cfg(not(feature = "kubernetes"))]
        false
    }

    /// Takes the listeners, the threads and the place of storage from a server that is running,
    /// since only a restart changes those. Returns the keys that differed.
    pub fn keep_from(&mut self, running: &Self) -> Vec<&'static str> {
        fn keep<T: PartialEq + Clone>(new: &mut T, running: &T) -> bool {
            std::mem::replace(new, running.clone()) != *running
        }
        #[cfg(feature = "kubernetes")]
        let follows_cluster = running.dynamic.data_dir.is_none()
            && !running.dynamic.ephemeral
            && running.access().stores_records();
        let keys = [
            ("listen", keep(&mut self.listen, &running.listen)),
            ("http", keep(&mut self.http, &running.http)),
            ("reuse-port", keep(&mut self.reuse_port, &running.reuse_port)),
            #[cfg(feature = "tls")]
            ("[tls]", keep(&mut self.tls, &running.tls)),
            ("workers", keep(&mut self.workers, &running.workers)),
            ("spin", keep(&mut self.spin, &running.spin)),
            ("data-dir", keep(&mut self.dynamic.data_dir, &running.dynamic.data_dir)),
            ("ephemeral", keep(&mut self.dynamic.ephemeral, &running.dynamic.ephemeral)),
            #[cfg(feature = "kubernetes")]
            (
                "enabled",
                follows_cluster && keep(&mut self.kubernetes.enabled, &running.kubernetes.enabled),
            ),
            #[cfg(feature = "kubernetes")]
            (
                "context",
                follows_cluster
                    && self.kubernetes.contexts.first() != running.kubernetes.contexts.first()
                    && keep(&mut self.kubernetes.contexts, &running.kubernetes.contexts),
            ),
        ];
        keys.into_iter().filter_map(|(key, differed)| differed.then_some(key)).collect()
    }

    /// The settings that are valid, but have no effect.
    pub fn warnings(&self) -> Vec<Problem> {
        let no_key = "--faults has no effect without an API key; set ZONELET_API_KEY";
        let is_idle = self.faults && !self.access().has_api();
        let texts = self.zone_warnings().chain(is_idle.then(|| no_key.into()));
        let no_system = "--resolv-file has no effect without --forward system";
        let is_unread =
            self.resolv_file.is_some() && self.upstreams().all(|it| it.endpoint.is_some());
        let texts = texts.chain(is_unread.then(|| no_system.into()));
        let texts = texts.chain(self.forward.iter().filter_map(UpstreamList::warning));
        #[cfg(feature = "kubernetes")]
        let texts = texts.chain(self.kubernetes.warnings().map(String::from));
        texts
            .chain(flags::misspelt_variables())
            .map(|text| Problem::new(Severity::Warning, Subject::Settings, text))
            .collect()
    }

    /// The first key whose value is out of range, and why.
    fn out_of_range(&self) -> Option<(&'static str, String)> {
        let checks = [
            ("listen", !self.listen.is_empty(), "must hold at least one address".into()),
            (
                "workers",
                (1..=MAX_WORKERS).contains(&self.workers),
                format!("must be from 1 to {MAX_WORKERS}"),
            ),
            ("spin", self.spin.0 <= MAX_SPIN, format!("must be at most {MAX_SPIN:?}; try 100us")),
            ("identity", self.identity.len() <= MAX_IDENTITY, too_long()),
            ("version", self.version.len() <= MAX_IDENTITY, too_long()),
        ];
        if let Some((key, _, why)) = checks.into_iter().find(|(_, holds, _)| !holds) {
            return Some((key, why));
        }
        let lists =
            [("zones", &self.zones), ("synthesize", &self.synthesize), ("sign", &self.sign)];
        lists
            .into_iter()
            .find_map(|(key, zones)| Some((key, format!("is wrong: {}", wildcard_among(zones)?))))
    }
}

fn too_long() -> String {
    format!("must be at most {MAX_IDENTITY} bytes long")
}
