//! Where the granted folders and files appear in a cell.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use toolcell_core::config::Section;
use toolcell_core::manifest::Capabilities;
use toolcell_core::{Error, Result};

use super::ceiling::Limit;
use super::disk;
use super::hidden::{Hide, Protected, holds_credentials};
use super::path::{self, below, extend, join, parts, within};

/// What [`Grants`] are made from.
pub struct Spec<'a> {
    /// The folder of the config, canonical.
    pub project: &'a Path,
    pub section: &'a Section,
    pub declared: &'a Capabilities,
    /// Absolute paths that are always hidden: state, caches, configs and secrets. They need not exist.
    pub hidden: &'a [PathBuf],
    /// Absolute paths that are never writable: the configured components, and the ceilings.
    pub frozen: &'a [PathBuf],
    /// A private folder for staged data, created on first need.
    pub scratch: &'a Path,
}

/// A folder or file that a cell can reach: one grant, or the part of it that the tool declares.
#[derive(Clone)]
pub(super) struct Mount {
    pub name: String,
    pub real: String,
    pub write: bool,
    /// The grant as written.
    pub text: String,
    /// The real path of the whole grant.
    pub granted: String,
    /// Whether it appears at its absolute path, not at its place in the project.
    pub absolute: bool,
}

/// The files that one section may reach. Built once, and shared by its calls.
#[derive(Clone)]
pub struct Grants {
    pub(super) project: String,
    /// All that the operator grants, declared or not.
    pub(super) granted: Vec<Mount>,
    pub(super) mounts: Vec<Mount>,
    /// Names, and whether for writing.
    pub(super) declared: Vec<(String, bool)>,
    pub(super) protected: Protected,
    pub(super) hide: Hide,
    /// Those of `hide` that are absolute, and so can also mean a real path.
    pub(super) hide_real: Hide,
    pub(super) limits: Vec<Limit>,
    pub(super) disk: u64,
    pub(super) scratch: PathBuf,
}

/// The name of a path from the config or a declaration, and whether it is an absolute one.
fn name_in_cell(project: &str, text: &str) -> (String, bool) {
    if text.starts_with('/') {
        return (extend("", parts(text)), true);
    }
    let full = extend(project, parts(text));
    below(&full, project).map_or_else(|| (full.clone(), true), |rest| (rest.into(), false))
}

fn with_access<'a>(read: &'a [String], write: &'a [String]) -> impl Iterator<Item = (&'a str, bool)> {
    read.iter().map(|text| (text.as_str(), false)).chain(write.iter().map(|text| (text.as_str(), true)))
}

impl Mount {
    fn new(project: &str, text: &str, write: bool) -> Result<Self> {
        let key = if write { "write" } else { "read" };
        let fail = |cause: String, hint: &str| Err(Error::config(format!("`{text}` in `{key}` {cause}")).hint(hint));
        let (name, absolute) = name_in_cell(project, text);
        let spelt = if absolute { name.clone() } else { [project, &name].concat() };
        let real = path::trace(&spelt).real;
        match disk::stat(&real) {
            Ok(_) => {}
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                return fail(format!("cannot be opened: {error}"), "correct the path or its permissions");
            }
            Err(_) if write => {}
            Err(_) => {
                return fail(
                    "does not exist".into(),
                    "create it, or correct the path; it starts at the config's folder",
                );
            }
        }
        // A link in a stranger's repository must not stand in for naming `~/.ssh`.
        let shared = parts(&real).zip(parts(&spelt)).take_while(|(a, b)| a == b).map(|(part, _)| part);
        if holds_credentials(&real, &extend("", shared)) && !holds_credentials(&name, "") {
            return fail(
                format!("is a link to `{real}`, which holds credentials"),
                "if you mean that, grant it by that path",
            );
        }
        Ok(Self { name, granted: real.clone(), real, write, text: text.into(), absolute })
    }

    /// The part of the mount that lies in `name`.
    pub fn narrowed(&self, name: &str) -> Option<Self> {
        let rest = if within(&self.name, name) { "" } else { below(name, &self.name)? };
        Some(Self { name: [&self.name, rest].concat(), real: [&self.real, rest].concat(), ..self.clone() })
    }

    /// What the cell calls `real`, by way of this mount.
    pub fn name_of(&self, real: &str) -> Option<String> {
        below(real, &self.real).map(|rest| [&self.name, rest].concat())
    }
}

impl Grants {
    /// Fails with `config` if a grant cannot be used. A `write` grant need not exist yet.
    pub fn new(spec: Spec) -> Result<Self> {
        let Spec { section, declared, .. } = spec;
        let any = section.has_files();
        if any && spec.project.to_str().is_none() {
            let message = format!("the path of the project, `{}`, is not UTF-8", spec.project.display());
            return Err(Error::config(message).hint("rename the folder"));
        }
        let project = extend("", parts(&spec.project.to_string_lossy()));
        let granted = with_access(&section.read, &section.write).map(|(text, write)| Mount::new(&project, text, write));
        let declared = with_access(&declared.read, &declared.write);
        let scratch = spec.scratch.to_owned();
        let mut this = Self {
            granted: granted.collect::<Result<_>>()?,
            mounts: Vec::new(),
            declared: declared.map(|(text, write)| (name_in_cell(&project, text).0, write)).collect(),
            protected: if any {
                Protected::new(spec.hidden.iter().chain([&scratch]), spec.frozen)
            } else {
                Protected::default()
            },
            hide: Hide::new(&section.hide)?,
            hide_real: Hide::new(section.hide.iter().filter(|glob| glob.as_str().starts_with('/')))?,
            limits: Vec::new(),
            disk: section.disk.0,
            project,
            scratch,
        };
        this.share_root();
        this.mounts = this.intersect();
        Ok(this)
    }

    /// `/` and `.` both want the root of the cell. The project gets it, and `/` the names that are left.
    fn share_root(&mut self) {
        let is_root = |mount: &Mount, absolute| mount.name.is_empty() && mount.absolute == absolute;
        if !self.granted.iter().any(|mount| is_root(mount, false)) {
            return;
        }
        for root in self.granted.extract_if(.., |mount| is_root(mount, true)).collect::<Vec<_>>() {
            let names = disk::list("").into_iter().flatten().flatten().flatten().map(|entry| join("", &entry.name));
            let free = names.filter(|name| disk::stat(&[&self.project, name.as_str()].concat()).is_err());
            self.granted.extend(free.filter_map(|name| root.narrowed(&name)));
        }
    }

    fn intersect(&self) -> Vec<Mount> {
        let mut mounts = Vec::new();
        for grant in &self.granted {
            for (name, write) in &self.declared {
                mounts.extend(grant.narrowed(name).map(|part| Mount { write: part.write && *write, ..part }));
            }
        }
        self.usable(mounts)
    }

    /// Those of the parts of grants that are not hidden, in order.
    pub(super) fn usable(&self, mut mounts: Vec<Mount>) -> Vec<Mount> {
        mounts.retain(|part| {
            self.check_hidden(&part.real, false).is_ok() && !holds_credentials(&part.real, &part.granted)
        });
        // The deepest first, so that the first match is the closest.
        mounts.sort_by(|a, b| {
            (b.name.len(), &b.name, &b.granted, b.write).cmp(&(a.name.len(), &a.name, &a.granted, a.write))
        });
        mounts.dedup_by(|a, b| (&a.name, &a.granted) == (&b.name, &b.granted));
        mounts
    }

    /// The real path of a name, if no link is on the way.
    pub(super) fn locate(&self, name: &str) -> Option<String> {
        self.mounts.iter().find_map(|mount| below(name, &mount.name).map(|rest| [&mount.real, rest].concat()))
    }

    /// The mount by which `real` is best known: at its place in the project, if the cell sees it there.
    fn home(&self, real: &str) -> Option<&Mount> {
        let holders = self.mounts.iter().filter(|mount| within(real, &mount.real));
        holders.min_by_key(|mount| (below(&mount.real, &self.project) != Some(&mount.name), mount.absolute))
    }

    pub(super) fn name_of(&self, real: &str) -> Option<String> {
        self.home(real)?.name_of(real)
    }

    /// `real` as people are shown it.
    pub(super) fn show(&self, real: &str) -> String {
        match (
            self.home(real).and_then(|mount| Some((mount.name_of(real)?, mount.absolute))),
            below(real, &self.project),
        ) {
            (Some((name, true)), _) => path::absolute(&name).into(),
            (Some((name, false)), _) => path::relative(&name).into(),
            (None, Some(rest)) => path::relative(rest).into(),
            (None, None) => path::absolute(real).into(),
        }
    }

    /// Whether `name` is a mount or on the way to one.
    pub(super) fn leads_to_mount(&self, name: &str) -> bool {
        self.mounts.iter().any(|mount| within(&mount.name, name))
    }

    /// Whether `name` must be a folder for the mounts in it to be reached.
    pub(super) fn is_above_mount(&self, name: &str) -> bool {
        name.is_empty() || self.mounts.iter().any(|mount| below(&mount.name, name).is_some_and(|rest| !rest.is_empty()))
    }

    /// The entries of the folder `name` that are mounts or on the way to one.
    pub(super) fn ways_from(&self, name: &str) -> BTreeSet<&str> {
        self.mounts.iter().filter_map(|mount| parts(below(&mount.name, name)?).next()).collect()
    }

    /// Whether `real` is a mount or holds one.
    pub(super) fn holds_mount(&self, real: &str) -> bool {
        self.mounts.iter().any(|mount| within(&mount.real, real))
    }

    pub(super) fn writable_mount_at(&self, real: &str) -> Option<&Mount> {
        self.mounts.iter().find(|mount| mount.write && mount.real == real)
    }

    pub(super) fn writable_mounts_over(&self, real: &str) -> impl Iterator<Item = &Mount> {
        self.mounts.iter().filter(move |mount| mount.write && within(real, &mount.real))
    }

    /// Whether something on the host might run a new file at `real` without being told to.
    pub(super) fn might_run(&self, real: &str) -> bool {
        let dotted = |path: &str| path.contains("/.");
        dotted(below(real, &self.project).unwrap_or(real))
            || self.writable_mounts_over(real).any(|mount| dotted(&mount.name) || within(&self.project, &mount.granted))
    }
}
