//! Zone files and record data: what is read, what is refused, and how it is reloaded.

#[cfg(feature = "cli")]
mod bind;
mod diagnostics;
mod limits;
mod properties;
mod reading;
#[cfg(feature = "cli")]
mod reload;

use std::path::{Path, PathBuf};

use zonelet::internals::name::{Name, Text};
use zonelet::internals::rdata;
use zonelet::internals::zonefile::{self, Loaded};

/// Three lines that make a zone of what follows.
const HEAD: &str = "$TTL 60\n@ SOA ns.example. admin.example. 1 2 3 4 5\n@ NS ns.example.\n";

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

fn sample(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/zonefiles/data").join(file)
}

/// Loads `lab.test` from text that problems call `z`.
fn load(text: impl AsRef<[u8]>) -> Loaded {
    zonefile::load_text(text.as_ref(), "z", &name("lab.test"))
}

/// The problems as the user sees them.
fn messages(loaded: &Loaded) -> String {
    loaded.problems.iter().map(|problem| format!("{problem}\n")).collect()
}

/// The records as sorted lines.
#[track_caller]
fn records(loaded: &Loaded) -> Vec<String> {
    let table = loaded.table.as_ref().unwrap_or_else(|| panic!("{}", messages(loaded)));
    let mut lines = Vec::new();
    for (owner, node) in table.iter() {
        for set in node.sets() {
            let (owner, ttl, rtype) = (Text(owner), set.ttl(), set.rtype());
            let line = |value| format!("{owner} {ttl} {rtype} {}", rdata::to_text(rtype, value));
            lines.extend(set.values().map(line));
        }
    }
    lines.sort();
    lines
}

/// Fails unless the zone is refused with `part` in the message.
#[track_caller]
fn assert_refused(loaded: &Loaded, part: &str) {
    let messages = messages(loaded);
    assert!(loaded.table.is_none() && messages.contains(part), "{part:?} is not in:\n{messages}");
}
