//! Points a client at a server, in place of the system's resolver.

use std::io;
use std::net::{IpAddr, SocketAddr};

use super::types::Answer;
use crate::dns::record_type::RecordType;
use crate::dns::wire::Rcode;
use crate::feed::parse_name;
use crate::net::client::{Question, exchange, reachable};

/// Looks names up at one DNS server, over the network, so they meet its faults and show among its
/// queries. It keeps no cache and never tries again.
///
/// With the `reqwest` feature, `reqwest::ClientBuilder::dns_resolver` takes it.
#[derive(Debug, Clone, Copy)]
pub struct Resolver(SocketAddr);

impl Resolver {
    /// One that asks this server. [`Server::resolver`](crate::Server::resolver) makes one too.
    pub fn new(server: impl Into<SocketAddr>) -> Self {
        Self(reachable(server.into()))
    }

    /// Asks for a name's IPv4 addresses and then, unless that has failed, for its IPv6 ones. So a
    /// fault with a count of 1 fails one lookup. It needs a tokio runtime.
    ///
    /// # Errors
    ///
    /// `NotFound` if the name has no address, `TimedOut` if a reply takes more than 1.5 s, and
    /// `Other` for a code such as SERVFAIL. A failure for IPv6 alone is no error.
    pub async fn lookup_ip(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        let mut found = self.ask(name, RecordType::A).await?;
        match self.ask(name, RecordType::AAAA).await {
            Ok(more) => found.extend(more),
            Err(error) if found.is_empty() => return Err(error),
            Err(_) => {}
        }
        match found.is_empty() {
            true => Err(io::Error::new(io::ErrorKind::NotFound, format!("{name} has no address"))),
            false => Ok(found),
        }
    }

    async fn ask(&self, name: &str, rtype: RecordType) -> io::Result<Vec<IpAddr>> {
        let invalid = |why| io::Error::new(io::ErrorKind::InvalidInput, why);
        let question = Question::new(parse_name(name).map_err(invalid)?, rtype);
        let answer = Answer::from_message(&exchange(self.0, &question).await?);
        let kind = match answer.code {
            Rcode::NOERROR => return Ok(answer.addresses()),
            Rcode::NXDOMAIN => io::ErrorKind::NotFound,
            _ => io::ErrorKind::Other,
        };
        Err(io::Error::new(kind, format!("{name} gives {}", answer.code)))
    }
}

#[cfg(feature = "reqwest")]
impl reqwest::dns::Resolve for Resolver {
    fn resolve(&self, name: reqwest::dns::Name) -> reqwest::dns::Resolving {
        let this = *self;
        Box::pin(async move {
            let addresses = this.lookup_ip(name.as_str()).await?;
            // reqwest puts the URL's port in place of 0.
            Ok(Box::new(addresses.into_iter().map(|ip| SocketAddr::new(ip, 0))) as _)
        })
    }
}
