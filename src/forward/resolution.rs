//! What an upstream's reply comes to, once all that is not its to say is gone.

use std::borrow::Cow;
use std::net::{Ipv4Addr, Ipv6Addr};

use super::policy::Failure;
use crate::authority::store::generated_soa;
use crate::dns::name::{self, Name};
use crate::dns::rdata;
use crate::dns::record_type::RecordType;
use crate::dns::wire::{ExtendedError, Message, Rcode, Section, WireRecord, class};
use crate::net::client::Question;

/// No answer is kept for longer than a day, and no denial for longer than an hour.
pub const MAX_TTL: u32 = 86_400;
const MAX_NEGATIVE_TTL: u32 = 3600;
/// How long a failure is kept (RFC 9520): one that an upstream reported, and any other. The
/// second may end with the next packet.
const ERROR_TTL: u32 = 5;
const OUTAGE_TTL: u32 = 1;
/// More aliases than any resolver follows.
const MAX_ALIASES: usize = 32;
/// How many hosts of one answer keep their addresses.
const MAX_TARGETS: usize = 16;

/// The response code, the [`Ending`], and the code of an extended error in two bytes.
const HEAD: usize = 4;
const SECTIONS: [Section; 3] = [Section::Answer, Section::Authority, Section::Additional];

/// A head, and then records in the order in which they are sent. It is one run of bytes, so that
/// the cache can hold it at its true size.
#[derive(Debug, Clone)]
pub struct Resolution<'a>(pub(super) Cow<'a, [u8]>);

#[derive(Debug, Clone, Copy)]
pub struct Record<'a> {
    pub section: Section,
    pub name: &'a [u8],
    pub rtype: RecordType,
    pub ttl: u32,
    pub value: &'a [u8],
}

#[derive(Clone, Copy)]
enum Ending {
    /// With the records that were asked for, or a denial.
    Complete,
    /// With an alias whose target is a question of its own.
    LeadsOn,
    /// With an upstream's error.
    Error,
    /// Without a reply.
    Outage,
}

impl Resolution<'static> {
    /// Keeps the chain of aliases from the question, in order, for as far as the upstream
    /// `is_in_charge`; and at its end the records, or what proves a denial. A server could poison
    /// other names with anything else.
    pub fn of(
        question: &Question,
        mut reply: Message,
        is_in_charge: impl Fn(&[u8]) -> bool,
        max_ttl: u32,
    ) -> Self {
        let rcode = reply.rcode();
        for records in [&mut reply.answers, &mut reply.authorities, &mut reply.additionals] {
            records.retain(|record| record.class == class::IN && !record.rtype.is_meta());
            // A TTL with its top bit set counts as 0 (RFC 2181 section 8).
            let bounded = |ttl: u32| if ttl > rdata::MAX_TTL { 0 } else { ttl.min(max_ttl) };
            records.iter_mut().for_each(|record| record.ttl = bounded(record.ttl));
        }
        for soa in reply.authorities.iter_mut().filter(|record| record.rtype == RecordType::SOA) {
            let minimum = rdata::soa::minimum(&soa.value).unwrap_or(0);
            soa.ttl = soa.ttl.min(minimum).min(MAX_NEGATIVE_TTL);
        }
        let mut this = Self::new(rcode, Ending::Complete, 0);
        let (end, has_aliases) = this.push_aliases(question, &reply.answers, &is_in_charge);
        let is_wanted = |record: &&WireRecord| {
            record.name == end && [record.rtype, RecordType::ANY].contains(&question.rtype)
        };
        let is_answered = reply.answers.iter().any(|record| is_wanted(&record));
        let is_above = |it: &&WireRecord| it.rtype == RecordType::SOA && end.is_within(&it.name);
        let soa = reply.authorities.iter().find(is_above).filter(|_| !is_answered);
        // A server that does not recurse stops at the edge of its zones.
        let stops_short = !is_answered && soa.is_none() && rcode == Rcode::NOERROR;
        if has_aliases && (stops_short || !is_in_charge(end.wire())) {
            this.0.to_mut()[..2].copy_from_slice(&[Rcode::NOERROR.0 as u8, Ending::LeadsOn as u8]);
            return this;
        }
        match question.rtype {
            RecordType::ANY => {
                this.push_all(Section::Answer, reply.answers.iter().filter(is_wanted))
            }
            rtype => this.push_set(Section::Answer, &reply.answers, &end, rtype),
        }
        let is_proof = |record: &&WireRecord| match record.rtype {
            RecordType::RRSIG => !signs(record, RecordType::NS),
            rtype => matches!(rtype, RecordType::NSEC | RecordType::NSEC3),
        };
        let proofs = reply.authorities.iter().filter(|it| question.dnssec_ok && is_proof(it));
        this.push_all(Section::Authority, soa.into_iter().chain(proofs));

        let targets = reply.answers.iter().filter(is_wanted).filter_map(host_named_by);
        let mut targets = Vec::from_iter(targets.take(MAX_TARGETS));
        targets.sort();
        targets.dedup();
        for host in targets.iter().filter(|host| is_in_charge(host.wire())) {
            for rtype in [RecordType::A, RecordType::AAAA] {
                this.push_set(Section::Additional, &reply.additionals, host, rtype);
            }
        }
        this
    }

    /// A SERVFAIL, with the upstream's own reason if it gave one.
    pub fn of_failure(failure: &Failure) -> Self {
        match failure {
            Failure::Code(_, Some(code)) => Self::new(Rcode::SERVFAIL, Ending::Error, *code),
            _ => {
                let ending = if failure.is_reply() { Ending::Error } else { Ending::Outage };
                Self::new(Rcode::SERVFAIL, ending, ExtendedError::NO_REACHABLE_AUTHORITY)
            }
        }
    }

    /// The answer for `localhost` and the names below it.
    pub fn of_localhost(name: &[u8], rtype: RecordType) -> Self {
        let value = match rtype {
            RecordType::A => &Ipv4Addr::LOCALHOST.octets()[..],
            RecordType::AAAA => &Ipv6Addr::LOCALHOST.octets()[..],
            _ => return Self::new(Rcode::NOERROR, Ending::Complete, 0),
        };
        let mut this = Self::new(Rcode::NOERROR, Ending::Complete, 0);
        this.push(Record { section: Section::Answer, name, rtype, ttl: MAX_TTL, value });
        this
    }

    /// A denial for a name of a zone that nobody is asked about.
    pub fn of_denial(rcode: Rcode, zone: &Name) -> Self {
        let (mut this, soa) = (Self::new(rcode, Ending::Complete, 0), generated_soa(zone, 1));
        let (name, rtype, ttl, value) = (zone.wire(), soa.rtype, soa.ttl, &soa.values[0]);
        this.push(Record { section: Section::Authority, name, rtype, ttl, value });
        this
    }

    fn new(rcode: Rcode, ending: Ending, error: u16) -> Self {
        let mut bytes = Vec::with_capacity(120);
        bytes.extend([[rcode.0 as u8, ending as u8], error.to_be_bytes()].as_flattened());
        Self(bytes.into())
    }

    /// Returns the name that they lead to, and whether there are any.
    fn push_aliases(
        &mut self,
        question: &Question,
        answers: &[WireRecord],
        is_in_charge: impl Fn(&[u8]) -> bool,
    ) -> (Name, bool) {
        let (mut name, mut passed, mut dnames) = (question.name.clone(), Vec::new(), Vec::new());
        while passed.is_empty()
            || passed.len() < MAX_ALIASES && !passed.contains(&name) && is_in_charge(name.wire())
        {
            let redirects = |it: &&WireRecord| {
                it.rtype == RecordType::DNAME && it.name != name && name.is_within(&it.name)
            };
            if let Some(WireRecord { name: owner, .. }) = answers.iter().find(redirects)
                && is_in_charge(owner.wire())
                && !dnames.contains(&owner)
            {
                dnames.push(owner);
                self.push_set(Section::Answer, answers, owner, RecordType::DNAME);
            }
            let is_followed = !matches!(question.rtype, RecordType::CNAME | RecordType::ANY);
            let alias = answers.iter().find(|it| it.rtype == RecordType::CNAME && it.name == name);
            let is_valid = |it: &&WireRecord| rdata::validate(it.rtype, &it.value).is_ok();
            let Some(alias) = alias.filter(|it| is_followed && is_valid(it)) else { break };
            let signatures = answers.iter().filter(|it| it.name == name && signs(it, alias.rtype));
            self.push_all(Section::Answer, [alias].into_iter().chain(signatures));
            passed.push(std::mem::replace(&mut name, Name::from_wire(&alias.value)));
        }
        (name, !passed.is_empty())
    }

    /// Adds the records of one name and type, and then their signatures.
    fn push_set(&mut self, section: Section, from: &[WireRecord], name: &Name, rtype: RecordType) {
        let own = || from.iter().filter(|record| record.name == *name);
        let signatures = own().filter(|record| signs(record, rtype));
        self.push_all(section, own().filter(|record| record.rtype == rtype).chain(signatures));
    }

    fn push_all<'r>(&mut self, section: Section, records: impl Iterator<Item = &'r WireRecord>) {
        records.for_each(|record| self.push(Record::of(section, record)));
    }

    fn push(&mut self, Record { section, name, rtype, ttl, value }: Record<'_>) {
        let (Ok(length), bytes) = (u16::try_from(value.len()), self.0.to_mut()) else { return };
        bytes.extend([section as u8, name.len() as u8]);
        bytes.extend([rtype.0, length].map(u16::to_ne_bytes).as_flattened());
        bytes.extend(ttl.to_ne_bytes());
        bytes.extend_from_slice(name);
        bytes.extend_from_slice(value);
    }
}

impl Resolution<'_> {
    pub fn rcode(&self) -> Rcode {
        Rcode(self.0[0].into())
    }

    /// Whether the target of its last alias is still to be asked about.
    pub fn leads_on(&self) -> bool {
        self.0[1] == Ending::LeadsOn as u8
    }

    /// Set if it is a failure.
    pub fn error(&self) -> Option<ExtendedError> {
        let code = u16::from_be_bytes([self.0[2], self.0[3]]);
        (self.rcode() == Rcode::SERVFAIL).then_some(match code {
            ExtendedError::NO_REACHABLE_AUTHORITY => {
                ExtendedError(code, "no upstream gave an answer")
            }
            _ => ExtendedError(code, "the upstream says so"),
        })
    }

    /// For how many seconds it holds. Without the records asked for, it holds only by a SOA
    /// (RFC 2308 section 5).
    pub fn ttl(&self, rtype: RecordType) -> u32 {
        if self.error().is_some() {
            return if self.0[1] == Ending::Error as u8 { ERROR_TTL } else { OUTAGE_TTL };
        }
        let settles = |it: Record<'_>| match it.section {
            Section::Answer => [it.rtype, RecordType::ANY].contains(&rtype),
            _ => it.rtype == RecordType::SOA,
        };
        let is_whole = self.leads_on() || self.records().any(settles);
        self.records().map(|record| record.ttl).min().filter(|_| is_whole).unwrap_or(0)
    }

    pub fn records(&self) -> impl Iterator<Item = Record<'_>> + Clone {
        let mut rest = &self.0[HEAD..];
        std::iter::from_fn(move || {
            let (&[section, name_length, t0, t1, l0, l1, ref ttl @ ..], tail) =
                rest.split_first_chunk::<10>()?;
            let (name, tail) = tail.split_at(name_length.into());
            let (value, tail) = tail.split_at(u16::from_ne_bytes([l0, l1]).into());
            rest = tail;
            let (section, rtype) = (SECTIONS[usize::from(section)], u16::from_ne_bytes([t0, t1]));
            Some(Record {
                section,
                name,
                rtype: RecordType(rtype),
                ttl: u32::from_ne_bytes(*ttl),
                value,
            })
        })
    }

    pub fn answers(&self) -> impl Iterator<Item = Record<'_>> + Clone {
        self.records().take_while(|record| record.section == Section::Answer)
    }

    pub fn to_owned(&self) -> Resolution<'static> {
        Resolution(self.0.to_vec().into())
    }
}

impl<'a> Record<'a> {
    pub fn of(section: Section, record: &'a WireRecord) -> Self {
        let WireRecord { name, rtype, ttl, value, .. } = record;
        Self { section, name: name.wire(), rtype: *rtype, ttl: *ttl, value }
    }
}

fn signs(record: &WireRecord, rtype: RecordType) -> bool {
    record.rtype == RecordType::RRSIG && record.value.starts_with(&rtype.0.to_be_bytes())
}

/// The host that an NS, MX or SRV record names.
fn host_named_by(record: &WireRecord) -> Option<Name> {
    let names_host = matches!(record.rtype, RecordType::NS | RecordType::MX | RecordType::SRV);
    let (at, _) = record.rtype.names_in_data().filter(|_| names_host)?;
    Some(Name::from_wire(name::split_off(record.value.get(at..)?)?.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alias_of_another_class_leads_nowhere() {
        let reply = b"\0\x01\x84\0\0\x01\0\x02\0\0\0\0\x01z\0\0\x01\0\x01\
            \x01z\0\0\x05\0\x03\0\0\0\x09\0\x05\x01a\x01z\0\
            \x01a\x01z\0\0\x01\0\x01\0\0\0\x09\0\x04abcd";
        let question = Question::new("z".parse().unwrap(), RecordType::A);
        let kept = Resolution::of(&question, Message::parse(reply).unwrap(), |_| true, MAX_TTL);
        assert_eq!(kept.records().count(), 0);
    }

    #[test]
    fn a_signed_chain_is_put_in_order_with_its_signatures() {
        let record = |line: &str| {
            let [name, rtype, value] = Vec::from_iter(line.split(' ')).try_into().unwrap();
            let (name, rtype) = (name.parse().unwrap(), rtype.parse().unwrap());
            let value = match rtype {
                RecordType::RRSIG => value.parse::<RecordType>().unwrap().0.to_be_bytes().into(),
                _ => value.parse::<Name>().unwrap().wire().into(),
            };
            WireRecord { name, rtype, class: class::IN, ttl: 9, value }
        };
        let chain = ["old DNAME new", "old RRSIG DNAME", "a.old CNAME a.new", "a.new CNAME b"];
        let chain = [&chain[..], &["a.new RRSIG CNAME", "b PTR host", "b RRSIG PTR"]].concat();
        for (rtype, count) in [(RecordType::PTR, 7), (RecordType::CNAME, 3)] {
            let answers =
                chain.iter().rev().chain(&["c PTR stray", "b RRSIG TXT"]).map(|it| record(it));
            let reply = Message { answers: answers.collect(), ..Message::parse(&[0; 12]).unwrap() };
            let question = Question::new("a.old".parse().unwrap(), rtype);
            let kept = Resolution::of(&question, reply, |_| true, MAX_TTL);
            let kept = kept.records().map(|it| (Name::from_wire(it.name), it.value.to_vec()));
            let wanted = chain[..count].iter().map(|it| record(it)).map(|it| (it.name, it.value));
            assert_eq!(Vec::from_iter(kept), Vec::from_iter(wanted));
        }
    }
}
