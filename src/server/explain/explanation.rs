//! What `explain` gives, and how it prints.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::claims::LostClaim;
use crate::text::problem::Printable;

/// An answer, and how it came about.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Explanation {
    /// The name that was asked for, with its final dot.
    pub name: String,
    /// The type that was asked for.
    #[serde(rename = "type")]
    pub record_type: String,
    /// The response code, or `FORWARDED`.
    pub code: String,
    /// After `FORWARDED`, the response code that clients get, if an upstream was asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upstream_code: Option<String>,
    /// Whether clients are sent on to the servers of a delegation.
    #[serde(default)]
    pub is_referral: bool,
    /// Records in master-file form.
    pub answer: Vec<String>,
    /// One step for the name, and one for each alias that was followed.
    pub steps: Vec<Step>,
}

/// The lookup of one name.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Step {
    /// The name, with its final dot.
    pub name: String,
    /// The zone that holds it, likewise.
    pub zone: Option<String>,
    /// One word for scripts; `docs/troubleshooting.md` lists them.
    pub rule: String,
    /// The same for people.
    pub reason: String,
    /// The objects and file lines behind the answer.
    pub sources: Vec<String>,
    /// The claims on the name, and on wildcards above it, that do not give the answer.
    pub lost: Vec<LostClaim>,
    /// If it is forwarded, how each of its upstreams is doing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub upstreams: Vec<String>,
    /// Near misses, and their fixes.
    pub hints: Vec<String>,
}

impl Explanation {
    /// The response code that a client gets.
    #[doc(hidden)]
    pub fn final_code(&self) -> &str {
        self.upstream_code.as_ref().unwrap_or(&self.code)
    }

    /// The type and value of each record in the answer.
    #[cfg(feature = "cli")]
    #[doc(hidden)]
    pub fn values(&self) -> impl Iterator<Item = (&str, &str)> {
        self.answer.iter().filter_map(|line| line.split_once(" IN ")?.1.split_once(' '))
    }
}

/// A name without its final dot.
pub fn host(name: &str) -> &str {
    name.strip_suffix('.').filter(|host| !host.is_empty()).unwrap_or(name)
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: {}", self.name, self.record_type, self.code)?;
        self.upstream_code.iter().try_for_each(|code| write!(f, ", {}", Printable(code)))?;
        if self.is_referral {
            f.write_str(", a referral")?;
        } else if self.final_code() == "NOERROR" && self.answer.is_empty() {
            f.write_str(", no records")?;
        }
        for record in &self.answer {
            write!(f, "\n  {record}")?;
        }
        for step in &self.steps {
            write!(f, "\n\n{}", host(&step.name))?;
            let mut line = |label: &str, text: &str| write!(f, "\n  {label:<8}{}", Printable(text));
            step.zone.iter().try_for_each(|zone| line("zone", host(zone)))?;
            line("why", &step.reason)?;
            step.sources.iter().try_for_each(|source| line("from", source))?;
            for LostClaim { source, record, reason } in &step.lost {
                line("lost", &format!("{record} of {source} {reason}"))?;
            }
            step.upstreams.iter().try_for_each(|upstream| line("asks", upstream))?;
            step.hints.iter().try_for_each(|hint| line("hint", hint))?;
        }
        Ok(())
    }
}
