//! Shows a run as it happens. Text goes to stdout as it arrives only on a terminal: a pipe could not
//! take back the text of an attempt that then fails.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use parking_lot::Mutex;
use toolcell_agent::{Event, Report, Sink, Status, ToolEnd, Update};
use toolcell_core::text::{clip, harmless, one_line};
use toolcell_core::{Action, Observer, Part, Result};
use toolcell_models::{Delta, Event as Attempt, Spend, ToolCall, Usage};

use crate::context::Context;
use crate::output::{CYAN, Commentary, DIM, RED, YELLOW, note, print_data};

/// Of a call's arguments or error, on one line of progress.
const MAX_SHOWN: usize = 200;

#[derive(Clone, Copy, PartialEq)]
enum Stream {
    Stdout,
    Stderr,
    /// Stderr too, but on lines of its own.
    Reasoning,
}

pub struct Console {
    json: bool,
    quiet: bool,
    /// Where a reply's text goes as it arrives.
    text: Option<Stream>,
    reasoning: Option<Stream>,
    screen: Mutex<Screen>,
}

#[derive(Default)]
struct Screen {
    open_line: Option<Stream>,
    /// Where the latest attempt's text has gone.
    streamed: Option<Stream>,
}

impl Console {
    /// Under a schema, the answer is not the text as it arrives.
    pub fn new(context: &Context, quiet: bool, has_schema: bool) -> Arc<Self> {
        let json = context.output.json;
        let text = match io::stdout().is_terminal() {
            _ if quiet || json || has_schema => None,
            true => Some(Stream::Stdout),
            false => Some(Stream::Stderr),
        };
        let reasoning = (!quiet && !json && io::stderr().is_terminal()).then_some(Stream::Reasoning);
        Arc::new(Self { json, quiet, text, reasoning, screen: Mutex::default() })
    }

    /// Prints the answer unless it is on stdout already, and then the run's totals.
    pub fn finish(&self, report: &Report) -> Result<()> {
        let mut screen = self.screen.lock();
        let was_mid_line = screen.open_line.is_some();
        screen.end_line();
        if self.json {
            return Ok(());
        }
        // The terminal has echoed `^C`, perhaps after a question.
        if report.status == Status::Cancelled && !was_mid_line && io::stderr().is_terminal() {
            note("");
        }
        if let Some(answer) = report.output.as_ref().filter(|_| screen.streamed != Some(Stream::Stdout)) {
            print_data(answer)?;
            print_data(if answer.is_empty() || answer.ends_with('\n') { "" } else { "\n" })?;
        }
        if !self.quiet {
            let totals = totals(std::slice::from_ref(report));
            note(format_args!(
                "{DIM}run {} · {totals} · {:.1} s{DIM:#}",
                report.run_id,
                report.duration_ms as f64 / 1e3
            ));
        }
        Ok(())
    }

    fn attempt(&self, screen: &mut Screen, event: Attempt<'_>) {
        match event {
            Attempt::Attempt { .. } => screen.streamed = None,
            Attempt::Delta(Delta::Text(text)) => {
                screen.write(self.text, text);
                screen.streamed = self.text;
            }
            Attempt::Delta(Delta::Reasoning(text)) => screen.write(self.reasoning, text),
            Attempt::Delta(Delta::ToolCall { .. }) => {}
            Attempt::Discarded(_) if screen.streamed.take().is_some() => {
                screen.warn("the text above is of a failed attempt, and no part of the answer");
            }
            Attempt::Discarded(_) => {}
            Attempt::Retry { failure, wait } => {
                screen.warn(&format!("{failure}; trying again in {:.1} s", wait.as_secs_f32()))
            }
            Attempt::Fallback { failure, to } => screen.warn(&format!("{failure}; trying `{to}`")),
        }
    }
}

impl Sink for Console {
    fn update(&self, _: &str, update: Update<'_>) {
        let screen = &mut *self.screen.lock();
        match update {
            Update::Model(event) => self.attempt(screen, event),
            Update::Aside { event: event @ (Attempt::Retry { .. } | Attempt::Fallback { .. }), .. } => {
                self.attempt(screen, event);
            }
            Update::Aside { .. } => {}
            Update::Recorded(record) => match &record.event {
                Event::Requested { .. } => screen.streamed = None,
                Event::Entered(_) => {
                    screen.streamed = None;
                    if !self.quiet {
                        let (indent, name) =
                            ("  ".repeat(record.frame.matches('/').count()), record.agent().unwrap_or_default());
                        screen.line(&format!("{indent}{CYAN}▸ {}{CYAN:#}", one_line(name)));
                    }
                }
                Event::Warned { message, .. } => screen.warn(message),
                Event::Pruned(_) => screen.warn("older parts of the transcript were removed to fit the model's window"),
                Event::ToolFinished(end) if !self.quiet => outcome_lines(end).iter().for_each(|line| screen.line(line)),
                _ => {}
            },
            _ if self.quiet => {}
            Update::ToolStarted(call) => screen.line(&call_line(call, MAX_SHOWN)),
            Update::Notice { tool, notice } => Commentary.notice(tool, notice.clone()),
            Update::Waiting(wait) => {
                screen.line(&format!("{DIM}waiting {:.1} s for the rate limit{DIM:#}", wait.as_secs_f32()))
            }
        }
    }
}

impl Screen {
    fn write(&mut self, stream: Option<Stream>, text: &str) {
        let Some(stream) = stream else { return };
        if self.open_line != Some(stream) {
            self.end_line();
        }
        // A line's `\r` and `\n` may arrive apart.
        let text = text.replace('\r', "");
        let _ = match stream {
            Stream::Stdout => print_data(&text).is_ok(),
            _ => anstream::stderr().write_all(format!("{DIM}{}{DIM:#}", harmless(&text)).as_bytes()).is_ok(),
        };
        self.open_line = (!text.ends_with('\n')).then_some(stream);
    }

    fn end_line(&mut self) {
        match self.open_line.take() {
            Some(Stream::Stdout) => drop(print_data("\n")),
            Some(_) => note(""),
            None => {}
        }
    }

    fn line(&mut self, line: &str) {
        self.end_line();
        // In one piece, since stderr has no buffer.
        let _ = anstream::stderr().write_all(format!("{line}\n").as_bytes());
    }

    fn warn(&mut self, message: &str) {
        self.line(&format!("{YELLOW}warning{YELLOW:#}: {}", one_line(message)));
    }
}

/// A call, with at most `max` bytes of its arguments.
pub fn call_line(call: &ToolCall, max: usize) -> String {
    let arguments = call.runnable().map_or_else(|_| "(broken arguments)".into(), ToString::to_string);
    let (name, arguments) = (clip(&call.name, MAX_SHOWN), clip(&arguments, max));
    format!("{CYAN}→ {}{CYAN:#} {DIM}{}{DIM:#}", one_line(&name), one_line(&arguments))
}

/// What went wrong in a call, what it was refused and what it did.
fn outcome_lines(end: &ToolEnd) -> Vec<String> {
    let error = end.error.and(end.content.first()).and_then(|part| match part {
        Part::Text { text } => Some(clip(text.lines().next().unwrap_or_default(), 2 * MAX_SHOWN)),
        _ => None,
    });
    let error = error.map(|error| format!("  {RED}{}{RED:#} {}", one_line(&end.tool), one_line(&error)));
    let denied = end.denied.iter().map(|denial| format!("  {YELLOW}denied{YELLOW:#} {denial}"));
    error.into_iter().chain(denied).chain(end.effects.iter().map(effect_line)).collect()
}

pub fn effect_line(effect: &Action) -> String {
    format!("  {DIM}{effect}{DIM:#}")
}

/// Of one run or several, such as "2 model calls · 1 tool call · 20 tokens in, 10 out · $0.0001".
pub fn totals(reports: &[Report]) -> String {
    let sum = |field: fn(&Report) -> u64| reports.iter().map(field).sum::<u64>();
    let mut spend = Spend::default();
    reports.iter().for_each(|report| spend += report.spend());
    let Usage { input_tokens, output_tokens, cache_read_tokens, .. } = spend.usage;
    let cached = if cache_read_tokens > 0 { format!(" ({cache_read_tokens} cached)") } else { String::new() };
    let at_least = if sum(|report| report.unanswered_requests) > 0 { "at least " } else { "" };
    format!(
        "{} · {} · {input_tokens} tokens in{cached}, {output_tokens} out · {}",
        count(sum(|report| report.model_calls), "model call"),
        count(sum(|report| report.tool_calls), "tool call"),
        spend.cost.map_or("cost unknown".into(), |cost| format!("{at_least}${cost:.4}"))
    )
}

pub fn count(number: u64, thing: &str) -> String {
    format!("{number} {thing}{}", if number == 1 { "" } else { "s" })
}
