//! `scripts/package`, short of compiling, and the versions in what it packages.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use super::chart::*;
use crate::support::*;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[test]
#[ignore = "needs sha256sum"]
fn the_packaged_chart_has_the_crates_version() {
    let checkout = TempDir::new().unwrap();
    let parts = ["scripts", "deploy", "Cargo.toml"].map(repository);
    succeed(Command::new("cp").arg("-R").args(parts).arg(checkout.path()));
    let path = format!("{}:/usr/bin:/bin", program("helm").parent().unwrap().display());
    let mut package = Command::new("bash");
    package.current_dir(&checkout).env("PATH", path).args(["scripts/package", "chart"]);
    package.args(["checksums", "--repository", "example.com/dns"]);
    succeed(&mut package);
    let archive = checkout.path().join(format!("dist/zonelet-{VERSION}.tgz"));
    succeed(helm().args(["lint", "--strict"]).arg(&archive));
    let rendered = succeed(helm().args(["template", "zonelet"]).arg(&archive));
    assert_contains(&rendered, &format!("image: \"example.com/dns:{VERSION}\""));
    let mut check = Command::new(program("sha256sum"));
    check.args(["--check", "SHA256SUMS"]).current_dir(archive.parent().unwrap());
    assert_eq!(succeed(&mut check), format!("zonelet-{VERSION}.tgz: OK\n"));
}

#[test]
fn the_examples_name_the_crates_version() {
    let registrations = ["extension", "standalone-extension", "controller-registration"];
    for name in
        registrations.map(|name| format!("gardener/{name}")).iter().chain([&"sidecar".into()])
    {
        let example = fs::read_to_string(repository(&format!("deploy/{name}.yaml"))).unwrap();
        assert_contains(&example, &format!("zonelet:{VERSION}\n"));
    }
}

#[test]
fn the_changelog_starts_with_the_crates_version() {
    let changelog = fs::read_to_string(repository("CHANGELOG.md")).unwrap();
    assert_eq!(changelog.lines().find_map(|line| line.strip_prefix("## ")), Some(VERSION));
}

#[test]
fn bad_options_are_named() {
    for (arguments, message) in [
        ("imag", "is no step or option"),
        ("--tool=podman", "takes docker or buildah"),
        ("--repository example.com:5000/zonelet:1", "takes no tag"),
        ("--platform", "needs a value"),
    ] {
        let ran = run(Command::new(repository("scripts/package")).args(arguments.split(' ')));
        assert_eq!(ran.code, Some(1));
        assert_contains(&ran.stderr, message);
    }
}
