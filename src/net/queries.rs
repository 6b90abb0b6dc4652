//! The latest queries, for tests and the status page, and the query log that follows them.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};

use jiff::Timestamp;
use serde::Serialize;
use tokio::sync::Notify;
use tracing::{info, warn};

use super::deferred::Origin;
use crate::authority::answer::Asker;
use crate::dns::record_type::RecordType;
use crate::dns::wire::{EDNS_UDP_SIZE, Message, Query, Rcode, WireRecord, class, flag, opcode};

/// How many are kept. A log that falls further behind skips some, and so slows no query.
pub const KEPT: usize = 4096;
/// Replies over TCP can be large, so fewer of those are kept.
const MAX_BYTES: usize = 16 << 20;

/// A query as it is kept. It is parsed only when someone looks.
#[derive(Clone)]
pub struct Entry {
    /// Counts the queries from 1, in the order of their arrival.
    id: u64,
    /// The same in the order in which they ended. `None` while it waits for its reply.
    ended: Option<u64>,
    time: Timestamp,
    pub asker: Asker,
    origin: Origin,
    /// The reply, or else the request.
    pub message: Vec<u8>,
}

/// A query as `/admin/queries` lists it.
#[derive(Serialize)]
pub struct RecentQuery {
    id: u64,
    time: Timestamp,
    client: String,
    transport: String,
    pub name: String,
    pub r#type: String,
    code: String,
    answers: usize,
    origin: Origin,
    kind: Kind,
    /// What a NOERROR without an answer means: `NODATA`, `REFERRAL` or `TRUNCATED`.
    remark: Option<&'static str>,
}

/// What was asked. Only a plain query is answered by the rules that `explain` tells.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Query,
    Update,
    Notify,
    Transfer,
    Chaos,
    Other,
}

impl Kind {
    fn of(flags: u16, rtype: RecordType, class: u16) -> Self {
        match (opcode::of(flags), rtype, class) {
            (opcode::UPDATE, ..) => Self::Update,
            (opcode::NOTIFY, ..) => Self::Notify,
            (opcode::QUERY, RecordType::AXFR | RecordType::IXFR, _) => Self::Transfer,
            (opcode::QUERY, _, class::CH) => Self::Chaos,
            (opcode::QUERY, _, class::IN | class::ANY) => Self::Query,
            _ => Self::Other,
        }
    }
}

fn remark(reply: &Message, rtype: RecordType) -> Option<&'static str> {
    let has = |section: &[WireRecord], rtype| section.iter().any(|record| record.rtype == rtype);
    if reply.flags & flag::TC != 0 {
        Some("TRUNCATED")
    } else if reply.rcode() != Rcode::NOERROR || has(&reply.answers, rtype) {
        None
    } else if reply.answers.is_empty() && has(&reply.authorities, RecordType::NS) {
        Some("REFERRAL")
    } else {
        (reply.answers.is_empty() || has(&reply.authorities, RecordType::SOA)).then_some("NODATA")
    }
}

impl Entry {
    pub fn is_pending(&self) -> bool {
        self.ended.is_none()
    }

    pub fn describe(&self) -> Option<RecentQuery> {
        let message = Message::parse(&self.message)?;
        let (name, rtype, class) = message.questions.first()?;
        let is_reply = message.flags & flag::QR != 0;
        let kind = Kind::of(message.flags, *rtype, *class);
        Some(RecentQuery {
            id: self.id,
            time: self.time,
            client: self.asker.ip().to_string(),
            transport: self.asker.transport.to_string(),
            name: name.host(),
            r#type: rtype.to_string(),
            code: match (is_reply, self.is_pending()) {
                (true, _) => message.rcode().to_string(),
                (false, true) => "PENDING".into(),
                (false, false) => "DROPPED".into(),
            },
            answers: if is_reply { message.answers.len() } else { 0 },
            origin: self.origin,
            kind,
            remark: remark(&message, *rtype).filter(|_| is_reply && kind == Kind::Query),
        })
    }
}

#[derive(Default)]
pub struct QueryLog {
    recent: Mutex<Recent>,
    has_news: Notify,
}

#[derive(Default)]
struct Recent {
    /// The oldest first.
    entries: VecDeque<Entry>,
    /// The length of their messages.
    bytes: usize,
    /// How many queries have ever arrived, and how many of them have ended.
    arrived: u64,
    ended: u64,
}

impl Recent {
    fn add(&mut self, asker: Asker, origin: Origin, message: &[u8]) -> u64 {
        // Once the list is full, the oldest query's buffer is used again.
        let oldest = (self.entries.len() == KEPT).then(|| self.remove_oldest()).flatten();
        let reusable = oldest.filter(|buffer| buffer.capacity() == EDNS_UDP_SIZE);
        let mut buffer = reusable.unwrap_or_else(|| Vec::with_capacity(EDNS_UDP_SIZE));
        buffer.clear();
        buffer.extend_from_slice(message);
        self.arrived += 1;
        let (id, time) = (self.arrived, Timestamp::now());
        self.entries.push_back(Entry { id, ended: None, time, asker, origin, message: buffer });
        self.grow(message.len());
        id
    }

    /// Returns the query, if it is still kept.
    fn end(&mut self, id: u64) -> Option<&mut Entry> {
        self.ended += 1;
        let index = id.checked_sub(self.entries.front()?.id)?;
        let entry = self.entries.get_mut(index as usize)?;
        entry.ended = Some(self.ended);
        Some(entry)
    }

    fn grow(&mut self, bytes: usize) {
        self.bytes += bytes;
        while self.bytes > MAX_BYTES && self.remove_oldest().is_some() {}
    }

    fn remove_oldest(&mut self) -> Option<Vec<u8>> {
        let message = self.entries.pop_front()?.message;
        self.bytes -= message.len();
        Some(message)
    }
}

impl QueryLog {
    /// Notes a reply that is about to be sent, or a request that gets none.
    pub(super) fn note(&self, asker: Asker, origin: Origin, message: &[u8]) {
        let has_question = message.get(4..6) == Some(&[0, 1]) && Query::name_in(message).is_some();
        if has_question {
            let mut recent = self.recent();
            let id = recent.add(asker, origin, message);
            recent.end(id);
            self.has_news.notify_one();
        }
    }

    /// Notes a request whose reply comes later, and returns its id for [`Self::end`].
    pub(super) fn begin(&self, asker: Asker, origin: Origin, request: &[u8]) -> u64 {
        self.recent().add(asker, origin, request)
    }

    /// Notes its reply, or that it gets none.
    pub(super) fn end(&self, id: u64, reply: Option<(&[u8], Origin)>) {
        let mut recent = self.recent();
        if let (Some(entry), Some((reply, origin))) = (recent.end(id), reply) {
            let before = entry.message.len();
            entry.message.clear();
            entry.message.extend_from_slice(reply);
            entry.origin = origin;
            recent.bytes -= before;
            recent.grow(reply.len());
        }
        self.has_news.notify_one();
    }

    /// The queries that came after the one with this id, the oldest first.
    pub fn after(&self, id: u64) -> Vec<Entry> {
        let entries = &self.recent().entries;
        entries.range(entries.partition_point(|entry| entry.id <= id)..).cloned().collect()
    }

    /// Forgets the queries so far. Ids go on counting.
    pub fn clear(&self) {
        let mut recent = self.recent();
        recent.entries.clear();
        recent.bytes = 0;
    }

    /// Writes each query to the log, once it has ended.
    pub async fn log(self: Arc<Self>) {
        let mut logged = 0;
        loop {
            self.has_news.notified().await;
            let (mut news, count) = {
                let recent = self.recent();
                let count = (recent.ended - logged) as usize;
                let news = recent.entries.iter().rev().filter(|it| it.ended > Some(logged));
                (Vec::from_iter(news.take(count).cloned()), count)
            };
            logged += count as u64;
            if let skipped @ 1.. = count - news.len() {
                warn!("{skipped} queries came faster than they could be logged");
            }
            news.sort_by_key(|entry| entry.ended);
            for entry in news {
                let client = SocketAddr::new(entry.asker.ip(), entry.asker.address.port());
                if let Some(RecentQuery { transport, name, r#type, code, answers, .. }) =
                    entry.describe()
                {
                    info!(%client, %transport, %name, %r#type, %code, answers, "query");
                }
            }
        }
    }

    fn recent(&self) -> MutexGuard<'_, Recent> {
        self.recent.lock().expect("not poisoned")
    }
}
