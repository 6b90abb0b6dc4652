//! A cluster of `scripts/node-cluster`, and a shell on each of its machines.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::support::*;

pub const IMAGE: &str = concat!("zonelet:", env!("CARGO_PKG_VERSION"));
const KUBELET_PATIENCE: Duration = Duration::from_secs(120);

const DNS_RECORD: &str = "
apiVersion: extensions.gardener.cloud/v1alpha1
kind: DNSRecord
metadata: {name: api, namespace: garden}
spec: {type: zonelet, name: api.lab.test, recordType: A, values: [192.0.2.1], secretRef: {name: none}}";
pub const FINALIZERS: &str =
    "kubectl -n garden get dnsrecord api -o jsonpath={.metadata.finalizers[*]}";

/// Where a command runs.
#[derive(Debug, Clone, Copy)]
pub enum Place {
    /// As the user `dev`.
    Laptop,
    Node(u8),
    /// The pod `client`.
    Pod,
}

pub struct Lab {
    folder: TempDir,
    nodes: u8,
    started: Instant,
}

impl Lab {
    /// A cluster of the test's own, with the image `ZONELET_TEST_IMAGE`. With no nodes there is
    /// only the laptop.
    pub fn start(nodes: u8) -> Self {
        let image = given("ZONELET_TEST_IMAGE");
        let tools = [binary(), program("helm"), program("kubectl")];
        // Nothing may rely on the usual addresses of Services.
        let services = if nodes == 1 { "10.96" } else { "10.2" };
        let lab = Self { folder: TempDir::new().unwrap(), nodes, started: Instant::now() };
        succeed(lab.script("up").arg(nodes.to_string()).env("SERVICES", services));
        succeed(lab.script("load").arg(image));
        // The user cannot read the checkout wherever it lies, so it gets copies.
        let copy = r#"install "$1" "$2" "$3" /usr/local/bin; cd /var/lib/dev; cp -R "$4" .
            [ ! -e "$KUBECONFIG" ] || install -D "$KUBECONFIG" .kube/config; chown -R dev ."#;
        let mut on_laptop = lab.script("on");
        succeed(
            on_laptop
                .args(["laptop", "sh", "-ec", copy, "sh"])
                .args(tools)
                .arg(repository("deploy")),
        );
        if nodes > 0 {
            lab.sh("kubectl run client --image busybox:1.37 --grace-period 0
            kubectl run web --image busybox:1.37 --port 80 --expose -- \
                sh -c 'echo hello >/tmp/index.html; exec httpd -f -h /tmp'
            kubectl apply -f deploy/crds
            kubectl wait --for condition=Ready pod/client --timeout 120s");
        }
        lab.begin("the cluster is up");
        lab
    }

    pub fn script(&self, verb: &str) -> Command {
        let mut command = Command::new(repository("scripts/node-cluster"));
        command.arg(verb).arg(self.folder.path());
        command
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    /// Marks a step in the output of a test that fails.
    pub fn begin(&self, step: &str) {
        println!("{} s: {step}", self.started.elapsed().as_secs());
    }

    pub fn try_in(&self, place: Place, script: &str) -> Ran {
        let as_dev = "laptop setpriv --reuid dev --regid dev --init-groups env -i -C /var/lib/dev \
                      HOME=/var/lib/dev XDG_RUNTIME_DIR=/run/user/4242 PATH=/usr/local/bin:/usr/bin:/usr/sbin";
        let prefix = match place {
            Place::Laptop => as_dev.into(),
            Place::Node(number) => format!("node{number}"),
            Place::Pod => format!("{as_dev} kubectl exec client --"),
        };
        run(self.script("on").args(prefix.split_whitespace()).args(["sh", "-ec", script]))
    }

    #[track_caller]
    pub fn run_in(&self, place: Place, script: &str) -> String {
        let ran = self.try_in(place, script);
        assert_eq!(ran.code, Some(0), "{place:?}: {script}\n{}{}", ran.stdout, ran.stderr);
        ran.stdout
    }

    /// Runs on the laptop.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.run_in(Place::Laptop, script)
    }

    #[track_caller]
    pub fn apply(&self, yaml: &str) {
        self.sh(&format!("kubectl apply -f - <<'END'\n{yaml}\nEND"));
    }

    /// Runs `script` until it prints `wanted`.
    #[track_caller]
    pub fn wait_for(&self, place: Place, script: &str, wanted: &str) {
        let deadline = Instant::now() + KUBELET_PATIENCE;
        loop {
            let ran = self.try_in(place, script);
            if ran.stdout.trim() == wanted {
                return;
            }
            assert!(Instant::now() < deadline, "{place:?}: {script}\nwanted {wanted:?}: {ran:?}");
            std::thread::sleep(Duration::from_millis(500));
        }
    }

    /// Waits until programs in that place get these IPv4 addresses.
    #[track_caller]
    pub fn resolves(&self, place: Place, name: &str, addresses: &str) {
        self.wait_for(place, &lookup(place, name), addresses);
    }

    pub fn service_address(&self, namespace: &str, name: &str) -> String {
        self.sh(&format!(
            "kubectl -n {namespace} get service {name} -o jsonpath={{.spec.clusterIP}}"
        ))
    }

    /// An Ingress without a status, which leads to the Service `web`.
    pub fn add_ingress(&self, host: &str) {
        self.sh(&format!("kubectl create ingress {host} --rule '{host}/*=web:80'"));
    }

    /// A `DNSRecord` for `api.lab.test`.
    pub fn add_dns_record(&self) {
        self.sh("kubectl create namespace garden");
        self.apply(DNS_RECORD);
    }

    /// Has the laptop ask systemd-resolved. It gets a global server, as Gardener's set-up for
    /// developers writes one.
    pub fn use_resolved(&self) {
        self.sh("sudo mkdir -p /etc/systemd/resolved.conf.d
            printf '[Resolve]\\nDNS=172.18.0.1\\n' | sudo tee /etc/systemd/resolved.conf.d/other.conf
            sudo ln -sf /run/systemd/resolve/stub-resolv.conf /etc/resolv.conf
            sudo systemctl start systemd-resolved");
    }

    pub fn use_dnsmasq(&self) {
        self.sh("sudo mkdir -p /etc/dnsmasq.d
            printf '%s\\n' bind-interfaces listen-address=127.0.0.1 no-resolv server=172.18.0.1 | sudo tee /etc/dnsmasq.conf
            echo nameserver 127.0.0.1 | sudo tee /etc/resolv.conf
            sudo systemctl start dnsmasq");
    }

    pub fn try_install(&self, more: &str) -> Ran {
        self.try_in(
            Place::Laptop,
            &format!("zonelet install --zone lab.test --image {IMAGE} {more}"),
        )
    }

    /// Installs with the zone `lab.test`, and returns what that printed.
    #[track_caller]
    pub fn install(&self, more: &str) -> String {
        let ran = self.try_install(&format!("--yes {more}"));
        assert_eq!(ran.code, Some(0), "{}{}", ran.stdout, ran.stderr);
        println!("{}", ran.stdout);
        self.begin("it is installed");
        ran.stdout
    }

    /// A pod, each node and the laptop.
    pub fn everywhere(&self) -> Vec<Place> {
        let nodes = (1..=self.nodes).map(Place::Node);
        [Place::Pod].into_iter().chain(nodes).chain([Place::Laptop]).collect()
    }

    /// All that `install` may touch outside its namespace.
    pub fn state(&self) -> String {
        let cluster = "kubectl -n kube-system get configmaps -o custom-columns=:metadata.name
            kubectl -n kube-system get configmap coredns -o jsonpath={.data}
            kubectl -n kube-system get deployment coredns -o jsonpath={.spec}
            kubectl get clusterroles,clusterrolebindings,roles,rolebindings -A -o name";
        let laptop = "ip -br link; cat /etc/resolv.conf
            sudo find /etc/systemd /etc/dnsmasq.d /usr/local/sbin /var/run/zonelet* /var/lib/dev 2>&1 |
                grep -v -e /.kube -e /.cache/helm -e '/.cache$' | sort";
        let nodes = (1..=self.nodes).map(|it| self.run_in(Place::Node(it), "cat /etc/resolv.conf"));
        let cluster = if self.nodes > 0 { self.sh(cluster) } else { String::new() };
        cluster + &self.sh(laptop) + &String::from_iter(nodes)
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.begin("the end");
        if std::thread::panicking() {
            let state =
                "kubectl get pods -A -o wide; kubectl -n kube-system get configmap coredns -o jsonpath={.data}
                kubectl -n zonelet logs -l app.kubernetes.io/instance --prefix --tail 10 || :
                sudo journalctl --no-pager -n 20";
            println!("{}", self.try_in(Place::Laptop, state).stdout);
        }
        run(&mut self.script("down"));
    }
}

/// A script that prints a name's IPv4 addresses, sorted.
pub fn lookup(place: Place, name: &str) -> String {
    let addresses = match place {
        Place::Pod => format!("nslookup -type=a {name}. | sed -n '/^Name/,$s/^Address: //p'"),
        _ => format!("getent ahostsv4 {name}. | cut -d' ' -f1"),
    };
    format!("{addresses} | sort -u | xargs")
}
