//! DNS over TCP (RFC 7766): pipelined, with deferred replies sent as they come.

use std::cell::RefCell;
use std::io;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::{FuturesUnordered, StreamExt};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until, timeout};

use super::connections::Activity;
use super::descriptors;
use super::service::{Current, Handled};
use crate::authority::answer::Asker;
use crate::dns::wire::MAX_MESSAGE;

/// How many deferred requests one connection may have under way before it is read no further.
const MAX_PENDING: usize = 16;
/// Replies are gathered up to this size and written together.
const WRITE_BATCH: usize = 16 << 10;
const READ_SIZE: usize = 2 << 10;

thread_local! {
    /// One buffer of the largest size per thread, instead of one per connection.
    static REPLY: RefCell<Vec<u8>> = RefCell::new(vec![0; MAX_MESSAGE]);
}

/// The bounds on TCP clients.
#[derive(Debug, Clone, Copy)]
pub struct TcpLimits {
    /// How many connections stay open; a further one closes the idlest.
    pub connections: usize,
    /// How long a connection may carry no message.
    pub idle: Duration,
    /// How long one message may take to arrive, or to be taken by the client.
    pub message: Duration,
}

impl Default for TcpLimits {
    fn default() -> Self {
        let connections = descriptors::budget().tcp_connections;
        Self { connections, idle: Duration::from_secs(10), message: Duration::from_secs(5) }
    }
}

/// Answers on one connection, plain or encrypted, until it ends.
pub(super) async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    asker: Asker,
    service: Current,
    activity: Activity,
    limits: TcpLimits,
    stop: watch::Receiver<bool>,
) -> io::Result<()> {
    let (input, output, pending) = Default::default();
    Connection { stream, asker, service, activity, limits, input, output, pending }.run(stop).await
}

struct Connection<S> {
    stream: S,
    asker: Asker,
    service: Current,
    activity: Activity,
    limits: TcpLimits,
    input: Vec<u8>,
    output: Vec<u8>,
    pending: FuturesUnordered<BoxFuture<'static, ()>>,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Connection<S> {
    async fn run(mut self, mut stop: watch::Receiver<bool>) -> io::Result<()> {
        let (late_sender, mut late_replies) = mpsc::channel(1);
        let mut is_reading = true;
        let mut deadline = Instant::now() + self.limits.idle;
        loop {
            self.answer_input(&late_sender);
            if !self.output.is_empty() {
                // Before the write, so that a client which has its reply is never the idlest.
                self.activity.touch();
                timeout(self.limits.message, self.stream.write_all(&self.output)).await??;
                timeout(self.limits.message, self.stream.flush()).await??;
                self.output.clear();
                let wait =
                    if self.input.is_empty() { self.limits.idle } else { self.limits.message };
                deadline = Instant::now() + wait;
                continue;
            }
            let is_waiting = !self.pending.is_empty() || !late_replies.is_empty();
            if !is_reading && !is_waiting {
                return timeout(self.limits.message, self.stream.shutdown()).await?;
            }
            let starts_message = self.input.is_empty();
            let may_read = is_reading && self.pending.len() < MAX_PENDING;
            self.input.reserve(READ_SIZE);
            tokio::select! {
                biased;
                Some(reply) = late_replies.recv() => push_frame(&mut self.output, &reply),
                Some(()) = self.pending.next() => {}
                read = self.stream.read_buf(&mut self.input), if may_read => {
                    is_reading = read? > 0;
                    if starts_message {
                        deadline = deadline.min(Instant::now() + self.limits.message);
                    }
                    // Reading must not outrank the deadline, or a stream of junk would never end.
                    if !is_waiting && Instant::now() > deadline + self.limits.message {
                        return Ok(());
                    }
                }
                _ = stop.changed(), if is_reading => is_reading = false,
                () = sleep_until(deadline), if !is_waiting => return Ok(()),
            }
        }
    }

    /// Answers the whole messages that have arrived, as far as the bounds allow.
    fn answer_input(&mut self, late_sender: &mpsc::Sender<Vec<u8>>) {
        let Self { service, asker, input, output, pending, .. } = self;
        let (service, mut rest) = (service.load(), &input[..]);
        while output.len() < WRITE_BATCH
            && pending.len() < MAX_PENDING
            && let Some((length, tail)) = rest.split_first_chunk()
            && let Some((packet, tail)) = tail.split_at_checked(u16::from_be_bytes(*length).into())
        {
            rest = tail;
            REPLY.with_borrow_mut(|reply| {
                match service.handle(
                    &service.store.peek(),
                    packet,
                    *asker,
                    reply,
                    &service.lasting.shared_counters,
                ) {
                    Handled::Silence => {}
                    Handled::Now(length) => push_frame(output, &reply[..length]),
                    Handled::Later(mut replies) => {
                        let sender = late_sender.clone();
                        pending.push(Box::pin(async move {
                            while let Some(reply) = replies.next().await
                                && sender.send(reply).await.is_ok()
                            {}
                        }));
                    }
                }
            });
        }
        input.drain(..input.len() - rest.len());
    }
}

fn push_frame(output: &mut Vec<u8>, message: &[u8]) {
    output.extend((message.len() as u16).to_be_bytes());
    output.extend_from_slice(message);
}
