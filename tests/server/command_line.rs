//! Starting, stopping and logging.

use std::net::{TcpListener, UdpSocket};

use nix::sys::signal::Signal;

use crate::support::*;

#[test]
fn it_says_what_is_served_and_the_hint_works() {
    let server = Zonelet::serve(["--zone", "domain.com"]);
    let hint = server.process.wait_for_log("try: dig");
    assert_contains(&hint, &format!("dig @127.0.0.1 -p {} +short", server.dns.port()));
    assert_eq!(server.short(hint.split_whitespace().last().unwrap(), "A"), "172.17.0.1");
    assert_contains(&server.process.log(), "zone domain.com");
    assert_eq!(server.short("10-0-0-1.sslip.io", "A"), "10.0.0.1");
    assert_eq!(server.get("/healthz").0, 200);
}

#[test]
fn a_taken_port_is_an_error_that_names_it() {
    let first = Zonelet::serve(["--workers", "2"]);
    let (udp, tcp) = (
        UdpSocket::bind(("127.0.0.1", free_port())).unwrap(),
        TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    for (flag, address, protocol) in [
        ("--listen", first.dns, "TCP"),
        ("--listen", udp.local_addr().unwrap(), "UDP"),
        ("--listen", tcp.local_addr().unwrap(), "TCP"),
        ("--http", first.http, "HTTP"),
    ] {
        let ran = run(Zonelet::command().args(["--workers", "2", flag, &address.to_string()]));
        assert_eq!(ran.code, Some(1));
        assert_contains(&ran.stderr, &format!("cannot listen on {address} ({protocol})"));
    }
    assert_eq!(first.short("10.0.0.1.nip.io", "A"), "10.0.0.1");
}

#[test]
fn sigterm_exits_0_with_connections_open() {
    let mut server = Zonelet::serve([""; 0]);
    let _idle = [connect(server.dns).unwrap(), connect(server.http).unwrap()];
    server.process.signal(Signal::SIGHUP);
    server.process.wait_for_log("SIGHUP");
    assert_eq!(server.process.terminate(), Some(0));
}

#[test]
fn a_drain_goes_unready_and_keeps_answering() {
    let mut server = Zonelet::serve(["--drain", "10m"]);
    server.process.signal(Signal::SIGTERM);
    eventually_eq(503, || server.get("/readyz").0);
    assert_eq!(server.get("/healthz").0, 200);
    assert_eq!(server.short("10.0.0.1.nip.io", "A"), "10.0.0.1");
    assert_eq!(server.process.terminate(), Some(0), "a second signal ends the drain");

    assert_eq!(Zonelet::serve(["--drain", "50ms"]).process.terminate(), Some(0));
}

#[test]
fn json_logs_hold_queries_as_text() {
    let server = Zonelet::serve(["--log-format", "json", "--log-queries"]);
    assert_eq!(server.short("a\n\"b.10.0.0.1.nip.io", "A"), "10.0.0.1");
    let line: serde_json::Value =
        serde_json::from_str(&server.process.wait_for_log("\"query\"")).unwrap();
    assert_eq!(line["name"], r#"a\010\"b.10.0.0.1.nip.io"#);
    assert_eq!([&line["type"], &line["code"], &line["transport"]], ["A", "NOERROR", "udp"]);
    for line in server.process.log().lines() {
        serde_json::from_str::<serde_json::Value>(line).unwrap();
    }
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        assert_contains(&succeed(zonelet().args(["completions", shell])), "no-synthesize");
    }
}

#[test]
fn a_stderr_that_nobody_reads_holds_nothing_up() {
    let files = super::Files::new();
    let ready_file = files.path("ready");
    let mut command = Zonelet::command();
    command.arg("--log-queries").arg("--ready-file").arg(&ready_file);
    let mut child = command.stderr(std::process::Stdio::piped()).spawn().unwrap();
    let ready = eventually("the ready file", || std::fs::read_to_string(&ready_file));
    let ready: serde_json::Value = serde_json::from_str(&ready).unwrap();
    let dns = ready["dns"][0].as_str().unwrap().parse().unwrap();
    let metrics = format!("http://{}/metrics", ready["http"].as_str().unwrap());
    let mut stream = connect(dns).unwrap();
    let queries = framed(&question("10.0.0.1.nip.io", "A").to_vec().unwrap()).repeat(500);
    eventually_eq(false, || {
        std::io::Write::write_all(&mut stream, &queries).unwrap();
        (0..500).for_each(|_| _ = read_frame(&mut stream).unwrap());
        let metrics = http_agent().get(&metrics).call().unwrap().into_body().read_to_string();
        metrics.unwrap().contains("zonelet_dropped_log_lines_total 0\n")
    });
    assert_eq!(short(dns, "10.0.0.1.nip.io", "A"), "10.0.0.1");
    let id = nix::unistd::Pid::from_raw(child.id() as i32);
    nix::sys::signal::kill(id, nix::sys::signal::Signal::SIGTERM).unwrap();
    assert!(eventually("the exit", || child.try_wait().unwrap().ok_or("running")).success());
}
