//! The A2A server.

use serde_json::{Value, json};

use super::{Team, a2a, a2a_body, a2a_text, model, prompt};
use crate::support::serve::Client;
use crate::support::server::Server;
use crate::support::{assert_has, until};

fn start() -> (Team, Server, Server) {
    let api = Server::counting();
    let model = model(&api);
    (Team::with_agent(&model, &api, ""), model, api)
}

#[track_caller]
fn send(client: &Client, params: Value) -> Value {
    let response = a2a(client, "SendMessage", params);
    response.pointer("/result/task").unwrap_or_else(|| panic!("{response}")).clone()
}

fn reply(task: &Value, text: &str) -> Value {
    let mut params = a2a_text(text);
    params["message"]["taskId"] = task["id"].clone();
    params
}

fn state(task: &Value) -> &str {
    task["status"]["state"].as_str().unwrap().trim_start_matches("TASK_STATE_")
}

fn question(task: &Value) -> &str {
    task["status"]["message"]["parts"][1]["data"]["approvals"][0]["id"].as_str().unwrap()
}

#[test]
fn a_message_is_one_task_in_a_context_of_its_caller() {
    let (team, model, _) = start();
    let card = team.served.anonymous().get("/.well-known/agent-card.json");
    assert_eq!(card.at("/supportedInterfaces/0/url"), format!("{}/a2a", team.served.url));
    assert_eq!(team.served.anonymous().post("/a2a", json!({})).status, 401);

    let message = a2a_text("my secret");
    let task = send(&team.ann, message.clone());
    assert_eq!((state(&task), &task["artifacts"][0]["parts"][0]["text"]), ("COMPLETED", &json!("heard: my secret")));
    assert_eq!((&send(&team.ann, message)["id"], model.seen().len()), (&task["id"], 1));
    assert_eq!(a2a(&team.ann, "GetTask", json!({"id": task["id"]}))["result"], task);

    for (client, knows) in [(&team.bob, false), (&team.ann, true)] {
        let mut next = a2a_text("tell me");
        next["message"]["contextId"] = task["contextId"].clone();
        send(client, next);
        assert_eq!(prompt(&model).contains("my secret"), knows);
    }
    let page =
        |token: &Value| a2a(&team.ann, "ListTasks", json!({"pageSize": 1, "pageToken": token}))["result"].clone();
    let last = page(&page(&Value::Null)["nextPageToken"]);
    assert_eq!(
        [&last["tasks"][0]["id"], &last["nextPageToken"], &last["totalSize"]],
        [&task["id"], &json!(""), &json!(2)]
    );
    assert_eq!(a2a(&team.cy, "ListTasks", json!({"contextId": task["contextId"]}))["result"]["tasks"], json!([]));
}

#[test]
fn a_stream_is_the_task_then_its_answer_then_its_end() {
    let (team, _, _) = start();
    let stream = |text| -> Vec<Value> {
        let events = team.ann.stream("POST", "/a2a", &[], &a2a_body("SendStreamingMessage", a2a_text(text)));
        events.map(|event| event.data["result"].clone()).collect()
    };
    let events = stream("hi");
    let text: String =
        events.iter().filter_map(|it| it.pointer("/artifactUpdate/artifact/parts/0/text")?.as_str()).collect();
    assert_eq!(
        [state(&events[0]["task"]), &text, state(&events.last().unwrap()["statusUpdate"])],
        ["WORKING", "heard: hi", "COMPLETED"]
    );
    assert_eq!(state(&stream("fail").last().unwrap()["statusUpdate"]), "FAILED");
    assert_eq!(state(&stream("pay 1").last().unwrap()["statusUpdate"]), "INPUT_REQUIRED");
}

#[test]
fn a_parked_run_needs_input_and_a_yes_covers_only_what_was_shown() {
    let (team, _, api) = start();
    let first = send(&team.ann, a2a_text("pay 3"));
    assert_has(&first["status"]["message"]["parts"][0]["text"], "payment 0");
    assert_eq!(question(&send(&team.ann, reply(&first, "yes, but only half"))), question(&first));

    let second = send(&team.ann, reply(&first, "Yes"));
    assert_eq!((state(&second), api.count("POST")), ("INPUT_REQUIRED", 1));
    // Neither of these was meant for the second payment.
    assert_eq!(question(&send(&team.ann, reply(&first, "Yes"))), question(&second));
    assert_eq!(
        a2a(&team.ann, "SendMessage", reply(&first, &format!("yes {}", question(&first))))["error"]["code"],
        -32602
    );
    assert_eq!(api.count("POST"), 1);

    let mut as_data = reply(&first, "");
    as_data["message"]["parts"] = json!([{"data": {"approve": true, "id": question(&second)}}]);
    assert_eq!(state(&send(&team.ann, as_data)), "INPUT_REQUIRED");
    assert_eq!((state(&send(&team.ann, reply(&first, "no"))), api.count("POST")), ("COMPLETED", 2));
    assert_eq!(a2a(&team.ann, "SendMessage", reply(&first, "yes"))["error"]["code"], -32004);
}

#[test]
fn nobody_else_reads_answers_or_cancels_a_task() {
    let (team, _, api) = start();
    let task = send(&team.ann, a2a_text("pay 1"));
    let (id, yes) = (json!({"id": task["id"]}), format!("yes {}", question(&task)));
    for (method, params) in [
        ("GetTask", id.clone()),
        ("CancelTask", id.clone()),
        ("SubscribeToTask", id.clone()),
        ("SendMessage", reply(&task, &yes)),
        ("SendStreamingMessage", reply(&task, &yes)),
    ] {
        assert_eq!(a2a(&team.bob, method, params)["error"]["code"], -32001, "{method}");
    }
    assert!(a2a(&team.bob, "SendMessage", reply(&send(&team.bob, a2a_text("pay 1")), &yes))["error"].is_object());
    assert!(a2a(&team.cy, "SendMessage", reply(&send(&team.cy, a2a_text("pay 1")), "yes"))["error"].is_object());
    assert_eq!(state(&a2a(&team.ann, "CancelTask", id.clone())["result"]), "CANCELED");
    assert_eq!((&a2a(&team.ann, "CancelTask", id)["error"]["code"], api.count("POST")), (&json!(-32002), 0));
}

#[test]
fn a_task_outlives_its_request_and_can_be_followed_and_cancelled() {
    let (team, model, _) = start();
    let mut params = a2a_text("hang");
    params["configuration"] = json!({"returnImmediately": true});
    let id = json!({"id": send(&team.ann, params)["id"]});
    until(|| model.seen().len() == 1);
    let mut events = team.ann.stream("POST", "/a2a", &[], &a2a_body("SubscribeToTask", id.clone()));
    assert_eq!(state(&events.next().unwrap().data["result"]["task"]), "WORKING");
    assert_eq!(state(&a2a(&team.ann, "CancelTask", id)["result"]), "CANCELED");
    assert_eq!(state(&events.last().unwrap().data["result"]["statusUpdate"]), "CANCELED");
}

#[test]
fn a_request_that_is_wrong_gets_its_code() {
    let (team, model, api) = start();
    let with = |parts: Value| json!({"message": {"messageId": "m", "role": "ROLE_USER", "parts": parts}});
    for (method, params, code) in [
        ("SendMessage", json!({}), -32602),
        ("SendMessage", with(json!([])), -32602),
        ("SendMessage", with(json!([{"url": api.at("/")}])), -32005),
        ("SendMessage", with(json!([{"raw": "/w=="}])), -32005),
        ("GetTask", json!({"id": "none"}), -32001),
        ("CreateTaskPushNotificationConfig", json!({}), -32003),
        ("Nothing", json!({}), -32601),
    ] {
        assert_eq!(a2a(&team.ann, method, params)["error"]["code"], code, "{method}");
    }
    let code = |body: &str| team.ann.send("POST", "/a2a", &[], body).json["error"]["code"].clone();
    assert_eq!([code("{"), code("{}"), code(&a2a_body("message/send", json!({})))], [-32700, -32600, -32009]);
    assert_eq!((model.seen().len(), api.seen().len()), (0, 0));
}
