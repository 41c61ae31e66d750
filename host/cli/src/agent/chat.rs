//! `toolcell chat`

use std::io::{self, IsTerminal};

use rustyline::DefaultEditor;
use rustyline::config::{Behavior, Config};
use rustyline::error::ReadlineError;
use serde_json::{Value, json};
use tokio::signal::ctrl_c;
use toolcell_agent::{CancellationToken, Report, Run, Status, Task, check_name};
use toolcell_core::text::{clip, nearest, one_line};
use toolcell_core::{Code, Error, Result};
use toolcell_store::new_id;

use super::ask::{conclude, result_json};
use super::console::{Console, count, effect_line, totals};
use super::runs::prompt_of;
use super::setup::{self, Options, Runner};
use crate::Exit;
use crate::context::Context;
use crate::output::{BOLD, DIM, Output, YELLOW, note, print_json};

const COMMANDS: [(&str, &str); 5] = [
    ("/undo", "take back the last turn and its file changes"),
    ("/cost", "show what this session has used"),
    ("/new", "start a new session"),
    ("/help", "show this"),
    ("/exit", "leave; Ctrl-D does too, and Ctrl-C cancels a turn"),
];

#[derive(clap::Args)]
pub struct Args {
    /// Go on with this session, or start it
    #[arg(short, long, value_name = "NAME")]
    session: Option<String>,
    #[command(flatten)]
    options: Options,
}

struct Chat<'a> {
    context: &'a Context,
    runner: Runner,
    session: String,
    quiet: bool,
    /// For `--json`, which prints one object at the end.
    turns: Vec<Value>,
    first_error: Option<Error>,
    /// Cancels the turn, and ends the chat.
    ending: CancellationToken,
}

pub async fn run(context: &Context, Args { session, options }: Args) -> Result<Exit> {
    let session = session.unwrap_or_else(new_session);
    check_name("session name", &session)?;
    let project = setup::project(context, options.standalone).await?;
    let runner = Runner::open(context, project, &options, None).await?;
    let (quiet, ending) = (options.quiet, crate::signals::on_termination());
    let mut chat = Chat { context, runner, session, quiet, turns: Vec::new(), first_error: None, ending };
    chat.greet().await?;

    let interactive = io::stdin().is_terminal();
    // The editor draws on stdout unless told otherwise, and that may be a file.
    let behavior = if interactive && !io::stdout().is_terminal() { Behavior::PreferTerm } else { Behavior::Stdio };
    let config = Config::builder().behavior(behavior).auto_add_history(true).build();
    let mut editor = DefaultEditor::with_config(config).map_err(unreadable)?;
    while !chat.ending.is_cancelled() {
        let reading =
            tokio::task::spawn_blocking(move || (editor.readline(if interactive { "> " } else { "" }), editor));
        let line;
        (line, editor) = tokio::select! {
            read = reading => read.map_err(unreadable)?,
            _ = ctrl_c(), if !interactive => break,
            () = chat.ending.cancelled() => break,
        };
        let line = match line {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => {
                note(format_args!("{DIM}(Ctrl-D or /exit leaves){DIM:#}"));
                continue;
            }
            Err(ReadlineError::Eof) => break,
            Err(cause) => return Err(unreadable(cause)),
        };
        let done = match line.trim_start_matches('\u{feff}').trim() {
            "" => Ok(()),
            "/exit" | "/quit" => break,
            // A path is a prompt.
            word if word.strip_prefix('/').is_some_and(|name| name.chars().all(char::is_alphabetic)) => {
                chat.command(word).await
            }
            prompt => chat.turn(prompt).await,
        };
        if let Err(error) = done {
            Output { json: false }.failure(&error);
            chat.first_error.get_or_insert(error);
        }
    }
    chat.leave(interactive).await
}

fn new_session() -> String {
    format!("chat-{}", &new_id()[..8])
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::config(format!("cannot read the input: {cause}")).hint("give `chat` a terminal, or lines of UTF-8")
}

impl Chat<'_> {
    async fn greet(&self) -> Result<()> {
        let (Runner { agent, gate, owner, .. }, session) = (&self.runner, &self.session);
        let earlier = gate.store().turns(owner, session, u32::MAX).await?.len() as u64;
        let earlier = if earlier > 0 { format!(" ({} so far)", count(earlier, "turn")) } else { String::new() };
        let model = agent.models().next().map_or(agent.root().name().into(), |model| model.name);
        if !self.quiet {
            note(format_args!(
                "{BOLD}{}{BOLD:#} {DIM}· session {session}{earlier} · /help for commands{DIM:#}",
                one_line(&model)
            ));
        }
        Ok(())
    }

    async fn turn(&mut self, prompt: &str) -> Result<()> {
        let (console, cancel) = (Console::new(self.context, self.quiet, false), self.ending.child_token());
        let task = Task { session: Some(self.session.clone()), metadata: self.runner.metadata(), ..Task::new(prompt) };
        let running = self.runner.agent.run(task, self.runner.controls(self.context, &console, cancel.clone()));
        let interrupts = async {
            while ctrl_c().await.is_ok() {
                cancel.cancel();
            }
            std::future::pending().await
        };
        let report: Report = tokio::select! {
            biased;
            never = interrupts => never,
            report = running => report?,
        };
        if self.context.output.json {
            self.turns.push(result_json(self.context, &report));
        } else if report.status == Status::Cancelled {
            console.finish(&report)?;
            note(format_args!("{YELLOW}cancelled{YELLOW:#}"));
        } else {
            conclude(self.context, &console, &report)?;
        }
        self.first_error = self.first_error.take().or(report.error);
        Ok(())
    }

    async fn command(&mut self, word: &str) -> Result<()> {
        match word.to_lowercase().as_str() {
            "/undo" => return self.undo().await,
            "/cost" => return self.cost().await,
            "/new" => {
                self.session = new_session();
                return self.greet().await;
            }
            "/help" | "/" => {
                COMMANDS.iter().for_each(|(name, what)| note(format_args!("{BOLD}{name}{BOLD:#}  {what}")))
            }
            _ => {
                let guess = nearest(word, COMMANDS.map(|(name, _)| name));
                let hint =
                    guess.map_or("`/help` lists the commands".into(), |guess| format!("did you mean `{guess}`?"));
                return Err(Error::config(format!("there is no command `{}`", clip(word, 100))).hint(hint));
            }
        }
        Ok(())
    }

    /// The files go back first: if they cannot, the turn stays, and the history still matches them.
    async fn undo(&self) -> Result<()> {
        let (Runner { gate, owner, .. }, store) = (&self.runner, self.runner.gate.store());
        let runs = store.session_runs(owner, &self.session).await?;
        let Some((last, _)) = runs.into_iter().find(|(_, taken_back)| !taken_back) else {
            note("There is no turn to take back.");
            return Ok(());
        };
        let run = Run::load(store, owner, last.clone()).await?;
        let busy =
            || Error::new(Code::Conflict, "the last turn is going on in another process").hint("wait for it to end");
        let _lock = store.lock_run(owner, &last.id).await?.ok_or_else(busy)?;
        let commits = if last.is_elsewhere() { vec![] } else { store.commits_by(owner, &last.id).await? };
        let had_effects = run.report()?.calls.iter().any(|call| !call.effects.is_empty());
        let undone = match last.is_elsewhere() {
            true => Err(Error::new(Code::NotFound, "the last turn ran on another machine").hint("take it back there")),
            false => gate.undo(&last.id, false).await,
        };
        let undone = match undone {
            Ok(undone) => Some(undone),
            Err(error) if error.code == Code::NotFound && !had_effects => None,
            // `toolcell undo` was there first.
            Err(_) if !commits.is_empty() && commits.iter().all(|commit| commit.undone) => None,
            Err(error) => return Err(error),
        };
        store.take_back(last.number).await?;
        note(format_args!("Took back: {}", one_line(&clip(&prompt_of(&run), 100))));
        if let Some(undone) = undone {
            undone.effects.iter().map(effect_line).for_each(note);
            undone
                .not_undone
                .iter()
                .for_each(|sent| note(format_args!("  {YELLOW}cannot be taken back{YELLOW:#}: {sent}")));
        }
        Ok(())
    }

    /// Turns that were taken back or failed were paid for too.
    async fn cost(&self) -> Result<()> {
        let (owner, store) = (&self.runner.owner, self.runner.gate.store());
        let mut reports = Vec::new();
        for (run, _) in store.session_runs(owner, &self.session).await? {
            reports.push(Run::load(store, owner, run).await?.report()?);
        }
        note(format_args!("This session: {}", totals(&reports)));
        Ok(())
    }

    /// A person has seen each failure; a script needs the exit status.
    async fn leave(self, interactive: bool) -> Result<Exit> {
        let (error, session) = (self.first_error.filter(|_| !interactive), self.session);
        if self.context.output.json {
            let mut result = json!({"ok": error.is_none(), "session": session, "turns": self.turns});
            error.iter().for_each(|error| result["error"] = json!(error));
            print_json(&result)?;
        } else if !self.quiet && !self.runner.gate.store().turns(&self.runner.owner, &session, 1).await?.is_empty() {
            note(format_args!("{DIM}to go on later, add `--session {session}`{DIM:#}"));
        }
        self.runner.gate.hang_up().await;
        self.runner.gate.collect_if_due().await;
        Ok(error.as_ref().map_or(Exit::Success, Exit::from))
    }
}
