//! external-dns's annotations, under either prefix.

use std::collections::BTreeMap;

use super::Reading;
use crate::rdata::MAX_TTL;

/// The newer prefix comes first, and wins key by key.
const PREFIXES: [&str; 2] = ["external-dns.kubernetes.io/", "external-dns.alpha.kubernetes.io/"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Annotation {
    Hostname,
    InternalHostname,
    Target,
    Ttl,
    Controller,
    IngressHostnameSource,
    GatewayHostnameSource,
}

const KEYS: [(Annotation, &str); 7] = [
    (Annotation::Hostname, "hostname"),
    (Annotation::InternalHostname, "internal-hostname"),
    (Annotation::Target, "target"),
    (Annotation::Ttl, "ttl"),
    (Annotation::Controller, "controller"),
    (Annotation::IngressHostnameSource, "ingress-hostname-source"),
    (Annotation::GatewayHostnameSource, "gateway-hostname-source"),
];

/// Where an object's names come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum HostSource {
    Both,
    Spec,
    Annotation,
}

/// Those of an object's annotations that zonelet knows.
#[derive(Debug, Clone)]
pub(in crate::cluster) struct Annotations(Box<[(Annotation, Box<str>)]>);

impl Annotations {
    pub fn pick(all: &BTreeMap<String, String>) -> Self {
        let value = |key: &str| {
            let under =
                |prefix| all.iter().find(|(name, _)| name.strip_prefix(prefix) == Some(key));
            PREFIXES.into_iter().find_map(under).map(|(_, value)| value.trim().into())
        };
        Self(KEYS.iter().filter_map(|&(which, key)| Some((which, value(key)?))).collect())
    }

    fn get(&self, which: Annotation) -> Option<&str> {
        self.0.iter().find(|(known, _)| *known == which).map(|(_, value)| &**value)
    }

    /// The items of a comma list.
    pub(super) fn list(&self, which: Annotation) -> Vec<String> {
        let items = self.get(which).unwrap_or_default().split(',');
        items
            .map(|item| String::from_iter(item.split_whitespace()))
            .filter(|it| !it.is_empty())
            .collect()
    }

    /// Whether the object is meant for another DNS controller.
    pub(super) fn is_for_another(&self) -> bool {
        self.get(Annotation::Controller).is_some_and(|name| name != "dns-controller")
    }

    /// Withholds all that was read, if the object is meant for another DNS controller.
    pub(super) fn respect_controller(&self, reading: &mut Reading<'_>) {
        if self.is_for_another() {
            reading.withhold("has this host, but its controller annotation is not dns-controller");
        }
    }

    /// `None` if the value is unknown.
    pub(super) fn host_source(
        &self,
        which: Annotation,
        reading: &mut Reading<'_>,
    ) -> Option<HostSource> {
        match self.get(which).map(str::to_lowercase).as_deref() {
            None => Some(HostSource::Both),
            Some("defined-hosts-only") => Some(HostSource::Spec),
            Some("annotation-only") => Some(HostSource::Annotation),
            Some(other) => {
                reading.invalid(&format!(
                    "the hostname-source annotation must be defined-hosts-only or \
                     annotation-only, not {other:?}"
                ));
                None
            }
        }
    }

    pub(super) fn ttl(&self, reading: &mut Reading<'_>) -> Option<u32> {
        let text = self.get(Annotation::Ttl)?;
        let ttl = parse_ttl(text);
        if ttl.is_none() {
            reading.invalid(&format!(
                "the ttl annotation is ignored: write 1 to {MAX_TTL} seconds, as in 600 or 10m, \
                 not {text:?}"
            ));
        }
        ttl
    }
}

/// Whole seconds, or a duration as Go writes it.
fn parse_ttl(text: &str) -> Option<u32> {
    let seconds = text.parse().ok().or_else(|| go_duration(text))?;
    u32::try_from(seconds).ok().filter(|ttl| (1..=MAX_TTL).contains(ttl))
}

fn go_duration(text: &str) -> Option<u64> {
    let in_number = |c: char| c.is_ascii_digit() || c == '.';
    let (mut rest, mut nanoseconds) = (text.strip_prefix('+').unwrap_or(text), 0.0);
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(|c| !in_number(c))?);
        let (unit, tail) = tail.split_at(tail.find(in_number).unwrap_or(tail.len()));
        let scale = match unit {
            "ns" => 1.0,
            "us" | "\u{b5}s" | "\u{3bc}s" => 1e3,
            "ms" => 1e6,
            "s" => 1e9,
            "m" => 60e9,
            "h" => 3600e9,
            _ => return None,
        };
        nanoseconds += (number.parse::<f64>().ok()? * scale).round();
        rest = tail;
    }
    Some((nanoseconds / 1e9) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ttl_is_seconds_or_a_go_duration() {
        for (text, ttl) in
            [("600", 600), ("10m", 600), ("1h30m", 5400), ("1.5s", 1), (".1h", 360), ("2000ms", 2)]
        {
            assert_eq!(parse_ttl(text), Some(ttl), "{text}");
        }
        assert_eq!(parse_ttl("2147483647"), Some(MAX_TTL));
        for text in ["", "0", "-5", "-5s", "500ms", "1.5", "1d", "m", "1h30", "2147483648", "1e9h"]
        {
            assert_eq!(parse_ttl(text), None, "{text}");
        }
    }
}
