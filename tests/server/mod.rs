//! The binary, over real sockets and with real clients.
#![cfg(feature = "cli")]

mod admin;
mod aliases;
mod bad_upstreams;
mod cache;
mod command_line;
mod config;
mod double;
#[cfg(feature = "tls")]
mod encrypted;
#[cfg(feature = "kubernetes")]
mod examples;
mod forward;
#[cfg(feature = "kubernetes")]
mod loading;
#[cfg(target_os = "linux")]
mod namespace;
#[cfg(feature = "kubernetes")]
mod page;
mod protocol;
mod rate_limit;
mod records;
mod reload;
mod replacing;
mod resolvers;
#[cfg(all(feature = "kubernetes", target_os = "linux"))]
mod saving;
#[cfg(feature = "kubernetes")]
mod tools;
mod upstream;

use std::path::PathBuf;

/// A folder of files that ends with the test.
struct Files(tempfile::TempDir);

impl Files {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Writes a file in one step, and returns its path.
    fn write(&self, name: &str, text: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path("partial"), text).unwrap();
        std::fs::rename(self.path("partial"), self.path(name)).unwrap();
        self.path(name).to_str().unwrap().into()
    }

    /// A zone file with a SOA, an NS and these lines.
    fn zone(&self, origin: &str, lines: &str) -> String {
        let head = "$TTL 300\n@ SOA ns admin 1 2h 1h 2w 30\n@ NS ns\nns A 127.0.0.1\n";
        self.write(&format!("{origin}.zone"), format!("{head}{lines}\n"))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }
}
