//! A call of a remote tool. Unless the tool only reads, the whole call is one write request in the journal.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, timeout, timeout_at};
use toolcell_core::text::one_line;
use toolcell_core::{Action, Code, Digest, Error, Output, Part, Result, crash_point};
use toolcell_remote::mcp::{Connection, Definition, Failure, Prepared};
use toolcell_store::audit::{Entry, Event};
use toolcell_store::requests::{self as journal, Request, Slot, State};
use toolcell_store::{Durability, Store};

use super::{Remote, too_slow};
use crate::flight::{Flight, cancelled};
use crate::requests::{in_doubt, left_unanswered};

/// How long a cancelled call that may have an effect waits for its answer, which spares it from doubt.
const GRACE: Duration = Duration::from_secs(2);

struct Call<'a> {
    remote: &'a Remote,
    flight: &'a Flight,
    tool: &'a Definition,
    arguments: &'a Value,
    deadline: Instant,
}

impl Remote {
    pub async fn call(&self, flight: &Flight, arguments: &Value) -> Result<Output> {
        let (index, deadline) = (flight.tool.index, Instant::now() + flight.tool.granted.section.timeout.0);
        let call = Call { remote: self, flight, tool: &self.pinned[index], arguments, deadline };
        if flight.tool.is_read_only() {
            return call.read().await;
        }
        if flight.entry.dry_run {
            call.note(None);
            return Ok(said("This is a dry run, so the call was not sent to the remote server."));
        }
        call.write().await
    }
}

fn said(text: &str) -> Output {
    Output { content: vec![Part::text(text)], structured: None }
}

impl<'a> Call<'a> {
    /// Reaches the server, and makes sure that it still defines the tool as the operator saw it.
    async fn prepare(&self, key: Option<&str>) -> Result<(Connection<'a>, Prepared)> {
        let (granted, tool) = (&self.flight.tool.granted, self.tool);
        let connecting =
            self.remote.client.connect(&granted.http, &self.flight.entry.caller, self.flight.identity.as_ref());
        let connection = async { timeout_at(self.deadline, connecting).await.map_err(|_| too_slow(&granted.section))? };
        let connection = self.flight.unless_stopped(connection).await?;
        let mut listed = connection.tools.iter().filter(|listed| listed["name"] == tool.name).peekable();
        let what = match listed.peek().copied() {
            None => "no longer offers",
            Some(_) if listed.any(|listed| Definition::from_listing(listed) != *tool) => "has changed",
            Some(_) => {
                let mut meta = json!({});
                key.iter().for_each(|key| meta["toolcell/idempotency-key"] = json!(key));
                toolcell_core::trace::current()
                    .iter()
                    .for_each(|parent| meta["traceparent"] = parent.to_string().into());
                return connection.prepare(tool, self.arguments, meta).map(|prepared| (connection, prepared));
            }
        };
        Err(Error::new(Code::Denied, format!("the server {what} `{}`, so it was not called", one_line(&tool.name)))
            .hint(format!("review its definitions with `toolcell pin {}`", granted.name)))
    }

    /// `Err` when we stopped waiting, with the reason.
    async fn exchange(
        &self,
        (connection, prepared): &(Connection<'_>, Prepared),
        key: Option<&str>,
        grace: Duration,
    ) -> Result<Result<Output, Failure>> {
        let Flight { observer, entry, stop, tool, .. } = self.flight;
        let hear = |notice| {
            if let Some(observer) = observer {
                observer.notice(&entry.tool, notice);
            }
        };
        let reason = {
            let mut answer = std::pin::pin!(connection.call(prepared, key, tool.granted.section.output.0, &hear));
            match stop.run_until_cancelled(timeout_at(self.deadline, &mut answer)).await {
                Some(Ok(answer)) => return Ok(answer),
                Some(Err(_)) => too_slow(&tool.granted.section),
                None => match timeout(grace, answer).await {
                    Ok(answer) => return Ok(answer),
                    Err(_) => cancelled(),
                },
            }
        };
        connection.cancel(prepared).await;
        Err(reason)
    }

    async fn checked(&self, result: Result<Output>) -> Result<Output> {
        let index = self.flight.tool.index;
        self.remote.checks[index].output(&self.remote.manifest.tools[index], result).await
    }

    async fn read(&self) -> Result<Output> {
        let answer = self.exchange(&self.prepare(None).await?, None, Duration::ZERO).await?;
        self.checked(answer.map_err(Error::from)).await
    }

    /// Intent, on disk → the call → its result, in the journal.
    async fn write(&self) -> Result<Output> {
        let (flight, store, url) = (self.flight, self.flight.store(), self.remote.client.url().as_str());
        let slot = Slot { owner: flight.owner(), n: 0 };
        if let Some(earlier) = store.requests_of(slot.owner).await?.first() {
            return self.replay(earlier).await;
        }
        let arguments = Digest::of_json(self.arguments);
        let fingerprint = Digest::of_parts(&[b"mcp", url.as_bytes(), self.tool.name.as_bytes(), &arguments.0]);
        let key = &Digest::of_parts(&[&slot.owner.0, &fingerprint.0]).to_string()[..32];
        let ready = self.prepare(Some(key)).await?;
        if let Some(twin) = store.twins_in_doubt(&flight.entry.project, fingerprint).await?.first() {
            return Err(left_unanswered(twin));
        }
        if flight.stop.is_cancelled() {
            return Err(cancelled());
        }

        let lock = store.lock_call(&flight.entry.call_id).await?;
        let effects = vec![self.action(None)];
        let intent =
            Entry { event: Event::Intent, outcome: Code::InDoubt.to_string(), effects, ..flight.entry.clone() };
        let outdate = || Store::outdate_cache(&flight.entry.project);
        let along = vec![journal::intend(slot, &intent, fingerprint, "POST", url), outdate()];
        crash_point();
        flight.store_in_flight(&lock).record(intent, Some(&flight.arguments), along, Durability::Machine).await?;
        crash_point();
        let answer = self.exchange(&ready, Some(key), GRACE).await;
        crash_point();
        let result = match answer {
            Ok(Ok(output)) => self.checked(Ok(output)).await,
            Ok(Err(Failure::Failed(error))) => Err(error),
            Ok(Err(Failure::NotSent(error) | Failure::Refused { error, .. })) => {
                return store.apply(vec![journal::forget(slot)]).await.and(Err(error));
            }
            Ok(Err(Failure::Lost(cause))) | Err(Error { message: cause, .. }) => {
                self.note(None);
                let message = format!("`{}` was sent to the server, but {cause}", flight.entry.tool);
                return Err(in_doubt(message, &flight.entry.call_id));
            }
        };
        self.note(Some(200));
        let response = journal::Response { status: 200, body: json!(result).to_string().into(), ..Default::default() };
        store.apply(vec![journal::answer(slot, &response)?, outdate()]).await.map_err(|error| {
            in_doubt(format!("`{}` was answered, but {}", flight.entry.tool, error.message), &flight.entry.call_id)
        })?;
        crash_point();
        result
    }

    /// What an earlier attempt under the key came to.
    async fn replay(&self, earlier: &Request) -> Result<Output> {
        let response = self.flight.store().response_of(earlier.slot).await?;
        let response = response.filter(|_| earlier.state != State::Sent).ok_or_else(|| left_unanswered(earlier))?;
        self.note(Some(response.status));
        match earlier.state {
            State::Resolved if response.body.is_empty() => Ok(said("This call took effect. Its answer was lost.")),
            State::Resolved => Ok(said(&String::from_utf8_lossy(&response.body))),
            _ => serde_json::from_slice(&response.body).unwrap_or_else(|_| {
                Err(Error::new(Code::ToolError, "the server has answered this call, and its answer is no longer kept")
                    .hint("use a new key to send it again"))
            }),
        }
    }

    fn action(&self, status: Option<u16>) -> Action {
        Action::Request { method: "POST".into(), url: self.remote.client.url().to_string(), status }
    }

    fn note(&self, status: Option<u16>) {
        self.flight.notes.lock().requests = vec![self.action(status)];
    }
}
