//! Key files and variables, as people write them.

use super::lab::{API_KEY, Api, Folder, SECRET, key_text, nsupdate};
use super::signing::{NOERROR, NOTAUTH, send_signed, update};
use crate::support::{Zonelet, assert_contains, eventually_eq, run, zonelet};

fn status_with(server: &Zonelet, key: &str) -> u16 {
    Api(server.http).send("GET", "/api", &[("X-API-Key", key)], "").status
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_config() {
    let folder = Folder::new();
    let config = folder.write("zonelet.toml", "[dynamic]\napi-key-file = \"in-config\"\n");
    folder.write("in-config", "\u{feff}config\r\n");
    let flag = folder.write("by-flag", "flag\n");
    let keys = ["config", "pdns", "zonelet", "flag"];
    for (winner, key) in keys.iter().enumerate() {
        let mut command = Zonelet::command();
        command.env("HOME", folder.path("")).arg("--config").arg(&config);
        command.envs(
            [("PDNS_AUTH_API_KEY", "pdns"), ("ZONELET_API_KEY", "zonelet")]
                .into_iter()
                .take(winner),
        );
        if *key == "flag" {
            command.arg("--api-key-file").arg(&flag);
        }
        let server = Zonelet::spawn(&mut command).ready();
        let accepted: Vec<_> = keys.iter().filter(|key| status_with(&server, key) == 200).collect();
        assert_eq!(accepted, [key]);
    }
    assert!(folder.path(".local/state/zonelet/records.redb").exists());
}

#[test]
#[ignore = "needs nsupdate"]
fn key_files_are_read_however_they_were_saved() {
    let plain = key_text("sha256", "sha256");
    let utf16: Vec<u8> =
        format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let commented = format!(
        "# one\n/* two */ KEY SHA256. {{ // three\n Secret \"{SECRET}\"; ALGORITHM HMAC-SHA256; }};"
    );
    let folder = Folder::with_config("");
    for text in
        [format!("\u{feff}{}", plain.replace('\n', "\r\n")).into_bytes(), utf16, commented.into()]
    {
        folder.write("keys", text);
        assert_eq!(send_signed(folder.serve().dns, &update("lab.test", &[], &[])), Some(NOERROR));
    }
    // The same file serves BIND's client.
    let file = folder.write("keys", plain);
    let server = folder.serve();
    let flags = ["-k", file.to_str().unwrap()];
    let said = nsupdate(server.dns, &flags, "add a.lab.test 1 A 10.0.0.1");
    assert_eq!(said, "NOERROR");
}

#[test]
fn bad_keys_and_rules_name_their_place_but_no_secret() {
    let good = key_text("a", "sha256");
    for (keys, config, expected) in [
        (
            good.replace("sha256", "sha3"),
            "",
            "keys:2: error: the algorithm must be one of hmac-md5",
        ),
        (good.replace('=', "!"), "", "keys:3: error: the secret must be"),
        (good.replace("sha256;", "sha256"), "", "keys:2: error: expected key"),
        (good.replace("};", ""), "", "is never closed"),
        (good.clone() + &key_text("a", "md5"), "", "keys:5: error: another key is named a too"),
        (format!("hmac-sha256:a:{SECRET}"), "", "keys:1: error: expected key"),
        (String::new(), "", "keys: error: it holds no key"),
        (format!("key:\n  - id: a\n    secret: {SECRET}\n"), "", "in Knot's or NSD's format"),
        (format!("Private-key-format: v1.3\nKey: {SECRET}\n"), "", "in dnssec-keygen's format"),
        (format!("a. IN KEY 512 3 163 {SECRET}\n"), "", "in dnssec-keygen's format"),
        (good.clone(), "[[dynamic.key]]\nname = \"b\"", "names the key b, which no key file holds"),
        (good.clone(), "[[dynamic.key]]\nname = \"a\"\ntypes = [\"TX\"]", "zonelet.toml:3"),
        (good.clone(), "[[dynamic.key]]\nname = \"a\"\nnames = [\"a*.b\"]", "whole label"),
        (good.clone(), "[dynamic]\nallow-transfer = [\"10.0.0/8\"]", "is not a network"),
    ] {
        let folder = Folder::new();
        folder.write("keys", keys);
        folder.write("zonelet.toml", config);
        for mut command in [zonelet(), Zonelet::command()] {
            if command.get_args().len() == 0 {
                command.arg("check");
            }
            command
                .current_dir(folder.path(""))
                .args(["--config=zonelet.toml", "--tsig-key-file=keys"]);
            let ran = run(&mut command);
            let said = ran.stdout + &ran.stderr;
            assert_eq!(ran.code, Some(1), "{said}");
            assert_contains(&said, expected);
            assert!(!said.contains(&SECRET[..20]), "{said}");
        }
    }
}

#[test]
fn changed_key_files_are_taken_up_and_broken_ones_are_not() {
    let folder = Folder::with_config("");
    let file = folder.write("api-key", API_KEY);
    let server = Zonelet::spawn(folder.command().arg("--api-key-file").arg(file)).ready();
    let try_update = || send_signed(server.dns, &update("lab.test", &[], &[]));
    folder.write("api-key", "rotated");
    eventually_eq(200, || status_with(&server, "rotated"));
    assert_eq!(status_with(&server, API_KEY), 401);

    folder.write("keys", "key {");
    server.process.wait_for_log("the earlier keys stay in use");
    assert_eq!(try_update(), Some(NOERROR));
    folder.write("keys", key_text("another", "sha256"));
    eventually_eq(Some(NOTAUTH), try_update);
}

#[test]
fn the_configs_in_the_docs_are_sound() {
    let docs = std::fs::read_to_string(crate::support::repository("docs/updates.md")).unwrap();
    let examples: Vec<_> = docs.split("```toml\n").skip(1).collect();
    assert!(!examples.is_empty());
    let folder = Folder::new();
    folder.write("lab.key", key_text("lab", "sha256"));
    for example in examples {
        let config = folder.write("zonelet.toml", example.split_once("```").unwrap().0);
        crate::support::succeed(zonelet().args(["check", "--config"]).arg(config));
    }
}

#[test]
fn a_key_is_taken_from_a_part_of_a_named_conf() {
    use super::signing::{NOERROR, add_address, send_signed, update};

    let folder = Folder::with_config("");
    folder.write("keys", key_text("sha256", "sha256") + "server 127.0.0.1 { keys { sha256; }; };");
    let message = update("lab.test", &[], &[add_address("w.lab.test", [10, 0, 0, 1])]);
    assert_eq!(send_signed(folder.serve().dns, &message), Some(NOERROR));
}
