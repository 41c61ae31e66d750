use super::*;

const FULL: &str = r#"
[policy]
deny = ["fs_delete"]

[tools.fs]
source = "builtin:fs"
read = ["."]
write = ["out"]
hide = ["**/*.pem"]
approve = ["write out/**"]

[tools.github]
source = "github.wasm"
http = ["GET https://api.github.com/repos/acme/**", "POST https://api.github.com/repos/acme/*/issues"]
secrets = [{ from = "env:TOKEN", to = "https://api.github.com/**", header = "Authorization", prefix = "Bearer " }]
env = { REGION = "eu" }
timeout = "10s"
memory = "64MiB"
rate_limit = "10/min"
"#;

fn error_of(section: &str) -> Error {
    Config::parse(&format!("\n[tools.a]\nsource = 'a.wasm'\n{section}"), "t.toml").unwrap_err()
}

#[test]
fn a_file_loads_however_an_editor_saved_it() {
    for text in [FULL.into(), format!("\u{feff}{FULL}"), FULL.replace('\n', "\r\n"), FULL.replace('\n', " \n\n")] {
        let config = Config::parse(&text, "t.toml").unwrap();
        let github = &config.tools["github"];
        assert_eq!((github.timeout.0.as_secs(), github.memory, github.disk), (10, Size(64 << 20), Size(256 << 20)));
        assert_eq!(github.rate_limit.unwrap().to_string(), "10/1m");
    }
}

#[test]
fn a_misspelt_key_gets_its_line_and_the_right_spelling() {
    let error = error_of("\nmemroy = '1MiB'");
    assert_eq!(error.message, "t.toml:5: unknown key `memroy`");
    assert_eq!(error.hint.unwrap(), "did you mean `memory`?");
}

#[test]
fn what_cannot_be_enforced_fails_the_load() {
    for (section, line, cause) in [
        ("timeout = 30", 4, "such as \"30s\""),
        ("timeout = '0s'", 4, "above zero"),
        ("memory = '64'", 4, "not a size"),
        ("memory = '8GiB'", 4, "above 4 GiB"),
        ("effect = 'write'", 4, "only lower"),
        ("read = 'data'", 4, "expected a sequence"),
        ("read = ['data/**']", 4, "is a glob"),
        ("read = ['~/notes']", 4, "not expanded"),
        ("[tools.a.env]\nA = \"x\\u0000\"", 5, "NUL"),
        (&format!("hide = ['{}']", "?".repeat(2000)), 4, "longer than"),
        (&format!("read = ['{}']", "a/".repeat(3000)), 2, "longer than"),
        ("hide = ['!a']", 4, "can match no path"),
        ("approve = ['out/**']", 4, "not an effect"),
        ("http = ['https://a.example/**']", 4, "start with a method"),
        ("http = ['GTE https://a.example/**']", 4, "`GTE`"),
        ("http = ['GET https://a.example']", 4, "path is missing"),
        ("http = ['GET https://a.example/x?y=1']", 4, "query"),
        ("http = ['*']", 4, "not a destination"),
        ("read = ['.']\nhttp = ['GET https://*.example.com/**']", 5, "wildcard host"),
        ("secrets = [{ from = 'env:A', to = 'https://a.example/**' }]", 4, "`header` or `query`"),
        ("secrets = [{ from = 'env:A', to = 'https://**/**', header = 'a' }]", 4, "anybody's host"),
        ("read = [\n'a',\n'b\\c',\n]", 6, "backslash"),
        ("[tools.b]\nsource = '~/b.wasm'", 5, "not expanded"),
        ("[tools]\nb = 'builtin:fs'", 5, "expected a table"),
        ("[tools.a_b]\nsource = 'b.wasm'", 4, "lowercase letters and digits"),
    ] {
        let error = error_of(section);
        assert!(error.message.starts_with(&format!("t.toml:{line}: ")) && error.message.contains(cause), "{error}");
        assert!(error.hint.is_some());
    }
}

#[test]
fn a_secret_pasted_by_mistake_is_not_repeated() {
    let error = error_of("secrets = [{ from = 'hunter2', to = 'https://a.example/**', header = 'a' }]");
    assert!(!error.to_string().contains("hunter2"), "{error}");
}

#[test]
fn a_slip_in_the_layout_gets_its_own_advice() {
    for (text, advice) in [
        ("[tools.a]\nsource = 'a.wasm'\ndeny = ['a_*']", "under `[policy]`"),
        ("[policy]\nread = ['.']", "under `[tools.NAME]`"),
        ("[[tools.a]]\nsource = 'a.wasm'", "single brackets"),
        ("[tools.a]\nsource = 'a.wasm'\nenv = { PORT = 80 }", "in quotes"),
        ("```toml\n[policy]\n```", "paste"),
    ] {
        let error = Config::parse(text, "toolcell.toml").unwrap_err();
        assert!(error.hint.as_ref().is_some_and(|hint| hint.contains(advice)), "{error}");
    }
}

/// Parsing the file again for each of these would take minutes.
#[test]
fn thousands_of_remote_sections_are_each_checked() {
    let sections: String = (0..10_000).map(|n| format!("[tools.a{n}]\nsource = 'mcp:https://a.example/'\n")).collect();
    let error = Config::parse(&(sections + "hide = []"), "t.toml").unwrap_err();
    assert!(error.message.starts_with("t.toml:20001: [tools.a9999]: `hide` cannot be enforced"), "{error}");
}

#[test]
fn a_checkout_with_crlf_gives_the_same_values() {
    let text = "[tools.a]\nsource = 'a.wasm'\nenv.A = '''\n1\n2'''\n";
    let [unix, windows] = [text, &text.replace('\n', "\r\n")].map(|text| Config::parse(text, "t.toml").unwrap());
    assert_eq!(windows.tools["a"].env, unix.tools["a"].env);
}
