//! Keeps the manual true: its examples load, its links lead somewhere, and its reference lists
//! exactly what the binary has.
#![cfg(all(feature = "cli", feature = "kubernetes", feature = "tls"))]

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::*;

/// The pages that hold the tables of settings and metrics.
const REFERENCE: [&str; 3] = ["docs/reference.md", "docs/kubernetes.md", "docs/updates.md"];
const SECTIONS: [&str; 8] =
    ["", "[log]", "[admin]", "[tls]", "[kubernetes]", "[dynamic]", "[[dynamic.key]]", "[[zone]]"];

fn read(relative: &str) -> String {
    fs::read_to_string(repository(relative)).unwrap()
}

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(repository("docs")).unwrap().map(|entry| entry.unwrap().path());
    let all = docs.chain(["README.md", "CONTRIBUTING.md", "CHANGELOG.md"].map(repository));
    let markdown = all.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    markdown.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// Every fenced block in this language, with its page.
fn blocks(language: &str) -> Vec<(PathBuf, String)> {
    let mut found = Vec::new();
    for (path, text) in pages() {
        let fenced = text.split("```").skip(1).step_by(2);
        let wanted = fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
        found.extend(wanted.map(|block| (path.clone(), block.to_owned())));
    }
    assert!(!found.is_empty(), "no {language} example was found");
    found
}

/// The words in backquotes in the first `columns` cells of the reference's table rows.
fn tabled(columns: usize) -> BTreeSet<String> {
    let text = REFERENCE.map(read).concat();
    let cells = text
        .lines()
        .filter(|line| line.starts_with('|'))
        .flat_map(|row| row.split('|').skip(1).take(columns));
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(String::from).collect()
}

fn flags_in(text: &str) -> BTreeSet<String> {
    let words = text.split(|c: char| !c.is_ascii_lowercase() && c != '-');
    let flags = words.filter(|word| {
        word.strip_prefix("--").is_some_and(|rest| rest.starts_with(char::is_alphabetic))
    });
    flags.map(String::from).collect()
}

/// Runs `check` on a config in a folder that holds the files which the examples name.
fn check_config(text: &str) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    let mut openssl = Command::new(program("openssl"));
    let request = "req -x509 -newkey ed25519 -nodes -subj /CN=dns -keyout tls.key -out tls.crt";
    succeed(openssl.args(request.split(' ')).current_dir(&folder));
    for file in text.split('"').filter(|word| word.ends_with(".key") && *word != "tls.key") {
        let name = Path::new(file).file_stem().unwrap().display();
        fs::write(
            folder.path().join(file),
            format!("key \"{name}\" {{ algorithm hmac-sha256; secret \"c2VjcmV0\"; }};"),
        )
        .unwrap();
    }
    fs::write(folder.path().join("cookie.hex"), "0f".repeat(16)).unwrap();
    fs::write(
        folder.path().join("db.local.gardener.cloud"),
        "@ 1 SOA ns h 1 1 1 1 1\n@ NS ns.test.\n",
    )
    .unwrap();
    fs::write(folder.path().join("zonelet.toml"), text).unwrap();
    run(zonelet().args(["check", "--config", "zonelet.toml"]).current_dir(&folder))
}

#[test]
#[ignore = "needs dig"]
fn the_demo_gives_the_readmes_answers() {
    let dig = program("dig");
    let server = Zonelet::spawn(
        Zonelet::command().args(["--config", "config/demo.toml"]).current_dir(repository("")),
    )
    .ready();
    let readme = read("README.md");
    assert_contains(&readme, "serve --config config/demo.toml");
    let examples: Vec<_> = readme.split("$ dig @127.0.0.1 -p 1053 ").skip(1).collect();
    assert!(examples.len() >= 2);
    for example in examples {
        let mut lines = example.lines();
        let mut command = Command::new(&dig);
        command
            .args(["@127.0.0.1", "-p", &server.dns.port().to_string()])
            .args(lines.next().unwrap().split(' '));
        let shown: Vec<_> = lines.take_while(|line| !line.starts_with(['$', '`'])).collect();
        assert_eq!(succeed(&mut command).lines().collect::<Vec<_>>(), shown);
    }
    assert!(!server.process.log().contains("WARN"), "{}", server.process.log());
}

#[test]
fn every_config_that_is_shown_passes_check() {
    let own = ["config/zonelet.toml", "deploy/debian/zonelet.toml", "tests/data/config-0.1.0.toml"];
    let own = own.into_iter().flat_map(|path| {
        let annotated = read(path);
        let switched_on = annotated.lines().map(|line| {
            line.strip_prefix('#').filter(|rest| !rest.starts_with(' ')).unwrap_or(line)
        });
        let switched_on = switched_on.collect::<Vec<_>>().join("\n");
        [annotated, switched_on].map(|text| (repository(path), text))
    });
    for (page, config) in blocks("toml").into_iter().chain(own) {
        let ran = check_config(&config);
        assert_eq!(ran.code, Some(0), "{}:\n{config}\n{}", page.display(), ran.stderr);
    }
}

#[test]
fn every_manifest_and_chart_value_that_is_shown_loads() {
    for (page, yaml) in blocks("yaml") {
        let file = tempfile::Builder::new().suffix(".yaml").tempfile().unwrap();
        fs::write(&file, &yaml).unwrap();
        let ran = if page.ends_with("deploy.md") {
            let helm = program("helm");
            run(Command::new(helm)
                .arg("template")
                .arg(repository("deploy/chart"))
                .arg("-f")
                .arg(file.path()))
        } else {
            run(zonelet().args(["check", "--manifests"]).arg(file.path()))
        };
        assert_eq!(ran.code, Some(0), "{}:\n{yaml}\n{}", page.display(), ran.stderr);
    }
}

#[test]
fn the_reference_has_each_flag_and_no_other() {
    let mut real = flags_in(&succeed(zonelet().args(["serve", "--help"])));
    real.retain(|flag| flag != "--help" && flag != "--config");
    assert_eq!(flags_in(&Vec::from_iter(tabled(3)).join(" ")), real);
}

#[test]
fn the_reference_and_the_annotated_config_have_each_key() {
    let (documented, annotated) = (tabled(2), read("config/zonelet.toml"));
    for section in SECTIONS {
        let ran = check_config(&format!("{section}\nqqqqqqqq = 1"));
        let keys = ran.stderr.split("here it can be ").nth(1).unwrap().lines().next().unwrap();
        let is_section = |key: &&str| {
            SECTIONS
                .iter()
                .any(|section| section.trim_matches(['[', ']']).rsplit('.').next() == Some(key))
        };
        for key in keys.split(", ").filter(|key| !is_section(key)) {
            assert!(documented.contains(key), "{section} {key} is not in the reference");
            let sets_key =
                |line: &str| line.trim_start_matches('#').starts_with(&format!("{key} = "));
            assert!(
                annotated.lines().any(sets_key),
                "{section} {key} is not in config/zonelet.toml"
            );
        }
    }
}

#[test]
fn the_manual_has_each_chart_value_and_no_other() {
    let values: serde_json::Map<_, _> =
        serde_saphyr::from_str(&read("deploy/chart/values.yaml")).unwrap();
    let page = read("docs/deploy.md");
    let table = page.split("## Values").nth(1).unwrap().split("```").next().unwrap();
    let cells = table.lines().filter_map(|row| row.strip_prefix("| ")?.split('|').next());
    let listed = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));
    let outermost = listed.filter_map(|value| value.split('.').next().filter(|it| !it.is_empty()));
    assert_eq!(BTreeSet::from_iter(outermost), values.keys().map(String::as_str).collect());
}

#[test]
fn the_reference_has_each_command() {
    let (help, documented) = (succeed(zonelet().arg("--help")), read("docs/reference.md"));
    let listed = help.split("Commands:\n").nth(1).unwrap().split("\n  help").next().unwrap();
    let commands = listed.lines().filter_map(|line| line.get(2..)?.split(' ').next());
    let real = BTreeSet::from_iter(commands.filter(|command| !command.is_empty()));
    let table =
        documented.split("| command | does |").nth(1).unwrap().split("\n\n").next().unwrap();
    let cells = table.lines().filter_map(|row| row.strip_prefix("| ")?.split(" | ").next());
    let usages = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));
    assert_eq!(BTreeSet::from_iter(usages.filter_map(|usage| usage.split(' ').next())), real);
}

#[test]
fn each_flag_of_the_first_release_is_still_taken() {
    for line in read("tests/data/flags-0.1.0.txt").lines() {
        let (command, flags) = line.split_once(' ').unwrap();
        succeed(zonelet().args([command, "--help"]));
        for flag in flags.split(' ') {
            let ran = run(zonelet().args([command, flag, "--qqqq"]));
            let is_refused = ran.stderr.contains(&format!("unexpected argument '{flag}'"));
            assert!(ran.code == Some(1) && !is_refused, "{command} {flag}");
        }
    }
}

#[test]
fn the_reference_has_each_annotation() {
    let source = read("src/sources/kubernetes/object/annotations.rs");
    let variants =
        source.split("pub enum Annotation {").nth(1).unwrap().split("#[").next().unwrap();
    let real = BTreeSet::from_iter(
        variants.split_whitespace().map(|it| it.to_lowercase().replace(',', "")),
    );
    let page = read("docs/kubernetes.md");
    let table = page.split("### Annotations").nth(1).unwrap().split("\n## ").next().unwrap();
    let first_cells = table.lines().filter_map(|row| row.strip_prefix("| ")?.split('|').next());
    assert_eq!(
        first_cells
            .flat_map(|cell| cell.split('`').skip(1).step_by(2))
            .map(|key| key.replace('-', ""))
            .collect::<BTreeSet<_>>(),
        real
    );
}

#[test]
fn the_reference_has_each_metric_and_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let kubeconfig = format!(
        "clusters: [{{name: a, cluster: {{server: 'http://127.0.0.1:{}'}}}}]\n\
         contexts: [{{name: a, context: {{cluster: a}}}}]\ncurrent-context: a\n",
        free_port()
    );
    fs::write(folder.path().join("kubeconfig"), kubeconfig).unwrap();
    let mut command = Zonelet::command();
    command.args(["--kubernetes", "--data-dir", "data"]).current_dir(&folder);
    let server =
        Zonelet::spawn(command.env("KUBECONFIG", "kubeconfig").env("ZONELET_API_KEY", "key"));
    let metrics = server.get("/metrics").1;
    let real = metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' '));
    let mut real: BTreeSet<_> = real
        .map(|(name, kind)| format!("{name}{}", if kind == "counter" { "_total" } else { "" }))
        .collect();
    // A counter with labels shows only once it has counted, so those are read from the source.
    for file in ["src/sources/written/metrics.rs", "src/sources/kubernetes/control/writer.rs"] {
        let source: String = read(file).split_whitespace().collect();
        let calls = ["tally(\"", ".register(\""].iter().flat_map(|call| source.split(call).skip(1));
        let names = calls.map(|rest| format!("zonelet_{}", rest.split('"').next().unwrap()));
        let unseen: Vec<_> = names.filter(|name| !real.contains(name)).collect();
        real.extend(unseen.into_iter().map(|name| name + "_total"));
    }
    assert_eq!(
        tabled(1).into_iter().filter(|word| word.starts_with("zonelet_")).collect::<BTreeSet<_>>(),
        real
    );
}

#[test]
fn links_lead_to_files_and_headings() {
    let anchor = |heading: &str| {
        let kept = heading
            .trim_start_matches(['#', ' '])
            .chars()
            .filter(|c| c.is_alphanumeric() || " -".contains(*c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    for (page, text) in pages() {
        for link in text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next())
            .filter(|link| !link.contains("://"))
        {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{}: {link}", page.display());
            let has_heading = || {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            assert!(heading.is_empty() || has_heading(), "{}: {link}", page.display());
        }
    }
}
