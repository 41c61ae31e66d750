//! Python: the template, the example, and what saving the interpreter at build time could get wrong.

use std::fs;
use std::process::Command;

use serde_json::json;

use super::{anonymous_component, built, from_nothing_to_a_call, refusal, with_toolchains, without_toolchains};
use crate::support::{Reply, assert_has};

#[test]
fn the_template_works_and_mistakes_in_it_are_explained() {
    let project = from_nothing_to_a_call("python");
    let mut native = with_toolchains(project.around(Command::new("python3")));
    let native = Reply::from(native.args(["-m", "unittest"]).current_dir(project.root.join("demo")));
    assert!(native.status == 0 && native.stderr.contains("Ran 1 test"), "{native:#?}");

    let component = anonymous_component(&project);

    let refusal = |path, from, to| refusal(&project, path, from, to);
    assert_has(
        refusal("demo/src/main.py", "name: str", "name: complex"),
        "`name`: the type `complex` has no JSON form",
    );
    assert_has(
        refusal("demo/src/main.py", "component()", "__import__('os').getenv('A')"),
        "main.py:4 reads the variable `A`",
    );
    assert_has(
        refusal("demo/pyproject.toml", "dependencies = []", "dependencies = ['ujson']"),
        "`ujson` needs native code",
    );
    assert!(
        fs::read(project.root.join("demo/demo.wasm")).unwrap() == component,
        "a failed build replaced the component"
    );
}

#[test]
fn a_missing_python_is_named_with_its_fix() {
    assert_has(without_toolchains("python"), "apt install python3");
}

#[test]
fn a_call_is_not_held_back_by_the_snapshot() {
    let project = built("tests/guests/corners-python", "corners", "env = { REGION = 'eu' }");
    let call = |tool: &str, arguments| {
        let reply = project.call(&format!("corners_{tool}"), arguments, &[]);
        assert_eq!(reply.json["denied"], json!([]), "{reply:#?}");
        reply
    };
    let operation = |operator, left, right| json!({"operator": operator, "operands": [left, right]});
    let mirrored =
        call("mirror", json!({"operation": operation("+", json!(0.5), operation("*", json!(1.5), json!(2.5)))}));
    assert_eq!(mirrored.ok()["structured"], operation("+", operation("*", json!(2.5), json!(1.5)), json!(0.5)));

    let [first, second] = [(); 2].map(|()| call("roll", json!({})).ok()["structured"].clone());
    assert!(first["fair"] != second["fair"] && first["loaded"] == second["loaded"], "{first} {second}");

    let late = json!(["eu", "from a data file", "&lt;", "ada@example.com", "93fa967b", "2030-07-01T00:00:00+02:00"]);
    assert_eq!(call("late", json!({})).text(), late.to_string());
    for (module, fix) in [("absent", "`dependencies` in pyproject.toml"), ("ssl", "toolcell_sdk.http")] {
        assert_has(call("load", json!({ "module": module })).fails("tool_error"), fix);
    }

    let trace = call("crash", json!({})).fails("tool_error");
    assert!(
        trace.starts_with("json.decoder.JSONDecodeError: Expecting") && trace.matches("File ").count() == 2,
        "{trace}"
    );
    ["File \"src/main.py\"", "in crash", "return json.loads(text)"].iter().for_each(|part| assert_has(&trace, part));
}

#[test]
fn the_interpreter_works_on_a_granted_folder() {
    let project = built("examples/python-interpreter", "python", "write = ['work']");
    project.put("work/sales.csv", "region,amount\nnorth,120\nsouth,80\n");
    let run = |code: &str| {
        let reply = project.call("python_run", json!({ "code": code }), &[]);
        assert_eq!(reply.json["denied"], json!([]), "{reply:#?}");
        reply
    };
    let total = "import csv\nrows = list(csv.DictReader(open('work/sales.csv')))\nprint(len(rows))\n\
                 out = open('work/total', 'w')\nout.write('kept')\nsum(int(row['amount']) for row in rows)";
    assert_eq!((run(total).text(), project.get("work/total").unwrap().as_str()), ("2\n200", "kept"));

    let files = "import os, pathlib, shutil, tempfile\nos.makedirs('work/a/b')\nshutil.copy2('work/total', 'work/a/b')\n\
                 shutil.copytree('work/a', 'work/c')\nshutil.rmtree('work/a')\nos.chdir('work')\nshutil.move('c', 'd')\n\
                 tempfile.TemporaryDirectory().cleanup()\n[str(path) for path in pathlib.Path().glob('*/*/*')]";
    assert_eq!((run(files).text(), project.get("work/d/b/total").unwrap().as_str()), ("['d/b/total']", "kept"));

    let trace = run("print('so far')\nopen('work/lost', 'w').close()\n1 / 0").fails("tool_error");
    assert!(trace.starts_with("so far\nTraceback") && !trace.contains("main.py"), "{trace}");
    assert_has(trace, "File \"<code>\", line 3, in <module>\n    1 / 0");
    assert_eq!(project.get("work/lost"), None);
    assert_has(run("x = (").fails("tool_error"), "SyntaxError: '(' was never closed");
    assert_has(run("print('x' * 100_000)").text(), "characters left out");
}
