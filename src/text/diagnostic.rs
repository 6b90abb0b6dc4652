//! Errors and warnings about files that people write.

use std::borrow::Borrow;
use std::fmt;

/// How much of a line is shown.
const MAX_EXCERPT: usize = 200;

/// Whether input can be used despite a [`Diagnostic`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Severity {
    /// It is used, but is probably not what was meant.
    Warning,
    /// It is not used.
    Error,
}

/// Something wrong at a place in a file. Shows as `file:line: error: cause`, then the line.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Diagnostic {
    /// How bad it is.
    pub severity: Severity,
    /// The file, as the user named it.
    pub file: String,
    /// The line, from 1, if the cause is on one.
    pub line: Option<u32>,
    /// The cause and the fix.
    pub message: String,
    /// The text of the line.
    pub excerpt: Option<String>,
}

impl Diagnostic {
    /// An error in a file as a whole.
    pub fn error(file: impl fmt::Display, message: impl fmt::Display) -> Self {
        let (file, message) = (file.to_string(), message.to_string());
        Self { severity: Severity::Error, file, line: None, message, excerpt: None }
    }

    /// A warning about a file as a whole.
    pub fn warning(file: impl fmt::Display, message: impl fmt::Display) -> Self {
        Self { severity: Severity::Warning, ..Self::error(file, message) }
    }

    /// Narrows it to a line.
    pub fn at_line(self, line: u32) -> Self {
        Self { line: Some(line), ..self }
    }

    /// Adds the text of the line.
    pub fn with_excerpt(self, text: &str) -> Self {
        Self { excerpt: Some(text.trim().chars().take(MAX_EXCERPT).collect()), ..self }
    }

    /// Whether the input is not used.
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    fn text(&self, before_excerpt: &str) -> String {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        let severity = if self.is_error() { "error" } else { "warning" };
        let (file, message) = (Printable(&self.file), Printable(&self.message));
        let excerpt =
            self.excerpt.as_deref().map(|it| format!("{before_excerpt}{}", Printable(it)));
        format!("{file}{line}: {severity}: {message}{}", excerpt.unwrap_or_default())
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

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text("\n    "))
    }
}

impl std::error::Error for Diagnostic {}

/// On a single line, as logs and replies need it.
pub fn one_line(diagnostic: impl Borrow<Diagnostic>) -> String {
    diagnostic.borrow().text(" | ")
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
