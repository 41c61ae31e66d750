//! The few file operations that the tools need.
//!
//! In a cell they go straight to `wasi:filesystem`: `std::fs` would add a `stat` and a hash to
//! every open and every folder entry. Elsewhere they use `std::fs`, for the tests.

#[cfg_attr(target_family = "wasm", path = "wasi.rs")]
#[cfg_attr(not(target_family = "wasm"), path = "native.rs")]
mod platform;

pub use platform::Handle;
#[cfg(test)]
pub use platform::ROOT;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    File,
    Folder,
    Link,
    Special,
}

/// Ordered by name.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub name: String,
    pub kind: Kind,
}

pub struct Stat {
    pub kind: Kind,
    pub size: u64,
}

/// `path` as the root takes it. In a cell, `data` and `/data` are the same.
fn relative(path: &str) -> &str {
    Some(path.trim_matches('/')).filter(|path| !path.is_empty()).unwrap_or(".")
}
