//! The ceilings of a command, and the commands for whoever writes policy.

mod cases;
pub mod doctor;

use std::path::PathBuf;

use toolcell_core::Result;
use toolcell_core::ceiling::{self, Ceilings};

use crate::context::Context;
use crate::{Exit, agent, args};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check policy and ceilings against the decisions that you expect
    #[command(subcommand)]
    Policy(Policy),
}

#[derive(clap::Subcommand)]
pub enum Policy {
    /// Check a file of expected decisions. Nothing is called or sent
    Test {
        /// A TOML file of `[[case]]` tables, or - for stdin
        file: String,
    },
}

pub async fn run(context: &Context, Command::Policy(Policy::Test { file }): Command) -> Result<Exit> {
    cases::run(context, &file).await
}

/// Adds each `--ceiling`, and fails if any ceiling cannot be read. `doctor` goes on, to report that.
pub fn take_on_ceilings(command: &args::Command) -> Result<()> {
    // clap forgets the values before a subcommand when there are more after it, and none may be shaken off so.
    let mut words = std::env::args_os().skip(1).take_while(|word| word != "--");
    while let Some(word) = words.next() {
        let file = match word.as_encoded_bytes().strip_prefix(b"--ceiling") {
            Some(b"") => words.next(),
            Some([b'=', file @ ..]) => Some(std::os::unix::ffi::OsStringExt::from_vec(file.into())),
            _ => None,
        };
        // A file that cannot be read stays on the list, and is reported below.
        file.into_iter().for_each(|file| _ = ceiling::add(file.as_ref()));
    }
    match command {
        args::Command::Agent(agent::Command::Doctor(_)) => Ok(()),
        _ => Ceilings::current().map(drop),
    }
}

/// The full paths of the `--ceiling` files, for a command that we suggest.
pub fn added_ceilings() -> Vec<PathBuf> {
    ceiling::files().split_off(1)
}
