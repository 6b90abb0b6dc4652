//! One TCP or TLS connection to an upstream, which all its queries share (RFC 7766).

use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpSocket;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use crate::dns::wire::with_length;
use crate::forward::policy::{DEADLINE, Failure};
use crate::forward::upstream::Endpoint;
use crate::tasks::Tasks;

/// A connection without a new query for this long is closed.
const IDLE: Duration = Duration::from_secs(20);
/// A resend takes a new connection if the old one has brought nothing for this long. After a change
/// of network, nothing tells that one is dead.
const STALLED: Duration = Duration::from_millis(900);
const MAX_QUEUED: usize = 256;

type Waiter = oneshot::Sender<Vec<u8>>;

/// It is opened when it is needed.
#[derive(Default)]
pub struct Connection(Mutex<Option<Handle>>);

#[derive(Clone)]
struct Handle {
    queries: mpsc::Sender<(Vec<u8>, Waiter)>,
    progress: Arc<Mutex<Progress>>,
}

struct Progress {
    /// When it was opened, or last brought a reply.
    at: Instant,
    has_replied: bool,
    /// Why it ended.
    failure: Option<Failure>,
}

impl Connection {
    /// The reply to `packet`, whose id may have changed.
    pub async fn exchange(
        &self,
        endpoint: &Endpoint,
        packet: Vec<u8>,
        is_resend: bool,
        tasks: &Tasks,
        is_marked: bool,
    ) -> Result<Vec<u8>, Failure> {
        loop {
            let Handle { queries, progress } =
                self.handle(is_resend, || open(endpoint.clone(), tasks, is_marked));
            let (waiter, reply) = oneshot::channel();
            _ = queries.send((packet.clone(), waiter)).await;
            if let Ok(reply) = reply.await {
                return Ok(reply);
            }
            // A server may close a connection that it has served at any time.
            let progress = progress.lock().expect("not poisoned");
            if !progress.has_replied {
                return Err(progress.failure.clone().unwrap_or(Failure::Silent));
            }
        }
    }

    fn handle(&self, is_resend: bool, open: impl FnOnce() -> Handle) -> Handle {
        let mut current = self.0.lock().expect("not poisoned");
        current.take_if(|Handle { queries, progress }| {
            let progress = progress.lock().expect("not poisoned");
            let has_ended = queries.is_closed() || progress.failure.is_some();
            has_ended || is_resend && progress.at.elapsed() > STALLED
        });
        current.get_or_insert_with(open).clone()
    }
}

fn open(endpoint: Endpoint, tasks: &Tasks, is_marked: bool) -> Handle {
    let (queries, queue) = mpsc::channel(MAX_QUEUED);
    let progress = Progress { at: Instant::now(), has_replied: false, failure: None };
    let progress = Arc::new(Mutex::new(progress));
    let mut carrier = Carrier { queue, waiters: Mutex::default(), progress: progress.clone() };
    tasks.spawn(async move {
        let failure =
            carrier.run(&endpoint, is_marked).await.err().map_or(Failure::Silent, Failure::from);
        // Dropping the carrier wakes those who read this.
        carrier.progress.lock().expect("not poisoned").failure = Some(failure);
    });
    Handle { queries, progress }
}

/// The task of one connection.
struct Carrier {
    queue: mpsc::Receiver<(Vec<u8>, Waiter)>,
    /// By the query's id.
    waiters: Mutex<HashMap<u16, Waiter>>,
    progress: Arc<Mutex<Progress>>,
}

impl Carrier {
    async fn run(&mut self, endpoint: &Endpoint, is_marked: bool) -> io::Result<()> {
        let address = endpoint.address;
        let socket = if address.is_ipv6() { TcpSocket::new_v6() } else { TcpSocket::new_v4() }?;
        if is_marked {
            super::hop_limit::mark((&socket).into(), address)?;
        }
        let stream = timeout(DEADLINE, socket.connect(address)).await??;
        stream.set_nodelay(true)?;
        #[cfg(feature = "tls")]
        if let crate::forward::upstream::Protocol::Tls(name) = &endpoint.protocol {
            return self.carry(timeout(DEADLINE, super::tls::connect(name, stream)).await??).await;
        }
        self.carry(stream).await
    }

    async fn carry(&mut self, stream: impl AsyncRead + AsyncWrite) -> io::Result<()> {
        let (reader, mut writer) = tokio::io::split(stream);
        let (queue, waiters, progress) = (&mut self.queue, &self.waiters, &self.progress);
        let waiters = || waiters.lock().expect("not poisoned");
        let write = async {
            let mut id = 0_u16;
            while let Ok(Some((mut packet, waiter))) = timeout(IDLE, queue.recv()).await {
                id = id.wrapping_add(1);
                packet[..2].copy_from_slice(&id.to_be_bytes());
                if usize::from(id).is_multiple_of(MAX_QUEUED) {
                    waiters().retain(|_, waiter| !waiter.is_closed());
                }
                waiters().insert(id, waiter);
                timeout(DEADLINE, writer.write_all(&with_length(&packet))).await??;
                timeout(DEADLINE, writer.flush()).await??;
            }
            timeout(DEADLINE, writer.shutdown()).await?
        };
        let read = async {
            let mut reader = tokio::io::BufReader::new(reader);
            loop {
                let mut reply = vec![0; reader.read_u16().await?.into()];
                reader.read_exact(&mut reply).await?;
                let id = reply.first_chunk().copied().map(u16::from_be_bytes);
                if let Some(waiter) = id.and_then(|id| waiters().remove(&id)) {
                    let mut progress = progress.lock().expect("not poisoned");
                    (progress.at, progress.has_replied) = (Instant::now(), true);
                    _ = waiter.send(reply);
                }
            }
        };
        tokio::select! {
            written = write => written,
            read = read => read,
        }
    }
}
