//! The agents of `server.mcp_agents`, as tools. A call is a run of the caller's, and its questions are the call's.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use futures::future::OptionFuture;
use serde_json::json;
use toolcell_agent::{Report, Sink, Task, Update};
use toolcell_core::{Call, Code, Error, Notice, Outcome, Output, Part, Result, ToolInfo};
use toolcell_gate::Gate;

use crate::agents;
use crate::http::{App, Caller, NewRun};

const PREFIX: &str = "agent_";

pub fn list(app: &App) -> Vec<ToolInfo> {
    let tool = |name: &String| {
        let message =
            json!({"type": "string", "description": "What the agent should do, with all that it needs to know."});
        let session = json!({"type": "string", "description": "Calls with the same name share a conversation."});
        let info = json!({
            "name": format!("{PREFIX}{name}"),
            "description": agents::description(app, agents::find(app, name).as_deref(), true),
            "input_schema": {"type": "object", "properties": {"message": message, "session": session}, "required": ["message"]},
            "effect": "write",
            "network": true,
        });
        serde_json::from_value(info).ok()
    };
    app.gate().project().config.server.mcp_agents.iter().filter_map(tool).collect()
}

/// The agent that a tool's name stands for.
pub fn named(gate: &Gate, tool: &str) -> Option<String> {
    let name = tool.strip_prefix(PREFIX)?;
    gate.project().config.server.mcp_agents.iter().find(|offered| *offered == name).cloned()
}

/// The outcome has the run's id for a call id, which `undo` takes too.
pub async fn call(app: App, caller: Caller, name: String, call: Call) -> Outcome {
    let report = match run(&app, &caller, &name, call).await {
        Ok(report) => report,
        Err(error) => return Outcome::new(String::new(), Err(error)),
    };
    let Report { run_id, status, output, error, approvals, calls, .. } = report;
    let stopped = || error.unwrap_or_else(|| Error::new(Code::Cancelled, format!("the run is {status}")));
    let result = output.map(|text| Output { content: vec![Part::text(text)], structured: None }).ok_or_else(stopped);
    let effects = calls.into_iter().flat_map(|call| call.effects).collect();
    Outcome { effects, approval_id: approvals.into_iter().next(), ..Outcome::new(run_id, result) }
}

async fn run(app: &App, caller: &Caller, name: &str, call: Call) -> Result<Report> {
    let Call { tool, arguments, key, approver, observer, cancel, .. } = call;
    let session = &arguments["session"];
    let Some(message) = arguments["message"].as_str().filter(|_| session.is_null() || session.is_string()) else {
        let error = Error::new(Code::InvalidArguments, "the arguments do not fit");
        return Err(error.hint(format!("`{tool}` takes message: string, session?: string")));
    };
    let task = Task { session: session.as_str().map(Into::into), ..Task::new(message) };
    let sinks = observer.into_iter().map(|observer| {
        let steps = AtomicU32::new(0);
        Arc::new(move |_: &str, update: Update<'_>| {
            if let Update::ToolStarted(call) = update {
                let (done, message) = (steps.fetch_add(1, Ordering::Relaxed) + 1, format!("calling {}", call.name));
                observer.notice("agent", Notice::Progress { done: done.into(), total: None, message: Some(message) });
            }
        }) as Arc<dyn Sink>
    });
    let new =
        NewRun { agent: agents::require(app, name)?, task, key, approver, sinks: sinks.collect(), ..NewRun::default() };
    let run = app.start_run(caller, new).await?.cancel_on_drop();
    let id = run.id().to_owned();
    tokio::select! {
        report = run.report() => report,
        Some(()) = OptionFuture::from(cancel) => Ok(app.cancel_run(caller, &id).await?),
    }
}
