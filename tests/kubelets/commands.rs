//! `explain`, `wait`, `list`, `page` and `doctor` find the server, from a laptop and in a pod.

use super::chart::upgrade;
use super::lab::Lab;
use super::lab::Place::Laptop;
use crate::support::*;

const IN_POD: &str = "kubectl -n zonelet exec daemonset/zonelet -- /zonelet";

#[test]
#[ignore = "needs kubelets"]
fn the_doctor_finds_an_install_healthy_and_each_fault_once() {
    let lab = &Lab::start(2);
    lab.use_resolved();
    lab.add_ingress("login.127.0.0.1.nip.io");
    lab.install("");
    let ingress = "zonelet doctor | grep -c '^warning ingress.*127.0.0.1, where neither'";
    lab.wait_for(Laptop, ingress, "1");
    lab.sh("sudo busybox httpd -p 127.0.0.1:80");
    lab.wait_for(Laptop, "zonelet doctor | sed /^ok/d; echo done", "done");
    let said = lab.sh("zonelet doctor");
    println!("{said}");
    for part in [
        "this host's resolver reaches",
        "it sends",
        "2 ready endpoints",
        "2 of 2 answer",
        "node1, node2: ",
        "takes connections",
    ] {
        assert_contains(&said, part);
    }
    // The host's own server has another answer.
    assert_contains(&lab.sh("zonelet explain login.127.0.0.1.nip.io"), "IN A 127.0.0.1");
    assert_contains(
        &lab.sh("zonelet explain login.127.0.0.1.nip.io --in-cluster"),
        "localhost address",
    );
    let status = lab.sh("zonelet status");
    println!("{status}");
    assert_contains(&status, "  lab.test  routed    routed    routed\n");

    for (fault, cause, mend) in [
        (
            "sudo systemctl stop zonelet-route",
            "zonelet-route does not run",
            "sudo systemctl start zonelet-route",
        ),
        (
            "sudo ip route add unreachable 172.18.0.2; systemctl --user restart zonelet",
            "no cluster at",
            ":",
        ),
    ] {
        lab.sh(fault);
        lab.wait_for(Laptop, "zonelet doctor | grep -c ^PROBLEM", "1");
        for command in ["zonelet doctor", "zonelet status"] {
            let ran = lab.try_in(Laptop, command);
            assert_eq!(ran.code, Some(1));
            assert_contains(&ran.stdout, cause);
        }
        lab.sh(mend);
    }
}

/// No server runs on the laptop, and CoreDNS is left alone.
#[test]
#[ignore = "needs kubelets"]
fn a_release_on_other_ports_is_found() {
    let lab = &Lab::start(1);
    lab.add_dns_record();
    let values = "deploy/chart --set ports.dns=5353,ports.http=9090,drainSeconds=1";
    upgrade(lab, values, 1);
    let service = lab.service_address("zonelet", "zonelet");
    for zonelet in ["zonelet", IN_POD] {
        for arguments in
            ["wait api.lab.test --value 192.0.2.1", "explain http://api.lab.test/", "list"]
        {
            assert_contains(&lab.sh(&format!("{zonelet} {arguments}")), "IN A 192.0.2.1");
        }
        assert_contains(
            &lab.sh(&format!("{zonelet} explain a.b.test")),
            "in the chart value zones",
        );
        let said = lab.sh(&format!("{zonelet} doctor"));
        assert_contains(&said, "Set the chart value coredns");
        assert_eq!(said.contains("kubectl --context "), zonelet != IN_POD, "{said}");
        assert!(!said.contains("systemd") && !said.contains("CRD"), "{said}");
        assert_contains(&lab.sh(&format!("{zonelet} doctor --snippet coredns")), &service);
    }
    let forwarded =
        lab.sh("kubectl -n zonelet port-forward daemonset/zonelet 9090 >/dev/null 2>&1 &
        zonelet wait api.lab.test --http 127.0.0.1:9090
        zonelet doctor --http 127.0.0.1:9090 || :; kill $!");
    assert!(forwarded.contains("is running") && !forwarded.contains("PROBLEM"), "{forwarded}");

    // The page's address outlasts the pod.
    lab.sh("zonelet page --no-browser >page.url 2>/dev/null </dev/null & echo $! >page.pid");
    let title = "curl -sS $(cat page.url) | grep -c '<title>'";
    lab.wait_for(Laptop, title, "1");
    upgrade(lab, values, 1);
    lab.wait_for(Laptop, title, "1");
    lab.sh("kill $(cat page.pid); rm page.pid page.url");
}

/// The pod of `deploy/sidecar.yaml` must be running.
pub fn the_sidecar_is_found_and_its_upstream_checked(lab: &Lab) {
    let zonelet = "kubectl -n sidecar-example exec app -c zonelet -- /zonelet";
    assert_contains(&lab.sh(&format!("{zonelet} wait side.lab.test")), "192.0.2.9");
    assert_contains(
        &lab.sh(&format!("{zonelet} doctor")),
        "cluster.local resolves through zonelet",
    );
    // The laptop's upstream knows no Service, and without its domain neither does the sidecar.
    lab.sh("kubectl -n sidecar-example delete pod app --grace-period 1
        sed -e s/--forward=system/--forward=172.18.0.1/ -e /--cluster-domain/d deploy/sidecar.yaml |
            kubectl apply -f -
        kubectl -n sidecar-example wait --for=condition=Ready pod/app --timeout 120s");
    let ran = lab.try_in(Laptop, &format!("{zonelet} doctor"));
    assert_eq!(ran.code, Some(1), "{ran:?}");
    assert_contains(&ran.stdout, "this pod cannot reach Services by name");
}
