//! A server that has stopped leaves nothing behind. This counts all that the process has, so it is
//! a test program of its own.
#![cfg(all(target_os = "linux", feature = "cli", feature = "kubernetes", feature = "tls"))]

mod support;

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use kube::config::{KubeConfigOptions, Kubeconfig};
use support::{PATIENCE, connect, program, repository, short, succeed};
use zonelet::{Builder, Http, Kubernetes, Manifests, Tls, WrittenRecords, ZoneFiles};

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/default/leases";

/// Tasks, threads and descriptors. A watch is a connection, and so a descriptor too.
fn holdings() -> [usize; 3] {
    let count = |folder| std::fs::read_dir(folder).unwrap().count();
    let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
    [tasks, count("/proc/self/task"), count("/proc/self/fd")]
}

async fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}; now {:?}", holdings());
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

fn with_every_local_part(folder: &Path) -> Builder {
    let any_port = ([127, 0, 0, 1], 0);
    let mut tls = Tls::new(folder.join("tls.crt"), folder.join("tls.key"));
    for addresses in [&mut tls.listen, &mut tls.https_listen, &mut tls.quic_listen] {
        addresses.push(any_port.into());
    }
    let builder = Builder::new().workers(2).log_queries(true).forward(([127, 0, 0, 1], 9));
    builder
        .source(ZoneFiles::new([repository("zones")]))
        .source(Manifests::new([repository("config/manifests")]))
        .source(WrittenRecords::in_folder(folder.join("data")).api_key_file(folder.join("key")))
        .http(Http::new(any_port))
        .tls(tls)
}

#[test]
fn a_hundred_servers_leave_no_task_thread_socket_watch_or_lease() {
    let (openssl, cluster) = (program("openssl"), support::cluster::Cluster::start());
    let folder = tempfile::tempdir().unwrap();
    let request = "req -x509 -newkey ed25519 -nodes -subj /CN=dns -keyout tls.key -out tls.crt";
    succeed(Command::new(openssl).args(request.split(' ')).current_dir(&folder));
    std::fs::write(folder.path().join("key"), "secret").unwrap();
    let is_held = || {
        let leases = cluster.list(LEASES);
        leases.iter().any(|lease| lease["spec"]["holderIdentity"].is_string())
    };
    let client = async || {
        let kubeconfig = Kubeconfig::read_from(cluster.kubeconfig()).unwrap();
        let config =
            kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
        let mut config = config.unwrap();
        (config.proxy_url, config.default_namespace) = (None, "default".into());
        kube::Client::try_from(config).unwrap()
    };

    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime =
        runtime.enable_all().thread_keep_alive(Duration::from_millis(10)).build().unwrap();
    runtime.block_on(async {
        assert!(!is_held());
        let before = holdings();
        for round in 0..100 {
            let mut builder = with_every_local_part(folder.path());
            let has_cluster = round % 10 == 0;
            if has_cluster {
                builder = builder.source(Kubernetes::new(client().await));
            }
            let dns = if round % 3 == 0 { builder.start() } else { builder.spawn().await }.unwrap();
            dns.ready().await.unwrap();
            let address = dns.address();
            let _idle_clients =
                [address, dns.http_address().unwrap()].map(|at| connect(at).unwrap());
            assert_eq!(short(address, "node3.lab.test", "A"), "192.0.2.103");
            assert!(holdings()[1..] > before[1..]);
            if has_cluster {
                until("the Lease", is_held).await;
            }
            dns.shutdown().await.unwrap();
            assert!(!has_cluster || !is_held());
            assert!(connect(address).is_err() && std::net::UdpSocket::bind(address).is_ok());
        }
        // The threads of the runtime's pool, and the connections of a dropped client, go by themselves.
        let is_level = || holdings().iter().zip(before).all(|(now, before)| *now <= before);
        until(&format!("{before:?}"), is_level).await;
    });
}
