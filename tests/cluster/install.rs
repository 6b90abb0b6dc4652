//! What `install` finds out before it changes a cluster, with Nodes as other tools make them.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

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
