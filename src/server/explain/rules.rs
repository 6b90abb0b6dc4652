//! The rule that answers a name: a word for scripts, and a sentence for people.

use crate::authority::store::{Found, Outcome, Rank, Rule, Snapshot, suggested_zone};
use crate::authority::synthesis::Form;
use crate::dns::name::Name;
use crate::dns::record_type::RecordType;
use crate::setting::Setting;

pub(super) const FORWARDED: &str = "forwarded";

/// For a name that no zone holds, and that is not forwarded.
pub(super) fn outside(
    snapshot: &Snapshot,
    name: &Name,
    has_unread_file: bool,
) -> (&'static str, String) {
    let reason = if snapshot.may_gain_zones() {
        "it is in no zone so far, but sources that may bring one are loading".into()
    } else if has_unread_file {
        "it is in no zone so far, but a zone file has an error".into()
    } else {
        let fix = Setting::Zone.with(&suggested_zone(name).host());
        format!("it is outside every zone; {fix} would serve it")
    };
    ("outside", reason)
}

pub(super) fn answered(outcome: Outcome<'_>, rtype: RecordType) -> (&'static str, String) {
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
        (Rule::Cluster, _) => ("cluster", "it belongs to the cluster's Services and pods".into()),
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
