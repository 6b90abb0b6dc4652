//! The real binary serving zone files while they change.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use nix::sys::signal::Signal;
use tempfile::TempDir;

use super::HEAD;
use crate::support::{Zonelet, assert_contains, eventually, repository, run, short, zonelet};

/// A zone in which `www` is 192.0.2.`last`.
fn zone(last: u8) -> String {
    format!("{HEAD}www A 192.0.2.{last}\n")
}

struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(file, text)| folder.write(file, text));
        folder
    }

    fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    fn write(&self, file: &str, text: &str) {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), text).unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn replace(&self, file: &str, text: &str) {
        self.write("new", text);
        self.rename("new", file);
    }

    /// Serves a relative path, as people mostly give.
    fn serve(&self, path: &str) -> Zonelet {
        Zonelet::spawn(Zonelet::command().current_dir(&self.0).args(["--zone-file", path])).ready()
    }
}

#[test]
fn the_examples_are_served() {
    let server = Zonelet::serve([format!("--zone-file={}", repository("zones").display())]);
    for (name, rtype, answer) in [
        ("node3.lab.test", "A", "192.0.2.103"),
        ("x.apps.lab.test", "A", "192.0.2.80"),
        ("registry.lab.test", "A", "192.0.2.5 registry.192.0.2.5.nip.io."),
        ("103.2.0.192.in-addr.arpa", "PTR", "node3.lab.test."),
        ("db.lab.nip.io", "A", "192.0.2.54"),
        ("app.10.0.0.1.nip.io", "A", "10.0.0.1"),
    ] {
        assert_eq!(server.short(name, rtype), answer, "{name}");
    }
    assert_contains(&server.process.wait_for_log("serving lab.test from"), "lab.test.zone");
}

#[test]
fn a_file_may_hold_a_synthesizing_zone_under_any_file_name() {
    let server = Folder::with(&[("db", &zone(1))]).serve("nip.io=db");
    assert_eq!(server.short("www.nip.io", "A"), "192.0.2.1");
    assert_eq!(server.short("10.0.0.1.nip.io", "A"), "10.0.0.1");
    assert_eq!(server.short("nip.io", "NS"), "ns.example.");
}

#[test]
fn bad_files_stop_the_start_and_are_all_reported() {
    let copy = format!("$ORIGIN c.test.\n{}", zone(1));
    let bad = format!("{HEAD}www A x\n");
    let folder =
        Folder::with(&[("a.zone", &bad), ("b.zone", &bad), ("c.zone", &copy), ("d.zone", &copy)]);
    let mut check = zonelet();
    check.arg("check");
    for mut command in [Zonelet::command(), check] {
        let ran = run(command.current_dir(&folder.0).args(["--zone-file=.", "--zone-file=gone"]));
        assert_eq!(ran.code, Some(1));
        for part in ["a.zone:4: error", "b.zone:4: error", "www A x", "c.zone too", "gone: error"] {
            assert_contains(&ran.stderr, part);
        }
    }
}

#[test]
fn no_query_is_lost_or_wrong_during_reloads() {
    let text = |last| format!("{HEAD}$GENERATE 1-2000 host$ TXT x\nwww A 192.0.2.{last}\n");
    let folder = Folder::with(&[("lab.test.zone", &text(100))]);
    let server = folder.serve("lab.test.zone");
    let answered = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        let editor = scope.spawn(|| {
            for last in 101..=120 {
                let before = answered.load(Ordering::Relaxed);
                match last % 3 {
                    0 => folder.write("lab.test.zone", &text(last)),
                    1 => folder.replace("lab.test.zone", &text(last)),
                    _ => {
                        folder.rename("lab.test.zone", "lab.test.zone~");
                        folder.write("lab.test.zone", &text(last));
                        server.process.signal(Signal::SIGHUP);
                    }
                }
                server.wait_for("www.lab.test", "A", &format!("192.0.2.{last}"));
                let asked = || (answered.load(Ordering::Relaxed) > before).then_some(());
                eventually("a query in this round", || asked().ok_or("none"));
            }
        });
        let mut newest = 100;
        while !editor.is_finished() {
            let answer = short(server.dns, "www.lab.test", "A");
            let last = answer.strip_prefix("192.0.2.").expect(&answer).parse().unwrap();
            assert!(last >= newest, "{last} came after {newest}");
            newest = last;
            answered.fetch_add(1, Ordering::Relaxed);
        }
    });
}

#[test]
fn a_config_map_swap_is_seen() {
    for served in [".", "lab.test.zone"] {
        let folder = Folder::with(&[("..1/lab.test.zone", &zone(1))]);
        symlink("..1", folder.path("..data")).unwrap();
        symlink("..data/lab.test.zone", folder.path("lab.test.zone")).unwrap();
        let server = folder.serve(served);
        for version in 2..5 {
            folder.write(&format!("..{version}/lab.test.zone"), &zone(version));
            symlink(format!("..{version}"), folder.path("..data_tmp")).unwrap();
            folder.rename("..data_tmp", "..data");
            fs::remove_dir_all(folder.path(&format!("..{}", version - 1))).unwrap();
            server.wait_for("www.lab.test", "A", &format!("192.0.2.{version}"));
        }
    }
}

#[test]
fn sighup_reads_what_no_notification_tells_of() {
    let folder = Folder::with(&[("served/lab.test.zone", &zone(1))]);
    // A write through another hard link is not reported to the served folder.
    fs::hard_link(folder.path("served/lab.test.zone"), folder.path("link")).unwrap();
    let server = folder.serve("served");
    folder.write("link", &zone(2));
    server.process.signal(Signal::SIGHUP);
    server.wait_for("www.lab.test", "A", "192.0.2.2");
}

#[test]
fn a_bad_file_keeps_its_zone_and_holds_back_no_other() {
    let folder = Folder::with(&[("a.test.zone", &zone(1)), ("b.test.zone", &zone(1))]);
    let server = folder.serve(".");
    folder.replace("a.test.zone", &format!("{}oops A x\n", zone(2)));
    folder.replace("b.test.zone", &zone(2));
    server.process.wait_for_log("a.test.zone:5: error");
    server.process.wait_for_log("keeping the last good version of a.test");
    server.wait_for("www.b.test", "A", "192.0.2.2");
    assert_eq!(server.short("www.a.test", "A"), "192.0.2.1");
    assert_eq!(server.get("/readyz").0, 200);
    folder.replace("a.test.zone", &zone(3));
    server.wait_for("www.a.test", "A", "192.0.2.3");
    assert_eq!(server.process.log().matches("a.test.zone:5: error").count(), 1);
}

#[test]
fn a_named_file_that_vanishes_keeps_its_zone() {
    let folder = Folder::with(&[("lab.test.zone", &zone(1))]);
    let server = folder.serve("lab.test.zone");
    fs::remove_file(folder.path("lab.test.zone")).unwrap();
    server.process.wait_for_log("cannot read the zone file");
    assert_eq!(server.short("www.lab.test", "A"), "192.0.2.1");
    folder.write("lab.test.zone", &zone(2));
    server.wait_for("www.lab.test", "A", "192.0.2.2");
}

#[cfg(target_os = "linux")]
#[test]
fn a_half_written_file_is_not_served_even_if_it_parses() {
    let folder = Folder::with(&[("a.test.zone", &zone(1)), ("b.test.zone", &zone(1))]);
    let server = folder.serve(".");
    let mut file = fs::File::create(folder.path("a.test.zone")).unwrap();
    file.write_all(format!("{HEAD}a-longer-first-part TXT x\n").as_bytes()).unwrap();
    server.process.wait_for_log("a.test.zone is being written");
    server.process.signal(Signal::SIGHUP);
    // By the time a removal is believed, every wait has run out.
    fs::remove_file(folder.path("b.test.zone")).unwrap();
    server.wait_for("www.b.test", "A", "REFUSED");
    assert_eq!(server.short("www.a.test", "A"), "192.0.2.1");
    file.write_all(b"www A 192.0.2.2\n").unwrap();
    drop(file);
    server.wait_for("www.a.test", "A", "192.0.2.2");
}

#[test]
fn a_file_that_looks_cut_short_is_believed_only_after_a_second() {
    let folder = Folder::with(&[("lab.test.zone", &format!("{}more TXT x\n", zone(1)))]);
    let server = folder.serve(".");
    let longer = format!("{HEAD}more TXT x\nwww A 192.0.2.3");
    for (text, answer) in [(zone(2), "192.0.2.2"), (longer, "192.0.2.3")] {
        let started = std::time::Instant::now();
        folder.write("lab.test.zone", &text);
        server.wait_for("www.lab.test", "A", answer);
        assert!(started.elapsed().as_secs() >= 1);
    }
}

#[test]
fn includes_are_watched_even_before_they_exist() {
    let folder = Folder::with(&[("lab.test.zone", &zone(1))]);
    let server = folder.serve("lab.test.zone");
    folder.replace("lab.test.zone", &format!("{HEAD}$INCLUDE parts/hosts\n"));
    server.process.wait_for_log("cannot include");
    for last in [2, 3] {
        folder.write("parts/hosts", &format!("www A 192.0.2.{last}\n"));
        server.wait_for("www.lab.test", "A", &format!("192.0.2.{last}"));
    }
}

#[test]
fn files_come_to_a_folder_and_go() {
    let folder = Folder::with(&[("z/notes.txt", "x"), ("z/.#a.test.zone", "x")]);
    let server = folder.serve("z");
    server.process.wait_for_log("holds no *.zone file");
    folder.write("z/a.test.zone", &zone(1));
    server.wait_for("www.a.test", "A", "192.0.2.1");
    folder.rename("z/a.test.zone", "z/b.test.zone");
    server.wait_for("www.b.test", "A", "192.0.2.1");
    server.wait_for("www.a.test", "A", "REFUSED");

    folder.rename("z", "away");
    server.process.wait_for_log("cannot read the folder");
    assert_eq!(server.short("www.b.test", "A"), "192.0.2.1");
    folder.write("z/b.test.zone", &zone(2));
    server.wait_for("www.b.test", "A", "192.0.2.2");
}

#[test]
fn a_second_file_for_a_zone_waits_until_the_first_is_gone() {
    let folder = Folder::with(&[("a.test.zone", &zone(1)), ("b.test.zone", &zone(2))]);
    let server = folder.serve(".");
    folder.replace("a.test.zone", &format!("$ORIGIN b.test.\n{}", zone(3)));
    server.process.wait_for_log("the zone b.test is in ./b.test.zone too");
    assert_eq!(server.short("www.a.test", "A"), "192.0.2.1");
    assert_eq!(server.short("www.b.test", "A"), "192.0.2.2");
    fs::remove_file(folder.path("b.test.zone")).unwrap();
    server.wait_for("www.b.test", "A", "192.0.2.3");
    assert_eq!(server.short("www.a.test", "A"), "REFUSED");
}
