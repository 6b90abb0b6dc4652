//! What written names cost. On disk: memory, a restart, backups, the status page and large updates. In a real
//! cluster: a write, and a replica's start. Linux only.
//!
//! `cargo bench --bench written -- [NAMES] [disk]`
#![allow(dead_code, reason = "it uses a part of the tests' helpers")]

#[path = "../tests/dynamic/install.rs"]
mod install;
#[path = "../tests/dynamic/lab.rs"]
mod lab;
#[path = "../tests/dynamic/signing.rs"]
mod signing;
#[path = "../tests/support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use self::install::Install;
use self::lab::{Api, Folder, replace};
use self::signing::{NOERROR, send_signed, update};
use self::support::cluster::Cluster;
use self::support::{Zonelet, succeed};

const BATCH: usize = 10_000;
const WRITES: usize = 1000;

fn main() {
    let arguments: Vec<_> = std::env::args().collect();
    // `cargo test --all-targets` runs benchmarks too, but without this flag.
    if !arguments.iter().any(|argument| argument == "--bench") {
        return;
    }
    on_disk(arguments.iter().find_map(|text| text.parse().ok()).unwrap_or(1_000_000));
    if arguments.iter().any(|argument| argument == "disk") {
        return;
    }
    let cluster = Cluster::start();
    for (namespace, names) in [("small", 10_000), ("large", 100_000), ("full", 400_000)] {
        in_cluster(&Install::new(&cluster, namespace), names);
    }
}

fn on_disk(names: usize) {
    let (mut server, api, folder) = lab::start("dynamic.allow-transfer = ['127.0.0.1']");
    let empty = server.process.mebibytes("VmRSS:");
    fill(api, names);
    server.process.terminate();

    let began = Instant::now();
    let server = folder.serve();
    let (ready, cpu) = (began.elapsed(), cpu_time(&server));
    let [resident, peak] = ["VmRSS:", "VmHWM:"].map(|field| server.process.mebibytes(field));
    let each = (resident - empty) * 1024.0 * 1024.0 / names as f64;
    println!("a restart with {names} names: ready in {ready:.1?}, after {cpu:.1?} of CPU");
    println!("resident: {resident:.0} MiB, or {each:.0} bytes a name; peak: {peak:.0} MiB");
    compare_with_file(&folder, Api(server.http), cpu);
    back_up_and_restore(&folder, Api(server.http));
    // A copy also has the apex and the name server, and must stay within the limit.
    let room = [1, 2].map(|number| lab::delete(&format!("host-{number}.lab.test."), "A"));
    Api(server.http).patch("lab.test", &room);
    follow_as_secondary(&server, names);
    time("a write", || Api(server.http).patch("lab.test", &[lab::delete("host-0.lab.test.", "A")]));
    for path in ["/admin/status", "/admin/records"] {
        time(path, || assert_eq!(server.get(path).0, 200));
    }
    for (zone, count) in [("nip.io", 1000), ("sslip.io", 3000)] {
        let address = |n: u16| {
            [&b"\xc0\x0c\0\x01\0\x01\0\0\0\x3c\0\x04\x0a\0"[..], &n.to_be_bytes()].concat()
        };
        let message = update(zone, &[], &Vec::from_iter((0..count).map(address)));
        let label = format!("an update with a set of {count} records");
        time(&label, || assert_eq!(send_signed(server.dns, &message), Some(NOERROR)));
    }
}

fn compare_with_file(folder: &Folder, api: Api, restart: Duration) {
    let file = folder.path("lab.test.zone");
    let mut export = api.command(&["export", "lab.test"]);
    time("export", || _ = succeed(export.stdout(std::fs::File::create(&file).unwrap())));
    let cpu = cpu_time(&Zonelet::serve(["--zone-file".into(), file]));
    let ratio = restart.div_duration_f64(cpu);
    println!(
        "the same names in a file: {cpu:.1?} of CPU, so the restart takes {ratio:.1} times that"
    );
}

fn back_up_and_restore(folder: &Folder, api: Api) {
    let (file, (empty, other, _folder)) = (folder.path("backup"), lab::start(""));
    let path = file.to_str().unwrap();
    time("backup", || _ = succeed(&mut api.command(&["backup", path])));
    for label in ["restore into an empty server", "restore again"] {
        time(label, || _ = succeed(&mut other.command(&["restore", path, "--yes"])));
    }
    let (size, peak) = (file.metadata().unwrap().len() >> 20, empty.process.mebibytes("VmHWM:"));
    println!("  the file has {size} MiB; that server's peak: {peak:.0} MiB");
}

fn follow_as_secondary(primary: &Zonelet, names: usize) {
    let folder = Folder::with_config("");
    folder.write("zonelet.toml", format!("dynamic.secondary = ['lab.test={}']", primary.dns));
    let (server, mut longest) = (folder.serve(), Duration::ZERO);
    let deadline = Instant::now() + Duration::from_secs(300);
    while !server.short(&format!("host-{}.lab.test", names - 1), "A").starts_with("10.") {
        let (began, text) = (Instant::now(), format!("\"{}\"", fastrand::u64(..)));
        assert!(began < deadline, "the zone has not come");
        Api(server.http).patch("nip.io", &[replace("w.nip.io.", "TXT", &[&text])]);
        longest = longest.max(began.elapsed());
    }
    println!("the longest write while they come as a secondary zone: {longest:.1?}");
}

fn in_cluster(install: &Install<'_>, names: usize) {
    let (writer, api) = install.replica();
    fill(api, names);
    let began = Instant::now();
    let (follower, _) = install.replica();
    let (ready, peak) = (began.elapsed(), follower.process.mebibytes("VmHWM:"));
    println!("{names} names in the cluster: ready in {ready:.1?}, with a peak of {peak:.0} MiB");

    let (before, writes) = ([&writer, &follower].map(cpu_time), install.watch_writes());
    let last = format!("host-{}.", names + WRITES);
    let sizes = writes.take_while(move |it| !it.contains(&last)).map(|it| it.len());
    let bytes = std::thread::spawn(|| sizes.sum::<usize>());
    (names..=names + WRITES).for_each(|number| api.patch("lab.test", &[set(number)]));
    let bytes = bytes.join().unwrap() / WRITES;
    let [own, other] = [(&writer, before[0]), (&follower, before[1])]
        .map(|(server, before)| (cpu_time(server) - before) / WRITES as u32);
    println!("  a write: {bytes} bytes of JSON, {own:.1?} of CPU, {other:.1?} on another replica");
}

fn fill(api: Api, names: usize) {
    for first in (0..names).step_by(BATCH) {
        api.patch("lab.test", &Vec::from_iter((first..names).take(BATCH).map(set)));
    }
}

fn set(number: usize) -> serde_json::Value {
    let address = std::net::Ipv4Addr::from(10 << 24 | number as u32).to_string();
    replace(&format!("host-{number}.lab.test."), "A", &[&address])
}

fn time(label: &str, work: impl FnOnce()) {
    let began = Instant::now();
    work();
    println!("{label}: {:.1?}", began.elapsed());
}

/// User and system time, which Linux counts in hundredths of a second.
fn cpu_time(server: &Zonelet) -> Duration {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", server.process.id())).unwrap();
    let ticks = stat.split(' ').skip(13).take(2).map(|field| field.parse::<u64>().unwrap());
    Duration::from_millis(10 * ticks.sum::<u64>())
}
