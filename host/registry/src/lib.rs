//! Signed tools on OCI registries, and marketplace indexes.

pub mod files;
