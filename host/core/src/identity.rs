//! Who a call or a run is for.

use std::fmt;

/// What a server has verified about a caller. The machine's own user has none.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Identity {
    /// The user, as policy and database roles name them.
    pub user: String,
    /// The groups that policy and roles go by.
    pub groups: Vec<String>,
    /// The caller's own token, for the destinations that the config names. It is never stored.
    pub token: Option<String>,
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Identity").field("user", &self.user).field("groups", &self.groups).finish_non_exhaustive()
    }
}
