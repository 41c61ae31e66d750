//! What a toolcell cell can do to the world: staged files, HTTP and secrets.

pub mod files;
pub mod http;
pub mod secrets;
