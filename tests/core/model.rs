//! RFC 1034 section 4.3.2 done the slow and obvious way, on strings, to compare the lookup with.

use std::collections::BTreeSet;

/// Name, type and value, with absolute names.
pub type Record = (String, &'static str, String);

#[derive(Debug, PartialEq)]
pub struct Reply {
    pub code: String,
    pub authoritative: bool,
    pub answers: BTreeSet<Record>,
    /// The name and type of each set.
    pub authorities: BTreeSet<(String, &'static str)>,
}

fn is_within(name: &str, ancestor: &str) -> bool {
    name == ancestor || name.ends_with(&format!(".{ancestor}"))
}

pub fn resolve(zone: &[Record], apex: &str, question: &str, rtype: &'static str) -> Reply {
    let values = |name: &str, rtype: &str| -> Vec<String> {
        zone.iter().filter(|r| r.0 == name && r.1 == rtype).map(|r| r.2.clone()).collect()
    };
    let exists = |name: &str| name == apex || zone.iter().any(|record| is_within(&record.0, name));
    let mut reply = Reply {
        code: "NOERROR".into(),
        authoritative: true,
        answers: [].into(),
        authorities: [].into(),
    };
    let mut visited = Vec::new();
    let mut name = question.to_owned();

    'chain: while is_within(&name, apex) && !visited.contains(&name) {
        visited.push(name.clone());
        let labels: Vec<_> = name.split('.').collect();
        let lineage = (0..labels.len()).rev().map(|start| labels[start..].join("."));
        let path: Vec<_> = lineage.filter(|step| is_within(step, apex)).collect();
        for step in &path {
            if step != apex && !values(step, "NS").is_empty() {
                reply.authoritative = !reply.answers.is_empty();
                reply.authorities.insert((step.clone(), "NS"));
                return reply;
            }
            if let (true, [target]) = (*step != name, &values(step, "DNAME")[..]) {
                let next = format!("{}{target}", name.strip_suffix(step).unwrap());
                reply.answers.extend([
                    (step.clone(), "DNAME", target.clone()),
                    (name, "CNAME", next.clone()),
                ]);
                if rtype == "CNAME" || is_within(target, step) {
                    return reply;
                }
                name = next;
                continue 'chain;
            }
        }
        let closest = path.iter().rfind(|step| exists(step)).unwrap();
        let source = if *closest == name { name.clone() } else { format!("*.{closest}") };
        let (found, alias) = (values(&source, rtype), values(&source, "CNAME"));
        if let ([], [target]) = (&found[..], &alias[..]) {
            reply.answers.insert((name, "CNAME", target.clone()));
            name = target.clone();
            continue;
        }
        if !exists(&source) {
            reply.code = "NXDOMAIN".into();
        }
        if found.is_empty() {
            reply.authorities.insert((apex.into(), "SOA"));
        }
        reply.answers.extend(found.into_iter().map(|value| (name.clone(), rtype, value)));
        break;
    }
    reply
}
