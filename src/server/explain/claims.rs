//! Which claims give an answer, and why the others do not.

use serde::{Deserialize, Serialize};

use crate::authority::store::{Claim, Decision, Found, Outcome, Rule, Store, Verdict};
use crate::authority::synthesis::Spelling;
use crate::dns::name::{self, Name};
use crate::dns::rdata;
use crate::dns::record_type::RecordType;

/// A claim that does not give the answer.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LostClaim {
    /// Who made it.
    pub source: String,
    /// What was claimed.
    pub record: String,
    /// Why it does not count, and the fix.
    pub reason: String,
}

/// The claims that give the answer, and those that were passed over.
pub(super) fn sort(
    store: &Store,
    name: &Name,
    rtype: RecordType,
    outcome: Option<Outcome<'_>>,
) -> (Vec<Decision>, Vec<LostClaim>) {
    let wildcard_at = |parent: &[u8]| Name::from_wire(parent).child("*").ok();
    let used = outcome.and_then(|outcome| match (outcome.rule, outcome.found) {
        (
            Rule::Cut(at),
            Found::Redirect(_, set) | Found::Referral(_, set) | Found::Records(set),
        ) => Some((Name::from_wire(at), Some(set.rtype()))),
        (rule, found) => {
            let holder = match rule {
                Rule::Own => name.clone(),
                Rule::Wildcard(parent) => wildcard_at(parent)?,
                _ => return None,
            };
            match found {
                Found::Records(set) | Found::Alias(set) => Some((holder, Some(set.rtype()))),
                _ => Some((holder, None)),
            }
        }
    });

    let mut names = vec![name.clone()];
    let above = name::lineage(name.wire()).skip(1).filter_map(wildcard_at);
    for other in above.chain(used.iter().map(|(holder, _)| holder.clone())) {
        if !names.contains(&other) {
            names.push(other);
        }
    }
    let (mut sources, mut lost) = (Vec::new(), Vec::new());
    for decision in names.iter().flat_map(|name| store.decisions_on(name)) {
        let claim = &decision.claim;
        let is_used = used.as_ref().is_some_and(|(holder, used_type)| {
            let is_flattened =
                *used_type == Some(RecordType::ALIAS) && claim.rtype == RecordType::CNAME;
            *holder == claim.name && (is_flattened || used_type.is_none_or(|it| it == claim.rtype))
        });
        let competes = claim.rtype == rtype
            || claim.rtype == RecordType::CNAME
            || claim.rtype.is_address() && rtype.is_address()
            || rtype == RecordType::ANY;
        let is_on_holder = used.as_ref().is_some_and(|(holder, _)| *holder == claim.name);
        match &decision.verdict {
            Verdict::Served if is_used => sources.push(decision),
            _ if !competes => {}
            Verdict::Served if is_on_holder => {}
            Verdict::Served => lost.push(lost_claim(&decision, passed_over(outcome, claim).into())),
            verdict => lost.push(lost_claim(&decision, verdict.to_string())),
        }
    }
    (sources, lost)
}

/// Why a wildcard that is served does not answer for a name below it.
fn passed_over(outcome: Option<Outcome<'_>>, claim: &Claim) -> &'static str {
    let is_alias = claim.rtype == RecordType::CNAME;
    let spells =
        |it: Outcome<'_>| matches!(it.zone.spelling(claim.name.wire()), Spelling::Address(_));
    match outcome.map(|outcome| (outcome.rule, outcome.found)) {
        Some((Rule::Spelled(..), _)) if is_alias && outcome.is_some_and(spells) => {
            "does not apply: a name that holds records inherits no CNAME"
        }
        Some((Rule::Spelled(..), _)) => {
            "does not apply: only a declared wildcard that spells the address too overrides it"
        }
        Some((Rule::Own | Rule::Wildcard(_), Found::Records(_) | Found::Alias(_))) => {
            "does not apply: a closer record covers the name"
        }
        Some((Rule::Own, _)) if is_alias => {
            "does not apply: a name that holds records, or blocks the wildcard, inherits no CNAME"
        }
        _ => "does not apply: a closer name or zone stands in its way (RFC 4592)",
    }
}

fn lost_claim(decision: &Decision, reason: String) -> LostClaim {
    let claim = &decision.claim;
    let values: Vec<_> = claim.values.iter().map(|v| rdata::to_text(claim.rtype, v)).collect();
    let record = format!("{} {} {}", claim.name, claim.rtype, values.join(", "));
    LostClaim { source: decision.source(), record, reason }
}
