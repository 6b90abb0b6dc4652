//! zonelet's counts, under PowerDNS's names.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Call;
use crate::authority::answer::Transport;
use crate::dns::wire::Rcode;
use crate::invalid::Invalid;
use crate::net::queries;

pub fn list(call: &Call) -> Result<Value, Invalid> {
    let dns = &call.backend.context.service;
    let totals = dns.totals();
    let replies = || totals.replies.iter().copied();
    let with_code = |code| replies().filter(|it| it.2 == Some(code)).map(|it| it.3).sum();
    let over_udp = replies().filter(|it| it.0 == Transport::Udp).map(|it| it.3).sum();
    let over_tcp = totals.answered() - over_udp;
    let latency = totals.latency_sum.as_micros() as u64 / totals.latency.iter().sum::<u64>().max(1);
    let numbers = [
        ("corrupt-packets", totals.unanswered),
        ("latency", latency),
        ("noerror-packets", with_code(Rcode::NOERROR)),
        ("nxdomain-packets", with_code(Rcode::NXDOMAIN)),
        ("servfail-packets", with_code(Rcode::SERVFAIL)),
        ("tcp-answers", over_tcp),
        ("tcp-queries", over_tcp),
        ("udp-answers", over_udp),
        ("udp-queries", over_udp),
        ("unauth-packets", with_code(Rcode::REFUSED)),
        ("uptime", call.backend.started.elapsed().as_secs()),
        ("zone-cache-size", dns.store.peek().zones().count() as u64),
    ];
    let number = |(name, it): (&str, u64)| item(name, "StatisticItem", it.to_string().into());
    let mut items = Vec::from_iter(numbers.map(number));

    let by_type =
        replies().map(|(_, it, _, count)| (it.map_or("other".into(), |it| it.to_string()), count));
    let by_code = replies().map(|(.., code, count)| (code_name(code).into(), count));
    let by_size = totals.sizes.iter().map(|(size, count)| (size.to_string(), *count));
    items.push(item("response-by-qtype", "MapStatisticItem", tally(by_type)));
    items.push(item("response-sizes", "MapStatisticItem", tally(by_size)));
    items.push(item("response-by-rcode", "MapStatisticItem", tally(by_code)));
    if call.parameter("includerings") != Some("false") {
        let recent = dns.queries.iter().flat_map(|log| log.after(0));
        let recent = recent.filter_map(|entry| entry.describe());
        let asked = recent.map(|query| (format!("{}/{}", query.name, query.r#type), 1));
        let mut ring = item("queries", "RingStatisticItem", tally(asked));
        ring["size"] = queries::KEPT.to_string().into();
        items.push(ring);
    }
    if let Some(wanted) = call.parameter("statistic") {
        items.retain(|item| item["name"] == wanted);
        if items.is_empty() {
            return Err(invalid!("there is no statistic named {wanted:?}"));
        }
    }
    Ok(items.into())
}

fn item(name: &str, kind: &str, value: Value) -> Value {
    json!({ "name": name, "type": kind, "value": value })
}

/// The sum for each name that has any, the largest first.
fn tally(counts: impl Iterator<Item = (String, u64)>) -> Value {
    let mut sums = BTreeMap::<String, u64>::new();
    for (name, count) in counts.filter(|(_, count)| *count > 0) {
        *sums.entry(name).or_default() += count;
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by_key(|(_, sum)| Reverse(*sum));
    sums.into_iter().map(|(name, sum)| json!({ "name": name, "value": sum.to_string() })).collect()
}

fn code_name(code: Option<Rcode>) -> &'static str {
    match code {
        Some(Rcode::NOERROR) => "No Error",
        Some(Rcode::FORMERR) => "Form Error",
        Some(Rcode::SERVFAIL) => "Server Failure",
        Some(Rcode::NXDOMAIN) => "Non-Existent domain",
        Some(Rcode::NOTIMP) => "Not Implemented",
        Some(Rcode::REFUSED) => "Query Refused",
        Some(Rcode::NOTAUTH) => "Server Not Authoritative for zone / Not Authorized",
        _ => "other",
    }
}
