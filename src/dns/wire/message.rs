//! Reads a whole message into owned records, with all names uncompressed.

use super::options::option_in;
use super::{EXTENDED_ERROR_OPTION, HEADER, Rcode, flag, u16_at};
use crate::dns::name::{MAX_NAME, Name};
use crate::dns::record_type::RecordType;

/// A message.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Message {
    /// The message id.
    pub id: u16,
    /// The header's second word; see [`flag`].
    pub flags: u16,
    /// The name, type and class of each question.
    pub questions: Vec<(Name, RecordType, u16)>,
    /// The answer section, or an UPDATE's prerequisites.
    pub answers: Vec<WireRecord>,
    /// The authority section, or an UPDATE's changes.
    pub authorities: Vec<WireRecord>,
    /// The additional section, OPT and TSIG included.
    pub additionals: Vec<WireRecord>,
}

/// A record as it came. Its data is not checked against its type.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WireRecord {
    /// The owner.
    pub name: Name,
    /// The type.
    pub rtype: RecordType,
    /// The class.
    pub class: u16,
    /// The TTL.
    pub ttl: u32,
    /// The data, with names uncompressed.
    pub value: Vec<u8>,
}

impl Message {
    /// Reads a message, if it is well formed.
    pub fn parse(packet: &[u8]) -> Option<Self> {
        let mut reader = Reader { packet, at: HEADER };
        let count = |index: usize| u16_at(packet, 4 + 2 * index);
        let question = |_| Some((reader.name()?, RecordType(reader.u16()?), reader.u16()?));
        let questions = (0..count(0)?).map(question).collect::<Option<_>>()?;
        let mut section =
            |index| (0..count(index)?).map(|_| reader.record()).collect::<Option<_>>();
        let (answers, authorities, additionals) = (section(1)?, section(2)?, section(3)?);
        let (id, flags) = (u16_at(packet, 0)?, u16_at(packet, 2)?);
        Some(Self { id, flags, questions, answers, authorities, additionals })
    }

    /// The TSIG record that ends a message, and where it starts.
    #[cfg(feature = "updates")]
    pub fn tsig_of(packet: &[u8]) -> Option<(usize, WireRecord)> {
        let mut reader = Reader { packet, at: HEADER };
        let count = |index: usize| u16_at(packet, 4 + 2 * index).map(usize::from);
        for _ in 0..count(0)? {
            reader.name().and_then(|_| reader.take(4))?;
        }
        for _ in 0..count(1)? + count(2)? + count(3)?.checked_sub(1)? {
            reader.record()?;
        }
        Some((reader.at, reader.record().filter(|last| last.rtype == RecordType::TSIG)?))
    }

    /// The response code, with the upper bits that EDNS adds.
    pub fn rcode(&self) -> Rcode {
        Rcode(self.flags & flag::RCODE | self.opt().map_or(0, |opt| (opt.ttl >> 24 << 4) as u16))
    }

    /// The code of its first extended error.
    pub fn extended_error(&self) -> Option<u16> {
        u16_at(option_in(&self.opt()?.value, EXTENDED_ERROR_OPTION)?, 0)
    }

    fn opt(&self) -> Option<&WireRecord> {
        self.additionals.iter().find(|record| record.rtype == RecordType::OPT)
    }
}

struct Reader<'a> {
    packet: &'a [u8],
    at: usize,
}

impl<'a> Reader<'a> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        let bytes = self.packet.get(self.at..self.at + length)?;
        self.at += length;
        Some(bytes)
    }

    fn u16(&mut self) -> Option<u16> {
        u16_at(self.take(2)?, 0)
    }

    fn name(&mut self) -> Option<Name> {
        self.wire_name(&mut [0; _]).map(Name::from_wire)
    }

    /// Reads a name into `out`, uncompressed.
    fn wire_name<'o>(&mut self, out: &'o mut [u8; MAX_NAME]) -> Option<&'o [u8]> {
        let mut end = 0;
        let mut reader = Reader { ..*self };
        let mut resume = None;
        // A name has at most 127 labels, each behind at most one pointer; more steps are a loop.
        for _ in 0..=MAX_NAME {
            match *self.packet.get(reader.at)? {
                length @ 0..=63 => {
                    let label = reader.take(1 + usize::from(length))?;
                    out.get_mut(end..end + label.len())?.copy_from_slice(label);
                    end += label.len();
                    if length == 0 {
                        self.at = resume.unwrap_or(reader.at);
                        return Some(&out[..end]);
                    }
                }
                0xc0.. => {
                    let target = usize::from(reader.u16()? & 0x3fff);
                    resume.get_or_insert(reader.at);
                    reader.at = target;
                }
                _ => return None,
            }
        }
        None
    }

    fn record(&mut self) -> Option<WireRecord> {
        let (name, rtype, class) = (self.name()?, RecordType(self.u16()?), self.u16()?);
        let ttl = u32::from(self.u16()?) << 16 | u32::from(self.u16()?);
        let length = usize::from(self.u16()?);
        let end = self.at + length;
        let mut value = Vec::new();
        // Some senders compress names that they should not (RFC 3597 section 4). An UPDATE deletes
        // a set with a record that has no data.
        if let Some((before, names)) = rtype.names_in_data().filter(|_| length > 0) {
            value.extend_from_slice(self.take(before)?);
            for _ in 0..names {
                value.extend_from_slice(self.wire_name(&mut [0; _])?);
            }
        }
        value.extend_from_slice(self.take(end.checked_sub(self.at)?)?);
        Some(WireRecord { name, rtype, class, ttl, value })
    }
}
