use super::section::{embed, embedded};
use super::*;
use crate::Code;

/// A tool with these lines, whose arguments may be anything.
fn tool(lines: &str, arguments: &[&str]) -> Result<CommandManifest> {
    let kind = |name: &str| if name == "flag" { "type = 'boolean'" } else { "" };
    let properties: Vec<_> = arguments.iter().map(|name| format!("{name} = {{ {} }}", kind(name))).collect();
    let schema = format!("{{ type = 'object', properties = {{ {} }} }}", properties.join(", "));
    CommandManifest::parse(&format!("\n[[tools]]\nname = 't'\ninput_schema = {schema}\n{lines}"), "t.toml")
}

fn launch(command: &CommandManifest, arguments: Value) -> Result<Launch> {
    command.recipes[0].launch(&command.manifest.tools[0], &arguments, &arguments.to_string())
}

#[test]
fn arguments_become_words() {
    let args =
        "args = ['{{x}}', { if = 'flag', then = '-i' }, ['-n', '{n}'], ['-e', '{each}'], '--', 'at={n}', '{rest}']";
    let command = tool(args, &["flag", "n", "each", "rest"]).unwrap();
    let words = |arguments| launch(&command, arguments).unwrap().argv.join("|");
    assert_eq!(words(json!({"flag": false, "n": null, "each": []})), "t|{x}|--");
    assert_eq!(
        words(json!({"flag": true, "n": 5.0, "each": ["a b", "{n}"], "rest": ["-r", "", {"k": 1}]})),
        r#"t|{x}|-i|-n|5|-e|a b|-e|{n}|--|at=5|-r||{"k":1}"#
    );
}

#[test]
fn stdin_is_json_only_when_no_argument_is_mapped() {
    let stdin = |lines| launch(&tool(lines, &["a"]).unwrap(), json!({"a": "x"})).unwrap().stdin;
    assert_eq!(stdin("args = ['sub']"), "{\"a\":\"x\"}\n");
    assert_eq!(stdin("args = ['{a}']"), "");
    assert_eq!(stdin("stdin = '<{a}>'"), "<x>");
}

#[test]
fn no_value_can_start_an_option() {
    let command = tool("args = ['{a}{b}', ['{b}', '{c}'], '{a}-x']", &["a", "b", "c"]).unwrap();
    let values = [json!(""), json!("-"), json!("--"), json!("-r"), json!(-1), json!("x"), json!(["x", "-y"])];
    let mut launched = 0;
    for n in 0..values.len().pow(3) {
        let [a, b, c] = [0, 1, 2].map(|place| &values[n / values.len().pow(place) % values.len()]);
        match launch(&command, json!({"a": a, "b": b, "c": c})) {
            Ok(Launch { argv, .. }) => {
                launched += 1;
                assert!(argv.iter().all(|word| !word.starts_with('-')), "{argv:?}");
            }
            Err(error) => assert_eq!(error.code, Code::InvalidArguments),
        }
    }
    assert!(launched > 0);
}

#[test]
fn a_command_line_is_bounded() {
    let command = tool("args = ['{a}']", &["a"]).unwrap();
    for value in [json!("x".repeat(40_000)), json!(vec![""; 3000]), json!(vec!["x".repeat(30_000); 40])] {
        assert_eq!(launch(&command, json!({ "a": value })).unwrap_err().code, Code::Limit);
    }
    assert_eq!(launch(&command, json!({"a": "x\0-r"})).unwrap_err().code, Code::InvalidArguments);
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (lines, said) in [
        ("efect = 'read'", "t.toml:5: unknown key `efect`"),
        ("[capabilities]\nsockets = true", "t.toml:6: unknown key `sockets`"),
        ("args = ['{b}']", "t.toml:2: `t`: `b` is not among"),
        ("stdin = ''", "`a` is in neither"),
        ("args = ['{a']", "t.toml:5: `{a` has a stray brace"),
        ("args = [5]", "t.toml:5: an entry of `args`"),
        ("args = [{ if = 'a', else = '-x' }]", "t.toml:5: an entry of `args`"),
        ("args = [{ if = 'a', then = '-x' }]", "`if` needs"),
        ("output_schema = { type = 'array' }", "t.toml:5: a schema needs"),
        ("output_schema = '{'", "t.toml:5: the schema is not JSON"),
        ("mime_type = 'png'", "not a MIME type"),
        ("[[tools]]\nname = 'T'", "two tools"),
    ] {
        let message = tool(lines, &["a"]).unwrap_err().message;
        assert!(message.contains(said), "{lines}: {message}");
    }
    assert!(CommandManifest::parse(&format!("\u{feff}{}", MINIMAL.replace('\n', "\r\n")), "t").is_ok());
}

#[test]
fn embedding_replaces_the_manifest_and_damage_never_panics() {
    let empty = b"\0asm\x01\0\0\0";
    let wasm = embed(&embed(empty, "old").unwrap(), "new").unwrap();
    assert_eq!((embedded(empty), embedded(&wasm)), (Ok(None), Ok(Some("new"))));
    assert_eq!(wasm, embed(empty, "new").unwrap());
    for length in (0..wasm.len()).filter(|length| *length != empty.len()) {
        assert!(embedded(&wasm[..length]).is_err() && embed(&wasm[..length], "").is_err(), "{length}");
    }
}

#[test]
fn a_checkout_with_crlf_gives_a_command_the_same_input() {
    let command = tool("args = ['''1\r\n2''']\r\nstdin = \"\"\"\r\n{a}\r\n\\r\"\"\"", &["a"]).unwrap();
    let Launch { argv, stdin } = launch(&command, json!({"a": "x"})).unwrap();
    assert_eq!((&*argv[1], &*stdin), ("1\n2", "x\n\r"));
}
