use super::*;

const SERVER: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(10, 2, 0, 7));

/// kubeadm's Corefile, with more inside its block and after it.
fn kubeadm(inside: &str, after: &str) -> Data {
    let text = format!(
        ".:53 {{\n  kubernetes cluster.local in-addr.arpa {{\n    fallthrough in-addr.arpa\n  }}\n  \
         {inside}\n  forward . /etc/resolv.conf\n}}{after}"
    );
    Data::from([(MAIN_KEY.into(), text), ("NodeHosts".into(), "nip.io {".into())])
}

fn names(text: &str) -> Vec<Name> {
    text.split_whitespace().map(|name| name.parse().unwrap()).collect()
}

/// The first line of zonelet's block.
fn keys(text: &str) -> &str {
    own_text(text).lines().nth(2).unwrap_or_default()
}

#[test]
fn a_zone_is_sent_only_where_that_hides_nothing_and_all_is_restored() {
    let stub = |key| format!("\n{key} {{\n  forward . ::1\n}}\n");
    // Each row ends with part of the reason for leaving the zone out, if it is.
    for (zone, inside, after, why) in [
        ("lab.test", "", "".into(), ""),
        ("lab.test", "# lab.test", "\r\n# lab.test {\r\n".into(), ""),
        ("lab.test", "", stub("lab.test:5300 tls://lab.test"), ""),
        ("lab.test", "", stub("test"), ""),
        ("lab.test", "", stub("corp.lab.test"), ""),
        ("lab.test", "rewrite name a.mylab.test b.example", "".into(), ""),
        ("lab.test", "hosts {\n 10.0.0.7 a.lab.test\n fallthrough\n }", "".into(), ""),
        ("10.in-addr.arpa", "", "".into(), ""),
        ("lab.test", "", stub("dns://LAB.test.:53"), "another block"),
        ("lab.test", "", stub("corp,\n  \"lab.test\"\n"), "another block"),
        ("lab.test", "", stub("lab.test:{$PORT}"), "another block"),
        ("21.10.in-addr.arpa", "", stub("10.20.0.0/15"), "another block"),
        ("8.b.d.0.1.0.0.2.ip6.arpa", "", stub("2001:db8::/32:53"), "another block"),
        ("local", "", "".into(), "Services"),
        ("svc.cluster.local", "", "".into(), "Services"),
        ("lab.test", "", "\ntest {\n file db\n}".into(), "what file has"),
        ("lab.test", "forward a.lab.test ::1", "".into(), "forward of a.lab.test"),
        ("lab.test", "hosts f lab.test", "".into(), "lab.test in the Corefile's hosts"),
        ("lab.test", r"rewrite name regex (.*)\.lab\.test {1}", "".into(), "rewrite"),
        ("lab.test", "rewrite name suffix .test. .svc.", "".into(), "rewrite"),
        ("lab.test", "template IN A {\n match \"a #|b[.]Lab[.]test\"\n }", "".into(), "template"),
        ("lab.test", "k8s_external {$ZONE}", "".into(), "{$ZONE}"),
        ("lab.test", "", "\n(s) {\n file f test\n}\ntest {\n import s\n}".into(), "what file has"),
        ("lab.test", "", stub("{$ZONE}"), "which zone"),
        ("lab.test", "", stub(".:5353"), "several blocks"),
        ("lab.test", "", "\nimport more/*".into(), "imports more/*"),
        ("lab.test", "import more", "".into(), "imports more"),
        ("lab.test", "", "\nimport custom/*.server".into(), "may not read"),
        ("lab.test", "", "\ncorp\nwhoami\n".into(), "no braces"),
        ("lab.test", "", "\ncorp {\n".into(), "not closed"),
        ("lab.test", "log \"", "".into(), "quote"),
    ] {
        let (own, zones) = (kubeadm(inside, &after), names(zone));
        let (data, left_out) = with_zonelet(&own, None, &zones, SERVER);
        let row = format!("{zone} {inside} {after}: {left_out:?}");
        if why.is_empty() {
            assert_eq!(keys(&data[MAIN_KEY]), format!("{zone}:53 {{"), "{row}");
            assert!(left_out.is_empty() && forwards(&data[MAIN_KEY], &zones[0], SERVER), "{row}");
        } else {
            assert_eq!(data, own, "{row}");
            assert!(left_out.iter().any(|(it, all)| it.contains(why) && *all == zones), "{row}");
        }
        assert_eq!(with_zonelet(&data, None, &zones, SERVER).0, data, "{row}");
        assert_eq!(without_zonelet(&data), own, "{row}");
    }
}

#[test]
fn a_bom_and_crlf_change_nothing() {
    let clean = kubeadm("hosts {\n fallthrough\n }", "\n");
    let text = format!("\u{feff}{}", clean[MAIN_KEY].replace('\n', "\r\n"));
    let [clean, odd] = [clean, Data::from([(MAIN_KEY.into(), text)])]
        .map(|data| with_zonelet(&data, None, &names("nip.io a.nip.io ."), SERVER).0);
    assert_eq!(own_zones(&clean[MAIN_KEY]), names("nip.io"));
    assert_eq!(own_text(&odd[MAIN_KEY]), own_text(&clean[MAIN_KEY]));
}

#[test]
fn a_forward_counts_in_any_block_that_holds_the_zone() {
    for (text, counts) in [
        ("lab.test:8053 {\n forward . 10.2.0.7:53\n}", true),
        (".:53 {\n forward test 10.0.0.1 dns://10.2.0.7\n}", true),
        (".:53 {\n forward nip.io 10.2.0.7\n}", false),
        ("lab.test {\n forward . 10.2.0.70 # 10.2.0.7\n}", false),
    ] {
        assert_eq!(forwards(text, &names("lab.test")[0], SERVER), counts, "{text}");
    }
    let pasted = kubeadm("", "\nlab.test {\n forward . 10.2.0.7\n}");
    assert_eq!(with_zonelet(&pasted, None, &names("lab.test"), SERVER), (pasted, LeftOut::new()));
}

#[test]
fn later_edits_stay() {
    let own = kubeadm("", "");
    let mut data = with_zonelet(&own, None, &names("nip.io"), SERVER).0;
    data.get_mut(MAIN_KEY).unwrap().push_str("corp {\n}\n");
    assert_eq!(without_zonelet(&data), kubeadm("", "\ncorp {\n}\n"));

    data.insert(MAIN_KEY.into(), data[MAIN_KEY].replace(END, ""));
    assert_eq!(with_zonelet(&data, None, &names("nip.io"), SERVER).0, data);
}

#[test]
fn a_block_that_was_set_aside_comes_back_only_at_the_end() {
    let old = kubeadm("", "\n#zonelet# nip.io {\n#zonelet# }\n");
    let data = with_zonelet(&old, None, &names("nip.io"), SERVER).0;
    assert_eq!(keys(&data[MAIN_KEY]), "nip.io:53 {");
    assert_eq!(without_zonelet(&data), kubeadm("", "\nnip.io {\n}\n"));
}

#[test]
fn an_imported_block_has_the_port_of_the_corefile_and_none_of_its_zones() {
    let corefile =
        ".:8053 {\n import custom/*.override\n}\nnip.io:8053 {\n}\nimport custom/*.server";
    let main = Data::from([(MAIN_KEY.into(), corefile.into())]);
    let own = Data::from([("a.override".into(), "rewrite name a.corp b".into())]);
    let (data, left_out) = with_zonelet(&own, Some(&main), &names("lab.test nip.io corp"), SERVER);
    assert_eq!(keys(&data[CUSTOM_KEY]), "lab.test:8053 {");
    assert_eq!(Vec::from_iter(left_out.into_values().flatten()), names("nip.io corp"));
    assert_eq!(without_zonelet(&data), own);

    let (data, left_out) = with_zonelet(&own, Some(&kubeadm("", "")), &names("lab.test"), SERVER);
    assert_eq!(data, own);
    assert!(left_out.keys().any(|why| why.contains("does not import")));
}
