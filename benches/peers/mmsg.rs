//! `recvmmsg` and `sendmmsg` for the load generator and the reflector. It shares no code with the
//! server, so that the yardstick does not move with what it measures.
#![allow(unsafe_code, reason = "the standard library has no batched socket calls")]

use std::net::{Ipv4Addr, UdpSocket};
use std::os::fd::AsRawFd;

pub const BATCH: usize = 64;

#[repr(C)]
struct Source {
    header: libc::cmsghdr,
    info: libc::in_pktinfo,
}

pub struct Batch {
    pub packets: [[u8; 512]; BATCH],
    pub lengths: [usize; BATCH],
    peers: [libc::sockaddr_in; BATCH],
    sources: [Source; BATCH],
    parts: [libc::iovec; BATCH],
    headers: [libc::mmsghdr; BATCH],
}

impl Batch {
    pub fn new() -> Box<Self> {
        // SAFETY: it holds only integers, and pointers that may be null.
        unsafe { Box::new_zeroed().assume_init() }
    }

    /// Has a packet go to a loopback port, and come from `source` if that is given.
    pub fn address(&mut self, index: usize, port: u16, source: Option<Ipv4Addr>) {
        let peer = &mut self.peers[index];
        (peer.sin_family, peer.sin_port) = (libc::AF_INET as _, port.to_be());
        peer.sin_addr.s_addr = Ipv4Addr::LOCALHOST.to_bits().to_be();
        let Source { header, info } = &mut self.sources[index];
        (header.cmsg_level, header.cmsg_type) = (libc::IPPROTO_IP, libc::IP_PKTINFO);
        header.cmsg_len = (size_of::<libc::cmsghdr>() + size_of::<libc::in_pktinfo>()) as _;
        info.ipi_spec_dst.s_addr = source.map_or(0, |source| source.to_bits().to_be());
    }

    fn point(&mut self, index: usize, length: usize) {
        self.parts[index] =
            libc::iovec { iov_base: self.packets[index].as_mut_ptr().cast(), iov_len: length };
        let message = &mut self.headers[index].msg_hdr;
        (message.msg_iov, message.msg_iovlen) = (&raw mut self.parts[index], 1);
        message.msg_name = (&raw mut self.peers[index]).cast();
        message.msg_namelen = size_of::<libc::sockaddr_in>() as _;
        let has_source = self.sources[index].info.ipi_spec_dst.s_addr != 0;
        message.msg_control = (&raw mut self.sources[index]).cast();
        message.msg_controllen = if has_source { size_of::<Source>() as _ } else { 0 };
    }

    /// Receives into a batch that has no sources set. With `wait`, sleeps until a packet comes.
    pub fn receive(&mut self, socket: &UdpSocket, wait: bool) -> usize {
        (0..BATCH).for_each(|index| self.point(index, 512));
        let flags = if wait { libc::MSG_WAITFORONE } else { libc::MSG_DONTWAIT };
        let (fd, headers) = (socket.as_raw_fd(), self.headers.as_mut_ptr());
        // SAFETY: `point` has just aimed each header at buffers in `self`, with their lengths.
        let count =
            unsafe { libc::recvmmsg(fd, headers, BATCH as _, flags as _, std::ptr::null_mut()) };
        let count = count.max(0) as usize;
        (0..count).for_each(|index| self.lengths[index] = self.headers[index].msg_len as usize);
        count
    }

    pub fn send(&mut self, socket: &UdpSocket, count: usize) {
        (0..count).for_each(|index| self.point(index, self.lengths[index].min(512)));
        // SAFETY: as in `receive`, for the first `count` headers.
        let sent =
            unsafe { libc::sendmmsg(socket.as_raw_fd(), self.headers.as_mut_ptr(), count as _, 0) };
        assert_eq!(sent as usize, count, "{}", std::io::Error::last_os_error());
    }
}
