//! The routes for `zonelet backup` and `zonelet restore`. Both stream, so the server never
//! holds a backup's text.

use std::collections::BTreeMap;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::StatusCode;
use futures::{StreamExt, stream};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::time::{sleep, timeout};

use super::Call;
use super::reply::{Failure, Reply};
use crate::dns::name::Name;
use crate::dns::rdata;
use crate::dns::record_type::RecordType;
use crate::dns::serial::later;
use crate::dns::wire::flag;
use crate::net::client::{self, Question};
use crate::sources::written::Service;
use crate::storage::backup::Backup;
use crate::storage::model::{Kind, Written};
use crate::storage::restore::{Event, Restore};
use crate::storage::{format, metadata};
use crate::text::values::parse_server;

/// The one path whose body is read as it comes.
pub const RESTORE: &str = "/api/zonelet/restore";
/// How many backups may run at once. A restore counts as all of them.
pub const AT_ONCE: u32 = 4;
/// How long a client may leave the stream standing.
const STALL: Duration = Duration::from_secs(30);
const CHUNK: usize = 64 << 10;
/// How long a restore waits for the serials of secondaries, and how many it asks for at once.
const ASKING: (Duration, usize) = (Duration::from_secs(2), 64);

async fn take_turn(call: &Call, share: u32) -> Result<OwnedSemaphorePermit, Failure> {
    let busy = |why| Failure::new(StatusCode::SERVICE_UNAVAILABLE, format!("{why}; try again"));
    if !call.service.storage.has_loaded() {
        return Err(busy("the written records are still loading"));
    }
    let turn = timeout(STALL, call.backend.backups.clone().acquire_many_owned(share)).await;
    turn.ok().and_then(Result::ok).ok_or_else(|| busy("other backups or a restore are running"))
}

pub async fn backup(call: &Call) -> Result<Reply, Failure> {
    let turn = take_turn(call, 1).await?;
    let (backup, tasks) = (call.service.storage.backup().await?, call.service.feed.tasks().clone());
    let (sender, mut chunks) = mpsc::channel(4);
    let write = move || {
        let (mut out, _turn) = (BufWriter::with_capacity(CHUNK, Download(sender)), turn);
        // A client sees by the missing checksum that it has not got all.
        _ = backup.write(&mut out).and_then(|()| out.flush());
        drop(out.into_parts());
    };
    call.service.feed.tasks().spawn(async move { tasks.blocking(write).await });
    let chunks = stream::poll_fn(move |context| chunks.poll_recv(context));
    Ok(Reply::Stream(Body::from_stream(chunks.map(io::Result::Ok))))
}

/// Reads and checks all of the backup before it changes anything. From then on it does not depend
/// on its client.
pub async fn restore(call: &Call) -> Result<Reply, Failure> {
    let (turn, service) = (take_turn(call, AT_ONCE).await?, call.service.clone());
    let is_dry = match call.parameter("dry_run") {
        None | Some("false") => false,
        Some("true") => true,
        Some(other) => return Err(format!("dry_run={other:?} is not true or false").into()),
    };
    let backup = receive(call).await?;
    let at_secondaries = ask_secondaries(&service, &backup.state).await;
    let (feed, signed) = (service.feed.clone(), service.config.sign.clone());
    let restore = Arc::new(Restore { backup, feed, signed, at_secondaries });
    let changes = restore.prepare(&service.storage).await?;
    let (sender, mut events) = mpsc::unbounded_channel();
    call.service.feed.tasks().spawn(async move {
        let tell = |event: Event| _ = sender.send(format::to_json(&event) + "\n");
        changes.into_iter().for_each(|change| tell(Event::Change(change)));
        let stored = |done, all| tell(Event::Stored(done, all));
        let outcome = if is_dry { Ok(()) } else { restore.apply(&service.storage, stored).await };
        drop(turn);
        tell(outcome.map_or_else(|why| Event::Error(why.to_string()), Event::Done));
    });
    let events = stream::poll_fn(move |context| events.poll_recv(context));
    Ok(Reply::Stream(Body::from_stream(events.map(io::Result::Ok))))
}

async fn receive(call: &Call) -> Result<Backup, Failure> {
    let body = call.upload.lock().expect("not poisoned").take().unwrap_or_default();
    let (mut body, (sender, chunks)) = (body.into_data_stream(), mpsc::channel(16));
    // It goes on after a fault, since a client that is still sending would not hear of that.
    let pump = async move {
        while let Ok(Some(Ok(chunk))) = timeout(STALL, body.next()).await {
            _ = sender.send(chunk).await;
        }
    };
    let upload = BufReader::with_capacity(CHUNK, Upload { chunks, rest: Bytes::new() });
    let read = call.service.feed.tasks().blocking(|| Backup::read(upload));
    let (backup, ()) = tokio::join!(read, pump);
    Ok(backup.map_err(|why| format!("the backup is not taken: {why}"))?)
}

/// The latest serial of each zone at the servers that are notified of it. If the backup's server
/// is lost, only they know how far it had come.
async fn ask_secondaries(service: &Service, saved: &Written) -> BTreeMap<Name, u32> {
    let mut asked = Vec::new();
    for zone in saved.zones.values().filter(|zone| zone.header.kind != Kind::Slave) {
        let own = zone.header.metadata.get(metadata::ALSO_NOTIFY).iter();
        let own = own.filter_map(|text| parse_server(text, 53).ok());
        let servers = service.config.notify.iter().map(|it| it.0).chain(own);
        asked.extend(servers.map(|server| (server, zone.apex.clone())));
    }
    // Each server has its own share, so that a silent one holds up no other.
    asked.sort();
    let of_servers = asked.chunk_by(|one, next| one.0 == next.0).map(Vec::from);
    let of_servers = Vec::from_iter(of_servers.map(|questions| {
        let ask = |(server, apex): (_, Name)| async move {
            let question = Question { flags: 0, ..Question::new(apex.clone(), RecordType::SOA) };
            let reply = client::exchange(server, &question).await.ok()?;
            let soa =
                reply.answers.iter().find(|it| (&it.name, it.rtype) == (&apex, question.rtype));
            let serial = rdata::soa::serial(&soa.filter(|_| reply.flags & flag::AA != 0)?.value)?;
            Some((apex, serial))
        };
        stream::iter(questions).map(ask).buffer_unordered(ASKING.1).boxed()
    }));
    let replies = stream::select_all(of_servers).take_until(sleep(ASKING.0));
    let mut serials = BTreeMap::new();
    for (apex, serial) in replies.collect::<Vec<_>>().await.into_iter().flatten() {
        serials.entry(apex).and_modify(|it| *it = later(*it, serial)).or_insert(serial);
    }
    serials
}

/// A reply's body, for a thread that may block.
struct Download(mpsc::Sender<Vec<u8>>);

impl Write for Download {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = Handle::current().block_on(self.0.send_timeout(bytes.into(), STALL));
        sent.map(|()| bytes.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A request's body, likewise.
struct Upload {
    chunks: mpsc::Receiver<Bytes>,
    rest: Bytes,
}

impl Read for Upload {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.rest.is_empty() {
            let Some(chunk) = self.chunks.blocking_recv() else { return Ok(0) };
            self.rest = chunk;
        }
        let length = out.len().min(self.rest.len());
        out[..length].copy_from_slice(&self.rest.split_to(length));
        Ok(length)
    }
}
