//! `zonelet explain`.

use zonelet::support::{Name, RecordType, question};

use super::locate::Place;
use super::say;

/// What `explain` and `wait` are asked about.
#[derive(clap::Args)]
pub(super) struct Question {
    /// A name, a URL, HOST:PORT, or an address for its PTR record
    name: String,
    /// The record type [default: A]
    #[arg(value_name = "TYPE")]
    rtype: Option<RecordType>,
}

impl Question {
    pub fn read(&self) -> anyhow::Result<(Name, RecordType)> {
        question::parse(&self.name, self.rtype).map_err(anyhow::Error::msg)
    }
}

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    question: Question,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    place: Place,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let (name, rtype) = args.question.read()?;
    let explanation = args.place.find(Some(&name))?.remote.explain(&name, rtype)?;
    match args.json {
        true => say(serde_json::to_string_pretty(&explanation)?),
        false => say(explanation),
    }
    Ok(())
}
