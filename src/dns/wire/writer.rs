//! Writes a reply into the caller's buffer, compressing names.

use super::{
    EDNS_UDP_SIZE, EXTENDED_ERROR_OPTION, ExtendedError, HEADER, NSID_OPTION, OPT_LENGTH, Query,
    Rcode, class, flag, u16_at,
};
use crate::dns::name;
use crate::dns::record_type::RecordType;

const POINTER: u16 = 0xc000;
/// How many earlier names a new one is compared with. A transfer has far more, so when the list
/// is full its older half stays, which holds the zone's name, and the rest starts over.
const REMEMBERED: usize = 32;

/// The sections, in the order in which they must be written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "named as in RFC 1035 section 4.1")]
pub enum Section {
    Answer,
    Authority,
    Additional,
}

/// The record does not fit; the message is as it was before.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Full;

/// A state of the message to go back to.
#[derive(Debug, Clone, Copy)]
pub struct Mark {
    len: usize,
    counts: [u16; 3],
}

/// A reply under construction.
pub struct MessageWriter<'a> {
    out: &'a mut [u8],
    query: &'a Query<'a>,
    nsid: &'a [u8],
    /// Records end here; the rest is kept for the OPT record.
    limit: usize,
    now: Mark,
    empty: Mark,
    /// The header's second word, less the response code.
    pub flags: u16,
    /// Whether the OPT record has the CO bit.
    pub is_compact: bool,
    /// The class of the records.
    pub class: u16,
    /// The offset and uncompressed length of names written so far.
    remembered: [(u16, u8); REMEMBERED],
    remembered_count: usize,
}

impl<'a> MessageWriter<'a> {
    /// Starts the reply to `query`, which may fill `out`. That must hold a header, the question
    /// and an OPT record, as 282 bytes always do. `nsid` is sent if the asker wants it.
    #[inline]
    pub fn reply_to(query: &'a Query<'a>, nsid: &'a [u8], out: &'a mut [u8]) -> Self {
        let mut len = HEADER;
        if !query.name.is_empty() {
            len += query.name.len() + 4;
            let (name, fixed) = out[HEADER..len].split_at_mut(query.name.len());
            name.copy_from_slice(query.name);
            fixed[..2].copy_from_slice(&query.rtype.0.to_be_bytes());
            fixed[2..].copy_from_slice(&query.class.to_be_bytes());
        }
        let nsid = if query.edns.is_some_and(|edns| edns.wants_nsid) { nsid } else { &[] };
        let reserved = query.edns.map_or(0, |_| OPT_LENGTH + nsid.len() + 4 * nsid.len().min(1));
        let empty = Mark { len, counts: [0; 3] };
        Self {
            limit: out.len().saturating_sub(reserved),
            out,
            query,
            nsid,
            now: empty,
            empty,
            flags: flag::QR | query.flags & (flag::OPCODE | flag::RD | flag::CD),
            is_compact: false,
            class: class::IN,
            remembered: [(0, 0); _],
            remembered_count: 0,
        }
    }

    /// Adds a record whose name is the question's.
    pub fn answer(&mut self, rtype: RecordType, ttl: u32, value: &[u8]) -> Result<(), Full> {
        self.whole(Section::Answer, |this| {
            this.put(&(POINTER | HEADER as u16).to_be_bytes())?;
            this.put_rest(rtype, ttl, value)
        })
    }

    /// Adds a record. `value` is valid and uncompressed.
    pub fn record(
        &mut self,
        section: Section,
        owner: &[u8],
        rtype: RecordType,
        ttl: u32,
        value: &[u8],
    ) -> Result<(), Full> {
        self.whole(section, |this| {
            this.put_name(owner)?;
            this.put_rest(rtype, ttl, value)
        })
    }

    /// The present state, for [`Self::rewind`].
    pub fn mark(&self) -> Mark {
        self.now
    }

    /// Takes back the records added since `mark`.
    pub fn rewind(&mut self, mark: Mark) {
        self.now = mark;
        let remembered = &self.remembered[..self.remembered_count];
        self.remembered_count = remembered.partition_point(|&(at, _)| usize::from(at) < mark.len);
    }

    /// Takes back all records.
    pub fn clear(&mut self) {
        self.rewind(self.empty);
    }

    /// Completes the message and returns its length.
    pub fn finish(&mut self, rcode: Rcode, error: Option<ExtendedError>) -> usize {
        if let Some(edns) = self.query.edns {
            self.limit = self.out.len();
            let [size_high, size_low] = (EDNS_UDP_SIZE as u16).to_be_bytes();
            let code = (rcode.0 >> 4) as u8;
            let flags = u8::from(edns.dnssec_ok) << 7 | u8::from(self.is_compact) << 6;
            let opt = [0, 0, RecordType::OPT.0 as u8, size_high, size_low, code, 0, flags, 0, 0, 0];
            if self.whole(Section::Additional, |this| this.put(&opt)).is_ok() {
                let options_at = self.now.len;
                if !self.nsid.is_empty() {
                    self.put_option(NSID_OPTION, [self.nsid, &[]]);
                }
                if let Some(ExtendedError(code, text)) = error {
                    self.put_option(EXTENDED_ERROR_OPTION, [&code.to_be_bytes(), text.as_bytes()]);
                }
                self.patch_length(options_at);
            }
        }
        let [answers, authorities, additionals] = self.now.counts;
        let (flags, questions) = (self.flags | rcode.0 & flag::RCODE, !self.query.name.is_empty());
        let words = [self.query.id, flags, questions.into(), answers, authorities, additionals];
        for (to, word) in self.out[..HEADER].chunks_exact_mut(2).zip(words) {
            to.copy_from_slice(&word.to_be_bytes());
        }
        self.now.len
    }

    /// Options are a courtesy: one that does not fit is left out.
    fn put_option(&mut self, code: u16, [first, second]: [&[u8]; 2]) {
        let length = ((first.len() + second.len()) as u16).to_be_bytes();
        let mark = self.now;
        let parts = [&code.to_be_bytes(), &length, first, second];
        if parts.iter().try_for_each(|part| self.put(part)).is_err() {
            self.now = mark;
        }
    }

    fn whole(
        &mut self,
        section: Section,
        write: impl FnOnce(&mut Self) -> Result<(), Full>,
    ) -> Result<(), Full> {
        let mark = self.now;
        write(self).inspect_err(|Full| self.rewind(mark))?;
        self.now.counts[section as usize] += 1;
        Ok(())
    }

    #[inline]
    fn put(&mut self, bytes: &[u8]) -> Result<(), Full> {
        let end = self.now.len + bytes.len();
        if end > self.limit {
            return Err(Full);
        }
        self.out[self.now.len..end].copy_from_slice(bytes);
        self.now.len = end;
        Ok(())
    }

    /// Writes all of a record but its name.
    fn put_rest(&mut self, rtype: RecordType, ttl: u32, value: &[u8]) -> Result<(), Full> {
        let mut fixed = [0; 10];
        fixed[..2].copy_from_slice(&rtype.0.to_be_bytes());
        fixed[2..4].copy_from_slice(&self.class.to_be_bytes());
        fixed[4..8].copy_from_slice(&ttl.to_be_bytes());
        self.put(&fixed)?;
        let start = self.now.len;
        let mut rest = value;
        if rtype.is_compressible()
            && let Some((before, names)) = rtype.names_in_data()
            && let Some((head, tail)) = value.split_at_checked(before)
        {
            self.put(head)?;
            rest = tail;
            for _ in 0..names {
                let Some((name, tail)) = name::split_off(rest) else { break };
                self.put_name(name)?;
                rest = tail;
            }
        }
        self.put(rest)?;
        self.patch_length(start);
        Ok(())
    }

    /// Fills in the two bytes before `start` with the length of what follows.
    fn patch_length(&mut self, start: usize) {
        let length = (self.now.len - start) as u16;
        self.out[start - 2..start].copy_from_slice(&length.to_be_bytes());
    }

    fn put_name(&mut self, name: &[u8]) -> Result<(), Full> {
        let start = self.now.len;
        let in_question = self.shared_with_question(name);
        let shortest = in_question.map_or(1, |(length, _)| length);
        let mut longer = name::lineage(name).take_while(|suffix| suffix.len() > shortest);
        let known =
            longer.find_map(|suffix| Some((suffix.len(), self.find(suffix)?))).or(in_question);
        let known_len = known.map_or(0, |(length, _)| length);
        self.put(&name[..name.len() - known_len])?;
        if let Some((_, offset)) = known {
            self.put(&(POINTER | offset).to_be_bytes())?;
        }
        for suffix in name::lineage(name).take_while(|suffix| suffix.len() > known_len.max(1)) {
            let offset = start + name.len() - suffix.len();
            if offset > usize::from(!POINTER) {
                break;
            }
            if self.remembered_count == REMEMBERED {
                self.remembered_count = REMEMBERED / 2;
            }
            self.remembered[self.remembered_count] = (offset as u16, suffix.len() as u8);
            self.remembered_count += 1;
        }
        Ok(())
    }

    /// The length and offset of the longest suffix that `name` shares with the question.
    fn shared_with_question(&self, mut name: &[u8]) -> Option<(usize, u16)> {
        let mut question = self.query.name;
        while name.len() > 1 {
            if question.len() > name.len() {
                question = name::parent(question)?;
            } else if question == name || question.eq_ignore_ascii_case(name) {
                return Some((name.len(), (HEADER + self.query.name.len() - name.len()) as u16));
            } else {
                name = name::parent(name)?;
            }
        }
        None
    }

    /// Where an earlier record holds `name`.
    fn find(&self, name: &[u8]) -> Option<u16> {
        let mut remembered = self.remembered[..self.remembered_count].iter();
        let is_name = |&&(at, length): &&(u16, u8)| {
            usize::from(length) == name.len() && self.holds(at.into(), name)
        };
        remembered.find(is_name).map(|&(at, _)| at)
    }

    fn holds(&self, mut at: usize, name: &[u8]) -> bool {
        name::labels(name).all(|label| {
            if let Some(word @ POINTER..) = u16_at(self.out, at) {
                at = usize::from(word & !POINTER);
            }
            let written = name::first_label(&self.out[at..]);
            at += 1 + written.len();
            written.eq_ignore_ascii_case(label)
        })
    }
}
