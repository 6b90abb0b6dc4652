//! One link of a forwarded query: what is asked for it, and how it is added to the reply.

use std::net::{IpAddr, SocketAddr};

use super::cache::{Age, Bits, Key};
use super::resolution::{Record, Resolution};
use crate::authority::answer::{Asker, Reply, Responder, Response, Transport};
use crate::authority::store::{Found, MAX_CHAIN, Outcome, Snapshot};
use crate::dns::name::{self, Name, NameBuf};
use crate::dns::record_type::RecordType;
use crate::dns::wire::{
    ExtendedError, Full, MAX_MESSAGE, Message, MessageWriter, Query, Rcode, Section, WireRecord,
    flag, query_packet, set_dnssec_ok,
};
use crate::net::client::Question;

const STALE: ExtendedError =
    ExtendedError(ExtendedError::STALE_ANSWER, "no upstream answers, so this is from the cache");
const TOO_LONG: ExtendedError =
    ExtendedError(ExtendedError::OTHER, "the chain of aliases is too long");

/// It allocates only where an alias crosses from one route to another, or to zonelet's names.
pub struct Relay<'a> {
    snapshot: &'a Snapshot,
    responder: &'a Responder,
    query: Query<'a>,
    asker: Asker,
    /// The aliases so far. Stub resolvers do not follow them.
    aliases: Vec<WireRecord>,
    /// The name to ask about, in lower case.
    name: NameBuf,
    /// Whether that name exists in a zone that falls through.
    exists_here: bool,
    pub delegation: Option<Delegation>,
}

/// A zone that one of zonelet's delegates, and the addresses that that has for its servers.
#[derive(PartialEq, Eq)]
pub struct Delegation {
    pub zone: Name,
    pub servers: Vec<SocketAddr>,
}

/// A reply that has been written.
pub struct Relayed {
    pub reply: Reply,
    /// Whether it ends in an alias whose target is to be forwarded too.
    pub leads_on: bool,
}

/// Where an upstream's alias leads to a name that is answered here, or delegated from here.
struct OwnEnding {
    /// How many of the upstream's records come before it.
    kept: usize,
    ours: Message,
    leads_on: bool,
}

impl<'a> Relay<'a> {
    /// `so_far` is the reply to `packet` up to now. `None` if its aliases have come full circle.
    pub fn new(
        (snapshot, responder): (&'a Snapshot, &'a Responder),
        packet: &'a [u8],
        asker: Asker,
        so_far: &[u8],
    ) -> Option<Self> {
        let query = Query::parse(packet).ok()?;
        let aliases =
            if has_answers(so_far) { Message::parse(so_far)?.answers } else { Vec::new() };
        let mut cnames = aliases.iter().filter(|record| record.rtype == RecordType::CNAME);
        let name = NameBuf::lowered(cnames.clone().next_back().map_or(query.name, |it| &it.value))?;
        if cnames.any(|alias| alias.name.wire() == name.wire()) {
            return None;
        }
        let outcome = snapshot.lookup(name.wire(), query.rtype);
        let exists_here = outcome.is_some_and(lacks_only_the_type);
        let delegation = outcome.and_then(Delegation::of);
        Some(Self { snapshot, responder, query, asker, aliases, name, exists_here, delegation })
    }

    pub fn name(&self) -> &[u8] {
        self.name.wire()
    }

    pub fn rtype(&self) -> RecordType {
        self.query.rtype
    }

    pub fn key(&self) -> Key {
        let bits = Bits {
            dnssec_ok: self.dnssec_ok(),
            checking_disabled: self.query.flags & flag::CD != 0,
            is_delegated: self.delegation.is_some(),
        };
        Key::new(self.name(), self.rtype(), bits)
    }

    pub fn question(&self) -> Question {
        let (name, flags) =
            (Name::from_wire(self.name()), self.query.flags & (flag::RD | flag::CD));
        Question { name, rtype: self.rtype(), flags, dnssec_ok: self.dnssec_ok() }
    }

    fn dnssec_ok(&self) -> bool {
        self.query.edns.is_some_and(|edns| edns.dnssec_ok)
    }

    /// Writes the reply. `None` means that the one so far stands, and leaves `out` as it is.
    pub fn reply(&self, upstream: &Resolution<'_>, age: Age, out: &mut [u8]) -> Option<Relayed> {
        if let Some(why) = upstream.error() {
            return Some(self.fail(why, out));
        }
        // A zone that falls through may have a name that the real one lacks. Denying it for one
        // type would make caches drop it for all (RFC 8020).
        if self.exists_here
            && upstream.rcode() == Rcode::NXDOMAIN
            && upstream.answers().count() == 0
        {
            return None;
        }
        let own_ending = self.own_ending(upstream);
        let (rcode, leads_on) = match &own_ending {
            Some(end) => (end.ours.rcode(), end.leads_on),
            None => (upstream.rcode(), upstream.leads_on()),
        };
        let cnames = self.aliases.iter().filter(|record| record.rtype == RecordType::CNAME);
        if leads_on && cnames.count() > MAX_CHAIN {
            return Some(self.fail(TOO_LONG, out));
        }
        let write = |message: &mut MessageWriter<'_>| {
            put_own(message, Section::Answer, &self.aliases)?;
            let Some(OwnEnding { kept, ours, .. }) = &own_ending else {
                return self.put_upstreams(message, upstream, age);
            };
            put(message, upstream.answers().take(*kept), age)?;
            put_own(message, Section::Answer, &ours.answers)?;
            put_own(message, Section::Authority, &ours.authorities)
        };
        let error = matches!(age, Age::Expired | Age::Stale).then_some(STALE);
        let (reply, is_whole) = self.finish(write, rcode, error, out);
        Some(Relayed { reply, leads_on: leads_on && is_whole })
    }

    /// Writes a SERVFAIL.
    pub fn fail(&self, why: ExtendedError, out: &mut [u8]) -> Relayed {
        Relayed {
            reply: self.finish(|_| Ok(()), Rcode::SERVFAIL, Some(why), out).0,
            leads_on: false,
        }
    }

    fn put_upstreams(
        &self,
        message: &mut MessageWriter<'_>,
        upstream: &Resolution<'_>,
        age: Age,
    ) -> Result<(), Full> {
        let mut records = upstream.records().peekable();
        if self.snapshot.rotates() {
            let is_asked =
                |it: &Record<'_>| it.section == Section::Answer && it.rtype == self.rtype();
            put(
                message,
                std::iter::from_fn(|| {
                    records.next_if(|it| !is_asked(it) && it.section == Section::Answer)
                }),
                age,
            )?;
            let set = records.clone().take_while(is_asked);
            let count = std::iter::from_fn(|| records.next_if(is_asked)).count();
            put(message, set.cycle().skip(fastrand::usize(..count.max(1))).take(count), age)?;
        }
        let required =
            std::iter::from_fn(|| records.next_if(|it| it.section != Section::Additional));
        put(message, required, age)?;
        // The addresses of hosts only save the asker a query, and must not contradict zonelet's own.
        let mark = message.mark();
        let extra = records.filter(|it| self.snapshot.lookup(it.name, it.rtype).is_none());
        put(message, extra, age).unwrap_or_else(|Full| message.rewind(mark));
        Ok(())
    }

    /// Returns whether all records fit. Those that do stay, for clients that have no TCP.
    fn finish(
        &self,
        write: impl FnOnce(&mut MessageWriter<'_>) -> Result<(), Full>,
        rcode: Rcode,
        error: Option<ExtendedError>,
        out: &mut [u8],
    ) -> (Reply, bool) {
        let (limit, identity) =
            (self.asker.size_limit(&self.query).min(out.len()), self.responder.identity.as_bytes());
        let mut message = MessageWriter::reply_to(&self.query, identity, &mut out[..limit]);
        let is_whole = write(&mut message).is_ok();
        message.flags |= if is_whole { flag::RA } else { flag::RA | flag::TC };
        (Reply { len: message.finish(rcode, error), rcode, rtype: self.rtype() }, is_whole)
    }

    fn own_ending(&self, upstream: &Resolution<'_>) -> Option<OwnEnding> {
        let is_followed = !matches!(self.rtype(), RecordType::CNAME | RecordType::ANY);
        upstream.answers().enumerate().find_map(|(index, alias)| {
            if !is_followed || alias.rtype != RecordType::CNAME {
                return None;
            }
            let target = NameBuf::lowered(alias.value)?;
            let delegation = Delegation::of(self.snapshot.lookup(target.wire(), self.rtype())?);
            let mut packet = query_packet(0, flag::RD, target.wire(), self.rtype());
            set_dnssec_ok(&mut packet, self.dnssec_ok());
            let (asker, mut out) =
                (Asker { transport: Transport::Tcp, ..self.asker }, vec![0; MAX_MESSAGE]);
            let (reply, leads_on) =
                match self.responder.respond(self.snapshot, &packet, asker, &mut out) {
                    Response::Send(reply) => (reply, false),
                    Response::Forward(it) if has_answers(&out) || delegation != self.delegation => {
                        (it, true)
                    }
                    _ => return None,
                };
            let after = upstream.answers().skip(index + 1);
            let kept = index + 1 + after.take_while(|it| it.name == alias.name).count();
            Some(OwnEnding { kept, ours: Message::parse(&out[..reply.len])?, leads_on })
        })
    }
}

fn put<'r>(
    message: &mut MessageWriter<'_>,
    mut records: impl Iterator<Item = Record<'r>>,
    age: Age,
) -> Result<(), Full> {
    records.try_for_each(|it| {
        message.record(it.section, it.name, it.rtype, age.count_down(it.ttl), it.value)
    })
}

fn put_own(
    message: &mut MessageWriter<'_>,
    section: Section,
    records: &[WireRecord],
) -> Result<(), Full> {
    put(message, records.iter().map(|record| Record::of(section, record)), Age::NEW)
}

pub fn lacks_only_the_type(outcome: Outcome<'_>) -> bool {
    matches!(outcome.found, Found::NoData)
}

fn has_answers(message: &[u8]) -> bool {
    message.get(6..8).is_some_and(|count| count != [0, 0])
}

impl Delegation {
    /// `None` unless the outcome is a referral.
    pub fn of(Outcome { zone, found, .. }: Outcome<'_>) -> Option<Self> {
        let Found::Referral(cut, hosts) = found else { return None };
        let mut servers = Vec::new();
        for host in hosts.values().filter_map(NameBuf::lowered) {
            let node =
                name::is_within(host.wire(), zone.apex().wire()).then(|| zone.node(host.wire()));
            for set in node.flatten().into_iter().flat_map(|node| node.sets()) {
                let address = |value: &[u8]| match set.rtype() {
                    RecordType::A => <[u8; 4]>::try_from(value).ok().map(IpAddr::from),
                    RecordType::AAAA => <[u8; 16]>::try_from(value).ok().map(IpAddr::from),
                    _ => None,
                };
                servers.extend(set.values().filter_map(address).map(|ip| SocketAddr::new(ip, 53)));
            }
        }
        Some(Self { zone: Name::from_wire(cut), servers })
    }
}
