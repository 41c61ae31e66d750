//! `/metrics`. No caller can make a label take more values than there are routes, tools, agents and models.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use axum::extract::State;
use axum::response::IntoResponse;
use http::{StatusCode, header};
use parking_lot::RwLock;
use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use toolcell_core::trace::Ending;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::http::{ApiResult, App, Caller, Role};

/// Stands for any name that has no series of its own.
pub const OTHER: &str = "other";
/// The tools, agents and models that get series of their own. Reloads can bring new ones without end.
const MAX_NAMES: usize = 1000;
const MAX_LABEL: usize = 100;
/// From a call that does next to nothing to a long run.
const SECONDS: [f64; 12] = [0.000_25, 0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0];
/// A call can end in these ways before its tool has been found.
const UNFOUND: [&str; 5] = ["unknown_tool", "limit", "cancelled", "config", "storage"];

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

type Labels<const N: usize> = [(&'static str, Cow<'static, str>); N];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Agent,
    Model,
    Tool,
}

struct Timed<const N: usize> {
    total: Family<Labels<N>, Counter>,
    seconds: Family<Labels<1>, Histogram>,
}

pub struct Metrics {
    registry: Registry,
    names: RwLock<HashSet<String>>,
    requests: Timed<3>,
    calls: Timed<2>,
    replies: Timed<2>,
    runs: Timed<2>,
    denials: Family<Labels<1>, Counter>,
    tokens: Family<Labels<2>, Counter>,
    dollars: Family<Labels<1>, Counter<f64, AtomicU64>>,
}

impl<const N: usize> Timed<N> {
    fn new(registry: &mut Registry, name: &str, what: &str) -> Self {
        let seconds: Family<_, Histogram> = Family::new_with_constructor(|| Histogram::new(SECONDS));
        let total = Family::default();
        registry.register(format!("{name}s"), format!("{what} that have ended"), total.clone());
        registry.register(
            format!("{name}_duration_seconds"),
            format!("{what}, by how long they took"),
            seconds.clone(),
        );
        Self { total, seconds }
    }

    /// The time goes under the first label alone.
    fn add(&self, labels: Labels<N>, took: Duration) {
        self.total.get_or_create(&labels).inc();
        if let Some(first) = labels.into_iter().next() {
            self.seconds.get_or_create(&[first]).observe(took.as_secs_f64());
        }
    }
}

impl Metrics {
    fn new() -> Self {
        let mut registry = Registry::with_prefix("toolcell");
        let mut metrics = Self {
            requests: Timed::new(&mut registry, "http_request", "Requests"),
            calls: Timed::new(&mut registry, "tool_call", "Tool calls"),
            replies: Timed::new(&mut registry, "model_call", "Requests to models"),
            runs: Timed::new(&mut registry, "run", "Runs and resumes"),
            registry,
            names: RwLock::default(),
            denials: Family::default(),
            tokens: Family::default(),
            dollars: Family::default(),
        };
        metrics.registry.register("tool_denials", "Accesses refused to tools", metrics.denials.clone());
        metrics.registry.register("model_tokens", "Tokens, as providers report them", metrics.tokens.clone());
        metrics.registry.register("model_cost_usd", "US dollars, where the price is known", metrics.dollars.clone());
        metrics
    }

    pub fn count_request(&self, method: &'static str, route: &str, status: StatusCode, took: Duration) {
        let [route, status] = [route, status.as_str()].map(|text| Cow::Owned(text.into()));
        self.requests.add([("route", route), ("method", method.into()), ("status", status)], took);
    }

    pub fn count(&self, kind: Kind, name: String, ending: &Ending, took: Duration) {
        let exists = kind != Kind::Tool || ending.error.as_deref().is_none_or(|code| !UNFOUND.contains(&code));
        let name = self.admit(name, exists);
        let outcome = ("outcome", ending.error.clone().map_or("ok".into(), Cow::Owned));
        if ending.denials > 0 {
            self.denials.get_or_create(&[("tool", name.clone())]).inc_by(ending.denials as u64);
        }
        if let Some(tokens) = ending.tokens {
            for (side, count) in [("input", tokens.input), ("output", tokens.output), ("cache_read", tokens.cache_read)]
            {
                self.tokens.get_or_create(&[("model", name.clone()), ("type", side.into())]).inc_by(count);
            }
        }
        if let Some(cost) = ending.cost {
            self.dollars.get_or_create(&[("model", name.clone())]).inc_by(cost);
        }
        match kind {
            Kind::Agent => self.runs.add([("agent", name), outcome], took),
            Kind::Model => self.replies.add([("model", name), outcome], took),
            Kind::Tool => self.calls.add([("tool", name), outcome], took),
        }
    }

    fn admit(&self, name: String, exists: bool) -> Cow<'static, str> {
        if self.names.read().contains(&name) {
            return name.into();
        }
        let mut names = self.names.write();
        if !exists || names.len() >= MAX_NAMES {
            return OTHER.into();
        }
        names.insert(name.clone());
        name.into()
    }
}

/// A name as a label's value, with nothing that the format would have to escape.
pub fn label(name: &str) -> String {
    name.chars().take(MAX_LABEL).map(|c| if c.is_control() || c == '"' || c == '\\' { '_' } else { c }).collect()
}

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(metrics))
}

/// Get Prometheus metrics. They cover every caller, so they need the role `auditor`.
#[utoipa::path(get, path = "/metrics", tag = "server", responses((status = 200, body = String, content_type = "text/plain")))]
async fn metrics(State(app): State<App>, caller: Caller) -> ApiResult<impl IntoResponse> {
    caller.require(Role::Auditor)?;
    let mut now = Registry::with_prefix("toolcell");
    let gauge = |count: usize| ConstGauge::new(i64::try_from(count).unwrap_or(i64::MAX));
    now.register("active_runs", "Runs that this process drives", gauge(app.active_runs()));
    now.register("connections", "Open connections", gauge(app.connections()));
    let refusals = Family::<Labels<1>, Counter>::default();
    for (status, count) in app.refused() {
        refusals.get_or_create(&[("status", status.to_string().into())]).inc_by(count);
    }
    now.register("http_refusals", "Requests refused before they reached a route", refusals);
    let mut body = String::new();
    // Writing to a string cannot fail.
    let _ = text::encode_registry(&mut body, &METRICS.registry).and_then(|()| text::encode(&mut body, &now));
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], body))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_past_the_limit_share_one_series() {
        let metrics = Metrics::new();
        (0..MAX_NAMES * 2).for_each(|n| metrics.count(Kind::Tool, format!("t{n}"), &Ending::default(), Duration::ZERO));
        let mut body = String::new();
        assert!(text::encode(&mut body, &metrics.registry).is_ok());
        assert_eq!(body.matches("\ntoolcell_tool_calls_total{").count(), MAX_NAMES + 1);
    }
}
