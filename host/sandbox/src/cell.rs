//! One cell: its state, and the loop that drives it until it ends.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Poll, ready};

use tokio::time::{Instant, Sleep};
use toolcell_core::config::Span;
use toolcell_core::{Code, Denials, Error, Result};
use toolcell_effects::files::View;
use wasmtime::component::ResourceTable;
use wasmtime::{Store, UpdateDeadline};
use wasmtime_wasi::WasiCtx;

use crate::engine::Engine;
use crate::limiter::Limiter;
use crate::wasi::filesystem::Files;
use crate::wasi::http::Requests;
use crate::wasi::output::Voice;
use crate::{Context, Control, Host, Limits, World, traps, wasi};

/// Handles multiply with what each can hold, such as a block of headers, so there are few.
pub const MAX_HANDLES: usize = 4096;

/// What one host call may copy out of the guest, beyond the output cap.
const HOSTCALL_BYTES: usize = 64 << 20;

pub struct Cell {
    pub wasi: WasiCtx,
    pub table: ResourceTable,
    pub context: Context,
    pub env: Arc<[(String, String)]>,
    pub denials: Denials,
    pub files: Files,
    pub requests: Requests,
    pub voice: Voice,
    pub limiter: Limiter,
    pub host: Option<Arc<dyn Host>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Time {
    Real,
    /// A clock that stands still and randomness that repeats, so that the answer can be cached.
    Frozen,
}

/// Runs `work` in a new cell, and returns its result with the files as the guest left them.
pub async fn run<T>(
    engine: &Engine,
    world: World,
    time: Time,
    work: impl AsyncFnOnce(&mut Store<Cell>) -> wasmtime::Result<T>,
) -> (Result<T>, Option<View>) {
    let World { context, limits, env, files, denials, control, host } = world;
    let voice = Voice::new(limits.output, host.clone());
    let requests = Requests::new(limits.requests, control.clone(), host.clone());
    let (files, uploads) = (Files::new(files), requests.uploads());
    let mut table = ResourceTable::new();
    table.set_max_capacity(MAX_HANDLES);
    let wasi = wasi::context(&env, &voice, time);
    let limiter = Limiter::new(limits.memory);
    let cell = Cell {
        wasi,
        table,
        context,
        env,
        denials,
        files: files.clone(),
        requests,
        voice: voice.clone(),
        limiter,
        host,
    };

    engine.spent.wipe();
    let mut store = Store::new(&engine.wasmtime, cell);
    store.limiter(|cell| &mut cell.limiter);
    store.set_max_component_handles(4 * MAX_HANDLES);
    store.set_hostcall_fuel(HOSTCALL_BYTES.saturating_add(limits.output.try_into().unwrap_or(usize::MAX)));
    store.set_epoch_deadline(2);
    store.epoch_deadline_callback(|_| Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now()))));

    let ticking = engine.tick();
    control.start(limits.timeout);
    let result = drive(work(&mut store), &control, &limits, |context| uploads.poll(context)).await;
    // An unfinished body looks finished once its store is gone, so those go first.
    uploads.clear();
    let cell = store.data_mut();
    (cell.table, cell.files) = (ResourceTable::new(), Files::new(None));
    // A cell that waits to be wiped must not keep the gate, and with it the store, from closing.
    cell.requests.hang_up();
    cell.host = None;
    let last_words = voice.finish();
    let memory = cell.limiter.used();
    engine.spent.wipe_soon(store, memory);
    drop(ticking);
    let result = result.and_then(|result| result.map_err(|error| traps::explain(&error, &last_words, limits.output)));
    (control.ended().map_or(result, Err), files.into_view())
}

/// Polls the guest while it may run. It comes back here at every epoch tick and whenever it waits.
async fn drive<T>(
    guest: impl Future<Output = wasmtime::Result<T>>,
    control: &Arc<Control>,
    limits: &Limits,
    poll_uploads: impl Fn(&mut std::task::Context),
) -> Result<wasmtime::Result<T>> {
    let mut guest = std::pin::pin!(guest);
    // Most calls end within their first poll, and never need a timer.
    let mut timer: Option<Pin<Box<Sleep>>> = None;
    poll_fn(|context| {
        let deadline = ready!(control.poll_go(context))?;
        if timer.is_some() && Instant::now() >= deadline {
            return Poll::Ready(Err(timed_out(limits)));
        }
        let step = guest.as_mut().poll(context);
        if !matches!(step, Poll::Ready(Err(_))) {
            poll_uploads(context);
        }
        if step.is_pending() {
            let timer = timer.get_or_insert_with(|| Box::pin(tokio::time::sleep_until(deadline)));
            if timer.deadline() != deadline {
                timer.as_mut().reset(deadline);
            }
            if timer.as_mut().poll(context).is_ready() {
                context.waker().wake_by_ref();
            }
        }
        step.map(Ok)
    })
    .await
}

fn timed_out(limits: &Limits) -> Error {
    Error::new(Code::Timeout, format!("the tool did not finish within {}", Span(limits.timeout)))
        .hint("ask it for less, or raise `timeout` in its section")
}
