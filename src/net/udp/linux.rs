//! Batches with `recvmmsg` and `sendmmsg`. The headers that point into the buffers are made for
//! each call, so no pointer outlives the borrow that it came from.
//!
//! Replies of one length that follow each other to one client go down the stack as a single
//! packet, which the kernel splits at the last moment (UDP segmentation offload).
//!
//! Three quarters of a query's time is the kernel's, so little is left to gain here. A bare
//! reflector costs 4 % more with io_uring's multishot receive than with `recvmmsg`, and container
//! runtimes block io_uring by default. GRO needs one client to send bursts of equal length. Huge
//! pages make no difference, and answering allocates nothing that another allocator could speed up.
#![allow(unsafe_code, reason = "the standard library has no batched or segmented socket calls")]

use std::io;
use std::mem::{offset_of, size_of};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV6, UdpSocket};
use std::os::fd::AsRawFd;
use std::{ptr, slice};

use libc::{c_int, cmsghdr, iovec, mmsghdr, sockaddr_in6};

use super::{Batch, MAX_REQUEST};
use crate::dns::wire::EDNS_UDP_SIZE;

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

    /// A header that moves `parts` along this route: as one datagram each, if there are several.
    fn header(&mut self, parts: &mut [iovec], info_length: usize) -> mmsghdr {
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
        message.msg_controllen = (INFO_AT - control_at + info_length) as _;
        (message.msg_iov, message.msg_iovlen) = (parts.as_mut_ptr(), parts.len() as _);
        header
    }
}

#[derive(Clone)]
#[repr(C, align(64))]
struct Slot {
    route: Route,
    request_length: usize,
    /// 0 unless a reply is queued.
    reply_length: usize,
    reply: [u8; EDNS_UDP_SIZE],
    request: [u8; MAX_REQUEST],
}

impl Slot {
    fn reply(&self) -> &[u8] {
        &self.reply[..self.reply_length]
    }
}

/// Marks the types for which all zero bytes are a value: integers, and pointers that may be null.
trait Plain {}
impl Plain for iovec {}
impl Plain for mmsghdr {}
impl Plain for Slot {}
impl<T: Plain, const N: usize> Plain for [T; N] {}

fn zeroed<T: Plain>() -> T {
    // SAFETY: see `Plain`.
    unsafe { std::mem::zeroed() }
}

pub(super) struct Mmsg {
    slots: Vec<Slot>,
    /// How many slots the last call filled.
    used: usize,
    /// How many calls in a row have given one packet.
    lone: u32,
    info_room: usize,
    may_segment: bool,
}

impl Mmsg {
    pub fn new(socket: &UdpSocket) -> io::Result<Self> {
        // Replies fit any usual path, so they go with "don't fragment" (RFC 9715) and whatever ICMP
        // says. The kernel then need not pick an IP id for each.
        _ = set_option(socket, libc::IPPROTO_IP, libc::IP_MTU_DISCOVER, libc::IP_PMTUDISC_PROBE);
        let is_wildcard = socket.local_addr()?.ip().is_unspecified();
        Ok(Self {
            slots: vec![zeroed(); BATCH],
            used: 0,
            lone: 0,
            info_room: if is_wildcard { size_of::<Control>() - INFO_AT } else { 0 },
            // A kernel that lacks the option would send the replies glued together.
            may_segment: set_option(socket, libc::SOL_UDP, libc::UDP_SEGMENT, 0).is_ok(),
        })
    }

    fn receive_at_most<const N: usize>(&mut self, socket: &UdpSocket, flags: c_int) -> usize {
        let (mut parts, mut headers): ([iovec; N], [mmsghdr; N]) = (zeroed(), zeroed());
        for ((slot, part), header) in self.slots.iter_mut().zip(&mut parts).zip(&mut headers) {
            *part = iovec { iov_base: slot.request.as_mut_ptr().cast(), iov_len: MAX_REQUEST };
            *header = slot.route.header(slice::from_mut(part), self.info_room);
        }
        let (fd, first) = (socket.as_raw_fd(), headers.as_mut_ptr());
        // SAFETY: each of the `N` headers points at its slot's buffers, with their lengths.
        let result = unsafe { libc::recvmmsg(fd, first, N as _, flags as _, ptr::null_mut()) };
        let count = usize::try_from(result).unwrap_or(0);
        for (slot, header) in self.slots.iter_mut().zip(&headers).take(count) {
            (slot.request_length, slot.reply_length) =
                (MAX_REQUEST.min(header.msg_len as usize), 0);
            if self.info_room > 0 {
                slot.route.info_length = self.info_room.min(header.msg_hdr.msg_controllen as _);
                slot.route.forget_interface();
            }
        }
        // A socket that was shut down gives one empty message from nobody.
        if count == 1 && headers[0].msg_hdr.msg_namelen == 0 { 0 } else { count }
    }

    /// Sends the replies from the slot `start` on. Returns the slot to go on from if a segmented
    /// packet was refused.
    fn send_from(&mut self, socket: &UdpSocket, start: usize, may_segment: bool) -> Option<usize> {
        let (mut parts, mut headers): ([iovec; BATCH], [mmsghdr; BATCH]) = (zeroed(), zeroed());
        let (mut free, mut first_slots, mut packets) = (&mut parts[..], [0; BATCH], 0);
        let slots = self.slots[..self.used].iter_mut().enumerate().skip(start);
        let mut queued = slots.filter(|(_, slot)| slot.reply_length > 0).peekable();
        while let Some((index, first)) = queued.next() {
            let (size, mut count) = (first.reply_length, 1);
            free[0] = part(first.reply());
            // All segments have one size, but the last may be shorter.
            while may_segment
                && free[count - 1].iov_len == size
                && let Some((_, next)) = queued
                    .next_if(|(_, it)| it.reply_length <= size && it.route.same_ends(&first.route))
            {
                free[count] = part(next.reply());
                count += 1;
            }
            let (segments, rest) = free.split_at_mut(count);
            headers[packets] = first.route.header(segments, first.route.info_length);
            (free, first_slots[packets]) = (rest, index);
            packets += 1;
        }

        let mut sent = 0;
        while sent < packets {
            match send_headers(socket, &mut headers[sent..packets], 0) {
                Ok(count) => sent += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(_) if headers[sent].msg_hdr.msg_iovlen > 1 => return Some(first_slots[sent]),
                Err(_) => sent += 1,
            }
        }
        None
    }
}

impl Batch for Mmsg {
    type Route = Route;

    fn receive(&mut self, socket: &UdpSocket, wait: bool) -> usize {
        let flags = if wait { libc::MSG_WAITFORONE } else { libc::MSG_DONTWAIT };
        self.used = match self.lone < LONE_RUN || self.lone.is_multiple_of(LONE_RUN) {
            true => self.receive_at_most::<BATCH>(socket, flags),
            false => self.receive_at_most::<1>(socket, flags),
        };
        self.lone = if self.used > 1 { 0 } else { self.lone.wrapping_add(self.used as u32) };
        self.used
    }

    fn request(&self, index: usize) -> &[u8] {
        &self.slots[index].request[..self.slots[index].request_length]
    }

    fn slot(&mut self, index: usize) -> (SocketAddr, &[u8], &mut [u8]) {
        let Slot { route, request, request_length, reply, .. } = &mut self.slots[index];
        (route.peer(), &request[..*request_length], reply)
    }

    fn queue(&mut self, index: usize, length: usize) {
        self.slots[index].reply_length = length;
    }

    fn send(&mut self, socket: &UdpSocket) {
        match &self.slots[..self.used] {
            [] | [Slot { reply_length: 0, .. }] => {}
            // The plain call copies no headers into the kernel.
            [only] if self.info_room == 0 => _ = socket.send_to(only.reply(), only.route.peer()),
            _ => {
                // Some routes cannot segment, for their MTU or their lack of checksum offload.
                if let Some(rest) = self.send_from(socket, 0, self.may_segment) {
                    self.send_from(socket, rest, false);
                }
            }
        }
    }

    fn route(&self, index: usize) -> Route {
        self.slots[index].route
    }

    fn send_late(socket: &UdpSocket, replies: &mut [(Route, Vec<u8>)]) {
        let mut parts = Vec::from_iter(replies.iter().map(|(_, reply)| [part(reply)]));
        let routes = replies.iter_mut().map(|(route, _)| route).zip(&mut parts);
        let mut headers = Vec::from_iter(routes.map(|(it, part)| it.header(part, it.info_length)));
        let mut sent = 0;
        while sent < headers.len() {
            sent += send_headers(socket, &mut headers[sent..], libc::MSG_DONTWAIT).unwrap_or(1);
        }
    }
}

/// For sending, which only reads.
fn part(bytes: &[u8]) -> iovec {
    iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() }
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
