//! A stored run, for reading.

use serde_json::Value;
use toolcell_core::text::{clip, one_line};
use toolcell_core::{Code, Error, Result};
use toolcell_models::Request;
use toolcell_store::Store;
use toolcell_store::runs::{Owner, RunRef};

use crate::event::FORMAT;
use crate::state::State;
use crate::{Event, Record, Report, Start, Status, journal, session};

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
        // Looked at first, so that a run that ends meanwhile is not taken for a dead one.
        let driven = store.is_driven(owner, &name.id).await?;
        let records = read(store, name.number).await.map_err(|error| error.at(format_args!("run `{}`", name.id)))?;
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
        let mut state = State::new(&self.name.id, Vec::new());
        self.records.iter().try_for_each(|record| state.apply(record))?;
        if state.report.status == Status::Running && !self.driven {
            state.report.status = Status::Interrupted;
        }
        Ok(state.report)
    }

    /// Goes through the records. With each `requested` comes the request, and the model that got it last.
    pub async fn replay(
        &self,
        store: &Store,
        mut visit: impl FnMut(&Record, Option<(Request<'_>, &str)>) -> Result<()>,
    ) -> Result<()> {
        let mut state = self.initial(store).await?;
        for (position, record) in self.records.iter().enumerate() {
            state.apply(record)?;
            let model = || match self.records.get(position + 1).map(|next| &next.event) {
                Some(Event::Replied { reply, .. }) => &reply.model,
                Some(Event::ModelFailed { failure }) => &failure.model,
                _ => state.setup.models.first().map_or("", String::as_str),
            };
            visit(record, matches!(record.event, Event::Requested { .. }).then(|| (state.request(), model())))?;
        }
        Ok(())
    }

    pub(crate) async fn state(&self, store: &Store) -> Result<State> {
        let mut state = self.initial(store).await?;
        self.records.iter().try_for_each(|record| state.apply(record))?;
        Ok(state)
    }

    async fn initial(&self, store: &Store) -> Result<State> {
        Ok(State::new(&self.name.id, session::restore(store, &self.start().earlier).await?))
    }
}

/// A run's records, or none if it has been deleted.
pub(crate) async fn read(store: &Store, number: i64) -> Result<Vec<Record>> {
    let events: Vec<Value> = store.events(number, 0).await?;
    if events.first().and_then(|first| first["format"].as_u64()).is_some_and(|format| format > FORMAT.into()) {
        return Err(Error::new(Code::Storage, "the run was written by a newer toolcell").hint("upgrade toolcell"));
    }
    let unreadable = |error| {
        Error::new(Code::Storage, format!("cannot read the run's journal: {error}"))
            .hint("upgrade toolcell if a newer one wrote it; `toolcell runs delete` removes it")
    };
    events.into_iter().map(|event| serde_json::from_value(event).map_err(unreadable)).collect()
}

async fn find(store: &Store, owner: &Owner, id: &str) -> Result<RunRef> {
    store.find_run(owner, id).await?.ok_or_else(|| not_found(id))
}

fn not_found(id: &str) -> Error {
    Error::new(Code::NotFound, format!("this project has no run `{}`", one_line(&clip(id, 200))))
        .hint("`toolcell runs list` shows its runs; use the folder and the `--config` that the run was started with")
}
