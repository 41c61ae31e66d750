//! Reading history, and going back in it by adding to it.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use toolcell_core::text::clip;
use toolcell_core::time::{self, Moment};
use toolcell_core::{Code, Error, Result};

use crate::index::PAGE;
use crate::{Draft, Item, Memories, Operation, Select, Version, input};

/// A place in an owner's history: how many versions came before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point(pub(crate) u64);

/// How one item differs between two points.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Difference {
    /// Of the item.
    pub id: String,
    /// `None` if it did not exist.
    pub before: Option<Item>,
    /// `None` if it does not exist.
    pub after: Option<Item>,
}

/// What a command changed, or would in a dry run.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Changed {
    /// Rolling back to this id, or undoing it, takes the change back. `None` if nothing was written.
    pub change_id: Option<String>,
    /// Each item that differs.
    pub changes: Vec<Difference>,
    /// The ids that were purged: by this command, or earlier, so that a rollback cannot bring them back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub purged: Vec<String>,
    /// After a purge, the other memories that have its text, now or in their history.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub still_in: Vec<String>,
}

/// Which versions a timeline shows. Times are milliseconds since 1970, and both ends count.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Timeline {
    /// From this time.
    pub since: Option<i64>,
    /// Up to this time.
    pub until: Option<i64>,
    /// Only those of this item, or those that this change or run made.
    pub id: Option<String>,
    /// At most 1,000, and 100 by default.
    pub limit: Option<usize>,
    /// How many to skip.
    pub offset: usize,
}

/// What a stretch of history did to one item.
struct Touch {
    /// The version that stood before it.
    before: Option<u64>,
    last: Version,
}

/// By the order in which they were first touched.
#[derive(Default)]
struct Touches {
    places: HashMap<String, usize>,
    list: Vec<Touch>,
}

impl Extend<Version> for Touches {
    fn extend<T: IntoIterator<Item = Version>>(&mut self, versions: T) {
        for version in versions {
            let place = *self.places.entry(version.id.clone()).or_insert(self.list.len());
            match self.list.get_mut(place) {
                Some(touch) => touch.last = version,
                None => self.list.push(Touch { before: version.previous, last: version }),
            }
        }
    }
}

impl Difference {
    fn reversed(self) -> Self {
        Self { id: self.id, before: self.after, after: self.before }
    }

    /// The drafts that bring these about. Removals come first, since they may free a key.
    pub(crate) fn drafts(changes: &[Self], operation: Operation) -> Vec<Draft> {
        let drafts = changes.iter().filter_map(|change| match (&change.before, &change.after) {
            (_, Some(item)) => Some(Draft::put(operation, item.clone())),
            (before, None) => before.as_ref().map(|item| Draft::remove(operation, &change.id, item.namespace())),
        });
        let mut drafts: Vec<_> = drafts.collect();
        drafts.sort_by_cached_key(|draft| draft.item.as_ref().map(|item| item.slot().is_some()));
        drafts
    }
}

impl Memories {
    /// The point after everything that happened up to and at `time`, in milliseconds since 1970.
    pub async fn point_at(&self, time: i64) -> Result<Point> {
        Ok(Point(self.versions(Select::LastAt(time)).await?.pop().map_or(0, |version| version.seq + 1)))
    }

    /// The point just before the change, call or run with this id, or else that of a time such as `2 hours ago`.
    pub async fn point(&self, text: &str) -> Result<Point> {
        if let Some(first) = self.versions(Select::MadeBy(text)).await?.first() {
            return Ok(Point(first.seq));
        }
        let time = self.time(text).map_err(|_| {
            let message = format!("`{}` is neither a time nor a run or call that changed a memory", clip(text, 100));
            Error::new(Code::NotFound, message)
                .hint("write a time like \"2 hours ago\" or 2030-01-31T14:00:00Z; `toolcell memory timeline` shows ids")
        })?;
        self.point_at(time).await
    }

    /// Reads a time as people write it, or as milliseconds since 1970. A date means its start.
    pub fn time(&self, text: &str) -> Result<i64> {
        self.moment(text).map(|moment| moment.start)
    }

    /// The same for the end of a stretch, where a date means all of its day.
    pub fn time_until(&self, text: &str) -> Result<i64> {
        self.moment(text).map(|moment| moment.start.max(moment.end.saturating_sub(1)))
    }

    fn moment(&self, text: &str) -> Result<Moment> {
        const DIGITS: usize = 13;
        match text.parse() {
            Ok(millis) if text.len() == DIGITS => Ok(Moment { start: millis, end: millis }),
            _ => time::parse(text, self.now()),
        }
    }

    /// Versions, newest first.
    pub async fn timeline(&self, timeline: &Timeline) -> Result<Vec<Version>> {
        let limit = input::limit(timeline.limit, 100)?;
        let start = self.point_at(timeline.since.map_or(i64::MIN, |time| time.saturating_sub(1))).await?.0;
        let end = self.point_at(timeline.until.unwrap_or(i64::MAX)).await?.0;
        let Some(id) = &timeline.id else {
            let end = end.saturating_sub(timeline.offset as u64);
            let versions = self.versions(Select::Between(start.max(end.saturating_sub(limit as u64)), end)).await?;
            return Ok(versions.into_iter().rev().collect());
        };
        let mut versions = self.versions(Select::AllOf(id)).await?;
        if versions.is_empty() {
            versions = self.versions(Select::MadeBy(id)).await?;
        }
        let within = versions.into_iter().rev().filter(|version| (start..end).contains(&version.seq));
        Ok(within.skip(timeline.offset).take(limit).collect())
    }

    /// How memories and triples differ from one point to another, or to now.
    pub async fn diff(&self, from: Point, to: Option<Point>) -> Result<Vec<Difference>> {
        let to = if let Some(to) = to { to } else { self.point_at(i64::MAX).await? };
        let changes = self.between(from.min(to), from.max(to)).await?.changes;
        Ok(if from <= to { changes } else { changes.into_iter().map(Difference::reversed).collect() })
    }

    /// Makes every memory and triple what it was at `point`, by adding versions. Baselines stay as they are.
    pub async fn rollback(&self, point: Point, dry_run: bool) -> Result<Changed> {
        let turn = self.turn().await?;
        let mut changed = self.between(point, self.point_at(i64::MAX).await?).await?;
        changed.changes = changed.changes.into_iter().map(Difference::reversed).collect();
        if !dry_run {
            changed.change_id =
                self.write(&turn, "rollback", Difference::drafts(&changed.changes, Operation::Rollback)).await?;
        }
        Ok(changed)
    }

    /// The drafts that take back what the change, call or run `id` did, and nothing else. `None` if it changed no
    /// memory, and empty if nothing is left to take back. Fails with `conflict` rather than lose a later change.
    pub async fn undoing(&self, id: &str) -> Result<Option<Vec<Draft>>> {
        let mut touches = Touches::default();
        touches.extend(self.versions(Select::MadeBy(id)).await?);
        if touches.list.is_empty() {
            return Ok(None);
        }
        let made = self.differences(touches).await?.changes;
        let mut now = self.last_of(&made.iter().map(|change| change.id.clone()).collect::<Vec<_>>()).await?;
        let (mut changes, ids) =
            (vec![], made.iter().map(|change| change.id.clone()).collect::<std::collections::HashSet<_>>());
        for change in made {
            let now = now.remove(&change.id).and_then(|version| version.item);
            if now == change.before {
                continue;
            }
            let holder = match change.before.as_ref().and_then(Item::slot) {
                Some(slot) => self.holder(&slot).await?,
                None => None,
            };
            if now != change.after || holder.is_some_and(|holder| !ids.contains(holder.id())) {
                let message = format!("the memory `{}` was changed again after `{}`", change.id, clip(id, 100));
                return Err(Error::new(Code::Conflict, message)
                    .hint("undo the later change first, or take back both with `toolcell memory rollback`"));
            }
            changes.push(change.reversed());
        }
        Ok(Some(Difference::drafts(&changes, Operation::Undo)))
    }

    /// Takes back what the change, call or run `id` did to memories, and gives the id of that change if it made one.
    /// `Gate::undo` does this for the store, together with files.
    pub async fn undo(&self, id: &str) -> Result<Option<String>> {
        let turn = self.turn().await?;
        let drafts = self.undoing(id).await?.ok_or_else(|| {
            Error::new(Code::NotFound, format!("`{}` changed no memory", clip(id, 100))).hint("the timeline shows ids")
        })?;
        self.write(&turn, "undo", drafts).await
    }

    async fn between(&self, Point(start): Point, Point(end): Point) -> Result<Changed> {
        let mut touches = Touches::default();
        for from in (start..end).step_by(PAGE) {
            touches.extend(self.versions(Select::Between(from, end.min(from + PAGE as u64))).await?);
        }
        let mut changed = self.differences(touches).await?;
        let is_baseline = |item: &Option<Item>| matches!(item, Some(Item::Baseline(_)));
        changed.changes.retain(|change| !is_baseline(&change.before) && !is_baseline(&change.after));
        Ok(changed)
    }

    async fn differences(&self, touches: Touches) -> Result<Changed> {
        let numbers: Vec<_> = touches.list.iter().filter_map(|touch| touch.before).collect();
        let mut earlier = HashMap::new();
        for numbers in numbers.chunks(PAGE) {
            earlier.extend(self.versions(Select::Numbered(numbers)).await?.into_iter().map(|it| (it.seq, it.item)));
        }
        let mut changed = Changed::default();
        for Touch { before, last } in touches.list {
            if before.is_some() && last.operation == Operation::Purge {
                changed.purged.push(last.id.clone());
            }
            let before = before.and_then(|seq| earlier.remove(&seq)?);
            if before != last.item {
                changed.changes.push(Difference { id: last.id, before, after: last.item });
            }
        }
        Ok(changed)
    }
}
