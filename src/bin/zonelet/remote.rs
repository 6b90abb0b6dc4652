//! Asks a running server's HTTP API.

use std::io::Read;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, bail};
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::{Response, StatusCode};
use ureq::{Body, RequestBuilder};
use zonelet::report::Explanation;
use zonelet::support::{Name, Printable, RecordType, reachable};

use super::VERSION;

/// A write may wait for a cluster's API server.
const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_RESPONSE: u64 = 256 << 20;

#[derive(Debug, thiserror::Error)]
#[error("no zonelet answers at {0}; start `zonelet serve`, or name its address with --http")]
pub struct Unanswered(pub String);

#[derive(Debug, thiserror::Error)]
#[error(
    "{server} runs zonelet {version}, whose status this zonelet {VERSION} cannot read; \
     bring it to the same version, with `zonelet install` or a restart"
)]
pub struct OtherVersion {
    server: String,
    version: String,
}

pub(super) struct Remote {
    pub address: SocketAddr,
    /// What messages call it.
    pub server: String,
    agent: ureq::Agent,
    key: Option<String>,
    pub patience: Duration,
}

impl Remote {
    pub fn new(server: SocketAddr) -> Self {
        let config = ureq::Agent::config_builder().proxy(None).max_redirects(0);
        let agent = config.http_status_as_error(false).build().into();
        let address = reachable(server);
        Self { address, server: address.to_string(), agent, key: None, patience: TIMEOUT }
    }

    #[cfg(feature = "kubernetes")]
    pub fn known_as(self, server: String) -> Self {
        Self { server, ..self }
    }

    pub fn explain(&self, name: &Name, rtype: RecordType) -> anyhow::Result<Explanation> {
        self.get("/admin/explain", &[("name", &name.to_string()), ("type", &rtype.to_string())])
    }

    pub fn set_key(&mut self, key: String) {
        self.key = Some(key);
    }

    pub fn get<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
    ) -> anyhow::Result<T> {
        let request =
            self.prepared(self.agent.get(self.url(path))).query_pairs(query.iter().copied());
        self.json(request.call())
    }

    pub fn put<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
    ) -> anyhow::Result<T> {
        let request =
            self.prepared(self.agent.put(self.url(path))).query_pairs(query.iter().copied());
        self.json(request.send_empty())
    }

    fn json<T: DeserializeOwned>(
        &self,
        response: Result<Response<Body>, ureq::Error>,
    ) -> anyhow::Result<T> {
        let not_zonelet = || format!("what answers at {} is not zonelet", self.server);
        let body = self.checked(response)?.into_with_config().limit(MAX_RESPONSE).read_to_vec();
        let body = body.with_context(not_zonelet)?;
        let read = serde_json::from_slice(&body);
        if read.is_err()
            && let Some(version) = other_version(&body)
        {
            bail!(OtherVersion { server: self.server.clone(), version });
        }
        read.with_context(not_zonelet)
    }

    pub fn patch(&self, path: &str, body: &Value) -> anyhow::Result<()> {
        self.checked(self.prepared(self.agent.patch(self.url(path))).send_json(body)).map(drop)
    }

    /// A reply's body, as it comes.
    pub fn download(&self, path: &str) -> anyhow::Result<impl Read + use<>> {
        Ok(self.checked(self.prepared(self.agent.get(self.url(path))).call())?.into_reader())
    }

    /// The same, for a request whose body is sent as it is read.
    pub fn upload(&self, path: &str, body: &mut dyn Read) -> anyhow::Result<impl Read + use<>> {
        let request = self.prepared(self.agent.post(self.url(path)));
        Ok(self.checked(request.send(ureq::SendBody::from_reader(body)))?.into_reader())
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    fn prepared<B>(&self, request: RequestBuilder<B>) -> RequestBuilder<B> {
        let request = request.config().timeout_global(Some(self.patience)).build();
        self.key.iter().fold(request, |request, key| request.header("X-API-Key", key))
    }

    fn checked(&self, response: Result<Response<Body>, ureq::Error>) -> anyhow::Result<Body> {
        let server = &self.server;
        let response = response.with_context(|| Unanswered(server.clone()))?;
        let (status, mut body) = (response.status(), response.into_body());
        if status.is_success() {
            return Ok(body);
        } else if status == StatusCode::UNAUTHORIZED {
            bail!("{server} has another API key; set ZONELET_API_KEY, or --api-key-file");
        }
        let text = body.read_to_string().unwrap_or_default();
        let json: Value = serde_json::from_str(&text).unwrap_or_default();
        let excerpt: String =
            json["error"].as_str().unwrap_or(text.trim()).chars().take(600).collect();
        bail!("{server} answered {status}: {}", Printable(&excerpt))
    }
}

/// The version that a server's status names, unless it is this one.
fn other_version(body: &[u8]) -> Option<String> {
    let status: Value = serde_json::from_slice(body).ok()?;
    let version = status["version"].as_str().filter(|it| *it != VERSION)?;
    Some(Printable(version).to_string())
}
