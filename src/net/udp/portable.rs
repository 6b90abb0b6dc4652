//! One packet at a time, with the standard library alone. On a wildcard address the kernel picks
//! the reply's source, so a host with several addresses should list each.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::time::Duration;

use super::{Batch, MAX_REQUEST};
use crate::dns::wire::EDNS_UDP_SIZE;

/// Not every system can wake a blocked reader, so it looks up this often to see if it must stop.
const WAKE_EVERY: Duration = Duration::from_millis(200);

pub(super) struct Single {
    request: Box<[u8]>,
    request_length: usize,
    peer: SocketAddr,
    reply: Box<[u8]>,
    reply_length: Option<usize>,
}

impl Single {
    pub fn new(socket: &UdpSocket) -> io::Result<Self> {
        socket.set_read_timeout(Some(WAKE_EVERY))?;
        Ok(Self {
            request: vec![0; MAX_REQUEST].into(),
            request_length: 0,
            peer: (Ipv4Addr::UNSPECIFIED, 0).into(),
            reply: vec![0; EDNS_UDP_SIZE].into(),
            reply_length: None,
        })
    }
}

impl Batch for Single {
    type Route = SocketAddr;

    fn receive(&mut self, socket: &UdpSocket, wait: bool) -> usize {
        // Only a stopping worker does not wait, so the socket need never block again.
        if !wait && socket.set_nonblocking(true).is_err() {
            return 0;
        }
        let Ok(received @ (1.., _)) = socket.recv_from(&mut self.request) else { return 0 };
        (self.request_length, self.peer) = received;
        1
    }

    fn request(&self, _: usize) -> &[u8] {
        &self.request[..self.request_length]
    }

    fn slot(&mut self, _: usize) -> (SocketAddr, &[u8], &mut [u8]) {
        (self.peer, &self.request[..self.request_length], &mut self.reply)
    }

    fn queue(&mut self, _: usize, length: usize) {
        self.reply_length = Some(length);
    }

    fn send(&mut self, socket: &UdpSocket) {
        if let Some(length) = self.reply_length.take() {
            _ = socket.send_to(&self.reply[..length], self.peer);
        }
    }

    fn route(&self, _: usize) -> SocketAddr {
        self.peer
    }

    fn send_late(socket: &UdpSocket, replies: &mut [(SocketAddr, Vec<u8>)]) {
        replies.iter().for_each(|(peer, reply)| _ = socket.send_to(reply, peer));
    }
}
