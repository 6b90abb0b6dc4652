//! A Gateway with its listeners and addresses, and the ListenerSets that add listeners to it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;

use super::json::{SpecAndStatus, parse};
use super::route::{Condition, ParentRef};
use crate::invalid::Invalid;
use crate::sources::kubernetes::kind::{Key, Kind};

#[derive(Debug, Clone)]
pub struct Gateway {
    pub listeners: Box<[Listener]>,
    pub addresses: Box<[String]>,
    /// Whether it takes the routes that ask for any default Gateway.
    pub is_default: bool,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Listener {
    pub name: String,
    pub hostname: Option<String>,
    pub port: u16,
    pub protocol: String,
    pub allowed_routes: AllowedRoutes,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct AllowedRoutes {
    pub namespaces: AllowedNamespaces,
    pub kinds: Vec<AllowedKind>,
}

#[derive(Debug, Clone, Default, Deserialize)]
pub struct AllowedNamespaces {
    pub from: Option<String>,
    pub selector: Option<LabelSelector>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct AllowedKind {
    pub group: Option<String>,
    pub kind: String,
}

impl Gateway {
    pub fn parse(json: &str) -> Result<Self, Invalid> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            listeners: Box<[Listener]>,
            default_scope: String,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            addresses: Vec<Address>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Address {
            r#type: String,
            value: String,
        }

        let SpecAndStatus::<Spec, Status> { spec, status } = parse(json)?;
        let usable = status.addresses.into_iter().filter(|it| it.r#type != "NamedAddress");
        let addresses = usable.map(|it| it.value).collect();
        Ok(Self { listeners: spec.listeners, addresses, is_default: spec.default_scope == "All" })
    }
}

#[derive(Debug, Clone)]
pub struct ListenerSet {
    pub gateway: Key,
    pub listeners: Box<[Listener]>,
    /// `None` without a status.
    pub is_accepted: Option<bool>,
}

impl ListenerSet {
    pub fn parse(json: &str, key: &Key) -> Result<Self, Invalid> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            parent_ref: ParentRef,
            listeners: Box<[Listener]>,
        }
        #[derive(Default, Deserialize)]
        struct Status {
            conditions: Option<Vec<Condition>>,
        }

        let SpecAndStatus::<Spec, Status> { spec, status } = parse(json)?;
        let parent =
            spec.parent_ref.resolve(&key.namespace).filter(|it| it.key.kind == Kind::Gateway);
        Ok(Self {
            gateway: parent.ok_or("spec.parentRef must name a Gateway")?.key,
            listeners: spec.listeners,
            is_accepted: status.conditions.map(|all| all.iter().any(Condition::accepts)),
        })
    }
}
