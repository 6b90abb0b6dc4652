//! The policy on a simulated clock, against scripted upstreams.

use std::sync::Mutex;
use std::time::Instant;

use super::*;
use crate::dns::name::Name;
use crate::dns::wire::{WireRecord, class};
use crate::net::client::Question;

/// After how many milliseconds an upstream says what, if it says anything.
type Reaction = Option<(u64, Result<Message, Failure>)>;
type Script = Box<dyn FnMut(&str, Attempt) -> Reaction>;

struct Network {
    now: Instant,
    healths: Vec<Mutex<Health>>,
    scripts: Vec<Script>,
    /// The queries for the last question, as in `0:udp@300`.
    sent: Vec<String>,
}

fn record(rtype: RecordType, value: &[u8]) -> WireRecord {
    WireRecord { name: Name::root(), rtype, class: class::IN, ttl: 0, value: value.into() }
}

fn reply(rcode: Rcode) -> Message {
    let (questions, answers, authorities, additionals) = Default::default();
    Message { id: 0, flags: flag::QR | rcode.0, questions, answers, authorities, additionals }
}

fn says(delay: u64, rcode: Rcode) -> Reaction {
    let answers = Vec::from_iter((rcode == Rcode::NOERROR).then(|| record(RecordType::A, &[0; 4])));
    Some((delay, Ok(Message { answers, ..reply(rcode) })))
}

fn always(delay: u64, rcode: Rcode) -> Script {
    Box::new(move |_, _| says(delay, rcode))
}

fn silent() -> Script {
    Box::new(|_, _| None)
}

/// Knows nothing of `corp`.
fn public() -> Script {
    Box::new(|name, _| {
        says(10, if name.ends_with("corp") { Rcode::NXDOMAIN } else { Rcode::NOERROR })
    })
}

impl Network {
    fn of<const N: usize>(scripts: [Script; N]) -> Self {
        let now = Instant::now();
        let healths = (0..N).map(|_| Mutex::new(Health::new(now))).collect();
        Self { now, healths, scripts: scripts.into(), sent: Vec::new() }
    }

    /// Who said what, or the failure; and after how many milliseconds.
    fn ask(&mut self, name: &str) -> (String, u128) {
        let (began, question) = (self.now, Question::new(name.parse().unwrap(), RecordType::A));
        let said = match self.run(&question, 0..self.healths.len()) {
            Ok(Answer { upstream, reply }) => format!("{upstream}: {}", reply.rcode()),
            Err(failure) => failure.to_string(),
        };
        (said, (self.now - began).as_millis())
    }

    fn run(
        &mut self,
        question: &Question,
        asked: std::ops::Range<usize>,
    ) -> Result<Answer, Failure> {
        let Self { now, healths, scripts, sent } = self;
        let upstreams = healths[asked.clone()].iter().map(|health| (health, false));
        let (began, mut plan, mut coming) =
            (*now, Plan::new(question, upstreams, *now), Vec::new());
        sent.clear();
        for _ in 0..1000 {
            match plan.step(*now) {
                Step::Send(attempt) => {
                    let upstream = asked.start + attempt.upstream;
                    let way = if attempt.is_stream { "tcp" } else { "udp" };
                    sent.push(format!("{upstream}:{way}@{}", (*now - began).as_millis()));
                    if let Some((delay, heard)) = scripts[upstream](&question.name.host(), attempt)
                    {
                        coming.push((*now + Duration::from_millis(delay), attempt, heard));
                        coming.sort_by_key(|it| it.0);
                    }
                }
                Step::Check(_) => {}
                Step::Wait(until) if coming.first().is_some_and(|it| it.0 <= until) => {
                    let (at, attempt, heard) = coming.remove(0);
                    *now = at;
                    plan.hear(attempt, heard, at);
                }
                Step::Wait(until) => *now = until,
                Step::Done(result) => return result,
            }
        }
        panic!("it does not end: {sent:?}");
    }

    /// Waits for an upstream's next check and makes it. Returns its state afterwards.
    fn check(&mut self, upstream: usize) -> State {
        let due = self.health(upstream).next_check(self.now).expect("a check is due");
        self.now = self.now.max(due);
        let (began, zone) = (self.now, Name::root());
        let (questions, _) = self.health(upstream).begin_check(&zone, began);
        let results = questions.iter().map(|it| self.run(it, upstream..upstream + 1));
        let failures = results.filter_map(Result::err).collect();
        self.health(upstream).end_check(began, failures, self.now);
        self.health(upstream).state()
    }

    fn health(&self, upstream: usize) -> std::sync::MutexGuard<'_, Health> {
        self.healths[upstream].lock().unwrap()
    }

    fn sent(&self) -> String {
        self.sent.join(" ")
    }
}

#[test]
fn a_healthy_first_upstream_is_asked_once_and_no_other_is() {
    let mut network = Network::of([always(20, Rcode::NOERROR), public()]);
    assert_eq!(network.ask("a"), ("0: NOERROR".into(), 20));
    assert_eq!(network.sent(), "0:udp@0");
    assert_eq!([0, 1].map(|it| network.health(it).state()), [State::Working, State::Untried]);
    assert_eq!(network.health(0).next_check(network.now), None);
}

#[test]
fn silence_is_met_with_resends_then_tcp_and_one_deadline() {
    let mut network = Network::of([silent()]);
    assert_eq!(network.ask("a"), ("does not reply".into(), 4000));
    assert_eq!(
        network.sent(),
        "0:udp@0 0:udp@300 0:udp@600 0:udp@900 0:tcp@900 0:udp@1500 0:udp@2500 0:udp@3500"
    );
}

#[test]
fn a_late_reply_is_taken_and_the_timer_follows_the_delay() {
    let mut network = Network::of([always(1800, Rcode::NOERROR)]);
    for _ in 0..2 {
        assert_eq!(network.ask("a"), ("0: NOERROR".into(), 1800));
    }
    assert_eq!((network.sent(), network.health(0).state()), ("0:udp@0".into(), State::Slow));

    network.scripts[0] = always(5, Rcode::NOERROR);
    (0..60).for_each(|_| drop(network.ask("a")));
    network.scripts[0] =
        Box::new(|_, attempt| says(5, Rcode::NOERROR).filter(|_| attempt.is_resend));
    assert_eq!(network.ask("a"), ("0: NOERROR".into(), 105));
    assert_eq!(network.health(0).state(), State::Working);
}

#[test]
fn private_names_outlast_a_broken_name_a_lost_packet_and_a_slow_spell() {
    let one_broken =
        |name: &str, _| says(10, if name == "broken" { Rcode::SERVFAIL } else { Rcode::NOERROR });
    let mut network = Network::of([Box::new(one_broken), public()]);
    assert_eq!(network.ask("broken"), ("1: NOERROR".into(), 20));
    assert_eq!(network.ask("git.corp").0, "0: NOERROR");

    network.scripts[0] = Box::new(|name, _| says(10, Rcode::NOERROR).filter(|_| name != "hangs"));
    assert_eq!(network.ask("hangs"), ("1: NOERROR".into(), 610));
    assert_eq!(network.check(0), State::Working);

    network.scripts[0] = Box::new(|_, it| says(10, Rcode::NOERROR).filter(|_| it.is_resend));
    assert_eq!(network.ask("git.corp").0, "0: NOERROR");
    assert_eq!(network.sent(), "0:udp@0 0:udp@100");

    network.scripts[0] = always(1800, Rcode::NOERROR);
    assert_eq!(network.ask("git.corp"), ("0: NOERROR".into(), 1800));
    let no_data = |_: &str, _| Some((10, Ok(reply(Rcode::NOERROR))));
    let mut network = Network::of([always(1800, Rcode::NOERROR), Box::new(no_data)]);
    assert_eq!(network.ask("git.corp"), ("0: NOERROR".into(), 1800));
}

#[test]
fn a_dead_upstream_is_passed_over_until_a_check_finds_it_back() {
    let mut network = Network::of([silent(), public()]);
    assert_eq!(network.ask("a"), ("1: NOERROR".into(), 910));
    assert_eq!(network.ask("git.corp"), ("1: NXDOMAIN".into(), 2000));
    assert_eq!(network.check(0), State::Failing);
    let since = network.now;
    assert_eq!(network.ask("git.corp"), ("1: NXDOMAIN".into(), 10));

    let pauses = [(); 6].map(|()| {
        network.check(0);
        (network.health(0).next_check(network.now).unwrap() - network.now).as_secs()
    });
    assert_eq!((pauses, network.health(0).since()), ([2, 3, 4, 5, 5, 5], since));
    network.scripts[0] = always(10, Rcode::NOERROR);
    assert_eq!((network.check(0), network.health(0).since()), (State::Working, network.now));
    assert_eq!(network.ask("git.corp").0, "0: NOERROR");
}

#[test]
fn an_upstream_that_is_down_is_the_last_resort_but_holds_up_no_error() {
    let mut network = Network::of([silent(), always(10, Rcode::SERVFAIL)]);
    network.ask("a");
    network.check(0);
    assert_eq!(network.ask("a"), ("answers SERVFAIL".into(), 10));
    network.scripts = vec![always(10, Rcode::NOERROR), silent()];
    assert_eq!(network.ask("a"), ("0: NOERROR".into(), 910));
}

#[test]
fn every_upstream_gets_its_turn() {
    let refusing = || always(1, Rcode::REFUSED);
    let mut network = Network::of([refusing(), refusing(), refusing(), public()]);
    assert_eq!(network.ask("a"), ("3: NOERROR".into(), 13));
    let mut network = Network::of([silent(), silent(), silent(), silent(), silent(), public()]);
    assert_eq!(network.ask("a").0, "5: NOERROR");
    let closed = |_: &str, _| Some((1, Err(Failure::Unreachable("closed".into()))));
    assert_eq!(Network::of([Box::new(closed), public()]).ask("a.corp"), ("1: NXDOMAIN".into(), 11));
    assert_eq!(Network::of([Box::new(closed)]).ask("a"), ("cannot be reached (closed)".into(), 2));
}

#[test]
fn one_that_refuses_shows_its_code_and_keeps_its_place() {
    let mut network = Network::of([always(1, Rcode::REFUSED), public()]);
    network.ask("a");
    assert_eq!(network.check(0), State::Failing);
    assert_eq!(network.health(0).failure(), Some(&Failure::Code(Rcode::REFUSED, None)));

    network.scripts[0] = Box::new(|name, _| {
        says(1, if name == "git.corp" { Rcode::NOERROR } else { Rcode::REFUSED })
    });
    assert_eq!(network.ask("git.corp").0, "0: NOERROR");
    assert_eq!(network.ask("a").0, "1: NOERROR");
    assert_eq!(network.check(0), State::Working);
}

#[test]
fn another_way_is_tried_before_another_upstream() {
    let over_udp = |heard: Result<Message, Failure>| -> Script {
        Box::new(
            move |_, it| {
                if it.is_stream { says(5, Rcode::NOERROR) } else { Some((5, heard.clone())) }
            },
        )
    };
    let no_edns =
        |_: &str, it: Attempt| says(5, if it.has_edns { Rcode::FORMERR } else { Rcode::NOERROR });
    for (script, sent) in [
        (over_udp(Err(Failure::Truncated)), "0:udp@0 0:tcp@5"),
        (Box::new(no_edns), "0:udp@0 0:udp@5"),
    ] {
        let mut network = Network::of([script, public()]);
        assert_eq!((network.ask("a"), network.sent()), (("0: NOERROR".into(), 10), sent.into()));
        assert_eq!((network.ask("a"), network.sent()), (("0: NOERROR".into(), 10), sent.into()));
    }
}

#[test]
fn tcp_goes_along_for_as_long_as_udp_is_silent() {
    let tcp_only = |_: &str, it: Attempt| says(5, Rcode::NOERROR).filter(|_| it.is_stream);
    let mut network = Network::of([Box::new(tcp_only)]);
    assert_eq!([network.ask("a").1, network.ask("a").1], [905, 5]);
    network.scripts[0] = always(5, Rcode::NOERROR);
    network.ask("a");
    network.ask("a");
    assert_eq!(network.sent(), "0:udp@0");
}

#[test]
fn a_referral_is_passed_over_and_a_bogus_answer_is_not() {
    let giving =
        |message: Message| -> Script { Box::new(move |_, _| Some((1, Ok(message.clone())))) };
    let referral =
        Message { authorities: vec![record(RecordType::NS, &[0])], ..reply(Rcode::NOERROR) };
    assert_eq!(Network::of([giving(referral), public()]).ask("a").0, "1: NOERROR");
    let with_error = |code| Message {
        additionals: vec![record(RecordType::OPT, &[0, 15, 0, 2, 0, code])],
        ..reply(Rcode::SERVFAIL)
    };
    assert_eq!(Network::of([giving(with_error(6)), public()]).ask("a").0, "answers SERVFAIL");
    assert_eq!(Network::of([giving(with_error(23)), public()]).ask("a").0, "1: NOERROR");
}

#[test]
fn a_loop_takes_only_its_domain_and_only_for_a_while() {
    let mut network = Network::of([public()]);
    for domain in ["a.lab", "lab"] {
        network.health(0).note_loop(domain.parse().unwrap(), network.now);
    }
    assert_eq!(network.health(0).loops(network.now).count(), 1);
    assert_eq!(network.ask("b.lab"), ("sends queries back here".into(), 0));
    assert_eq!(network.ask("b.example").0, "0: NOERROR");
    network.now += Duration::from_secs(12);
    assert_eq!(network.ask("b.lab").0, "0: NOERROR");
}

/// A C library needs both the A and the AAAA answer.
#[test]
fn no_lookup_fails_when_a_fifth_of_the_queries_is_lost() {
    let mut random = fastrand::Rng::with_seed(1);
    let lossy = move |_: &str, it: Attempt| {
        says(random.u64(..300), Rcode::NOERROR).filter(|_| !it.is_stream && random.u8(..5) > 0)
    };
    let (mut network, mut queries) = (Network::of([Box::new(lossy)]), 0);
    let mut ask = || {
        let (said, took) = network.ask("a");
        assert_eq!(said, "0: NOERROR");
        queries += network.sent.len();
        took
    };
    let mut times = Vec::from_iter((0..2000).map(|_| ask().max(ask())));
    times.sort_unstable();
    assert!(times[1900] < 700 && queries < 2 * 4000, "{} ms, {queries} queries", times[1900]);
}

#[test]
fn whatever_upstreams_do_a_question_ends_in_time_and_with_few_queries() {
    let erratic = |seed| -> Script {
        let mut random = fastrand::Rng::with_seed(seed);
        Box::new(move |_, _| {
            let codes = [Rcode::NOERROR, Rcode::NXDOMAIN, Rcode::SERVFAIL, Rcode::FORMERR];
            let heard = match random.usize(..12) {
                code @ 0..4 => Ok(reply(codes[code])),
                4 => Err(Failure::Truncated),
                5 => Err(Failure::Unreachable(String::new())),
                _ => return None,
            };
            let longest = 1 << random.u32(..14);
            Some((random.u64(..longest), heard))
        })
    };
    let mut network = Network::of([1, 2, 3].map(erratic));
    for round in 0..3000 {
        let (_, took) = network.ask("a");
        assert!(took <= DEADLINE.as_millis() && network.sent.len() <= 30, "{}", network.sent());
        if network.health(round % 3).next_check(network.now).is_some() {
            network.check(round % 3);
        }
    }
}
