//! Makes flags and variables of the settings, and lays them over the file.

use std::path::PathBuf;

use anyhow::bail;
use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use zonelet::Builder;

use super::Config;
use super::file::ConfigFile;

const PREFIX: &str = "ZONELET_";
/// Variables that are no flag of `serve`.
const OTHER_VARIABLES: [&str; 2] = ["ZONELET_API_KEY", "ZONELET_HELM_RELEASE"];

/// What was given on the command line and in variables.
#[derive(Debug, Clone)]
pub struct Flags {
    pub config: Option<PathBuf>,
    /// The namespace of an install whose written records this server shares, even with --write off.
    #[cfg(feature = "kubernetes")]
    pub records_namespace: Option<String>,
    given: ArgMatches,
}

/// The flags that are no key of the file.
#[derive(Args)]
#[group(skip)]
struct Keyless {
    /// TOML file with any of the settings; flags and variables beat it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Serve no zone whose names hold their own address
    #[arg(long, help_heading = "Names")]
    no_synthesize: bool,
}

/// The settings that flags, variables and file come to.
pub struct Loaded {
    pub config: Config,
    /// It has all but the sources and the optional listeners.
    pub builder: Builder,
    /// The file's keys, to tell whether it has changed.
    pub keys: toml::Table,
}

impl Args for Flags {
    fn augment_args(command: Command) -> Command {
        let own = Vec::from_iter(command.get_arguments().map(|flag| flag.get_id().clone()));
        // For an update no flag is required, and one that is absent leaves its field alone.
        let command = Config::augment_args_for_update(Keyless::augment_args_for_update(command));
        command.mut_args(|flag| if own.contains(flag.get_id()) { flag } else { completed(flag) })
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

/// Gives a flag its variable, lets a switch be turned off, and lets a list be given with commas.
fn completed(flag: Arg) -> Arg {
    let name = flag.get_long().unwrap_or_default().to_uppercase().replace('-', "_");
    let flag = flag.env(format!("{PREFIX}{name}"));
    match flag.get_action() {
        ArgAction::SetTrue => {
            let flag = flag.action(ArgAction::Set).value_parser(BoolishValueParser::new());
            let flag = flag.num_args(0..=1).require_equals(true).default_missing_value("true");
            flag.value_name("BOOL").hide_possible_values(true)
        }
        ArgAction::Append if flag.get_value_delimiter().is_none() => flag.value_delimiter(','),
        _ => flag,
    }
}

impl FromArgMatches for Flags {
    fn from_arg_matches(given: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self {
            config: given.get_one("config").cloned(),
            #[cfg(feature = "kubernetes")]
            records_namespace: None,
            given: given.clone(),
        })
    }

    fn update_from_arg_matches(&mut self, given: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(given)?;
        Ok(())
    }
}

impl Flags {
    pub fn load(&self) -> anyhow::Result<Loaded> {
        self.load_with(|_| {})
    }

    /// `adjust` has the last word on the settings.
    pub fn load_with(&self, adjust: impl FnOnce(&mut Config)) -> anyhow::Result<Loaded> {
        let (file, mut config) = match &self.config {
            Some(path) => ConfigFile::read(path)?,
            None => Default::default(),
        };
        let in_file = config.synthesize.clone();
        config.update_from_arg_matches(&self.given)?;
        config.dynamic.has_key_flag = self.has("api_key_file");
        #[cfg(feature = "kubernetes")]
        if config.ns_addresses.is_empty() {
            config.ns_addresses.extend(config.kubernetes.service_address());
        }
        adjust(&mut config);
        if let Some((key, why)) = config.out_of_range() {
            bail!("--{} {why}", if key == "zones" { "zone" } else { key });
        }
        let flagged = std::mem::replace(&mut config.synthesize, in_file);
        let chosen = self.wants_synthesis()?.map(|wants| if wants { &flagged[..] } else { &[] });
        let builder = config.add_zones(config.builder()?, &file, chosen)?;
        Ok(Loaded { config, builder, keys: file.keys() })
    }

    /// Whether the flag, or the variable, of the field with this name is given.
    pub fn has(&self, field: &str) -> bool {
        self.given.contains_id(field)
    }

    /// The first `--context`.
    #[cfg(feature = "kubernetes")]
    pub fn context(&self) -> Option<&String> {
        self.given.get_many("contexts")?.next()
    }

    /// `None` leaves it to the file. A flag beats a variable.
    fn wants_synthesis(&self) -> anyhow::Result<Option<bool>> {
        let is_off = self.given.get_one("no_synthesize") == Some(&true);
        let off = self.given.value_source("no_synthesize").filter(|_| is_off);
        match (self.given.value_source("synthesize"), off) {
            (None, None) => Ok(None),
            (on, off) if on != off => Ok(Some(on > off)),
            _ => bail!("--synthesize and --no-synthesize contradict each other; drop one"),
        }
    }
}

/// Warns of variables that are one slip away from a real one. Others may be Kubernetes', which gives
/// a pod some for each Service.
pub(super) fn misspelt_variables() -> Vec<String> {
    let command = Flags::augment_args(Command::new("serve"));
    let flags = command.get_arguments().filter_map(|flag| flag.get_env()?.to_str());
    let known = Vec::from_iter(flags.chain(OTHER_VARIABLES));
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let unknown = names.filter(|name| name.starts_with(PREFIX) && !known.contains(&&**name));
    let warning = |name: String| {
        let is_near = |real: &&&str| {
            strsim::osa_distance(&name, real) == 1 || name.strip_suffix("ES") == Some(**real)
        };
        let meant = known.iter().find(is_near)?;
        Some(format!("the variable {name} is not read; did you mean {meant}?"))
    };
    unknown.filter_map(warning).collect()
}
