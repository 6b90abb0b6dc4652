//! Single words: numbers, periods, dates, addresses and strings.
//!
//! An error completes a sentence about the field, as in "the MX preference must be ...".

use std::fmt::Write;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::DateTime;

use super::lexer::Token;
use crate::dns::name;
use crate::dns::record_type::RecordType;
use crate::invalid::Invalid;

/// Words for numbers.
pub type Mnemonics = &'static [(&'static str, u16)];

#[rustfmt::skip]
const KEY_FLAGS: Mnemonics = &[
    ("NOCONF", 0x4000), ("NOAUTH", 0x8000), ("NOKEY", 0xc000), ("USER", 0), ("ZONE", 0x100),
    ("HOST", 0x200), ("KSK", 1),
];

const DATE_FORM: &str = "%Y%m%d%H%M%S";

/// Decimal digits and nothing else.
pub fn decimal(text: &[u8]) -> Option<u32> {
    let push =
        |sum: u32, &digit: &u8| sum.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?);
    text.iter().try_fold(0, push).filter(|_| !text.is_empty())
}

pub(super) fn number(token: &Token, max: u32) -> Result<u32, Invalid> {
    let number = decimal(token.text).filter(|&number| number <= max);
    number.ok_or_else(|| invalid!("must be a number from 0 to {max}, not {token}"))
}

/// The number that a word stands for.
pub(super) fn named(mnemonics: Mnemonics, text: &[u8]) -> Option<u32> {
    let known = mnemonics.iter().find(|(word, _)| word.as_bytes().eq_ignore_ascii_case(text));
    known.map(|&(_, number)| number.into())
}

fn hex_u16(text: &[u8]) -> Option<u16> {
    let digits = str::from_utf8(text).ok().filter(|digits| !digits.starts_with('+'))?;
    u16::from_str_radix(digits, 16).ok()
}

/// A type inside record data, where a bare number will do.
pub(super) fn record_type(text: &[u8]) -> Option<RecordType> {
    RecordType::from_text(text).or_else(|| decimal(text)?.try_into().ok().map(RecordType))
}

/// As in `257`, `0x101` or `ZONE|KSK` (RFC 2535 section 7.1).
pub(super) fn key_flags(text: &[u8]) -> Option<u16> {
    let flag = |word: &[u8]| match word.strip_prefix(b"0x") {
        Some(hex) => hex_u16(hex),
        None => named(KEY_FLAGS, word).or_else(|| decimal(word))?.try_into().ok(),
    };
    text.split(|&byte| byte == b'|').try_fold(0, |flags, word| Some(flags | flag(word)?))
}

/// RFC 6742 section 2.3.
pub(super) fn locator(text: &[u8]) -> Option<Vec<u8>> {
    let groups = text.split(|&byte| byte == b':').map(|group| hex_u16(group).map(u16::to_be_bytes));
    Some(groups.collect::<Option<Vec<_>>>()?.concat()).filter(|bytes| bytes.len() == 8)
}

/// One number of 64 bits, or its halves joined by a dot.
pub(super) fn node_number(text: &[u8]) -> Option<u64> {
    let Some(dot) = memchr::memchr(b'.', text) else { return from_ascii(text) };
    Some(u64::from(decimal(&text[..dot])?) << 32 | u64::from(decimal(&text[dot + 1..])?))
}

/// Seconds, or a sum with units such as `1h30m`.
pub fn period(text: &[u8]) -> Option<u32> {
    if text.last()?.is_ascii_digit() {
        return decimal(text);
    }
    text.split_inclusive(|byte| !byte.is_ascii_digit()).try_fold(0u32, |sum, part| {
        let (unit, digits) = part.split_last()?;
        let seconds = match unit.to_ascii_lowercase() {
            b's' => 1,
            b'm' => 60,
            b'h' => 3600,
            b'd' => 86_400,
            b'w' => 604_800,
            _ => return None,
        };
        sum.checked_add(decimal(digits)?.checked_mul(seconds)?)
    })
}

pub(super) fn from_ascii<T: FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}

pub(super) fn is_tag(text: &[u8]) -> bool {
    !text.is_empty() && text.iter().all(u8::is_ascii_alphanumeric)
}

/// `YYYYMMDDHHMMSS`, or Unix seconds. It wraps around (RFC 4034 section 3.1.5), and BIND prints
/// times that are far ahead as dates before 1970.
pub(super) fn time(text: &[u8]) -> Option<u32> {
    if text.len() != 14 || !text.iter().all(u8::is_ascii_digit) {
        return decimal(text);
    }
    let date = DateTime::strptime(DATE_FORM, text).ok()?;
    Some(date.duration_since(jiff::civil::date(1970, 1, 1).into()).as_secs() as u32)
}

pub(super) fn show_time(seconds: u32, out: &mut String) {
    let time = Timestamp::from_second(seconds.into()).unwrap_or_default();
    _ = write!(out, "{}", time.strftime(DATE_FORM));
}

/// Appends the bytes that `text` stands for.
pub fn unescape_into(mut text: &[u8], out: &mut Vec<u8>) -> Result<(), Invalid> {
    while let Some(at) = memchr::memchr(b'\\', text) {
        out.extend_from_slice(&text[..at]);
        text = &text[at + 1..];
        out.push(name::unescape(&mut text).map_err(|why| format!("has a bad escape: {why}"))?);
    }
    out.extend_from_slice(text);
    Ok(())
}

pub(super) fn show_quoted(bytes: &[u8], out: &mut String) {
    out.push('"');
    for &byte in bytes {
        match byte {
            b'"' | b'\\' => out.extend(['\\', char::from(byte)]),
            b' '..=b'~' => out.push(char::from(byte)),
            _ => _ = write!(out, "\\{byte:03}"),
        }
    }
    out.push('"');
}
