//! The config, zone files and manifests, saved in the ways that editors and scripts do.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{scope, sleep};
use std::time::Duration;

use crate::support::{Zonelet, eventually_eq, program, succeed};

/// A file in two halves. The first gives `ns.v.test` the version's address, and the second makes
/// `ns.kept.test` 10.0.0.1.
struct Sample {
    flags: &'static str,
    file: &'static str,
    source: &'static str,
    halves: fn(u8) -> [String; 2],
}

fn ingress(host: &str, last: u8) -> String {
    format!(
        "---\napiVersion: networking.k8s.io/v1\nkind: Ingress\nmetadata: {{name: {host}}}\n\
         spec: {{rules: [{{host: {host}}}]}}\nstatus: {{loadBalancer: {{ingress: [{{ip: 10.0.0.{last}}}]}}}}\n"
    )
}

const SAMPLES: [Sample; 3] = [
    Sample {
        flags: "--config files/z.toml",
        file: "files/z.toml",
        source: "config",
        halves: |last| {
            let first = format!("ns-addresses = ['10.0.0.{last}']\nzones = ['v.test']\n");
            [first, "[[zone]]\nname = 'kept.test'\n".into()]
        },
    },
    Sample {
        flags: "--zone-file files",
        file: "files/test.zone",
        source: "zone-files",
        halves: |last| {
            let first = format!("@ 5 SOA a. b. 1 2 3 4 5\n@ NS a.\nns.v A 10.0.0.{last}\n");
            [first, "ns.kept A 10.0.0.1\n".into()]
        },
    },
    Sample {
        flags: "--zone test --manifests files",
        file: "files/a.yaml",
        source: "manifests",
        halves: |last| [ingress("ns.v.test", last), ingress("ns.kept.test", 1)],
    },
];

struct Served {
    server: Zonelet,
    path: PathBuf,
    sample: &'static Sample,
}

impl Served {
    fn save(&self, version: u8) {
        fs::write(&self.path, (self.sample.halves)(version).concat()).unwrap();
    }

    /// As `>` and then `>>` do.
    fn save_in_halves(&self, version: u8) {
        let [first, second] = (self.sample.halves)(version);
        fs::write(&self.path, first).unwrap();
        sleep(Duration::from_millis(200));
        File::options()
            .append(true)
            .open(&self.path)
            .unwrap()
            .write_all(second.as_bytes())
            .unwrap();
    }

    fn replace(&self, version: u8) {
        let draft = self.path.with_file_name(".draft");
        fs::write(&draft, (self.sample.halves)(version).concat()).unwrap();
        fs::rename(draft, &self.path).unwrap();
    }

    fn expect(&self, version: u8) {
        self.server.wait_for("ns.v.test", "A", &format!("10.0.0.{version}"));
    }

    fn expect_state(&self, state: &str) {
        let line = format!("{{source=\"{}\",state=\"{state}\"}} 1", self.sample.source);
        eventually_eq(true, || self.server.get("/metrics").1.contains(&line));
    }

    /// Runs `work` again and again, for as long as `check` takes.
    fn during(&self, work: impl Fn() + Sync, check: impl FnOnce()) {
        struct Done<'a>(&'a AtomicBool);
        impl Drop for Done<'_> {
            fn drop(&mut self) {
                self.0.store(true, Relaxed);
            }
        }
        let is_done = AtomicBool::new(false);
        scope(|scope| {
            let _done = Done(&is_done);
            scope.spawn(|| {
                while !is_done.load(Relaxed) {
                    work();
                }
            });
            check();
        });
    }

    fn never_losing_a_name(&self, saves: impl FnOnce()) {
        let ask = || {
            let answer = self.server.short("ns.kept.test", "A");
            assert!(answer.starts_with("10.0.0."), "{}: {answer}", self.sample.source);
            sleep(Duration::from_millis(2));
        };
        self.during(ask, saves);
    }
}

fn for_each_sample(test: impl Fn(&Served) + Sync) {
    let run = |sample: &'static Sample| {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(sample.file);
        fs::create_dir(folder.path().join("files")).unwrap();
        fs::write(&path, (sample.halves)(100).concat()).unwrap();
        let mut command = Zonelet::command();
        let server = Zonelet::spawn(command.current_dir(&folder).args(sample.flags.split(' ')));
        test(&Served { server: server.ready(), path, sample });
    };
    scope(|scope| SAMPLES.iter().for_each(|sample| _ = scope.spawn(|| run(sample))));
}

#[test]
fn no_way_of_saving_loses_a_name() {
    for_each_sample(|served| {
        served.never_losing_a_name(|| {
            for round in 0..200 {
                served.save(100 + round % 2);
                sleep(Duration::from_millis(u64::from(round % 20)));
            }
            served.expect(101);
            served.save_in_halves(102);
            served.expect(102);
            fs::rename(&served.path, served.path.with_file_name(".backup")).unwrap();
            sleep(Duration::from_millis(200));
            served.save_in_halves(103);
            served.expect(103);
        });
    });
}

#[test]
fn a_file_that_never_stands_still_is_served_or_shows_as_failing() {
    for_each_sample(|served| {
        let again_and_again = |save: fn(&Served, u8), version| {
            move || {
                save(served, version);
                sleep(Duration::from_millis(fastrand::u64(20..45)));
            }
        };
        // Fewer digits make the file shorter, which in place looks like half a save.
        served.during(again_and_again(Served::replace, 11), || served.expect(11));
        served.during(again_and_again(Served::save, 12), || served.expect(12));
        served.during(again_and_again(Served::save, 3), || served.expect_state("failing"));
        served.expect(3);
        served.expect_state("synced");
    });
}

#[test]
#[ignore = "needs prlimit"]
fn a_reload_that_runs_out_of_descriptors_is_tried_again() {
    let prlimit = program("prlimit");
    for_each_sample(|served| {
        let pid = served.server.process.id().to_string();
        let limit = |soft| succeed(Command::new(&prlimit).args(["--pid", &pid, soft]));
        limit("--nofile=3:");
        served.replace(101);
        served.server.process.wait_for_log("Too many open files");
        served.expect(100);
        limit("--nofile=1024:");
        served.expect(101);
        served.expect_state("synced");
    });
}
