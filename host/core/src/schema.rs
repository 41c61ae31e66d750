//! Checks values against JSON Schemas that a stranger wrote.
//!
//! A few nested `$ref`s can make validation take years, and the validator cannot be interrupted.
//! So the work is measured first, by a walk that can stop.

use jsonschema::{PatternOptions, Validator};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::text::{clip, one_line};

/// Subschemas, with every `$ref` written out.
const MAX_SUBSCHEMAS: usize = 50_000;
const MAX_SCHEMA_DEPTH: usize = 64;
const MAX_CHECK_DEPTH: usize = 256;
const MAX_PATTERNS: usize = 256;
/// Of one pattern, compiled.
const MAX_PATTERN_BYTES: usize = 1 << 20;
const MAX_STEPS: usize = 5_000_000;
/// About a millisecond's worth.
const QUICK_STEPS: usize = 20_000;

/// Keywords that apply one or more schemas to the value itself.
const IN_PLACE: &[&str] = &["allOf", "anyOf", "oneOf", "not", "if", "then", "else"];
/// Keywords that apply a schema to any item, or to any field.
const TO_ITEMS: &[&str] = &["items", "prefixItems", "additionalItems", "contains", "unevaluatedItems"];
const TO_FIELDS: &[&str] = &["additionalProperties", "propertyNames", "unevaluatedProperties"];
/// Keywords that hold schemas by name.
const BY_NAME: &[&str] = &["properties", "patternProperties", "dependentSchemas", "dependencies"];
const DEFINITIONS: &[&str] = &["$defs", "definitions"];

/// A compiled JSON Schema.
pub struct Schema {
    root: Value,
    validator: Validator,
}

impl Schema {
    /// Fails with the reason if it cannot be used. It fetches no `$ref`.
    pub fn compile(root: &Value) -> Result<Self, String> {
        survey(root)?;
        // This engine takes linear time, unlike the default one.
        let patterns = PatternOptions::regex().size_limit(MAX_PATTERN_BYTES).dfa_size_limit(1 << 18);
        let validator = jsonschema::options().offline().with_pattern_options(patterns).build(root);
        Ok(Self {
            root: root.clone(),
            validator: validator.map_err(|error| clip(&error.to_string(), 300).into_owned())?,
        })
    }

    /// The first thing wrong with `value`, with the field that it is in.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        let mut steps = MAX_STEPS;
        self.measure(&self.root, value, 0, &mut steps).ok_or("the value is too large or too deep to check")?;
        self.validator.validate(value).map_err(|error| {
            let field = error.instance_path().to_string().trim_start_matches('/').replace('/', ".");
            let name = if field.is_empty() { "the value".into() } else { format!("`{}`", clip(&field, 200)) };
            clip(&error.masked_with(name).to_string(), 600).into()
        })
    }

    /// Whether checking `value` is sure to be over at once. If not, it may take seconds.
    pub fn is_quick(&self, value: &Value) -> bool {
        self.measure(&self.root, value, 0, &mut { QUICK_STEPS }).is_some()
    }

    /// Spends at least as many steps as validation would.
    fn measure(&self, schema: &Value, value: &Value, depth: usize, steps: &mut usize) -> Option<()> {
        *steps = steps.checked_sub(1).filter(|_| depth < MAX_CHECK_DEPTH)?;
        let Some(keywords) = schema.as_object() else { return Some(()) };
        // These make the validator go over the value's other subschemas again.
        let rounds = 1 + usize::from(keywords.keys().any(|keyword| keyword.starts_with("unevaluated")));
        let (items, fields) = (value.as_array().map_or(&[][..], Vec::as_slice), value.as_object());
        for (keyword, inner) in keywords {
            let mut apply = |schema: &Value, value: &Value| self.measure(schema, value, depth + 1, steps);
            match keyword.as_str() {
                "$ref" => (0..rounds).try_for_each(|_| apply(target(&self.root, inner)?, value))?,
                "properties" => (inner.as_object()?.iter())
                    .try_for_each(|(name, schema)| value.get(name).map_or(Some(()), |field| apply(schema, field)))?,
                "patternProperties" => (inner.as_object()?.values()).try_for_each(|schema| {
                    fields.into_iter().flatten().try_for_each(|(_, field)| apply(schema, field))
                })?,
                "additionalProperties" => (fields.into_iter().flatten())
                    .filter(|(name, _)| schema.get("properties").and_then(|known| known.get(name)).is_none())
                    .try_for_each(|(_, field)| apply(inner, field))?,
                "propertyNames" => (fields.into_iter().flatten())
                    .try_for_each(|(name, _)| apply(inner, &Value::from(name.as_str())))?,
                "unevaluatedProperties" => {
                    fields.into_iter().flatten().try_for_each(|(_, field)| apply(inner, field))?
                }
                keyword if TO_ITEMS.contains(&keyword) => match inner {
                    Value::Array(each) => each.iter().zip(items).try_for_each(|(schema, item)| apply(schema, item))?,
                    all => items.iter().try_for_each(|item| apply(all, item))?,
                },
                keyword if IN_PLACE.contains(&keyword) || BY_NAME.contains(&keyword) => (0..rounds)
                    .try_for_each(|_| subschemas(keyword, inner).try_for_each(|schema| apply(schema, value)))?,
                "minLength" | "maxLength" | "format" | "contentEncoding" | "contentMediaType" => {
                    *steps = steps.checked_sub(value.as_str().map_or(0, str::len) / 32)?;
                }
                "uniqueItems" => *steps = steps.checked_sub(size(value))?,
                "enum" | "const" | "required" | "dependentRequired" => *steps = steps.checked_sub(size(inner) / 4)?,
                _ => {}
            }
            let looked_at = match keyword.as_str() {
                "properties" => inner.as_object()?.len() / 4,
                "additionalProperties" => fields.map_or(0, serde_json::Map::len) / 4,
                "pattern" => matching(inner.as_str()?, value.as_str().map_or(0, str::len)),
                "patternProperties" => {
                    let names = fields.into_iter().flatten().map(|(name, _)| name.len() + 1).sum();
                    inner.as_object()?.keys().map(|pattern| matching(pattern, names)).sum()
                }
                _ => 0,
            };
            *steps = steps.checked_sub(looked_at)?;
        }
        *steps = steps.checked_sub(keywords.len() / 8)?;
        Some(())
    }
}

/// An object schema in brief, as in `{path: string, limit?: integer}`. Safe to show.
pub fn signature(schema: &Value) -> String {
    let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
    let fields = schema["properties"].as_object().into_iter().flatten().take(30).map(|(name, field)| {
        let optional = if required.iter().any(|known| known == name) { "" } else { "?" };
        let kind = [&field["type"], &field["type"][0], &field["anyOf"][0]["type"]].into_iter().find_map(Value::as_str);
        format!("{name}{optional}{}", kind.map_or_else(String::new, |kind| format!(": {kind}")))
    });
    format!("{{{}}}", one_line(&clip(&fields.collect::<Vec<_>>().join(", "), 1000)))
}

/// At worst, matching takes the length of the text times that of the pattern with its counts written out.
fn matching(pattern: &str, text: usize) -> usize {
    let counts = pattern.split('{').skip(1).filter_map(|rest| {
        rest.split('}').next()?.split(',').filter_map(|count| count.trim().parse::<usize>().ok()).max()
    });
    let states = counts.fold(pattern.len(), |states, count| states.saturating_mul(count.max(1)));
    text.saturating_mul(states.min(MAX_PATTERN_BYTES / 32)) / 128 + pattern.len() / 32
}

/// How many patterns a schema has, or why it cannot be used. Much quicker than compiling it.
pub fn survey(root: &Value) -> Result<usize, String> {
    let mut survey = Survey { root, path: vec![], subschemas: 0, patterns: 0 };
    survey.visit(root).map(|()| survey.patterns)
}

fn size(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(fields) => fields.values().map(size).sum(),
        Value::String(text) => text.len() / 32,
        _ => 0,
    }
}

fn target<'a>(root: &'a Value, reference: &Value) -> Option<&'a Value> {
    root.pointer(&percent_decode_str(reference.as_str()?.strip_prefix('#')?).decode_utf8().ok()?)
}

/// The schemas directly under a keyword.
fn subschemas<'a>(keyword: &str, inner: &'a Value) -> Box<dyn Iterator<Item = &'a Value> + 'a> {
    match inner {
        Value::Object(named) if BY_NAME.contains(&keyword) || DEFINITIONS.contains(&keyword) => {
            Box::new(named.values())
        }
        _ if ![IN_PLACE, TO_ITEMS, TO_FIELDS].iter().any(|group| group.contains(&keyword)) => Box::new([].into_iter()),
        Value::Array(list) => Box::new(list.iter()),
        one => Box::new([one].into_iter()),
    }
}

/// Follows every path through a schema, which bounds the time and stack that compiling it takes.
struct Survey<'a> {
    root: &'a Value,
    path: Vec<&'a Value>,
    subschemas: usize,
    patterns: usize,
}

impl<'a> Survey<'a> {
    fn visit(&mut self, schema: &'a Value) -> Result<(), String> {
        self.subschemas += 1 + schema.as_object().map_or(0, serde_json::Map::len) / 8;
        self.patterns += usize::from(schema.get("pattern").is_some());
        if self.subschemas > MAX_SUBSCHEMAS || self.path.len() > MAX_SCHEMA_DEPTH || self.patterns > MAX_PATTERNS {
            return Err(format!(
                "it has more than {MAX_SUBSCHEMAS} parts, {MAX_SCHEMA_DEPTH} levels or {MAX_PATTERNS} patterns"
            ));
        }
        let Some(keywords) = schema.as_object() else { return Ok(()) };
        if self.path.iter().any(|above| std::ptr::eq(*above, schema)) {
            return Ok(());
        }
        self.path.push(schema);
        for (keyword, inner) in keywords {
            match keyword.as_str() {
                "$ref" => {
                    self.visit(target(self.root, inner).ok_or("a `$ref` does not point into the same schema")?)?
                }
                "$id" | "id" if self.path.len() == 1 => {}
                // These change what a `$ref` points to, so the walk would measure the wrong thing.
                "$id" | "id" | "$dynamicRef" | "$recursiveRef" => return Err(format!("`{keyword}` is not supported")),
                "patternProperties" => self.patterns += inner.as_object().map_or(0, serde_json::Map::len),
                _ => {}
            }
            subschemas(keyword, inner).try_for_each(|schema| self.visit(schema))?;
        }
        self.path.pop();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_error_names_the_field_and_not_the_value() {
        let item = json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]});
        let schema = json!({"properties": {"rows": {"items": {"$ref": "#/$defs/row"}}}, "$defs": {"row": item}});
        let schema = Schema::compile(&schema).unwrap();
        assert_eq!(schema.check(&json!({"rows": [{"n": 1}]})), Ok(()));
        assert_eq!(schema.check(&json!({"rows": [{"n": "5"}]})).unwrap_err(), "`rows.0.n` is not of type \"integer\"");
        assert!(schema.check(&json!({"rows": [{}]})).unwrap_err().contains("\"n\""));
    }

    #[test]
    fn a_schema_cannot_reach_outside_itself() {
        for reference in ["file:///etc/hostname", "http://127.0.0.1:1/x", "#/nowhere"] {
            assert!(Schema::compile(&json!({"$ref": reference})).is_err(), "{reference}");
        }
    }

    #[test]
    fn a_schema_that_doubles_at_each_level_is_refused() {
        let link = |n: u32| json!({"$ref": format!("#/$defs/d{n}")});
        let mut defs: serde_json::Map<_, _> =
            (0..30).map(|n| (format!("d{n}"), json!({"allOf": [link(n + 1), link(n + 1)]}))).collect();
        defs.insert("d30".into(), json!({}));
        assert!(Schema::compile(&json!({"$ref": "#/$defs/d0", "$defs": defs})).is_err());
    }

    #[test]
    fn a_large_pattern_is_not_run_on_a_long_text() {
        let long = json!("a".repeat(4 << 20));
        let usual = Schema::compile(&json!({"pattern": "^[A-Za-z0-9+/]*={0,2}$"})).unwrap();
        assert!(usual.is_quick(&json!("abcd")) && !usual.is_quick(&long));
        assert_eq!(usual.check(&long), Ok(()));
        let costly = Schema::compile(&json!({"pattern": "([ab]{1,50}){50}c"})).unwrap();
        assert!(costly.check(&long).unwrap_err().contains("too large"));
    }

    #[test]
    fn recursion_works_until_its_cost_explodes() {
        let nested = |depth| (0..depth).fold(json!({}), |inner, _| json!({ "a": inner }));
        let branch = json!({"properties": {"a": {"$ref": "#"}}});
        assert_eq!(Schema::compile(&branch).unwrap().check(&nested(60)), Ok(()));
        let doubling = Schema::compile(&json!({"allOf": [branch, branch]})).unwrap();
        assert_eq!(doubling.check(&nested(5)), Ok(()));
        assert!(doubling.check(&nested(60)).unwrap_err().contains("too large"));
        assert!(
            Schema::compile(&json!({"allOf": [{"$ref": "#"}]})).and_then(|schema| schema.check(&json!(1))).is_err()
        );
    }
}
