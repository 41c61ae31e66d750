//! A program with toolcell inside it. Run it in this folder: `cargo run --example embedded -- provider/model`.
//!
//! Its agent may read and change `notes`, and nothing else. A `toolcell.toml` here is used if there is one.

use std::io::Write;

use toolcell::{Event, Question, Tool, Toolcell, json};

#[tokio::main]
async fn main() -> toolcell::Result<()> {
    toolcell::cap_compiles();
    let has_config = std::path::Path::new("toolcell.toml").exists();
    let builder = if has_config { Toolcell::from_file("toolcell.toml") } else { Toolcell::builder() };
    let builder = std::env::args().skip(1).fold(builder, |builder, model| builder.model(model));
    let cell = builder.tool("fs", Tool::new("builtin:fs").write("notes")).confirm(ask).open().await?;

    // The tools need no agent.
    println!("{}", cell.call("fs_read", json!({"path": "notes/today.txt"})).await?.text());

    let mut events = cell.agent()?.stream("Rewrite notes/today.txt as a list.");
    while let Some(event) = events.next().await {
        match event? {
            Event::Text(text) => print!("{}", toolcell::harmless(&text)),
            Event::ToolStarted(call) => eprintln!("calling {:?}", call.name),
            Event::Done(report) => report.error.map_or(Ok(()), Err)?,
            _ => {}
        }
        let _ = std::io::stdout().flush();
    }
    println!();
    Ok(())
}

fn ask(question: &Question) -> bool {
    eprint!("{}\n{}. Allow it? [y/N] ", question.details(), question.headline());
    std::io::stdin().lines().next().is_some_and(|line| line.is_ok_and(|line| line.trim() == "y"))
}
