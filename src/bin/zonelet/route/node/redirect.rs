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

use libc::{NF_ACCEPT, NFT_CMP_NEQ};
use nix::sys::socket::{
    ControlMessage, ControlMessageOwned, MsgFlags, SockaddrStorage, recvmsg, sendmsg, setsockopt,
    sockopt,
};
use socket2::Domain;
use tokio::io::Interest;
use tokio::net::UdpSocket;
use zonelet::support::Name;
use zonelet::support::wire::{EDNS_UDP_SIZE, HEADER, flag};

use super::lease::{Lease, MARK, marked_socket};
use super::nftables::{Attributes, Family, Field, Rule, Table};

/// Before connection tracking, and so before Docker's and kube-proxy's NAT.
const PRIORITY: i32 = -450;
const LOOPBACK_INDEX: u32 = 1;

const FLAGS: Field = Field::of_transport(8 + 2, 2);
const NAME_START: usize = 8 + HEADER;
/// Older kernels read at no offset past 255.
const MAX_NAME: usize = 256 - NAME_START;

/// That of one address family.
pub struct Redirect {
    socket: UdpSocket,
    pub lease: Lease,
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

impl Redirect {
    pub fn new(is_ipv6: bool, zones: &[Name]) -> io::Result<Self> {
        let any: IpAddr =
            if is_ipv6 { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() };
        let any = SocketAddr::new(any, 0);
        let socket = marked_socket(Domain::for_address(any), MARK)?;
        if is_ipv6 {
            socket.set_only_v6(true)?;
            setsockopt(&socket, sockopt::Ipv6RecvPacketInfo, &true)?;
        } else {
            setsockopt(&socket, sockopt::Ipv4PacketInfo, &true)?;
        }
        socket.bind(&any.into())?;
        let socket = UdpSocket::from_std(socket.into())?;
        let mut table = Table::new(Family::new(is_ipv6))?;
        let lease = Lease::add_to(&mut table, "lease")?;
        add_rules(&mut table, &lease, socket.local_addr()?.port(), zones)?;
        Ok(Self { socket, lease, _table: table })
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

fn add_rules(table: &mut Table, lease: &Lease, port: u16, zones: &[Name]) -> io::Result<()> {
    let Family { source, destination, .. } = table.family;
    let turn_round = |rule: Rule, field, port: &[u8]| {
        let untracked = rule.then("notrack", &Attributes::default());
        untracked.swap(source, destination).set(field, port).end(NF_ACCEPT)
    };
    let (port, dns) = (port.to_be_bytes(), 53_u16.to_be_bytes());
    table.add_chain(
        "redirect",
        None,
        [turn_round(Rule::default(), Field::DESTINATION_PORT, &port)],
    )?;

    // A rule reads only at fixed offsets. So the name's first zero byte picks a chain, which knows
    // where a zone would start.
    let chain = |length| format!("length-{length}");
    for length in 1..=MAX_NAME {
        table.add_chain(&chain(length), None, zones.iter().filter_map(|it| ends_in(it, length)))?;
    }
    let by_length = (1..=MAX_NAME).map(|length| {
        Rule::default()
            .if_equal(Field::of_transport(NAME_START + length - 1, 1), &[0])
            .go_to(&chain(length))
    });
    table.add_chain("question", None, by_length)?;

    let is_udp = Rule::default().if_protocol(libc::IPPROTO_UDP);
    let is_own = is_udp.clone().if_marked(MARK);
    let from_port = is_own.clone().if_equal(Field::SOURCE_PORT, &port);
    let kind = (flag::QR | flag::OPCODE | flag::RD).to_be_bytes();
    let is_query = is_udp.clone().if_equal(Field::DESTINATION_PORT, &dns);
    let is_query = is_query.if_masked(FLAGS, &kind, &flag::RD.to_be_bytes());
    let output = [
        turn_round(from_port, Field::SOURCE_PORT, &dns),
        is_own.end(NF_ACCEPT),
        lease.guard(is_query).go_to("question"),
    ];
    table.add_chain("output", Some(("route", libc::NF_INET_LOCAL_OUT, PRIORITY)), output)?;
    let from_outside = (is_udp.if_equal(Field::DESTINATION_PORT, &port)).if_meta(
        libc::NFT_META_IIF,
        NFT_CMP_NEQ,
        &LOOPBACK_INDEX.to_ne_bytes(),
    );
    let input = [from_outside.end(libc::NF_DROP)];
    table.add_chain("input", Some(("filter", libc::NF_INET_LOCAL_IN, PRIORITY)), input)?;
    table.commit()
}

/// Takes a name of this length if it ends in `zone`, in either case.
fn ends_in(zone: &Name, length: usize) -> Option<Rule> {
    let zone = zone.wire();
    let field = Field::of_transport(NAME_START + length.checked_sub(zone.len())?, zone.len());
    let mask = zone.iter().map(|byte| if byte.is_ascii_lowercase() { !0x20 } else { !0 });
    Some(Rule::default().if_masked(field, &Vec::from_iter(mask), zone).go_to("redirect"))
}
