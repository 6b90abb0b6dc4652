//! Reads what a reply needs from a request, in place.

use super::{EDNS_UDP_SIZE, HEADER, NSID_OPTION, OPT_LENGTH, class, flag, u16_at};
use crate::dns::name;
use crate::dns::record_type::RecordType;

/// A request with one question.
#[derive(Debug, Clone, Copy)]
pub struct Query<'a> {
    /// The message id.
    pub id: u16,
    /// The header's second word; see [`flag`].
    pub flags: u16,
    /// The question's name, in the asker's letter case. Empty if there is no question.
    pub name: &'a [u8],
    /// The question's type.
    pub rtype: RecordType,
    /// The question's class.
    pub class: u16,
    /// The OPT record.
    pub edns: Option<Edns>,
    /// Where the TSIG record starts, if the message ends in one.
    pub tsig_at: Option<usize>,
}

/// What an OPT record asks for (RFC 6891).
#[derive(Debug, Clone, Copy, Default)]
pub struct Edns {
    /// The largest UDP reply that the asker takes.
    pub payload: u16,
    /// Only 0 exists.
    pub version: u8,
    /// The DO bit.
    pub dnssec_ok: bool,
    /// The CO bit: the asker takes NXDOMAIN with a compact denial (RFC 9824 section 5.1).
    pub compact_ok: bool,
    /// Whether the asker wants the server's name (RFC 5001).
    pub wants_nsid: bool,
}

/// Why a packet is no [`Query`].
#[derive(Debug, Clone, Copy)]
pub enum Malformed<'a> {
    /// A response, or less than a header. Answering could start a loop between two servers.
    Unanswerable,
    /// It has a header, and whatever else could be read.
    Partly(Query<'a>),
}

impl<'a> Query<'a> {
    /// Reads a request.
    #[inline]
    pub fn parse(packet: &'a [u8]) -> Result<Self, Malformed<'a>> {
        let header: &[u8; HEADER] = packet.first_chunk().ok_or(Malformed::Unanswerable)?;
        let [id, flags, questions, answers, authorities, additionals] =
            std::array::from_fn(|word| {
                u16::from_be_bytes([header[2 * word], header[2 * word + 1]])
            });
        if flags & flag::QR != 0 {
            return Err(Malformed::Unanswerable);
        }
        let mut query = Self {
            id,
            flags,
            name: &[],
            rtype: RecordType(0),
            class: 0,
            edns: None,
            tsig_at: None,
        };
        let skipped = usize::from(answers) + usize::from(authorities);
        match query.read_body(packet, questions, skipped, additionals.into()) {
            Some(()) if questions == 1 => Ok(query),
            _ => Err(Malformed::Partly(query)),
        }
    }

    /// The name in a request's question, read without checking the rest.
    pub fn name_in(packet: &'a [u8]) -> Option<&'a [u8]> {
        name::split_off(packet.get(HEADER..)?).map(|(name, _)| name)
    }

    /// The operation; see [`opcode`](super::opcode).
    pub fn opcode(&self) -> u8 {
        super::opcode::of(self.flags)
    }

    fn read_body(
        &mut self,
        packet: &'a [u8],
        questions: u16,
        skipped: usize,
        additionals: usize,
    ) -> Option<()> {
        let mut at = HEADER;
        if questions == 1 {
            let (name, rest) = name::split_off(&packet[at..])?;
            (self.rtype, self.class) = (RecordType(u16_at(rest, 0)?), u16_at(rest, 2)?);
            self.name = name;
            at += name.len() + 4;
        } else {
            for _ in 0..questions {
                at = skip_name(packet, at)? + 4;
            }
        }
        let records = skipped + additionals;
        for index in 0..records {
            let start = at;
            at = skip_name(packet, at)?;
            let fixed: &[u8; 10] = packet.get(at..)?.first_chunk()?;
            let has_root_owner = at == start + 1;
            let data = packet.get(at + 10..at + 10 + usize::from(u16_at(fixed, 8)?))?;
            at += 10 + data.len();
            match RecordType(u16_at(fixed, 0)?) {
                RecordType::OPT if index >= skipped && has_root_owner && self.edns.is_none() => {
                    self.read_edns(fixed, data)?;
                }
                RecordType::TSIG if index >= skipped && index == records - 1 => {
                    self.tsig_at = Some(start);
                }
                RecordType::OPT | RecordType::TSIG => return None,
                _ => {}
            }
        }
        (at == packet.len()).then_some(())
    }

    fn read_edns(&mut self, fixed: &[u8; 10], mut options: &[u8]) -> Option<()> {
        let edns = self.edns.insert(Edns {
            payload: u16_at(fixed, 2)?,
            version: fixed[5],
            dnssec_ok: fixed[6] & 0x80 != 0,
            compact_ok: fixed[6] & 0x40 != 0,
            wants_nsid: false,
        });
        // A later version may lay its options out otherwise.
        while edns.version == 0 && !options.is_empty() {
            edns.wants_nsid |= u16_at(options, 0)? == NSID_OPTION;
            options = options.get(4 + usize::from(u16_at(options, 2)?)..)?;
        }
        Some(())
    }
}

pub(super) fn skip_name(packet: &[u8], mut at: usize) -> Option<usize> {
    loop {
        match *packet.get(at)? {
            0 => return Some(at + 1),
            length @ 1..=63 => at += 1 + usize::from(length),
            0xc0.. => return Some(at + 2),
            _ => return None,
        }
    }
}

/// A query for `name` in class IN, with EDNS and the given [`flag`]s.
pub fn query_packet(id: u16, flags: u16, name: &[u8], rtype: RecordType) -> Vec<u8> {
    let header = [id, flags, 1, 0, 0, 1].map(u16::to_be_bytes);
    let fixed = [rtype.0, class::IN].map(u16::to_be_bytes);
    let opt = [RecordType::OPT.0, EDNS_UDP_SIZE as u16, 0, 0, 0].map(u16::to_be_bytes);
    [header.as_flattened(), name, fixed.as_flattened(), &[0], opt.as_flattened()].concat()
}

/// Takes the OPT record off a [`query_packet`].
pub fn remove_edns(packet: &mut Vec<u8>) {
    packet.truncate(packet.len() - OPT_LENGTH);
    packet[HEADER - 1] = 0;
}

/// Sets or clears the DO bit of a [`query_packet`]. That ends in its OPT record's flags and length.
pub fn set_dnssec_ok(packet: &mut [u8], is_set: bool) {
    packet[packet.len() - 4] = u8::from(is_set) << 7;
}
