//! The course of one question.
//!
//! Upstreams take their turns in the order given. A turn begins when all earlier ones have failed
//! or are overdue, and these go on: every query stays open until the question is settled.

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::{DEADLINE, Failure, Health};
use crate::dns::wire::{Message, Rcode};
use crate::net::client::Question;

/// So many queries go out at an upstream's own interval, after which it is overdue. Loss seldom
/// takes as many in a row, and the gaps then double.
const QUICK_SENDS: u32 = 3;
/// They double up to this. It is also the least gap on a connection, which loses nothing by chance.
const LONG_GAP: Duration = Duration::from_secs(1);
/// A resolver that is quick from its cache may still need this long for a name that it lacks.
const MIN_PATIENCE: Duration = Duration::from_millis(600);
/// Until then, a denial waits for the upstreams before its own, which may know private names.
const HOLD_DENIAL: Duration = Duration::from_secs(2);

/// One query.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Attempt {
    /// The upstream's place in the order given.
    pub upstream: usize,
    /// Whether it goes over TCP or TLS.
    pub is_stream: bool,
    pub has_edns: bool,
    /// Whether one like it has had no reply.
    pub is_resend: bool,
    sent: Instant,
}

impl Attempt {
    /// One that belongs to no plan.
    pub fn single(is_stream: bool, now: Instant) -> Self {
        Self { upstream: 0, is_stream, has_edns: true, is_resend: false, sent: now }
    }
}

/// An answer or a denial.
#[derive(Debug)]
pub struct Answer {
    pub upstream: usize,
    pub reply: Message,
}

/// What the caller is to do, before it asks again.
#[derive(Debug)]
pub enum Step {
    /// Send this, and tell [`Plan::hear`] what comes of it.
    Send(Attempt),
    /// See to it that this upstream is checked whenever its [`Health::next_check`] says.
    Check(usize),
    /// Wait until then, or until something is heard.
    Wait(Instant),
    Done(Result<Answer, Failure>),
}

pub struct Plan<'a> {
    question: &'a Question,
    began: Instant,
    turns: Vec<Turn<'a>>,
    /// The best reply so far, and the place of its turn.
    best: Option<(usize, Message)>,
}

struct Turn<'a> {
    upstream: usize,
    health: &'a Mutex<Health>,
    /// What was known of it when the question came.
    was_down: bool,
    needs_tcp: bool,
    interval: Duration,
    /// When it began, and when it is overdue.
    span: Option<(Instant, Instant)>,
    /// How its queries go now, how many have gone so, and when the next is due.
    is_stream: bool,
    has_edns: bool,
    sends: u32,
    next_send: Instant,
    has_tried_tcp: bool,
    failure: Option<Failure>,
    has_trouble: bool,
    is_reported: bool,
}

impl<'a> Plan<'a> {
    /// Takes each upstream's health, and whether it is asked only over a connection.
    pub fn new(
        question: &'a Question,
        upstreams: impl Iterator<Item = (&'a Mutex<Health>, bool)>,
        now: Instant,
    ) -> Self {
        let turn = |(upstream, (health, is_stream))| {
            let known = lock(health);
            Turn {
                upstream,
                health,
                was_down: known.is_down(),
                needs_tcp: known.needs_tcp(),
                interval: known.interval(),
                span: None,
                is_stream,
                has_edns: true,
                sends: 0,
                next_send: now,
                has_tried_tcp: false,
                failure: None,
                has_trouble: false,
                is_reported: false,
            }
        };
        let mut turns = Vec::from_iter(upstreams.enumerate().map(turn));
        turns.sort_by_key(|turn| turn.was_down);
        Self { question, began: now, turns, best: None }
    }

    pub fn step(&mut self, now: Instant) -> Step {
        for turn in &mut self.turns {
            if turn.has_trouble && !std::mem::replace(&mut turn.is_reported, true) {
                return Step::Check(turn.upstream);
            }
            let loops =
                || lock(turn.health).loops(now).any(|top| self.question.name.is_within(top));
            if now >= turn.next_send && self.best.is_none() && loops() {
                turn.failure = Some(Failure::Loop);
            }
        }
        let (end, rivals) = match &self.best {
            None => (self.began + DEADLINE, self.turns.len()),
            Some((place, it)) if is_denial(it) => (self.began + HOLD_DENIAL, *place),
            Some(_) => (now, 0),
        };
        // The word of an upstream that is there does not wait for those that are known to be away.
        let failures = || self.turns.iter().filter_map(|turn| turn.failure.as_ref());
        let (has_reply, is_bogus) =
            (failures().any(Failure::is_reply), failures().any(Failure::is_bogus));
        let is_open = |turn: &Turn<'_>| turn.failure.is_none() && !(turn.was_down && has_reply);
        if now >= end || is_bogus || !self.turns[..rivals].iter().any(is_open) {
            return Step::Done(self.conclude());
        }
        let mut wake = end;
        for turn in self.turns[..rivals].iter_mut().filter(|turn| is_open(turn)) {
            let overdue = turn.begin(now, end);
            if let Some(attempt) = turn.due_attempt(self.question, now) {
                return Step::Send(attempt);
            }
            wake = wake.min(turn.next_send);
            if now < overdue {
                return Step::Wait(wake.min(overdue));
            }
        }
        Step::Wait(wake)
    }

    /// Takes what came of an attempt.
    pub fn hear(&mut self, attempt: Attempt, heard: Result<Message, Failure>, now: Instant) {
        let mut turns = self.turns.iter_mut().enumerate();
        let Some((place, turn)) = turns.find(|(_, it)| it.upstream == attempt.upstream) else {
            return;
        };
        let mut health = lock(turn.health);
        if matches!(heard, Ok(_) | Err(Failure::Truncated)) {
            let start = turn.span.map_or(now, |(start, _)| start);
            health.note_transport(attempt.is_stream, start, now);
        }
        match heard.and_then(|reply| Failure::of(&reply).map_or(Ok(reply), Err)) {
            Ok(reply) => {
                health.note_answer(self.question, now - attempt.sent, now);
                if self.best.as_ref().is_none_or(|(best, _)| place < *best) {
                    self.best = Some((place, reply));
                }
            }
            Err(failure) => {
                drop(health);
                turn.fail(self.question, attempt, failure, now);
            }
        }
    }

    fn conclude(&mut self) -> Result<Answer, Failure> {
        if let Some((place, reply)) = self.best.take() {
            return Ok(Answer { upstream: self.turns[place].upstream, reply });
        }
        let failures = self.turns.iter_mut().filter_map(|turn| turn.failure.take());
        Err(failures.min_by_key(|it| (!it.is_bogus(), !it.is_reply())).unwrap_or(Failure::Silent))
    }
}

impl Turn<'_> {
    /// Returns when it is overdue. That leaves half of the time to the upstreams after it.
    fn begin(&mut self, now: Instant, end: Instant) -> Instant {
        let patience = (self.interval * QUICK_SENDS).max(MIN_PATIENCE);
        self.span.get_or_insert_with(|| (now, now + patience.min((end - now) / 2))).1
    }

    fn due_attempt(&mut self, question: &Question, now: Instant) -> Option<Attempt> {
        let Self { upstream, is_stream, has_edns, interval, .. } = *self;
        let attempt = Attempt { upstream, is_stream, has_edns, is_resend: false, sent: now };
        if now >= self.next_send {
            let is_resend = self.sends > 0;
            if is_resend && !std::mem::replace(&mut self.has_trouble, true) {
                lock(self.health).note_trouble(&question.name, &Failure::Silent);
            }
            self.sends += 1;
            let doubled = interval.saturating_mul(1 << self.sends.saturating_sub(QUICK_SENDS));
            let gap = if is_stream { LONG_GAP } else { doubled.min(LONG_GAP) };
            self.next_send = now + gap.max(interval);
            return Some(Attempt { is_resend, ..attempt });
        }
        // Some tunnels and firewalls carry no UDP.
        let (start, overdue) = self.span?;
        let wants_tcp =
            self.needs_tcp || now >= overdue && lock(self.health).is_udp_silent_since(start);
        (wants_tcp && !is_stream && !std::mem::replace(&mut self.has_tried_tcp, true))
            .then_some(Attempt { is_stream: true, ..attempt })
    }

    /// Goes on in another way if there is one.
    fn fail(&mut self, question: &Question, attempt: Attempt, failure: Failure, now: Instant) {
        let is_current = (attempt.is_stream, attempt.has_edns) == (self.is_stream, self.has_edns);
        match failure {
            // RFC 6891 section 6.2.2.
            Failure::Code(Rcode::FORMERR | Rcode::NOTIMP, _) if attempt.has_edns => {
                if !std::mem::replace(&mut self.has_edns, false) {
                    return;
                }
                self.has_tried_tcp = false;
            }
            _ if !is_current && !failure.is_reply() => return,
            Failure::Truncated | Failure::Unreachable(_) if !attempt.is_stream => {
                self.is_stream = true;
                if failure != Failure::Truncated {
                    self.span = self.span.map(|(start, _)| (start, now));
                }
            }
            _ => {
                lock(self.health).note_trouble(&question.name, &failure);
                (self.has_trouble, self.failure) = (true, Some(failure));
            }
        }
        (self.sends, self.next_send) = (0, now);
    }
}

fn is_denial(reply: &Message) -> bool {
    reply.rcode() == Rcode::NXDOMAIN || reply.answers.is_empty()
}

fn lock(health: &Mutex<Health>) -> MutexGuard<'_, Health> {
    health.lock().expect("not poisoned")
}
