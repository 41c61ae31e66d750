//! Answers in JSON of a given shape.

use serde_json::Value;
use toolcell_core::{Error, Result};

use crate::Message;

/// A compiled JSON Schema for a model's final answer.
#[derive(Debug)]
pub struct OutputSchema {
    schema: Value,
    validator: jsonschema::Validator,
}

impl OutputSchema {
    /// Fails with `config` if `schema` is no JSON Schema.
    pub fn new(schema: Value) -> Result<Self> {
        let validator = jsonschema::validator_for(&schema).map_err(|error| Error::config(error.to_string()))?;
        Ok(Self { schema, validator })
    }

    /// The schema as it was given.
    pub fn schema(&self) -> &Value {
        &self.schema
    }

    /// The JSON in an answer's text, or what is wrong with it.
    pub fn check(&self, text: &str) -> Result<Value, String> {
        let value = serde_json::from_str(text).map_err(|error| error.to_string())?;
        self.validator.validate(&value).map_err(|error| error.to_string())?;
        Ok(value)
    }

    /// The message that asks again after [`Self::check`] found `problem`.
    pub fn reask(&self, problem: &str) -> Message {
        Message::user(format!(
            "That answer does not fit the required JSON Schema: {problem}\nAnswer again, with the corrected JSON alone."
        ))
    }
}
