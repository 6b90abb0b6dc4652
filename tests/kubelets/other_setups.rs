//! `zonelet install` with the other kinds of image, CoreDNS and resolver.

use super::lab::Lab;
use super::lab::Place::{Laptop, Node, Pod};
use crate::support::*;

/// Makes CoreDNS import its further blocks as it does on k3s.
const AS_ON_K3S: &str = r#"
    corefile=$(kubectl -n kube-system get configmap coredns -o jsonpath={.data.Corefile} | sed '/^nip.io/,$d')
    kubectl -n kube-system create configmap coredns --dry-run=client -o yaml --from-literal=Corefile="$corefile
import /etc/custom/*.server" | kubectl replace -f -
    kubectl -n kube-system patch deployment coredns -p '{"spec": {"template": {"spec": {
        "volumes": [{"name": "custom", "configMap": {"name": "coredns-custom", "optional": true}}],
        "containers": [{"name": "coredns", "volumeMounts": [{"name": "custom", "mountPath": "/etc/custom"}]}]}}}}'"#;

#[test]
#[ignore = "needs kubelets"]
fn from_source_on_k3s_with_dnsmasq() {
    let lab = &Lab::start(1);
    lab.sh(AS_ON_K3S);
    lab.use_dnsmasq();
    // k3d needs Docker, so a script takes its arguments and does its part.
    lab.sh(&format!(
        r#"kubectl config rename-context "$(kubectl config current-context)" k3d-lab
        sudo install /dev/stdin /usr/local/bin/k3d <<'END'
#!/bin/sh -e
[ "$1 $2 $3 $4" = "image import --cluster lab" ]
sudo ctr --address {} -n k8s.io images import "$5"
END"#,
        lab.path("node1/containerd.sock").display()
    ));
    let before = lab.state();
    let said = lab.sh("echo y | zonelet install --zone lab.test");
    println!("{said}");
    assert_contains(&said, "as the image zonelet:local-");
    assert_contains(&said, "kube-system/coredns-custom sends lab.test");
    // There is no ingress controller to find, so a host without an address gets the node's.
    lab.add_ingress("shop.lab.test");
    lab.sh("kubectl create service externalname out --external-name example.com
        kubectl annotate service out external-dns.kubernetes.io/hostname=out.lab.test");
    for place in [Pod, Node(1), Laptop] {
        lab.resolves(place, "shop.lab.test", "172.18.0.2");
        lab.resolves(place, "out.lab.test", "172.18.0.1");
    }

    // Like a node that is added later, this one now lacks the image.
    let ctr =
        format!("sudo ctr --address {} -n k8s.io", lab.path("node1/containerd.sock").display());
    let pods = "-n zonelet pods -l app.kubernetes.io/name=zonelet";
    lab.sh(&format!(
        "{ctr} images remove $({ctr} images list -q | grep zonelet:local-)
        kubectl delete {pods} --grace-period 1"
    ));
    lab.wait_for(Laptop, &format!("kubectl get {pods} | grep -c Image"), "1");
    assert_contains(&lab.sh("zonelet install </dev/null"), "as the image zonelet:local-");
    lab.resolves(Pod, "shop.lab.test", "172.18.0.2");

    // The cluster still needs the API key.
    lab.sh("zonelet uninstall --only host --yes; test -s .config/zonelet/api-key");
    lab.sh("zonelet uninstall </dev/null; test ! -e .config/zonelet/api-key");
    assert_eq!(lab.state(), before);
    lab.resolves(Laptop, "10.0.0.1.nip.io", "");
    lab.wait_for(Laptop, "kubectl get namespaces -o name | grep -c zonelet", "0");
}
