//! Near misses: what might have been meant by a name that has no answer.

use std::collections::BTreeSet;

use crate::authority::store::{Decision, Outcome, OwnerKind, Rule, Snapshot};
use crate::authority::synthesis::{Form, Spelling, Synthesis};
use crate::dns::name::{self, Name, redirected};
use crate::feed::context::Context;
use crate::feed::health::{SourceState, SourceStatus};
use crate::setting::Setting;
use crate::text::problem::{Problem, Subject};

/// How many hints of one sort are given.
const MAX_ALIKE: usize = 3;

/// The first error of each zone file that has never been served, and so may hold any name.
pub(super) fn unread_zone_files(sources: &[SourceStatus], snapshot: &Snapshot) -> Vec<String> {
    let served = snapshot.zones().filter_map(|zone| zone.file()?.files().first());
    let mut seen = BTreeSet::from_iter(served);
    let of_zones =
        sources.iter().filter(|source| source.name.starts_with(SourceStatus::ZONE_FILES));
    let unread = of_zones.flat_map(errors).filter(|(file, _)| seen.insert(file));
    unread.take(MAX_ALIKE).map(|(_, error)| error.to_string()).collect()
}

/// The places that hold stored records which are not served.
pub(super) fn stored_elsewhere(sources: &[SourceStatus]) -> impl Iterator<Item = String> {
    let own = sources.iter().filter(|source| source.name == SourceStatus::ELSEWHERE);
    own.flat_map(|source| &source.problems).take(MAX_ALIKE).map(|(_, it)| it.to_string())
}

/// Why the answer that a claim gives may be out of date.
pub(super) fn stale(sources: &[SourceStatus], used: &Decision) -> Option<String> {
    let Decision { owner, location, .. } = used;
    let is_its_file = |(file, _): &(&String, &Problem)| match owner.kind {
        OwnerKind::ZoneFile => **file == owner.name,
        _ => location.as_ref().is_some_and(|it| it.starts_with(&format!("{file}:"))),
    };
    // A hosts file loses only its bad lines.
    let error = sources.iter().flat_map(errors).find(is_its_file);
    if let Some((_, error)) = error.filter(|_| owner.kind != OwnerKind::HostsFile) {
        return Some(format!("this is from the file's last good version: {error}"));
    }
    let feeds_it = |source: &&SourceStatus| match (owner.kind, &source.watches) {
        (OwnerKind::Object(kind), Some((watched, namespace))) => {
            kind == *watched && namespace.as_deref().is_none_or(|it| *it == *owner.namespace)
        }
        (OwnerKind::Object(_), None) => false,
        _ => source.problems.is_empty(),
    };
    let own = failing(sources).filter(|source| source.source == owner.source).find(feeds_it)?;
    Some(format!("this may be out of date, as {} is failing: {}", own.name, own.detail))
}

/// What is wrong with this zone as a whole, such as a copy that is behind its primary.
pub(super) fn of_zone(sources: &[SourceStatus], apex: &Name) -> Vec<String> {
    let (own, all) = (Subject::Zone(apex.host()), sources.iter().flat_map(|it| &it.problems));
    let problems = all.filter(|(_, problem)| problem.subject == own);
    problems.take(MAX_ALIKE).map(|(_, problem)| problem.to_string()).collect()
}

/// Whether all its problems are of single zones, and so say nothing of any other.
fn is_about_zones(source: &SourceStatus) -> bool {
    let is_zone = |(_, problem): &(_, Problem)| matches!(problem.subject, Subject::Zone(_));
    !source.problems.is_empty() && source.problems.iter().all(is_zone)
}

fn failing(sources: &[SourceStatus]) -> impl Iterator<Item = &SourceStatus> {
    sources.iter().filter(|source| source.state == SourceState::Failing)
}

/// Each with the file that was being read.
fn errors(source: &SourceStatus) -> impl Iterator<Item = (&String, &Problem)> {
    source.problems.iter().filter_map(|(read, problem)| match read {
        Subject::File(file) if problem.is_error() => Some((file, problem)),
        _ => None,
    })
}

/// Stored names that one slip of the hand turns into this one.
pub(super) fn typos(snapshot: &Snapshot, name: &Name) -> Vec<String> {
    let (host, mut near) = (name.host(), BTreeSet::new());
    let has_records = |name: &Name| {
        let zone = snapshot.zone_of(name.wire()).map(|zone| &**zone).or(snapshot.overrides());
        zone.and_then(|it| it.node(name.wire())).is_some_and(|it| it.sets().next().is_some())
    };
    // Names show as ASCII, so any place is a character boundary.
    for (head, tail) in (0..=host.len()).map(|at| host.split_at(at)) {
        let rest = tail.get(1..).unwrap_or_default();
        let swapped =
            tail.get(..2).map(|two| format!("{head}{}{}{}", &two[1..], &two[..1], &tail[2..]));
        let typed = ('a'..='z').chain('0'..='9').chain(['-', '_', '.']);
        let others = typed.flat_map(|c| [format!("{head}{c}{tail}"), format!("{head}{c}{rest}")]);
        let variants = others.chain(swapped).chain([format!("{head}{rest}")]);
        near.extend(variants.filter_map(|it| it.parse().ok()).filter(has_records));
    }
    near.remove(name);
    near.iter().take(MAX_ALIKE).map(|other| format!("did you mean {}?", other.host())).collect()
}

/// For a name or type that a zone lacks.
pub(super) fn missing(
    context: &Context,
    sources: &[SourceStatus],
    snapshot: &Snapshot,
    name: &Name,
    outcome: Outcome<'_>,
) -> Vec<String> {
    let (zone, mut hints) = (outcome.zone, Vec::new());
    for source in snapshot.unread_sources(name.wire()).take(MAX_ALIKE) {
        hints.push(format!("{source} has not been read, so negative answers are SERVFAIL for now"));
    }
    for source in failing(sources).filter(|it| !is_about_zones(it)).take(MAX_ALIKE) {
        hints.push(format!("the source {} is failing: {}", source.name, source.detail));
    }
    let forbidden = sources.iter().filter(|it| it.state == SourceState::Off && !it.is_absent);
    for source in forbidden.filter(|source| source.watches.is_some()).take(MAX_ALIKE) {
        hints.push(format!("the source {} is off: {}", source.name, source.detail));
    }
    if zone.settings().fall_through && context.service.responder.forward_for.is_empty() {
        hints.push(format!(
            "the zone would fall through, but there is no upstream; set {}",
            Setting::Forward
        ));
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
            hints.push(how_to_spell(name, synthesis));
        }
        _ => {}
    }
    if outcome.rule == Rule::Missing {
        hints.extend(typos(snapshot, name));
    }
    hints
}

fn how_to_spell(name: &Name, synthesis: &Synthesis) -> String {
    let with_all_forms = Synthesis { forms: Form::ALL.into(), ..synthesis.clone() };
    if let Spelling::Address(spelled) = with_all_forms.read(name.wire()) {
        return format!(
            "it spells {}, but in a form that the zone's forms leave out",
            spelled.address
        );
    }
    let example = synthesis.example().map(|name| format!(", as in {}", name.host()));
    let (apex, example) = (synthesis.zone.host(), example.unwrap_or_default());
    format!("to spell an address, put it directly left of {apex}{example}")
}
