//! What makes a set unsound, wherever it comes from: a file, a claim, a client or a primary.

use crate::dns::record_type::RecordType;

/// The most that a set may take in a message, which leaves room for a question, EDNS and TSIG in
/// one TCP message. That is 4,000 A records.
pub const MAX_SET_SIZE: usize = 64_000;

/// What `values` take in a message: each has a compressed name, type, class, TTL and length.
pub fn set_size<'a>(values: impl IntoIterator<Item = &'a [u8]>) -> usize {
    values.into_iter().map(|value| 12 + value.len()).sum()
}

/// A rule that a set breaks. The text names the fix.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "their texts say it")]
pub enum Unsound {
    #[error("a set is limited to {MAX_SET_SIZE} bytes; use fewer or shorter records")]
    TooLarge,
    #[error("a name holds only one record of this type")]
    SecondValue,
    #[error("a CNAME cannot stand at a zone's apex; use ALIAS, or A and AAAA")]
    ApexCname,
    #[error("a CNAME cannot stand beside other records; delete the {0} set first")]
    Beside(RecordType),
    #[error("a SOA belongs at the zone's apex")]
    StraySoa,
}

/// Checks the distinct values of one set.
pub fn check_values<'a>(
    rtype: RecordType,
    mut values: impl Iterator<Item = &'a [u8]> + Clone,
) -> Result<(), Unsound> {
    if set_size(values.clone()) > MAX_SET_SIZE {
        Err(Unsound::TooLarge)
    } else if rtype.is_singleton() && values.nth(1).is_some() {
        Err(Unsound::SecondValue)
    } else {
        Ok(())
    }
}

/// Checks that a type may stand at a name that has these others (RFC 1034 section 3.6.2).
pub fn check_place(
    rtype: RecordType,
    is_apex: bool,
    others: impl IntoIterator<Item = RecordType>,
) -> Result<(), Unsound> {
    match (rtype, others.into_iter().find(|other| other.excludes(rtype))) {
        (RecordType::CNAME, _) if is_apex => Err(Unsound::ApexCname),
        (_, Some(rival)) => Err(Unsound::Beside(rival)),
        (RecordType::SOA, _) if !is_apex => Err(Unsound::StraySoa),
        _ => Ok(()),
    }
}
