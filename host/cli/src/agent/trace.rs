//! `toolcell runs show`. Requests are printed one at a time: together they grow with the square of the run.

use serde_json::{Value, json};
use toolcell_agent::{Event, Link, Record, Run, Verdict};
use toolcell_core::text::{harmless, one_line};
use toolcell_core::{Error, Part, Resource, Result};
use toolcell_effects::secrets::Scrubber;
use toolcell_gate::Project;
use toolcell_models::{Block, Message, Providers, Request};

use super::console::{call_line, count, effect_line, totals};
use super::setup;
use crate::Exit;
use crate::context::Context;
use crate::output::{BOLD, DIM, json_text, print, print_data, timestamp};

pub async fn show(
    context: &Context,
    store: &toolcell_store::Store,
    project: &Project,
    run: &Run,
    requests: bool,
) -> Result<Exit> {
    let report = run.report()?;
    // The journal was redacted as it was written, but a secret may have been configured since.
    let (redactor, providers) = (setup::redactor(project)?, setup::providers(project));
    let safe_json = |mut value: Value| {
        redact(&redactor, &mut value);
        json_text(&value)
    };
    if context.output.json {
        let mut head = json!(report);
        head["events"] = run.records().iter().map(|record| json!(record.traced(&report.run_id))).collect();
        let head = safe_json(head)?;
        let mut before = format!("{{\"ok\":true,{},\"requests\":[", &head[1..head.len() - 1]);
        let mut comma = "";
        let visit = |record: &Record, request: Option<(Request<'_>, &str)>| {
            let Some((request, model)) = request else { return Ok(()) };
            let fields = match body(&providers, model, &request) {
                Ok(body) => json!({"seq": record.seq, "model": model, "body": body}),
                Err(error) => json!({"seq": record.seq, "model": model, "error": error}),
            };
            let lead = std::mem::take(&mut before) + std::mem::replace(&mut comma, ",");
            print_data(&(lead + &safe_json(fields)?))
        };
        run.replay(store, visit).await?;
        return print_data(&(before + "]}\n")).map(|()| Exit::Success);
    }

    let started = timestamp(run.records()[0].at.cast_signed());
    print(&format!("{BOLD}run {}{BOLD:#} · {} · {started}", report.run_id, report.status))?;
    let visit = |record: &Record, request: Option<(Request<'_>, &str)>| {
        let (headline, mut details) = describe(record, &redactor);
        if let Some((request, model)) = request.filter(|_| requests) {
            let body = body(&providers, model, &request).and_then(safe_json);
            details += &quote(&body.unwrap_or_else(|error| format!("(it cannot be rebuilt: {})", error.message)));
        }
        let (seconds, phase) = (record.elapsed_ms as f64 / 1e3, record.event.phase().to_string());
        let whose = if record.frame.is_empty() { String::new() } else { format!("[{}] ", record.frame) };
        let headline = whose + &redactor.text(&headline);
        print(&format!(
            "{DIM}{seconds:>7.2}s{DIM:#} {BOLD}{phase:<10}{BOLD:#} {}\n{}",
            one_line(&headline),
            redactor.text(&details)
        ))
    };
    run.replay(store, visit).await?;
    print(&totals(&[report])).map(|()| Exit::Success)
}

fn body(providers: &Providers, model: &str, request: &Request<'_>) -> Result<Value> {
    let bytes = providers.model(model)?.render(request)?;
    serde_json::from_slice(&bytes).map_err(|cause| Error::storage("read a request", cause))
}

fn redact(redactor: &Scrubber, value: &mut Value) {
    match value {
        Value::String(text) if !redactor.is_empty() => *text = redactor.text(text).into(),
        Value::Array(items) => items.iter_mut().for_each(|item| redact(redactor, item)),
        Value::Object(fields) => fields.values_mut().for_each(|field| redact(redactor, field)),
        _ => {}
    }
}

/// A line about the event, and the lines under it.
fn describe(Record { event, frame, .. }: &Record, redactor: &Scrubber) -> (String, String) {
    let text = |text: &str| quote(&redactor.text(text));
    let parts = |parts: &[Part]| parts.iter().map(|part| text(&part_text(part))).collect::<String>();
    let own = |line: String| format!("{INDENT}{}\n", line.trim_start());
    let alone = |headline: String| (headline, String::new());
    match event {
        Event::Started(start) => {
            let earlier = count(start.earlier.len() as u64, "earlier turn");
            let session = start.session.as_ref().map(|name| format!(", in session {name} with {earlier}"));
            (format!("prompt{}", session.unwrap_or_default()), parts(&start.prompt))
        }
        Event::Resumed => alone("resumed".into()),
        Event::Entered(entry) => ("starts".into(), text(entry.message.as_deref().unwrap_or_default())),
        Event::Admitted { prompt: Some(prompt), .. } if !frame.is_empty() => {
            ("the prompt passed as".into(), parts(prompt))
        }
        Event::Admitted { .. } => alone("the prompt passed".into()),
        Event::Brought { name, brought } => (format!("{name} brought in"), text(&brought.text)),
        Event::Assembled(change) => ("prompt changed".into(), text(change.system.as_deref().unwrap_or_default())),
        Event::Withheld(charge) => alone(format!("reply of {} held for checks", charge.model)),
        Event::Consulted { purpose, charge, answer } => {
            alone(format!("{} asked for {purpose}: {}", charge.model, answer.as_deref().unwrap_or("no reply")))
        }
        Event::Decided { planner, turn } => {
            let calls = turn.tool_calls().map(|call| own(call_line(call, usize::MAX)));
            (format!("step by the planner {planner}"), text(&turn.text()) + &calls.collect::<String>())
        }
        Event::Planned { links } => {
            let step = |link: &Link| {
                let after: Vec<_> = link.after.iter().filter_map(|at| Some(links.get(*at)?.id.as_str())).collect();
                text(&format!("{}{}{}", link.id, if after.is_empty() { "" } else { " after " }, after.join(", ")))
            };
            (format!("plan of {}", count(links.len() as u64, "step")), links.iter().map(step).collect())
        }
        Event::Routed { to } => alone(format!("routed to {to}")),
        Event::Cleared { index, arguments: None } => alone(format!("hooks passed call {}", index + 1)),
        Event::Cleared { index, arguments: Some(arguments) } => {
            (format!("hooks rewrote call {}", index + 1), text(&arguments.to_string()))
        }
        Event::Saved { state } => ("remote task noted".into(), text(&state.to_string())),
        Event::Blocked { error } => alone(error.message.clone()),
        Event::Answered { text: answer, .. } => ("answer".into(), text(answer)),
        Event::Kept { name, memories } => alone(format!("{name}: {memories} stored")),
        Event::Left => alone("done".into()),
        Event::Evaluated(Verdict::FallBack) => alone("go on with native tool calls".into()),
        Event::Evaluated(Verdict::Transfer) => alone("handed over".into()),
        Event::Configured(setup) => {
            let tools = count(setup.tools.len() as u64, "tool");
            (
                format!("{} with {tools}", setup.models.join(", then ")),
                text(setup.system.as_deref().unwrap_or_default()),
            )
        }
        Event::Warned { message, .. } => alone(format!("warning: {message}")),
        Event::Pruned(pruning) => {
            let (results, messages) = (pruning.results.len() as u64, (pruning.steps + pruning.history) as u64);
            alone(format!("shortened {} and dropped {}", count(results, "result"), count(messages, "message")))
        }
        Event::Requested { estimated_tokens, .. } => alone(format!("request of about {estimated_tokens} tokens")),
        Event::Replied { reply, cached, .. } => {
            let block = |block: &Block| match block {
                Block::Text { text: said, .. } => text(said),
                Block::Reasoning { text: thought, .. } => text(&format!("(reasoning) {thought}")),
                Block::ToolCall(call) => own(call_line(call, usize::MAX)),
                Block::Opaque { .. } => String::new(),
            };
            let failed = reply.discarded.iter().map(|failure| own(format!("after {}", one_line(&failure.to_string()))));
            let usage = match reply.usage {
                _ if *cached => ", from the cache".into(),
                Some(usage) => format!(", {} tokens in, {} out", usage.input_tokens, usage.output_tokens),
                None => String::new(),
            };
            (format!("reply of {}{usage}", reply.model), failed.chain(reply.turn.blocks.iter().map(block)).collect())
        }
        Event::ModelFailed { failure } => alone(failure.to_string()),
        Event::ToolFinished(end) => {
            let outcome =
                end.error.map_or(if end.replayed { "replayed" } else { "ok" }.into(), |code| code.to_string());
            let id = end.call_id.as_ref().map(|id| format!(", call {id}")).unwrap_or_default();
            let effects = end.effects.iter().map(effect_line).map(own);
            (
                format!("{}: {outcome} in {} ms{id}", end.tool, end.duration_ms),
                parts(&end.content) + &effects.collect::<String>(),
            )
        }
        Event::Evaluated(Verdict::Continue) => alone("go on".into()),
        Event::Evaluated(Verdict::Correct { message: Message::User { content }, .. }) => {
            ("ask again".into(), parts(content))
        }
        Event::Evaluated(Verdict::Correct { .. }) => alone("ask again".into()),
        Event::Evaluated(Verdict::Answer) => alone("this is the answer".into()),
        Event::Evaluated(Verdict::Reject) => alone("this is no answer".into()),
        Event::Stopped { status, error, .. } => {
            (status.to_string(), error.iter().map(|error| text(&error.to_string())).collect())
        }
    }
}

fn part_text(part: &Part) -> String {
    match part {
        Part::Text { text } => text.clone(),
        Part::Image { mime_type, .. } | Part::Audio { mime_type, .. } => format!("({mime_type})"),
        Part::Resource { resource: Resource { uri, text, .. } } => {
            format!("({uri})\n{}", text.as_deref().unwrap_or_default())
        }
    }
}

const INDENT: &str = "         ";

/// Somebody else's text behind a bar, so that none of its lines can pass for one of ours.
pub fn quote(text: &str) -> String {
    text.lines().map(|line| format!("{INDENT}{DIM}│{DIM:#} {}\n", harmless(line))).collect()
}
