//! What an asker with the DO bit gets besides the records: signatures, and proofs of absence.
//!
//! A zone that is signed here signs each answer as if the name were stored, and denies with records
//! that cover just the names in question (RFC 4470, RFC 7129 appendix B). So it needs no order, and
//! spelled names and inherited wildcards are no special case. An asker with the CO flag gets one
//! record for a missing name (RFC 9824).

use std::iter::once;

use super::output::{Output, Record};
use super::presigned::{Proofs, lacks_name};
use crate::authority::signing::Keys;
use crate::authority::store::{Found, Outcome, Rule, Snapshot, Zone};
use crate::dns::dnssec::Rrset;
use crate::dns::dnssec::denial::{self, Hash, Nsec3};
use crate::dns::name::{self, ASTERISK};
use crate::dns::rdata;
use crate::dns::record_type::RecordType;
use crate::dns::wire::{Edns, Full, Rcode, Section};

/// Why an answer could not be signed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Lack {
    /// The zone's keys have yet to load.
    Keys,
    /// A signature is not at hand.
    Signature,
}

/// The state of one answer. A method that fails for a [`Lack`] notes that, and gives [`Full`].
pub(super) struct Dnssec<'a> {
    snapshot: &'a Snapshot,
    may_sign: bool,
    /// For zones that others have signed.
    pub proofs: Proofs<'a>,
    /// Whether the asker takes NXDOMAIN beside a compact denial.
    pub compact_ok: bool,
    /// Whether any of the answer was signed here.
    pub has_signed: bool,
    pub lack: Option<Lack>,
    /// Whether the proof says that the name does not exist, to those who do not know NXNAME too.
    has_covered: bool,
}

impl<'a> Dnssec<'a> {
    pub fn new(snapshot: &'a Snapshot, edns: Edns, may_sign: bool) -> Self {
        let (proofs, compact_ok) = (Proofs::new(snapshot), edns.compact_ok);
        let (has_signed, lack, has_covered) = Default::default();
        Self { snapshot, may_sign, proofs, compact_ok, has_signed, lack, has_covered }
    }

    /// Adds the signatures of a set that `outcome` gave, and that was sent with the TTL `ttl`.
    #[inline]
    pub fn sign<'v>(
        &mut self,
        out: &mut impl Output,
        (section, ttl): (Section, u32),
        outcome: Outcome<'_>,
        set: Rrset<'_, impl Iterator<Item = &'v [u8]> + Clone>,
    ) -> Result<(), Full> {
        match outcome.zone.keys() {
            _ if set.rtype == RecordType::RRSIG => Ok(()),
            Some(keys) => self.sign_with(keys, out, (section, ttl), set),
            None if outcome.zone.is_signed() => {
                self.proofs.sign(out, (section, ttl), outcome, (set.name, set.rtype))
            }
            None => Ok(()),
        }
    }

    fn sign_with<'v>(
        &mut self,
        keys: &Keys,
        out: &mut impl Output,
        (section, ttl): (Section, u32),
        set: Rrset<'_, impl Iterator<Item = &'v [u8]> + Clone>,
    ) -> Result<(), Full> {
        let signed = match keys.are_missing() {
            true => Err(Lack::Keys),
            false => {
                self.snapshot.signatures().of(keys, &set, self.may_sign).ok_or(Lack::Signature)
            }
        };
        self.has_signed = true;
        let signed = signed.inspect_err(|&lack| self.lack = Some(lack)).map_err(|_| Full)?;
        signed.values().try_for_each(|value| {
            out.put(section, Record { name: set.name, rtype: RecordType::RRSIG, ttl, value }, false)
        })
    }

    /// The code that goes with the proof of a denial, in place of `usual`.
    pub fn rcode(&self, outcome: Outcome<'_>, name: &[u8], usual: Rcode) -> Rcode {
        match outcome.zone.keys() {
            // To a validator that does not know NXNAME, the proof says that the name exists.
            Some(_) if !self.compact_ok && !self.has_covered => Rcode::NOERROR,
            None if outcome.zone.is_signed() && lacks_name(outcome, name) => Rcode::NXDOMAIN,
            _ => usual,
        }
    }

    /// Adds the proof of what `outcome` says is missing: the name, a type, or a delegation's DS.
    pub fn deny(
        &mut self,
        out: &mut impl Output,
        section: Section,
        outcome: Outcome<'_>,
        name: &[u8],
    ) -> Result<(), Full> {
        let zone = outcome.zone;
        let Some(keys) = zone.keys() else {
            if zone.is_presigned() {
                self.proofs.deny(outcome, name);
            }
            return Ok(());
        };
        let mut put = |this: &mut Self, Link { owner, rtype, value }: &Link| {
            let (name, rtype, ttl) = (&owner[..], *rtype, zone.negative_ttl());
            out.put(section, Record { name, rtype, ttl, value }, false)?;
            let set = Rrset { name, rtype, ttl, values: once(&value[..]) };
            this.sign_with(keys, out, (section, ttl), set)
        };
        let is_cut = outcome.rule == Rule::Cut(name);
        let types = match outcome.found {
            _ if is_cut => vec![RecordType::NS],
            Found::NoName if self.compact_ok => vec![RecordType::NXNAME],
            Found::NoName if let Some(links) = self.absence(zone, keys, name) => {
                self.has_covered = true;
                return links.iter().try_for_each(|link| put(self, link));
            }
            Found::NoName => vec![RecordType::NXNAME],
            _ => own_types(zone, name),
        };
        put(self, &Link::matching(zone, keys, name, types, is_cut))
    }

    /// The proof that neither a name nor a wildcard for it exists (RFC 4035 section 3.1.3.2,
    /// RFC 5155 section 7.2.2), unless it would deny a name that does. Only the record for the next
    /// closer name differs between askers, so a new name costs one signature.
    fn absence(&self, zone: &Zone, keys: &Keys, name: &[u8]) -> Option<Vec<Link>> {
        let apex = zone.apex().wire();
        let is_missing = |name: &[u8]| {
            let outcome = self.snapshot.lookup(name, RecordType::TXT);
            outcome.is_some_and(|outcome| matches!(outcome.found, Found::NoName))
        };
        let above = name::lineage(name).skip(1).take_while(|it| it.len() > apex.len());
        let next_closer = above.take_while(|it| is_missing(it)).last().unwrap_or(name);
        let encloser = name::parent(next_closer)?;
        let wildcard = [ASTERISK, encloser].concat();
        if !is_missing(&wildcard) {
            return None;
        }
        let mut links = Vec::with_capacity(3);
        for absent in once(next_closer).chain((wildcard != next_closer).then_some(&wildcard[..])) {
            links.push(match keys.nsec3() {
                Some(nsec3) => {
                    let hash = nsec3.hash(absent);
                    let span = [denial::previous_hash(hash), denial::next_hash(hash)];
                    Link::hashed(nsec3, apex, span, Vec::new())
                }
                None => {
                    let before = denial::previous_sibling(absent).filter(|it| is_missing(it))?;
                    Link::plain(before, denial::next_outside(absent, apex), Vec::new())
                }
            });
        }
        if keys.nsec3().is_some() {
            links.push(Link::matching(zone, keys, encloser, own_types(zone, encloser), false));
        }
        Some(links)
    }
}

/// An NSEC or NSEC3 record.
struct Link {
    owner: Vec<u8>,
    rtype: RecordType,
    value: Vec<u8>,
}

impl Link {
    /// Says that a name has just these types.
    fn matching(
        zone: &Zone,
        keys: &Keys,
        name: &[u8],
        mut types: Vec<RecordType>,
        is_cut: bool,
    ) -> Self {
        let apex = zone.apex().wire();
        let Some(nsec3) = keys.nsec3() else {
            // The names below a delegation are not this zone's to speak of.
            let next = if is_cut { denial::next_outside } else { denial::next_name };
            return Self::plain(name.into(), next(name, apex), types);
        };
        let has_data = !is_cut && !matches!(types[..], [] | [RecordType::NXNAME]);
        types.extend(has_data.then_some(RecordType::RRSIG));
        let hash = nsec3.hash(name);
        Self::hashed(nsec3, apex, [hash, denial::next_hash(hash)], types)
    }

    fn plain(owner: Vec<u8>, mut next: Vec<u8>, mut types: Vec<RecordType>) -> Self {
        types.extend([RecordType::RRSIG, RecordType::NSEC]);
        rdata::write_types(&mut types, &mut next);
        Self { owner, rtype: RecordType::NSEC, value: next }
    }

    fn hashed(nsec3: &Nsec3, apex: &[u8], span: [Hash; 2], mut types: Vec<RecordType>) -> Self {
        let (owner, mut value) = (Nsec3::owner(&span[0], apex), nsec3.data(&span[1]));
        rdata::write_types(&mut types, &mut value);
        Self { owner: owner.wire().into(), rtype: RecordType::NSEC3, value }
    }
}

/// A file may hold another signer's records, which the zone's own replace.
fn own_types(zone: &Zone, name: &[u8]) -> Vec<RecordType> {
    let mut types = zone.types_at(name);
    types.retain(|rtype| !rtype.is_made_by_signer());
    types
}
