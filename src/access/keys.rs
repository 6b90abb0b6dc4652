//! The keys that the config names: the API's, and TSIG keys from files.

use std::collections::BTreeMap;
use std::path::Path;

use super::api_key::{self, ApiKey};
use super::bind_syntax::{self, Statement};
use super::config::AccessConfig;
use crate::dns::name::Name;
use crate::dns::tsig;
use crate::invalid::Invalid;
use crate::setting::Setting;
use crate::text::problem::Problem;

const KEY_FORM: &str = r#"key "name" { algorithm hmac-sha256; secret "BASE64"; };"#;
/// The statements of a `named.conf` or `rndc.conf` that hold no keys, and are passed over.
const BESIDE_KEYS: [&str; 8] =
    ["acl", "controls", "logging", "masters", "options", "primaries", "server", "zone"];

/// The keys as last read.
#[derive(PartialEq, Eq)]
pub struct Keyring {
    pub api: Option<ApiKey>,
    pub tsig: BTreeMap<Name, tsig::Key>,
}

impl Keyring {
    pub fn load(config: &AccessConfig) -> Result<Self, Problem> {
        let api = match (&config.api_key, &config.api_key_file) {
            (None, Some(path)) => Some(ApiKey::new(api_key::read_key_file(path)?.as_bytes())),
            (key, _) => key.clone(),
        };
        if let Some(flaw) = api.as_ref().and_then(ApiKey::flaw) {
            let file = config.api_key_file.as_ref().filter(|_| config.api_key.is_none());
            let place = file.map_or("the API key".into(), |path| path.display().to_string());
            return Err(Problem::error(place, flaw));
        }
        let mut keyring = Self { api, tsig: BTreeMap::new() };
        config.tsig_key_files.iter().try_for_each(|path| keyring.add_file(path))?;
        Ok(keyring)
    }

    fn add_file(&mut self, path: &Path) -> Result<(), Problem> {
        let read = self.add_keys(path);
        read.map_err(|problem| other_format(path).unwrap_or(problem))
    }

    fn add_keys(&mut self, path: &Path) -> Result<(), Problem> {
        let mut statements = bind_syntax::read(path)?;
        statements.retain(|statement| !BESIDE_KEYS.iter().any(|keyword| statement.is(keyword)));
        if statements.is_empty() {
            return Err(Problem::error(
                path.display(),
                format!("it holds no key; expected {KEY_FORM}"),
            ));
        }
        for statement in &statements {
            let error = |(line, why)| Problem::error(path.display(), why).at_line(line);
            let key = read_key(statement).map_err(error)?;
            if self.tsig.insert(key.name.clone(), key.clone()).is_some_and(|other| other != key) {
                let why = format!("another key is named {} too; rename one", key.name.host());
                return Err(error((statement.line, why.into())));
            }
        }
        Ok(())
    }

    /// Finds settings that name no key. A misspelled rule would leave the real key unrestricted.
    pub fn check_references(&self, config: &AccessConfig) -> Vec<Problem> {
        let rules = config.key_rules.iter().map(|rule| ("[[dynamic.key]]", &rule.name));
        let single = [("notify-key", &config.notify_key), ("secondary-key", &config.secondary_key)];
        let named =
            rules.chain(single.into_iter().filter_map(|(it, key)| Some((it, key.as_ref()?))));
        let unknown = named.filter(|(_, name)| !self.tsig.contains_key(*name));
        let describe = |(setting, name): (&str, &Name)| {
            let cause = format!("{setting} names the key {}, which no key file holds", name.host());
            if config.has_api() {
                Problem::warning("config", format!("{cause}; it must be made through the API"))
            } else {
                Problem::error("config", format!("{cause}; add it with {}", Setting::TsigKeyFile))
            }
        };
        unknown.map(describe).collect()
    }
}

/// Names the program that wrote a key file which is not in BIND's syntax.
fn other_format(path: &Path) -> Option<Problem> {
    let text = crate::text::file::read_to_string(path, bind_syntax::MAX_FILE).ok()?;
    let is_key_record = |line: &str| line.split_whitespace().take(4).any(|word| word == "KEY");
    let format = if text.lines().any(|line| line.trim_end() == "key:") {
        "Knot's or NSD's"
    } else if text.starts_with("Private-key-format:") || text.lines().all(is_key_record) {
        "dnssec-keygen's"
    } else {
        return None;
    };
    let problem = Problem::error(path.display(), format!("the key is in {format} format"));
    (!text.is_empty()).then(|| problem.with_fix(format!("write its name and secret as {KEY_FORM}")))
}

/// Reads a `key` statement. An error comes with its line.
fn read_key(statement: &Statement) -> Result<tsig::Key, (u32, Invalid)> {
    let misshapen = |at: &Statement| (at.line, invalid!("expected {KEY_FORM}"));
    let name = statement.value().filter(|_| statement.is("key") && statement.words.len() == 2);
    let name = name.ok_or_else(|| misshapen(statement))?;
    let name = name.parse().map_err(|why| (statement.line, invalid!("bad key name: {why}")))?;
    if let Some(odd) = statement.block.iter().find(|inner| inner.words.len() != 2) {
        return Err(misshapen(odd));
    }
    let field = |keyword| {
        let field = statement.find(keyword).filter(|_| statement.block.len() == 2);
        field.and_then(|f| Some((f.line, f.value()?))).ok_or_else(|| misshapen(statement))
    };
    let ((algorithm_line, algorithm), (secret_line, secret)) =
        (field("algorithm")?, field("secret")?);
    let algorithm = algorithm.parse().map_err(|why| (algorithm_line, why))?;
    tsig::Key::from_base64(name, algorithm, secret).map_err(|why| (secret_line, why))
}
