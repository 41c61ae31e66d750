//! A run as the steps that a person would look for in it.

use std::collections::HashMap;

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use serde_json::Value;
use toolcell_agent::{Event, Record};
use toolcell_core::{Action, Code, Denial, Part};
use toolcell_models::{Spend, Turn, Usage};
use utoipa::ToSchema;

use super::runs::RunDetails;
use super::shapes::{EffectShape, PartShape, UsageShape, timestamp};
use crate::http::{ApiResult, App, Caller, Segment};

#[derive(Serialize, ToSchema)]
pub struct Timeline {
    ok: bool,
    run: RunDetails,
    /// In the order in which they ended.
    steps: Vec<Step>,
}

#[derive(Serialize, ToSchema)]
pub struct Step {
    /// When it ended.
    at: String,
    /// How long the run had worked when it began.
    start_ms: u64,
    duration_ms: u64,
    /// The child that took it.
    agent: Option<String>,
    #[serde(flatten)]
    what: What,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum What {
    Model {
        model: String,
        /// Missing where guardrails have not passed it, and for a judge or a router.
        text: Option<String>,
        /// Set for a judge or a router.
        purpose: Option<String>,
        #[schema(value_type = UsageShape)]
        usage: Usage,
        cost_usd: Option<f64>,
        cached: bool,
        /// Why it gave no reply.
        error: Option<String>,
    },
    Tool {
        tool: String,
        arguments: Value,
        /// The id for an undo, and on the record.
        call_id: Option<String>,
        #[schema(value_type = Vec<PartShape>)]
        content: Vec<Part>,
        #[schema(value_type = Option<String>)]
        error: Option<Code>,
        #[schema(value_type = Vec<Object>)]
        denied: Vec<Denial>,
        #[schema(value_type = Vec<EffectShape>)]
        effects: Vec<Action>,
    },
    Note {
        message: String,
    },
}

fn asked(model: &str, spend: Spend, purpose: Option<&String>, error: Option<String>) -> What {
    let (usage, cost_usd) = (spend.usage, spend.cost);
    What::Model { model: model.into(), text: None, purpose: purpose.cloned(), usage, cost_usd, cached: false, error }
}

/// Where one agent of the tree stands.
#[derive(Default)]
struct Frame<'a> {
    /// The time of its latest record, which is when whatever ends next began.
    latest: u64,
    turn: Option<&'a Turn>,
    /// The step of a reply that guardrails have yet to pass.
    withheld: Option<usize>,
}

fn steps(records: &[Record]) -> Vec<Step> {
    let (mut steps, mut frames) = (Vec::<Step>::new(), HashMap::<&str, Frame>::new());
    for record in records {
        let frame = frames.entry(&record.frame).or_default();
        let mut duration_ms = record.elapsed_ms.saturating_sub(std::mem::replace(&mut frame.latest, record.elapsed_ms));
        let note = |message: String| Some(What::Note { message });
        let what = match &record.event {
            Event::Withheld(charge) => {
                frame.withheld = Some(steps.len());
                Some(asked(&charge.model, charge.reported, None, None))
            }
            Event::Replied { reply, cached: is_cached, held, .. } => {
                frame.turn = Some(&reply.turn);
                let spend = if *is_cached { Spend { usage: Usage::default(), cost: Some(0.0) } } else { reply.spend() };
                let earlier = frame.withheld.take().filter(|_| *held).and_then(|index| steps.get_mut(index));
                let mut new = earlier.is_none().then(|| asked(&reply.model, spend, None, None));
                if let Some(What::Model { text, cached, .. }) = earlier.map(|step| &mut step.what).or(new.as_mut()) {
                    (*text, *cached) = (Some(reply.turn.text()), *is_cached);
                }
                new
            }
            Event::ModelFailed { failure } => {
                Some(asked(&failure.model, failure.spend(), None, Some(failure.message.clone())))
            }
            Event::Consulted { purpose, charge, .. } => {
                Some(asked(&charge.model, charge.reported, Some(purpose), None))
            }
            Event::Decided { turn, .. } => {
                frame.turn = Some(turn);
                None
            }
            Event::ToolFinished(end) => {
                duration_ms = end.duration_ms;
                let written = || frame.turn?.tool_calls().nth(end.index)?.runnable().ok();
                Some(What::Tool {
                    tool: end.tool.clone(),
                    arguments: end.arguments.as_ref().or_else(written).cloned().unwrap_or_default(),
                    call_id: end.call_id.clone(),
                    content: end.content.clone(),
                    error: end.error,
                    denied: end.denied.clone(),
                    effects: end.effects.clone(),
                })
            }
            Event::Resumed => note("the run was resumed".into()),
            Event::Routed { to } => note(format!("routed to `{to}`")),
            Event::Warned { message, .. } => note(message.clone()),
            Event::Blocked { error } | Event::Stopped { error: Some(error), .. } => note(error.message.clone()),
            _ => None,
        };
        steps.extend(what.map(|what| {
            let duration_ms = if matches!(what, What::Note { .. }) { 0 } else { duration_ms };
            let (start_ms, agent) = (record.elapsed_ms.saturating_sub(duration_ms), record.agent().map(Into::into));
            Step { at: timestamp(record.at), start_ms, duration_ms, agent, what }
        }));
    }
    steps
}

/// A run's model calls and tool calls, with their effects and cost
#[utoipa::path(get, path = "/v1/runs/{id}/timeline", tag = "runs", params(("id" = String, Path)),
    responses((status = OK, body = Timeline)))]
pub async fn run_timeline(State(app): State<App>, caller: Caller, Segment(id): Segment) -> ApiResult<Json<Timeline>> {
    let run = app.open_run(&caller, &id).await?;
    Ok(Json(Timeline { ok: true, run: RunDetails::of(&run)?, steps: steps(run.records()) }))
}
