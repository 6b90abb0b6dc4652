//! Zones in the cluster that are too large for their head.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::install::{Install, hosts};
use super::lab::{delete, replace};
use super::signing::{REFUSED, record, send_signed, update};
use crate::support::cluster::Cluster;
use crate::support::{assert_contains, eventually_eq};

#[test]
fn a_zone_holds_100_000_names_and_a_write_stores_a_few_kib() {
    const WRITES: usize = 100;
    let cluster = Cluster::shared();
    let install = Install::new(cluster, "large");
    let (_one, first) = install.replica();
    for from in (0..100_000).step_by(10_000) {
        // On a busy machine a large merge may run out of time, and is then put off.
        eventually_eq(204, || {
            first.try_patch("lab.test", &hosts("old", from..from + 10_000)).status
        });
    }
    let (two, second) = install.replica();
    for n in (0..100_000).step_by(999) {
        assert_eq!(two.short(&format!("old-{n}.lab.test"), "A"), "10.0.0.1");
    }

    let writes = install.watch_writes();
    for (n, api) in (0..=WRITES).zip([first, second].iter().cycle()) {
        api.patch("lab.test", &hosts("new", n..n + 1));
    }
    let last = format!("new-{WRITES}.");
    let bytes: usize = writes.take_while(|it| !it.contains(&last)).map(|it| it.len()).sum();
    assert!((500..4096).contains(&(bytes / WRITES)), "{bytes}");
    two.wait_for(&format!("{last}lab.test"), "A", "10.0.0.1");
}

#[test]
fn chunks_go_with_their_names_and_their_zone() {
    let cluster = Cluster::shared();
    let install = Install::new(cluster, "shrinking");
    let [(_one, first), (two, second)] = [install.replica(), install.replica()];
    first.create_zone("a.test.");
    let names = || (0..100).map(|n| format!("n{n}.a.test."));
    let fill = || Vec::from_iter(names().map(|name| replace(&name, "A", &["10.0.0.1"])));
    first.patch("a.test", &fill());
    assert_eq!(install.chunks().len(), 1);
    second.patch("a.test", &Vec::from_iter(names().skip(1).map(|name| delete(&name, "A"))));
    assert_eq!((install.chunks().len(), &install.head().1["layers"]), (0, &Value::Null));
    assert_eq!(first.records("a.test").len(), 3);

    second.patch("a.test", &fill());
    first.expect(204, "DELETE", "zones/a.test", &Value::Null);
    assert_eq!(install.config_maps(), [Value::Null; 0]);
    two.wait_for("n0.a.test", "A", "REFUSED");
}

/// Each write is a batch of names. Some fit in the head, and others need a layer.
#[test]
fn replicas_that_race_and_die_lose_nothing_and_store_nothing_in_part() {
    let cluster = Cluster::shared();
    let install = Install::new(cluster, "dying");
    let size = |batch: usize| [1, 12, 70][batch % 3];
    let (next, mut acknowledged) = (AtomicUsize::new(0), Vec::new());
    for round in 1..=4 {
        let replicas = [install.replica(), install.replica()];
        std::thread::scope(|scope| {
            let writers = [0, 0, 1, 1].map(|at| {
                let (api, next) = (replicas[at].1, &next);
                let is_stored = move |&batch: &usize| {
                    let sets = hosts(&format!("b{batch}"), 0..size(batch));
                    api.try_patch("lab.test", &sets).status == 204
                };
                let batches = std::iter::repeat_with(move || next.fetch_add(1, Relaxed));
                scope.spawn(move || Vec::from_iter(batches.take_while(is_stored)))
            });
            eventually_eq(true, || next.load(Relaxed) > 30 * round);
            replicas.iter().for_each(|(server, _)| server.process.signal(Signal::SIGKILL));
            acknowledged.extend(writers.into_iter().flat_map(|writer| writer.join().unwrap()));
        });
    }
    let (_server, api) = install.replica();
    let records = api.records("lab.test");
    assert!(acknowledged.len() > 100);
    for batch in 0..next.into_inner() {
        let prefix = format!("b{batch}-");
        let count = records.iter().filter(|line| line.starts_with(&prefix)).count();
        assert!(count == size(batch) || count == 0 && !acknowledged.contains(&batch), "{batch}");
    }
    api.patch("lab.test", &hosts("last", 0..70));
    install.assert_no_stray_chunks();
}

#[test]
fn a_write_that_needs_a_layer_is_not_starved_by_quick_ones() {
    let cluster = Cluster::shared();
    let install = Install::new(cluster, "starving");
    let [(_one, slow), (_two, quick)] = [install.replica(), install.replica()];
    let batches = std::thread::spawn(move || {
        (0..8).for_each(|n| slow.patch("lab.test", &hosts("n", 40 * n..40 * n + 40)));
    });
    for n in (0..).take_while(|_| !batches.is_finished()) {
        quick.patch("lab.test", &[replace("w.lab.test.", "TXT", &[&format!("\"{n}\"")])]);
    }
    batches.join().unwrap();
    assert_eq!(quick.records("lab.test").len(), 321);
}

#[test]
fn a_missing_chunk_is_damage_until_it_is_restored_or_written_again() {
    let cluster = Cluster::shared();
    let install = Install::new(cluster, "holed");
    let (_early, api) = install.replica();
    api.patch("lab.test", &hosts("a", 0..300));
    let mut chunk = install.chunks().remove(0);
    cluster.delete(&install.path_of(&chunk));
    let (late, late_api) = install.replica();
    let missing = format!("its chunk {} is missing", chunk["metadata"]["name"].as_str().unwrap());
    assert_contains(&late_api.try_patch("lab.test", &hosts("b", 0..1)).text, &missing);
    assert_eq!(late.short("a-0.lab.test", "A"), "SERVFAIL");

    chunk["metadata"]["resourceVersion"].take();
    cluster.expect("POST", &install.config_maps_path(), &chunk);
    late.wait_for("a-0.lab.test", "A", "10.0.0.1");

    cluster.delete(&install.path_of(&chunk));
    api.patch("lab.test", &hosts("b", 0..50));
    assert_eq!(install.replica().1.records("lab.test").len(), 350);
}

#[test]
fn a_zone_past_the_limit_is_refused() {
    let cluster = Cluster::shared();
    let install = Install::new(cluster, "full");
    let (server, api) = install.replica();
    // Comments are the cheapest bytes to check, and each of these takes six in JSON.
    let comments = json!([{ "content": "\u{1}".repeat(16_000), "account": "" }]);
    let mut sets = hosts("n", 0..334);
    sets.iter_mut().for_each(|set| set["comments"] = comments.clone());
    for batch in sets[..332].chunks(83) {
        eventually_eq(204, || api.try_patch("lab.test", batch).status);
    }
    let response = api.try_patch("lab.test", &sets[332..]);
    assert_eq!(response.status, 422);
    assert_contains(&response.text, "a zone holds 32000000; split the zone");
    let big = record("u.lab.test", 65280, 1, 60, &[7; 60_000]);
    assert_eq!(send_signed(server.dns, &update("lab.test", &[], &[big])), Some(REFUSED));
    let answers = ["n-331.lab.test", "n-332.lab.test"].map(|name| server.short(name, "A"));
    assert_eq!(answers, ["10.0.0.1", "NXDOMAIN"]);
}

#[test]
fn a_large_write_gets_its_turn_among_small_ones() {
    let install = Install::new(Cluster::shared(), "turns");
    let [(_one, first), (two, second)] = [install.replica(), install.replica()];
    let written = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        let large = scope.spawn(|| {
            eventually_eq(true, || written.load(Relaxed) > 0);
            first.patch("lab.test", &hosts("large", 0..3000));
        });
        while !large.is_finished() {
            let next = written.load(Relaxed);
            second.patch("lab.test", &hosts("small", next..next + 1));
            written.store(next + 1, Relaxed);
        }
    });
    two.wait_for("large-2999.lab.test", "A", "10.0.0.1");
    assert_eq!(first.records("lab.test").len(), 3000 + written.into_inner());
    install.assert_no_stray_chunks();
}
