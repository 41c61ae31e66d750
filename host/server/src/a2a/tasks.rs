//! Runs as tasks.

use std::time::{Duration, UNIX_EPOCH};

use a2a::{
    A2AError, Artifact, CancelTaskRequest, GetTaskRequest, ListTasksRequest, ListTasksResponse, Message, Part, Role,
    Task, TaskState, TaskStatus,
};
use serde_json::json;
use toolcell_agent::{Report, Run, Status};
use toolcell_store::approvals::Approval;

use super::{Result, Visit};
use crate::questions;

/// `ListTasks` pages through this many of a caller's newest runs.
const MAX_LISTED: u32 = 1000;

impl Visit {
    pub async fn open(&self, id: &str) -> Result<Run> {
        Ok(self.app.open_run(&self.caller, id).await?)
    }

    pub async fn get(&self, request: GetTaskRequest) -> Result<Task> {
        self.task(&self.open(&request.id).await?, request.history_length).await
    }

    pub async fn cancel(&self, CancelTaskRequest { id, .. }: CancelTaskRequest) -> Result<Task> {
        if state(self.open(&id).await?.report()?.status).is_terminal() {
            return Err(A2AError::task_not_cancelable(&id).into());
        }
        self.app.cancel_run(&self.caller, &id).await?;
        self.task(&self.open(&id).await?, None).await
    }

    pub async fn list(&self, request: ListTasksRequest) -> Result<ListTasksResponse> {
        if request.status.is_some_and(|it| it != TaskState::Unspecified) || request.status_timestamp_after.is_some() {
            return Err(A2AError::unsupported_operation("tasks can be filtered only by `contextId`").into());
        }
        let gate = self.app.gate();
        let (store, owner) = (gate.store(), self.caller.owner(&gate));
        let mut runs: Vec<toolcell_store::runs::RunRef> = match request.context_id.filter(|context| !context.is_empty())
        {
            Some(context) => store.session_runs(&owner, &context).await?.into_iter().map(|(run, _)| run).collect(),
            None => store.runs(&owner, MAX_LISTED).await?,
        };
        runs.retain(|run| !run.is_elsewhere());
        let total_size = runs.len().try_into().unwrap_or(i32::MAX);
        if let Some(token) = request.page_token.filter(|token| !token.is_empty()) {
            let before: i64 = token.parse().map_err(|_| A2AError::invalid_params("`pageToken` is not one of ours"))?;
            runs.retain(|run| run.number < before);
        }
        let page_size = request.page_size.filter(|size| *size > 0).unwrap_or(50).min(100);
        let has_more = runs.len() > page_size as usize;
        runs.truncate(page_size as usize);
        let next_page_token = runs.last().filter(|_| has_more).map(|run| run.number.to_string()).unwrap_or_default();
        let mut tasks = Vec::new();
        for run in runs {
            let mut task = self.task(&Run::load(store, &owner, run).await?, request.history_length.or(Some(0))).await?;
            task.artifacts.take_if(|_| request.include_artifacts != Some(true));
            tasks.push(task);
        }
        Ok(ListTasksResponse { tasks, next_page_token, page_size, total_size })
    }

    /// Its history is the text that it was asked.
    pub async fn task(&self, run: &Run, history_length: Option<i32>) -> Result<Task> {
        let report = run.report()?;
        let mut status = self.status(&report).await?;
        status.timestamp = run.records().last().map(|last| (UNIX_EPOCH + Duration::from_millis(last.at)).into());
        let asked = run.start().prompt.iter().filter_map(|part| match part {
            toolcell_core::Part::Text { text } => Some(Part::text(text)),
            _ => None,
        });
        let mut asked = message(&report, Role::User, asked.collect());
        asked.message_id = run.start().metadata["message_id"].as_str().unwrap_or(&report.run_id).into();
        Ok(Task {
            history: (history_length != Some(0) && !asked.parts.is_empty()).then(|| vec![asked]),
            artifacts: report.output.as_deref().map(|text| vec![artifact(text)]),
            context_id: context(&report),
            id: report.run_id,
            status,
            metadata: None,
        })
    }

    pub async fn status(&self, report: &Report) -> Result<TaskStatus> {
        let waiting = questions::waiting(&self.app, report).await?;
        let parts = match &report.error {
            _ if !waiting.is_empty() => asking(&waiting),
            Some(error) => vec![Part::text(error.to_string()), Part::data(json!({ "error": error }))],
            None if report.status == Status::Interrupted => vec![Part::text("the server stopped during the task")],
            None => vec![],
        };
        let message = (!parts.is_empty()).then(|| message(report, Role::Agent, parts));
        Ok(TaskStatus { state: state(report.status), message, timestamp: Some(std::time::SystemTime::now().into()) })
    }
}

pub fn state(status: Status) -> TaskState {
    match status {
        Status::Running => TaskState::Working,
        Status::Completed => TaskState::Completed,
        Status::Parked => TaskState::InputRequired,
        Status::Cancelled => TaskState::Canceled,
        Status::Failed | Status::Interrupted => TaskState::Failed,
    }
}

/// A run that was started in another way may have no session.
pub fn context(report: &Report) -> String {
    report.session.clone().unwrap_or_else(|| report.run_id.clone())
}

pub fn artifact(text: &str) -> Artifact {
    let (artifact_id, parts) = ("answer".into(), vec![Part::text(text)]);
    Artifact { artifact_id, name: Some("answer".into()), description: None, parts, metadata: None, extensions: None }
}

fn message(report: &Report, role: Role, parts: Vec<Part>) -> Message {
    Message { context_id: Some(context(report)), task_id: Some(report.run_id.clone()), ..Message::new(role, parts) }
}

/// The questions, once for a person and once for a program.
fn asking(waiting: &[Approval]) -> Vec<Part> {
    let text = |Approval { id, question, .. }: &Approval| {
        let (headline, details) = (question.headline(), crate::mcp::indented_details(question));
        format!("{headline}.\n{details}\n\nReply `yes {id}` or `no {id}`.")
    };
    let data = |Approval { id, question, .. }: &Approval| json!({"id": id, "tool": question.tool, "summary": question.headline(), "effect": question.subject});
    vec![
        Part::text(waiting.iter().map(text).collect::<Vec<_>>().join("\n\n")),
        Part::data(json!({"approvals": waiting.iter().map(data).collect::<Vec<_>>()})),
    ]
}
