//! Follows the system's name servers as they change, as when a laptop joins a VPN.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use crate::dns::name::Name;
use crate::feed::Feed;
use crate::forward::Forwarder;
use crate::sources::files::config_files::ConfigFiles;
use crate::text::diagnostic::Diagnostic;

pub(super) struct ResolvConf(pub Arc<Forwarder>);

impl ConfigFiles for ResolvConf {
    type Value = (Vec<SocketAddr>, Vec<Diagnostic>);
    const KEPT: &str = "the last good servers stay";
    const IS_POLLED: bool = true;

    fn paths(&self) -> Vec<PathBuf> {
        self.0.routes.resolv_file.iter().cloned().collect()
    }

    fn read(&self) -> Result<Self::Value, Diagnostic> {
        self.0.routes.read_system()
    }

    /// Another network has other names, so what the last one said is forgotten. Between two, it is
    /// all that there is.
    fn apply(&mut self, (servers, warnings): Self::Value, _: &Feed) {
        warnings.iter().for_each(Diagnostic::log);
        let is_offline = servers.is_empty();
        if self.0.routes.set_system(servers) && !is_offline {
            self.0.flush(&Name::root());
            self.0.routes.announce();
        }
    }
}
