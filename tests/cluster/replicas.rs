//! Several replicas, and several installs.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use serde_json::json;

use super::lab::{Lab, With, ingress, record, service};
use crate::support::{Zonelet, eventually_eq};

fn leads(server: &Zonelet) -> bool {
    server.get("/metrics").1.contains("zonelet_cluster_leader 1")
}

/// How long a new record takes to turn ready.
fn time_to_write(lab: &Lab<'_>, name: &str) -> Duration {
    let began = Instant::now();
    lab.ready(&lab.apply(record(name, &format!("{name}.lab.test"), "A", &["192.0.2.1"])));
    began.elapsed()
}

#[test]
fn all_replicas_serve_one_writes_and_another_takes_over() {
    let lab = Lab::shared();
    let mut first = lab.serve("");
    eventually_eq(true, || leads(&first));
    let mut others = vec![lab.serve(""), lab.serve("")];
    time_to_write(&lab, "a");
    for other in &others {
        other.wait_for("a.lab.test", "A", "192.0.2.1");
        other.process.wait_for_log("another replica holds the Lease");
        assert!(!leads(other) && !other.get("/metrics").1.contains("cluster_writes_total{"));
    }

    // Far sooner than the Lease would run out.
    assert_eq!(first.process.terminate(), Some(0));
    assert!(time_to_write(&lab, "b") < Duration::from_secs(6));
    others.sort_by_key(leads);
    assert_eq!(Vec::from_iter(others.iter().map(leads)), [false, true]);

    // To the others, a frozen holder is a killed one; but it also must not write on waking.
    others[1].process.signal(Signal::SIGSTOP);
    assert!(time_to_write(&lab, "c") < Duration::from_secs(15));
    others[1].process.signal(Signal::SIGCONT);
    others[1].wait_for("c.lab.test", "A", "192.0.2.1");
    eventually_eq([true, false], || [leads(&others[0]), leads(&others[1])]);
    assert_eq!(lab.writes().len(), 6);
}

#[test]
fn a_laptop_leaves_the_writing_to_an_install_in_the_cluster() {
    let lab = Lab::shared();
    let as_admin = lab.cluster.kubeconfig();
    let laptop = Zonelet::spawn(lab.command("").env("KUBECONFIG", as_admin)).ready();
    eventually_eq(true, || leads(&laptop));
    let mut install = lab.serve("--write on");
    laptop.process.wait_for_log(&format!("the zonelet in the namespace {} writes", lab.namespace));
    eventually_eq([false, true], || [leads(&laptop), leads(&install)]);
    install.process.terminate();
    time_to_write(&lab, "a");
    assert!(leads(&laptop));
}

#[test]
fn installs_with_other_types_or_classes_write_side_by_side() {
    let lab = Lab::shared();
    let named = |name: &str| record(name, &format!("{name}.lab.test"), "A", &["192.0.2.1"]);
    let garden = lab.apply(named("garden").with("spec.class", json!("garden")));
    let (shoot, local) =
        (lab.apply(named("shoot")), lab.apply(named("local").with("spec.type", json!("local"))));
    lab.apply(ingress("web", &["web.lab.test", "web.example.org"], &["192.0.2.1"]));
    lab.apply(service("edge", "LoadBalancer", 443));

    // Mirrors, load balancer status and Events on other kinds are for the owner of class shoot.
    let runtime = lab.serve("--dnsrecord-class garden --load-balancer-address 172.17.0.1");
    lab.ready(&garden);
    runtime.process.wait_for_log("web.example.org is outside every zone");
    let late = lab.apply(named("late").with("spec.class", json!("garden")));
    lab.ready(&late);
    assert_eq!(lab.writes().len(), 4, "{:#?}", lab.writes());

    let seed = lab.serve("--dnsrecord-class seed,shoot");
    let other = lab.serve("--dnsrecord-type local --source dnsrecord");
    lab.ready(&shoot);
    lab.ready(&local);
    eventually_eq(["web.lab.test A 192.0.2.1"], || lab.mirrors());
    assert!([&runtime, &seed, &other].into_iter().all(leads));
    assert_eq!(runtime.short("shoot.lab.test", "A"), "192.0.2.1");
    let leases = format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", lab.namespace);
    assert_eq!(lab.cluster.list(&leases).len(), 3);
}
