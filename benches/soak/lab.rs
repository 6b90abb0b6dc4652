//! The cluster, the two replicas, and a way to write through each source.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::model::{Model, NAMES, Source};
use crate::secondary::Secondary;
use crate::support::cluster::{Cluster, path_of};
use crate::support::*;

const API_KEY: &str = "soak";

pub struct Replica {
    pub dns: SocketAddr,
    http: SocketAddr,
    running: Mutex<Option<Zonelet>>,
    reports: tempfile::TempDir,
    /// Odd while it is up and ready. A query counts only if this stays the same throughout.
    pub life: AtomicUsize,
}

pub struct Lab {
    pub replicas: [Replica; 2],
    pub secondary: Secondary,
    pub cluster: Cluster,
    pub model: Model,
    nsupdate: PathBuf,
    folder: tempfile::TempDir,
}

impl Replica {
    /// Allocated bytes that are in use, and open descriptors. Resident memory would also show what
    /// the allocator keeps for later.
    pub fn usage(&self) -> (usize, usize) {
        let id = self.running.lock().unwrap().as_ref().unwrap().process.id();
        let bytes = std::fs::read_to_string(self.reports.path().join("bytes")).unwrap();
        (bytes.parse().unwrap(), std::fs::read_dir(format!("/proc/{id}/fd")).unwrap().count())
    }
}

impl Lab {
    pub fn start() -> Self {
        let replica = |()| {
            let [dns, http] = [(); 2].map(|()| (Ipv4Addr::LOCALHOST, free_port()).into());
            Replica {
                dns,
                http,
                running: None.into(),
                reports: tempfile::tempdir().unwrap(),
                life: 0.into(),
            }
        };
        let (replicas, folder) = ([(); 2].map(replica), tempfile::tempdir().unwrap());
        let compile = ["-shared", "-fPIC", "-o", "heap.so"];
        let source = repository("benches/soak/heap.c");
        succeed(Command::new(program("gcc")).args(compile).arg(source).current_dir(&folder));
        let lab = Self {
            secondary: Secondary::start(folder.path(), replicas.each_ref().map(|it| it.dns)),
            replicas,
            nsupdate: program("nsupdate"),
            cluster: Cluster::start(),
            model: Model::new(),
            folder,
        };
        lab.write_config(0);
        lab.cluster.install_crd(&repository("deploy/crds/dnsrecord.yaml"));
        let secret = data_encoding::BASE64.encode(&[(); 32].map(|()| fastrand::u8(..)));
        lab.replace(
            "soak.key",
            &format!("key \"soak\" {{ algorithm hmac-sha256; secret \"{secret}\"; }};\n"),
        );
        lab.write_zone_file();
        lab.replicas.iter().for_each(|replica| lab.restart(replica));
        lab
    }

    /// Kills the replica with SIGKILL if it runs, and starts it again.
    pub fn restart(&self, replica: &Replica) {
        let mut running = replica.running.lock().unwrap();
        replica.life.fetch_add(running.is_some().into(), SeqCst);
        *running = None;
        let mut command = zonelet();
        command.args(["serve", "--config", "zonelet.toml"]).env("LD_PRELOAD", "./heap.so");
        command.env("SOAK_REPORT_FILE", replica.reports.path().join("bytes"));
        command.envs(std::env::var_os("SOAK_LEAK").map(|bytes| ("SOAK_LEAK", bytes)));
        command.args(["--kubernetes", "--zone", "soak.test", "--zone-file", "file.test.zone"]);
        command.args(["--tsig-key-file", "soak.key", "--listen", &replica.dns.to_string()]);
        command.args(["--http", &replica.http.to_string()]).current_dir(&self.folder);
        command.env("KUBECONFIG", self.cluster.kubeconfig()).env("ZONELET_API_KEY", API_KEY);
        *running = Some(Zonelet::spawn(&mut command).ready());
        replica.life.fetch_add(1, SeqCst);
    }

    /// Writes the name's next version, and tries again until that is acknowledged.
    pub fn write(&self, source: Source, index: usize) {
        let host = source.host(index);
        self.model.write(source, index, |address| {
            eventually(&host, || {
                let replica = &self.replicas[fastrand::usize(..2)];
                match source {
                    Source::Ingress | Source::DnsRecord => {
                        self.write_object(source, &host, address)
                    }
                    Source::Api => self.write_by_api(replica, &host, address),
                    Source::Update => self.write_by_update(replica, &host, address),
                    Source::File => {
                        self.write_zone_file();
                        Ok(())
                    }
                }
            })
        });
    }

    fn write_object(
        &self,
        source: Source,
        host: &str,
        address: Option<Ipv4Addr>,
    ) -> Result<(), String> {
        let metadata = json!({"namespace": "default", "name": host});
        let object = match source {
            Source::Ingress => json!({
                "apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": metadata,
                "spec": {"rules": [{"host": host}]},
            }),
            _ => json!({
                "apiVersion": "extensions.gardener.cloud/v1alpha1", "kind": "DNSRecord", "metadata": metadata,
                "spec": {"type": "zonelet", "name": host, "recordType": "A", "values": [address], "secretRef": {"name": "none"}},
            }),
        };
        let request = |method, suffix: &str, body: &Value| match self.cluster.request(
            method,
            &(path_of(&object) + suffix),
            body,
        ) {
            (200..300, _) => Ok(()),
            (404, reply) if method == "DELETE" && reply["details"]["name"] == host => Ok(()),
            (code, reply) => Err(format!("{code} {reply}")),
        };
        let Some(address) = address else { return request("DELETE", "", &Value::Null) };
        request("APPLY", "?fieldManager=soak&force=true", &object)?;
        match source {
            Source::Ingress => request(
                "PATCH",
                "/status",
                &json!({"status": {"loadBalancer": {"ingress": [{"ip": address}]}}}),
            ),
            _ => Ok(()),
        }
    }

    fn write_by_api(
        &self,
        replica: &Replica,
        host: &str,
        address: Option<Ipv4Addr>,
    ) -> Result<(), String> {
        let records: Vec<_> = address.iter().map(|address| json!({"content": address})).collect();
        let set = json!({"name": format!("{host}."), "type": "A", "ttl": 5, "changetype": "REPLACE", "records": records});
        let url = format!("http://{}/api/v1/servers/localhost/zones/soak.test.", replica.http);
        let sent = http_agent()
            .patch(url)
            .header("X-API-Key", API_KEY)
            .send_json(json!({"rrsets": [set]}));
        match sent.map_err(|error| error.to_string())?.status().as_u16() {
            204 => Ok(()),
            code => Err(code.to_string()),
        }
    }

    fn write_by_update(
        &self,
        replica: &Replica,
        host: &str,
        address: Option<Ipv4Addr>,
    ) -> Result<(), String> {
        let add = address
            .map(|address| format!("update add {host}. 5 A {address}\n"))
            .unwrap_or_default();
        let script = format!(
            "server 127.0.0.1 {}\nzone soak.test.\nupdate delete {host}. A\n{add}send\n",
            replica.dns.port()
        );
        self.replace("update", &script);
        let ran = run(Command::new(&self.nsupdate)
            .args(["-v", "-k", "soak.key", "update"])
            .current_dir(&self.folder));
        if ran.code == Some(0) { Ok(()) } else { Err(ran.stderr) }
    }

    /// Each round changes records: for one replica by a reload, and for the other while it is away.
    pub fn write_config(&self, round: usize) {
        let records =
            ["soak", "file"].map(|zone| format!("round.{zone}.test 10.255.0.{}", round % 256));
        let dynamic =
            format!("allow-transfer = ['127.0.0.1']\nnotify = ['{}']", self.secondary.dns);
        self.replace("zonelet.toml", &format!("records = {records:?}\n[dynamic]\n{dynamic}\n"));
    }

    fn write_zone_file(&self) {
        let line = |index| {
            Some(format!(
                "{}. A {}\n",
                Source::File.host(index),
                self.model.latest(Source::File, index)?
            ))
        };
        let lines: String = (0..NAMES).filter_map(line).collect();
        self.replace(
            "file.test.zone",
            &format!("$TTL 5\n@ SOA ns admin 1 1h 1h 1w 5\n@ NS ns\nns A 127.0.0.1\n{lines}"),
        );
    }

    fn replace(&self, name: &str, text: &str) {
        let path = self.folder.path().join(name);
        let partial = path.with_added_extension("partial");
        std::fs::write(&partial, text).unwrap();
        std::fs::rename(partial, path).unwrap();
    }

    /// The `DNSRecord`s, mirrors included, that have not reached `Succeeded` or are stuck deleting.
    pub fn unfinished_records(&self) -> usize {
        let is_unfinished = |record: &&Value| {
            record["status"]["lastOperation"]["state"] != "Succeeded"
                || record["status"]["observedGeneration"] != record["metadata"]["generation"]
                || !record["metadata"]["deletionTimestamp"].is_null()
        };
        self.cluster
            .list("/apis/extensions.gardener.cloud/v1alpha1/dnsrecords")
            .iter()
            .filter(is_unfinished)
            .count()
    }
}
