//! DNS messages (RFC 1035 section 4): reading queries and writing replies without allocating, and
//! reading whole messages where that does not matter.

mod message;
mod options;
mod query;
mod writer;

use std::fmt;

pub use self::message::{Message, WireRecord};
pub use self::options::{add_option, option};
pub use self::query::{Edns, Malformed, Query, query_packet, remove_edns, set_dnssec_ok};
pub use self::writer::{Full, Mark, MessageWriter, Section};
use crate::dns::record_type::RecordType;

/// The length of the header.
pub const HEADER: usize = 12;
/// The largest message.
pub const MAX_MESSAGE: usize = 65_535;
/// The largest UDP reply without EDNS.
pub const PLAIN_UDP_SIZE: usize = 512;
/// The largest UDP reply with EDNS: it crosses any IPv6 path unfragmented.
pub const EDNS_UDP_SIZE: usize = 1232;

/// The length of an OPT record without options.
const OPT_LENGTH: usize = 11;
const NSID_OPTION: u16 = 3;
const EXTENDED_ERROR_OPTION: u16 = 15;

/// Bits of the header's second word.
#[allow(missing_docs, reason = "named as in RFC 1035 section 4.1.1")]
pub mod flag {
    pub const QR: u16 = 0x8000;
    pub const OPCODE: u16 = 0x7800;
    pub const AA: u16 = 0x0400;
    pub const TC: u16 = 0x0200;
    pub const RD: u16 = 0x0100;
    pub const RA: u16 = 0x0080;
    pub const CD: u16 = 0x0010;
    pub const RCODE: u16 = 0x000f;
}

/// Operation codes.
#[allow(missing_docs, reason = "named as in the RFCs")]
pub mod opcode {
    pub const QUERY: u8 = 0;
    pub const NOTIFY: u8 = 4;
    pub const UPDATE: u8 = 5;

    /// The one in a header's flags.
    pub fn of(flags: u16) -> u8 {
        ((flags & super::flag::OPCODE) >> 11) as u8
    }
}

/// Classes.
#[allow(missing_docs, reason = "named as in the RFCs")]
pub mod class {
    pub const IN: u16 = 1;
    pub const CH: u16 = 3;
    pub const NONE: u16 = 254;
    pub const ANY: u16 = 255;
}

/// A response code. It shows as its mnemonic.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Rcode(#[doc(hidden)] pub u16);

#[allow(missing_docs, reason = "the mnemonic is the documentation")]
impl Rcode {
    pub const NOERROR: Self = Self(0);
    pub const FORMERR: Self = Self(1);
    pub const SERVFAIL: Self = Self(2);
    pub const NXDOMAIN: Self = Self(3);
    pub const NOTIMP: Self = Self(4);
    pub const REFUSED: Self = Self(5);
    pub const YXDOMAIN: Self = Self(6);
    pub const YXRRSET: Self = Self(7);
    pub const NXRRSET: Self = Self(8);
    pub const NOTAUTH: Self = Self(9);
    pub const NOTZONE: Self = Self(10);
    pub const BADVERS: Self = Self(16);
    pub const BADCOOKIE: Self = Self(23);
}

impl fmt::Display for Rcode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const NAMES: [&str; 11] = [
            "NOERROR", "FORMERR", "SERVFAIL", "NXDOMAIN", "NOTIMP", "REFUSED", "YXDOMAIN",
            "YXRRSET", "NXRRSET", "NOTAUTH", "NOTZONE",
        ];
        match NAMES.get(usize::from(self.0)) {
            Some(name) => f.write_str(name),
            None if *self == Self::BADVERS => f.write_str("BADVERS"),
            None if *self == Self::BADCOOKIE => f.write_str("BADCOOKIE"),
            None => write!(f, "RCODE{}", self.0),
        }
    }
}

impl fmt::Debug for Rcode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// An extended DNS error (RFC 8914): its code, and a text for people.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ExtendedError(pub u16, pub &'static str);

#[allow(missing_docs, reason = "named as in RFC 8914 section 4")]
impl ExtendedError {
    pub const OTHER: u16 = 0;
    pub const STALE_ANSWER: u16 = 3;
    pub const NOT_READY: u16 = 14;
    pub const PROHIBITED: u16 = 18;
    pub const NOT_AUTHORITATIVE: u16 = 20;
    pub const NOT_SUPPORTED: u16 = 21;
    pub const NO_REACHABLE_AUTHORITY: u16 = 22;
    pub const INVALID_QUERY_TYPE: u16 = 30;

    /// Goes with SERVFAIL until every source has loaded once.
    pub const LOADING: Self = Self(Self::NOT_READY, "sources are still loading");
}

/// The bytes after their length, as TCP and QUIC frame a message.
pub fn with_length(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u16).to_be_bytes(), bytes].concat()
}

/// The response code in a reply's header, and the type in its question, or 0 if it has none.
pub fn code_and_type(reply: &[u8]) -> Option<(Rcode, RecordType)> {
    let name = Query::name_in(reply).filter(|_| u16_at(reply, 4) == Some(1));
    let rtype = name.and_then(|name| u16_at(reply, HEADER + name.len()));
    Some((Rcode(u16_at(reply, 2)? & flag::RCODE), RecordType(rtype.unwrap_or(0))))
}

fn u16_at(bytes: &[u8], at: usize) -> Option<u16> {
    bytes.get(at..)?.first_chunk().copied().map(u16::from_be_bytes)
}
