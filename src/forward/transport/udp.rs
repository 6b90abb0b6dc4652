//! Gives each query a random source port of its own (RFC 5452), without a new socket for each.
//!
//! To make, register and close a socket costs more than the rest of an exchange. Linux takes a
//! socket's port back when it is disconnected, and draws a new one when it is connected again.

use std::io;
use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard};

use tokio::net::UdpSocket;

use crate::net::client::{MAX_DATAGRAM, send_to_only, unbound_socket};

/// A socket without a port, and its buffer.
type Idle = (UdpSocket, Box<[u8]>);

pub struct Sockets {
    /// For IPv4 and for IPv6.
    idle: [Mutex<Vec<Idle>>; 2],
    max_idle: usize,
}

impl Sockets {
    pub fn new(max_idle: usize) -> Self {
        Self { idle: Default::default(), max_idle }
    }

    /// Sends `packet`, and waits for a datagram from `server` that `read` takes.
    pub async fn exchange<T>(
        &self,
        server: SocketAddr,
        packet: &[u8],
        read: impl Fn(&[u8]) -> Option<T>,
    ) -> io::Result<T> {
        let idle = self.idle(server).pop();
        let (socket, mut buffer) = match idle {
            Some(idle) => idle,
            None => (unbound_socket(server)?, vec![0; MAX_DATAGRAM].into()),
        };
        send_to_only(&socket, server, packet)?;
        loop {
            let length = socket.recv(&mut buffer).await?;
            let Some(taken) = read(&buffer[..length]) else { continue };
            if is_as_new(&socket) {
                let mut idle = self.idle(server);
                if idle.len() < self.max_idle {
                    idle.push((socket, buffer));
                }
            }
            return Ok(taken);
        }
    }

    fn idle(&self, server: SocketAddr) -> MutexGuard<'_, Vec<Idle>> {
        self.idle[usize::from(server.is_ipv6())].lock().expect("not poisoned")
    }
}

/// Disconnects a socket that has just been read. It is of no further use if the system lets it keep
/// its port, or if more has come to that port.
fn is_as_new(socket: &UdpSocket) -> bool {
    rustix::net::connect_unspec(socket).is_ok()
        && socket.local_addr().is_ok_and(|address| address.port() == 0)
        && socket.try_recv(&mut [0]).is_err_and(|it| it.kind() == io::ErrorKind::WouldBlock)
}
