//! DNS over TLS (RFC 7858), HTTPS and QUIC.

mod https;
mod quic;

use std::io;
use std::net::{TcpListener, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use rustls::ServerConfig;
use rustls::server::ResolvesServerCert;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tracing::info;

use super::{Connections, Listeners, TcpLimits, descriptors, tcp};
use crate::authority::answer::{Asker, Transport};

/// For a handshake, and for a request to arrive.
const TIMEOUT: Duration = Duration::from_secs(10);
/// How many requests one HTTPS or QUIC connection may have under way.
const MAX_STREAMS: u32 = 100;

pub struct Sockets {
    pub tls: Vec<TcpListener>,
    pub https: Vec<TcpListener>,
    pub quic: Vec<UdpSocket>,
    pub certificate: Arc<dyn ResolvesServerCert>,
}

impl Listeners {
    /// Starts answering on these sockets too.
    pub(crate) fn add_encrypted(&self, sockets: Sockets) -> io::Result<()> {
        let connections =
            || Connections::new(descriptors::budget().encrypted_connections, &self.tasks);
        let (over_tcp, over_quic) = (connections(), connections());
        let tls = sockets.tls.into_iter().map(|listener| (listener, Transport::Tls));
        for (listener, transport) in
            tls.chain(sockets.https.into_iter().map(|it| (it, Transport::Https)))
        {
            info!(
                "DNS over {} at {}",
                transport.to_string().to_uppercase(),
                listener.local_addr()?
            );
            let protocols: &[_] =
                if transport == Transport::Tls { &["dot"] } else { &["h2", "http/1.1"] };
            let acceptor =
                TlsAcceptor::from(Arc::new(tls_config(&sockets.certificate, protocols)?));
            let service = self.service.clone();
            let serve = move |stream, address, activity, stop| {
                let (handshake, service) =
                    (timeout(TIMEOUT, acceptor.accept(stream)), service.clone());
                async move {
                    let (stream, asker) = (handshake.await??, Asker { address, transport });
                    match transport {
                        Transport::Tls => {
                            tcp::serve(stream, asker, service, activity, TcpLimits::default(), stop)
                                .await
                        }
                        _ => https::serve(stream, asker, service, activity, stop).await,
                    }
                }
            };
            self.accept(listener, &over_tcp, serve)?;
        }
        for socket in sockets.quic {
            info!("DNS over QUIC at {}", socket.local_addr()?);
            let endpoint = quic::endpoint(socket, tls_config(&sockets.certificate, &["doq"])?)?;
            self.tasks.spawn(quic::listen(
                endpoint,
                self.service.clone(),
                over_quic.clone(),
                self.stop.subscribe(),
            ));
        }
        Ok(())
    }
}

fn tls_config(
    certificate: &Arc<dyn ResolvesServerCert>,
    protocols: &[&str],
) -> io::Result<ServerConfig> {
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but is small and easy to build"
    )]
    let builder =
        ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    let mut config = builder.with_no_client_auth().with_cert_resolver(certificate.clone());
    config.alpn_protocols = protocols.iter().map(|protocol| protocol.as_bytes().into()).collect();
    Ok(config)
}
