//! Getting a yes: given in advance, from a person now, or left in the store for later.

use toolcell_core::config::Approval as Advance;
use toolcell_core::http_rule::{HttpRule, Target};
use toolcell_core::policy::Verdict;
use toolcell_core::text::{clip, toml_string};
use toolcell_core::{Action, Answer, Code, Digest, Effect, Error, Question, Result, Subject};
use toolcell_effects::files::ChangeSet;
use toolcell_effects::http::Outgoing;
use toolcell_store::approvals::{self, Approval, Needs, Scope};
use toolcell_store::keys::Success;
use toolcell_store::{new_id, now};

use crate::catalog::Tool;
use crate::flight::{Flight, Key};
use crate::requests::Change;
use crate::workers::blocking;

/// Longer arguments and bodies are shown in part, with the size of the rest.
const MAX_SHOWN: usize = 64 << 10;
/// The bytes shown of a body that is not text.
const MAX_SHOWN_ESCAPED: usize = 2 << 10;
/// Once the change sets that wait come to this many bytes, no more is kept, and a yes leads to a second run.
const MAX_KEPT: u64 = 1 << 30;

/// Something that needs a yes.
struct Request {
    digest: Digest,
    kinds: Vec<String>,
    /// The config's own yes, if it has one.
    advance: Option<String>,
    /// Whose yes counts, and the rule that says so.
    needs: (Needs, String),
}

enum Reply {
    Yes,
    /// With the rule that calls for a person, if one does.
    Nobody(Box<(Approval, String)>),
}

impl Tool {
    /// Why a person is asked before the call starts, if one is.
    pub(crate) fn start_needs_a_yes(&self) -> Option<String> {
        match (&self.verdict, self.info.effect) {
            (verdict, _) if verdict.is_confirmed() => Some(verdict.rule()),
            (_, Effect::Write | Effect::Destructive) if !self.info.sandboxed => {
                Some(format!("it is not sandboxed, so its effects cannot be seen ({})", self.granted.section.source))
            }
            (_, Effect::Destructive) => Some("it is declared destructive".into()),
            // Nothing enforces a remote tool's mark as a read, so the mark is a yes in advance.
            _ if !self.info.sandboxed && !self.holds.is_empty() => Some("it is not sandboxed".into()),
            _ => None,
        }
    }

    /// The rule of `[policy]` that answers all of the tool's questions.
    pub(crate) fn approval(&self) -> Option<String> {
        matches!(self.verdict, Verdict::Approved(_)).then(|| self.verdict.rule())
    }

    /// The section's answers to single effects. `confirm` beats them.
    pub(crate) fn approved_effects(&self) -> &[Advance] {
        if self.verdict.is_confirmed() { &[] } else { &self.granted.section.approve }
    }

    /// Whose yes counts for an effect, and the rule that says so. `is_among` tells whether a list covers the effect.
    pub(crate) fn needs(&self, is_among: impl Fn(&[Advance]) -> bool) -> (Needs, String) {
        match &self.verdict {
            Verdict::SecondPerson(_) => (Needs::SecondPerson, self.verdict.rule()),
            Verdict::Confirm(rule) if rule.ceiling.is_some() => (Needs::Person, self.verdict.rule()),
            _ => match self.holds.iter().find(|hold| !is_among(&hold.except)) {
                Some(hold) => (Needs::Person, format!("{} does not cover it", hold.name)),
                None => (Needs::Anyone, String::new()),
            },
        }
    }
}

pub const START_KIND: &str = "run";

pub fn request_kind(method: &str, url: &url::Url) -> String {
    format!("send {method} requests to {}", url.origin().ascii_serialization())
}

pub fn statement_kind(connection: &str) -> String {
    format!("change the database {connection}")
}

/// The entry of an `approve` that covers a request.
pub fn answer_to<'a>(outgoing: &Outgoing, list: &'a [Advance]) -> Option<&'a Advance> {
    list.iter().find(|approval| matches!(approval, Advance::Request(rule) if outgoing.is_matched_by(rule)))
}

pub fn file_kind(action: &Action) -> &'static str {
    match action {
        Action::Delete { .. } | Action::DeleteDir { .. } => "delete files",
        Action::Modify { .. } => "change files",
        _ => "create files that this machine might run",
    }
}

/// The bytes of the change sets that are kept next to `folder`.
fn kept_beside(folder: &std::path::Path) -> u64 {
    let entries = |folder: &std::path::Path| std::fs::read_dir(folder).into_iter().flatten().flatten();
    let files = folder.parent().into_iter().flat_map(entries).flat_map(|set| entries(&set.path()));
    files.filter_map(|file| file.metadata().ok()).map(|about| about.len()).sum()
}

fn show_body(body: &[u8]) -> String {
    if let Ok(text) = str::from_utf8(body) {
        return clip(text, MAX_SHOWN).into();
    }
    // One stray byte must not hide the rest.
    let start = body.get(..MAX_SHOWN_ESCAPED).unwrap_or(body);
    let (size, digest, shown) = (body.len(), Digest::of(body), start.len());
    format!(
        "({size} bytes that are not all text, SHA-256 {digest}; the first {shown} follow)\n{}",
        start.escape_ascii()
    )
}

impl Flight {
    pub async fn confirm_start(&self) -> Result<()> {
        let digest = self.bound(&[b"call", self.arguments.as_bytes()]);
        let request = Request {
            digest,
            kinds: vec![START_KIND.into()],
            advance: self.tool.approval(),
            needs: self.tool.needs(|_| false),
        };
        let subject = Subject::Call {
            reason: self.tool.start_needs_a_yes().unwrap_or_default(),
            arguments: clip(&self.arguments, MAX_SHOWN).into(),
        };
        match self.ask(request, async { Ok(subject) }).await? {
            Reply::Yes => Ok(()),
            Reply::Nobody(approval) => Err(self.park(*approval, self.policy_line()).await?),
        }
    }

    pub async fn confirm_request(&self, outgoing: &Outgoing, n: u32) -> Result<()> {
        let Outgoing { method, url, headers, body, .. } = outgoing;
        let head = format!("{n} {method} {url} {headers:?}");
        let rule = answer_to(outgoing, self.tool.approved_effects());
        let needs = self.tool.needs(|list| answer_to(outgoing, list).is_some());
        let advance = self.tool.approval().or_else(|| rule.map(|rule| format!("`approve` has `{rule}`")));
        let kinds =
            std::iter::once(method).chain(&outgoing.overrides).map(|method| request_kind(method, url)).collect();
        let request = Request { digest: self.bound(&[b"request", head.as_bytes(), body]), kinds, advance, needs };
        let subject = async {
            let body = show_body(body);
            Ok(Subject::Request { method: method.clone(), url: url.to_string(), headers: headers.clone(), body })
        };
        match self.ask(request, subject).await? {
            Reply::Yes => Ok(()),
            Reply::Nobody(approval) => {
                let rule = HttpRule::narrowest(method, &Target::new(url)).filter(|rule| outgoing.is_matched_by(rule));
                Err(self.park(*approval, self.section_line(rule.map(|rule| rule.to_string()))).await?)
            }
        }
    }

    pub async fn confirm_statement(&self, change: &Change, n: u32) -> Result<()> {
        let (connection, sql) = (change.database.name().to_owned(), change.statement.sql.clone());
        let digest = self.bound(&[b"statement", &n.to_le_bytes(), &change.fingerprint.0]);
        let request = Request {
            digest,
            kinds: vec![statement_kind(&connection)],
            advance: self.tool.approval(),
            needs: self.tool.needs(|_| false),
        };
        let subject = async { Ok(Subject::Statement { connection, sql, params: change.shown_params() }) };
        match self.ask(request, subject).await? {
            Reply::Yes => Ok(()),
            Reply::Nobody(approval) => Err(self.park(*approval, self.policy_line()).await?),
        }
    }

    /// The line that would answer all of the tool's questions, if one can.
    fn policy_line(&self) -> Option<String> {
        (!self.tool.verdict.is_confirmed()).then(|| format!("`approve = [\"{}\"]` to [policy]", self.entry.tool))
    }

    /// Hands the changes back once they may be committed.
    pub async fn confirm_files(&self, changes: ChangeSet, result: &Success) -> Result<ChangeSet> {
        if changes.unapproved(&[]).is_empty() {
            return Ok(changes);
        }
        let open = changes.unapproved(self.tool.approved_effects());
        let advance = self.tool.approval().or_else(|| open.is_empty().then(|| "`approve` covers every change".into()));
        let mut kinds: Vec<String> = open.iter().map(|action| file_kind(action).into()).collect();
        kinds.sort();
        kinds.dedup();
        let request = Request {
            digest: self.bound_files(&changes),
            kinds,
            advance,
            needs: self.tool.needs(|list| changes.unapproved(list).is_empty()),
        };
        let changes = std::sync::Arc::new(changes);
        let shown = changes.clone();
        let subject = async move {
            blocking(move || {
                shown.check().and_then(|()| Ok(Subject::Files { changes: shown.actions(), diff: shown.diff()? }))
            })
            .await
        };
        let digest = request.digest;
        let (mut approval, rule) = match self.ask(request, subject).await {
            Ok(Reply::Yes) => return std::sync::Arc::into_inner(changes).ok_or_else(crate::flight::cancelled),
            Ok(Reply::Nobody(approval)) => *approval,
            // A kept change set that no longer applies must not stand in the way of a new run.
            Err(error) if error.code == Code::Conflict => return self.store().withdraw(digest).await.and(Err(error)),
            Err(error) => return Err(error),
        };
        // Only a key can lead a later call back to these changes.
        if let Some(key) = &self.key
            && self.store().kept_for(key.id).await?.is_none()
        {
            let folder = self.gate.0.home.parked().join(&approval.id);
            crate::keepsakes::claim(self.store(), &folder).await?;
            let keep = move || (kept_beside(&folder) < MAX_KEPT).then(|| changes.keep(&folder)).transpose();
            approval.result = blocking(keep).await?.map(|()| result.clone());
        }
        let rules = open.iter().filter_map(|action| match action {
            Action::Delete { path } | Action::DeleteDir { path } => Some(format!("delete {path}")),
            Action::Create { path, .. } | Action::Modify { path, .. } | Action::CreateDir { path } => {
                Some(format!("write {path}"))
            }
            _ => None,
        });
        Err(self.park((approval, rule), self.section_line(rules)).await?)
    }

    /// The changes that an earlier call under the key left waiting, unless its component or grants have changed.
    pub async fn kept(&self, key: &Key) -> Result<Option<(ChangeSet, Success)>> {
        let Some(Approval { id, question, result: Some(result), .. }) = self.store().kept_for(key.id).await? else {
            return Ok(None);
        };
        let folder = self.gate.0.home.parked().join(id);
        // It is on another machine. The yes still holds if a second run makes the same changes.
        if self.store().is_shared() && !folder.exists() {
            return Ok(None);
        }
        match blocking(move || ChangeSet::load(&folder)).await {
            Ok(changes) if self.bound_files(&changes) == question.digest => Ok(Some((changes, result))),
            _ => self.store().withdraw(question.digest).await.map(|()| None),
        }
    }

    fn bound_files(&self, changes: &ChangeSet) -> Digest {
        self.bound(&[b"files", &changes.digest().0])
    }

    /// Binds an effect to the caller, the key, the component and its grants.
    fn bound(&self, effect: &[&[u8]]) -> Digest {
        let (entry, key, grants) = (&self.entry, self.key_id().unwrap_or_default(), self.tool.granted.fingerprint());
        let who = [entry.project.as_bytes(), entry.caller.as_bytes(), entry.tool.as_bytes(), &key.0, &grants.0];
        // A caller's own yes, from before the rule, must not pass for a second person's.
        let second: &[&[u8]] = if matches!(self.tool.verdict, Verdict::SecondPerson(_)) { &[b"second"] } else { &[] };
        Digest::of_parts(&[&who, second, effect].concat())
    }

    /// The line that would answer for these effects and no others, if there is a short one.
    fn section_line(&self, effects: impl IntoIterator<Item = String>) -> Option<String> {
        // In a rule, these would stand for more than the one effect.
        let literal = |effect: String| (!effect.contains(['*', '?', '{', '[', '\\'])).then(|| toml_string(&effect));
        let list = effects.into_iter().map(literal).collect::<Option<Vec<_>>>()?.join(", ");
        ((1..300).contains(&list.len()) && !self.tool.verdict.is_confirmed())
            .then(|| format!("`approve = [{list}]` to [tools.{}]", self.tool.granted.name))
    }

    /// Fails with `unconfirmed` on a no. `subject` is worked out only if somebody has to see it.
    async fn ask(&self, request: Request, subject: impl Future<Output = Result<Subject>>) -> Result<Reply> {
        let (Request { digest, kinds, advance, needs: (needs, rule) }, store, entry) =
            (request, self.store(), &self.entry);
        if self.notes.lock().agreed.contains(&digest) {
            return Ok(Reply::Yes);
        }
        let component = self.tool.granted.component.digest();
        let scope = Scope { project: &entry.project, caller: &entry.caller, tool: &entry.tool, component };
        let what = if kinds.is_empty() { "change files".into() } else { kinds.join(" and ") };
        let decide = |yes: bool, by: &str| {
            let mut notes = self.notes.lock();
            notes.decisions.push(format!("{} to {what}: {by}", if yes { "yes" } else { "no" }));
            notes.agreed.extend(yes.then_some(digest));
            let refusal = Error::new(Code::Unconfirmed, format!("a person did not let `{}` {what}", entry.tool));
            if yes { Ok(Reply::Yes) } else { Err(refusal.hint("do not try the same again unless they ask for it")) }
        };

        // An answer that was left for this very question comes first, so that `--yes` cannot overrule a no.
        if let Some((yes, approval)) = store.take_answer(digest).await? {
            if yes && matches!(approval.question.subject, Subject::Call { .. }) {
                self.notes.lock().start = Some(approval.clone());
            }
            let by = approval.answered_by.map(|by| format!(" by {by}")).unwrap_or_default();
            return decide(yes, &format!("approval {}{by}", approval.id));
        }
        let mut given = advance.or_else(|| self.yes.then(|| "--yes".into()));
        if given.is_none() {
            let standing = store.standing_kinds(scope).await?;
            given = kinds.iter().all(|kind| standing.contains(kind)).then(|| "an earlier \"always\"".into());
        }
        if let Some(by) = given.filter(|_| needs == Needs::Anyone) {
            return store.withdraw(digest).await.and_then(|()| decide(true, &by));
        }

        let kinds = if needs == Needs::Anyone { kinds } else { vec![] };
        let (tool, call_id) = (entry.tool.clone(), entry.call_id.clone());
        let question = Question { tool, call_id, digest, subject: subject.await?, kinds: kinds.clone() };
        // Whoever the call's approver reaches is the caller.
        let answer = match self.approver.as_ref().filter(|_| needs != Needs::SecondPerson) {
            Some(approver) => {
                let asked = tokio::time::timeout(Question::PATIENCE, approver.ask(&question));
                self.unless_stopped(async { Ok(asked.await.unwrap_or(Answer::Nobody)) }).await?
            }
            None => Answer::Nobody,
        };
        if answer == Answer::Nobody {
            if !store.has_room_to_wait(&entry.project, &entry.caller, digest).await? {
                let headline = question.headline();
                let message =
                    format!("{}; there is nobody to ask, and too many questions wait already", clip(&headline, 500));
                return Err(
                    Error::new(Code::Unconfirmed, message).hint("answer some of those that `toolcell approvals` lists")
                );
            }
            let (caller, run_id) = (entry.caller.clone(), entry.run_id.clone());
            let approval = Approval {
                id: new_id(),
                question,
                caller,
                run_id,
                component,
                time: now(),
                result: None,
                needs,
                user: self.identity.as_ref().map(|identity| identity.user.clone()),
                answered_by: None,
            };
            return Ok(Reply::Nobody((approval, rule).into()));
        }
        store.withdraw(digest).await?;
        let always = answer == Answer::Always && question.offers_always();
        if always {
            store.apply(kinds.iter().map(|kind| approvals::always(scope, kind)).collect()).await?;
        }
        decide(answer != Answer::No, if always { "a person, always" } else { "a person" })
    }

    /// Leaves the question in the store, and returns the error that says how to answer it.
    async fn park(&self, (approval, rule): (Approval, String), config_line: Option<String>) -> Result<Error> {
        let (store, project) = (self.store(), &self.entry.project);
        let id = store.park(project, self.key_id(), &approval).await?;
        // The hint says to make the call again, which must not repeat the requests that it has sent.
        if self.key.is_none() {
            store.set_aside(self.owner(), self.same_call(), &id).await?;
        }
        let start = self.notes.lock().start.take();
        if let Some(start) = start {
            let start = Approval { id: store.park(project, None, &start).await?, ..start };
            store.apply(vec![approvals::answer(&start, true)?]).await?;
        }
        let line = config_line.map_or_else(String::new, |line| format!(", or add {line}"));
        let approve = format!("run `toolcell approvals approve {id}` and make the same call again");
        let (lack, hint) = match approval.needs {
            Needs::Anyone => ("nobody has answered yet", format!("{approve}, or pass `--yes`{line}")),
            Needs::Person => {
                ("nobody has answered yet", format!("{approve}; `--yes` and `approve` do not count, since {rule}"))
            }
            Needs::SecondPerson => (
                "it needs a second person",
                format!(
                    "have somebody else approve {id}, and make the same call again; your own yes does not count, since {rule}"
                ),
            ),
        };
        self.notes.lock().approval_id = Some(id);
        let message = format!("{}; {lack}", clip(&approval.question.headline(), 500));
        Ok(Error::new(Code::Unconfirmed, message).hint(hint))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_byte_that_is_not_utf8_hides_no_body() {
        assert!(super::show_body(b"amount=500\xff").ends_with("amount=500\\xff"));
    }
}
