//! The commands and flags.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use crate::commands::{approvals, audit, build, call, calls, new, secret, test};

/// Lets AI agents use tools nobody has vetted: every call runs in a fresh WebAssembly sandbox.
#[derive(Parser)]
#[command(name = "toolcell", version)]
pub struct Cli {
    #[command(flatten)]
    pub globals: Globals,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Globals {
    /// Use this config, trusted as given, instead of the nearest toolcell.toml
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Also stay within this ceiling; may be repeated. /etc/toolcell/ceiling.toml always applies
    #[arg(long, global = true, value_name = "FILE")]
    pub ceiling: Vec<PathBuf>,
    /// Run as if started in this folder
    #[arg(short = 'C', long, global = true, value_name = "FOLDER")]
    pub directory: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long, global = true)]
    pub json: bool,
    /// Answer yes to every question about a call or its effects
    #[arg(short, long, global = true)]
    pub yes: bool,
}

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Agent(crate::agent::Command),
    /// Call a tool
    Call(call::Args),
    /// List the tools that policy allows
    Tools,
    /// Review the tools of remote MCP servers, and pin their definitions in toolcell.lock
    Pin(crate::commands::pin::Args),
    /// Show what a component offers and asks for, without granting it anything
    Inspect {
        /// A .wasm file, or builtin:NAME
        file: String,
    },
    /// Put a WASI command's manifest inside it, so that the tool is one file
    Embed(crate::commands::embed::Args),
    /// Print the config section that grants what a Wassette policy does
    Import(crate::commands::import::Args),
    /// Explain what would be allowed, asked or denied, and by which rule
    Why(crate::commands::why::Args),
    /// Serve the tools to an MCP client on stdin and stdout
    Mcp {
        /// Print the entry for the client's config instead
        #[arg(long)]
        print_config: bool,
    },
    /// Start a tool of your own in a new folder
    New(new::Args),
    /// Build the tool in a folder, running its toolchain and build scripts outside the sandbox
    Build(build::Args),
    /// Build the tool in a folder, and run its cases.toml in a sandbox with mock HTTP
    Test(test::Args),
    /// Take back what a call or a run did to files and memories
    Undo {
        /// The id of the call or run
        id: String,
        /// List what would change, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// List and answer the questions that found nobody to ask
    Approvals {
        #[command(subcommand)]
        command: Option<approvals::Command>,
    },
    /// List and resolve the calls whose request got no response
    Calls {
        #[command(subcommand)]
        command: Option<calls::Command>,
    },
    #[command(flatten)]
    Distribute(crate::distribute::Command),
    #[command(flatten)]
    Memory(crate::memory::Command),
    #[command(flatten)]
    Data(crate::data::Command),
    #[command(flatten)]
    Eval(crate::eval::Command),
    #[command(flatten)]
    Serve(crate::serve::Command),
    #[command(flatten)]
    Fleet(crate::fleet::Command),
    #[command(flatten)]
    Policy(crate::policy::Command),
    /// Search, export or verify the record of every call
    #[command(subcommand)]
    Audit(audit::Command),
    /// Store secrets for this project, to be used as `secret:NAME`
    #[command(subcommand)]
    Secret(secret::Command),
    /// Show what the nearest toolcell.toml allows, and trust it
    Trust {
        /// Stop trusting it
        #[arg(long)]
        revoke: bool,
    },
    /// Delete undo data and results that are past their retention
    Gc,
}
