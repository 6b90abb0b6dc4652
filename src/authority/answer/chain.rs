//! Writes the records for a question: one lookup for the name, and one more for each alias.

use std::io::{Cursor, Write};
use std::iter::once;
use std::net::IpAddr;

use super::dnssec::{Dnssec, Lack};
use super::output::{Output, Record};
use super::{Asker, Ending};
use crate::authority::store::{CLUSTER_TTL, Found, MAX_CHAIN, Outcome, Rule, Set, Snapshot};
use crate::dns::dnssec::Rrset;
use crate::dns::name::{self, NameBuf, redirected};
use crate::dns::record_type::RecordType;
use crate::dns::wire::Section::{Additional, Answer, Authority};
use crate::dns::wire::{ExtendedError, Full, Query, Rcode, Section, flag};

/// How many hosts of one set get their addresses added.
const MAX_TARGETS: usize = 16;

const OUTSIDE: ExtendedError =
    ExtendedError(ExtendedError::NOT_AUTHORITATIVE, "the name is outside every zone served here");
const NO_RECURSION: ExtendedError = ExtendedError(
    ExtendedError::NOT_AUTHORITATIVE,
    "the name is outside every zone served here, and recursion was not asked for",
);
const UNRESOLVED: ExtendedError = ExtendedError(
    ExtendedError::NO_REACHABLE_AUTHORITY,
    "the addresses of this name's target are not known",
);
const NO_KEYS: ExtendedError =
    ExtendedError(ExtendedError::NOT_READY, "the zone's signing keys have not loaded");
const NO_RRSIG: ExtendedError = ExtendedError(
    ExtendedError::NOT_SUPPORTED,
    "signatures are made on line, and come with the type that they cover",
);
const NO_NXNAME: ExtendedError =
    ExtendedError(ExtendedError::INVALID_QUERY_TYPE, "NXNAME exists only in denials");

/// `dnssec` is set for an asker with the DO bit.
pub(super) fn answer<'s>(
    snapshot: &'s Snapshot,
    query: &Query<'_>,
    (asker, forward): (Asker, bool),
    dnssec: Option<&mut Dnssec<'s>>,
    message: &mut impl Output,
) -> Ending {
    let rtype = query.rtype;
    let mut chain = Chain { snapshot, message, rtype, asker, forward, dnssec, step: 0 };
    let ending = chain.follow(query.name).and_then(|ending| match ending {
        Ending::Error(..) => Ok(ending),
        _ => chain.put_proofs().map(|()| ending),
    });
    match (ending, chain.dnssec.as_ref().and_then(|dnssec| dnssec.lack)) {
        (Ok(ending), None) => ending,
        (_, Some(Lack::Keys)) => chain.fail(NO_KEYS),
        (_, lack) => {
            // Part of a set could be cached as if it were all (RFC 2181 section 9).
            message.clear();
            *message.flags() |= flag::TC;
            if lack.is_some() { Ending::Unsigned } else { Ending::Code(Rcode::NOERROR) }
        }
    }
}

/// A name that a chain has passed through.
struct Link {
    name: NameBuf,
    /// The length of the ancestor whose DNAME redirected it, or 0.
    dname_len: usize,
}

struct Chain<'a, 's, O> {
    snapshot: &'s Snapshot,
    message: &'a mut O,
    rtype: RecordType,
    asker: Asker,
    forward: bool,
    dnssec: Option<&'a mut Dnssec<'s>>,
    /// How many aliases have been followed.
    step: usize,
}

impl<O: Output> Chain<'_, '_, O> {
    fn follow(&mut self, question: &[u8]) -> Result<Ending, Full> {
        let mut name = NameBuf::new();
        name.push(question).ok_or(Full)?;
        let Some(outcome) = self.snapshot.lookup(name.wire(), self.rtype) else {
            return Ok(match self.forward {
                true => Ending::Forward(Rcode::REFUSED),
                false if self.snapshot.may_gain_zones() => self.not_ready(),
                false if *self.message.flags() & flag::RA != 0 => {
                    Ending::Error(Rcode::REFUSED, NO_RECURSION)
                }
                false => Ending::Error(Rcode::REFUSED, OUTSIDE),
            });
        };
        if !matches!(outcome.found, Found::Referral(..)) {
            *self.message.flags() |= flag::AA;
        }
        match outcome.found {
            _ if let Some(ending) = self.about_signing(name.wire(), outcome) => ending,
            Found::Alias(_) | Found::Redirect(..) => self.follow_aliases(&[name.clone()]),
            Found::NoName
                if let Some(target) = self.snapshot.short_cut(name.wire(), self.rtype) =>
            {
                self.put_made(
                    name.wire(),
                    (RecordType::CNAME, CLUSTER_TTL),
                    target.wire(),
                    outcome,
                )?;
                self.follow_aliases(&[name.clone(), target])
            }
            _ => self.conclude(name.wire(), outcome),
        }
    }

    /// Ends a question that needs keys which are not known, or asks for a type that signing makes.
    #[inline]
    fn about_signing(&mut self, name: &[u8], outcome: Outcome<'_>) -> Option<Result<Ending, Full>> {
        let dnssec = self.dnssec.as_mut()?;
        // Spelled names are answered without a cluster, to which they owe nothing else.
        if self.snapshot.may_be_signed(outcome.zone) && !matches!(outcome.rule, Rule::Spelled(..)) {
            return Some(Ok(self.fail(NO_KEYS)));
        }
        let keys = outcome.zone.keys()?;
        Some(match (self.rtype, outcome.found) {
            (_, Found::Referral(..) | Found::Redirect(..)) => return None,
            (RecordType::RRSIG, _) => Ok(self.end(Rcode::REFUSED, NO_RRSIG)),
            (RecordType::NXNAME, _) => Ok(self.end(Rcode::FORMERR, NO_NXNAME)),
            (RecordType::NSEC, Found::NoName) => return None,
            (RecordType::NSEC, _) if keys.nsec3().is_some() => return None,
            (RecordType::NSEC, _) if self.snapshot.is_incomplete(name) => Ok(self.not_ready()),
            (RecordType::NSEC, _) => dnssec
                .deny(self.message, Answer, outcome, name)
                .map(|()| Ending::Code(Rcode::NOERROR)),
            _ => return None,
        })
    }

    /// Goes on from the last of `path`. It is kept apart so that the usual query does not pay for the list of visited names.
    #[inline(never)]
    fn follow_aliases(&mut self, path: &[NameBuf]) -> Result<Ending, Full> {
        let mut visited = [const { Link { name: NameBuf::new(), dname_len: 0 } }; MAX_CHAIN + 1];
        visited.iter_mut().zip(path).for_each(|(link, name)| link.name = name.clone());
        self.step = path.len() - 1;
        loop {
            let (link, earlier) = visited[..=self.step].split_last_mut().ok_or(Full)?;
            let name = link.name.wire();
            let Some(outcome) = self.snapshot.lookup(name, self.rtype) else {
                return Ok(match self.forward {
                    true => Ending::Forward(Rcode::NOERROR),
                    false => Ending::Code(Rcode::NOERROR),
                });
            };
            let has_dname = |owner: &[u8]| {
                earlier
                    .iter()
                    .any(|it| it.dname_len == owner.len() && it.name.wire().ends_with(owner))
            };
            let next = match outcome.found {
                Found::Alias(_) | Found::Redirect(..) if self.step == MAX_CHAIN => break,
                _ if let Some(ending) = self.about_signing(name, outcome) => return ending,
                Found::Alias(cname) => {
                    self.put_signed(Answer, name, cname, outcome)?;
                    NameBuf::lowered(cname.first())
                }
                Found::Redirect(owner, dname) => {
                    if !has_dname(owner) {
                        self.put_signed(Answer, owner, dname, outcome)?;
                    }
                    link.dname_len = owner.len();
                    let Some(next) = redirected(name, owner, dname.first()) else {
                        return Ok(Ending::Code(Rcode::YXDOMAIN));
                    };
                    // unbound looks for the signer on the set that was asked for.
                    if self.rtype == RecordType::CNAME && outcome.zone.keys().is_some() {
                        self.put_made(
                            name,
                            (RecordType::CNAME, dname.ttl()),
                            next.wire(),
                            outcome,
                        )?;
                    } else {
                        self.put(Answer, name, RecordType::CNAME, dname.ttl(), next.wire())?;
                    }
                    // A DNAME that points below itself would only make the name longer.
                    let target = NameBuf::lowered(dname.first());
                    let grows = target.is_some_and(|it| name::is_within(it.wire(), owner));
                    (!grows && self.rtype != RecordType::CNAME).then_some(next)
                }
                Found::Records(set) if set.rtype() == RecordType::DNAME && has_dname(name) => break,
                _ => return self.conclude(name, outcome),
            };
            let is_new = |next: &NameBuf| {
                visited[..=self.step].iter().all(|link| link.name.wire() != next.wire())
            };
            let Some(next) = next.filter(is_new) else { break };
            self.step += 1;
            visited[self.step].name = next;
        }
        Ok(Ending::Code(Rcode::NOERROR))
    }

    /// Writes the end of the chain.
    fn conclude(&mut self, name: &[u8], outcome: Outcome<'_>) -> Result<Ending, Full> {
        match outcome.found {
            Found::Records(set) | Found::Alias(set) | Found::Redirect(_, set) => {
                match self.put_signed(Answer, name, set, outcome) {
                    Err(Full) if outcome.rule == Rule::Cluster => {
                        return Ok(self.put_part(name, set));
                    }
                    result => result?,
                }
                self.put_proofs()?;
                self.add_addresses_of_targets(set);
            }
            Found::Address(IpAddr::V4(v4), ttl) => {
                self.put_made(name, (RecordType::A, ttl), &v4.octets(), outcome)?
            }
            Found::Address(IpAddr::V6(v6), ttl) => {
                self.put_made(name, (RecordType::AAAA, ttl), &v6.octets(), outcome)?;
            }
            Found::Pointer(reverse, address) => {
                if let Some(target) = reverse.target.name_of(address) {
                    let kind = (RecordType::PTR, reverse.target.ttl);
                    self.put_made(name, kind, target.wire(), outcome)?;
                }
            }
            Found::ClusterPointers(pointers) => {
                for set in pointers.to_node().node().sets() {
                    self.put_signed(Answer, name, set, outcome)?;
                }
            }
            Found::Asker => {
                let mut text = Cursor::new([0; 48]);
                write!(text, " {}", self.asker.ip()).map_err(|_| Full)?;
                let (length, mut value) = (text.position() as usize, text.into_inner());
                value[0] = length as u8 - 1;
                self.put_made(name, (RecordType::TXT, 0), &value[..length], outcome)?;
            }
            Found::Referral(cut, servers) => {
                self.refer(outcome, cut, servers)?;
                // A stub resolver cannot follow a referral.
                if self.forward {
                    return Ok(Ending::Forward(Rcode::NOERROR));
                }
            }
            Found::Unresolved => return Ok(self.fail(UNRESOLVED)),
            Found::NoData => return self.deny(name, outcome, Rcode::NOERROR),
            Found::NoName => return self.deny(name, outcome, Rcode::NXDOMAIN),
        }
        Ok(Ending::Code(Rcode::NOERROR))
    }

    fn deny(
        &mut self,
        name: &[u8],
        outcome: Outcome<'_>,
        mut rcode: Rcode,
    ) -> Result<Ending, Full> {
        let is_final = !self.snapshot.is_incomplete(name) || self.is_sure(name, outcome);
        let soa = outcome.zone.soa().filter(|_| is_final);
        let Some(soa) = soa else { return Ok(self.not_ready()) };
        let (zone, ttl) = (outcome.zone, soa.negative_ttl());
        self.put(Authority, zone.apex().wire(), RecordType::SOA, ttl, soa.first())?;
        if let Some(dnssec) = &mut self.dnssec {
            let at_apex = Outcome { rule: Rule::Own, ..outcome };
            dnssec.sign(self.message, (Authority, ttl), at_apex, soa.named(zone.apex().wire()))?;
            dnssec.deny(self.message, Authority, outcome, name)?;
            rcode = dnssec.rcode(outcome, name, rcode);
        }
        let falls_through =
            self.forward && outcome.zone.settings().fall_through && !self.keeps_to_itself(name);
        Ok(if falls_through { Ending::Forward(rcode) } else { Ending::Code(rcode) })
    }

    /// Whether a denial is given even in an incomplete zone. No source waits outside the zones, and
    /// clients fail to reach a host whose other address family fails.
    fn is_sure(&self, name: &[u8], outcome: Outcome<'_>) -> bool {
        matches!(outcome.rule, Rule::Spelled(..) | Rule::SpelledParent)
            || self.snapshot.zone_of(name).is_none()
            || self.keeps_to_itself(name)
    }

    /// For an answer that a source which is still loading could prove wrong.
    fn not_ready(&mut self) -> Ending {
        self.fail(ExtendedError::LOADING)
    }

    fn fail(&mut self, why: ExtendedError) -> Ending {
        self.end(Rcode::SERVFAIL, why)
    }

    fn end(&mut self, rcode: Rcode, why: ExtendedError) -> Ending {
        self.message.clear();
        *self.message.flags() &= !flag::AA;
        Ending::Error(rcode, why)
    }

    /// A host with an address here must not get its other family, or address hints, from the
    /// real domain: clients would connect there.
    fn keeps_to_itself(&self, name: &[u8]) -> bool {
        (self.rtype.is_address() || matches!(self.rtype, RecordType::HTTPS | RecordType::SVCB))
            && self.snapshot.has_address(name)
    }

    fn refer(&mut self, outcome: Outcome<'_>, cut: &[u8], servers: Set<'_>) -> Result<(), Full> {
        let zone = outcome.zone;
        self.put_set(Authority, cut, servers)?;
        if let Some(dnssec) = self.dnssec.as_mut().filter(|_| zone.is_signed()) {
            match zone.node(cut).and_then(|node| node.get(RecordType::DS)) {
                Some(ds) => self.put_signed(Authority, cut, ds, outcome)?,
                None => dnssec.deny(self.message, Authority, outcome, cut)?,
            }
        }
        self.put_proofs()?;
        // Nobody can reach a server inside the child without its glue (RFC 9471), so that comes
        // first and must fit.
        for required in [true, false] {
            for server in servers.values().filter_map(NameBuf::lowered) {
                let server = server.wire();
                if name::is_within(server, cut) != required
                    || !name::is_within(server, zone.apex().wire())
                {
                    continue;
                }
                for rtype in [RecordType::A, RecordType::AAAA] {
                    let Some(glue) = zone.node(server).and_then(|node| node.get(rtype)) else {
                        continue;
                    };
                    if self.put_set(Additional, server, glue).is_err() && required {
                        return Err(Full);
                    }
                }
            }
        }
        Ok(())
    }

    /// Saves the asker a query by adding the stored addresses of the hosts that a set names, as
    /// far as they fit.
    fn add_addresses_of_targets(&mut self, set: Set<'_>) {
        let names_hosts = matches!(set.rtype(), RecordType::NS | RecordType::MX | RecordType::SRV);
        let Some((target_at, _)) = set.rtype().names_in_data().filter(|_| names_hosts) else {
            return;
        };
        let targets = || set.values().filter_map(|value| value.get(target_at..)).take(MAX_TARGETS);
        for (index, target) in targets().enumerate() {
            let is_repeat = targets().take(index).any(|other| other.eq_ignore_ascii_case(target));
            let Some(host) = NameBuf::lowered(target).filter(|_| !is_repeat) else { continue };
            for rtype in [RecordType::A, RecordType::AAAA] {
                if let Some(outcome) = self.snapshot.lookup(host.wire(), rtype)
                    && let Found::Records(addresses) = outcome.found
                    && self.put_signed(Additional, host.wire(), addresses, outcome).is_err()
                {
                    return;
                }
            }
        }
    }

    #[inline]
    fn put(
        &mut self,
        section: Section,
        name: &[u8],
        rtype: RecordType,
        ttl: u32,
        value: &[u8],
    ) -> Result<(), Full> {
        // Up to the first alias every answer but a DNAME has the question's name, which saves the
        // search for a name to point at.
        let is_question = section == Answer && self.step == 0 && rtype != RecordType::DNAME;
        self.message.put(section, Record { name, rtype, ttl, value }, is_question)
    }

    /// Ends the authority section.
    #[inline]
    fn put_proofs(&mut self) -> Result<(), Full> {
        self.dnssec.as_mut().map_or(Ok(()), |dnssec| dnssec.proofs.put(self.message))
    }

    /// Answers with a record that is not stored, and its signatures.
    #[inline]
    fn put_made(
        &mut self,
        name: &[u8],
        (rtype, ttl): (RecordType, u32),
        value: &[u8],
        outcome: Outcome<'_>,
    ) -> Result<(), Full> {
        self.put(Answer, name, rtype, ttl, value)?;
        let Some(dnssec) = &mut self.dnssec else { return Ok(()) };
        let set = Rrset { name, rtype, ttl, values: once(value) };
        dnssec.sign(self.message, (Answer, ttl), outcome, set)
    }

    /// Writes all of the set and its signatures, or nothing.
    #[inline]
    fn put_signed(
        &mut self,
        section: Section,
        name: &[u8],
        set: Set<'_>,
        outcome: Outcome<'_>,
    ) -> Result<(), Full> {
        let mark = self.message.mark();
        match outcome.zone.settings().rotate {
            true => self.put_rotated(section, name, set)?,
            false => self.put_set(section, name, set)?,
        }
        let Some(dnssec) = &mut self.dnssec else { return Ok(()) };
        let signed = dnssec.sign(self.message, (section, set.ttl()), outcome, set.named(name));
        signed.inspect_err(|Full| self.message.rewind(mark))
    }

    /// Writes what fits, as CoreDNS does. musl before 1.2.4 has no TCP, and makes do with that.
    #[cold]
    fn put_part(&mut self, name: &[u8], set: Set<'_>) -> Ending {
        for value in set.values() {
            let mark = self.message.mark();
            if self.put(Answer, name, set.rtype(), set.ttl(), value).is_err() {
                self.message.rewind(mark);
                break;
            }
        }
        *self.message.flags() |= flag::TC;
        Ending::Code(Rcode::NOERROR)
    }

    /// Writes all of the set or none of it.
    #[inline]
    fn put_set(&mut self, section: Section, name: &[u8], set: Set<'_>) -> Result<(), Full> {
        self.put_values(section, name, set, set.values())
    }

    /// Likewise, starting with a random record.
    #[inline(never)]
    fn put_rotated(&mut self, section: Section, name: &[u8], set: Set<'_>) -> Result<(), Full> {
        let first = fastrand::usize(..set.values().count().max(1));
        let values = set.values().skip(first).chain(set.values().take(first));
        self.put_values(section, name, set, values)
    }

    #[inline]
    fn put_values<'v>(
        &mut self,
        section: Section,
        name: &[u8],
        set: Set<'_>,
        mut values: impl Iterator<Item = &'v [u8]>,
    ) -> Result<(), Full> {
        let mark = self.message.mark();
        let put = |value| self.put(section, name, set.rtype(), set.ttl_of(value), value);
        values.try_for_each(put).inspect_err(|Full| self.message.rewind(mark))
    }
}
