//! The values that the library hands out.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use crate::authority::answer::{self, Asker, Transport};
use crate::authority::store::Snapshot;
use crate::dns::name::Name;
use crate::dns::rdata;
use crate::dns::record_type::RecordType;
use crate::dns::wire::{Message, Rcode, flag};

/// One record. It shows as a line of a zone file.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// The name, in lower case and without the final dot.
    pub name: String,
    /// The type, such as `A`.
    pub record_type: String,
    /// The same as a value.
    pub rtype: RecordType,
    /// The TTL in seconds.
    pub ttl: u32,
    /// The data as in a zone file: names end in a dot, and TXT is quoted.
    pub value: String,
}

impl Record {
    fn new(name: &Name, rtype: RecordType, ttl: u32, value: &[u8]) -> Self {
        let value = rdata::to_text(rtype, value);
        Self { name: name.host(), record_type: rtype.to_string(), rtype, ttl, value }
    }

    /// The value of an A or AAAA record.
    pub fn address(&self) -> Option<IpAddr> {
        self.value.parse().ok().filter(|_| matches!(self.rtype, RecordType::A | RecordType::AAAA))
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dot = if self.name == "." { "" } else { "." };
        write!(f, "{}{dot} {} IN {} {}", self.name, self.ttl, self.record_type, self.value)
    }
}

/// What a client is told.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Answer {
    /// The response code.
    pub code: Rcode,
    /// The answer section: any aliases that were followed, then the records asked for.
    pub records: Vec<Record>,
}

impl Answer {
    /// Each record's value.
    pub fn values(&self) -> Vec<&str> {
        self.records.iter().map(|record| record.value.as_str()).collect()
    }

    /// The values of the A and AAAA records.
    pub fn addresses(&self) -> Vec<IpAddr> {
        self.records.iter().filter_map(Record::address).collect()
    }

    /// Takes the way of a client's query, so that the answer cannot differ from a client's.
    pub(crate) fn of(snapshot: &Snapshot, name: &Name, rtype: RecordType) -> Self {
        let (code, records) = answer::in_process(snapshot, name.wire(), rtype, |record| {
            Some(Record::new(&Name::from_wire(record.name), record.rtype, record.ttl, record.value))
        });
        Self { code, records }
    }

    #[doc(hidden)]
    pub fn from_message(message: &Message) -> Self {
        let records =
            message.answers.iter().map(|it| Record::new(&it.name, it.rtype, it.ttl, &it.value));
        Self { code: message.rcode(), records: records.collect() }
    }
}

/// A query that has arrived; see [`Authority::queries`](crate::Authority::queries) and
/// [`Builder::on_query`](crate::Builder::on_query).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Query {
    /// Who asked.
    pub client: SocketAddr,
    /// How.
    pub transport: Transport,
    /// The name, in lower case and without the final dot.
    pub name: String,
    /// The type, such as `A`.
    pub record_type: String,
    /// The same as a value.
    pub rtype: RecordType,
    /// Whether it has got a reply.
    pub state: QueryState,
    /// What the client is told. Without a reply it is SERVFAIL, as a resolver would report.
    pub answer: Answer,
}

/// Whether a [`Query`] has got a reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum QueryState {
    /// It has.
    Answered,
    /// Not yet: it is delayed, or waits for an upstream.
    Pending,
    /// It never will: a fault or the rate limit dropped it, or its connection ended first.
    Dropped,
}

impl Query {
    /// From the reply, or else the request. `None` if that is so malformed that it has no question.
    pub(super) fn of(asker: Asker, message: &[u8], is_pending: bool) -> Option<Self> {
        let message = Message::parse(message)?;
        let (name, rtype, _) = message.questions.first()?;
        let none = || Answer { code: Rcode::SERVFAIL, records: Vec::new() };
        let (state, answer) = match (message.flags & flag::QR != 0, is_pending) {
            (true, _) => (QueryState::Answered, Answer::from_message(&message)),
            (false, true) => (QueryState::Pending, none()),
            (false, false) => (QueryState::Dropped, none()),
        };
        Some(Self {
            client: asker.address,
            transport: asker.transport,
            name: name.host(),
            record_type: rtype.to_string(),
            rtype: *rtype,
            state,
            answer,
        })
    }
}
