//! A change set as a person reads it.

use std::collections::HashMap;
use std::fmt::Write;
use std::time::{Duration, Instant};

use similar::udiff::UnifiedHunkHeader;
use similar::{Algorithm, ChangeTag};
use toolcell_core::config::Size;
use toolcell_core::text::{harmless, one_line};
use toolcell_core::{Digest, Result};

use super::ChangeSet;
use super::change::Change;
use super::state::{FileState, State};

/// Larger files are summarised.
const MAX_FILE: u64 = 4 << 20;
/// Lines shown for all files together, in bytes. Headers and summaries come on top.
const MAX_SHOWN: usize = 256 << 10;
/// After this, the remaining files are summarised.
const MAX_TIME: Duration = Duration::from_secs(2);

struct Differ<'a> {
    set: &'a ChangeSet,
    /// The paths that contents leave and arrive at.
    left: HashMap<Digest, &'a str>,
    arrived: HashMap<Digest, &'a str>,
    room: usize,
    deadline: Instant,
}

impl ChangeSet {
    /// A unified diff without colour, safe to show. Every change is listed; binary and huge ones are summarised.
    pub fn diff(&self) -> Result<String> {
        let only = |state: fn(&Change) -> (&State, &State)| {
            let ends = self.changes.iter().map(|change| (state(change), change.path.as_str()));
            ends.filter_map(|((this, other), path)| Some((this.file().filter(|_| other.is_absent())?.digest, path)))
                .collect()
        };
        let (left, arrived) = (only(|c| (&c.before, &c.after)), only(|c| (&c.after, &c.before)));
        let mut differ = Differ { set: self, left, arrived, room: MAX_SHOWN, deadline: Instant::now() + MAX_TIME };
        // Small files get their room first, so that a large one cannot push them out of sight.
        let mut order: Vec<_> = self.changes.iter().collect();
        order.sort_by_key(|change| size(change.before.file()) + size(change.after.file()));
        let mut texts =
            order.into_iter().map(|change| Ok((&change.real, differ.describe(change)?))).collect::<Result<Vec<_>>>()?;
        texts.sort_unstable();
        Ok(texts.into_iter().map(|(_, text)| text).collect())
    }
}

fn size(file: Option<&FileState>) -> u64 {
    file.map_or(0, |file| file.size)
}

fn is_dotted(path: &str) -> bool {
    path.split('/').any(|name| name.starts_with('.'))
}

impl Differ<'_> {
    fn describe(&mut self, change: &Change) -> Result<String> {
        let path = one_line(&change.path);
        let side = |state: &State, mark: &str| match state {
            State::Absent => "/dev/null".into(),
            _ => format!("{mark}/{}{}", path.trim_start_matches('/'), if state.is_folder() { "/" } else { "" }),
        };
        let mut text = format!("--- {}\n+++ {}\n", side(&change.before, "a"), side(&change.after, "b"));
        for (state, verb) in [(&change.before, "deleted"), (&change.after, "created")] {
            match state {
                State::Folder { .. } => _ = writeln!(text, "(folder {verb})"),
                State::Link { target } => _ = writeln!(text, "(link to {} {verb})", one_line(target)),
                _ => {}
            }
        }
        let (old, new) = (change.before.file(), change.after.file());
        match (old.and_then(|file| file.mode), new.and_then(|file| file.mode)) {
            (Some(old), Some(new)) if old != new => _ = writeln!(text, "(mode {old:o} becomes {new:o})"),
            (None, Some(new)) if new & 0o111 != 0 => _ = writeln!(text, "(mode {new:o})"),
            _ => {}
        }
        let note = match (old, new) {
            (None, None) => return Ok(text),
            (Some(old), Some(new)) if old.digest == new.digest => "same contents, with a new time or mode".into(),
            _ if size(old) + size(new) == 0 => "empty file".into(),
            (Some(old), None) if let Some(to) = self.arrived.get(&old.digest) => format!("moved to {}", one_line(to)),
            // A file may be made unasked where nothing runs it, so its lines are shown when it moves under a dot-path.
            (None, Some(new))
                if let Some(from) =
                    self.left.get(&new.digest).filter(|from| is_dotted(from) || !is_dotted(&change.path)) =>
            {
                format!("moved from {}", one_line(from))
            }
            _ => match self.lines(change, &mut text)? {
                None => return Ok(text),
                Some(why) => {
                    let show =
                        |file: Option<&FileState>| file.map_or("nothing".into(), |file| Size(file.size).to_string());
                    format!("{why}: {} becomes {}", show(old), show(new))
                }
            },
        };
        Ok(format!("{text}({note})\n"))
    }

    /// Adds the changed lines to `text`, and says why if it leaves any out.
    fn lines(&mut self, change: &Change, text: &mut String) -> Result<Option<&'static str>> {
        let files = [change.before.file(), change.after.file()];
        if files.iter().any(|file| size(*file) > MAX_FILE) || self.room == 0 || Instant::now() > self.deadline {
            return Ok(Some("too much to show"));
        }
        let [old, new] = files.map(|file| {
            let mut bytes = Vec::new();
            file.map_or(Ok(()), |file| self.set.copy(change, file, &mut bytes))?;
            Result::<_>::Ok(Some(bytes).filter(|bytes| !bytes.contains(&0)))
        });
        let (Some(old), Some(new)) = (old?, new?) else { return Ok(Some("binary")) };
        let [old, new] = [&old, &new].map(|text| text.split_inclusive(|byte| *byte == b'\n').collect::<Vec<_>>());
        let steps = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(self.deadline));
        for hunk in similar::group_diff_ops(steps, 3) {
            let _ = writeln!(text, "{}", UnifiedHunkHeader::new(&hunk));
            for line in hunk.iter().flat_map(|step| step.iter_changes(&old, &new)) {
                let shown = show_line(line.tag(), &String::from_utf8_lossy(line.value()));
                let Some(room) = self.room.checked_sub(shown.len()) else {
                    return Ok(Some("the rest is too much to show"));
                };
                self.room = room;
                text.push_str(&shown);
            }
        }
        Ok(None)
    }
}

fn show_line(tag: ChangeTag, line: &str) -> String {
    let (line, end) = line.strip_suffix('\n').map_or((line, "\n\\ No newline at end of file\n"), |line| (line, "\n"));
    // With its mark in front, such a line would look like the header of another file.
    let poses = matches!((tag, line.get(..2)), (ChangeTag::Delete, Some("--")) | (ChangeTag::Insert, Some("++")));
    format!("{tag}{}{}{end}", if poses { "\\" } else { "" }, harmless(line))
}
