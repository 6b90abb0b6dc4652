//! A program that is kept running, as the user or as root.

mod launchd;
mod shell;
mod systemd;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::steps::Steps;
use crate::program::{as_typed, output_of};
use crate::user_files::remove_with_empty_folders;

/// A command that may need root.
type Words = Vec<String>;

/// What keeps services running on a kind of host.
trait Manager {
    fn file(&self, service: &Id) -> anyhow::Result<PathBuf>;
    /// The content of that file.
    fn text(&self, service: &Service, program: &Program) -> String;
    /// It takes no root to ask.
    fn is_running(&self, service: &Service) -> bool;
    /// Starts it, once its file is written.
    fn start(&self, service: &Service) -> Vec<Words>;
    /// Stops it, if it runs.
    fn stop(&self, service: &Service) -> Vec<Words>;
    /// Removes its files.
    fn remove(&self, service: &Service) -> Vec<Words>;
    /// The command that shows its log.
    fn log(&self, service: &Service) -> String;
    /// Says why it cannot be started.
    fn check(&self, service: &Service) -> anyhow::Result<()>;
}

struct Id {
    name: String,
    is_root: bool,
}

pub struct Service {
    id: Id,
    file: PathBuf,
    manager: &'static dyn Manager,
}

/// What a service runs.
pub struct Program {
    pub command: Vec<String>,
    pub environment: Vec<(&'static str, String)>,
    /// Changes when the service must restart for a reason that the rest does not show.
    pub revision: String,
}

/// Whether services start again after a reboot.
pub fn outlasts_reboot() -> bool {
    cfg!(target_os = "macos") || Path::new("/run/systemd/system").exists()
}

impl Service {
    pub fn new(name: &str, is_root: bool) -> anyhow::Result<Self> {
        let manager: &dyn Manager = match (cfg!(target_os = "macos"), outlasts_reboot()) {
            (true, _) => &launchd::Launchd,
            (false, true) => &systemd::Systemd,
            (false, false) => &shell::Shell,
        };
        // Root seldom has a service manager of its own.
        let id = Id { name: name.into(), is_root: is_root || !needs_sudo() };
        Ok(Self { file: manager.file(&id)?, id, manager })
    }

    pub fn is_installed(&self) -> bool {
        self.file.exists()
    }

    pub fn is_running(&self) -> bool {
        self.manager.is_running(self)
    }

    pub fn log_hint(&self) -> String {
        self.manager.log(self)
    }

    pub fn check(&self) -> anyhow::Result<()> {
        self.manager.check(self)
    }

    /// Has it run `program` from now on. The commands in `first` come before that.
    pub fn install(
        &self,
        steps: &mut Steps,
        program: &Program,
        first: &[&[&str]],
    ) -> anyhow::Result<()> {
        let (name, text) = (&self.id.name, self.manager.text(self, program));
        if fs::read_to_string(&self.file).is_ok_and(|old| old == text) && self.is_running() {
            steps.found(&format!("the service {name}, which is up to date"));
            return Ok(());
        }
        let folder = self.file.parent().unwrap_or(&self.file).to_string_lossy();
        // It stops first, so that a run which breaks off leaves no old program behind a new file.
        let mut commands = self.manager.stop(self);
        commands.extend(first.iter().map(|it| words(it)));
        commands.extend([words(&["mkdir", "-p", &folder]), words(&["tee", &self.path()])]);
        commands.extend(self.manager.start(self));
        self.run(steps, &format!("start the service {name}"), &commands, &text)
    }

    /// The commands in `last` come after it has stopped, and also if it is not installed.
    pub fn uninstall(&self, steps: &mut Steps, last: &[&[&str]]) -> anyhow::Result<()> {
        let mut commands = self.manager.stop(self);
        if self.is_installed() {
            commands.extend(self.manager.remove(self));
        }
        commands.extend(last.iter().map(|it| words(it)));
        if commands.is_empty() {
            return Ok(());
        }
        self.run(steps, &format!("remove the service {}", self.id.name), &commands, "")?;
        if !self.id.is_root && !steps.dry_run {
            remove_with_empty_folders(&self.file)?;
        }
        Ok(())
    }

    /// Each command gets `text` as its input, which only `tee` reads.
    fn run(&self, steps: &mut Steps, what: &str, all: &[Words], text: &str) -> anyhow::Result<()> {
        let with_sudo = self.id.is_root && needs_sudo();
        let mut commands = Vec::from_iter(all.iter().map(|words| {
            let mut command = Command::new(if with_sudo { "sudo" } else { &words[0] });
            command.args(&words[usize::from(!with_sudo)..]);
            command
        }));
        let lines = String::from_iter(commands.iter().map(|command| as_typed(command) + "\n"));
        let content = String::from_iter(text.lines().map(|line| format!("| {line}\n")));
        let make = || commands.iter_mut().try_for_each(|it| output_of(it, text).map(drop));
        match with_sudo {
            true => steps.change_with_sudo(what, &lines, &content, make),
            false => steps.change(what, &(content + &lines), make),
        }
    }

    fn path(&self) -> String {
        self.file.to_string_lossy().into()
    }
}

pub fn needs_sudo() -> bool {
    user_id() != 0
}

fn user_id() -> u32 {
    static ID: std::sync::LazyLock<u32> = std::sync::LazyLock::new(|| {
        let printed = output_of(Command::new("id").arg("-u"), "").unwrap_or_default();
        printed.trim().parse().unwrap_or(u32::MAX)
    });
    *ID
}

fn words(words: &[&str]) -> Words {
    words.iter().map(ToString::to_string).collect()
}

/// Runs a command that needs no root.
fn output(words: &[String]) -> anyhow::Result<String> {
    output_of(Command::new(&words[0]).args(&words[1..]), "")
}
