//! An upstream as the settings name it.

use std::fmt;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;

use ipnet::IpNet;
use serde::Deserialize;

use crate::dns::name::{self, Name};
use crate::invalid::Invalid;
use crate::text::values::{deserialize_from_text, parse_network, parse_server};

/// `[ZONE=|NETWORK=]SERVER`: a name server to forward to, or `system` for those in `resolv.conf`.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Upstream {
    pub scope: Scope,
    /// `None` stands for the system's.
    pub endpoint: Option<Endpoint>,
}

/// The names that an upstream is asked about.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Scope {
    Zone(Name),
    /// Its reverse names.
    Network(IpNet),
}

/// Where and how a server is asked.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Endpoint {
    pub address: SocketAddr,
    pub protocol: Protocol,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Protocol {
    /// And TCP where that does not do.
    Udp,
    Tcp,
    /// With the name that its certificate must have.
    #[cfg(feature = "tls")]
    Tls(rustls::pki_types::ServerName<'static>),
}

impl Upstream {
    /// One that is asked about all names that have no other.
    pub fn general(endpoint: Option<Endpoint>) -> Self {
        Self { scope: Scope::Zone(Name::root()), endpoint }
    }
}

impl Scope {
    pub fn is_general(&self) -> bool {
        matches!(self, Self::Zone(zone) if zone.wire() == [0])
    }

    /// The zones that hold just its names. Reverse zones start at octets or nibbles, so a /12 takes
    /// sixteen.
    pub fn zones(&self) -> Vec<Name> {
        let network = match self {
            Self::Zone(zone) => return vec![zone.clone()],
            Self::Network(network) => network,
        };
        let step = if network.addr().is_ipv4() { 8 } else { 4 };
        let prefix = network.prefix_len().next_multiple_of(step);
        let dropped = usize::from((network.max_prefix_len() - prefix) / step);
        let zone_of = |subnet: IpNet| {
            name::lineage(name::reverse_name(subnet.addr()).wire())
                .nth(dropped)
                .map(Name::from_wire)
        };
        network.subnets(prefix).into_iter().flatten().filter_map(zone_of).collect()
    }
}

impl Endpoint {
    pub fn is_encrypted(&self) -> bool {
        !matches!(self.protocol, Protocol::Udp | Protocol::Tcp)
    }
}

impl From<SocketAddr> for Endpoint {
    fn from(address: SocketAddr) -> Self {
        Self { address, protocol: Protocol::Udp }
    }
}

impl FromStr for Upstream {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (scope, server) = text.split_once('=').unwrap_or((".", text));
        let server = Some(server.trim()).filter(|it| !it.eq_ignore_ascii_case("system"));
        Ok(Self { scope: scope.trim().parse()?, endpoint: server.map(str::parse).transpose()? })
    }
}

deserialize_from_text!(Upstream);

impl FromStr for Scope {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        // A zone may have a slash too (RFC 2317), but has letters.
        let is_numeric = text.chars().all(|c| c.is_ascii_digit() || "./".contains(c));
        if text.contains(':') || is_numeric && text != "." {
            return parse_network(text).map(Self::Network);
        }
        let zone = text.trim_start_matches("*.").parse().map(Self::Zone);
        zone.map_err(|why| invalid!("the zone {text:?} is not a domain name: {why}"))
    }
}

impl FromStr for Endpoint {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (scheme, rest) = text.split_once("://").unwrap_or(("udp", text));
        let plain = |protocol| match rest.split_once('#') {
            Some((host, port)) if port.parse::<u16>().is_ok() => {
                Err(invalid!("{text:?} has its port after a '#'; write it as {host}:{port}"))
            }
            _ => Ok(Self {
                address: address(rest, 53).map_err(|why| invalid!("{why}, or system"))?,
                protocol,
            }),
        };
        match scheme.to_ascii_lowercase().as_str() {
            "udp" => plain(Protocol::Udp),
            "tcp" => plain(Protocol::Tcp),
            #[cfg(feature = "tls")]
            "tls" => {
                let (host, name) = rest.split_once('#').unzip();
                let form =
                    |_| format!("{text:?} has no address; write it as tls://192.0.2.53#NAME");
                let address = address(host.unwrap_or(rest), 853).map_err(form)?;
                let name = name.map_or(Ok(address.ip().into()), |name| name.to_owned().try_into());
                let name = name.map_err(|_| format!("{text:?} has no host name after its '#'"))?;
                Ok(Self { address, protocol: Protocol::Tls(name) })
            }
            #[cfg(not(feature = "tls"))]
            "tls" => Err(invalid!("{text:?} needs a build with the feature tls")),
            _ => Err(invalid!("{text:?} has an unknown scheme; use tcp://, tls://, or none")),
        }
    }
}

fn address(text: &str, default_port: u16) -> Result<SocketAddr, Invalid> {
    let bracketed = text.strip_prefix('[').and_then(|rest| rest.split_once(']'));
    let (host, port) = match bracketed {
        Some((host, "")) => (host, Some(default_port)),
        Some((host, rest)) => (host, rest.strip_prefix(':').and_then(|port| port.parse().ok())),
        None => (text, Some(default_port)),
    };
    match (port.and_then(|port| scoped_address(host, port)), host.split_once('%')) {
        (Some(address), _) => Ok(address),
        (None, Some((ip, interface))) if port.is_some() && ip.parse::<IpAddr>().is_ok() => {
            Err(invalid!(
                "{text:?} names the interface {interface:?}, which is not there; name one that is"
            ))
        }
        (None, _) => parse_server(text, default_port),
    }
}

/// A router's address is often link-local, as in `fe80::1%wlan0`, and only libc reads that form.
pub fn scoped_address(text: &str, port: u16) -> Option<SocketAddr> {
    match (text.split('%').next()?.parse().ok()?, text.contains('%')) {
        (IpAddr::V4(_), true) => None,
        _ => (text, port).to_socket_addrs().ok()?.next(),
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Zone(zone) => f.write_str(&zone.host()),
            Self::Network(network) => network.fmt(f),
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.protocol {
            Protocol::Udp => self.address.fmt(f),
            Protocol::Tcp => write!(f, "tcp://{}", self.address),
            #[cfg(feature = "tls")]
            Protocol::Tls(name) => write!(f, "tls://{}#{}", self.address, name.to_str()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> String {
        text.parse().map_or_else(String::from, |Upstream { scope, endpoint }| {
            let zones = Vec::from_iter(scope.zones().iter().map(Name::host));
            let endpoint = endpoint.map_or("system".into(), |it| it.to_string());
            format!("{} zones from {} at {endpoint}", zones.len(), zones[0])
        })
    }

    #[test]
    fn each_form_is_read_or_told_its_fix() {
        for (text, result) in [
            (" System ", "1 zones from . at system"),
            ("*.Corp. = [::1]", "1 zones from corp at [::1]:53"),
            ("TCP://10.0.0.1:54", "1 zones from . at tcp://10.0.0.1:54"),
            #[cfg(feature = "tls")]
            ("corp=tls://10.0.0.1#dns.corp", "from corp at tls://10.0.0.1:853#dns.corp"),
            #[cfg(feature = "tls")]
            ("tls://dns.corp", "write it as tls://192.0.2.53#NAME"),
            #[cfg(target_os = "linux")]
            ("[fe80::53%lo]:54", "at [fe80::53%1]:54"),
            ("fe80::53%nowhere9", "\"nowhere9\", which is not there"),
            ("10.1.2.3/8=system", "1 zones from 10.in-addr.arpa at"),
            ("172.16.0.0/12=system", "16 zones from 16.172.in-addr.arpa at"),
            ("10.0.0.128/25=system", "128 zones from 128.0.0.10.in-addr.arpa at"),
            ("fc00::/7=system", "2 zones from c.f.ip6.arpa at"),
            ("0/25.2.0.192.in-addr.arpa=system", "1 zones from 0/25.2.0.192.in-addr.arpa at"),
            ("10.0.0.0/33=system", "\"10.0.0.0/33\" is not a network"),
            ("10.0.0.1#5353", "write it as 10.0.0.1:5353"),
            ("https://10.0.0.1", "use tcp://, tls://, or none"),
        ] {
            assert!(read(text).contains(result), "{text}: {}", read(text));
        }
    }
}
