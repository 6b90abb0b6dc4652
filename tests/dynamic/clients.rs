//! The programs that people point at PowerDNS, pointed at zonelet. Each is given loopback
//! addresses for its CA and its resolvers, and an empty environment.

use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use super::lab::{API_KEY, Folder, SECRET, start};
use crate::support::{
    Process, assert_contains, eventually, free_port, program, repository, run, succeed,
};

const HOST: &str = "app.10.0.0.1.nip.io";

fn client(name: &str, folder: &Folder) -> Command {
    let mut command = Command::new(program(name));
    command.env_clear().env("HOME", folder.path("")).current_dir(folder.path(""));
    command.env("LEGO_CA_CERTIFICATES", "tls.crt").env("REQUESTS_CA_BUNDLE", "tls.crt");
    command
}

/// An ACME server that validates against `dns`, and its directory's URL.
fn pebble(folder: &Folder, dns: SocketAddr) -> (Process, String) {
    let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=pebble \
                     -addext subjectAltName=IP:127.0.0.1 -keyout tls.key -out tls.crt";
    succeed(client("openssl", folder).args(arguments.split_whitespace()));
    let address = format!("127.0.0.1:{}", free_port());
    let config =
        json!({ "listenAddress": address, "certificate": "tls.crt", "privateKey": "tls.key" });
    folder.write("pebble.json", json!({ "pebble": config }).to_string());
    let mut command = client("pebble", folder);
    command.envs([
        ("PEBBLE_VA_NOSLEEP", "1"),
        ("PEBBLE_WFE_NONCEREJECT", "0"),
        ("PEBBLE_AUTHZREUSE", "0"),
    ]);
    let process =
        Process::spawn(command.args(["-config", "pebble.json", "-dnsserver", &dns.to_string()]));
    eventually("pebble", || TcpStream::connect(&address));
    (process, format!("https://{address}/dir"))
}

#[track_caller]
fn assert_covers_host_and_wildcard(folder: &Folder, certificate: &Path, host: &str) {
    let mut openssl = client("openssl", folder);
    let names =
        succeed(openssl.args(["x509", "-noout", "-ext", "subjectAltName", "-in"]).arg(certificate));
    assert_contains(&names, &format!("DNS:{host}"));
    assert_contains(&names, &format!("DNS:*.{host}"));
}

/// Returns the records that are left in the zone of `host`.
fn lego(provider: &str, host: &str, zone: &str) -> Vec<String> {
    let (server, api, folder) = start("[[zone]]\nname = \"file.test\"\nwritable = true");
    let (_pebble, directory) = pebble(&folder, server.dns);
    let mut lego = client("lego", &folder);
    let dns = server.dns.to_string();
    lego.env("PDNS_API_URL", format!("http://{}", server.http)).env("PDNS_API_KEY", API_KEY);
    // lego's default algorithm is SHA-1.
    lego.envs([
        ("RFC2136_NAMESERVER", &*dns),
        ("RFC2136_TSIG_KEY", "sha1"),
        ("RFC2136_TSIG_SECRET", SECRET),
    ]);
    for wait in ["RFC2136_SEQUENCE_INTERVAL", "RFC2136_POLLING_INTERVAL", "PDNS_POLLING_INTERVAL"] {
        lego.env(wait, "1");
    }
    lego.args(["--server", &directory, "--path", "lego", "-a", "-m", "admin@lab.test"]);
    lego.args(["--dns", provider, "--dns.resolvers", &dns, "--dns.disable-cp"]);
    succeed(lego.args(["-d", host, "-d", &format!("*.{host}"), "run"]));
    let certificate = folder.path(&format!("lego/certificates/{host}.crt"));
    assert_covers_host_and_wildcard(&folder, &certificate, host);
    api.records(zone)
}

#[test]
#[ignore = "needs pebble"]
fn lego_gets_a_certificate_through_the_api() {
    assert_eq!(lego("pdns", HOST, "nip.io"), [""; 0]);
}

#[test]
#[ignore = "needs pebble"]
fn lego_gets_a_certificate_by_updates() {
    assert_eq!(lego("rfc2136", HOST, "nip.io"), [""; 0]);
}

#[test]
#[ignore = "needs pebble"]
fn lego_gets_a_certificate_for_a_name_in_a_zone_file() {
    let left = lego("rfc2136", "ns.file.test", "file.test");
    assert_eq!(left, ["file.test. NS ns.file.test.", "ns.file.test. A 10.9.9.9"]);
}

#[test]
#[ignore = "needs pebble"]
fn certbot_gets_a_certificate_with_a_key_that_may_do_nothing_else() {
    let rule =
        "[[dynamic.key]]\nname = \"md5\"\nnames = [\"_acme-challenge.*\"]\ntypes = [\"TXT\"]";
    let (server, api, folder) = start(rule);
    let (_pebble, directory) = pebble(&folder, server.dns);
    let mut certbot = client("certbot", &folder);
    // certbot's default algorithm is MD5.
    let port = server.dns.port().to_string();
    let settings = [("server", "127.0.0.1"), ("port", &port), ("name", "md5"), ("secret", SECRET)];
    folder.write("tsig.ini", settings.map(|(k, v)| format!("dns_rfc2136_{k} = {v}\n")).concat());
    let arguments = format!(
        "certonly -n --server {directory} --agree-tos --register-unsafely-without-email \
         --config-dir certbot --work-dir certbot --logs-dir certbot --dns-rfc2136 \
         --dns-rfc2136-credentials tsig.ini --dns-rfc2136-propagation-seconds 0 -d {HOST} -d *.{HOST}"
    );
    succeed(certbot.args(arguments.split_whitespace()));
    assert_covers_host_and_wildcard(
        &folder,
        &folder.path(&format!("certbot/live/{HOST}/cert.pem")),
        HOST,
    );
    assert_eq!(api.records("nip.io"), [""; 0]);
}

#[test]
#[ignore = "needs octodns-sync"]
fn octodns_syncs_and_then_plans_no_changes() {
    let (server, _, folder) = start("");
    let mut octodns = client("octodns-sync", &folder);
    let route = json!({ "sources": ["files"], "targets": ["zonelet"] });
    let config = json!({
        "providers": {
            "files": {
                "class": "octodns.provider.yaml.YamlProvider", "directory": "zones",
                "escaped_semicolons": false, "enforce_order": false,
            },
            "zonelet": {
                "class": "octodns_powerdns.PowerDnsProvider", "host": "127.0.0.1",
                "port": server.http.port(), "api_key": API_KEY, "notify": true,
            },
        },
        "zones": { "new.test.": route, "lab.test.": route },
    });
    octodns
        .arg("--config-file")
        .arg(folder.write("octodns.yaml", config.to_string()))
        .arg("--doit");
    let mut records = json!({
        "": [
            { "type": "MX", "value": { "preference": 10, "exchange": "mail.test." } },
            { "type": "ALIAS", "value": "10.0.0.7.nip.io." },
            { "type": "TXT", "values": ["v=spf1 -all", "a; b", "x".repeat(300)] },
            { "type": "CAA", "value": { "flags": 0, "tag": "issue", "value": "ca.test" } },
        ],
        "*.apps": { "type": "AAAA", "value": "fd00::1" },
        "_s._tcp": { "type": "SRV", "value": { "priority": 0, "weight": 1, "port": 2, "target": "s.test." } },
    });
    for (rtype, value) in [("A", "10.0.0.1"), ("CNAME", "other.test.")] {
        records["www"] = json!({ "type": rtype, "value": value });
        for zone in ["new.test", "lab.test"] {
            folder.write(&format!("zones/{zone}.yaml"), records.to_string());
        }
        succeed(&mut octodns);
        assert_eq!(
            [server.short("www.new.test", rtype), server.short("www.lab.test", rtype)],
            [value; 2]
        );
        let again = run(&mut octodns);
        assert_contains(&(again.stdout + &again.stderr), "No changes were planned");
    }
}

/// Runs one of the scripts beside this file, in the Python that has the clients from PyPI.
fn python(script: &str, api: SocketAddr, folder: &Folder) -> Command {
    let mut command = Command::new(program("lexicon").with_file_name("python"));
    command.env_clear().env("HOME", folder.path(""));
    command.arg(repository("tests/dynamic").join(script)).args([&api.to_string(), API_KEY]);
    command
}

#[test]
#[ignore = "needs lexicon"]
fn lexicon_creates_lists_and_deletes() {
    let (server, api, folder) = start("");
    api.create_zone("example.com.");
    let mut lexicon = python("lexicon_client.py", server.http, &folder);
    succeed(&mut lexicon);
    assert_eq!(server.short("note.example.com", "TXT"), "kept");
}

#[test]
#[ignore = "needs tofu"]
fn opentofu_applies_plans_nothing_and_destroys() {
    let (server, _, folder) = start("");
    let program = program("tofu");
    // conda-forge puts the provider into the only folder, five levels down.
    let only_entry = |folder: PathBuf, _| Some(folder.read_dir().ok()?.next()?.ok()?.path());
    let provider = (0..5).try_fold(program.with_file_name("../plugins"), only_entry).unwrap();
    folder.write(".tofurc", format!("provider_installation {{\n dev_overrides {{\n \"hashicorp/dns\" = {provider:?}\n }}\n}}"));
    let update = json!({
        "server": "127.0.0.1", "port": server.dns.port(),
        "key_name": "sha256.", "key_algorithm": "hmac-sha256", "key_secret": SECRET,
    });
    let set = json!({ "zone": "lab.test.", "name": "www", "addresses": ["10.0.0.1", "10.0.0.2"] });
    let config = json!({ "provider": { "dns": { "update": update } }, "resource": { "dns_a_record_set": { "www": set } } });
    folder.write("main.tf.json", config.to_string());
    let tofu = |arguments: &str| succeed(client("tofu", &folder).args(arguments.split(' ')));
    tofu("apply -auto-approve");
    assert_eq!(server.short("www.lab.test", "A"), "10.0.0.1 10.0.0.2");
    tofu("plan -detailed-exitcode");
    tofu("destroy -auto-approve");
    assert_eq!(server.short("www.lab.test", "A"), "NXDOMAIN");
}

/// Ansible's PowerDNS collection builds its client this way.
#[test]
#[ignore = "needs lexicon"]
fn bravado_builds_a_client_from_the_description() {
    let (server, _, folder) = start("");
    let mut bravado = python("bravado_client.py", server.http, &folder);
    succeed(&mut bravado);
    assert_eq!(server.short("w.made.test", "A"), "10.0.0.1");
}
