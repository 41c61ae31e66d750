//! The command that scores an agent.

mod files;
mod report;

use std::path::PathBuf;

use serde_json::json;
use toolcell_core::config::Span;
use toolcell_core::text::one_line;
use toolcell_core::{Code, Error, Result};
use toolcell_eval::{Case, Endpoint, Eval, EvalResult};
use toolcell_runtime::{Host, Overrides};

use crate::Exit;
use crate::context::{Context, on_interrupt};
use crate::output::{json_text, print, print_json};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Score an agent against a file of cases, or replay a recorded run as a test
    Eval(Box<Args>),
}

#[derive(clap::Args)]
pub struct Args {
    /// JSON Lines, one case on each; `-` reads stdin
    #[arg(required_unless_present = "replay", conflicts_with = "replay")]
    file: Option<PathBuf>,
    /// Replay this run as a test, with no model; may be repeated
    #[arg(long, value_name = "RUN")]
    replay: Vec<String>,
    /// Add the runs of `--replay` to this file of cases instead
    #[arg(long, value_name = "FILE", conflicts_with = "file")]
    export: Option<PathBuf>,
    /// In a replay, take the tools' results from the recording too
    #[arg(long)]
    recorded_tools: bool,
    /// Ask the model even where a case has a recording
    #[arg(long, conflicts_with = "recorded_tools")]
    ignore_recordings: bool,

    /// Score this named agent
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Use this model instead of the config's, as provider/model
    #[arg(short, long, conflicts_with = "url")]
    model: Option<String>,
    /// Use these instructions instead of the config's
    #[arg(long, value_name = "TEXT", conflicts_with = "url")]
    system: Option<String>,
    /// Use this planner instead of the config's
    #[arg(long, conflicts_with = "url")]
    planner: Option<String>,
    /// Ask the agent of `toolcell serve`, or of an `/invocations` route, at this address
    #[arg(long, conflicts_with = "replay")]
    url: Option<String>,
    /// The server's token, or `env:NAME` for a variable that holds it [default: TOOLCELL_TOKEN]
    #[arg(long, requires = "url")]
    token: Option<String>,
    /// Let effects happen, instead of only listing them
    #[arg(long, conflicts_with = "export")]
    live: bool,
    /// How many cases run at once
    #[arg(short = 'j', long, value_name = "N", default_value_t = 4, value_parser = 1..=256)]
    concurrency: i64,
    /// Stop a case that takes longer, such as 90s or 5m
    #[arg(long, value_name = "TIME", value_parser = crate::agent::seconds_or_span)]
    timeout: Option<Span>,

    /// Also have every answer judged by this criterion
    #[arg(long, value_name = "TEXT")]
    criterion: Option<String>,
    /// The model that judges, as provider/model [default: the config's]
    #[arg(long, value_name = "MODEL")]
    judge_model: Option<String>,
    /// The share of cases that must pass, such as 0.9 or 90%
    #[arg(long, value_name = "SHARE", default_value = "1", value_parser = share)]
    threshold: f64,
    /// Compare with an earlier result: its file, its id, or `last`
    #[arg(long, visible_alias = "compare", value_name = "RESULT")]
    baseline: Option<String>,
    /// Also fail if a case that passed in the baseline does not now
    #[arg(long, requires = "baseline")]
    fail_on_regression: bool,
    /// Write the result to this file as JSON
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write the result to this file as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Show no progress
    #[arg(short, long)]
    quiet: bool,
}

fn share(text: &str) -> Result<f64, &'static str> {
    // By its exponent, since dividing by 100 can round a bound that was met exactly the wrong way.
    let number = text.strip_suffix('%').map_or(text.into(), |percent| format!("{}e-2", percent.trim()));
    number.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("write a share from 0 to 1, or as `90%`")
}

pub async fn run(context: &Context, Command::Eval(args): Command) -> Result<Exit> {
    let mut cases = args.file.as_deref().map(files::cases).transpose()?.unwrap_or_default();
    let host = Host::new(context.gate().await?)?;
    if let Some(file) = &args.export {
        return files::export(context, &host, &args.replay, file).await;
    }
    for run_id in &args.replay {
        cases.push(toolcell_eval::recorded(&host, run_id).await?);
    }
    adjust(&args, &mut cases);
    let gate = host.gate().clone();
    let name = args.file.as_deref().map_or_else(|| args.replay.join(" "), |file| files::name(gate.project(), file));
    let baseline = match &args.baseline {
        Some(given) => files::baseline(&gate, given, &name).await?,
        None => None,
    };
    let [output, junit] = [&args.output, &args.junit]
        .map(|path| path.as_deref().map(|it| files::Draft::new(it, args.file.as_deref())).transpose());
    let (output, junit, eval) = (output?, junit?, eval(context, &args, host).await?);

    let progress = report::Progress::new(cases.len(), args.quiet);
    let result = eval.run(&name, &cases, |case| progress.add(case)).await;
    drop(progress);
    let mut result = result?;
    baseline.iter().for_each(|earlier| result.compare_with(earlier));
    let is_cancelled = eval.cancel.is_cancelled();
    let error = if is_cancelled {
        Some(Error::new(Code::Cancelled, "the eval was cancelled"))
    } else {
        shortfall(&args, &result)
    };
    let mut json = json!({"ok": error.is_none(), "threshold": args.threshold});
    json.as_object_mut().into_iter().zip(json!(result).as_object_mut()).for_each(|(all, own)| all.append(own));
    error.iter().for_each(|error| json["error"] = json!(error));
    // Half an eval must not take the place of a baseline.
    if !is_cancelled {
        gate.store().keep_eval(gate.project().id(), &result.summary(), &json).await?;
        output.map_or(Ok(()), |file| file.finish(&(json_text(&json)? + "\n")))?;
        junit.map_or(Ok(()), |file| file.finish(&result.junit()?))?;
    }
    gate.hang_up().await;
    if context.output.json {
        print_json(&json)?;
        return Ok(error.as_ref().map_or(Exit::Success, Exit::from));
    }
    print(&report::text(&result))?;
    error.map_or(Ok(Exit::Success), Err)
}

fn adjust(args: &Args, cases: &mut [Case]) {
    for case in cases.iter_mut() {
        args.criterion.iter().for_each(|criterion| case.judge_by(criterion));
        if args.ignore_recordings || args.url.is_some() {
            case.without_recording();
        }
    }
    let unchecked = cases.iter().filter(|case| case.is_unchecked()).count();
    if unchecked > 0 && !args.quiet {
        tracing::warn!("{unchecked} of the cases check nothing, so any answer passes; `--criterion` has them judged");
    }
}

async fn eval(context: &Context, args: &Args, host: Host) -> Result<Eval> {
    let env = host.gate().project().env().clone();
    let token = args.token.as_ref().map(|given| match given.strip_prefix("env:") {
        Some(name) => env.get(name).map(|token| token.trim().into()).ok_or_else(|| {
            Error::config(format!("`{}` is not set", one_line(name))).hint("set it to the server's token")
        }),
        None => Ok(given.clone()),
    });
    let endpoint = match &args.url {
        Some(url) => Some(Endpoint::connect(url, token.transpose()?, &env).await?),
        None => None,
    };
    let [agent, model, system, planner] = [&args.agent, &args.model, &args.system, &args.planner].map(Clone::clone);
    Ok(Eval {
        endpoint,
        overrides: Overrides { agent, model, system, planner, timeout: args.timeout, ..Overrides::default() },
        judge_model: args.judge_model.clone(),
        concurrency: args.concurrency as usize,
        dry_run: !args.live,
        yes: context.globals.yes,
        recorded_tools: args.recorded_tools,
        cancel: on_interrupt(),
        ..Eval::new(host)
    })
}

fn shortfall(args: &Args, result: &EvalResult) -> Option<Error> {
    let regressed = result.comparison.as_ref().map_or(0, |comparison| comparison.regressed.len());
    let message = if result.score < args.threshold {
        format!(
            "{} of {} cases passed, which is below the threshold of {}",
            result.passed, result.total, args.threshold
        )
    } else if args.fail_on_regression && regressed > 0 {
        format!("{regressed} of the cases passed in the baseline, and do not now")
    } else {
        return None;
    };
    Some(Error::new(Code::Test, message).hint("`toolcell runs show RUN` shows each step of a case's run"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_threshold_that_is_met_exactly_holds() {
        for passed in 0..=1000 {
            assert_eq!(super::share(&format!("{}.{}%", passed / 10, passed % 10)), Ok(f64::from(passed) / 1000.0));
        }
        assert!(["80", "-1", "NaN", "101%", ""].iter().all(|text| super::share(text).is_err()));
    }
}
