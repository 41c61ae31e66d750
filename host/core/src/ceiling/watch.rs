//! Finding the ceilings, and following them while the process runs.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;

use super::{Ceiling, Ceilings};
use crate::file::read_text;
use crate::text::one_line;
use crate::{Error, Result};

/// The administrator's ceiling. Nothing moves it.
pub const SYSTEM: &str = "/etc/toolcell/ceiling.toml";

/// How long a look at the files holds, and how long a changed file may still be half written.
const INTERVAL: Duration = Duration::from_millis(250);

static WATCH: Mutex<Watch> = Mutex::new(Watch { files: vec![], last: None });

struct Watch {
    /// Empty until the first use, and then the system's comes first.
    files: Vec<Watched>,
    last: Option<(Instant, Result<Ceilings>)>,
}

/// Device, inode, length and `ctime`, which cannot be set back.
type Stamp = (u64, u64, u64, SystemTime);

pub(super) struct Watched {
    path: PathBuf,
    may_be_absent: bool,
    /// The latest version that could be read.
    read: Option<(Stamp, Arc<Ceiling>)>,
    /// The version before it. An editor leaves an empty file for a moment, or none, and that must lift nothing.
    before: Option<Arc<Ceiling>>,
}

/// Adds a ceiling to those of this process, for good. It fails if the file cannot be used, and so does every call from then on.
pub fn add(file: &Path) -> Result<()> {
    let path = std::path::absolute(file).unwrap_or_else(|_| file.into());
    let mut watch = WATCH.lock();
    if !watch.files().iter().any(|known| known.path == path && !known.may_be_absent) {
        watch.files.push(Watched::new(path, false));
    }
    watch.last = None;
    drop(watch);
    Ceilings::current().map(drop)
}

/// The places of this process's ceilings: [`SYSTEM`], whether or not it exists, and then those that were added.
pub fn files() -> Vec<PathBuf> {
    WATCH.lock().files().iter().map(|file| file.path.clone()).collect()
}

impl Ceilings {
    /// The ceilings as they are now, or were up to a quarter of a second ago. Fails if one cannot be read.
    pub fn current() -> Result<Self> {
        let mut watch = WATCH.lock();
        if let Some((_, last)) = watch.last.as_ref().filter(|(time, _)| time.elapsed() < INTERVAL) {
            return last.clone();
        }
        let all: Result<Vec<_>> = watch.files().iter_mut().map(Watched::look).collect();
        let now = all.map(|all| Self(all.concat().into()));
        watch.last = Some((Instant::now(), now.clone()));
        now
    }
}

impl Watch {
    fn files(&mut self) -> &mut [Watched] {
        if self.files.is_empty() {
            self.files.push(Watched::new(SYSTEM.into(), true));
        }
        &mut self.files
    }
}

impl Watched {
    pub fn new(path: PathBuf, may_be_absent: bool) -> Self {
        Self { path, may_be_absent, read: None, before: None }
    }

    /// The versions of the file that are in force.
    pub fn look(&mut self) -> Result<Vec<Arc<Ceiling>>> {
        let about = match fs::metadata(&self.path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound && self.may_be_absent && is_absent(&self.path) => {
                self.before = self.read.take().map(|(_, ceiling)| ceiling);
                return Ok(self.before.iter().cloned().collect());
            }
            about => about.map_err(|cause| unreadable(&self.path, &cause))?,
        };
        let changed = UNIX_EPOCH + Duration::new(about.ctime().max(0).unsigned_abs(), about.ctime_nsec() as u32);
        let stamp = (about.dev(), about.ino(), about.len(), changed);
        if self.read.as_ref().is_none_or(|(known, _)| *known != stamp) {
            let text = read_text(&self.path).map_err(|cause| unreadable(&self.path, &cause))?;
            let earlier = self.read.replace((stamp, Arc::new(Ceiling::parse(&text, &self.path)?)));
            self.before = self.before.take().or(earlier.map(|(_, ceiling)| ceiling));
        }
        // Either way round, since a file server's clock may be ahead of ours.
        if changed.elapsed().unwrap_or_else(|ahead| ahead.duration()) >= INTERVAL {
            self.before = None;
        }
        Ok(self.before.iter().chain(self.read.iter().map(|(_, ceiling)| ceiling)).cloned().collect())
    }
}

/// Whether nothing is there, as opposed to a link on the way that leads nowhere.
fn is_absent(path: &Path) -> bool {
    let nearest = path.ancestors().find(|place| place.symlink_metadata().is_ok());
    nearest.is_some_and(|place| place != path && place.is_dir())
}

fn unreadable(path: &Path, cause: &io::Error) -> Error {
    let fix = match cause.kind() {
        ErrorKind::InvalidData => "save it as UTF-8",
        ErrorKind::PermissionDenied => "let everyone who runs toolcell read it",
        _ => "check the path, and any link on the way",
    };
    Error::config(one_line(&format!("cannot read the ceiling {}: {cause}", path.display())))
        .hint(format!("{fix}; nothing runs while a ceiling cannot be read"))
}
