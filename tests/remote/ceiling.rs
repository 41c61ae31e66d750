//! A remote server under a ceiling, and with a caller's token.

use std::sync::Arc;

use serde_json::json;
use toolcell::{Call, Code, Toolbox};
use toolcell_core::Identity;

use super::{Mock, with_gate};
use crate::support::assert_has;

#[test]
fn a_ceiling_keeps_calls_from_a_server_and_its_mark_as_a_read_answers_nothing() {
    let mock = Mock::saying_done();
    let project = mock.pinned("read_tools = ['far_look']");
    let look = |ceiling: &str| {
        project.put("ceiling.toml", ceiling);
        project.call("far_look", json!({}), &["--ceiling", "ceiling.toml", "--yes"])
    };
    let before = mock.server.seen().len();
    for ceiling in ["sources = ['builtin:*']", "signed = true", "http = []", "private_hosts = []", "effect = 'read'"] {
        assert_has(look(ceiling).fails("denied"), "ceiling.toml:1");
    }
    look("approve = []").fails("unconfirmed");
    assert_eq!(mock.server.seen().len(), before);
    look(&format!("sources = ['{}']", mock.server.url)).ok();
}

#[test]
fn each_caller_reaches_the_server_with_their_own_token() {
    let mock = Mock::saying_done();
    let project = mock.pinned("");
    let secret = format!("secrets = [{{ from = 'caller:token', to = '{}/**', header = 'Key' }}]", mock.server.url);
    project.put("toolcell.toml", project.get("toolcell.toml").unwrap() + &secret);
    with_gate(&project, async |gate| {
        for token in [Some("token-of-ann"), Some("token-of-bob"), None] {
            let identity = Some(Arc::new(Identity { token: token.map(Into::into), ..Identity::default() }));
            let outcome = gate.call(Call { identity, yes: true, ..Call::new("far_send", json!({})) }).await;
            assert_eq!(outcome.result.err().map(|error| error.code), token.is_none().then_some(Code::Denied));
        }
    });
    assert_eq!(
        mock.calls().iter().map(|call| &*call.headers["key"]).collect::<Vec<_>>(),
        ["token-of-ann", "token-of-bob"]
    );
}
