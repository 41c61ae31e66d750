//! Export and import, as JSON Lines: an item on each line.

use std::collections::{HashMap, HashSet};
use std::io::{BufRead, Read};

use serde_json::{Map, Value};
use toolcell_core::file::json_fault;
use toolcell_core::text::clip;
use toolcell_core::{Code, Error, Result};
use toolcell_store::new_id;

use crate::index::segment::Kind;
use crate::index::{Filter, PAGE};
use crate::input::{self, DEFAULT_IMPORTANCE, invalid};
use crate::{Draft, Item, Memories, Operation};

const MAX_LINE: u64 = 1 << 20;
const MAX_ITEMS: usize = 5_000_000;
/// How many items one transaction stores, so that other processes get their turn at the store.
const BATCH: usize = 10_000;
/// The fields of each kind of item, so that a misspelt one is refused and not lost.
const FIELDS: [(&str, &str); 3] = [
    ("memory", "text tags importance metadata key expires superseded_by created updated"),
    ("triple", "subject predicate object confidence source metadata updated"),
    ("baseline", "query expected"),
];

impl Memories {
    /// Calls `each` with everything that stands in a namespace, or with `*` in all, oldest first.
    /// Superseded memories are among it; history and what has expired are not.
    pub async fn export(&self, namespace: Option<&str>, mut each: impl FnMut(&Item) -> Result<()>) -> Result<usize> {
        let kinds = &[Kind::Memory, Kind::Superseded, Kind::Triple, Kind::Baseline];
        let view = self.view(&Filter { kinds, namespace: input::scope(namespace)?, ..Filter::default() }, &[]).await?;
        let places: Vec<_> = view.shown().collect();
        for places in places.chunks(PAGE) {
            self.items(&view, places).await?.iter().try_for_each(|(_, item)| each(item))?;
        }
        Ok(places.len())
    }

    /// Reads JSON Lines, all of which must be valid. A line needs only `text`; those that name no namespace get
    /// `namespace`. `name` is what messages call the input.
    pub fn read_items(&self, mut input: impl BufRead, name: &str, namespace: Option<&str>) -> Result<Vec<Item>> {
        let (namespace, mut items, mut line) = (input::namespace(namespace)?, vec![], String::new());
        for number in 1.. {
            line.clear();
            let at = |error: Error| error.at(format_args!("{name}:{number}"));
            let read = input.by_ref().take(MAX_LINE + 1).read_line(&mut line);
            match read.map_err(|cause| at(invalid(cause.to_string(), "give a file of JSON Lines, saved as UTF-8")))? {
                0 => break,
                length if length as u64 > MAX_LINE || items.len() == MAX_ITEMS => {
                    let message = format!("a line is longer than 1 MiB, or there are more than {MAX_ITEMS}");
                    return Err(at(
                        Error::new(Code::Limit, message).hint("put one item on each line, and split the file")
                    ));
                }
                _ => {}
            }
            let line = line.trim_start_matches('\u{feff}').trim();
            if !line.is_empty() {
                items.push(parse(line, namespace).map_err(at)?);
            }
        }
        Ok(items)
    }

    /// Stores the items that are new or different, as one change, and gives its id and how many those were.
    /// An item replaces the one with its id. One that was purged stays purged.
    pub async fn import(&self, items: Vec<Item>, dry_run: bool) -> Result<(Option<String>, usize)> {
        let (turn, now) = (self.turn().await?, self.now());
        let mut drafts = vec![];
        let mut seen = HashMap::new();
        let mut items = items.into_iter().peekable();
        while items.peek().is_some() {
            let page: Vec<_> = items.by_ref().take(PAGE).collect();
            let stored = self.last_of(&page.iter().map(|item| item.id().into()).collect::<Vec<_>>()).await?;
            for mut item in page {
                input::check(&item)?;
                let old = stored.get(item.id());
                let home = seen
                    .entry(item.id().to_owned())
                    .or_insert_with(|| old.map_or(item.namespace(), |old| &old.namespace).to_owned());
                if home != item.namespace() {
                    let message = format!("the id `{}` belongs to the namespace `{home}`", item.id());
                    return Err(
                        Error::new(Code::Conflict, message).hint("take the `id` out of that line to import a copy")
                    );
                }
                let standing = old.and_then(|old| old.item.as_ref());
                date(&mut item, standing, None);
                if standing != Some(&item) && old.is_none_or(|old| old.operation != Operation::Purge) {
                    date(&mut item, None, Some(now));
                    drafts.push(Draft::put(Operation::Import, item));
                }
            }
        }
        let count = drafts.len();
        if dry_run || count == 0 {
            return Ok((None, count));
        }
        let (change, mut drafts) = (new_id(), drafts.into_iter().peekable());
        while drafts.peek().is_some() {
            self.append(&turn, "import", &change, drafts.by_ref().take(BATCH).collect(), None).await?;
        }
        Ok((Some(change), count))
    }
}

/// Gives an item that has no times those of `old`, if it is otherwise the same, or else `now`.
fn date(item: &mut Item, old: Option<&Item>, now: Option<i64>) {
    let mut dated = item.clone();
    let (created, updated) = match old {
        Some(Item::Memory(old)) => (old.created, old.updated),
        Some(Item::Triple(old)) => (0, old.updated),
        _ => (now.unwrap_or(0), now.unwrap_or(0)),
    };
    let fill = |time: &mut i64, known: i64| *time = if *time == 0 { known } else { *time };
    match &mut dated {
        Item::Memory(memory) => {
            fill(&mut memory.updated, if old.is_none() && memory.created != 0 { memory.created } else { updated });
            fill(&mut memory.created, if old.is_none() { memory.updated } else { created });
        }
        Item::Triple(triple) => fill(&mut triple.updated, updated),
        Item::Baseline(_) => {}
    }
    if now.is_some() || old == Some(&dated) {
        *item = dated;
    }
}

fn parse(line: &str, namespace: &str) -> Result<Item> {
    const HINT: &str = "put one object on each line, such as {\"text\": \"Ada likes tea\"}";
    let unreadable =
        |cause: serde_json::Error| invalid(clip(&json_fault(&cause, line).replace(" line 1 ", " "), 300), HINT);
    let mut fields: Map<String, Value> = serde_json::from_str(line).map_err(unreadable)?;
    fields.retain(|_, value| !value.is_null());
    // A data frame writes `7.0` in a column of whole numbers that has a gap.
    for name in ["importance", "expires", "created", "updated"] {
        if let Some(whole) = fields.get(name).and_then(Value::as_f64).filter(|number| number.fract() == 0.0) {
            fields[name] = (whole as i64).into();
        }
    }
    let guess = if fields.contains_key("subject") { "triple" } else { "memory" };
    let kind = fields.entry("kind").or_insert(guess.into()).as_str().unwrap_or_default().to_owned();
    if let Some((_, known)) = FIELDS.iter().find(|(name, _)| *name == kind) {
        let known: HashSet<_> = known.split(' ').chain(["kind", "id", "namespace"]).collect();
        if let Some(name) = fields.keys().find(|name| !known.contains(name.as_str())) {
            let guess = toolcell_core::text::nearest(name, known.iter().copied());
            let hint = guess.map_or("put it under `metadata`".into(), |guess| format!("did you mean `{guess}`?"));
            return Err(invalid(format!("a {kind} has no field `{}`", clip(name, 100)), &hint));
        }
    }
    fields.entry("namespace").or_insert(namespace.into());
    fields.entry("id").or_insert_with(|| new_id().into());
    fields.entry("importance").or_insert(DEFAULT_IMPORTANCE.into());
    fields.entry("confidence").or_insert(1.into());
    let item = serde_json::from_value(fields.into()).map_err(unreadable)?;
    input::check(&item).map(|()| item)
}
