//! Signs a whole zone for a transfer. A secondary cannot deny names as it answers, so it gets the
//! usual chain of NSEC or NSEC3 records (RFC 4035 section 2, RFC 5155 section 7.1).

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::iter::once;

use crate::authority::signing::{Keys, Signatures};
use crate::authority::store::{Set, Zone};
use crate::dns::dnssec::Rrset;
use crate::dns::dnssec::denial::Nsec3;
use crate::dns::name::Name;
use crate::dns::rdata;
use crate::dns::record_type::RecordType;
use crate::dns::wire::{WireRecord, class};

/// About a message's worth.
const BATCH: usize = 128;

/// The types of each name that the zone speaks for.
type Owners = BTreeMap<Name, Vec<RecordType>>;

/// Hands `send` all records of a transfer, in batches, and stops if that gives `None`. It blocks.
pub fn sign(
    zone: &Zone,
    keys: &Keys,
    send: impl FnMut(Vec<WireRecord>) -> Option<()>,
) -> Option<()> {
    let validity = Signatures::validity(zone.signing_period());
    let mut signer = Signer { zone, keys, validity, batch: Vec::new(), send };
    let soa = zone.soa()?.named(zone.apex().wire());
    signer.put(&soa, true)?;
    let owners = signer.put_data()?;
    match keys.nsec3() {
        Some(nsec3) => signer.put_nsec3(owners, nsec3),
        None => signer.put_nsec(&owners),
    }?;
    signer.put(&soa, false)?;
    (signer.send)(signer.batch)
}

struct Signer<'a, F> {
    zone: &'a Zone,
    keys: &'a Keys,
    validity: (u32, u32),
    batch: Vec<WireRecord>,
    send: F,
}

impl<F: FnMut(Vec<WireRecord>) -> Option<()>> Signer<'_, F> {
    fn put<'v>(
        &mut self,
        set: &Rrset<'_, impl Iterator<Item = &'v [u8]> + Clone>,
        is_signed: bool,
    ) -> Option<()> {
        if self.batch.len() >= BATCH {
            (self.send)(std::mem::take(&mut self.batch))?;
        }
        let (name, ttl) = (Name::from_wire(set.name), set.ttl);
        let record =
            |rtype, value| WireRecord { name: name.clone(), rtype, class: class::IN, ttl, value };
        self.batch.extend(set.values.clone().map(|value| record(set.rtype, value.into())));
        if is_signed {
            let signatures = self.keys.sign(set, self.validity)?;
            self.batch.extend(signatures.into_iter().map(|value| record(RecordType::RRSIG, value)));
        }
        Some(())
    }

    fn put_data(&mut self) -> Option<Owners> {
        let (zone, apex) = (self.zone, self.zone.apex());
        let mut names: Vec<_> = zone.iter().map(|(name, _)| Name::from_wire(name)).collect();
        names.sort_unstable();
        let (mut owners, mut cut) = (Vec::new(), None::<Name>);
        for name in names {
            // A file may hold another signer's records.
            let is_own = |set: &Set<'_>| {
                !set.rtype().is_made_by_signer() && set.rtype() != RecordType::NSEC3PARAM
            };
            let sets: Vec<_> = zone.transferred(name.wire()).filter(is_own).collect();
            let has = |rtype| sets.iter().any(|set| set.rtype() == rtype);
            let is_hidden = cut.as_ref().is_some_and(|cut| name.is_within(cut));
            let is_delegation = name != *apex && has(RecordType::NS);
            let mut types = Vec::from_iter((name == *apex).then_some(RecordType::SOA));
            for set in &sets {
                let is_signed = !is_hidden && (!is_delegation || set.rtype() == RecordType::DS);
                self.put(&set.named(name.wire()), is_signed)?;
                if is_signed || !is_hidden && set.rtype() == RecordType::NS {
                    types.push(set.rtype());
                }
            }
            if !is_hidden && (is_delegation || has(RecordType::DNAME)) {
                cut = Some(name.clone());
            }
            owners.extend((!types.is_empty()).then_some((name, types)));
        }
        Some(owners.into_iter().collect())
    }

    /// Puts a signed record that the chain consists of.
    fn put_link(&mut self, name: &[u8], rtype: RecordType, value: &[u8]) -> Option<()> {
        self.put(&Rrset { name, rtype, ttl: self.zone.negative_ttl(), values: once(value) }, true)
    }

    fn put_nsec(&mut self, owners: &Owners) -> Option<()> {
        for ((name, types), next) in owners.iter().zip(owners.keys().cycle().skip(1)) {
            let mut value = next.wire().to_vec();
            rdata::write_types(
                &mut [types, &[RecordType::RRSIG, RecordType::NSEC][..]].concat(),
                &mut value,
            );
            self.put_link(name.wire(), RecordType::NSEC, &value)?;
        }
        Some(())
    }

    fn put_nsec3(&mut self, mut owners: Owners, nsec3: &Nsec3) -> Option<()> {
        let apex = self.zone.apex();
        self.put_link(apex.wire(), RecordType::NSEC3PARAM, &nsec3.parameters())?;
        owners.entry(apex.clone()).or_default().push(RecordType::NSEC3PARAM);
        let mut hashed = BTreeMap::new();
        for (name, mut types) in owners {
            types.extend((types != [RecordType::NS]).then_some(RecordType::RRSIG));
            hashed.insert(nsec3.hash(name.wire()), types);
            // Empty non-terminals. Ancestors come first, so one that is known ends the walk.
            for above in std::iter::successors(name.parent(), Name::parent)
                .take_while(|it| it.is_within(apex))
            {
                match hashed.entry(nsec3.hash(above.wire())) {
                    Entry::Vacant(entry) => _ = entry.insert(Vec::new()),
                    _ => break,
                }
            }
        }
        for ((hash, types), next) in hashed.iter().zip(hashed.keys().cycle().skip(1)) {
            let mut value = nsec3.data(next);
            rdata::write_types(&mut types.clone(), &mut value);
            self.put_link(Nsec3::owner(hash, apex.wire()).wire(), RecordType::NSEC3, &value)?;
        }
        Some(())
    }
}
