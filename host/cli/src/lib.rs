//! The `toolcell` command line.

mod agent;
mod args;
mod commands;
mod context;
mod data;
mod distribute;
mod eval;
mod fleet;
mod memory;
mod output;
mod policy;
mod serve;
mod signals;
mod stdout;
mod terminal;

use std::process::ExitCode;

use clap::Parser;
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::runtime::Builder;
use toolcell_core::{Code, Error, Result};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::args::{Cli, Command};
use crate::context::Context;
use crate::output::Output;

/// The first argument of a child process that compiles a component.
const COMPILE: &str = "__compile";

/// How a command ended, once it has said so itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Success = 0,
    /// The call or run failed.
    Failure = 1,
    /// Bad usage or a bad config.
    Usage = 2,
}

impl From<&Error> for Exit {
    fn from(error: &Error) -> Self {
        if error.code == Code::Config { Self::Usage } else { Self::Failure }
    }
}

/// Every command and flag.
pub fn grammar() -> clap::Command {
    <Cli as clap::CommandFactory>::command()
}

pub fn main() -> ExitCode {
    let words: Vec<_> = std::env::args_os().collect();
    if let [_, first, layout] = &words[..]
        && first == COMPILE
    {
        let done = toolcell_gate::compile_for_parent(&layout.to_string_lossy());
        return done.map_or_else(|cause| (anstream::eprintln!("{cause}"), ExitCode::FAILURE).1, |()| ExitCode::SUCCESS);
    }
    let exit = match Cli::try_parse_from(&words) {
        Ok(cli) => {
            let output = Output { json: cli.globals.json };
            run(cli).unwrap_or_else(|error| output.failure(&error))
        }
        Err(usage) if usage.use_stderr() && words.iter().any(|word| word == "--json") => {
            let cause = usage.to_string();
            let cause = cause.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
            Output { json: true }.failure(&Error::config(cause).hint("see `toolcell --help`"))
        }
        Err(usage) => usage.exit(),
    };
    ExitCode::from(exit as u8)
}

fn run(cli: Cli) -> Result<Exit> {
    log_to_stderr();
    signals::survive_file_size_limit();
    // Each open file and connection of each cell is a descriptor, and the usual soft limit is low.
    let mut descriptors = getrlimit(Resource::Nofile);
    descriptors.current = descriptors.current.max(Some(descriptors.maximum.unwrap_or(10_240).min(65_536)));
    let _ = setrlimit(Resource::Nofile, descriptors);

    // This thread only passes messages. A call that takes more than a moment moves to the gate's own.
    // A server has enough messages for every core.
    let is_server =
        matches!(cli.command, Command::Serve(serve::Command::Serve { .. }) | Command::Fleet(fleet::Command::Worker));
    let runtime =
        if is_server { Builder::new_multi_thread() } else { Builder::new_current_thread() }.enable_all().build();
    let runtime = runtime.map_err(|cause| Error::new(Code::Limit, format!("cannot start: {cause}")))?;
    let exit = runtime.block_on(async {
        let context = Context::new(cli.globals)?;
        policy::take_on_ceilings(&cli.command)?;
        dispatch(&context, cli.command).await
    });
    runtime.shutdown_background();
    exit
}

async fn dispatch(context: &Context, command: Command) -> Result<Exit> {
    match command {
        Command::Agent(command) => agent::run(context, command).await,
        Command::Data(command) => data::run(context, command).await,
        Command::Distribute(command) => distribute::run(context, command).await,
        Command::Eval(command) => eval::run(context, command).await,
        Command::Memory(command) => memory::run(context, command).await,
        Command::Policy(command) => policy::run(context, command).await,
        Command::Serve(command) => serve::run(context, command).await,
        Command::Fleet(command) => fleet::run(context, command).await,
        Command::Call(args) => commands::call::run(context, args).await,
        Command::Tools => commands::tools::list(context).await,
        Command::Pin(args) => commands::pin::run(context, args).await,
        Command::Inspect { file } => commands::tools::inspect(context, file).await,
        Command::Embed(args) => commands::embed::run(context, args).await,
        Command::Import(args) => commands::import::run(context, args),
        Command::Why(args) => commands::why::run(context, args).await,
        Command::Mcp { print_config } => commands::mcp::run(context, print_config).await,
        Command::New(args) => commands::new::run(context, args).await,
        Command::Build(args) => commands::build::run(context, args).await,
        Command::Test(args) => commands::test::run(context, args).await,
        Command::Undo { id, dry_run } => commands::undo::run(context, &id, dry_run).await,
        Command::Approvals { command } => commands::approvals::run(context, command).await,
        Command::Calls { command } => commands::calls::run(context, command).await,
        Command::Audit(command) => commands::audit::run(context, command).await,
        Command::Secret(command) => commands::secret::run(context, command).await,
        Command::Trust { revoke } => commands::trust::run(context, revoke).await,
        Command::Gc => commands::gc::run(context).await,
    }
}

/// `TOOLCELL_LOG` sets the level.
fn log_to_stderr() {
    let level = std::env::var("TOOLCELL_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(Level::INFO);
    let lines = tracing_subscriber::fmt::layer().without_time().with_target(false).with_writer(std::io::stderr);
    let filter = Targets::new().with_target("toolcell", level);
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(lines.log_internal_errors(false)).with(filter),
    );
}
