//! The measurements. Each prints a Markdown table.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use super::children::COUNTED_QUERIES;
use super::load::{Clients, Generator, median};
use super::servers::{Forwarder, Kind, Server, program};
use super::workload::{self, STORED_NAMES, Workload};
use super::{lossy, plot};

const ROUNDS: usize = 31;
const PEERS: [Kind; 7] = [
    Kind::Ingresses,
    Kind::Zonelet,
    Kind::Reflector,
    Kind::Knot,
    Kind::Nsd,
    Kind::CoreDns,
    Kind::PowerDns,
];
const PARTS: [(&str, fn()); 11] = [
    ("cost", cost),
    ("builds", builds),
    ("latency", latency),
    ("forwarding", forwarding),
    ("lossy", lossy),
    ("memory", memory),
    ("signing", signing),
    ("million", million),
    ("instructions", instructions),
    ("changes", changes),
    ("start", start),
];

pub fn run(wanted: &[&str]) {
    let names = PARTS.map(|(name, _)| name);
    assert!(wanted.iter().all(|part| names.contains(part)), "the parts are {names:?}");
    let cores = sched_getaffinity(Pid::from_raw(0)).unwrap();
    for (_, part) in PARTS.iter().filter(|(name, _)| wanted.is_empty() || wanted.contains(name)) {
        part();
        sched_setaffinity(Pid::from_raw(0), &cores).unwrap();
    }
}

fn scratch(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

fn zone_file(names: u32) -> PathBuf {
    let path = scratch(&format!("bench-{names}.zone"));
    std::fs::write(&path, workload::zone(names)).unwrap();
    path
}

/// Starts the servers on one core, and moves this thread to another.
fn start_pinned(kinds: &[Kind]) -> Vec<Server> {
    let this = Pid::from_raw(0);
    let allowed = sched_getaffinity(this).unwrap();
    let mut cores = (0..CpuSet::count()).filter(|&core| allowed.is_set(core).unwrap());
    let mut move_on = || {
        let mut one = CpuSet::new();
        one.set(cores.next().expect("this needs two cores")).unwrap();
        sched_setaffinity(this, &one).unwrap();
    };
    move_on();
    let (zone, probe) = (zone_file(STORED_NAMES), format!("host{}.bench.test", STORED_NAMES - 1));
    let servers: Vec<_> =
        kinds.iter().map(|&kind| Server::start(kind, Some(&zone), &probe)).collect();
    move_on();
    servers
}

/// Measures the servers in shuffled turns. For each it gives the median, and the median of its
/// ratio to the first server within a round, which cancels most of the machine's drift.
fn compare<T: Copy>(servers: &[T], mut measure: impl FnMut(T) -> f64) -> Vec<(f64, f64)> {
    let mut order: Vec<_> = (0..servers.len()).collect();
    let mut samples = vec![Vec::new(); servers.len()];
    for _ in 0..ROUNDS {
        fastrand::shuffle(&mut order);
        order.iter().for_each(|&index| samples[index].push(measure(servers[index])));
    }
    let ratios =
        |own: &[f64]| own.iter().zip(&samples[0]).map(|(own, first)| own / first).collect();
    samples.iter().map(|own| (median(own.clone()), median(ratios(own)))).collect()
}

fn head(title: &str, columns: &[&str]) {
    println!("\n| {title} | {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len() + 1));
}

fn row(title: &str, cells: impl IntoIterator<Item = String>) {
    println!("| {title} | {} |", cells.into_iter().collect::<Vec<_>>().join(" | "));
}

fn report_losses(generator: &Generator) {
    if generator.lost > 0 {
        println!("({} queries were lost)", generator.lost);
    }
}

fn cost() {
    let servers = start_pinned(&PEERS);
    let mut panels = Vec::new();
    for (clients, title) in [(Clients::Many, "250 clients"), (Clients::One, "one client socket")] {
        head(&format!("CPU µs per query, {title}"), &PEERS.map(Kind::label));
        let mut groups = Vec::new();
        for workload in Workload::ALL {
            let can = |server: &&Server| (server.kind, workload) != (Kind::Nsd, Workload::Spelled);
            let able: Vec<_> = servers.iter().filter(can).collect();
            let mut generator = Generator::new(workload, clients);
            let results = compare(&able, |server| generator.cost(server));
            let results =
                PEERS.map(|kind| Some(results[able.iter().position(|s| s.kind == kind)?]));
            row(
                workload.label(),
                results.iter().enumerate().map(|(index, result)| match result {
                    Some((cost, _)) if index == 0 => format!("{cost:.2}"),
                    Some((cost, ratio)) => format!("{cost:.2} ({ratio:.2}×)"),
                    None => "none".into(),
                }),
            );
            report_losses(&generator);
            groups.push((
                workload.label(),
                results.map(|result| result.map(|(cost, _)| cost)).to_vec(),
            ));
        }
        panels.push((title, groups));
    }
    std::fs::write(scratch("performance.svg"), plot::bars(&PEERS.map(Kind::label), &panels))
        .unwrap();
    println!("\nThe plot is in {}", scratch("performance.svg").display());
}

/// Whether a change, or another way to compile, makes queries dearer.
fn builds() {
    if std::env::var_os("ZONELET_OTHER_BINARY").is_none() {
        return println!("\n(set ZONELET_OTHER_BINARY to compare two builds)");
    }
    let kinds = [Kind::Zonelet, Kind::OtherBuild];
    let servers = start_pinned(&kinds);
    head("CPU µs per query, 250 clients", &kinds.map(Kind::label));
    for workload in [Workload::Stored, Workload::Spelled] {
        let mut generator = Generator::new(workload, Clients::Many);
        let results = compare(&Vec::from_iter(&servers), |server| generator.cost(server));
        row(
            workload.label(),
            results.iter().map(|(cost, ratio)| format!("{cost:.2} ({ratio:.2}×)")),
        );
    }
}

fn latency() {
    let kinds = [
        Kind::Reflector,
        Kind::Ingresses,
        Kind::ZoneletSpinning,
        Kind::Knot,
        Kind::Nsd,
        Kind::CoreDns,
        Kind::PowerDns,
    ];
    let servers = start_pinned(&kinds);
    let mut generator = Generator::new(Workload::Stored, Clients::One);
    let results = compare(&servers.iter().collect::<Vec<_>>(), |server| generator.latency(server));
    head("20,000 queries/s", &kinds.map(Kind::label));
    row("median µs", results.iter().map(|(latency, ratio)| format!("{latency:.1} ({ratio:.2}×)")));
    report_losses(&generator);
}

fn forwarding() {
    // The upstream shares the generator's core, so that the measured one has only the forwarder.
    let cores = sched_getaffinity(Pid::from_raw(0)).unwrap();
    start_pinned(&[]);
    let upstream = Server::start(Kind::Zonelet, Some(&zone_file(STORED_NAMES)), "host0.bench.test");
    sched_setaffinity(Pid::from_raw(0), &cores).unwrap();
    let [ours, unbound, dnsmasq, coredns] =
        Forwarder::ALL.map(|which| Kind::Forwarding(which, upstream.port));
    let kinds = [ours, Kind::Reflector, unbound, dnsmasq, coredns];
    let servers = start_pinned(&kinds);
    let servers: Vec<_> = servers.iter().collect();
    let cells = |results: Vec<(f64, f64)>| {
        results.into_iter().map(|(value, ratio)| format!("{value:.2} ({ratio:.2}×)"))
    };
    head("forwarding, 250 clients", &kinds.map(Kind::label));
    for workload in [Workload::Cached, Workload::Uncached] {
        let mut generator = Generator::new(workload, Clients::Many);
        let title = format!("CPU µs per {}", workload.label());
        row(&title, cells(compare(&servers, |server| generator.cost(server))));
        report_losses(&generator);
    }
    let mut generator = Generator::new(Workload::Cached, Clients::Many);
    row("median µs of a hit", cells(compare(&servers, |server| generator.latency(server))));
    report_losses(&generator);
}

fn lossy() {
    // They hardly use the processor, so they run side by side.
    let running = Forwarder::ALL.map(|which| std::thread::spawn(move || lossy::measure(which)));
    let results = running.map(|it| it.join().unwrap());
    head("a lossy upstream", &Forwarder::ALL.map(|which| Kind::Forwarding(which, 0).label()));
    let titles =
        ["lookups that fail", "median seconds", "95th percentile", "queries upstream for each"];
    for (index, title) in titles.into_iter().enumerate() {
        row(title, results.iter().map(|figures| figures[index].clone()));
    }
}

/// What a forwarder takes with a block list, and with a full cache.
fn memory() {
    let (list, zone) = (scratch("block-list"), zone_file(STORED_NAMES));
    let line = |number: u32| format!("0.0.0.0 ad{number}.site{}.example\n", number / 4);
    std::fs::write(&list, String::from_iter((0..1_000_000).map(line))).unwrap();
    let forwarders = [Forwarder::Zonelet, Forwarder::Dnsmasq].map(Kind::Blocking);
    let results = forwarders.map(|kind| {
        let server = Server::start(kind, Some(&list), "ad999999.site249999.example");
        (server.ready_after.as_secs_f64(), server.memory().1)
    });
    head("a block list of a million lines", &forwarders.map(Kind::label));
    row("seconds to the first answer", results.map(|result| format!("{:.2}", result.0)));
    row("MiB at the peak", results.map(|result| format!("{:.0}", result.1)));

    let upstream = Server::start(Kind::Zonelet, Some(&zone), "host0.bench.test");
    let server = Server::start(
        Kind::Forwarding(Forwarder::Zonelet, upstream.port),
        None,
        "host0.bench.test",
    );
    let peak_after = |workload| {
        let mut generator = Generator::new(workload, Clients::Many);
        (0..100).for_each(|_| _ = generator.cost(&server));
        format!("{:.1}", server.memory().1)
    };
    head("MiB at the peak, after 10 s of misses", &["that are not kept", "that fill 16 MiB"]);
    row("zonelet", [Workload::Uncached, Workload::Filling].map(peak_after));
}

fn signing() {
    let kinds = [&Kind::Zonelet, &Kind::Knot, &Kind::PowerDns].map(Kind::Signing);
    let workloads =
        [Workload::Popular, Workload::Signed, Workload::NewlySigned, Workload::SignedMissing];
    let servers = start_pinned(&kinds);
    // Each pair of workload and server takes its turn, so all ratios are to zonelet without DO.
    let generators =
        workloads.iter().flat_map(|&it| kinds.map(|_| Generator::new(it, Clients::Many)));
    let mut generators: Vec<_> = generators.collect();
    let pairs = Vec::from_iter(0..generators.len());
    let results = compare(&pairs, |pair| generators[pair].cost(&servers[pair % kinds.len()]));
    head("CPU µs per query, 250 clients", &kinds.map(Kind::label));
    for (workload, results) in workloads.iter().zip(results.chunks(kinds.len())) {
        row(
            workload.label(),
            results.iter().map(|(cost, ratio)| format!("{cost:.2} ({ratio:.2}×)")),
        );
    }
    generators.iter().for_each(report_losses);
}

fn million() {
    let (zone, kinds) =
        (zone_file(1_000_000), [Kind::Zonelet, Kind::Knot, Kind::Nsd, Kind::PowerDns]);
    let results = kinds.map(|kind| {
        let run = |_| {
            let server = Server::start(kind, Some(&zone), "host999999.bench.test");
            let (resident, peak) = server.memory();
            [server.ready_after.as_secs_f64(), resident, peak]
        };
        let runs: Vec<_> = (0..3).map(run).collect();
        [0, 1, 2].map(|field| median(runs.iter().map(|run| run[field]).collect()))
    });
    head("a million names", &kinds.map(Kind::label));
    row("seconds to the first answer", results.map(|result| format!("{:.2}", result[0])));
    row("MiB resident", results.map(|result| format!("{:.0}", result[1])));
    row("MiB at the peak", results.map(|result| format!("{:.0}", result[2])));
}

fn instructions() {
    let count = |names: u32| {
        let out = scratch("callgrind.out");
        let mut valgrind = Command::new(program("valgrind"));
        valgrind.args(["-q", "--tool=callgrind", "--toggle-collect=*counted_replies*"]);
        valgrind
            .arg(format!("--callgrind-out-file={}", out.display()))
            .arg(std::env::current_exe().unwrap());
        assert!(valgrind.args(["child", "count", &names.to_string()]).status().unwrap().success());
        let report = std::fs::read_to_string(out).unwrap();
        let total: usize =
            report.lines().find_map(|line| line.strip_prefix("totals: ")).unwrap().parse().unwrap();
        assert!(total > 0, "callgrind found no symbols");
        (total / COUNTED_QUERIES).to_string()
    };
    head("names in the zone", &["a thousand", "a million"]);
    row("instructions from query to reply", [1_000, 1_000_000].map(count));
}

fn changes() {
    let kinds = [Kind::Churning(0), Kind::Churning(1000)];
    let servers = start_pinned(&kinds);
    let mut generator = Generator::new(Workload::Stored, Clients::One);
    let results = compare(&servers.iter().collect::<Vec<_>>(), |server| generator.cost(server));
    head("1,000 changes a second", &[kinds[0].label(), kinds[1].label(), "lost"]);
    let costs = results.iter().map(|(cost, ratio)| format!("{cost:.2} ({ratio:.2}×)"));
    row("CPU µs per query, with the changes' own", costs.chain([generator.lost.to_string()]));
}

fn start() {
    let start = || Server::start(Kind::Zonelet, None, "10.0.0.1.spell.test");
    let times = (0..ROUNDS).map(|_| start().ready_after.as_secs_f64() * 1e3).collect();
    let server = start();
    std::thread::sleep(Duration::from_secs(2));
    let before = server.cpu_time();
    std::thread::sleep(Duration::from_secs(10));
    let (idle, resident) = ((server.cpu_time() - before).as_micros(), server.memory().1);
    head(
        "no zone file, no cluster",
        &["ms to the first answer", "CPU µs in 10 idle seconds", "MiB resident"],
    );
    row("zonelet", [format!("{:.1}", median(times)), idle.to_string(), format!("{resident:.0}")]);
}
