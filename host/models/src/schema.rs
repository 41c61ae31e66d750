//! JSON Schemas in the forms that providers accept. Values are always checked against the original.

use serde_json::{Map, Value, json};

type Schema = Map<String, Value>;

/// Keywords that no provider accepts at the root of a tool's schema.
const ROOT_RULES: [&str; 7] = ["$ref", "allOf", "anyOf", "oneOf", "enum", "const", "not"];
/// Branches of a root rule whose parameters are listed. Each may copy a definition, so there is a limit.
const MAX_BRANCHES: usize = 64;

/// Calls `visit` on a schema and each one inside it. Names of properties and values such as
/// `default` are never taken for keywords.
fn walk(schema: &mut Value, visit: &mut impl FnMut(&mut Schema)) {
    let Value::Object(map) = schema else { return };
    visit(map);
    for (keyword, value) in map {
        match (keyword.as_str(), value) {
            ("properties" | "patternProperties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(|inner| walk(inner, visit));
            }
            ("allOf" | "anyOf" | "oneOf" | "prefixItems" | "items", Value::Array(list)) => {
                list.iter_mut().for_each(|inner| walk(inner, visit));
            }
            ("items" | "additionalProperties" | "not" | "if" | "then" | "else", inner) => walk(inner, visit),
            _ => {}
        }
    }
}

fn has_type(schema: &Schema, name: &str) -> bool {
    schema
        .get("type")
        .is_some_and(|kind| kind == name || kind.as_array().is_some_and(|all| all.iter().any(|k| k == name)))
}

/// Takes the keywords that `moves` picks out of a schema, and states them in its description.
fn move_to_description(schema: &mut Schema, moves: impl Fn(&str) -> bool) {
    let (moved, kept): (Schema, Schema) = std::mem::take(schema).into_iter().partition(|(key, _)| moves(key));
    *schema = kept;
    if !moved.is_empty() {
        let before = schema.get("description").and_then(Value::as_str).unwrap_or_default();
        let text = format!("{before}\nIt must also fit this schema: {}", Value::Object(moved));
        schema.insert("description".into(), text.trim_start().into());
    }
}

/// A tool's schema with a plain object at its root. Nothing that says what a value may be is lost.
pub fn for_tool(original: &Value) -> Value {
    let mut root = original.as_object().cloned().unwrap_or_default();
    root.shift_remove("$schema");
    root.insert("type".into(), "object".into());
    let mut properties = root.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    let mut required = root.get("required").and_then(Value::as_array).cloned().unwrap_or_default();

    let branches = ["allOf", "anyOf", "oneOf"]
        .into_iter()
        .flat_map(|rule| original[rule].as_array().into_iter().flatten().map(move |branch| (rule == "allOf", branch)));
    let mut offered = Schema::new();
    for (binding, branch) in
        original.get("$ref").map(|_| (true, original)).into_iter().chain(branches).take(MAX_BRANCHES)
    {
        let target = branch["$ref"].as_str().and_then(|path| original.pointer(path.strip_prefix('#')?));
        let branch = target.unwrap_or(branch);
        for (name, property) in branch["properties"].as_object().into_iter().flatten() {
            let forms = offered.entry(name).or_insert(json!([])).as_array_mut();
            forms.filter(|forms| !forms.contains(property)).into_iter().for_each(|forms| forms.push(property.clone()));
        }
        required.extend(branch["required"].as_array().filter(|_| binding).into_iter().flatten().cloned());
    }
    for (name, mut forms) in offered {
        properties.entry(name).or_insert(if forms.get(1).is_some() {
            json!({ "anyOf": forms })
        } else {
            forms[0].take()
        });
    }
    root.insert("properties".into(), properties.into());
    let mut seen = std::collections::HashSet::new();
    required.retain(|name| name.as_str().is_some_and(|name| seen.insert(name.to_owned())));
    if required.is_empty() {
        root.shift_remove("required");
    } else {
        root.insert("required".into(), required.into());
    }
    move_to_description(&mut root, |keyword| ROOT_RULES.contains(&keyword));

    let mut root = Value::Object(root);
    // OpenAI refuses a list with no `items`, though `{}` means the same.
    walk(&mut root, &mut |schema| {
        if has_type(schema, "array") {
            schema.entry("items").or_insert(json!({}));
        }
    });
    root
}

/// An output schema in the subset that providers can enforce while decoding.
#[derive(Debug)]
pub struct Constrained {
    pub schema: Value,
    /// Whether every property is required, as OpenAI's strict mode demands.
    pub strict: bool,
}

/// `None` if the subset would rule out answers that the schema is there to get, as for a map.
pub fn constrain(original: &Value) -> Option<Constrained> {
    const KEPT: [&str; 13] = [
        "type",
        "properties",
        "required",
        "additionalProperties",
        "items",
        "enum",
        "const",
        "anyOf",
        "$ref",
        "$defs",
        "definitions",
        "title",
        "description",
    ];
    let mut schema = original.clone();
    let (mut fits, mut strict) = (original["type"] == "object" && original.get("anyOf").is_none(), true);
    fits &= original.get("oneOf").is_none();
    walk(&mut schema, &mut |schema| {
        schema.shift_remove("$schema");
        if !schema.contains_key("anyOf")
            && let Some(branches) = schema.shift_remove("oneOf")
        {
            schema.insert("anyOf".into(), branches);
        }
        fits &= ["type", "anyOf", "$ref"].iter().any(|keyword| schema.contains_key(*keyword));
        fits &= ["allOf", "patternProperties", "prefixItems"].iter().all(|keyword| !schema.contains_key(*keyword));
        fits &= !has_type(schema, "array") || schema.get("items").is_some_and(Value::is_object);
        if has_type(schema, "object") {
            fits &= schema.insert("additionalProperties".into(), false.into()).is_none_or(|others| others == false);
            let properties = schema.get("properties").and_then(Value::as_object);
            let required = schema.get("required").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
            let listed = |name: &Value| properties.zip(name.as_str()).is_some_and(|(all, name)| all.contains_key(name));
            fits &= properties.is_some_and(|all| all.values().all(Value::is_object)) && required.iter().all(listed);
            strict &= properties.map(Map::len) == Some(required.len());
        }
        move_to_description(schema, |keyword| !KEPT.contains(&keyword));
        strict &= !schema.contains_key("$ref") || schema.len() == 1;
    });
    fits.then_some(Constrained { schema, strict })
}
