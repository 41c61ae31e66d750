//! Signed tools on OCI registries, and marketplace indexes.
//!
//! Registries and marketplaces are hostile: whatever they send is capped, and counts only once it has its digest
//! or its signature. [`Admission`] is the check that an artifact passes when it is added, and again at every load.

mod admission;
mod client;
pub mod files;
pub mod index;
mod key;
mod layout;
mod login;
mod market;
pub mod page;
mod publishers;
mod pull;
mod push;
mod shelf;
mod signature;
mod transport;

pub use admission::Admission;
pub use key::SigningKey;
pub use market::{Known, Markets};
pub use pull::Artifact;
pub use push::{Upload, publish};
pub use shelf::Shelf;
#[doc(hidden)]
pub use signature::{Signature, Verifier};
pub use transport::{Progress, Transport};
