//! Two replicas under constant queries while objects churn, a zone file reloads, updates arrive,
//! the API server restarts and the replicas are killed. A Knot follows them.
//! Run it with `scripts/soak`.
//!
//! Kills fill the first half. The second half shows whether a process that lives on grows.

#[path = "../../tests/support/mod.rs"]
mod support;

mod lab;
mod model;
mod secondary;

use std::process::ExitCode;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use self::lab::{Lab, Replica};
use self::model::{NAMES, Source, WRITE_EVERY, answer};
use self::support::{PATIENCE, ask, question, short, summary};

const QUERY_PAUSE: Duration = Duration::from_micros(500);
const FAULT_EVERY: Duration = Duration::from_secs(30);
/// The API server restarts in place of one fault in this many.
const OUTAGE_EVERY: u32 = 4;
const OUTAGE: Duration = Duration::from_secs(5);
/// What still counts as flat.
const MEMORY_GROWTH: f64 = 1.1;
const DESCRIPTOR_GROWTH: usize = 8;

#[derive(Default)]
struct Tally {
    right: usize,
    wrong: usize,
    lost: usize,
    while_dead: usize,
}

fn main() -> ExitCode {
    let minutes = std::env::args().nth(1).and_then(|text| text.parse().ok()).unwrap_or(20);
    let lab = Lab::start();
    let (lab, length) = (&lab, Duration::from_mins(minutes));
    let end = Instant::now() + length;

    let (tallies, faults) = scope(|threads| {
        for source in Source::ALL {
            threads.spawn(move || {
                for index in (0..NAMES).cycle().take_while(|_| Instant::now() < end) {
                    lab.write(source, index);
                    sleep(WRITE_EVERY);
                }
            });
        }
        let askers = lab
            .replicas
            .each_ref()
            .map(|replica| threads.spawn(move || keep_asking(lab, replica, end)));
        let faults = inject_faults(lab, length);
        (askers.map(|asker| asker.join().unwrap()), faults)
    });

    let lost_writes = settled(|| {
        let names =
            Source::ALL.into_iter().flat_map(|source| (0..NAMES).map(move |index| (source, index)));
        let is_lost = |&(source, index): &(Source, usize)| {
            let wanted = answer(lab.model.latest(source, index));
            lab.replicas
                .iter()
                .any(|replica| short(replica.dns, &source.host(index), "A") != wanted)
        };
        names.filter(is_lost).count()
    });
    let unfinished = settled(|| lab.unfinished_records());
    let differences =
        settled(|| lab.replicas.iter().map(|it| lab.secondary.differences(it.dns)).sum());
    let sum = |field: fn(&Tally) -> usize| tallies.iter().map(field).sum::<usize>();
    println!("\n| in {minutes} minutes | count |\n|---|---|");
    for (what, count) in [
        ("replicas killed", faults.kills),
        ("API server restarts", faults.outages),
        ("acknowledged writes", lab.model.writes()),
        ("right answers", sum(|tally| tally.right)),
        ("queries to a dead or starting replica", sum(|tally| tally.while_dead)),
        ("wrong answers", sum(|tally| tally.wrong)),
        ("lost queries", sum(|tally| tally.lost)),
        ("lost writes at the end", lost_writes),
        ("`DNSRecord`s not `Succeeded` at the end", unfinished),
        ("zones in which Knot differs at the end", differences),
    ] {
        println!("| {what} | {count} |");
    }
    let is_flat = report_usage(&faults.usage);
    let failures = sum(|tally| tally.wrong + tally.lost) + lost_writes + unfinished + differences;
    if failures == 0 && is_flat { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn keep_asking(lab: &Lab, replica: &Replica, end: Instant) -> Tally {
    let mut tally = Tally::default();
    while Instant::now() < end {
        sleep(QUERY_PAUSE);
        // One choice beyond the sources stands for a spelled name.
        let (source, index) =
            (Source::ALL.get(fastrand::usize(..=Source::ALL.len())), fastrand::usize(..NAMES));
        let host = source.map_or(format!("app.10.0.0.{index}.nip.io"), |source| source.host(index));
        let (life, asked) = (replica.life.load(SeqCst), Instant::now());
        let reply = ask(replica.dns, &question(&host, "A")).map(|reply| summary(&reply));
        let right = match source {
            Some(&source) => lab.model.right_answers(source, index, asked),
            None => vec![format!("10.0.0.{index}")],
        };
        let was_up = !life.is_multiple_of(2) && replica.life.load(SeqCst) == life;
        match reply {
            Ok(seen) if right.contains(&seen) => tally.right += 1,
            // A starting replica may say "not ready", but never something untrue.
            Ok(seen) if was_up || seen != "SERVFAIL" => {
                tally.wrong += 1;
                eprintln!("wrong: {host} at {} gave {seen}, not one of {right:?}", replica.dns);
            }
            Err(error) if was_up => {
                tally.lost += 1;
                eprintln!("lost: {host} at {}: {error}", replica.dns);
            }
            _ => tally.while_dead += 1,
        }
    }
    tally
}

#[derive(Default)]
struct Faults {
    kills: usize,
    outages: usize,
    /// The minute, and each replica's bytes in use and descriptors, through the second half.
    usage: Vec<(f64, [(usize, usize); 2])>,
}

fn inject_faults(lab: &Lab, length: Duration) -> Faults {
    let (started, mut faults) = (Instant::now(), Faults::default());
    for turn in (1..).take_while(|&turn| FAULT_EVERY * turn <= length) {
        let at = FAULT_EVERY * turn;
        sleep(at.saturating_sub(started.elapsed()));
        if turn % OUTAGE_EVERY == 0 && at > length / 2 {
            faults
                .usage
                .push((at.as_secs_f64() / 60.0, lab.replicas.each_ref().map(Replica::usage)));
        }
        if turn % OUTAGE_EVERY == 0 && at < length {
            lab.model.during_outage(|| {
                lab.cluster.stop_api_server();
                sleep(OUTAGE);
                lab.cluster.start_api_server();
            });
            faults.outages += 1;
        } else if at <= length / 2 {
            lab.write_config(faults.kills + 1);
            lab.restart(&lab.replicas[faults.kills % 2]);
            faults.kills += 1;
        }
    }
    faults
}

/// The count once it is 0, or when waiting for that has gone on long enough.
fn settled(count: impl Fn() -> usize) -> usize {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match count() {
            1.. if Instant::now() < deadline => sleep(Duration::from_millis(500)),
            count => return count,
        }
    }
}

/// Prints the samples, and returns whether they are flat.
fn report_usage(samples: &[(f64, [(usize, usize); 2])]) -> bool {
    println!("\n| minute | KiB in use | descriptors |\n|---|---|---|");
    for (minute, [one, other]) in samples {
        println!("| {minute} | {}, {} | {}, {} |", one.0 / 1024, other.0 / 1024, one.1, other.1);
    }
    let [(_, first), .., (_, last)] = samples else {
        println!("the run was too short to show growth");
        return false;
    };
    first.iter().zip(last).all(|(first, last)| {
        last.0 as f64 <= first.0 as f64 * MEMORY_GROWTH && last.1 <= first.1 + DESCRIPTOR_GROWTH
    })
}
