//! Names, variables, config and the catalogue. Nothing here is sent.

use toolcell_core::config::provider::Predefined;

use super::*;

#[test]
fn names_find_their_provider_and_api() {
    let found = |name, env: &[(&str, &str)]| providers("", env).info(name).map(|info| (info.name, info.api));
    assert_eq!(found("claude-opus-5-6", &[]), Ok(("anthropic/claude-opus-5-6".into(), Api::Anthropic)));
    assert_eq!(found("o3", &[]), Ok(("openai/o3".into(), Api::OpenaiResponses)));
    assert_eq!(found("groq/openai/gpt-oss-20b", &[]), Ok(("groq/openai/gpt-oss-20b".into(), Api::OpenaiChat)));
    let gateway = [("OPENAI_BASE_URL", "http://gateway.invalid/v1")];
    assert_eq!(found("gpt-4o", &gateway).unwrap().1, Api::OpenaiChat);
    assert_eq!(found("gpt-6-luna", &gateway).unwrap().1, Api::OpenaiResponses);
    assert_eq!(found("antropic/x", &[]).unwrap_err().hint.unwrap(), "did you mean `anthropic`?");
    for unclear in ["qwen3", "openai/", ""] {
        assert!(found(unclear, &[]).unwrap_err().message.contains("provider/model"));
    }
}

#[test]
fn base_url_variables_are_read_as_their_own_clients_read_them() {
    for (provider, variable, value, expected) in [
        ("anthropic", "ANTHROPIC_BASE_URL", "https://h.invalid/a/", "https://h.invalid/a/v1"),
        ("anthropic", "ANTHROPIC_BASE_URL", "https://h.invalid/v1", "https://h.invalid/v1"),
        ("openai", "OPENAI_BASE_URL", "https://h.invalid/x?key=1", "https://h.invalid/x"),
        ("databricks", "DATABRICKS_HOST", "h.invalid", "https://h.invalid/serving-endpoints"),
        ("ollama", "OLLAMA_HOST", "0.0.0.0", "http://127.0.0.1:11434/v1"),
        ("ollama", "OLLAMA_HOST", "h.invalid:1", "http://h.invalid:1/v1"),
    ] {
        assert_eq!(providers("", &[(variable, value)]).status(provider).unwrap().base_url.unwrap(), expected);
    }
}

#[test]
fn a_missing_or_broken_key_names_its_variable() {
    let problem = |name, env: &[(&str, &str)]| providers("", env).client(Some(name), &[]).unwrap_err().to_string();
    assert!(problem("claude-x", &[("OPENAI_API_KEY", "k")]).contains("set ANTHROPIC_API_KEY"));
    let titled = providers("providers.openrouter.headers.x-title = 'demo'", &[]);
    assert!(titled.status("openrouter").unwrap().problem.unwrap().message.contains("OPENROUTER_API_KEY"));
    assert!(problem("databricks/x", &[]).contains("DATABRICKS_HOST"));
    let broken = problem("gpt-6-luna", &[("OPENAI_API_KEY", "private\nkey")]);
    assert!(broken.contains("OPENAI_API_KEY") && !broken.contains("private"));
    let keyed = providers("", &[("GROQ_API_KEY", "private")]);
    let usable = keyed.statuses().into_iter().filter(|status| status.problem.is_none());
    assert!(usable.map(|status| (status.name, status.key_set)).eq([("groq".into(), true), ("ollama".into(), false)]));
    assert!(!format!("{keyed:?} {:?}", keyed.statuses()).contains("private"));
    assert_eq!(keyed.client(None, &["claude-x".into()]).unwrap().info().provider(), "groq");
}

#[test]
fn each_usual_key_gives_a_model_with_a_price_and_a_window() {
    assert!(providers("", &[]).default_model().unwrap_err().hint.unwrap().contains("ANTHROPIC_API_KEY"));
    for predefined in Predefined::ALL.iter().filter(|predefined| predefined.default_model.is_some()) {
        let providers = providers("", &[(predefined.keys[0], "k")]);
        let info = providers.info(&providers.default_model().unwrap()).unwrap();
        assert!(info.provider() == predefined.name && info.price.is_some() && info.window.is_some(), "{info:?}");
    }
}

#[test]
fn prices_have_tiers_and_are_never_guessed() {
    let config = provider_section("gateway", Api::OpenaiChat, "http://h.invalid")
        + "[providers.openai.models.'gpt-4o']\nwindow = 7\nprice = { input = 1, output = 1 }";
    let providers = providers(&config, &[]);
    let cost = |name, input_tokens, cache_read_tokens| {
        let usage = Usage { input_tokens, cache_read_tokens, output_tokens: 1000, ..Usage::default() };
        providers.info(name).unwrap().cost(&usage).map(|dollars| (dollars * 1e6).round())
    };
    assert_eq!(cost("claude-haiku-5-5", 100_000, 50_000), Some(6000.0));
    assert_eq!(cost("claude-haiku-5-5-20270101", 200_000, 0), Some(102_500.0));
    assert_eq!(cost("gpt-4o", 1000, 500), Some(2000.0));
    assert_eq!(cost("ollama/qwen3", 1000, 0), Some(0.0));
    for unknown in ["claude-haiku-5-5-ultra", "gateway/claude-haiku-5-5", "ollama/big:cloud"] {
        assert_eq!(cost(unknown, 1000, 0), None);
    }
    assert_eq!(providers.info("gateway/claude-haiku-5-5").unwrap().window, Some(1_000_000));
    let listed: Vec<_> = providers.catalogue().into_iter().filter(|info| info.name == "openai/gpt-4o").collect();
    assert!(listed.len() == 1 && listed[0].window == Some(7));
}

#[test]
fn bad_settings_fail_the_load_without_repeating_a_secret() {
    for (text, words) in [
        ("\n[providers.x]\napi = 'anthropic'", "t:2: [providers.x]: `base_url` is missing"),
        ("[providers.x]\nbase_url = 'http://h'", "`api` is missing"),
        ("[providers.opnai]\nretries = 1", "did you mean `openai`?"),
        ("[providers.x]\napi = 'openai'", "did you mean `openai-chat`?"),
        ("[providers.x]\nbase_url = 'localhost:8080'", "starts with `https://`"),
        ("[providers.x]\nbase_url = 'http://u:private@h'", "user or password"),
        ("[providers.openai]\nkey_env = 'sk-private'", "not the key itself"),
        ("[providers.openai]\nheaders = { a = { file = 'private' } }", "{ env ="),
        ("[providers.openai]\nmodels.m.price = { input = -1, output = nan }", "zero or more"),
        ("[providers.openai]\nretries = 11", "above 10"),
    ] {
        let error = Config::parse(text, "t").unwrap_err().to_string();
        assert!(error.contains(words) && !error.contains("private"), "{error}");
    }
}

#[test]
fn reach_lists_every_address_key_and_header() {
    let text = "[providers.openai]\nbase_url = 'http://h/v1'\nheaders = { a = 'private', b = { env = 'B' } }";
    let config = Config::parse(text, "t").unwrap();
    assert_eq!(
        config.providers["openai"].reach(),
        [
            "send prompts to http://h/v1",
            "send the key in `OPENAI_API_KEY` to http://h/v1",
            "send a fixed `a` header to http://h/v1",
            "send `B` as the `b` header to http://h/v1",
        ]
    );
    assert!(!format!("{:?}", config.providers).contains("private"));
}
