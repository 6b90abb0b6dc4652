//! What clients of the HTTP port cannot do.

use std::io::{Read, Write};

use super::lab::{API_KEY, Api, Folder, ZONE_FILE, start};
use crate::support::{connect, eventually_eq};

#[test]
fn a_proxy_on_loopback_does_not_count_as_loopback() {
    let (server, api, _folder) = start("admin.hosts = ['dns.example']");
    let status = |headers: &[_]| api.send("GET", "/admin/list?zone=.", headers, "").status;
    let proxy = ("X-Forwarded-For", "192.0.2.9");
    assert_eq!(
        [status(&[]), status(&[proxy]), status(&[proxy, ("Host", "dns.example")])],
        [200, 403, 200]
    );
    let (mut stream, mut reply) = (connect(server.http).unwrap(), String::new());
    write!(stream, "GET /admin/list?zone=. HTTP/1.0\r\nHost: {}\r\n\r\n", server.http).unwrap();
    stream.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.0 403"), "{reply}");
}

#[test]
fn a_page_that_guesses_keys_is_slowed_and_shuts_no_program_out() {
    let (server, api, _folder) = start("");
    let page = ("Origin", "http://example.com");
    eventually_eq(429, || {
        let guesses =
            (0..30).map(|_| api.send("GET", "zones", &[page, ("X-API-Key", "no")], "").status);
        guesses.max().unwrap()
    });
    assert_eq!(api.send("GET", "zones", &[("X-API-Key", API_KEY)], "").status, 200);
    server.process.wait_for_log("a wrong key came from 127.0.0.1");
}

#[test]
fn replies_that_nobody_reads_are_bounded() {
    let folder = Folder::with_config("");
    // Each of these bytes takes five in JSON.
    let text = format!("\"{}\" ", "\\001".repeat(250)).repeat(200);
    folder.write(
        "file.test.zone",
        ZONE_FILE.to_owned() + &(0..100).map(|n| format!("h{n} TXT {text}\n")).collect::<String>(),
    );
    let server = folder.serve();
    let open = || {
        let (mut stream, mut head) = (connect(server.http).unwrap(), [0; 12]);
        write!(stream, "GET /admin/list?zone=. HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        stream.read_exact(&mut head).unwrap();
        (&head == b"HTTP/1.1 200").then_some(stream)
    };
    let unread = Vec::from_iter(std::iter::from_fn(open).take(10));
    assert_eq!(unread.len(), 5);
    assert_eq!(Api(server.http).send("GET", "/admin/status", &[], "").status, 200);
    drop(unread);
    eventually_eq(true, || open().is_some());
}
