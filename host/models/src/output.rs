//! Answers in JSON of a given shape.

use std::fmt;

use serde_json::Value;
use toolcell_core::schema::Schema;
use toolcell_core::{Error, Result};

use crate::Message;
use crate::draft::{MAX_DEPTH, is_too_deep};
use crate::schema::{Constrained, constrain};

/// A compiled JSON Schema for a model's final answer.
pub struct OutputSchema {
    schema: Value,
    validator: Schema,
    constrained: Option<Constrained>,
}

impl OutputSchema {
    /// Fails with `config` if `schema` is no JSON Schema.
    pub fn new(schema: Value) -> Result<Self> {
        let validator = Schema::compile(&schema).map_err(|cause| {
            Error::config(format!("the output schema is not usable: {cause}"))
                .hint("give a JSON Schema with no outside `$ref`, and no look-around in its patterns")
        })?;
        Ok(Self { constrained: constrain(&schema), schema, validator })
    }

    /// The schema as it was given.
    pub fn schema(&self) -> &Value {
        &self.schema
    }

    /// The JSON in an answer's text, or what is wrong with it. The JSON may be in a code fence, or follow a lead-in.
    pub fn check(&self, text: &str) -> Result<Value, String> {
        let fenced = || {
            let inside = text.split_once("```")?.1.rsplit_once("```")?.0;
            serde_json::from_str(inside.trim_start_matches(|c: char| c.is_ascii_alphabetic())).ok()
        };
        let after_lead_in = || serde_json::from_str(text.get(text.find(['{', '['])?..=text.rfind(['}', ']'])?)?).ok();
        let value: Value = serde_json::from_str(text)
            .or_else(|error| fenced().or_else(after_lead_in).ok_or(format!("the answer is not JSON: {error}")))?;
        if is_too_deep(&value, MAX_DEPTH) {
            return Err(format!("the answer is more than {MAX_DEPTH} levels deep"));
        }
        self.validator.check(&value)?;
        Ok(value)
    }

    /// The message that asks again after [`Self::check`] found `problem`.
    pub fn reask(&self, problem: &str) -> Message {
        Message::user(format!(
            "That answer does not fit the required JSON Schema: {problem}\nAnswer again, with the corrected JSON alone."
        ))
    }

    pub(crate) fn instructions(&self) -> String {
        format!("Give your final answer as JSON alone. It must fit this JSON Schema:\n{}", self.schema)
    }

    pub(crate) fn constrained(&self) -> Option<&Constrained> {
        self.constrained.as_ref()
    }
}

impl fmt::Debug for OutputSchema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OutputSchema").field(&self.schema).finish()
    }
}
