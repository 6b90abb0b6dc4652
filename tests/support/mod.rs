//! What the integration tests share: the real binary, a DNS client, and patient waiting.
#![allow(dead_code, reason = "each test program uses a part")]

#[cfg(feature = "cli")]
pub mod browser;
mod client;
#[cfg(all(feature = "cli", feature = "kubernetes"))]
pub mod cluster;
mod process;

use std::collections::BTreeSet;
use std::fmt::Debug;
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

/// Finds a program in the folders of `ZONELET_TEST_PATH`. Without that, it looks where
/// `scripts/tools` installs, and on the `PATH`.
#[track_caller]
pub fn program(name: &str) -> PathBuf {
    let listed = |key| Some(Vec::from_iter(std::env::split_paths(&std::env::var_os(key)?)));
    let folders = listed("ZONELET_TEST_PATH").unwrap_or_else(|| {
        let own =
            ["quick", "all", "python"].map(|it| repository(&format!("target/tools/{it}/bin")));
        let system = ["/usr/sbin", "/sbin"].map(PathBuf::from);
        [listed("PATH").unwrap_or_default(), system.into(), own.into()].concat()
    });
    let found = folders.iter().map(|folder| folder.join(name)).find(|path| path.is_file());
    found.unwrap_or_else(|| panic!("{name} is in none of {folders:?}; see CONTRIBUTING.md"))
}

/// The file or folder that a variable names.
#[track_caller]
pub fn given(variable: &str) -> PathBuf {
    let path = std::env::var_os(variable).and_then(|path| std::fs::canonicalize(path).ok());
    path.unwrap_or_else(|| panic!("{variable} names nothing; see CONTRIBUTING.md"))
}

/// One of the other projects' files.
#[track_caller]
pub fn test_data(relative: &str) -> PathBuf {
    given("ZONELET_TEST_DATA").join(relative)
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
