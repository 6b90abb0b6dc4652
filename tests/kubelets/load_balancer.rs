//! What kube-proxy makes of `--load-balancer-address`.

use super::lab::Lab;
use super::lab::Place::{Laptop, Node, Pod};

/// The address is the host's, as `172.17.0.1` is in metal-stack's mini-lab.
#[test]
#[ignore = "needs kubelets"]
fn the_ip_mode_decides_who_gets_the_traffic() {
    let lab = &Lab::start(1);
    lab.sh("mkdir site; echo host >site/index.html
        for port in 8080 8081; do busybox httpd -p 172.18.0.1:$port -h site; done
        kubectl expose pod web --name balanced --type LoadBalancer --port 8080 --target-port 80");
    let fetch = |port| format!("timeout 2 busybox wget -qO- http://172.18.0.1:{port}");
    for (mode, from_inside) in [("vip", "hello"), ("proxy", "host")] {
        let server = lab.sh(&format!(
            "zonelet serve --listen 127.0.0.1:0 --http off --kubernetes --write on --source service \
                --load-balancer-address 172.18.0.1 --load-balancer-ip-mode {mode} >/dev/null 2>&1 &
            echo $!"
        ));
        for place in [Pod, Node(1)] {
            lab.wait_for(place, &fetch(8080), from_inside);
            lab.wait_for(place, &fetch(8081), "host");
        }
        lab.wait_for(Laptop, &fetch(8080), "host");
        lab.sh(&format!("kill {server}"));
    }
}
