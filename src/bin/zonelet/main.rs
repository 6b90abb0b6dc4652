//! The `zonelet` binary: flags, the config file, logging and the commands.

#[cfg(feature = "kubernetes")]
mod api;
mod api_key;
mod backup;
mod check;
#[cfg(feature = "kubernetes")]
mod cleanup;
mod config;
mod doctor;
mod explain;
mod export;
mod import;
#[cfg(feature = "kubernetes")]
mod install;
mod installs;
#[cfg(feature = "kubernetes")]
mod kubeconfig;
mod locate;
mod log_writer;
mod logging;
mod page;
mod program;
mod ready_file;
mod records;
#[cfg(feature = "kubernetes")]
mod release;
mod reload;
mod remote;
mod route;
mod serve;
mod spelling;
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
mod static_glibc;
#[cfg(feature = "kubernetes")]
mod status;
mod trust_anchor;
mod user_files;
mod wait;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use zonelet::SourceError;
use zonelet::support::{Problem, Setting};

use crate::config::Flags;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// An authoritative DNS server for labs and development clusters
#[derive(Parser)]
#[command(name = "zonelet", version, max_term_width = 100)]
enum Command {
    #[cfg(feature = "kubernetes")]
    #[command(flatten)]
    Setup(install::Command),
    /// Show what is installed, where each zone is routed, and whether that works
    #[cfg(feature = "kubernetes")]
    Status(status::Args),
    /// Run the server
    #[command(before_help = SERVE_EXAMPLES)]
    Serve(Flags),
    /// Validate the config, zone files and manifests that `serve` would read
    Check(Flags),
    /// Set a name's records on a running server
    Set(records::SetArgs),
    /// Remove a name's records from a running server
    Unset(records::UnsetArgs),
    /// List a running server's records
    List(records::ListArgs),
    /// Have a running server forget its cached answers
    Flush(records::FlushArgs),
    /// Save all that a running server has stored, keys included, in a file
    Backup(backup::BackupArgs),
    /// Make a running server's stored data that of a backup
    Restore(backup::RestoreArgs),
    /// Print a zone as it is served, as a master file
    Export(export::Args),
    /// Show a name's answer, the rule and object behind it, and what else wanted the name
    Explain(explain::Args),
    /// Block until a server gives an answer
    Wait(wait::Args),
    /// Open a running server's status page
    Page(page::Args),
    /// Print the DS records of a signed zone, or its trust anchor for a resolver
    TrustAnchor(trust_anchor::Args),
    /// Follow a query's path, from this host's resolver to the upstreams, and print each fix
    #[command(mut_args = |flag| show_only(flag, DOCTOR_FLAGS))]
    Doctor(doctor::Args),
    /// Convert a PowerDNS installation
    Import(import::Args),
    /// Take zonelet's finalizers, its own DNSRecords and its load balancer addresses out of a cluster
    #[cfg(feature = "kubernetes")]
    #[command(mut_args = for_cleanup)]
    Cleanup {
        /// Only list what would be done
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        flags: Flags,
    },
    /// Keep a machine's resolver pointed at zonelet until stopped; `install` sets this up
    #[command(subcommand)]
    Route(route::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    #[command(hide = true)]
    Man { folder: std::path::PathBuf },
}

const SERVE_EXAMPLES: &str = "Examples:
  zonelet serve                                     answer names such as app.10.0.0.1.nip.io
  zonelet serve --record '*.test 127.0.0.1' --forward system
  zonelet serve --zone lab.test --kubernetes        answer the hosts of a cluster's Ingresses

A flag that takes a list can be repeated, or given values with commas.";

/// These two take all the flags of `serve`, so that its command line can be pasted.
const DOCTOR_FLAGS: &str = "json snippet server in-cluster config listen http synthesize \
                            no-synthesize zone kubernetes context extra-kubeconfig write source namespace";

#[cfg(feature = "kubernetes")]
fn for_cleanup(flag: clap::Arg) -> clap::Arg {
    let help = match flag.get_long().unwrap_or_default() {
        "dry-run" | "config" | "context" => return flag,
        "extra-kubeconfig" => {
            "Also clean the cluster of this kubeconfig, or of each in this folder"
        }
        "namespace" => "Clean only this namespace [default: all]",
        "dnsrecord-type" => "Clean the DNSRecords of this spec.type [default: zonelet, powerdns]",
        "dnsrecord-class" => "Clean only the DNSRecords of this class [default: all]",
        "coredns" => "Take zonelet's block out of this ConfigMap of kube-system",
        _ => return flag.hide(true),
    };
    flag.help(help)
}

fn show_only(flag: clap::Arg, shown: &str) -> clap::Arg {
    let matters = shown.split(' ').any(|name| flag.get_long() == Some(name));
    flag.hide(!matters)
}

fn main() -> ExitCode {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    static_glibc::use_only_built_in_lookups();
    let command = match Command::try_parse() {
        Ok(command) => command,
        Err(error) => {
            _ = error.print();
            // Scripts see 1 for a bad setting, whether it came by flag or by file.
            return ExitCode::from(u8::from(error.use_stderr()));
        }
    };
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but is small and easy to build"
    )]
    drop(rustls::crypto::ring::default_provider().install_default());
    let result = run(command);
    let is_stderr_read = log_writer::flush();
    result.unwrap_or_else(|error| {
        match problem_in(&error) {
            _ if !is_stderr_read => {}
            _ if logging::is_json() => {
                tracing::error!("{error:#}");
                log_writer::flush();
            }
            Some(problem) => complain(problem),
            None => complain(format_args!("error: {error:#}")),
        }
        ExitCode::FAILURE
    })
}

fn problem_in(error: &anyhow::Error) -> Option<&Problem> {
    let from_source = || error.downcast_ref::<SourceError>()?.downcast_ref();
    error.downcast_ref().or_else(from_source)
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    let is_helms = matches!(command, Command::Serve(_)) && config::helm_release().is_some();
    Setting::spell_with(if is_helms { spelling::as_chart_value } else { spelling::as_flag });
    match command {
        Command::Serve(flags) => serve::run(flags)?,
        Command::Check(flags) => return check::run(&flags),
        Command::Set(args) => records::set(&args)?,
        Command::Unset(args) => records::unset(&args)?,
        Command::List(args) => records::list(&args)?,
        Command::Flush(args) => records::flush(&args)?,
        Command::Backup(args) => backup::backup(&args)?,
        Command::Restore(args) => backup::restore(&args)?,
        Command::Export(args) => export::run(&args)?,
        Command::Explain(args) => explain::run(&args)?,
        Command::Wait(args) => wait::run(&args)?,
        Command::Page(args) => page::run(&args)?,
        Command::TrustAnchor(args) => runtime()?.block_on(trust_anchor::run(&args))?,
        Command::Doctor(args) => return doctor::run(&args),
        Command::Import(args) => import::run(args)?,
        #[cfg(feature = "kubernetes")]
        Command::Cleanup { dry_run, flags } => {
            let config = flags.load()?.config;
            logging::start(&config.log)?;
            runtime()?.block_on(cleanup::cleanup(&config.kubernetes, dry_run))?;
        }
        #[cfg(feature = "kubernetes")]
        Command::Setup(command) => return install::run(command),
        #[cfg(feature = "kubernetes")]
        Command::Status(args) => return status::run(&args),
        Command::Route(args) => {
            logging::start(&Default::default())?;
            runtime()?.block_on(route::run(&args))?;
        }
        Command::Man { folder } => clap_mangen::generate_to(Command::command(), folder)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "zonelet", &mut script);
            say(String::from_utf8_lossy(&script));
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Two threads, so that a large relist does not hold up TCP or the probes. UDP has its own.
fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(2).thread_name("zonelet-async").enable_all().build()
}

/// Prints a line. Unlike `println!` it does not panic when the reader has gone, as `head` does.
fn say(line: impl std::fmt::Display) {
    _ = writeln!(std::io::stdout(), "{line}");
}

fn complain(line: impl std::fmt::Display) {
    _ = writeln!(std::io::stderr(), "{line}");
}
