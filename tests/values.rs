//! Plain components: WIT values to JSON and back.

use serde_json::{Value, json};
use toolcell_core::schema::Schema;

use crate::support::mcp::{Client, code, text};
use crate::support::{Project, assert_has, section};

fn start() -> (Project, Client, Vec<Value>) {
    let project = Project::new(&section("values", ""));
    let mut client = Client::new(&project);
    let tools = client.request("tools/list", json!({}))["result"]["tools"].as_array().unwrap().clone();
    (project, client, tools)
}

fn find<'a>(tools: &'a [Value], name: &str) -> &'a Value {
    tools.iter().find(|tool| tool["name"] == name).unwrap()
}

/// A random value that fits a schema of the kinds that WIT types have.
fn sample(schema: &Value, random: &mut fastrand::Rng) -> Value {
    let pick = |list: &Value, random: &mut fastrand::Rng| random.choice(list.as_array().unwrap()).unwrap().clone();
    if let Some(options) = schema.get("oneOf").or(schema.get("anyOf")) {
        return sample(&pick(options, random), random);
    }
    match schema["type"].as_str().unwrap() {
        _ if schema.get("const").is_some() => schema["const"].clone(),
        _ if schema.get("enum").is_some() => pick(&schema["enum"], random),
        "null" => Value::Null,
        "boolean" => random.bool().into(),
        "integer" => random
            .i64(schema["minimum"].as_i64().unwrap_or(i64::MIN)..=schema["maximum"].as_i64().unwrap_or(i64::MAX))
            .into(),
        "number" => (f64::from(random.i16(..)) / 8.0).into(),
        "string" => (0..schema["maxLength"].as_u64().unwrap_or(random.u64(..9)))
            .map(|_| random.char(..))
            .collect::<String>()
            .into(),
        "array" => match (&schema["prefixItems"], &schema["items"]["enum"]) {
            (Value::Array(items), _) => items.iter().map(|item| sample(item, random)).collect(),
            (_, Value::Array(flags)) => flags.iter().filter(|_| random.bool()).cloned().collect(),
            _ => (0..random.usize(..4)).map(|_| sample(&schema["items"], random)).collect(),
        },
        _ => schema["properties"]
            .as_object()
            .unwrap()
            .iter()
            .map(|(name, field)| (name, sample(field, random)))
            .collect(),
    }
}

#[test]
fn whatever_fits_a_schema_comes_back_unchanged_and_fits_the_output_schema() {
    let (_project, mut client, tools) = start();
    let mut random = fastrand::Rng::with_seed(1);
    // A function whose own result is a `result` is unwrapped, and has a test of its own.
    let is_echo = |tool: &&Value| {
        tool["inputSchema"]["properties"].get("value").is_some_and(|value| value["oneOf"][0]["required"][0] != "ok")
    };
    let echoes: Vec<_> = tools.iter().filter(is_echo).collect();
    assert!(echoes.len() >= 24, "{}", echoes.len());
    for tool in echoes {
        let output = tool.get("outputSchema").map(|schema| Schema::compile(schema).unwrap());
        for _ in 0..20 {
            let arguments = sample(&tool["inputSchema"], &mut random);
            let result = client.call(tool["name"].as_str().unwrap(), arguments.clone());
            let Some(output) = &output else {
                assert_eq!(
                    (text(&result), result.get("structuredContent")),
                    (arguments["value"].as_str().unwrap(), None)
                );
                continue;
            };
            assert_eq!(result["structuredContent"]["result"], arguments["value"], "{}", tool["name"]);
            assert_eq!(text(&result).parse::<Value>().unwrap(), arguments["value"]);
            assert_eq!(output.check(&result["structuredContent"]), Ok(()));
        }
    }
}

#[test]
fn edges_of_each_type() {
    let (_project, mut client, _) = start();
    for (name, given, expected) in [
        ("u64", json!(u64::MAX), json!(u64::MAX)),
        ("s64", json!(i64::MIN), json!(i64::MIN)),
        ("u8", json!(5.0), json!(5)),
        ("f32", json!(0.1), json!(0.1)),
        ("f64", json!("NaN"), json!("NaN")),
        ("f32", json!("-inf"), json!("-inf")),
        ("record", json!({"full-name": "A"}), json!({"full-name": "A", "age": null})),
        ("flags", json!({"read": true, "write": false}), json!(["read"])),
        ("result", json!({"ok": 7}), json!(7)),
    ] {
        let result = client.call(&format!("values_echo_{name}"), json!({ "value": given }));
        assert_eq!(result["structuredContent"]["result"], expected, "{name}: {result}");
    }
    assert_eq!(text(&client.call("values_echo_option", json!({}))), "null");
    for (tool, arguments) in
        [("values_nothing", json!({})), ("values_echo_bare_result", json!({"value": {"ok": null}}))]
    {
        let result = client.call(tool, arguments);
        assert_eq!((code(&result), &result["content"]), ("ok", &json!([])));
    }
    let failed = client.call("values_echo_result", json!({"value": {"err": "no luck"}}));
    assert_eq!((code(&failed), text(&failed)), ("tool_error", "tool_error: no luck"));
}

#[test]
fn a_value_that_does_not_fit_is_refused_rather_than_bent() {
    let (_project, mut client, _) = start();
    for (name, given, said) in [
        ("u8", json!(256), "from 0 to 255"),
        ("u32", json!("5"), "`value` must be an integer"),
        ("u32", json!(1.5), "integer"),
        ("u64", json!(1e19), "integer"),
        ("f32", json!(1e300), "range of f32"),
        ("char", json!("ab"), "one character"),
        ("tuple", json!(["a", 1]), "3 items"),
        ("enum", json!("blue"), "red, green, dark-blue"),
        ("variant", json!({"tag": "circle"}), "`value.val` is required"),
        ("variant", json!({"tag": "point", "val": 1}), "`value.val` is not a known field"),
        ("record", json!({"full_name": "A"}), "did you mean `full-name`?"),
        ("result", json!({"ok": 1, "err": "a"}), "either"),
    ] {
        let result = client.call(&format!("values_echo_{name}"), json!({ "value": given }));
        assert_eq!(code(&result), "invalid_arguments", "{name}");
        assert_has(text(&result), said);
    }
}

#[test]
fn names_fit_every_client_and_doc_comments_are_descriptions() {
    let (_project, _client, tools) = start();
    assert_eq!(find(&tools, "values_echo_bool")["description"], "Return the bool unchanged.");
    assert_eq!(find(&tools, "values_echo_person")["description"], "Return the person unchanged.");
    for tool in &tools {
        let name = tool["name"].as_str().unwrap();
        assert!(name.len() <= 64 && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'), "{name}");
        assert!(!name.contains("counter") && tool["inputSchema"]["type"] == "object", "{name}");
    }
}

#[test]
fn a_shortened_name_is_still_denied_by_its_full_one() {
    let project = Project::new(&section("values", "[policy]\nallow = ['values_a_*']\ndeny = ['*_models_allow']"));
    assert_eq!(project.run(&["tools"]).ok()["tools"], json!([]));
}

#[test]
fn maps_and_fixed_length_lists_map_both_ways() {
    let component = r#"(component
      (core module $m
        (memory (export "memory") 1)
        (global $next (mut i32) (i32.const 64))
        (func (export "realloc") (param i32 i32 i32 i32) (result i32)
          global.get $next (global.set $next (i32.add (global.get $next) (i32.const 256))))
        (func (export "pair") (param i32 i32) (result i32)
          (i32.store (i32.const 0) (local.get 0)) (i32.store (i32.const 4) (local.get 1)) i32.const 0))
      (core instance $i (instantiate $m))
      (alias core export $i "memory" (core memory $memory))
      (func (export "map") (param "value" (map string u32)) (result (map string u32))
        (canon lift (core func $i "pair") (memory $memory) (realloc (core func $i "realloc"))))
      (func (export "two") (param "value" (list u32 2)) (result (list u32 2)) (canon lift (core func $i "pair") (memory $memory))))"#;
    let project = Project::probe("");
    project.put("probe.wasm", wat::parse_str(component).unwrap());
    for (tool, value) in [("probe_map", json!([{"key": "a", "value": 1}])), ("probe_two", json!([3, 4]))] {
        assert_eq!(project.call(tool, json!({ "value": value }), &[]).ok()["structured"]["result"], value);
    }
    project.call("probe_two", json!({"value": [3]}), &[]).fails("invalid_arguments");
}
