//! How an upstream is doing, as `doctor`, `explain`, the metrics and the page show it.

use std::fmt;
use std::path::Path;
use std::time::Instant;

use jiff::{Timestamp, Unit};
use serde::{Deserialize, Serialize};

use super::policy::{Failure, Health, State};
use super::upstream::{Endpoint, Scope};
use crate::setting::Setting;
use crate::text::problem::{Problem, Severity, Subject};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct UpstreamStatus {
    /// The zone or the network that it is asked about, or `.` for all other names.
    pub zone: String,
    /// As the settings take it.
    pub address: String,
    pub state: State,
    /// When that state began.
    pub since: Timestamp,
    /// The mean time that its answers take.
    pub delay_ms: Option<f64>,
    /// What is wrong, and what to do about it.
    pub fault: Option<String>,
    pub fix: Option<String>,
}

impl UpstreamStatus {
    pub(super) fn of(scope: &Scope, endpoint: &Endpoint, health: &Health) -> Self {
        let loops = Vec::from_iter(health.loops(Instant::now()).map(|top| top.host()));
        let (fault, fix) = match (&loops[..], health.failure()) {
            ([], failure) => failure.map(|it| (it.to_string(), fix(it))),
            ([all], _) if *all == scope.to_string() => {
                Some((Failure::Loop.to_string(), fix(&Failure::Loop)))
            }
            (some, _) => {
                Some((format!("{} for {}", Failure::Loop, some.join(", ")), fix(&Failure::Loop)))
            }
        }
        .unzip();
        Self {
            zone: scope.to_string(),
            address: endpoint.to_string(),
            state: health.state(),
            since: time_of(health.since()),
            delay_ms: health.delay().map(|delay| delay.as_micros() as f64 / 1e3),
            fault,
            fix,
        }
    }

    pub fn problem(&self) -> Option<Problem> {
        let (severity, fix) = match (&self.fix, self.state) {
            (Some(fix), _) => (Severity::Error, fix.as_str()),
            (None, State::Slow) => (Severity::Warning, "Put a closer one first."),
            _ => return None,
        };
        Some(Problem::new(severity, Subject::Upstream(self.address.clone()), self).with_fix(fix))
    }

    /// Stands for the system's servers while there are none.
    pub(super) fn no_server(scope: &Scope, file: &Path, since: Instant) -> Self {
        let (resolv_file, forward) = (Setting::ResolvFile, Setting::Forward);
        let fix = format!(
            "Join a network, give {resolv_file} the file with the network's servers, or give \
             {forward} an address."
        );
        Self {
            zone: scope.to_string(),
            address: "system".into(),
            state: State::Failing,
            since: time_of(since),
            delay_ms: None,
            fault: Some(format!("has no server, as {} names none but this one", file.display())),
            fix: Some(fix),
        }
    }
}

fn fix(failure: &Failure) -> String {
    let forward = Setting::Forward;
    match failure {
        Failure::Loop => {
            format!("Give {forward} a server that does not ask zonelet about these names.")
        }
        #[cfg(feature = "tls")]
        Failure::Certificate(_) => {
            "Put the certificate's name after the '#', and a private CA's file into SSL_CERT_FILE."
                .into()
        }
        _ if failure.is_reply() => {
            format!("Give {forward} a server that resolves names for this host.")
        }
        _ => format!("Check the network, or give {forward} another server."),
    }
}

fn time_of(instant: Instant) -> Timestamp {
    let time = Timestamp::now().checked_sub(instant.elapsed());
    time.and_then(|time| time.round(Unit::Second)).unwrap_or_default()
}

/// All but the fix.
impl fmt::Display for UpstreamStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.address)?;
        if self.zone != "." {
            write!(f, ", for {},", self.zone)?;
        }
        let delay = self.delay_ms.unwrap_or_default().ceil();
        match (self.state, &self.fault) {
            (State::Failing, Some(fault)) => write!(f, " {fault}, since {}", self.since),
            (_, Some(fault)) => write!(f, " {fault}"),
            (State::Untried, _) => write!(f, " has not been tried since {}", self.since),
            (State::Slow, _) => write!(f, " is slow, at {delay} ms, since {}", self.since),
            _ => write!(f, " works, at {delay} ms, since {}", self.since),
        }
    }
}
