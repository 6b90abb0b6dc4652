//! Zone files that take writes, unsigned updates, and rotation.

use std::collections::BTreeSet;
use std::fs;

use serde_json::json;

use super::lab::{Api, Folder, ZONE_FILE, delete, dig, key_flag, nsupdate, replace, serial, start};
use crate::support::{Zonelet, ask, assert_contains, eventually_eq, question};

const WRITABLE: &str = "[[zone]]\nname = \"file.test\"\nwritable = true";

#[test]
fn written_sets_take_the_place_of_the_files_and_the_file_stays() {
    let folder = Folder::with_config(WRITABLE);
    let text = format!("{ZONE_FILE}w A 10.0.0.1\nw TXT kept\ngone.deep A 10.0.0.2\nc A 10.0.0.3\n");
    let file = folder.write("file.test.zone", &text);
    let mut server = folder.serve();
    let api = Api(server.http);
    assert!(api.records("file.test").contains(&"w.file.test. A 10.0.0.1".into()));
    let mut extend = replace("w.file.test.", "A", &["10.0.0.5"]);
    extend["changetype"] = "EXTEND".into();
    let alias = replace("c.file.test.", "CNAME", &["w.file.test."]);
    assert_contains(
        &api.try_patch("file.test", std::slice::from_ref(&alias)).text,
        "delete the A set first",
    );
    api.patch(
        "file.test",
        &[extend, delete("gone.deep.file.test.", "A"), delete("c.file.test.", "A"), alias],
    );
    eventually_eq(8, || serial(server.dns, "file.test"));
    server.process.terminate();

    let server = folder.serve();
    let api = Api(server.http);
    for (name, rtype, answer) in [
        ("w", "A", "10.0.0.1 10.0.0.5"),
        ("w", "TXT", "kept"),
        ("gone.deep", "A", "NXDOMAIN"),
        ("deep", "A", "NXDOMAIN"),
        ("c", "CNAME", "w.file.test."),
    ] {
        assert_eq!(server.short(&format!("{name}.file.test"), rtype), answer);
    }
    assert!(!api.records("file.test").join(" ").contains("gone"));
    assert_eq!(fs::read_to_string(&file).unwrap(), text);

    // A set that is as the file has it follows the file again.
    api.patch("file.test", &[replace("w.file.test.", "A", &["10.0.0.1"])]);
    folder.write("file.test.zone", text.replace("10.0.0.", "10.1.0."));
    server.wait_for("w.file.test", "A", "10.1.0.1");
    assert_eq!(server.short("gone.deep.file.test", "A"), "NXDOMAIN");

    api.expect(
        204,
        "PUT",
        "zones/file.test",
        &json!({ "rrsets": [replace("only.file.test.", "A", &["10.0.0.7"])] }),
    );
    assert_eq!(
        api.records("file.test"),
        ["file.test. NS ns.file.test.", "only.file.test. A 10.0.0.7"]
    );
    assert_eq!(server.short("w.file.test", "A"), "NXDOMAIN");
}

#[test]
fn a_written_set_that_clashes_with_a_later_edit_of_the_file_can_be_deleted() {
    let folder = Folder::with_config(WRITABLE);
    let server = folder.serve();
    let api = Api(server.http);
    api.patch(
        "file.test",
        &["w", "x", "y"].map(|it| replace(&format!("{it}.file.test."), "A", &["10.0.0.1"])),
    );
    folder.write(
        "file.test.zone",
        format!("{ZONE_FILE}w CNAME ns\nx CNAME ns\ny CNAME ns\nnew A 10.0.0.2\n"),
    );
    server.wait_for("new.file.test", "A", "10.0.0.2");
    let refused = api.try_patch("file.test", &[delete("w.file.test.", "TXT")]);
    assert_contains(&refused.text, "delete the A set first");
    api.patch("file.test", &[delete("w.file.test.", "A")]);
    api.patch("file.test", &[delete("y.file.test.", "A"), delete("y.file.test.", "CNAME")]);
    assert_eq!(server.short("y.file.test", "A"), "NXDOMAIN");
    assert!(api.records("file.test").contains(&"w.file.test. CNAME ns.file.test.".into()));
    let all = json!({ "rrsets": [replace("x.file.test.", "A", &["10.0.0.7"])] });
    api.expect(204, "PUT", "zones/file.test", &all);
    assert_eq!(server.short("x.file.test", "A"), "10.0.0.7");
}

#[test]
fn one_set_takes_a_limited_number_of_entries_in_a_patch() {
    let (_server, api, _folder) = start("");
    let mut extend = replace("w.lab.test.", "A", &["10.0.0.5"]);
    extend["changetype"] = "EXTEND".into();
    api.patch("lab.test", &vec![extend.clone(); 1000]);
    assert_contains(&api.try_patch("lab.test", &vec![extend; 1001]).text, "over 1000 EXTEND");
}

#[test]
#[ignore = "needs nsupdate"]
fn unsigned_updates_need_a_listed_network_and_a_zone_without_keys() {
    let (server, api, _folder) = start("[dynamic]\nallow-update = [\"127.0.0.2\"]");
    let update = |from: &str, zone: &str| {
        nsupdate(server.dns, &[], &format!("local {from}\nzone {zone}\nadd u.{zone} 1 A 10.0.0.1"))
    };
    let listed = update("127.0.0.2", "lab.test");
    let update = |from, zone| update(from, zone);
    assert_eq!([listed, update("127.0.0.3", "lab.test")], ["NOERROR", "REFUSED"]);
    assert_eq!(update("127.0.0.2", "file.test"), "REFUSED");
    api.set_metadata("lab.test", "ALLOW-DNSUPDATE-FROM", &["127.0.0.3"]);
    assert_eq!([update("127.0.0.2", "lab.test"), update("127.0.0.3", "lab.test")], ["NOERROR"; 2]);
    api.set_metadata("lab.test", "TSIG-ALLOW-DNSUPDATE", &["sha256"]);
    assert_eq!([update("127.0.0.2", "lab.test"), update("127.0.0.3", "lab.test")], ["REFUSED"; 2]);
}

#[test]
fn a_rotating_zone_gives_each_record_first() {
    let (server, api, _folder) = start("[[zone]]\nname = \"round.test\"\nrotate = true");
    let firsts = |zone: &str| {
        api.patch(
            zone,
            &[replace(&format!("w.{zone}."), "A", &["10.0.0.1", "10.0.0.2", "10.0.0.3"])],
        );
        let first = |_| {
            let answers = ask(server.dns, &question(&format!("w.{zone}"), "A")).unwrap().answers;
            assert_eq!(BTreeSet::from_iter(answers.iter().map(ToString::to_string)).len(), 3);
            answers[0].to_string()
        };
        (0..100).map(first).collect::<BTreeSet<_>>().len()
    };
    assert_eq!([firsts("round.test"), firsts("lab.test")], [3, 1]);
}

#[test]
#[ignore = "needs dig"]
fn a_zones_name_servers_may_transfer_it_if_it_says_so() {
    let (server, api, _folder) = start("");
    api.patch("lab.test", &[replace("lab.test.", "NS", &["ns.127.0.0.2.nip.io."])]);
    api.set_metadata("lab.test", "ALLOW-AXFR-FROM", &["AUTO-NS"]);
    for (flags, may) in
        [("-b127.0.0.2", true), ("-b127.0.0.3", false), (&*key_flag("sha256"), true)]
    {
        let said = dig(server.dns, &format!("{flags} lab.test AXFR"));
        assert_eq!(said.contains("XFR size"), may, "{flags}");
    }
}

#[test]
fn the_file_counts_again_once_it_is_not_writable_and_no_write_is_made_without_it() {
    let folder = Folder::with_config("");
    let config = |writable| {
        let table = format!("[[zone]]\nname = 'w.test'\nwritable = {writable}");
        fs::rename(folder.write("new", table), folder.path("zonelet.toml")).unwrap();
    };
    config(true);
    let file = folder.write("zones/w.test.zone", format!("{ZONE_FILE}w A 10.0.0.1\n"));
    let server = Zonelet::spawn(folder.command().args(["--zone-file", "zones"])).ready();
    let api = Api(server.http);
    api.patch("w.test", &["w.w.test.", "own.w.test."].map(|it| replace(it, "A", &["10.0.0.2"])));
    config(false);
    server.wait_for("w.w.test", "A", "10.0.0.1");
    assert_eq!(server.short("own.w.test", "A"), "10.0.0.2");
    config(true);
    server.wait_for("w.w.test", "A", "10.0.0.2");

    fs::remove_file(file).unwrap();
    server.process.wait_for_log("no longer serving w.test");
    assert_contains(
        &api.try_patch("w.test", &[delete("w.w.test.", "A")]).text,
        "its file is missing",
    );
}
