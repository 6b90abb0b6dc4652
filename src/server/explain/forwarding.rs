//! What becomes of a name that is left to the forwarder.

use crate::authority::answer::{Asker, Responder, Response};
use crate::authority::store::{Outcome, Snapshot};
use crate::dns::name::Name;
use crate::dns::rdata;
use crate::dns::record_type::RecordType;
use crate::dns::wire::{EDNS_UDP_SIZE, flag, query_packet};
use crate::feed::context::Context;
use crate::forward::{Age, Inspection, Resolution, Route, UpstreamStatus};
use crate::setting::Setting;

/// Why and where a query goes, and a hint on what is known of its answer. `None` if the query of
/// a client that may have recursion would not be forwarded.
pub(super) fn describe(
    context: &Context,
    snapshot: &Snapshot,
    name: &Name,
    rtype: RecordType,
    outcome: Option<Outcome<'_>>,
) -> Option<(String, String)> {
    let forwarder = context.forwarder.as_ref()?;
    let responder =
        Responder { forward_for: vec![Asker::LOCAL.ip().into()], ..Responder::default() };
    let query = query_packet(0, flag::RD, name.wire(), rtype);
    let Response::Forward(_) =
        responder.respond(snapshot, &query, Asker::LOCAL, &mut [0; EDNS_UDP_SIZE])
    else {
        return None;
    };
    let Inspection { zone, route, is_delegated, known } =
        forwarder.inspect(snapshot, name.wire(), rtype)?;
    let why = match (outcome, snapshot.zone_of(name.wire())) {
        (Some(_), Some(_)) => "its zone lacks it and falls through",
        (Some(_), None) => "only its other types are overridden",
        (None, Some(_)) => "a domain with upstreams of its own is closer than its zone",
        (None, None) => "it is outside every zone",
    };
    let Route::Servers(servers) = &route else {
        let zone = zone.host();
        let reason = match route {
            Route::Localhost => {
                "localhost and the names below it are this machine, and never go upstream".into()
            }
            Route::Private => format!(
                "only an upstream on a private address is asked about {zone}; name one for it with {}",
                Setting::Forward
            ),
            _ => format!("{zone} is set aside, so its names never go upstream"),
        };
        return Some((reason, format!("clients get {}", summary(&known?.0))));
    };
    let list = Vec::from_iter(servers.iter().map(|it| it.endpoint.to_string())).join(", ");
    let reason = match (is_delegated, servers.is_empty()) {
        (true, _) => format!("it is delegated, so recursive queries go to {list}"),
        (false, true) => {
            format!("{why}, so queries for it go upstream, once the system has a server")
        }
        (false, false) => format!("{why}, so queries for it go upstream, to {list}"),
    };
    let hint = match known {
        None => "the cache has no answer for it, so a query goes upstream".into(),
        Some((it, age @ Age::Fresh(_))) => {
            format!("the cache has {}, for {} s more", summary(&it), age.count_down(it.ttl(rtype)))
        }
        Some((it, Age::Expired)) => {
            format!("the cache had {}, which it keeps in case upstreams fail", summary(&it))
        }
        Some((it, Age::Stale)) => {
            format!("upstreams fail, so the cache's expired {} is served", summary(&it))
        }
    };
    Some((reason, hint))
}

/// How each upstream of a name is doing, with the fix.
pub(super) fn upstreams(context: &Context, name: &Name, rtype: RecordType) -> Vec<String> {
    let statuses = context.forwarder.as_ref().and_then(|forwarder| {
        let it = forwarder.inspect(&context.store.snapshot(), name.wire(), rtype)?;
        let Route::Servers(servers) = it.route else { return None };
        Some(match (it.is_delegated, servers.is_empty()) {
            (true, _) => Vec::new(),
            (false, true) => forwarder.routes.statuses_without_server(),
            (false, false) => servers.iter().map(|server| server.status()).collect(),
        })
    });
    let line = |status: UpstreamStatus| match &status.fix {
        Some(fix) => format!("{status}. {fix}"),
        None => status.to_string(),
    };
    statuses.into_iter().flatten().map(line).collect()
}

fn summary(resolution: &Resolution<'_>) -> String {
    let values: Vec<_> =
        resolution.answers().map(|it| rdata::to_text(it.rtype, it.value)).collect();
    match values.is_empty() {
        true => format!("{} with no records", resolution.rcode()),
        false => values.join(", "),
    }
}
