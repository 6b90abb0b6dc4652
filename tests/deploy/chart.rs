//! Renders the chart, and applies it to a cluster.

use std::io::Write;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::pod::Pod;
use crate::support::cluster::{Cluster, path_of};
use crate::support::*;

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text"))
}

/// The items of a list that may be missing.
pub fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn documents(yaml: &str) -> Vec<Value> {
    let all: Vec<Value> = serde_saphyr::from_multiple(yaml).unwrap();
    all.into_iter().filter(|document| !document.is_null()).collect()
}

/// The documents of a file in the repository.
pub fn shipped(path: &str) -> Vec<Value> {
    documents(&std::fs::read_to_string(repository(path)).unwrap())
}

pub fn temporary(content: impl ToString) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(content.to_string().as_bytes()).unwrap();
    file
}

/// `helm`, cut off from the user's settings and cluster.
pub fn helm() -> Command {
    let mut command = Command::new(program("helm"));
    command.env_clear().env("HOME", env!("CARGO_TARGET_TMPDIR"));
    command
}

pub fn template(name: &str, namespace: &str, values: &Value) -> Ran {
    let (mut helm, file) = (helm(), temporary(values));
    helm.args(["template", name]).arg(repository("deploy/chart"));
    run(helm.args(["--namespace", namespace, "--values"]).arg(file.path()))
}

/// Applies objects as `kubectl` does, which rejects unknown fields.
#[track_caller]
pub fn apply(cluster: &Cluster, objects: &[Value]) {
    let file = temporary(json!({"apiVersion": "v1", "kind": "List", "items": objects}));
    succeed(cluster.kubectl().args(["apply", "--validate=strict", "-f"]).arg(file.path()));
}

/// An Ingress with one host, and its address in the status.
pub fn ingress(namespace: &str, host: &str, address: &str) -> Value {
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "Ingress",
        "metadata": {"name": host, "namespace": namespace},
        "spec": {"defaultBackend": backend, "rules": [{"host": host}]},
        "status": {"loadBalancer": {"ingress": [{"ip": address}]}},
    })
}

pub fn fresh_namespace() -> String {
    format!("dns-{:08x}", fastrand::u32(..))
}

/// What the chart renders for some values.
pub struct Release {
    pub namespace: String,
    pub objects: Vec<Value>,
}

impl Release {
    #[track_caller]
    pub fn render(name: &str, namespace: &str, values: &Value) -> Self {
        let ran = template(name, namespace, values);
        assert_eq!(ran.code, Some(0), "{values}\n{}", ran.stderr);
        Self { namespace: namespace.into(), objects: documents(&ran.stdout) }
    }

    /// Applies the chart in a namespace that enforces restricted pod security.
    #[track_caller]
    pub fn apply(cluster: &Cluster, name: &str, namespace: &str, values: &Value) -> Self {
        let release = Self::render(name, namespace, values);
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        let metadata = json!({"name": namespace, "labels": labels});
        cluster.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
        apply(cluster, &release.objects);
        release
    }

    pub fn all(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.objects.iter().filter(move |object| object["kind"] == kind)
    }

    #[track_caller]
    pub fn named(&self, kind: &str, name: &str) -> &Value {
        self.all(kind).find(|object| object["metadata"]["name"] == name).unwrap()
    }

    pub fn workload(&self) -> &Value {
        let mut all = self.all("DaemonSet").chain(self.all("Deployment"));
        all.find(|it| it["spec"]["selector"]["matchLabels"]["app.kubernetes.io/name"] == "zonelet")
            .unwrap()
    }

    pub fn pod_template(&self) -> &Value {
        &self.workload()["spec"]["template"]
    }

    /// Why the API server would refuse the workload's pods, if it would.
    pub fn refusal(&self, cluster: &Cluster) -> Option<String> {
        let mut pod = self.pod_template().clone();
        pod["metadata"]["name"] = "trial".into();
        let path = format!("/api/v1/namespaces/{}/pods?dryRun=All", self.namespace);
        let (code, reply) = cluster.request("POST", &path, &pod);
        (code != 201).then(|| reply["message"].to_string())
    }

    /// A pod of the workload that the cluster holds.
    pub fn pod(&self, cluster: &Cluster) -> Pod {
        let workload = cluster.get(&path_of(self.workload())).unwrap();
        Pod::new(cluster, &self.namespace, &workload["spec"]["template"]["spec"])
    }
}
