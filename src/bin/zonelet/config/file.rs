//! Reads the config file, and points at its lines.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer};
use zonelet::support::text_file::read_to_string;
use zonelet::support::{Problem, ZoneFile, mistaken};

use super::Config;

const MAX_SIZE: u64 = 1 << 20;
/// How alike a known word must be to be offered as the one that was meant.
const MIN_LIKENESS: f64 = 0.75;

thread_local! {
    /// That of the file which is being read. serde passes nothing else on to a field.
    static FOLDER: RefCell<PathBuf> = RefCell::default();
}

/// Reads a setting with paths, of which the relative ones start from the config file's folder.
pub(super) fn beside_config<'de, D: Deserializer<'de>, T: Deserialize<'de> + Paths>(
    deserializer: D,
) -> Result<T, D::Error> {
    let mut value = T::deserialize(deserializer)?;
    FOLDER.with_borrow(|folder| value.paths().for_each(|path| *path = folder.join(&path)));
    Ok(value)
}

pub(super) trait Paths {
    fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf>;
}

impl Paths for Option<PathBuf> {
    fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.iter_mut()
    }
}

impl Paths for Vec<PathBuf> {
    fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.iter_mut()
    }
}

impl Paths for Vec<ZoneFile> {
    fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.iter_mut().map(|file| &mut file.path)
    }
}

/// A config file's text. The default stands for no file.
#[derive(Default)]
pub(super) struct ConfigFile {
    name: String,
    text: String,
}

impl ConfigFile {
    pub fn read(path: &Path) -> Result<(Self, Config), Problem> {
        let text = read_to_string(path, MAX_SIZE)
            .map_err(|why| Problem::error(path.display(), format!("cannot be read: {why}")))?;
        // TOML takes CRLF, but not the bare CR of old Macs.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let file = Self { name: path.display().to_string(), text };
        let advise =
            |error| mistaken::advice(path).map_or(error, |it| Problem::error(&file.name, it));
        FOLDER.set(path.parent().unwrap_or(Path::new("")).into());
        let config = file.parse().map_err(advise)?;
        if let Some((key, why)) = config.out_of_range() {
            let table = toml::de::DeTable::parse(&file.text);
            let at = table.ok().and_then(|table| Some(table.get_ref().get(key)?.span().start));
            return Err(file.error_at(at.unwrap_or(0), &format!("{key} {why}")));
        }
        Ok((file, config))
    }

    fn parse(&self) -> Result<Config, Problem> {
        toml::from_str(&self.text).map_err(|error| {
            let at = error.span().unwrap_or_default().start;
            let line = self.text.get(..at).unwrap_or_default().rsplit('\n').next();
            let key = line.unwrap_or_default().trim_end_matches(['=', ' ']).trim();
            self.error_at(at, &reword(error.message(), key))
        })
    }

    /// An error on the line that holds this byte offset.
    pub fn error_at(&self, offset: usize, message: &str) -> Problem {
        let index = self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        let line = self.text.lines().nth(index).unwrap_or_default();
        let error = Problem::error(&self.name, message).at_line(index as u32 + 1);
        // A line that sets a secret is not repeated into logs.
        let key = line.split('=').next().unwrap_or_default().to_lowercase();
        if key.contains("secret") || key.trim().ends_with("key") {
            error
        } else {
            error.with_excerpt(line)
        }
    }

    pub fn keys(&self) -> toml::Table {
        self.text.parse().unwrap_or_default()
    }
}

/// Puts serde's messages into the words of a config file, with the likely fix.
fn reword(message: &str, key: &str) -> String {
    let message = message.trim().replace('\n', "; ");
    let quoted: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
    let what = match message.split(" `").next() {
        Some("unknown field") => "key",
        Some("unknown variant") => "value",
        _ if key == "zone" => {
            return "write zones = [\"...\"], or a [[zone]] table with a name".into();
        }
        _ if key == "http" && message.contains("boolean") => {
            return "http takes an address, or \"off\"".into();
        }
        _ if let Some((found, _)) = message.split_once(", expected u") => {
            return format!("{found}; write a whole number without quotes, and a ttl in seconds");
        }
        _ if message.ends_with("expected a sequence") => {
            return format!("{message}; put it in a list, as [\"...\"]");
        }
        _ if message.ends_with("expected a string") => {
            return format!("{message}; put it in quotes");
        }
        _ => return message,
    };
    let [typed, known @ ..] = &quoted[..] else { return message };
    let normal = typed.to_lowercase().replace('_', "-");
    let likeness = |word: &&&str| (strsim::jaro_winkler(&normal, word) * 1000.0) as u32;
    match known.iter().max_by_key(likeness) {
        Some(word) if strsim::jaro_winkler(&normal, word) >= MIN_LIKENESS => {
            format!("unknown {what} `{typed}`; did you mean `{word}`?")
        }
        _ => format!("unknown {what} `{typed}`; here it can be {}", known.join(", ")),
    }
}
