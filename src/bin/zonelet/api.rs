//! The cluster, as JSON and without `async`.

use std::time::Duration;

use anyhow::Context as _;
use http::Method;
use kube::config::Kubeconfig;
use serde_json::Value;
use tokio::runtime::Runtime;
use zonelet::support::api::{Failure, NOT_FOUND};
use zonelet::support::{Origin, api, corefile};

use crate::installs;
use crate::kubeconfig::{self, Cluster};
use crate::program::quoted;

/// Somebody is waiting at a terminal.
pub const FIRST_CONTACT: Duration = Duration::from_secs(5);

pub struct Api {
    pub context: String,
    /// The API server's URL.
    pub server: String,
    /// Whether the credentials may come from a program on the `PATH`.
    pub runs_programs: bool,
    pub runtime: Runtime,
    pub client: kube::Client,
    origin: Origin,
}

impl Api {
    pub fn current_context() -> Option<String> {
        Kubeconfig::read().ok()?.current_context.filter(|context| !context.is_empty())
    }

    pub fn open(context: Option<String>) -> anyhow::Result<Self> {
        let no_cluster = "found no cluster; set KUBECONFIG or --context";
        let file = Kubeconfig::read().map_err(Failure::caused_by).context(no_cluster)?;
        let context = context.or(file.current_context).context(no_cluster)?;
        Self::open_in(&installs::kubeconfig(), context)
    }

    /// `paths` is a value for `KUBECONFIG`.
    pub fn open_in(paths: &str, context: String) -> anyhow::Result<Self> {
        let file = kubeconfig::read(paths);
        let mut users =
            file.iter().flat_map(|it| &it.auth_infos).filter_map(|it| it.auth_info.as_ref());
        let runs_programs = users.any(|user| user.exec.is_some());
        let runtime = crate::runtime()?;
        let Cluster { connection, server, origin, .. } =
            runtime.block_on(Cluster::of_context(file, paths, &context))?;
        Ok(Self { context, server, runs_programs, runtime, client: connection.client, origin })
    }

    pub fn check_reach(&self) -> anyhow::Result<()> {
        let probe = self.runtime.block_on(api::probe(&self.client, FIRST_CONTACT));
        probe.with_context(|| format!("no cluster at {}", self.server))
    }

    /// Completes "the cluster may not be yours alone, as".
    pub fn why_not_local(&self) -> Option<String> {
        match self.runtime.block_on(self.origin.judge(&self.client, api::TIMEOUT)) {
            Ok(locality) => locality.err().map(String::from),
            Err(failure) => Some(format!("its nodes cannot be listed: {failure}")),
        }
    }

    /// The flag that leads `kubectl` or zonelet to this cluster, for the commands in a fix.
    pub fn context_flag(&self) -> String {
        format!("--context {}", quoted(&self.context))
    }

    pub fn kubectl(&self, namespace: &str) -> String {
        format!("kubectl {} -n {namespace}", self.context_flag())
    }

    /// The data of one of CoreDNS's ConfigMaps, which is empty if that is not there.
    pub fn coredns_data(&self, config_map: &str) -> anyhow::Result<corefile::Data> {
        let path = format!("/api/v1/namespaces/kube-system/configmaps/{config_map}");
        Ok(serde_json::from_value::<Option<_>>(self.get(&path)?["data"].take())?
            .unwrap_or_default())
    }

    /// An object, or null if it is not there.
    pub fn get(&self, path: &str) -> anyhow::Result<Value> {
        Ok(serde_json::from_str(&self.get_text(path)?.unwrap_or("null".into()))?)
    }

    pub fn get_text(&self, path: &str) -> anyhow::Result<Option<String>> {
        self.send(Method::GET, path, "application/json", &Value::Null)
    }

    /// As [`Self::get_text`], for requests that run side by side.
    pub async fn read(&self, path: &str, limit: Duration) -> anyhow::Result<String> {
        let request = http::Request::get(path).body(Vec::new())?;
        Ok(api::within(limit, self.client.request_text(request)).await?)
    }

    pub fn list(&self, path: &str) -> anyhow::Result<Vec<Value>> {
        Ok(each(&self.get(path)?["items"]).cloned().collect())
    }

    /// Creates the object, or sets the fields that it names.
    pub fn apply(&self, path: &str, object: &Value) -> anyhow::Result<()> {
        let with_owner = format!("{path}?fieldManager=zonelet-install&force=true");
        let sent = self.send(Method::PATCH, &with_owner, "application/apply-patch+yaml", object)?;
        sent.map(drop).with_context(|| format!("there is no place for {path}"))
    }

    pub fn patch(&self, path: &str, patch: &Value) -> anyhow::Result<()> {
        self.send(Method::PATCH, path, "application/merge-patch+json", patch).map(drop)
    }

    pub fn delete(&self, path: &str) -> anyhow::Result<()> {
        self.send(Method::DELETE, path, "application/json", &Value::Null).map(drop)
    }

    fn send(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> anyhow::Result<Option<String>> {
        let body = if body.is_null() { Vec::new() } else { body.to_string().into() };
        let request = http::Request::builder().method(method).uri(path);
        let request = request.header("content-type", content_type).body(body)?;
        match self.runtime.block_on(api::within(api::TIMEOUT, self.client.request_text(request))) {
            Err(failure) if failure.code == NOT_FOUND => Ok(None),
            sent => Ok(Some(sent?)),
        }
    }
}

/// The items of a JSON list that may be missing.
pub fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
