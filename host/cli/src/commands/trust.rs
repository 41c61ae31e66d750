//! `toolcell trust`

use serde_json::json;
use toolcell_core::text::one_line;
use toolcell_core::{Error, Result};

use crate::Exit;
use crate::context::Context;

pub async fn run(context: &Context, revoke: bool) -> Result<Exit> {
    let (project, store) = (context.unchecked_project()?, context.store()?);
    let Some(file) = project.file().map(|file| file.display().to_string()) else {
        return Err(
            Error::config("there is no toolcell.toml in this folder or above it").hint("`toolcell init` writes one")
        );
    };
    if revoke {
        project.distrust(&store).await?;
        return context
            .output
            .success(json!({ "config": file }), || format!("{} is no longer trusted.", one_line(&file)));
    }
    let wider = project.untrusted(&store).await?;
    project.trust(&store).await?;
    context.output.success(json!({"config": file, "granted": wider.as_deref().unwrap_or_default()}), || match &wider {
        None => format!("{} is already trusted.", one_line(&file)),
        Some(wider) => {
            let lines: String = wider.iter().map(|line| format!("\n  {}", one_line(line))).collect();
            format!("Trusted {}:{lines}", one_line(&file))
        }
    })
}
