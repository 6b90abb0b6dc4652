//! The Debian package and the host's half of `install`, on a stock Debian and across a reboot.
//!
//! A boot is slow, so all scenarios run in one machine, and each test reads its own part of the output.

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use crate::support::*;

/// What each scenario's script can call.
const FUNCTIONS: &str = r#"
as_dev() { runuser -u dev -- env -C /home/dev XDG_RUNTIME_DIR=/run/user/1000 "$@"; }
soon() { for _ in $(seq 300); do "$@" >/dev/null 2>&1 && return; sleep 0.2; done; "$@"; }
is() { [ "$(getent ahostsv4 "$1." | cut -d' ' -f1 | sort -u)" = "$2" ]; }
"#;

/// Each scenario's name, and its scripts for the first and the second boot.
const SCENARIOS: [(&str, [&str; 2]); 5] = [
    (
        "package",
        [
            r#"dpkg --install zonelet.deb
            [ "$(systemctl is-active zonelet)" = inactive ]
            sed -i 's/^listen = .*/listen = ["127.0.0.2:53"]\nhttp = "127.0.0.2:80"/' /etc/zonelet/zonelet.toml
            echo ZONELET_API_KEY=key >/etc/zonelet/environment
            systemctl enable --now zonelet
            soon env ZONELET_API_KEY=key zonelet set kept.lab.test 192.0.2.5 --http 127.0.0.2:80"#,
            "zonelet wait kept.lab.test --value 192.0.2.5 --server 127.0.0.2",
        ],
    ),
    (
        "doctor",
        [
            "zonelet doctor --http 127.0.0.2:80 --snippet systemd-resolved | sh -e
            udevadm settle
            soon is kept.lab.test 192.0.2.5
            ip link delete zonelet",
            "",
        ],
    ),
    (
        "install",
        [
            "echo y | as_dev zonelet install --only host --zone lab.test
            as_dev zonelet set db.lab.test 192.0.2.7
            is db.lab.test 192.0.2.7
            is app.10.0.0.1.nip.io 10.0.0.1
            systemctl restart NetworkManager
            soon is 10.0.0.2.nip.io 10.0.0.2",
            r#"soon is db.lab.test 192.0.2.7
            as_dev zonelet uninstall --only host --yes
            is db.lab.test ""
            [ -z "$(ip -br link | grep zonelet)" ]"#,
        ],
    ),
    (
        "ipv4",
        [
            "",
            r#"[ ! -e /proc/net/if_inet6 ]
            zonelet serve --listen 0.0.0.0:54 --listen '[::]:54' --listen '[::]:55' --http '[::]:81' &
            trap "kill $!" EXIT
            for port in 54 55; do zonelet wait 10.0.0.1.nip.io --server 192.0.2.2:$port; done
            zonelet explain 10.0.0.1.nip.io --http 127.0.0.1:81"#,
        ],
    ),
    (
        "plain",
        [
            "",
            r#"systemctl mask --now systemd-resolved
            rm /etc/resolv.conf
            printf '[main]\ndns=default\nrc-manager=file\n' >/etc/NetworkManager/conf.d/dns.conf
            systemctl restart NetworkManager
            nmcli connection add con-name wifi type dummy ifname wifi ip4 198.51.100.2/24 ipv4.dns 198.51.100.2
            soon grep 198.51.100.2 /etc/resolv.conf
            dnsmasq -C /dev/null -R --bind-interfaces -a 198.51.100.2 -A /example.com/192.0.2.1
            dnsmasq -C /dev/null -R --bind-interfaces -a 192.0.2.2 -A /example.com/192.0.2.2 -x /run/other.pid
            as_dev zonelet install --only host --yes
            is 10.0.0.1.nip.io 10.0.0.1
            is example.com 192.0.2.1
            nmcli device modify wifi ipv4.dns 192.0.2.2
            soon grep 192.0.2.2 /etc/resolv.conf
            soon is 10.0.0.2.nip.io 10.0.0.2
            soon is example.com 192.0.2.2
            as_dev zonelet uninstall --yes
            [ "$(grep -v '^#' /etc/resolv.conf)" = "nameserver 192.0.2.2" ]"#,
        ],
    ),
];

static OUTPUT: LazyLock<String> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: String| fs::write(folder.path().join(name), text).unwrap();
    fs::copy(given("ZONELET_TEST_DEB"), folder.path().join("zonelet.deb")).unwrap();
    for boot in [0, 1] {
        let mut all = String::new();
        for (name, scripts) in SCENARIOS {
            write(&format!("{name}.{boot}"), format!("{FUNCTIONS}set -ex\n{}\n", scripts[boot]));
            all += &format!("sh {name}.{boot} && echo '{name} passed boot {boot}' || :\n");
        }
        write(&format!("boot.{boot}"), all);
    }
    write("boot.1.kernel", "ipv6.disable=1".into());
    let mut laptop = Command::new(repository("scripts/stock-laptop"));
    let ran = run(laptop.arg(folder.path()).args(["boot.0", "boot.1"]));
    println!("{}", ran.stdout);
    ran.stdout + &ran.stderr
});

#[track_caller]
fn assert_passed(scenario: &str) {
    for boot in [0, 1] {
        assert_contains(&OUTPUT, &format!("\n{scenario} passed boot {boot}\n"));
    }
}

#[test]
#[ignore = "needs qemu"]
fn the_packages_service_keeps_its_records() {
    assert_passed("package");
}

#[test]
#[ignore = "needs qemu"]
fn the_doctors_commands_route_the_zones() {
    assert_passed("doctor");
}

#[test]
#[ignore = "needs qemu"]
fn an_ordinary_user_installs_and_uninstalls() {
    assert_passed("install");
}

#[test]
#[ignore = "needs qemu"]
fn zonelet_stays_first_in_the_resolv_conf_of_network_manager() {
    assert_passed("plain");
}

#[test]
#[ignore = "needs qemu"]
fn every_address_is_ipv4s_on_a_kernel_without_ipv6() {
    assert_passed("ipv4");
}
