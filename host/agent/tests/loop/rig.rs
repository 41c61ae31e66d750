use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Barrier;
use toolcell_agent::{Agent, Controls, Owner, Report, Run, Task};
use toolcell_core::{Call, Code, Denial, Effect, Error, Outcome, Output, Part, Result, ToolInfo, Toolbox};
use toolcell_models::{
    Api, Attempt, Block, Client, Completion, Failure, Message, Model, ModelInfo, Price, Request, Stop, ToolCall, Turn,
    Usage,
};
use toolcell_store::Store;

#[derive(Clone)]
pub enum Move {
    Reply(Completion),
    Fail(Failure),
    Hang,
}

pub fn ends(text: &str, stop: Stop) -> Move {
    Move::Reply(Completion { turn: Turn { blocks: vec![Block::text(text)], origin: None }, stop })
}

pub fn says(text: &str) -> Move {
    ends(text, Stop::End)
}

pub fn calls(calls: &[(&str, Value)]) -> Move {
    let call = |(n, (name, arguments)): (usize, &(&str, Value))| {
        Block::ToolCall(ToolCall::new(format!("c{n}"), *name, arguments.clone()))
    };
    let turn = Turn { blocks: calls.iter().enumerate().map(call).collect(), origin: None };
    Move::Reply(Completion { turn, stop: Stop::ToolCalls })
}

pub fn read(text: &str) -> Move {
    calls(&[("t_read", json!({ "text": text }))])
}

pub struct Seen {
    pub messages: Vec<Message>,
    pub max_output: Option<u64>,
}

/// Plays its moves in order, then repeats the last.
pub struct Scripted {
    pub info: ModelInfo,
    pub usage: Option<Usage>,
    moves: Vec<Move>,
    pub seen: Mutex<Vec<Seen>>,
}

impl Scripted {
    pub fn new(moves: impl Into<Vec<Move>>) -> Self {
        let usage = Some(Usage { input_tokens: 10, output_tokens: 5, ..Usage::default() });
        Self { info: ModelInfo::new("mock/m", Api::OpenaiChat), usage, moves: moves.into(), seen: Mutex::default() }
    }

    /// So many dollars for each token of output.
    pub fn priced(mut self, dollars: f64) -> Self {
        self.info.price = Some(Price { input: 0.0, output: dollars * 1e6, cache_read: None, cache_write: None }.into());
        self
    }
}

#[async_trait]
impl Model for Scripted {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    fn render(&self, request: &Request<'_>) -> Result<Vec<u8>, Failure> {
        Ok(serde_json::to_vec(&(request.system, request.messages)).unwrap())
    }

    async fn complete(&self, request: &Request<'_>, attempt: &mut Attempt<'_>) -> Result<Completion, Failure> {
        let number = {
            let mut seen = self.seen.lock();
            seen.push(Seen { messages: request.messages.to_vec(), max_output: request.settings.max_output_tokens });
            seen.len().min(self.moves.len())
        };
        match self.moves[number - 1].clone() {
            Move::Reply(completion) => {
                attempt.usage = self.usage;
                Ok(completion)
            }
            Move::Fail(failure) => Err(failure),
            Move::Hang => std::future::pending().await,
        }
    }
}

/// `t_read` and `t_write` return their `text`; their `do` makes them misbehave.
pub struct Tools {
    pub log: Mutex<Vec<String>>,
    pub keys: Mutex<Vec<Option<String>>>,
    /// The answers that a person has left, by `text`.
    pub answers: Mutex<HashMap<String, bool>>,
    pair: Barrier,
}

#[async_trait]
impl Toolbox for Tools {
    async fn tools(&self) -> Result<Vec<Arc<ToolInfo>>> {
        let tool = |(name, effect): (&str, _)| {
            let (name, description, input_schema) = (name.into(), String::new(), json!({"type": "object"}));
            Arc::new(ToolInfo {
                name,
                description,
                input_schema,
                output_schema: None,
                effect,
                network: false,
                sandboxed: true,
            })
        };
        Ok([("t_read", Effect::Read), ("t_write", Effect::Write)].map(tool).into())
    }

    async fn call(&self, call: Call) -> Outcome {
        let text = call.arguments["text"].as_str().unwrap_or_default();
        self.log.lock().push(format!("+{text}"));
        self.keys.lock().push(call.key.clone());
        let mut outcome = Outcome::new("id".into(), Ok(Output { content: vec![Part::text(text)], structured: None }));
        let fail = |code| Err(Error::new(code, "scripted"));
        let answer = self.answers.lock().get(text).copied();
        match (call.arguments["do"].as_str().unwrap_or_default(), answer) {
            ("meet", _) => _ = self.pair.wait().await,
            ("hang", None) => {
                call.cancel.unwrap().await;
                outcome.result = fail(Code::Cancelled);
            }
            ("doubt", None) => outcome.result = fail(Code::InDoubt),
            ("stray", _) => outcome.denied.push(Denial::new("read", "/etc", "not under `read`", None)),
            ("ask", Some(false)) => outcome.result = fail(Code::Unconfirmed),
            ("ask", None) => (outcome.result, outcome.approval_id) = (fail(Code::Unconfirmed), Some(text.into())),
            _ => tokio::task::yield_now().await,
        }
        self.log.lock().push(format!("-{text}"));
        outcome
    }
}

pub struct Rig {
    pub model: Arc<Scripted>,
    pub tools: Arc<Tools>,
    pub store: Store,
    pub owner: Owner,
    _folder: tempfile::TempDir,
}

impl Rig {
    pub fn new(moves: impl Into<Vec<Move>>) -> Self {
        Self::with(Scripted::new(moves))
    }

    pub fn with(model: Scripted) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let tools =
            Tools { log: Mutex::default(), keys: Mutex::default(), answers: Mutex::default(), pair: Barrier::new(2) };
        let owner = Owner { project: "p".into(), caller: Call::LOCAL.into() };
        let store = Store::open(folder.path()).unwrap();
        Self { model: Arc::new(model), tools: Arc::new(tools), store, owner, _folder: folder }
    }

    /// `config` is what goes under `[agent]`.
    pub fn agent(&self, config: &str) -> Agent {
        let client = Client::new(self.model.clone()).retries(0);
        Agent::new(toml::from_str(config).unwrap(), client, self.tools.clone(), self.store.clone(), self.owner.clone())
    }

    pub async fn run(&self, config: &str, task: Task) -> Report {
        self.agent(config).run(task, Controls::default()).await.unwrap()
    }

    pub async fn ask(&self, config: &str) -> Report {
        self.run(config, Task::new("go")).await
    }

    pub async fn resume(&self, config: &str, report: &Report) -> Report {
        self.agent(config).resume(&report.run_id, Controls::default()).await.unwrap()
    }

    pub async fn open(&self, report: &Report) -> Run {
        Run::open(&self.store, &self.owner, &report.run_id).await.unwrap()
    }

    pub fn requests(&self) -> usize {
        self.model.seen.lock().len()
    }

    /// The text of each message of the latest request.
    pub fn sent(&self) -> Vec<String> {
        let parts = |parts: &[Part]| {
            parts
                .iter()
                .filter_map(|part| if let Part::Text { text } = part { Some(text.as_str()) } else { None })
                .collect()
        };
        let text = |message: &Message| match message {
            Message::User { content } => parts(content),
            Message::Tool(result) => parts(&result.content),
            Message::Assistant(turn) => turn.text(),
        };
        self.model.seen.lock().last().unwrap().messages.iter().map(text).collect()
    }

    /// Checks that the journal gives back every request as the model got it.
    pub async fn assert_replays(&self, report: &Report) {
        let mut replayed = Vec::new();
        let visit = |_: &_, request: Option<(Request<'_>, &str)>| {
            replayed.extend(request.map(|(request, _)| request.messages.to_vec()));
            Ok(())
        };
        self.open(report).await.replay(&self.store, visit).await.unwrap();
        let seen: Vec<_> = self.model.seen.lock().iter().map(|seen| seen.messages.clone()).collect();
        assert!(!replayed.is_empty() && seen.ends_with(&replayed));
    }
}

/// The code and kind of a run's error, as in `budget/cost`.
pub fn failure(report: &Report) -> String {
    let error = report.error.as_ref().unwrap();
    error.kind.iter().fold(error.code.to_string(), |code, kind| format!("{code}/{kind}"))
}
