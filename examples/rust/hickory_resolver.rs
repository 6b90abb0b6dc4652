//! Points hickory-resolver at zonelet.

use std::net::Ipv4Addr;

use hickory_resolver::config::{NameServerConfig, ResolverConfig};
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::{Resolver, TokioResolver};
use zonelet::{Effect, Fault, Server};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn resolver_for(dns: &Server) -> Result<TokioResolver> {
    let mut server = NameServerConfig::udp_and_tcp(dns.address().ip());
    for connection in &mut server.connections {
        connection.port = dns.address().port();
    }
    let config = ResolverConfig::from_name_servers(vec![server]);
    Ok(Resolver::builder_with_config(config, TokioRuntimeProvider::default()).build()?)
}

#[tokio::test]
async fn a_name_is_missing_until_its_fault_ends() -> Result<()> {
    let (dns, address) = (Server::builder().zone("test").start()?, Ipv4Addr::new(10, 0, 0, 7));
    dns.set_addresses("db.test", [address])?;
    dns.inject(Fault::new("db.test", Effect::NxDomain))?;

    let resolver = resolver_for(&dns)?;
    assert!(resolver.lookup_ip("db.test.").await.unwrap_err().is_nx_domain());
    dns.clear_faults();
    assert_eq!(Vec::from_iter(resolver.lookup_ip("db.test.").await?.iter()), [address]);
    Ok(())
}
