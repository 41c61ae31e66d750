//! A child that is a remote A2A agent.
//!
//! The journal says that a message is about to leave, and then which task it became. A resume asks after that
//! task, so the agent is never sent the same errand twice.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use toolcell_agent::{Errand, Remote};
use toolcell_core::config::A2a;
use toolcell_core::config::agent::AgentConfig;
use toolcell_core::text::{clip, one_line};
use toolcell_core::{Code, Digest, Error, Identity, Part, Result};
use toolcell_gate::{Gate, Passage};
use toolcell_models::Message;
use toolcell_remote::a2a::{Client, Standing, State};

use crate::Host;

/// How long a card, or the cancelling of a task, may take.
const BRIEF: Duration = Duration::from_secs(10);
const MAX_PAUSE: Duration = Duration::from_secs(2);
/// Looks at a task that may fail in a row.
const MAX_MISSES: u32 = 8;

struct Agent {
    gate: Gate,
    name: String,
    link: A2a,
}

pub(crate) fn of(host: &Host, name: &str, config: &AgentConfig) -> Result<Arc<dyn Remote>> {
    let link = config.a2a.clone().ok_or_else(|| Error::config(format!("the remote agent `{name}` has no `a2a`")))?;
    Ok(Arc::new(Agent { gate: host.gate().clone(), name: name.into(), link }))
}

/// Reads the card of the remote agent `name`, as a run would.
pub async fn check_remote(gate: &Gate, name: &str, link: &A2a) -> Result<()> {
    connect(gate, name, link, None).await.map(drop)
}

async fn connect(gate: &Gate, name: &str, link: &A2a, identity: Option<Arc<Identity>>) -> Result<(Client, Passage)> {
    let (http, passage) = gate.passage_to(name, link, identity.as_deref())?;
    let reading = Client::connect(http, &link.card, identity);
    let late = |_| {
        Err(Error::new(Code::Timeout, "its card did not come in time").hint("check that it runs, at the `a2a.url`"))
    };
    Ok((tokio::time::timeout(BRIEF, reading).await.unwrap_or_else(late)?, passage))
}

#[async_trait]
impl Remote for Agent {
    async fn run(&self, errand: &Errand<'_>) -> Result<String> {
        if errand.controls.dry_run {
            return Ok(format!("(This is a dry run, so `{}` was not asked.)", self.name));
        }
        self.ask(errand).await.map_err(|error| error.at(format_args!("the remote agent `{}`", self.name)))
    }
}

impl Agent {
    async fn ask(&self, errand: &Errand<'_>) -> Result<String> {
        let saved = errand.saved.unwrap_or(&Value::Null);
        if let Some(answer) = saved["answer"].as_str() {
            return Ok(answer.into());
        }
        if saved["sending"] == true {
            return Err(in_doubt("the run stopped before it had answered"));
        }
        let connecting = connect(&self.gate, &self.name, &self.link, errand.identity.cloned());
        let connected = errand.cancel.run_until_cancelled(connecting).await.ok_or_else(cancelled)?;
        let (client, passage) =
            connected.map_err(|error| if saved["task"].is_string() { out_of_sight(error) } else { error })?;
        let deadline = tokio::time::Instant::now() + passage.timeout.0;
        let mut standing = match saved["task"].as_str() {
            Some(task) => Standing { task: task.into(), state: State::Working, text: String::new() },
            None => {
                passage.take_rates(&errand.owner.caller).await?;
                send(&client, errand, deadline).await?
            }
        };

        let task = standing.task.clone();
        let waiting =
            errand.cancel.run_until_cancelled(tokio::time::timeout_at(deadline, wait(&client, &mut standing)));
        let result = match waiting.await {
            Some(Ok(result)) => result,
            Some(Err(_)) => Err(passage.too_late()),
            None => Err(cancelled()),
        };
        let is_asking = standing.state == State::Asking;
        if is_asking {
            errand.save(json!({"answer": standing.text})).await?;
        }
        if is_asking || result.as_ref().is_err_and(|error| error.code != Code::Parked) {
            let _ = tokio::time::timeout(BRIEF, client.cancel(&task)).await;
        }
        result?;
        let said = || one_line(&clip(&standing.text, 2000)).into_owned();
        match standing.state {
            // A question goes back like an answer, and whoever asked can ask again with what is missing.
            State::Completed | State::Asking | State::Working => Ok(standing.text),
            State::Waiting => Err(Error::new(Code::Parked, format!("it waits for a person: {}", said()))
                .hint(format!("answer its task `{}` there, then resume this run", one_line(&task)))),
            State::Failed => Err(Error::new(Code::ToolError, format!("its task did not complete: {}", said()))),
        }
    }
}

async fn send(client: &Client, errand: &Errand<'_>, deadline: tokio::time::Instant) -> Result<Standing> {
    errand.save(json!({"sending": true})).await?;
    let (id, message) = (Digest::of(errand.key).to_string(), message(errand));
    // A cancelled run still waits a moment for the task's id, without which the task could not be cancelled.
    let given_up = async {
        errand.cancel.cancelled().await;
        tokio::time::sleep(BRIEF / 5).await;
    };
    let sent = tokio::select! {
        sent = tokio::time::timeout_at(deadline, client.send(&id, &message)) => sent,
        () = given_up => return Err(cancelled()),
    };
    match sent.map_err(|_| in_doubt("no answer came in time"))? {
        Ok(standing) if standing.task.is_empty() => {
            errand.save(json!({"answer": standing.text})).await.map(|()| standing)
        }
        Ok(standing) => errand.save(json!({"task": standing.task})).await.map(|()| standing),
        Err(failure) if failure.in_doubt => Err(in_doubt(&failure.error.message)),
        Err(failure) => errand.save(json!({"sending": false})).await.and(Err(failure.error)),
    }
}

/// The text of the conversation so far comes first, since every errand is a task of its own.
fn message(errand: &Errand<'_>) -> Vec<Part> {
    let lines = errand.history.iter().flat_map(|message| match message {
        Message::User { content } => content
            .iter()
            .filter_map(|part| if let Part::Text { text } = part { Some(format!("User: {text}\n")) } else { None })
            .collect(),
        Message::Assistant(turn) if !turn.text().is_empty() => vec![format!("Assistant: {}\n", turn.text())],
        _ => vec![],
    });
    let earlier = Some(lines.collect::<String>()).filter(|text| !text.is_empty());
    let earlier = earlier.map(|text| Part::text(format!("The conversation so far:\n{text}\n")));
    earlier.into_iter().chain(errand.prompt.iter().cloned()).collect()
}

async fn wait(client: &Client, standing: &mut Standing) -> Result<()> {
    let (mut pause, mut misses, task) = (Duration::from_millis(20), 0, standing.task.clone());
    while standing.state == State::Working {
        tokio::time::sleep(pause).await;
        pause = (pause * 3 / 2).min(MAX_PAUSE);
        match client.get(&task).await {
            Ok(now) => (*standing, misses) = (now, 0),
            Err(error) if error.retryable && misses < MAX_MISSES => misses += 1,
            Err(error) => return Err(out_of_sight(error)),
        }
    }
    Ok(())
}

/// The task may still be at work, and a model that heard of a failure would start another. So the run parks.
fn out_of_sight(error: Error) -> Error {
    Error::new(Code::Parked, format!("its task cannot be seen: {}", error.message)).hint("resume this run once it can")
}

fn in_doubt(cause: &str) -> Error {
    let error = Error::new(Code::Parked, format!("it may have got its message, which is not sent again: {cause}"));
    Error { kind: Some(Code::InDoubt.to_string().into()), ..error.hint("see what it has done, then start a new run") }
}

fn cancelled() -> Error {
    Error::new(Code::Cancelled, "the run was cancelled")
}
