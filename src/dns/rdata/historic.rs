//! The fields that only obsolete types have: WKS, NXT, NSAP, ATMA and A6.

use std::net::Ipv6Addr;

use data_encoding::{HEXLOWER, HEXLOWER_PERMISSIVE};

use super::bytes::{Bytes, filled, put};
use super::lexer::Token;
use super::lists::{bitmap, set_bits};
use super::scalar::{self, decimal};
use crate::dns::record_type::RecordType;
use crate::invalid::Invalid;

/// The services that WKS records name. BIND asks the host's `/etc/services`.
#[rustfmt::skip]
const SERVICES: &[(&str, u16)] = &[
    ("echo", 7), ("discard", 9), ("systat", 11), ("daytime", 13), ("netstat", 15), ("qotd", 17),
    ("chargen", 19), ("ftp-data", 20), ("ftp", 21), ("ssh", 22), ("telnet", 23), ("smtp", 25),
    ("time", 37), ("whois", 43), ("domain", 53), ("bootps", 67), ("bootpc", 68), ("tftp", 69),
    ("gopher", 70), ("finger", 79), ("http", 80), ("www", 80), ("kerberos", 88), ("pop3", 110),
    ("sunrpc", 111), ("auth", 113), ("nntp", 119), ("ntp", 123), ("imap", 143), ("snmp", 161),
    ("ldap", 389), ("https", 443), ("submission", 587), ("imaps", 993), ("pop3s", 995),
];

/// RFC 1035 section 3.4.2.
pub(super) fn read_ports(tokens: &[Token]) -> Result<Vec<u8>, Invalid> {
    let port = |token: &Token| {
        let port = scalar::named(SERVICES, token.text).or_else(|| decimal(token.text));
        let port = port.and_then(|port| u16::try_from(port).ok());
        port.ok_or_else(|| invalid!("must be port numbers, or names such as smtp, not {token}"))
    };
    tokens.iter().map(port).collect::<Result<Vec<_>, _>>().map(bitmap)
}

pub(super) fn show_ports(bits: &[u8], out: &mut String) -> Option<()> {
    set_bits(bits, 8192)?.for_each(|port| put(out, format_args!("{port} ")));
    Some(())
}

/// RFC 2535 section 5.2.
pub(super) fn read_low_types(tokens: &[Token]) -> Result<Vec<u8>, Invalid> {
    let number = |token: &Token| match scalar::record_type(token.text) {
        Some(RecordType(number @ 1..128)) => Ok(number),
        _ => Err(invalid!("must be record types from 1 to 127, not {token}")),
    };
    tokens.iter().map(number).collect::<Result<Vec<_>, _>>().map(bitmap)
}

pub(super) fn show_low_types(bits: &[u8], out: &mut String) -> Option<()> {
    set_bits(bits, 16)?.try_for_each(|number| {
        (number > 0).then(|| put(out, format_args!("{} ", RecordType(number))))
    })
}

fn without_dots(text: &[u8]) -> Vec<u8> {
    text.iter().copied().filter(|&byte| byte != b'.').collect()
}

fn dotted_hex(text: &[u8]) -> Option<Vec<u8>> {
    HEXLOWER_PERMISSIVE.decode(&without_dots(text)).ok().filter(|bytes| !bytes.is_empty())
}

/// RFC 1706 section 7.
pub(super) fn read_nsap(text: &[u8]) -> Option<Vec<u8>> {
    dotted_hex(text.strip_prefix(b"0x").or(text.strip_prefix(b"0X"))?)
}

fn is_e164(digits: &[u8]) -> bool {
    !digits.is_empty() && digits.iter().all(u8::is_ascii_digit)
}

/// Format 0 is an NSAP, and format 1 a telephone number.
pub(super) fn read_atm_address(text: &[u8]) -> Option<Vec<u8>> {
    match text.strip_prefix(b"+").map(without_dots) {
        Some(digits) => is_e164(&digits).then(|| [vec![1], digits].concat()),
        None => Some([vec![0], dotted_hex(text)?].concat()),
    }
}

pub(super) fn show_atm_address(value: &[u8], out: &mut String) -> Option<()> {
    match value {
        [0, nsap @ ..] => HEXLOWER.encode_append(filled(nsap)?, out),
        [1, digits @ ..] if is_e164(digits) => put(out, format_args!("+{}", digits.escape_ascii())),
        _ => return None,
    }
    Some(())
}

/// The bits of an address that follow a prefix of less than 128 (RFC 2874 section 3.1.1).
pub(super) fn address_suffix(prefix: u8, address: Ipv6Addr) -> Vec<u8> {
    (address.to_bits() & u128::MAX >> prefix).to_be_bytes()[usize::from(prefix / 8)..].into()
}

pub(super) fn show_address_suffix(prefix: u8, rest: &mut Bytes, out: &mut String) -> Option<()> {
    let suffix = rest.take(16 - usize::from(prefix / 8))?;
    let address = Ipv6Addr::from_bits(suffix.iter().fold(0, |sum, &b| sum << 8 | u128::from(b)));
    (address_suffix(prefix, address) == suffix).then(|| put(out, address))
}
