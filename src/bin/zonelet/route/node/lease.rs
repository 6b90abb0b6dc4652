//! A timer in the kernel that rules depend on. Unless it is renewed they stop, with no help from a
//! process that may be frozen.

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

use socket2::{Domain, Socket, Type};

use super::nftables::{Field, Rule, Table};

pub const LEASE: Duration = Duration::from_secs(3);
pub const RENEW_EVERY: Duration = Duration::from_millis(500);
/// Marks this program's own packets. Network plugins use higher bits.
pub const MARK: u32 = 53;

pub struct Lease {
    name: &'static str,
    /// Its packets to itself restart the timer, which older kernels cannot do over netlink.
    socket: UdpSocket,
}

impl Lease {
    /// It does not run until it is renewed.
    pub fn add_to(table: &mut Table, name: &'static str) -> io::Result<Self> {
        let loopback = SocketAddr::new(table.family.loopback, 0);
        let socket = marked_socket(Domain::for_address(loopback), MARK)?;
        socket.bind(&loopback.into())?;
        let socket = UdpSocket::from(socket);
        let own = socket.local_addr()?;
        socket.connect(own)?;
        let port = own.port().to_be_bytes();
        let renewal = Rule::default().if_marked(MARK).if_protocol(libc::IPPROTO_UDP);
        let renewal =
            renewal.if_equal(Field::SOURCE_PORT, &port).if_equal(Field::DESTINATION_PORT, &port);
        table.add_timer(name, LEASE)?;
        let hook = ("filter", libc::NF_INET_LOCAL_OUT, i32::MIN);
        table.add_chain(&format!("renew-{name}"), Some(hook), [renewal.restart(name)])?;
        Ok(Self { name, socket })
    }

    /// Has the rest of a rule apply only while this runs.
    pub fn guard(&self, rule: Rule) -> Rule {
        rule.if_running(self.name)
    }

    pub fn renew(&self) -> io::Result<()> {
        while self.socket.recv(&mut []).is_ok() {}
        self.socket.send(&[]).map(drop)
    }
}

/// A UDP socket whose packets rules can tell from others.
pub fn marked_socket(domain: Domain, mark: u32) -> io::Result<Socket> {
    let socket = Socket::new(domain, Type::DGRAM.nonblocking(), None)?;
    socket.set_mark(mark)?;
    Ok(socket)
}
