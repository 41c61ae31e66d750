//! The files that a cell sees, and what becomes of its changes.
//!
//! [`Grants`] say what a section may reach. Each call gets a [`View`] of them, in which changes are
//! only staged. The view ends as a [`ChangeSet`], which can be shown, parked, or made a [`Commit`].
//!
//! A path has a *name* in the cell and a *real* path on the host, which crosses no symbolic link.
//! Every decision is made on the real path, and the disk is reached only by calls that refuse to
//! follow links. So it does not matter how a file was named, or what was swapped in meanwhile.

mod access;
mod arena;
mod ceiling;
mod change;
mod commit;
mod diff;
mod disk;
mod edit;
mod finish;
mod foresee;
mod grants;
mod hidden;
mod locate;
mod pack;
mod path;
mod progress;
mod sight;
mod stage;
mod state;
#[cfg(test)]
mod tests;
mod types;
mod undo;
mod view;
mod walk;

pub use change::ChangeSet;
pub use commit::Commit;
pub use grants::{Grants, Spec};
pub use locate::{granted_path, opens_credentials, real_path};
pub use types::{Entry, Errno, Fault, Handle, Kind, Open, Stat};
pub use undo::undo;
pub use view::{MAX_READ, View};
