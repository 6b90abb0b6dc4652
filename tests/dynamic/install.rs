//! Replicas that keep their written records in one namespace of a real cluster.

use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::process::Command;

use serde_json::Value;

use super::lab::{API_KEY, Api, Folder, key_text, replace};
use crate::support::cluster::Cluster;
use crate::support::{Zonelet, repository};

/// A namespace whose service account may read its Ingresses, and has the rights that the docs list.
pub struct Install<'a> {
    pub cluster: &'a Cluster,
    pub namespace: &'static str,
    pub folder: Folder,
}

impl<'a> Install<'a> {
    pub fn new(cluster: &'a Cluster, namespace: &'static str) -> Self {
        let install = Self::without_rights(cluster, namespace);
        install.grant_rights();
        install
    }

    pub fn without_rights(cluster: &'a Cluster, namespace: &'static str) -> Self {
        cluster.create_namespace(namespace);
        let folder = Folder::new();
        folder.write("keys", key_text("sha256", "sha256"));
        let install = Self { cluster, namespace, folder };
        // A server that may read no source denies no name.
        let ingresses =
            "{apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [list, watch]}";
        install.bind_role("ingresses", &format!(" [{ingresses}]\n"));
        install
    }

    pub fn grant_rights(&self) {
        self.grant(&documented_rules());
    }

    pub fn grant(&self, rules: &str) {
        self.bind_role("records", rules);
    }

    fn bind_role(&self, name: &str, rules: &str) {
        let head = format!(
            "apiVersion: rbac.authorization.k8s.io/v1\nmetadata: {{name: {name}, namespace: {}}}",
            self.namespace
        );
        self.cluster.apply_yaml(&format!(
            "{head}\nkind: Role\nrules:{rules}---\n{head}\nkind: RoleBinding\n\
             roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: Role, name: {name}}}\n\
             subjects: [{{kind: ServiceAccount, name: zonelet}}]"
        ));
    }

    pub fn command(&self) -> Command {
        let token = self.cluster.token(self.namespace, "zonelet");
        let mut command = Zonelet::command();
        command.env("KUBECONFIG", self.cluster.kubeconfig_for(&token, self.namespace));
        command.env("ZONELET_API_KEY", API_KEY).args(["--kubernetes", "--zone", "lab.test"]);
        command.args(["--namespace", self.namespace]);
        command.arg("--tsig-key-file").arg(self.folder.path("keys"));
        command
    }

    pub fn spawn(&self, flags: &[&str]) -> Zonelet {
        Zonelet::spawn(self.command().args(flags))
    }

    pub fn replica(&self) -> (Zonelet, Api) {
        let server = self.spawn(&[]).ready();
        let api = Api(server.http);
        (server, api)
    }

    pub fn config_maps_path(&self) -> String {
        format!("/api/v1/namespaces/{}/configmaps", self.namespace)
    }

    pub fn path_of(&self, config_map: &Value) -> String {
        format!("{}/{}", self.config_maps_path(), config_map["metadata"]["name"].as_str().unwrap())
    }

    fn labelled(&self, label: &str) -> Vec<Value> {
        let selector = format!("labelSelector=app.kubernetes.io/{label}");
        self.cluster.list(&format!("{}?{selector}", self.config_maps_path()))
    }

    pub fn config_maps(&self) -> Vec<Value> {
        self.labelled("managed-by=zonelet")
    }

    pub fn chunks(&self) -> Vec<Value> {
        self.labelled("component=record-chunks")
    }

    /// The first zone's head, and the JSON in it.
    pub fn head(&self) -> (Value, Value) {
        let head = self.labelled("component=records").remove(0);
        let document = serde_json::from_str(head["data"]["zone.json"].as_str().unwrap()).unwrap();
        (head, document)
    }

    /// Fails unless the one zone's head names as many chunks as there are.
    #[track_caller]
    pub fn assert_no_stray_chunks(&self) {
        let layers = self.head().1["layers"].as_array().cloned().unwrap_or_default();
        let named: u64 = layers.iter().map(|layer| layer["chunks"].as_u64().unwrap()).sum();
        assert_eq!(self.chunks().len() as u64, named);
    }

    /// The JSON of each ConfigMap that is stored from now on.
    pub fn watch_writes(&self) -> impl Iterator<Item = String> + Send + use<> {
        let path = self.config_maps_path();
        let list = self.cluster.get(&format!("{path}?limit=1")).unwrap();
        let version = list["metadata"]["resourceVersion"].as_str().unwrap();
        let path = format!("{path}?watch=true&resourceVersion={version}");
        let body = self.cluster.send("GET", &path, &Value::Null).unwrap().into_body();
        let events = BufReader::new(body.into_reader()).lines().map(Result::unwrap);
        events.filter(|event| !event.starts_with(r#"{"type":"DELETED""#))
    }
}

pub fn documented_rules() -> String {
    let docs = std::fs::read_to_string(repository("docs/updates.md")).unwrap();
    docs.split_once("```yaml\nrules:").unwrap().1.split_once("```").unwrap().0.into()
}

/// A set for each of the names `PREFIX-NUMBER.lab.test`.
pub fn hosts(prefix: &str, numbers: Range<usize>) -> Vec<Value> {
    numbers.map(|n| replace(&format!("{prefix}-{n}.lab.test."), "A", &["10.0.0.1"])).collect()
}
