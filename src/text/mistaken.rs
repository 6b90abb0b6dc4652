//! Recognizes a file that was given where another kind is expected.

use crate::setting::Setting;
use std::io::Read;
use std::net::IpAddr;
use std::path::Path;

/// PowerDNS's packaged config has its first setting after some tens of kilobytes of comments.
const LOOKED_AT: u64 = 64 << 10;
const PDNS_SETTINGS: [&str; 6] =
    ["launch", "local-address", "local-port", "include-dir", "webserver", "setgid"];

/// For a file that has failed to load: what it looks like instead, and where that goes.
pub fn advice(path: &Path) -> Option<String> {
    let mut start = Vec::new();
    let file = path.is_file().then(|| std::fs::File::open(path).ok())??;
    file.take(LOOKED_AT).read_to_end(&mut start).ok()?;
    let text = String::from_utf8_lossy(&start);
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    let mut lines = lines.filter(|line| !line.is_empty() && !line.starts_with('#')).peekable();
    let first: Vec<_> = lines.peek()?.split('#').next()?.split_whitespace().collect();
    // In a reverse zone, the owner can look like an address.
    let is_record = first.iter().any(|word| word.eq_ignore_ascii_case("PTR"));
    let is_setting = |line: &str| {
        line.split_once('=')
            .is_some_and(|(key, _)| PDNS_SETTINGS.contains(&key.trim_end_matches([' ', '+'])))
    };
    if first.len() > 1 && first[0].parse::<IpAddr>().is_ok() && !is_record {
        Some(format!("this looks like a hosts file; give it with {}", Setting::HostsFile))
    } else if lines.any(is_setting) {
        Some("this looks like PowerDNS's pdns.conf; convert it with zonelet import".into())
    } else {
        None
    }
}
