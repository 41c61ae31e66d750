//! Running cases, and scoring their answers.

use std::sync::Arc;
use std::time::Instant;

use futures::StreamExt;
use serde::Deserialize;
use serde_json::{Value, json};
use toolcell_agent::{CancellationToken, Controls, Recording, Run};
use toolcell_core::{Call, Code, Error, Result};
use toolcell_models::Client;
use toolcell_runtime::{Host, Overrides};

use crate::score::{self, Called, Check};
use crate::{Case, CaseResult, Endpoint, EvalResult, Score, Status, judge};

/// How cases are run. Start from [`Eval::new`].
pub struct Eval {
    /// Runs the agent, unless there is an `endpoint`, and always the judge.
    pub host: Host,
    /// A server whose agent is asked instead.
    pub endpoint: Option<Endpoint>,
    /// The agent, and what of its config is changed. `timeout` is for each case.
    pub overrides: Overrides,
    /// `provider/model`. With none, it is the config's `[agent]` model.
    pub judge_model: Option<String>,
    /// How many cases run at once.
    pub concurrency: usize,
    /// Effects are listed, and none takes place.
    pub dry_run: bool,
    /// Answers every question with yes. Otherwise a question is an error of its case.
    pub yes: bool,
    /// A recording also stands in for its tools.
    pub recorded_tools: bool,
    /// Stops the eval. The cases that have not ended are errors.
    pub cancel: CancellationToken,
}

/// What a run came to, wherever it ran.
pub(crate) struct Ran {
    pub output: Result<String>,
    pub calls: Vec<Called>,
    pub run_id: Option<String>,
    pub cost_usd: Option<f64>,
}

impl Ran {
    /// From a report as `ask --json` prints it.
    pub fn of_report(report: &Value) -> Self {
        let output = report["output"].as_str().filter(|_| report["status"] == "completed").map(String::from);
        let unfinished = || Error::new(Code::Model, "the run ended with no answer");
        let calls = report["calls"].as_array().into_iter().flatten();
        Self {
            output: output.ok_or_else(|| Error::deserialize(&report["error"]).unwrap_or_else(|_| unfinished())),
            calls: calls.filter_map(|call| Some((call["tool"].as_str()?.into(), call["arguments"].clone()))).collect(),
            run_id: report["run_id"].as_str().map(Into::into),
            cost_usd: report["cost_usd"].as_f64(),
        }
    }
}

fn cancelled() -> Error {
    Error::new(Code::Cancelled, "the eval was cancelled")
}

impl Eval {
    /// A dry run of the config's `[agent]`, four cases at a time.
    pub fn new(host: Host) -> Self {
        Self {
            host,
            endpoint: None,
            overrides: Overrides::default(),
            judge_model: None,
            concurrency: 4,
            dry_run: true,
            yes: false,
            recorded_tools: false,
            cancel: CancellationToken::new(),
        }
    }

    /// Scores `cases`, which came from `file`, and tells `on_case` of each as it ends. An error means that none was run.
    pub async fn run(&self, file: &str, cases: &[Case], mut on_case: impl FnMut(&CaseResult)) -> Result<EvalResult> {
        let judge = self.prepare(file, cases)?;
        let (time, began) = (toolcell_store::now(), Instant::now());
        let running = futures::stream::iter(cases.iter().enumerate())
            .map(async |(place, case)| (place, self.case(case, judge.as_ref()).await))
            .buffer_unordered(self.concurrency.max(1));
        let mut results: Vec<_> = running.inspect(|(_, result)| on_case(result)).collect().await;
        results.sort_by_key(|(place, _)| *place);
        let count = |status| results.iter().filter(|(_, result)| result.status == status).count();
        let (total, passed) = (results.len(), count(Status::Pass));
        Ok(EvalResult {
            format: 1,
            id: toolcell_store::new_id(),
            file: file.into(),
            time,
            duration_ms: began.elapsed().as_millis() as u64,
            dry_run: self.dry_run,
            total,
            passed,
            failed: count(Status::Fail),
            errored: count(Status::Error),
            score: passed as f64 / total.max(1) as f64,
            cases: results.into_iter().map(|(_, result)| result).collect(),
            comparison: None,
        })
    }

    /// Finds what would fail every case before any money is spent, and gives the judge if one is needed.
    fn prepare(&self, file: &str, cases: &[Case]) -> Result<Option<Client>> {
        if self.dry_run && self.endpoint.as_ref().is_some_and(|endpoint| !endpoint.holds_dry_runs()) {
            return Err(Error::config(
                "the server is not `toolcell serve`, so nothing would keep its effects from happening",
            )
            .hint("check the URL, or pass `--live` to let them happen"));
        }
        let mut agents = std::collections::HashSet::new();
        for case in cases.iter().filter(|_| self.endpoint.is_none()) {
            let overrides = self.overrides_for(case);
            if agents.insert((overrides.agent.clone(), overrides.offline)) {
                let agent = self.host.agent_with(&overrides, Call::LOCAL, None);
                agent
                    .map_err(|error| Error { code: Code::Config, ..error.at(format_args!("{file}:{}", case.line)) })?;
            }
        }
        if !cases.iter().flat_map(|case| &case.checks).any(|check| matches!(check, Check::Judge { .. })) {
            return Ok(None);
        }
        // Not `--model`: two models can only be compared before the same judge.
        let configured = self.host.gate().project().config.agent.model.as_deref();
        let model = self.judge_model.as_deref().or(configured).or(self.overrides.model.as_deref());
        self.host.providers().client(model, &[]).map(Some).map_err(|error| error.at("the judge"))
    }

    fn overrides_for(&self, case: &Case) -> Overrides {
        let mut overrides = self.overrides.clone();
        overrides.agent = case.agent.clone().or(overrides.agent);
        if let Some(replay) = &case.replay {
            let recorded = replay.overrides();
            overrides.agent = overrides.agent.or(recorded.agent);
            // The recorded replies are in the form that their planner asked for.
            (overrides.planner, overrides.offline) = (recorded.planner, true);
        }
        overrides
    }

    async fn case(&self, case: &Case, judge: Option<&Client>) -> CaseResult {
        let (began, redactor) = (Instant::now(), self.host.redactor());
        let input = redactor.text(&case.input).into();
        let mut result = CaseResult { id: case.id.clone(), line: case.line, input, ..CaseResult::default() };
        result.error = self.score(case, judge, &mut result).await.err();
        result.status = match &result.error {
            Some(_) => Status::Error,
            None if result.scores.iter().all(|score| score.pass) => Status::Pass,
            None => Status::Fail,
        };
        let reasons = result.scores.iter_mut().filter_map(|score| score.reason.as_mut());
        reasons.chain(&mut result.output).for_each(|text| *text = redactor.text(text).into());
        CaseResult { duration_ms: began.elapsed().as_millis() as u64, ..result }
    }

    async fn score(&self, case: &Case, judge: Option<&Client>, result: &mut CaseResult) -> Result<()> {
        let Ran { output, calls, run_id, cost_usd } = self.ask(case).await?;
        (result.run_id, result.cost_usd) = (run_id, cost_usd);
        result.tools = calls.iter().map(|(tool, _)| tool.clone()).collect();
        let output = &*result.output.insert(output?);
        if let Some((replay, id)) = case.replay.as_ref().zip(result.run_id.as_ref()).filter(|_| self.endpoint.is_none())
        {
            let run = Run::open(self.host.gate().store(), &self.host.owner(Call::LOCAL), id).await?;
            result.scores.push(replay.score(run.records()));
        }
        for check in &case.checks {
            result.scores.push(match check {
                Check::Exact(expected) => score::exact(expected, output),
                Check::Pattern(pattern) => score::pattern(pattern, output),
                Check::Contains(part) => score::contains(part, output),
                Check::Tools(expected) => score::tools(expected, &calls),
                Check::NotTools(forbidden) => score::not_tools(forbidden, &calls),
                Check::Judge { reference: Some(reference), .. } if score::same_text(reference, output) => {
                    Score::new("judge", true, String::new)
                }
                Check::Judge { criterion, .. } => {
                    let brief = self.host.redactor().text(&judge::brief(criterion, &case.input, output)).into();
                    let judging = judge::judge(judge.ok_or_else(|| Error::config("there is no judge"))?, brief);
                    self.cancel.run_until_cancelled(judging).await.ok_or_else(cancelled)??
                }
            });
        }
        if result.scores.is_empty() {
            result.scores.push(Score::new("answered", !output.trim().is_empty(), || "the answer is empty".into()));
        }
        Ok(())
    }

    async fn ask(&self, case: &Case) -> Result<Ran> {
        if self.cancel.is_cancelled() {
            return Err(cancelled());
        }
        let overrides = self.overrides_for(case);
        if let Some(endpoint) = &self.endpoint {
            let patience = overrides.timeout.map_or(Endpoint::PATIENCE, |timeout| timeout.0);
            let asking = endpoint.run(case, overrides.agent.as_deref(), self.dry_run, self.yes);
            let answer = self.cancel.run_until_cancelled(tokio::time::timeout(patience, asking)).await;
            return answer.ok_or_else(cancelled)?.map_err(|_| {
                Error::new(Code::Timeout, "the server did not answer in time").hint("raise `--timeout`")
            })?;
        }
        let mut task = case.task.clone();
        let recording = case.replay.as_ref().map(|replay| {
            task.schema = replay.schema();
            let recording = Recording::new(&replay.records);
            Arc::new(if self.recorded_tools { recording.with_tool_results() } else { recording })
        });
        let (dry_run, yes, cancel) = (self.dry_run, self.yes, self.cancel.child_token());
        let controls = Controls { dry_run, yes, cancel, replay: recording, ..Controls::default() };
        let report = self.host.agent_with(&overrides, Call::LOCAL, None)?.run(task, controls).await?;
        Ok(Ran::of_report(&json!(report)))
    }
}
