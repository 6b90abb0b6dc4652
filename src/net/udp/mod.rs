//! DNS over UDP: a thread for each socket, which sleeps in the kernel until packets come.

#[cfg(target_os = "linux")]
mod linux;
mod portable;
mod signer;

use std::io;
use std::net::{Shutdown, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use socket2::SockRef;
use tokio::runtime::Handle;

#[cfg(target_os = "linux")]
pub(super) use self::linux::ask_for_destinations;
use self::signer::Signer;
use super::Tuning;
use super::service::{Current, Handled, Lasting, Pending};
use crate::authority::answer::{Asker, Response, Transport};
use crate::dns::wire::Query;

/// The longest request that is read whole. Only an UPDATE comes near it.
const MAX_REQUEST: usize = 4096;
/// One batch in this many is timed; reading the clock costs a tenth of an answer.
const SAMPLE_EVERY: u32 = 64;
/// How many batches are still taken after a stop, if packets keep coming.
const DRAIN_BATCHES: u32 = 256;

/// A way to move a batch of packets through a socket.
trait Batch: 'static {
    /// Where one reply goes, and from which address.
    type Route: Send + 'static;

    /// Receives packets and returns how many. With `wait`, sleeps until there is one.
    fn receive(&mut self, socket: &UdpSocket, wait: bool) -> usize;
    /// A packet's bytes.
    fn request(&self, index: usize) -> &[u8];
    /// A packet's source and bytes, and the buffer for its reply.
    fn slot(&mut self, index: usize) -> (SocketAddr, &[u8], &mut [u8]);
    /// Marks a slot's reply for sending.
    fn queue(&mut self, index: usize, length: usize);
    /// Sends the queued replies. One that fails is lost, as any datagram may be.
    fn send(&mut self, socket: &UdpSocket);
    fn route(&self, index: usize) -> Self::Route;
    /// Sends replies that have missed their batch.
    fn send_late(socket: &UdpSocket, replies: &mut [(Self::Route, Vec<u8>)]);
}

/// A running thread. Dropping it lets it answer what is queued, and waits for it.
pub(super) struct Worker {
    socket: Arc<UdpSocket>,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Worker {
    pub fn spawn(socket: UdpSocket, service: Current, tuning: Tuning) -> io::Result<Self> {
        let (socket, stop) = (Arc::new(socket), Arc::<AtomicBool>::default());
        let state = Loop {
            socket: socket.clone(),
            stop: stop.clone(),
            lasting: service.load().lasting.clone(),
            service,
            runtime: Handle::current(),
        };
        let builder = std::thread::Builder::new().name("zonelet-udp".into());
        let thread = match tuning.portable_udp {
            #[cfg(target_os = "linux")]
            false => {
                let batch = linux::Mmsg::new(&socket)?;
                builder.spawn(move || state.run(batch, tuning.spin))
            }
            _ => {
                let batch = portable::Single::new(&socket)?;
                builder.spawn(move || state.run(batch, Duration::ZERO))
            }
        };
        Ok(Self { socket, stop, thread: Some(thread?) })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // Connected to itself, it gets no more packets: they go to the port's other sockets, such
        // as a successor's. Only Linux still lets it send to others.
        #[cfg(target_os = "linux")]
        if let Ok(address) = self.socket.local_addr() {
            _ = self.socket.connect(super::reachable(address));
        }
        self.stop.store(true, Relaxed);
        // Linux reports an error for an unconnected socket, but wakes its reader all the same.
        _ = SockRef::from(&*self.socket).shutdown(Shutdown::Read);
        if let Some(thread) = self.thread.take()
            && thread.thread().id() != std::thread::current().id()
        {
            _ = thread.join();
        }
    }
}

#[derive(Clone)]
struct Loop {
    socket: Arc<UdpSocket>,
    stop: Arc<AtomicBool>,
    service: Current,
    lasting: Arc<Lasting>,
    runtime: Handle,
}

impl Loop {
    fn run(self, batch: impl Batch, spin: Duration) {
        let _entered = self.runtime.enter();
        self.lasting.tasks.run_thread(|| self.answer(batch, spin));
    }

    fn answer<B: Batch>(&self, mut batch: B, spin: Duration) {
        let counters = self.lasting.counters_for_worker();
        let mut signer = Signer::<B>::new(self);
        let mut drain_left = DRAIN_BATCHES;
        for turn in (0..SAMPLE_EVERY).cycle() {
            let is_stopping = self.stop.load(Relaxed);
            let count = match is_stopping {
                true => batch.receive(&self.socket, false),
                false => self.receive(&mut batch, spin),
            };
            drain_left -= u32::from(is_stopping);
            if is_stopping && (count == 0 || drain_left == 0) {
                return;
            }
            let started = (turn == 0 && count > 0).then(Instant::now);
            let service = self.service.load();
            let snapshot = service.store.peek();
            if count > 2 {
                snapshot.prefetch((0..count).filter_map(|at| Query::name_in(batch.request(at))));
            }
            let mut later = Vec::new();
            for index in 0..count {
                let (address, packet, out) = batch.slot(index);
                let asker = Asker { address, transport: Transport::Udp };
                let handled = match service.intercept(packet, asker, out, &counters) {
                    Some(handled) => handled,
                    None => {
                        let response =
                            service.responder.respond_with(&snapshot, packet, asker, false, out);
                        if matches!(response, Response::Unsigned(_)) {
                            if signer.take(batch.request(index), asker, batch.route(index)) {
                                continue;
                            }
                            counters.count_unsigned();
                        }
                        let (_, packet, out) = batch.slot(index);
                        service.carry_out(response, &snapshot, (packet, asker), out, &counters)
                    }
                };
                match handled {
                    Handled::Silence => {}
                    Handled::Now(length) => batch.queue(index, length),
                    Handled::Later(replies) => later.push((replies, batch.route(index))),
                }
            }
            batch.send(&self.socket);
            if !later.is_empty() {
                self.send_later::<B>(later);
            }
            if let Some(started) = started {
                counters.sample(started.elapsed());
            }
        }
    }

    /// One task takes all of a batch, since waking the runtime costs more than a query.
    fn send_later<B: Batch>(&self, later: Vec<(Pending, B::Route)>) {
        let socket = self.socket.clone();
        self.lasting.tasks.spawn(async move {
            let count = later.len();
            let first = |(mut replies, route): (Pending, _)| async move {
                Some((route, replies.next().await?))
            };
            let replies = FuturesUnordered::from_iter(later.into_iter().map(first));
            let mut ready = replies.filter_map(std::future::ready).ready_chunks(count);
            while let Some(mut replies) = ready.next().await {
                B::send_late(&socket, &mut replies);
            }
        });
    }

    /// Waking a thread takes longer than answering, so `spin` trades CPU time for latency.
    fn receive(&self, batch: &mut impl Batch, spin: Duration) -> usize {
        if !spin.is_zero() {
            let until = Instant::now() + spin;
            while Instant::now() < until {
                if let count @ 1.. = batch.receive(&self.socket, false) {
                    return count;
                }
            }
        }
        batch.receive(&self.socket, true)
    }
}
