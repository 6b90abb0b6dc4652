//! The load generator. It checks each reply, so that a fast wrong answer cannot count.

use std::net::{Ipv4Addr, UdpSocket};
use std::time::{Duration, Instant};

use super::mmsg::{BATCH, Batch};
use super::servers::Server;
use super::workload::Workload;

const SLICE: Duration = Duration::from_millis(100);
const IN_FLIGHT: usize = 128;
/// A query without a reply by then is lost.
const LOSS_AFTER: Duration = Duration::from_secs(1);
const LATENCY_INTERVAL: Duration = Duration::from_micros(50);

/// Whom the queries seem to come from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Clients {
    /// One socket, as from dnsperf or a busy forwarder.
    One,
    /// 250 loopback addresses in turn, so that no two replies in a batch go to one client.
    Many,
}

pub struct Generator {
    workload: Workload,
    clients: Clients,
    queries: Vec<Vec<u8>>,
    next: usize,
    socket: UdpSocket,
    outgoing: Box<Batch>,
    incoming: Box<Batch>,
    pub lost: usize,
}

impl Generator {
    pub fn new(workload: Workload, clients: Clients) -> Self {
        let socket =
            UdpSocket::bind(if clients == Clients::One { "127.0.0.1:0" } else { "0.0.0.0:0" })
                .unwrap();
        socket2::SockRef::from(&socket).set_recv_buffer_size(4 << 20).unwrap();
        let (outgoing, incoming) = (Batch::new(), Batch::new());
        Self {
            workload,
            clients,
            queries: workload.queries(),
            next: 0,
            socket,
            outgoing,
            incoming,
            lost: 0,
        }
    }

    fn send(&mut self, server: &Server, count: usize) {
        for index in 0..count {
            self.next += 1;
            let query = &self.queries[self.next % self.queries.len()];
            let packet = &mut self.outgoing.packets[index];
            packet[..query.len()].copy_from_slice(query);
            packet[..2].copy_from_slice(&(self.next as u16).to_be_bytes());
            self.outgoing.lengths[index] = query.len();
            let source = Ipv4Addr::new(127, 0, 1, 1 + (self.next % 250) as u8);
            self.outgoing.address(
                index,
                server.port,
                (self.clients == Clients::Many).then_some(source),
            );
        }
        self.outgoing.send(&self.socket, count);
    }

    fn receive(&mut self, server: &Server) -> usize {
        let count = self.incoming.receive(&self.socket, false);
        let expected = self.workload.expected(server.kind);
        for reply in &self.incoming.packets[..count] {
            assert_eq!((reply[3] & 0x0f, reply[7]), expected, "{:?} answered wrongly", server.kind);
        }
        count
    }

    /// Keeps the server busy for one slice, and returns its CPU microseconds for each answer.
    pub fn cost(&mut self, server: &Server) -> f64 {
        let (before, started) = (server.cpu_time(), Instant::now());
        let (mut sent, mut answered) = (0, 0);
        while started.elapsed() < SLICE || answered < sent && started.elapsed() < SLICE + LOSS_AFTER
        {
            let room = (IN_FLIGHT + answered).saturating_sub(sent).min(BATCH);
            if room > 0 && started.elapsed() < SLICE {
                self.send(server, room);
                sent += room;
            }
            answered += self.receive(server);
        }
        self.lost += sent.saturating_sub(answered);
        // The kernel books a thread's time when it goes to sleep.
        std::thread::sleep(Duration::from_millis(1));
        // A thread that ends takes its time with it. The median passes over such a round.
        server.cpu_time().saturating_sub(before).as_secs_f64() * 1e6 / answered as f64
    }

    /// Asks at a fixed rate for one slice, and returns the median latency in microseconds.
    pub fn latency(&mut self, server: &Server) -> f64 {
        let started = Instant::now();
        let (first_id, mut sent_at, mut latencies) = (self.next + 1, Vec::new(), Vec::new());
        loop {
            let now = started.elapsed();
            if now < SLICE && now >= LATENCY_INTERVAL * sent_at.len() as u32 {
                sent_at.push(now);
                self.send(server, 1);
            } else if now >= SLICE && (latencies.len() >= sent_at.len() || now > SLICE + LOSS_AFTER)
            {
                break;
            }
            let count = self.receive(server);
            let now = started.elapsed();
            for reply in &self.incoming.packets[..count] {
                let index = u16::from_be_bytes([reply[0], reply[1]]).wrapping_sub(first_id as u16);
                latencies.extend(
                    sent_at.get(usize::from(index)).map(|&at| (now - at).as_secs_f64() * 1e6),
                );
            }
        }
        self.lost += sent_at.len().saturating_sub(latencies.len());
        // Lets a spinning server go to sleep before the next one is measured.
        std::thread::sleep(Duration::from_millis(1));
        median(latencies)
    }
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
