//! external-dns's `DNSEndpoint`.

use serde::Deserialize;

use super::json::{SpecAndStatus, parse};
use crate::invalid::Invalid;

#[derive(Debug, Clone)]
pub struct DnsEndpoint {
    /// Each is parsed by itself, so that a bad one leaves the others in force.
    pub endpoints: Box<[Result<Endpoint, Invalid>]>,
    pub observed_generation: Option<i64>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Endpoint {
    pub dns_name: String,
    pub record_type: String,
    #[serde(rename = "recordTTL")]
    pub record_ttl: i64,
    pub targets: Box<[Box<str>]>,
}

impl DnsEndpoint {
    pub fn parse(json: &str) -> Result<Self, Invalid> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            endpoints: Vec<serde_json::Value>,
        }
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Status {
            observed_generation: Option<i64>,
        }

        let SpecAndStatus::<Spec, Status> { spec, status } = parse(json)?;
        let endpoints = spec.endpoints.iter().map(|entry| parse(&entry.to_string())).collect();
        Ok(Self { endpoints, observed_generation: status.observed_generation })
    }
}
