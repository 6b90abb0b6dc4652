//! PowerDNS's settings. Reading one marks it as used, so that the rest can be listed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::text;
use crate::text::problem::Problem;

const MAX_FILE: u64 = 1 << 20;
/// Settings about PowerDNS's process, caches and databases, which change no answer or permission.
const HARMLESS: &str = "bind-check-interval cache-ttl chroot config-dir config-name control-console \
    daemon disable-syslog distributor-threads dnssec-key-cache-ttl domain-metadata-cache-ttl \
    guardian load-modules log-timestamp logging-facility loglevel max-cache-entries \
    max-packet-cache-entries max-signature-cache-entries module-dir negquery-cache-ttl \
    query-cache-ttl receiver-threads retrieval-threads reuseport security-poll-suffix setgid setuid \
    signing-threads socket-dir webserver-loglevel write-pid zone-cache-refresh-interval \
    zone-metadata-cache-ttl";

#[derive(Default)]
pub struct Settings {
    entries: BTreeMap<String, Entry>,
    /// Where relative paths start.
    folder: PathBuf,
}

#[derive(Default)]
struct Entry {
    value: String,
    /// `file:line`; empty for a setting that came from the API.
    place: String,
    is_used: bool,
}

impl Settings {
    /// Reads `pdns.conf`, and then the files in its `include-dir`.
    pub fn read(path: &Path, left_out: &mut Vec<String>) -> Result<Self, Problem> {
        let folder = path.parent().map(Path::to_owned).unwrap_or_default();
        let mut settings = Self { folder, ..Self::default() };
        settings.add_file(path)?;
        let Some(included) = settings.path("include-dir") else { return Ok(settings) };
        match std::fs::read_dir(&included) {
            Ok(entries) => {
                let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
                files.retain(|file| file.extension().is_some_and(|extension| extension == "conf"));
                files.retain(|file| {
                    file.file_name().is_some_and(|n| n.as_encoded_bytes()[0] != b'.')
                });
                files.sort();
                files.iter().try_for_each(|file| settings.add_file(file))?;
            }
            Err(why) => left_out.push(format!("the include-dir {}: {why}", included.display())),
        }
        Ok(settings)
    }

    /// Settings that a server reported. Most are defaults, so none is listed as unused.
    pub fn reported(pairs: impl Iterator<Item = (String, String)>) -> Self {
        let entry = |value| Entry { value, place: String::new(), is_used: true };
        Self { entries: pairs.map(|(key, value)| (key, entry(value))).collect(), ..Self::default() }
    }

    fn add_file(&mut self, path: &Path) -> Result<(), Problem> {
        let text = text::file::read_to_string(path, MAX_FILE)
            .map_err(|why| Problem::error(path.display(), format!("cannot be read: {why}")))?;
        if text.starts_with("SQLite format") {
            let why = "this is a database; name pdns.conf, and give this file with --database";
            return Err(Problem::error(path.display(), why));
        }
        let text = text.replace("\r\n", "\n");
        let mut lines = (1..).zip(text.split(['\n', '\r']));
        while let Some((number, first)) = lines.next() {
            let mut line = first.trim_end().to_owned();
            while line.ends_with('\\') {
                line.pop();
                line.push_str(lines.next().map_or("", |(_, next)| next.trim_end()));
            }
            let line = without_comment(&line).trim();
            if line.is_empty() {
                continue;
            }
            let (key, value) = line.split_once('=').unwrap_or((line, "yes"));
            let (key, appends) = key.strip_suffix('+').map_or((key, false), |key| (key, true));
            let key = key.trim().to_ascii_lowercase();
            if key.is_empty()
                || !key.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
            {
                // The line is not quoted, as it may hold a password.
                let why = "this is not a PowerDNS setting; expected key=value";
                return Err(Problem::error(path.display(), why).at_line(number));
            }
            let entry = self.entries.entry(key).or_default();
            entry.place = format!("{}:{number}", path.display());
            entry.value = match appends && !entry.value.is_empty() {
                true => format!("{}, {}", entry.value, value.trim()),
                false => value.trim().to_owned(),
            };
        }
        Ok(())
    }

    pub fn text(&mut self, key: &str) -> Option<String> {
        let entry = self.entries.get_mut(key)?;
        entry.is_used = true;
        Some(entry.value.clone())
    }

    /// Whether a switch that is off by default is on.
    pub fn is_on(&mut self, key: &str) -> bool {
        self.text(key).is_some_and(|value| !["no", "off"].contains(&&*value.to_ascii_lowercase()))
    }

    pub fn list(&mut self, key: &str, default: &str) -> Vec<String> {
        let text = self.text(key).unwrap_or(default.to_owned());
        text.split([',', ' ', '\t']).filter(|item| !item.is_empty()).map(str::to_owned).collect()
    }

    pub fn path(&mut self, key: &str) -> Option<PathBuf> {
        self.text(key).filter(|text| !text.is_empty()).map(|text| self.folder.join(text))
    }

    /// A setting's name, and where it is set.
    pub fn describe(&self, key: &str) -> String {
        match self.entries.get(key).map(|entry| entry.place.as_str()) {
            None | Some("") => format!("the setting {key}"),
            Some(place) => format!("the setting {key} ({place})"),
        }
    }

    /// A line for each setting that nothing has read. Values are left out: some are passwords.
    pub fn unused(&self) -> impl Iterator<Item = String> {
        let unused = self.entries.iter().filter(|(_, e)| !e.is_used && !e.value.is_empty());
        let unused = unused.filter(|(key, _)| !is_harmless(key));
        unused.map(|(key, _)| format!("{}: it is not translated", self.describe(key)))
    }
}

fn is_harmless(key: &str) -> bool {
    let of_sqlite = key.ends_with("-dnssec") || key.contains("-pragma-");
    HARMLESS.split(' ').any(|it| it == key) || key.starts_with("gsqlite3-") && of_sqlite
}

/// A `#` starts a comment only at the start or after a blank, so passwords may hold one.
fn without_comment(line: &str) -> &str {
    let starts = |&(at, _): &(usize, &str)| at == 0 || line[..at].ends_with([' ', '\t']);
    line.match_indices('#').find(starts).map_or(line, |(at, _)| &line[..at])
}
