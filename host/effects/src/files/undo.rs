//! The changes that take commits back.

use std::collections::{BTreeMap, HashMap};

use toolcell_core::{Code, Error, Result};

use super::change::{Change, Source, holds_only};
use super::state::{Current, State, no_conflict};
use super::{ChangeSet, Commit};

/// The changes that take back `commits`, given oldest first. What is already taken back is left out.
///
/// Fails with `conflict`, naming the files, if that would destroy an edit made after or between them.
pub fn undo(commits: &[Commit]) -> Result<ChangeSet> {
    reverse(commits).map_err(|error| match error.code {
        Code::Conflict => Error::new(Code::Conflict, format!("undoing would destroy a later edit: {}", error.message))
            .hint("nothing was undone; undo the later calls first, or put those files back as the call left them"),
        _ => error,
    })
}

fn reverse(commits: &[Commit]) -> Result<ChangeSet> {
    let mut histories = BTreeMap::<&str, Vec<&Change>>::new();
    for change in commits.iter().flat_map(|commit| &commit.set.changes) {
        histories.entry(&change.real).or_default().push(change);
    }
    let mut sources: HashMap<_, _> = commits.iter().flat_map(|commit| commit.set.sources.clone()).collect();
    let (mut changes, mut conflicts) = (BTreeMap::<&str, Change>::new(), Vec::new());
    // What is in a folder comes before the folder.
    for (real, history) in histories.into_iter().rev() {
        let Some(first) = history.first() else { continue };
        let current = Current::at(real, history.iter().flat_map(|change| [&change.before, &change.after]))?;
        let Some(now) = current.state.filter(|now| now.same(&first.before) || rewinds(now, &history)) else {
            conflicts.push(first.path.as_str());
            continue;
        };
        let only_details = history.iter().all(|change| change.before.same(&change.after));
        if now.same(&first.before) && !(only_details && now.details_differ(&first.before)) {
            continue;
        }
        // A folder that has gained other files stays.
        let removed = |path: &str| changes.get(path).is_some_and(|change| change.after.is_absent());
        if now.is_folder() && first.before.is_absent() && !holds_only(real, removed)? {
            continue;
        }
        let mut after = first.before.clone();
        if let (State::File(file), false) = (&mut after, only_details) {
            // With its old time, a build tool would not notice the change.
            file.modified = None;
        }
        if let Some(file) = now.file() {
            sources.entry(file.digest).or_insert_with(|| Source::Project(real.into()));
        }
        changes.insert(real, Change { before: now, after, ..(*first).clone() });
    }
    conflicts.reverse();
    no_conflict(conflicts)?;
    let set = ChangeSet { changes: changes.into_values().collect(), sources };
    set.check().map(|()| set)
}

/// Whether the commits alone lead to `now`. Some of them may have been undone already.
fn rewinds<'a>(mut now: &'a State, history: &[&'a Change]) -> bool {
    let made = history.iter().rposition(|change| change.after.same(now));
    made.is_some_and(|last| {
        history[..=last].iter().rev().all(|change| {
            let fits = change.after.same(now) || change.before.same(now);
            now = &change.before;
            fits
        })
    })
}
