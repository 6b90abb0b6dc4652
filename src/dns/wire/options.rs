//! The EDNS options of a finished message. Only an OPT record that comes last counts, so a message
//! with a TSIG is left alone.

use super::query::skip_name;
use super::{HEADER, u16_at};
use crate::dns::record_type::RecordType;

/// Where the length of the OPT record's data stands, if its version is 0.
fn length_at(message: &[u8]) -> Option<usize> {
    let count = |section: usize| u16_at(message, 4 + 2 * section).map(usize::from);
    let (mut at, mut last) = (HEADER, None);
    for _ in 0..count(0)? {
        at = skip_name(message, at)? + 4;
    }
    for _ in 0..count(1)? + count(2)? + count(3)? {
        let fixed = *last.insert(skip_name(message, at)?);
        at = fixed + 10 + usize::from(u16_at(message, fixed + 8)?);
    }
    let fixed = last.filter(|_| at == message.len())?;
    (u16_at(message, fixed)? == RecordType::OPT.0 && message[fixed + 5] == 0).then_some(fixed + 8)
}

/// The value of the first option with this code.
pub fn option(message: &[u8], code: u16) -> Option<&[u8]> {
    option_in(&message[length_at(message)? + 2..], code)
}

/// The same, in an OPT record's data.
pub(super) fn option_in(mut rest: &[u8], code: u16) -> Option<&[u8]> {
    loop {
        let (value, tail) = rest.get(4..)?.split_at_checked(u16_at(rest, 2)?.into())?;
        if u16_at(rest, 0)? == code {
            return Some(value);
        }
        rest = tail;
    }
}

/// Adds an option to the message of length `len` in `out`, and returns its new length. `None` if it
/// has no OPT record, or `out` no room.
pub fn add_option(out: &mut [u8], len: usize, code: u16, value: &[u8]) -> Option<usize> {
    let (at, end) = (length_at(out.get(..len)?)?, len + 4 + value.len());
    let total = u16::try_from(end - at - 2).ok()?;
    let (head, rest) = out.get_mut(len..end)?.split_at_mut(4);
    head.copy_from_slice([code, value.len() as u16].map(u16::to_be_bytes).as_flattened());
    rest.copy_from_slice(value);
    out[at..at + 2].copy_from_slice(&total.to_be_bytes());
    Some(end)
}
