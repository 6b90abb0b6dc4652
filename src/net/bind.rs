//! Opens the sockets for the listen addresses.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket};

use socket2::{Domain, Socket, Type};

/// With port 0, how many TCP ports are tried to find one that is free for UDP too.
const PORT_ATTEMPTS: usize = 100;
/// Room for some thousands of queries while a worker is off the CPU. The kernel may grant less.
const RECEIVE_BUFFER: usize = 4 << 20;
const BACKLOG: i32 = 1024;

/// The sockets of one address.
pub struct Bound {
    /// The address, with the port that was picked.
    pub address: SocketAddr,
    /// One socket for each worker.
    pub udp: Vec<UdpSocket>,
    /// The listener, which does not block.
    pub tcp: TcpListener,
}

/// How a socket is bound.
#[derive(Clone, Copy, Default)]
pub struct Options {
    /// Whether `[::]` leaves IPv4 out.
    pub only_v6: bool,
    /// Whether other processes of this user may bind the port too.
    pub reuse_port: bool,
}

/// Binds each address for UDP and TCP.
pub fn bind(addresses: &[SocketAddr], workers: usize) -> io::Result<Vec<Bound>> {
    bind_all(addresses, workers, false)
}

/// As [`bind`], beside another process that has done the same.
pub fn bind_shared(addresses: &[SocketAddr], workers: usize) -> io::Result<Vec<Bound>> {
    bind_all(addresses, workers, true)
}

fn bind_all(addresses: &[SocketAddr], workers: usize, reuse_port: bool) -> io::Result<Vec<Bound>> {
    let addresses = on_this_kernel(addresses);
    let bind_one = |&address: &SocketAddr| {
        // `[::]` takes IPv4 too, unless that has a listener of its own.
        let only_v6 = addresses.iter().any(|o| o.is_ipv4() && o.port() == address.port());
        let mut attempts = if address.port() == 0 { PORT_ATTEMPTS } else { 1 };
        loop {
            attempts -= 1;
            match bind_pair(address, Options { only_v6, reuse_port }, workers) {
                Err(error) if error.kind() == ErrorKind::AddrInUse && attempts > 0 => {}
                result => return result,
            }
        }
    };
    addresses.iter().map(bind_one).collect()
}

/// On a kernel without IPv6, `[::]` stands for what is left of it, which is `0.0.0.0`.
pub fn on_this_kernel(addresses: &[SocketAddr]) -> Vec<SocketAddr> {
    let has_ipv6 = Socket::new(Domain::IPV6, Type::DGRAM, None).is_ok();
    let usable = |&address: &SocketAddr| {
        if has_ipv6 || address.ip() != Ipv6Addr::UNSPECIFIED {
            return Some(address);
        }
        Some((Ipv4Addr::UNSPECIFIED, address.port()).into()).filter(|it| !addresses.contains(it))
    };
    addresses.iter().filter_map(usable).collect()
}

fn bind_pair(wanted: SocketAddr, options: Options, workers: usize) -> io::Result<Bound> {
    let tcp = bind_tcp(wanted, options).map_err(|error| bind_error("TCP", wanted, &error))?;
    let address = tcp.local_addr()?;
    let udp = bind_udp(address, options, workers);
    Ok(Bound { address, tcp, udp: udp.map_err(|error| bind_error("UDP", address, &error))? })
}

/// A listener that does not block.
pub fn bind_tcp(address: SocketAddr, options: Options) -> io::Result<TcpListener> {
    let address = on_this_kernel(&[address])[0];
    let socket = open(address, Type::STREAM, options)?;
    // Lets a restart bind past closing connections. It does not let two listeners share a port.
    #[cfg(unix)]
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    socket.set_nonblocking(true)?;
    Ok(socket.into())
}

fn bind_udp(address: SocketAddr, options: Options, workers: usize) -> io::Result<Vec<UdpSocket>> {
    let open_udp = || {
        let socket = open(address, Type::DGRAM, options)?;
        _ = socket.set_recv_buffer_size(RECEIVE_BUFFER);
        // From the start, since queries may queue up before a worker runs.
        #[cfg(target_os = "linux")]
        if address.ip().is_unspecified() {
            super::udp::ask_for_destinations(&socket, address.is_ipv6())?;
        }
        io::Result::Ok(socket)
    };
    // Unless the port is shared, the first socket binds alone, so that a taken one is an error.
    let first = open_udp()?;
    first.bind(&address.into())?;
    let mut sockets = Vec::new();
    for _ in 1..workers {
        #[cfg(target_os = "linux")]
        let socket = {
            let socket = open_udp()?;
            first.set_reuse_port(true)?;
            socket.set_reuse_port(true)?;
            socket.bind(&address.into())?;
            socket
        };
        // Elsewhere SO_REUSEPORT does not spread the load, so the workers share one socket.
        #[cfg(not(target_os = "linux"))]
        let socket = first.try_clone()?;
        sockets.push(socket.into());
    }
    sockets.push(first.into());
    Ok(sockets)
}

fn open(address: SocketAddr, kind: Type, options: Options) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), kind, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(options.only_v6)?;
    }
    #[cfg(unix)]
    socket.set_reuse_port(options.reuse_port)?;
    Ok(socket)
}

/// Names the port that could not be had, and the usual fix.
pub fn bind_error(protocol: &str, address: SocketAddr, error: &io::Error) -> io::Error {
    let fix = match error.kind() {
        ErrorKind::AddrInUse => "; stop the program that has the port, or choose another",
        ErrorKind::PermissionDenied => {
            "; ports below 1024 need root or CAP_NET_BIND_SERVICE, so grant that or use 1053"
        }
        ErrorKind::AddrNotAvailable => "; this host has no such address",
        _ => "",
    };
    io::Error::new(error.kind(), format!("cannot listen on {address} ({protocol}): {error}{fix}"))
}
