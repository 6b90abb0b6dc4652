//! Several clusters on one host. The host needs only their API servers, so they have no nodes.

use super::lab::Lab;
use super::lab::Place::Laptop;
use crate::support::*;

/// Starts an API server with the chart, and the context `name`.
fn start_cluster(lab: &Lab, name: &str, port: u16) {
    lab.sh(&format!(
        "mkdir -p {name}; cd {name}
        openssl ecparam -name prime256v1 -genkey -out key; echo token,admin,1,system:masters >tokens
        ../kube-apiserver --etcd-servers http://127.0.0.1:2379 --etcd-prefix /{name}{port} --cert-dir . \
            --bind-address 127.0.0.1 --advertise-address 172.18.0.1 --secure-port {port} --token-auth-file tokens \
            --service-account-key-file key --service-account-signing-key-file key --service-account-issuer https://a \
            >log 2>&1 &
        echo $! >pid
        kubectl config set-cluster {name} --server https://127.0.0.1:{port} --insecure-skip-tls-verify
        kubectl config set-credentials {name} --token token
        kubectl config set-context {name} --cluster {name} --user {name}"
    ));
    lab.wait_for(Laptop, &format!("kubectl --context {name} get --raw /readyz"), "ok");
    lab.sh(&format!(
        "helm install zonelet deploy/chart --kube-context {name} -n zonelet --create-namespace --set 'zones={{{name}.test}}'"
    ));
}

#[test]
#[ignore = "needs a laptop in namespaces"]
fn each_keeps_its_names_whatever_becomes_of_the_other() {
    let lab = &Lab::start(0);
    lab.use_resolved();
    let programs = ["etcd", "kube-apiserver"].map(|name| program(name).display().to_string());
    lab.sh(&format!(
        "sudo install {} .; ./etcd --unsafe-no-fsync >/dev/null 2>&1 &",
        programs.join(" ")
    ));
    for (name, port) in [("one", 6443), ("two", 6444)] {
        start_cluster(lab, name, port);
        lab.sh(&format!("zonelet install --only host --yes --context {name} --zone {name}.test"));
    }
    lab.sh("kubectl config use-context one
        zonelet set db.one.test 192.0.2.1; zonelet set db.two.test 192.0.2.2");
    for (name, other, address) in [("one", "two", "192.0.2.1"), ("two", "one", "192.0.2.2")] {
        lab.resolves(Laptop, &format!("db.{name}.test"), address);
        let stored = lab.sh(&format!("kubectl --context {name} -n zonelet get configmaps -o yaml"));
        assert!(stored.matches(&format!("{name}.test")).count() > 1, "{stored}");
        assert!(!stored.contains(&format!("{other}.test")), "{stored}");
    }
    let mut fresh = 1..;
    let mut the_rest_works = || {
        // No cache has these.
        let address = format!("10.0.0.{}", fresh.next().unwrap());
        lab.resolves(Laptop, &format!("{address}.nip.io"), &address);
        lab.sh(&format!("zonelet set {address}.two.test {address}"));
        lab.resolves(Laptop, &format!("{address}.two.test"), &address);
    };

    lab.begin("one is stopped");
    lab.sh("kill -KILL $(cat one/pid); systemctl --user restart zonelet");
    the_rest_works();
    assert_contains(
        &lab.try_in(Laptop, "zonelet status").stdout,
        "no cluster at https://127.0.0.1:6443",
    );

    lab.begin("one is deleted");
    lab.sh("kubectl config delete-context one; kubectl config unset current-context");
    lab.wait_for(Laptop, "resolvectl domain zonelet | sed 's/.*: //'", "~nip.io ~sslip.io");
    the_rest_works();
    assert_eq!(lab.sh("systemctl --user show --value -p NRestarts zonelet"), "0\n");

    lab.begin("one is made anew");
    start_cluster(lab, "one", 6445);
    lab.resolves(Laptop, "ns.one.test", "127.0.0.1");

    lab.sh("zonelet uninstall --context one --yes");
    lab.resolves(Laptop, "ns.one.test", "");
    the_rest_works();
    lab.sh("kubectl config delete-context two; zonelet uninstall --yes");
    assert_eq!(lab.sh("ls -d .config /etc/systemd/system/zonelet* 2>/dev/null || :; ip -br link | grep zonelet || :"), "");
}
