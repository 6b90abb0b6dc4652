//! Keeps the map in `docs/architecture.md` true: imports run one way, and the core stays pure.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// A path below `crate`.
type Module = Vec<String>;

/// The code of each module, without comments and tests.
fn modules(folder: &Path, parent: &[String], found: &mut BTreeMap<Module, String>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let stem = path.file_stem().unwrap().to_str().unwrap();
        let own = (!["mod", "lib", "main"].contains(&stem)).then(|| stem.to_owned());
        let module: Module = parent.iter().cloned().chain(own).collect();
        if path.is_dir() {
            modules(&path, &module, found);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            let lines = text.lines().take_while(|line| *line != "#[cfg(test)]");
            let code = lines.filter(|line| !line.trim_start().starts_with("//"));
            found.insert(module, Vec::from_iter(code).join("\n"));
        }
    }
}

fn sources() -> BTreeMap<Module, String> {
    let mut found = BTreeMap::new();
    modules(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[], &mut found);
    found
}

/// Each path into this crate that a module's code names, made absolute.
fn paths(module: &Module, code: &str) -> Vec<Module> {
    let is_in_path = |c: char| c.is_alphanumeric() || c == '_' || c == ':';
    let mut found = Vec::new();
    for word in code.split(|c| !is_in_path(c)) {
        let mut path = match word.split_once("::") {
            Some(("crate", _)) if module.first().is_some_and(|top| top == "bin") => {
                module[..2].into()
            }
            Some(("crate", _)) => Vec::new(),
            Some(("self" | "super", _)) => module.clone(),
            _ => continue,
        };
        for segment in word.split("::").filter(|it| !["crate", "self", ""].contains(it)) {
            if segment == "super" { _ = path.pop() } else { path.push(segment.into()) }
        }
        let rest = &code[word.as_ptr().addr() - code.as_ptr().addr() + word.len()..];
        let group = rest.strip_prefix('{').filter(|_| word.ends_with("::"));
        for item in group.map_or("", |group| group.split('}').next().unwrap()).split(',') {
            found.push(
                [&path[..], &Vec::from_iter(item.split_whitespace().take(1).map(Into::into))]
                    .concat(),
            );
        }
    }
    found
}

/// The module that defines what a path names.
fn home(path: &[String], sources: &BTreeMap<Module, String>) -> Module {
    let depth = (0..=path.len()).rfind(|&depth| sources.contains_key(&path[..depth])).unwrap();
    let module = path[..depth].to_vec();
    let is_source = |other: &Module| other.len() > depth + 1 && other.last() == path.get(depth);
    let handed_on = paths(&module, &sources[&module]).into_iter().find(is_source);
    handed_on.filter(|other| other.starts_with(&module)).map_or(module, |it| home(&it, sources))
}

#[test]
fn no_two_modules_need_each_other() {
    let sources = sources();
    // An import counts for the two modules, side by side, that hold its ends.
    let mut needs = BTreeSet::new();
    for (module, code) in &sources {
        for target in paths(module, code).iter().map(|path| home(path, &sources)) {
            if let Some(fork) = module.iter().zip(&target).position(|(a, b)| a != b) {
                needs.insert((module[..=fork].join("::"), target[..=fork].join("::")));
            }
        }
    }
    assert!(needs.contains(&("authority::store::lookup".into(), "authority::store::zone".into())));
    // What is left when the ends of all chains are taken off, again and again, are the circles.
    loop {
        let before = needs.clone();
        needs.retain(|(from, to)| {
            before.iter().any(|need| need.0 == *to) && before.iter().any(|need| need.1 == *from)
        });
        if needs == before {
            break;
        }
    }
    assert!(needs.is_empty(), "these imports form circles: {needs:?}");
}

#[test]
fn imports_point_one_way_and_only_the_command_line_knows_clap() {
    let order = [
        "invalid",
        "error",
        "setting",
        "clock",
        "backoff",
        "tasks",
        "text",
        "dns",
        "authority",
        "zonefile",
        "net",
        "forward",
        "feed",
        "cluster",
        "storage",
        "access",
        "sources",
        "transfer",
        "powerdns",
        "server",
        "support",
        "fuzzed",
    ];
    let place =
        |module: &Module| order.iter().position(|top| Some(*top) == module.first().map(|it| &**it));
    for (module, code) in sources().iter().filter(|(it, _)| !it.is_empty() && it[0] != "bin") {
        assert!(place(module).is_some(), "{module:?} has no place in the order");
        for path in paths(module, code) {
            assert!(place(&path) <= place(module), "{module:?} uses {path:?}");
        }
        assert!(!code.contains("clap::"), "{module:?} uses clap");
        let may_spawn = *module == ["server", "running"];
        assert!(may_spawn || !code.contains("tokio::spawn"), "{module:?} has a task of no owner");
    }
}

#[test]
fn the_forwarders_policy_does_no_io_and_reads_no_clock() {
    let policy = sources()
        .into_iter()
        .filter(|(it, _)| it.starts_with(&["forward".into(), "policy".into()]));
    let code: String =
        policy.filter(|(it, _)| it.last().unwrap() != "tests").map(|(_, code)| code).collect();
    assert!(code.contains("struct Plan"));
    for word in ["tokio::", "tracing::", "std::net", "::now()", ".elapsed()"] {
        assert!(!code.contains(word), "the policy uses {word}");
    }
}

#[test]
fn the_core_knows_no_edge_and_does_no_io() {
    let core = ["invalid", "setting", "dns", "authority"];
    let is_core = |path: &Module| path.first().is_none_or(|top| core.contains(&top.as_str()));
    for (module, code) in sources().iter().filter(|(it, _)| !it.is_empty() && is_core(it)) {
        for path in paths(module, code) {
            assert!(is_core(&path), "{module:?} uses {path:?}");
        }
        for edge in ["tokio", "kube", "axum", "tracing", "std::fs", "UdpSocket", "TcpStream"] {
            assert!(!code.contains(&format!("{edge}::")), "{module:?} uses {edge}");
        }
        for clock in ["::now()", ".elapsed()"] {
            assert!(!code.contains(clock), "{module:?} reads a clock");
        }
    }
}

#[test]
fn only_the_commands_spell_a_flag() {
    // The importer's messages are those of its command.
    let is_command =
        |it: &Module| it.first().is_some_and(|top| top == "bin") || it.contains(&"import".into());
    for (module, code) in sources().iter().filter(|(it, _)| !is_command(it)) {
        let is_flag = |word: &&str| {
            word.strip_prefix("--").is_some_and(|it| it.starts_with(char::is_alphabetic))
        };
        let flag = code.split([' ', '"']).find(is_flag);
        assert_eq!(flag, None, "{module:?} must name a Setting instead");
    }
}

#[test]
fn sources_reach_the_server_only_through_their_feed() {
    let fed = ["cluster", "storage", "access", "sources", "transfer"];
    let is_fed = |it: &Module| it.first().is_some_and(|top| fed.contains(&top.as_str()));
    let sources = Vec::from_iter(sources().into_iter().filter(|(module, _)| is_fed(module)));
    assert!(sources.iter().any(|(_, code)| code.contains("impl Source for ZoneFiles")));
    for (module, code) in sources {
        let mut words = code.split(|c: char| !c.is_alphanumeric());
        assert_eq!(words.find(|word| ["Context", "Store"].contains(word)), None, "in {module:?}");
    }
}

#[test]
fn no_error_is_a_bare_string() {
    for (module, code) in sources() {
        let is_bare = |line: &&str| line.contains("Result<") && line.contains(", String>");
        let line = code.lines().filter(is_bare).find(|line| !line.contains("Map<"));
        assert_eq!(line, None, "in {module:?}");
    }
}
