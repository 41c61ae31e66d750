//! Connections that have shown no token yet. They have room of their own, so they never take a caller's.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use tokio_util::sync::CancellationToken;

use super::limits::{Gauge, Permit};
use super::{ApiError, ApiResult};

const MAX_STRANGERS: u64 = 4096;

/// What closes each connection, the oldest first.
type Strangers = Arc<Mutex<BTreeMap<u64, CancellationToken>>>;

pub struct Lobby {
    strangers: Strangers,
    room: usize,
    arrivals: u64,
}

/// A connection's place: in the lobby, and then among the callers'.
pub struct Seat {
    strangers: Strangers,
    number: u64,
    place: OnceLock<Permit>,
}

impl Lobby {
    /// It leaves most of the process's descriptors to callers and their cells.
    pub fn new() -> Self {
        let room = getrlimit(Resource::Nofile).current.map_or(MAX_STRANGERS, |most| MAX_STRANGERS.min(most / 4));
        Self { strangers: Strangers::default(), room: room as usize, arrivals: 0 }
    }

    /// There is always room, since the stranger who came first is closed to make it.
    pub fn enter(&mut self, close: CancellationToken) -> Seat {
        self.arrivals += 1;
        let mut strangers = self.strangers.lock();
        if strangers.len() >= self.room
            && let Some((_, oldest)) = strangers.pop_first()
        {
            oldest.cancel();
        }
        strangers.insert(self.arrivals, close);
        Seat { strangers: self.strangers.clone(), number: self.arrivals, place: OnceLock::new() }
    }
}

impl Seat {
    /// Counts the connection as a caller's from now on.
    pub fn take_place(&self, connections: &Gauge, limit: u32) -> ApiResult<()> {
        if self.place.get().is_none() {
            let full = || ApiError::unavailable("the server has too many connections");
            let _ = self.place.set(connections.take(limit).ok_or_else(full)?);
            self.strangers.lock().remove(&self.number);
        }
        Ok(())
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.strangers.lock().remove(&self.number);
    }
}
