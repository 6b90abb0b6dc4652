//! What `install` has set up for this user. `route` and the commands that look for a server read it.
#![cfg_attr(not(feature = "kubernetes"), allow(dead_code, reason = "only `install` writes it"))]

use std::net::{Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, ensure};
use serde::{Deserialize, Serialize};
use zonelet::support::Name;

use super::config::{DEFAULT_DNS, DEFAULT_HTTP};
use super::user_files;

/// The name of the release, its namespace, its Service and its config.
pub const NAME: &str = "zonelet";
pub const MAX_SERVERS: u8 = 16;
const FORMAT: u32 = 1;
const MAX_SIZE: u64 = 1 << 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Installs {
    format: u32,
    /// The oldest first.
    #[serde(default, rename = "install")]
    pub all: Vec<Install>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Install {
    /// The zones that the user has named.
    pub zones: Vec<Name>,
    /// The name of the release's ConfigMap, if zonelet runs in the cluster.
    pub release: Option<String>,
    pub server: Option<HostServer>,
    /// Where that keeps written records while there is no release.
    pub data_dir: Option<String>,
    /// `None` for a server that watches no cluster.
    pub cluster: Option<Cluster>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cluster {
    pub context: String,
    /// As [`kubeconfig`] gives it.
    pub kubeconfig: String,
    /// The variable `PATH`, if the credentials come from a program.
    pub path: Option<String>,
    /// That of `kube-system`.
    pub uid: String,
}

/// One of this host's servers, by its number. The first has the default ports.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostServer(pub u8);

impl HostServer {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..MAX_SERVERS).map(Self)
    }

    pub fn dns(self) -> SocketAddr {
        SocketAddr::new(DEFAULT_DNS.ip(), DEFAULT_DNS.port() + u16::from(self.0))
    }

    /// Where the resolver asks it. macOS is reported to ignore the port of 127.0.0.1.
    pub fn dns_for_resolver(self) -> SocketAddr {
        let on_ipv6 = SocketAddr::new(Ipv6Addr::LOCALHOST.into(), self.dns().port());
        if cfg!(target_os = "macos") { on_ipv6 } else { self.dns() }
    }

    pub fn http(self) -> SocketAddr {
        SocketAddr::new(DEFAULT_HTTP.ip(), DEFAULT_HTTP.port() + u16::from(self.0))
    }

    /// The name of its service, and of its link.
    pub fn name(self) -> String {
        if self.0 == 0 { NAME.into() } else { format!("{NAME}{}", self.0) }
    }
}

impl Default for Installs {
    fn default() -> Self {
        Self { format: FORMAT, all: Vec::new() }
    }
}

impl Installs {
    pub fn path() -> anyhow::Result<PathBuf> {
        Ok(user_files::api_key()?.with_file_name("installs.toml"))
    }

    pub fn read() -> anyhow::Result<Self> {
        Self::path().map_or(Ok(Self::default()), |path| Self::read_from(&path))
    }

    pub fn read_from(path: &Path) -> anyhow::Result<Self> {
        if !path.is_file() {
            return Ok(Self::default());
        }
        let read = || {
            let installs: Self =
                toml::from_slice(&zonelet::support::text_file::read(path, MAX_SIZE)?)?;
            ensure!(installs.format == FORMAT, "its format is that of a newer zonelet");
            Ok(installs)
        };
        read().with_context(|| {
            format!("cannot read {}; mend it, or delete it and install again", path.display())
        })
    }

    /// Those with a server on this host, in the order in which they get a zone that several have.
    pub fn with_servers(&self) -> Vec<(HostServer, &Install)> {
        let mut found = Vec::from_iter(self.all.iter().filter_map(|it| Some((it.server?, it))));
        found.sort_by_key(|(_, install)| install.cluster.is_none());
        found
    }

    pub fn of_server(&self, server: HostServer) -> Option<&Install> {
        self.all.iter().find(|install| install.server == Some(server))
    }

    /// That of a context in the present kubeconfig.
    pub fn of_context(&self, context: &str) -> Option<&Install> {
        let is_it = |it: &Cluster| it.context == context && it.kubeconfig == kubeconfig();
        self.all.iter().find(|install| install.cluster.as_ref().is_some_and(is_it))
    }

    /// Puts `new` in the place of `old`, or else at the end. One with nothing installed is dropped.
    pub fn with(&self, old: Option<&Install>, new: Install) -> Self {
        let mut all = self.all.clone();
        match all.iter_mut().find(|install| Some(&**install) == old) {
            Some(place) => *place = new,
            None => all.push(new),
        }
        all.retain(|install| install.release.is_some() || install.server.is_some());
        Self { all, ..Self::default() }
    }
}

impl Install {
    pub fn context(&self) -> Option<&str> {
        self.cluster.as_ref().map(|cluster| cluster.context.as_str())
    }

    /// What messages call it.
    pub fn label(&self) -> String {
        self.context().map_or("this host alone".into(), |context| format!("the cluster {context}"))
    }

    /// The `install` or `uninstall` command that acts on it.
    pub fn command(&self, words: &str) -> String {
        let quoted = super::program::quoted;
        let Some(cluster) = &self.cluster else {
            return format!("KUBECONFIG=/dev/null zonelet {words}");
        };
        let command = format!("zonelet {words} --context {}", quoted(&cluster.context));
        match cluster.kubeconfig == kubeconfig() {
            true => command,
            false => format!("KUBECONFIG={} {command}", quoted(&cluster.kubeconfig)),
        }
    }
}

/// The files of the present kubeconfig, as a value for `KUBECONFIG` that holds in any folder.
pub fn kubeconfig() -> String {
    let named = std::env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty());
    let paths =
        named.unwrap_or(std::env::home_dir().unwrap_or_default().join(".kube/config").into());
    let paths = std::env::split_paths(&paths).filter_map(|path| std::path::absolute(path).ok());
    Vec::from_iter(paths.map(|path| path.display().to_string())).join(":")
}
