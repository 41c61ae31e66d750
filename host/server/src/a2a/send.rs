//! Messages: one starts a task, or answers the questions of a task that waits.

use a2a::{
    A2AError, Message, PartContent, SendMessageRequest, SendMessageResponse, StreamResponse, SubscribeToTaskRequest,
    TaskArtifactUpdateEvent, TaskState, TaskStatus, TaskStatusUpdateEvent, error_code,
};
use futures::{StreamExt, stream};
use serde_json::json;
use toolcell_agent::{Event, Run, Status, Task};
use toolcell_core::{Digest, Part};

use super::tasks::{artifact, state};
use super::{Reply, Result, Visit, one};
use crate::http::{Following, NewRun};
use crate::narration::{Piece, narrate};
use crate::questions;

impl Visit {
    pub async fn send(self, request: SendMessageRequest, streams: bool) -> Result<Reply> {
        let SendMessageRequest { mut message, configuration: settings, .. } = request;
        if settings.as_ref().is_some_and(|settings| settings.task_push_notification_config.is_some()) {
            return Err(A2AError::push_notification_not_supported().into());
        }
        message.context_id.take_if(|id| id.is_empty());
        let (id, run) = match message.task_id.clone().filter(|id| !id.is_empty()) {
            Some(id) => (id.clone(), self.reply_to(&self.open(&id).await?, &message).await?),
            None => self.start(message).await.map(|run| (run.id().to_owned(), Some(run)))?,
        };
        if streams {
            return self.stream(&id, run).await;
        }
        if let Some(run) = run.filter(|_| settings.as_ref().is_none_or(|it| it.return_immediately != Some(true))) {
            run.report().await?;
        }
        let task = self.task(&self.open(&id).await?, settings.and_then(|settings| settings.history_length)).await?;
        Ok(one(SendMessageResponse::Task(task)))
    }

    pub async fn subscribe(self, SubscribeToTaskRequest { id, .. }: SubscribeToTaskRequest) -> Result<Reply> {
        let status = self.open(&id).await?.report()?.status;
        if state(status).is_terminal() {
            return Err(A2AError::unsupported_operation(format!("the task is {status}; use `GetTask`")).into());
        }
        let run = match status {
            Status::Running => Some(self.app.follow_run(&self.caller, &id, Default::default()).await?),
            _ => None,
        };
        self.stream(&id, run).await
    }

    /// A message that is sent again gets the task that it started.
    async fn start(&self, message: Message) -> Result<Following> {
        if message.message_id.is_empty() {
            return Err(A2AError::invalid_params("`messageId` is empty").into());
        }
        let prompt = message.parts.into_iter().map(part).collect::<Result<Vec<_>>>()?;
        let key =
            Digest::of_json(&json!(["a2a", self.agent, message.message_id, message.context_id, prompt])).to_string();
        let session = message.context_id.unwrap_or_else(|| key.chars().take(32).collect());
        let metadata = json!({"message_id": message.message_id});
        let task = Task { prompt, session: Some(session), metadata, ..Task::default() };
        let new = NewRun { agent: self.agent.clone(), task, key: Some(key), ..NewRun::default() };
        Ok(self.app.start_run(&self.caller, new).await?)
    }

    /// The run, if the message has made it go on. A message that answers nothing leaves it waiting.
    async fn reply_to(&self, run: &Run, message: &Message) -> Result<Option<Following>> {
        let report = run.report()?;
        if message.context_id.as_ref().is_some_and(|context| *context != super::tasks::context(&report)) {
            return Err(A2AError::invalid_params("the task belongs to another context").into());
        }
        if report.status != Status::Parked {
            let cause = format!("the task is {}; leave `taskId` out to start another in its context", report.status);
            return Err(A2AError::unsupported_operation(cause).into());
        }
        // Once a run has asked twice, a bare yes could be a late or repeated one that was meant for something else.
        let stops = run.records().iter().filter(|record| matches!(record.event, Event::Stopped { .. }));
        let is_first = stops.count() == 1;
        let mut answers = Vec::new();
        for (id, yes) in message.parts.iter().flat_map(answers_in) {
            match id {
                Some(id) => answers.push((id, yes)),
                None if is_first || !yes => {
                    answers.extend(questions::waiting(&self.app, &report).await?.into_iter().map(|it| (it.id, yes)));
                    break;
                }
                None => {}
            }
        }
        Ok(questions::answer(&self.app, &self.caller, &report, &answers).await?)
    }

    /// The task, then what happens to it until it stops.
    async fn stream(self, id: &str, run: Option<Following>) -> Result<Reply> {
        let mut task = self.task(&self.open(id).await?, None).await?;
        let Some(run) = run else {
            return Ok(Reply::Stream(stream::iter([Ok(json!(StreamResponse::Task(task)))]).boxed()));
        };
        // A quick run has ended by now, and a client would stop reading at that.
        (task.status, task.artifacts) = (TaskStatus { state: TaskState::Working, message: None, ..task.status }, None);
        let writer =
            Writer { task_id: task.id.clone(), context_id: task.context_id.clone(), appends: false, visit: self };
        let rest = stream::unfold((Box::pin(narrate(run, true)), writer), async |(mut pieces, mut writer)| {
            let events = writer.events(pieces.next().await?).await;
            Some((stream::iter(events), (pieces, writer)))
        });
        let events = stream::iter([Ok(StreamResponse::Task(task))]).chain(rest.flatten());
        Ok(Reply::Stream(events.map(|event| event.map(|event| json!(event))).boxed()))
    }
}

/// The answer is one artifact. Text that turns out not to be the answer is replaced.
struct Writer {
    visit: Visit,
    task_id: String,
    context_id: String,
    appends: bool,
}

impl Writer {
    async fn events(&mut self, piece: Piece) -> Vec<Result<StreamResponse>> {
        match piece {
            Piece::Text(text) => vec![Ok(self.chunk(&text, false))],
            Piece::Break => {
                self.appends = false;
                vec![]
            }
            Piece::End(Err(error)) => vec![Err(error.into())],
            Piece::End(Ok(report)) => {
                let last = report.output.is_some().then(|| Ok(self.chunk("", true)));
                let (task_id, context_id) = (self.task_id.clone(), self.context_id.clone());
                let update = |status| TaskStatusUpdateEvent { task_id, context_id, status, metadata: None };
                let status = self.visit.status(&report).await.map(update).map(StreamResponse::StatusUpdate);
                last.into_iter().chain([status]).collect()
            }
        }
    }

    fn chunk(&mut self, text: &str, is_last: bool) -> StreamResponse {
        StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
            task_id: self.task_id.clone(),
            context_id: self.context_id.clone(),
            artifact: artifact(text),
            append: Some(std::mem::replace(&mut self.appends, true)),
            last_chunk: Some(is_last),
            metadata: None,
        })
    }
}

fn part(part: a2a::Part) -> Result<Part> {
    let refuse = |cause: String| A2AError::new(error_code::CONTENT_TYPE_NOT_SUPPORTED, cause).into();
    match part.content {
        PartContent::Text(text) => Ok(Part::text(text)),
        PartContent::Data(data) => Ok(Part::text(data.to_string())),
        PartContent::Raw(bytes) => {
            toolcell_models::attachment(part.filename.as_deref().unwrap_or("attachment"), &bytes)
                .map_err(|error| refuse(error.to_string()))
        }
        // The caller could aim it at anything that the host can reach.
        PartContent::Url(_) => Err(refuse("a `url` part is never fetched; send the file as `raw`".into())),
    }
}

/// Each answer, with the question that it names. Text counts only if every line of it is an answer.
fn answers_in(part: &a2a::Part) -> Vec<(Option<String>, bool)> {
    let line = |line: &str| {
        let line = line.trim().trim_matches(['`', '.', '!']).to_lowercase();
        let (word, id) = line.split_once(' ').map_or((&*line, None), |(word, id)| (word, Some(id.trim())));
        let yes = match word {
            "yes" | "approve" => true,
            "no" | "deny" => false,
            _ => return None,
        };
        id.is_none_or(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| (id.map(Into::into), yes))
    };
    match &part.content {
        PartContent::Text(text) => {
            text.lines().filter(|line| !line.trim().is_empty()).map(line).collect::<Option<_>>().unwrap_or_default()
        }
        PartContent::Data(data) => {
            data["approve"].as_bool().map(|yes| (data["id"].as_str().map(Into::into), yes)).into_iter().collect()
        }
        _ => vec![],
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_plain_yes_or_no_is_an_answer() {
        let read = |text: &str| super::answers_in(&a2a::Part::text(text));
        assert_eq!(read(" Yes. "), [(None, true)]);
        assert_eq!(read("`yes 0a`\r\n\r\nno 1b"), [(Some("0a".into()), true), (Some("1b".into()), false)]);
        for unclear in ["", "yes but not that file", "yesterday", "yes\nunless it deletes", "not yes", "yes?"] {
            assert_eq!(read(unclear), [], "{unclear}");
        }
    }
}
