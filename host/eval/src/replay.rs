//! A recorded run as a case. The model's replies come from the recording, so what is tested is all
//! around them: the tools must give what they gave then.

use std::sync::Arc;

use serde_json::{Value, json};
use toolcell_agent::{Event, Record, Run, Start, Status, ToolEnd};
use toolcell_core::policy::NameGlob;
use toolcell_core::text::clip;
use toolcell_core::{Call, Code, Error, Part, Result};
use toolcell_runtime::{Host, Overrides};

use crate::{Case, Eval, Score};

#[derive(Clone)]
pub(crate) struct Replay {
    pub records: Arc<[Record]>,
    /// Tools whose results differ from run to run, as the time does.
    volatile: Vec<NameGlob>,
}

/// A recorded call, and what took its place in the replay.
struct Difference<'a> {
    then: &'a ToolEnd,
    now: Option<&'a ToolEnd>,
}

impl Replay {
    pub fn new(records: Arc<[Record]>, volatile: Vec<NameGlob>) -> Result<Self, String> {
        let replay = Self { records, volatile };
        replay.start().ok_or("`recording` does not begin with the start of a run; export the run again")?;
        Ok(replay)
    }

    fn start(&self) -> Option<&Start> {
        match &self.records.first()?.event {
            Event::Started(start) => Some(start),
            _ => None,
        }
    }

    pub fn schema(&self) -> Option<Value> {
        self.start()?.schema.clone()
    }

    /// The flags that the run was started with.
    pub fn overrides(&self) -> Overrides {
        self.start().map(|start| Overrides::default().or_kept(start)).unwrap_or_default()
    }

    pub fn score(&self, again: &[Record]) -> Score {
        let [then, now] = [&self.records[..], again]
            .map(|records| records.iter().filter(|record| matches!(record.event, Event::Replied { .. })).count());
        let differences = self.differences(again);
        Score::new("replay", differences.is_empty() && now >= then, || match differences.first() {
            None => format!("the run ended after {now} of the {then} recorded replies"),
            Some(Difference { then, now: None }) => format!("`{}` was not called", then.tool),
            Some(Difference { then, now: Some(now) }) => {
                let [old, new] = [then, now].map(|end| shown(end));
                // Both are quoted from a little before where they part.
                let same = old.bytes().zip(new.bytes()).take_while(|(a, b)| a == b).count();
                let from = old.floor_char_boundary(same.saturating_sub(40));
                let [old, new] = [&old, &new].map(|text| clip(&text[from..], 200));
                format!("`{}` gave `{old}`, and now gives `{new}`", then.tool)
            }
        })
    }

    fn differences<'a>(&'a self, again: &'a [Record]) -> Vec<Difference<'a>> {
        let mut left: Vec<_> = ends(again).collect();
        let differences = ends(&self.records).filter_map(|(frame, then)| {
            let same_call =
                |(own, now): &(&str, &ToolEnd)| *own == frame && (now.index, &now.tool) == (then.index, &then.tool);
            let now = left.iter().position(same_call).map(|found| left.remove(found).1);
            now.is_none_or(|now| !self.is_same(then, now)).then_some(Difference { then, now })
        });
        differences.collect()
    }

    /// A dry run asks nothing and ends at a write request, so a call with an effect only has to end the same way.
    fn is_same(&self, then: &ToolEnd, now: &ToolEnd) -> bool {
        let had_effects = !then.effects.is_empty() || !now.effects.is_empty();
        let varies = had_effects || self.volatile.iter().any(|glob| glob.matches(&then.tool));
        let has_failed = then.error.is_some();
        then.error == Some(Code::Unconfirmed)
            || (then.error == now.error && (has_failed || varies || then.content == now.content))
    }
}

fn ends(records: &[Record]) -> impl Iterator<Item = (&str, &ToolEnd)> {
    records.iter().filter_map(|record| match &record.event {
        Event::ToolFinished(end) => Some((record.frame.as_str(), end)),
        _ => None,
    })
}

fn text_in(parts: &[Part]) -> String {
    let text = |part: &Part| match part {
        Part::Text { text } => text.clone(),
        _ => "[an attachment]".into(),
    };
    parts.iter().map(text).collect::<Vec<_>>().join("\n")
}

fn shown(end: &ToolEnd) -> String {
    end.error.map_or_else(String::new, |code| format!("{code}: ")) + &text_in(&end.content)
}

async fn row_of(host: &Host, run_id: &str) -> Result<Value> {
    let run = Run::open(host.gate().store(), &host.owner(Call::LOCAL), run_id).await?;
    let report = run.report()?;
    if report.status != Status::Completed {
        return Err(Error::config(format!(
            "the run `{run_id}` is {}, and only a completed one replays",
            report.status
        ))
        .hint(format!("go on with it first: `toolcell resume {run_id}`")));
    }
    let input = text_in(&run.start().prompt);
    Ok(json!({"id": run_id, "input": input, "expected": report.output, "recording": run.records()}))
}

/// A completed run of the store, as a case.
pub async fn recorded(host: &Host, run_id: &str) -> Result<Case> {
    Case::read(1, row_of(host, run_id).await?).map_err(Error::config)
}

/// A completed run as a row for an eval file. It is replayed once, and the tools whose results already
/// differ are listed in the row as `volatile`.
pub async fn export(host: &Host, run_id: &str) -> Result<Value> {
    let mut row = row_of(host, run_id).await?;
    let cases = [Case::read(1, row.clone()).map_err(Error::config)?];
    let result = Eval::new(host.clone()).run(run_id, &cases, |_| {}).await?;
    if let Some((replay, id)) = cases[0].replay.as_ref().zip(result.cases.first().and_then(|case| case.run_id.as_ref()))
    {
        let again = Run::open(host.gate().store(), &host.owner(Call::LOCAL), id).await?;
        let differences = replay.differences(again.records());
        let varying = differences.iter().filter(|it| it.now.is_some_and(|now| now.error == it.then.error));
        let varying: std::collections::BTreeSet<_> = varying.map(|it| &it.then.tool).collect();
        if let Some(fields) = row.as_object_mut().filter(|_| !varying.is_empty()) {
            // Before the recording, where a reader finds it.
            fields.shift_insert(3, "volatile".into(), json!(varying));
        }
    }
    Ok(row)
}
