//! `--manifests`: objects from files, with no cluster.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use super::lab::{Lab, endpoint, explain, ingress, record, ttl};
use crate::support::{
    self, Ran, Zonelet, assert_contains, eventually_eq, program, repository, succeed,
};

pub fn yaml(name: &str, address: &str) -> String {
    format!(
        "apiVersion: networking.k8s.io/v1\nkind: Ingress\nmetadata:\n  name: {name}\nspec:\n  \
         rules:\n  - host: {name}.lab.test\nstatus:\n  loadBalancer:\n    ingress:\n    \
         - ip: {address}\n"
    )
}

pub fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    folder
}

pub fn serve(path: &Path, flags: &str) -> Zonelet {
    let fixed = ["--zone", "lab.test", "--manifests", path.to_str().unwrap()];
    Zonelet::serve(fixed.into_iter().chain(flags.split_whitespace()))
}

pub fn check(path: &Path) -> (Option<i32>, String) {
    let mut command = support::zonelet();
    let Ran { code, stdout, stderr } =
        support::run(command.args(["check", "--zone", "lab.test", "--manifests"]).arg(path));
    (code, stdout + &stderr)
}

#[test]
fn the_demo_is_served() {
    let server = serve(&repository("config/manifests"), "--zone domain.com");
    assert_eq!(server.short("a.ws.gitpod.domain.com", "A"), "192.0.2.10");
    assert_eq!(ttl(&server, "x.gardener.172.17.0.1.nip.io", "A"), 120);
    assert_contains(&explain(&server, "gitpod.domain.com"), "gitpod.yaml:3");
}

#[test]
fn files_work_as_people_and_tools_save_them() {
    let plain = |name| yaml(name, "192.0.2.1");
    let as_json = |name: &str| ingress(name, &[&format!("{name}.lab.test")], &["192.0.2.1"]);
    let utf16 = format!("\u{feff}{}", plain("utf16"));
    let utf16: Vec<_> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut kindless = as_json("typed");
    kindless.as_object_mut().unwrap().retain(|key, _| key != "kind" && key != "apiVersion");
    let typed =
        json!({"apiVersion": "networking.k8s.io/v1", "kind": "IngressList", "items": [kindless]});
    let unrelated = "apiVersion: serving.knative.dev/v1\nkind: Service\nspec: {ports: .inf}\n---\n\
                     just text\n--- # empty\n---\n- a list\n...\n";
    let documents =
        format!("%YAML 1.2\n---\n{}---\n{unrelated}---\n{}", plain("first"), plain("last"));
    let flow = "{apiVersion: v1, kind: Service, metadata: {name: flow, labels: , annotations: \
                {external-dns.kubernetes.io/hostname: Flow.Lab.Test, external-dns.kubernetes.io/ttl: 60, \
                external-dns.kubernetes.io/target: 192.0.2.1}}, spec: {ports: null}}";
    let files = folder(&[
        ("many.yaml", documents.as_bytes()),
        (
            "sub/deeper/WINDOWS.YML",
            format!("\u{feff}{}", plain("crlf").replace('\n', "\r\n")).as_bytes(),
        ),
        ("joined.yaml", format!("{}---\n\u{feff}{}", plain("head"), plain("tail")).as_bytes()),
        ("cr.yaml", format!("# old\n---\n{}", plain("cr")).replace('\n', "\r").as_bytes()),
        ("utf16.yaml", &utf16),
        ("flow.yaml", flow.as_bytes()),
        (
            "stream.json",
            format!("{:#}\n{}", as_json("one"), as_json("two")).replace("  ", "\t").as_bytes(),
        ),
        ("typed.json", typed.to_string().as_bytes()),
        ("empty.yaml", b""),
        ("notes.txt", b"{ not read"),
        (".hidden/a.yaml", b"{ not read"),
    ]);
    std::os::unix::fs::symlink(files.path(), files.path().join("sub/circle")).unwrap();
    let (code, output) = check(files.path());
    assert!(code == Some(0) && !output.contains("warning:"), "{output}");
    let server = serve(files.path(), "");
    for name in
        ["first", "last", "crlf", "cr", "head", "tail", "utf16", "flow", "one", "two", "typed"]
    {
        assert_eq!(server.short(&format!("{name}.lab.test"), "A"), "192.0.2.1", "{name}");
    }
    assert_eq!(ttl(&server, "flow.lab.test", "A"), 60);
}

#[test]
fn what_kubectl_prints_gives_the_clusters_answers() {
    let lab = Lab::shared();
    lab.apply(ingress("web", &["web.lab.test"], &["192.0.2.1"]));
    lab.apply(record("text", "text.lab.test", "TXT", &["yes", "007", "a: b"]));
    lab.apply(endpoint("mail", json!([{"dnsName": "mail.lab.test", "targets": ["::1"]}])));
    let live = lab.serve("");
    lab.barrier();
    for format in ["yaml", "json"] {
        let mut kubectl = lab.cluster.kubectl();
        let kinds = "ingresses,dnsrecords,dnsendpoints,roles";
        let dump = succeed(kubectl.args(["get", kinds, "-n", &lab.namespace, "-o", format]));
        let files = folder(&[("dump", dump.as_bytes())]);
        let offline = serve(&files.path().join("dump"), "");
        for (name, rtype, answer) in
            [("web", "A", "192.0.2.1"), ("text", "TXT", "007 a: b yes"), ("mail", "AAAA", "::1")]
        {
            let name = format!("{name}.lab.test");
            assert_eq!([offline.short(&name, rtype), live.short(&name, rtype)], [answer; 2]);
        }
    }
}

#[test]
fn a_manifest_and_its_twin_in_the_cluster_are_two_owners() {
    let lab = Lab::shared();
    let path = lab.apply(ingress("web", &["web.lab.test"], &["192.0.2.1"]));
    let twin = yaml("web", "192.0.2.2")
        .replace("metadata:", &format!("metadata:\n  namespace: {}", lab.namespace));
    let files = folder(&[("web.yaml", twin.as_bytes())]);
    let server = lab.serve(&format!("--manifests {}", files.path().display()));
    assert_eq!(server.short("web.lab.test", "A"), "192.0.2.1 192.0.2.2");
    lab.cluster.delete(&path);
    server.wait_for("web.lab.test", "A", "192.0.2.2");
}

#[test]
fn what_helm_renders_is_served_with_the_fallback_address() {
    let helm = program("helm");
    let files = folder(&[]);
    let helm = |arguments: &str| {
        let mut command = Command::new(&helm);
        succeed(
            command
                .args(arguments.split(' '))
                .env_clear()
                .env("HOME", files.path())
                .current_dir(&files),
        )
    };
    helm("create shop");
    let mut rendered =
        helm("template a shop --set ingress.enabled=true,ingress.hosts[0].host=shop.lab.test");
    rendered += "---\n{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: edge},\n \
                 spec: {listeners: [{name: web, port: 80, protocol: HTTP}]}}\n\
                 ---\n{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: web},\n \
                 spec: {hostnames: [route.lab.test], parentRefs: [{name: edge}]}}\n";
    fs::write(files.path().join("all.yaml"), rendered).unwrap();
    let server = serve(&files.path().join("all.yaml"), "--fallback-address 172.17.0.1");
    assert_eq!(server.short("shop.lab.test", "A"), "172.17.0.1");
    assert_eq!(server.short("route.lab.test", "A"), "172.17.0.1");
}

#[test]
fn changes_are_followed_and_a_broken_file_keeps_its_names() {
    let files = folder(&[("a.yaml", yaml("a", "192.0.2.1").as_bytes())]);
    let write = |name: &str, text: &str| fs::write(files.path().join(name), text).unwrap();
    let server = serve(files.path(), "");
    write("a.yaml", &yaml("a", "192.0.2.2"));
    server.wait_for("a.lab.test", "A", "192.0.2.2");
    fs::create_dir(files.path().join("new.d")).unwrap();
    write("new.d/b.yaml", &yaml("b", "192.0.2.3"));
    server.wait_for("b.lab.test", "A", "192.0.2.3");

    write(
        "a.yaml",
        &format!("{}  oops: [\n---\n{}", yaml("a", "192.0.2.4"), yaml("c", "192.0.2.5")),
    );
    server.wait_for("c.lab.test", "A", "192.0.2.5");
    assert_eq!(server.short("a.lab.test", "A"), "192.0.2.2");
    assert_contains(&server.process.wait_for_log("not valid YAML"), "a.yaml:12");
    assert_eq!(server.get("/readyz").0, 200);

    fs::remove_dir_all(files.path().join("new.d")).unwrap();
    server.wait_for("b.lab.test", "A", "NXDOMAIN");
    write("a.yaml", &yaml("c", "192.0.2.5"));
    server.wait_for("a.lab.test", "A", "NXDOMAIN");
    assert_eq!(server.process.log().matches("not valid YAML").count(), 1);
}

#[test]
fn a_bad_value_shows_in_the_sources_health_until_it_is_mended() {
    let files = folder(&[("a.yaml", yaml("a", "10.0.0.256").as_bytes())]);
    let server = serve(files.path(), "");
    let is = |state| {
        let line = format!(r#"zonelet_source_state{{source="manifests",state="{state}"}} 1"#);
        server.get("/metrics").1.contains(&line)
    };
    eventually_eq(true, || is("failing"));
    fs::write(files.path().join("a.yaml"), yaml("a", "10.0.0.1")).unwrap();
    eventually_eq(true, || is("synced"));
}

#[test]
fn check_names_the_file_the_line_and_the_cause() {
    let good = yaml("a", "192.0.2.1");
    let after_good = |text: &str| format!("{good}---\n# a comment\n{text}");
    let listed =
        format!("kind: List\nitems:\n- {{}}\n- {}", record("r", "r.lab.test", "A", &["::1"]));
    let laughs = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9)));
    for (name, text, wanted) in [
        (
            "a.yaml",
            after_good("a: b: c"),
            "a.yaml:14: error: this document is skipped, as it is not valid YAML",
        ),
        (
            "a.yaml",
            after_good(&yaml("b", "10.0.0.256")),
            "a.yaml:14: error: Ingress default/b: the target",
        ),
        (
            "a.yaml",
            good.replace("  - host", "    host"),
            "a.yaml:1: error: Ingress default/a is skipped: spec.rules",
        ),
        (
            "a.yaml",
            good.replace("name: a", "labels: {}"),
            "a.yaml:1: error: this Ingress is skipped: give it a metadata.name",
        ),
        ("a.yaml", good.replace("apiVersion", "version"), "write apiVersion: networking.k8s.io/v1"),
        ("a.yaml", good.replace("k8s.io", "k8.io"), "write apiVersion: networking.k8s.io/v1"),
        ("a.yaml", good.replace("Ingress", "Ingres"), "write kind: Ingress"),
        ("a.yaml", good.replace("kind", "Kind"), "write one such as Ingress"),
        ("a.yaml", listed, "a.yaml:4: error: DNSRecord default/r: spec.values holds \"::1\""),
        ("a.json", "{\n\"kind\": \"List\",\n\"items\": [,]}".into(), "a.json:3: error"),
        ("a.json", "[".repeat(100_000), "a.json:1: error"),
        ("a.yaml", "- ".repeat(100_000), "a.yaml:1: error"),
        (
            "a.yaml",
            format!("a0: &a0 x\n{}", String::from_iter(laughs)),
            "error: this document is skipped",
        ),
    ] {
        let (code, output) = check(folder(&[(name, text.as_bytes())]).path());
        assert_contains(&output, wanted);
        assert_eq!(code, Some(1));
    }

    let outside = good.replace("a.lab.test", "a.example.org");
    let (code, output) =
        check(folder(&[("a.yaml", good.as_bytes()), ("b.yaml", outside.as_bytes())]).path());
    assert_contains(&output, "b.yaml:1: warning: Ingress default/a replaces the one at");
    assert_contains(&output, "--zone a.example.org would serve it");
    assert_eq!(code, Some(0));
    let missing = support::run(Zonelet::command().args(["--manifests", "/nonexistent/a"]));
    assert_contains(&missing.stderr, "--manifests /nonexistent/a");
    assert_eq!((missing.code, check("/nonexistent/a".as_ref()).0), (Some(1), Some(1)));
}

#[test]
fn an_objects_claims_follow_the_zones() {
    let manifest = tempfile::NamedTempFile::new().unwrap();
    let record = json!({
        "apiVersion": "extensions.gardener.cloud/v1alpha1", "kind": "DNSRecord",
        "metadata": { "name": "a" },
        "spec": {
            "type": "zonelet", "zone": "lab.test", "name": "a.lab.test", "recordType": "A",
            "values": ["10.0.0.1"],
        },
    });
    let service = json!({
        "apiVersion": "v1", "kind": "Service",
        "metadata": { "name": "web", "annotations": { "coredns.io/hostname": "web" } },
        "spec": { "type": "LoadBalancer" },
        "status": { "loadBalancer": { "ingress": [{ "ip": "10.0.0.2" }] } },
    });
    std::fs::write(&manifest, format!("{record}\n---\n{service}\n")).unwrap();
    let config = tempfile::NamedTempFile::new().unwrap();
    let paths = [config.path(), manifest.path()].map(|path| path.to_str().unwrap());
    let server = Zonelet::serve(["--config", paths[0], "--manifests", paths[1]]);
    std::fs::write(&config, "zones = ['lab.test']\n").unwrap();
    server.wait_for("a.lab.test", "A", "10.0.0.1");
    server.wait_for("web.lab.test", "A", "10.0.0.2");
}
