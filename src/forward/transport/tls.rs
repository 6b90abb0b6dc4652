//! DNS over TLS to an upstream, whose certificate must verify (RFC 8310 section 5, "strict").

use std::io;
use std::sync::{Arc, LazyLock};

use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

/// It also keeps the tickets by which a new connection skips most of the handshake.
static CONFIG: LazyLock<Result<Arc<ClientConfig>, rustls::Error>> = LazyLock::new(|| {
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but is small and easy to build"
    )]
    let provider = rustls::crypto::ring::default_provider().into();
    let builder = ClientConfig::builder_with_provider(provider);
    let builder = builder.with_safe_default_protocol_versions()?;
    Ok(builder.with_root_certificates(roots()).with_no_client_auth().into())
});

/// The system's, or those in `SSL_CERT_FILE` and `SSL_CERT_DIR`. An image may have none, and then
/// Mozilla's count; but never in place of ones that were named and cannot be read.
fn roots() -> RootCertStore {
    let (mut roots, found) = (RootCertStore::empty(), rustls_native_certs::load_native_certs());
    found.errors.iter().for_each(|error| tracing::warn!("a trusted certificate is lost: {error}"));
    roots.add_parsable_certificates(found.certs);
    let are_named =
        ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().any(|it| std::env::var_os(it).is_some());
    if roots.is_empty() && !are_named {
        roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
    }
    roots
}

pub async fn connect(
    name: &ServerName<'static>,
    stream: TcpStream,
) -> io::Result<TlsStream<TcpStream>> {
    let config = CONFIG.clone().map_err(io::Error::other)?;
    TlsConnector::from(config).connect(name.clone(), stream).await
}

/// What is wrong with the certificate, if that is the cause.
pub fn certificate_fault(error: &io::Error) -> Option<String> {
    match error.get_ref()?.downcast_ref()? {
        rustls::Error::InvalidCertificate(cause) => Some(cause.to_string()),
        _ => None,
    }
}
