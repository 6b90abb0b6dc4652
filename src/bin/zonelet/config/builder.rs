//! Hands the settings to the library.

use std::path::Path;

use zonelet::support::text_file::read;
use zonelet::support::{Environment, Name, Problem, Upstream};
use zonelet::{Builder, Http, LocalRecords, ZoneFiles};

use super::Config;

impl Config {
    /// A builder with all but the zones, the sources and the optional listeners.
    pub(super) fn builder(&self) -> Result<Builder, Problem> {
        let mut builder = Builder::new().workers(self.workers).spin(self.spin.0);
        builder = builder.reuse_port(self.reuse_port).keep_queries(false);
        builder.environment = self.environment();
        builder = builder.identity(&self.identity, &self.version).log_queries(self.log.queries);
        builder = self.listen_addresses().into_iter().fold(builder, Builder::listen);
        builder = self.upstreams().cloned().fold(builder, Builder::upstream);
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
            #[cfg(feature = "kubernetes")]
            is_cluster_dns: self.kubernetes.is_cluster_dns(),
            #[cfg(not(feature = "kubernetes"))]
            is_cluster_dns: false,
        }
    }

    pub(super) fn upstreams(&self) -> impl Iterator<Item = &Upstream> {
        self.forward.iter().flat_map(|list| &list.0)
    }

    /// Adds the sources that need no cluster and no storage.
    pub fn add_files(&self, mut builder: Builder) -> anyhow::Result<Builder> {
        if !self.zone_files.is_empty() {
            builder = builder.source(ZoneFiles::of(self.zone_files.clone()));
        }
        if !self.records.is_empty() || !self.hosts_files.is_empty() {
            let source =
                self.hosts_files.iter().fold(LocalRecords::new(), LocalRecords::hosts_file);
            let mut lines = self.records.iter().filter(|line| !line.0.is_empty());
            builder =
                builder.source(lines.try_fold(source, |source, line| source.record(&line.0))?);
        }
        #[cfg(feature = "kubernetes")]
        let builder = self.kubernetes.manifests().into_iter().fold(builder, Builder::source);
        Ok(builder)
    }

    pub fn http(&self) -> Option<Http> {
        let mut http = Http::new(self.http.0?);
        http.hosts = self.admin.hosts.iter().map(Name::to_string).collect();
        (http.remote, http.recent_queries) = (self.admin.remote, self.admin.recent_queries);
        Some(http)
    }

    /// The encrypted listeners, if there are any.
    #[cfg(feature = "tls")]
    pub fn tls(&self) -> anyhow::Result<Option<zonelet::Tls>> {
        let super::Tls { certificate_file, key_file, listen, https_listen, quic_listen } =
            &self.tls;
        if listen.is_empty() && https_listen.is_empty() && quic_listen.is_empty() {
            return Ok(None);
        }
        let (Some(certificate_file), Some(key_file)) = (certificate_file, key_file) else {
            anyhow::bail!("encrypted listeners need certificate-file and key-file under [tls]");
        };
        let mut tls = zonelet::Tls::new(certificate_file, key_file);
        tls.listen.extend(listen.iter().map(|address| address.0));
        tls.https_listen.extend(https_listen.iter().map(|address| address.0));
        tls.quic_listen.extend(quic_listen.iter().map(|address| address.0));
        Ok(Some(tls))
    }
}

pub fn helm_release() -> Option<String> {
    std::env::var("ZONELET_HELM_RELEASE").ok()
}

fn read_cookie_secret(path: &Path) -> Result<[u8; 16], Problem> {
    let text = read(path, 1024);
    let text =
        text.map_err(|why| Problem::error(path.display(), format!("cannot be read: {why}")))?;
    let secret = data_encoding::HEXLOWER_PERMISSIVE.decode(text.trim_ascii()).ok();
    let why = "it must hold 32 hex digits, as from `openssl rand -hex 16`";
    secret.and_then(|it| it.try_into().ok()).ok_or_else(|| Problem::error(path.display(), why))
}
