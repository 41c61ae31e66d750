//! A stored run, for reading.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use toolcell_core::text::{clip, one_line};
use toolcell_core::{Code, Error, Result};
use toolcell_models::{Request, Tools};
use toolcell_store::Store;
use toolcell_store::runs::{Owner, RunRef};

use crate::event::FORMAT;
use crate::tree::Tree;
use crate::{Event, Prompt, Record, Report, Start, Status, journal, session};

/// A run's journal as it stood when it was opened.
pub struct Run {
    name: RunRef,
    records: Vec<Record>,
    driven: bool,
}

impl Run {
    /// Fails with `not_found` unless `owner` has such a run.
    pub async fn open(store: &Store, owner: &Owner, id: &str) -> Result<Self> {
        Self::load(store, owner, find(store, owner, id).await?).await
    }

    /// Opens a run that the store has listed.
    pub async fn load(store: &Store, owner: &Owner, name: RunRef) -> Result<Self> {
        Self::load_if(store, owner, name, |_| true).await
    }

    /// The same, for its report and what was said. It lacks the prompts' setup, and so cannot give their requests.
    pub async fn skim(store: &Store, owner: &Owner, name: RunRef) -> Result<Self> {
        Self::load_if(store, owner, name, is_no_setup).await
    }

    async fn load_if(store: &Store, owner: &Owner, name: RunRef, wanted: fn(&str) -> bool) -> Result<Self> {
        // Looked at first, so that a run that ends meanwhile is not taken for a dead one.
        let driven = store.is_driven(owner, &name.id).await?;
        let records = read_if(store, name.number, 0, wanted).await;
        let records = records.map_err(|error| error.at(format_args!("run `{}`", name.id)))?;
        if !matches!(records.first(), Some(Record { event: Event::Started(_), .. })) {
            return Err(not_found(&name.id));
        }
        Ok(Self { name, records, driven })
    }

    /// Deletes a run that nobody is driving.
    pub async fn delete(store: &Store, owner: &Owner, id: &str) -> Result<()> {
        let _lock = journal::lock(store, owner, id).await?;
        store.delete_run(find(store, owner, id).await?.number).await
    }

    pub(crate) fn id(&self) -> &str {
        &self.name.id
    }

    pub(crate) fn number(&self) -> i64 {
        self.name.number
    }

    /// Never empty.
    pub fn records(&self) -> &[Record] {
        &self.records
    }

    /// What it was asked.
    pub fn start(&self) -> &Start {
        match &self.records[0].event {
            Event::Started(start) => start,
            _ => unreachable!("`load` refuses any other first event"),
        }
    }

    /// How it has gone so far.
    pub fn report(&self) -> Result<Report> {
        let mut tree = Tree::new(&self.name.id, Vec::new());
        self.records.iter().try_for_each(|record| tree.apply(record))?;
        let mut report = tree.totals.report;
        if report.status == Status::Running && !self.driven {
            report.status = Status::Interrupted;
        }
        Ok(report)
    }

    /// Goes through the records. With each `requested` comes the request, and the model that got it last.
    pub async fn replay(
        &self,
        store: &Store,
        mut visit: impl FnMut(&Record, Option<(Request<'_>, &str)>) -> Result<()>,
    ) -> Result<()> {
        let mut tree = self.initial(store).await?;
        // Each agent's last changed prompt, and whether its request is still to come.
        let mut changed: HashMap<&str, (Prompt, bool)> = HashMap::new();
        for (position, record) in self.records.iter().enumerate() {
            tree.apply(record)?;
            let (frame, state) = (record.frame.as_str(), tree.state(&record.frame)?);
            if let Event::Assembled(change) = &record.event {
                let last = changed.remove(frame).map(|(prompt, _)| prompt);
                changed.insert(frame, (change.apply(state, last), true));
            }
            if !matches!(record.event, Event::Requested { .. }) {
                visit(record, None)?;
                continue;
            }
            let model = match self.records[position + 1..].iter().find(|next| next.frame == frame).map(|it| &it.event) {
                Some(Event::Replied { reply, .. }) => &reply.model,
                Some(Event::Withheld(charge)) => &charge.model,
                Some(Event::ModelFailed { failure }) => &failure.model,
                _ => state.setup.models.first().map_or("", String::as_str),
            };
            match changed.get_mut(frame) {
                Some((prompt, due @ true)) => {
                    *due = false;
                    let tools = Tools::new(prompt.tools.iter().cloned());
                    visit(record, Some((prompt.request(&tools, state.capped(prompt.settings)), model)))?;
                }
                _ => visit(record, Some((state.request(), model)))?,
            }
        }
        Ok(())
    }

    pub(crate) async fn tree(&self, store: &Store) -> Result<Tree> {
        let mut tree = self.initial(store).await?;
        self.records.iter().try_for_each(|record| tree.apply(record))?;
        Ok(tree)
    }

    async fn initial(&self, store: &Store) -> Result<Tree> {
        Ok(Tree::new(&self.name.id, session::restore(store, &self.start().earlier).await?))
    }
}

/// A run's records from `seq` on, or none if it has been deleted.
pub(crate) async fn read(store: &Store, number: i64, seq: u64) -> Result<Vec<Record>> {
    read_if(store, number, seq, |_| true).await
}

/// A run's records, less those that hold its tools and changed prompts. Those are most of a short run.
pub(crate) async fn skim(store: &Store, number: i64) -> Result<Vec<Record>> {
    read_if(store, number, 0, is_no_setup).await
}

/// A record's own `type` is written before any field that could hold another.
fn is_no_setup(json: &str) -> bool {
    let kind = json.split_once(r#""type":""#).and_then(|(_, rest)| rest.split('"').next());
    !matches!(kind, Some("configured" | "assembled"))
}

async fn read_if(store: &Store, number: i64, seq: u64, wanted: fn(&str) -> bool) -> Result<Vec<Record>> {
    #[derive(Deserialize)]
    struct First {
        format: u64,
    }

    let events: Vec<Box<RawValue>> = store.events(number, seq).await?;
    let first = events.first().and_then(|first| serde_json::from_str::<First>(first.get()).ok());
    if first.is_some_and(|first| first.format > FORMAT.into()) {
        return Err(Error::new(Code::Storage, "the run was written by a newer toolcell").hint("upgrade toolcell"));
    }
    let unreadable = |error| {
        Error::new(Code::Storage, format!("cannot read the run's journal: {error}"))
            .hint("upgrade toolcell if a newer one wrote it; `toolcell runs delete` removes it")
    };
    let events = events.iter().map(|event| event.get()).filter(|json| wanted(json));
    events.map(|json| serde_json::from_str(json).map_err(unreadable)).collect()
}

pub(crate) async fn find(store: &Store, owner: &Owner, id: &str) -> Result<RunRef> {
    store.find_run(owner, id).await?.ok_or_else(|| not_found(id))
}

fn not_found(id: &str) -> Error {
    Error::new(Code::NotFound, format!("this project has no run `{}`", one_line(&clip(id, 200))))
        .hint("`toolcell runs list` shows its runs; use the folder and the `--config` that the run was started with")
}
