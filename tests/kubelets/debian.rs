//! The Debian package, on the laptop.

use super::lab::Place::Laptop;
use super::lab::{FINALIZERS, Lab};
use crate::support::*;

#[test]
#[ignore = "needs kubelets"]
fn the_package_serves_the_cluster_from_its_hardened_unit() {
    let lab = &Lab::start(1);
    let package = given("ZONELET_TEST_DEB");
    // The laptop has a /var/lib of its own, and so no database of packages yet.
    let dpkg = "sudo dpkg --path-include='/usr/share/*'";
    lab.sh(&format!(
        "sudo mkdir -p /var/lib/dpkg/info /var/lib/dpkg/updates; sudo touch /var/lib/dpkg/status
        {dpkg} --install {}",
        package.display()
    ));
    assert_contains(&lab.sh("zcat /usr/share/man/man1/zonelet-serve.1.gz"), r"\-\-zone\-file");
    assert_contains(&lab.sh("cat /usr/share/bash-completion/completions/zonelet"), "explain");
    assert_eq!(lab.try_in(Laptop, "systemctl is-active zonelet").stdout, "inactive\n");

    // As it comes, and then as its config says.
    let wait = "/usr/bin/zonelet wait --server 127.0.0.1:1053";
    lab.sh(&format!("sudo systemctl enable --now zonelet; {wait} app.10.0.0.1.nip.io"));
    lab.sh("kubectl create ingress deb --rule 'deb.lab.test/*=web:80'
        kubectl annotate ingress deb external-dns.kubernetes.io/target=192.0.2.4
        sudo install -m 600 .kube/config /etc/zonelet/kubeconfig
        echo ZONELET_API_KEY=key | sudo install -m 600 /dev/stdin /etc/zonelet/environment
        sudo sed -i -e 's/^#\\([^ ]\\)/\\1/' -e s/:1053/:53/ /etc/zonelet/zonelet.toml
        printf 'write = \"on\"\\n[dynamic]\\ndata-dir = \"/var/lib/zonelet\"\\n' | sudo tee -a /etc/zonelet/zonelet.toml
        sudo systemctl restart zonelet");
    lab.add_dns_record();
    let wait = wait.replace("1053", "53");
    let state = "kubectl -n garden get dnsrecord api -o jsonpath={.status.lastOperation.state}";
    lab.wait_for(Laptop, state, "Succeeded");
    lab.sh(&format!(
        "{wait} deb.lab.test --value 192.0.2.4; {wait} api.lab.test --value 192.0.2.1"
    ));
    lab.sh("ZONELET_API_KEY=key /usr/bin/zonelet set kept.lab.test 192.0.2.5; sudo systemctl reload zonelet");
    let user = lab.sh("ps -o uid= -p $(systemctl show --value -p MainPID zonelet)");
    assert!(user.trim().parse::<u32>().unwrap() > 60_000, "{user}");

    // An upgrade keeps the config and the records.
    lab.sh(&format!("{dpkg} --install {}; {wait} kept.lab.test", package.display()));
    lab.sh("sudo dpkg --purge zonelet; zonelet cleanup --write on");
    assert_eq!(lab.sh(FINALIZERS), "");
    assert_eq!(lab.try_in(Laptop, "systemctl is-active zonelet").stdout, "inactive\n");
}
