//! `toolcell new`

use serde_json::json;
use toolcell_core::Result;
use toolcell_gate::Project;

use crate::Exit;
use crate::context::Context;
use crate::output::BOLD;

#[derive(clap::Args)]
pub struct Args {
    /// Lowercase letters and digits. It names the folder, and comes first in each tool's name
    name: String,
    /// rust, python, js, ts, go or c
    #[arg(long, value_name = "LANGUAGE", default_value = "rust")]
    lang: String,
}

pub async fn run(context: &Context, Args { name, lang }: Args) -> Result<Exit> {
    let (language, parent) = (toolcell_authoring::language(&lang)?, context.folder()?);
    let store = context.store()?;
    let (files, config) = toolcell_authoring::create(&parent, &name, language)?;
    let folder = parent.join(&name);
    Project::written(folder.clone(), config).trust(&store).await?;
    let language = language.names()[0];
    let fields = json!({"name": name, "language": language, "folder": folder.to_string_lossy(), "files": files});
    context.output.success(fields, || {
        let call = format!(r#"toolcell call {name}_greet '{{"name": "Ada"}}'"#);
        format!("Created {BOLD}{name}{BOLD:#} ({language}). Next:\n\n    cd {name}\n    toolcell build\n    {call}\n")
    })
}
