//! A DNS server inside your program. Run it with `cargo run --example embedded`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let dns = zonelet::Server::builder()
        .zone("test")
        .on_query(|query| {
            println!("{} asked for {} {}", query.client, query.name, query.record_type)
        })
        .start()?;
    dns.set("db.test", "A", ["10.0.0.7"])?;
    dns.set("*.apps.test", "CNAME", ["ingress.172.17.0.1.nip.io"])?;

    for record in dns.lookup("shop.apps.test", "A")?.records {
        println!("{record}");
    }
    let (ip, port) = (dns.address().ip(), dns.address().port());
    println!("try: dig @{ip} -p {port} +short db.test\nPress Enter to stop.");
    std::io::stdin().read_line(&mut String::new())?;
    Ok(())
}
