//! A running server: how it is put together, and how it stops.

use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::{Notify, oneshot};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::authority::Authority;
use super::builder::Builder;
use super::status::{Monitor, Status};
use crate::authority::store::Store;
use crate::error::Error;
use crate::feed::context::Context;
use crate::forward::alias_targets;
use crate::net::queries::QueryLog;
use crate::net::{self, Bound, Listeners, Tuning};

/// How long a stop waits for open requests, and for sources to give back what they hold.
const STOP_PATIENCE: Duration = Duration::from_secs(3);
/// How long a server that shares its ports waits for its sources before it takes queries.
const LOAD_PATIENCE: Duration = Duration::from_secs(5);

/// A running server. It has all the methods of [`Authority`].
///
/// Dropping it stops it. If it came from [`Builder::start`], its ports are free when the drop
/// returns. If it came from [`Builder::spawn`], only [`Self::shutdown`] waits for that.
pub struct Server {
    authority: Authority,
    monitor: Arc<Monitor>,
    http_address: Option<SocketAddr>,
    stop: CancellationToken,
    /// Ends once the server has stopped, and nothing of it is left.
    main_task: Option<JoinHandle<()>>,
    /// Runs the runtime, unless that is the caller's.
    thread: Option<thread::JoinHandle<()>>,
}

/// What must wind down in good order when the server stops.
#[derive(Default)]
struct Parts {
    listeners: Option<Listeners>,
    /// These end by themselves once the server is told to stop.
    tasks: Vec<JoinHandle<Option<()>>>,
}

impl Builder {
    /// Starts a server on threads of its own, so it needs no async runtime. It returns once
    /// queries are answered.
    pub fn start(self) -> Result<Server, Error> {
        let (sender, started) = mpsc::channel();
        let thread = thread::Builder::new().name("zonelet".into()).spawn(move || {
            match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => runtime.block_on(async {
                    let mut result = self.spawn().await;
                    let main_task = result.as_mut().ok().and_then(|it| it.main_task.take());
                    _ = sender.send(result);
                    join_all(main_task).await;
                }),
                Err(error) => _ = sender.send(Err(error.into())),
            }
        })?;
        let panicked = |_| Error::Failed("the server panicked while it started".into());
        let mut server = started.recv().map_err(panicked)??;
        server.thread = Some(thread);
        Ok(server)
    }

    /// Starts a server on the caller's tokio runtime, which may have a single thread. Only UDP
    /// gets threads of its own. It returns once queries are answered; see [`Server::ready`].
    pub async fn spawn(mut self) -> Result<Server, Error> {
        if self.reuse_port && self.addresses().iter().any(|address| address.port() == 0) {
            return Err(Error::Invalid("a port that is shared cannot be 0; name one".into()));
        }
        // Ports come first, so that a taken one is found before anything is touched.
        let sockets =
            (!self.reuse_port).then(|| net::bind(&self.addresses(), self.workers)).transpose()?;
        let keeps_queries = self.log_queries;
        #[cfg(feature = "http")]
        let keeps_queries = keeps_queries || self.http.as_ref().is_some_and(|it| it.recent_queries);
        let queries = keeps_queries.then(Arc::<QueryLog>::default);
        let addresses = match &sockets {
            Some(sockets) => sockets.iter().map(|bound| bound.address).collect(),
            None => self.addresses(),
        };
        let context = self.context(&addresses, queries.clone())?;
        if let Some(queries) = queries.filter(|_| self.log_queries) {
            context.tasks.spawn(queries.log());
        }

        let (stop, (hand_over, started)) = (CancellationToken::new(), oneshot::channel());
        let mut server = Server {
            authority: Authority(context.clone()),
            monitor: Arc::new(Monitor::new(context.clone(), addresses)),
            http_address: None,
            main_task: Some(tokio::spawn(run(context, started, stop.clone()))),
            stop,
            thread: None,
        };
        let mut parts = Parts::default();
        let result = self.assemble(sockets, &mut server, &mut parts).await;
        _ = hand_over.send(parts);
        if let Err(error) = result {
            _ = server.shutdown().await;
            return Err(error);
        }
        Ok(server)
    }

    async fn assemble(
        self,
        sockets: Option<Vec<Bound>>,
        server: &mut Server,
        parts: &mut Parts,
    ) -> Result<(), Error> {
        let context = &server.authority.0;
        #[cfg_attr(not(feature = "files"), allow(unused_mut))]
        let mut sources = self.sources;
        if let Some(forwarder) = &context.forwarder {
            forwarder.routes.announce();
            context.tasks.spawn(alias_targets::keep_current(forwarder.clone()));
            #[cfg(feature = "files")]
            if forwarder.routes.resolv_file.is_some() {
                let setting = super::resolv_conf::ResolvConf(forwarder.clone());
                sources.push(Box::new(crate::sources::files::config_files::ConfigSource::new(
                    "resolv.conf",
                    setting,
                )));
            }
        }
        #[cfg(feature = "tls")]
        let (certificate, encrypted) = self.tls.map(|tls| tls.bind()).transpose()?.unzip();
        #[cfg(feature = "tls")]
        sources.extend(certificate.map(|source| Box::new(source) as _));
        let mut feeds = Vec::new();
        for source in &sources {
            feeds.push(source.enter(context, &feeds)?);
        }
        #[cfg(feature = "http")]
        if let Some(http) = self.http {
            server.http_address = Some(http.serve(&server.monitor, self.reuse_port)?);
        }

        // Queries wait in the sockets meanwhile.
        for (feed, mut source) in feeds.into_iter().zip(sources) {
            let failed = |cause| Error::Source { name: feed.source.to_string(), cause };
            source.start(&feed).await.map_err(failed)?;
            parts.tasks.push(context.tasks.spawn(source.supervise(feed, server.stop.clone())));
        }
        let sockets = match sockets {
            Some(sockets) => sockets,
            // Meanwhile the other server has the answers that this one lacks.
            None => {
                _ = tokio::time::timeout(LOAD_PATIENCE, context.health.ready()).await;
                net::bind_shared(server.addresses(), self.workers)?
            }
        };
        let tuning = Tuning { spin: self.spin, ..Tuning::default() };
        let listeners = Listeners::start(sockets, &context.service, tuning)?;
        #[cfg(feature = "tls")]
        encrypted.map_or(Ok(()), |sockets| listeners.add_encrypted(sockets, &context.service))?;
        parts.listeners = Some(listeners);
        context.tasks.spawn(step_serials(context.store.clone()));
        Ok(())
    }
}

/// The server's main task: it waits for the word to stop, and then ends all the others.
async fn run(context: Context, started: oneshot::Receiver<Parts>, stop: CancellationToken) {
    let Parts { listeners, tasks } = started.await.unwrap_or_default();
    if let Some(cause) = stop.run_until_cancelled(context.tasks.failed()).await {
        tracing::error!("{cause}; the server needs a restart");
        stop.cancelled().await;
    }
    context.stopping.cancel();
    let wind_down =
        async { tokio::join!(join_all(listeners.map(Listeners::drain)), join_all(tasks)) };
    _ = tokio::time::timeout(STOP_PATIENCE, wind_down).await;
    context.tasks.stop().await;
    // A caller may keep the authority, but not the files and clients that this holds.
    context.service.privileged.store(None);
}

/// A generated zone's serial steps once a second at most, so some changes leave it a step behind.
async fn step_serials(store: Store) {
    let due = Arc::new(Notify::new());
    let notifier = due.clone();
    let _subscription = store.subscribe(move |change| {
        if change.serial_due {
            notifier.notify_one();
        }
    });
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        store.change(|_| {});
        due.notified().await;
    }
}

impl Server {
    /// The same as [`Builder::new`].
    pub fn builder() -> Builder {
        Builder::new()
    }

    /// The first address that it listens on, with the port that was picked.
    pub fn address(&self) -> SocketAddr {
        self.addresses()[0]
    }

    /// Every address that it listens on.
    pub fn addresses(&self) -> &[SocketAddr] {
        &self.monitor.listen
    }

    /// Where it serves HTTP, if it does.
    pub fn http_address(&self) -> Option<SocketAddr> {
        self.http_address
    }

    /// Waits until every source has loaded once. One that cannot load keeps trying, so give this
    /// a timeout, and then ask [`Self::status`].
    pub async fn ready(&self) -> Result<(), Error> {
        tokio::select! {
            () = self.0.health.ready() => Ok(()),
            cause = self.0.tasks.failed() => Err(Error::Failed(cause)),
        }
    }

    /// Its zones, its sources' health, and the claims that are not served.
    pub fn status(&self) -> Status {
        self.monitor.status()
    }

    /// Has all files read again soon, whether or not they seem to have changed.
    pub fn reload(&self) {
        self.0.reload.send_replace(());
    }

    /// Turns unready and hands any Lease over, but goes on answering until [`Self::shutdown`].
    pub fn drain(&self) {
        self.0.stopping.cancel();
    }

    /// Answers what has arrived, stops the sources, and returns when no task, thread, socket, watch
    /// or Lease is left. The error says what had failed before.
    pub async fn shutdown(mut self) -> Result<(), Error> {
        self.stop.cancel();
        join_all(self.main_task.take()).await;
        if let Some(thread) = self.thread.take() {
            _ = tokio::task::spawn_blocking(move || thread.join()).await;
        }
        self.0.failure().map_or(Ok(()), |cause| Err(Error::Failed(cause)))
    }
}

impl Deref for Server {
    type Target = Authority;

    fn deref(&self) -> &Authority {
        &self.authority
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop.cancel();
        _ = self.thread.take().map(thread::JoinHandle::join);
    }
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("Server");
        fields.field("authority", &self.authority).field("addresses", &self.addresses()).finish()
    }
}
