//! Spans, named by OpenTelemetry's conventions for HTTP and GenAI.

use std::sync::Arc;

use http::StatusCode;
use opentelemetry::trace::{
    Span as _, SpanBuilder, SpanContext, SpanId, SpanKind, Status, TraceContextExt, TraceFlags, TraceId,
};
use opentelemetry::{Array, Context, KeyValue, Value};
use toolcell_core::trace::{self, Ending, Parent, Work};

use super::export::TRACER;
use super::metrics::label;

pub struct Span {
    inner: Box<opentelemetry_sdk::trace::Span>,
    /// The `tracestate` that came in.
    state: Option<Arc<str>>,
}

fn text(key: &'static str, value: &str) -> KeyValue {
    KeyValue::new(key, value.to_owned())
}

fn count(key: &'static str, value: u64) -> KeyValue {
    KeyValue::new(key, i64::try_from(value).unwrap_or(i64::MAX))
}

impl Span {
    /// `None` while traces are off.
    pub fn of_request(method: &str, route: &str, parent: Option<&Parent>) -> Option<Self> {
        TRACER.get()?;
        let attributes = vec![text("http.request.method", method), text("http.route", route)];
        Self::start(format!("{method} {route}"), SpanKind::Server, attributes, parent)
    }

    /// `None` while traces are off.
    pub fn of_work(work: Work<'_>) -> Option<Self> {
        TRACER.get()?;
        let (operation, name, kind, mut attributes) = match work {
            Work::Agent { name, run_id, session } => {
                let mut attributes = vec![text("gen_ai.agent.name", name), text("toolcell.run.id", run_id)];
                attributes.extend(session.map(|session| text("gen_ai.conversation.id", session)));
                ("invoke_agent", name.into(), SpanKind::Internal, attributes)
            }
            Work::Model { name } => {
                let (provider, model) = name.split_once('/').unwrap_or(("", name));
                let attributes = vec![text("gen_ai.provider.name", provider), text("gen_ai.request.model", model)];
                ("chat", model.into(), SpanKind::Client, attributes)
            }
            Work::Tool { name } => {
                let name = label(name);
                let attributes = vec![text("gen_ai.tool.name", &name), text("gen_ai.tool.type", "function")];
                ("execute_tool", name, SpanKind::Internal, attributes)
            }
        };
        attributes.push(KeyValue::new("gen_ai.operation.name", operation));
        Self::start(format!("{operation} {name}"), kind, attributes, trace::current().as_ref())
    }

    fn start(name: String, kind: SpanKind, attributes: Vec<KeyValue>, parent: Option<&Parent>) -> Option<Self> {
        let context = parent.map_or_else(Context::new, |parent| {
            let (trace, span, flags) =
                (TraceId::from(parent.trace), SpanId::from(parent.span), TraceFlags::new(parent.flags));
            let state = parent.state.as_deref().and_then(|state| state.parse().ok()).unwrap_or_default();
            Context::new().with_remote_span_context(SpanContext::new(
                trace,
                span,
                flags,
                kind == SpanKind::Server,
                state,
            ))
        });
        let builder = SpanBuilder::from_name(name).with_kind(kind).with_attributes(attributes);
        let inner = Box::new(builder.start_with_context(TRACER.get()?, &context));
        Some(Self { inner, state: parent.and_then(|parent| parent.state.clone()) })
    }

    pub fn place(&self) -> Parent {
        let own = self.inner.span_context();
        Parent {
            trace: u128::from_be_bytes(own.trace_id().to_bytes()),
            span: u64::from_be_bytes(own.span_id().to_bytes()),
            flags: own.trace_flags().to_u8(),
            state: self.state.clone(),
        }
    }

    pub fn end_request(mut self, status: StatusCode) {
        self.inner.set_attribute(count("http.response.status_code", status.as_u16().into()));
        self.end(status.is_server_error().then(|| status.as_str()));
    }

    pub fn end_work(mut self, Ending { error, call_id, denials, finish, tokens, cost }: Ending) {
        let span = &mut self.inner;
        span.set_attributes(call_id.map(|id| KeyValue::new("gen_ai.tool.call.id", id)));
        span.set_attributes((denials > 0).then(|| count("toolcell.denials", denials as u64)));
        span.set_attributes(cost.map(|cost| KeyValue::new("toolcell.cost_usd", cost)));
        let reasons = finish.map(|reason| Value::Array(Array::String(vec![reason.into()])));
        span.set_attributes(reasons.map(|reasons| KeyValue::new("gen_ai.response.finish_reasons", reasons)));
        span.set_attributes(tokens.into_iter().flat_map(|tokens| {
            [
                count("gen_ai.usage.input_tokens", tokens.input),
                count("gen_ai.usage.output_tokens", tokens.output),
                count("gen_ai.usage.cache_read.input_tokens", tokens.cache_read),
                count("gen_ai.usage.cache_creation.input_tokens", tokens.cache_write),
                count("gen_ai.usage.reasoning.output_tokens", tokens.reasoning),
            ]
        }));
        self.end(error.as_deref());
    }

    /// An error's message can quote anything, so only its kind is given.
    fn end(mut self, error: Option<&str>) {
        if let Some(error) = error {
            self.inner.set_attribute(text("error.type", error));
            self.inner.set_status(Status::error(error.to_owned()));
        }
        self.inner.end();
    }
}
