//! The library, embedded in this process.

mod api;
mod double;
#[cfg(feature = "hickory")]
mod hickory;
#[cfg(all(feature = "http", feature = "kubernetes", feature = "powerdns"))]
mod parts;
mod release_0_1_0;
mod sources;
mod tcp;
mod udp;

use std::net::SocketAddr;
use std::sync::Arc;

use zonelet::internals::net::{self, Listeners, Observer, Service, Tuning};
use zonelet::internals::store::{Settings, Store, ZoneSettings};
use zonelet::internals::synthesis::{Synthesis, default_zones};

/// Listeners with their limits laid open, so that a test can make them tiny.
struct Tuned {
    address: SocketAddr,
    service: Arc<Service>,
    _listeners: Listeners,
    _runtime: tokio::runtime::Runtime,
}

impl Tuned {
    fn start(address: &str, workers: usize, tuning: Tuning, observer: Option<Observer>) -> Self {
        let zone = |apex: zonelet::internals::name::Name| {
            (
                apex.clone(),
                ZoneSettings { synthesis: Some(Synthesis::new(apex)), ..Default::default() },
            )
        };
        let settings = Settings {
            zones: default_zones().into_iter().map(zone).collect(),
            ..Default::default()
        };
        let service = Service::new(Store::new(settings, || 1), Arc::default(), observer);
        let service = Arc::new(service);
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let sockets = net::bind(&[address.parse().unwrap()], workers).unwrap();
        let _entered = runtime.enter();
        let listeners = Listeners::start(sockets, &service, tuning).unwrap();
        Self {
            address: listeners.addresses()[0],
            service,
            _listeners: listeners,
            _runtime: runtime,
        }
    }
}

/// A query whose right answer is `10.0.0.<number>`, and whose id is that number.
fn numbered(prefix: &str, number: u8) -> Vec<u8> {
    let mut query = crate::support::question(&format!("{prefix}10.0.0.{number}.nip.io"), "A");
    query.metadata.id = number.into();
    query.to_vec().unwrap()
}

/// Checks a reply to [`numbered`], and returns the number.
#[track_caller]
fn number_of(reply: &[u8]) -> u8 {
    let reply = hickory_proto::op::Message::from_vec(reply).unwrap();
    assert_eq!(crate::support::summary(&reply), format!("10.0.0.{}", reply.metadata.id));
    reply.metadata.id as u8
}
