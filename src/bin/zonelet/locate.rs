//! Finds the running server that a command is to ask: here, or else in the cluster.

use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::bail;
use zonelet::support::{Name, reachable};

use super::config::{Config, Http};
use super::installs::{HostServer, Install, Installs};
#[cfg(feature = "kubernetes")]
use super::release::Release;
use super::remote::{Remote, Unanswered};
use super::route::zones::{current_routes, server_for};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(next_help_heading = "Which server")]
pub struct Place {
    /// The server's HTTP address [default: 127.0.0.1:8053, else the zonelet in the cluster]
    #[arg(long, value_name = "ADDR", env = "ZONELET_HTTP")]
    http: Option<Http>,
    /// The server's config, for its addresses
    #[arg(long, value_name = "FILE", env = "ZONELET_CONFIG")]
    config: Option<PathBuf>,
    /// Ask the zonelet in the cluster, even if one runs here
    #[cfg(feature = "kubernetes")]
    #[arg(long, value_name = "NAMESPACE", num_args = 0..=1, require_equals = true)]
    in_cluster: Option<Option<String>>,
    /// The same, in the cluster of this kubeconfig context
    #[cfg(feature = "kubernetes")]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

/// A server that can be asked for as long as this lives.
pub struct Located {
    pub remote: Remote,
    #[cfg(feature = "kubernetes")]
    release: Option<Release>,
}

/// That of the current context, or else the first with a server on this host.
pub fn usual_install(installs: &Installs) -> Option<&Install> {
    #[cfg(feature = "kubernetes")]
    if let Some(own) = super::api::Api::current_context().and_then(|it| installs.of_context(&it)) {
        return Some(own);
    }
    installs.with_servers().first().map(|(_, install)| *install)
}

impl Place {
    /// Of this host's installed servers, it takes the one that the resolver asks for `name`.
    pub fn find(&self, name: Option<&Name>) -> anyhow::Result<Located> {
        let installed = self.installed(name)?.map(|server| Http(Some(server.http())));
        let http = self.http.or(installed).map_or_else(|| self.config().map(|it| it.http), Ok)?.0;
        let is_up =
            |at: &SocketAddr| TcpStream::connect_timeout(&reachable(*at), CONNECT_TIMEOUT).is_ok();
        let is_named = self.http.is_some() || self.config.is_some();
        match http {
            _ if self.wants_cluster() => self.in_cluster("name another with --context"),
            None => bail!("this asks a running server, so --http cannot be off"),
            Some(http) if is_named || is_up(&http) => Ok(Located {
                remote: Remote::new(http),
                #[cfg(feature = "kubernetes")]
                release: None,
            }),
            Some(http) => self.in_cluster(&Unanswered(http.to_string()).to_string()),
        }
    }

    /// Where the server answers DNS, unless it is known to be reached only by HTTP.
    pub fn dns(&self, name: &Name) -> anyhow::Result<Option<SocketAddr>> {
        let is_named = self.wants_cluster() || self.http.is_some_and(|http| http.0.is_some());
        let usual = self.config()?.listen.first().map(|it| reachable(it.0));
        Ok(self.installed(Some(name))?.map(HostServer::dns).or(usual).filter(|_| !is_named))
    }

    fn installed(&self, name: Option<&Name>) -> anyhow::Result<Option<HostServer>> {
        if self.http.is_some() || self.config.is_some() || self.wants_cluster() {
            return Ok(None);
        }
        let installs = Installs::read()?;
        let routed = name.and_then(|name| server_for(&current_routes(&installs), name));
        let server = routed.or_else(|| usual_install(&installs)?.server);
        if let Some(install) =
            server.and_then(|it| installs.of_server(it)).filter(|_| installs.all.len() > 1)
        {
            super::complain(format_args!("asking the server for {}", install.label()));
        }
        Ok(server)
    }

    pub fn config(&self) -> anyhow::Result<Config> {
        Ok(self.config.as_deref().map(Config::read).transpose()?.unwrap_or_default())
    }
}

#[cfg(feature = "kubernetes")]
impl Place {
    fn wants_cluster(&self) -> bool {
        self.in_cluster.is_some() || self.context.is_some()
    }

    fn in_cluster(&self, otherwise: &str) -> anyhow::Result<Located> {
        let namespace = self.in_cluster.as_ref().and_then(Option::as_deref);
        let release = match Release::find(self.context.clone(), namespace) {
            Ok(Some(release)) => release,
            Ok(None) if self.wants_cluster() => bail!("found no zonelet in a cluster; {otherwise}"),
            Ok(None) => bail!("{otherwise}"),
            Err(error) => bail!("{error:#}; {otherwise}"),
        };
        let replica = &release.replicas[0];
        let remote = Remote::new(release.forward(replica, true)?).known_as(replica.to_string());
        super::complain(format_args!("asking {replica} in {}", release.api.context));
        Ok(Located { remote, release: Some(release) })
    }
}

#[cfg(not(feature = "kubernetes"))]
impl Place {
    fn wants_cluster(&self) -> bool {
        false
    }

    fn in_cluster(&self, otherwise: &str) -> anyhow::Result<Located> {
        bail!("{otherwise}")
    }
}

impl Located {
    /// Whether it is reached through a port that this process forwards.
    pub fn is_forwarded(&self) -> bool {
        #[cfg(feature = "kubernetes")]
        return self.release.is_some();
        #[cfg(not(feature = "kubernetes"))]
        false
    }
}
