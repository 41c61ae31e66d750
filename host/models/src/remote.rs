//! A model behind HTTP.

use std::borrow::Cow;
use std::sync::Arc;

use async_trait::async_trait;

use crate::adapters::{self, Dialect, Plan, Reader, embeddings};
use crate::draft::Draft;
use crate::endpoint::Endpoint;
use crate::mask::Mask;
use crate::wire::Piece;
use crate::{
    Api, Attempt, Completion, Embeddings, Failure, Message, Model, ModelInfo, Origin, Patience, Reason, Request,
    Settings, Stop, ToolChoice, prompted,
};

pub struct Remote {
    info: ModelInfo,
    dialect: Dialect,
    endpoint: Arc<Endpoint>,
}

impl Remote {
    pub fn new(info: ModelInfo, endpoint: Arc<Endpoint>) -> Self {
        let dialect = match (endpoint.host(), endpoint.config.catalogue.as_deref().unwrap_or(&endpoint.name)) {
            ("api.openai.com", _) => Dialect::Openai,
            (host, _) if host.ends_with(".openai.azure.com") => Dialect::Openai,
            ("openrouter.ai", _) | (_, "openrouter") => Dialect::Openrouter,
            ("generativelanguage.googleapis.com", _) | (_, "google") => Dialect::Gemini,
            ("api.mistral.ai", _) | (_, "mistral") => Dialect::Mistral,
            (_, "databricks") => Dialect::Databricks,
            _ => Dialect::Other,
        };
        Self { info, dialect, endpoint }
    }

    fn plan<'a>(&'a self, request: &Request<'a>) -> Result<Plan<'a>, Failure> {
        self.check_attachments(request.messages)?;
        let (info, abilities) = (&self.info, &self.info.abilities);
        let Settings { temperature, max_output_tokens, effort } = request.settings;
        let tools = Some(request.tools).filter(|tools| !tools.list().is_empty());
        let in_prompt = tools.filter(|_| !abilities.native_tools);

        let mut system = request.system.filter(|text| !text.trim().is_empty()).map(Cow::from);
        // The schema is in the prompt too: servers that enforce it do not all show it to the model.
        let additions = [
            in_prompt.map(|tools| prompted::instructions(tools, request.tool_choice)),
            request.output.map(|output| output.instructions()),
        ];
        for addition in additions.into_iter().flatten() {
            system = Some(system.map_or(addition.clone(), |system| format!("{system}\n\n{addition}")).into());
        }
        // Where the schema becomes a grammar for the whole reply, it would rule out every call.
        let may_call = tools.is_some() && request.tool_choice == ToolChoice::Auto;
        let spares_calls = abilities.native_tools && (info.api != Api::OpenaiChat || self.dialect == Dialect::Openai);
        let enforced = abilities.native_schema && (!may_call || spares_calls);

        Ok(Plan {
            info,
            dialect: self.dialect,
            prompt_cache: self.endpoint.config.prompt_cache.unwrap_or(true),
            system,
            messages: match abilities.native_tools {
                true => request.messages.into(),
                false => prompted::flatten(request.messages, request.tools).into(),
            },
            tools: tools.filter(|_| abilities.native_tools),
            names: request.tools,
            tool_choice: request.tool_choice,
            temperature: temperature.filter(|degrees| abilities.temperature && degrees.is_finite()),
            max_output: max_output_tokens.map(|tokens| tokens.min(info.max_output.unwrap_or(u64::MAX))),
            effort: effort.and_then(|effort| abilities.level(effort)),
            output: request.output.filter(|_| enforced).and_then(|output| output.constrained()),
        })
    }

    /// A question is not answered without its attachment. Older ones, and tools' media, become a note.
    fn check_attachments(&self, messages: &[Message]) -> Result<(), Failure> {
        let Some(Message::User { content }) = messages.last() else { return Ok(()) };
        for part in content {
            if let Piece::Omitted { mime } = Piece::of(part).for_model(&self.info.abilities) {
                return Err(Failure::new(
                    Reason::InvalidRequest,
                    format!("this model cannot read `{mime}` attachments"),
                )
                .hint("choose a model that can, or set `takes_images` or `takes_pdf` for this one"));
            }
        }
        Ok(())
    }

    async fn stream(&self, request: &Request<'_>, attempt: &mut Attempt<'_>) -> Result<Completion, Failure> {
        let (api, plan) = (self.info.api, self.plan(request)?);
        let mut response = self.endpoint.post(self.info.id(), api, adapters::path(api), plan.write()).await?;
        let prompted = plan.tools.is_none() && !request.tools.list().is_empty();
        let mut draft = Draft::new(attempt, request.tools, prompted && request.tool_choice == ToolChoice::Auto);
        draft.mask = Mask::new(&self.endpoint.keys);
        let mut reader = Reader::new(api, plan.max_output);
        loop {
            let Some(bytes) = self.endpoint.chunk(&mut response).await? else { break reader.end(&mut draft)? };
            if reader.feed(&bytes, &mut draft)? {
                break self.endpoint.drain(response).await;
            }
        }
        // A price that the user set outranks the server's.
        if self.endpoint.config.models.get(self.info.id()).is_some_and(|model| model.price.is_some()) {
            draft.cost = None;
        }
        let done = draft.finish(Origin { model: self.info.name.clone(), api })?;
        // After a tool's result a model may have nothing to add, but a question needs an answer.
        let was_asked = matches!(request.messages.last(), Some(Message::User { .. }));
        if was_asked && done.stop == Stop::End && done.turn.texts().all(|text| text.trim().is_empty()) {
            return Err(Failure::empty_reply());
        }
        Ok(done)
    }

    async fn vectors(&self, texts: &[&str], dimensions: Option<u32>) -> Result<Embeddings, Failure> {
        if self.info.api == Api::Anthropic {
            return Err(Failure::new(Reason::InvalidRequest, "the `anthropic` API has no embeddings")
                .hint("choose a model such as `openai/text-embedding-3-small`"));
        }
        let body = embeddings::write(self.info.id(), texts, dimensions);
        let mut response = self.endpoint.post(self.info.id(), self.info.api, embeddings::PATH, body).await?;
        let mut body = Vec::new();
        self.endpoint.read(&mut response, &mut body, embeddings::MAX_BYTES).await?;
        embeddings::read(&body, texts.len(), dimensions)
    }
}

#[async_trait]
impl Model for Remote {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    fn patience(&self) -> Patience {
        self.endpoint.patience
    }

    fn render(&self, request: &Request<'_>) -> Result<Vec<u8>, Failure> {
        let plan = self.plan(request).map_err(|failure| Failure { model: self.info.name.clone(), ..failure })?;
        Ok(plan.write())
    }

    async fn complete(&self, request: &Request<'_>, attempt: &mut Attempt<'_>) -> Result<Completion, Failure> {
        self.stream(request, attempt).await.map_err(|failure| self.endpoint.redact(failure))
    }

    async fn embed(&self, texts: &[&str], dimensions: Option<u32>) -> Result<Embeddings, Failure> {
        self.vectors(texts, dimensions).await.map_err(|failure| self.endpoint.redact(failure))
    }
}
