//! The HTTP server: who may come in, the REST API, and the runs that every protocol shares.
//!
//! ```text
//! listen → door (Host, Origin, auth, limits) → routes → api, and the protocols → runs, or the gate
//! ```

mod api;
mod app;
mod auth;
mod caller;
mod door;
mod error;
mod extract;
mod limits;
mod listen;
mod lobby;
mod origin;
mod routes;
mod runs;
mod sign_in;
mod unread;

pub use app::{App, Options};
pub use auth::new_token;
pub use caller::{Caller, Role};
pub use error::{ApiError, ApiResult, status_of};
pub use extract::{Body, Params, Segment, idempotency_key};
pub use limits::Permit;
pub use listen::bind;
pub use runs::{Cursor, Following, NewRun, RunEvent};
