//! The flags and variables of `serve`, and how they lie over the file.

use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::bail;
use clap::builder::BoolishValueParser;

use super::file::ConfigFile;
use super::{
    Address, Choice, Config, Http, LogFormat, LogLevel, Prefer, Record, Time, UpstreamList,
};
use crate::dns::name::Name;
use crate::server::{Builder, wildcard_among};
use crate::sources::files::zone_file::ZoneFile;

/// Each flag that takes a list can be repeated, or given a list with commas.
#[derive(Debug, Clone, clap::Args)]
#[group(skip)]
pub struct Flags {
    /// TOML file with any of the settings; flags and variables beat it
    #[arg(long, value_name = "FILE", env = "ZONELET_CONFIG")]
    pub config: Option<PathBuf>,
    /// Address for UDP and TCP [default: 127.0.0.1:1053]
    #[arg(long, value_name = "ADDR", env = "ZONELET_LISTEN", value_delimiter = ',')]
    listen: Vec<Address<53>>,
    /// Address for probes, metrics, the status page and the APIs, or "off" [default: 127.0.0.1:8053]
    #[arg(long, value_name = "ADDR", env = "ZONELET_HTTP")]
    pub http: Option<Http>,
    /// UDP threads for each address [default: the usable CPUs, at most 4]
    #[arg(long, value_name = "N", env = "ZONELET_WORKERS")]
    workers: Option<usize>,
    /// Share the ports with another zonelet of this user, so that it can be replaced without a gap
    #[arg(long, value_name = "BOOL", env = "ZONELET_REUSE_PORT", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    reuse_port: Option<bool>,
    /// Zone whose names spell addresses [default: nip.io, sslip.io]
    #[arg(long, value_name = "ZONE", env = "ZONELET_SYNTHESIZE", value_delimiter = ',')]
    synthesize: Vec<Name>,
    /// Serve no zone whose names spell addresses
    #[arg(long, env = "ZONELET_NO_SYNTHESIZE", value_parser = BoolishValueParser::new())]
    no_synthesize: bool,
    /// Further zone for cluster names, with a generated SOA and NS
    #[arg(long, value_name = "ZONE", env = "ZONELET_ZONE", value_delimiter = ',')]
    zone: Vec<Name>,
    /// Master file, or folder of *.zone files
    #[arg(long, value_name = "[ORIGIN=]PATH", env = "ZONELET_ZONE_FILE", value_delimiter = ',')]
    zone_file: Vec<ZoneFile>,
    /// Sign this zone's answers with DNSSEC; its key is kept with the written records
    #[arg(long, value_name = "ZONE", env = "ZONELET_SIGN", value_delimiter = ',')]
    sign: Vec<Name>,
    /// A record, in or outside the zones, such as '*.test 127.0.0.1'. Addresses need no type
    #[arg(long, value_name = "NAME [TYPE] VALUE", env = "ZONELET_RECORD", value_delimiter = '\n')]
    record: Vec<Record>,
    /// Serve the names of a file like /etc/hosts, or of a folder of them, and their PTR records
    #[arg(long, value_name = "PATH", env = "ZONELET_HOSTS_FILE", value_delimiter = ',')]
    hosts_file: Vec<PathBuf>,
    /// What wins when a name spells one address and a status holds another [default: name]
    #[arg(long, env = "ZONELET_PREFER", ignore_case = true)]
    prefer: Option<Choice<Prefer>>,
    /// Address of generated name servers [default: the listen addresses]
    #[arg(long, value_name = "IP", env = "ZONELET_NS_ADDRESS", value_delimiter = ',')]
    ns_address: Vec<IpAddr>,
    /// Upstream for names outside every zone, or for one zone or network: ADDR, tcp://ADDR, tls://ADDR#NAME or "system"
    #[arg(long, value_name = "[ZONE=]ADDR", env = "ZONELET_FORWARD")]
    forward: Vec<UpstreamList>,
    /// Where the servers of "system" are read from [default: /etc/resolv.conf]
    #[arg(long, value_name = "FILE", env = "ZONELET_RESOLV_FILE")]
    resolv_file: Option<PathBuf>,
    /// MiB for the cache of upstreams' answers; 0 turns it off [default: 16]
    #[arg(long, value_name = "MIB", env = "ZONELET_CACHE_SIZE")]
    cache_size: Option<u16>,
    /// UDP replies a second for each /24 or /56, but for clients with a cookie; 0 is no limit [default: 0]
    #[arg(long, value_name = "N", env = "ZONELET_RATE_LIMIT")]
    rate_limit: Option<u32>,
    /// Once ready, write the addresses to this file, as JSON
    #[arg(long, value_name = "FILE", env = "ZONELET_READY_FILE")]
    ready_file: Option<PathBuf>,
    /// Let holders of the API key make queries fail, for tests
    #[arg(long, value_name = "BOOL", env = "ZONELET_FAULTS", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    faults: Option<bool>,
    /// Keep the latest queries, for /admin/queries and the status page
    #[arg(long, value_name = "BOOL", env = "ZONELET_RECENT_QUERIES", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    recent_queries: Option<bool>,
    /// How long to keep answering, unready, after SIGTERM [default: 0s]
    #[arg(long, value_name = "TIME", env = "ZONELET_DRAIN")]
    drain: Option<Time>,
    /// How long a UDP thread polls before it sleeps: lower latency for more CPU [default: 0s]
    #[arg(long, value_name = "TIME", env = "ZONELET_SPIN")]
    spin: Option<Time>,
    /// How much to log [default: info]
    #[arg(long, value_name = "LEVEL", env = "ZONELET_LOG_LEVEL", ignore_case = true)]
    log_level: Option<Choice<LogLevel>>,
    /// How to log [default: text]
    #[arg(long, value_name = "FORMAT", env = "ZONELET_LOG_FORMAT", ignore_case = true)]
    log_format: Option<Choice<LogFormat>>,
    /// Log each query, and list recent ones on the status page
    #[arg(long, value_name = "BOOL", env = "ZONELET_LOG_QUERIES", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    log_queries: Option<bool>,
    #[cfg(feature = "kubernetes")]
    #[command(flatten)]
    pub cluster: super::kubernetes::Section,
    #[command(flatten)]
    dynamic: super::written::Flags,
}

/// The settings that flags, variables and file come to.
pub struct Loaded {
    pub config: Config,
    /// It has all but the sources and the optional listeners.
    pub builder: Builder,
    /// The keys of the file that only a restart applies.
    pub fixed: toml::Table,
}

impl Flags {
    pub fn load(&self) -> anyhow::Result<Loaded> {
        let (file, mut config) = match &self.config {
            Some(path) => ConfigFile::read(path)?,
            None => Default::default(),
        };
        self.clone().apply(&mut config);
        if let Some((key, why)) = config.out_of_range() {
            bail!("--{} {why}", if key == "zones" { "zone" } else { key });
        }
        if let Some(why) = wildcard_among(&self.synthesize) {
            bail!("--synthesize: {why}");
        }
        let builder = config.add_zones(config.builder()?, &file, self.chosen_synthesis()?)?;
        Ok(Loaded { config, builder, fixed: file.fixed_part() })
    }

    fn chosen_synthesis(&self) -> anyhow::Result<Option<&[Name]>> {
        let is_variable = |name| std::env::var_os(name).is_some();
        Ok(match (self.no_synthesize, self.synthesize.is_empty()) {
            (false, true) => None,
            (false, false) => Some(&self.synthesize),
            (true, true) => Some(&[]),
            // Both are given: the flag beats the variable.
            _ => match (is_variable("ZONELET_NO_SYNTHESIZE"), is_variable("ZONELET_SYNTHESIZE")) {
                (true, false) => Some(&self.synthesize),
                (false, true) => Some(&[]),
                _ => bail!("--synthesize and --no-synthesize contradict each other; drop one"),
            },
        })
    }

    fn apply(self, config: &mut Config) {
        fn list<T>(setting: &mut Vec<T>, given: Vec<T>) {
            if !given.is_empty() {
                *setting = given;
            }
        }
        list(&mut config.listen, self.listen);
        list(&mut config.zones, self.zone);
        list(&mut config.zone_files, self.zone_file);
        list(&mut config.ns_addresses, self.ns_address);
        config.doubtful_upstreams = self.forward.iter().filter_map(UpstreamList::warning).collect();
        list(&mut config.forward, self.forward.into_iter().flat_map(|it| it.0).collect());
        config.resolv_file = self.resolv_file.or(config.resolv_file.take());
        list(&mut config.sign, self.sign);
        config.dynamic.sign.clone_from(&config.sign);
        list(&mut config.records, self.record);
        list(&mut config.hosts_files, self.hosts_file);
        config.cache_size = self.cache_size.unwrap_or(config.cache_size);
        config.ready_file = self.ready_file.or(config.ready_file.take());
        config.rate_limit = self.rate_limit.unwrap_or(config.rate_limit);
        config.faults = self.faults.unwrap_or(config.faults);
        config.admin.recent_queries = self.recent_queries.unwrap_or(config.admin.recent_queries);
        config.http = self.http.unwrap_or(config.http);
        config.workers = self.workers.unwrap_or(config.workers);
        config.reuse_port = self.reuse_port.unwrap_or(config.reuse_port);
        config.prefer = self.prefer.unwrap_or(config.prefer);
        config.drain = self.drain.unwrap_or(config.drain);
        config.spin = self.spin.unwrap_or(config.spin);
        config.log.level = self.log_level.unwrap_or(config.log.level);
        config.log.format = self.log_format.unwrap_or(config.log.format);
        config.log.queries = self.log_queries.unwrap_or(config.log.queries);
        #[cfg(feature = "kubernetes")]
        {
            config.kubernetes = self.cluster.or(std::mem::take(&mut config.kubernetes));
            if config.ns_addresses.is_empty() {
                config.ns_addresses.extend(config.kubernetes.service_address());
            }
        }
        self.dynamic.apply(&mut config.dynamic);
    }
}
