//! The host's half of `install`.

use super::lab::Lab;
use super::lab::Place::Laptop;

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
#[ignore = "needs kubelets"]
fn a_host_without_a_cluster() {
    let lab = &Lab::start(0);
    lab.use_dnsmasq();
    lab.sh("KUBECONFIG=/dev/null zonelet install --only host --zone test");
    lab.resolves(Laptop, "app.10.0.0.1.nip.io", "10.0.0.1");
    lab.sh("zonelet set db.test 192.0.2.7");
    lab.resolves(Laptop, "db.test", "192.0.2.7");
    // A server that stays away must not hide the public nip.io.
    lab.sh("systemctl --user stop zonelet");
    lab.wait_for(Laptop, "ls /etc/dnsmasq.d | wc -l", "0");
    lab.sh("KUBECONFIG=/dev/null zonelet uninstall --only host");
    assert_eq!(lab.sh("ls -d .config /etc/systemd/system/zonelet* 2>/dev/null || :"), "");
}

#[test]
#[ignore = "needs kubelets"]
fn root_gets_services_of_the_system() {
    let lab = &Lab::start(0);
    lab.use_dnsmasq();
    let (before, zonelet) = (lab.state(), "sudo env HOME=/var/lib/root /usr/local/bin/zonelet");
    lab.sh(&format!("{zonelet} install --only host; {zonelet} set db.nip.io 192.0.2.7"));
    lab.resolves(Laptop, "db.nip.io", "192.0.2.7");
    lab.sh(&format!("{zonelet} uninstall --only host"));
    assert_eq!(lab.state(), before);
}
