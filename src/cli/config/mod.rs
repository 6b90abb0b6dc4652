//! The settings of `serve`: a TOML file, under `ZONELET_*` variables, under flags.

mod file;
mod flags;
#[cfg(feature = "kubernetes")]
pub mod kubernetes;
mod values;
mod written;
mod zones;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;

pub use self::flags::{Flags, Loaded};
pub use self::values::{Choice, Http, Time};
use self::values::{Record, UpstreamList};
use self::zones::ZoneTable;
use crate::dns::name::Name;
use crate::feed::environment::Environment;
use crate::forward::Upstream;
use crate::server::{self, Builder, wildcard_among};
use crate::sources::files::local::LocalRecords;
use crate::sources::files::zone_file::ZoneFile;
use crate::text::diagnostic::Diagnostic;
pub use crate::text::values::{Address, Network};

pub const DEFAULT_DNS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 1053);
pub const DEFAULT_HTTP: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 8053);
const MAX_WORKERS: usize = 256;
const MAX_SPIN: Duration = Duration::from_millis(10);
/// It must fit beside any question in a reply of 512 bytes.
const MAX_IDENTITY: usize = 128;

/// `config/zonelet.toml` documents each key.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    pub listen: Vec<Address<53>>,
    pub http: Http,
    pub workers: usize,
    pub reuse_port: bool,
    pub spin: Time,
    pub drain: Time,
    pub synthesize: Vec<Name>,
    pub zones: Vec<Name>,
    pub zone_files: Vec<ZoneFile>,
    sign: Vec<Name>,
    records: Vec<Record>,
    hosts_files: Vec<PathBuf>,
    pub prefer: Choice<Prefer>,
    rotate: bool,
    pub ns_addresses: Vec<IpAddr>,
    pub forward: Vec<Upstream>,
    /// See [`UpstreamList::warning`].
    #[serde(skip)]
    doubtful_upstreams: Vec<String>,
    resolv_file: Option<PathBuf>,
    pub forward_for: Option<Vec<Network>>,
    /// In MiB.
    cache_size: u16,
    faults: bool,
    rate_limit: u32,
    cookies: bool,
    cookie_secret_file: Option<PathBuf>,
    pub ready_file: Option<PathBuf>,
    pub identity: String,
    pub version: String,
    #[serde(rename = "zone")]
    zone_tables: Vec<toml::Spanned<ZoneTable>>,
    pub log: Log,
    pub admin: Admin,
    #[cfg(feature = "tls")]
    pub tls: Tls,
    #[cfg(feature = "kubernetes")]
    pub kubernetes: kubernetes::Section,
    pub dynamic: crate::access::Config,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Log {
    pub level: Choice<LogLevel>,
    pub format: Choice<LogFormat>,
    pub queries: bool,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Admin {
    /// Whether the status page and its API answer clients beyond loopback.
    pub remote: bool,
    /// Names that the Host header may hold, besides `localhost` and addresses.
    pub hosts: Vec<Name>,
    pub recent_queries: bool,
}

#[cfg(feature = "tls")]
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Tls {
    pub certificate_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub listen: Vec<Address<853>>,
    pub https_listen: Vec<Address<443>>,
    pub quic_listen: Vec<Address<853>>,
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

impl Default for Config {
    fn default() -> Self {
        let cpus = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            listen: vec![Address(DEFAULT_DNS)],
            http: Http(Some(DEFAULT_HTTP)),
            workers: cpus.min(4),
            reuse_port: false,
            spin: Time::default(),
            drain: Time::default(),
            synthesize: crate::authority::synthesis::default_zones(),
            zones: Vec::new(),
            zone_files: Vec::new(),
            prefer: Choice::default(),
            rotate: false,
            ns_addresses: Vec::new(),
            forward: Vec::new(),
            doubtful_upstreams: Vec::new(),
            resolv_file: None,
            forward_for: None,
            sign: Vec::new(),
            records: Vec::new(),
            hosts_files: Vec::new(),
            cache_size: 16,
            faults: false,
            rate_limit: 0,
            cookies: false,
            cookie_secret_file: None,
            ready_file: None,
            identity: String::new(),
            version: concat!("zonelet ", env!("CARGO_PKG_VERSION")).into(),
            zone_tables: Vec::new(),
            log: Log::default(),
            admin: Admin::default(),
            #[cfg(feature = "tls")]
            tls: Tls::default(),
            #[cfg(feature = "kubernetes")]
            kubernetes: Default::default(),
            dynamic: Default::default(),
        }
    }
}

impl Config {
    /// The file alone, without flags and variables.
    pub fn read(path: &Path) -> Result<Self, Diagnostic> {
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

    /// A builder with all but the zones, the sources and the optional listeners.
    fn builder(&self) -> Result<Builder, Diagnostic> {
        let mut builder = Builder::new().workers(self.workers).spin(self.spin.0);
        builder = builder.reuse_port(self.reuse_port);
        builder.environment = self.environment();
        builder = builder.identity(&self.identity, &self.version).log_queries(self.log.queries);
        builder = self.listen_addresses().into_iter().fold(builder, Builder::listen);
        builder = self.forward.iter().cloned().fold(builder, Builder::upstream);
        builder = self.resolv_file.iter().fold(builder, Builder::resolv_file);
        builder = builder.cache_size(usize::from(self.cache_size) << 20).faults(self.faults);
        builder = builder.rate_limit(self.rate_limit);
        let secret = self.cookie_secret_file.as_deref().map(read_cookie_secret).transpose()?;
        if self.cookies || secret.is_some() {
            builder = builder.cookies(secret);
        }
        Ok(match &self.forward_for {
            Some(networks) => builder.forward_for(networks.iter().map(|network| network.0)),
            None => builder,
        })
    }

    /// The kubelet and the chart say by variables where this process runs.
    pub fn environment(&self) -> Environment {
        Environment {
            is_pod: std::env::var_os("KUBERNETES_SERVICE_HOST").is_some(),
            #[cfg(feature = "kubernetes")]
            service_address: self.kubernetes.service_address(),
            #[cfg(not(feature = "kubernetes"))]
            service_address: None,
            helm_release: helm_release(),
        }
    }

    /// The source for `--record` and `--hosts-file`, if there are any.
    pub fn local_records(&self) -> anyhow::Result<Option<LocalRecords>> {
        let source = self.hosts_files.iter().fold(LocalRecords::new(), LocalRecords::hosts_file);
        let mut lines = self.records.iter().filter(|line| !line.0.is_empty());
        let source = lines.try_fold(source, |source, line| source.record(&line.0))?;
        Ok(Some(source).filter(|_| !self.records.is_empty() || !self.hosts_files.is_empty()))
    }

    pub fn http(&self) -> Option<server::http::Http> {
        let mut http = server::http::Http::new(self.http.0?);
        http.hosts = self.admin.hosts.iter().map(Name::to_string).collect();
        (http.remote, http.recent_queries) = (self.admin.remote, self.admin.recent_queries);
        Some(http)
    }

    /// The encrypted listeners, if there are any.
    #[cfg(feature = "tls")]
    pub fn tls(&self) -> anyhow::Result<Option<server::encrypted::Tls>> {
        let Tls { certificate_file, key_file, listen, https_listen, quic_listen } = &self.tls;
        if listen.is_empty() && https_listen.is_empty() && quic_listen.is_empty() {
            return Ok(None);
        }
        let (Some(certificate_file), Some(key_file)) = (certificate_file, key_file) else {
            anyhow::bail!("encrypted listeners need certificate-file and key-file under [tls]");
        };
        let mut tls = server::encrypted::Tls::new(certificate_file, key_file);
        tls.listen.extend(listen.iter().map(|address| address.0));
        tls.https_listen.extend(https_listen.iter().map(|address| address.0));
        tls.quic_listen.extend(quic_listen.iter().map(|address| address.0));
        Ok(Some(tls))
    }

    pub fn watches_cluster(&self) -> bool {
        #[cfg(feature = "kubernetes")]
        return self.kubernetes.watches_cluster();
        #[cfg(not(feature = "kubernetes"))]
        false
    }

    /// The settings that are valid, but have no effect.
    pub fn warnings(&self) -> Vec<Diagnostic> {
        let no_key = "--faults has no effect without an API key; set ZONELET_API_KEY";
        let is_idle = self.faults && !self.dynamic.has_api();
        let texts = self.zone_warnings().chain(is_idle.then(|| no_key.into()));
        let no_system = "--resolv-file has no effect without --forward system";
        let is_unread =
            self.resolv_file.is_some() && self.forward.iter().all(|it| it.endpoint.is_some());
        let texts = texts.chain(is_unread.then(|| no_system.into()));
        let texts = texts.chain(self.doubtful_upstreams.iter().cloned());
        #[cfg(feature = "kubernetes")]
        let texts = texts.chain(self.kubernetes.warnings().map(String::from));
        texts
            .map(|text| Diagnostic::warning("config", text))
            .chain(self.unserved_records())
            .collect()
    }

    /// Makes relative paths start from the config file's folder.
    fn rebase(&mut self, folder: &Path) {
        let rebase = |path: &mut PathBuf| *path = folder.join(&path);
        self.zone_files.iter_mut().map(|file| &mut file.path).for_each(rebase);
        self.hosts_files.iter_mut().chain(&mut self.ready_file).for_each(rebase);
        self.cookie_secret_file.iter_mut().chain(&mut self.resolv_file).for_each(rebase);
        let dynamic = &mut self.dynamic;
        let single = dynamic.data_dir.iter_mut().chain(&mut dynamic.api_key_file);
        single.chain(&mut dynamic.tsig_key_files).for_each(rebase);
        #[cfg(feature = "kubernetes")]
        self.kubernetes.paths().for_each(rebase);
        #[cfg(feature = "tls")]
        self.tls.certificate_file.iter_mut().chain(&mut self.tls.key_file).for_each(rebase);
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

pub fn helm_release() -> Option<String> {
    std::env::var("ZONELET_HELM_RELEASE").ok()
}

fn read_cookie_secret(path: &Path) -> Result<[u8; 16], Diagnostic> {
    let text = crate::text::file::read(path, 1024);
    let text =
        text.map_err(|why| Diagnostic::error(path.display(), format!("cannot be read: {why}")))?;
    let secret = data_encoding::HEXLOWER_PERMISSIVE.decode(text.trim_ascii()).ok();
    let why = "it must hold 32 hex digits, as from `openssl rand -hex 16`";
    secret.and_then(|it| it.try_into().ok()).ok_or_else(|| Diagnostic::error(path.display(), why))
}

fn too_long() -> String {
    format!("must be at most {MAX_IDENTITY} bytes long")
}
