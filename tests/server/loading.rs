//! What is answered while the API server cannot be reached at the start.

use std::fs;
use std::process::Command;

use crate::support::{Zonelet, free_port, program, repository, resolve, run};

#[test]
#[ignore = "needs nsupdate"]
fn only_what_the_cluster_could_change_waits_for_it() {
    let nsupdate = program("nsupdate");
    let upstream = Zonelet::serve(["--synthesize", "upstream.test"]);
    let folder = tempfile::tempdir().unwrap();
    let write = |file, text: &str| fs::write(folder.path().join(file), text).unwrap();
    write(
        "kubeconfig",
        &format!(
            "clusters: [{{name: a, cluster: {{server: 'http://127.0.0.1:{}'}}}}]\n\
             contexts: [{{name: a, context: {{cluster: a}}}}]\ncurrent-context: a\n",
            free_port()
        ),
    );
    write("key", &format!(r#"key "k" {{ algorithm hmac-sha256; secret "{}"; }};"#, "A".repeat(44)));
    for storage in [&["--data-dir", "data"][..], &[]] {
        let mut command = Zonelet::command();
        command.current_dir(&folder).env("KUBECONFIG", "kubeconfig").args(storage);
        command.args(["--kubernetes", "--zone", "dyn.test", "--tsig-key-file", "key"]);
        command
            .args(["--forward", &upstream.dns.to_string(), "--zone-file"])
            .arg(repository("zones"));
        let server = Zonelet::spawn(&mut command);
        assert_eq!(resolve(server.dns, "10.0.0.1.upstream.test", "A"), "10.0.0.1");
        assert_eq!(resolve(server.dns, "no.upstream.test", "A"), "NXDOMAIN");
        assert_eq!(server.short("node3.lab.test", "AAAA"), "NODATA");
        assert_eq!(server.short("no.lab.test", "A"), "SERVFAIL");
        assert_eq!((server.get("/readyz").0, server.get("/healthz").0), (503, 200));

        let update = |lines: &str| {
            write(
                "script",
                &format!("server 127.0.0.1 {}\nzone dyn.test\n{lines}\nsend\n", server.dns.port()),
            );
            run(Command::new(&nsupdate).args(["-k", "key", "script"]).current_dir(&folder)).stderr
        };
        let (add, failed) = ("update add a.dyn.test 5 A 10.0.0.2", "update failed: SERVFAIL\n");
        assert_eq!(update(&format!("prereq nxdomain a.dyn.test\n{add}")), failed);
        let outcome = (update(add), server.short("a.dyn.test", "A"));
        let wanted = if storage.is_empty() { (failed, "SERVFAIL") } else { ("", "10.0.0.2") };
        assert_eq!((&*outcome.0, &*outcome.1), wanted);
    }
}
