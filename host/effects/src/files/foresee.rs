//! What a change would come to, without making it.

use std::sync::Arc;

use toolcell_core::Denials;

use super::{ChangeSet, Grants, Open, View};

impl Grants {
    /// The changes that writing or deleting `path` would stage, for asking which of them need a yes.
    pub fn foresee(self: &Arc<Self>, path: &str, delete: bool) -> Option<ChangeSet> {
        let mut view = View::new(self.clone(), false, Denials::default());
        if delete {
            view.remove_file(View::ROOT, path).or_else(|_| view.remove_dir(View::ROOT, path)).ok()?;
        } else {
            for (end, _) in path.match_indices('/') {
                let _ = view.create_dir(View::ROOT, &path[..end]);
            }
            let how = Open { write: true, create: true, truncate: true, follow: true, ..Open::default() };
            let file = view.open(View::ROOT, path, how).ok()?;
            view.write(file, 0, b"\0 other contents").ok()?;
        }
        view.finish().ok()
    }
}
