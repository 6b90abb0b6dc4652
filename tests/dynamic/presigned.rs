//! Zones that BIND's tools have signed.

use std::process::Command;

use super::dnssec::{RECORDS, check_records};
use super::lab::{Folder, dig};
use super::validators::Unbound;
use crate::support::{Zonelet, assert_contains, program, succeed};

/// Serves `file.test` as `dnssec-signzone` with these flags signs it.
fn serve_signed(folder: &Folder, flags: &[&str], serve: &[&str]) -> Zonelet {
    folder.write("file.test", format!("{RECORDS}mail 30 TXT brief\nx.only.opted NS ns.sub\n"));
    let run = |name, flags: &[&str]| {
        Some(succeed(
            Command::new(program(name)).args(flags).arg("file.test").current_dir(folder.path("")),
        ))
    };
    run("dnssec-keygen", &["-a", "13", "-f", "KSK"]);
    run("dnssec-keygen", &["-a", "13"]);
    run("dnssec-signzone", &[&["-S", "-f", "file.test.zone"], flags].concat());
    let file = folder.path("file.test.zone").display().to_string();
    Zonelet::serve([&["--zone-file", &file], serve].concat())
}

#[test]
#[ignore = "needs dnssec-keygen"]
fn they_are_served_with_their_proofs() {
    for flags in [&[][..], &["-3", "ab12", "-H", "2"]] {
        let folder = Folder::new();
        let server = serve_signed(&folder, flags, &[]);
        let unbound = Unbound::trusting(server.dns, &["file.test"]);
        check_records(&server, &unbound);
        unbound.expect(&["zzz.file.test A NXDOMAIN", "0.file.test A NXDOMAIN"]);
        let signatures = dig(server.dns, "mail.file.test RRSIG");
        assert_contains(&signatures, "60 IN RRSIG A ");
        assert_contains(&signatures, "30 IN RRSIG TXT ");
        assert_contains(
            &server.get("/admin/list?zone=mail.file.test").1,
            r#""ttl":30,"value":"TXT "#,
        );
        assert!(!dig(server.dns, "x.wild.file.test A").contains("RRSIG"));
        let denial = dig(server.dns, "+dnssec +noall +authority no.file.test");
        if let Some((hash, _)) = denial.lines().find_map(|line| line.split_once(" 30 IN NSEC3")) {
            unbound.expect(&[&format!("{hash} A NXDOMAIN")]);
        }
    }
}

#[test]
#[ignore = "needs dnssec-keygen"]
fn opt_out_proves_a_delegation_insecure() {
    let folder = Folder::new();
    let server = serve_signed(&folder, &["-3", "-", "-A"], &[]);
    let unbound = Unbound::trusting(server.dns, &["file.test"]);
    unbound.expect(&[
        "a.b.c.file.test TXT deep",
        "sub.file.test DS insecure NODATA",
        "x.only.opted.file.test DS insecure NODATA",
        "no.file.test A insecure NXDOMAIN",
    ]);
}

#[test]
#[ignore = "needs dnssec-keygen"]
fn a_signed_parent_vouches_for_them_and_own_keys_replace_theirs() {
    for signed in ["test", "test,file.test"] {
        let (folder, flags) = (Folder::new(), ["--zone", "test", "--ephemeral", "--sign", signed]);
        let server = serve_signed(&folder, &[], &flags);
        let unbound = Unbound::trusting(server.dns, &["test"]);
        unbound.expect(&["x.wild.file.test A 10.0.0.3", "no.file.test A NXDOMAIN"]);
    }
}

#[test]
#[ignore = "needs dnssec-keygen"]
fn what_is_added_to_them_leaves_their_serial_and_its_signature_alone() {
    let folder = Folder::new();
    let config = folder.write("zonelet.toml", "dynamic.allow-transfer = ['127.0.0.1']");
    let flags = ["--config", config.to_str().unwrap(), "--record", "more.file.test 10.0.0.1"];
    let server = serve_signed(&folder, &[], &flags);
    let transfer = dig(server.dns, "file.test AXFR");
    assert_contains(&transfer, "hostmaster.file.test. 7 ");
    // Compression may give a name the letter case that it has in an earlier record's data.
    assert_contains(&transfer.to_lowercase(), "mail.file.test. 30 in rrsig txt ");
    let unbound = Unbound::trusting(server.dns, &["file.test"]);
    unbound.expect(&["zzz.file.test A NXDOMAIN", "more.file.test A SERVFAIL"]);
}
