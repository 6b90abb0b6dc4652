//! Asks one DNS server one thing.

use std::cell::RefCell;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use rustix::net::SendFlags;
use socket2::{Domain, Socket, Type};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};
use tokio::time::timeout;

use crate::dns::name::Name;
use crate::dns::record_type::RecordType;
use crate::dns::wire::{
    HEADER, Message, class, flag, query_packet, remove_edns, set_dnssec_ok, with_length,
};

const TIMEOUT: Duration = Duration::from_millis(1500);
/// More than is asked for, since some servers send more.
pub const MAX_DATAGRAM: usize = 4096;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Question {
    pub name: Name,
    pub rtype: RecordType,
    /// RD and CD.
    pub flags: u16,
    pub dnssec_ok: bool,
}

impl Question {
    /// As a stub resolver asks.
    pub fn new(name: Name, rtype: RecordType) -> Self {
        Self { name, rtype, flags: flag::RD, dnssec_ok: false }
    }

    /// The query, with a random id.
    pub fn packet(&self, has_edns: bool) -> io::Result<Vec<u8>> {
        let id = random_id()?;
        let mut packet = query_packet(id, self.flags, self.name.wire(), self.rtype);
        set_dnssec_ok(&mut packet, self.dnssec_ok);
        if !has_edns {
            remove_edns(&mut packet);
        }
        Ok(packet)
    }

    pub fn is_answered_by(&self, message: &Message) -> bool {
        matches!(&message.questions[..], [(name, rtype, class::IN)] if (name, rtype) == (&self.name, &self.rtype))
    }
}

/// From the system's generator, which is asked for many at a time.
fn random_id() -> io::Result<u16> {
    thread_local!(static IDS: RefCell<Vec<[u8; 2]>> = const { RefCell::new(Vec::new()) });
    IDS.with_borrow_mut(|ids| {
        loop {
            if let Some(id) = ids.pop() {
                return Ok(u16::from_ne_bytes(id));
            }
            let mut more = [[0; 2]; 128];
            getrandom::fill(more.as_flattened_mut()).map_err(io::Error::other)?;
            ids.extend(more);
        }
    })
}

/// Where a client on this host reaches a listener.
pub fn reachable(mut address: SocketAddr) -> SocketAddr {
    match address.ip() {
        ip if !ip.is_unspecified() => {}
        IpAddr::V4(_) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(_) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
    }
    address
}

/// Asks over UDP, and over TCP if the reply is truncated. A random id and a fresh source port
/// make forged replies hard to land (RFC 5452).
pub async fn exchange(server: SocketAddr, question: &Question) -> io::Result<Message> {
    let packet = question.packet(true)?;
    let timed_out = |_| io::Error::new(io::ErrorKind::TimedOut, "no reply");
    // A truncated reply may stop anywhere, so only its header is read.
    let read = |flags, reply: &[u8]| match flags & flag::TC != 0 || reply.len() == MAX_DATAGRAM {
        true => Some(None),
        false => Message::parse(reply).filter(|it| question.is_answered_by(it)).map(Some),
    };
    match timeout(TIMEOUT, over_udp(server, &packet, read)).await.map_err(timed_out)?? {
        Some(message) => Ok(message),
        None => timeout(TIMEOUT, over_tcp(server, &packet, question)).await.map_err(timed_out)?,
    }
}

/// Sends `packet` from a fresh port, and waits for a response with its id whose flags and bytes
/// `read` takes.
pub async fn over_udp<T>(
    server: SocketAddr,
    packet: &[u8],
    read: impl Fn(u16, &[u8]) -> Option<T>,
) -> io::Result<T> {
    let socket = unbound_socket(server)?;
    send_to_only(&socket, server, packet)?;
    let mut reply = Vec::with_capacity(MAX_DATAGRAM);
    loop {
        reply.clear();
        socket.recv_buf(&mut reply).await?;
        if let Some(taken) = reply_flags(packet, &reply).and_then(|flags| read(flags, &reply)) {
            return Ok(taken);
        }
    }
}

/// A socket of the server's family, which has no port yet.
pub fn unbound_socket(server: SocketAddr) -> io::Result<UdpSocket> {
    let socket = Socket::new(Domain::for_address(server), Type::DGRAM, None)?;
    socket.set_nonblocking(true)?;
    UdpSocket::from_std(socket.into())
}

/// Connects such a socket, which draws a random port and shuts other senders out, and sends.
pub fn send_to_only(socket: &UdpSocket, server: SocketAddr, packet: &[u8]) -> io::Result<()> {
    rustix::net::connect(socket, &server)?;
    rustix::net::send(socket, packet, SendFlags::empty())?;
    Ok(())
}

async fn over_tcp(server: SocketAddr, packet: &[u8], question: &Question) -> io::Result<Message> {
    let mut stream = TcpStream::connect(server).await?;
    stream.write_all(&with_length(packet)).await?;
    let mut reply = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut reply).await?;
    let message = reply_flags(packet, &reply).and_then(|_| Message::parse(&reply));
    let message = message.filter(|message| question.is_answered_by(message));
    message.ok_or_else(|| io::Error::other("its reply does not fit the question"))
}

/// The flags of `reply`, if it is a response with the id of `query`.
pub fn reply_flags(query: &[u8], reply: &[u8]) -> Option<u16> {
    let header: &[u8; HEADER] = reply.first_chunk()?;
    let flags = u16::from_be_bytes([header[2], header[3]]);
    (header[..2] == query[..2] && flags & flag::QR != 0).then_some(flags)
}
