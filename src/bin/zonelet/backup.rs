//! `zonelet backup` and `zonelet restore`.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, IsTerminal, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use serde_json::Value;
use tempfile::NamedTempFile;
use zonelet::support::backup::{Backup, Lines, Summary};
use zonelet::support::{Event, Printable, count, has_records, read_folder};

use super::records::Access;
use super::remote::Remote;
use super::{complain, say};

/// The largest backup, through a forwarded port.
const PATIENCE: Duration = Duration::from_secs(3600);
const BUFFER: usize = 256 << 10;
const UNFINISHED: &str = "each zone is as it was or as in the backup; run this again";

#[derive(clap::Args)]
pub(super) struct BackupArgs {
    /// The file to write. One that exists is replaced once the new one is whole
    file: PathBuf,
    #[command(flatten)]
    access: Access,
}

#[derive(clap::Args)]
pub(super) struct RestoreArgs {
    /// A backup. It may also be a data folder, or namespace/NAME for what is stored in that
    /// namespace of the current context's cluster
    file: PathBuf,
    /// Do not ask before replacing what the server has stored
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    access: Access,
}

pub(super) fn backup(BackupArgs { file, access }: &BackupArgs) -> anyhow::Result<()> {
    let (path, shown) = (fs::canonicalize(file).unwrap_or(file.clone()), file.display());
    ensure!(path.is_file() || !path.exists(), "{shown} is not a plain file; name one");
    let folder = path.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
    let unwritten = || format!("{shown} cannot be written");
    let mut draft = NamedTempFile::new_in(folder).with_context(unwritten)?;
    let mut server = access.open(None)?;
    server.remote.patience = PATIENCE;
    let body = server.remote.download("/api/zonelet/backup")?;
    let copied = Copied { from: body, to: draft.as_file_mut() };
    let summary = verify(copied, "saving").with_context(|| format!("{shown} is not written"))?;
    draft.as_file().sync_all().with_context(unwritten)?;
    draft.persist(&path).with_context(unwritten)?;
    _ = File::open(folder).and_then(|folder| folder.sync_all());
    if !summary.has_keys {
        complain(
            "warning: it has no keys, as the server may not read the Secret zonelet-tsig-keys",
        );
    }
    say(format_args!("saved {} in {shown}", contents(&summary)));
    Ok(())
}

pub(super) fn restore(RestoreArgs { file, yes, access }: &RestoreArgs) -> anyhow::Result<()> {
    let mut source = open(file)?;
    let unread = || format!("{} cannot be restored, and nothing was changed", file.display());
    let summary = verify(&source, "checking").with_context(unread)?;
    let mut server = access.open(None)?;
    let remote = &mut server.remote;
    // A refusal would be lost on a client that is still sending.
    remote.get::<Value>("/api", &[])?;
    remote.patience = PATIENCE;
    if !yes {
        send(remote, &mut source, true)?;
        let (server, created) = (&remote.server, summary.created);
        complain(format_args!("Make all that {server} has stored as it was at {created}? [y/N]"));
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        let is_yes = ["y", "yes"].contains(&answer.trim().to_lowercase().as_str());
        ensure!(is_yes, "nothing was changed, since the answer was not yes; --yes asks nothing");
    }
    send(remote, &mut source, false)?;
    say(format_args!("restored {}", contents(&summary)));
    Ok(())
}

fn contents(Summary { zones, names, .. }: &Summary) -> String {
    format!("{} with {}", count(*zones, "zone"), count(*names, "name"))
}

/// A backup that can be read more than once, from a file, a pipe, or a place of storage.
fn open(path: &Path) -> anyhow::Result<File> {
    let mut copy = match path.to_str().and_then(|it| it.strip_prefix("namespace/")) {
        #[cfg(feature = "kubernetes")]
        Some(namespace) if !path.exists() => spool(&read_namespace(namespace)?)?,
        _ if path.is_dir() => {
            ensure!(has_records(path), "{} has no records.redb; name a backup", path.display());
            spool(&Backup::of(read_folder(path)?))?
        }
        _ => {
            let unread = || format!("{} cannot be read", path.display());
            let mut file = File::open(path).with_context(unread)?;
            if path.is_file() {
                return Ok(file);
            }
            let mut copy = tempfile::tempfile()?;
            io::copy(&mut file, &mut copy).with_context(unread)?;
            copy
        }
    };
    copy.rewind()?;
    Ok(copy)
}

fn spool(backup: &Backup) -> anyhow::Result<File> {
    let mut out = BufWriter::with_capacity(BUFFER, tempfile::tempfile()?);
    backup.write(&mut out)?;
    Ok(out.into_inner()?)
}

#[cfg(feature = "kubernetes")]
fn read_namespace(name: &str) -> anyhow::Result<Backup> {
    use zonelet::support::{Connection, Tasks, namespace};

    let api = super::api::Api::open(None)?;
    let connection = Connection { namespace: name.into(), ..api.client.clone().into() };
    let tasks = Tasks::default();
    let backup = api.runtime.block_on(namespace::read(&connection, Default::default(), &tasks))?;
    let is_empty = backup.state == Default::default();
    ensure!(!is_empty, "nothing is stored in the namespace {name} of {}", api.context);
    if !backup.has_keys {
        complain(
            "warning: its keys stay behind, for lack of rights on the Secret zonelet-tsig-keys",
        );
    }
    Ok(backup)
}

/// Reads a backup to its checksum.
fn verify(input: impl Read, doing: &'static str) -> anyhow::Result<Summary> {
    let (mut lines, summary) = Lines::open(BufReader::with_capacity(BUFFER, input))?;
    let mut progress = Progress::new(doing);
    while let Some((number, _)) = lines.next_line()? {
        progress.show(number as u64, summary.names.saturating_add(summary.zones) as u64);
    }
    Ok(summary)
}

/// Sends the backup, and prints what the server changes, or in a dry run would.
fn send(remote: &Remote, source: &mut File, is_dry: bool) -> anyhow::Result<()> {
    source.rewind()?;
    let (size, progress) = (source.metadata()?.len(), Progress::new("sending"));
    let mut body = Copied { from: source, to: Sent { bytes: 0, size, progress } };
    let events = remote.upload(&format!("/api/zonelet/restore?dry_run={is_dry}"), &mut body)?;
    drop(body);
    let mut storing = None;
    for line in BufReader::new(events).lines() {
        match line.ok().and_then(|line| serde_json::from_str(&line).ok()) {
            Some(Event::Change(change)) => say(Printable(&change)),
            Some(Event::Stored(done, all)) => storing
                .get_or_insert_with(|| Progress::new("storing"))
                .show(done as u64, all as u64),
            Some(Event::Done(())) => return Ok(()),
            Some(Event::Error(why)) => bail!("{}; {UNFINISHED}", Printable(&why)),
            None => break,
        }
    }
    bail!("{} broke off; {UNFINISHED}", remote.server)
}

/// Passes on what it reads.
struct Copied<R, W> {
    from: R,
    to: W,
}

impl<R: Read, W: Write> Read for Copied<R, W> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.from.read(buffer)?;
        self.to.write_all(&buffer[..length]).map(|()| length)
    }
}

/// Shows how much of a file has passed.
struct Sent {
    bytes: u64,
    size: u64,
    progress: Progress,
}

impl Write for Sent {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes += bytes.len() as u64;
        self.progress.show(self.bytes, self.size);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A percentage on standard error: in place at a terminal, and else on a line each second.
struct Progress {
    doing: &'static str,
    is_terminal: bool,
    last: Option<(u64, Instant)>,
}

impl Progress {
    fn new(doing: &'static str) -> Self {
        Self { doing, is_terminal: io::stderr().is_terminal(), last: None }
    }

    fn show(&mut self, done: u64, all: u64) {
        let percent = (done * 100 / all.max(1)).min(100);
        let is_due = |(last, at): (u64, Instant)| {
            last != percent && (self.is_terminal || at.elapsed() >= Duration::from_secs(1))
        };
        if self.last.is_none_or(is_due) {
            self.last = Some((percent, Instant::now()));
            let end = if self.is_terminal { '\r' } else { '\n' };
            _ = write!(io::stderr(), "{}: {percent}%{end}", self.doing);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_terminal {
            _ = write!(io::stderr(), "\x1b[K");
        }
    }
}
