//! The Model Context Protocol, revision 2026-07-28 and the older ones, on stdio and over HTTP.
#![expect(deprecated, reason = "the newest revision deprecates logging, which clients of the older ones use")]

mod desk;
mod exchange;
mod handler;
pub(crate) mod http;
mod lines;
mod shapes;
mod shortcut;
mod stdio;
mod tally;

pub use handler::serve_stdio;
pub(crate) use shapes::indented_details;

/// Names a session or a suspended call. Nobody can guess it.
fn new_token() -> String {
    toolcell_store::new_id() + &toolcell_store::new_id()
}
