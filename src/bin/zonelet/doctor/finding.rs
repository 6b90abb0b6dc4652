//! One result of `zonelet doctor`.

use zonelet::support::{Printable, Problem, Subject};

use crate::say;

/// How a check came out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// All is well.
    Ok,
    /// The check does not apply here.
    Skipped,
    /// Something is off that may be meant to be.
    Warning,
    /// Something keeps names from resolving.
    Problem,
}

/// A check, how it came out, and what to do.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub struct Finding {
    /// What was checked, such as `ports` or `rights`.
    pub check: &'static str,
    /// How it came out.
    pub level: Level,
    /// What was seen.
    pub message: String,
    /// What to do about it; may be several lines to paste.
    pub fix: Option<String>,
}

impl Finding {
    /// A check that passed.
    pub fn ok(check: &'static str, message: impl Into<String>) -> Self {
        Self { check, level: Level::Ok, message: message.into(), fix: None }
    }

    /// A check that does not apply.
    pub fn skipped(check: &'static str, message: impl Into<String>) -> Self {
        Self { level: Level::Skipped, ..Self::ok(check, message) }
    }

    /// Something that may be meant.
    pub fn warning(
        check: &'static str,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self { level: Level::Warning, fix: Some(fix.into()), ..Self::ok(check, message) }
    }

    /// Something that must be fixed.
    pub fn problem(
        check: &'static str,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self { level: Level::Problem, ..Self::warning(check, message, fix) }
    }

    /// A running server's problem. Those of claims are listed apart, each with a command.
    pub fn of(problem: &Problem) -> Option<Self> {
        let Problem { subject, line, message, fix, .. } = problem;
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        let (check, message) = match subject {
            Subject::Claim(_) => return None,
            Subject::Server => ("server", message.clone()),
            Subject::Upstream(_) => ("upstreams", message.clone()),
            _ => ("sources", format!("{subject}{line}: {message}")),
        };
        let fix = fix.as_deref().unwrap_or("zonelet picks it up once this is mended.");
        let finding = if problem.is_error() { Self::problem } else { Self::warning };
        Some(finding(check, message, fix))
    }

    pub fn print(&self) {
        let level = match self.level {
            Level::Ok => "ok",
            Level::Skipped => "skipped",
            Level::Warning => "warning",
            Level::Problem => "PROBLEM",
        };
        say(format_args!("{level:<8}{:<10}{}", self.check, Printable(&self.message)));
        for line in self.fix.iter().flat_map(|fix| fix.lines()) {
            say(format_args!("{:<10}{}", "", Printable(line)));
        }
    }
}
