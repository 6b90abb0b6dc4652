//! The fields of each record type. Reading, checking and showing all follow this one table.

use super::parameters::{self, Keys};
use super::scalar::Mnemonics;
use crate::dns::record_type::RecordType;
use crate::invalid::Invalid;

/// How a field is written and stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Field {
    U8,
    U16,
    U32,
    /// Seconds, with or without units.
    Period,
    /// `YYYYMMDDHHMMSS`.
    Time,
    /// A byte, which these words may stand for.
    NamedU8(Mnemonics),
    NamedU16(Mnemonics),
    /// A number, or words joined by `|`.
    KeyFlags,
    /// A DSYNC's scheme, which is shown as its word.
    Scheme,
    /// 64 bits, as one number or as two joined by a dot.
    NodeNumber,
    Type,
    Name,
    Ipv4,
    Ipv6,
    /// So many bytes in hex, joined by dashes.
    Eui(usize),
    /// Up to 255 bytes behind their length.
    Text,
    /// A [`Self::Text`] of letters and digits, without quotes.
    Tag,
    /// Hex behind its length; `-` if empty.
    Salt,
    /// Base 32 behind its length.
    Hash,
    /// 64 bits as four groups of hex digits.
    Locator,
    /// One of several fields, by the data before it.
    Choice(Choose),
    /// Nothing, written as a dot.
    Dot,
    /// Nothing, and not written.
    Absent,
    /// An AMTRELAY's flag and type, which are two words and one byte.
    RelayType,
    /// A HIP's algorithm, tag and key, which are stored behind their lengths.
    HostIdentity,
    /// The part of an IPv6 address behind so many bits.
    AddressSuffix(u8),
    // Each of these takes all that is left.
    Texts,
    OptionalText,
    Names,
    LongText,
    Hex,
    Base64,
    OptionalBase64,
    /// `-` if empty.
    Base64OrDash,
    Types,
    Location,
    Prefixes,
    Parameters(Keys),
    /// A bitmap of the types below 128.
    LowTypes,
    Ports,
    Nsap,
    AtmAddress,
}

/// The fields whose form an earlier field gives.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Choose {
    /// Of an IPSECKEY (RFC 4025 section 2.3).
    Gateway,
    /// Of an AMTRELAY (RFC 8777 section 4.2).
    Relay,
    /// Of an A6 (RFC 2874 section 3.1).
    Suffix,
    Prefix,
}

/// Each field, behind what messages call it.
pub type Layout = &'static [(&'static str, Field)];

/// The layout of a type that has a text form besides `\#`.
#[rustfmt::skip]
pub fn of(rtype: RecordType) -> Option<Layout> {
    use Field::*;
    use RecordType as T;
    Some(match rtype {
        T::A => &[("address", Ipv4)],
        T::AAAA => &[("address", Ipv6)],
        T::NS | T::CNAME | T::DNAME | T::PTR | T::ALIAS => &[("target", Name)],
        T::SOA => &[
            ("server", Name), ("mailbox", Name), ("serial", U32),
            ("refresh", Period), ("retry", Period), ("expire", Period), ("minimum", Period),
        ],
        T::MX | T::RT | T::KX | T::LP => &[("preference", U16), ("host", Name)],
        T::AFSDB => &[("subtype", U16), ("host", Name)],
        T::TXT | T::SPF | T::NINFO | T::AVC | T::RESINFO | T::WALLET | T::CLA => &[("text", Texts)],
        T::HINFO => &[("cpu", Text), ("os", Text)],
        T::MINFO => &[("mailbox", Name), ("error-mailbox", Name)],
        T::RP => &[("mailbox", Name), ("text-name", Name)],
        T::SRV => &[("priority", U16), ("weight", U16), ("port", U16), ("target", Name)],
        T::NAPTR => &[
            ("order", U16), ("preference", U16),
            ("flags", Text), ("service", Text), ("regexp", Text), ("replacement", Name),
        ],
        T::CAA => &[("flags", U8), ("tag", Tag), ("value", LongText)],
        T::URI => &[("priority", U16), ("weight", U16), ("target", LongText)],
        T::SVCB | T::HTTPS => &[
            ("priority", U16), ("target", Name), ("parameters", Parameters(parameters::SERVICE)),
        ],
        T::DELEG | T::DELEGPARAM => &[("parameters", Parameters(parameters::DELEGATION))],
        T::SSHFP => &[("algorithm", U8), ("digest-type", U8), ("fingerprint", Hex)],
        T::TLSA | T::SMIMEA => {
            &[("usage", U8), ("selector", U8), ("matching-type", U8), ("data", Hex)]
        }
        T::DS | T::CDS | T::TA | T::DLV => &[
            ("key-tag", U16), ("algorithm", ALGORITHM), ("digest-type", DIGEST_TYPE),
            ("digest", Hex),
        ],
        T::DNSKEY | T::CDNSKEY | T::RKEY => &[
            ("flags", KeyFlags), ("protocol", KEY_PROTOCOL), ("algorithm", ALGORITHM),
            ("key", Base64),
        ],
        T::KEY => &[
            ("flags", KeyFlags), ("protocol", KEY_PROTOCOL), ("algorithm", ALGORITHM),
            ("key", OptionalBase64),
        ],
        T::RRSIG | T::SIG => &[
            ("type", Type), ("algorithm", ALGORITHM), ("labels", U8), ("ttl", U32),
            ("expiration", Time), ("inception", Time), ("key-tag", U16), ("signer", Name),
            ("signature", Base64),
        ],
        T::NSEC => &[("next-name", Name), ("types", Types)],
        T::NSEC3 => &[
            ("algorithm", NSEC3_HASH), ("flags", U8), ("iterations", U16), ("salt", Salt),
            ("next-hash", Hash), ("types", Types),
        ],
        T::NSEC3PARAM => {
            &[("algorithm", NSEC3_HASH), ("flags", U8), ("iterations", U16), ("salt", Salt)]
        }
        T::CERT => &[
            ("type", CERT_TYPE), ("key-tag", U16), ("algorithm", ALGORITHM),
            ("certificate", Base64),
        ],
        T::IPSECKEY => &[
            ("precedence", U8), ("gateway-type", U8), ("algorithm", U8),
            ("gateway", Choice(Choose::Gateway)), ("key", OptionalBase64),
        ],
        T::DHCID | T::OPENPGPKEY | T::HHIT | T::BRID => &[("data", Base64)],
        T::CSYNC => &[("serial", U32), ("flags", U16), ("types", Types)],
        T::ZONEMD => &[("serial", U32), ("scheme", U8), ("algorithm", U8), ("digest", Hex)],
        T::EUI48 => &[("address", Eui(6))],
        T::EUI64 => &[("address", Eui(8))],
        T::LOC => &[("location", Location)],
        T::APL => &[("prefixes", Prefixes)],
        T::DSYNC => &[("type", Type), ("scheme", Scheme), ("port", U16), ("target", Name)],
        T::HIP => &[("identity", HostIdentity), ("servers", Names)],
        T::NID | T::L64 => &[("preference", U16), ("value", Locator)],
        T::L32 => &[("preference", U16), ("value", Ipv4)],
        T::AMTRELAY => {
            &[("precedence", U8), ("flag-and-type", RelayType), ("relay", Choice(Choose::Relay))]
        }
        T::DOA => &[
            ("enterprise", U32), ("type", U32), ("location", U8), ("media-type", Text),
            ("data", Base64OrDash),
        ],
        T::IPN => &[("node", NodeNumber)],
        T::TALINK => &[("previous", Name), ("next", Name)],
        T::SINK => &[("meaning", U8), ("coding", U8), ("subcoding", U8), ("data", OptionalBase64)],
        T::MD | T::MF | T::MB | T::MG | T::MR | T::NSAP_PTR => &[("target", Name)],
        T::WKS => &[("address", Ipv4), ("protocol", IP_PROTOCOL), ("services", Ports)],
        T::X25 => &[("address", Text)],
        T::ISDN => &[("address", Text), ("subaddress", OptionalText)],
        T::NSAP => &[("address", Nsap)],
        T::ATMA => &[("address", AtmAddress)],
        T::PX => &[("preference", U16), ("rfc822", Name), ("x400", Name)],
        T::GPOS => &[("longitude", Text), ("latitude", Text), ("altitude", Text)],
        T::NXT => &[("next-name", Name), ("types", LowTypes)],
        T::EID | T::NIMLOC => &[("data", Hex)],
        T::A6 => &[
            ("prefix-length", U8), ("suffix", Choice(Choose::Suffix)),
            ("prefix-name", Choice(Choose::Prefix)),
        ],
        _ => return None,
    })
}

#[rustfmt::skip]
const ALGORITHM: Field = Field::NamedU8(&[
    ("RSAMD5", 1), ("DH", 2), ("DSA", 3), ("RSASHA1", 5), ("NSEC3DSA", 6), ("NSEC3RSASHA1", 7),
    ("RSASHA256", 8), ("RSASHA512", 10), ("ECCGOST", 12), ("ECDSAP256SHA256", 13),
    ("ECDSAP384SHA384", 14), ("ED25519", 15), ("ED448", 16), ("INDIRECT", 252),
    ("PRIVATEDNS", 253), ("PRIVATEOID", 254),
]);
#[rustfmt::skip]
const DIGEST_TYPE: Field = Field::NamedU8(&[
    ("SHA-1", 1), ("SHA1", 1), ("SHA-256", 2), ("SHA256", 2), ("GOST", 3), ("SHA-384", 4),
    ("SHA384", 4),
]);
#[rustfmt::skip]
const CERT_TYPE: Field = Field::NamedU16(&[
    ("PKIX", 1), ("SPKI", 2), ("PGP", 3), ("IPKIX", 4), ("ISPKI", 5), ("IPGP", 6), ("ACPKIX", 7),
    ("IACPKIX", 8), ("URI", 253), ("OID", 254),
]);
#[rustfmt::skip]
const KEY_PROTOCOL: Field = Field::NamedU8(&[
    ("NONE", 0), ("TLS", 1), ("EMAIL", 2), ("DNSSEC", 3), ("IPSEC", 4), ("ALL", 255),
]);
const IP_PROTOCOL: Field = Field::NamedU8(&[("TCP", 6), ("UDP", 17)]);
const NSEC3_HASH: Field = Field::NamedU8(&[("SHA-1", 1)]);
pub const SCHEMES: Mnemonics = &[("NOTIFY", 1)];

impl Choose {
    /// The field that follows in data that starts with `value`.
    pub fn field(self, value: &[u8]) -> Result<Field, Invalid> {
        let gateway = |kind: u8| {
            let forms = [Field::Dot, Field::Ipv4, Field::Ipv6, Field::Name];
            forms.get(usize::from(kind)).copied().ok_or_else(|| "needs a type from 0 to 3".into())
        };
        match (self, value) {
            (Self::Gateway, [_, kind, ..]) => gateway(*kind),
            (Self::Relay, [_, kind, ..]) => gateway(kind & 0x7f),
            (Self::Suffix, [128, ..]) | (Self::Prefix, [0, ..]) => Ok(Field::Absent),
            (Self::Suffix, [length @ ..128, ..]) => Ok(Field::AddressSuffix(*length)),
            (Self::Prefix, _) => Ok(Field::Name),
            _ => Err("needs a prefix-length from 0 to 128".into()),
        }
    }
}

/// Checks that a digest is as long as its algorithm makes it; clients drop a whole reply otherwise.
pub fn check_digest(rtype: RecordType, value: &[u8]) -> Result<(), Invalid> {
    use RecordType as T;
    let (digest, wanted) = match (rtype, value) {
        (T::DS | T::CDS, [_, _, _, 1, digest @ ..]) | (T::SSHFP, [_, 1, digest @ ..]) => {
            (digest, 20)
        }
        (T::DS | T::CDS, [_, _, _, 2, digest @ ..]) | (T::SSHFP, [_, 2, digest @ ..]) => {
            (digest, 32)
        }
        (T::DS | T::CDS, [_, _, _, 4, digest @ ..]) => (digest, 48),
        (T::ZONEMD, [_, _, _, _, _, 1, digest @ ..]) => (digest, 48),
        (T::ZONEMD, [_, _, _, _, _, 2, digest @ ..]) => (digest, 64),
        _ => return Ok(()),
    };
    if digest.len() == wanted {
        return Ok(());
    }
    let (found, wanted) = (digest.len() * 2, wanted * 2);
    Err(invalid!("the {rtype} digest has {found} hex digits, but its type needs {wanted}"))
}
