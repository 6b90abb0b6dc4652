//! Something that is wrong, as a value. The log, `check`, `doctor` and the page each show it their way.

use std::borrow::Borrow;
use std::fmt;

use serde::{Deserialize, Serialize};

/// How much of a line is shown.
const MAX_EXCERPT: usize = 200;

/// Whether its subject is of use despite a [`Problem`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    /// It is, but is probably not what was meant.
    Warning,
}

/// What has a [`Problem`].
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", tag = "kind", content = "name")]
pub enum Subject {
    Server,
    Settings,
    /// As the user named it.
    File(String),
    Source(String),
    Zone(String),
    Upstream(String),
    /// A name that an object, or another owner, wants and does not get.
    Claim(String),
}

/// It shows as `file:line: error: cause; fix`, and then the line.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Problem {
    pub severity: Severity,
    pub subject: Subject,
    /// From 1.
    pub line: Option<u32>,
    pub message: String,
    /// What to do, unless the message says it.
    pub fix: Option<String>,
    /// The text of the line. The status leaves it out, as more people see that than the file.
    #[serde(skip)]
    pub excerpt: Option<String>,
    /// Whether it only tells a file's reader what the status lists under the claim's name.
    #[serde(skip)]
    pub is_unserved_claim: bool,
}

impl Problem {
    pub fn new(severity: Severity, subject: Subject, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        Self {
            severity,
            subject,
            line: None,
            message,
            fix: None,
            excerpt: None,
            is_unserved_claim: false,
        }
    }

    /// An error in a file as a whole.
    pub fn error(file: impl fmt::Display, message: impl fmt::Display) -> Self {
        Self::new(Severity::Error, Subject::File(file.to_string()), message)
    }

    /// A warning about a file as a whole.
    pub fn warning(file: impl fmt::Display, message: impl fmt::Display) -> Self {
        Self::new(Severity::Warning, Subject::File(file.to_string()), message)
    }

    pub fn at_line(self, line: u32) -> Self {
        Self { line: Some(line), ..self }
    }

    pub fn with_excerpt(self, text: &str) -> Self {
        Self { excerpt: Some(text.trim().chars().take(MAX_EXCERPT).collect()), ..self }
    }

    pub fn with_fix(self, fix: impl fmt::Display) -> Self {
        Self { fix: Some(fix.to_string()), ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    fn text(&self, before_excerpt: &str) -> String {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        let severity = if self.is_error() { "error" } else { "warning" };
        let (subject, message) = (&self.subject, Printable(&self.message));
        let fix = self.fix.as_deref().map(|it| format!("; {}", Printable(it))).unwrap_or_default();
        let excerpt =
            self.excerpt.as_deref().map(|it| format!("{before_excerpt}{}", Printable(it)));
        format!("{subject}{line}: {severity}: {message}{fix}{}", excerpt.unwrap_or_default())
    }

    /// Writes it to the log, on one line.
    pub fn log(&self) {
        let text = one_line(self);
        match self.severity {
            Severity::Warning => tracing::warn!("{text}"),
            Severity::Error => tracing::error!("{text}"),
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Server => f.write_str("this server"),
            Self::Settings => f.write_str("config"),
            Self::File(name) | Self::Source(name) | Self::Claim(name) => Printable(name).fmt(f),
            Self::Zone(name) => write!(f, "zone {}", Printable(name)),
            Self::Upstream(name) => write!(f, "upstream {}", Printable(name)),
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text("\n    "))
    }
}

impl std::error::Error for Problem {}

/// On a single line, as logs and replies need it.
pub fn one_line(problem: impl Borrow<Problem>) -> String {
    problem.borrow().text(" | ")
}

/// As in "1 zone" and "2 zones".
#[cfg(any(feature = "cli", feature = "kubernetes"))]
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Shows users' text with control characters escaped, so that it cannot forge a log line or drive
/// a terminal.
pub struct Printable<'a>(pub &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '\t' => f.write_str(" "),
            _ if c.is_control() => write!(f, "{}", c.escape_default()),
            _ => write!(f, "{c}"),
        })
    }
}
