//! ALIAS targets that another server answers for, and what `explain` says of them.

use super::Files;
use super::upstream::{Upstream, address};
use crate::support::*;

#[test]
fn an_outside_target_is_kept_current_and_outlives_its_upstream() {
    let (files, theirs) = (Files::new(), Files::new());
    let serve = |lines: &str| theirs.zone("real.example", &format!("lb 1 CNAME pool\n{lines}"));
    let mut upstream =
        Zonelet::serve(["--no-synthesize", "--zone-file", &serve("pool A 192.0.2.1")]);
    let zone = files.zone("lab", "@ ALIAS lb.real.example.\ngone ALIAS no.real.example.");
    let server = Zonelet::serve(["--zone-file", &zone, "--forward", &upstream.dns.to_string()]);
    server.wait_for("lab", "A", "192.0.2.1");
    server.wait_for("lab", "AAAA", "NODATA");
    server.wait_for("gone.lab", "A", "NODATA");
    let reply = server.ask("lab", "A");
    assert!(reply.metadata.authoritative && reply.answers[0].ttl == 1, "{reply}");
    let told = succeed(zonelet().args(["explain", "lab", "--http", &server.http.to_string()]));
    for part in ["A: NOERROR", "addresses of lb.real.example", "lab.zone:5", "upstreams are asked"]
    {
        assert_contains(&told, part);
    }

    serve("pool A 192.0.2.2\npool A 192.0.2.3");
    server.wait_for("lab", "A", "192.0.2.2 192.0.2.3");

    // The new target's failure shows that upstreams have been tried since.
    upstream.process.terminate();
    files.zone("lab", "@ ALIAS lb.real.example.\ngone ALIAS new-and-unknown.real.example.");
    eventually("the failure", || {
        let told = server.get("/admin/explain?name=gone.lab").1;
        if told.contains("no upstream answers") { Ok(()) } else { Err(told) }
    });
    assert_eq!(server.short("gone.lab", "A"), "SERVFAIL");
    assert_eq!(server.short("lab", "A"), "192.0.2.2 192.0.2.3");
}

#[cfg(feature = "kubernetes")]
#[test]
fn an_ingress_at_an_apex_gets_the_addresses_of_its_load_balancers_name() {
    let files = Files::new();
    let ingress = "{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web}, \
        spec: {rules: [{host: example.test}]}, \
        status: {loadBalancer: {ingress: [{hostname: 10.0.0.5.nip.io}]}}}";
    let manifest = files.write("web.yaml", ingress);
    let server = Zonelet::serve(["--zone", "example.test", "--manifests", &manifest]);
    assert_eq!(server.short("example.test", "A"), "10.0.0.5");
    let told = server.get("/admin/explain?name=example.test").1;
    for part in [r#""rule":"alias""#, "Ingress", r#""rule":"spelled""#, r#""lost":[]"#] {
        assert_contains(&told, part);
    }
}

#[test]
fn a_target_in_a_hosts_file_is_followed_and_an_alias_outside_the_zones_is_reported() {
    let files = Files::new();
    let hosts = files.write("hosts", "10.0.0.1 db.example.com\n");
    let records = ["--record=www.lab ALIAS db.example.com", "--record=a.example ALIAS www.lab"];
    let server = Zonelet::serve([&["--zone=lab", "--hosts-file", &hosts], &records[..]].concat());
    assert_eq!(server.short("www.lab", "A"), "10.0.0.1");
    files.write("hosts", "10.0.0.2 db.example.com\n");
    server.wait_for("www.lab", "A", "10.0.0.2");
    assert_contains(&server.get("/admin/status").1, "--zone a.example would serve it");
}

#[test]
fn a_target_without_addresses_that_only_exists_here_gives_none() {
    let files = Files::new();
    let upstream = Zonelet::serve(["--zone=real.example"]);
    let config = "records = ['t.real.example TXT t', 'www.lab ALIAS t.real.example']\n\
                  zones = ['lab']\n[[zone]]\nname = 'real.example'\nfall-through = true";
    let config = files.write("z.toml", config);
    let server = Zonelet::serve(["--config", &config, "--forward", &upstream.dns.to_string()]);
    server.wait_for("www.lab", "A", "NODATA");
}

#[test]
fn the_ttl_follows_the_targets_and_one_family_is_enough_for_a_transfer() {
    let upstream = Upstream::start(address(3, 1));
    let zone = Files::new();
    let file = zone.zone("lab", "@ ALIAS lb.example.");
    let server = upstream.serve(&["--zone-file", &file]);
    let ttl = || server.ask("lab", "A").answers.first().map(|record| record.ttl);
    eventually_eq(Some(3), ttl);
    upstream.switch_to(address(1, 1));
    eventually_eq(Some(1), ttl);

    let only_a = zonelet::Builder::new().zone("example").faults(true).start().unwrap();
    only_a.set("lb.example", "A", ["192.0.2.1"]).unwrap();
    let mut fault = zonelet::Fault::new("lb.example", zonelet::Effect::ServFail);
    fault.record_type = Some("AAAA".into());
    only_a.inject(fault).unwrap();
    let config = zone.write("z.toml", "dynamic.allow-transfer = ['127.0.0.1']");
    let forward = only_a.address().to_string();
    let server = Zonelet::serve(["--config", &config, "--zone-file", &file, "--forward", &forward]);
    server.wait_for("lab", "A", "192.0.2.1");
    let whole = exchange_tcp(server.dns, &question("lab", "AXFR").to_vec().unwrap()).unwrap();
    assert!(whole.windows(4).any(|bytes| bytes == [192, 0, 2, 1]));
}
