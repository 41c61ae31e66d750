//! The Rust library.
