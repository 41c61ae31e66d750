//! An agent's memory: recalled before a run, and added to after it.

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use serde_json::{Value, json};
use toolcell_agent::{Background, Brought, Occasion};
use toolcell_core::config::agent::AgentConfig;
use toolcell_core::config::memory::{AgentMemory, Keeping};
use toolcell_core::text::{clip, harmless_json};
use toolcell_core::{Call, Digest, Error, Result};
use toolcell_memory::{InMemory, InRedis, MAX_SHOWN, MAX_TEXT, Memories, Memory, Note, Query, Timeline};

use crate::{Host, Overrides};

/// It outlasts a reloaded config.
static IN_MEMORY: LazyLock<Arc<InMemory>> = LazyLock::new(Arc::default);

/// What `[agent.memory]` and `--memory` ask for.
pub(crate) fn of(host: &Host, config: &AgentConfig, overrides: Option<&Overrides>) -> Result<Vec<Arc<dyn Background>>> {
    let chosen = overrides.and_then(|overrides| overrides.memory.clone()).map(Keeping::try_from).transpose();
    let chosen = chosen.map_err(|cause| Error::config(cause).hint("correct `--memory`"))?;
    let memories = match chosen.or(config.memory.as_ref().map(|memory| memory.backend)) {
        None | Some(Keeping::None) => return Ok(vec![]),
        Some(Keeping::Store) => host.gate().memories(Call::LOCAL)?,
        Some(Keeping::Redis) => {
            host.gate().memories(Call::LOCAL)?.with_backend(Arc::new(InRedis::new(host.gate().store())?))
        }
        Some(Keeping::InMemory) => host.gate().memories(Call::LOCAL)?.with_backend(IN_MEMORY.clone()),
    };
    let (settings, redactor) = (config.memory.clone().unwrap_or_default(), host.redactor().clone());
    let examples = Examples::new(memories.clone(), settings.clone());
    let remembering = Remembering {
        redact: Box::new(move |text| redactor.text(text).into()),
        ..Remembering::new(memories, settings)
    };
    Ok(vec![Arc::new(remembering), Arc::new(examples)])
}

/// One object on each line, so that no text can pass for another, or for what is around it.
fn lines(objects: impl IntoIterator<Item = Value>) -> String {
    objects.into_iter().map(|object| harmless_json(&object.to_string())).collect::<Vec<_>>().join("\n")
}

/// The start of a prompt that is too long to be a query.
fn query(occasion: &Occasion<'_>) -> Query {
    Query::new(&occasion.question[..occasion.question.floor_char_boundary(MAX_TEXT)])
}

/// Recalls by the prompt before a run, and remembers the question and the answer after it.
pub struct Remembering {
    memories: Memories,
    settings: AgentMemory,
    redact: Box<dyn Fn(&str) -> String + Send + Sync>,
}

impl Remembering {
    /// Each run uses the backend, project and embedder of `memories`, as its own caller.
    pub fn new(memories: Memories, settings: AgentMemory) -> Self {
        Self { memories, settings, redact: Box::new(|text| text.into()) }
    }
}

#[async_trait]
impl Background for Remembering {
    fn name(&self) -> &str {
        "memories"
    }

    async fn bring(&self, occasion: &Occasion<'_>) -> Result<Brought> {
        let (settings, query) = (&self.settings, query(occasion));
        if !settings.recall || query.query.trim().is_empty() {
            return Ok(Brought::default());
        }
        let query = Query {
            namespace: Some(settings.namespace.clone()),
            tags: settings.recall_tags.clone(),
            limit: Some(settings.limit),
            threshold: Some(settings.threshold),
            ..query
        };
        let hits = self.memories.for_caller(&occasion.owner.caller).recall(&query).await?;
        let shown = |memory: &Memory| {
            let mut shown = json!({"id": memory.id, "written": memory.day(), "text": clip(&memory.text, MAX_SHOWN)});
            memory.key.iter().for_each(|key| shown["key"] = key.as_str().into());
            shown
        };
        let text = lines(hits.iter().map(|hit| shown(&hit.memory)));
        Ok(Brought { text, memories: hits.len() as u64, ..Brought::default() })
    }

    async fn keep(&self, occasion: &Occasion<'_>, answer: &str) -> Result<u64> {
        let settings = &self.settings;
        if !settings.remember || answer.trim().is_empty() {
            return Ok(0);
        }
        let memories = self.memories.for_caller(&occasion.owner.caller).in_run(Some(occasion.run_id.into()));
        // A run that crashed after this step comes here again.
        let mark = Value::from(Digest::of(occasion.key).short());
        let earlier = memories.timeline(&Timeline { id: Some(occasion.run_id.into()), ..Timeline::default() }).await?;
        let is_own = |memory: Memory| memory.metadata.get("occasion") == Some(&mark);
        if !earlier.into_iter().filter_map(|version| version.item?.into_memory()).any(is_own) {
            let note = Note {
                namespace: Some(settings.namespace.clone()),
                tags: settings.remember_tags.clone(),
                importance: Some(settings.importance),
                expires_in: settings.expires_in.map(|span| span.to_string()),
                metadata: [("occasion".to_owned(), mark)].into_iter().collect(),
                ..Note::of_exchange(&(self.redact)(occasion.question), &(self.redact)(answer))
            };
            memories.remember(note).await?;
        }
        Ok(1)
    }
}

/// Shows a run the few-shot examples whose inputs are nearest to its prompt.
pub struct Examples {
    memories: Memories,
    settings: AgentMemory,
}

impl Examples {
    /// As [`Remembering::new`].
    pub fn new(memories: Memories, settings: AgentMemory) -> Self {
        Self { memories, settings }
    }
}

#[async_trait]
impl Background for Examples {
    fn name(&self) -> &str {
        "examples"
    }

    async fn bring(&self, occasion: &Occasion<'_>) -> Result<Brought> {
        let settings = &self.settings;
        if settings.examples == 0 {
            return Ok(Brought::default());
        }
        let memories =
            self.memories.for_caller(if settings.shared_examples { Call::LOCAL } else { &occasion.owner.caller });
        let query = Query {
            namespace: Some(settings.examples_namespace.clone()),
            limit: Some(settings.examples),
            ..query(occasion)
        };
        // An example that is not near still shows the form of an answer, so the newest fill the rest.
        let mut found = memories.list(&query).await?;
        if found.len() == settings.examples && !query.query.trim().is_empty() {
            let nearest: Vec<_> = memories.recall(&query).await?.into_iter().map(|hit| hit.memory).collect();
            found.retain(|memory| !nearest.contains(memory));
            found.splice(..0, nearest);
        }
        let shown = |memory: &Memory| {
            let output = memory.metadata.get("output")?;
            Some(json!({"example_question": clip(&memory.text, MAX_SHOWN), "example_answer": output}))
        };
        Ok(Brought { text: lines(found.iter().filter_map(shown).take(settings.examples)), ..Brought::default() })
    }
}
