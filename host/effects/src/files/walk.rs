//! Following a guest's path to what it names, one checked step at a time.

use toolcell_core::Denial;

use super::access::Refusal;
use super::disk::{self, Meta};
use super::path::{self, extend, join, parent, parts, within};
use super::{Errno, Fault, Handle, Kind, View};

/// The components of link targets that one path may cross. A link itself counts as `LINK_COST`, which allows 40.
const MAX_STEPS: usize = 2048;
const LINK_COST: usize = 50;

/// What is at a path, staged changes included.
#[derive(Clone, Copy)]
pub(super) enum Node {
    Absent,
    /// A folder that exists only in the cell: one on the way to a grant, or a `write` grant yet to be created.
    Virtual,
    Disk(Meta),
    StagedFolder,
    StagedFile(u64),
}

impl Node {
    pub fn kind(&self) -> Result<Kind, Errno> {
        match self {
            Self::Absent => Err(Errno::NoEntry),
            Self::Virtual | Self::StagedFolder => Ok(Kind::Directory),
            Self::Disk(meta) => Ok(meta.kind),
            Self::StagedFile(_) => Ok(Kind::File),
        }
    }

    pub fn is(&self, kind: Kind) -> bool {
        self.kind() == Ok(kind)
    }

    pub fn need_folder(&self) -> Result<(), Errno> {
        if self.kind()? == Kind::Directory { Ok(()) } else { Err(Errno::NotDirectory) }
    }
}

/// A path that the cell may read. Its folder exists.
pub(super) struct Found {
    pub name: String,
    /// Missing for a folder that is only on the way to a grant.
    pub real: Option<String>,
    pub node: Node,
}

#[derive(Clone, Copy)]
pub(super) struct Route {
    /// Whether to follow a link at the end.
    pub follow: bool,
    /// Whether a denial on the way is one of writing.
    pub write: bool,
}

/// Whether the path can only name a folder.
pub(super) fn wants_folder(path: &str) -> bool {
    path.ends_with('/') || path.ends_with("/.")
}

impl View {
    /// Records the denial, and gives the fault for it.
    pub(super) fn deny(&self, denial: Denial) -> Fault {
        self.denials.push(denial).map_or_else(Fault::Fatal, |()| Errno::Access.into())
    }

    pub(super) fn refuse(&self, name: &str, real: Option<&str>, write: bool) -> Fault {
        self.deny(self.grants.denial(name, real, write, self.read_only))
    }

    /// Refuses what no config allows.
    pub(super) fn forbid(&self, real: &str, write: bool, reason: &'static str) -> Fault {
        self.deny(Refusal::Never(reason).denial(&self.grants.show(real), write))
    }

    fn start<'a>(&'a self, at: Handle, path: &str) -> Result<&'a str, Errno> {
        let folder = self.folder_name(at)?;
        path::check(path)?;
        match path.as_bytes().first() {
            None => Err(Errno::NoEntry),
            Some(b'/') => Ok(""),
            Some(_) => Ok(folder),
        }
    }

    /// The name and real path, if the path is readable and needs no walk unless the disk has a link on the way.
    pub(super) fn shortcut(&self, at: Handle, path: &str) -> Option<(String, String)> {
        if !self.stage.is_empty() || wants_folder(path) || parts(path).any(|part| part == "..") {
            return None;
        }
        let name = extend(self.start(at, path).ok()?, parts(path));
        let real = self.grants.locate(&name)?;
        (path::check(&real).is_ok() && self.grants.judge(&real, false).is_ok()).then_some((name, real))
    }

    pub(super) fn resolve(&self, at: Handle, path: &str, route: Route) -> Result<Found, Fault> {
        if let Some((name, real)) = self.shortcut(at, path)
            && let Ok(meta) = disk::stat(&real)
            && meta.kind != Kind::Symlink
            && !self.is_hidden_twin(&meta)
        {
            return Ok(Found { name, real: Some(real), node: Node::Disk(meta) });
        }
        let route = Route { follow: route.follow || wants_folder(path), ..route };
        let mut found = self.walk(self.start(at, path)?, &parts(path).collect::<Vec<_>>(), route)?;
        if !wants_folder(path) {
            if self.awaits_file(&found) {
                found.node = Node::Absent;
            }
        } else if found.node.kind().is_ok() {
            found.node.need_folder()?;
        }
        Ok(found)
    }

    fn walk(&self, start: &str, mut ahead: &[&str], route: Route) -> Result<Found, Fault> {
        let mut here = self.enter(start.into())?.ok_or_else(|| self.refuse(start, None, route.write))?;
        let mut steps = MAX_STEPS;
        while let [part, rest @ ..] = ahead {
            here.node.need_folder()?;
            if *part == ".." && here.name.is_empty() {
                return self.walk_outside(ahead, route);
            }
            ahead = rest;
            let name = extend(&here.name, [*part]);
            if rest.first().is_some_and(|next| self.grants.leads_to_mount(&join(&name, next))) {
                here = Found { name, real: None, node: Node::Virtual };
                continue;
            }
            // A denial names all that was asked for, so that the line it suggests is the one needed.
            let whole = |from: &str| extend(from, rest.iter().copied().take_while(|part| *part != ".."));
            here = self.enter(name.clone())?.ok_or_else(|| self.refuse(&whole(&name), None, route.write))?;
            if let Some(link) = &here.real
                && here.node.is(Kind::Symlink)
                && (route.follow || !rest.is_empty())
            {
                // Rules hold for a path as it is spelt, as well as for where it leads.
                if self.grants.judge(&whole(link), false).is_err() {
                    return Err(self.refuse(&whole(&name), None, route.write));
                }
                here = self.follow(link, &mut steps)?.map_err(|refusal| {
                    let refusal = match refusal {
                        // Only the verdict is told, never where the link leads.
                        _ if let Some(refusal) =
                            self.grants.outside_ceiling(&path::trace(&whole(link)).real, route.write) =>
                        {
                            refusal
                        }
                        Refusal::NotGranted if route.write && self.read_only => Refusal::ReadOnly,
                        Refusal::NotGranted => Refusal::LinkOut,
                        _ => Refusal::Never("a link on the way leads to a hidden path"),
                    };
                    self.deny(refusal.denial(&self.grants.show(&whole(link)), route.write))
                })?;
            }
        }
        Ok(here)
    }

    /// Above the root lies the project's parent, of which a cell sees only what is granted by absolute path.
    fn walk_outside(&self, ahead: &[&str], route: Route) -> Result<Found, Fault> {
        let name = extend(&self.grants.project, ahead.iter().copied());
        if self.grants.mounts.iter().any(|mount| mount.absolute && within(&name, &mount.name)) {
            return self.walk("", &parts(&name).collect::<Vec<_>>(), route);
        }
        let refusal = self.grants.outside_ceiling(&name, route.write).unwrap_or(Refusal::NotGranted);
        let mut denial = refusal.denial(&ahead.join("/"), route.write);
        let grantable = !within(&name, &self.grants.project) && self.grants.check_hidden(&name, route.write).is_ok();
        if !grantable || !self.grants.declares(&name, route.write) || (route.write && self.read_only) {
            denial.allow = None;
        }
        Err(self.deny(denial))
    }

    /// Where a link leads. Its target means what it means on the host, and is looked at only where it is granted.
    fn follow(&self, link: &str, steps: &mut usize) -> Result<Result<Found, Refusal<'_>>, Fault> {
        let target = disk::read_link(link)?;
        *steps = steps.checked_sub(LINK_COST + parts(&target).count()).ok_or(Errno::Loop)?;
        let mut real = String::from(if target.starts_with('/') { "" } else { parent(link) });
        let mut node = Node::Virtual;
        for part in parts(&target) {
            node.need_folder()?;
            real = extend(&real, [part]);
            node = match self.grants.judge(&real, false) {
                Ok(_) => self.look(&real)?.unwrap_or(Node::Absent),
                Err(_) if self.grants.holds_mount(&real) => Node::Virtual,
                Err(refusal) => return Ok(Err(refusal)),
            };
            if node.is(Kind::Symlink) {
                match self.follow(&real, steps)? {
                    Ok(found) => (real, node) = (found.real.unwrap_or_default(), found.node),
                    refused => return Ok(refused),
                }
            }
        }
        let Some(name) = self.grants.judge(&real, false).ok().and_then(|_| self.grants.name_of(&real)) else {
            return Ok(Err(Refusal::NotGranted));
        };
        Ok(self.look(&real)?.map(|node| Found { name, real: Some(real), node }).ok_or(Refusal::Private))
    }

    /// What is at `name`, whose folder is known to exist; `None` if the cell may not know.
    pub(super) fn enter(&self, name: String) -> Result<Option<Found>, Fault> {
        let real = self.grants.locate(&name).filter(|real| self.grants.judge(real, false).is_ok());
        let node = real.as_deref().map(|real| self.look(real)).transpose()?.flatten();
        Ok(match node {
            None | Some(Node::Absent) if self.grants.is_above_mount(&name) => {
                Some(Found { name, real, node: Node::Virtual })
            }
            node => node.map(|node| Found { name, real, node }),
        })
    }

    /// What is at a readable path; `None` for a hard link to a hidden file.
    pub(super) fn look(&self, real: &str) -> Result<Option<Node>, Fault> {
        path::check(real)?;
        if let Some(node) = self.stage.node(real) {
            return Ok(Some(node));
        }
        match disk::stat(real) {
            Ok(meta) => Ok((!self.is_hidden_twin(&meta)).then_some(Node::Disk(meta))),
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error.into()),
            Err(_) if self.grants.writable_mount_at(real).is_some() => Ok(Some(Node::Virtual)),
            Err(_) => Ok(Some(Node::Absent)),
        }
    }

    pub(super) fn is_hidden_twin(&self, meta: &Meta) -> bool {
        meta.kind == Kind::File
            && meta.links > 1
            && self.hard_links.get_or_init(|| self.grants.hard_links()).contains(&meta.identity)
    }

    /// Whether it is a grant such as `notes.txt` that is yet to be created, and so more likely a file.
    pub(super) fn awaits_file(&self, found: &Found) -> bool {
        let as_folder = found
            .real
            .as_deref()
            .and_then(|real| self.grants.writable_mount_at(real))
            .is_some_and(|mount| mount.text.ends_with('/'));
        self.is_vacant(found) && !as_folder && path::split(&found.name).1.contains('.')
    }

    /// Whether something can be created there. An unused `write` grant can become a file or a folder.
    pub(super) fn is_vacant(&self, found: &Found) -> bool {
        match (found.node, &found.real) {
            (Node::Absent, _) => true,
            (Node::Virtual, Some(real)) => {
                !self.grants.is_above_mount(&found.name) && self.stage.children(real).next().is_none()
            }
            _ => false,
        }
    }
}
