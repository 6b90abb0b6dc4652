//! What the integration tests share: the real binary, a DNS client, and patient waiting.
#![allow(dead_code, reason = "each test program uses a part")]

mod client;
mod process;

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::io::Write;
use std::net::{TcpListener, UdpSocket};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::{Duration, Instant};

#[allow(unused_imports)]
pub use self::{client::*, process::*};

/// Generous, since a deadline only matters when a test fails.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `probe` gives a value, and fails with its last error otherwise.
#[track_caller]
pub fn eventually<T, E: Debug>(what: &str, mut probe: impl FnMut() -> Result<T, E>) -> T {
    let deadline = Instant::now() + PATIENCE;
    let mut pause = Duration::from_millis(2);
    loop {
        match probe() {
            Ok(value) => return value,
            Err(last) => assert!(Instant::now() < deadline, "gave up waiting for {what}: {last:?}"),
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(100));
    }
}

/// Polls until `probe` gives `wanted`.
#[track_caller]
pub fn eventually_eq<T: Debug + PartialEq<W>, W: Debug>(wanted: W, mut probe: impl FnMut() -> T) {
    eventually(&format!("{wanted:?}"), || {
        let seen = probe();
        if seen == wanted { Ok(()) } else { Err(seen) }
    });
}

/// Says aloud that the running test is left out, or fails it under `CI`.
pub fn skip(missing: &str) {
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    assert!(std::env::var_os("CI").is_none(), "{test} needs {missing}");
    // Unlike eprintln!, this is not captured.
    _ = writeln!(std::io::stderr(), "SKIPPED {test}: needs {missing}");
}

/// Finds a program in `KUBEBUILDER_ASSETS`, on the `PATH` or in the system folders; see [`skip`].
pub fn program(name: &str) -> Option<PathBuf> {
    let listed = |key| std::env::split_paths(&std::env::var_os(key).unwrap_or_default()).collect();
    let folders: [Vec<PathBuf>; 3] =
        [listed("KUBEBUILDER_ASSETS"), listed("PATH"), vec!["/usr/sbin".into(), "/sbin".into()]];
    let found = folders.concat().iter().map(|folder| folder.join(name)).find(|path| path.is_file());
    if found.is_none() {
        skip(&format!("the program {name}"));
    }
    found
}

/// A path under `ZONELET_TEST_DATA`, which holds other projects' files; see [`skip`].
pub fn test_data(relative: &str) -> Option<PathBuf> {
    let path = std::env::var_os("ZONELET_TEST_DATA").map(|root| Path::new(&root).join(relative));
    let found = path.filter(|path| path.exists());
    if found.is_none() {
        skip(&format!("{relative} under ZONELET_TEST_DATA"));
    }
    found
}

/// A path in the repository.
pub fn repository(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

/// A loopback port that is free for UDP and TCP, for programs that cannot pick their own. It lies
/// below the range that the kernel hands out, so no other socket takes it by chance.
pub fn free_port() -> u16 {
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    loop {
        let address = ("127.0.0.1", fastrand::u16(10_000..32_000));
        let is_new = GIVEN.lock().unwrap().insert(address.1);
        if is_new && TcpListener::bind(address).is_ok() && UdpSocket::bind(address).is_ok() {
            return address.1;
        }
    }
}

/// What a finished program left.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a program to its end.
pub fn run(command: &mut Command) -> Ran {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ran { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// Runs a program that must succeed, and returns what it printed.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let ran = run(command);
    assert_eq!(ran.code, Some(0), "{command:?}\n{}{}", ran.stdout, ran.stderr);
    ran.stdout
}

/// Fails unless `text` holds `part`.
#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
