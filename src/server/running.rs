//! A running server: how it is put together, and how it stops.

use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::thread;
use std::time::Duration;

use futures::future::join_all;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::authority::Authority;
use super::builder::Builder;
use super::instance::Instance;
use super::resolver::Resolver;
use super::status::{Monitor, Status};
use crate::error::Error;
use crate::invalid::ErrorKind;
use crate::net::{self, Bound, Lasting, Listeners, Tuning};
use crate::tasks::Tasks;

/// How long a server that shares its ports waits for its sources before it takes queries.
const LOAD_PATIENCE: Duration = Duration::from_secs(5);

/// A running server. It has all the methods of [`Authority`].
///
/// Dropping it stops it. If it came from [`Builder::start`], its ports are free when the drop
/// returns. If it came from [`Builder::spawn`], only [`Self::shutdown`] waits for that. The drop
/// panics if the observer of [`Builder::on_query`] has, so that the test fails.
pub struct Server {
    authority: Authority,
    monitor: Arc<Monitor>,
    http_address: Option<SocketAddr>,
    #[cfg(feature = "http")]
    router: Arc<arc_swap::ArcSwap<axum::Router>>,
    parts: Arc<Mutex<Parts>>,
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
    instance: Option<Instance>,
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
        let addresses = match &sockets {
            Some(sockets) => sockets.iter().map(|bound| bound.address).collect(),
            None => self.addresses(),
        };
        let (lasting, parts) = (Arc::<Lasting>::default(), Arc::<Mutex<Parts>>::default());
        let (tasks, stop) = (lasting.tasks.clone(), CancellationToken::new());
        let mut instance = Instance::new(&mut self, addresses, lasting)?;
        let mut server = Server {
            authority: Authority(instance.monitor.context.clone()),
            monitor: instance.monitor.clone(),
            http_address: None,
            #[cfg(feature = "http")]
            router: Arc::new(instance.router.clone().into()),
            main_task: Some(tokio::spawn(run(tasks, parts.clone(), stop.clone()))),
            parts,
            stop,
            thread: None,
        };
        let (listeners, result) = match self.assemble(sockets, &mut server, &mut instance).await {
            Ok(listeners) => (Some(listeners), Ok(())),
            Err(error) => (None, Err(error)),
        };
        *lock(&server.parts) = Parts { listeners, instance: Some(instance) };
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
        instance: &mut Instance,
    ) -> Result<Listeners, Error> {
        let context = &server.authority.0;
        #[cfg(feature = "tls")]
        let encrypted = self.tls.clone().map(|tls| tls.bind()).transpose()?;
        #[cfg(feature = "http")]
        if let Some(http) = &self.http {
            let tasks = &context.service.lasting.tasks;
            server.http_address =
                Some(http.serve(server.router.clone(), self.reuse_port, tasks)?);
        }
        // Queries wait in the sockets meanwhile.
        instance.start(&self).await?;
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
        encrypted.map_or(Ok(()), |sockets| listeners.add_encrypted(sockets))?;
        context.serving.cancel();
        Ok(listeners)
    }
}

/// The server's main task: it waits for the word to stop, and then ends all the others.
async fn run(tasks: Tasks, parts: Arc<Mutex<Parts>>, stop: CancellationToken) {
    if let Some(cause) = stop.run_until_cancelled(tasks.failed()).await {
        tracing::error!("{cause}; the server needs a restart");
        stop.cancelled().await;
    }
    let Parts { listeners, instance } = std::mem::take(&mut *lock(&parts));
    if let Some(instance) = instance {
        instance.stop(join_all(listeners.map(Listeners::drain))).await;
    }
    tasks.stop().await;
}

/// It takes a thread of its own, since tokio lets no runtime start within another.
fn block_on(work: impl Future<Output = Result<(), Error>> + Send) -> Result<(), Error> {
    let run =
        || tokio::runtime::Builder::new_current_thread().enable_time().build()?.block_on(work);
    thread::scope(|scope| {
        let ended = thread::Builder::new().spawn_scoped(scope, run)?.join();
        ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn lock(parts: &Mutex<Parts>) -> MutexGuard<'_, Parts> {
    parts.lock().expect("not poisoned")
}

#[cfg(feature = "cli")]
#[doc(hidden)]
impl Server {
    /// Starts an instance with other settings beside the one that is serving. The builder's
    /// listeners and threads do not count.
    pub async fn start_instance(&self, mut builder: Builder) -> Result<Instance, Error> {
        let lasting = self.0.service.lasting.clone();
        let mut instance = Instance::new(&mut builder, self.addresses().into(), lasting)?;
        instance.start(&builder).await?;
        Ok(instance)
    }

    /// Gives all further requests to this instance, and stops the one before.
    pub fn hand_over(&mut self, instance: Instance) {
        self.monitor = instance.monitor.clone();
        self.authority = Authority(self.monitor.context.clone());
        self.router.store(instance.router.clone());
        let mut parts = lock(&self.parts);
        parts.listeners.iter().for_each(|it| it.hand_over(self.0.service.clone()));
        if let Some(old) = parts.instance.replace(instance) {
            self.0.service.lasting.tasks.spawn(old.stop(std::future::pending::<()>()));
        }
        self.0.serving.cancel();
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

    /// A resolver that asks this server.
    pub fn resolver(&self) -> Resolver {
        Resolver::new(self.address())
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

    /// As [`Self::ready`], for a server from [`Builder::start`] in code without a runtime. After
    /// the timeout, the error names the sources that have not loaded.
    pub fn ready_blocking(&self, timeout: Duration) -> Result<(), Error> {
        block_on(async {
            tokio::time::timeout(timeout, self.ready()).await.unwrap_or_else(|_| {
                let late = self.0.health.statuses().into_iter().filter(|source| !source.loaded);
                let late = late.map(|it| format!("{} is {} {}", it.name, it.state, it.detail));
                let late = Vec::from_iter(late.map(|it| it.trim_end().to_owned())).join("; ");
                let why = invalid!("not ready after {timeout:?}: {late}");
                Err(Error::NotServed(why.of(ErrorKind::NotReady)))
            })
        })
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
        self.wind_down().await
    }

    /// As [`Self::shutdown`], for a server from [`Builder::start`] in code without a runtime.
    pub fn shutdown_blocking(mut self) -> Result<(), Error> {
        block_on(self.wind_down())
    }

    async fn wind_down(&mut self) -> Result<(), Error> {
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
        self.pass_on_panic();
    }
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("Server");
        fields.field("authority", &self.authority).field("addresses", &self.addresses()).finish()
    }
}
