//! zonelet as the request handler of a hickory server. Run it with `cargo run --example hickory`.

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let zones = zonelet::Builder::new().zone("test").build()?;
    zones.set("db.test", "A", ["10.0.0.7"])?;

    let socket = tokio::net::UdpSocket::bind("127.0.0.1:0").await?;
    let port = socket.local_addr()?.port();
    let mut server = hickory_server::Server::new(zones);
    server.register_socket(socket);

    println!("try: dig @127.0.0.1 -p {port} +short db.test\nPress Enter to stop.");
    tokio::task::spawn_blocking(|| std::io::stdin().read_line(&mut String::new())).await??;
    Ok(server.shutdown_gracefully().await?)
}
