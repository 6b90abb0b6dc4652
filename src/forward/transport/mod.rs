//! Carries one query to an upstream, and its reply back.

pub mod hop_limit;
mod stream;
#[cfg(feature = "tls")]
mod tls;
mod udp;

use std::io;

use futures::future::BoxFuture;
use tokio::sync::Semaphore;

pub use self::stream::Connection;
use self::udp::Sockets;
use super::policy::{Attempt, Failure};
use super::upstream::Endpoint;
use crate::dns::wire::{Message, Rcode, flag};
use crate::net::client::{Question, reply_flags};
use crate::net::descriptors;
use crate::tasks::Tasks;

/// What all upstreams share.
pub struct Transport {
    pub tasks: Tasks,
    /// A question needs one of these for each open query beyond its first.
    pub further_queries: Semaphore,
    sockets: Sockets,
    /// Whether queries have a [`hop_limit`] that marks them.
    is_marked: bool,
}

impl Transport {
    pub fn new(tasks: Tasks, is_marked: bool) -> Self {
        let places = descriptors::budget().upstream_exchanges;
        Self {
            tasks,
            further_queries: Semaphore::new(places),
            sockets: Sockets::new(places / 2),
            is_marked,
        }
    }

    /// Waits for the reply for as long as the caller does. Each way has a future of its own, so
    /// that the usual one is small.
    pub fn send<'a>(
        &'a self,
        (endpoint, connection): (&'a Endpoint, &'a Connection),
        question: &'a Question,
        attempt: Attempt,
    ) -> BoxFuture<'a, Result<Message, Failure>> {
        if attempt.is_stream {
            return Box::pin(async move {
                let (packet, is_resend) = (question.packet(attempt.has_edns)?, attempt.is_resend);
                let reply = connection
                    .exchange(endpoint, packet, is_resend, &self.tasks, self.is_marked)
                    .await?;
                let unfit = || Failure::Unreachable("its reply does not fit the question".into());
                read(question, 0, &reply).ok_or_else(unfit)?
            });
        }
        Box::pin(async move {
            let packet = question.packet(attempt.has_edns)?;
            let read = |reply: &[u8]| read(question, reply_flags(&packet, reply)?, reply);
            self.sockets.exchange(&endpoint.address, &packet, self.is_marked, read).await?
        })
    }
}

/// Takes a reply that has the query's id. `None` if it is about another question.
fn read(question: &Question, flags: u16, reply: &[u8]) -> Option<Result<Message, Failure>> {
    // Some routers cut a datagram short, and do not set TC.
    let Some(message) = Message::parse(reply).filter(|_| flags & flag::TC == 0) else {
        return Some(Err(Failure::Truncated));
    };
    // A server that refuses a query, or cannot read it, may send just a header.
    let is_bare_error = message.questions.is_empty()
        && !matches!(message.rcode(), Rcode::NOERROR | Rcode::NXDOMAIN);
    (is_bare_error || question.is_answered_by(&message)).then_some(Ok(message))
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        #[cfg(feature = "tls")]
        if let Some(cause) = tls::certificate_fault(&error) {
            return Self::Certificate(cause);
        }
        Self::Unreachable(error.to_string())
    }
}
