//! Work and memory stay in proportion to what is written.

use serde_json::{Value, json};

use super::lab::{API_KEY, Api, delete, replace, start};
use super::signing::{NOERROR, REFUSED, send_signed, update};
use crate::support::assert_contains;

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it reads /proc")]
fn no_body_takes_many_times_its_size() {
    let (server, api, _folder) = start("");
    let before = server.process.mebibytes("VmHWM:");
    let objects = format!("[{}0]", r#"{"a":0},"#.repeat(1_000_000));
    let keys = String::from_iter((0..600_000).map(|n| format!(r#""{n}":0,"#)));
    for (body, cause) in [
        (objects.clone(), "limited to 60000 JSON values"),
        (format!(r#"{{{keys}"rrsets":[]}}"#), "limited to 60000 JSON values"),
        (format!(r#"{{"rrsets":[{{"records":{objects}}}]}}"#), "limited to 60000 JSON values"),
        (format!(r#"{{"rrsets":{objects}}}"#), "is missing"),
    ] {
        let response = api.send("PATCH", "zones/lab.test", &[("X-API-Key", API_KEY)], &body);
        assert_eq!(response.status, 422);
        assert_contains(&response.text, cause);
    }
    let growth = server.process.mebibytes("VmHWM:") - before;
    assert!(growth < 60.0, "{growth} MiB");
}

#[test]
fn long_lists_of_sets_are_read_whatever_their_spacing() {
    let (_server, api, _folder) = start("");
    let mut sets = Vec::from_iter((0..20_000).map(|n| delete(&format!("n{n}.lab.test."), "A")));
    sets.push(replace("t.lab.test.", "TXT", &[r#""],\"{\\""#]));
    let body = format!(" {:#} ", json!({ "a": [], "rrsets": sets, "z": { "rrsets": 1 } }));
    // A PUT takes whole sets, which a deletion is not.
    for (method, status) in [("PATCH", 204), ("PUT", 422)] {
        let response = api.send(method, "zones/lab.test", &[("X-API-Key", API_KEY)], &body);
        assert_eq!(response.status, status, "{}", response.text);
    }
    assert_eq!(api.records("lab.test"), [r#"t.lab.test. TXT "],\"{\\""#]);
}

#[test]
fn one_update_can_fill_a_set_and_another_empty_it() {
    let (server, api, _folder) = start("");
    // Each name points at the zone's, or the records would not fit in a message.
    let send = |class: u8, ttl: u8, numbers: std::ops::Range<u16>| {
        let record = |n: u16| {
            let [high, low] = n.to_be_bytes();
            vec![0xc0, 12, 0, 1, 0, class, 0, 0, 0, ttl, 0, 4, 10, 0, high, low]
        };
        send_signed(
            server.dns,
            &update("lab.test", &[], &Vec::from_iter(numbers.rev().map(record))),
        )
    };
    assert_eq!(send(1, 60, 0..4000), Some(NOERROR));
    assert_eq!(send(1, 60, 3999..4001), Some(REFUSED));
    assert_eq!(server.ask("lab.test", "A").answers.len(), 4000);
    assert_eq!(send(254, 0, 2..4000), Some(NOERROR));
    let kept = ["10.0.0.1", "10.0.0.0"].map(|it| json!({ "content": it, "disabled": false }));
    assert_eq!(api.get("zones/lab.test")["rrsets"][0]["records"], json!(kept));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it reads /proc")]
fn a_name_takes_under_300_bytes() {
    const NAMES: usize = 30_000;
    let (mut server, mut api, folder) = start("");
    let mut resident = Vec::new();
    // The first names also fill the database's cache.
    for first in [0, NAMES] {
        let set = |n| replace(&format!("host-{n}.lab.test."), "A", &["10.0.0.1"]);
        api.patch("lab.test", &Vec::from_iter((first..first + NAMES).map(set)));
        assert_eq!(server.process.terminate(), Some(0));
        server = folder.serve();
        api = Api(server.http);
        resident.push(server.process.mebibytes("RssAnon:"));
    }
    let bytes = (resident[1] - resident[0]) * 1024.0 * 1024.0 / NAMES as f64;
    assert!((100.0..300.0).contains(&bytes), "{bytes}");
}

/// The status judges only the written names that can be in trouble.
#[test]
fn the_status_lists_each_kind_of_written_record_that_is_not_served() {
    let (mut server, api, folder) = start("[[zone]]\nname = \"old.test\"");
    let address = |name| replace(name, "A", &["10.0.0.1"]);
    api.patch("old.test", &[address("w.old.test.")]);
    api.patch(
        "lab.test",
        &[
            address("fine.lab.test."),
            address("w.cut.lab.test."),
            replace("cut.lab.test.", "NS", &["ns.elsewhere.test."]),
            address("w.inner.lab.test."),
            replace("alias.lab.test.", "ALIAS", &["none.lab.test."]),
            replace("both.lab.test.", "CNAME", &["fine.lab.test."]),
        ],
    );
    api.create_zone("inner.lab.test.");
    api.create_zone("late.test.");
    api.patch("late.test", &[replace("ns.late.test.", "CNAME", &["fine.lab.test."])]);
    assert_eq!(server.process.terminate(), Some(0));

    folder.write("zonelet.toml", "[[zone]]\nname = \"lab.test\"");
    folder.write("late.test.zone", super::lab::ZONE_FILE);
    let flags = ["--zone-file", "late.test.zone", "--record", "both.lab.test TXT t"];
    let server = crate::support::Zonelet::spawn(folder.command().args(flags)).ready();
    let status: Value = serde_json::from_str(&server.get("/admin/status").1).unwrap();
    let conflicts = status["conflicts"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(conflicts.iter().map(|it| it["name"].as_str().unwrap())).join(" "),
        "alias.lab.test. both.lab.test. w.cut.lab.test. w.inner.lab.test. late.test. \
         ns.late.test. w.old.test."
    );
    assert_eq!(conflicts[0]["owner"], "API/UPDATE in lab.test");
}
