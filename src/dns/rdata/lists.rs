//! Type bitmaps (RFC 4034 section 4.1.2) and address prefix lists (RFC 3123).

use std::net::{Ipv4Addr, Ipv6Addr};

use super::bytes::{Bytes, filled, put};
use super::lexer::Token;
use super::scalar::{decimal, from_ascii};
use crate::dns::record_type::RecordType;
use crate::invalid::Invalid;

/// The shortest run of bytes that has these bits set, counted from the first byte's highest.
pub(super) fn bitmap(numbers: impl IntoIterator<Item = u16>) -> Vec<u8> {
    let mut bits = Vec::new();
    for number in numbers.into_iter().map(usize::from) {
        bits.resize(bits.len().max(number / 8 + 1), 0);
        bits[number / 8] |= 0x80 >> (number % 8);
    }
    bits
}

/// The numbers in a [`bitmap`] of at most `limit` bytes, if it is one.
pub(super) fn set_bits(bits: &[u8], limit: usize) -> Option<impl Iterator<Item = u16>> {
    let numbers = (0..bits.len() * 8).filter(|number| bits[number / 8] & 0x80 >> (number % 8) != 0);
    (bits.len() <= limit && bits.last() != Some(&0)).then(|| numbers.map(|number| number as u16))
}

pub(super) fn read_types(tokens: &[Token], out: &mut Vec<u8>) -> Result<(), Invalid> {
    let read = |token: &Token| {
        RecordType::from_text(token.text).ok_or(format!("must be record types, not {token}"))
    };
    write_types(&mut tokens.iter().map(read).collect::<Result<Vec<_>, _>>()?, out);
    Ok(())
}

/// Appends the type bitmap of an NSEC or NSEC3 record.
pub fn write_types(types: &mut [RecordType], out: &mut Vec<u8>) {
    types.sort_unstable();
    for window in types.chunk_by(|a, b| a.0 >> 8 == b.0 >> 8) {
        let (mut bits, mut length) = ([0; 32], 0);
        for low in window.iter().map(|rtype| usize::from(rtype.0 as u8)) {
            bits[low / 8] |= 0x80 >> (low % 8);
            length = low / 8 + 1;
        }
        out.extend([(window[0].0 >> 8) as u8, length as u8]);
        out.extend_from_slice(&bits[..length]);
    }
}

pub(super) fn show_types(rest: &mut Bytes, out: &mut String) -> Option<()> {
    let mut previous = None;
    while let Some(window) = rest.u8() {
        if previous.replace(window) >= Some(window) {
            return None;
        }
        for low in set_bits(filled(rest.counted()?)?, 32)? {
            put(out, format_args!("{} ", RecordType(u16::from_be_bytes([window, low as u8]))));
        }
    }
    Some(())
}

pub(super) fn read_prefixes(tokens: &[Token], out: &mut Vec<u8>) -> Result<(), Invalid> {
    tokens.iter().try_for_each(|token| {
        read_prefix(token.text, out)
            .ok_or_else(|| invalid!("must be like 1:192.0.2.0/24 or !2:2001:db8::/32, not {token}"))
    })
}

fn read_prefix(text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let (negation, text) = text.strip_prefix(b"!").map_or((0, text), |text| (0x80, text));
    let slash = memchr::memchr(b'/', text)?;
    let (family, address) = match &text[..slash] {
        [b'1', b':', address @ ..] => (1, from_ascii::<Ipv4Addr>(address)?.octets().to_vec()),
        [b'2', b':', address @ ..] => (2, from_ascii::<Ipv6Addr>(address)?.octets().to_vec()),
        _ => return None,
    };
    let length = decimal(&text[slash + 1..]).filter(|&bits| bits as usize <= address.len() * 8)?;
    let address = without_final_zeros(&address);
    out.extend([0, family, length as u8, negation | address.len() as u8]);
    out.extend_from_slice(address);
    Some(())
}

pub(super) fn show_prefixes(rest: &mut Bytes, out: &mut String) -> Option<()> {
    fn padded<const N: usize>(start: &[u8]) -> Option<[u8; N]> {
        let mut address = [0; N];
        address.get_mut(..start.len())?.copy_from_slice(start);
        Some(address)
    }
    while !rest.0.is_empty() {
        let (family, length, flags) = (rest.u16()?, rest.u8()?, rest.u8()?);
        let start = rest.take((flags & 0x7f).into()).filter(|start| start.last() != Some(&0))?;
        let address = match (family, length) {
            (1, ..=32) => Ipv4Addr::from(padded::<4>(start)?).to_string(),
            (2, ..=128) => Ipv6Addr::from(padded::<16>(start)?).to_string(),
            _ => return None,
        };
        let negation = if flags & 0x80 == 0 { "" } else { "!" };
        put(out, format_args!("{negation}{family}:{address}/{length} "));
    }
    Some(())
}

fn without_final_zeros(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}
