//! Decides among the claims on one name. The result depends on the claims, never on their order.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::claim::{Loss, Prohibition, Rank, Tie, Verdict};
use super::flatten::{Addresses, Resolution};
use super::node::{self, Place};
use super::owner::{Owner, OwnerKind};
use super::rules::{MAX_SET_SIZE, Unsound, check_place, set_size};
use super::zone::Zone;
use crate::authority::synthesis::{Form, Spelling};
use crate::dns::name::Name;
use crate::dns::rdata::identity;
use crate::dns::record_type::RecordType;

/// One claim, or one set of the zone's file.
pub(super) struct Contender<'a> {
    pub owner: &'a Owner,
    pub created: Option<i64>,
    pub rtype: RecordType,
    pub ttl: u32,
    pub rank: Rank,
    pub values: Vec<&'a [u8]>,
    /// Starts as `Served`, and stays so unless a rule rejects the claim.
    pub verdict: Verdict,
}

impl Contender<'_> {
    fn first_value(&self) -> Option<Cow<'_, [u8]>> {
        self.values.first().map(|value| identity(self.rtype, value))
    }

    fn stands(&self) -> bool {
        self.verdict == Verdict::Served
    }

    /// Best first. Within one object, addresses come before a CNAME.
    fn precedence(&self) -> impl Ord {
        let age = (self.created.is_none(), self.created);
        let is_setting = self.owner.kind.is_single_record();
        (
            self.rank,
            is_setting,
            age,
            self.owner,
            self.rtype == RecordType::CNAME,
            self.rtype,
            &self.values,
        )
    }
}

/// A set that is served.
pub(super) struct Winner<'a> {
    rtype: RecordType,
    rank: Rank,
    ttl: u32,
    /// By identity, each as the best claim wrote it.
    values: BTreeMap<Cow<'a, [u8]>, &'a [u8]>,
    size: usize,
    /// Whether the wildcards above it stop at its name (RFC 4592).
    blocks_wildcards: bool,
}

impl Winner<'_> {
    fn holds_all_of(&self, claim: &Contender<'_>) -> bool {
        let is_held = |value: &&[u8]| self.values.contains_key(&*identity(claim.rtype, value));
        self.rtype == claim.rtype && claim.values.iter().all(is_held)
    }
}

/// Gives each contender its verdict, and returns the sets to serve.
pub(super) fn merge<'a>(
    zone: &Zone,
    name: &Name,
    prefer_status: bool,
    contenders: &mut [Contender<'a>],
) -> Vec<Winner<'a>> {
    for contender in contenders.iter_mut() {
        contender.verdict = admit(zone, name, prefer_status, contender);
    }
    let mut admitted: Vec<_> = contenders.iter_mut().filter(|claim| claim.stands()).collect();
    admitted.sort_by(|a, b| a.precedence().cmp(&b.precedence()));
    let flattens = name == zone.apex() || separate_cname_from_other_data(&mut admitted);
    let mut winners = choose_sets(&mut admitted);

    // Whoever asks for nothing but what is served has lost nothing.
    for loser in admitted.into_iter().filter(|c| matches!(c.verdict, Verdict::Lost { .. })) {
        if winners.iter().any(|winner| winner.holds_all_of(loser)) {
            loser.verdict = Verdict::Served;
        }
    }
    if flattens && let Some(cname) = winners.iter_mut().find(|set| set.rtype == RecordType::CNAME) {
        cname.rtype = RecordType::ALIAS;
    }
    winners.sort_by_key(|winner| winner.rtype);
    winners
}

fn is_other_data(rtype: RecordType) -> bool {
    !rtype.is_address() && !rtype.may_accompany_cname()
}

/// A name has a CNAME or other data, never both (RFC 1034 section 3.6.2). Returns whether other
/// data stands: a cluster object's CNAME then acts as an ALIAS. Claims come best first.
fn separate_cname_from_other_data(claims: &mut [&mut Contender<'_>]) -> bool {
    let Some(best) = claims.iter().find(|claim| is_other_data(claim.rtype)) else { return false };
    let (to, rank, why) = (best.owner, best.rank, Loss::CnameBeside(best.rtype));
    let loses = |cname: Rank| cname >= rank && !cname.is_from_cluster();
    for cname in claims.iter_mut().filter(|c| c.rtype == RecordType::CNAME && loses(c.rank)) {
        cname.verdict = Verdict::lost(to, why);
    }
    let best_address = claims.iter().find(|claim| claim.stands() && claim.rtype.is_address());
    let hiding = best_address.filter(|claim| claim.rtype == RecordType::CNAME && claim.rank < rank);
    let Some(to) = hiding.map(|cname| cname.owner) else { return true };
    for other in claims.iter_mut().filter(|claim| is_other_data(claim.rtype)) {
        other.verdict = Verdict::lost(to, Loss::BehindCname);
    }
    false
}

/// Unites each claim with the best of its rivals, or lets it lose. Claims come best first.
fn choose_sets<'a>(claims: &mut [&mut Contender<'a>]) -> Vec<Winner<'a>> {
    let mut leaders: Vec<&Contender<'a>> = Vec::new();
    let mut winners = Vec::new();
    for claim in claims.iter_mut().filter(|claim| claim.stands()) {
        let leader = leaders.iter().find(|leader| are_rivals(leader.rtype, claim.rtype));
        claim.verdict = match leader.and_then(|it| Some((it.owner, against(it, claim)?))) {
            Some((to, why)) => Verdict::lost(to, why),
            None => unite(&mut winners, claim),
        };
        if leader.is_none() {
            leaders.push(claim);
        }
    }
    winners
}

/// Rejects a claim that may not be made whatever else is claimed.
fn admit(zone: &Zone, name: &Name, prefer_status: bool, claim: &Contender<'_>) -> Verdict {
    let settings = zone.settings();
    let at_apex = name == zone.apex();
    let from_cluster = claim.rank.is_from_cluster();
    let listed = |namespaces: &Vec<String>| namespaces.contains(&claim.owner.namespace);
    let prohibition = match claim.rtype {
        _ if from_cluster && !settings.namespaces.as_ref().is_none_or(listed) => {
            Some(Prohibition::Namespace)
        }
        rtype if claim.owner.kind == OwnerKind::Written && is_files_alone(zone, name, rtype) => {
            Some(Prohibition::ReadOnlyFile)
        }
        _ if set_size(claim.values.iter().copied()) > MAX_SET_SIZE => Some(Prohibition::TooLarge),
        RecordType::SOA | RecordType::DNAME if from_cluster => Some(Prohibition::ZoneStructure),
        RecordType::NS if from_cluster && at_apex => Some(Prohibition::ZoneStructure),
        RecordType::NS if from_cluster && !settings.allow_delegation => {
            Some(Prohibition::Delegation)
        }
        rtype => match check_place(rtype, at_apex, []) {
            Err(Unsound::StraySoa) => Some(Prohibition::StraySoa),
            Err(Unsound::ApexCname) if !from_cluster => Some(Prohibition::ApexCname),
            _ => None,
        },
    };
    if let Some(prohibition) = prohibition {
        return Verdict::Forbidden(prohibition);
    }
    // The public nip.io would disagree with an observed address, and a lab's status often holds
    // one that only the cluster can reach.
    let yields = claim.rank == Rank::Fallback || claim.rank == Rank::Observed && !prefer_status;
    match zone.spelling(name.wire()) {
        Spelling::Address(spelled)
            if yields
                && claim.rtype.is_address()
                && (spelled.form != Form::Hex || claim.rank == Rank::Fallback) =>
        {
            Verdict::Spelled(spelled.address)
        }
        _ => Verdict::Served,
    }
}

/// Whether the zone has such records from a file in which clients may not write.
fn is_files_alone(zone: &Zone, name: &Name, rtype: RecordType) -> bool {
    let node = zone.file().filter(|_| !zone.settings().writable).and_then(|it| it.get(name.wire()));
    node.is_some_and(|node| node.sets().any(|set| are_rivals(set.rtype(), rtype)))
}

/// Addresses are decided together, and every other type alone.
pub(super) fn are_rivals(one: RecordType, other: RecordType) -> bool {
    one == other || one.is_address() && other.is_address()
}

/// Why `claim` cannot be united with the best of its rivals, if it cannot.
fn against(leader: &Contender<'_>, claim: &Contender<'_>) -> Option<Loss> {
    let exclusive = leader.rtype == RecordType::CNAME
        || leader.rtype == claim.rtype && claim.rtype.is_singleton();
    let tie = match (leader.created, claim.created) {
        (Some(first), Some(second)) if first < second => Tie::Older,
        (Some(_), None) => Tie::Dated,
        _ => Tie::Alphabet,
    };
    if claim.rank != leader.rank {
        Some(Loss::Outranked(leader.rank))
    } else if leader.owner.kind == OwnerKind::Written && claim.owner.kind.is_single_record() {
        Some(Loss::Overwritten)
    } else if claim.rtype == RecordType::CNAME && leader.rtype != claim.rtype {
        Some(Loss::CnameBeside(leader.rtype))
    } else if exclusive
        && (leader.rtype, leader.first_value()) != (claim.rtype, claim.first_value())
    {
        Some(Loss::OnlyOne(tie))
    } else if claim.rtype.is_address() && claim.owner.namespace != leader.owner.namespace {
        Some(Loss::OtherNamespace(tie))
    } else {
        None
    }
}

fn unite<'a>(winners: &mut Vec<Winner<'a>>, claim: &Contender<'a>) -> Verdict {
    let Contender { rtype, rank, ttl, .. } = *claim;
    let at = winners.iter().position(|winner| winner.rtype == rtype).unwrap_or_else(|| {
        winners.push(Winner {
            rtype,
            rank,
            ttl,
            values: BTreeMap::new(),
            size: 0,
            blocks_wildcards: false,
        });
        winners.len() - 1
    });
    let winner = &mut winners[at];
    let most = if rtype.is_singleton() { 1 } else { usize::MAX };
    let offered = claim.values.iter().take(most).map(|&value| (identity(rtype, value), value));
    let new: BTreeMap<_, _> = offered.filter(|(it, _)| !winner.values.contains_key(it)).collect();
    let size = winner.size + set_size(new.values().copied());
    if size > MAX_SET_SIZE {
        return Verdict::Forbidden(Prohibition::TooLarge);
    }
    winner.size = size;
    winner.blocks_wildcards |= rank != Rank::Fallback && !claim.owner.kind.is_single_record();
    winner.ttl = winner.ttl.min(ttl);
    winner.values.extend(new);
    Verdict::Served
}

/// The target of the ALIAS among the winners.
pub(super) fn alias_target<'a>(winners: &[Winner<'a>]) -> Option<&'a [u8]> {
    winners.iter().find(|set| set.rtype == RecordType::ALIAS)?.values.values().next().copied()
}

/// Packs the winners, with the addresses of their ALIAS's target in the families that they lack.
/// `blocking` says whether the name blocks wildcards even without them.
pub(super) fn pack(winners: &[Winner<'_>], target: Option<&Resolution>, blocking: bool) -> Vec<u8> {
    let winner = |rtype| winners.iter().find(|set| set.rtype == rtype);
    let families = target.iter().flat_map(|target| &target.families);
    let families: Vec<_> = families.filter(|(rtype, _)| winner(*rtype).is_none()).collect();

    let mut flags = 0;
    if blocking || winners.iter().any(|set| set.blocks_wildcards) {
        flags |= node::BLOCKS_WILDCARDS;
    }
    if families.iter().any(|(_, addresses)| addresses.is_err()) {
        flags |= node::UNRESOLVED;
    }
    let mut out = Vec::new();
    node::begin(&mut out, flags);
    for (rtype, addresses) in families {
        if let (Some(alias), Ok(Addresses { ttl, values })) = (winner(RecordType::ALIAS), addresses)
            && !values.is_empty()
        {
            let header = (*rtype, alias.rank, alias.ttl.min(*ttl));
            node::push_set(&mut out, header, Place::FLATTENED, values.iter().map(Vec::as_slice));
        }
    }
    for set in winners {
        let header = (set.rtype, set.rank, set.ttl);
        node::push_set(&mut out, header, Place::default(), set.values.values().copied());
    }
    out
}
