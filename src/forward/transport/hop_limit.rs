//! Marks the queries of a server that stands in front of a cluster's DNS.

use std::io;
use std::net::SocketAddr;

use socket2::SockRef;

/// The node tells them from pods' queries by this, and lets them through.
/// No system starts with this one, and setting it takes no privilege.
pub const FORWARDED_HOP_LIMIT: u8 = 53;

pub fn mark(socket: SockRef<'_>, server: SocketAddr) -> io::Result<()> {
    match server {
        SocketAddr::V4(_) => socket.set_ttl_v4(FORWARDED_HOP_LIMIT.into()),
        SocketAddr::V6(_) => socket.set_unicast_hops_v6(FORWARDED_HOP_LIMIT.into()),
    }
}
