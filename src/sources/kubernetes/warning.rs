//! What an object asks for and does not get, for Events, the log and `check`.

use crate::authority::store::{Decision, Verdict};
use crate::dns::name::Name;
use crate::text::problem::Printable;

/// So that one object with thousands of bad hosts floods nothing.
pub const MAX_PER_OBJECT: usize = 10;
/// The API server's limit for an Event's text is 1,024 bytes.
const MAX_MESSAGE: usize = 1000;

/// An Event's `reason`. People filter by these, so none may be renamed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, strum::Display)]
pub enum Reason {
    InvalidValue,
    OutsideZones,
    Conflict,
    SpelledAddressDiffers,
    NotAllowed,
    SharedPort,
    TargetWithoutAddress,
    Ignored,
    TooManyRecords,
}

impl Reason {
    /// Whether it tells why the store does not serve a claim.
    pub fn is_verdict(self) -> bool {
        use Reason::*;
        matches!(
            self,
            OutsideZones | Conflict | SpelledAddressDiffers | NotAllowed | TargetWithoutAddress
        )
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Warning {
    pub reason: Reason,
    /// The cause and the fix, on one line.
    pub message: String,
}

impl Warning {
    pub fn new(reason: Reason, message: &str) -> Self {
        let message = &message[..message.floor_char_boundary(MAX_MESSAGE)];
        let mut message = Printable(message).to_string();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE));
        Self { reason, message }
    }

    /// An object's invalid values, and then its claims that are not served, each cause once.
    pub fn list(invalid: Vec<Self>, decisions: &[Decision]) -> Vec<Self> {
        let unserved = decisions.iter().filter(|decision| decision.is_problem());
        let mut warnings = Vec::new();
        for warning in invalid.into_iter().chain(unserved.map(Self::of_decision)) {
            if warnings.len() == MAX_PER_OBJECT {
                break;
            } else if !warnings.contains(&warning) {
                warnings.push(warning);
            }
        }
        warnings
    }

    fn of_decision(decision: &Decision) -> Self {
        let Decision { claim, verdict, .. } = decision;
        let (host, rtype) = (claim.name.host(), claim.rtype);
        match verdict {
            // Both address families share these causes.
            Verdict::OutsideZones(_) => {
                let message = match claim.zone.as_ref().map(Name::host) {
                    Some(zone) => {
                        format!("spec.zone {zone} is no zone that holds spec.name; leave it out")
                    }
                    None => format!("{host} {verdict}"),
                };
                Self::new(Reason::OutsideZones, &message)
            }
            Verdict::Spelled(_) => {
                let message = format!("the address in the status for {host} {verdict}");
                Self::new(Reason::SpelledAddressDiffers, &message)
            }
            Verdict::Forbidden(_) => {
                Self::new(Reason::NotAllowed, &format!("{host} {rtype} {verdict}"))
            }
            Verdict::Dangling(..) => {
                Self::new(Reason::TargetWithoutAddress, &format!("{host} {rtype} {verdict}"))
            }
            _ => Self::new(Reason::Conflict, &format!("{host} {rtype} {verdict}")),
        }
    }
}
