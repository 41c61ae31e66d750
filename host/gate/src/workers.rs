//! Where calls run.

use std::panic::AssertUnwindSafe;
use std::sync::LazyLock;
use std::task::Poll;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinHandle;
use toolcell_core::{Code, Error, Result};
use toolcell_store::audit::step_aside;

/// One thread for each core, started when a call first needs more than a moment.
static WORKERS: LazyLock<Option<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().thread_name("cell").enable_all().build().ok());

/// Runs `work` to its end, even if this future is dropped. `None` means that it panicked.
///
/// Most calls end sooner than another thread could be woken, so two polls happen here: one for the cell, and one for
/// the record, which steps aside for other calls. A call that still waits or computes after those moves to the
/// workers and holds up nobody.
pub async fn run<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Option<T> {
    let mut own = Unfinished(Some(Box::pin(AssertUnwindSafe(work).catch_unwind().map(Result::ok))));
    for is_first in [true, false] {
        if let Poll::Ready(done) = futures::poll!(tokio::task::unconstrained(own.0.as_mut()?)) {
            own.0 = None;
            return done;
        }
        if is_first {
            step_aside().await;
        }
    }
    own.move_on()?.await.ok()?
}

/// Work that goes on elsewhere when it is dropped.
struct Unfinished<T: Send + 'static>(Option<BoxFuture<'static, T>>);

impl<T: Send + 'static> Unfinished<T> {
    fn move_on(&mut self) -> Option<JoinHandle<T>> {
        let work = toolcell_core::trace::carried(self.0.take()?);
        let workers = WORKERS.as_ref().map(|workers| workers.handle().clone());
        Some(workers.or_else(|| Handle::try_current().ok())?.spawn(work))
    }
}

impl<T: Send + 'static> Drop for Unfinished<T> {
    fn drop(&mut self) {
        self.move_on();
    }
}

/// Runs disk work where it blocks no call.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|cause| {
        Error::new(Code::Storage, format!("a file operation failed: {cause}")).hint("please report this")
    })?
}
