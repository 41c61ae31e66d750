//! The library's side of `all.py`: `library CONFIG [CEILING]` reads an order a line, and answers each with the seconds
//! that it took and the result as the command line would print it.

use std::error::Error;
use std::time::Instant;

use futures::future::join_all;
use toolcell::memory::{Note, Query};
use toolcell::{Answer, Call, Event, Task, Toolcell, Value, json};
use toolcell_store::audit::{Cursor, Filter};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[tokio::main]
async fn main() -> Result<()> {
    toolcell::cap_compiles();
    let mut files = std::env::args().skip(1);
    let config = files.next().ok_or("name a config")?;
    files.try_for_each(|ceiling| toolcell::add_ceiling(ceiling.as_ref()))?;
    let cell = Toolcell::from_file(config).open().await?;
    println!("ready");
    for line in std::io::stdin().lines() {
        let order = serde_json::from_str(&line?)?;
        let began = Instant::now();
        let result = obey(&cell, order).await?;
        let seconds = began.elapsed().as_secs_f64();
        println!("{seconds} {}", result());
    }
    Ok(())
}

fn call(mut order: Value) -> Call {
    let arguments = order["arguments"].take();
    Call {
        key: order["key"].as_str().map(Into::into),
        ..Call::new(order["tool"].as_str().unwrap_or_default(), arguments)
    }
}

/// Puts off making JSON, which a program would not need, until the clock has stopped.
fn later(json: impl FnOnce() -> Value + 'static) -> Box<dyn FnOnce() -> Value> {
    Box::new(json)
}

async fn obey(cell: &Toolcell, mut order: Value) -> Result<Box<dyn FnOnce() -> Value>> {
    let word = |name: &str| order[name].as_str().map(str::to_owned);
    let (text, session, gate) = (word("text").unwrap_or_default(), word("session"), cell.gate());
    Ok(match word("do").as_deref() {
        Some("calls") => {
            let Value::Array(calls) = order["calls"].take() else { return Err("list the calls".into()) };
            let outcomes = join_all(calls.into_iter().map(|order| cell.call_with(call(order)))).await;
            later(move || json!({"outcomes": outcomes}))
        }
        Some("tools") => {
            let tools = cell.tools().await?;
            later(move || json!({"tools": tools}))
        }
        Some("ask") => {
            let report = cell.agent()?.run(Task { session, ..Task::new(text) }).await?;
            later(move || json!(report))
        }
        Some("stream") => {
            let (mut events, mut said) = (cell.agent()?.stream(text), String::new());
            while let Some(event) = events.next().await {
                if let Event::Text(more) = event? {
                    said += &more;
                }
            }
            later(move || json!({"output": said}))
        }
        Some("undo") => {
            let undone = gate.undo(&text, false).await?;
            later(move || json!(undone))
        }
        Some("approve") => {
            let approval = gate.answer(&text, Answer::Once).await?;
            later(move || json!(approval))
        }
        Some("remember") => {
            let memory = cell.memories()?.remember(Note::new(text)).await?;
            later(move || json!(memory))
        }
        Some("recall") => {
            let memories = cell.memories()?.recall(&Query::new(text)).await?;
            later(move || json!({"memories": memories}))
        }
        Some("failures") => {
            let filter = Filter { outcome: Some(Filter::FAILED.into()), ..Filter::default() };
            let page = gate.store().search(&filter, Cursor::Newest, 100).await?;
            later(move || json!({"records": page.records}))
        }
        Some("verify") => {
            let head = gate.store().verify().await?;
            later(move || json!({"head": head}))
        }
        other => return Err(format!("there is no order {other:?}").into()),
    })
}
