//! Checks arguments and results against a manifest's schemas, on another thread when that may take long.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::OnceCell;
use toolcell_core::manifest::{Function, Manifest};
use toolcell_core::schema::{self, Schema};
use toolcell_core::{Code, Error, Output, Result};

use crate::component::blocking;
use crate::sdk;

/// Over all of a manifest's schemas. Each can take milliseconds and a megabyte to compile.
const MAX_PATTERNS: usize = 1024;

/// One tool's schemas, compiled on first use.
#[derive(Default)]
pub struct Checks {
    input: OnceCell<Arc<Schema>>,
    output: OnceCell<Arc<Schema>>,
}

impl Checks {
    pub async fn arguments(&self, tool: &Function, arguments: &Value) -> Result<()> {
        let fit = check(&self.input, tool, &tool.input_schema, arguments).await?;
        fit.map_err(|problem| Error::new(Code::InvalidArguments, problem))
    }

    /// MCP clients refuse a result that does not fit the tool's output schema, so it fails before its commit.
    pub async fn output(&self, tool: &Function, output: Result<Output>) -> Result<Output> {
        let output = output?;
        let fit = match (&tool.output_schema, &output.structured) {
            (Some(schema), Some(value)) => check(&self.output, tool, schema, value).await?,
            (Some(_), None) => Err("it has no JSON part".into()),
            (None, _) => Ok(()),
        };
        fit.map_err(|cause| sdk::malformed(&format!("a result that does not fit its output schema: {cause}")))?;
        Ok(output)
    }
}

async fn check(
    compiled: &OnceCell<Arc<Schema>>,
    tool: &Function,
    schema: &Value,
    value: &Value,
) -> Result<Result<(), String>> {
    let compile = || {
        let (name, schema) = (tool.name.clone(), schema.clone());
        blocking(move || Schema::compile(&schema).map(Arc::new).map_err(|cause| unusable(&name, &cause)))
    };
    let schema = compiled.get_or_try_init(compile).await?;
    if schema.is_quick(value) {
        return Ok(schema.check(value));
    }
    let (schema, value) = (schema.clone(), value.clone());
    blocking(move || Ok(schema.check(&value))).await
}

/// Fails unless every schema can be used.
pub fn vet(manifest: &Manifest) -> Result<()> {
    vet_more(manifest, &mut 0)
}

/// Fails unless every schema can be used, after others that had so many `patterns`.
pub fn vet_more(manifest: &Manifest, patterns: &mut usize) -> Result<()> {
    for tool in &manifest.tools {
        for schema in std::iter::once(&tool.input_schema).chain(&tool.output_schema) {
            *patterns += schema::survey(schema).map_err(|cause| unusable(&tool.name, &cause))?;
            if *patterns > MAX_PATTERNS {
                return Err(unusable(&tool.name, &format!("the manifest has more than {MAX_PATTERNS} patterns")));
            }
            Schema::compile(schema).map_err(|cause| unusable(&tool.name, &cause))?;
        }
    }
    Ok(())
}

fn unusable(tool: &str, cause: &str) -> Error {
    Error::config(format!("a schema of `{tool}` cannot be used: {cause}")).hint("tell the tool's author")
}
