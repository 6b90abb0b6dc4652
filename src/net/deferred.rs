//! The seam for requests that cannot be answered on the spot.

use std::pin::Pin;
use std::sync::Arc;

use futures::stream::{self, BoxStream, StreamExt};
use tokio::sync::{Semaphore, mpsc};

use crate::authority::answer::{Asker, Reply};
use crate::authority::store::Snapshot;
use crate::dns::wire::ExtendedError;
use crate::tasks::Tasks;

pub const BUSY: ExtendedError =
    ExtendedError(ExtendedError::OTHER, "too many requests are under way");

/// A request that needs I/O: an UPDATE, a transfer or a signed query.
pub struct Request {
    /// The request as it came.
    pub packet: Vec<u8>,
    /// Who sent it.
    pub asker: Asker,
    /// The reply that the responder made; see [`Response`](crate::authority::answer::Response).
    pub local_reply: Vec<u8>,
    /// Takes each message to send, without a length prefix. It holds few, so a transfer goes at
    /// the pace of its reader, and fails once the asker is gone.
    pub replies: mpsc::Sender<Vec<u8>>,
}

impl Request {
    /// A request, and the other end of its replies.
    pub(super) fn new(packet: &[u8], asker: Asker, local_reply: &[u8]) -> (Self, Later) {
        let (replies, mut receiver) = mpsc::channel(2);
        let later = stream::poll_fn(move |context| receiver.poll_recv(context));
        let later = later.map(|reply| (reply, Origin::Own)).boxed();
        (Self { packet: packet.into(), asker, local_reply: local_reply.into(), replies }, later)
    }
}

/// The reply to a request, or the way that its replies will come.
pub enum Replies {
    /// It is in the caller's buffer.
    Now(Reply, Origin),
    /// With the origin that is expected.
    Later(Later, Origin),
}

/// Where a reply comes from. If its parts differ, the later variant counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Own,
    Cached,
    Forwarded,
    /// From the cache, after its TTL, since no upstream answers.
    Stale,
    /// An injected fault has made or delayed it.
    Fault,
}

/// Each message to send, without a length prefix. Some work is done only while this is awaited.
pub type Later = BoxStream<'static, (Vec<u8>, Origin)>;

/// Takes the queries that the responder leaves to upstreams.
pub trait Forward: Send + Sync {
    /// The responder's `local` reply is in `out`.
    fn forward(
        &self,
        snapshot: &Snapshot,
        request: (&[u8], Asker),
        local: Reply,
        out: &mut [u8],
    ) -> Replies;
}

/// Handles one kind of [`Request`] on the async runtime, away from the query path.
pub trait Deferred: Send + Sync + 'static {
    /// The work that sends the replies to `request`. This is called in the order of arrival, on
    /// the thread that reads the socket. The caller bounds how many run at once.
    fn handle(self: Arc<Self>, request: Request) -> Pin<Box<dyn Future<Output = ()> + Send>>;
}

/// A [`Deferred`] with its own bound, so that a slow one holds up no other.
pub struct BoundedHandler {
    handler: Arc<dyn Deferred>,
    permits: Arc<Semaphore>,
}

impl BoundedHandler {
    /// Lets `limit` requests run at once.
    pub fn new(handler: Arc<dyn Deferred>, limit: usize) -> Self {
        Self { handler, permits: Arc::new(Semaphore::new(limit)) }
    }

    /// Starts on a request, unless too many run. It runs to its end even if the asker goes
    /// away, so that an update is never cut off halfway.
    pub(super) fn start(
        &self,
        packet: &[u8],
        asker: Asker,
        local_reply: &[u8],
        tasks: &Tasks,
    ) -> Option<Later> {
        let permit = self.permits.clone().try_acquire_owned().ok()?;
        let (request, receiver) = Request::new(packet, asker, local_reply);
        let work = self.handler.clone().handle(request);
        tasks.spawn(async move {
            work.await;
            drop(permit);
        });
        Some(receiver)
    }
}
