//! Batches with `recvmmsg` and `sendmmsg`, through buffers that are set up once.
//!
//! Replies of one length that follow each other to one client go down the stack as a single
//! packet, which the kernel splits at the last moment (UDP segmentation offload).
#![allow(unsafe_code, reason = "the standard library has no batched or segmented socket calls")]

use std::io;
use std::mem::{offset_of, size_of};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV6, UdpSocket};
use std::os::fd::AsRawFd;
use std::ptr::{self, NonNull};

use libc::{c_int, cmsghdr, iovec, mmsghdr, sockaddr_in6};

use super::{Batch, MAX_REQUEST};
use crate::wire::EDNS_UDP_SIZE;

/// Beyond this the cost of the two calls is already spread thin, and the first reply waits longer.
/// The kernel takes at most 64 segments and 64 KiB in one packet.
const BATCH: usize = 32;

/// Asking for a batch costs a failed second read when packets come one by one, and the reply waits
/// for it. So after this many lone packets in a row, only every `LONE_RUN`th call asks for more.
const LONE_RUN: u32 = 8;

/// The control messages of a packet, laid out as `CMSG_NXTHDR` would find them. Sending starts
/// at either header; receiving uses the second.
#[derive(Clone, Copy)]
#[repr(C)]
struct Control {
    segment_header: cmsghdr,
    segment_size: [u16; size_of::<usize>() / 2],
    info_header: cmsghdr,
    /// An `in_pktinfo` or `in6_pktinfo`.
    info: [u32; 6],
}

const INFO_AT: usize = offset_of!(Control, info_header);

/// Both ends of a packet.
#[derive(Clone, Copy)]
pub(super) struct Route {
    /// Or a `sockaddr_in`, which is shorter and has its address where this has `sin6_flowinfo`.
    peer: sockaddr_in6,
    control: Control,
    /// 0 on a socket that is bound to one address, which needs no control message.
    info_length: usize,
}

impl Route {
    fn peer(&self) -> SocketAddr {
        let sockaddr_in6 { sin6_port, sin6_flowinfo, sin6_addr, sin6_scope_id, .. } = self.peer;
        let port = u16::from_be(sin6_port);
        match c_int::from(self.peer.sin6_family) {
            libc::AF_INET => (Ipv4Addr::from(sin6_flowinfo.to_ne_bytes()), port).into(),
            _ => SocketAddrV6::new(sin6_addr.s6_addr.into(), port, 0, sin6_scope_id).into(),
        }
    }

    /// Keeps the address that was asked as the reply's source, but leaves the way out to the
    /// routing table. A link-local peer's scope still names its interface.
    fn forget_interface(&mut self) {
        let at = if self.control.info_header.cmsg_level == libc::IPPROTO_IP { 0 } else { 4 };
        self.control.info[at] = 0;
    }

    fn same_ends(&self, other: &Self) -> bool {
        self.peer() == other.peer() && self.control.info == other.control.info
    }

    /// A header that sends `parts` along this route: as one datagram each, if there are several.
    fn header(&mut self, parts: &mut [iovec]) -> mmsghdr {
        let mut header: mmsghdr = zeroed();
        let mut control_at = INFO_AT;
        if let [first, _, ..] = parts {
            self.control.segment_header.cmsg_level = libc::SOL_UDP;
            self.control.segment_header.cmsg_type = libc::UDP_SEGMENT;
            self.control.segment_header.cmsg_len = (size_of::<cmsghdr>() + size_of::<u16>()) as _;
            self.control.segment_size[0] = first.iov_len as u16;
            control_at = 0;
        }
        let message = &mut header.msg_hdr;
        message.msg_name = (&raw mut self.peer).cast();
        message.msg_namelen = size_of::<sockaddr_in6>() as _;
        message.msg_control = (&raw mut self.control).wrapping_byte_add(control_at).cast();
        message.msg_controllen = (INFO_AT - control_at + self.info_length) as _;
        (message.msg_iov, message.msg_iovlen) = (parts.as_mut_ptr(), parts.len() as _);
        header
    }
}

#[repr(C, align(64))]
struct Slot {
    route: Route,
    request_part: iovec,
    reply: [u8; EDNS_UDP_SIZE],
    request: [u8; MAX_REQUEST],
}

struct Buffers {
    slots: [Slot; BATCH],
    incoming: [mmsghdr; BATCH],
    outgoing: [mmsghdr; BATCH],
    reply_parts: [iovec; BATCH],
}

/// Marks the types for which all zero bytes are a value: integers, and pointers that may be null.
trait Plain {}
impl Plain for mmsghdr {}
impl Plain for Buffers {}

fn zeroed<T: Plain>() -> T {
    // SAFETY: see `Plain`.
    unsafe { std::mem::zeroed() }
}

pub(super) struct Mmsg {
    /// Owned. Not a `Box`, since the kernel's headers inside it point into it.
    buffers: NonNull<Buffers>,
    /// The slot of each queued reply.
    queued: [u8; BATCH],
    queued_count: usize,
    /// How many of `incoming` need setting up again.
    used: usize,
    /// How many calls in a row have given one packet.
    lone: u32,
    info_room: usize,
    may_segment: bool,
}

// SAFETY: the buffers are owned, and all pointers in them lead into them.
unsafe impl Send for Mmsg {}

impl Drop for Mmsg {
    fn drop(&mut self) {
        // SAFETY: it came from `Box::leak`, and nothing else holds it.
        drop(unsafe { Box::from_raw(self.buffers.as_ptr()) });
    }
}

impl Mmsg {
    pub fn new(socket: &UdpSocket) -> io::Result<Self> {
        // SAFETY: `Buffers` is `Plain`.
        let buffers = unsafe { Box::<Buffers>::new_zeroed().assume_init() };
        // Replies fit any usual path, so they go with "don't fragment" (RFC 9715) and whatever ICMP
        // says. The kernel then need not pick an IP id for each.
        _ = set_option(socket, libc::IPPROTO_IP, libc::IP_MTU_DISCOVER, libc::IP_PMTUDISC_PROBE);
        let is_wildcard = socket.local_addr()?.ip().is_unspecified();
        Ok(Self {
            buffers: Box::leak(buffers).into(),
            queued: [0; _],
            queued_count: 0,
            used: BATCH,
            lone: 0,
            info_room: if is_wildcard { size_of::<Control>() - INFO_AT } else { 0 },
            // A kernel that lacks the option would send the replies glued together.
            may_segment: set_option(socket, libc::SOL_UDP, libc::UDP_SEGMENT, 0).is_ok(),
        })
    }

    fn buffers(&mut self) -> &mut Buffers {
        // SAFETY: it is owned, and the kernel uses it only during calls that borrow `self`.
        unsafe { self.buffers.as_mut() }
    }

    /// Sends the queued replies from `next` on. Returns where to go on if a segmented packet was
    /// refused.
    fn send_from(&mut self, socket: &UdpSocket, mut next: usize) -> Option<usize> {
        let Self { queued, queued_count, may_segment, .. } = *self;
        let Buffers { slots, outgoing, reply_parts, .. } = self.buffers();
        let mut firsts = [0; BATCH];
        let mut packets = 0;
        while next < queued_count {
            let (first, route) = (next, &slots[usize::from(queued[next])].route);
            let size = reply_parts[first].iov_len;
            next += 1;
            // All segments have one size, but the last may be shorter.
            while may_segment
                && next < queued_count
                && reply_parts[next - 1].iov_len == size
                && reply_parts[next].iov_len <= size
                && route.same_ends(&slots[usize::from(queued[next])].route)
            {
                next += 1;
            }
            let route = &mut slots[usize::from(queued[first])].route;
            outgoing[packets] = route.header(&mut reply_parts[first..next]);
            firsts[packets] = first;
            packets += 1;
        }

        let mut sent = 0;
        while sent < packets {
            match send_headers(socket, &mut outgoing[sent..packets], 0) {
                Ok(count) => sent += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(_) if outgoing[sent].msg_hdr.msg_iovlen > 1 => return Some(firsts[sent]),
                Err(_) => sent += 1,
            }
        }
        None
    }
}

impl Batch for Mmsg {
    type Route = Route;

    fn receive(&mut self, socket: &UdpSocket, wait: bool) -> usize {
        let (used, info_room) = (self.used, self.info_room);
        let most =
            if self.lone < LONE_RUN || self.lone.is_multiple_of(LONE_RUN) { BATCH } else { 1 };
        let Buffers { slots, incoming, .. } = self.buffers();
        for (slot, header) in slots.iter_mut().zip(&mut *incoming).take(used) {
            slot.request_part = part(&mut slot.request);
            slot.route.info_length = info_room;
            *header = slot.route.header(std::slice::from_mut(&mut slot.request_part));
        }
        let flags = if wait { libc::MSG_WAITFORONE } else { libc::MSG_DONTWAIT };
        let (fd, headers) = (socket.as_raw_fd(), incoming.as_mut_ptr());
        // SAFETY: each header points at its slot's buffers, with their lengths.
        let result = unsafe { libc::recvmmsg(fd, headers, most as _, flags as _, ptr::null_mut()) };
        let count = usize::try_from(result).unwrap_or(0);
        if info_room > 0 {
            for (slot, header) in slots.iter_mut().zip(&*incoming).take(count) {
                slot.route.info_length = info_room.min(header.msg_hdr.msg_controllen as _);
                slot.route.forget_interface();
            }
        }
        self.used = count;
        self.lone = if count > 1 { 0 } else { self.lone.wrapping_add(count as u32) };
        // A socket that was shut down gives one empty message from nobody.
        if count == 1 && self.buffers().incoming[0].msg_hdr.msg_namelen == 0 { 0 } else { count }
    }

    fn slot(&mut self, index: usize) -> (SocketAddr, &[u8], &mut [u8]) {
        let Buffers { slots, incoming, .. } = self.buffers();
        let (slot, length) = (&mut slots[index], incoming[index].msg_len as usize);
        (slot.route.peer(), &slot.request[..length.min(MAX_REQUEST)], &mut slot.reply)
    }

    fn queue(&mut self, index: usize, length: usize) {
        let position = self.queued_count;
        self.queued[position] = index as u8;
        self.queued_count += 1;
        let Buffers { slots, reply_parts, .. } = self.buffers();
        reply_parts[position] = part(&mut slots[index].reply[..length]);
    }

    fn send(&mut self, socket: &UdpSocket) {
        if self.queued_count == 1 && self.info_room == 0 {
            // The plain call copies no headers into the kernel.
            let index = usize::from(self.queued[0]);
            let Buffers { slots, reply_parts, .. } = self.buffers();
            let Slot { route, reply, .. } = &slots[index];
            _ = socket.send_to(&reply[..reply_parts[0].iov_len], route.peer());
        } else if let Some(rest) = self.send_from(socket, 0) {
            // Some routes cannot segment, for their MTU or their lack of checksum offload.
            self.may_segment = false;
            self.send_from(socket, rest);
            self.may_segment = true;
        }
        self.queued_count = 0;
    }

    fn route(&self, index: usize) -> Route {
        // SAFETY: as in `buffers`.
        unsafe { self.buffers.as_ref() }.slots[index].route
    }

    fn send_late(socket: &UdpSocket, route: &Route, reply: &[u8]) {
        let mut route = *route;
        let mut parts =
            [iovec { iov_base: reply.as_ptr().cast_mut().cast(), iov_len: reply.len() }];
        _ = send_headers(socket, &mut [route.header(&mut parts)], libc::MSG_DONTWAIT);
    }
}

fn part(bytes: &mut [u8]) -> iovec {
    iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() }
}

fn send_headers(socket: &UdpSocket, headers: &mut [mmsghdr], flags: c_int) -> io::Result<usize> {
    let (fd, count) = (socket.as_raw_fd(), headers.len() as _);
    // SAFETY: every caller has just made the headers, from routes and parts that it still holds.
    let result = unsafe { libc::sendmmsg(fd, headers.as_mut_ptr(), count, flags as _) };
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}

/// Has each packet come with the address that it was sent to.
pub fn ask_for_destinations(socket: &impl AsRawFd, is_ipv6: bool) -> io::Result<()> {
    match is_ipv6 {
        true => set_option(socket, libc::IPPROTO_IPV6, libc::IPV6_RECVPKTINFO, 1),
        false => set_option(socket, libc::IPPROTO_IP, libc::IP_PKTINFO, 1),
    }
}

fn set_option(socket: &impl AsRawFd, level: c_int, name: c_int, value: c_int) -> io::Result<()> {
    let (fd, size) = (socket.as_raw_fd(), size_of::<c_int>() as _);
    // SAFETY: the pointer and the size are those of `value`.
    match unsafe { libc::setsockopt(fd, level, name, (&raw const value).cast(), size) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
