//! Whether a path may be read or written, and how a refusal is explained.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use toolcell_core::ceiling::Bound;
use toolcell_core::text::toml_string;
use toolcell_core::{Denial, Denials};

use super::disk::{self, Identity};
use super::grants::Mount;
use super::hidden::holds_credentials;
use super::path::{self, below, fold, join, parts, within};
use super::walk::Route;
use super::{Grants, Kind, View};

/// The rule that keeps a path from a cell.
#[derive(Clone, Copy)]
pub(super) enum Refusal<'a> {
    NotGranted,
    Credentials,
    NotDeclared,
    Private,
    Glob(&'a str),
    Frozen,
    ReadOnly,
    LinkOut,
    /// A table of a ceiling, and its key.
    Ceiling(&'a Bound, &'static str),
    /// No line of config changes it.
    Never(&'static str),
}

impl Refusal<'_> {
    /// `shown` is the path as the config would name it.
    pub fn denial(self, shown: &str, write: bool) -> Denial {
        let key = if write { "write" } else { "read" };
        let reason = match self {
            Self::NotGranted => format!("not under `{key}`"),
            Self::LinkOut => format!("a link on the way leads outside `{key}`"),
            Self::Credentials => "hidden by default, as a well-known place for credentials".into(),
            Self::NotDeclared => format!("the tool does not declare that it needs to {key} it"),
            Self::Private => "toolcell's own files, secrets and `/proc` are always hidden".into(),
            Self::Glob(glob) => format!("hidden by `{glob}` in `hide`"),
            Self::Frozen => "no tool may change a ceiling, a configured component or a `toolcell.lock`".into(),
            Self::ReadOnly => "the tool's effect is `read`".into(),
            Self::Ceiling(bound, "hide") => format!("hidden by {}", bound.name("hide")),
            Self::Ceiling(bound, key) => bound.outside(key),
            Self::Never(reason) => reason.into(),
        };
        let grantable =
            matches!(self, Self::NotGranted | Self::LinkOut | Self::Credentials) && !shown.contains(['*', '\\']);
        let lead = if shown.starts_with(['~', '$']) { "./" } else { "" };
        Denial::new(
            key,
            shown,
            reason,
            grantable.then(|| format!("{key} = [{}]", toml_string(&[lead, shown].concat()))),
        )
    }
}

impl Grants {
    /// The rule that allows reading or writing `path`, or the denial that a call would get.
    pub fn explain(&self, path: &str, write: bool, read_only: bool) -> Result<String, Denial> {
        let denials = Denials::default();
        let view = View::new(Arc::new(self.clone()), read_only, denials.clone());
        let found = view.resolve(View::ROOT, path, Route { follow: true, write });
        if let Some(denial) = denials.take().pop() {
            return Err(denial);
        }
        // What does not exist yet is judged by where it would be.
        let name = path::extend("", parts(path));
        let (real, name) = found.map_or_else(|_| (self.locate(&name), name), |found| (found.real, found.name));
        match real.as_deref().map(|real| self.judge(real, write)) {
            Some(Ok(mount)) if !(write && read_only) => {
                Ok(format!("{} = [{}]", if mount.write { "write" } else { "read" }, toml_string(&mount.text)))
            }
            None if !write && self.leads_to_mount(&name) => {
                Ok("it is on the way to a grant, and lists only that".into())
            }
            _ => Err(self.denial(&name, real.as_deref(), write, read_only)),
        }
    }

    /// The mount that allows the access. The disk is not consulted, so a refusal reveals nothing.
    pub(super) fn judge(&self, real: &str, write: bool) -> Result<&Mount, Refusal<'_>> {
        self.check_hidden(real, write)?;
        let mut refusal = Refusal::NotGranted;
        for mount in self.mounts.iter().filter(|mount| (mount.write || !write) && within(real, &mount.real)) {
            if !holds_credentials(real, &mount.granted) {
                return Ok(mount);
            }
            refusal = Refusal::Credentials;
        }
        Err(refusal)
    }

    /// The rules that hold whatever is granted.
    pub(super) fn check_hidden(&self, real: &str, write: bool) -> Result<(), Refusal<'_>> {
        let folded = fold(real);
        if self.protected.hides(&folded) {
            return Err(Refusal::Private);
        }
        self.hidden_by_ceiling(real).map_or(Ok(()), Err)?;
        if !self.hide.is_empty() {
            // A file is hidden if any of its names is.
            let in_project = below(real, &self.project);
            let aliases = self.granted.iter().filter_map(|grant| grant.name_of(real));
            let glob = (in_project.and_then(|name| self.hide.find(name)))
                .or_else(|| aliases.filter(|name| Some(&**name) != in_project).find_map(|name| self.hide.find(&name)))
                .or_else(|| self.hide_real.find(real));
            glob.map_or(Ok(()), |glob| Err(Refusal::Glob(glob)))?;
        }
        if write && self.protected.freezes(&folded) { Err(Refusal::Frozen) } else { Ok(()) }
    }

    /// Why `name` is refused. Of several reasons, it gives one that no grant would lift.
    pub(super) fn denial(&self, name: &str, real: Option<&str>, write: bool, read_only: bool) -> Denial {
        let real = real.map_or_else(|| self.guess_real(name), Into::into);
        let refusal = match self.judge(&real, write) {
            Err(refusal @ (Refusal::Private | Refusal::Frozen)) => refusal,
            _ if let Some(refusal) = self.outside_ceiling(&real, write) => refusal,
            Err(refusal @ Refusal::Glob(_)) => refusal,
            _ if write && read_only => Refusal::ReadOnly,
            _ if !self.declares(name, write) => Refusal::NotDeclared,
            Err(refusal) => refusal,
            Ok(_) if self.locate(name).is_none() => Refusal::NotGranted,
            Ok(_) => Refusal::Never("it is another name for a hidden file"),
        };
        let absolute = real == name && self.locate(name).is_none();
        refusal.denial(&if absolute { path::absolute(name).into() } else { self.show(&real) }, write)
    }

    pub(super) fn declares(&self, name: &str, write: bool) -> bool {
        self.declared.iter().any(|(declared, writable)| (*writable || !write) && within(name, declared))
    }

    /// What a name outside the mounts most likely means. The guest's libraries drop the leading `/`.
    fn guess_real(&self, name: &str) -> String {
        const SYSTEM: [&str; 16] = [
            "Users", "Volumes", "dev", "etc", "home", "media", "mnt", "opt", "private", "proc", "root", "run", "sys",
            "tmp", "usr", "var",
        ];
        let closest =
            self.granted.iter().filter(|grant| within(name, &grant.name)).max_by_key(|grant| grant.name.len());
        let granted = closest.map(|grant| [&grant.real, &name[grant.name.len()..]].concat());
        let on_host = |top: &str| SYSTEM.contains(&top) || parts(&self.project).next() == Some(top);
        // Only the first component is looked up, and only for these few names, so nothing is told of the path itself.
        let absolute = |top| on_host(top) && disk::stat(&join(&self.project, top)).is_err();
        granted.unwrap_or_else(|| {
            if parts(name).next().is_some_and(absolute) { name.into() } else { [&self.project, name].concat() }
        })
    }

    /// Hidden files that have a second name: toolcell's own, those at the top of the project or a grant,
    /// and those nearest to the top inside a grant.
    pub(super) fn hard_links(&self) -> HashSet<Identity> {
        const MAX_ENTRIES: usize = 10_000;
        let tops: HashSet<_> = self.mounts.iter().map(|mount| &mount.real).chain([&self.project]).collect();
        let mut ahead: VecDeque<String> = tops.iter().map(|top| top.to_string()).collect();
        let (mut hidden, mut room) = (vec![], MAX_ENTRIES);
        while let Some(folder) = ahead.pop_front().filter(|_| room > 0) {
            let is_top = tops.contains(&folder);
            let entries = disk::list(&folder).into_iter().flatten().take(if is_top { MAX_ENTRIES } else { room });
            for entry in entries.flatten().flatten() {
                room -= usize::from(!is_top);
                let real = join(&folder, &entry.name);
                match self.judge(&real, false) {
                    Ok(_) if entry.kind == Kind::Directory && !tops.contains(&real) => ahead.push_back(real),
                    Ok(_) => {}
                    Err(Refusal::NotGranted) => hidden.extend(holds_credentials(&real, &folder).then_some(real)),
                    Err(_) => hidden.extend((!folder.is_empty()).then_some(real)),
                }
            }
        }
        // A grant may name a file inside a hidden folder.
        self.protected.hard_links(hidden.into_iter().filter(|real| !self.holds_mount(real)).collect())
    }
}
