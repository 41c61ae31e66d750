//! Evaluate: decides whether the reply is the answer.

use toolcell_core::text::{clip, one_line};
use toolcell_core::{Code, Error, Result};
use toolcell_models::{Failure, Reason, Stop};

use crate::driver::Driver;
use crate::state::State;
use crate::{Event, Signal, Verdict};

impl Driver<'_> {
    pub(crate) fn evaluate(&mut self) -> Result<()> {
        // Other agents held a part of the budget, and the answer may fit in the whole.
        if self.had_share && self.state.step.as_ref().is_some_and(|it| it.stop == Stop::Length && it.results.is_empty())
        {
            self.needs_whole = true;
            return self.record(Event::Evaluated(Verdict::Reject));
        }
        let verdict = judge(&self.state);
        let is_answer = matches!(verdict, Ok(Verdict::Answer));
        self.record(Event::Evaluated(verdict.clone().unwrap_or(Verdict::Reject)))?;
        if is_answer && self.state.answer.as_ref().is_some_and(|output| output.trim().is_empty()) {
            self.site.warn("empty", || "the model ended without an answer".into())?;
        }
        verdict.map(drop)
    }
}

fn judge(state: &State) -> Result<Verdict> {
    if matches!(state.signal, Some(Signal::Transfer { .. })) {
        return Ok(Verdict::Transfer);
    }
    let Some(step) = state.step.as_ref().filter(|step| step.results.is_empty()) else { return Ok(Verdict::Continue) };
    let (model, text) = (state.model.as_str(), step.turn.text());
    let fail = |kind: &str, message, hint| {
        Err(Error { kind: Some(kind.into()), ..Error::new(Code::Model, message).hint(hint) })
    };
    match (step.stop, &state.schema) {
        (Stop::Pause, _) => Ok(Verdict::Continue),
        (Stop::Length, _) => match state.output_cap {
            Some(cap) => Err(Error::new(
                Code::Budget,
                format!("the answer was cut off at the {cap} tokens that the budget left"),
            )
            .hint("raise the limit on tokens or cost under `[agent.budget]`")),
            None => fail(
                "length",
                format!("the answer of `{model}` was cut off by its output limit or window"),
                "raise `agent.max_output_tokens` or ask for less; `toolcell runs show` has the part that came",
            ),
        },
        (Stop::Refusal, _) => {
            let why = if text.is_empty() { "it gave no reason".into() } else { clip(&text, 300) };
            fail("refusal", format!("`{model}` refused: {}", one_line(&why)), "reword the prompt, or try another model")
        }
        (Stop::End | Stop::ToolCalls, None) => Ok(Verdict::Answer),
        (Stop::End | Stop::ToolCalls, Some(schema)) => match schema.check(&text) {
            Ok(_) => Ok(Verdict::Answer),
            Err(problem) if !state.reasked => Ok(Verdict::Correct { message: schema.reask(&problem), reask: true }),
            Err(problem) => {
                let mut failure = Failure::new(Reason::SchemaMismatch, problem);
                failure.model = model.into();
                Err(failure.into())
            }
        },
    }
}
