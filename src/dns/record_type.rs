//! Record types and their mnemonics.

use crate::invalid::{ErrorKind, Invalid};
use std::fmt;
use std::str::FromStr;

/// A record type. Text forms are the usual mnemonics, in any letter case, and `TYPE123`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct RecordType(pub u16);

macro_rules! record_types {
    ($($mnemonic:ident $($text:literal)? = $number:literal),* $(,)?) => {
        #[allow(missing_docs, reason = "the mnemonic is the documentation")]
        impl RecordType {
            $(pub const $mnemonic: Self = Self($number);)*
        }

        const MNEMONICS: &[(&str, RecordType)] =
            &[$(([$($text,)? stringify!($mnemonic)][0], RecordType::$mnemonic)),*];
    };
}

// Searched in order, so the usual ones come first.
record_types! {
    A = 1, AAAA = 28, CNAME = 5, TXT = 16, PTR = 12, NS = 2, MX = 15, SRV = 33, SOA = 6,

    MD = 3, MF = 4, MB = 7, MG = 8, MR = 9, NULL = 10, WKS = 11, HINFO = 13, MINFO = 14, RP = 17,
    AFSDB = 18, X25 = 19, ISDN = 20, RT = 21, NSAP = 22, NSAP_PTR "NSAP-PTR" = 23, SIG = 24,
    KEY = 25, PX = 26, GPOS = 27, LOC = 29, NXT = 30, EID = 31, NIMLOC = 32, ATMA = 34, NAPTR = 35,
    KX = 36, CERT = 37, A6 = 38, DNAME = 39, SINK = 40, OPT = 41, APL = 42, DS = 43, SSHFP = 44,
    IPSECKEY = 45, RRSIG = 46, NSEC = 47, DNSKEY = 48, DHCID = 49, NSEC3 = 50, NSEC3PARAM = 51,
    TLSA = 52, SMIMEA = 53, DELEGPARAM = 54, HIP = 55, NINFO = 56, RKEY = 57, TALINK = 58, CDS = 59,
    CDNSKEY = 60, OPENPGPKEY = 61, CSYNC = 62, ZONEMD = 63, SVCB = 64, HTTPS = 65, DSYNC = 66,
    HHIT = 67, BRID = 68, UNECE = 69, ISO = 70, SPF = 99, UINFO = 100, UID = 101, GID = 102,
    UNSPEC = 103, NID = 104, L32 = 105, L64 = 106, LP = 107, EUI48 = 108, EUI64 = 109, NXNAME = 128,
    TKEY = 249, TSIG = 250, IXFR = 251, AXFR = 252, MAILB = 253, MAILA = 254, ANY = 255, URI = 256,
    CAA = 257, AVC = 258, DOA = 259, AMTRELAY = 260, RESINFO = 261, WALLET = 262, CLA = 263,
    IPN = 264, TA = 32768, DLV = 32769, DELEG = 61440,

    // Private use, with PowerDNS's number.
    ALIAS = 65401,
}

impl RecordType {
    /// Reads a mnemonic or `TYPE123`.
    #[doc(hidden)]
    pub fn from_text(text: &[u8]) -> Option<Self> {
        let known = MNEMONICS.iter().find(|(name, _)| name.as_bytes().eq_ignore_ascii_case(text));
        if let Some(&(_, rtype)) = known {
            return Some(rtype);
        }
        let (prefix, digits) = text.split_at_checked(4)?;
        if !prefix.eq_ignore_ascii_case(b"TYPE") || !digits.iter().all(u8::is_ascii_digit) {
            return None;
        }
        str::from_utf8(digits).ok()?.parse().ok().map(Self)
    }

    /// A, AAAA, CNAME and ALIAS: the types that say where a name leads, and are decided together.
    #[doc(hidden)]
    pub fn is_address(self) -> bool {
        matches!(self, Self::A | Self::AAAA | Self::CNAME | Self::ALIAS)
    }

    /// Whether a name holds at most one record of this type.
    #[doc(hidden)]
    pub fn is_singleton(self) -> bool {
        matches!(self, Self::CNAME | Self::SOA | Self::DNAME | Self::ALIAS)
    }

    /// For the types whose data holds names at a fixed place: how many bytes come before them,
    /// and how many names follow.
    #[inline]
    #[doc(hidden)]
    pub fn names_in_data(self) -> Option<(usize, usize)> {
        match self {
            Self::NS | Self::CNAME | Self::DNAME | Self::PTR | Self::ALIAS => Some((0, 1)),
            Self::SOA | Self::MINFO | Self::RP => Some((0, 2)),
            Self::MX | Self::AFSDB | Self::RT | Self::KX => Some((2, 1)),
            Self::SRV => Some((6, 1)),
            Self::MD | Self::MF | Self::MB | Self::MG | Self::MR | Self::NXT => Some((0, 1)),
            Self::PX => Some((2, 2)),
            Self::SIG => Some((18, 1)),
            _ => None,
        }
    }

    /// Whether those names may be sent compressed (RFC 3597 section 4).
    #[inline]
    #[doc(hidden)]
    pub fn is_compressible(self) -> bool {
        matches!(self, Self::NS | Self::CNAME | Self::PTR | Self::SOA | Self::MINFO | Self::MX)
    }

    /// Whether the type exists only in messages, never in zones (RFC 6895 section 3.1).
    #[doc(hidden)]
    pub fn is_meta(self) -> bool {
        matches!(self.0, 0 | 41 | 128..=255)
    }

    /// RRSIG, NSEC and NSEC3, which follow from a zone's other records.
    #[doc(hidden)]
    pub fn is_made_by_signer(self) -> bool {
        matches!(self, Self::RRSIG | Self::NSEC | Self::NSEC3)
    }

    /// Whether the type may stand beside a CNAME (RFC 4035 section 2.5).
    #[doc(hidden)]
    pub fn may_accompany_cname(self) -> bool {
        matches!(self, Self::RRSIG | Self::NSEC)
    }

    /// Whether one is a CNAME that the other may not share a name with.
    #[doc(hidden)]
    pub fn excludes(self, other: Self) -> bool {
        let is_rival = |it: Self| it != Self::CNAME && !it.may_accompany_cname();
        self == Self::CNAME && is_rival(other) || other == Self::CNAME && is_rival(self)
    }
}

impl FromStr for RecordType {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        Self::from_text(text.as_bytes()).ok_or_else(|| {
            invalid!("{text:?} is not a record type; use one such as A, AAAA, TXT or TYPE65280")
                .of(ErrorKind::RecordType)
        })
    }
}

impl TryFrom<String> for RecordType {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        text.parse()
    }
}

impl fmt::Display for RecordType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match MNEMONICS.iter().find(|(_, rtype)| rtype == self) {
            Some((name, _)) => f.write_str(name),
            None => write!(f, "TYPE{}", self.0),
        }
    }
}

impl fmt::Debug for RecordType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
