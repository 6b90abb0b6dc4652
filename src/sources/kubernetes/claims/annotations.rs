//! What external-dns's annotations ask for.

use std::str::FromStr;
use std::time::Duration;

use super::reading::Reading;
use crate::dns::rdata::MAX_TTL;
use crate::sources::kubernetes::object::{Annotation, Annotations};
use crate::sources::kubernetes::warning::{Reason, Warning};

/// Where an object's names come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HostSource {
    Both,
    Spec,
    Annotation,
}

impl Reading<'_> {
    /// Withholds all that was read, if the object is meant for another DNS controller.
    pub fn respect_controller(&mut self, annotations: &Annotations) {
        if annotations.is_for_another() {
            self.withhold("has this host, but its controller annotation is not dns-controller");
        }
    }

    /// `None` if the value is unknown.
    pub fn host_source(
        &mut self,
        annotations: &Annotations,
        which: Annotation,
    ) -> Option<HostSource> {
        match annotations.get(which).map(str::to_lowercase).as_deref() {
            None => Some(HostSource::Both),
            Some("defined-hosts-only") => Some(HostSource::Spec),
            Some("annotation-only") => Some(HostSource::Annotation),
            Some(other) => {
                self.invalid(&format!(
                    "the {which} annotation must be defined-hosts-only or annotation-only, not {other:?}"
                ));
                None
            }
        }
    }

    /// Warns of an annotation, if it is there, that has no effect on this object.
    pub fn ignore(&mut self, annotations: &Annotations, which: Annotation, why: &str) {
        if annotations.has_any(which) {
            let message = format!("the {which} annotation is ignored: {why}");
            self.report(Warning::new(Reason::Ignored, &message));
        }
    }

    /// The value of an annotation that takes one of a few words.
    pub fn choice<T: FromStr>(
        &mut self,
        annotations: &Annotations,
        which: Annotation,
        words: &str,
    ) -> Option<T> {
        let chosen = annotations.get(which)?.parse().ok();
        if chosen.is_none() {
            self.ignore(annotations, which, &format!("write {words}"));
        }
        chosen
    }

    pub fn ttl(&mut self, annotations: &Annotations) -> Option<u32> {
        let text = annotations.get(Annotation::Ttl)?;
        let ttl = parse_ttl(text);
        if ttl.is_none() {
            self.invalid(&format!(
                "the ttl annotation is ignored: write 1 to {MAX_TTL} seconds, as in 600 or 10m, \
                 not {text:?}"
            ));
        }
        ttl
    }
}

/// Whole seconds, or a duration as Go writes it.
fn parse_ttl(text: &str) -> Option<u32> {
    let duration = text.parse::<kube::core::Duration>().ok().filter(|it| !it.is_negative());
    let seconds = text.parse().ok().or(duration.map(|it| Duration::from(it).as_secs()))?;
    u32::try_from(seconds).ok().filter(|ttl| (1..=MAX_TTL).contains(ttl))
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
