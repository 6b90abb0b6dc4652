//! The host's half of `install`.

use super::lab::Lab;
use super::lab::Place::Laptop;
use crate::support::*;

const INSTALL: &str = "zonelet install --only host --yes";
/// Defines `add_zone NAME [PORT]`, which makes a zone as any holder of the API key can.
const ADD_ZONE: &str = r#"add_zone() {
    curl -fsS -H "X-API-Key: $(cat .config/zonelet/api-key)" 127.0.0.1:${2:-8053}/api/v1/servers/localhost/zones \
        -d "{\"name\": \"$1.\", \"kind\": \"Native\"}" >/dev/null
}"#;

#[test]
#[ignore = "needs kubelets"]
fn the_host_outlasts_its_troubles() {
    let lab = &Lab::start(1);
    lab.use_resolved();
    lab.install("");
    lab.sh("zonelet set new.lab.test 192.0.2.8");
    for (number, trouble) in [
        "sudo resolvectl revert zonelet",
        "sudo ip link delete zonelet",
        "sudo systemctl restart systemd-resolved",
        "sudo ip route add unreachable 172.18.0.2; systemctl --user restart zonelet",
    ]
    .into_iter()
    .enumerate()
    {
        lab.sh(trouble);
        lab.resolves(Laptop, &format!("10.0.0.{number}.nip.io"), &format!("10.0.0.{number}"));
    }
    lab.sh("sudo ip route delete unreachable 172.18.0.2");
    lab.resolves(Laptop, "new.lab.test", "192.0.2.8");
}

#[test]
#[ignore = "needs a laptop in namespaces"]
fn a_host_without_a_cluster() {
    let lab = &Lab::start(0);
    lab.use_dnsmasq();
    lab.sh("KUBECONFIG=/dev/null zonelet install --only host --zone test --yes");
    lab.resolves(Laptop, "app.10.0.0.1.nip.io", "10.0.0.1");
    lab.sh("zonelet set db.test 192.0.2.7");
    lab.resolves(Laptop, "db.test", "192.0.2.7");
    // A server that stays away must not hide the public nip.io.
    lab.sh("systemctl --user stop zonelet");
    lab.wait_for(Laptop, "ls /etc/dnsmasq.d | wc -l", "0");
    lab.sh("KUBECONFIG=/dev/null zonelet uninstall --only host --yes");
    assert_eq!(lab.sh("ls -d .config /etc/systemd/system/zonelet* 2>/dev/null || :"), "");
}

#[test]
#[ignore = "needs a laptop in namespaces"]
fn root_gets_services_of_the_system() {
    let lab = &Lab::start(0);
    lab.use_dnsmasq();
    let (before, zonelet) = (lab.state(), "sudo env HOME=/var/lib/root /usr/local/bin/zonelet");
    lab.sh(&format!("{zonelet} install --only host; {zonelet} set db.nip.io 192.0.2.7"));
    lab.resolves(Laptop, "db.nip.io", "192.0.2.7");
    lab.sh(&format!("{zonelet} uninstall --only host"));
    assert_eq!(lab.state(), before);
}

#[test]
#[ignore = "needs a laptop in namespaces"]
fn no_sudo_runs_without_a_yes() {
    let lab = &Lab::start(0);
    let before = lab.state();
    for answer in ["true", "echo n"] {
        let ran = lab.try_in(Laptop, &format!("{answer} | zonelet install --only host"));
        assert_eq!(ran.code, Some(1));
        assert_contains(&ran.stdout, "sudo tee /etc/systemd/system/zonelet-route.service");
        assert_contains(&ran.stderr, "with sudo? [y/N]");
        assert_eq!(lab.state(), before);
    }
    lab.sh("echo 'root ALL=(ALL) ALL' | sudo tee /etc/sudoers");
    let ran = lab.try_in(Laptop, INSTALL);
    assert_contains(&ran.stderr, "its resolver needs root");
    assert_contains(&ran.stdout, "nothing was changed");
}

#[test]
#[ignore = "needs a laptop in namespaces"]
fn a_real_domain_is_routed_only_once_its_user_has_named_it() {
    let lab = &Lab::start(0);
    lab.use_resolved();
    lab.sh(&format!("{INSTALL} --zone a.test; {INSTALL} --zone b.example"));
    lab.sh(&format!("{ADD_ZONE}; add_zone example.com; add_zone com; add_zone later.test"));
    for name in ["x.a.test", "x.b.example", "x.example.com", "x.later.test"] {
        lab.sh(&format!("zonelet set {name} 192.0.2.7"));
    }
    for name in ["x.a.test", "x.b.example", "x.later.test"] {
        lab.resolves(Laptop, name, "192.0.2.7");
    }
    lab.resolves(Laptop, "x.example.com", "172.18.0.1");
    let status = lab.sh("zonelet status");
    assert_contains(&status, "  example.com  -         -         left-out\n");
    let admit = status.lines().find(|line| line.ends_with("--zone example.com")).unwrap();
    lab.sh(&format!("{admit} --yes"));
    lab.resolves(Laptop, "x.example.com", "192.0.2.7");

    lab.sh("zonelet uninstall --only host --zone example.com --zone a.test --yes");
    lab.resolves(Laptop, "x.example.com", "172.18.0.1");
    lab.resolves(Laptop, "x.a.test", "");
    lab.resolves(Laptop, "x.b.example", "192.0.2.7");
}

#[test]
#[ignore = "needs a laptop in namespaces"]
fn a_plain_resolv_conf_works_without_systemd() {
    let lab = &Lab::start(0);
    lab.sh("sudo mv /run/systemd/system /run/systemd/away");
    let before = lab.state();
    assert_contains(&lab.sh(&format!("{INSTALL} --zone lab.test")), "no systemd");
    lab.sh("zonelet set db.lab.test 192.0.2.7; zonelet set out.lab.test CNAME example.com");
    let all_resolve = || {
        lab.resolves(Laptop, "db.lab.test", "192.0.2.7");
        lab.resolves(Laptop, "out.lab.test", "172.18.0.1");
        lab.resolves(Laptop, "example.com", "172.18.0.1");
    };
    all_resolve();
    assert_contains(&lab.sh(INSTALL), "nothing was changed");

    lab.begin("DHCP writes the file anew");
    lab.sh("echo nameserver 172.18.0.1 | sudo tee /etc/new; sudo mv /etc/new /etc/resolv.conf");
    all_resolve();

    lab.begin("the router is killed");
    lab.sh("sudo pkill -KILL -f '^(sh /var/run/|/usr/local/sbin/)zonelet-route'");
    assert_contains(&lab.sh("cat /etc/resolv.conf"), "127.0.0.153");
    assert_contains(&lab.sh("timeout 3 getent hosts example.com."), "172.18.0.1");
    lab.sh("zonelet uninstall --yes; rm -r .local");
    assert_eq!(lab.state(), before);
    assert_eq!(lab.sh("pgrep -c zonelet || :"), "0\n");
}

#[test]
#[ignore = "needs a laptop in namespaces"]
fn a_host_that_cannot_work_is_left_as_it_was() {
    let lab = &Lab::start(0);
    let fails = |cause| {
        let before = lab.state();
        let ran = lab.try_in(Laptop, &format!("{INSTALL} || {{ rm -rf .local; exit 1; }}"));
        assert_eq!(ran.code, Some(1));
        assert_contains(&ran.stderr, cause);
        assert_eq!(lab.state(), before);
    };
    lab.sh("sudo mount --bind -o ro /etc/resolv.conf /etc/resolv.conf");
    fails("mounted read-only");
    // Only the proof shows this one.
    lab.sh("sudo umount /etc/resolv.conf; echo hosts: files | sudo tee /etc/nsswitch.conf");
    fails("ns.nip.io is not found");
}
