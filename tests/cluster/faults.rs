//! Missing CRDs, missing rights, an API server that goes away, and objects that make no sense.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::lab::{Lab, With, documented_rules, ingress, record};
use crate::support::cluster::Cluster;
use crate::support::{PATIENCE, Zonelet, assert_contains, eventually, eventually_eq, repository};

const PROMISE: Duration = Duration::from_secs(10);

fn lines_with(server: &Zonelet, part: &str) -> usize {
    server.process.log().lines().filter(|line| line.contains(part)).count()
}

fn rules_without(resources: &[&str]) -> Value {
    let mut rules = documented_rules();
    let is_kept = |rule: &Value| !resources.iter().any(|name| rule["resources"][0] == *name);
    rules.as_array_mut().unwrap().retain(is_kept);
    rules
}

/// Waits until zonelet has tried to list a resource once more.
fn await_retries(lab: &Lab<'_>, plural: &str) {
    let tries = || {
        let requests = lab.cluster.requests_by(&lab.namespace, "zonelet");
        requests.iter().filter(|(verb, url)| verb == "list" && url.contains(plural)).count()
    };
    let before = tries();
    eventually_eq(true, || tries() > before);
}

#[test]
fn a_crd_may_come_late_hold_nonsense_and_go_again() {
    let cluster = Cluster::start();
    let lab = Lab::within(&cluster);
    lab.apply(ingress("web", &["web.lab.test"], &["192.0.2.1"]));
    let server = lab.serve("");
    assert_eq!(server.short("web.lab.test", "A"), "192.0.2.1");
    await_retries(&lab, "dnsrecords");
    assert_eq!(lines_with(&server, "dnsrecords"), 1);
    server.process.wait_for_log("the CRD dnsrecords.extensions.gardener.cloud is not installed");

    // A schema that lets anything in.
    let shipped = std::fs::read_to_string(repository("deploy/crds/dnsrecord.yaml")).unwrap();
    let mut crd: Value = serde_saphyr::from_str(&shipped).unwrap();
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    cluster.apply_crd(crd);
    let began = Instant::now();
    let odd = |name| record(name, "odd.lab.test", "A", &[]).with("spec.values", json!({"a": 1}));
    let listed = lab.apply(odd("listed"));
    lab.ready(&lab.apply(record("a", "a.lab.test", "A", &["192.0.2.2"])));
    assert!(began.elapsed() < PROMISE);
    eventually_eq(["web.lab.test A 192.0.2.1"], || lab.mirrors());

    lab.apply(odd("watched"));
    lab.apply(record("b", "b.lab.test", "A", &["192.0.2.3"]));
    server.wait_for("b.lab.test", "A", "192.0.2.3");
    for name in ["listed", "watched"] {
        lab.event(&format!("{name} InvalidValue: it is skipped: spec.values: invalid type"));
    }

    assert_contains(&lab.error(&listed), "spec.values");
    lab.ready(&lab.apply(record("c", "c.lab.test", "A", &["192.0.2.4"])));
    let status = format!("{}/c/status", lab.records());
    cluster.patch(&status, &json!({"status": {"lastOperation": "fine"}}));
    lab.wait_for(&status, "/status/lastOperation/state", "Succeeded");

    // This waits for the finalizers, those of the odd records too.
    cluster.delete("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/dnsrecords.extensions.gardener.cloud");
    eventually_eq(2, || lines_with(&server, "dnsrecords is off"));
    assert_eq!(server.short("a.lab.test", "A"), "NXDOMAIN");
    assert_eq!(server.short("web.lab.test", "A"), "192.0.2.1");
}

#[test]
fn a_403_turns_off_one_source_until_the_right_is_granted() {
    let shared = Lab::shared();
    let lab = Lab::without_rights(shared.cluster);
    lab.grant(&lab.namespace, &rules_without(&["ingresses", "leases"]));
    lab.apply(ingress("web", &["web.lab.test"], &["192.0.2.1"]));
    let path = lab.apply(record("a", "a.lab.test", "A", &["192.0.2.2"]));
    let server = lab.serve("");
    assert_eq!(server.short("a.lab.test", "A"), "192.0.2.2");
    assert_eq!(server.short("web.lab.test", "A"), "NXDOMAIN");
    assert_contains(&super::lab::explain(&server, "web.lab.test"), "ingresses is off");
    await_retries(&lab, "ingresses");
    assert_contains(&server.process.wait_for_log("ingresses is off"), "grant list and watch");
    assert_contains(&server.process.wait_for_log("nothing is written"), "update on leases");
    assert_eq!(lines_with(&server, "(403)"), 2);

    lab.grant(&lab.namespace, &documented_rules());
    let began = Instant::now();
    server.wait_for("web.lab.test", "A", "192.0.2.1");
    lab.ready(&path);
    assert!(began.elapsed() < PROMISE);
}

#[test]
fn a_refused_write_is_logged_once_and_made_up_for() {
    let lab = Lab::shared();
    lab.grant(&lab.namespace, &rules_without(&["dnsrecords/status"]));
    let server = lab.serve("");
    let path = lab.apply(record("a", "a.lab.test", "A", &["192.0.2.2"]));
    eventually_eq(true, || {
        lab.writes().iter().filter(|write| write.ends_with("/status")).count() > 2
    });
    assert_eq!(lines_with(&server, "a write (status) failed"), 1);
    assert_contains(&server.get("/metrics").1, r#"{what="status",result="error"}"#);
    lab.grant(&lab.namespace, &documented_rules());
    lab.ready(&path);
}

#[test]
fn answers_outlast_the_api_server_and_catch_up_whole() {
    let cluster = Cluster::start();
    cluster.install_crd(&repository("deploy/crds/dnsrecord.yaml"));
    let lab = Lab::within(&cluster);
    // More than one page, so that a list can be half done.
    let names: Vec<_> = (0..300).map(|index| format!("n{index:03}")).collect();
    for name in &names {
        let object = ingress(name, &[&format!("{name}.lab.test")], &[]).with("status", Value::Null);
        lab.apply(object.annotated("target", "192.0.2.1"));
    }
    let doomed = lab.apply(ingress("doomed", &["doomed.lab.test"], &["192.0.2.1"]));
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, "[kubernetes]\nmirror = false\n").unwrap();
    let flags = format!("--config {}", config.path().display());
    let running = lab.serve(&flags);
    lab.ready(&lab.apply(record("old", "old.lab.test", "A", &["192.0.2.2"])));

    cluster.stop_api_server();
    running.process.wait_for_log("ingresses is failing and keeps what it has");
    assert_eq!(running.short("doomed.lab.test", "A"), "192.0.2.1");
    assert_eq!(running.get("/readyz").0, 200);
    let starting = Zonelet::spawn(&mut lab.command(&flags));
    starting.process.wait_for_log("ingresses is failing");
    assert_eq!(starting.short("a.10.0.0.1.nip.io", "A"), "10.0.0.1");
    assert_eq!(starting.short("n000.lab.test", "A"), "SERVFAIL");
    assert_eq!(starting.get("/readyz").0, 503);

    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let deadline = Instant::now() + PATIENCE;
            while !is_done.load(Ordering::Relaxed) && Instant::now() < deadline {
                for (name, address) in
                    [("n000", "192.0.2.1"), ("n299", "192.0.2.1"), ("old", "192.0.2.2")]
                {
                    let name = format!("{name}.lab.test");
                    assert_eq!(running.short(&name, "A"), address);
                    assert!([address, "SERVFAIL"].contains(&&*starting.short(&name, "A")));
                }
                std::thread::sleep(Duration::from_millis(1));
            }
        });
        cluster.start_api_server();
        let began = Instant::now();
        cluster.delete(&doomed);
        let new = lab.apply(record("new", "new.lab.test", "A", &["192.0.2.3"]));
        for server in [&running, &starting] {
            server.wait_for("doomed.lab.test", "A", "NXDOMAIN");
            server.wait_for("new.lab.test", "A", "192.0.2.3");
        }
        assert!(began.elapsed() < PROMISE);
        lab.ready(&new);
        is_done.store(true, Ordering::Relaxed);
    });
    assert_eq!(starting.get("/readyz").0, 200);
    assert_eq!(lines_with(&running, "ingresses is failing"), 1);

    // Frozen, it misses a deletion that only the next list can show, and loses a right.
    drop(starting);
    running.process.signal(Signal::SIGSTOP);
    lab.grant(&lab.namespace, &rules_without(&["dnsrecords"]));
    cluster.stop_api_server();
    cluster.start_api_server();
    cluster.delete(&doomed.replace("doomed", &names[7]));
    running.process.signal(Signal::SIGCONT);
    running.wait_for("n007.lab.test", "A", "NXDOMAIN");
    eventually_eq(true, || {
        running.get("/admin/status").1.contains("grant list and watch on dnsrecords")
    });
    await_retries(&lab, "dnsrecords");
    assert_eq!(running.short("new.lab.test", "A"), "192.0.2.3");
}

#[test]
fn a_list_without_a_watch_does_not_count_as_recovery() {
    let lab = Lab::shared();
    let mut rules = rules_without(&["ingresses"]);
    let only_list =
        json!({"apiGroups": ["networking.k8s.io"], "resources": ["ingresses"], "verbs": ["list"]});
    rules.as_array_mut().unwrap().push(only_list);
    let lab = Lab::without_rights(lab.cluster);
    lab.grant(&lab.namespace, &rules);
    let server = lab.serve("");
    assert_contains(&server.process.wait_for_log("ingresses is failing"), "grant list and watch");
    (0..2).for_each(|_| await_retries(&lab, "ingresses"));
    assert_eq!(lines_with(&server, "ingresses is"), 1);
}

#[test]
fn a_deeply_nested_object_is_read_like_any_other() {
    let lab = Lab::shared();
    let deep = (0..300).fold(json!(1), |inner, _| json!({"a": inner}));
    let record = record("deep", "deep.lab.test", "A", &["192.0.2.1"]);
    lab.apply(record.with("spec.providerConfig", deep));
    assert_eq!(lab.serve("").short("deep.lab.test", "A"), "192.0.2.1");
}

/// A stand-in for an API server that misbehaves, and a zonelet that only watches its Ingresses.
struct Mock {
    listener: TcpListener,
    server: Zonelet,
    _kubeconfig: tempfile::NamedTempFile,
}

impl Mock {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let kubeconfig = tempfile::NamedTempFile::new().unwrap();
        let server = json!({"server": format!("http://{}", listener.local_addr().unwrap())});
        let config = json!({
            "clusters": [{"name": "mock", "cluster": server}],
            "contexts": [{"name": "mock", "context": {"cluster": "mock"}}],
        });
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        let mut command = Zonelet::command();
        command.args("--kubernetes --context mock --source ingress --write off".split(' '));
        // Without a look for stored records, each request is that of the one watch.
        command.arg("--ephemeral");
        let server = Zonelet::spawn(command.env("KUBECONFIG", kubeconfig.path()));
        Self { listener, server, _kubeconfig: kubeconfig }
    }

    /// Reads the next request, and sends this status line, headers and body.
    fn answer(&self, head: &str, body: &str) -> TcpStream {
        let (mut stream, _) = eventually("a request", || self.listener.accept());
        stream.set_nonblocking(false).unwrap();
        BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        write!(stream, "HTTP/1.1 {head}\r\nconnection: close\r\n\r\n{body}").unwrap();
        stream
    }
}

#[test]
fn retries_back_off() {
    let mock = Mock::start();
    let hang_up = || drop(eventually("a try", || mock.listener.accept()));
    hang_up();
    let began = Instant::now();
    (0..4).for_each(|_| hang_up());
    // Pauses of 0.25, 0.5, 1 and 2 s, each shortened by up to a quarter.
    assert!(began.elapsed() > Duration::from_millis(2500));
}

#[test]
fn retry_after_is_obeyed() {
    let mock = Mock::start();
    let began = Instant::now();
    (0..2).for_each(|_| drop(mock.answer("429 Too Many Requests\r\nretry-after: 3", "later")));
    assert!(began.elapsed() > Duration::from_secs(3));
}

#[test]
fn a_server_that_goes_silent_is_noticed() {
    let mock = Mock::start();
    mock.answer("200 OK", r#"{"metadata": {"resourceVersion": "1"}, "items": []}"#);
    let _watch = mock.answer("200 OK", "");
    let began = Instant::now();
    assert_contains(&mock.server.process.wait_for_log("ingresses is failing"), "no response");
    assert!(began.elapsed() < Duration::from_secs(25));
}

#[test]
fn a_kind_that_was_asked_for_or_all_kinds_forbidden_deny_nothing() {
    let lab = Lab::without_rights(Lab::shared().cluster);
    assert_eq!(lab.serve("").short("web.lab.test", "A"), "SERVFAIL");
    lab.grant(&lab.namespace, &rules_without(&["ingresses"]));
    let server = lab.serve("--source ingress,service");
    assert_eq!(server.short("web.lab.test", "A"), "SERVFAIL");
    lab.grant(&lab.namespace, &documented_rules());
    server.wait_for("web.lab.test", "A", "NXDOMAIN");
}
