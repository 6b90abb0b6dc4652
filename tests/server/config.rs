//! The config file, the variables and the flags.

use super::Files;
use crate::support::*;

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let files = Files::new();
    let config = files.write("z.toml", "synthesize = ['file']\n[[zone]]\nname = 'file'\nttl = 7");
    let served = |variables: &[(&str, &str)], flags: &[&str]| {
        let mut command = Zonelet::command();
        command.env("ZONELET_CONFIG", &config).env("ZONELET_PORT", "udp://10.96.0.53:53");
        let server = Zonelet::spawn(command.envs(variables.iter().copied()).args(flags)).ready();
        let is_served = |zone: &&str| server.short(&format!("10.0.0.1.{zone}"), "A") != "REFUSED";
        ["nip.io", "file", "variable", "flag"].into_iter().filter(is_served).collect::<Vec<_>>()
    };
    let variable = [("ZONELET_SYNTHESIZE", "variable")];
    assert_eq!(served(&[], &[]), ["file"]);
    assert_eq!(served(&variable, &[]), ["variable"]);
    assert_eq!(served(&variable, &["--synthesize", "flag"]), ["flag"]);
    assert_eq!(served(&variable, &["--no-synthesize"]), [""; 0]);
    assert_eq!(served(&[("ZONELET_NO_SYNTHESIZE", "1")], &["--synthesize", "flag"]), ["flag"]);
}

#[test]
fn each_zone_has_its_own_synthesis() {
    let files = Files::new();
    files.zone("lab", "db A 10.0.0.7");
    let config = "\u{feff}prefer = 'Status'\r\nzone-files = ['lab.zone']\r\nns-addresses = ['10.0.0.53']\r\n\
        [[zone]]\r\nname = 'Dev.Test.'\r\nsynthesize = true\r\nttl = 7\r\nforms = ['Dashed-IPv4', 'HEX']\r\n\
        allow = ['10.0.0.0/8']\r\ndeny = ['10.0.0.9']\r\nreverse = ['10.0.0.0/24']\r\n";
    let server = Zonelet::serve(["--config", &files.write("z.toml", config)]);
    assert_eq!(server.ask("10-0-0-1.dev.test", "A").answers[0].ttl, 7);
    for (name, rtype, answer) in [
        ("10.0.0.1.dev.test", "A", "NXDOMAIN"),
        ("11-0-0-1.dev.test", "A", "NXDOMAIN"),
        ("10-0-0-9.dev.test", "A", "NXDOMAIN"),
        ("11.0.0.1.nip.io", "A", "11.0.0.1"),
        ("ns.dev.test", "A", "10.0.0.53"),
        ("db.lab", "A", "10.0.0.7"),
        ("1.0.0.10.in-addr.arpa", "PTR", "10-0-0-1.dev.test."),
        ("9.0.0.10.in-addr.arpa", "PTR", "NXDOMAIN"),
    ] {
        assert_eq!(server.short(name, rtype), answer, "{name}");
    }
}

#[test]
fn a_mistake_is_named_with_its_line_and_the_fix() {
    let files = Files::new();
    for (text, line, cause) in [
        ("\nlisen = []", 2, "unknown key `lisen`; did you mean `listen`?"),
        ("Zone_Files = []", 1, "did you mean `zone-files`?"),
        ("[log]\nqqq = 1", 2, "here it can be level, format, queries"),
        ("prefer = 'staus'", 1, "unknown value `staus`; did you mean `status`?"),
        ("listen = '127.0.0.1:53'", 1, "put it in a list"),
        ("listen = [\n'127.0.0.1:99999']", 1, "write it as 127.0.0.1:53"),
        ("\n\nworkers = 0", 3, "workers must be from 1 to 256"),
        ("drain = 'soon'", 1, "write it as 500ms, 30s or 2m"),
        ("zones = ['a..b']", 1, "it has an empty label"),
        ("zones = ['*.lab']", 1, "is a wildcard, not a zone; use lab"),
        ("\n[[zone]]\nname = 'lab'\nttl = 5", 2, "add synthesize = true"),
        ("[[zone]]\nname = 'lab'\n[[zone]]\nname = 'LAB'", 3, "has a second table"),
        ("[[zone]]\nname = 'nip.io'\nallow = ['10.0.0.0/33']", 3, "is not a network"),
        (
            "[[zone]]\nname = 'nip.io'\nforms = ['dotted']\nreverse = ['fd00::/8']",
            1,
            "no form that can spell",
        ),
        ("http = 'off", 1, "expected"),
        ("http = false", 1, "an address, or \"off\""),
        ("zone = 'lab'", 1, "write zones = ["),
        ("[[zone]]\nname = 'nip.io'\nttl = '5m'", 3, "a ttl in seconds"),
    ] {
        let path = files.write("z.toml", text);
        for command in ["check", "serve"] {
            let ran = run(zonelet().args([command, "--config", &path]));
            assert_eq!(ran.code, Some(1), "{text}");
            assert_contains(&ran.stderr, &format!("z.toml:{line}: error: "));
            assert_contains(&ran.stderr, cause);
        }
    }
    for (flags, cause) in [
        (["--config", "/nonexistent.toml"], "/nonexistent.toml: error: cannot be read"),
        (["--workers", "999"], "--workers must be from 1 to 256"),
        (["--zone", "*.lab"], "is a wildcard, not a zone; use lab"),
        (["--forward", "127.0.0.1:1053"], "is this server itself"),
        (["--synthesise", "x"], "--synthesize"),
    ] {
        let ran = run(zonelet().arg("check").args(flags));
        assert_eq!(ran.code, Some(1));
        assert_contains(&ran.stderr, cause);
    }
    let oversized = files.write("big.toml", "#".repeat((1 << 20) + 1));
    assert_contains(
        &run(zonelet().args(["check", "--config", &oversized])).stderr,
        "limit of 1024 KiB",
    );
}

#[test]
fn a_variable_that_is_nearly_a_real_one_is_named() {
    let variables = [("ZONELET_ZONES", "lab"), ("ZONELET_PORT", "udp://10.96.0.53:53")];
    let ran = run(zonelet().arg("check").envs(variables));
    assert_contains(&ran.stderr, "ZONELET_ZONES is not read; did you mean ZONELET_ZONE?");
    assert_contains(&ran.stdout, "1 warning");
}

#[test]
fn false_switches_things_off() {
    let files = Files::new();
    let config =
        files.write("z.toml", "log.queries = true\n[[zone]]\nname = 'nip.io'\nsynthesize = false");
    let server = Zonelet::spawn(
        Zonelet::command().args(["--config", &config]).env("ZONELET_LOG_QUERIES", "false"),
    )
    .ready();
    assert_eq!(server.short("10.0.0.1.nip.io", "A"), "NXDOMAIN");
    assert_eq!(server.get("/admin/queries").0, 404);
}
