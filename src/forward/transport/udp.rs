//! Gives each query a random source port of its own (RFC 5452), without a new socket for each.
//!
//! To make, register and close a socket costs more than the rest of an exchange. Linux takes a
//! socket's port back when it is disconnected, and draws a new one when it is connected again.

use std::cell::RefCell;
use std::io;
use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard, OnceLock};

use rustix::net::{RecvFlags, connect_unspec, recv};
use tokio::io::Interest;
use tokio::net::UdpSocket;

use super::hop_limit;
use crate::net::client::{MAX_DATAGRAM, send_to_only, unbound_socket};

thread_local! {
    /// One for each thread stays in the processor's cache, unlike one for each socket.
    static DATAGRAM: RefCell<[u8; MAX_DATAGRAM]> = const { RefCell::new([0; _]) };
}

pub struct Sockets {
    /// For IPv4 and for IPv6.
    families: [Family; 2],
    max_idle: usize,
}

#[derive(Default)]
struct Family {
    /// Sockets without a port.
    idle: Mutex<Vec<UdpSocket>>,
    /// Whether this system takes a port back.
    gives_up_ports: OnceLock<bool>,
}

impl Sockets {
    pub fn new(max_idle: usize) -> Self {
        Self { families: Default::default(), max_idle }
    }

    /// Sends `packet`, and waits for a datagram from `server` that `read` takes.
    pub async fn exchange<T>(
        &self,
        server: &SocketAddr,
        packet: &[u8],
        is_marked: bool,
        read: impl Fn(&[u8]) -> Option<T>,
    ) -> io::Result<T> {
        let family = &self.families[usize::from(server.is_ipv6())];
        let socket = family.idle().pop();
        let socket = socket.map_or_else(|| unbound_socket(*server), Ok)?;
        if is_marked {
            hop_limit::mark((&socket).into(), *server)?;
        }
        send_to_only(&socket, *server, packet)?;
        let receive = || {
            DATAGRAM.with_borrow_mut(|datagram| {
                let (length, _) = recv(&socket, &mut *datagram, RecvFlags::empty())?;
                Ok(read(&datagram[..length]))
            })
        };
        let taken = loop {
            if let Some(taken) =
                socket.async_io(Interest::READABLE | Interest::ERROR, receive).await?
            {
                break taken;
            }
        };
        if family.renews(&socket) {
            let mut idle = family.idle();
            if idle.len() < self.max_idle {
                idle.push(socket);
            }
        }
        Ok(taken)
    }
}

impl Family {
    /// Disconnects a socket that has just been read. It is of no further use if it keeps its port,
    /// or if more has come to that port.
    fn renews(&self, socket: &UdpSocket) -> bool {
        let has_no_port = || socket.local_addr().is_ok_and(|address| address.port() == 0);
        let rest = || Ok(recv(socket, &mut [0], RecvFlags::empty())?.0);
        connect_unspec(socket).is_ok()
            && *self.gives_up_ports.get_or_init(has_no_port)
            && socket
                .try_io(Interest::READABLE, rest)
                .is_err_and(|it| it.kind() == io::ErrorKind::WouldBlock)
    }

    fn idle(&self) -> MutexGuard<'_, Vec<UdpSocket>> {
        self.idle.lock().expect("not poisoned")
    }
}
