//! Single words: numbers, periods, dates, addresses and strings.
//!
//! An error completes a sentence about the field, as in "the MX preference must be ...".

use std::fmt::Write;
use std::str::FromStr;

use super::lexer::Token;
use crate::name;

const DAY: u64 = 86_400;
/// BIND prints times that are far ahead as dates before 1970, so the calendar starts in 1900.
const SECONDS_TO_1970: u64 = 2_208_988_800;

/// Decimal digits and nothing else.
pub fn decimal(text: &[u8]) -> Option<u32> {
    let push =
        |sum: u32, &digit: &u8| sum.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?);
    text.iter().try_fold(0, push).filter(|_| !text.is_empty())
}

pub(super) fn number(token: &Token, max: u32) -> Result<u32, String> {
    let number = decimal(token.text).filter(|&number| number <= max);
    number.ok_or_else(|| format!("must be a number from 0 to {max}, not {token}"))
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

/// Each month from 1900 on, with its length in seconds.
fn months() -> impl Iterator<Item = (u32, u32, u64)> {
    (1900..=9999u32).flat_map(|year| {
        let leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
        let days = [31, 28 + u64::from(leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
        (1..).zip(days).map(move |(month, days)| (year, month, days * DAY))
    })
}

/// `YYYYMMDDHHMMSS`, or Unix seconds. It wraps around in 2106 (RFC 4034 section 3.1.5).
pub(super) fn time(text: &[u8]) -> Option<u32> {
    if text.len() != 14 {
        return decimal(text);
    }
    let part = |at: usize, max| decimal(&text[at..at + 2]).filter(|&n| n <= max).map(u64::from);
    let wanted = (decimal(&text[..4])?, decimal(&text[4..6])?);
    let clock = part(8, 23)? * 3600 + part(10, 59)? * 60 + part(12, 60)?;
    let days = part(6, 31)?.checked_sub(1)? * DAY;
    let mut start = 0;
    for (year, month, length) in months() {
        if (year, month) == wanted {
            return (days < length)
                .then_some((start + days + clock).wrapping_sub(SECONDS_TO_1970) as u32);
        }
        start += length;
    }
    None
}

pub(super) fn show_time(seconds: u32, out: &mut String) {
    let mut left = u64::from(seconds) + SECONDS_TO_1970;
    for (year, month, length) in months() {
        if left < length {
            let (day, hour, minute) = (left / DAY + 1, left % DAY / 3600, left % 3600 / 60);
            _ = write!(out, "{year}{month:02}{day:02}{hour:02}{minute:02}{:02}", left % 60);
            return;
        }
        left -= length;
    }
}

/// Appends the bytes that `text` stands for.
pub fn unescape_into(mut text: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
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
