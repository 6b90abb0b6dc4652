//! Where a server runs, which the page shows and `doctor` goes by.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

/// The default is a machine's own program.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Environment {
    pub is_pod: bool,
    /// The address of the Service that leads to the pod.
    pub service_address: Option<IpAddr>,
    pub helm_release: Option<String>,
    /// Whether its node sends it the queries for the cluster's DNS.
    #[serde(default)]
    pub is_cluster_dns: bool,
}

impl Environment {
    /// Whether only its own pod asks it.
    #[cfg(feature = "cli")]
    pub fn is_sidecar(&self) -> bool {
        self.is_pod && self.service_address.is_none()
    }
}
