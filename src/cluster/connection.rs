//! The way to a cluster, and what zonelet may do there.

use std::sync::Arc;

use tokio::sync::OnceCell;

use super::api::{self, Failure};
use super::locality::{Locality, Origin};

#[derive(Clone)]
pub struct Connection {
    pub client: kube::Client,
    /// Where zonelet keeps its own objects.
    pub namespace: String,
    /// Whether the settings allow writes. Ask [`Self::locality`] too before making one.
    pub may_write: bool,
    /// Whether it leaves the writing to an install in another namespace, if there is one.
    pub is_guest: bool,
    /// Whether the server turns ready without it, for the sake of the others.
    pub is_one_of_several: bool,
    /// Set if the cluster must first be found local, as it could not be asked at the start.
    pub unjudged: Option<Arc<(Origin, OnceCell<Locality>)>>,
}

impl Connection {
    /// Whether the cluster is as local as the settings ask. Its nodes are listed once for all clones.
    pub async fn locality(&self) -> Result<Locality, Failure> {
        let Some((origin, locality)) = self.unjudged.as_deref() else { return Ok(Ok(())) };
        locality.get_or_try_init(|| origin.judge(&self.client, api::TIMEOUT)).await.cloned()
    }
}

impl From<kube::Client> for Connection {
    fn from(client: kube::Client) -> Self {
        let namespace = client.default_namespace().into();
        Self {
            client,
            namespace,
            may_write: true,
            is_guest: false,
            is_one_of_several: false,
            unjudged: None,
        }
    }
}
