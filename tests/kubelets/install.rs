//! `zonelet install` and `uninstall`, on a cluster and a laptop with systemd-resolved.

use super::lab::Place::{Laptop, Node, Pod};
use super::lab::{FINALIZERS, IMAGE, Lab, lookup};
use crate::support::*;

/// traefik takes port 80 of the one node that is labelled for it, as in kind's own guide.
const INGRESS_CONTROLLER: &str = r#"
apiVersion: v1
kind: Pod
metadata: {name: traefik, labels: {app.kubernetes.io/name: traefik}}
spec:
  nodeSelector: {ingress-ready: "true"}
  containers:
    - name: traefik
      image: traefik:local
      args: [--providers.kubernetesingress, --entrypoints.web.address=:80, --global.checknewversion=false]
      ports: [{containerPort: 80, hostPort: 80}]
"#;

/// The end of a `curl` that creates the zone `api.test`.
const API_ZONE: &str = r#"api/v1/servers/localhost/zones -d '{"name": "api.test.", "kind": "Native",
    "rrsets": [{"name": "db.api.test.", "type": "A", "ttl": 5, "records": [{"content": "192.0.2.7"}]}]}'"#;

fn add_ingress_controller(lab: &Lab, node: &str) {
    succeed(lab.script("image").arg("traefik:local").arg(program("traefik")));
    lab.apply(INGRESS_CONTROLLER);
    lab.sh(&format!("kubectl label node {node} ingress-ready=true
        kubectl create clusterrolebinding traefik --clusterrole cluster-admin --serviceaccount default:default
        kubectl expose pod traefik --port 80"));
}

#[test]
#[ignore = "needs kubelets"]
fn nothing_changes_without_a_yes() {
    let lab = &Lab::start(1);
    lab.use_resolved();
    let before = lab.state();
    let dry = lab.try_install("--dry-run");
    assert_eq!(dry.code, Some(0), "{dry:?}");
    for change in [
        "no ingress controller",
        "name: \"zonelet-node\"",
        "restart CoreDNS",
        "sudo tee /etc/systemd/system/zonelet-route",
    ] {
        assert_contains(&dry.stdout, change);
    }
    assert_contains(&lab.sh("zonelet install --dry-run"), "load the image yourself");
    assert_contains(&lab.try_install("--yes --zone local").stderr, "would hide the Services");
    let unasked = lab.try_install("</dev/null");
    assert_eq!(unasked.code, Some(1));
    assert_contains(&unasked.stderr, "does not look local");
    assert_eq!(lab.state(), before);
    assert!(!lab.sh("kubectl get namespaces").contains("zonelet"));
}

#[test]
#[ignore = "needs kubelets"]
fn a_wrong_image_is_taken_back() {
    let lab = &Lab::start(1);
    let before = lab.state();
    let fails = || {
        // The name is one that the laptop's upstream denies.
        let ran = lab
            .try_in(Laptop, "timeout 100 zonelet install --yes --image registry.invalid/zonelet:1");
        assert_eq!(ran.code, Some(1));
        assert_contains(&ran.stderr, "another with --image");
        assert!(ran.stdout.ends_with("nothing was changed\n"), "{}", ran.stdout);
    };
    fails();
    assert_eq!(lab.state(), before);

    lab.install("--only cluster --set drainSeconds=1");
    let images = "kubectl -n zonelet get daemonsets -o jsonpath={..image}";
    fails();
    assert_eq!(lab.sh(images), format!("{IMAGE} {IMAGE}"));

    lab.begin("Helm is killed");
    lab.sh("helm upgrade zonelet deploy/chart -n zonelet --reuse-values --set image.repository=registry.invalid/a \
            --wait >/dev/null 2>&1 &
        timeout 60 sh -c 'until kubectl -n zonelet get pods -o jsonpath={..image} | grep -q invalid; do sleep 0.3; done'
        kill -KILL $!");
    assert_contains(&lab.sh("helm status zonelet -n zonelet"), "pending-upgrade");
    assert_contains(&lab.sh("zonelet install --yes --only cluster"), "ns.lab.test is ");
    assert_eq!(lab.sh(images), format!("{IMAGE} {IMAGE}"));
}

#[test]
#[ignore = "needs kubelets"]
fn names_work_everywhere() {
    let lab = &Lab::start(2);
    add_ingress_controller(lab, "node2");
    lab.use_resolved();
    let said = lab.install("--set drainSeconds=1");
    assert_contains(&said, "the ingress controller service/default/traefik");
    for place in ["in a pod", "on the node node1", "on the node node2", "on this host"] {
        assert!(said.lines().any(|it| it.starts_with("ok") && it.ends_with(place)), "{place}");
    }
    for host in
        ["shop.lab.test", "local.lab.test", "login.127.0.0.1.nip.io", "app.172.18.0.3.nip.io"]
    {
        lab.add_ingress(host);
    }
    lab.sh(r#"kubectl patch ingress local.lab.test --subresource status --type merge \
            -p '{"status": {"loadBalancer": {"ingress": [{"hostname": "localhost"}]}}}'
        lead() {
            kubectl create service externalname $1 --external-name $2
            kubectl annotate service $1 external-dns.kubernetes.io/hostname=$1.lab.test
        }
        lead out example.com; lead in web.default.svc.cluster.local"#);
    let (controller, web) =
        (lab.service_address("default", "traefik"), lab.service_address("default", "web"));
    for place in lab.everywhere() {
        for host in ["shop.lab.test", "local.lab.test", "app.172.18.0.3.nip.io"] {
            lab.wait_for(place, &format!("timeout 5 busybox wget -qO- http://{host}"), "hello");
        }
        let login = if matches!(place, Laptop) { "127.0.0.1" } else { &controller };
        lab.resolves(place, "login.127.0.0.1.nip.io", login);
        lab.resolves(place, "other.127.0.0.1.nip.io", "127.0.0.1");
        lab.resolves(place, "out.lab.test", "172.18.0.1");
        lab.resolves(place, "example.com", "172.18.0.1");
    }
    lab.resolves(Pod, "in.lab.test", &web);
    lab.resolves(Laptop, "shop.lab.test", "172.18.0.3");
    assert_contains(&lab.sh("resolvectl default-route zonelet"), ": no");

    lab.sh("kubectl label node node2 ingress-ready-; kubectl delete service traefik; kubectl expose pod traefik --port 80");
    lab.resolves(Node(1), "shop.lab.test", &lab.service_address("default", "traefik"));
    // Without the label too, only this node takes connections.
    lab.resolves(Laptop, "shop.lab.test", "172.18.0.3");
}

#[test]
#[ignore = "needs kubelets"]
fn a_second_run_changes_nothing() {
    let lab = &Lab::start(1);
    lab.use_resolved();
    lab.install("--set drainSeconds=1");
    // The pods that the first run has replaced take some seconds to end.
    let ending = "kubectl get pods -A -o jsonpath={..deletionTimestamp}";
    lab.wait_for(Laptop, ending, "");
    let running =
        "kubectl -n zonelet get secrets -o name; kubectl get pods -A -o name | grep -v lookup
        systemctl show -p MainPID zonelet-route; systemctl --user show -p MainPID zonelet";
    let before = lab.state() + &lab.sh(running);
    assert_contains(&lab.sh("zonelet install --yes"), "\nnothing was changed\n");
    assert_eq!(lab.state() + &lab.sh(running), before);
}

#[test]
#[ignore = "needs kubelets"]
fn writes_and_later_zones_reach_both_sides() {
    let lab = &Lab::start(1);
    lab.use_resolved();
    // By default CoreDNS looks at its config every 30 s.
    lab.sh("kubectl -n kube-system get configmap coredns -o yaml | sed 's/ reload$/ reload 2s 1s/' | kubectl replace -f -");
    lab.install("--set drainSeconds=1");
    lab.sh(&format!(
        r#"curl -fsS -H "X-API-Key: $(cat .config/zonelet/api-key)" 127.0.0.1:8053/{API_ZONE}"#
    ));

    lab.sh("helm upgrade zonelet deploy/chart -n zonelet --reuse-values --set 'zones={lab.test,later.test}' \
        --set drainSeconds=2 --wait");
    lab.add_ingress("shop.later.test");
    let api = lab.service_address("zonelet", "zonelet-api");
    let key = lab.sh("cat .config/zonelet/api-key");
    let curl =
        format!("curl -fsS -H 'X-API-Key: {}' {api}:8081/api/v1/servers/localhost", key.trim());
    let rrset = r#"{"name": "new.lab.test.", "type": "A", "ttl": 5, "changetype": "REPLACE", "records": [{"content": "192.0.2.8"}]}"#;
    lab.run_in(
        Node(1),
        &format!(r#"{curl}/zones/lab.test. -X PATCH -d '{{"rrsets": [{rrset}]}}'"#),
    );
    lab.run_in(
        Node(1),
        &format!(r#"{curl}/tsigkeys -d '{{"name": "acme", "algorithm": "hmac-sha256"}}'"#),
    );
    lab.sh("kubectl -n zonelet delete secret zonelet-tsig-keys");
    lab.resolves(Laptop, "new.lab.test", "192.0.2.8");
    lab.sh("zonelet set set.lab.test 192.0.2.6; zonelet set unset.lab.test 192.0.2.5; zonelet unset unset.lab.test");
    let listed = lab.sh("zonelet list lab.test");
    assert!(listed.contains("192.0.2.6") && !listed.contains("192.0.2.5"), "{listed}");
    for place in lab.everywhere() {
        lab.resolves(place, "set.lab.test", "192.0.2.6");
        lab.resolves(place, "db.api.test", "192.0.2.7");
        lab.resolves(place, "new.lab.test", "192.0.2.8");
        lab.wait_for(
            place,
            &format!("{} | grep -c '^[0-9]'", lookup(place, "shop.later.test")),
            "1",
        );
    }

    lab.begin("one zone goes");
    lab.sh("zonelet uninstall --zone lab.test --yes");
    for place in lab.everywhere() {
        lab.resolves(place, "set.lab.test", "");
        lab.resolves(place, "db.api.test", "192.0.2.7");
    }
}

#[test]
#[ignore = "needs kubelets"]
fn uninstall_restores_everything() {
    let lab = &Lab::start(2);
    lab.add_dns_record();
    lab.use_resolved();
    let before = lab.state();
    lab.install("--set drainSeconds=1");
    lab.sh("zonelet set new.lab.test 192.0.2.8");
    lab.wait_for(Laptop, FINALIZERS, "extensions.gardener.cloud/dnsrecord");
    let installed = lab.state();
    assert_contains(&lab.sh("zonelet uninstall --dry-run"), "would remove the finalizer");
    assert_eq!(lab.state(), installed);

    let later_edit = "search later.example\n";
    lab.run_in(Node(2), &format!("printf '{later_edit}' >>/etc/resolv.conf"));
    let said = lab.sh("zonelet uninstall --yes");
    println!("{said}");
    assert_eq!(lab.state(), format!("{before}{later_edit}"));
    assert_eq!(lab.sh(FINALIZERS), "");
    assert!(!said.contains("warning"));
    assert_contains(&said, "kubectl delete namespace zonelet --context ");
    for place in lab.everywhere() {
        lab.resolves(place, "example.com", "172.18.0.1");
        lab.resolves(place, "10.0.0.1.nip.io", "");
    }
}

#[test]
#[ignore = "needs kubelets"]
fn written_records_come_back_and_a_deleted_namespace_leaves_nothing() {
    let lab = &Lab::start(1);
    let before = lab.state();
    lab.install("--only cluster --set drainSeconds=1");
    let api = lab.service_address("zonelet", "zonelet-api");
    let key = lab.sh("cat .config/zonelet/api-key");
    lab.run_in(Node(1), &format!("curl -fsS -H 'X-API-Key: {}' {api}:8081/{API_ZONE}", key.trim()));
    lab.sh("zonelet set new.lab.test 192.0.2.8; zonelet uninstall --only cluster --yes");
    lab.install("--only cluster --set drainSeconds=1");
    lab.resolves(Pod, "new.lab.test", "192.0.2.8");
    lab.resolves(Pod, "db.api.test", "192.0.2.7");
    lab.sh("kubectl delete namespace zonelet --timeout 120s; zonelet uninstall --yes");
    assert_eq!(lab.state(), before);
}

#[test]
#[ignore = "needs kubelets"]
fn the_smoke_script_passes() {
    let lab = &Lab::start(1);
    add_ingress_controller(lab, "node1");
    lab.use_resolved();
    let smoke = repository("scripts/smoke");
    let said =
        lab.sh(&format!("sudo install {} /usr/local/bin; smoke --image {IMAGE}", smoke.display()));
    assert_contains(&said, "ok: the node node1 fetches");
}
