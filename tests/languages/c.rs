//! C: the template, the hexdump example, and the example on the WIT world.

use serde_json::json;

use super::{built, from_nothing_to_a_call, run_in, without_toolchains};
use crate::support::assert_has;

#[test]
fn the_template_builds_tests_and_runs() {
    let project = from_nothing_to_a_call("c");
    let mut native = std::process::Command::new("sh");
    native.args(["-c", "cc greet.c greet_test.c -o .build/test && .build/test"]).current_dir(project.root.join("demo"));
    assert!(native.status().unwrap().success());
    assert_has(without_toolchains("c"), "apt install");

    // The heap grows well past its start before the first write, which must still work.
    let crash = "#include <assert.h>\n#include <stdlib.h>\n#include <string.h>\n#include \"greet.h\"
        char *volatile kept;
        int greet(FILE *out, const char *name) {
          for (int i = 0; i < 100; i++) kept = memset(malloc(50000), 255, 50000);
          assert(name[0] == 'x');
          return 0;
        }";
    project.put("demo/greet.c", crash);
    run_in(&project, "demo", &["build"]).ok();
    let reply = run_in(&project, "demo", &["call", "demo_greet", r#"{"name": "Ada"}"#]);
    assert_has(reply.fails("trap"), "Assertion failed");
    assert_eq!(reply.json["error"]["trace"][0], "greet");
}

#[test]
fn the_command_reads_a_granted_file_by_a_relative_path() {
    let project = built("examples/hexdump", "hexdump", "read = ['data']");
    project.put("data/a", "ab\r\ncd");
    let show = |path| project.call("hexdump_show", json!({"path": path, "offset": 1, "length": 3}), &[]);
    assert_eq!(show("data/a").text().split_whitespace().collect::<Vec<_>>(), ["00000001", "62", "0d", "0a", "|b..|"]);
    assert_has(show("probe.wasm").fails("tool_error"), "Permission denied");
}

#[test]
fn the_tool_on_the_wit_world_describes_itself() {
    let project = built("examples/uuid", "uuid", "");
    assert_eq!(project.run(&["inspect", "uuid.wasm"]).ok()["kind"], "sdk");
    let reply = project.call("uuid_new", json!({"count": 2}), &[]);
    assert_eq!((reply.text().len(), &reply.text()[14..15]), (36, "4"));
    assert!(reply.json["content"][1]["text"].as_str().is_some_and(|second| second != reply.text()));
}
