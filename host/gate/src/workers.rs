//! Where calls run.

use std::panic::AssertUnwindSafe;
use std::sync::LazyLock;
use std::task::Poll;

use futures::FutureExt;
use tokio::runtime::{Builder, Handle, Runtime};
use toolcell_core::{Code, Error, Result};

/// One thread for each core, started when a call first needs more than a moment.
static WORKERS: LazyLock<Option<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().thread_name("cell").enable_all().build().ok());

/// Runs `work` to its end, even if this future is dropped. `None` means that it panicked.
///
/// Most calls end sooner than another thread could be woken, so the first poll happens here. A call
/// that waits, or is still computing at the next epoch tick, moves to the workers and holds up nobody.
pub async fn run<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Option<T> {
    let mut work = Box::pin(AssertUnwindSafe(work).catch_unwind());
    if let Poll::Ready(done) = futures::poll!(tokio::task::unconstrained(&mut work)) {
        return done.ok();
    }
    let work = toolcell_core::trace::carried(work);
    WORKERS.as_ref().map_or_else(Handle::current, |workers| workers.handle().clone()).spawn(work).await.ok()?.ok()
}

/// Runs disk work where it blocks no call.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|cause| {
        Error::new(Code::Storage, format!("a file operation failed: {cause}")).hint("please report this")
    })?
}
