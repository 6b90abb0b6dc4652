//! Values that only flags and the config have.

use std::net::SocketAddr;
use std::str::FromStr;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::SignedDuration;
use serde::de::{DeserializeOwned, IntoDeserializer};
use serde::{Deserialize, Deserializer};
use strum::VariantNames;
use zonelet::support::{Address, Upstream};
use zonelet::{Claim, Invalid, deserialize_from_text};

/// An address to listen on, or `off`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Http(pub Option<SocketAddr>);

impl FromStr for Http {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.eq_ignore_ascii_case("off") {
            return Ok(Self(None));
        }
        let bare = text.strip_prefix("http://").unwrap_or(text).trim_end_matches('/');
        let Address::<8053>(address) = bare.parse().map_err(|why| format!("{why}, or off"))?;
        Ok(Self(Some(address)))
    }
}

/// A time such as `50us`, `5s` or `2m`, of at most a day. A bare number is seconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Time(pub Duration);

impl FromStr for Time {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let signed = text.parse().map(SignedDuration::from_secs).or_else(|_| text.parse());
        let time = signed.ok().and_then(|signed| Duration::try_from(signed).ok());
        let hint = "write it as 500ms, 30s or 2m, up to 24h";
        let time = time.filter(|time| *time <= Duration::from_hours(24));
        time.map(Self).ok_or_else(|| format!("{text:?} is not a time; {hint}").into())
    }
}

/// `NAME [TYPE] VALUE`, which is known to be readable; or blank, as after a variable's last line.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Record(pub String);

impl FromStr for Record {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if !text.trim().is_empty() {
            Claim::from_line(text).map_err(|why| why.to_string())?;
        }
        Ok(Self(text.trim().into()))
    }
}

deserialize_from_text!(Http, Record, Time, UpstreamList);

/// One of an enum's variants, such as `Ingress` or `JSON`, in any letter case.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Choice<T>(pub T);

impl<T: DeserializeOwned> Choice<T> {
    fn parse<E: serde::de::Error>(text: &str) -> Result<Self, E> {
        T::deserialize(text.to_lowercase().into_deserializer()).map(Self)
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Choice<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?)
    }
}

impl<T> clap::builder::ValueParserFactory for Choice<T>
where
    T: DeserializeOwned + VariantNames + Clone + Send + Sync + 'static,
{
    type Parser = clap::builder::ValueParser;

    fn value_parser() -> Self::Parser {
        let names = PossibleValuesParser::new(T::VARIANTS);
        names.try_map(|text| Self::parse::<serde::de::value::Error>(&text)).into()
    }
}

/// The upstreams in one value of `--forward`, with commas between them.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct UpstreamList(pub Vec<Upstream>);

impl FromStr for UpstreamList {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        text.split(',').map(str::parse).collect::<Result<_, _>>().map(Self)
    }
}

impl UpstreamList {
    /// `corp=A,B` looks like two upstreams for `corp`.
    pub fn warning(&self) -> Option<String> {
        self.0.array_windows().find_map(|[first, second]| {
            let is_doubtful = !first.scope.is_general() && second.scope.is_general();
            let (scope, address) =
                (&first.scope, second.endpoint.as_ref().filter(|_| is_doubtful)?);
            Some(format!(
                "--forward makes {address} an upstream for all other names, not for {scope}; write \
                 {scope}={address}, or put it first"
            ))
        })
    }
}
