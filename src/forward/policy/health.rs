//! What is known of one upstream, and when it is to be checked.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::Failure;
use crate::dns::name::Name;
use crate::dns::record_type::RecordType;
use crate::net::client::Question;

/// The time between two queries for one question: before any delay is known, and its bounds.
const FIRST_INTERVAL: Duration = Duration::from_millis(300);
const MIN_INTERVAL: Duration = Duration::from_millis(100);
const MAX_INTERVAL: Duration = Duration::from_secs(2);
/// From this mean delay on, an upstream shows as slow.
const SLOW: Duration = Duration::from_millis(500);
/// The pause after a check. It grows by as much with each that fails.
const CHECK_PAUSE: Duration = Duration::from_secs(1);
const MAX_CHECK_PAUSE: Duration = Duration::from_secs(5);
/// A loop is forgotten unless a check finds it again within this time.
const LOOP_LASTS: Duration = Duration::from_secs(12);
const MAX_LOOPS: usize = 8;

/// How an upstream is doing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    #[default]
    Untried,
    Working,
    Slow,
    Failing,
}

pub struct Health {
    /// The smoothed delay of its answers, and their mean deviation from that (RFC 6298).
    delay: Option<(Duration, Duration)>,
    failure: Option<Failure>,
    since: Instant,
    /// The last question that it answered, and when.
    answered: Option<(Question, Instant)>,
    heard_over_udp: Option<Instant>,
    /// Whether it has answered over TCP while UDP was silent.
    needs_tcp: bool,
    /// A name that it has had trouble with since the last check began.
    doubt: Option<Name>,
    /// When the last check ended, and how many in a row have failed.
    checked: Option<(Instant, u32)>,
    /// The domains whose queries it sends back here, and when that was last seen.
    loops: Vec<(Name, Instant)>,
}

impl Health {
    pub fn new(now: Instant) -> Self {
        let (delay, failure, answered, heard_over_udp, needs_tcp, doubt, checked, loops) =
            Default::default();
        Self {
            delay,
            failure,
            since: now,
            answered,
            heard_over_udp,
            needs_tcp,
            doubt,
            checked,
            loops,
        }
    }

    pub fn state(&self) -> State {
        match (&self.failure, self.delay()) {
            (Some(_), _) => State::Failing,
            (None, None) => State::Untried,
            (None, Some(delay)) if delay >= SLOW => State::Slow,
            (None, Some(_)) => State::Working,
        }
    }

    /// When the state began.
    pub fn since(&self) -> Instant {
        self.since
    }

    pub fn delay(&self) -> Option<Duration> {
        self.delay.map(|(mean, _)| mean)
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.failure.as_ref()
    }

    /// The domains whose queries it sends back here.
    pub fn loops(&self, now: Instant) -> impl Iterator<Item = &Name> {
        self.loops.iter().filter(move |(_, seen)| now < *seen + LOOP_LASTS).map(|(top, _)| top)
    }

    pub fn note_loop(&mut self, domain: Name, now: Instant) {
        if !self.loops(now).any(|top| *top != domain && domain.is_within(top)) {
            self.loops.retain(|(top, _)| !top.is_within(&domain));
            self.loops.truncate(MAX_LOOPS - 1);
            self.loops.insert(0, (domain, now));
        }
    }

    /// When the next check is due, if anything is wrong or in doubt.
    pub fn next_check(&self, now: Instant) -> Option<Instant> {
        let is_due =
            self.doubt.is_some() || self.failure.is_some() || self.loops(now).next().is_some();
        let after = |(ended, failed): (Instant, u32)| {
            ended + (CHECK_PAUSE * failed.max(1)).min(MAX_CHECK_PAUSE)
        };
        is_due.then(|| self.checked.map_or(now, after))
    }

    /// Gives the questions of a check, and the domains to look for a loop in.
    pub fn begin_check(&mut self, zone: &Name, now: Instant) -> (Vec<Question>, Vec<Name>) {
        // One that knows only some names may fail the first question, and a name may have broken.
        let mut questions = vec![Question::new(zone.clone(), RecordType::NS)];
        questions.extend(self.answered.as_ref().map(|(question, _)| question.clone()));
        questions.dedup();
        let doubt = self.doubt.take().unwrap_or_else(|| zone.clone());
        let mut domains = Vec::from_iter(self.loops(now).cloned());
        if !domains.iter().any(|top| doubt.is_within(top)) {
            domains.push(doubt);
        }
        (questions, domains)
    }

    /// Takes why the check's questions failed. That counts only if no other was answered meanwhile.
    pub fn end_check(&mut self, began: Instant, failures: Vec<Failure>, now: Instant) {
        if self.answered.as_ref().is_none_or(|(_, at)| *at < began) {
            let cause = failures.into_iter().min_by_key(|failure| !failure.is_reply());
            self.change(now, |this| this.failure = cause);
        }
        let failed = self.checked.map_or(0, |(_, failed)| failed).saturating_add(1);
        self.checked = Some((now, if self.failure.is_some() { failed } else { 0 }));
    }

    /// Whether asking it first would only waste time.
    pub(super) fn is_down(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| !failure.is_reply())
    }

    /// How long a query waits before it is sent again. TCP adds four deviations, since it must give
    /// up on the first copy. Here both stay open, so an early resend costs only a packet.
    pub(super) fn interval(&self) -> Duration {
        let measured = self.delay.map(|(mean, deviation)| mean + deviation.max(mean / 8));
        measured.map_or(FIRST_INTERVAL, |it| it.clamp(MIN_INTERVAL, MAX_INTERVAL))
    }

    pub(super) fn needs_tcp(&self) -> bool {
        self.needs_tcp
    }

    pub(super) fn is_udp_silent_since(&self, start: Instant) -> bool {
        self.heard_over_udp.is_none_or(|at| at < start)
    }

    /// Notes which way a reply came, for a question that was first sent at `start`.
    pub(super) fn note_transport(&mut self, is_stream: bool, start: Instant, now: Instant) {
        if !is_stream {
            self.heard_over_udp = Some(now);
        }
        self.needs_tcp = self.is_udp_silent_since(start);
    }

    pub(super) fn note_answer(&mut self, question: &Question, took: Duration, now: Instant) {
        self.answered = Some((question.clone(), now));
        self.change(now, |this| {
            // What was measured before an outage may be of another network.
            let known = this.delay.filter(|_| !this.is_down());
            this.failure = None;
            this.delay = Some(known.map_or((took, took / 2), |(mean, deviation)| {
                ((mean * 7 + took) / 8, (deviation * 3 + mean.abs_diff(took)) / 4)
            }));
        });
    }

    pub(super) fn note_trouble(&mut self, name: &Name, failure: &Failure) {
        self.doubt = Some(name.clone());
        if self.is_down() && failure.is_reply() {
            self.failure = Some(failure.clone());
        }
    }

    fn change(&mut self, now: Instant, change: impl FnOnce(&mut Self)) {
        let before = self.state();
        change(self);
        if self.state() != before {
            self.since = now;
        }
    }
}
