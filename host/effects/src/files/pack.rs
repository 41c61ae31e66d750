//! A change set as one file: a line of JSON, and then each of its distinct contents in the order that they are named.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use toolcell_core::{Error, Result};

use super::ChangeSet;
use super::arena::create_private;
use super::change::{Change, Source};
use super::commit::step;
use super::state::FileState;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header<T> {
    version: u32,
    changes: T,
}

fn contents(changes: &[Change]) -> impl Iterator<Item = (&Change, &FileState)> {
    let mut seen = HashSet::new();
    let files =
        changes.iter().flat_map(|c| [c.before.file(), c.after.file()].into_iter().flatten().map(move |file| (c, file)));
    files.filter(move |(_, file)| seen.insert(file.digest))
}

/// The change set whose contents follow a header of `start` bytes in the file at `path`.
fn packed(changes: Vec<Change>, path: &Path, mut start: u64) -> ChangeSet {
    let path = Arc::<Path>::from(path);
    let mut sources = HashMap::new();
    for (_, file) in contents(&changes) {
        sources.insert(file.digest, Source::Packed(path.clone(), start));
        start = start.saturating_add(file.size);
    }
    ChangeSet { changes, sources }
}

/// Writes the pack whole or not at all, and gives the change set as it is read from there.
pub fn save(set: &ChangeSet, path: &Path) -> Result<ChangeSet> {
    let fail = |error| Error::storage(format_args!("save `{}`", path.display()), error);
    let (dir, part) = (path.parent().unwrap_or(path), path.with_extension("part"));
    let new_folders = dir.ancestors().take_while(|dir| !dir.exists()).count();
    let mut header =
        serde_json::to_vec(&Header { version: VERSION, changes: &set.changes }).map_err(|e| fail(e.into()))?;
    header.push(b'\n');
    let write = || {
        create_private(dir).map_err(fail)?;
        let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&part).map_err(fail)?;
        let mut out = BufWriter::new(&file);
        out.write_all(&header).and_then(|()| step()).map_err(fail)?;
        contents(&set.changes).try_for_each(|(change, file)| set.copy(change, file, &mut out))?;
        out.flush().and_then(|()| file.sync_all()).and_then(|()| fs::rename(&part, path)).map_err(fail)?;
        dir.ancestors()
            .take(new_folders + 1)
            .try_for_each(|dir| File::open(dir)?.sync_all())
            .and_then(|()| step())
            .map_err(fail)
    };
    write().inspect_err(|_| _ = fs::remove_file(&part))?;
    Ok(packed(set.changes.clone(), path, header.len() as u64))
}

pub fn load(path: &Path) -> Result<ChangeSet> {
    let fail = |cause: &dyn std::fmt::Display| {
        Error::storage(format_args!("read the saved changes `{}`", path.display()), cause)
    };
    let mut line = Vec::new();
    File::open(path)
        .and_then(|file| BufReader::new(file).read_until(b'\n', &mut line))
        .map_err(|error| fail(&error).hint("saved changes are deleted once they are older than `retention.undo`"))?;
    let damaged = |error: serde_json::Error| fail(&error).hint("the file is damaged");
    let Header { version, changes } =
        serde_json::from_slice::<Header<&serde_json::value::RawValue>>(&line).map_err(damaged)?;
    if version != VERSION {
        return Err(fail(&format_args!("they have version {version}")).hint("a newer toolcell saved them; upgrade"));
    }
    Ok(packed(serde_json::from_str(changes.get()).map_err(damaged)?, path, line.len() as u64))
}
