//! Tells the user of each change. The same work runs twice: first as a plan that changes nothing.

use std::io::stdin;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context as _, ensure};
use zonelet::support::Printable;

use crate::program::output_of;
use crate::{complain, say};

/// Long enough to pull an image, or for CoreDNS to find a change by itself.
pub const PATIENCE: Duration = Duration::from_secs(150);
const LOOK_EVERY: Duration = Duration::from_millis(200);
const TELL_EVERY: Duration = Duration::from_secs(5);
const SUDO_QUESTION: &str = "Run the commands above with sudo?";

#[derive(clap::Args)]
pub struct Consent {
    /// Show every change, and make none
    #[arg(long)]
    dry_run: bool,
    /// Ask nothing
    #[arg(long, short)]
    yes: bool,
}

#[derive(Default)]
pub struct Steps {
    /// Whether this is the plan.
    pub dry_run: bool,
    /// Why `sudo` cannot be used, once it has been tried.
    pub sudo_refusal: Option<String>,
    pub shows_details: bool,
    /// Those of the plan, which are asked before the first change.
    questions: Vec<&'static str>,
    may_use_sudo: bool,
    /// How many changes were begun, and those that stand.
    begun: usize,
    done: Vec<String>,
    left_out: Vec<String>,
}

/// What a wait has seen.
pub enum Progress {
    Done,
    Pending(String),
}

impl Steps {
    /// Shows the plan, gets consent, does the work, and ends by saying how far it got.
    pub fn take(
        consent: &Consent,
        mut work: impl FnMut(&mut Self) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut plan = Self { dry_run: true, shows_details: consent.dry_run, ..Self::default() };
        let mut steps = Self { may_use_sudo: consent.yes, ..Self::default() };
        let mut both = || {
            work(&mut plan)?;
            if consent.dry_run {
                return Ok(());
            }
            plan.questions.iter().filter(|_| !consent.yes).try_for_each(|it| confirm(it))?;
            if plan.questions.contains(&SUDO_QUESTION) {
                let tried = output_of(Command::new("sudo").arg("true"), "");
                steps.sudo_refusal = tried.err().map(|why| format!("{why:#}"));
                steps.may_use_sudo = true;
            }
            say("");
            work(&mut steps)
        };
        let result = both();
        steps.left_out.iter().for_each(|part| tell("without", part));
        match (&result, steps.done.is_empty()) {
            (_, true) => say("nothing was changed"),
            (Ok(()), false) => say("done"),
            (Err(_), false) => complain(format_args!(
                "These steps are done:\n  {}\nFix the following, and run the command again.",
                steps.done.join("\n  ")
            )),
        }
        result
    }

    /// Makes one change. The plan only names it, and in a dry run shows its `details`.
    pub fn change(
        &mut self,
        what: &str,
        details: &str,
        make: impl FnOnce() -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        if self.dry_run {
            tell("would", what);
            details.lines().filter(|_| self.shows_details).for_each(|line| tell("", line));
        } else {
            tell("change", what);
            self.begun += 1;
            make().with_context(|| format!("cannot {what}"))?;
            self.done.push(what.into());
        }
        Ok(())
    }

    /// As [`Self::change`], for `commands` that start with `sudo`. The plan always shows those.
    pub fn change_with_sudo(
        &mut self,
        what: &str,
        commands: &str,
        details: &str,
        make: impl FnOnce() -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        ensure!(self.dry_run || self.may_use_sudo, "cannot {what} without sudo; run this again");
        self.change(what, details, make)?;
        if self.dry_run {
            commands.lines().for_each(|line| tell("", line));
            self.ask(SUDO_QUESTION);
        }
        Ok(())
    }

    /// If `work` fails after it has begun a change, `undo` follows.
    pub fn attempt<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> anyhow::Result<T>,
        undo: impl FnOnce(&mut Self) -> anyhow::Result<()>,
    ) -> anyhow::Result<T> {
        let (begun, done) = (self.begun, self.done.len());
        let result = work(self);
        if result.is_err() && self.begun > begun {
            tell("undo", "that has failed, so it is taken back");
            match undo(self) {
                Ok(()) => self.done.truncate(done),
                Err(why) => tell("warning", &format!("{why:#}; `zonelet uninstall` cleans up")),
            }
        }
        result
    }

    /// Says in the plan what was found.
    pub fn found(&self, what: &str) {
        if self.dry_run {
            tell("found", what);
        }
    }

    /// Goes on without a part. The plan and the last lines say so.
    pub fn leave_out(&mut self, part: &str, why: impl std::fmt::Display) {
        let text = format!("{part}: {why:#}");
        if self.dry_run {
            tell("without", &text);
        }
        self.left_out.push(text);
    }

    /// Has the user answer this before the first change.
    pub fn ask(&mut self, question: &'static str) {
        if !self.questions.contains(&question) {
            self.questions.push(question);
        }
    }

    pub fn wait(
        &self,
        what: &str,
        look: impl FnMut() -> anyhow::Result<Progress>,
    ) -> anyhow::Result<()> {
        self.wait_at_most(PATIENCE, what, look)
    }

    pub fn wait_at_most(
        &self,
        patience: Duration,
        what: &str,
        mut look: impl FnMut() -> anyhow::Result<Progress>,
    ) -> anyhow::Result<()> {
        if self.dry_run {
            return Ok(());
        }
        let (start, mut next_word) = (Instant::now(), Duration::from_secs(1));
        while let Progress::Pending(state) = look()? {
            let waited = start.elapsed();
            ensure!(waited < patience, "gave up waiting until {what}: {state}");
            if waited > next_word {
                tell("wait", &format!("{} s, until {what}: {state}", waited.as_secs()));
                next_word += TELL_EVERY;
            }
            std::thread::sleep(LOOK_EVERY);
        }
        tell("ok", what);
        Ok(())
    }
}

/// The end of the input is a no.
fn confirm(question: &str) -> anyhow::Result<()> {
    complain(format_args!("{question} [y/N]"));
    let mut answer = String::new();
    stdin().read_line(&mut answer)?;
    let is_yes = ["y", "yes"].contains(&answer.trim().to_lowercase().as_str());
    ensure!(is_yes, "stopped, since the answer was not yes; --yes asks nothing");
    Ok(())
}

pub fn tell(verb: &str, text: &str) {
    say(format_args!("{verb:<8}{}", Printable(text)));
}
