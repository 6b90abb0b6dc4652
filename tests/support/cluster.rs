//! A real etcd and kube-apiserver on loopback.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, OnceLock};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{PATIENCE, eventually, eventually_eq, free_port, program, repository};

/// The token of a user who may do anything.
pub const ADMIN: &str = "admin-token";

/// Logs each request of a service account before it is handled.
const AUDIT_POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete]
rules: [{level: Metadata, userGroups: ['system:serviceaccounts']}]
";

/// A control plane without nodes. It ends on drop.
pub struct Cluster {
    api_server: Mutex<Option<Daemon>>,
    others: Mutex<Vec<Daemon>>,
    api_server_program: PathBuf,
    etcd_url: String,
    port: u16,
    agent: ureq::Agent,
    folder: TempDir,
}

struct Daemon(Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

impl Cluster {
    /// A cluster of the test's own.
    pub fn start() -> Self {
        let (etcd, api_server_program) = (program("etcd"), program("kube-apiserver"));
        #[allow(deprecated, reason = "it is the provider that the binary uses")]
        drop(rustls::crypto::ring::default_provider().install_default());
        let tls = ureq::tls::TlsConfig::builder().disable_verification(true).build();
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let cluster = Self {
            api_server: Mutex::default(),
            others: Mutex::default(),
            api_server_program,
            etcd_url: format!("http://127.0.0.1:{}", free_port()),
            port: free_port(),
            agent: agent.tls_config(tls).timeout_global(Some(PATIENCE)).build().into(),
            folder: TempDir::new().unwrap(),
        };
        cluster.write("tokens.csv", &format!("{ADMIN},admin,1,\"system:masters\"\n"));
        cluster.write("audit.yaml", AUDIT_POLICY);
        cluster.write("sa.key", &signing_key());
        let (url, peer) = (&cluster.etcd_url, free_port());
        let flags = format!(
            "--data-dir=etcd --listen-client-urls={url} --advertise-client-urls={url} \
             --listen-peer-urls=http://127.0.0.1:{peer} --unsafe-no-fsync"
        );
        cluster.others.lock().unwrap().push(cluster.spawn(&etcd, &flags));
        cluster.start_api_server();
        cluster
    }

    /// One cluster for all tests that keep to their own namespaces.
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<(Cluster, Child)> = OnceLock::new();
        let (cluster, _) = SHARED.get_or_init(|| {
            let cluster = Self::start();
            // A static is never dropped, so a shell cleans up once this process closes its input.
            let mut janitor = Command::new("sh");
            janitor.args(["-c", r#"trap '' INT; read _; kill -9 "$@"; sleep 1; rm -rf "$0""#]);
            janitor.arg(cluster.folder.path());
            janitor.arg(cluster.others.lock().unwrap()[0].0.id().to_string());
            janitor.arg(cluster.api_server.lock().unwrap().as_ref().unwrap().0.id().to_string());
            janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
            (cluster, janitor.spawn().unwrap())
        });
        cluster
    }

    /// Kills the API server. etcd keeps the objects.
    pub fn stop_api_server(&self) {
        self.api_server.lock().unwrap().take();
    }

    /// Starts the API server on its usual port, and waits until it is ready.
    pub fn start_api_server(&self) {
        let (etcd, port) = (&self.etcd_url, self.port);
        let flags = format!(
            "--etcd-servers={etcd} --bind-address=127.0.0.1 --secure-port={port} \
             --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=certs \
             --token-auth-file=tokens.csv --authorization-mode=RBAC \
             --disable-admission-plugins=ServiceAccount --service-account-key-file=sa.key \
             --service-account-signing-key-file=sa.key --service-account-issuer=https://127.0.0.1 \
             --service-cluster-ip-range=10.96.0.0/16,fd00:96::/112 --audit-policy-file=audit.yaml \
             --audit-log-path=audit.log"
        );
        let mut daemon = self.spawn(&self.api_server_program, &flags);
        eventually_eq(200, || {
            let log = || fs::read_to_string(self.folder.path().join("kube-apiserver.log"));
            assert!(daemon.0.try_wait().unwrap().is_none(), "it ended:\n{}", log().unwrap());
            self.request("GET", "/readyz", &Value::Null).0
        });
        *self.api_server.lock().unwrap() = Some(daemon);
    }

    /// Starts garbage collection and namespace deletion, in a cluster of the test's own. CRDs
    /// that come later are noticed only after 30 s.
    pub fn start_controllers(&self) {
        let flags = format!(
            "--controllers=garbage-collector-controller,namespace-controller \
             --leader-elect=false --secure-port=0 --kubeconfig={}",
            self.kubeconfig().file_name().unwrap().display()
        );
        let daemon = self.spawn(&program("kube-controller-manager"), &flags);
        self.others.lock().unwrap().push(daemon);
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    /// The admin's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.kubeconfig_for(ADMIN, "default")
    }

    /// A kubeconfig with this token and default namespace.
    pub fn kubeconfig_for(&self, token: &str, namespace: &str) -> PathBuf {
        let authority = self.folder.path().join("certs/apiserver.crt");
        let server = json!({"server": self.url(), "certificate-authority": authority});
        let context = json!({"cluster": "test", "user": "test", "namespace": namespace});
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": context}],
        });
        self.write(&format!("kubeconfig-{}", fastrand::u64(..)), &config.to_string())
    }

    /// `kubectl` as the admin.
    pub fn kubectl(&self) -> Command {
        let mut command = Command::new(program("kubectl"));
        command.env_clear().env("HOME", self.folder.path()).env("KUBECONFIG", self.kubeconfig());
        command
    }

    /// A token of a service account, which is made if it is missing.
    pub fn token(&self, namespace: &str, account: &str) -> String {
        let accounts = format!("/api/v1/namespaces/{namespace}/serviceaccounts");
        self.request("POST", &accounts, &json!({"metadata": {"name": account}}));
        let reply = self.expect("POST", &format!("{accounts}/{account}/token"), &json!({}));
        reply["status"]["token"].as_str().unwrap().into()
    }

    /// The verb and URL of each request that a service account has made.
    pub fn requests_by(&self, namespace: &str, account: &str) -> Vec<(String, String)> {
        let user = format!("\"system:serviceaccount:{namespace}:{account}\"");
        let log = fs::read_to_string(self.folder.path().join("audit.log")).unwrap_or_default();
        let lines = log.lines().filter(|line| line.contains(&user));
        let entries = lines.filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        entries.map(|entry| (text(&entry["verb"]), text(&entry["requestURI"]))).collect()
    }

    pub fn create_namespace(&self, name: &str) {
        self.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
    }

    /// Applies an object, and then its status if it has one. Returns its path.
    #[track_caller]
    pub fn apply(&self, object: &Value) -> String {
        let path = path_of(object);
        self.expect("APPLY", &format!("{path}?fieldManager=test&force=true"), object);
        if object["status"].as_object().is_some_and(|status| !status.is_empty()) {
            self.patch(&format!("{path}/status"), &json!({"status": object["status"]}));
        }
        path
    }

    /// Applies each document of a YAML text, and returns their paths.
    #[track_caller]
    pub fn apply_yaml(&self, text: &str) -> Vec<String> {
        let objects: Vec<Value> = serde_saphyr::from_multiple(text).unwrap();
        objects.iter().filter(|object| !object.is_null()).map(|o| self.apply(o)).collect()
    }

    /// Applies the CRD in a file, and waits until its objects can be listed.
    #[track_caller]
    pub fn install_crd(&self, file: &Path) {
        self.apply_crd(serde_saphyr::from_str(&fs::read_to_string(file).unwrap()).unwrap());
    }

    /// Installs other projects' CRDs, by their plurals; see [`crd`].
    pub fn install_crds(&self, plurals: &str) {
        plurals.split(' ').for_each(|plural| self.apply_crd(crd(plural)));
    }

    /// As [`Self::install_crd`].
    #[track_caller]
    pub fn apply_crd(&self, mut crd: Value) {
        crd.as_object_mut().unwrap().remove("status");
        self.apply(&crd);
        let spec = &crd["spec"];
        let served = spec["versions"].as_array().unwrap().iter().find(|v| v["served"] == true);
        let parts = [&spec["group"], &served.unwrap()["name"], &spec["names"]["plural"]];
        let path = format!("/apis/{}", parts.map(|part| part.as_str().unwrap()).join("/"));
        eventually("the CRD", || self.get(&path).ok_or("not served"));
    }

    /// The object or list at a path, unless it is missing.
    #[track_caller]
    pub fn get(&self, path: &str) -> Option<Value> {
        let (code, body) = self.request("GET", path, &Value::Null);
        assert!(matches!(code, 200 | 404), "GET {path}: {code} {body}");
        (code == 200).then_some(body)
    }

    /// The items of the list at a path.
    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        self.expect("GET", path, &Value::Null)["items"].as_array().cloned().unwrap_or_default()
    }

    /// Sends a merge patch, and returns the object.
    #[track_caller]
    pub fn patch(&self, path: &str, patch: &Value) -> Value {
        self.expect("PATCH", path, patch)
    }

    #[track_caller]
    pub fn delete(&self, path: &str) {
        self.expect("DELETE", path, &Value::Null);
    }

    /// A request that must succeed.
    #[track_caller]
    pub fn expect(&self, method: &str, path: &str, body: &Value) -> Value {
        let (code, reply) = self.request(method, path, body);
        assert!((200..300).contains(&code), "{method} {path}: {code} {reply}");
        reply
    }

    /// A request as the admin; the status is 0 if there was no response. `APPLY` stands for a
    /// server-side apply.
    pub fn request(&self, method: &str, path: &str, body: &Value) -> (u16, Value) {
        match self.send(method, path, body) {
            Ok(mut reply) => {
                let text = reply.body_mut().with_config().read_to_string().unwrap_or_default();
                (reply.status().as_u16(), serde_json::from_str(&text).unwrap_or(text.into()))
            }
            Err(error) => (0, error.to_string().into()),
        }
    }

    /// As [`Self::request`], leaving the body to be read, as for a watch.
    pub fn send(
        &self,
        method: &str,
        path: &str,
        body: &Value,
    ) -> Result<ureq::http::Response<ureq::Body>, ureq::Error> {
        let (method, content_type) = match method {
            "APPLY" => ("PATCH", "application/apply-patch+yaml"),
            "PATCH" => ("PATCH", "application/merge-patch+json"),
            other => (other, "application/json"),
        };
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(self.url() + path)
            .header("authorization", format!("Bearer {ADMIN}"))
            .header("content-type", content_type);
        match body {
            Value::Null => self.agent.run(request.body(()).unwrap()),
            body => self.agent.run(request.body(body.to_string()).unwrap()),
        }
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::write(&path, text).unwrap();
        path
    }

    fn spawn(&self, program: &Path, flags: &str) -> Daemon {
        let log = self.folder.path().join(program.file_name().unwrap()).with_extension("log");
        let mut command = Command::new(program);
        command.args(flags.split_whitespace()).env_clear().current_dir(&self.folder);
        // Go otherwise spends much of a short life on collecting garbage.
        command.env("GOGC", "400");
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(log).unwrap());
        Daemon(command.spawn().unwrap())
    }
}

/// An object's path in the API.
pub fn path_of(object: &Value) -> String {
    let version = object["apiVersion"].as_str().unwrap();
    let root = if version.contains('/') { "apis" } else { "api" };
    let kind = object["kind"].as_str().unwrap().to_lowercase();
    let plural = match kind.strip_suffix('y').filter(|stem| !stem.ends_with('a')) {
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with('s') => format!("{kind}es"),
        None => format!("{kind}s"),
    };
    let metadata = &object["metadata"];
    let scope = metadata["namespace"].as_str().map(|name| format!("namespaces/{name}/"));
    let name = metadata["name"].as_str().unwrap();
    format!("/{root}/{version}/{}{plural}/{name}", scope.unwrap_or_default())
}

/// A throwaway P-256 key (RFC 5915) that signs service account tokens.
fn signing_key() -> String {
    let scalar: [u8; 32] = std::array::from_fn(|_| fastrand::u8(1..0xff));
    let (head, curve) =
        (b"\x30\x31\x02\x01\x01\x04\x20", b"\xa0\x0a\x06\x08*\x86H\xce=\x03\x01\x07");
    let der = data_encoding::BASE64.encode(&[&head[..], &scalar, curve].concat());
    let label = "EC PRIVATE KEY";
    format!("-----BEGIN {label}-----\n{der}\n-----END {label}-----\n")
}

/// The CRD of another project: the upstream one under `ZONELET_TEST_DATA`, and otherwise a small
/// one of our own. That data has none for the Gateway API's newest kinds.
pub fn crd(plural: &str) -> Value {
    let (project, kind, versions) = match plural {
        "dnsrecords" => (Some("gardener"), "DNSRecord", ""),
        "dnsendpoints" => (Some("external-dns"), "DNSEndpoint", "v1alpha1"),
        "gateways" => (Some("gateway-api"), "Gateway", "v1 v1beta1"),
        "httproutes" => (Some("gateway-api"), "HTTPRoute", "v1 v1beta1"),
        "grpcroutes" => (Some("gateway-api"), "GRPCRoute", "v1"),
        "tlsroutes" => (Some("gateway-api"), "TLSRoute", "v1 v1alpha2"),
        "tcproutes" => (None, "TCPRoute", "v1alpha2"),
        "udproutes" => (None, "UDPRoute", "v1"),
        "listenersets" => (None, "ListenerSet", "v1"),
        "ingressroutes" => (None, "IngressRoute", "v1alpha1"),
        "ingressroutetcps" => (None, "IngressRouteTCP", "v1alpha1"),
        "ingressrouteudps" => (None, "IngressRouteUDP", "v1alpha1"),
        "httpproxies" => (None, "HTTPProxy", "v1"),
        "virtualservices" => (None, "VirtualService", "v1 v1beta1"),
        "istio-gateways" => (None, "Gateway", "v1 v1beta1"),
        _ => panic!("no CRD is known for {plural}"),
    };
    let read = |file: PathBuf| serde_saphyr::from_str(&fs::read_to_string(file).unwrap()).unwrap();
    if let Some((data, project)) = std::env::var_os("ZONELET_TEST_DATA").zip(project) {
        return read(Path::new(&data).join(format!("crds/{project}-{plural}.yaml")));
    } else if kind == "DNSRecord" {
        return read(repository("deploy/crds/dnsrecord.yaml"));
    }
    let (plural, group) = match plural {
        "dnsendpoints" => (plural, "externaldns.k8s.io"),
        "httpproxies" => (plural, "projectcontour.io"),
        "virtualservices" => (plural, "networking.istio.io"),
        "istio-gateways" => ("gateways", "networking.istio.io"),
        _ if plural.starts_with("ingressroute") => (plural, "traefik.io"),
        _ => (plural, "gateway.networking.k8s.io"),
    };
    let any = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let version = |(index, name)| {
        json!({
            "name": name, "served": true, "storage": index == 0,
            "schema": {"openAPIV3Schema": any}, "subresources": {"status": {}},
        })
    };
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {
            "name": format!("{plural}.{group}"),
            "annotations": {"api-approved.kubernetes.io": "unapproved"},
        },
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": Vec::from_iter(versions.split(' ').enumerate().map(version)),
        },
    })
}
