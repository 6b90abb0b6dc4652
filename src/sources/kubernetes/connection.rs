//! The way to a cluster, and what zonelet may do there.

use super::locality::Origin;

#[derive(Clone)]
pub struct Connection {
    pub client: kube::Client,
    /// Where zonelet keeps its own objects.
    pub namespace: String,
    pub may_write: bool,
    /// Whether it leaves the writing to an install in another namespace, if there is one.
    pub is_guest: bool,
    /// Set if the controllers must first find the cluster local, as it could not be asked yet.
    pub unjudged: Option<Box<Origin>>,
}

impl From<kube::Client> for Connection {
    fn from(client: kube::Client) -> Self {
        let namespace = client.default_namespace().into();
        Self { client, namespace, may_write: true, is_guest: false, unjudged: None }
    }
}
