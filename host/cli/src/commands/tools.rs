//! `toolcell tools` and `toolcell inspect`

use std::fmt::Write;

use serde_json::json;
use toolcell_core::manifest::{Capabilities, Function};
use toolcell_core::text::one_line;
use toolcell_core::{Error, Result, ToolInfo, Toolbox, schema};
use toolcell_gate::{Home, Kind, source_of};

use crate::Exit;
use crate::context::{Context, compiler};
use crate::output::{BOLD, DIM};

pub async fn list(context: &Context) -> Result<Exit> {
    let tools = context.gate().await?.tools().await?;
    context.output.success(json!({ "tools": tools }), || match tools.is_empty() {
        true => "No tools are configured and allowed. Add a [tools.NAME] section to toolcell.toml.".into(),
        false => {
            let label =
                |tool: &ToolInfo| format!("{}{}", tool.effect, if tool.sandboxed { "" } else { ", not sandboxed" });
            tools.iter().map(|tool| entry(&tool.name, &tool.input_schema, label(tool), &tool.description)).collect()
        }
    })
}

fn entry(name: &str, input_schema: &serde_json::Value, effect: impl std::fmt::Display, description: &str) -> String {
    let summary = description.split("\n\n").next().unwrap_or_default().replace('\n', " ");
    format!(
        "{BOLD}{name}{BOLD:#} {} {DIM}{effect}{DIM:#}\n    {}\n",
        schema::signature(input_schema),
        one_line(&summary)
    )
}

pub async fn inspect(context: &Context, file: String) -> Result<Exit> {
    let source = source_of(&file.try_into().map_err(Error::config)?, &context.folder()?)?;
    let component = Home::find()?.sandbox(compiler())?.load(source).await?;
    let (manifest, kind) = (component.manifest(), component.kind());
    let mut fields = json!(manifest);
    (fields["kind"], fields["digest"]) = (json!(kind), format!("sha256:{}", component.digest()).into());
    fields["imports"] = json!(component.imports());
    context.output.success(fields, || {
        let title: Vec<_> = [&manifest.name, &manifest.version].into_iter().flatten().map(String::as_str).collect();
        let unnamed = if kind == Kind::Command { "A WASI command" } else { "A plain component" };
        let title = if title.is_empty() { unnamed.into() } else { title.join(" ") };
        let mut text = format!("{BOLD}{}{BOLD:#}\nsha256:{}\n", one_line(&title), component.digest());
        manifest.description.iter().for_each(|description| _ = writeln!(text, "{}", one_line(description)));
        text += "\nIt offers:\n";
        for Function { name, input_schema, effect, description, .. } in &manifest.tools {
            text += &entry(&name.replace('-', "_"), input_schema, *effect, description);
        }
        let asks = match kind {
            Kind::Sdk | Kind::Command => requests(&manifest.capabilities),
            Kind::Plain => vec!["whatever its section grants, since it declares nothing".into()],
        };
        text += if asks.is_empty() { "\nIt asks for nothing.\n" } else { "\nIt asks for:\n" };
        asks.iter().for_each(|line| _ = writeln!(text, "    {}", one_line(line)));
        text
    })
}

/// What a tool declares, in plain words.
pub fn requests(Capabilities { read, write, http, env, secrets, memories, sql }: &Capabilities) -> Vec<String> {
    let place = |path: &String| if path == "." || path == "/" { "any granted folder".into() } else { path.clone() };
    let mut lines: Vec<_> = read.iter().map(|path| format!("read {}", place(path))).collect();
    lines.extend(write.iter().map(|path| format!("write {}", place(path))));
    lines.extend(
        http.iter().map(|rule| if rule.url.is_any() { "any granted request".into() } else { rule.to_string() }),
    );
    lines.extend(env.iter().map(|name| format!("the variable {name}")));
    let named = |what: &str, name: &String| {
        if name == "*" { format!("any granted {what}") } else { format!("the {what} {name}") }
    };
    lines.extend(memories.iter().map(|name| named("memory namespace", name)));
    lines.extend(sql.iter().map(|name| named("database connection", name)));
    lines.extend(secrets.iter().map(|secret| match secret.to.is_any() {
        true => "any granted secret, added to its requests by the host".into(),
        false => format!("the secret {}, added by the host to requests to {}", secret.name, secret.to),
    }));
    lines
}
