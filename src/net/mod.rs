//! Sockets, and the loops that carry packets between them and [`answer`](crate::authority::answer).

mod bind;
pub mod client;
mod connections;
pub(crate) mod cookies;
mod counters;
mod deferred;
pub(crate) mod descriptors;
#[cfg(feature = "tls")]
pub(crate) mod encrypted;
pub(crate) mod faults;
pub(crate) mod queries;
pub(crate) mod rate_limit;
mod service;
mod tcp;
mod udp;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

#[cfg(feature = "tls")]
pub use self::bind::on_this_kernel;
pub use self::bind::{Bound, Options, bind, bind_error, bind_shared, bind_tcp};
pub use self::client::reachable;
pub use self::connections::{Activity, Connections};
pub use self::counters::{LATENCY_BUCKETS, Totals};
pub(crate) use self::deferred::{BUSY, Forward, Origin, Replies};
pub use self::deferred::{BoundedHandler, Deferred, Request};
pub use self::service::{Current, Lasting, Observer, Service};
pub use self::tcp::TcpLimits;
use crate::authority::answer::{Asker, Transport};
use crate::tasks::Tasks;

/// How the loops run.
#[derive(Debug, Clone, Copy, Default)]
pub struct Tuning {
    /// How long a UDP worker keeps polling after a query before it sleeps.
    pub spin: Duration,
    /// The bounds on TCP clients.
    pub tcp: TcpLimits,
    /// Use the UDP loop of other systems on Linux too, which is how it gets tested.
    pub portable_udp: bool,
}

/// Running UDP workers and TCP listeners.
pub struct Listeners {
    addresses: Vec<SocketAddr>,
    udp: Vec<udp::Worker>,
    service: Current,
    tasks: Tasks,
    stop: watch::Sender<bool>,
}

impl Listeners {
    /// Starts answering on the sockets. TCP and deferred requests run on the current runtime.
    pub fn start(sockets: Vec<Bound>, service: &Arc<Service>, tuning: Tuning) -> io::Result<Self> {
        let (tasks, stop) = (service.lasting.tasks.clone(), watch::Sender::new(false));
        let connections = Connections::new(tuning.tcp.connections, &tasks);
        let service = Current::new(service.clone().into());
        let (addresses, udp) = Default::default();
        let mut this = Self { addresses, udp, service: service.clone(), tasks, stop };
        for Bound { address, udp, tcp } in sockets {
            this.addresses.push(address);
            for socket in udp {
                this.udp.push(udp::Worker::spawn(socket, service.clone(), tuning)?);
            }
            let service = service.clone();
            this.accept(tcp, &connections, move |stream, address, activity, stop| {
                let asker = Asker { address, transport: Transport::Tcp };
                tcp::serve(stream, asker, service.clone(), activity, tuning.tcp, stop)
            })?;
        }
        Ok(this)
    }

    /// Gives all further requests to this service, also those on open connections.
    pub fn hand_over(&self, service: Arc<Service>) {
        self.service.store(service);
    }

    /// Takes connections until the listeners drain.
    fn accept<F: Future<Output = io::Result<()>> + Send + 'static>(
        &self,
        listener: std::net::TcpListener,
        connections: &Connections,
        serve: impl Fn(TcpStream, SocketAddr, Activity, watch::Receiver<bool>) -> F
        + Send
        + Sync
        + 'static,
    ) -> io::Result<()> {
        let (listener, connections) = (TcpListener::from_std(listener)?, connections.clone());
        let (mut stop, stop_connections) = (self.stop.subscribe(), self.stop.subscribe());
        // A client that goes away is not worth a log line.
        let serve = move |stream, peer, activity| {
            serve(stream, peer, activity, stop_connections.clone()).map(drop)
        };
        self.tasks.spawn(async move {
            tokio::select! {
                () = connections.accept(listener, serve) => {}
                _ = stop.changed() => {}
            }
        });
        Ok(())
    }

    /// Where it listens, with the ports that were picked.
    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    /// Takes nothing new, and waits until what has arrived is answered.
    pub async fn drain(mut self) {
        self.stop.send_replace(true);
        let udp = std::mem::take(&mut self.udp);
        self.tasks.blocking(move || drop(udp)).await;
        // Each connection holds a receiver.
        self.stop.closed().await;
    }
}
