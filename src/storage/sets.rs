//! Record sets: as edits work on them, and packed, as a zone holds them.

use std::sync::Arc;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::content;
use super::unsound::{Fault, MAX_COMMENTS_SIZE};
use crate::authority::store::{Node, OwnedNode, Set, check_values};
use crate::dns::rdata;
use crate::dns::record_type::RecordType;

/// The records of one name and type.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RecordSet {
    pub rtype: RecordType,
    pub ttl: u32,
    pub records: Vec<Record>,
    pub comments: Vec<Comment>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    /// The text that the API shows.
    pub content: String,
    /// The same in wire form.
    pub value: Vec<u8>,
    pub disabled: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Comment {
    pub content: String,
    pub account: String,
    pub modified_at: i64,
}

impl Record {
    /// An enabled record with this valid data.
    pub fn from_value(rtype: RecordType, value: Vec<u8>) -> Self {
        Self { content: rdata::to_text(rtype, &value), value, disabled: false }
    }

    /// Whether its text gives its data again. Records are stored as text, so one that fails this
    /// would be lost or altered.
    pub fn reads_back(&self, rtype: RecordType) -> bool {
        content::parse(rtype, &self.content).is_ok_and(|value| value == self.value)
    }

    /// For a SOA. The rest of its text stays as it was written, such as an `@` in the mailbox.
    pub fn set_serial(&mut self, serial: u32) {
        self.value = rdata::soa::with_serial(&self.value, serial);
        let (mut fields, serial) = (Vec::from_iter(self.content.split(' ')), serial.to_string());
        if let [_, _, field, _, _, _, _] = &mut fields[..] {
            *field = &serial;
        }
        self.content = fields.join(" ");
        if !self.reads_back(RecordType::SOA) {
            self.content = rdata::to_text(RecordType::SOA, &self.value);
        }
    }
}

impl RecordSet {
    pub fn empty(rtype: RecordType) -> Self {
        Self { rtype, ttl: 0, records: Vec::new(), comments: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty() && self.comments.is_empty()
    }

    /// The records that are served.
    pub fn enabled(&self) -> impl Iterator<Item = &Record> {
        self.records.iter().filter(|record| !record.disabled)
    }

    /// Whether its wire form says all that there is to say.
    fn is_plain(&self) -> bool {
        let is_plain =
            |it: &Record| !it.disabled && it.content == rdata::to_text(self.rtype, &it.value);
        self.comments.is_empty() && self.records.iter().all(is_plain)
    }

    pub(super) fn from_plain(set: Set<'_>) -> Self {
        let records = set.values().map(|value| Record::from_value(set.rtype(), value.into()));
        Self { ttl: set.ttl(), records: records.collect(), ..Self::empty(set.rtype()) }
    }

    pub fn check(&self) -> Result<(), Fault> {
        let mut seen = HashSet::default();
        let repeated =
            self.records.iter().find(|it| !seen.insert(rdata::identity(self.rtype, &it.value)));
        let comments = self.comments.iter().map(|c| 32 + c.content.len() + c.account.len());
        if let Some(repeated) = repeated {
            return Err(Fault::Repeated(repeated.content.clone()));
        }
        check_values(self.rtype, self.records.iter().map(|record| &record.value[..]))?;
        if comments.sum::<usize>() > MAX_COMMENTS_SIZE { Err(Fault::LongComments) } else { Ok(()) }
    }
}

/// The sets of one name, sorted by type. The store reads the node where it lies.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Sets {
    /// Nearly all names need no more than their wire form.
    Plain(OwnedNode),
    /// The others have comments, disabled records, or text that was spelled in another way.
    Detailed(Arc<(OwnedNode, Vec<RecordSet>)>),
}

impl Sets {
    /// Packs sets that have passed their checks, none of which is empty.
    pub(super) fn pack(mut sets: Vec<RecordSet>) -> Self {
        sets.sort_by_key(|set| set.rtype);
        let served = sets.iter().filter(|set| set.enabled().next().is_some());
        let node = OwnedNode::new(
            served.map(|set| (set.rtype, set.ttl, set.enabled().map(|record| &record.value[..]))),
        );
        match sets.iter().all(RecordSet::is_plain) {
            true => Self::Plain(node),
            false => Self::Detailed(Arc::new((node, sets))),
        }
    }

    /// The enabled records.
    pub fn node(&self) -> Node<'_> {
        match self {
            Self::Plain(node) => node.node(),
            Self::Detailed(both) => both.0.node(),
        }
    }

    pub fn unpack(&self) -> Vec<RecordSet> {
        match self {
            Self::Plain(node) => node.node().sets().map(RecordSet::from_plain).collect(),
            Self::Detailed(both) => both.1.clone(),
        }
    }

    pub(super) fn get(&self, rtype: RecordType) -> Option<RecordSet> {
        match self {
            Self::Plain(node) => node.node().get(rtype).map(RecordSet::from_plain),
            Self::Detailed(both) => both.1.iter().find(|set| set.rtype == rtype).cloned(),
        }
    }

    pub(super) fn has(&self, rtype: RecordType) -> bool {
        match self {
            Self::Plain(node) => node.node().get(rtype).is_some(),
            Self::Detailed(both) => both.1.iter().any(|set| set.rtype == rtype),
        }
    }
}
