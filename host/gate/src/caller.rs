//! The gate as one caller meets it: their tools, and the questions that they may answer.

use std::sync::Arc;

use async_trait::async_trait;
use toolcell_core::text::{clip, one_line};
use toolcell_core::{Answer, Call, Code, Error, Identity, Outcome, Result, ToolInfo, Toolbox};
use toolcell_store::Durability;
use toolcell_store::approvals::{self, Approval, Needs, Scope};
use toolcell_store::audit::{Entry, Event};

use crate::Gate;

/// A gate that lists tools for one caller, and makes every call as them.
#[derive(Clone)]
pub struct Caller {
    gate: Gate,
    caller: String,
    identity: Option<Arc<Identity>>,
}

/// Somebody who answers waiting questions.
#[derive(Clone, Debug)]
pub struct Answerer {
    /// As in [`Call::caller`].
    pub caller: String,
    /// The verified user, where one can call under several names.
    pub user: Option<String>,
    /// Whether they may see and answer the questions of other callers.
    pub for_others: bool,
}

impl Answerer {
    /// The machine's own user, who may answer for anybody.
    pub fn local() -> Self {
        Self { caller: Call::LOCAL.into(), user: None, for_others: true }
    }

    fn sees(&self, approval: &Approval) -> bool {
        self.for_others || self.caller == approval.caller
    }

    /// Whether their yes to a question counts.
    pub fn may_approve(&self, approval: &Approval) -> bool {
        self.sees(approval) && !(self.has_asked(approval) && approval.needs == Needs::SecondPerson)
    }

    /// Whether the call is their own. A proxy may pass on a name as it was typed, so letter case makes no second person.
    pub fn has_asked(&self, approval: &Approval) -> bool {
        let is_same = |one: &String, other: &String| one.to_lowercase() == other.to_lowercase();
        is_same(&self.caller, &approval.caller)
            || self.user.as_ref().zip(approval.user.as_ref()).is_some_and(|(one, other)| is_same(one, other))
    }
}

#[async_trait]
impl Toolbox for Caller {
    async fn tools(&self) -> Result<Vec<Arc<ToolInfo>>> {
        self.gate.tools_for(self.identity.as_deref()).await
    }

    async fn call(&self, call: Call) -> Outcome {
        self.gate.call(Call { caller: self.caller.clone(), identity: self.identity.clone(), ..call }).await
    }

    async fn refuse(&self, call: Call, error: Error) -> Outcome {
        self.gate.refuse(Call { caller: self.caller.clone(), identity: self.identity.clone(), ..call }, error).await
    }
}

impl Gate {
    /// The gate for one caller of a server.
    pub fn for_caller(&self, caller: String, identity: Option<Arc<Identity>>) -> Caller {
        Caller { gate: self.clone(), caller, identity }
    }

    /// The tools that policy allows a caller. A section that a ceiling refuses has none.
    pub async fn tools_for(&self, identity: Option<&Identity>) -> Result<Vec<Arc<ToolInfo>>> {
        let sections = self.sections_for(identity).await.into_iter();
        // A missing signature or a revocation is the user's to mend, so it is not passed over in silence.
        let is_ceilings = |error: &Error| error.hint.as_deref() == Some(toolcell_core::ceiling::ASK_THE_ADMINISTRATOR);
        let sections = sections.filter(|tools| !tools.as_ref().is_err_and(is_ceilings));
        Ok(sections.collect::<Result<Vec<_>>>()?.concat())
    }

    /// The waiting questions that somebody may see: of each caller's, the oldest [`approvals::MAX_LISTED`].
    pub async fn approvals_for(&self, who: &Answerer) -> Result<Vec<Approval>> {
        self.store().inbox(self.project().id(), (!who.for_others).then_some(&who.caller)).await
    }

    /// The waiting question with this id.
    pub async fn approval(&self, id: &str) -> Result<Approval> {
        self.approval_for(id, &Answerer::local()).await
    }

    /// The waiting question with this id. One that they may not see is not found.
    pub async fn approval_for(&self, id: &str, who: &Answerer) -> Result<Approval> {
        let found = self.store().waiting_question(self.project().id(), id).await?;
        found.filter(|approval| who.sees(approval)).ok_or_else(|| {
            Error::new(Code::NotFound, format!("no question `{}` is waiting in this project", clip(id, 100)))
                .hint("`toolcell approvals list` shows those that are")
        })
    }

    /// Answers a waiting question as the machine's own user.
    pub async fn answer(&self, id: &str, answer: Answer) -> Result<Approval> {
        self.answer_as(id, answer, &Answerer::local()).await
    }

    /// Answers a waiting question. The call goes on, or is refused, when it is made again.
    pub async fn answer_as(&self, id: &str, answer: Answer, who: &Answerer) -> Result<Approval> {
        // Of two who answer at once, only the one whose answer counts may be on the record.
        let turn = self.store().lock(&format!("approval {id}")).await?;
        let (mut approval, yes) = (self.approval_for(id, who).await?, matches!(answer, Answer::Once | Answer::Always));
        if yes && !who.may_approve(&approval) {
            let message = format!("`{}` needs a second person, and this call is your own", approval.question.tool);
            return Err(
                Error::new(Code::Denied, message).hint("have another approver answer it, through `toolcell serve`")
            );
        }
        if answer == Answer::Always && approval.needs != Needs::Anyone {
            let message =
                format!("`{}` needs a person each time, so \"always\" cannot answer for it", approval.question.tool);
            return Err(Error::new(Code::Denied, message).hint("approve this one alone"));
        }
        approval.answered_by = Some(who.caller.clone());
        let Approval { question, caller, component, .. } = &approval;
        let mut along = vec![approvals::answer(&approval, yes)?];
        if answer == Answer::Always {
            let scope = Scope { project: self.project().id(), caller, tool: &question.tool, component: *component };
            along.extend(question.kinds.iter().map(|kind| approvals::always(scope, kind)));
        }
        let decision = format!("{answer:?} to approval {id} for {}", question.tool).to_lowercase();
        let whose = if *caller == who.caller { String::new() } else { format!(", called by {}", one_line(caller)) };
        let entry = Entry {
            caller: who.caller.clone(),
            ..self.operator_entry(Event::Answer, &question.call_id, decision + &whose)
        };
        self.store().under(&turn).record(entry, None, along, Durability::Process).await.map(|()| approval)
    }
}
