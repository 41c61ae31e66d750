//! Signed tools on OCI registries, and marketplace indexes.
