//! Write toolcell tools in Rust. A documented function with an attribute is a tool:
//!
//! ```
//! use toolcell_sdk::{Result, tool};
//!
//! /// Count the lines of a file.
//! #[tool(effect = "read")]
//! fn count_lines(
//!     /// A file under `data`.
//!     path: &str,
//! ) -> Result<usize> {
//!     Ok(std::fs::read_to_string(path)?.lines().count())
//! }
//!
//! toolcell_sdk::component! { tools: [count_lines], read: ["data"] }
//! # fn main() {}
//! ```
//!
//! With `crate-type = ["cdylib"]`, `cargo build --target wasm32-wasip2` gives a component that
//! toolcell loads. Under `cargo test` the function is an ordinary one; see [`testing`].

#![warn(missing_docs)]

#[cfg(target_family = "wasm")]
mod cell;
mod component;
pub mod context;
mod failure;
#[cfg(feature = "http")]
pub mod http;
pub mod memory;
mod output;
mod schema;
mod service;
pub mod sql;
#[cfg(not(target_family = "wasm"))]
pub mod testing;

pub use component::{Component, Secret};
pub use failure::{Failure, Result};
pub use output::{Contents, IntoOutput, Json, Part};
/// Lists a crate's tools and declares what they need. Use it once, at the crate's root.
///
/// `tools` holds the paths of `#[tool]` functions, as they are defined. `read`, `write`, `http`,
/// `env`, `secrets` (see [`Secret`]), `memories` and `sql` are optional lists. It defines `Tools`,
/// a [`Component`].
pub use toolcell_sdk_macros::component;
/// Lets a struct or enum be a tool's parameter or result, by deriving `Serialize`, `Deserialize`
/// and `JsonSchema`. `#[serde(…)]` and `#[schemars(…)]` attributes go below it.
pub use toolcell_sdk_macros::data;
/// Makes a function a tool. Its doc comment is the description and its parameters are the arguments.
///
/// `effect` is `"read"`, `"write"` (the default) or `"destructive"`; `name` replaces the function's
/// name. A parameter can have a doc comment, `#[default(value)]`, `#[serde(…)]` and `#[schemars(…)]`.
/// The function returns any [`IntoOutput`].
pub use toolcell_sdk_macros::tool;
pub use {schemars, serde, serde_json};

/// What the macros expand to. Not a stable API.
#[doc(hidden)]
pub mod __private {
    #[cfg(target_family = "wasm")]
    pub use crate::cell::bindings::{self, export};
    pub use crate::component::{About, Tool, arguments, assert_distinct};
    pub use crate::schema::input_schema;
}
