//! DNS over TLS, HTTPS and QUIC, with kdig.

use std::process::Command;

use super::Files;
use super::upstream::{explain, status};
use crate::support::*;

/// Writes `<name>.crt` and `<name>.key`.
fn certify(files: &Files, name: &str) {
    let mut openssl = Command::new(program("openssl"));
    openssl.args(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=dns.lab".split(' '),
    );
    openssl
        .args(["-addext", "basicConstraints=CA:FALSE"])
        .args(["-addext", "subjectAltName=DNS:dns.lab", "-keyout"])
        .arg(files.path(&format!("{name}.key")));
    succeed(openssl.arg("-out").arg(files.path(&format!("{name}.crt"))));
}

#[test]
#[ignore = "needs kdig"]
fn kdig_gets_the_same_answers_over_each_and_sees_a_renewal() {
    let files = Files::new();
    let kdig = program("kdig");
    certify(&files, "tls");
    certify(&files, "next");
    let zone = files.zone("lab", "$GENERATE 1-200 big A 10.0.0.$");
    let config = "[tls]\ncertificate-file = 'tls.crt'\nkey-file = 'tls.key'\nlisten = ['127.0.0.1:0']\n\
                  https-listen = ['127.0.0.1:0']\nquic-listen = ['127.0.0.1:0']\n\
                  [dynamic]\nallow-transfer = ['127.0.0.1']";
    let server = Zonelet::serve(["--config", &files.write("z.toml", config), "--zone-file", &zone]);
    let ask = |transport: &str, trusted: &str, question: &str| {
        let line =
            server.process.wait_for_log(&format!("DNS over {} at", transport.to_uppercase()));
        let mut command = Command::new(&kdig);
        command.args([
            "@127.0.0.1",
            "-p",
            line.trim().rsplit(':').next().unwrap(),
            "+time=30",
            "+retry=0",
        ]);
        command
            .arg(format!("+tls-ca={}", files.path(trusted).display()))
            .arg("+tls-hostname=dns.lab");
        let ran = run(command.arg(format!("+{transport}")).args(question.split(' ')));
        ran.stdout + &ran.stderr
    };
    for transport in ["tls", "https", "quic"] {
        assert_eq!(
            ask(transport, "tls.crt", "+short app.10.0.0.1.nip.io").trim(),
            "10.0.0.1",
            "{transport}"
        );
        assert_contains(&ask(transport, "tls.crt", "big.lab"), "ANSWER: 200;");
        assert_contains(&ask(transport, "tls.crt", "no.lab"), "status: NXDOMAIN");
        assert_contains(&ask(transport, "tls.crt", "example.com"), "EDE: 20");
        assert_contains(
            &server.get("/metrics").1,
            &format!("{{transport=\"{transport}\",type=\"A\",code=\"NOERROR\"}} 2"),
        );
    }

    let padded = ask("quic", "tls.crt", "10.0.0.1.nip.io");
    assert_contains(&padded, ";; Received 468 B");
    assert_contains(&ask("tls", "tls.crt", "lab AXFR"), "10.0.0.200");

    for kind in ["crt", "key"] {
        files.write(
            &format!("tls.{kind}"),
            std::fs::read(files.path(&format!("next.{kind}"))).unwrap(),
        );
    }
    eventually_eq("10.0.0.1", || {
        ask("tls", "next.crt", "+short 10.0.0.1.nip.io").trim().to_owned()
    });
}

const LISTENERS: &str = "[tls]\ncertificate-file = 'tls.crt'\nkey-file = 'tls.key'\n\
                         listen = ['127.0.0.1:0']\nhttps-listen = ['127.0.0.1:0']";

fn address_of(server: &Zonelet, protocol: &str) -> std::net::SocketAddr {
    let line = server.process.wait_for_log(&format!("DNS over {protocol} at"));
    line.trim().rsplit(' ').next().unwrap().parse().unwrap()
}

#[test]
#[ignore = "needs curl"]
fn https_answers_plain_http_clients_with_a_status_and_a_lifetime() {
    let files = Files::new();
    let curl = program("curl");
    certify(&files, "tls");
    let server = Zonelet::serve(["--config", &files.write("z.toml", LISTENERS)]);
    let get = |name| {
        let query = question(name, "A").to_vec().unwrap();
        format!("/dns-query?dns={}", data_encoding::BASE64URL_NOPAD.encode(&query))
    };
    let query =
        format!("@{}", files.write("query", question("10.0.0.1.nip.io", "A").to_vec().unwrap()));
    let large = format!("@{}", files.write("large", [0; 5000]));
    let typed = "-HContent-Type: application/dns-message";
    for version in ["--http2", "--http1.1"] {
        for (path, more, wanted) in [
            (&*get("10.0.0.1.nip.io"), &["-HAccept:"][..], "200 max-age=60"),
            (&get("no.nip.io"), &[], "200 max-age=5"),
            ("/dns-query", &["-HAccept:", typed, "--data-binary", &query], "200 max-age=60"),
            ("/dns-query", &["--data-binary", &query], "415 "),
            ("/dns-query", &[typed, "--data-binary", &large], "413 "),
            ("/dns-query?dns=*", &[], "400 "),
            ("/dns-query", &["-XPUT"], "405 "),
            ("/other", &[], "404 "),
        ] {
            let mut command = Command::new(&curl);
            command.args(["-ks", "--noproxy", "*", version, "-o/dev/null"]).args(more);
            command.arg("-w%{http_code} %header{cache-control}");
            let ran = run(command.arg(format!("https://{}{path}", address_of(&server, "HTTPS"))));
            assert_eq!(ran.stdout, wanted, "{version} {path} {more:?}");
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs prlimit"]
fn idle_connections_on_every_listener_leave_descriptors_for_the_rest() {
    let files = Files::new();
    let (prlimit, kdig) = (program("prlimit"), program("kdig"));
    certify(&files, "tls");
    let upstream = Zonelet::serve(["--record=*.example 192.0.2.1"]);
    let mut command = Command::new(prlimit);
    command.env_clear().arg("--nofile=256").arg(binary()).args(["serve", "--workers=1"]);
    command.args([
        "--listen=127.0.0.1:0",
        "--http=127.0.0.1:0",
        "--forward",
        &upstream.dns.to_string(),
    ]);
    let server =
        Zonelet::spawn(command.args(["--config", &files.write("z.toml", LISTENERS)])).ready();
    let tls = address_of(&server, "TLS");
    let mut idle = Vec::new();
    for address in [tls, address_of(&server, "HTTPS"), server.dns, server.http] {
        idle.extend((0..140).map(|_| connect(address).unwrap()));
    }
    let over_tcp =
        exchange_tcp(server.dns, &recursive("a.example", "A").to_vec().unwrap()).unwrap();
    assert_eq!(summary(&hickory_proto::op::Message::from_vec(&over_tcp).unwrap()), "192.0.2.1");
    assert_eq!(server.get("/healthz").0, 200);
    let mut kdig = Command::new(kdig);
    kdig.args([
        "@127.0.0.1",
        "-p",
        &tls.port().to_string(),
        "+tls",
        "+short",
        "+time=30",
        "b.example",
    ]);
    assert_eq!(succeed(&mut kdig).trim(), "192.0.2.1");
    let open = std::fs::read_dir(format!("/proc/{}/fd", server.process.id())).unwrap().count();
    assert!(open < 200, "{open}");
}

#[test]
fn check_names_a_wrong_key() {
    let files = Files::new();
    certify(&files, "one");
    certify(&files, "other");
    for (keys, cause) in [
        ("", "need certificate-file and key-file"),
        (
            "certificate-file = 'one.crt'\nkey-file = 'other.key'",
            "other.key: error: is not a usable key for",
        ),
        ("certificate-file = 'one.key'\nkey-file = 'one.key'", "holds no certificate"),
    ] {
        let config = files.write("z.toml", format!("[tls]\nlisten = ['127.0.0.1']\n{keys}"));
        assert_contains(&run(zonelet().args(["check", "--config", &config])).stderr, cause);
    }
}

#[test]
fn an_upstream_is_asked_over_tls_only_if_its_certificate_verifies() {
    let files = Files::new();
    certify(&files, "tls");
    certify(&files, "other");
    let config =
        "tls = {certificate-file = 'tls.crt', key-file = 'tls.key', listen = ['127.0.0.1:0']}";
    let upstream = Zonelet::serve(["--config", &files.write("z.toml", config)]);
    let line = upstream.process.wait_for_log("DNS over TLS at");
    let address = line.trim().rsplit(' ').next().unwrap();
    let serve = |name: &str, trusted: &str| {
        let mut command = Zonelet::command();
        command.args(["--no-synthesize", &format!("--forward=tls://{address}#{name}")]);
        Zonelet::spawn(command.env("SSL_CERT_FILE", files.path(trusted))).ready()
    };
    for (name, trusted, cause) in [
        ("wrong.lab", "tls.crt", "not valid for name"),
        ("dns.lab", "other.crt", "BadSignature"),
        ("dns.lab", "missing.crt", "UnknownIssuer"),
    ] {
        let told = explain(&serve(name, trusted), "10.0.0.1.nip.io");
        for part in ["SERVFAIL", "has a certificate that does not verify", cause] {
            assert_contains(&told, part);
        }
    }
    assert_eq!(status(&upstream)["queries"], 0);

    let server = serve("dns.lab", "tls.crt");
    for address in ["10.0.0.1", "10.0.0.2"] {
        assert_eq!(resolve(server.dns, &format!("{address}.nip.io"), "A"), address);
    }
    let metrics = upstream.get("/metrics").1;
    assert!(metrics.contains("transport=\"tls\"") && !metrics.contains("transport=\"udp\""));
}
