//! The model client alone: streams one answer, and prints what it cost.
//!
//! `cargo run -p toolcell-models --example ask -- MODEL PROMPT [FILE]...`

use std::io::Write;

use toolcell_core::text::harmless;
use toolcell_core::{Env, Error, Part, Result};
use toolcell_models::{Delta, Event, Message, Providers, Request, attachment};

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::process::ExitCode {
    match ask().await {
        Ok(()) => std::process::ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            std::process::ExitCode::FAILURE
        }
    }
}

async fn ask() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [model, prompt, files @ ..] = arguments.as_slice() else {
        return Err(Error::config("usage: ask MODEL PROMPT [FILE]...").hint("try `ask ollama/qwen3 hello`"));
    };
    let env: Env = std::env::vars().collect();
    let client = Providers::new(&Default::default(), &env).client(Some(model), &[])?;

    let mut content = vec![Part::text(prompt)];
    for file in files {
        let bytes = std::fs::read(file).map_err(|error| Error::config(format!("cannot read `{file}`: {error}")))?;
        content.push(attachment(file, &bytes)?);
    }
    let history = [Message::User { content }];
    let request = Request { system: Some("Be brief."), ..Request::new(&history) };

    let mut show = |event: Event<'_>| match event {
        Event::Delta(Delta::Text(text)) => {
            print!("{}", harmless(text));
            let _ = std::io::stdout().flush();
        }
        Event::Retry { failure, wait } => eprintln!("\n{failure}; starting over in {wait:.1?}"),
        _ => {}
    };
    let spend = client.complete(&request, &mut show).await?.spend();
    let cost = spend.cost.map_or("cost unknown".into(), |dollars| format!("${dollars:.4}"));
    println!();
    eprintln!("{} tokens in, {} out, {cost}", spend.usage.input_tokens, spend.usage.output_tokens);
    Ok(())
}
