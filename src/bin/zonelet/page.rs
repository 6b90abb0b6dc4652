//! `zonelet page`.

use std::process::{Command, Stdio};

use zonelet::report::Status;

use super::locate::Place;
use super::serve::StopSignals;
use super::{complain, say};

const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

#[derive(clap::Args)]
pub(super) struct Args {
    /// Only print its address
    #[arg(long)]
    no_browser: bool,
    #[command(flatten)]
    place: Place,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let server = args.place.find(None)?;
    server.remote.get::<Status>("/admin/status", &[])?;
    let url = format!("http://{}/", server.remote.address);
    say(&url);
    let mut opener = Command::new(OPENER);
    if !args.no_browser && opener.arg(&url).stdout(Stdio::null()).spawn().is_err() {
        complain(format_args!("{OPENER} is missing, so open that address yourself"));
    }
    if server.is_forwarded() {
        complain("the address works until you press Ctrl-C");
        super::runtime()?.block_on(async {
            StopSignals::listen()?.next().await;
            std::io::Result::Ok(())
        })?;
    }
    Ok(())
}
