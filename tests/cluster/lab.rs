//! A namespace of the test's own, in which zonelet has just the rights that the manual lists.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Once;

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::{self, Ran, Zonelet, eventually, eventually_eq};

pub const FINALIZER: &str = "extensions.gardener.cloud/dnsrecord";
pub const OPERATION: &str = "gardener.cloud/operation";
pub const TIMESTAMP: &str = "gardener.cloud/timestamp";

/// The rules of the role in `docs/kubernetes.md`.
pub fn documented_rules() -> Value {
    let manual = include_str!("../../docs/kubernetes.md");
    let block = manual.split("```yaml\n").find(|block| block.starts_with("rules:")).unwrap();
    serde_saphyr::from_str::<Value>(block.split_once("```").unwrap().0).unwrap()["rules"].take()
}

pub struct Lab<'a> {
    pub cluster: &'a Cluster,
    pub namespace: String,
    pub kubeconfig: PathBuf,
}

impl Lab<'static> {
    /// A lab in the shared cluster, which has the usual CRDs.
    pub fn shared() -> Self {
        static INSTALL: Once = Once::new();
        let cluster = Cluster::shared();
        INSTALL.call_once(|| {
            cluster
                .install_crds("gateways httproutes grpcroutes tlsroutes dnsrecords dnsendpoints");
        });
        Self::within(cluster)
    }
}

impl<'a> Lab<'a> {
    pub fn within(cluster: &'a Cluster) -> Self {
        let lab = Self::without_rights(cluster);
        lab.grant(&lab.namespace, &documented_rules());
        lab
    }

    pub fn without_rights(cluster: &'a Cluster) -> Self {
        let namespace = format!("lab-{:08x}", fastrand::u32(..));
        cluster.create_namespace(&namespace);
        let kubeconfig = cluster.kubeconfig_for(&cluster.token(&namespace, "zonelet"), &namespace);
        Self { cluster, namespace, kubeconfig }
    }

    /// Sets the rights of this lab's zonelet in a namespace.
    pub fn grant(&self, namespace: &str, rules: &Value) {
        let metadata = json!({"name": self.namespace, "namespace": namespace});
        let version = "rbac.authorization.k8s.io/v1";
        self.apply(
            json!({"apiVersion": version, "kind": "Role", "metadata": metadata, "rules": rules}),
        );
        self.apply(json!({
            "apiVersion": version, "kind": "RoleBinding", "metadata": metadata,
            "roleRef": {"kind": "Role", "name": self.namespace},
            "subjects": [{"kind": "ServiceAccount", "name": "zonelet", "namespace": self.namespace}],
        }));
        // The API server authorizes from a cache, which follows a moment later.
        for rule in rules.as_array().unwrap() {
            let resource = rule["resources"][0].as_str().unwrap();
            let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
            let review = json!({"spec": {
                "user": format!("system:serviceaccount:{}:zonelet", self.namespace),
                "resourceAttributes": {
                    "namespace": namespace, "group": rule["apiGroups"][0], "resource": resource,
                    "subresource": subresource, "verb": rule["verbs"][0],
                },
            }});
            let url = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
            eventually_eq(true, || {
                self.cluster.expect("POST", url, &review)["status"]["allowed"].take()
            });
        }
    }

    /// Another namespace that this lab's zonelet may use, given `--namespace`.
    pub fn neighbour(&self) -> Self {
        let other = Self::without_rights(self.cluster);
        self.grant(&other.namespace, &documented_rules());
        other
    }

    /// `zonelet serve` for this namespace and the zone `lab.test`.
    pub fn command(&self, flags: &str) -> Command {
        let mut command = Zonelet::command();
        command.args(["--kubernetes", "--zone", "lab.test", "--namespace", &self.namespace]);
        command.args(flags.split_whitespace()).env("KUBECONFIG", &self.kubeconfig);
        command
    }

    #[track_caller]
    pub fn serve(&self, flags: &str) -> Zonelet {
        Zonelet::spawn(&mut self.command(flags)).ready()
    }

    /// Runs a subcommand for this namespace.
    pub fn run(&self, kubeconfig: &PathBuf, arguments: &str) -> Ran {
        let mut command = support::zonelet();
        command.args(arguments.split_whitespace()).args(["--namespace", &self.namespace]);
        support::run(command.env("KUBECONFIG", kubeconfig))
    }

    /// Applies an object, by default in this namespace, and returns its path.
    #[track_caller]
    pub fn apply(&self, mut object: Value) -> String {
        if object["metadata"]["namespace"].is_null() {
            object["metadata"]["namespace"] = self.namespace.as_str().into();
        }
        self.cluster.apply(&object)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.cluster.get(path).unwrap_or_default()
    }

    /// Waits until the field at a JSON pointer has a value, and returns the object.
    #[track_caller]
    pub fn wait_for(&self, path: &str, pointer: &str, wanted: impl Into<Value>) -> Value {
        let wanted = wanted.into();
        eventually(&format!("{pointer} to be {wanted}"), || {
            let object = self.get(path);
            let field = object.pointer(pointer).unwrap_or_default();
            if *field == wanted { Ok(object) } else { Err(object.to_string()) }
        })
    }

    #[track_caller]
    pub fn wait_until_gone(&self, path: &str) {
        eventually_eq(None, || self.cluster.get(path));
    }

    /// Waits until Gardener would call the record ready.
    #[track_caller]
    pub fn ready(&self, path: &str) -> Value {
        eventually("a ready record", || {
            let record = self.get(path);
            if is_ready(&record) { Ok(record) } else { Err(record.to_string()) }
        })
    }

    /// Waits for the state `Error`, and returns the cause.
    #[track_caller]
    pub fn error(&self, path: &str) -> String {
        let record = self.wait_for(path, "/status/lastOperation/state", "Error");
        record["status"]["lastError"]["description"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn annotate(&self, path: &str, annotations: Value) -> Value {
        self.cluster.patch(path, &json!({"metadata": {"annotations": annotations}}))
    }

    pub fn records(&self) -> String {
        format!("/apis/extensions.gardener.cloud/v1alpha1/namespaces/{}/dnsrecords", self.namespace)
    }

    /// Each mirror as "host type values", sorted, with "?" behind one that is not ready.
    pub fn mirrors(&self) -> Vec<String> {
        let mirrors =
            self.cluster.list(&format!("{}?labelSelector=origin=zonelet", self.records()));
        let describe = |mirror: &Value| {
            let spec = &mirror["spec"];
            let words = [&spec["name"], &spec["recordType"]].into_iter();
            let words = words.chain(spec["values"].as_array().unwrap());
            let words: Vec<_> = words.map(|word| word.as_str().unwrap()).collect();
            words.join(" ") + if is_ready(mirror) { "" } else { " ?" }
        };
        let mut all: Vec<_> = mirrors.iter().map(describe).collect();
        all.retain(|line| !line.starts_with("barrier"));
        all.sort();
        all
    }

    /// Each of zonelet's Events as "object reason: message", sorted.
    pub fn events(&self) -> Vec<String> {
        let path =
            format!("/api/v1/namespaces/{}/events?fieldSelector=source=zonelet", self.namespace);
        let events = self.cluster.list(&path);
        let describe = |event: &Value| {
            let parts = [&event["involvedObject"]["name"], &event["reason"], &event["message"]];
            let [name, reason, message] = parts.map(|part| part.as_str().unwrap());
            format!("{name} {reason}: {message}")
        };
        let mut all: Vec<_> = events.iter().map(describe).collect();
        all.sort();
        all
    }

    /// Waits for an Event that starts like this, and returns it.
    #[track_caller]
    pub fn event(&self, start: &str) -> String {
        eventually(start, || {
            let events = self.events();
            events.iter().find(|event| event.starts_with(start)).cloned().ok_or(events)
        })
    }

    /// Returns when zonelet has dealt with all that came before: an Ingress waits behind all other
    /// work, and its mirror takes several round trips.
    #[track_caller]
    pub fn barrier(&self) {
        let name = format!("barrier-{}", fastrand::u32(..));
        self.apply(ingress(&name, &[&format!("{name}.lab.test")], &["192.0.2.255"]));
        let is_mirror =
            |it: &Value| it["spec"]["name"] == format!("{name}.lab.test") && is_ready(it);
        eventually_eq(true, || self.cluster.list(&self.records()).iter().any(is_mirror));
    }

    /// The writes that zonelet has tried, apart from its Lease and the barriers.
    pub fn writes(&self) -> Vec<String> {
        let requests = self.cluster.requests_by(&self.namespace, "zonelet").into_iter();
        let writes =
            requests.filter(|(verb, _)| !["get", "list", "watch"].contains(&verb.as_str()));
        let writes = writes.map(|(verb, url)| format!("{verb} {}", url.split('?').next().unwrap()));
        writes.filter(|write| !write.contains("/leases") && !write.contains("barrier")).collect()
    }
}

/// Gardener's rules for a ready record.
pub fn is_ready(record: &Value) -> bool {
    let (status, annotations) = (&record["status"], &record["metadata"]["annotations"]);
    let second = |time: &Value| Some(time.as_str()?.parse::<jiff::Timestamp>().ok()?.as_second());
    status.get("lastError").is_none()
        && status["observedGeneration"] == record["metadata"]["generation"]
        && annotations.get(OPERATION).is_none()
        && status["lastOperation"]["state"] == "Succeeded"
        && second(&annotations[TIMESTAMP]) <= second(&status["lastOperation"]["lastUpdateTime"])
}

/// What `zonelet explain` says about a name.
pub fn explain(server: &Zonelet, name: &str) -> String {
    let arguments = ["explain", name, "--http", &server.http.to_string()];
    support::run(support::zonelet().args(arguments)).stdout
}

pub fn ttl(server: &Zonelet, name: &str, rtype: &str) -> u32 {
    server.ask(name, rtype).answers[0].ttl
}

/// Changes an object under construction.
pub trait With {
    /// Sets the field at a path such as `spec.ttl`.
    fn with(self, path: &str, value: Value) -> Value;
    /// Adds one of external-dns's annotations.
    fn annotated(self, key: &str, value: &str) -> Value;
}

impl With for Value {
    fn with(mut self, path: &str, value: Value) -> Value {
        *path.split('.').fold(&mut self, |field, key| &mut field[key]) = value;
        self
    }

    fn annotated(mut self, key: &str, value: &str) -> Value {
        self["metadata"]["annotations"][format!("external-dns.kubernetes.io/{key}")] = value.into();
        self
    }
}

pub fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// The status of an Ingress or a Service with these addresses or host names.
pub fn balancer(targets: &[&str]) -> Value {
    let entry = |target: &&str| match target.parse::<std::net::IpAddr>() {
        Ok(_) => json!({"ip": target}),
        Err(_) => json!({"hostname": target}),
    };
    json!({"loadBalancer": {"ingress": Value::from_iter(targets.iter().map(entry))}})
}

pub fn ingress(name: &str, hosts: &[&str], targets: &[&str]) -> Value {
    let spec = json!({
        "defaultBackend": {"service": {"name": "web", "port": {"number": 80}}},
        "rules": Value::from_iter(hosts.iter().map(|host| json!({"host": host}))),
    });
    object("networking.k8s.io/v1", "Ingress", name, spec).with("status", balancer(targets))
}

pub fn service(name: &str, kind: &str, port: u16) -> Value {
    let service = object("v1", "Service", name, json!({"type": kind, "ports": [{"port": port}]}));
    match kind {
        "LoadBalancer" => service.with("spec.allocateLoadBalancerNodePorts", json!(false)),
        _ => service,
    }
}

/// An EndpointSlice whose endpoints' addresses say its family.
pub fn slice(name: &str, service: &str, endpoints: Value) -> Value {
    let is_ipv6 = endpoints[0]["addresses"][0].as_str().is_some_and(|it| it.contains(':'));
    json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
        "metadata": {"name": name, "labels": {"kubernetes.io/service-name": service}},
        "addressType": if is_ipv6 { "IPv6" } else { "IPv4" }, "endpoints": endpoints,
    })
}

pub fn record(name: &str, host: &str, rtype: &str, values: &[&str]) -> Value {
    let spec = json!({
        "type": "powerdns", "name": host, "recordType": rtype, "values": values,
        "secretRef": {"name": "dns"},
    });
    object("extensions.gardener.cloud/v1alpha1", "DNSRecord", name, spec)
}

pub fn endpoint(name: &str, endpoints: Value) -> Value {
    object("externaldns.k8s.io/v1alpha1", "DNSEndpoint", name, json!({"endpoints": endpoints}))
}
