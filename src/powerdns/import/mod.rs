//! `zonelet import`: turns a PowerDNS installation into a config and stored records.
//!
//! Each kind of source fills an [`Installation`], which leaves out and lists whatever zonelet
//! cannot honour. The source is only read.

mod bind;
mod installation;
mod lua;
mod output;
mod pdns_conf;
mod remote;
mod sqlite;
mod translate;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use self::installation::Installation;
use self::pdns_conf::Settings;

/// What to import, and where to.
pub struct Request {
    /// A pdns.conf, its folder, or the URL of an API.
    pub source: String,
    pub output: PathBuf,
    pub database: Option<PathBuf>,
    pub api_key: Option<String>,
    pub for_kubernetes: bool,
    /// Whether the result is to run beside PowerDNS, and leave its secondaries alone.
    pub is_trial: bool,
}

/// `zonelet import`. It runs outside any async runtime.
pub fn import(args: Request) -> anyhow::Result<()> {
    if std::fs::read_dir(&args.output).is_ok_and(|mut entries| entries.next().is_some()) {
        bail!("{} is not empty; name a new folder with --output", args.output.display());
    }
    let given_key = args.api_key.clone();
    let mut installation = Installation::default();
    let mut settings = if args.source.contains("://") {
        if args.database.is_some() {
            bail!("--database goes with a pdns.conf, not with a URL");
        }
        let key = given_key.as_deref().context(
            "the server's API key is needed; give it by --api-key-file or PDNS_AUTH_API_KEY",
        )?;
        remote::read(&args.source, key, &mut installation)?
    } else {
        read_files(&args, &mut installation)?
    };
    let config = translate::translate(&mut settings, given_key, args.is_trial, &mut installation)?;
    installation.left_out.extend(settings.unused());
    let report = output::write(&args.output, args.for_kubernetes, config, installation)
        .with_context(|| format!("{} cannot be written", args.output.display()))?;
    // The report is in the folder too, so a closed pipe loses nothing.
    _ = std::io::stdout().write_all(report.as_bytes());
    Ok(())
}

fn read_files(args: &Request, installation: &mut Installation) -> anyhow::Result<Settings> {
    let source = Path::new(&args.source);
    if !source.exists() {
        bail!(
            "{} does not exist; name pdns.conf, or a server as http://HOST:PORT",
            source.display()
        );
    }
    let path = if source.is_dir() { source.join("pdns.conf") } else { source.to_owned() };
    let mut settings = Settings::read(&path, &mut installation.left_out)?;
    let launched = settings.list("launch", "");
    if launched.is_empty() {
        bail!("{} launches no backend, so it has no zones; is it the right file?", path.display());
    }
    if launched.iter().any(|backend| backend.contains(['"', '\''])) {
        bail!(
            "{} has quotes, which PowerDNS does not take; remove them",
            settings.describe("launch")
        );
    }
    // It stands for the first database. Any other is read where the settings say.
    let (mut given, mut has_read) = (args.database.clone(), false);
    let default_ttl = settings.text("default-ttl").map_or(Ok(3600), |text| text.parse());
    let default_ttl = default_ttl
        .with_context(|| format!("{} must be a number", settings.describe("default-ttl")))?;
    for backend in launched {
        // `gsqlite3:second` has settings such as `gsqlite3-second-database`.
        let prefix = backend.replace(':', "-");
        let mut path_in = |setting: &str| settings.path(&format!("{prefix}-{setting}"));
        match backend.split(':').next().unwrap_or_default().to_ascii_lowercase().as_str() {
            "gsqlite3" => {
                let (named, is_copy) = (path_in("database"), given.is_some());
                let database = given.take().or(named).with_context(|| {
                    format!("{prefix}-database is not set; name the file with --database")
                })?;
                sqlite::read(&database, is_copy, default_ttl, installation)?;
            }
            "bind" => {
                if let Some(named_conf) = path_in("config") {
                    bind::read(&named_conf, installation)?;
                }
                if let Some(database) = path_in("dnssec-db") {
                    sqlite::read_for_bind(&database, installation)?;
                }
            }
            _ => {
                let why = "only gsqlite3 and bind are read; import from the server's API instead";
                installation.leave_out(format!("the backend {backend}"), why);
                continue;
            }
        }
        has_read = true;
    }
    if !has_read {
        bail!(
            "{} launches neither gsqlite3 nor bind; give the URL of the running server's API \
             instead",
            path.display()
        );
    }
    Ok(settings)
}
