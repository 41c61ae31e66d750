//! Each file that users write means the same however it was saved, or is refused with the cause.

use serde_json::json;
use toolcell_registry::SigningKey;

use super::assert_none;
use super::stages::PROGRAM;
use crate::agent::{agent, says};
use crate::distribution::{Author, command};
use crate::support::server::{Response, Server};
use crate::support::{Project, Reply};

type Save = fn(&str) -> Vec<u8>;

/// Each way to save a text, and the words that its refusal must have if it cannot be read.
const WAYS: &[(&str, Save, Option<&str>)] = &[
    ("as it is", |text| text.into(), None),
    ("with a mark and CRLF", |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(), None),
    ("with CR", |text| text.replace('\n', "\r").into(), None),
    ("among blank lines", |text| format!("\n{text}\n \n").into(), None),
    ("in UTF-16LE", |text| wide(&format!("\u{feff}{}", text.replace('\n', "\r\n")), u16::to_le_bytes), None),
    ("in UTF-16BE", |text| wide(&format!("\u{feff}{text}"), u16::to_be_bytes), None),
    ("in UTF-16 with no mark", |text| wide(text, u16::to_le_bytes), Some("UTF-8")),
    ("in Windows-1252", |text| [text.trim_end().as_bytes(), b"\xe9\n"].concat(), Some("UTF-8")),
    ("with curly quotes", curly, Some("curly quotes")),
];

fn wide(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(order).collect()
}

fn curly(text: &str) -> Vec<u8> {
    let mut quotes = ['“', '”'].into_iter().cycle();
    text.chars().map(|c| if c == '"' { quotes.next().unwrap() } else { c }).collect::<String>().into()
}

#[test]
fn every_file_that_users_write_works_as_saved_or_names_the_cause() {
    let model = Server::start(|request| says(&json!({"sent": request.body}).to_string()));
    let guard = Server::start(|request| {
        Response::ok(if request.headers.get("key").is_some_and(|key| key == "open-sesame") { "let-in" } else { "no" })
    });
    let project = Project::probe(&format!(
        "{}secrets = [{{ from = 'file:secret.txt', to = '{}', header = 'Key' }}]
         [tools.one]\nsource = 'one.wasm'
         [connections.db]\nsqlite = 'shop.db'
         [tools.sql]\nsource = 'builtin:sql'\nsql_read = ['db']
         [agents.analyst]\ndata.connections = ['db']\n{}",
        guard.grant(),
        guard.at("/**"),
        agent(&model.url, "")
    ));
    project.put("shop.db", "");
    project.put("one.wasm", command("", ""));
    project.put("bare.wasm", wat::parse_str(PROGRAM).unwrap());
    project.put("signed.toml", "marketplaces.acme = { url = 'marketplace', key = 'acme.pub' }");
    project.put("env/toolcell.toml", "agent.model = 'openai/m'");
    let revocation = format!("# Ours\nrevoke sha256:{} Withdrawn.\n", "9".repeat(64));
    project.put("list.txt", &revocation);
    let private = Author::new().project.get("own.key").unwrap().replace("\r\n", "\n");
    let public = SigningKey::parse(&private, "").unwrap().public_pem();
    let (dotenv, steps) =
        (format!("# Ours\nOPENAI_BASE_URL=\"{}\"\n", model.url), json!([["http", "GET", guard.at("/"), ""]]));
    let call_guard = format!("call probe_run {}", json!({ "steps": steps }));

    // A file, its text, a command that reads it, and what that prints if it has understood.
    let files: &[(&str, &str, &str, &str)] = &[
        ("own.toml", "# Ours\n[tools.mine]\nsource = \"one.wasm\"\n", "--config own.toml tools", "mine_run"),
        (
            "top.toml",
            "# Ours\n[policy]\ndeny = [\"one_run\"]\n",
            "--ceiling top.toml why one_run",
            "\"decision\":\"deny\"",
        ),
        ("env/.env", &dotenv, "--config env/toolcell.toml ask hello", "completed"),
        ("secret.txt", "open-sesame\n", &call_guard, "let-in"),
        ("bare.toml", "# Ours\n[[tools]]\nname = \"greet\"\n", "inspect bare.wasm", "greet"),
        ("cases.toml", "source = \"one.wasm\"\n[[case]]\nname = \"Zoë\"\ntool = \"run\"\n", "test cases.toml", "Zoë"),
        ("evals.jsonl", "# Ours\n{\"input\": \"Zoë\", \"contains\": \"Zoë\"}\n", "eval evals.jsonl", "Zoë"),
        (
            "rules.toml",
            "[[case]]\nname = \"Zoë\"\ntool = \"one_run\"\nexpect = \"allow\"\n",
            "policy test rules.toml",
            "Zoë",
        ),
        ("tools.txt", &revocation, "index build tools.txt --out unsigned", "serial"),
        ("acme.key", &private, "index build list.txt --sign-key acme.key", "serial"),
        ("acme.pub", &public, "--config signed.toml index refresh", "\"ok\":true"),
        ("memories.jsonl", "{\"text\": \"a\"}\n{\"text\": \"b\"}\n", "memory import memories.jsonl", "\"imported\":2"),
        (
            "schema.json",
            "{\"type\": \"object\",\n\"description\": \"Zoë\"\n}\n",
            "ask hello --schema schema.json",
            "Zoë",
        ),
        ("db.schema.json", "{\"tables\": {\n\"Zoë\": [\"id(INT)\"]}}\n", "ask hello --agent analyst", "Zoë"),
        ("notes.txt", "Zoë\n", "ask hello --attach notes.txt", "Zoë"),
        ("arguments.json", "{\n\"a\": 1\n}\n", "call one_run @arguments.json", "\"ok\":true"),
        (
            "one.policy.yaml",
            "version: \"1.0\"\npermissions:\n  network:\n    allow:\n      - host: \"api.example.com\"\n",
            "import one.policy.yaml",
            "https://api.example.com:",
        ),
    ];
    let mut faults = vec![];
    for (file, text, line, sign) in files {
        let args: Vec<_> = line.split(' ').chain(["--json"]).collect();
        for (way, save, refusal) in WAYS.iter().filter(|(way, ..)| text.contains('"') || !way.contains("quotes")) {
            project.put(file, save(text));
            let reply =
                Reply::from(&mut if args[0] == "--config" { project.bare(&args) } else { project.command(&args) });
            let is_understood = reply.status == 0 && reply.json.to_string().contains(sign);
            let says_why = |cause| reply.stdout.contains(cause) || reply.stderr.contains(cause);
            if !refusal.map_or(is_understood, |cause| !is_understood && says_why(cause)) {
                faults.push(format!("{file} {way}: {}{}", reply.stdout, reply.stderr));
            }
        }
        project.put(file, text);
    }
    assert_none(&faults);
}
