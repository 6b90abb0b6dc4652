//! The pod in `deploy/sidecar.yaml`.

use crate::chart::*;
use crate::cluster::Cluster;
use crate::network::Network;
use crate::pod::Pod;
use crate::support::*;
use crate::unless_skipped;

const NAMESPACE: &str = "sidecar-example";

#[test]
fn the_example_is_admitted_and_its_arguments_run() {
    unless_skipped(|| {
        let (cluster, objects) = (Cluster::shared()?, shipped("deploy/sidecar.yaml"));
        apply(cluster, &objects)?;
        let namespace = cluster.get(&format!("/api/v1/namespaces/{NAMESPACE}")).unwrap();
        assert_eq!(
            namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"],
            "restricted"
        );
        let admitted = cluster.get(&format!("/api/v1/namespaces/{NAMESPACE}/pods/app")).unwrap();
        let mut pod = Pod::new(cluster, NAMESPACE, &admitted["spec"])?;
        assert_eq!(pod.container["restartPolicy"], "Always");
        resolves_on_port_53_without_root(&mut pod)?;

        // Beside the API server, only the addresses change.
        let has_address =
            |it: &&str| ["--listen", "--http", "--forward"].iter().any(|f| it.starts_with(f));
        let arguments = Vec::from_iter(pod.arguments().into_iter().filter(|it| !has_address(it)));
        pod.container["args"] = arguments.into();
        let server = pod.start();
        cluster.apply(&ingress(NAMESPACE, "sidecar.lab.test", "192.0.2.1"));
        server.wait_for("sidecar.lab.test", "A", "192.0.2.1");
        let log = server.process.log();
        assert_contains(&log, "only reading");
        assert!(!log.to_lowercase().contains("forbidden"), "{log}");
        Some(())
    });
}

fn resolves_on_port_53_without_root(pod: &mut Pod) -> Option<()> {
    let network = Network::new(true)?;
    let sysctls = pod.spec["securityContext"]["sysctls"].take();
    pod.start_within(&network).wait_for_log("ports below 1024 need root");
    pod.spec["securityContext"]["sysctls"] = sysctls;

    let zone = temporary(format!(
        "$TTL 5\n@ SOA ns hostmaster 1 1 1 1 1\n@ NS ns\nns A 10.96.0.10\n\
         db.{NAMESPACE}.svc A 10.96.0.7\ncache.other.svc A 10.96.0.8"
    ));
    let zone_flag = format!("--zone-file=cluster.local={}", zone.path().display());
    let _cluster_dns = network.name_server("10.96.0.10", &["--no-synthesize", &zone_flag]);
    let sidecar = pod.start_within(&network);
    sidecar.wait_for_log("DNS on");

    let dns = &pod.spec["dnsConfig"];
    let words = |list| Vec::from_iter(each(list).map(text)).join(" ");
    let (server, search) = (words(&dns["nameservers"]), words(&dns["searches"]));
    let option =
        format!("{}:{}", text(&dns["options"][0]["name"]), text(&dns["options"][0]["value"]));
    let resolv_conf =
        temporary(format!("nameserver {server}\nsearch {search}\noptions {option}\n"));
    let script = r#"mount --bind "$0" /etc/resolv.conf; getent -s dns ahosts "$1""#;
    for (name, address) in
        [("app.10.0.0.1.nip.io", "10.0.0.1 "), ("db", "10.96.0.7 "), ("cache.other", "10.96.0.8 ")]
    {
        let mut lookup = network.command(program("unshare")?);
        lookup.args(["-m", "sh", "-ec", script]).arg(resolv_conf.path()).arg(name);
        assert_contains(&succeed(&mut lookup), address);
    }
    network.add_address("203.0.113.1");
    assert_eq!(network.status(&pod.probe_url("livenessProbe", "203.0.113.1"))?, "200");
    assert_eq!(network.status(&pod.probe_url("startupProbe", "203.0.113.1"))?, "503");
    Some(())
}
