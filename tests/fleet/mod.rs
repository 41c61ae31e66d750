//! Several replicas on real servers.

mod races;
mod replicas;
mod store;
mod suite;
#[cfg(feature = "temporal")]
mod temporal;

use crate::support::Project;
use crate::support::postgres::Postgres;

/// A machine of its own: its folder and its state are shared with no other. `store` is more of `[store]`.
pub fn replica(postgres: &Postgres, probe: &str, store: &str) -> Project {
    Project::probe(&format!("{probe}\n[store]\nurl = '{}'\n{store}", postgres.url("postgres")))
}
