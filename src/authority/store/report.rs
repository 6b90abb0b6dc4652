//! Says what became of each claim. Verdicts are worked out when asked for, never stored.

use super::claim::{Claim, Loss, NoAddress, Note, Rank, Verdict};
use super::contenders::file_owner;
use super::ledger::Account;
use super::lookup::{Found, Rule};
use super::owner::{Owner, OwnerKind};
use super::{Set, Writer, Zone, merge};
use crate::dns::name::Name;
use crate::dns::record_type::RecordType;

/// A claim, or a set of a zone file, with its fate.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Decision {
    /// Who made it.
    pub owner: Owner,
    /// The `file:line` that it was read from.
    pub location: Option<String>,
    /// What was claimed.
    pub claim: Claim,
    /// What became of it.
    pub verdict: Verdict,
}

impl Writer {
    /// The fate that each claim on exactly this name has if the batch ends here.
    pub fn preview(&mut self, name: &Name) -> Vec<Decision> {
        self.refresh_touched();
        self.decisions_on(name)
    }

    pub(super) fn decisions_on(&self, name: &Name) -> Vec<Decision> {
        let mut decisions = Vec::new();
        for zone in crate::dns::name::lineage(name.wire()).filter_map(|apex| self.draft.zone(apex))
        {
            self.decisions_in(zone, name, &mut decisions);
        }
        let homeless = self.ledger.on(name).filter(|(_, claim)| self.home(claim).is_none());
        decisions.extend(homeless.map(|(account, claim)| Decision {
            owner: account.owner.clone(),
            location: account.claims.location.clone(),
            claim: claim.clone(),
            verdict: match account.owner.kind {
                // An ALIAS or DNAME takes effect only in a zone.
                _ if matches!(claim.rtype, RecordType::ALIAS | RecordType::DNAME) => {
                    Verdict::OutsideZones(suggested_zone(name))
                }
                OwnerKind::Written => Verdict::Served,
                OwnerKind::Record => self.verdict_outside(name, claim.rtype),
                _ => Verdict::OutsideZones(suggested_zone(name)),
            },
        }));
        let is_outside = self.draft.zone_of(name.wire()).is_none();
        decisions.extend(self.hosts.on(name).filter(|_| is_outside).map(|(owner, set)| Decision {
            owner: owner.clone(),
            location: self.hosts.location(owner, name),
            claim: set.to_claim(name),
            verdict: self.verdict_outside(name, set.rtype()),
        }));
        let unserved = |apex: &&Name| self.draft.zone(apex.wire()).is_none();
        for apex in self.ledger.stored_zones_over(name).filter(unserved) {
            decisions.extend(self.ledger.stored(apex, name).map(|(owner, set)| {
                let (claim, verdict) = (set.to_claim(name), Verdict::OutsideZones(apex.clone()));
                Decision { owner: owner.clone(), location: None, claim, verdict }
            }));
        }
        decisions
    }

    /// For a single record or a hosts file outside the zones.
    fn verdict_outside(&self, name: &Name, rtype: RecordType) -> Verdict {
        let overwriter = self.overwriter(name, rtype);
        overwriter.map_or(Verdict::Served, |to| Verdict::lost(to, super::Loss::Overwritten))
    }

    /// A name in a stored zone is served, unless its zone is not, another owner has it too, its ALIAS
    /// dangles, or a cut or an inner zone hides it.
    pub(super) fn doubtful_names(&self) -> Vec<Name> {
        let root = Name::root();
        let mut names = Vec::from_iter(self.ledger.accounted_within(&root).cloned());
        names.extend_from_slice(&self.hosts.in_zones);
        for (apex, (_, stored)) in &self.ledger.stored_zones {
            if self.draft.zone(apex.wire()).is_none_or(|zone| zone.file().is_some()) {
                names.extend(stored.names_from(apex).cloned());
            }
        }
        for top in self.cuts.iter().chain(self.draft.zones().map(|zone| &zone.apex)) {
            let is_cut = self.cuts.contains(top);
            for apex in self.ledger.stored_zones_over(top).filter(|apex| is_cut || *apex != top) {
                let from = self.ledger.stored_zones[apex].1.names_from(top);
                names.extend(from.take_while(|name| name.is_within(top)).cloned());
            }
        }
        names.extend(self.flattener.aliases().filter(|name| self.ledger.is_stored(name)).cloned());
        names
    }

    fn decisions_in(&self, zone: &Zone, name: &Name, decisions: &mut Vec<Decision>) {
        let file_owner = file_owner(zone);
        let (mut contenders, _) = self.contenders(zone, name, &file_owner);
        let winners = merge::merge(zone, name, self.settings.prefer_status, &mut contenders);
        let dangling = merge::alias_target(&winners).and_then(|target| {
            Some(Verdict::Dangling(Name::from_wire(target), self.resolve(target).failure()?))
        });
        let location_of = |owner: &Owner, rtype| match self.ledger.get(owner) {
            Some(account) => account.claims.location.clone(),
            None if *owner == file_owner => place_in_file(zone, name, rtype),
            None => self.hosts.location(owner, name),
        };
        for contender in contenders {
            let location = location_of(contender.owner, contender.rtype);
            let values = contender.values.iter().map(|value| value.to_vec()).collect();
            let claim =
                Claim::new(name.clone(), contender.rtype, contender.ttl, contender.rank, values);
            let verdict = match contender.verdict {
                Verdict::Served => self.reach(zone, &claim),
                Verdict::Lost { to, why, .. } => {
                    let rtype = if let Loss::CnameBeside(it) = why { it } else { claim.rtype };
                    Verdict::Lost { location: location_of(&to, rtype), to, why }
                }
                rejected => rejected,
            };
            let leads_on = matches!(claim.rtype, RecordType::CNAME | RecordType::ALIAS);
            let is_flattened = leads_on && verdict == Verdict::Served;
            let verdict = dangling.clone().filter(|_| is_flattened).unwrap_or(verdict);
            decisions.push(Decision { owner: contender.owner.clone(), location, claim, verdict });
        }
    }

    /// Whether queries reach a claim that won its name.
    fn reach(&self, zone: &Zone, claim: &Claim) -> Verdict {
        let Some(outcome) = self.draft.lookup(claim.name.wire(), claim.rtype) else {
            return Verdict::Served;
        };
        let is_delegation = claim.rtype == RecordType::NS;
        let is_glue = |servers: Set<'_>| {
            matches!(claim.rtype, RecordType::A | RecordType::AAAA)
                && servers.values().any(|server| server.eq_ignore_ascii_case(claim.name.wire()))
        };
        match (outcome.rule, outcome.found) {
            (Rule::Cut(_), Found::Records(_)) => Verdict::Served,
            (Rule::Cut(at), _) if is_delegation && at == claim.name.wire() => Verdict::Served,
            (_, Found::Referral(_, servers)) if is_glue(servers) => Verdict::Served,
            (Rule::Cut(at), _) => Verdict::Hidden(Name::from_wire(at)),
            _ if outcome.zone.apex == zone.apex => match outcome.rule {
                Rule::Wildcard(_) if claim.rank == Rank::Fallback => Verdict::Unneeded,
                _ => Verdict::Served,
            },
            _ if is_delegation && outcome.zone.apex == claim.name => Verdict::Served,
            _ => Verdict::Hidden(outcome.zone.apex.clone()),
        }
    }

    pub(super) fn decisions_of(&self, owner: &Owner) -> Vec<Decision> {
        let sets = self.ledger.get(owner).into_iter().flat_map(|account| &account.claims.sets);
        let mut names: Vec<&Name> = sets.map(|claim| &claim.name).collect();
        names.sort();
        names.dedup();
        let all = names.into_iter().flat_map(|name| self.decisions_on(name));
        all.filter(|decision| decision.owner == *owner).collect()
    }

    pub(super) fn sets_of(&self, wanted: impl Fn(&str) -> bool) -> Vec<(Name, RecordType)> {
        let is_wanted = |it: &&Account| wanted(&it.owner.at(it.claims.location.as_deref()));
        let sets = self.ledger.accounts().filter(is_wanted).flat_map(|it| &it.claims.sets);
        sets.map(|claim| (claim.name.clone(), claim.rtype)).collect()
    }

    pub(super) fn notes_on(&self, name: &Name) -> Vec<(Owner, Note)> {
        self.notes(|note| {
            let below_wildcard = |parent: Name| *name != parent && name.is_within(&parent);
            note.name == *name
                || note.name.is_wildcard() && note.name.parent().is_some_and(below_wildcard)
        })
    }

    pub(super) fn notes(&self, wanted: impl Fn(&Note) -> bool) -> Vec<(Owner, Note)> {
        let mut notes = Vec::new();
        for account in self.ledger.accounts() {
            let found = account.claims.notes.iter().filter(|note| wanted(note));
            notes.extend(found.map(|note| (account.owner.clone(), note.clone())));
        }
        notes.sort_by(|a, b| a.0.cmp(&b.0));
        notes
    }
}

impl Decision {
    /// The owner, with the place that it was read from.
    pub fn source(&self) -> String {
        self.owner.at(self.location.as_deref())
    }

    /// Whether the owner does not get what it asked for. An observed address that equals the
    /// spelled one, or a fallback that is not needed, is no problem.
    pub fn is_problem(&self) -> bool {
        match &self.verdict {
            Verdict::Served | Verdict::Unneeded | Verdict::Dangling(_, NoAddress::Pending) => false,
            // Glue is meant for secondaries only.
            Verdict::Hidden(_) if self.owner.kind == OwnerKind::Dnssec => false,
            Verdict::Lost { .. } | Verdict::Spelled(_) if self.claim.rank >= Rank::Generated => {
                false
            }
            Verdict::Spelled(address) => {
                let spelled = Claim::addresses(&self.claim.name, 0, self.claim.rank, &[*address]);
                spelled.first().is_none_or(|spelled| spelled.values != self.claim.values)
            }
            _ => true,
        }
    }
}

/// The line of a name's set of this type, or else of its rival.
fn place_in_file(zone: &Zone, name: &Name, rtype: RecordType) -> Option<String> {
    let (file, node) = zone.file().and_then(|file| Some((file, file.get(name.wire())?)))?;
    let place =
        node.get(rtype).or_else(|| node.sets().find(|set| set.rtype().is_address()))?.place();
    Some(format!("{}:{}", file.files().get(usize::from(place.file))?, place.line))
}

/// A zone that would hold this name, and take no other off the air. Only below a top-level domain that
/// is reserved for private use is that the parent.
pub fn suggested_zone(name: &Name) -> Name {
    let labels = Vec::from_iter(crate::dns::name::labels(name.wire()));
    let private: [&[u8]; 5] = [b"test", b"example", b"invalid", b"localhost", b"internal"];
    let is_private = labels.len() > 2 && labels.last().is_some_and(|top| private.contains(top));
    name.parent().filter(|_| is_private || name.is_wildcard()).unwrap_or_else(|| name.clone())
}
