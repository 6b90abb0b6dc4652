//! Points reqwest at zonelet.

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use zonelet::{Effect, Fault, Rcode, Server};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[tokio::test]
async fn a_request_fails_once_and_then_arrives() -> Result<()> {
    let dns = Server::builder().zone("test").start()?;
    let shop = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://shop.test:{}/", shop.local_addr()?.port());
    dns.set_addresses("shop.test", [shop.local_addr()?.ip()])?;
    dns.inject(Fault::new("shop.test", Effect::ServFail).times(1))?;
    tokio::spawn(answer_once(shop));

    let client = reqwest::Client::builder().dns_resolver(dns.resolver()).no_proxy().build()?;
    assert!(client.get(&url).send().await.is_err());
    assert_eq!(client.get(&url).send().await?.status(), 204);

    // The second lookup has asked for A and AAAA.
    let codes = Vec::from_iter(dns.queries().into_iter().map(|query| query.answer.code));
    assert_eq!(codes, [Rcode::SERVFAIL, Rcode::NOERROR, Rcode::NOERROR]);
    Ok(())
}

/// Stands for the service that the code under test calls.
async fn answer_once(listener: TcpListener) -> std::io::Result<()> {
    let mut lines = BufReader::new(listener.accept().await?.0).lines();
    while lines.next_line().await?.is_some_and(|line| !line.is_empty()) {}
    lines.get_mut().write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await
}
