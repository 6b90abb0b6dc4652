//! `zonelet backup` and `zonelet restore`, on disk.

use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use serde_json::{Value, json};

use super::lab::{API_KEY, Api, Folder, SECRET, delete, replace, serial, start};
use super::transfers::knot;
use super::validators::anchor;
use crate::support::{
    Zonelet, assert_contains, eventually_eq, free_port, repository, run, short, succeed,
};

pub fn backup(api: Api, file: &Path) -> Command {
    api.command(&["backup", file.to_str().unwrap()])
}

pub fn restore(api: Api, file: &Path) -> Command {
    api.command(&["restore", file.to_str().unwrap(), "--yes"])
}

/// Stores something of each kind.
pub fn fill(api: Api) {
    api.create_key("made");
    api.create_zone("a.test.");
    let mut set = replace("w.a.test.", "TXT", &[r#""a\; é" "b""#, "\"off\""]);
    set["records"][1]["disabled"] = true.into();
    set["comments"] = json!([{ "content": "why", "account": "who", "modified_at": 1 }]);
    api.patch("a.test", &[set, replace("mail.a.test.", "A", &["10.0.0.2", "10.0.0.1"])]);
    api.set_metadata("a.test", "X-NOTE", &["kept"]);
    api.expect(204, "PUT", "zones/a.test", &json!({ "dnssec": true, "account": "me" }));
    api.patch("lab.test", &[replace("w.lab.test.", "A", &["10.0.0.1"])]);
    let copy = json!({
        "name": "copy.test.", "kind": "Slave", "masters": ["127.0.0.1:1"],
        "rrsets": [replace("copy.test.", "SOA", &["ns.test. h.test. 9 3600 3600 2000000000 60"])],
    });
    api.expect(201, "POST", "zones", &copy);
}

/// What clients can see of [`fill`], but for the serials.
pub fn view(server: &Zonelet) -> Value {
    let api = Api(server.http);
    let mut zone = api.get("zones/a.test?rrset_name=w.a.test.");
    zone.as_object_mut().unwrap().retain(|key, _| !key.ends_with("serial"));
    let paths = ["zones/a.test/metadata", "zones/a.test/cryptokeys", "tsigkeys/made"];
    let questions = [("mail.a.test", "A"), ("w.lab.test", "A"), ("copy.test", "SOA")];
    json!([
        zone,
        paths.map(|path| api.get(path)),
        questions.map(|(name, rtype)| server.short(name, rtype)),
        api.get("zones/copy.test")["masters"],
        anchor(server.dns, "a.test", "ds"),
    ])
}

#[test]
fn a_backup_under_load_is_of_one_instant_and_makes_the_same_server() {
    let (server, api, folder) = start("");
    fill(api);
    let (written, is_done, file) = (AtomicUsize::new(0), AtomicBool::new(false), folder.path("b"));
    let acknowledged = std::thread::scope(|scope| {
        scope.spawn(|| {
            for n in (0..).take_while(|_| !is_done.load(Relaxed)) {
                let set = |half| replace(&format!("{half}{n}.lab.test."), "A", &["10.0.0.1"]);
                api.patch("lab.test", &["a", "z"].map(set));
                written.fetch_add(1, Relaxed);
            }
        });
        eventually_eq(true, || written.load(Relaxed) >= 3);
        let (acknowledged, ran) = (written.load(Relaxed), run(&mut backup(api, &file)));
        is_done.store(true, Relaxed);
        assert_contains(&ran.stdout, "saved 3 zones with");
        assert_contains(&ran.stderr, "saving: ");
        acknowledged
    });
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o077, 0);

    let (other, other_api, other_folder) = start("");
    other_api.create_zone("extra.test.");
    other_api.create_key("extra");
    let said = succeed(&mut restore(other_api, &file));
    for line in ["add a.test (names: 3)", "delete extra.test", "delete the TSIG key extra"] {
        assert_contains(&said, line);
    }
    let records = other_api.records("lab.test");
    let half = |prefix| Vec::from_iter(records.iter().filter_map(|it| it.strip_prefix(prefix)));
    assert!(half("a") == half("z") && half("a").len() >= acknowledged, "{records:?}");
    assert!(serial(other.dns, "a.test") >= serial(server.dns, "a.test"));
    // There is nothing left for a second one to do.
    assert_eq!(succeed(&mut restore(other_api, &file)).lines().count(), 1);

    drop(other);
    let other = other_folder.serve();
    assert_eq!(view(&other), view(&server));
    assert_eq!(other.short("extra.test", "SOA"), "REFUSED");
    Api(other.http).expect(404, "GET", "tsigkeys/extra", &Value::Null);
}

#[test]
#[ignore = "needs knotd"]
fn a_secondary_follows_a_restore_also_when_the_server_was_lost() {
    let [own, secondary] = [(); 2].map(|()| SocketAddr::from(([127, 0, 0, 1], free_port())));
    let config = format!("[dynamic]\nnotify = ['{secondary}']\nnotify-key = 'sha256'");
    let folder = Folder::with_config(&config);
    let serve = || Zonelet::spawn(folder.command().arg(format!("--listen={own}"))).ready();
    let (zones, file, server) = (["a.test", "lab.test"], folder.path("b"), serve());
    let write = |api: Api, address| {
        for zone in zones {
            api.patch(zone, &[replace(&format!("w.{zone}."), "A", &[address])]);
        }
    };
    let follows = |address| {
        for zone in zones {
            eventually_eq(address, || short(secondary, &format!("w.{zone}"), "A"));
        }
    };
    let api = Api(server.http);
    api.create_zone("a.test.");
    write(api, "10.0.0.1");
    let _knot = knot(&folder, secondary, own, &zones);
    follows("10.0.0.1");
    succeed(&mut backup(api, &file));

    ["10.0.0.2", "10.0.0.3"].into_iter().for_each(|address| write(api, address));
    follows("10.0.0.3");
    let before = api.get("zones/a.test")["serial"].as_u64();
    succeed(&mut restore(api, &file));
    assert!(api.get("zones/a.test")["serial"].as_u64() > before);
    follows("10.0.0.1");

    write(api, "10.0.0.4");
    follows("10.0.0.4");
    drop(server);
    fs::remove_dir_all(folder.path("data")).unwrap();
    let server = serve();
    succeed(&mut restore(Api(server.http), &file));
    follows("10.0.0.1");
    write(Api(server.http), "10.0.0.5");
    follows("10.0.0.5");
}

#[test]
fn a_zone_that_must_be_signed_keeps_its_key_and_a_copy_its_later_serial() {
    let (old, old_api, folder) = start("");
    let (server, api, _folder) = start("sign = ['lab.test']");
    for (api, serial) in [(old_api, 1), (api, 2)] {
        let soa = format!("ns.test. h.test. {serial} 3600 3600 86400 60");
        let sets = [replace("copy.test.", "SOA", &[&soa])];
        let copy = json!({ "name": "copy.test.", "kind": "Slave", "rrsets": sets });
        api.expect(201, "POST", "zones", &copy);
    }
    let before = anchor(server.dns, "lab.test", "ds");
    succeed(&mut backup(Api(old.http), &folder.path("b")));
    succeed(&mut restore(api, &folder.path("b")));
    assert_eq!(
        (anchor(server.dns, "lab.test", "ds"), serial(server.dns, "copy.test")),
        (before, 2)
    );
}

#[test]
fn a_copy_is_served_and_followed_where_no_flag_asks_for_it() {
    let (primary, primary_api, folder) = start("dynamic.allow-transfer = ['127.0.0.1']");
    primary_api.create_zone("a.test.");
    let (old, old_api, _folder) = start(&format!("dynamic.secondary = ['a.test={}']", primary.dns));
    old.wait_for("a.test", "NS", "ns.elsewhere.test.");
    succeed(&mut backup(old_api, &folder.path("b")));
    let (server, api, new_folder) = start("");
    succeed(&mut restore(api, &folder.path("b")));
    drop(server);

    primary_api.patch("a.test", &[replace("w.a.test.", "A", &["10.0.0.1"])]);
    let server = new_folder.serve();
    server.wait_for("w.a.test", "A", "10.0.0.1");
    Api(server.http).expect(204, "DELETE", "zones/a.test", &Value::Null);
}

#[test]
fn a_bad_file_or_a_missing_yes_changes_nothing() {
    let (server, api, folder) = start("");
    fill(api);
    let file = folder.path("b");
    succeed(&mut backup(api, &file));
    api.patch("lab.test", &[delete("w.lab.test.", "A")]);
    let (sound, before) = (fs::read_to_string(&file).unwrap(), view(&server));
    let unasked = run(&mut api.command(&["restore", file.to_str().unwrap()]));
    assert_contains(&unasked.stdout, "add lab.test (names: 1)");
    assert_contains(&unasked.stderr, "nothing was changed, since the answer was not yes");
    let last_line = sound.trim_end().rfind('\n').unwrap() + 1;
    for (text, cause) in [
        (sound[..last_line].into(), "cut short"),
        (sound[..sound.len() / 2].into(), "cut short"),
        (String::new(), "cut short"),
        (sound.replace("10.0.0.1", "10.0.0.9"), "its checksum does not fit"),
        (sound.repeat(2), "more follows its last line"),
        (sound.replace("_backup\":1", "_backup\":2"), "it has format 2"),
        ("@ SOA a b 1 1 1 1 1\n".into(), "not a file that `zonelet backup` wrote"),
    ] {
        let ran = run(&mut restore(api, &folder.write("bad", &text)));
        let sent = api.send("POST", "/api/zonelet/restore", &[("X-API-Key", API_KEY)], &text);
        assert_eq!((ran.code, sent.status), (Some(1), 422), "{cause}");
        [ran.stderr, sent.text].iter().for_each(|said| assert_contains(said, cause));
    }
    for (method, path) in [("GET", "/api/zonelet/backup"), ("POST", "/api/zonelet/restore")] {
        assert_eq!(api.send(method, path, &[], "").status, 401);
    }
    assert_eq!(view(&server), before);

    // Nor does a backup that fails cost the last one.
    assert_eq!(run(backup(api, &file).env("ZONELET_API_KEY", "wrong")).code, Some(1));
    assert_eq!(fs::read_to_string(&file).unwrap(), sound);
    assert_contains(&run(&mut backup(api, &folder.path("data"))).stderr, "not a plain file");
}

#[test]
#[cfg(feature = "kubernetes")]
fn no_change_to_a_backup_or_a_block_panics() {
    let text = fs::read_to_string(repository("tests/data/backup-1.jsonl")).unwrap();
    let lines = Vec::from_iter(
        text.lines().filter(|it| it.starts_with(r#"{"zone""#) || it.starts_with(r#"{"name""#)),
    );
    let block = b"\x01a\0\x01\0\x01\0\0\0\x09\0\x01\0\x04abcd\x01b\0\0\0\0\0\x02[]".to_vec();
    let (mut random, mut taken) = (fastrand::Rng::with_seed(27), 0);
    for sound in [lines.join("\n").into_bytes(), block].iter().cycle().take(600) {
        let mut bytes = sound.clone();
        let at = random.usize(..bytes.len());
        bytes[at] = if random.bool() { random.u8(..) } else { random.alphanumeric() as u8 };
        if let Some([names, names_again]) = zonelet::fuzzed::stored(&bytes) {
            assert_eq!(names, names_again);
            taken += 1;
        }
    }
    assert!((5..300).contains(&taken), "{taken}");
}

/// Both hold what [`fill`] stores.
#[test]
fn the_first_backup_format_and_the_second_on_disk_open_whole() {
    let (restored, api, _folder) = start("");
    succeed(&mut restore(api, &repository("tests/data/backup-1.jsonl")));
    let folder = Folder::with_config("");
    folder.write("data/records.redb", include_bytes!("../data/format-2.redb"));
    let seen = view(&folder.serve());
    assert_eq!(view(&restored), seen);
    let set = &seen[0]["rrsets"][0];
    assert_eq!(set["records"][1], json!({ "content": "\"off\"", "disabled": true }));
    assert_eq!([&set["comments"][0]["content"], &seen[1][2]["key"]], ["why", SECRET]);
    assert_eq!([&seen[2][0], &seen[2][1]], ["10.0.0.1 10.0.0.2", "10.0.0.1"]);
    assert_contains(seen[4].as_str().unwrap(), "51330 13 2 4a07bde122bc96bf");
}
