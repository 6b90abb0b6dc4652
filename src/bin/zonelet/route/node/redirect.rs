//! Has the kernel hand over the queries for some zones, whichever server they are sent to. No
//! other packet leaves its way, and nothing outlasts the process.
//!
//! NAT would not do: it decides once for a socket, and resolvers ask for many names on one. So
//! each query is turned round instead, by swapping its addresses, and so is the reply:
//!
//! ```text
//! query  client:N → server:53     becomes  server:N  → client:PORT
//! reply  client:PORT → server:N   becomes  server:53 → client:N
//! ```

use std::io::{self, IoSlice, IoSliceMut};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::AsRawFd;
use std::time::Duration;

use libc::{NF_ACCEPT, NFT_CMP_EQ, NFT_CMP_NEQ};
use nix::sys::socket::{
    ControlMessage, ControlMessageOwned, MsgFlags, SockaddrStorage, recvmsg, sendmsg, setsockopt,
    sockopt,
};
use socket2::{Domain, Socket, Type};
use tokio::io::Interest;
use tokio::net::UdpSocket;
use zonelet::support::Name;
use zonelet::support::wire::{EDNS_UDP_SIZE, HEADER, flag};

use super::nftables::{Attributes, Field, Rule, Table};

/// Marks this program's own packets, which pass. Network plugins use higher bits.
const MARK: u32 = 53;
/// The redirect lapses this long after [`Redirect::renew`], should the process freeze.
pub const LEASE: Duration = Duration::from_secs(3);
/// Before connection tracking, and so before Docker's and kube-proxy's NAT.
const PRIORITY: i32 = -450;
const LOOPBACK_INDEX: u32 = 1;

const SOURCE_PORT: Field = udp(0, 2);
const DESTINATION_PORT: Field = udp(2, 2);
const FLAGS: Field = udp(8 + 2, 2);
const NAME_START: usize = 8 + HEADER;
/// Older kernels read at no offset past 255.
const MAX_NAME: usize = 256 - NAME_START;

const fn udp(offset: usize, length: usize) -> Field {
    Field { header: libc::NFT_PAYLOAD_TRANSPORT_HEADER, offset, length }
}

/// That of one address family.
pub struct Redirect {
    socket: UdpSocket,
    /// The socket's port on loopback.
    own: SocketAddr,
    _table: Table,
}

pub struct Query {
    pub packet: Vec<u8>,
    /// The server's address, with the client's port.
    peer: SocketAddr,
    client: IpAddr,
}

impl Query {
    /// Where it was sent.
    pub fn server(&self) -> SocketAddr {
        let mut server = self.peer;
        server.set_port(53);
        server
    }
}

/// A socket whose queries are not redirected.
pub fn exempt_socket(domain: Domain) -> io::Result<Socket> {
    let socket = Socket::new(domain, Type::DGRAM.nonblocking(), None)?;
    socket.set_mark(MARK)?;
    Ok(socket)
}

impl Redirect {
    pub fn new(is_ipv6: bool, zones: &[Name]) -> io::Result<Self> {
        let (any, loopback): (IpAddr, IpAddr) = match is_ipv6 {
            true => (Ipv6Addr::UNSPECIFIED.into(), Ipv6Addr::LOCALHOST.into()),
            false => (Ipv4Addr::UNSPECIFIED.into(), Ipv4Addr::LOCALHOST.into()),
        };
        let any = SocketAddr::new(any, 0);
        let socket = exempt_socket(Domain::for_address(any))?;
        if is_ipv6 {
            socket.set_only_v6(true)?;
            setsockopt(&socket, sockopt::Ipv6RecvPacketInfo, &true)?;
        } else {
            setsockopt(&socket, sockopt::Ipv4PacketInfo, &true)?;
        }
        socket.bind(&any.into())?;
        let socket = UdpSocket::from_std(socket.into())?;
        let own = SocketAddr::new(loopback, socket.local_addr()?.port());
        Ok(Self { socket, own, _table: table(is_ipv6, own.port(), zones)? })
    }

    /// Starts the lease, or starts it again.
    pub async fn renew(&self) -> io::Result<()> {
        self.socket.send_to(&[], self.own).await.map(drop)
    }

    pub async fn receive(&self) -> io::Result<Query> {
        loop {
            let receive = || self.try_receive();
            if let Some(query) = self.socket.async_io(Interest::READABLE, receive).await? {
                return Ok(query);
            }
        }
    }

    fn try_receive(&self) -> io::Result<Option<Query>> {
        let mut packet = vec![0; EDNS_UDP_SIZE];
        let (mut parts, mut control) =
            ([IoSliceMut::new(&mut packet)], nix::cmsg_space!(libc::in6_pktinfo));
        let (socket, flags) = (self.socket.as_raw_fd(), MsgFlags::empty());
        let message = recvmsg::<SockaddrStorage>(socket, &mut parts, Some(&mut control), flags)?;
        let client = message.cmsgs()?.find_map(|control| match control {
            ControlMessageOwned::Ipv4PacketInfo(it) => {
                Some(it.ipi_addr.s_addr.to_ne_bytes().into())
            }
            ControlMessageOwned::Ipv6PacketInfo(it) => Some(it.ipi6_addr.s6_addr.into()),
            _ => None,
        });
        let peer = message.address.and_then(|address| match address.as_sockaddr_in() {
            Some(v4) => Some(SocketAddr::from(*v4)),
            None => address.as_sockaddr_in6().map(|v6| SocketAddr::from(*v6)),
        });
        let length = message.bytes;
        packet.truncate(length);
        let ends = peer.zip(client).filter(|_| length >= HEADER);
        Ok(ends.map(|(peer, client)| Query { packet, peer, client }))
    }

    pub fn reply(&self, query: &Query, packet: &[u8]) -> io::Result<()> {
        let (v4, v6);
        let source = match query.client {
            IpAddr::V4(ip) => {
                let address = libc::in_addr { s_addr: u32::from_ne_bytes(ip.octets()) };
                v4 = libc::in_pktinfo { ipi_ifindex: 0, ipi_spec_dst: address, ipi_addr: address };
                ControlMessage::Ipv4PacketInfo(&v4)
            }
            IpAddr::V6(ip) => {
                let address = libc::in6_addr { s6_addr: ip.octets() };
                v6 = libc::in6_pktinfo { ipi6_addr: address, ipi6_ifindex: 0 };
                ControlMessage::Ipv6PacketInfo(&v6)
            }
        };
        let (socket, peer) = (self.socket.as_raw_fd(), SockaddrStorage::from(query.peer));
        sendmsg(socket, &[IoSlice::new(packet)], &[source], MsgFlags::empty(), Some(&peer))?;
        Ok(())
    }
}

/// It is named after the port, so that a pod and its successor can run side by side.
fn table(is_ipv6: bool, port: u16, zones: &[Name]) -> io::Result<Table> {
    let (family, offset, length) =
        if is_ipv6 { (libc::NFPROTO_IPV6, 8, 16) } else { (libc::NFPROTO_IPV4, 12, 4) };
    let source = Field { header: libc::NFT_PAYLOAD_NETWORK_HEADER, offset, length };
    let destination = Field { offset: offset + length, ..source };
    let turn_round = |rule: Rule, field, port: &[u8]| {
        let untracked = rule.then("notrack", &Attributes::default());
        untracked.swap(source, destination).set(field, port).end(NF_ACCEPT)
    };
    let mut table = Table::new(family, format!("zonelet-{port}"))?;
    let (port, dns) = (port.to_be_bytes(), 53_u16.to_be_bytes());
    table.add_timer("lease", LEASE)?;
    table.add_chain("redirect", None, [turn_round(Rule::default(), DESTINATION_PORT, &port)])?;

    // A rule reads only at fixed offsets. So the name's first zero byte picks a chain, which knows
    // where a zone would start.
    let chain = |length| format!("length-{length}");
    for length in 1..=MAX_NAME {
        table.add_chain(&chain(length), None, zones.iter().filter_map(|it| ends_in(it, length)))?;
    }
    let by_length = (1..=MAX_NAME).map(|length| {
        Rule::default().if_equal(udp(NAME_START + length - 1, 1), &[0]).go_to(&chain(length))
    });
    table.add_chain("question", None, by_length)?;

    let is_udp = Rule::default().if_meta(libc::NFT_META_L4PROTO, NFT_CMP_EQ, &[17]);
    let is_own = is_udp.clone().if_meta(libc::NFT_META_MARK, NFT_CMP_EQ, &MARK.to_ne_bytes());
    let from_port = is_own.clone().if_equal(SOURCE_PORT, &port);
    let kind = (flag::QR | flag::OPCODE | flag::RD).to_be_bytes();
    let is_query = is_udp.clone().if_equal(DESTINATION_PORT, &dns);
    let is_query = is_query.if_masked(FLAGS, &kind, &flag::RD.to_be_bytes());
    let output = [
        from_port.clone().if_equal(DESTINATION_PORT, &port).restart("lease").end(NF_ACCEPT),
        turn_round(from_port, SOURCE_PORT, &dns),
        is_own.end(NF_ACCEPT),
        is_query.if_running("lease").go_to("question"),
    ];
    table.add_chain("output", Some(("route", libc::NF_INET_LOCAL_OUT, PRIORITY)), output)?;
    let from_outside = (is_udp.if_equal(DESTINATION_PORT, &port)).if_meta(
        libc::NFT_META_IIF,
        NFT_CMP_NEQ,
        &LOOPBACK_INDEX.to_ne_bytes(),
    );
    let input = [from_outside.end(libc::NF_DROP)];
    table.add_chain("input", Some(("filter", libc::NF_INET_LOCAL_IN, PRIORITY)), input)?;
    table.commit()?;
    Ok(table)
}

/// Takes a name of this length if it ends in `zone`, in either case.
fn ends_in(zone: &Name, length: usize) -> Option<Rule> {
    let zone = zone.wire();
    let field = udp(NAME_START + length.checked_sub(zone.len())?, zone.len());
    let mask = zone.iter().map(|byte| if byte.is_ascii_lowercase() { !0x20 } else { !0 });
    Some(Rule::default().if_masked(field, &Vec::from_iter(mask), zone).go_to("redirect"))
}
