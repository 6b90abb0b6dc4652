//! zonelet as the handler of a hickory server.

use std::time::Duration;

use tokio::net::{TcpListener, UdpSocket};

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_hickory_server_gives_zonelets_answers() {
    let zones = zonelet::Builder::new().zone("test").build().unwrap();
    let address = ([127, 0, 0, 1], free_port()).into();
    let mut server = hickory_server::Server::new(zones.clone());
    server.register_socket(UdpSocket::bind(address).await.unwrap());
    server.register_listener(
        TcpListener::bind(address).await.unwrap(),
        Duration::from_secs(60),
        32,
    );

    zones.set("*.test", "CNAME", ["app.10.0.0.1.nip.io"]).unwrap();
    zones.set("big.test", "A", (0..200).map(|n| format!("10.0.0.{n}"))).unwrap();
    assert_eq!(short(address, "x.y.test", "A"), "10.0.0.1 app.10.0.0.1.nip.io.");
    assert_eq!(short(address, "big.test", "A").split(' ').count(), 200);
    assert_eq!(short(address, "example.com", "A"), "REFUSED");
    let missing = ask(address, &question("www.nip.io", "A")).unwrap();
    assert_eq!((summary(&missing).as_str(), missing.authorities.len()), ("NXDOMAIN", 1));
    assert!(missing.metadata.authoritative);
}
