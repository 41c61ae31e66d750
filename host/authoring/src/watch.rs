//! Notices when a tool's sources change. It polls, which works on every file system and needs no descriptors.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use toolcell_core::Digest;

const INTERVAL: Duration = Duration::from_millis(150);
/// A file up to this size counts as changed only if its contents are, since builds rewrite some as they were.
const MAX_COMPARED: u64 = 1 << 20;
/// Folders of dependencies and build output, by name or by a file that marks them.
const GENERATED: &[&str] = &["__pycache__", "node_modules", "target"];
const MARKERS: &[&str] = &["CACHEDIR.TAG", "pyvenv.cfg"];

/// For each file, a digest of its metadata and one of its contents.
type Snapshot = BTreeMap<PathBuf, (Digest, Digest)>;

pub struct Watcher {
    folder: PathBuf,
    /// Where the builds go, so that one does not start the next.
    output: Option<PathBuf>,
    /// The device and inode of stdout and stderr, which may be files in the folder.
    streams: Vec<(u64, u64)>,
    seen: Snapshot,
}

impl Watcher {
    /// Changes count from now on.
    pub fn new(folder: &Path, output: Option<&Path>) -> Self {
        let streams = [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()];
        let streams = streams.into_iter().flatten().flat_map(|stream| File::from(stream).metadata());
        let streams = streams.map(|about| (about.dev(), about.ino())).collect();
        let mut this = Self { folder: folder.into(), output: output.map(Into::into), streams, seen: Snapshot::new() };
        this.look();
        this
    }

    /// Returns once something has changed, and then stayed as it is for a moment.
    pub fn wait(&mut self) {
        let mut changed = false;
        loop {
            let began = Instant::now();
            match self.look() {
                false if changed => return,
                now => changed |= now,
            }
            // A huge folder is looked at less often.
            std::thread::sleep(INTERVAL.max(began.elapsed() * 10).min(INTERVAL * 20));
        }
    }

    /// Whether anything differs from the last look.
    fn look(&mut self) -> bool {
        let (mut now, mut folders) = (Snapshot::new(), vec![self.folder.clone()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let (path, name) = (entry.path(), entry.file_name());
                let name = name.to_string_lossy();
                if name.starts_with(['.', '#']) || name.ends_with('~') || name.ends_with(".log") {
                    continue;
                }
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    let generated = GENERATED.contains(&&*name) || MARKERS.iter().any(|name| path.join(name).exists());
                    folders.extend((!generated).then_some(path));
                } else if let Some(state) = fs::metadata(&path).ok().and_then(|about| self.state(&path, &about)) {
                    now.insert(path, state);
                }
            }
        }
        let old = std::mem::replace(&mut self.seen, now);
        old.len() != self.seen.len() || old.iter().zip(&self.seen).any(|(a, b)| (a.0, a.1.1) != (b.0, b.1.1))
    }

    fn state(&self, path: &Path, about: &Metadata) -> Option<(Digest, Digest)> {
        if !about.is_file()
            || self.output.as_deref() == Some(path)
            || self.streams.contains(&(about.dev(), about.ino()))
        {
            return None;
        }
        let stamp = Digest::of(format!("{:?}", (about.ino(), about.len(), about.ctime(), about.ctime_nsec())));
        match self.seen.get(path) {
            Some(known) if known.0 == stamp => Some(*known),
            _ if about.len() > MAX_COMPARED => Some((stamp, stamp)),
            _ => Some((stamp, Digest::of(fs::read(path).ok()?))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Files;

    #[test]
    fn only_a_change_to_the_sources_counts() {
        let folder = tempfile::tempdir().unwrap();
        let mut watcher = Watcher::new(folder.path(), Some(&folder.path().join("a.wasm")));
        for (path, text, counts) in [
            ("src/a.rs", "1", true),
            ("src/a.rs", "1", false),
            ("src/a.rs", "22", true),
            ("a.wasm", "1", false),
            ("src/.a.rs.swp", "1", false),
            (".build/a", "1", false),
            ("node_modules/a/b.js", "1", false),
            ("elsewhere/CACHEDIR.TAG", "1", false),
            ("elsewhere/a", "1", false),
        ] {
            let mut files = Files::default();
            files.add(path, text);
            files.write(folder.path()).unwrap();
            assert_eq!(watcher.look(), counts, "{path}");
        }
        fs::remove_file(folder.path().join("src/a.rs")).unwrap();
        assert!(watcher.look());
    }
}
