//! Where serials, zones and folders meet.

use serde_json::json;

use super::lab::{Folder, delete, key_flag, nsupdate, replace, start};
use super::signing::{NOERROR, add_address, send_signed, update};
use crate::support::{assert_contains, run, zonelet};

#[test]
#[ignore = "needs nsupdate"]
fn each_update_raises_an_epoch_serial() {
    let (server, api, _folder) = start("");
    let zone = json!({"name": "epoch.test.", "kind": "Native", "soa_edit_api": "EPOCH"});
    let mut last = api.expect(201, "POST", "zones", &zone)["serial"].as_u64().unwrap();
    for round in 0..5 {
        let commands = format!("zone epoch.test\nadd h{round}.epoch.test 5 TXT t");
        let said = nsupdate(server.dns, &[&key_flag("sha256")], &commands);
        assert_eq!(said, "NOERROR");
        let serial = server.short("epoch.test", "SOA").split(' ').nth(2).unwrap().parse().unwrap();
        assert!(serial > last, "{serial} after {last}");
        last = serial;
    }
}

#[test]
#[ignore = "needs nsupdate"]
fn only_a_delegation_and_its_glue_may_reach_into_an_inner_zone() {
    let (server, api, _folder) = start("");
    ["out.test.", "in.out.test."].iter().for_each(|zone| api.create_zone(zone));
    let update =
        |lines| nsupdate(server.dns, &[&key_flag("sha256")], &format!("zone out.test\n{lines}"));
    let said = update("add in.out.test 5 NS ns.in.out.test.\nadd ns.in.out.test 5 A 10.0.0.1");
    assert_eq!(said, "NOERROR");
    assert_eq!(update("add t.in.out.test 5 TXT t"), "NOTZONE");
}

#[test]
fn a_new_inner_zone_is_said_to_hide_what_the_outer_one_holds() {
    let (server, api, _folder) = start("");
    api.patch("lab.test", &[replace("w.in.lab.test.", "A", &["10.0.0.1"])]);
    api.create_zone("in.lab.test.");
    let line = server.process.wait_for_log("the written w.in.lab.test A is kept, but is hidden");
    assert_contains(&line, "zone at in.lab.test");
}

#[test]
fn any_name_that_the_api_lists_can_be_deleted_through_it() {
    let (server, api, _folder) = start("");
    let odd = update("lab.test", &[], &[add_address("a!+ b.lab.test", [10, 0, 0, 1])]);
    assert_eq!(send_signed(server.dns, &odd), Some(NOERROR));
    let listed = api.get("zones/lab.test")["rrsets"][0]["name"].take();
    api.patch("lab.test", &[delete(listed.as_str().unwrap(), "A")]);
    assert_eq!(api.records("lab.test"), [""; 0]);
}

#[test]
fn repeated_metadata_values_count_once() {
    let (_server, api, _folder) = start("");
    let values: Vec<_> = (0..50_000).map(|n| (n % 2).to_string()).collect();
    let added = api.expect(
        201,
        "POST",
        "zones/nip.io./metadata",
        &json!({"kind": "X-A", "metadata": values}),
    );
    assert_eq!(added["metadata"], json!(["0", "1"]));
}

#[test]
fn check_looks_into_the_default_folder() {
    let folder = Folder::new();
    folder.write("records.redb", "junk");
    let ran = run(zonelet()
        .arg("check")
        .env("ZONELET_API_KEY", "k")
        .env("STATE_DIRECTORY", folder.path("")));
    assert_eq!(ran.code, Some(1));
    assert_contains(&ran.stderr, "records.redb");
}

#[test]
fn flags_in_strings_and_two_quote_marks_as_a_rule_are_taken() {
    let (_server, api, _folder) = super::lab::start("");
    let zone = json!({ "name": "a.test.", "kind": "Native", "soa_edit_api": "\"\"", "serial": 7 });
    api.expect(201, "POST", "zones", &zone);
    api.patch("a.test", &[]);
    let zone = api.get("zones/a.test");
    assert_eq!(json!([zone["soa_edit_api"], zone["serial"]]), json!(["\"\"", 7]));
    let key = json!({ "keytype": "csk", "active": "true" });
    assert_eq!(api.expect(201, "POST", "zones/a.test/cryptokeys", &key)["active"], true);
}

#[test]
fn set_keeps_a_sets_ttl_and_its_disabled_records() {
    let (_server, api, _folder) = super::lab::start("");
    let mut set = super::lab::replace("w.lab.test.", "A", &["10.0.0.1", "10.0.0.2", "10.0.0.3"]);
    (1..3).for_each(|at| set["records"][at]["disabled"] = true.into());
    api.patch("lab.test", &[set]);
    let set =
        |words: &[&str]| crate::support::succeed(&mut api.command(&[&["set"], words].concat()));
    assert_eq!(set(&["w.lab.test", "10.0.0.3"]), "w.lab.test. 60 IN A 10.0.0.3\n");
    let kept = [("10.0.0.3", false), ("10.0.0.2", true)];
    let kept = kept.map(|(content, disabled)| json!({ "content": content, "disabled": disabled }));
    assert_eq!(api.get("zones/lab.test")["rrsets"][0]["records"], json!(kept));
    assert_eq!(set(&["w.lab.test", "10.0.0.4", "--ttl=9"]), "w.lab.test. 9 IN A 10.0.0.4\n");
    assert_eq!(set(&["new.lab.test", "10.0.0.4"]), "new.lab.test. 5 IN A 10.0.0.4\n");
}
