//! Runs the worked examples of `docs/answers.md`.

use std::process::Command;

use super::Files;
use super::tools::ingress;
use crate::support::*;

#[test]
fn each_answer_rule_has_an_example_that_holds() {
    let page = std::fs::read_to_string(repository("docs/answers.md")).unwrap();
    for section in page.split("\n## ") {
        let examples = section.split("```example\n").skip(1);
        let examples = Vec::from_iter(examples.map(|rest| rest.split("```").next().unwrap()));
        assert!(!examples.is_empty(), "no example in: {section}");
        examples.into_iter().for_each(check);
    }
}

fn check(example: &str) {
    let (files, mut command) = (Files::new(), Zonelet::command());
    let (mut zone, mut manifests, mut queries) = (String::new(), String::new(), Vec::new());
    for line in example.lines() {
        let words = Vec::from_iter(line.split_whitespace());
        let object = || words[1].split_once('/').unwrap();
        match words[..] {
            ["file", name, ref rest @ ..] => zone += &format!("{name}. {}\n", rest.join(" ")),
            ["Ingress", _, host, ref address @ ..] => {
                manifests += &ingress(object().0, object().1, host, &address.concat());
            }
            ["target", _, host, address] => {
                let annotated = format!(
                    "{{annotations: {{external-dns.kubernetes.io/target: '{address}'}}, namespace"
                );
                manifests +=
                    &ingress(object().0, object().1, host, "").replace("{namespace", &annotated);
            }
            ["DNSRecord", _, host, rtype, value] => {
                manifests += &record(object(), host, rtype, value)
            }
            ["flags", ref flags @ ..] => _ = command.args(flags),
            ["cluster", "cannot", "be", "reached"] => watch_nothing(&mut command, &files),
            ["query", name, rtype, "->", ref answer @ ..] => {
                queries.push((name, rtype, answer.join(" ")))
            }
            _ => panic!("this is no line of an example: {line}"),
        }
    }
    match zone.is_empty() {
        true => command.args(["--zone", "lab.test"]),
        false => command.args(["--zone-file", &files.zone("lab.test", &zone)]),
    };
    let server = Zonelet::spawn(command.args(["--manifests", &files.write("all.yaml", manifests)]));
    assert!(!queries.is_empty(), "{example}");
    for (name, rtype, answer) in queries {
        assert_eq!(server.short(name, rtype), answer, "{name} {rtype} in:\n{example}");
    }
}

fn record((namespace, name): (&str, &str), host: &str, rtype: &str, value: &str) -> String {
    format!(
        "---\napiVersion: extensions.gardener.cloud/v1alpha1\nkind: DNSRecord\n\
         metadata: {{namespace: {namespace}, name: {name}}}\n\
         spec: {{type: zonelet, name: '{host}', recordType: {rtype}, values: ['{value}']}}\n"
    )
}

fn watch_nothing(command: &mut Command, files: &Files) {
    let kubeconfig = format!(
        "clusters: [{{name: a, cluster: {{server: 'http://127.0.0.1:{}'}}}}]\n\
         contexts: [{{name: a, context: {{cluster: a}}}}]\ncurrent-context: a\n",
        free_port()
    );
    command.arg("--kubernetes").env("KUBECONFIG", files.write("kubeconfig", kubeconfig));
}
