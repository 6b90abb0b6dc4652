//! Follows the guide "Replacing dnsmasq" on a stock Debian: offline, on a network, and on a VPN.

use std::fs;
use std::process::Command;

use crate::support::*;

/// dnsmasq plays each network's server. The VPN's alone knows `corp`.
const FUNCTIONS: &str = r#"set -ex
soon() { for _ in $(seq 300); do "$@" >/dev/null 2>&1 && return; sleep 0.2; done; "$@"; }
is() { [ "$(getent ahostsv4 "$1." | cut -d' ' -f1 | sort -u)" = "$2" ]; }
join() {
  nmcli connection add con-name "$1" ifname "$1" save no ipv4.method manual ipv6.method disabled \
    ipv4.addresses "$2/24" ipv4.dns "$2" type $3
  soon sh -c "ip address show dev $1 | grep $2"
  dnsmasq --conf-file=/dev/null --no-resolv --no-hosts --bind-dynamic --listen-address="$2" \
    --local-ttl=3600 --pid-file= $4
}
"#;

const AFTER_A_REBOOT: &str = r#"
soon is app.test 127.0.0.1
is www.example ""
zonelet doctor | grep 'system has no server'

join wifi 198.51.100.1 dummy '--address=/example/192.0.2.1 --address=/corp/192.0.2.66'
soon is www.example 192.0.2.1
is git.corp 192.0.2.66

join vpn 10.8.0.1 "wireguard wireguard.private-key $(head -c32 /dev/urandom | base64)" --address=/corp/10.8.0.7
soon is git.corp 10.8.0.7
is www.example 192.0.2.1
is wiki.corp 10.8.0.7
zonelet explain git.corp | grep '10.8.0.1:53 works'
systemctl reload zonelet
soon sh -c 'zonelet explain wiki.corp | grep "the cache has no answer"'

nmcli connection delete vpn
soon is git.corp 192.0.2.66
"#;

#[test]
#[ignore = "needs qemu"]
fn the_guide_works_offline_on_a_network_and_on_a_vpn() {
    let guide = fs::read_to_string(repository("docs/dnsmasq.md")).unwrap();
    let blocks = guide.split("```").skip(1).step_by(2).map(|it| it.split_once('\n').unwrap().1);
    let [config, switch, go_back] = Vec::from_iter(blocks).try_into().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: String| fs::write(folder.path().join(name), text).unwrap();
    fs::copy(given("ZONELET_TEST_DEB"), folder.path().join("zonelet.deb")).unwrap();
    write("zonelet.toml", config.into());
    // Debian's installer would have written the hosts file.
    let install = "echo 127.0.0.1 localhost >/etc/hosts; dpkg --install zonelet.deb; cp zonelet.toml /etc/zonelet";
    write("first", format!("{FUNCTIONS}{install}\n{switch}soon is app.test 127.0.0.1\n"));
    let is_back =
        "grep 127.0.0.53 /etc/resolv.conf; soon sh -c 'resolvectl dns | grep 198.51.100.1'";
    let end = "echo the guide is followed";
    write("second", format!("{FUNCTIONS}{AFTER_A_REBOOT}{go_back}{is_back}\n{end}\n"));
    let mut laptop = Command::new(repository("scripts/stock-laptop"));
    let output = succeed(laptop.arg(folder.path()).args(["first", "second"]));
    assert_contains(&output, "\nthe guide is followed");
}
