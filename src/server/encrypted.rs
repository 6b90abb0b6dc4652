//! The settings of the encrypted listeners, and their certificate.

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tracing::info;

use crate::feed::Feed;
use crate::net::encrypted::Sockets;
use crate::net::{bind_error, bind_tcp, on_this_kernel};
use crate::sources::files::config_files::{ConfigFiles, ConfigSource};
use crate::text;
use crate::text::problem::Problem;

const MAX_PEM_SIZE: u64 = 1 << 20;

/// Encrypted listeners, for [`Builder::tls`](crate::Builder::tls).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Tls {
    certificate: Certificate,
    /// Addresses for DNS over TLS.
    pub listen: Vec<SocketAddr>,
    /// Addresses for DNS over HTTPS, at the path `/dns-query`.
    pub https_listen: Vec<SocketAddr>,
    /// Addresses for DNS over QUIC.
    pub quic_listen: Vec<SocketAddr>,
}

impl Tls {
    /// The chain and the key in PEM form. They are read again when they are renewed.
    pub fn new(certificate_file: impl Into<PathBuf>, key_file: impl Into<PathBuf>) -> Self {
        let (files, current) = ([certificate_file.into(), key_file.into()], Arc::default());
        let (listen, https_listen, quic_listen) = Default::default();
        Self { certificate: Certificate { files, current }, listen, https_listen, quic_listen }
    }

    /// It keeps the certificate current, for the sockets of this and of its clones.
    pub(super) fn source(&self) -> ConfigSource<Certificate> {
        ConfigSource::new("certificate", self.certificate.clone())
    }

    pub(super) fn bind(self) -> io::Result<Sockets> {
        let tcp = |protocol, addresses| {
            let bind =
                |at| bind_tcp(at, Default::default()).map_err(|why| bind_error(protocol, at, &why));
            on_this_kernel(addresses).into_iter().map(bind).collect::<io::Result<_>>()
        };
        let udp = |at| UdpSocket::bind(at).map_err(|why| bind_error("QUIC", at, &why));
        Ok(Sockets {
            tls: tcp("TLS", &self.listen)?,
            https: tcp("HTTPS", &self.https_listen)?,
            quic: on_this_kernel(&self.quic_listen)
                .into_iter()
                .map(udp)
                .collect::<io::Result<_>>()?,
            certificate: Arc::new(self.certificate),
        })
    }
}

#[derive(Debug, Clone)]
pub(super) struct Certificate {
    /// The chain and the key.
    files: [PathBuf; 2],
    current: Arc<ArcSwapOption<CertifiedKey>>,
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.current.load_full()
    }
}

impl ConfigFiles for Certificate {
    type Value = CertifiedKey;
    const KEPT: &str = "the last good certificate stays";

    fn paths(&self) -> Vec<PathBuf> {
        self.files.to_vec()
    }

    fn read(&self) -> Result<CertifiedKey, Problem> {
        let [certificate_file, key_file] = &self.files;
        let wrong = |path: &Path, why: String| Problem::error(path.display(), why);
        let read = |path| {
            text::file::read(path, MAX_PEM_SIZE)
                .map_err(|why| wrong(path, format!("cannot be read: {why}")))
        };
        let chain: Result<Vec<_>, _> =
            CertificateDer::pem_slice_iter(&read(certificate_file)?).collect();
        let chain = (chain.ok().filter(|chain| !chain.is_empty()))
            .ok_or_else(|| wrong(certificate_file, "holds no certificate in PEM form".into()))?;
        let key = PrivateKeyDer::from_pem_slice(&read(key_file)?)
            .map_err(|_| wrong(key_file, "holds no unencrypted private key in PEM form".into()))?;
        let pair = rustls::crypto::ring::sign::any_supported_type(&key).and_then(|key| {
            let pair = CertifiedKey::new(chain, key);
            pair.keys_match().map(|()| pair)
        });
        let mismatch =
            |why| format!("is not a usable key for {}: {why}", certificate_file.display());
        pair.map_err(|why| wrong(key_file, mismatch(why)))
    }

    fn apply(&mut self, certificate: CertifiedKey, _: &Feed) {
        let chain = certificate.cert.clone();
        if self.current.swap(Some(Arc::new(certificate))).is_some_and(|old| old.cert != chain) {
            info!("reloaded the certificate");
        }
    }
}
