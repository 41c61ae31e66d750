//! Wiping a cell is a good part of a short call, so it waits until the call's answer has left.

use std::sync::Arc;

use parking_lot::Mutex;
use wasmtime::Store;

use crate::cell::Cell;

/// A larger cell takes long enough to wipe that the next call should not be the one to do it.
const MAX_MEMORY: u64 = 64 << 20;

/// The one cell that may be waiting. The lock is held while it is wiped, so the pool needs room for only one.
#[derive(Default)]
pub struct Spent(Arc<Mutex<Option<Store<Cell>>>>);

impl Spent {
    /// Takes a cell that used `memory` bytes. If another is waiting, this one is wiped at once.
    pub fn wipe_soon(&self, store: Store<Cell>, memory: u64) {
        let Some(mut waiting) = self.0.try_lock().filter(|waiting| waiting.is_none() && memory <= MAX_MEMORY) else {
            return;
        };
        *waiting = Some(store);
        drop(waiting);
        // Dropping it wipes the cell, even if the runtime ends before the task has run.
        let handle = Self(self.0.clone());
        tokio::spawn(async move {
            tokio::task::yield_now().await;
            drop(handle);
        });
    }

    /// Wipes the waiting cell now, so that the next one reuses its warm slot and no second slot takes up memory.
    pub fn wipe(&self) {
        if let Some(mut waiting) = self.0.try_lock() {
            *waiting = None;
        }
    }
}

impl Drop for Spent {
    fn drop(&mut self) {
        self.wipe();
    }
}
