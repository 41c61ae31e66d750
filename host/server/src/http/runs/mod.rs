//! The one way to start, follow, cancel and resume a run, whatever the protocol.
//!
//! A run is a task of its own, so it outlives the request that started it. All that matters of it is in the store.

mod cancel;
mod follow;
mod log;
mod parked;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

pub use follow::Following;
use futures::FutureExt;
use futures::future::BoxFuture;
use log::Log;
pub use log::{Cursor, RunEvent};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use toolcell_agent::{Controls, Report, Run, Sink, Status, Task, Update};
use toolcell_core::text::clip;
use toolcell_core::{Approver, Code, Digest, Error, Result, trace};
use toolcell_runtime::Overrides;

use super::caller::Source;
use super::error::crashed;
use super::{ApiError, ApiResult, App, Caller};

const MAX_KEY: usize = 1024;

/// What to start.
#[derive(Default)]
pub struct NewRun {
    /// One of `[agents]`, or else `[agent]`.
    pub agent: Option<String>,
    /// Its `metadata` must be an object, or null.
    pub task: Task,
    /// Answers the run's questions with yes. It is refused unless the caller may approve their own calls.
    pub yes: bool,
    /// Lists the effects and has none, after a resume too.
    pub dry_run: bool,
    /// A second start under this key gives the first one's run.
    pub key: Option<String>,
    /// Reaches the caller with a question, if they may answer it.
    pub approver: Option<Arc<dyn Approver>>,
    /// Hear the run until it first stops.
    pub sinks: Vec<Arc<dyn Sink>>,
}

/// What the server keeps with a run, under `server` in its metadata.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Noted {
    /// Of the request, if it came with a key.
    request: Option<Digest>,
    /// How its caller came in. One user's keys may have different rights.
    source: Option<Source>,
}

impl Noted {
    /// `None` unless a server started the run.
    fn of(run: &Run) -> Option<Self> {
        Self::deserialize(run.start().metadata.get("server")?).ok()
    }
}

/// A caller, and the id of a run of theirs.
type Name = (String, String);

#[derive(Default)]
pub(super) struct Runs {
    live: Mutex<HashMap<Name, Live>>,
    parked: Mutex<HashMap<Name, parked::Parked>>,
}

impl Runs {
    fn live(&self, caller: &str, id: &str) -> Option<Live> {
        self.live.lock().get(&(caller.into(), id.into())).cloned()
    }
}

/// A run that this process drives.
#[derive(Clone)]
struct Live {
    log: watch::Receiver<Log>,
    cancel: CancellationToken,
}

impl Live {
    /// Waits for its first record, and gives the place before that.
    async fn started(&mut self) -> Result<Cursor> {
        let log =
            self.log.wait_for(|log| log.first().is_some() || log.end.is_some()).await.map_err(|_| crashed("run"))?;
        match (log.first(), &log.end) {
            (None, Some(Err(error))) => Err(error.clone()),
            (first, _) => Ok(Cursor { records: first.unwrap_or(0), ..Cursor::default() }),
        }
    }

    async fn ended(&mut self) -> Result<Report> {
        let log = self.log.wait_for(|log| log.end.is_some()).await;
        log.ok().and_then(|log| log.end.clone()).unwrap_or_else(|| Err(crashed("run")))
    }
}

fn taken(id: &str) -> ApiError {
    let message = format!("there is a run `{}` already", clip(id, 200));
    Error::new(Code::Conflict, message).hint("choose another id, or follow or resume that run").into()
}

impl App {
    /// Starts a run, and returns once it is in the store.
    pub async fn start_run(&self, caller: &Caller, new: NewRun) -> ApiResult<Following> {
        let NewRun { agent, mut task, yes, dry_run, key, approver, sinks } = new;
        let (host, yes) = (self.host(), caller.says_yes(yes)?);
        let mut noted = Noted { request: None, source: Some(caller.source().clone()) };
        let mut _turn = None;
        if let Some(key) = key {
            if !(1..=MAX_KEY).contains(&key.len()) || task.run_id.is_some() {
                let message = format!("an idempotency key is 1 to {MAX_KEY} bytes long, and stands in for `run_id`");
                return Err(ApiError::bad(message, "give a key such as a UUID, or an id, but not both"));
            }
            let Task { prompt, session, history, schema, .. } = &task;
            let request = Digest::of_json(&json!([agent, dry_run, prompt, session, history, schema]));
            let owner = caller.owner(host.gate());
            let mut id = Digest::of_parts(&[&owner.project, &owner.caller, &key].map(String::as_bytes)).to_string();
            id.truncate(32);
            _turn = Some(host.gate().store().lock(&format!("start {id}")).await?);
            if let Some(earlier) = self.started_before(caller, &id, request, yes).await? {
                return Ok(earlier);
            }
            (noted.request, task.run_id) = (Some(request), Some(id));
        }
        let id = task.run_id.get_or_insert_with(toolcell_store::new_id).clone();
        let agent = host.agent(agent.as_deref(), caller.id(), caller.identity())?;
        task.metadata = task.metadata.as_object().cloned().unwrap_or_default().into();
        task.metadata["server"] = json!(noted);
        let approver = approver.filter(|_| caller.approves_own());
        let controls = Controls { yes, dry_run, approver, sinks, ..Controls::default() };
        let live =
            self.drive(caller, &id, controls, |controls| async move { agent.run(task, controls).await }.boxed())?;
        self.follow_live(caller, &id, live.map_err(|_| taken(&id))?).await
    }

    /// The run that an earlier request with the same key started. One that a crash cut short goes on.
    async fn started_before(
        &self,
        caller: &Caller,
        id: &str,
        request: Digest,
        yes: bool,
    ) -> ApiResult<Option<Following>> {
        if let Some(mut live) = self.0.runs.live(caller.id(), id) {
            let _ = live.started().await;
        }
        let run = match self.open_run(caller, id).await {
            Err(failure) if failure.error.code == Code::NotFound => return Ok(None),
            run => run?,
        };
        if Noted::of(&run).and_then(|noted| noted.request) != Some(request) {
            let error = Error::new(Code::KeyConflict, "the key was used to start another run");
            return Err(error.hint("use a new key for a new request").into());
        }
        if run.report()?.status == Status::Interrupted {
            self.resume_run(caller, id, yes && caller.approves_own()).await?;
        }
        self.follow_run(caller, id, Cursor::default()).await.map(Some)
    }

    /// Follows a run of the caller's from `after`, whichever process drives it, and whether or not it has stopped.
    pub async fn follow_run(&self, caller: &Caller, id: &str, after: Cursor) -> ApiResult<Following> {
        let (gate, live) = (self.gate(), self.0.runs.live(caller.id(), id));
        if live.is_none() && gate.store().find_run(&caller.owner(&gate), id).await?.is_none() {
            return Err(not_found(id));
        }
        Ok(Following::new(self, caller.owner(&gate), id, after, live))
    }

    /// Drives a stopped run on, and follows it from there. One that is going on here, or is complete, is only followed.
    pub async fn resume_run(&self, caller: &Caller, id: &str, yes: bool) -> ApiResult<Following> {
        let (yes, run) = (caller.says_yes(yes)?, self.open_run(caller, id).await?);
        if run.report()?.status == Status::Completed {
            let end = Cursor { records: run.records().len() as u64, ..Cursor::default() };
            return self.follow_run(caller, id, end).await;
        }
        let controls = Controls { yes, ..Controls::default() };
        let (host, who, run_id) = (self.host(), caller.clone(), id.to_owned());
        let resume = |controls| {
            async move { host.resume(&run_id, &Overrides::default(), who.id(), who.identity(), controls).await }.boxed()
        };
        let (Ok(live) | Err(live)) = self.drive(caller, id, controls, resume)?;
        self.follow_live(caller, id, live).await
    }

    /// How a run of the caller's has gone so far.
    pub async fn run_report(&self, caller: &Caller, id: &str) -> ApiResult<Report> {
        Ok(self.open_run(caller, id).await?.report()?)
    }

    /// A run of the caller's. Another's is not found.
    pub async fn open_run(&self, caller: &Caller, id: &str) -> ApiResult<Run> {
        let gate = self.gate();
        let run = Run::open(gate.store(), &caller.owner(&gate), id).await;
        run.map_err(|error| if error.code == Code::NotFound { not_found(id) } else { error.into() })
    }

    async fn follow_live(&self, caller: &Caller, id: &str, mut live: Live) -> ApiResult<Following> {
        let start = live.started().await?;
        Ok(Following::new(self, caller.owner(&self.gate()), id, start, Some(live)))
    }

    /// Starts `work` as the run's task. The inner error is the task that it has already.
    fn drive(
        &self,
        caller: &Caller,
        id: &str,
        mut controls: Controls,
        work: impl FnOnce(Controls) -> BoxFuture<'static, Result<Report>>,
    ) -> ApiResult<Result<Live, Live>> {
        let (name, gate) = ((caller.id().to_owned(), id.to_owned()), self.gate());
        let (log, reader) = watch::channel(Log::default());
        let live = Live { log: reader, cancel: self.0.halt.child_token() };
        let places = match self.0.runs.live.lock().entry(name.clone()) {
            Entry::Occupied(going) => return Ok(Err(going.get().clone())),
            Entry::Vacant(_) if self.stopping().is_cancelled() => {
                return Err(ApiError::unavailable("the server is stopping"));
            }
            Entry::Vacant(place) => {
                let places = self.0.usage.run(caller, &gate.project().config.server.limits)?;
                place.insert(live.clone());
                places
            }
        };
        let writer = log.clone();
        controls
            .sinks
            .push(Arc::new(move |_: &str, update: Update<'_>| _ = writer.send_if_modified(|log| log.add(update))));
        (controls.cancel, controls.leave) = (live.cancel.clone(), self.0.halt.clone());
        let (app, caller, work) =
            (self.clone(), caller.clone(), AssertUnwindSafe(trace::carried(work(controls))).catch_unwind());
        self.0.work.spawn(async move {
            let end = work.await.unwrap_or_else(|_| Err(crashed("run")));
            end.iter().for_each(|report| app.note_stop(&caller, report));
            // First, so that whoever hears of the end can resume the run or start another.
            app.0.runs.live.lock().remove(&name);
            drop(places);
            log.send_modify(|log| log.end = Some(end));
        });
        Ok(Ok(live))
    }
}

fn not_found(id: &str) -> ApiError {
    let message = format!("the caller has no run `{}`", clip(id, 200));
    Error::new(Code::NotFound, message).hint("`GET /v1/runs` lists their runs").into()
}
