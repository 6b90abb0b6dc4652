//! What `install` finds out before it changes a cluster, with Nodes as other tools make them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use super::lab::service;
use crate::support::cluster::Cluster;
use crate::support::*;

#[test]
fn a_cluster_that_cannot_or_must_not_be_changed_is_left_alone() {
    let (cluster, home) = (Cluster::start(), tempfile::tempdir().unwrap());
    // It exits 0 and loads nothing, as the real one does when it fails.
    let minikube = home.path().join("minikube");
    fs::write(&minikube, "#!/bin/sh\necho \"$1 $2 $3 $4\" >>\"$HOME/calls\"\n").unwrap();
    fs::set_permissions(&minikube, fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!(
        "{}:{}:/usr/bin:/bin",
        home.path().display(),
        program("helm").parent().unwrap().display()
    );
    let refusal = |node: Value, flags: &str| {
        let mut object = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}});
        object.as_object_mut().unwrap().extend(node.as_object().cloned().unwrap());
        let node = cluster.apply(&object);
        let mut install = zonelet();
        install.env("HOME", home.path()).env("PATH", &path).env("KUBECONFIG", cluster.kubeconfig());
        let ran =
            run(install.args(["install", "--only", "cluster"]).args(flags.split_whitespace()));
        assert_eq!(ran.code, Some(1), "{ran:?}");
        assert_contains(&ran.stdout, "nothing was changed");
        assert_eq!(cluster.get("/api/v1/namespaces/zonelet"), None);
        cluster.delete(&node);
        ran.stderr
    };

    let of_eks = json!({"spec": {"providerID": "aws:///eu-west-1a/i-0"}});
    assert_contains(&refusal(of_eks, "--image a:1"), "does not look local");
    assert_contains(&refusal(json!({}), "--yes --image a:1 --set typo=1"), "typo");
    let foreign = json!({"status": {"nodeInfo": {"architecture": "s390x"}}});
    assert_contains(&refusal(foreign, "--yes"), "scripts/package --platform linux/s390x image");
    if cfg!(target_os = "linux") {
        let of_minikube =
            json!({"metadata": {"name": "a", "labels": {"minikube.k8s.io/name": "work"}}});
        assert_contains(&refusal(of_minikube, "--yes"), "minikube has not loaded it");
        let calls = fs::read_to_string(home.path().join("calls")).unwrap();
        assert_eq!(calls, "image load --profile work\nimage ls --profile work\n");
    }
}

#[test]
fn an_image_of_an_earlier_version_is_not_kept() {
    let (cluster, home) = (Cluster::start(), tempfile::tempdir().unwrap());
    let in_home = |mut command: Command, arguments: &str| {
        command.env("HOME", home.path()).env("KUBECONFIG", cluster.kubeconfig());
        command.env("PATH", program("helm").parent().unwrap()).current_dir(&home);
        run(command.args(arguments.split_whitespace()))
    };
    let helm = |arguments: &str| {
        let ran = in_home(Command::new(program("helm")), arguments);
        assert_eq!(ran.code, Some(0), "{ran:?}");
    };
    let install_earlier = |tag: &str| {
        helm(&format!(
            "upgrade --install zonelet zonelet-0.2.0.tgz --namespace=zonelet --create-namespace \
             --set=zones={{lab.test}},image.repository=mirror.test/zonelet,image.tag={tag}"
        ))
    };
    let plan = |flag| in_home(zonelet(), &format!("install --only=cluster --dry-run {flag}"));
    let metadata = json!({"name": "coredns", "namespace": "kube-system"});
    let data = json!({"Corefile": ".:53 {\n}\n"});
    cluster.apply(
        &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}),
    );
    std::os::unix::fs::symlink(repository("deploy/chart"), home.path().join("chart")).unwrap();
    helm("package chart/ --version=0.2.0 --app-version=0.2.0");

    install_earlier("0.2.0");
    let followed = concat!(r#""mirror.test/zonelet","tag":""#, env!("CARGO_PKG_VERSION"));
    assert_contains(&plan("").stdout, followed);
    let removal = in_home(zonelet(), "uninstall --yes --only=cluster --zone=lab.test");
    assert_contains(&removal.stderr, "the cluster runs zonelet 0.2.0; first bring it to");

    install_earlier("dev");
    assert_contains(&plan("").stderr, "mirror.test/zonelet:dev was named for zonelet 0.2.0");
    assert_contains(&plan("--image=mirror.test/zonelet:dev").stdout, r#""tag":"dev""#);
}

#[test]
fn cluster_dns_is_refused_where_it_would_break_something() {
    let (cluster, home) = (Cluster::start(), tempfile::tempdir().unwrap());
    let in_system = |mut object: Value| {
        object["metadata"]["namespace"] = "kube-system".into();
        cluster.apply(&object)
    };
    let config_map = |name: &str, corefile: &str| {
        in_system(
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"Corefile": corefile}}),
        )
    };
    let corefile = |option: &str, inside: &str, after: &str| {
        let kubernetes = format!(
            "kubernetes cluster.local in-addr.arpa {{\n pods insecure\n fallthrough in-addr.arpa\n {option}\n}}"
        );
        config_map(
            "coredns",
            &format!(".:53 {{\n{kubernetes}\n{inside}\nforward . /etc/resolv.conf\n}}\n{after}"),
        )
    };
    let policy = |namespace: &str, name: &str, mut spec: Value| {
        spec["podSelector"] = json!({});
        let metadata = json!({"name": name, "namespace": namespace});
        cluster.apply(&json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": metadata, "spec": spec}))
    };
    let plan = |flag: &str| {
        let mut install = zonelet();
        install.env("HOME", home.path()).env("KUBECONFIG", cluster.kubeconfig());
        install.env("PATH", program("helm").parent().unwrap());
        run(install.args([
            "install",
            "--only=cluster",
            "--zone=lab.test",
            "--image=a:1",
            "--dry-run",
            flag,
        ]))
    };
    in_system(service("kube-dns", "ClusterIP", 53));
    let to = |namespace: &str, port: u16| {
        let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
        json!({"egress": [{"to": [{"namespaceSelector": selector}], "ports": [{"protocol": "UDP", "port": port}]}]})
    };

    // None of these is in the way.
    let harmless = "rewrite name db.example.com db.default.svc.cluster.local\nhosts {\n10.0.0.1 a.corp\nfallthrough\n}";
    corefile("ttl 30", harmless, "corp.example {\nforward . 10.0.0.2\n}");
    policy("default", "dns", to("kube-system", 53));
    let mended = policy("default", "zonelet", to("zonelet", 1053));
    policy("kube-public", "closed", json!({"policyTypes": ["Ingress", "Egress"]}));
    let ran = plan("--cluster-dns");
    assert_eq!(ran.code, Some(0), "{ran:?}");
    assert_contains(&ran.stdout, "zonelet-local");
    assert!(!ran.stdout.contains("CoreDNS"), "{}", ran.stdout);

    cluster.delete(&mended);
    policy(
        "kube-node-lease",
        "port",
        json!({"egress": [{"ports": [{"protocol": "UDP", "port": 53}]}]}),
    );
    policy("kube-system", "guard", json!({"ingress": [{"from": [{"podSelector": {}}]}]}));
    config_map("node-local-dns", ".:53 {\n}");
    let rules = "rewrite stop name a.b.svc.cluster.local a.c.svc.cluster.local\ntemplate ANY AAAA . {\nrcode NOERROR\n}";
    corefile("endpoint_pod_names", rules, "x.lab.test {\nforward . 10.0.0.2\n}");
    let (refused, forced) = (plan("--cluster-dns"), plan("--set=clusterDns.enabled=true"));
    assert_eq!((refused.code, forced.code), (Some(1), Some(0)), "{refused:?} {forced:?}");
    for obstacle in [
        "default/dns lets pods ask CoreDNS, but not zonelet; allow UDP and TCP to port 1053",
        "kube-node-lease/port lets pods ask CoreDNS",
        "kube-system/guard keeps zonelet from CoreDNS",
        "node-local-dns",
        "`kubernetes cluster.local in-addr.arpa`, which would no longer act on cluster.local",
        "`rewrite stop name a.b.svc.cluster.local",
        "`template ANY AAAA .`",
        "`the block x.lab.test`, which would no longer act on lab.test",
    ] {
        assert_contains(&refused.stderr, obstacle);
        assert_contains(&forced.stdout, obstacle);
    }
}
