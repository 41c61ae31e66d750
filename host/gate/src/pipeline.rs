//! The steps of a call, in order.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use toolcell_core::ceiling::ASK_THE_ADMINISTRATOR;
use toolcell_core::config::{SecretSource, Size};
use toolcell_core::policy::Verdict;
use toolcell_core::schema::signature;
use toolcell_core::text::clip;
use toolcell_core::{Call, Code, Digest, Error, Outcome, Output, Part, Result, crash_point};
use toolcell_effects::files::{ChangeSet, View};
use toolcell_store::audit::Entry;
use toolcell_store::commits::Intent;
use toolcell_store::keys::{self, Seen, Success};
use toolcell_store::{Lock, Store, new_id};

use crate::catalog::Tool;
use crate::commit::take_turn;
use crate::flight::{Flight, Key, unless_stopped};
use crate::provider::Bound;
use crate::{Gate, workers};

const MAX_ARGUMENTS: Size = Size(16 << 20);
const MAX_KEY: usize = 1024;
/// The bytes of arguments, with `OVERHEAD` for each call, that may be running or queued at once.
pub const ROOM: u32 = 512 << 20;
const OVERHEAD: u32 = 32 << 10;

/// How a call that did not fail came by its result.
enum Done {
    Ran(Success),
    /// Its commit has put it on the record already.
    Committed(Success),
    Cached(Success),
    Replayed {
        call_id: String,
        result: Success,
    },
}

pub async fn run(gate: Gate, call: Call, stop: CancellationToken) -> Outcome {
    let began = Instant::now();
    let mut entry = Entry {
        project: gate.project().id().into(),
        call_id: new_id(),
        tool: clip(&call.tool, 100).into(),
        caller: call.caller.clone(),
        run_id: call.run_id.clone(),
        dry_run: call.dry_run,
        ..Entry::default()
    };
    let arguments: Arc<str> = call.arguments.to_string().into();
    let mut outcome = Outcome::new(String::new(), Ok(Output::default()));
    // Both live until the record is written, so that whoever waits for the key finds its result.
    let (mut key_lock, mut key, mut fenced) = (None, None, None);

    let place = gate.0.room.try_acquire_many(arguments.len().min(MAX_ARGUMENTS.0 as usize) as u32 + OVERHEAD);
    let admitted = match place {
        Ok(_) => unless_stopped(&stop, admit(&gate, &call, &arguments, &mut entry)).await,
        Err(_) => Err(Error {
            retryable: true,
            ..Error::new(Code::Limit, "too many calls are waiting").hint("try again soon")
        }),
    };
    let done = match admitted {
        Err(error) => Err(error),
        Ok((tool, invocation)) => {
            let flight = Arc::new(Flight {
                key: call
                    .key
                    .filter(|_| !call.dry_run)
                    .map(|text| key_of(&entry, text, &call.arguments, call.identity.as_deref())),
                gate: gate.clone(),
                tool,
                entry: entry.clone(),
                arguments: arguments.clone(),
                identity: call.identity,
                yes: call.yes,
                approver: call.approver,
                observer: call.observer,
                stop,
                in_run: call.tenure.map(|tenure| gate.store().during(tenure)),
                fenced: Default::default(),
                denials: Default::default(),
                notes: Default::default(),
            });
            let done = flight
                .fly(&invocation, &mut key_lock, began)
                .await
                .map_err(|error| flight.tool.granted.bounds.advise(error));
            let notes = std::mem::take(&mut *flight.notes.lock());
            (outcome.denied, outcome.effects, outcome.approval_id) =
                (flight.denials.take(), notes.requests, notes.approval_id);
            (entry.decisions, key) = (notes.decisions, flight.key_id());
            // A call is recorded even if it has been lost, unless its record would store a result or memories.
            let stores = |done: &Done| key.is_some() || matches!(done, Done::Ran(result) if result.memories.is_some());
            fenced = flight.fence().filter(|_| done.as_ref().is_ok_and(stores)).cloned();
            done
        }
    };

    let recorded = match &done {
        Ok(Done::Committed(_)) => Ok(()),
        done => {
            record(fenced.as_ref().unwrap_or(gate.store()), &mut entry, done, &outcome, key, &arguments, began).await
        }
    };
    crash_point();
    drop(key_lock);
    (outcome.call_id, outcome.replayed, outcome.cached) = (entry.call_id, entry.replayed, entry.cached);
    // A doubt says more than that the store failed too.
    let recorded = if done.as_ref().is_err_and(|error| error.code == Code::InDoubt) { Ok(()) } else { recorded };
    outcome.result = recorded.and(done).map(|done| {
        let (Done::Ran(result) | Done::Committed(result) | Done::Cached(result) | Done::Replayed { result, .. }) = done;
        (outcome.denied, outcome.effects) = (result.denied, result.effects);
        result.output
    });
    outcome
}

/// Find tool → policy → validate arguments.
async fn admit(gate: &Gate, call: &Call, json: &str, entry: &mut Entry) -> Result<(Arc<Tool>, Bound)> {
    if let Some(toolcell_core::Restraint::Refuse(error)) = call.restraint.as_deref() {
        entry.decisions.push(error.message.clone());
        return Err(error.clone());
    }
    let tool =
        crate::restraint::restrained(gate.find(&call.tool, call.identity.as_deref()).await?, call.restraint.as_deref());
    entry.component = Some(tool.granted.component.digest());
    if tool.verdict.is_denied() {
        entry.decisions.push(tool.verdict.rule());
        return Err(denied(gate, &tool));
    }
    if json.len() as u64 > MAX_ARGUMENTS.0 {
        let message = format!("the arguments are larger than {MAX_ARGUMENTS}");
        return Err(Error::new(Code::Limit, message).hint("put the data in a granted file, and pass its path"));
    }
    if call.key.as_ref().is_some_and(|key| key.is_empty() || key.len() > MAX_KEY) {
        let message = format!("an idempotency key is 1 to {MAX_KEY} bytes long");
        return Err(Error::new(Code::InvalidArguments, message).hint("give a key such as a UUID, or none"));
    }
    let component = &tool.granted.component;
    let bound = match tool.stand_in(&call.arguments) {
        Ok(None) => component.bind(tool.index, &call.arguments, json).await,
        Ok(Some(stand_in)) => component.bind(tool.index, &stand_in, &stand_in.to_string()).boxed().await,
        Err(error) => Err(error),
    };
    let invocation = bound.map_err(|error| match error.code {
        Code::InvalidArguments => {
            error.hint(format!("`{}` takes {}", tool.info.name, signature(&tool.info.input_schema)))
        }
        _ => error,
    })?;
    Ok((tool, invocation))
}

fn denied(gate: &Gate, tool: &Tool) -> Error {
    let (name, config) = (&tool.info.name, &gate.project().config);
    let place = || config.place_of(&tool.verdict.source().keys());
    let hint = match &tool.verdict {
        verdict if verdict.source().ceiling.is_some() => ASK_THE_ADMINISTRATOR.into(),
        _ if gate.project().file().is_none() => {
            "with no config, files are read-only; `toolcell init` writes one".into()
        }
        Verdict::Denied(_) => format!("to allow it, change `deny` at {}", place()),
        _ => format!("to allow it, add \"{name}\" to `allow` at {}", place()),
    };
    Error::new(Code::Denied, format!("`{name}` may not be called: {}", tool.verdict.rule())).hint(hint)
}

fn key_of(entry: &Entry, text: String, arguments: &Value, identity: Option<&toolcell_core::Identity>) -> Key {
    let id = keys::key_id(&entry.project, &entry.caller, &text);
    let request = Digest::of_parts(&[&id.0, entry.tool.as_bytes(), &Digest::of_json(arguments).0]);
    // One caller may act for several users, and none may get another's stored rows.
    let other = identity.filter(|identity| identity.user != entry.caller);
    Key { request: other.map_or(request, |other| Digest::of_parts(&[&request.0, other.user.as_bytes()])), id, text }
}

async fn record(
    store: &Store,
    entry: &mut Entry,
    done: &Result<Done>,
    so_far: &Outcome,
    key: Option<Digest>,
    arguments: &str,
    began: Instant,
) -> Result<()> {
    let mut along = vec![];
    entry.outcome = done.as_ref().map_or_else(|error| error.code.to_string(), |_| "ok".into());
    match done {
        Ok(Done::Replayed { call_id, .. }) => (entry.call_id, entry.replayed) = (call_id.clone(), true),
        Ok(Done::Ran(result) | Done::Committed(result) | Done::Cached(result)) => {
            entry.cached = matches!(done, Ok(Done::Cached(_)));
            (entry.denied, entry.effects) = (result.denied.clone(), result.effects.clone());
            along.extend(key.map(|key| keys::succeed(key, &entry.call_id, result)).transpose()?);
        }
        Err(_) => (entry.denied, entry.effects) = (so_far.denied.clone(), so_far.effects.clone()),
    }
    entry.micros = began.elapsed().as_micros().try_into().ok();
    crash_point();
    let ran = if let Ok(Done::Ran(result)) = done { Some(result) } else { None };
    crate::memory::record(store, entry.clone(), ran, Some(arguments), along).await
}

impl Flight {
    /// Key → confirm → cache, rate limit → run → confirm and commit. The rare steps are boxed, which
    /// keeps the future of the usual call small.
    async fn fly(self: &Arc<Self>, invocation: &Bound, lock: &mut Option<Lock>, began: Instant) -> Result<Done> {
        let mut attempts = 0;
        if let Some(key) = &self.key {
            let lock = lock.insert(self.unless_stopped(self.store().lock_key(key.id)).boxed().await?);
            let _ = self.fenced.set(self.store().under(lock));
            match self.seen(key).boxed().await? {
                Ok(done) => return Ok(done),
                Err(earlier) => attempts = earlier,
            }
            if attempts > 0
                && let Some((changes, result)) = self.kept(key).boxed().await?
            {
                return self.commit(changes, result, began).boxed().await;
            }
        }
        if self.tool.start_needs_a_yes().is_some() && !self.entry.dry_run {
            self.confirm_start().boxed().await?;
        }
        let section = &self.tool.granted.section;
        // What a caller's token fetched is theirs for as long as that token holds, which only its issuer knows.
        let is_personal = || section.secrets.iter().any(|secret| secret.from == SecretSource::Caller);
        let cache = section.cache.filter(|_| self.tool.is_read_only() && !self.entry.dry_run && !is_personal());
        let cache = cache.map(|lifetime| (self.cache_id(), lifetime.0));
        if let Some((id, _)) = cache {
            if let Some(result) = self.store().cached(id).boxed().await? {
                self.count_attempt(attempts + 1).await?;
                return Ok(Done::Cached(result));
            }
            self.store().begin_caching(&self.entry.project, &self.entry.call_id).boxed().await?;
        }
        if section.rate_limit.is_some() && !self.entry.dry_run {
            self.take_rate().boxed().await?;
        }
        if self.tool.granted.bounds.iter().any(|bound| bound.rate_limit.is_some()) && !self.entry.dry_run {
            self.take_ceiling_rates().boxed().await?;
        }

        let (output, files) = self.run_with_retries(invocation, attempts).await?;
        let changes = match files {
            Some(files) if files.is_changed() => Some(workers::blocking(|| files.finish()).await?),
            _ => None,
        };
        let changes = changes.filter(|changes| !changes.is_empty());
        let mut result = Success {
            output,
            denied: self.denials.list(),
            effects: self.notes.lock().requests.clone(),
            ceiling: self.tool.granted.bounds.sight().map(Box::new),
            memories: None,
        };
        result.effects.extend(changes.iter().flat_map(ChangeSet::actions));
        self.stage_memories(&mut result)?;
        match (changes, cache) {
            _ if self.entry.dry_run => {}
            (Some(changes), _) => return self.commit(changes, result, began).boxed().await,
            (None, Some((id, lifetime))) => self.store().cache(&self.entry, id, &result, lifetime).boxed().await?,
            (None, None) => {}
        }
        Ok(Done::Ran(result))
    }

    /// The stored result under the key, or else how often the call has been tried.
    async fn seen(&self, key: &Key) -> Result<Result<Done, u32>> {
        let mut seen = self.store().seen(key.id, key.request).await?;
        if matches!(seen, Seen::Tried(_)) {
            // The last owner may have died in its commit, which then counts as its success.
            self.gate.recover().await?;
            self.gate.refuse_open_commit(key.id).await?;
            seen = self.store().seen(key.id, key.request).await?;
        }
        match seen {
            Seen::Never => Ok(Err(0)),
            Seen::Tried(attempts) => Ok(Err(attempts)),
            Seen::Otherwise => {
                let message =
                    format!("the key `{}` was used for another tool or other arguments", clip(&key.text, 100));
                Err(Error::new(Code::KeyConflict, message).hint("use a new key for a new request"))
            }
            Seen::Succeeded { call_id, result } => {
                let note = |why: &str| {
                    let content = vec![Part::text(format!("This call succeeded earlier. Its result {why}."))];
                    Success { output: Output { content, structured: None }, ..Success::default() }
                };
                let ceiling = self.tool.granted.bounds.sight().map(Box::new);
                let result = match result {
                    Some(result) if ceiling.is_none() || ceiling == result.ceiling => result,
                    Some(Success { effects, .. }) => {
                        Success { effects, ..note("is withheld, since it was not made under the present ceiling") }
                    }
                    None => note("is no longer kept"),
                };
                Ok(Ok(Done::Replayed { call_id, result }))
            }
        }
    }

    async fn count_attempt(&self, attempt: u32) -> Result<()> {
        match &self.key {
            Some(key) => self.store().attempt(&self.entry.project, key.id, key.request, attempt).boxed().await,
            None => Ok(()),
        }
    }

    /// A result is shared only where the caller, the grants and the secrets behind them are the same.
    fn cache_id(&self) -> Digest {
        let (granted, Entry { project, caller, tool, .. }) = (&self.tool.granted, &self.entry);
        let secrets = self.gate.secrets().fingerprint(granted.section.secrets.iter().map(|secret| &secret.from));
        let [project, caller, tool, arguments] =
            [self.store().known_as(project), caller, tool, &*self.arguments].map(str::as_bytes);
        let user = self.identity.as_ref().map_or("", |identity| &identity.user).as_bytes();
        Digest::of_parts(&[project, caller, user, tool, arguments, &granted.fingerprint().0, &secrets.0])
    }

    async fn take_rate(&self) -> Result<()> {
        let (Some(rate), tool) = (self.tool.granted.section.rate_limit, &self.entry.tool) else { return Ok(()) };
        let name = format!("tool {tool} in {}", self.store().known_as(&self.entry.project));
        let Some(wait) = self.store().take_rate(&name, rate).await? else {
            return Ok(());
        };
        let error = Error::new(Code::RateLimited, format!("`{tool}` is limited to {rate}"))
            .hint(format!("try again in {:.1} s, or raise `rate_limit` in its section", wait.as_secs_f32().max(0.1)));
        Err(Error { retryable: true, ..error })
    }

    /// Every attempt has the same journal, so a retry repeats no write request, and it starts from untouched files.
    async fn run_with_retries(self: &Arc<Self>, invocation: &Bound, earlier: u32) -> Result<(Output, Option<View>)> {
        let mut retry = 0;
        loop {
            let number = earlier.saturating_add(retry + 1);
            self.count_attempt(number).await?;
            let result = invocation.run(self, number).await;
            let may_help = |error: &Error| error.retryable || (error.code == Code::Timeout && self.tool.is_read_only());
            if retry == self.tool.granted.section.retries || !result.as_ref().is_err_and(may_help) {
                return result;
            }
            let pause = Duration::from_millis(100 << retry.min(6)).mul_f32(0.75 + fastrand::f32() / 4.0);
            // A cancelled call ends with its last failure, which may be a doubt that somebody has to settle.
            if self.stop.run_until_cancelled(tokio::time::sleep(pause)).boxed().await.is_none() {
                return result;
            }
            self.notes.lock().memory = None;
            retry += 1;
        }
    }

    async fn commit(&self, changes: ChangeSet, result: Success, began: Instant) -> Result<Done> {
        let changes = self.confirm_files(changes, &result).await?;
        let entry = Entry {
            outcome: "ok".into(),
            micros: began.elapsed().as_micros().try_into().ok(),
            decisions: self.notes.lock().decisions.clone(),
            denied: result.denied.clone(),
            effects: result.effects.clone(),
            ..self.entry.clone()
        };
        let intent = Intent { entry, key: self.key_id(), result, undoes: vec![] };
        let turn = self.unless_stopped(take_turn(&self.gate.0.home, self.store())).await?;
        self.gate.commit(&turn, changes, &intent, Some(&self.arguments)).await?;
        Ok(Done::Committed(intent.result))
    }
}
