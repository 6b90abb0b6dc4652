//! Says why a name resolves as it does, from the same lookup that answers queries.

mod claims;
mod explanation;
mod forwarding;
mod hints;
mod rules;

use std::collections::BTreeSet;

pub use self::claims::LostClaim;
#[cfg(feature = "cli")]
pub use self::explanation::host;
pub use self::explanation::{Explanation, Step};
use self::rules::FORWARDED;
use super::types::Answer;
use crate::authority::store::{Decision, Found, MAX_CHAIN, Outcome, Snapshot};
use crate::dns::name::Name;
use crate::dns::record_type::RecordType;
use crate::feed::context::Context;

pub fn explain(context: &Context, name: &Name, rtype: RecordType) -> Explanation {
    let snapshot = context.store.snapshot();
    let answer = Answer::of(&snapshot, name, rtype);
    let (mut steps, is_flattened) = follow(context, &snapshot, name, rtype);
    if let Some(fault) = context.service.faults.next_for(&snapshot, name, rtype) {
        steps[0].hints.insert(0, format!("a fault is injected: {fault}"));
    }
    // The addresses for an ALIAS are served from here, wherever they came from.
    let is_forwarded = !is_flattened && steps.last().is_some_and(|step| step.rule == FORWARDED);
    let is_cut = |name: &str| {
        let name = name.parse::<Name>().ok();
        let outcome = name.as_ref().and_then(|name| snapshot.lookup(name.wire(), rtype));
        !is_flattened && outcome.is_some_and(|it| matches!(it.found, Found::Referral(..)))
    };
    Explanation {
        name: name.to_string(),
        record_type: rtype.to_string(),
        code: if is_forwarded { "FORWARDED".into() } else { answer.code.to_string() },
        upstream_code: None,
        is_referral: !is_forwarded && steps.last().is_some_and(|step| is_cut(&step.name)),
        answer: answer.records.iter().map(ToString::to_string).collect(),
        steps,
    }
}

/// A step for the name and for each that it leads to, and whether an ALIAS is on the way.
fn follow(
    context: &Context,
    snapshot: &Snapshot,
    first: &Name,
    rtype: RecordType,
) -> (Vec<Step>, bool) {
    let (mut name, mut steps, mut is_flattened) = (first.clone(), Vec::new(), false);
    loop {
        let outcome = snapshot.lookup(name.wire(), rtype);
        let link = outcome.and_then(|outcome| snapshot.next_name(name.wire(), rtype, outcome));
        let alias = link.as_ref().map(|link| link.1).filter(|set| set.rtype() == RecordType::ALIAS);
        // It is the ALIAS that is explained, not the addresses that were copied for it.
        let outcome =
            outcome.map(|it| Outcome { found: alias.map_or(it.found, Found::Alias), ..it });
        let mut step = step(context, snapshot, &name, rtype, outcome);
        if is_flattened && step.rule == FORWARDED {
            step.reason =
                "it is not answered here, so upstreams are asked whenever its TTL ends".into();
        }
        let mut next = link.map(|(next, _)| next);
        let is_first_try =
            steps.is_empty() && outcome.is_some_and(|it| matches!(it.found, Found::NoName));
        if let Some(target) = snapshot.short_cut(name.wire(), rtype).filter(|_| is_first_try) {
            let target = next.insert(Name::from_wire(target.wire())).host();
            step.reason =
                format!("no Service has it, and a pod's search list would end at {target}");
            (step.rule, step.hints) = ("short-cut".into(), Vec::new());
        }
        is_flattened |= alias.is_some();
        steps.push(step);

        let is_new = |next: &Name| steps.iter().all(|step| step.name != next.to_string());
        match next {
            Some(next) if is_new(&next) && steps.len() <= MAX_CHAIN => name = next,
            _ => return (steps, is_flattened),
        }
    }
}

fn step(
    context: &Context,
    snapshot: &Snapshot,
    name: &Name,
    rtype: RecordType,
    outcome: Option<Outcome<'_>>,
) -> Step {
    let health = context.health.statuses();
    let unread_files = hints::unread_zone_files(&health, snapshot);
    let (why_forwarded, cached) = match outcome.map(|outcome| outcome.found) {
        Some(Found::Alias(_) | Found::Redirect(..)) => (None, None),
        _ => forwarding::describe(context, snapshot, name, rtype, outcome).unzip(),
    };
    let (rule, reason) = match (why_forwarded, outcome) {
        (Some(reason), _) => (FORWARDED, reason),
        (None, Some(outcome)) => rules::answered(outcome, rtype),
        (None, None) => rules::outside(snapshot, name, !unread_files.is_empty()),
    };
    let (used, lost) = claims::sort(&context.store, name, rtype, outcome);

    let notes = context.store.notes_on(name).into_iter();
    let mut hints = Vec::from_iter(notes.map(|(owner, note)| format!("{owner} {}", note.text)));
    match outcome {
        Some(outcome @ Outcome { found: Found::NoData | Found::NoName, .. }) => {
            hints.extend(hints::missing(context, &health, snapshot, name, outcome));
        }
        Some(_) => {}
        None => hints.extend(unread_files.into_iter().chain(hints::typos(snapshot, name))),
    }
    hints.extend(used.iter().find_map(|decision| hints::stale(&health, decision)));
    hints.extend(hints::stored_elsewhere(&health).filter(|_| used.is_empty()));
    hints.extend(outcome.iter().flat_map(|it| hints::of_zone(&health, it.zone.apex())));
    hints.extend(cached);

    // Overrides lie in no zone.
    let in_zone = outcome.filter(|_| snapshot.zone_of(name.wire()).is_some());
    Step {
        name: name.to_string(),
        zone: in_zone.map(|outcome| outcome.zone.apex().to_string()),
        rule: rule.into(),
        reason,
        sources: Vec::from_iter(BTreeSet::from_iter(used.iter().map(Decision::source))),
        lost,
        upstreams: match rule {
            FORWARDED => forwarding::upstreams(context, name, rtype),
            _ => Vec::new(),
        },
        hints,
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
