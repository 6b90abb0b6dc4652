//! Warnings about what is legal, but seldom what was meant.

use std::path::Path;

use super::report::Report;
use super::scope::Scope;
use crate::authority::store::Place;
use crate::dns::name::{self, Name, Text};
use crate::dns::rdata::{Lint, Token};

/// Last labels that give away a name that was meant to be absolute.
const TOP_LEVEL: [&str; 7] = ["com", "net", "org", "io", "arpa", "example", "internal"];

pub(super) fn in_owner(token: &Token, lint: Option<Lint>, scope: &Scope, report: &mut Report) {
    if token.is("IN") {
        report.warn(scope.place(token.line), || {
            let name = Text(&scope.owner);
            format!("this record's name is {name}; to continue the name above, start with a space")
        });
    }
    in_name(&scope.owner, lint, scope, token.line, report);
}

/// For an owner or an origin.
pub(super) fn in_name(
    name: &[u8],
    lint: Option<Lint>,
    scope: &Scope,
    line: u32,
    report: &mut Report,
) {
    match lint {
        Some(Lint::DottedRelativeName(_)) if repeats_origin(name, &scope.origin) => {
            report.warn(scope.place(line), || missing_dot(name, &scope.origin));
        }
        Some(lint) => in_data(&lint, scope.place(line), report),
        None => {}
    }
}

pub(super) fn in_data(lint: &Lint, place: Place, report: &mut Report) {
    let message = match lint {
        Lint::DottedRelativeName(_) => return,
        Lint::OddName => {
            "a name here holds characters that host names do not; write an SOA's mailbox with \
             a dot for its @, and letters beyond ASCII in their xn-- form"
        }
        Lint::BareWords => "spaces, and all from a ';' on, are lost here; put the text in quotes",
        Lint::WrongQuotes => "only \" quotes text; these quotes become part of it",
        Lint::LongString => {
            "a string is longer than 255 bytes, and is served in pieces; split it for BIND"
        }
    };
    report.warn(place, || message.into());
}

/// The labels that were written, for a name that is relative to `origin`.
fn written<'a>(name: &'a [u8], origin: &[u8]) -> &'a [u8] {
    &name[..name.len() - origin.len()]
}

fn ends_with(labels: &[u8], tail: &[u8]) -> bool {
    !tail.is_empty() && name::lineage(labels).any(|suffix| suffix.eq_ignore_ascii_case(tail))
}

fn repeats_origin(name: &[u8], origin: &[u8]) -> bool {
    ends_with(written(name, origin), &origin[..origin.len() - 1])
}

/// Whether a relative name ends in its origin's top-level domain, or in a well-known one.
pub(super) fn looks_absolute(name: &[u8], origin: &[u8]) -> bool {
    let last = name::labels(written(name, origin)).last().unwrap_or_default();
    let mut known = TOP_LEVEL.iter().map(|top| top.as_bytes()).chain(name::labels(origin).last());
    known.any(|top| top.eq_ignore_ascii_case(last))
}

pub(super) fn missing_dot(name: &[u8], origin: &[u8]) -> String {
    let (meant, name) = (Text(written(name, origin)).to_string(), Text(name));
    if meant.trim_end_matches('.').parse::<std::net::Ipv4Addr>().is_ok() {
        return format!("an address stands where a name belongs, and is read as {name}");
    }
    format!("a name without a final dot is read as {name}; if you mean {meant} add the dot")
}

/// For a zone that got its name from its file's, which BIND users call `db.lab.test` and the like.
pub(super) fn in_guessed_apex(path: &Path, apex: &Name) -> Option<String> {
    let labels: Vec<_> = name::labels(apex.wire()).map(String::from_utf8_lossy).collect();
    let is_file_word = |word: &str| {
        ["db", "txt", "zone", "hosts", "rev", "dns", "bind", "named", "conf"].contains(&word)
    };
    let is_odd = matches!(&labels[..], [first, ..] if first == "db" || first == "named")
        || labels.last().is_some_and(|last| is_file_word(last));
    is_odd.then(|| {
        let (zone, path) = (apex.host(), path.display());
        format!("the zone is {zone}, like the file; for another, add $ORIGIN or pass ZONE={path}")
    })
}
