//! JSON Schemas without the words that tell a model nothing.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

#[doc(hidden)]
pub fn input_schema<T: JsonSchema>() -> Value {
    let mut schema = generate::<T>(SchemaSettings::draft2020_12().for_deserialize());
    // Some model APIs refuse an object schema without `properties`.
    if schema.get("properties").is_none() {
        schema["properties"] = json!({});
    }
    schema
}

/// `None` unless every value of `T` is an object, as MCP requires of a structured result.
pub fn output_schema<T: JsonSchema>() -> Option<Value> {
    let mut schema = generate::<T>(SchemaSettings::draft2020_12().for_serialize());
    let is_object = |schema: &Value| schema["type"] == "object";
    let cases = schema["oneOf"].as_array().or(schema["anyOf"].as_array());
    if cases.is_some_and(|cases| cases.iter().all(is_object)) {
        schema["type"] = "object".into();
    }
    is_object(&schema).then_some(schema)
}

fn generate<T: JsonSchema>(mut settings: SchemaSettings) -> Value {
    settings.meta_schema = None;
    settings.inline_subschemas = true;
    let generator = settings.with_transform(RecursiveTransform(trim)).into_generator();
    generator.into_root_schema_for::<T>().to_value()
}

fn trim(schema: &mut Schema) {
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.retain(|keyword, value| match keyword.as_str() {
        "title" => false,
        "default" => !value.is_null(),
        "format" => !value.as_str().is_some_and(is_rust_number),
        _ => true,
    });
}

fn is_rust_number(format: &str) -> bool {
    matches!(format.trim_end_matches(|c: char| c.is_ascii_digit()), "int" | "uint" | "float" | "double")
}
