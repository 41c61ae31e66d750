//! Prometheus metrics and OpenTelemetry traces. Neither holds a prompt, an argument, a result or a caller's name.

mod export;
mod metrics;
mod spans;

use std::time::Instant;

use axum::extract::{MatchedPath, Request};
use axum::middleware::Next;
use axum::response::Response;
use toolcell_core::trace::{self, Ending, Parent, Watch, Watcher, Work};

pub(crate) use self::metrics::routes;
use self::metrics::{Kind, METRICS};
use self::spans::Span;

/// Follows the work of this process.
pub struct Telemetry(Option<export::Export>);

impl Telemetry {
    /// Counts for `/metrics`, and exports traces if the `OTEL_*` variables ask for that.
    pub fn with_metrics() -> Self {
        trace::install(Box::new(Observer { counts: true }));
        Self(export::start())
    }

    /// Does nothing at all unless the `OTEL_*` variables ask for traces.
    pub fn traces_only() -> Self {
        Self(export::start().inspect(|_| trace::install(Box::new(Observer { counts: false }))))
    }

    /// Sends the spans that are left.
    pub async fn finish(self) {
        if let Some(export) = self.0 {
            let _ = tokio::task::spawn_blocking(|| export.finish()).await;
        }
    }
}

struct Observer {
    counts: bool,
}

struct Observed {
    counted: Option<(Kind, String, Instant)>,
    span: Option<Span>,
}

impl Watcher for Observer {
    fn begin(&self, work: Work<'_>) -> Box<dyn Watch> {
        let (kind, name) = match work {
            Work::Agent { name, .. } => (Kind::Agent, name),
            Work::Model { name } => (Kind::Model, name),
            Work::Tool { name } => (Kind::Tool, name),
        };
        let counted = self.counts.then(|| (kind, metrics::label(name), Instant::now()));
        Box::new(Observed { counted, span: Span::of_work(work) })
    }
}

impl Watch for Observed {
    fn place(&self) -> Option<Parent> {
        self.span.as_ref().map(Span::place)
    }

    fn end(self: Box<Self>, ending: Ending) {
        if let Some((kind, name, began)) = self.counted {
            METRICS.count(kind, name, &ending, began.elapsed());
        }
        if let Some(span) = self.span {
            span.end_work(ending);
        }
    }
}

/// Counts and traces a request up to the head of its response, inside the trace that it came with.
pub(crate) async fn observe(request: Request, next: Next) -> Response {
    let headers = request.headers();
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let parent = header("traceparent").and_then(|parent| Parent::parse(parent, header("tracestate")));
    // A path and a method are the caller's to choose, so only those that we have are named.
    let matched = request.extensions().get::<MatchedPath>().cloned();
    let route = matched.as_ref().map_or(metrics::OTHER, MatchedPath::as_str);
    let known = ["POST", "GET", "DELETE", "HEAD", "OPTIONS", "PUT", "PATCH"];
    let method = known.into_iter().find(|known| request.method() == *known).unwrap_or("_OTHER");

    let (began, span) = (Instant::now(), Span::of_request(method, route, parent.as_ref()));
    let place = span.as_ref().map(Span::place).or(parent);
    let response = trace::within(place, std::pin::pin!(next.run(request))).await;
    METRICS.count_request(method, route, response.status(), began.elapsed());
    if let Some(span) = span {
        span.end_request(response.status());
    }
    response
}
