//! `why`: what the gate would decide, asked of the same code that decides.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use toolcell_core::ceiling::Ceilings;
use toolcell_core::config::Approval;
use toolcell_core::policy::Verdict;
use toolcell_core::text::clip;
use toolcell_core::{Call, Code, Denial, Error, Identity, Result};
use toolcell_effects::http::Refusal;
use toolcell_store::approvals::{Needs, Scope};

use crate::Gate;
use crate::catalog::Tool;
use crate::confirm::{START_KIND, answer_to, file_kind, request_kind, statement_kind};

/// From the most lenient to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    /// It goes ahead.
    Allow,
    /// A person is asked.
    Ask,
    /// It is refused.
    Deny,
}

/// One rule that bears on the decision.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// What this rule alone would decide.
    pub decision: Decision,
    /// The rule, in words.
    pub rule: String,
    /// The file and line that it stands at.
    pub file: String,
    /// The line that would allow what it denies.
    pub allow: Option<String>,
}

/// What the gate would decide, and why.
#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    /// The strictest of the findings.
    pub decision: Decision,
    /// The rules that bear on it.
    pub findings: Vec<Finding>,
}

struct Inquiry<'a> {
    gate: &'a Gate,
    tool: &'a Tool,
    identity: Option<Arc<Identity>>,
    standing: Vec<String>,
    findings: Vec<Finding>,
}

impl Gate {
    /// Explains a call of `tool`, and an effect of it such as `read data/a`, `delete out/b` or `POST https://…`.
    pub async fn why(&self, tool: &str, effect: Option<&str>) -> Result<Explanation> {
        self.why_for(None, Call::LOCAL, tool, effect).await
    }

    /// [`why`](Self::why), for one caller.
    pub async fn why_for(
        &self,
        identity: Option<&Identity>,
        caller: &str,
        tool: &str,
        effect: Option<&str>,
    ) -> Result<Explanation> {
        let tool = match self.find(tool, identity).await {
            // A ceiling refuses the whole section.
            Err(error) if error.code == Code::Denied => {
                let rule = error.message.split_once("]: ").map_or(&*error.message, |(_, rule)| rule).to_owned();
                let finding = Finding {
                    decision: Decision::Deny,
                    file: ceiling_in(&rule).unwrap_or_default(),
                    rule,
                    allow: None,
                };
                return Ok(Explanation { decision: Decision::Deny, findings: vec![finding] });
            }
            tool => tool?,
        };
        let (project, component) = (self.project().id(), tool.granted.component.digest());
        let standing = self.store().standing_kinds(Scope { project, caller, tool: &tool.info.name, component });
        let mut inquiry = Inquiry {
            gate: self,
            tool: &tool,
            identity: identity.cloned().map(Arc::new),
            standing: standing.await?,
            findings: vec![],
        };
        inquiry.start();
        inquiry.limits();
        if !tool.info.sandboxed {
            inquiry.remote();
        } else if let Some(effect) = effect {
            match effect.trim().split_once(' ').map(|(verb, target)| (verb.to_lowercase(), target.trim())) {
                Some((verb, name)) if verb.starts_with("sql_") && ["read", "write"].contains(&&verb[4..]) => {
                    inquiry.sql(&verb, name)?
                }
                Some((method, url)) if url.contains("://") => inquiry.request(&method.to_uppercase(), url),
                Some((verb, path)) if ["read", "write", "delete"].contains(&verb.as_str()) => inquiry.file(&verb, path),
                _ => {
                    return Err(Error::config(format!("`{}` is not an effect", clip(effect, 200)))
                        .hint("write `read PATH`, `write PATH`, `delete PATH`, `METHOD URL`, `sql_read NAME` or `sql_write NAME`"));
                }
            }
        }
        let decision = inquiry.findings.iter().map(|finding| finding.decision).max().unwrap_or(Decision::Deny);
        Ok(Explanation { decision, findings: inquiry.findings })
    }
}

/// The `file:line` of the ceiling that a rule names, if it names one.
fn ceiling_in(rule: &str) -> Option<String> {
    Ceilings::current().ok()?.iter().find_map(|ceiling| {
        let (_, rest) = rule.split_once(&format!("the ceiling {}", ceiling.file()))?;
        let line = rest.split(|c: char| c != ':' && !c.is_ascii_digit()).next()?;
        (!line.is_empty() || rest.is_empty() || rest.starts_with(' ')).then(|| format!("{}{line}", ceiling.file()))
    })
}

impl Inquiry<'_> {
    fn found(&mut self, decision: Decision, rule: String, keys: &[&str], allow: Option<String>) {
        let file = ceiling_in(&rule).unwrap_or_else(|| self.gate.project().config.place_of(keys));
        self.findings.push(Finding { decision, rule, file, allow });
    }

    fn in_section(&mut self, key: &str, verdict: Result<String, Denial>) -> bool {
        let (keys, allowed) = (["tools", &self.tool.granted.name, key], verdict.is_ok());
        match verdict {
            Ok(rule) => self.found(Decision::Allow, rule, &keys, None),
            Err(denial) => self.found(Decision::Deny, denial.reason, &keys, denial.allow),
        }
        allowed
    }

    fn start(&mut self) {
        let verdict = &self.tool.verdict;
        let (keys, is_denied) = (verdict.source().keys(), verdict.is_denied());
        let can_help = matches!(verdict, Verdict::NotAllowed(rule) if rule.ceiling.is_none());
        if !verdict.is_confirmed() {
            let allow = can_help.then(|| format!("allow = [\"{}\"]", self.tool.info.name));
            self.found(if is_denied { Decision::Deny } else { Decision::Allow }, verdict.rule(), &keys, allow);
        }
        if let Some(reason) = self.tool.start_needs_a_yes().filter(|_| !is_denied) {
            let keys = if verdict.is_confirmed() { keys } else { vec!["tools", &self.tool.granted.name] };
            self.question(START_KIND, &format!("before it starts, since {reason}"), |_| false, &keys);
        }
    }

    fn limits(&mut self) {
        let tool = self.tool;
        for (key, bound) in tool.granted.bounds.reached().filter(|_| !tool.verdict.is_denied()) {
            self.found(Decision::Allow, format!("it is limited by {}", bound.name(key)), &[], None);
        }
    }

    /// No single effect of a remote tool can be allowed or denied.
    fn remote(&mut self) {
        let mark = if self.tool.is_read_only() { "; nothing enforces its mark as a read" } else { "" };
        let source = &self.tool.granted.section.source;
        self.in_section("source", Ok(format!("it is not sandboxed: it may do whatever {source} can{mark}")));
    }

    fn file(&mut self, verb: &str, path: &str) {
        let (files, write) = (&self.tool.granted.files, verb != "read");
        // Otherwise a grant of `.` would seem to open `/etc/passwd`.
        let section = &self.tool.granted.section;
        let is_elsewhere = |grant: &String| grant.starts_with('/') || grant.split('/').any(|part| part == "..");
        let in_project = path.starts_with('/') && !section.read.iter().chain(&section.write).any(is_elsewhere);
        let verdict = files.explain(path, write, self.tool.is_read_only()).map(|rule| match in_project {
            true => format!("{rule}; to a tool `{path}` is the project's `.{path}`, not the machine's"),
            false => rule,
        });
        let by_write = write || verdict.as_ref().is_ok_and(|rule| rule.starts_with("write = "));
        if !self.in_section(if by_write { "write" } else { "read" }, verdict) || !write {
            return;
        }
        let keys = ["tools", &self.tool.granted.name, "approve"];
        let when = "with the diff, before the change is made";
        let Some(changes) = files.foresee(path, verb == "delete") else {
            return self.question(
                if verb == "delete" { "delete files" } else { "change files" },
                when,
                |_| false,
                &keys,
            );
        };
        if let Some(action) = changes.unapproved(&[]).first() {
            self.question(file_kind(action), when, |list| changes.unapproved(list).is_empty(), &keys);
        }
    }

    fn request(&mut self, method: &str, url: &str) {
        let (http, read_only) = (&self.tool.granted.http, self.tool.is_read_only());
        if !self.in_section("http", http.explain_for(method, url, read_only, self.identity.as_ref())) {
            return;
        }
        let request = http::Request::builder().method(method).uri(url).body(Default::default());
        let outgoing = request
            .map_err(|error| Refusal::Malformed(error.to_string()))
            .and_then(|request| http.prepare_for(request, read_only, self.identity.as_ref()));
        if let Some(outgoing) = outgoing.ok().filter(|outgoing| outgoing.is_write) {
            let keys = ["tools", &self.tool.granted.name, "approve"];
            let is_among = |list: &[Approval]| answer_to(&outgoing, list).is_some();
            self.question(&request_kind(method, &outgoing.url), "before the request leaves", is_among, &keys);
        }
    }

    fn sql(&mut self, key: &str, name: &str) -> Result<()> {
        let write = key == "sql_write";
        if !self.in_section(key, self.tool.explain_sql(name, write)) {
            return Ok(());
        }
        let keys = ["connections", name];
        match self
            .gate
            .database_of(&self.tool.granted, name, write)
            .and_then(|database| database.acting(self.identity.as_deref()).map(drop))
        {
            Err(error) if error.code == Code::Denied => self.found(Decision::Deny, error.message, &keys, None),
            other => other?,
        }
        if write {
            self.question(&statement_kind(name), "with the statement, before it runs", |_| false, &keys);
        }
        Ok(())
    }

    fn question(&mut self, kind: &str, when: &str, is_among: impl Fn(&[Approval]) -> bool, keys: &[&str]) {
        let (needs, rule) = self.tool.needs(&is_among);
        if needs != Needs::Anyone {
            let who = if needs == Needs::Person { "a person" } else { "a second person" };
            let since = if when.ends_with(&rule) { String::new() } else { format!(", since {rule}") };
            return self.found(
                Decision::Ask,
                format!("whatever `--yes` or `approve` says, {who} is asked {when}{since}"),
                keys,
                None,
            );
        }
        let approved = self.tool.approved_effects().iter().find(|one| is_among(std::slice::from_ref(one)));
        let answer = (self.tool.approval().map(|_| "`policy.approve` answers for them".into()))
            .or_else(|| approved.map(|approval| format!("`approve` has `{approval}`")))
            .or_else(|| {
                self.standing.iter().any(|known| known == kind).then(|| "they have answered \"always\"".into())
            });
        match answer {
            Some(answer) => {
                self.found(Decision::Allow, format!("a person would be asked {when}, but {answer}"), keys, None)
            }
            None => self.found(Decision::Ask, format!("a person is asked {when}"), keys, None),
        }
    }
}
