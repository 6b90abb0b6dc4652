//! Does the kubelet's part for zonelet's container: its arguments, variables, volumes, service
//! account, capabilities and read-only root all come from the pod's spec.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::chart::{documents, each, text};
use super::network::Network;
use crate::support::cluster::Cluster;
use crate::support::*;

pub const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// The system's folders are there for the test build, which is not static.
const ENTER: &str = r#"
root=$1 binary=$2 capabilities=$3; shift 3
mount --bind "$root" "$root"
for folder in usr bin lib lib64 dev proc; do
    [ ! -e /$folder ] || { mkdir -p "$root/$folder"; mount --rbind /$folder "$root/$folder"; }
done
touch "$root/zonelet"
mount --bind "$binary" "$root/zonelet"
mount -o remount,bind,ro "$root"
exec chroot "$root" setpriv --inh-caps=-all --bounding-set="$capabilities" /zonelet "$@"
"#;

/// The files under [`SERVICE_ACCOUNT`].
pub fn account_files(
    cluster: &Cluster,
    namespace: &str,
    name: &str,
) -> [(&'static str, String); 3] {
    let kubeconfig = &documents(&fs::read_to_string(cluster.kubeconfig()).unwrap())[0];
    let authority = text(&kubeconfig["clusters"][0]["cluster"]["certificate-authority"]);
    [
        ("ca.crt", fs::read_to_string(authority).unwrap()),
        ("namespace", namespace.into()),
        ("token", cluster.token(namespace, name)),
    ]
}

pub struct Pod {
    pub spec: Value,
    pub container: Value,
    root: TempDir,
    api_port: String,
}

impl Pod {
    pub fn new(cluster: &Cluster, namespace: &str, spec: &Value) -> Self {
        let mut containers = each(&spec["initContainers"]).chain(each(&spec["containers"]));
        let pod = Self {
            spec: spec.clone(),
            container: containers.find(|it| it["name"] == "zonelet").unwrap().clone(),
            root: TempDir::new().unwrap(),
            api_port: cluster.url().rsplit(':').next().unwrap().into(),
        };
        for (name, content) in account_files(cluster, namespace, text(&spec["serviceAccountName"]))
        {
            pod.write(SERVICE_ACCOUNT, name, content);
        }
        pod.mount_volumes(cluster, namespace);
        pod
    }

    /// Writes what the ConfigMaps and Secrets hold now.
    pub fn mount_volumes(&self, cluster: &Cluster, namespace: &str) {
        let data = |plural, name: &Value| {
            let path = format!("/api/v1/namespaces/{namespace}/{plural}/{}", text(name));
            cluster.expect("GET", &path, &Value::Null)["data"].take()
        };
        for mount in each(&self.container["volumeMounts"]) {
            let volume = each(&self.spec["volumes"]).find(|it| it["name"] == mount["name"]);
            let (volume, folder) = (volume.unwrap(), text(&mount["mountPath"]));
            if let Some(source) = volume.get("configMap") {
                for (name, value) in data("configmaps", &source["name"]).as_object().unwrap() {
                    self.write(folder, name, text(value));
                }
            }
            if let Some(source) = volume.get("secret").filter(|it| it["items"].is_null()) {
                for (name, value) in data("secrets", &source["secretName"]).as_object().unwrap() {
                    self.write(
                        folder,
                        name,
                        data_encoding::BASE64.decode(text(value).as_ref()).unwrap(),
                    );
                }
            }
            for item in each(&volume["secret"]["items"]) {
                let secret = data("secrets", &volume["secret"]["secretName"]);
                let bytes =
                    data_encoding::BASE64.decode(text(&secret[text(&item["key"])]).as_ref());
                self.write(folder, text(&item["path"]), bytes.unwrap());
            }
        }
    }

    /// As `kubectl exec`, on this host's network. Only the listeners differ from the pod's.
    pub fn exec(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(program("unshare"));
        command.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").arg("-rm");
        self.enter(&mut command, arguments);
        command.env("ZONELET_LISTEN", "127.0.0.1:0").env("ZONELET_HTTP", "127.0.0.1:0");
        // As in `Zonelet::command`.
        command.env("ZONELET_WORKERS", "1");
        command
    }

    /// Starts the container beside the API server, and waits for its readiness probe.
    #[track_caller]
    pub fn start(&self) -> Zonelet {
        let server = Zonelet::spawn(&mut self.exec(&self.arguments()));
        eventually_eq(200, || self.readiness(&server));
        server
    }

    pub fn readiness(&self, server: &Zonelet) -> u16 {
        let probe = self.container.get("readinessProbe").unwrap_or(&self.container["startupProbe"]);
        server.get(text(&probe["httpGet"]["path"])).0
    }

    /// Starts the container just as it is written. The API server is out of its reach.
    pub fn start_within(&self, network: &Network) -> Process {
        for sysctl in each(&self.spec["securityContext"]["sysctls"]) {
            let file = format!("/proc/sys/{}", text(&sysctl["name"]).replace('.', "/"));
            let write = ["-c", r#"echo "$1" >"$0""#, &file, text(&sysctl["value"])];
            succeed(network.command("sh").args(write));
        }
        let mut command = network.command(program("unshare"));
        self.enter(command.arg("-m"), &self.arguments());
        Process::spawn(&mut command)
    }

    /// The number of a port that a probe or a Service gives by name or number.
    pub fn port(&self, port: &Value) -> u64 {
        let named = each(&self.container["ports"]).find(|it| it["name"] == *port);
        named.map_or(port, |it| &it["containerPort"]).as_u64().unwrap()
    }

    pub fn probe_url(&self, probe: &str, pod_address: &str) -> String {
        let get = &self.container[probe]["httpGet"];
        format!("http://{pod_address}:{}{}", self.port(&get["port"]), text(&get["path"]))
    }

    pub fn arguments(&self) -> Vec<&str> {
        each(&self.container["args"]).map(text).collect()
    }

    fn enter(&self, unshare: &mut Command, arguments: &[&str]) {
        // A runtime passes added capabilities on to root alone.
        let is_root = self.spec["securityContext"]["runAsUser"] == 0;
        let added = each(&self.container["securityContext"]["capabilities"]["add"]);
        let added = added.filter(|_| is_root).map(|name| format!(",+{}", text(name)));
        let capabilities = format!("-all{}", String::from_iter(added)).to_lowercase();
        unshare.args(["sh", "-ec", ENTER, "sh"]).arg(self.root.path()).arg(binary());
        unshare.arg(capabilities).args(arguments).env("HOME", "/");
        unshare.env("KUBERNETES_SERVICE_HOST", "127.0.0.1");
        unshare.env("KUBERNETES_SERVICE_PORT", &self.api_port);
        for variable in each(&self.container["env"]) {
            unshare.env(text(&variable["name"]), text(&variable["value"]));
        }
    }

    fn write(&self, folder: &str, name: &str, content: impl AsRef<[u8]>) {
        let folder = self.root.path().join(folder.trim_start_matches('/'));
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(".new"), content).unwrap();
        fs::rename(folder.join(".new"), folder.join(name)).unwrap();
    }
}
