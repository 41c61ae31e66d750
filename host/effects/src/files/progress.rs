//! Which paths a commit has touched, so that reverting it leaves alone what a person did.
//!
//! The disk cannot tell a file that the commit deleted from one that a person deleted. So each path is
//! logged just before it is touched. The log starts with the id of the boot, and is believed during that
//! boot alone, which spares a sync for each path. Where the system has no such id, each line is synced.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use toolcell_core::Digest;

static BOOT: LazyLock<String> =
    LazyLock::new(|| fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().into());

pub(super) struct Progress(PathBuf);

impl Progress {
    pub fn of(dir: &Path) -> Self {
        Self(dir.join("touched"))
    }

    pub fn begin(&self) -> io::Result<()> {
        fs::write(&self.0, &*BOOT)
    }

    /// Nothing is added to a log that is lost, so that it stays unbelieved.
    pub fn note(&self, real: &str) -> io::Result<()> {
        let mut log = match File::options().append(true).open(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            log => log?,
        };
        // The line break comes first, to end a line that a full disk cut short.
        log.write_all(format!("\n{}", Digest::of(real)).as_bytes())?;
        if BOOT.is_empty() { log.sync_data() } else { Ok(()) }
    }

    /// Tells whether the commit may have touched a path. With no log to believe, it may have touched any.
    pub fn touched(&self) -> impl Fn(&str) -> bool + use<> {
        let text = fs::read_to_string(&self.0).ok().filter(|text| text.split('\n').next() == Some(&BOOT));
        let lines: Option<HashSet<String>> = text.map(|text| text.lines().map(Into::into).collect());
        move |real| lines.as_ref().is_none_or(|lines| lines.contains(&Digest::of(real).to_string()))
    }
}
