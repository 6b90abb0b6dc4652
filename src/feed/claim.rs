//! Record sets as programs and people write them.

use std::fmt;
#[cfg(feature = "files")]
use std::net::IpAddr;

use crate::authority::store::{self, Rank};
use crate::dns::name::Name;
use crate::dns::rdata::{self, MAX_TTL};
use crate::dns::record_type::RecordType;
use crate::error::Error;
use crate::invalid::{ErrorKind, Invalid};

/// Short, so that a resolver between a test and its server soon sees a change.
pub const DEFAULT_TTL: u32 = 5;

/// The records of one name and type that a source wants served.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Claim(#[doc(hidden)] pub store::Claim);

impl Claim {
    /// A claim of the best rank, with a TTL of 5 s. It is written as for
    /// [`Authority::set`](crate::Authority::set).
    pub fn new<V: fmt::Display>(
        name: &str,
        record_type: impl fmt::Display,
        values: impl IntoIterator<Item = V>,
    ) -> Result<Self, Error> {
        let name = parse_name(name)?;
        let rtype: RecordType = record_type.to_string().parse()?;
        let mut claim = Self(store::Claim::new(name, rtype, DEFAULT_TTL, Rank::Direct, Vec::new()));
        for value in values {
            let value = parse_value(rtype, &value.to_string()).map_err(|why| claim.invalid(why))?;
            claim.0.values.push(value);
        }
        if rtype.is_meta() {
            return Err(claim.invalid("this type exists only in messages"));
        } else if rtype.is_singleton() && claim.0.values.len() > 1 {
            return Err(claim.invalid("this type takes one value"));
        }
        Ok(claim)
    }

    /// Reads `NAME [TYPE] VALUE`.
    #[cfg(feature = "files")]
    #[doc(hidden)]
    pub fn from_line(line: &str) -> Result<Vec<Self>, Error> {
        let split = |text: &str| {
            text.trim()
                .split_once(char::is_whitespace)
                .map(|(a, b)| (a.to_owned(), b.trim().to_owned()))
        };
        let form = || {
            Error::Invalid(invalid!(
                "{line:?} is not a record; write NAME [TYPE] VALUE, as in '*.test 127.0.0.1'"
            ))
        };
        let (name, rest) = split(line).ok_or_else(form)?;
        match split(&rest).filter(|(first, _)| first.parse::<IpAddr>().is_err()) {
            Some((rtype, value)) => Self::from_words(&name, &[&rtype, &value]),
            None => Self::from_words(&name, &Vec::from_iter(rest.split_whitespace())),
        }
    }

    /// Reads `[TYPE] VALUE...`. Addresses need no type, and make a claim for each family.
    #[cfg(feature = "files")]
    #[doc(hidden)]
    pub fn from_words(name: &str, words: &[&str]) -> Result<Vec<Self>, Error> {
        let addresses: Result<Vec<IpAddr>, _> = words.iter().map(|word| word.parse()).collect();
        match (addresses, words) {
            (Ok(addresses), [_, ..]) => {
                let claims = store::Claim::addresses(
                    &parse_name(name)?,
                    DEFAULT_TTL,
                    Rank::Direct,
                    &addresses,
                );
                Ok(claims.into_iter().map(Self).collect())
            }
            // People leave out the quotes around a value of several words, as in `MX 10 mail`.
            (_, [rtype, values @ ..])
                if !values.is_empty() && rtype.parse::<RecordType>().is_ok() =>
            {
                let as_one = |error| Self::new(name, rtype, [values.join(" ")]).map_err(|_| error);
                Ok(vec![Self::new(name, rtype, values).or_else(as_one)?])
            }
            _ => Err(Error::Invalid(invalid!(
                "{name}: {:?} is neither addresses nor a type with its value; write 10.0.0.1, or CNAME host.example",
                words.join(" ")
            ))),
        }
    }

    /// Sets the TTL, in seconds.
    pub fn ttl(self, ttl: u32) -> Result<Self, Error> {
        if ttl > MAX_TTL {
            return Err(self.invalid(format_args!("the TTL must be at most {MAX_TTL}")));
        }
        Ok(Self(store::Claim { ttl, ..self.0 }))
    }

    /// Sets how much it counts against other claims on its name.
    #[must_use]
    pub fn rank(self, rank: Rank) -> Self {
        Self(store::Claim { rank, ..self.0 })
    }

    fn invalid(&self, why: impl fmt::Display) -> Error {
        invalid!("{} {}: {why}", self.0.name, self.0.rtype).of(ErrorKind::Value).into()
    }
}

pub fn parse_name(text: &str) -> Result<Name, Error> {
    Ok(Name::from_input(text)?)
}

/// Reads a value as people type it: names need no final dot, and TXT needs no quotes.
pub fn parse_value(rtype: RecordType, text: &str) -> Result<Vec<u8>, Invalid> {
    if rtype == RecordType::TXT && !text.starts_with('"') {
        return Ok(rdata::txt(text.as_bytes()));
    }
    rdata::parse_alone(rtype, text)
}
