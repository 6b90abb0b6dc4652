//! The backup file: lines of JSON, of which the first has the format and the last a checksum. Zones,
//! sets and keys have the forms in which they are stored.

use std::borrow::Cow;
use std::io::{self, BufRead, Read, Write};

use data_encoding::HEXLOWER;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::format::{self, StoredSet};
use super::model::{Header, Written, WrittenZone};
use super::{MAX_KEYS, MAX_ZONES};
use crate::invalid::Invalid;

const FORMAT: u32 = 1;
/// Twice what the largest name takes.
const MAX_LINE: u64 = 64 << 20;
const MAX_SIZE: u64 = 16 << 30;
const FIRST_LINE: &str = r#"{"zonelet_backup":"#;
const LAST_LINE: &str = r#"{"sha256":"#;

/// All that a server has stored.
pub struct Backup {
    pub state: Written,
    /// Unset if the server had no right to read them.
    pub has_keys: bool,
}

/// The first line.
#[derive(Clone, Serialize, Deserialize)]
pub struct Summary {
    zonelet_backup: u32,
    pub created: jiff::Timestamp,
    pub zones: usize,
    pub names: usize,
    pub has_keys: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Line<'a> {
    Keys(&'a RawValue),
    /// Its names follow.
    Zone(String, Box<Header>),
    Name(#[serde(borrow)] Cow<'a, str>, Vec<StoredSet>),
}

impl Backup {
    pub fn of(state: Written) -> Self {
        Self { state, has_keys: true }
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let (zones, mut digest) = (&self.state.zones, Sha256::new());
        let mut put = |mut line: String| {
            line.push('\n');
            digest.update(&line);
            out.write_all(line.as_bytes())
        };
        let now = jiff::Timestamp::from_second(crate::clock::unix_time().into());
        put(format::to_json(&Summary {
            zonelet_backup: FORMAT,
            created: now.unwrap_or_default(),
            zones: zones.values().filter(|zone| zone.is_in_use()).count(),
            names: zones.values().map(|zone| zone.names.len()).sum(),
            has_keys: self.has_keys,
        }))?;
        let keys = RawValue::from_string(format::keys_json(&self.state))?;
        put(format::to_json(&Line::Keys(&keys)))?;
        for zone in zones.values() {
            put(format::to_json(&Line::Zone(zone.apex.to_string(), zone.header.clone().into())))?;
            for (name, sets) in &zone.names {
                let (name, sets) = (name.to_string().into(), StoredSet::all_of(sets));
                put(format::to_json(&Line::Name(name, sets)))?;
            }
        }
        out.write_all(last_line(digest).as_bytes())
    }

    /// Reads a backup, and checks all in it as a write would.
    pub fn read(input: impl BufRead) -> Result<Self, Invalid> {
        let (mut lines, Summary { has_keys, .. }) = Lines::open(input)?;
        let (mut state, mut zone) = (Written::default(), None);
        while let Some((number, text)) = lines.next_line()? {
            take(text, &mut state, &mut zone).map_err(|why| format!("line {number}: {why}"))?;
        }
        zone.into_iter().for_each(|zone| state.insert(zone));
        if state.zones.len() > MAX_ZONES || state.keys.len() > MAX_KEYS {
            return Err(invalid!("it has over {MAX_ZONES} zones or {MAX_KEYS} TSIG keys"));
        }
        Ok(Self { state, has_keys })
    }
}

/// `zone` is the one whose names are being read.
fn take(line: &[u8], state: &mut Written, zone: &mut Option<WrittenZone>) -> Result<(), Invalid> {
    // The parser's error could quote a secret.
    let unreadable = |_| "it is damaged, or from a later release";
    match serde_json::from_slice(line).map_err(unreadable)? {
        Line::Keys(keys) => format::read_keys(keys.get(), state),
        Line::Zone(apex, header) => {
            let next =
                WrittenZone { header: *header, ..WrittenZone::new(format::read_name(&apex)?) };
            if zone.as_ref().is_some_and(|last| last.apex >= next.apex) {
                return Err(invalid!("the zone {apex} is out of order"));
            }
            zone.replace(next).into_iter().for_each(|whole| state.insert(whole));
            Ok(())
        }
        Line::Name(name, sets) => {
            StoredSet::restore(zone.as_mut().ok_or("a name comes before any zone")?, &name, sets)
        }
    }
}

fn last_line(digest: Sha256) -> String {
    format!("{LAST_LINE}\"{}\"}}\n", HEXLOWER.encode(&digest.finalize()))
}

/// The lines between a backup's first and last.
pub struct Lines<R> {
    input: R,
    line: Vec<u8>,
    digest: Sha256,
    number: usize,
    size: u64,
}

impl<R: BufRead> Lines<R> {
    pub fn open(input: R) -> Result<(Self, Summary), Invalid> {
        #[derive(Deserialize)]
        struct Versioned {
            zonelet_backup: u32,
        }
        let mut lines = Self { input, line: Vec::new(), digest: Sha256::new(), number: 0, size: 0 };
        let read = lines.read_line();
        if !lines.line.iter().zip(FIRST_LINE.as_bytes()).all(|(found, right)| found == right) {
            return Err("it is not a file that `zonelet backup` wrote".into());
        }
        read?;
        let damaged = |_| "its first line is damaged";
        let Versioned { zonelet_backup } = serde_json::from_slice(&lines.line).map_err(damaged)?;
        format::check_version(zonelet_backup, FORMAT)?;
        let summary = serde_json::from_slice(&lines.line).map_err(damaged)?;
        Ok((lines, summary))
    }

    /// The next line and its number, or `None` once the checksum has been found right.
    pub fn next_line(&mut self) -> Result<Option<(usize, &[u8])>, Invalid> {
        self.digest.update(&self.line);
        self.read_line()?;
        if !self.line.starts_with(LAST_LINE.as_bytes()) {
            return Ok(Some((self.number, &self.line)));
        } else if self.line != last_line(self.digest.clone()).as_bytes() {
            return Err("it is damaged: its checksum does not fit".into());
        }
        match self.input.fill_buf().map_err(Invalid::from_error)? {
            [] => Ok(None),
            _ => Err("it is damaged: more follows its last line".into()),
        }
    }

    fn read_line(&mut self) -> Result<(), Invalid> {
        self.line.clear();
        let read = (&mut self.input).take(MAX_LINE).read_until(b'\n', &mut self.line);
        let length = read.map_err(Invalid::from_error)? as u64;
        (self.number, self.size) = (self.number + 1, self.size + length);
        if length == MAX_LINE || self.size > MAX_SIZE {
            let (line, all) = (MAX_LINE >> 20, MAX_SIZE >> 30);
            Err(invalid!("a backup is limited to {all} GiB, and a line of it to {line} MiB"))
        } else if self.line.ends_with(b"\n") {
            Ok(())
        } else {
            Err(invalid!(
                "it is cut short or damaged: it ends in line {}, with no checksum",
                self.number
            ))
        }
    }
}
