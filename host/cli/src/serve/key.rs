//! `toolcell key`

use serde_json::json;
use toolcell_core::config::Config;
use toolcell_core::config::server::KeyName;
use toolcell_core::text::toml_string;
use toolcell_core::{Digest, Error, Result};
use toolcell_server::http::new_token;

use crate::Exit;
use crate::context::Context;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a new key, and the config lines that let it in. They hold only its hash
    New {
        /// The caller that it stands for
        name: String,
        /// Put the caller in this group; may be repeated
        #[arg(long, value_name = "NAME")]
        group: Vec<String>,
    },
}

pub fn run(context: &Context, Command::New { name, group }: Command) -> Result<Exit> {
    let KeyName(name) = name.try_into().map_err(Error::config)?;
    let key = new_token();
    let hash = format!("sha256:{}", Digest::of(&key));
    let mut lines = format!("[server.keys.{}]\nhash = \"{hash}\"\n", toml_edit::Key::new(&name));
    if !group.is_empty() {
        lines += &format!("groups = [{}]\n", group.iter().map(|name| toml_string(name)).collect::<Vec<_>>().join(", "));
    }
    Config::parse(&lines, "the key")?;
    context.output.success(json!({"name": name, "key": key, "hash": hash, "config": lines}), || {
        format!("The key of {name}, which is not kept anywhere:\n\n{key}\n\nAdd this to toolcell.toml, then run `toolcell trust`:\n\n{lines}")
    })
}
