//! Owns a server's tasks, so that none outlives it and none fails unnoticed.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

/// A group of tasks that are cancelled together. Clones share it.
#[derive(Clone, Default)]
pub struct Tasks {
    tracker: TaskTracker,
    cancelled: CancellationToken,
    /// The first failure in the group.
    failure: watch::Sender<Option<String>>,
}

impl Tasks {
    /// A group within this one, which can be cancelled alone.
    pub fn child(&self) -> Self {
        Self { failure: self.failure.clone(), ..self.subgroup() }
    }

    /// The same, but it keeps its failures to itself.
    pub fn subgroup(&self) -> Self {
        let (tracker, cancelled) = (self.tracker.clone(), self.cancelled.child_token());
        Self { tracker, cancelled, failure: watch::Sender::default() }
    }

    /// Runs a task on the current runtime. It yields `None` if it is cancelled or panics.
    pub fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<Option<T>> {
        self.spawn_boxed(task.boxed())
    }

    /// tokio's code for a task is large, and would be repeated for each type of future.
    fn spawn_boxed<T: Send + 'static>(&self, task: BoxFuture<'static, T>) -> JoinHandle<Option<T>> {
        let group = self.clone();
        self.tracker.spawn(async move { group.run(task).await })
    }

    /// As [`Self::spawn`], but within the calling task.
    pub async fn run<T>(&self, task: impl Future<Output = T>) -> Option<T> {
        let task = AssertUnwindSafe(task).catch_unwind();
        self.cancelled.run_until_cancelled(task).await?.map_err(|it| self.panicked(&*it)).ok()
    }

    /// Runs the body of a thread that belongs to the group.
    pub fn run_thread(&self, body: impl FnOnce()) {
        _ = catch_unwind(AssertUnwindSafe(body)).map_err(|it| self.panicked(&*it));
    }

    /// Does slow work off the async threads. A panic in it goes on in the caller.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let work: Box<dyn FnOnce() -> T + Send> = Box::new(work);
        match self.tracker.spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
            Ok(value) => value,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and is about to drop the caller too.
            Err(Err(_)) => std::future::pending().await,
        }
    }

    /// Notes a failure, unless there has been one.
    pub fn fail(&self, cause: String) {
        self.failure.send_modify(|first| _ = first.get_or_insert(cause));
    }

    /// The first failure so far.
    pub fn failure(&self) -> Option<String> {
        self.failure.borrow().clone()
    }

    /// Waits for the first failure.
    pub async fn failed(&self) -> String {
        _ = self.failure.subscribe().wait_for(Option::is_some).await;
        self.failure().unwrap_or_default()
    }

    /// A guard whose drop ends each task at its next `await`.
    pub fn cancel_on_drop(&self) -> DropGuard {
        self.cancelled.clone().drop_guard()
    }

    /// Cancels the tasks, and waits until they and those of all subgroups are gone.
    pub async fn stop(&self) {
        self.cancelled.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }

    fn panicked(&self, panic: &(dyn Any + Send)) {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        self.fail(format!("a task panicked: {text}"));
    }
}
