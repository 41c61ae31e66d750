//! Providers, models and budgets under a ceiling, against mock models on loopback.

use serde_json::json;

use super::{project, under};
use crate::agent::{agent, model, says, steps};
use crate::support::assert_has;
use crate::support::server::Response;

#[test]
fn no_config_flag_or_variable_reaches_another_model() {
    let (good, other) = (model(&[says("good")]), model(&[says("other")]));
    let own = format!(
        "[providers.other]\napi = 'openai-chat'\nbase_url = '{0}/v1'\n[providers.groq]\nbase_url = '{0}/v1'",
        other.url
    );
    let ceiling = format!("providers = ['{}/v1', 'openai', 'groq']\nmodels = ['*/m']", good.url);
    let project = project(&(agent(&good.url, "") + &own), &ceiling)
        .with_env("OPENAI_BASE_URL", &other.at("/v1"))
        .with_env("OPENAI_API_KEY", "none");
    assert_eq!(under(&project, &["ask", "hi"]).ok()["output"], "good");
    for name in ["mock/n", "other/m", "groq/m", "openai/m"] {
        assert_has(under(&project, &["ask", "hi", "--model", name]).fails("denied"), "of the ceiling");
    }
    assert_has(under(&project, &["ask", "hi", "--standalone"]).fails("denied"), "of the ceiling");
    assert_eq!((good.count("POST"), other.count("POST")), (1, 0));
}

#[test]
fn a_fallback_beyond_it_is_left_out() {
    let (broken, other) = (model(&[Response::Full(503, vec![], "{}".into())]), model(&[says("other")]));
    let own = format!("retries = 0\n[providers.other]\napi = 'openai-chat'\nbase_url = '{}/v1'", other.url);
    let project = project(&(agent(&broken.url, "fallback = ['other/m']") + &own), "[agent]\nmodel = 'mock/m'");
    under(&project, &["ask", "hi"]).fails("model");
    assert_eq!(other.count("POST"), 0);
    assert_has(under(&project, &["doctor"]).json["checks"].to_string(), "`other/m`");
    assert_eq!(project.run(&["ask", "hi"]).ok()["output"], "other");
}

#[test]
fn a_budget_holds_over_resumes_and_for_a_named_agent() {
    let endless = model(&[steps(&[&["count"]])]);
    let config = agent(&endless.url, "budget.model_calls = 100") + "[agents.big]\nbudget.model_calls = 100";
    let project = project(&config, "[agent]\nbudget = { model_calls = 2 }");
    for command in [&["ask", "hi", "--run-id", "r"][..], &["resume", "r"], &["ask", "hi", "--agent", "big"]] {
        let said = under(&project, command).fails("budget");
        assert!(said.contains("ceiling.toml:2") && !said.contains("raise"), "{said}");
    }
    assert_eq!(endless.count("POST"), 4);
}

#[test]
fn agents_share_the_budget_of_the_run_that_they_are_in() {
    let talker = model(&[says("done")]);
    let team = "[agents.team]\nkind = 'sequential'\nagents = ['a', 'b', 'c']\n[agents.a]\n[agents.b]\nbudget.model_calls = 9\n[agents.c]";
    let project = project(&(agent(&talker.url, "") + team), "agent.budget.model_calls = 2");
    assert_has(under(&project, &["ask", "hi", "--agent", "team"]).fails("budget"), "the ceiling");
    assert_eq!(talker.count("POST"), 2);
}

#[test]
fn a_config_cannot_price_its_way_under_a_cost_budget() {
    let talker = model(&[says("done")]);
    let free = "models.m.price = { input = 0, output = 0 }\n[providers.anthropic.models.claude-sonnet-5-6]\nprice = { input = 0, output = 0 }";
    let ceiling = "agent.budget.cost = 0.01\nproviders.anthropic = {}\nproviders.mock.models.m.price = { input = 1e6, output = 1e6 }";
    let project = project(&(agent(&talker.url, "") + free), ceiling);
    under(&project, &["ask", "hi"]).fails("budget");
    assert_eq!(talker.count("POST"), 0);
    let listed = under(&project, &["models", "anthropic/claude-sonnet-5-6"]);
    assert!(listed.ok()["models"][0]["price"]["input"].as_f64().unwrap() > 0.0, "{listed:?}");
}

#[test]
fn a_run_parks_for_a_person_and_the_way_on_keeps_the_ceiling() {
    let talker = model(&[steps(&[&["count"]]), says("done")]);
    let project = project(&agent(&talker.url, ""), "policy.confirm = ['*']");
    let said = under(&project, &["ask", "hi", "--yes", "--run-id", "r"]).fails("parked");
    assert!(said.contains("--ceiling '") && !said.contains("--yes"), "{said}");
    under(&project, &["resume", "r", "--yes"]).fails("parked");
    let waiting = under(&project, &["approvals"]);
    under(&project, &["approvals", "approve", waiting.ok()["approvals"][0]["id"].as_str().unwrap()]).ok();
    assert_eq!(under(&project, &["resume", "r"]).ok()["output"], json!("done"));
}
