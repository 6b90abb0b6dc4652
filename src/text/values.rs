//! Values that are written the same way as flags and in the config.
#![cfg_attr(not(feature = "updates"), allow(dead_code, reason = "only configs name networks"))]

use crate::invalid::Invalid;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::str::FromStr;

use ipnet::IpNet;
use serde::Deserialize;

/// `IP:PORT`, `:PORT` for every IPv4 address, `localhost:PORT`, or an IP alone for `PORT`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Address<const PORT: u16>(pub SocketAddr);

impl<const PORT: u16> FromStr for Address<PORT> {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        parse_server(text, PORT).map(Self)
    }
}

/// Reads an [`Address`].
pub fn parse_server(text: &str, default_port: u16) -> Result<SocketAddr, Invalid> {
    let text = text.trim();
    let with_port = |host: &str, ip: Ipv4Addr| {
        Some(SocketAddr::from((ip, text.strip_prefix(host)?.strip_prefix(':')?.parse().ok()?)))
    };
    let address = (text.parse().ok())
        .or_else(|| text.parse().ok().map(|ip: IpAddr| (ip, default_port).into()))
        .or_else(|| with_port("", Ipv4Addr::UNSPECIFIED))
        .or_else(|| with_port("localhost", Ipv4Addr::LOCALHOST));
    let example = format!("127.0.0.1:{default_port} or [::1]:{default_port}");
    address.ok_or_else(|| invalid!("{text:?} is not an address; write it as {example}"))
}

impl<const PORT: u16> TryFrom<String> for Address<PORT> {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        text.parse()
    }
}

/// A network, or one address.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Network(pub IpNet);

impl FromStr for Network {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        parse_network(text).map(Self)
    }
}

/// Reads a [`Network`].
pub fn parse_network(text: &str) -> Result<IpNet, Invalid> {
    let text = text.trim();
    let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    let hint = "write it as 10.0.0.0/8 or fd00::/8";
    network.map(|net| net.trunc()).map_err(|_| invalid!("{text:?} is not a network; {hint}"))
}

/// Lets serde read types through their `FromStr`, with `try_from = "String"`.
#[doc(hidden)]
#[macro_export]
macro_rules! deserialize_from_text {
    ($($value:ty),*) => {$(
        impl TryFrom<String> for $value {
            type Error = $crate::Invalid;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }
    )*};
}

deserialize_from_text!(Network);
pub(crate) use deserialize_from_text;
