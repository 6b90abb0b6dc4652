//! DNS over TLS, HTTPS and QUIC, with kdig.

use std::process::Command;

use crate::Files;
use crate::support::*;

/// Writes `<name>.crt` and `<name>.key`.
fn certify(files: &Files, name: &str) -> Option<()> {
    let mut openssl = Command::new(program("openssl")?);
    openssl.args(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=dns.lab".split(' '),
    );
    openssl
        .args(["-addext", "subjectAltName=DNS:dns.lab", "-keyout"])
        .arg(files.path(&format!("{name}.key")));
    succeed(openssl.arg("-out").arg(files.path(&format!("{name}.crt"))));
    Some(())
}

#[test]
fn kdig_gets_the_same_answers_over_each_and_sees_a_renewal() {
    let files = Files::new();
    let (Some(kdig), Some(()), Some(())) =
        (program("kdig"), certify(&files, "tls"), certify(&files, "next"))
    else {
        return;
    };
    let zone = files.zone("lab", "$GENERATE 1-200 big A 10.0.0.$");
    let config = "[tls]\ncertificate-file = 'tls.crt'\nkey-file = 'tls.key'\nlisten = ['127.0.0.1:0']\n\
                  https-listen = ['127.0.0.1:0']\nquic-listen = ['127.0.0.1:0']";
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

#[test]
fn check_names_a_wrong_key() {
    let files = Files::new();
    let (Some(()), Some(())) = (certify(&files, "one"), certify(&files, "other")) else { return };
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
