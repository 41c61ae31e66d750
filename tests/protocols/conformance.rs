//! The official MCP conformance suite, with a real component as its tools.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;

use serde_json::json;

use super::{counterpart, mcp};
use crate::support::serve::{Served, TOKEN};
use crate::support::server::{Response, Server};
use crate::support::{Project, Reply, repository};

/// The suite sends no token, so this adds one and changes nothing else: the server still judges `Host` and `Origin`.
fn proxy(port: u16) -> u16 {
    fn forward(client: TcpStream, mut server: TcpStream) -> std::io::Result<()> {
        let mut client = BufReader::new(client);
        loop {
            let head: Vec<_> =
                (&mut client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            if head.is_empty() {
                return server.shutdown(Shutdown::Both);
            }
            let value = |name: &str| {
                head.iter().find_map(|line| Some(line.to_lowercase().strip_prefix(name)?.trim().to_owned()))
            };
            server.write_all(format!("{}\r\nauthorization: Bearer {TOKEN}\r\n\r\n", head.join("\r\n")).as_bytes())?;
            let length = value("content-length:").map_or(0, |length| length.parse().unwrap());
            std::io::copy(&mut (&mut client).take(length), &mut server)?;
        }
    }

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            let (from, to) = (client.try_clone().unwrap(), server.try_clone().unwrap());
            [&from, &to].iter().for_each(|stream| stream.set_nodelay(true).unwrap());
            std::thread::spawn(move || forward(from, to));
            std::thread::spawn(move || (std::io::copy(&mut server, &mut client), client.shutdown(Shutdown::Both)));
        }
    });
    own
}

fn passes(revision: &str, unscored: &[&str]) {
    let (project, sources) = (Project::new(""), repository().join("tests/counterparts/protocols"));
    let file = project.root.join("toolcell.toml");
    let helper = Server::start(move |request| {
        if request.path == "/edit" {
            std::fs::OpenOptions::new().append(true).open(&file).unwrap().write_all(b"# edited\n").unwrap();
        }
        Response::ok("done")
    });
    let read = |path: &str| std::fs::read(repository().join(path)).unwrap();
    project.put("test.wasm", read("tests/guests/prebuilt/conformance.wasm"));
    project.put("json.wasm", wat::parse_bytes(&read("tests/guests/wat/command.wat")).unwrap());
    project.put("json.toml", read("tests/counterparts/protocols/schema-tool.toml"));
    let sections = "[tools.json]\nsource = 'json.wasm'\n[tools.test]\nsource = 'test.wasm'";
    project.put("toolcell.toml", format!("{sections}\nenv.HELPER = '{}'\n{}", helper.url, helper.grant()));
    let served = Served::start(&project);
    // Some scenarios wait only half a second, which is too little to compile in.
    mcp(&served, "tools/call", json!({"name": "test_simple_text"})).at("/result/content/0/text");

    let url = format!("http://127.0.0.1:{}/mcp", proxy(served.port));
    let run = |arguments: &[&str]| {
        let mut suite = project.around(Command::new(counterpart("conformance/bin/mcp-conformance")));
        let reply = Reply::from(suite.args(["server", "--url", &url]).args(arguments));
        assert_eq!(reply.status, 0, "{}\n{}\n{}", reply.stdout, reply.stderr, served.log());
        println!("{}", reply.stdout);
    };
    run(&[
        "--requirements",
        revision,
        "--expected-failures",
        sources.join(format!("baseline-{revision}.yml")).to_str().unwrap(),
    ]);
    unscored.iter().for_each(|scenario| run(&["--scenario", scenario, "--spec-version", revision]));
}

#[test]
fn revision_2025_11_25() {
    passes("2025-11-25", &["server-session-lifecycle", "json-schema-2020-12"]);
}

#[test]
fn revision_2026_07_28() {
    passes("2026-07-28", &["json-schema-2020-12", "http-header-validation", "http-custom-header-server-validation"]);
}
