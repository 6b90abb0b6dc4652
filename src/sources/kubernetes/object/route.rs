//! A route of the Gateway API: its hosts, and the Gateways that it asks for and that accepted it.

use serde::Deserialize;

use super::json::{SpecAndStatus, parse};
use crate::invalid::Invalid;
use crate::sources::kubernetes::kind::{GATEWAY_GROUP, Key, Kind};

#[derive(Debug, Clone)]
pub struct Route {
    pub hosts: Box<[Box<str>]>,
    pub parents: Box<[Parent]>,
    pub accepted: Box<[Parent]>,
    pub has_status: bool,
    /// Whether all default Gateways are its parents too.
    pub uses_defaults: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Parent {
    /// A Gateway or ListenerSet.
    pub key: Key,
    pub section: Option<String>,
    pub port: Option<u16>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ParentRef {
    group: Option<String>,
    kind: Option<String>,
    namespace: Option<String>,
    name: String,
    section_name: Option<String>,
    port: Option<u16>,
}

impl ParentRef {
    /// `None` for other parents than Gateways and ListenerSets, such as a mesh's Services.
    pub fn resolve(self, own_namespace: &str) -> Option<Parent> {
        let kind = match self.kind.as_deref() {
            _ if self.group.is_some_and(|group| group != GATEWAY_GROUP) => return None,
            None | Some("Gateway") => Kind::Gateway,
            Some("ListenerSet") => Kind::ListenerSet,
            Some(_) => return None,
        };
        let key = Key::new(kind, self.namespace.as_deref().unwrap_or(own_namespace), &self.name);
        Some(Parent { key, section: self.section_name, port: self.port })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Condition {
    r#type: String,
    status: String,
}

impl Condition {
    pub fn accepts(&self) -> bool {
        self.r#type == "Accepted" && self.status == "True"
    }
}

impl Route {
    pub fn parse(json: &str, namespace: &str) -> Result<Self, Invalid> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            hostnames: Box<[Box<str>]>,
            parent_refs: Vec<ParentRef>,
            use_default_gateways: String,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            parents: Vec<ParentStatus>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct ParentStatus {
            parent_ref: ParentRef,
            conditions: Vec<Condition>,
        }

        let SpecAndStatus::<Spec, Status> { spec, status } = parse(json)?;
        let resolve = |parent: ParentRef| parent.resolve(namespace);
        let has_status = !status.parents.is_empty();
        let accepted =
            status.parents.into_iter().filter(|it| it.conditions.iter().any(Condition::accepts));
        Ok(Self {
            hosts: spec.hostnames,
            parents: spec.parent_refs.into_iter().filter_map(resolve).collect(),
            accepted: accepted.map(|it| it.parent_ref).filter_map(resolve).collect(),
            has_status,
            uses_defaults: spec.use_default_gateways == "All",
        })
    }
}
