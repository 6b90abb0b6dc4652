//! Nothing acknowledged is lost from the data folder.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::lab::{API_KEY, Api, Folder, SECRET, delete, replace, start};
use super::signing::{NOERROR, REFUSED, SERVFAIL, add_address, record, send_signed, update};
use crate::support::{
    Process, Zonelet, assert_contains, eventually_eq, program, run, succeed, zonelet,
};

#[test]
fn everything_comes_back_after_a_restart() {
    let (server, api, folder) = start("");
    for zone in ["a.test.", "gone.test.", "sub.a.test."] {
        api.create_zone(zone);
    }
    let mut set = replace("w.a.test.", "TXT", &[r#""a\; é" "b""#, "\"off\""]);
    set["records"][1]["disabled"] = true.into();
    set["comments"] = json!([{ "content": "why", "account": "who" }]);
    api.patch("a.test", &[set]);
    api.patch("lab.test", &[replace("w.lab.test.", "A", &["10.0.0.1"])]);
    api.create_key("made");
    api.set_metadata("a.test", "X-NOTE", &["kept"]);
    api.expect(204, "DELETE", "zones/gone.test", &Value::Null);
    let paths = ["zones/a.test", "zones/sub.a.test", "zones/a.test/metadata", "tsigkeys/made"];
    let before = paths.map(|path| api.get(path));
    drop(server);

    let server = folder.serve();
    assert_eq!(paths.map(|path| Api(server.http).get(path)), before);
    assert_eq!(before[3]["key"], SECRET);
    assert_eq!(server.short("w.lab.test", "A"), "10.0.0.1");
    assert_eq!(server.ask("w.a.test", "TXT").answers.len(), 1);
    assert_eq!(server.short("gone.test", "SOA"), "REFUSED");
    let mode = fs::metadata(folder.path("data/records.redb")).unwrap().permissions().mode();
    assert_eq!(mode & 0o077, 0);
    drop(server);

    let keyless = Zonelet::serve(["--data-dir".into(), folder.path("data")]);
    assert_eq!(keyless.ask("w.a.test", "TXT").answers.len(), 1);

    // A zone that leaves the config keeps its records for when it returns.
    let config = fs::read(folder.path("zonelet.toml")).unwrap();
    folder.write("zonelet.toml", "");
    folder.serve().process.wait_for_log("--zone lab.test would serve them");
    folder.write("zonelet.toml", config);
    assert_eq!(folder.serve().short("w.lab.test", "A"), "10.0.0.1");
}

/// Each write sets two names, so that half a write would show.
#[test]
fn sigkill_at_random_moments_loses_nothing_acknowledged() {
    let folder = Folder::with_config("");
    let mut random = fastrand::Rng::with_seed(4);
    let mut acknowledged = Vec::new();
    for round in 0..12 {
        // The first rounds also hit the making of the database.
        let starting = Process::spawn(&mut folder.command());
        std::thread::sleep(std::time::Duration::from_micros(random.u64(..30_000)));
        drop(starting);

        let (server, count) = (folder.serve(), AtomicUsize::new(0));
        let write_until_killed = |writer: usize| {
            let ids = (0..).map(|n| format!("r{round}-w{writer}-{n}"));
            let is_acknowledged = |id: &String| {
                let names = ["a", "b"].map(|half| format!("{half}.{id}.lab.test."));
                count.fetch_add(1, Ordering::Relaxed);
                if writer == 0 {
                    let changes = names.map(|name| add_address(&name, [10, 0, 0, 1]));
                    return send_signed(server.dns, &update("lab.test", &[], &changes))
                        == Some(NOERROR);
                }
                let sets = names.map(|name| replace(&name, "A", &["10.0.0.1"]));
                Api(server.http).try_patch("lab.test", &sets).status == 204
            };
            ids.take_while(is_acknowledged).collect::<Vec<_>>()
        };
        std::thread::scope(|scope| {
            let writers = [0, 1, 2].map(|writer| scope.spawn(move || write_until_killed(writer)));
            let enough = random.usize(8..30);
            eventually_eq(true, || count.load(Ordering::Relaxed) >= enough);
            server.process.signal(Signal::SIGKILL);
            acknowledged.extend(writers.into_iter().flat_map(|writer| writer.join().unwrap()));
        });
    }
    let records = Api(folder.serve().http).records("lab.test");
    let half = |prefix| records.iter().filter_map(|r| r.strip_prefix(prefix)).collect::<Vec<_>>();
    assert_eq!(half("a."), half("b."));
    assert!(acknowledged.len() >= 60);
    for id in acknowledged {
        assert!(records.contains(&format!("a.{id}.lab.test. A 10.0.0.1")), "{id} is lost");
    }
}

#[test]
#[ignore = "needs namespaces"]
fn a_full_disk_refuses_writes_until_there_is_room() {
    let unshare = program("unshare");
    let folder = Folder::with_config("");
    fs::create_dir(folder.path("data")).unwrap();
    let on_small_disk = || {
        let mut command = Command::new(&unshare);
        let script = "mount -t tmpfs -o size=4m small data && exec \"$@\"";
        command.current_dir(folder.path("")).args(["-rm", "sh", "-c", script, "sh"]);
        command
    };
    let (inner, mut command) = (folder.command(), on_small_disk());
    command.arg(inner.get_program()).args(inner.get_args());
    command.envs(inner.get_envs().filter_map(|(key, value)| Some((key, value?))));
    let server = Zonelet::spawn(&mut command).ready();
    let api = Api(server.http);
    let disk = std::path::PathBuf::from(format!("/proc/{}/cwd/data", server.process.id()));

    let text = format!("\"{}\"", "x".repeat(30_000));
    let write = |n: usize| {
        api.try_patch("lab.test", &[replace(&format!("n{n}.lab.test."), "TXT", &[&text])])
    };
    assert_eq!(write(0).status, 204);
    fs::write(disk.join("filler"), vec![1; 4 << 20]).unwrap_err();
    let (failed, response) =
        (1..200).map(|n| (n, write(n))).find(|(_, r)| r.status != 204).unwrap();
    assert_eq!(response.status, 500);
    assert_contains(&response.text, "No space left");
    let big = record("u.lab.test", 65280, 1, 60, &[7; 40_000]);
    assert_eq!(send_signed(server.dns, &update("lab.test", &[], &[big])), Some(SERVFAIL));
    assert_eq!(server.short(&format!("n{failed}.lab.test"), "TXT"), "NXDOMAIN");
    assert_eq!(server.ask("n0.lab.test", "TXT").answers.len(), 1);
    assert_contains(&server.get("/metrics").1, "zonelet_storage_failures_total 2");

    fs::remove_file(disk.join("filler")).unwrap();
    assert_eq!(write(failed).status, 204);
    fs::copy(disk.join("records.redb"), folder.path("data/records.redb")).unwrap();
    assert_eq!(Api(folder.serve().http).records("lab.test").len(), failed + 1);
}

#[test]
fn a_deleted_folder_is_written_again_and_a_replaced_file_is_left_alone() {
    let (server, api, folder) = start("");
    let set = |name: &str| [replace(&format!("{name}.lab.test."), "A", &["10.0.0.1"])];
    let (file, backup) = (folder.path("data/records.redb"), folder.path("backup"));
    api.patch("lab.test", &set("a"));
    fs::remove_dir_all(folder.path("data")).unwrap();
    api.patch("lab.test", &set("b"));
    server.process.wait_for_log("had been deleted, and was written again");
    assert_eq!(Process::spawn(&mut folder.command()).wait(), Some(1));
    // A write that changes nothing is a promise too.
    fs::remove_file(&file).unwrap();
    api.patch("lab.test", &set("b"));

    fs::copy(&file, &backup).unwrap();
    fs::rename(&backup, &file).unwrap();
    let response = api.try_patch("lab.test", &set("c"));
    assert_eq!(response.status, 500);
    assert_contains(&response.text, "another file has taken its place");
    drop(server);
    let records = Api(folder.serve().http).records("lab.test");
    assert_eq!(records, ["a.lab.test. A 10.0.0.1", "b.lab.test. A 10.0.0.1"]);
}

#[track_caller]
fn assert_refuses_to_start(folder: &Folder, cause: &str) {
    let before = fs::read(folder.path("data/records.redb")).unwrap();
    let serve = folder.command();
    let mut check = zonelet();
    check.current_dir(folder.path("")).arg("check").args(serve.get_args().skip(1));
    for mut command in [check, serve] {
        let mut process = Process::spawn(&mut command);
        assert_eq!(process.wait(), Some(1));
        assert_contains(&process.log(), "records.redb");
        assert_contains(&process.log(), cause);
    }
    assert!(fs::read(folder.path("data/records.redb")).unwrap().len() >= before.len());
}

#[test]
fn a_damaged_file_stops_the_start() {
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let (mut server, api, folder) = start("");
        api.patch("lab.test", &[replace("first.lab.test.", "A", &["10.0.0.1"])]);
        api.patch("lab.test", &[replace("last.lab.test.", "A", &["10.77.77.77"])]);
        server.process.signal(signal);
        server.process.wait();
        let sound = fs::read(folder.path("data/records.redb")).unwrap();
        let mut one_digit = sound.clone();
        for at in (0..sound.len()).filter(|&at| sound[at..].starts_with(&[10, 77, 77, 77])) {
            one_digit[at + 3] = 76;
        }
        let no_header = [&[0; 512], &sound[512..]].concat();
        for damaged in [one_digit, no_header, sound[..5000].into(), b"text".into(), Vec::new()] {
            folder.write("data/records.redb", damaged);
            assert_refuses_to_start(&folder, "restore a backup");
        }
        folder.write("data/records.redb", &sound);
        let mut check = zonelet();
        succeed(
            check
                .current_dir(folder.path(""))
                .arg("check")
                .args(folder.command().get_args().skip(1)),
        );
        assert!(fs::read(folder.path("data/records.redb")).unwrap() == sound, "check wrote to it");
        assert_eq!(folder.serve().short("last.lab.test", "A"), "10.77.77.77");
    }
}

/// The file is written here as the docs describe it, so that the format cannot drift unnoticed.
#[test]
fn format_1_is_read_and_a_later_one_is_refused() {
    let folder = Folder::with_config("");
    fs::create_dir(folder.path("data")).unwrap();
    let write_with_version = |version: u32| {
        let database = redb::Database::create(folder.path("data/records.redb")).unwrap();
        let transaction = database.begin_write().unwrap();
        let table = |name| transaction.open_table(redb::TableDefinition::<&str, &str>::new(name));
        let meta = redb::TableDefinition::<&str, u32>::new("meta");
        transaction.open_table(meta).unwrap().insert("format", version).unwrap();
        let header =
            r#"{"own_zone":false,"kind":"Master","account":"me","metadata":{"X-A":["b"]}}"#;
        table("zones").unwrap().insert("lab.test.", header).unwrap();
        let key = json!({ "algorithm": "hmac-md5", "secret": SECRET }).to_string();
        table("keys").unwrap().insert("old.", &*key).unwrap();
        let sets = r#"[{"type":"A","ttl":5,"records":["10.0.0.1","10.0.0.2"],"disabled":[0],
            "comments":[{"content":"c","account":"a","modified_at":1}]}]"#;
        let names = redb::TableDefinition::<(&str, &str), &str>::new("names");
        transaction.open_table(names).unwrap().insert(("lab.test.", "w.lab.test."), sets).unwrap();
        transaction.commit().unwrap();
    };
    write_with_version(1);
    let server = folder.serve();
    assert_eq!(server.short("w.lab.test", "A"), "10.0.0.2");
    assert_eq!(Api(server.http).get("tsigkeys/old")["key"], SECRET);
    drop(server);
    assert_eq!(folder.serve().short("w.lab.test", "A"), "10.0.0.2");
    // What is kept for the way back is still of format 1.
    fs::rename(folder.path("data/records.format-1.redb"), folder.path("data/records.redb"))
        .unwrap();
    folder.serve().process.wait_for_log("has format 2 now");
    write_with_version(3);
    assert_refuses_to_start(&folder, "it has format 3, and this release reads formats 1 to 2");
}

/// What `signed-0.2.0.redb` and `signed-0.2.0.json` both hold. `key` is the start of the zone's DS.
#[track_caller]
pub fn assert_serves_the_signed_fixture(server: &Zonelet, key: &str) {
    assert_contains(&super::validators::anchor(server.dns, "signed.test", "ds"), key);
    assert_eq!(server.short("signed.test", "A"), "10.0.0.1");
    assert_eq!(Api(server.http).get("zones/copy.test")["masters"], json!(["127.0.0.1:1"]));
}

#[test]
fn a_file_with_signing_keys_and_a_secondary_zone_opens_whole() {
    let folder = Folder::with_config("");
    folder.write("data/records.redb", include_bytes!("../data/signed-0.2.0.redb"));
    assert_serves_the_signed_fixture(&folder.serve(), "47199 13 2 5f904370112c3fa5");
}

/// This also notices if redb stops reading its own earlier files.
#[test]
fn a_file_of_the_first_release_opens_whole() {
    let folder = Folder::with_config("");
    folder.write("data/records.redb", include_bytes!("../data/format-1.redb"));
    let server = folder.serve();
    let api = Api(server.http);
    assert_eq!(server.short("a!b.lab.test", "A"), "10.0.0.1");
    assert_eq!(server.short("w.a.test", "TXT"), "on");
    assert_eq!(api.get("tsigkeys/old")["key"], SECRET);
    let zone = api.get("zones/a.test");
    let settings = ["kind", "account", "soa_edit_api", "master_tsig_key_ids", "serial"];
    assert_eq!(
        json!(settings.map(|key| &zone[key])),
        json!(["Master", "me", "INCREASE", ["old."], 1])
    );
    let text = json!({
        "name": "w.a.test.", "type": "TXT", "ttl": 7,
        "records": [{"content": "\"on\"", "disabled": false}, {"content": "\"off\"", "disabled": true}],
        "comments": [{"content": "why", "account": "who", "modified_at": 1}],
    });
    assert_eq!(zone["rrsets"][2], text);
    api.patch("lab.test", &[delete(r"a\!b.lab.test.", "A")]);
    drop(server);
    assert_eq!(folder.serve().short("a!b.lab.test", "A"), "NXDOMAIN");
}

#[test]
fn a_second_process_on_the_same_folder_is_turned_away() {
    let (server, api, folder) = start("");
    let mut second = Process::spawn(&mut folder.command());
    assert_eq!(second.wait(), Some(1));
    assert_contains(&second.log(), "another zonelet is using this folder");
    api.patch("lab.test", &[replace("w.lab.test.", "A", &["10.0.0.1"])]);
    assert_eq!(server.short("w.lab.test", "A"), "10.0.0.1");
}

#[test]
fn a_file_that_is_copied_over_a_running_servers_stays_whole_and_takes_no_write() {
    let (mut server, api, folder) = start("");
    let set = |name: &str| [replace(&format!("{name}.lab.test."), "A", &["10.0.0.1"])];
    let file = folder.path("data/records.redb");
    api.patch("lab.test", &set("a"));
    let earlier = fs::read(&file).unwrap();
    api.patch("lab.test", &set("b"));
    fs::write(&file, &earlier).unwrap();
    for _ in 0..2 {
        let response = api.try_patch("lab.test", &set("c"));
        assert_eq!(response.status, 500);
        assert_contains(&response.text, "something else has written to it");
    }
    assert_eq!(server.short("b.lab.test", "A"), "10.0.0.1");
    server.process.terminate();
    assert!(fs::read(&file).unwrap() == earlier, "the server wrote to it");
    assert_eq!(Api(folder.serve().http).records("lab.test"), ["a.lab.test. A 10.0.0.1"]);
}

#[test]
fn check_reads_the_records_without_a_key_and_of_a_running_server() {
    let (_server, api, folder) = start("");
    let check = |data| {
        run(zonelet().args(["check", "--no-synthesize", "--data-dir"]).arg(folder.path(data)))
    };
    api.create_zone("a.test.");
    assert_contains(&check("data").stdout, "ok: 1 zone, 2 records");
    let mut random = fastrand::Rng::with_seed(1);
    folder.write("noise/records.redb", Vec::from_iter((0..9000).map(|_| random.u8(..))));
    assert_eq!(check("noise").code, Some(1));
    fs::copy(folder.path("noise/records.redb"), folder.path("data/records.redb")).unwrap();
    assert_contains(&check("data").stderr, "records.redb: error: cannot be read");
}

#[test]
fn servers_without_a_key_serve_the_folder_and_leave_it_to_others() {
    let home = Folder::new();
    let serve = |key: Option<&str>| {
        let mut command = Zonelet::command();
        command.env("HOME", home.path("")).envs(key.map(|key| ("ZONELET_API_KEY", key)));
        Zonelet::spawn(&mut command).ready()
    };
    drop(serve(None));
    assert!(!home.path(".local").exists());
    let write = |server: &Zonelet, address| {
        Api(server.http).patch("a.test", &[replace("w.a.test.", "A", &[address])]);
    };
    let keyed = serve(Some(API_KEY));
    Api(keyed.http).create_zone("a.test.");
    Api(keyed.http).create_key("sha256");
    Api(keyed.http).set_metadata("a.test", "TSIG-ALLOW-DNSUPDATE", &["sha256"]);
    write(&keyed, "10.0.0.1");
    drop(keyed);

    let plain = [serve(None), serve(None)];
    plain.iter().for_each(|server| assert_eq!(server.short("w.a.test", "A"), "10.0.0.1"));
    let keyed = serve(Some(API_KEY));
    write(&keyed, "10.0.0.2");
    plain.iter().for_each(|server| server.wait_for("w.a.test", "A", "10.0.0.2"));

    // A stored key's update is acknowledged only if it can be kept.
    let message = update("a.test", &[], &[add_address("u.a.test", [10, 0, 0, 3])]);
    assert_eq!(send_signed(plain[0].dns, &message), Some(REFUSED));
    drop(keyed);
    assert_eq!(send_signed(plain[0].dns, &message), Some(NOERROR));
    // It then gives the folder back.
    let lock = fs::File::open(home.path(".local/state/zonelet/lock")).unwrap();
    eventually_eq(true, || lock.try_lock().is_ok());
    drop(plain);
    assert_eq!(serve(None).short("u.a.test", "A"), "10.0.0.3");
}

/// A large change or a start takes another way into the zones than a small change does, and the
/// disk splits and empties its blocks on the way.
#[test]
fn random_writes_are_served_alike_in_small_steps_at_once_and_after_a_restart() {
    let config = "records = ['n1.lab.test 10.1.1.1', 'n2.n2.lab.test TXT t']\nzones = ['test']";
    let [(mut small, small_api, folder), (large, large_api, _folder)] = [config; 2].map(start);
    let mut random = fastrand::Rng::with_seed(27);
    let name = |random: &mut fastrand::Rng| match (random.u16(..500), random.u8(..8)) {
        (n, 0) => format!("n{n}.n{}.lab.test.", n % 9),
        (n, 1) => format!("*.n{}.lab.test.", n % 5),
        (n, 2) => format!("\\00{}.e{n}.lab.test.", n % 3),
        (n, _) => format!("n{n}.lab.test."),
    };
    let view = |server: &Zonelet| {
        let listed: Value =
            serde_json::from_str(&server.get("/admin/list?zone=lab.test").1).unwrap();
        let listed = listed.as_array().unwrap().iter().filter(|it| it["type"] != "SOA");
        let parents = (0..500).step_by(4).map(|n| server.short(&format!("e{n}.lab.test"), "A"));
        (Vec::from_iter(listed.cloned()), Vec::from_iter(parents))
    };
    for round in 0..2 {
        let mut changes = std::collections::BTreeMap::new();
        for _ in 0..1100 {
            let (owner, target) = (name(&mut random), name(&mut random));
            let text = format!("\"{}\"", "x".repeat(random.usize(..200)));
            let set = match random.u8(..12) {
                0 => replace(&owner, "ALIAS", &[&target]),
                1 => replace(&owner, "A", &["10.0.0.9", "10.0.0.3"]),
                2 => replace(&owner, "TXT", &[r#""a\;""#]),
                3..=6 if round > 0 => delete(&owner, "TXT"),
                3..=8 => replace(&owner, "TXT", &[&text]),
                _ => replace(&owner, "A", &[&format!("10.0.{round}.1")]),
            };
            changes.insert((owner, set["type"].to_string()), set);
        }
        let mut changes = Vec::from_iter(changes.into_values());
        random.shuffle(&mut changes);
        large_api.patch("lab.test", &changes);
        changes.chunks(150).for_each(|part| small_api.patch("lab.test", part));
    }
    let (expected, stored) = (view(&small), small_api.get("zones/lab.test")["rrsets"].take());
    assert!(view(&large) == expected && expected.0.len() > 900, "{}", expected.0.len());
    small.process.terminate();
    let restarted = folder.serve();
    assert!(view(&restarted) == expected);
    assert!(Api(restarted.http).get("zones/lab.test")["rrsets"] == stored);
}
