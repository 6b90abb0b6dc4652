//! Says why a name resolves as it does, from the same lookup that answers queries.

mod claims;
mod forwarding;
mod hints;

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::claims::LostClaim;
use super::types::Answer;
use crate::authority::store::{
    Decision, Found, MAX_CHAIN, Outcome, Rank, Rule, Set, Snapshot, suggested_zone,
};
use crate::authority::synthesis::Form;
use crate::dns::name::Name;
use crate::dns::record_type::RecordType;
use crate::feed::context::Context;
use crate::setting::Setting;
use crate::text::diagnostic::Printable;

/// An answer, and how it came about.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Explanation {
    /// The name that was asked for, with its final dot.
    pub name: String,
    /// The type that was asked for.
    #[serde(rename = "type")]
    pub record_type: String,
    /// The response code, or `FORWARDED`.
    pub code: String,
    /// After `FORWARDED`, the response code that clients get, if an upstream was asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upstream_code: Option<String>,
    /// Records in master-file form.
    pub answer: Vec<String>,
    /// One step for the name, and one for each alias that was followed.
    pub steps: Vec<Step>,
}

/// The lookup of one name.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Step {
    /// The name, with its final dot.
    pub name: String,
    /// The zone that holds it, likewise.
    pub zone: Option<String>,
    /// One word for scripts; `docs/troubleshooting.md` lists them.
    pub rule: String,
    /// The same for people.
    pub reason: String,
    /// The objects and file lines behind the answer.
    pub sources: Vec<String>,
    /// The claims on the name, and on wildcards above it, that do not give the answer.
    pub lost: Vec<LostClaim>,
    /// If it is forwarded, how each of its upstreams is doing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub upstreams: Vec<String>,
    /// Near misses, and their fixes.
    pub hints: Vec<String>,
}

pub fn explain(context: &Context, name: &Name, rtype: RecordType) -> Explanation {
    let snapshot = context.store.snapshot();
    let answer = Answer::of(&snapshot, name, rtype);
    let mut steps: Vec<Step> = Vec::new();
    let (mut next, mut is_flattened) = (Some(name.clone()), false);
    while let Some(name) =
        next.take().filter(|name| steps.iter().all(|step| step.name != name.to_string()))
    {
        let outcome = snapshot.lookup(name.wire(), rtype);
        let link = outcome.and_then(|outcome| snapshot.next_name(name.wire(), rtype, outcome));
        let alias =
            link.as_ref().map(|&(_, set)| set).filter(|set| set.rtype() == RecordType::ALIAS);
        let mut step = step(context, &snapshot, &name, rtype, outcome, alias);
        if is_flattened && step.rule == "forwarded" {
            step.reason =
                "it is not answered here, so upstreams are asked whenever its TTL ends".into();
        }
        is_flattened |= alias.is_some();
        next = link.filter(|_| steps.len() < MAX_CHAIN).map(|(next, _)| next);
        steps.push(step);
    }
    if let Some(fault) =
        context.service.faults.as_ref().and_then(|it| it.next_for(name.wire(), rtype))
    {
        steps[0].hints.insert(0, format!("a fault is injected: {fault}"));
    }
    let is_forwarded = !is_flattened && steps.last().is_some_and(|step| step.rule == "forwarded");
    Explanation {
        name: name.to_string(),
        record_type: rtype.to_string(),
        code: if is_forwarded { "FORWARDED".into() } else { answer.code.to_string() },
        upstream_code: None,
        answer: answer.records.iter().map(ToString::to_string).collect(),
        steps,
    }
}

impl Explanation {
    /// The response code that a client gets.
    pub(crate) fn final_code(&self) -> &str {
        self.upstream_code.as_ref().unwrap_or(&self.code)
    }

    /// The type and value of each record in the answer.
    #[cfg(feature = "cli")]
    pub(crate) fn values(&self) -> impl Iterator<Item = (&str, &str)> {
        self.answer.iter().filter_map(|line| line.split_once(" IN ")?.1.split_once(' '))
    }
}

#[cfg(feature = "http")]
impl Explanation {
    /// Completes the answer for a name that is forwarded.
    pub(super) async fn ask_upstream(
        &mut self,
        context: &Context,
        rtype: RecordType,
    ) -> Option<()> {
        let forwarder = context.forwarder.as_ref().filter(|_| self.code == "FORWARDED")?;
        let name: Name = self.steps.last()?.name.parse().ok()?;
        let answer = Answer::from_message(&forwarder.resolve(name.wire(), rtype).await?);
        self.upstream_code = Some(answer.code.to_string());
        self.answer.extend(answer.records.iter().map(ToString::to_string));
        // The failure has set off a check, whose result says whether the name or an upstream is at fault.
        if answer.code == crate::dns::wire::Rcode::SERVFAIL {
            forwarder.routes.settle_doubts().await;
        }
        self.steps.last_mut()?.upstreams = forwarding::upstreams(context, &name, rtype);
        Some(())
    }
}

/// `alias` is the ALIAS that the outcome's addresses come through.
fn step(
    context: &Context,
    snapshot: &Snapshot,
    name: &Name,
    rtype: RecordType,
    outcome: Option<Outcome<'_>>,
    alias: Option<Set<'_>>,
) -> Step {
    let outcome = outcome.map(|it| Outcome { found: alias.map_or(it.found, Found::Alias), ..it });
    let lacking = outcome.filter(|it| matches!(it.found, Found::NoData | Found::NoName));
    let is_followed =
        outcome.is_some_and(|it| matches!(it.found, Found::Alias(_) | Found::Redirect(..)));
    let forwarded =
        (!is_followed).then(|| forwarding::describe(context, snapshot, name, rtype, outcome));
    let (why_forwarded, cached) = forwarded.flatten().unzip();
    let health = context.health.statuses();
    let unread = hints::unread_zone_files(&health, snapshot);
    let (rule, reason) = match outcome {
        _ if let Some(reason) = why_forwarded => ("forwarded", reason),
        Some(outcome) => describe(outcome, rtype),
        None if snapshot.may_gain_zones() => (
            "outside",
            "it is in no zone so far, but sources that may bring one are loading".into(),
        ),
        None if !unread.is_empty() => {
            ("outside", "it is in no zone so far, but a zone file has an error".into())
        }
        None => {
            let fix = Setting::Zone.with(&suggested_zone(name).host());
            ("outside", format!("it is outside every zone; {fix} would serve it"))
        }
    };
    let (used, lost) = claims::sort(&context.store, name, rtype, outcome);
    let mut hints: Vec<String> = (context.store.notes_on(name).iter())
        .map(|(owner, note)| format!("{owner} {}", note.text))
        .collect();
    if let Some(outcome) = lacking {
        hints.extend(hints::missing(context, &health, snapshot, name, outcome));
    } else if outcome.is_none() {
        hints.extend(unread.into_iter().chain(hints::typos(snapshot, name)));
    }
    hints.extend(used.iter().find_map(|decision| hints::stale(&health, decision)));
    hints.extend(cached);
    let sources = Vec::from_iter(BTreeSet::from_iter(used.iter().map(Decision::source)));
    // Overrides lie in no zone.
    let in_zone = outcome.filter(|_| snapshot.zone_of(name.wire()).is_some());
    let zone = in_zone.map(|outcome| outcome.zone.apex().to_string());
    let upstreams =
        if rule == "forwarded" { forwarding::upstreams(context, name, rtype) } else { Vec::new() };
    Step {
        name: name.to_string(),
        zone,
        rule: rule.into(),
        reason,
        sources,
        lost,
        upstreams,
        hints,
    }
}

fn describe(outcome: Outcome<'_>, rtype: RecordType) -> (&'static str, String) {
    let host = |wire: &[u8]| Name::from_wire(wire).host();
    let (rule, mut reason) = match (outcome.rule, outcome.found) {
        (rule, Found::Alias(set)) if set.rtype() == RecordType::ALIAS => {
            let holder = match rule {
                Rule::Wildcard(parent) => format!("the wildcard *.{} covers it, and", host(parent)),
                _ => "it".into(),
            };
            let why = "by an ALIAS, or by a CNAME that cannot stand there";
            let (target, rank) = (host(set.first()), set.rank());
            ("alias", format!("{holder} takes the addresses of {target}, {why} ({rank})"))
        }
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

/// A name without its final dot.
pub fn host(name: &str) -> &str {
    name.strip_suffix('.').filter(|host| !host.is_empty()).unwrap_or(name)
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: {}", self.name, self.record_type, self.code)?;
        self.upstream_code.iter().try_for_each(|code| write!(f, ", {}", Printable(code)))?;
        if self.final_code() == "NOERROR" && self.answer.is_empty() {
            f.write_str(", no records")?;
        }
        for record in &self.answer {
            write!(f, "\n  {record}")?;
        }
        for step in &self.steps {
            write!(f, "\n\n{}", host(&step.name))?;
            let mut line = |label: &str, text: &str| write!(f, "\n  {label:<8}{}", Printable(text));
            step.zone.iter().try_for_each(|zone| line("zone", host(zone)))?;
            line("why", &step.reason)?;
            step.sources.iter().try_for_each(|source| line("from", source))?;
            for LostClaim { source, record, reason } in &step.lost {
                line("lost", &format!("{record} of {source} {reason}"))?;
            }
            step.upstreams.iter().try_for_each(|upstream| line("asks", upstream))?;
            step.hints.iter().try_for_each(|hint| line("hint", hint))?;
        }
        Ok(())
    }
}
