//! Traefik's IngressRoutes, read as Ingresses that have no status.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Ingress;
use super::json::{SpecAndStatus, parse, texts};
use crate::invalid::Invalid;

const MATCHERS: [&str; 3] = ["Host", "HostHeader", "HostSNI"];
const QUOTES: [char; 2] = ['`', '"'];

pub fn ingress_route(json: &str) -> Result<Ingress, Invalid> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Spec {
        routes: Vec<Route>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Route {
        r#match: String,
    }

    let SpecAndStatus::<Spec, IgnoredAny> { spec, .. } = parse(json)?;
    let hosts = spec.routes.iter().flat_map(|route| hosts_in(&route.r#match));
    Ok(Ingress { hosts: texts(hosts), class: "traefik".into(), targets: [].into() })
}

/// The hosts of a rule such as ``Host(`a.test`) && PathPrefix(`/shop`)``, less negated ones.
fn hosts_in(mut rule: &str) -> Vec<String> {
    let (mut hosts, mut is_wanted) = (Vec::new(), false);
    while let Some((before, rest)) = rule.split_once(QUOTES) {
        let quote = &rule[before.len()..][..1];
        let Some((value, rest)) = rest.split_once(quote) else { break };
        // Without a bracket before it, this is a further value of the last matcher.
        if let Some(call) = before.trim_end().strip_suffix('(').map(str::trim_end) {
            let operators = call.trim_end_matches(char::is_alphanumeric);
            is_wanted = MATCHERS.contains(&&call[operators.len()..])
                && !operators.trim_end_matches(['(', ' ']).ends_with('!');
        }
        hosts.extend((is_wanted && value != "*").then(|| value.into()));
        rule = rest;
    }
    hosts
}
