//! Follows the system's name servers as they change, as when a laptop joins a VPN.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use crate::dns::name::Name;
use crate::feed::Feed;
use crate::feed::context::Context;
use crate::forward::Forwarder;
use crate::sources::files::config_files::{ConfigFiles, ConfigSource};
use crate::text::problem::Problem;

pub(super) struct ResolvConf(Arc<Forwarder>);

/// `None` unless an upstream is the system's.
pub(super) fn source(context: &Context) -> Option<ConfigSource<ResolvConf>> {
    let forwarder = context.forwarder.clone().filter(|it| it.routes.resolv_file.is_some())?;
    Some(ConfigSource::new("resolv.conf", ResolvConf(forwarder)))
}

impl ConfigFiles for ResolvConf {
    type Value = Vec<SocketAddr>;
    const KEPT: &str = "the last good servers stay";
    const IS_POLLED: bool = true;

    fn paths(&self) -> Vec<PathBuf> {
        self.0.routes.resolv_file.iter().cloned().collect()
    }

    fn read(&self) -> Result<Self::Value, Problem> {
        Ok(self.0.routes.read_system()?.0)
    }

    fn warnings(&self) -> Vec<Problem> {
        self.0.routes.read_system().map(|(_, warnings)| warnings).unwrap_or_default()
    }

    /// Another network has other names, so what the last one said is forgotten. Between two, it is
    /// all that there is.
    fn apply(&mut self, servers: Self::Value, _: &Feed) {
        let is_offline = servers.is_empty();
        if self.0.routes.set_system(servers) && !is_offline {
            self.0.flush(&Name::root());
            self.0.routes.announce();
        }
    }
}
