use super::*;
use crate::support::{Reply, assert_has};

#[test]
fn a_tree_that_cannot_run_fails_the_load_at_its_line() {
    let chain = |length: usize, width: usize| {
        let link = |n| format!("[agents.n{n}]\nkind = 'parallel'\nagents = {:?}\n", vec![format!("n{}", n + 1); width]);
        (0..length).map(link).collect::<String>() + &format!("[agents.n{length}]")
    };
    let looping = "[agents.a]\nkind = 'loop'\nagents = ['b']\nmax_rounds = 200\n[agents.b]\nkind = 'loop'\nagents = ['c']\nmax_rounds = 200\n[agents.c]";
    for (config, said) in [
        ("[agents.a]\nagents = ['b']\n[agents.b]\nagents = ['a']", ":4: [agents.b]: `a` is in a cycle: a → b → a"),
        ("[agents.a]\nagents = ['a']", "a → a"),
        ("[agent]\nagents = ['wirter']\n[agents.writer]", "did you mean `writer`?"),
        ("[agents.a]\nkind = 'loop'", "needs members"),
        ("[agents.a]\nuntil = 'x'", ":2: [agents.a]: `until` does nothing"),
        ("[agents.a]\nkind = 'router'\nagents = ['b']\ndefault = 'a'\n[agents.b]", "not among"),
        ("[agents.'a b']", "cannot be the name"),
        ("[agents.a]\nplanner = 'raect'", "did you mean `react`?"),
        ("[agents.a]\ninstrucions = ''", "did you mean `instructions`?"),
        ("[[agent.hooks]]\non = 'before_tools'\ntool = 'a_b'", "did you mean `before_tool`?"),
        ("[[agent.hooks]]\non = 'before_tool'\ntool = 'a_b'", "no tool of any section"),
        ("[[agent.guardrails]]\non = []\npatterns = ['x']", "never run"),
        ("[[agent.guardrails]]\non = 'input'", "exactly one of"),
        ("[[agent.guardrails]]\non = 'input'\npatterns = ['(']", "unclosed group"),
        ("[[agent.guardrails]]\non = 'input'\npatterns = [\"\\bword\"]", "single quotes"),
        (&chain(5000, 1), "more than 8 deep"),
        (&chain(7, 4), "the limit is 1024"),
        (&chain(1, 257), "more than 256"),
        (looping, "could start 40201 agents"),
    ] {
        assert_has(Project::new(config).run(&["tools"]).fails("config"), said);
    }
}

#[test]
fn a_missing_hook_agent_or_key_is_found_before_the_run_and_by_doctor() {
    let model = Server::counting();
    for (root, rest, said) in [
        ("hooks = [{ on = 'chunk', tool = 'kit_ecoh' }]", "", "did you mean `kit_echo`?"),
        ("agents = ['a']", "[agents.a]\nmodel = 'anthropic/claude-sonnet-5-6'", "ANTHROPIC_API_KEY"),
    ] {
        let project = project(&model, root, rest);
        assert_has(project.run(&["ask", "go"]).fails("config"), said);
        assert_has(project.run(&["doctor"]).fails("config"), said);
    }
    assert_has(
        project(&model, "", "[agents.writer]").run(&["ask", "go", "--agent", "wirter"]).fails("config"),
        "`writer`",
    );
    assert!(model.seen().is_empty());
}

#[test]
fn trust_covers_what_agents_reach_and_what_holds_them_back() {
    let held = "[agents.a]\ntools = ['kit_echo']\n[[agent.guardrails]]\non = 'input'\npatterns = ['x']\n";
    let project = Project::kit(held);
    let run = |args: &[&str]| Reply::from(&mut project.bare(&[&["--json"], args].concat()));
    run(&["trust", "--yes"]).ok();
    for (config, said) in [
        (held.replace("'x'", "'y'"), "no longer: `agent` has rule"),
        (held.replace("kit_echo", "kit_*"), "no longer: `a` has only [kit_echo]"),
        (format!("{held}[agents.b]\nmodel = 'openai/gpt-5'"), "send prompts to `openai`"),
        (format!("{held}[[agent.hooks]]\non = 'chunk'\ntool = 'kit_post'"), "show its runs to the tool `kit_post`"),
    ] {
        project.put("toolcell.toml", section("kit", &config));
        assert_has(run(&["tools"]).fails("config"), said);
    }
}
