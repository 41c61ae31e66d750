//! Memories for a terminal.

use std::time::{Duration, UNIX_EPOCH};

use toolcell_core::text::{clip, one_line};
use toolcell_memory::{Changed, Difference, Health, Item, Memory, Merge};

use crate::output::{DIM, GREEN, RED, YELLOW, note};

/// How many differences, misses or conflicts are shown. `--json` has them all.
const MAX_LINES: usize = 200;

/// To the millisecond, so that it can be given back as the time to go to.
pub fn time(millis: i64) -> String {
    const LAST: i64 = 253_402_300_799_000;
    humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(millis.clamp(0, LAST).unsigned_abs()))
        .to_string()
}

pub fn short(text: &str) -> String {
    one_line(&clip(text, 300)).into()
}

pub fn memory(memory: &Memory) -> String {
    let key = memory.key.as_ref().map_or_else(String::new, |key| format!("{} = ", short(key)));
    let mut marks = memory.tags.clone();
    marks.extend((memory.namespace != "default").then(|| format!("in {}", memory.namespace)));
    marks.extend(memory.superseded_by.iter().map(|id| format!("superseded by {id}")));
    let marks = if marks.is_empty() { String::new() } else { format!("  [{}]", short(&marks.join(", "))) };
    format!("{key}{}{marks}", short(&memory.text))
}

fn item(item: &Item) -> String {
    if let Item::Memory(own) = item { memory(own) } else { short(&item.summary()) }
}

/// An empty list prints nothing to stdout, so that a script sees no rows.
pub fn unless_empty<T>(list: &[T], otherwise: &str, text: impl FnOnce() -> String) -> String {
    if list.is_empty() {
        note(otherwise);
        return String::new();
    }
    text()
}

fn lines<T>(list: &[T], line: impl Fn(&T) -> String) -> String {
    let more = list.len().saturating_sub(MAX_LINES);
    let more = (more > 0).then(|| format!("{DIM}and {more} more; --json lists them all{DIM:#}\n"));
    list.iter().take(MAX_LINES).map(line).chain(more).collect()
}

pub fn differences(changes: &[Difference]) -> String {
    let line = |Difference { id, before, after }: &Difference| {
        let before = before.iter().map(|it| format!("{RED}- {id}  {}{RED:#}\n", item(it)));
        before.chain(after.iter().map(|it| format!("{GREEN}+ {id}  {}{GREEN:#}\n", item(it)))).collect()
    };
    unless_empty(changes, "Nothing differs.", || lines(changes, line))
}

pub fn way_back(change_id: Option<&str>) -> String {
    change_id.map_or_else(String::new, |id| format!("{DIM}to take that back: toolcell memory undo {id}{DIM:#}\n"))
}

pub fn changed(changed: &Changed) -> String {
    let purged = lines(&changed.purged, |id| format!("{YELLOW}cannot bring back{YELLOW:#} {id}, which was purged\n"));
    let dry_run = (changed.change_id.is_none() && !changed.changes.is_empty()).then_some("Nothing was changed.\n");
    differences(&changed.changes) + &purged + dry_run.unwrap_or_default() + &way_back(changed.change_id.as_deref())
}

pub fn merges(merges: &[Merge], changed: &Changed) -> String {
    let verb = if changed.change_id.is_some() { "merged" } else { "would merge" };
    let line = |Merge { kept, merged }: &Merge| {
        format!("{}  {}\n", kept.id, memory(kept))
            + &lines(merged, |it| format!("  {DIM}{verb} {}  {}{DIM:#}\n", it.id, short(&it.text)))
    };
    unless_empty(merges, "There are no near-duplicates.", || {
        lines(merges, line) + &way_back(changed.change_id.as_deref())
    })
}

pub fn health(health: &Health) -> String {
    let Health { score, recall, freshness, consistency, memories, baselines, misses, conflicts, drift } = health;
    let moved = drift.score_change.map_or_else(String::new, |change| format!("score {change:+.3}, "));
    let text = format!(
        "score        {score:.3}\n\
         recall       {recall:.3}  {} of {baselines} baselines\n\
         freshness    {freshness:.3}  of {memories} memories\n\
         consistency  {consistency:.3}  {} conflicts\n\
         drift        {moved}{} added, {} changed, {} removed since {}\n",
        baselines - misses.len(),
        conflicts.len(),
        drift.added,
        drift.changed,
        drift.removed,
        time(drift.since),
    );
    let missed = lines(misses, |miss| {
        let recalled = miss.recalled.as_ref().map_or("nothing".into(), |it| format!("`{}`", short(&it.text)));
        let (query, expected) = (short(&miss.baseline.query), short(&miss.baseline.expected));
        format!("{RED}missed{RED:#} `{query}` recalls {recalled}, not `{expected}`\n")
    });
    text + &missed + &lines(conflicts, |ids| format!("{YELLOW}conflict{YELLOW:#} {}\n", short(&ids.join(" "))))
}
