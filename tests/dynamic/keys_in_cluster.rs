//! A signed zone is never served unsigned, whatever becomes of the Secret with its keys.

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::RecordType;
use serde_json::json;

use super::dnssec::signed_question;
use super::install::{Install, documented_rules};
use super::signing::{SERVFAIL, send_signed, transfer_query};
use crate::support::cluster::Cluster;
use crate::support::{Zonelet, ask, eventually_eq};

/// What an asker with the DO bit gets.
fn state(server: &Zonelet, zone: &str) -> &'static str {
    let reply = ask(server.dns, &signed_question(zone, "SOA")).unwrap();
    match reply.metadata.response_code {
        ResponseCode::ServFail => "SERVFAIL",
        _ if reply.answers.iter().any(|it| it.record_type() == RecordType::RRSIG) => "signed",
        _ => "unsigned",
    }
}

#[test]
fn a_replica_without_the_keys_fails_rather_than_drop_the_signatures() {
    let cluster = Cluster::shared();
    let install = Install::new(cluster, "keyless");
    let (first, api) = install.replica();
    api.expect(204, "PUT", "zones/lab.test", &json!({ "dnssec": true }));
    for _ in 0..3 {
        let starting = install.spawn(&[]);
        eventually_eq("signed", || {
            let seen = state(&starting, "lab.test");
            assert_ne!(seen, "unsigned");
            seen
        });
    }

    let secret = "/api/v1/namespaces/keyless/secrets/zonelet-tsig-keys";
    let (stored, keys) =
        (cluster.get(secret).unwrap()["data"].take(), first.short("lab.test", "DNSKEY"));
    cluster.delete(secret);
    eventually_eq(Some(stored.clone()), || cluster.get(secret).map(|mut it| it["data"].take()));
    assert_eq!(first.short("lab.test", "DNSKEY"), keys);

    let entry = stored.as_object().unwrap().keys().next().unwrap();
    cluster.patch(secret, &json!({ "data": { entry: "AAAA" } }));
    let is_withheld = |server: &Zonelet| {
        assert_eq!(
            (state(server, "lab.test"), server.short("lab.test", "NS")),
            ("SERVFAIL", "ns.lab.test.".into())
        );
        assert_eq!(send_signed(server.dns, &transfer_query("lab.test")), Some(SERVFAIL));
    };
    is_withheld(&install.replica().0);

    install.grant(&documented_rules().replace("[secrets]", "[services]"));
    eventually_eq("unsigned", || {
        let forbidden = install.replica().0;
        is_withheld(&forbidden);
        state(&forbidden, "nip.io")
    });
}
