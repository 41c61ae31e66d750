//! `why`: what the gate would decide, asked of the same code that decides.

use serde::Serialize;
use toolcell_core::config::Approval;
use toolcell_core::policy::Verdict;
use toolcell_core::text::clip;
use toolcell_core::{Call, Denial, Error, Result};
use toolcell_effects::http::Refusal;
use toolcell_store::approvals::Scope;

use crate::Gate;
use crate::catalog::Tool;
use crate::confirm::{START_KIND, file_kind, request_kind, statement_kind};

/// From the most lenient to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Allow,
    Ask,
    Deny,
}

/// One rule that bears on the decision.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub decision: Decision,
    pub rule: String,
    /// The file and line that it stands at.
    pub file: String,
    /// The line that would allow what it denies.
    pub allow: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    /// The strictest of the findings.
    pub decision: Decision,
    pub findings: Vec<Finding>,
}

struct Inquiry<'a> {
    gate: &'a Gate,
    tool: &'a Tool,
    standing: Vec<String>,
    findings: Vec<Finding>,
}

impl Gate {
    /// Explains a call of `tool`, and an effect of it such as `read data/a`, `delete out/b` or `POST https://…`.
    pub async fn why(&self, tool: &str, effect: Option<&str>) -> Result<Explanation> {
        let tool = self.find(tool).await?;
        let (project, component) = (self.project().id(), tool.granted.component.digest());
        let standing =
            self.store().standing_kinds(Scope { project, caller: Call::LOCAL, tool: &tool.info.name, component });
        let mut inquiry = Inquiry { gate: self, tool: &tool, standing: standing.await?, findings: vec![] };
        inquiry.start();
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

impl Inquiry<'_> {
    fn found(&mut self, decision: Decision, rule: String, keys: &[&str], allow: Option<String>) {
        self.findings.push(Finding { decision, rule, file: self.gate.project().config.place_of(keys), allow });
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
        let (decision, key, allow) = match verdict {
            Verdict::Denied(_) => (Decision::Deny, "deny", None),
            Verdict::NotAllowed(_) => (Decision::Deny, "allow", Some(format!("allow = [\"{}\"]", self.tool.info.name))),
            Verdict::Confirm(_) | Verdict::SecondPerson(_) => (Decision::Allow, "confirm", None),
            Verdict::Approved(_) => (Decision::Allow, "approve", None),
            Verdict::Allowed(_) => (Decision::Allow, "allow", None),
        };
        if !matches!(verdict, Verdict::Confirm(_)) {
            self.found(decision, verdict.rule(), &["policy", key], allow);
        }
        if let Some(reason) = self.tool.start_needs_a_yes().filter(|_| decision != Decision::Deny) {
            let section = ["tools", &self.tool.granted.name];
            let keys = if key == "confirm" { ["policy", key] } else { section };
            self.question(START_KIND, &format!("before it starts, since {reason}"), None, &keys);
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
            return self.question(if verb == "delete" { "delete files" } else { "change files" }, when, None, &keys);
        };
        if let Some(action) = changes.unapproved(&[]).first() {
            let mut approvals = self.tool.approved_effects().iter();
            let approved = approvals.find(|one| changes.unapproved(std::slice::from_ref(one)).is_empty());
            self.question(file_kind(action), when, approved, &keys);
        }
    }

    fn request(&mut self, method: &str, url: &str) {
        let (http, read_only) = (&self.tool.granted.http, self.tool.is_read_only());
        if !self.in_section("http", http.explain(method, url, read_only)) {
            return;
        }
        let request = http::Request::builder().method(method).uri(url).body(Default::default());
        let outgoing = request
            .map_err(|error| Refusal::Malformed(error.to_string()))
            .and_then(|request| http.prepare(request, read_only));
        if let Some(outgoing) = outgoing.ok().filter(|outgoing| outgoing.is_write) {
            let keys = ["tools", &self.tool.granted.name, "approve"];
            let mut approvals = self.tool.approved_effects().iter();
            let approved = approvals.find(|one| matches!(one, Approval::Request(rule) if outgoing.is_matched_by(rule)));
            self.question(&request_kind(method, &outgoing.url), "before the request leaves", approved, &keys);
        }
    }

    fn sql(&mut self, key: &str, name: &str) -> Result<()> {
        let write = key == "sql_write";
        if !self.in_section(key, self.tool.explain_sql(name, write)) {
            return Ok(());
        }
        let keys = ["connections", name];
        match self.gate.database_for(name, write).and_then(|database| database.acting(None).map(drop)) {
            Err(error) if error.code == toolcell_core::Code::Denied => {
                self.found(Decision::Deny, error.message, &keys, None)
            }
            other => other?,
        }
        if write {
            self.question(&statement_kind(name), "with the statement, before it runs", None, &keys);
        }
        Ok(())
    }

    fn question(&mut self, kind: &str, when: &str, approved: Option<&Approval>, keys: &[&str]) {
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
