//! Says why a name resolves as it does, from the same lookup that answers queries.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::answer::{MAX_CHAIN, redirected};
use crate::context::Context;
use crate::diagnostic::Printable;
use crate::embed::Answer;
use crate::health::State;
use crate::name::{self, Name};
use crate::rdata;
use crate::record_type::RecordType;
use crate::store::{
    Claim, Found, Outcome, Rank, Rule, Snapshot, Standing, Store, Verdict, suggested_zone,
};
use crate::synthesis::{Form, Spelling};

/// An answer, and how it came about.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Explanation {
    pub name: Name,
    pub r#type: String,
    pub code: String,
    /// Records in master-file form.
    pub answer: Vec<String>,
    /// One step for the name, and one for each alias that was followed.
    pub steps: Vec<Step>,
}

/// The lookup of one name.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Step {
    pub name: Name,
    pub zone: Option<Name>,
    /// One word for scripts; `docs/troubleshooting.md` lists them.
    pub rule: String,
    pub reason: String,
    /// The objects and file lines behind the answer.
    pub sources: Vec<String>,
    /// The claims on the name, and on wildcards above it, that do not give the answer.
    pub lost: Vec<LostClaim>,
    /// Near misses, and their fixes.
    pub hints: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LostClaim {
    pub source: String,
    pub record: String,
    pub reason: String,
}

pub fn explain(context: &Context, name: &Name, rtype: RecordType) -> Explanation {
    let snapshot = context.store.snapshot();
    let answer = Answer::of(&snapshot, name, rtype);
    let mut steps: Vec<Step> = Vec::new();
    let mut next = Some(name.clone());
    while let Some(name) = next.take().filter(|name| steps.iter().all(|step| step.name != *name)) {
        let outcome = snapshot.lookup(name.wire(), rtype);
        next = outcome.filter(|_| steps.len() < MAX_CHAIN).and_then(|o| alias_target(&name, o));
        steps.push(step(context, &snapshot, &name, rtype, outcome));
    }
    let is_forwarded = steps.first().is_some_and(|step| step.rule == "forwarded");
    Explanation {
        name: name.clone(),
        r#type: rtype.to_string(),
        code: if is_forwarded { "FORWARDED".into() } else { answer.code.to_string() },
        answer: answer.records.iter().map(ToString::to_string).collect(),
        steps,
    }
}

fn alias_target(name: &Name, outcome: Outcome<'_>) -> Option<Name> {
    match outcome.found {
        Found::Alias(set) => Some(Name::from_wire(set.first())),
        Found::Redirect(owner, set) => {
            redirected(name.wire(), owner, set.first()).map(|next| Name::from_wire(next.wire()))
        }
        _ => None,
    }
}

fn step(
    context: &Context,
    snapshot: &Snapshot,
    name: &Name,
    rtype: RecordType,
    outcome: Option<Outcome<'_>>,
) -> Step {
    let (rule, reason) = match outcome {
        Some(outcome) => describe(outcome, rtype),
        None if snapshot.may_gain_zones() => (
            "outside",
            "it is in no zone so far, but sources that may bring one are loading".into(),
        ),
        None if context.responder.forward_for.is_empty() => {
            let zone = suggested_zone(name).host();
            ("outside", format!("it is outside every zone; --zone {zone} would serve it"))
        }
        None => ("forwarded", "it is outside every zone, so queries for it go upstream".into()),
    };
    let (sources, lost) = claims(&context.store, name, rtype, outcome);
    let mut hints: Vec<String> = (context.store.notes_on(name).iter())
        .map(|(owner, note)| format!("{owner} {}", note.text))
        .collect();
    if let Some(outcome) = outcome.filter(|o| matches!(o.found, Found::NoData | Found::NoName)) {
        hints.extend(near_misses(context, snapshot, name, outcome));
    }
    let zone = outcome.map(|outcome| outcome.zone.apex().clone());
    Step { name: name.clone(), zone, rule: rule.into(), reason, sources, lost, hints }
}

fn describe(outcome: Outcome<'_>, rtype: RecordType) -> (&'static str, String) {
    let host = |wire: &[u8]| Name::from_wire(wire).host();
    let (rule, mut reason) = match (outcome.rule, outcome.found) {
        (Rule::Own, Found::Records(set) | Found::Alias(set)) => {
            let rule = if set.rank() == Rank::Fallback { "fallback" } else { "own" };
            (rule, format!("it has its own {} record ({})", set.rtype(), set.rank()))
        }
        (Rule::Own, _) => ("own", "it exists, for its records or for names below it".into()),
        (Rule::Wildcard(parent), found) => {
            let covers = format!("the wildcard *.{} covers it", host(parent));
            match found {
                Found::Records(set) | Found::Alias(set) => {
                    ("wildcard", format!("{covers} ({})", set.rank()))
                }
                _ => ("wildcard", covers),
            }
        }
        (Rule::Spelled(address, form), _) => {
            let form = match form {
                Form::Dotted => "dotted",
                Form::DashedIpv4 | Form::DashedIpv6 => "dashed",
                Form::Hex => "hex",
            };
            ("spelled", format!("it spells {address} in the {form} form"))
        }
        (Rule::SpelledParent, _) => {
            ("parent", "names that stand for addresses lie below it".into())
        }
        (Rule::Reverse, _) => ("reverse", "it is an address of a reverse network".into()),
        (Rule::Asker, _) => ("asker", "its TXT record is the address of whoever asks".into()),
        (Rule::Cut(at), Found::Redirect(..)) => {
            ("dname", format!("the DNAME at {} redirects it", host(at)))
        }
        (Rule::Cut(at), _) => ("delegation", format!("{} is delegated to other servers", host(at))),
        (Rule::Missing, _) => ("missing", "no record or wildcard covers it".into()),
    };
    if matches!(outcome.found, Found::NoData) {
        reason += &format!(", but it has no {rtype} record");
    }
    (rule, reason)
}

/// The sources of the answer, and the claims that were passed over.
fn claims(
    store: &Store,
    name: &Name,
    rtype: RecordType,
    outcome: Option<Outcome<'_>>,
) -> (Vec<String>, Vec<LostClaim>) {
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
    for standing in names.iter().flat_map(|name| store.standings_on(name)) {
        let claim = &standing.claim;
        let is_used = used.as_ref().is_some_and(|(holder, used_type)| {
            *holder == claim.name && used_type.is_none_or(|used_type| used_type == claim.rtype)
        });
        let competes = claim.rtype == rtype
            || claim.rtype == RecordType::CNAME
            || claim.rtype.is_address() && rtype.is_address()
            || rtype == RecordType::ANY;
        let is_on_holder = used.as_ref().is_some_and(|(holder, _)| *holder == claim.name);
        match &standing.verdict {
            Verdict::Served if is_used => sources.push(standing.source()),
            _ if !competes => {}
            Verdict::Served if is_on_holder => {}
            Verdict::Served => lost.push(lost_claim(&standing, passed_over(outcome, claim).into())),
            verdict => lost.push(lost_claim(&standing, verdict.to_string())),
        }
    }
    sources.sort();
    sources.dedup();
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

fn lost_claim(standing: &Standing, reason: String) -> LostClaim {
    let claim = &standing.claim;
    let values: Vec<_> = claim.values.iter().map(|v| rdata::to_text(claim.rtype, v)).collect();
    let record = format!("{} {} {}", claim.name, claim.rtype, values.join(", "));
    LostClaim { source: standing.source(), record, reason }
}

/// What might have been meant by a name that has no answer.
fn near_misses(
    context: &Context,
    snapshot: &Snapshot,
    name: &Name,
    outcome: Outcome<'_>,
) -> Vec<String> {
    let (zone, mut hints) = (outcome.zone, Vec::new());
    if snapshot.is_loading() {
        hints.push("sources are still loading, so negative answers are SERVFAIL for now".into());
    }
    for source in context.health.statuses().iter().filter(|source| source.state == State::Failing) {
        hints.push(format!("the source {} is failing: {}", source.name, source.detail));
    }
    if zone.settings().fall_through && !context.responder.forward_for.is_empty() {
        hints.push("the zone falls through, so what it lacks is asked upstream".into());
    }
    if let Some(node) = zone.node(name.wire()) {
        let types: Vec<_> = node.sets().map(|set| set.rtype().to_string()).collect();
        hints.extend((!types.is_empty()).then(|| format!("it has {}", types.join(", "))));
    }
    let doubled = redirected(name.wire(), &[0], zone.apex().wire());
    if let Some(doubled) = doubled.filter(|doubled| zone.node(doubled.wire()).is_some()) {
        let doubled = name::Text(doubled.wire());
        hints.push(format!("{doubled} exists: a final dot is missing in the zone file"));
    }
    match (zone.spelling(name.wire()), &zone.settings().synthesis) {
        (Spelling::Denied(address), _) => {
            hints.push(format!(
                "it spells {address}, which the zone's allow or deny list rules out"
            ));
        }
        (Spelling::Nothing, Some(synthesis)) if outcome.rule == Rule::Missing => {
            let (apex, example) = (synthesis.zone.host(), synthesis.example());
            let example =
                example.map(|name| format!(", as in {}", name.host())).unwrap_or_default();
            hints.push(format!("to spell an address, put it directly left of {apex}{example}"));
        }
        _ => {}
    }
    if outcome.rule == Rule::Missing {
        let host = name.host();
        let claimed = context.store.claimed_names().into_iter().map(|other| other.host());
        let is_typo = |other: &String| {
            other.len().abs_diff(host.len()) <= 1 && strsim::osa_distance(other, &host) == 1
        };
        hints.extend(claimed.filter(is_typo).take(3).map(|other| format!("did you mean {other}?")));
    }
    hints
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_empty = self.code == "NOERROR" && self.answer.is_empty();
        let remark = if is_empty { ", no records" } else { "" };
        write!(f, "{} {}: {}{remark}", self.name, self.r#type, self.code)?;
        for record in &self.answer {
            write!(f, "\n  {record}")?;
        }
        for step in &self.steps {
            write!(f, "\n\n{}", step.name.host())?;
            let mut line = |label: &str, text: &str| write!(f, "\n  {label:<8}{}", Printable(text));
            step.zone.iter().try_for_each(|zone| line("zone", &zone.host()))?;
            line("why", &step.reason)?;
            step.sources.iter().try_for_each(|source| line("from", source))?;
            for LostClaim { source, record, reason } in &step.lost {
                line("lost", &format!("{record} of {source} {reason}"))?;
            }
            step.hints.iter().try_for_each(|hint| line("hint", hint))?;
        }
        Ok(())
    }
}
