//! Record data: from text to the wire form that the store holds, and back.
//!
//! Names inside data keep their letter case and are never compressed.

mod bytes;
mod historic;
mod layout;
mod lexer;
mod lists;
mod location;
mod parameters;
mod read;
mod scalar;
mod show;
pub mod soa;

use std::borrow::Cow;

pub use self::lexer::{Lexer, SyntaxError, Token, lines};
pub use self::lists::write_types;
pub use self::read::{Lint, Reader, name_into};
pub use self::scalar::{decimal, period, unescape_into};
use crate::dns::name::{self, Name};
use crate::dns::record_type::RecordType;
use crate::invalid::Invalid;

/// The longest TTL (RFC 2181 section 8).
pub const MAX_TTL: u32 = i32::MAX as u32;
/// The most data that a record's length field can count.
const MAX_DATA: usize = 65_535;

/// Reads data in master-file form. Names without a final dot are relative to `origin`, and a TXT
/// string of more than 255 bytes is split.
pub fn parse(rtype: RecordType, text: &str, origin: &Name) -> Result<Vec<u8>, Invalid> {
    read_tokens(rtype, &tokens_of(rtype, text)?, origin)
}

/// The same for a value that stands alone, as in a flag. Its names are absolute, and it has no
/// comment that a `;` within a word could start.
pub fn parse_alone(rtype: RecordType, text: &str) -> Result<Vec<u8>, Invalid> {
    let tokens = tokens_of(rtype, text)?;
    match tokens.iter().find(|token| token.cut && !token.quoted) {
        Some(token) => Err(invalid!("the ';' after {token} would cut it; use quotes")),
        None => read_tokens(rtype, &tokens, &Name::root()),
    }
}

fn tokens_of(rtype: RecordType, text: &str) -> Result<Vec<lexer::Token<'_>>, Invalid> {
    let (mut lexer, mut tokens) = (Lexer::new(text.as_bytes()), Vec::new());
    while !lexer.is_done() {
        let earlier = tokens.len();
        lexer.entry(&mut tokens).map_err(|error| Invalid::from(error.cause))?;
        if earlier > 0 && tokens.len() > earlier {
            return Err(invalid!("{rtype} data must be on one line, or in parentheses"));
        }
    }
    Ok(tokens)
}

fn read_tokens(
    rtype: RecordType,
    tokens: &[lexer::Token],
    origin: &Name,
) -> Result<Vec<u8>, Invalid> {
    let mut value = Vec::new();
    Reader::new(tokens, origin.wire()).read(rtype, &mut value)?;
    Ok(value)
}

/// TXT data that holds exactly these bytes, split into strings of 255.
pub fn txt(text: &[u8]) -> Vec<u8> {
    if text.is_empty() {
        return vec![0];
    }
    text.chunks(255).flat_map(|chunk| [&[chunk.len() as u8], chunk].concat()).collect()
}

/// What two values of one type share if they are the same record: the letter case of names in
/// them does not count (RFC 2181 section 5, RFC 4343).
pub fn identity(rtype: RecordType, value: &[u8]) -> Cow<'_, [u8]> {
    let mut identity = Cow::Borrowed(value);
    let (mut at, count) = rtype.names_in_data().unwrap_or_default();
    for _ in 0..count {
        let Some((name, _)) = value.get(at..).and_then(name::split_off) else { break };
        if name.iter().any(u8::is_ascii_uppercase) {
            identity.to_mut()[at..at + name.len()].make_ascii_lowercase();
        }
        at += name.len();
    }
    identity
}

/// Checks uncompressed data from the wire. Data of an unknown type can hold anything.
pub fn validate(rtype: RecordType, value: &[u8]) -> Result<(), Invalid> {
    check_storable(rtype)?;
    if value.len() > MAX_DATA {
        return Err(too_long(rtype, value));
    }
    if let Some(layout) = layout::of(rtype) {
        show::show(layout, value).map_err(|why| invalid!("this is not {rtype} data: {why}"))?;
    }
    layout::check_digest(rtype, value)
}

/// The master-file form, in printable ASCII, which [`parse`] reads back. Where dig and PowerDNS
/// differ it follows PowerDNS, whose API clients compare the text.
pub fn to_text(rtype: RecordType, value: &[u8]) -> String {
    layout::of(rtype).and_then(|layout| show::show(layout, value).ok()).unwrap_or_else(|| {
        let hex = data_encoding::HEXLOWER.encode(value);
        format!("\\# {} {hex}", value.len()).trim_end().into()
    })
}

fn check_storable(rtype: RecordType) -> Result<(), Invalid> {
    if rtype.is_meta() {
        return Err(invalid!("{rtype} exists only in messages, not in zones"));
    }
    Ok(())
}

fn too_long(rtype: RecordType, value: &[u8]) -> Invalid {
    invalid!("the {rtype} data has {} bytes, over the limit of {MAX_DATA}", value.len())
}
