//! What the ceilings leave of a section's files.
//!
//! Each mount is cut down to its parts inside the ceiling's folders, as it is to what the tool declares. So a
//! cell sees the way to those parts and nothing else, and every check on a real path holds for a ceiling too.

use std::sync::Arc;

use toolcell_core::Result;
use toolcell_core::ceiling::{Bound, Bounds, Folder};
use toolcell_core::config::PathGlob;

use super::access::Refusal;
use super::grants::Mount;
use super::hidden::{Hide, holds_credentials};
use super::path::{below, join, parent, parts};
use super::{Grants, disk};

/// One table of a ceiling, with its `hide` compiled.
#[derive(Clone)]
pub(super) struct Limit {
    bound: Arc<Bound>,
    hide: Hide,
}

/// A user chooses where the project's folder is, so a relative glob holds at any depth.
fn anywhere(glob: &PathGlob) -> PathGlob {
    let is_anchored = glob.as_str().contains('/') && !glob.as_str().starts_with(['/', '*']);
    is_anchored.then(|| format!("**/{}", glob.as_str()).try_into().ok()).flatten().unwrap_or_else(|| glob.clone())
}

impl Grants {
    /// Takes away whatever lies outside `bounds`.
    pub fn under(mut self, bounds: &Bounds) -> Result<Self> {
        for bound in bounds.iter() {
            let hide = Hide::new(&bound.hide.iter().flatten().map(anywhere).collect::<Vec<_>>());
            self.limits
                .push(Limit { bound: bound.clone(), hide: hide.map_err(|error| error.at(bound.place("hide")))? });
            let readable = self.mounts.iter().flat_map(|mount| self.cut(mount, bound, false));
            let both = readable.flat_map(|mount| {
                let writable = if mount.write { self.cut(&mount, bound, true) } else { vec![] };
                writable.into_iter().chain([Mount { write: false, ..mount }])
            });
            self.mounts = self.usable(both.collect());
        }
        Ok(self)
    }

    fn cut(&self, mount: &Mount, bound: &Bound, write: bool) -> Vec<Mount> {
        let Some(folders) = bound.folders(write) else { return vec![mount.clone()] };
        let part = |folder: &Folder, real: String| {
            let name = [&mount.name, below(&real, &mount.real)?].concat();
            self.opens(folder, &real).then(|| mount.narrowed(&name))?
        };
        folders
            .flat_map(|folder| self.places(folder, &mount.real).into_iter().filter_map(move |real| part(folder, real)))
            .collect()
    }

    /// What `folder` would match in `top` if the two agree so far. Each `*` further down is looked up on the disk.
    fn places(&self, folder: &Folder, top: &str) -> Vec<String> {
        folder.names(&self.project).skip(parts(top).count()).fold(vec![top.to_owned()], |places, name| {
            let within = |place: &String| match name {
                Some(name) => vec![join(place, name)],
                None => disk::list(place)
                    .into_iter()
                    .flatten()
                    .flatten()
                    .flatten()
                    .map(|it| join(place, &it.name))
                    .collect(),
            };
            places.iter().flat_map(within).collect()
        })
    }

    /// As in a config, a well-known place for credentials is opened only by naming it.
    fn opens(&self, folder: &Folder, real: &str) -> bool {
        folder.start_of(real, &self.project).is_some_and(|start| {
            let is_named = folder.names(&self.project).last() != Some(None);
            !holds_credentials(real, if is_named { start } else { parent(start) })
        })
    }

    /// The grants that the ceilings cut down or take away, in plain words.
    pub fn beyond_ceilings(&self) -> impl Iterator<Item = String> {
        self.granted.iter().filter_map(|grant| {
            let (key, reason) =
                (if grant.write { "write" } else { "read" }, self.refused_by_ceiling(&grant.real, grant.write)?);
            Some(format!("some or all of `{}` in `{key}` is {reason}", grant.text))
        })
    }

    /// Why a ceiling keeps a real path from the section, if one does.
    pub fn refused_by_ceiling(&self, real: &str, write: bool) -> Option<String> {
        Some(self.outside_ceiling(real, write)?.denial("", write).reason)
    }

    /// The ceiling whose `hide` matches a real path.
    pub(super) fn hidden_by_ceiling(&self, real: &str) -> Option<Refusal<'_>> {
        let limit = self.limits.iter().find(|limit| !limit.hide.is_empty() && limit.hide.find(real).is_some())?;
        Some(Refusal::Ceiling(&limit.bound, "hide"))
    }

    /// The ceiling that keeps a real path out of reach, whatever the section grants.
    pub(super) fn outside_ceiling(&self, real: &str, write: bool) -> Option<Refusal<'_>> {
        let beyond =
            |bound: &Bound, write| bound.folders(write).is_some_and(|mut all| !all.any(|it| self.opens(it, real)));
        self.hidden_by_ceiling(real).or_else(|| {
            self.limits.iter().find_map(|Limit { bound, .. }| {
                let key =
                    if write && beyond(bound, true) { "write" } else { beyond(bound, false).then_some("read")? };
                Some(Refusal::Ceiling(bound, key))
            })
        })
    }
}
