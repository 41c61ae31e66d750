//! One call of a model: policy, hooks, the gate or a child, and guardrails on the result.

use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;
use toolcell_core::config::agent::{Moment, Stage};
use toolcell_core::text::{clip, one_line};
use toolcell_core::{Call, Code, Error, Observer, Outcome, Output, Part, Result};
use toolcell_models::ToolCall;

use crate::child::Child;
use crate::driver::cancelled;
use crate::guardrail::is_block;
use crate::offer::Offer;
use crate::text::texts_of_parts;
use crate::{Event, Signal, Site, ToolEnd, Update, result};

/// Longer than any tool's name.
const MAX_NAME_BYTES: usize = 128;

pub(crate) struct Job<'a> {
    pub index: usize,
    pub round: usize,
    pub call: ToolCall,
    /// With a plan's references filled in, or why the call cannot be made.
    pub arguments: Result<Value>,
    /// What hooks made of the arguments before the run stopped.
    pub cleared: Option<Option<Value>>,
    /// It is a step that depends on others.
    pub waited: bool,
    pub target: Target<'a>,
}

pub(crate) enum Target<'a> {
    Tool {
        key: Option<String>,
    },
    Agent(Box<Child<'a>>),
    /// `taken` means that the agent has given a signal already.
    Signal {
        offer: Offer<'a>,
        taken: bool,
    },
}

fn plain(result: Result<String>) -> Outcome {
    Outcome::new(String::new(), result.map(|text| Output { content: vec![Part::text(text)], structured: None }))
}

/// Keeps what goes back to the model apart from what stops the agent.
fn for_the_model<T>(result: Result<T>) -> Result<Result<T>> {
    match result {
        Err(error) if !is_block(&error) => Err(error),
        result => Ok(result),
    }
}

impl<'a> Job<'a> {
    /// An error stops the agent. The call then has no result, and is made again on a resume, under the same key.
    pub async fn run(self, site: &'a Site<'a>) -> Result<ToolEnd> {
        let Self { index, round, call, arguments, cleared, waited, target } = self;
        let tool = clip(&call.name, MAX_NAME_BYTES).into_owned();
        site.take_turn("tool_calls", |limits| limits.tool_calls).await?;
        // A key must come with the same arguments after a crash, so what went into them is stored first.
        if waited {
            site.flush().await?;
        }
        let (began, mut signal, mut used) = (Instant::now(), None, None);
        let outcome = match arguments {
            Err(error) => {
                site.drive.audience.tell(Update::ToolStarted(&call));
                plain(Err(error))
            }
            Ok(mut arguments) => {
                let verdict =
                    if matches!(target, Target::Tool { .. }) { site.lineage.verdict(&tool) } else { Ok(None) };
                let verdict = match verdict {
                    Ok(verdict) => {
                        for_the_model(site.clear(index, &tool, &mut arguments, cleared).await)?.map(|()| verdict)
                    }
                    refused => refused,
                };
                used = Some(arguments.clone()).filter(|used| call.runnable().ok() != Some(used));
                let changed = used.clone().map(|arguments| ToolCall::new(&call.id, &call.name, arguments));
                site.drive.audience.tell(Update::ToolStarted(changed.as_ref().unwrap_or(&call)));
                match (verdict, target) {
                    (Err(refusal), _) => {
                        site.lineage.agent.toolbox.refuse(site.request(&tool, arguments), refusal).await
                    }
                    (Ok(verdict), Target::Tool { key }) => {
                        let recording = site.drive.controls.replay.as_deref();
                        if let Some(end) = recording.and_then(|it| it.result(&site.frame, round, index)) {
                            return end;
                        }
                        let observer = Some(Arc::clone(&site.drive.audience) as Arc<dyn Observer>);
                        site.lineage
                            .agent
                            .toolbox
                            .call(Call {
                                key,
                                restraint: verdict.map(Box::new),
                                observer,
                                ..site.request(&tool, arguments)
                            })
                            .await
                    }
                    (Ok(_), Target::Agent(child)) => plain(site.delegate(*child, &arguments).await?),
                    (Ok(_), Target::Signal { offer, taken }) => {
                        let given = site.signal(offer, taken, &arguments).await?;
                        signal = given.as_ref().ok().cloned();
                        plain(given.map(|signal| signal.acknowledgement()))
                    }
                }
            }
        };
        site.must_stop(&tool, &outcome)?;
        let failure = outcome.result.as_ref().err().map(|error| site.lineage.agent.redact_error(error.clone()));
        let duration_ms = began.elapsed().as_millis() as u64;
        let mut end = ToolEnd { index, duration_ms, arguments: used, signal, ..site.shown(tool, outcome) };
        if end.signal.is_none()
            && let Err(block) = for_the_model(site.guard(Stage::ToolResult, texts_of_parts(&mut end.content)).await)?
        {
            end.error = Some(block.code);
            end.content = result::for_model(Err(block), &[], &end.effects, 0);
        }
        let arguments = end.arguments.as_ref().or(call.runnable().ok()).unwrap_or(&Value::Null);
        site.notify(Moment::AfterTool, |hook| hook.after_tool(site, arguments, &end)).await?;
        if let Some(error) = &failure {
            site.notify(Moment::Error, |hook| hook.on_error(site, Some(&end.tool), error)).await?;
        }
        Ok(end)
    }
}

impl Signal {
    fn acknowledgement(&self) -> String {
        match self {
            Self::Transfer { to, .. } => format!("`{to}` takes over."),
            Self::Finish => "The loop ends with your answer. Give it now.".into(),
        }
    }
}

impl<'a> Site<'a> {
    /// Passes a call through the hooks. Their first rewrite stands, since a key cannot change its arguments.
    async fn clear(
        &self,
        index: usize,
        tool: &str,
        arguments: &mut Value,
        cleared: Option<Option<Value>>,
    ) -> Result<()> {
        if cleared.is_none() && self.lineage.hooks(Moment::BeforeTool).is_empty() {
            return Ok(());
        }
        let mut rewritten = arguments.clone();
        self.before_tool(tool, &mut rewritten).await?;
        let changed = match cleared {
            Some(earlier) => earlier,
            None => {
                let changed = Some(rewritten).filter(|rewritten| rewritten != arguments);
                self.record(Event::Cleared { index, arguments: changed.clone() })?;
                self.flush().await?;
                changed
            }
        };
        changed.into_iter().for_each(|changed| *arguments = changed);
        Ok(())
    }

    /// What a model writes to another agent is that agent's input.
    async fn message(&self, offer: Offer<'_>, arguments: &Value) -> Result<Result<Option<String>>> {
        let mut text = match offer.text(arguments) {
            Ok(text) => text,
            invalid => return Ok(invalid),
        };
        Ok(for_the_model(self.guard(Stage::Input, text.iter_mut().collect()).await)?.map(|()| text))
    }

    async fn delegate(&'a self, mut child: Child<'a>, arguments: &Value) -> Result<Result<String>> {
        if child.is_new {
            match self.message(Offer::Agent(child.member), arguments).await? {
                Ok(message) => child.entry.message = message,
                Err(error) => return Ok(Err(error)),
            }
        }
        Ok(for_the_model(self.enter(child).await)?.map(|done| done.answer))
    }

    async fn signal(&self, offer: Offer<'_>, taken: bool, arguments: &Value) -> Result<Result<Signal>> {
        let Offer::Transfer(member) = offer else { return Ok(Ok(Signal::Finish)) };
        if taken {
            return Ok(Err(Error::new(Code::Conflict, "the task has been handed to another agent already")));
        }
        Ok(self.message(offer, arguments).await?.map(|context| Signal::Transfer { to: member.name().into(), context }))
    }

    /// Fails if the outcome is not one for the model.
    fn must_stop(&self, tool: &str, outcome: &Outcome) -> Result<()> {
        let parked = |kind: Code, message: String, hint: String| {
            Err(Error { kind: Some(kind.to_string().into()), ..Error::new(Code::Parked, message).hint(hint) })
        };
        match (&outcome.result, &outcome.approval_id) {
            // Told of the doubt, a model would only try again.
            (Err(error), _) if error.code == Code::InDoubt => {
                let hint =
                    error.hint.as_deref().unwrap_or("find out what happened, and settle it with `toolcell calls`");
                parked(error.code, format!("{}: {}", one_line(tool), error.message), hint.into())
            }
            (Err(_), _) if self.halt.is_cancelled() => Err(cancelled()),
            (Err(error), Some(id)) => {
                let hint = format!("answer with `toolcell approvals approve {id}` or `toolcell approvals deny {id}`");
                self.drive.ledger.lock().approvals.push(id.clone());
                parked(error.code, format!("the run waits for a person: {}", error.message), hint)
            }
            // The host is at fault, and a second try by the model would have a new key.
            (Err(error), _) if error.code == Code::Storage => Err(error.clone()),
            _ => Ok(()),
        }
    }

    /// An outcome as a model is shown it.
    pub(crate) fn shown(&self, tool: String, outcome: Outcome) -> ToolEnd {
        let (Outcome { call_id, result, replayed, denied, effects, .. }, agent) = (outcome, self.lineage.agent);
        let error = result.as_ref().err().map(|error| error.code);
        // Before the cut, which could otherwise leave half of a secret.
        let result = match result {
            Ok(mut output) => {
                agent.redact_parts(&mut output.content);
                Ok(output)
            }
            Err(error) => Err(agent.redact_error(error)),
        };
        let max_text = usize::try_from(self.lineage.config.context.tool_result.0).unwrap_or(usize::MAX);
        let content = result::for_model(result, &denied, &effects, max_text);
        let call_id = Some(call_id).filter(|id| !id.is_empty());
        ToolEnd { tool, call_id, content, error, replayed, denied, effects, ..ToolEnd::default() }
    }
}
