//! Where the client's tasks and timers run.
//!
//! A task on the caller's runtime saves a thread wake-up for each reply, but must not stop with that
//! runtime. So it is used only if it has worker threads, and a task moves on if it shuts down. All
//! other tasks, and every timer, run on one background thread that no application code can block.

use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::runtime::{Builder, Handle, RuntimeFlavor};
use tokio::time::Sleep;
use tokio_util::task::AbortOnDropHandle;
use tracing::instrument::WithSubscriber;

static BACKGROUND: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build();
    let runtime = runtime.expect("the process has file descriptors for a tokio runtime");
    let handle = runtime.handle().clone();
    let thread = std::thread::Builder::new().name("redis-dq".into());
    let run = move || runtime.block_on(std::future::pending::<()>());
    thread.spawn(run).expect("the process can start a thread");
    handle
});

pub fn sleep(duration: Duration) -> Sleep {
    let _context = BACKGROUND.enter();
    tokio::time::sleep(duration)
}

/// Runs `task` to its end, whatever happens to the caller's runtime.
pub fn spawn(task: impl Future<Output = ()> + Send + 'static) {
    match Handle::try_current() {
        Ok(runtime) if runtime.runtime_flavor() == RuntimeFlavor::MultiThread => {
            runtime.spawn(MovableTask(Some(Box::pin(task))));
        }
        _ => spawn_in_background(task),
    }
}

pub fn spawn_in_background(task: impl Future<Output = ()> + Send + 'static) {
    BACKGROUND.spawn(task.with_current_subscriber());
}

/// Starts `task` now, and aborts it if the result is dropped. It needs no polling to progress.
pub fn run_in_background<R: Send + 'static, F: Future<Output = R> + Send + 'static>(
    task: F,
) -> impl Future<Output = R> + use<R, F> {
    let task = AbortOnDropHandle::new(BACKGROUND.spawn(task.with_current_subscriber()));
    async { task.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())) }
}

/// Continues in the background if its runtime drops it. Its sockets then fail, as in an outage.
struct MovableTask(Option<BoxFuture<'static, ()>>);

impl Future for MovableTask {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<()> {
        // Taken out, so that a task that panics is not moved.
        let task = self.0.take();
        self.0 = task.and_then(|mut task| task.as_mut().poll(cx).is_pending().then_some(task));
        if self.0.is_some() { Poll::Pending } else { Poll::Ready(()) }
    }
}

impl Drop for MovableTask {
    fn drop(&mut self) {
        if let Some(task) = self.0.take() {
            spawn_in_background(task);
        }
    }
}
