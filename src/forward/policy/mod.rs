//! Which upstream is asked when, and what its replies and its silence mean. There is no I/O here
//! and no clock: the caller passes the time, and does what a [`Step`] says.
//!
//! Trouble with one question never condemns an upstream, since the name may be at fault. It only
//! has the upstream checked, and the check decides.

mod health;
mod plan;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use self::health::{Health, State};
pub use self::plan::{Answer, Attempt, Plan, Step};
use crate::dns::record_type::RecordType;
use crate::dns::wire::{Message, Rcode, flag};

/// For a whole question. Stub resolvers wait 5 s.
pub const DEADLINE: Duration = Duration::from_secs(4);

/// Why an upstream gave no answer.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("does not reply")]
    Silent,
    #[error("cannot be reached ({0})")]
    Unreachable(String),
    #[cfg(feature = "tls")]
    #[error("has a certificate that does not verify ({0})")]
    Certificate(String),
    /// With the code of its extended error.
    #[error("answers {0}")]
    Code(Rcode, Option<u16>),
    #[error("does not recurse")]
    Referral,
    #[error("sends replies that are cut short")]
    Truncated,
    #[error("sends queries back here")]
    Loop,
}

impl Failure {
    /// What is wrong with a reply, unless it is an answer or a denial.
    fn of(reply: &Message) -> Option<Self> {
        let has = |rtype| reply.authorities.iter().any(|record| record.rtype == rtype);
        match reply.rcode() {
            Rcode::NOERROR if reply.answers.is_empty() && reply.flags & flag::AA == 0 => {
                (has(RecordType::NS) && !has(RecordType::SOA)).then_some(Self::Referral)
            }
            Rcode::NOERROR | Rcode::NXDOMAIN => None,
            rcode => Some(Self::Code(rcode, reply.extended_error())),
        }
    }

    /// Whether the upstream itself said so. Such a one costs little to ask, and may know other names.
    pub fn is_reply(&self) -> bool {
        matches!(self, Self::Code(..) | Self::Referral)
    }

    /// Whether the upstream found the answer forged (RFC 8914 sections 4.7 to 4.13). To ask another
    /// would undo its validation.
    fn is_bogus(&self) -> bool {
        matches!(self, Self::Code(Rcode::SERVFAIL, Some(6..=12)))
    }
}
