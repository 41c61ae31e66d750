//! Caps a cell's memories and tables as one sum. wasmtime's own limit counts each memory alone.

use toolcell_core::config::Size;
use toolcell_core::{Code, Error};
use wasmtime::ResourceLimiter;

use crate::engine::{MAX_CORE_INSTANCES, MAX_MEMORIES, MAX_TABLE_ELEMENTS, MAX_TABLES};

pub struct Limiter {
    cap: u64,
    used: u64,
}

impl Limiter {
    pub fn new(cap: u64) -> Self {
        Self { cap, used: 0 }
    }

    /// How many wasm pages memory can still grow by, with one to spare for tables.
    pub fn room(&self) -> u32 {
        (self.cap.saturating_sub(self.used) >> 16).saturating_sub(1).try_into().unwrap_or(u32::MAX)
    }

    pub fn used(&self) -> u64 {
        self.used
    }

    /// Traps rather than refuse, so that the guest cannot swallow it.
    fn take(&mut self, bytes: usize) -> wasmtime::Result<()> {
        self.used = self.used.saturating_add(bytes as u64);
        if self.used <= self.cap {
            return Ok(());
        }
        let error = Error::new(Code::Limit, format!("the tool needs more than its {} of memory", Size(self.cap)));
        Err(error.hint("raise `memory` in its section").into())
    }
}

impl ResourceLimiter for Limiter {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.take(desired.saturating_sub(current))?;
        let fits = maximum.is_none_or(|maximum| desired <= maximum);
        if !fits {
            self.used -= desired.saturating_sub(current) as u64;
        }
        Ok(fits)
    }

    fn memory_grow_failed(&mut self, cause: wasmtime::Error) -> wasmtime::Result<()> {
        Err(Error::new(Code::Limit, format!("the host has no more memory to give: {cause}")).into())
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        if desired > MAX_TABLE_ELEMENTS {
            let message = format!("the tool grew a table past {MAX_TABLE_ELEMENTS} elements");
            return Err(Error::new(Code::Limit, message).hint("tell the tool's author").into());
        }
        self.take(desired.saturating_sub(current) * size_of::<usize>()).map(|()| true)
    }

    fn instances(&self) -> usize {
        MAX_CORE_INSTANCES as usize
    }

    fn tables(&self) -> usize {
        MAX_TABLES as usize
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES as usize
    }
}
