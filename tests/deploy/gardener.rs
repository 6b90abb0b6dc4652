//! The registrations in `deploy/gardener`, with the chart rendered as Gardener would.

use serde_json::{Value, json};

use super::chart::*;
use crate::support::cluster::Cluster;
use crate::support::*;

const RECORDS: &str = "/apis/extensions.gardener.cloud/v1alpha1/namespaces/garden/dnsrecords";
const CLASSES: [&str; 2] = ["gardener-garden-system-200", "gardener-system-900"];

/// The mini-lab's records: the object, its domain and its class.
const MINI_LAB: [(&str, &str, Option<&str>); 4] = [
    ("api", "api.gardener-kube-apiserver.172.17.0.1.nip.io", Some("garden")),
    ("gardener", "gardener.gardener-kube-apiserver.172.17.0.1.nip.io", Some("garden")),
    ("wildcard", "*.gardener.172.17.0.1.nip.io", Some("garden")),
    ("seed-ingress", "*.gardener.172.17.0.1.nip.io", None),
];

/// The namespace and values of the runtime install and of the seed's.
fn installs(runtime_values: &Value, seed_values: &Value) -> [(&'static str, Value); 2] {
    let (mut runtime, mut seed) = (runtime_values.clone(), seed_values.clone());
    runtime["gardener"] =
        json!({"runtimeCluster": {"enabled": "true", "priorityClassName": CLASSES[0]}});
    seed["gardener"] = json!({
        "version": "v1.150.0", "garden": {"clusterIdentity": "lab"},
        "seed": {"name": "lab", "ingressDomain": "gardener.172.17.0.1.nip.io", "spec": {}},
        "gardenlet": {"featureGates": {}},
    });
    [("runtime-extension-powerdns", runtime), ("extension-powerdns-x7k2p", seed)]
}

fn installs_of(file: &str) -> [(&'static str, Value); 2] {
    let extension = &shipped(file)[0]["spec"]["deployment"]["extension"];
    installs(&extension["runtimeClusterValues"], &extension["values"])
}

fn create_records(cluster: &Cluster) {
    cluster.install_crds("dnsrecords");
    cluster.create_namespace("garden");
    for (name, domain, class) in MINI_LAB {
        let mut spec = json!({
            "type": "powerdns", "name": domain, "recordType": "A", "values": ["172.17.0.1"],
            "secretRef": {"name": "dns"},
        });
        class.inspect(|&class| spec["class"] = class.into());
        cluster.apply(&json!({
            "apiVersion": "extensions.gardener.cloud/v1alpha1", "kind": "DNSRecord",
            "metadata": {"name": name, "namespace": "garden"}, "spec": spec,
        }));
    }
}

fn succeeded(cluster: &Cluster) -> Vec<String> {
    let records = cluster.list(RECORDS).into_iter();
    let done = records.filter(|it| it["status"]["lastOperation"]["state"] == "Succeeded");
    done.map(|it| text(&it["metadata"]["name"]).to_owned()).collect()
}

/// The names spell their address anyway, so only the TTL shows that a record gave the answer.
#[track_caller]
fn wait_until_served(server: &Zonelet) {
    for (_, domain, _) in MINI_LAB {
        let name = domain.replace('*', "app");
        eventually_eq(Some(120), || server.ask(&name, "A").answers.first().map(|it| it.ttl));
        assert_eq!(server.short(&name, "A"), "172.17.0.1");
    }
}

#[test]
#[ignore = "needs namespaces"]
fn two_installs_under_one_name_serve_the_mini_lab() {
    let cluster = Cluster::start();
    for name in CLASSES {
        let metadata = json!({"name": name});
        let version = "scheduling.k8s.io/v1";
        cluster
            .apply(&json!({"apiVersion": version, "kind": "PriorityClass", "metadata": metadata}));
    }
    let [runtime, seed] = installs_of("deploy/gardener/extension.yaml")
        .map(|(namespace, values)| Release::apply(&cluster, "powerdns", namespace, &values));
    let paths =
        |it: &Release| Vec::from_iter(it.objects.iter().map(crate::support::cluster::path_of));
    assert!(paths(&runtime).iter().all(|path| !paths(&seed).contains(path)));
    for (release, class) in [&runtime, &seed].into_iter().zip(CLASSES) {
        eventually_eq(None, || release.refusal(&cluster));
        assert_eq!(release.pod_template()["spec"]["priorityClassName"], class);
    }

    create_records(&cluster);
    let pods = [runtime.pod(&cluster), seed.pod(&cluster)];
    let first = pods[0].start();
    wait_until_served(&first);
    eventually_eq(["api", "gardener", "wildcard"], || succeeded(&cluster));
    let second = pods[1].start();
    wait_until_served(&second);
    eventually_eq(["api", "gardener", "seed-ingress", "wildcard"], || succeeded(&cluster));
    for (release, is_seed) in [(&runtime, false), (&seed, true)] {
        let requests = cluster.requests_by(&release.namespace, "powerdns").into_iter();
        let writes = Vec::from_iter(requests.filter(|(verb, _)| verb == "patch"));
        assert!(
            !writes.is_empty()
                && writes.iter().all(|(_, url)| url.contains("seed-ingress") == is_seed),
            "{writes:?}"
        );
    }

    cluster.delete(&format!("{RECORDS}/wildcard"));
    eventually_eq(3, || cluster.list(RECORDS).len());
    [first, second].iter().for_each(wait_until_served);
}

#[test]
fn network_policies_are_opened_only_under_gardener() {
    // All that the mini-lab's own template passes.
    let values = json!({
        "image": {"repository": "example.com/zonelet", "tag": "v1", "pullPolicy": "Always"},
        "networkPolicies": {"enabled": false},
    });
    // A self-hosted shoot has no seed yet.
    let bootstrap = json!({"gardener": {"version": "v1.150.0"}, "usablePorts": [10101]});
    let [runtime, seed] = installs(&values, &values);
    for (namespace, values) in [runtime, seed, ("extension-powerdns", bootstrap)] {
        let release = Release::render("powerdns", namespace, &values);
        let labels = &release.pod_template()["metadata"]["labels"];
        for target in ["dns", "runtime-apiserver"] {
            assert_eq!(labels[format!("networking.gardener.cloud/to-{target}")], "allowed");
        }
        let annotations = &release.named("Service", "powerdns")["metadata"]["annotations"];
        let ports = text(&annotations["networking.resources.gardener.cloud/from-world-to-ports"]);
        let wanted = json!([{"port": 1053, "protocol": "UDP"}, {"port": 1053, "protocol": "TCP"}]);
        assert_eq!(serde_json::from_str::<Value>(ports).unwrap(), wanted);
    }
    let alone = template("powerdns", "powerdns", &values).stdout;
    assert_contains(&alone, "DaemonSet");
    assert!(!alone.contains("networking.gardener") && !alone.contains("from-world"));
}

#[test]
#[ignore = "needs namespaces"]
fn a_standalone_install_comes_before_gardener() {
    let cluster = Cluster::start();
    let values = &shipped("deploy/gardener/standalone-values.yaml")[0];
    let pod = Release::apply(&cluster, "zonelet", "zonelet", values).pod(&cluster);
    let server = pod.start();
    let istio = cluster.apply(&json!({
        "apiVersion": "v1", "kind": "Service",
        "metadata": {"name": "istio-ingressgateway", "namespace": "default"},
        "spec": {"type": "LoadBalancer", "ports": [{"port": 443}]},
    }));
    let status = || cluster.get(&istio).unwrap()["status"]["loadBalancer"].take();
    eventually_eq("172.17.0.1", || status()["ingress"][0]["ip"].clone());
    create_records(&cluster);
    wait_until_served(&server);
    eventually_eq(4, || succeeded(&cluster).len());

    for (namespace, values) in installs_of("deploy/gardener/standalone-extension.yaml") {
        assert_eq!(Release::render("powerdns", namespace, &values).objects, [""; 0]);
    }
}

#[test]
#[ignore = "needs other projects' files"]
fn the_registrations_fit_gardeners_crd() {
    let cluster = Cluster::shared();
    cluster.install_crd(&test_data("crds/gardener-operator-extensions.yaml"));
    let [extension, standalone] = ["extension", "standalone-extension"]
        .map(|name| shipped(&format!("deploy/gardener/{name}.yaml")).remove(0));
    let path =
        "/apis/operator.gardener.cloud/v1alpha1/extensions?dryRun=All&fieldValidation=Strict";
    let verdict = |object| cluster.request("POST", path, object);
    for object in [&extension, &standalone] {
        let (code, reply) = verdict(object);
        assert_eq!(code, 201, "{reply}");
    }
    let mut misspelled = extension.clone();
    misspelled["spec"]["deployment"]["extension"]["runtimeValues"] = json!({});
    assert_eq!(verdict(&misspelled).0, 400);

    // These two kinds have no CRD, so they are held against what the operator would derive.
    let by_hand = shipped("deploy/gardener/controller-registration.yaml");
    let [deployment, registration] = &by_hand[..] else { panic!() };
    let source = &extension["spec"]["deployment"]["extension"];
    let helm =
        json!({"ociRepository": source["helm"]["ociRepository"], "values": source["values"]});
    assert_eq!(deployment["helm"], helm);
    let references = json!([{"name": deployment["metadata"]["name"]}]);
    let wanted = json!({
        "resources": extension["spec"]["resources"],
        "deployment": {"policy": source["policy"], "deploymentRefs": references},
    });
    assert_eq!(registration["spec"], wanted);
}

#[test]
#[ignore = "needs namespaces"]
fn a_pod_serves_a_seed_whose_kubeconfig_is_in_a_secret() {
    let (runtime, seed) = (Cluster::shared(), Cluster::start());
    create_records(&seed);
    let values = json!({"kubernetes": {"kubeconfigSecret": "seeds"}});
    let release = Release::apply(runtime, "powerdns", &fresh_namespace(), &values);
    let [(_, authority), ..] = super::pod::account_files(&seed, "garden", "any");
    let authority = data_encoding::BASE64.encode(authority.as_bytes());
    let kubeconfig = json!({
        "current-context": "it",
        "clusters": [{"name": "it", "cluster": {"server": seed.url(), "certificate-authority-data": authority}}],
        "users": [{"name": "it", "user": {"token": crate::support::cluster::ADMIN}}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
    });
    runtime.apply(&json!({
        "apiVersion": "v1", "kind": "Secret", "stringData": {"seed-1": kubeconfig.to_string()},
        "metadata": {"name": "seeds", "namespace": release.namespace},
    }));
    let pod = release.pod(runtime);
    let server = pod.start();
    eventually_eq(MINI_LAB.len(), || succeeded(&seed).len());
    assert_contains(&server.get("/metrics").1, r#"source="local/ingresses""#);
}

#[test]
fn mirrors_have_no_registered_type() {
    let [_, (_, seed)] = installs_of("deploy/gardener/extension.yaml");
    for values in [seed, shipped("deploy/gardener/standalone-values.yaml").remove(0)] {
        let release = Release::render("powerdns", "dns", &values);
        let config = release.all("ConfigMap").find_map(|it| it["data"]["zonelet.toml"].as_str());
        assert_contains(config.unwrap(), r#"mirror-type = "zonelet-mirror""#);
    }
}
