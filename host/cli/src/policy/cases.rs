//! `toolcell policy test`

use serde::{Deserialize, Serialize};
use serde_json::json;
use toml::Spanned;
use toolcell_core::ceiling::Ceilings;
use toolcell_core::config::{Source, report};
use toolcell_core::text::one_line;
use toolcell_core::{Code, Error, Result};
use toolcell_gate::{Decision, Gate};
use toolcell_models::Providers;

use crate::Exit;
use crate::commands::{read_input, why};
use crate::context::Context;
use crate::output::{DIM, GREEN, RED, print, print_json};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cases {
    #[serde(default, alias = "cases")]
    case: Vec<Spanned<Case>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a `[[case]]` table")]
struct Case {
    name: Option<String>,
    /// One of these three says what the case is about.
    tool: Option<String>,
    model: Option<String>,
    source: Option<Source>,
    effect: Option<String>,
    user: Option<String>,
    #[serde(default)]
    groups: Vec<String>,
    #[serde(alias = "decision")]
    expect: Decision,
    /// Words that a deciding rule must have, so that a case cannot pass for another reason.
    rule: Option<String>,
}

#[derive(Serialize)]
struct Report {
    name: String,
    line: usize,
    ok: bool,
    expected: Decision,
    decision: Decision,
    /// Those that decided.
    rules: Vec<String>,
    #[serde(skip)]
    wanted_rule: Option<String>,
}

pub async fn run(context: &Context, file: &str) -> Result<Exit> {
    let text = read_input(file)?;
    let Cases { case: cases } = toml::from_str(&text).map_err(|error| {
        let error = report::explain(&error, &text, file);
        Error { hint: error.hint.as_ref().map(|hint| hint.replace("docs/config.md", "docs/ceiling.md")), ..error }
    })?;
    if cases.is_empty() {
        return Err(Error::config(format!("{file} has no cases")).hint("add a `[[case]]` with `tool` and `expect`"));
    }
    let (gate, mut reports, mut counted) = (context.gate().await?, vec![], (0, 1));
    for case in cases {
        let start = case.span().start.max(counted.0);
        counted = (start, counted.1 + report::line_of(&text[counted.0..], start - counted.0) - 1);
        let (line, case) = (counted.1, case.into_inner());
        // A misspelt tool is a fault of the file. It must not pass for a denial.
        let decided = case
            .decide(&gate)
            .await
            .map_err(|error| Error { code: Code::Config, ..error }.at(format_args!("{file}:{line}")));
        let (decision, rules) = decided?;
        let has_rule = case.rule.as_ref().is_none_or(|words| rules.iter().any(|rule| rule.contains(words)));
        let ok = decision == case.expect && has_rule;
        reports.push(Report {
            name: case.name(),
            line,
            ok,
            expected: case.expect,
            decision,
            rules,
            wanted_rule: case.rule,
        });
    }
    let failed = reports.iter().filter(|report| !report.ok).count();
    let mut fields = json!({"passed": reports.len() - failed, "failed": failed, "cases": reports});
    if !context.output.json {
        print(&reports.iter().map(|report| report.text(file)).collect::<String>())?;
    }
    if failed == 0 {
        return context.output.success(fields, || format!("{} passed", reports.len()));
    }
    let error = Error::new(Code::Test, format!("{failed} of {} decisions are not as expected", reports.len()));
    let error = error.hint("`toolcell why` shows every rule that bears on one");
    if !context.output.json {
        return Err(error);
    }
    (fields["ok"], fields["error"]) = (false.into(), json!(error));
    print_json(&fields).map(|()| Exit::Failure)
}

impl Case {
    fn name(&self) -> String {
        let source = self.source.as_ref().map(Source::to_string);
        let words = [&self.tool, &self.model, &source, &self.effect].into_iter().flatten().cloned();
        let callers: Vec<_> = self.user.iter().chain(&self.groups).cloned().collect();
        let words = words.chain((!callers.is_empty()).then(|| format!("for {}", callers.join(", "))));
        self.name.clone().unwrap_or_else(|| words.collect::<Vec<_>>().join(" "))
    }

    /// The decision, and the rules that make it.
    async fn decide(&self, gate: &Gate) -> Result<(Decision, Vec<String>)> {
        let project = gate.project();
        let is_bare = self.effect.is_none() && self.user.is_none() && self.groups.is_empty();
        let checked = match (&self.tool, &self.model, &self.source) {
            (Some(tool), None, None) => return self.decide_call(gate, tool).await,
            (None, Some(model), None) if is_bare => {
                Providers::new(&project.config.providers, project.env()).model(model).map(drop)
            }
            (None, None, Some(source)) if is_bare => {
                Ceilings::current()?.check_source(&project.origin(source, None), project.root())
            }
            _ => {
                return Err(Error::config("a case is about one `tool`, `model` or `source`")
                    .hint("give just one of them; `effect`, `user` and `groups` go with `tool`"));
            }
        };
        match checked {
            Ok(()) => Ok((Decision::Allow, vec![])),
            Err(error) if error.code == Code::Denied => Ok((Decision::Deny, vec![error.message])),
            Err(error) => Err(error),
        }
    }

    async fn decide_call(&self, gate: &Gate, tool: &str) -> Result<(Decision, Vec<String>)> {
        // As a caller who has never answered "always", so that the result is the same on every machine.
        let identity = why::identity(self.user.as_deref(), &self.groups);
        let explanation = gate.why_for(identity.as_ref(), "", tool, self.effect.as_deref()).await?;
        let deciding = explanation.findings.into_iter().filter(|finding| finding.decision == explanation.decision);
        let rules: Vec<_> = deciding.map(|finding| finding.rule).collect();
        // For the same reason, a secret that this machine lacks is no denial.
        let section = gate.project().config.tools.get(tool.split('_').next().unwrap_or_default());
        let unset =
            section.iter().flat_map(|it| &it.secrets).filter_map(|secret| gate.secrets().check(&secret.from).err());
        match unset.into_iter().find(|error| rules.iter().any(|rule| rule.contains(&error.message))) {
            Some(error) => Err(error.hint("set it to any value; nothing is sent")),
            None => Ok((explanation.decision, rules)),
        }
    }
}

impl Report {
    fn text(&self, file: &str) -> String {
        let name = one_line(&self.name);
        if self.ok {
            return format!("{GREEN}ok{GREEN:#}      {name}\n");
        }
        let word = |decision: Decision| format!("{decision:?}").to_lowercase();
        let by = self
            .wanted_rule
            .as_ref()
            .map(|words| format!(", by a rule with `{}`", one_line(words)))
            .unwrap_or_default();
        let rules: String = self.rules.iter().map(|rule| format!("    {}\n", one_line(rule))).collect();
        let (place, expected, actual) =
            (format!("{}:{}", one_line(file), self.line), word(self.expected), word(self.decision));
        format!(
            "{RED}FAILED{RED:#}  {name} {DIM}({place}){DIM:#}\n  expected: {expected}{by}\n  actual:   {actual}\n{rules}"
        )
    }
}
