//! Sending spans to a collector, as the `OTEL_*` variables of the process say. A project's `.env` has no say.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use opentelemetry::trace::TracerProvider;
use opentelemetry::{Key, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, SpanData, SpanExporter};
use toolcell_core::ceiling::Ceilings;
use toolcell_core::text::one_line;
use toolcell_core::{Error, Result};
use url::Url;

/// How long the last spans may hold up the end of the process.
const FLUSH: Duration = Duration::from_secs(3);

/// Set while traces are on.
pub static TRACER: OnceLock<SdkTracer> = OnceLock::new();

pub struct Export(SdkTracerProvider);

impl Export {
    pub fn finish(self) {
        let _ = self.0.shutdown_with_timeout(FLUSH);
    }
}

/// These variables are often set for a whole cluster, so one that we cannot follow does not stop the server.
pub fn start() -> Option<Export> {
    let provider = provider().inspect_err(|error| tracing::warn!("no traces are sent: {error}")).ok()??;
    let _ = TRACER.set(provider.tracer("toolcell"));
    Some(Export(provider))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn provider() -> Result<Option<SdkTracerProvider>> {
    let exporters = variable("OTEL_TRACES_EXPORTER").map(|list| list.split(',').any(|name| name.trim() == "otlp"));
    let base = variable("OTEL_EXPORTER_OTLP_ENDPOINT").or(exporters.map(|_| "http://localhost:4318".into()));
    let endpoint = variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
        .or(base.map(|base| format!("{}/v1/traces", base.trim_end_matches('/'))));
    let is_off =
        exporters == Some(false) || variable("OTEL_SDK_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true"));
    let Some(endpoint) = endpoint.filter(|_| !is_off) else { return Ok(None) };

    let protocol = variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL").or(variable("OTEL_EXPORTER_OTLP_PROTOCOL"));
    if let Some(protocol) = protocol.filter(|protocol| protocol != "http/protobuf") {
        return Err(Error::config(format!("the OTLP protocol `{}` is not supported", one_line(&protocol)))
            .hint("set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf; collectors take it on port 4318"));
    }
    let url = Url::parse(&endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
        Error::config("the OTLP endpoint is no HTTP address").hint("give one such as http://localhost:4318")
    })?;
    permit(&url)?;

    // This fails only if the program has chosen its own provider, which will do.
    #[allow(deprecated, reason = "ring is the one provider that this workspace builds")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let inner = opentelemetry_otlp::SpanExporter::builder().with_http().build();
    let inner =
        inner.map_err(|cause| Error::config(format!("cannot set up OTLP: {}", one_line(&cause.to_string()))))?;
    let exporter = Exporter { inner, url, is_failing: AtomicBool::new(false) };
    Ok(Some(SdkTracerProvider::builder().with_resource(resource()).with_batch_exporter(exporter).build()))
}

fn permit(url: &Url) -> Result<()> {
    Ceilings::current()?.check_destination("the OTLP endpoint", "POST", url)
}

fn resource() -> Resource {
    let name = Resource::builder().build().get(&Key::new("service.name"));
    let builder = Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    let is_named = name.is_some_and(|name| !name.as_str().starts_with("unknown_service"));
    if is_named { builder } else { builder.with_service_name("toolcell") }.build()
}

/// Says when spans begin to be lost, which the library keeps to itself.
#[derive(Debug)]
struct Exporter {
    inner: opentelemetry_otlp::SpanExporter,
    url: Url,
    is_failing: AtomicBool,
}

impl SpanExporter for Exporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        // A ceiling may have changed since the start.
        let (result, why) = match permit(&self.url) {
            Ok(()) => (self.inner.export(batch).await, None),
            Err(error) => (Err(OTelSdkError::InternalFailure(error.message.clone())), Some(error.message)),
        };
        if !self.is_failing.swap(result.is_err(), Ordering::Relaxed) && result.is_err() {
            let origin = self.url.origin().ascii_serialization();
            match why {
                Some(why) => tracing::warn!("spans are dropped: {why}"),
                None => tracing::warn!("the OTLP collector at {origin} takes no spans; they are dropped until it does"),
            }
        }
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.inner.set_resource(resource);
    }
}
