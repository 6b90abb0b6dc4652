//! Answers the redirected queries: from zonelet, or else from the server that they were sent to.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context as _;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use socket2::Domain;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};
use tokio::time::{interval, timeout};
use zonelet::Rcode;
use zonelet::support::wire::{MAX_MESSAGE, Message, flag, query_packet, with_length};
use zonelet::support::{Name, RecordType, outermost_plain};

use super::lease::{MARK, RENEW_EVERY, marked_socket};
use super::nftables::REFUSED;
use super::redirect::{Query, Redirect};

/// Each takes 236 rules in the kernel.
const MAX_ZONES: usize = 100;
/// Each holds a descriptor. Past that, queries wait in the socket.
const MAX_QUERIES: usize = 256;
/// Leaves a slow server most of the 5 s that a client waits.
const ZONELET_PATIENCE: Duration = Duration::from_secs(1);
const UPSTREAM_PATIENCE: Duration = Duration::from_secs(10);
const TEST_PATIENCE: Duration = Duration::from_secs(2);

pub struct Relay {
    pub zonelet: SocketAddr,
    pub zones: Vec<Name>,
    /// Where what zonelet lacks is left to the node's servers.
    pub falling_through: Vec<Name>,
}

impl Relay {
    /// Calls `announce` once the zones are routed. It ends only with the reason why they are not.
    pub async fn run(&self, announce: impl FnOnce(&[Name])) -> anyhow::Result<()> {
        let zones = outermost_plain(&self.zones);
        let first = zones.first().context("it was given no zone")?;
        anyhow::ensure!(zones.len() <= MAX_ZONES, "it routes at most {MAX_ZONES} zones");
        let is_ipv6 = self.zonelet.is_ipv6();
        let main = Redirect::new(is_ipv6, &zones).context(REFUSED)?;
        let tested = timeout(TEST_PATIENCE, self.test(&main, first)).await.map_err(io::Error::from);
        tested.flatten().context("a redirected query gets lost, perhaps in its firewall")?;
        // A kernel may lack the other family.
        let other = Redirect::new(!is_ipv6, &zones).ok();
        announce(&zones);
        let all = [Some(&main), other.as_ref()].into_iter().flatten().map(|it| self.serve(it));
        futures::future::try_join_all(all).await?;
        Ok(())
    }

    /// Sends a packet the way of a query, and back.
    async fn test(&self, redirect: &Redirect, zone: &Name) -> io::Result<()> {
        redirect.lease.renew()?;
        let socket =
            socket2::Socket::new(Domain::for_address(self.zonelet), socket2::Type::DGRAM, None)?;
        let packet = query_packet(fastrand::u16(..), flag::RD, zone.wire(), RecordType::SOA);
        let echo = async {
            loop {
                let query = redirect.receive().await?;
                if query.packet == packet {
                    return redirect.reply(&query, &packet);
                }
            }
        };
        tokio::try_join!(exchange(socket, self.zonelet, &packet), echo).map(drop)
    }

    async fn serve(&self, redirect: &Redirect) -> io::Result<()> {
        let (mut renewals, mut under_way) = (interval(RENEW_EVERY), FuturesUnordered::new());
        loop {
            tokio::select! {
                // This fails where the family is turned off, and then it has no queries either.
                _ = renewals.tick() => drop(redirect.lease.renew()),
                query = redirect.receive(), if under_way.len() < MAX_QUERIES => {
                    under_way.push(self.relay(redirect, query?));
                }
                Some(()) = under_way.next() => {}
            }
        }
    }

    async fn relay(&self, redirect: &Redirect, query: Query) {
        let reply = match self.own_reply(&query).await {
            None => ask(query.server(), &query.packet, UPSTREAM_PATIENCE).await,
            own => own,
        };
        // The client then tries its next server at once, as it would after a refusal.
        let failure = || with_flags(&query.packet, flag::QR | flag::RD | Rcode::SERVFAIL.0);
        _ = redirect.reply(&query, &reply.unwrap_or_else(failure));
    }

    /// zonelet's reply, if the name is its own. It is first asked without recursion, since what it
    /// forwards may come through here again, as with Docker's resolver or a local dnsmasq.
    async fn own_reply(&self, query: &Query) -> Option<Vec<u8>> {
        let asked = Message::parse(&query.packet)?;
        let (name, rtype, _) = asked.questions.first()?;
        let is_signed = asked.additionals.iter().any(|it| it.rtype == RecordType::TSIG);
        if is_signed || query.server() == self.zonelet {
            return None;
        }
        let plain = with_flags(&query.packet, asked.flags & !flag::RD);
        let packet = self.ask_zonelet(&plain, ZONELET_PATIENCE).await?;
        let reply = Message::parse(&packet)?;
        let is_of_root = reply.authorities.iter().any(|it| it.name == Name::root());
        let is_lacking = reply.answers.is_empty() && self.falls_through(name);
        if reply.rcode() == Rcode::REFUSED
            || is_of_root
            || is_lacking && !self.has_host(name, *rtype).await
        {
            return None;
        }
        let is_referral = reply.rcode() == Rcode::NOERROR && reply.flags & flag::AA == 0;
        if is_referral || reply.answers.iter().any(|it| it.rtype == RecordType::CNAME) {
            return self.ask_zonelet(&query.packet, UPSTREAM_PATIENCE).await;
        }
        Some(with_flags(&packet, reply.flags | flag::RD | flag::RA))
    }

    fn falls_through(&self, name: &Name) -> bool {
        let depth = |zones: &[Name]| {
            zones.iter().filter(|zone| name.is_within(zone)).map(|zone| zone.wire().len()).max()
        };
        depth(&self.falling_through) >= depth(&self.zones)
    }

    /// Whether the real zone's records of this type would lead past an address that zonelet has.
    async fn has_host(&self, name: &Name, rtype: RecordType) -> bool {
        let leads_to_host =
            rtype.is_address() || [RecordType::HTTPS, RecordType::SVCB].contains(&rtype);
        for family in [RecordType::A, RecordType::AAAA].into_iter().filter(|_| leads_to_host) {
            let query = query_packet(fastrand::u16(..), 0, name.wire(), family);
            let reply = self.ask_zonelet(&query, ZONELET_PATIENCE).await;
            if reply.and_then(|it| Message::parse(&it)).is_some_and(|it| !it.answers.is_empty()) {
                return true;
            }
        }
        false
    }

    /// A long reply is fetched whole, since the client's own try over TCP would miss zonelet.
    async fn ask_zonelet(&self, query: &[u8], patience: Duration) -> Option<Vec<u8>> {
        let reply = ask(self.zonelet, query, patience).await?;
        if Message::parse(&reply)?.flags & flag::TC == 0 {
            return Some(reply);
        }
        let over_tcp = async {
            let mut stream = TcpStream::connect(self.zonelet).await?;
            stream.write_all(&with_length(query)).await?;
            let mut reply = vec![0; stream.read_u16().await?.into()];
            stream.read_exact(&mut reply).await.map(|_| reply)
        };
        timeout(patience, over_tcp).await.ok()?.ok()
    }
}

/// The packet holds a header.
fn with_flags(packet: &[u8], flags: u16) -> Vec<u8> {
    [&packet[..2], &flags.to_be_bytes(), &packet[4..]].concat()
}

async fn ask(server: SocketAddr, query: &[u8], patience: Duration) -> Option<Vec<u8>> {
    let socket = marked_socket(Domain::for_address(server), MARK).ok()?;
    timeout(patience, exchange(socket, server, query)).await.ok()?.ok()
}

pub async fn exchange(
    socket: socket2::Socket,
    server: SocketAddr,
    query: &[u8],
) -> io::Result<Vec<u8>> {
    socket.set_nonblocking(true)?;
    socket.connect(&server.into())?;
    socket.send(query)?;
    let (socket, mut reply) =
        (UdpSocket::from_std(socket.into())?, Vec::with_capacity(MAX_MESSAGE));
    while reply.get(..2) != query.get(..2) {
        reply.clear();
        socket.recv_buf(&mut reply).await?;
    }
    Ok(reply)
}
