//! The path of a zone file, with the zone that it holds.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::dns::name::Name;
use crate::invalid::Invalid;
use crate::text::values::deserialize_from_text;

/// `[ORIGIN=]PATH`: a master file, or a folder of `*.zone`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct ZoneFile {
    pub path: PathBuf,
    pub origin: Option<Name>,
}

impl FromStr for ZoneFile {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        // A slash makes `./a=b.zone` a path, except in a classless reverse zone (RFC 2317).
        let is_origin = |left: &str| {
            !left.contains('/') || left.to_lowercase().trim_end_matches('.').ends_with(".arpa")
        };
        let (origin, path) = match text.split_once('=').filter(|(left, _)| is_origin(left)) {
            Some((origin, path)) => {
                let bad = |why| format!("the origin {origin:?} is not a domain name: {why}");
                (Some(origin.parse().map_err(bad)?), path)
            }
            None => (None, text),
        };
        if path.is_empty() {
            return Err("the path is missing; write PATH or ORIGIN=PATH".into());
        }
        Ok(Self { origin, path: path.into() })
    }
}

deserialize_from_text!(ZoneFile);

impl AsRef<Path> for ZoneFile {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_is_told_from_a_path() {
        let classless = "0/25.2.0.192.in-addr.arpa";
        for (text, origin, path) in [
            ("lab.test=a=b", Some("lab.test"), "a=b"),
            ("./a=b.zone", None, "./a=b.zone"),
            (&format!("{classless}=a"), Some(classless), "a"),
        ] {
            let origin = origin.map(|name| name.parse().unwrap());
            assert_eq!(text.parse(), Ok(ZoneFile { origin, path: path.into() }));
        }
        assert!("a..b=c".parse::<ZoneFile>().unwrap_err().contains("not a domain name"));
        assert!("lab.test=".parse::<ZoneFile>().unwrap_err().contains("the path is missing"));
    }
}
