//! The macros, as a tool's author uses them.

use std::path::Path;

use toolcell_sdk::context::{self, Level};
use toolcell_sdk::serde_json::{Value, json};
use toolcell_sdk::{Component, Failure, Json, Part, Result, Secret, data, testing, tool};

toolcell_sdk::component! {
    tools: [greet, inner::r#type, grow, names, json, open, busy],
    read: ["data"],
    secrets: [Secret::new("KEY", "https://example.com/**").query("key")],
}

#[data]
#[serde(rename_all = "lowercase")]
enum Tone {
    Warm,
    Cold,
}

/// Greet someone.
///
/// # Arguments
///
/// * `name` - Who.
#[tool(effect = "read")]
fn greet(
    name: &str,
    /// How often.
    #[default(1)]
    #[schemars(range(max = 3))]
    times: u32,
    #[default("Hello")] word: String,
    tone: Option<Tone>,
) -> String {
    format!("{word}, {name}{}", if matches!(tone, Some(Tone::Warm)) { "!" } else { "." }).repeat(times as usize)
}

mod inner {
    /// Do nothing.
    #[toolcell_sdk::tool]
    pub fn r#type(#[serde(rename = "in")] _within: Option<&[u8]>) {}
}

#[data]
struct Tree {
    children: Vec<Tree>,
}

/// Put a tree in a tree.
#[tool(name = "grow-tree", effect = "destructive")]
fn grow(tree: Tree) -> (Tree, Part) {
    (Tree { children: vec![tree] }, Part::text("grown"))
}

/// Return something that is not an object.
#[tool]
fn names() -> Json<Vec<&'static str>> {
    Json(vec!["a"])
}

/// Return a list, under a name that the macro might use too.
#[tool]
fn json(arguments: u8) -> Vec<u8> {
    vec![arguments]
}

/// Read a number from a file.
#[tool]
fn open(path: &Path) -> Result<u8> {
    Ok(std::fs::read_to_string(path)?.parse()?)
}

/// Fail on the first attempt.
#[tool]
fn busy() -> Result<String> {
    context::log(Level::Warn, "busy");
    context::progress(1.0, None, Some("half"));
    if context::attempt() == 1 { Err(Failure::new("busy").kind("busy").retryable()) } else { Ok(context::caller()) }
}

fn described(name: &str) -> Value {
    Tools::manifest()["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == name).unwrap().clone()
}

#[test]
fn the_schema_has_what_a_model_needs_and_no_more() {
    let properties = json!({
        "name": {"type": "string", "description": "Who."},
        "times": {"type": "integer", "minimum": 0, "maximum": 3, "default": 1, "description": "How often."},
        "word": {"type": "string", "default": "Hello"},
        "tone": {"type": ["string", "null"], "enum": ["warm", "cold", null]},
    });
    let schema =
        json!({"type": "object", "properties": properties, "required": ["name"], "additionalProperties": false});
    let expected = json!({"name": "greet", "description": "Greet someone.", "effect": "read", "input_schema": schema});
    assert_eq!(described("greet"), expected);
    assert_eq!(
        described("busy")["input_schema"],
        json!({"type": "object", "properties": {}, "additionalProperties": false})
    );
    assert_eq!(described("type")["effect"], "write");
}

#[test]
fn capabilities_are_declared() {
    let secret = json!({"name": "KEY", "to": "https://example.com/**", "query": "key", "optional": false});
    let expected = json!({"read": ["data"], "write": [], "http": [], "env": [], "secrets": [secret]});
    assert_eq!(Tools::manifest()["capabilities"], expected);
}

#[test]
fn arguments_get_their_defaults_and_unknown_ones_are_refused() {
    assert_eq!(Tools::call("greet", r#"{"name": "A\u00e9"}"#).unwrap(), [Part::text("Hello, Aé.")]);
    assert_eq!(
        Tools::call("greet", r#"{"name": "A", "tone": "warm", "times": 2}"#).unwrap(),
        [Part::text("Hello, A!Hello, A!")]
    );
    assert_eq!(Tools::call("type", r#"{"in": [1]}"#).unwrap(), []);
    assert!(Tools::call("greet", r#"{"nmae": "A"}"#).unwrap_err().message.contains("unknown field `nmae`"));
    assert_eq!(Tools::call("nope", "{}").unwrap_err().kind.unwrap(), "unknown_tool");
}

#[test]
fn only_an_object_is_a_structured_result() {
    let parts = Tools::call("grow-tree", r#"{"tree": {"children": []}}"#).unwrap();
    assert_eq!(parts, [Part::Json(r#"{"children":[{"children":[]}]}"#.into()), Part::text("grown")]);
    assert_eq!(described("grow-tree")["output_schema"]["required"], json!(["children"]));
    assert_eq!(Tools::call("names", "{}").unwrap(), [Part::text(r#"["a"]"#)]);
    assert_eq!(Tools::call("json", r#"{"arguments": 7}"#).unwrap(), [Part::text("[7]")]);
    assert_eq!(described("names").get("output_schema"), None);
}

#[test]
fn a_recursive_type_refers_within_its_own_schema() {
    let schema = &described("grow-tree")["input_schema"];
    let reference = schema["properties"]["tree"]["properties"]["children"]["items"]["$ref"].as_str().unwrap();
    assert_eq!(schema.pointer(&reference[1..]).unwrap()["type"], "object");
}

#[test]
fn any_error_is_a_failure() {
    assert_eq!(open(Path::new("missing")).unwrap_err().kind.unwrap(), "not_found");
    assert_eq!(open(Path::new("Cargo.toml")).unwrap_err(), Failure::new("invalid digit found in string"));
    assert_eq!(Failure::from("text"), Failure::new("text"));
}

#[test]
fn the_context_works_without_a_host() {
    assert!(busy().unwrap_err().retryable);
    assert_eq!(testing::take_logs(), [(Level::Warn, "busy".into())]);
    assert_eq!(testing::take_progress(), [(1.0, None, Some("half".into()))]);
    testing::set_call(testing::Call { attempt: 2, caller: "ci".into(), ..Default::default() });
    assert_eq!(busy().unwrap(), "ci");
}
