//! The seam for requests that cannot be answered on the spot.

use std::pin::Pin;

use tokio::sync::mpsc;

use crate::answer::Asker;

/// A request that needs I/O: forwarding, an UPDATE, a transfer or a signed query.
pub struct Request {
    /// The request as it came.
    pub packet: Vec<u8>,
    /// Who sent it.
    pub asker: Asker,
    /// The reply that the responder made; see [`Response`](crate::answer::Response).
    pub local_reply: Vec<u8>,
    /// Takes each message to send, without a length prefix. It holds few, so a transfer goes at
    /// the pace of its reader, and fails once the asker is gone.
    pub replies: mpsc::Sender<Vec<u8>>,
}

/// Handles one kind of [`Request`] on the async runtime, away from the query path.
pub trait Deferred: Send + Sync + 'static {
    /// Sends the replies to `request`. The caller bounds how many run at once.
    fn handle(&self, request: Request) -> Pin<Box<dyn Future<Output = ()> + Send + '_>>;
}
