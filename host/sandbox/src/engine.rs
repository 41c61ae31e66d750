//! The wasmtime engine: how it is tuned, how many cells it holds, and the clock that interrupts them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

use tokio::sync::Semaphore;
use toolcell_core::{Code, Error, Result};
use wasmtime::component::Linker;
use wasmtime::{Config, Enabled, InstanceAllocationStrategy, PoolingAllocationConfig};

use crate::cell::Cell;
use crate::spent::Spent;

/// Cells that run at once; further calls queue.
pub const MAX_CELLS: u32 = 128;
pub const MAX_MEMORIES: u32 = 8;
pub const MAX_TABLES: u32 = 32;
/// The pool has this many tables for each memory.
pub const TABLES_PER_CELL: u32 = 4;
pub const MAX_TABLE_ELEMENTS: usize = 200_000;
pub const MAX_CORE_INSTANCES: u32 = 512;

/// A cell gives up its thread after one or two of these.
const TICK: Duration = Duration::from_millis(1);

/// How guest memory is laid out. Code compiled for one layout does not run on the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// 4 GiB of address space for each memory, so that no access needs a bounds check.
    Roomy,
    /// Only what is used, for when address space is capped.
    Tight,
}

pub fn config(layout: Layout) -> Config {
    let mut config = Config::new();
    config.epoch_interruption(true).wasm_component_model_map(true).wasm_component_model_fixed_length_lists(true);
    // Neither is needed for a trace by function name, and both cost memory and time to load.
    config.native_unwind_info(false).generate_address_map(false);
    config.wasm_backtrace_max_frames(std::num::NonZero::new(crate::trace::MAX_FRAMES));
    if layout == Layout::Tight {
        config.memory_reservation(0).memory_reservation_for_growth(2 << 20).memory_guard_size(64 << 10);
    }
    config
}

fn pool() -> PoolingAllocationConfig {
    let mut pool = PoolingAllocationConfig::new();
    // With room for the one cell that may be waiting to be wiped.
    let cells = MAX_CELLS + MAX_MEMORIES;
    pool.total_component_instances(cells).total_memories(cells).total_stacks(cells);
    pool.total_tables(cells * TABLES_PER_CELL).total_core_instances(cells * MAX_CORE_INSTANCES);
    pool.max_memories_per_component(MAX_MEMORIES).max_memories_per_module(MAX_MEMORIES);
    pool.max_tables_per_component(MAX_TABLES).max_tables_per_module(MAX_TABLES).table_elements(MAX_TABLE_ELEMENTS);
    pool.max_core_instances_per_component(MAX_CORE_INSTANCES);
    pool.max_core_instance_size(8 << 20).max_component_instance_size(32 << 20).max_unused_warm_slots(32);
    // Wiping pages in place beats faulting them in again. Without a scan for the dirty ones, all
    // of the kept range is wiped, so it has to be small.
    let kept = if PoolingAllocationConfig::is_pagemap_scan_available() { 8 << 20 } else { 64 << 10 };
    pool.pagemap_scan(Enabled::Auto).linear_memory_keep_resident(kept).table_keep_resident(kept);
    pool
}

pub struct Engine {
    pub wasmtime: wasmtime::Engine,
    pub layout: Layout,
    pub linker: Linker<Cell>,
    pub cells: Semaphore,
    pub spent: Spent,
    ticker: Arc<Ticker>,
    ticker_thread: Thread,
}

#[derive(Default)]
struct Ticker {
    running: AtomicUsize,
    /// A cell has started since the last look.
    busy: AtomicBool,
}

impl Engine {
    pub fn new() -> Result<Self> {
        let failed =
            |error: &dyn std::fmt::Display| Error::new(Code::Limit, format!("cannot start the sandbox: {error:#}"));
        // This engine only runs code. Compiling has one of its own, usually in another process.
        let pooled = wasmtime::Engine::new(
            config(Layout::Roomy)
                .enable_compiler(false)
                .allocation_strategy(InstanceAllocationStrategy::Pooling(pool())),
        );
        let (wasmtime, layout) = match pooled {
            Ok(engine) => (engine, Layout::Roomy),
            Err(error) => {
                tracing::debug!("no room for a pool of cells, so each is allocated on demand: {error:#}");
                (
                    wasmtime::Engine::new(config(Layout::Tight).enable_compiler(false))
                        .map_err(|error| failed(&error))?,
                    Layout::Tight,
                )
            }
        };
        let linker = crate::wasi::linker(&wasmtime).map_err(|error| failed(&error))?;
        let ticker = Arc::new(Ticker::default());
        let (shared, weak) = (ticker.clone(), wasmtime.weak());
        let thread = thread::Builder::new().name("epoch".into()).spawn(move || shared.run(&weak));
        let ticker_thread = thread.map_err(|error| failed(&error))?.thread().clone();
        let (cells, spent) = (Semaphore::new(MAX_CELLS as usize), Spent::default());
        Ok(Self { wasmtime, layout, linker, cells, spent, ticker, ticker_thread })
    }

    /// Keeps the epoch ticking until the guard is dropped.
    pub fn tick(&self) -> Ticking<'_> {
        self.ticker.running.fetch_add(1, Ordering::SeqCst);
        self.ticker.busy.store(true, Ordering::Relaxed);
        self.ticker_thread.unpark();
        Ticking(&self.ticker)
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.ticker.running.store(CLOSED, Ordering::SeqCst);
        self.ticker_thread.unpark();
    }
}

const CLOSED: usize = usize::MAX;

pub struct Ticking<'a>(&'a Ticker);

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, Ordering::SeqCst);
    }
}

impl Ticker {
    /// Sleeps only once calls have stopped coming, so that a busy host never pays to wake it.
    fn run(&self, engine: &wasmtime::EngineWeak) {
        loop {
            match self.running.load(Ordering::SeqCst) {
                CLOSED => return,
                0 if !self.busy.swap(false, Ordering::Relaxed) => thread::park(),
                _ => {
                    thread::sleep(TICK);
                    engine.upgrade().inspect(wasmtime::Engine::increment_epoch);
                }
            }
        }
    }
}
