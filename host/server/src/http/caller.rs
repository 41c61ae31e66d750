//! Who a request is from, and what they may do.

use std::convert::Infallible;
use std::sync::{Arc, Weak};

use axum::extract::{FromRequestParts, OptionalFromRequestParts};
use http::request::Parts;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolcell_agent::Owner;
use toolcell_core::config::server::Roles;
use toolcell_core::{Call, Identity};
use toolcell_gate::{Answerer, Gate};
use toolcell_store::approvals::Approval;

use super::auth::Refusal;
use super::limits::Weight;
use super::{ApiError, ApiResult};

/// A caller that the server has verified. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Caller {
    identity: Arc<Identity>,
    source: Source,
    approves_own: bool,
    approver: bool,
    auditor: bool,
    /// The operator has answered every question, with `serve --yes`.
    pub(super) yes: bool,
    /// Of their request's body, for a call or a run that keeps it in memory.
    pub(super) weight: Weak<Weight>,
}

/// How a caller proved who they are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Source {
    Token,
    Key(Arc<str>),
    Oidc,
    Proxy,
}

/// What a caller may do beyond their own things.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Answers the questions of others' calls.
    Approver,
    /// Reads the whole record.
    Auditor,
}

impl Caller {
    pub(super) fn new(identity: Identity, source: Source, approves_own: bool, roles: &Roles) -> Self {
        let [approver, auditor] =
            [&roles.approver, &roles.auditor].map(|role| identity.user == Call::LOCAL || role.include(&identity));
        Self { identity: identity.into(), source, approves_own, approver, auditor, yes: false, weight: Weak::new() }
    }

    /// The name that owns their runs, keys, memories and questions.
    pub fn id(&self) -> &str {
        &self.identity.user
    }

    /// The groups that their key, issuer or proxy puts them in.
    pub fn groups(&self) -> &[String] {
        &self.identity.groups
    }

    /// What policy is told. The machine's own user has none, here as on the command line.
    pub fn identity(&self) -> Option<Arc<Identity>> {
        (self.source != Source::Token).then(|| self.identity.clone())
    }

    pub(super) fn source(&self) -> &Source {
        &self.source
    }

    /// Whether they have the role.
    pub fn has(&self, role: Role) -> bool {
        match role {
            Role::Approver => self.approver,
            Role::Auditor => self.auditor,
        }
    }

    /// Fails with 403 unless they have the role.
    pub fn require(&self, role: Role) -> ApiResult<()> {
        let name = if role == Role::Approver { "approver" } else { "auditor" };
        let hint = || format!("an operator can add `{}` to `{name}` in [server.roles]", self.id());
        self.has(role).then_some(()).ok_or_else(|| ApiError::forbidden(format!("this needs the role `{name}`"), hint()))
    }

    /// Whether they may answer the questions of their own calls. Policy can still require a second person.
    pub fn approves_own(&self) -> bool {
        self.approves_own
    }

    /// Whether their call has a yes in advance, given whether they ask for one.
    pub fn says_yes(&self, asked: bool) -> ApiResult<bool> {
        if asked && !self.yes {
            self.require_own_approval("leave `yes` out, and have somebody with the role `approver` answer")?;
        }
        Ok(asked || self.yes)
    }

    /// Fails with 403 and the hint unless they may approve their own calls.
    pub(super) fn require_own_approval(&self, hint: &str) -> ApiResult<()> {
        let refusal = || ApiError::forbidden(format!("`{}` may not approve their own calls", self.id()), hint);
        self.approves_own.then_some(()).ok_or_else(refusal)
    }

    /// What the gate knows them as when they answer a question.
    pub fn answerer(&self) -> Answerer {
        Answerer { caller: self.id().into(), user: Some(self.id().into()), for_others: self.approver }
    }

    /// Whether their yes to a waiting question would count.
    pub fn may_approve(&self, approval: &Approval) -> bool {
        let who = self.answerer();
        who.may_approve(approval) && (self.approves_own || !who.has_asked(approval))
    }

    /// A call of theirs.
    pub fn call(&self, tool: impl Into<String>, arguments: Value) -> Call {
        Call { caller: self.id().into(), identity: self.identity(), yes: self.yes, ..Call::new(tool, arguments) }
    }

    /// What the store knows their runs by.
    pub fn owner(&self, gate: &Gate) -> Owner {
        Owner { project: gate.project().id().into(), caller: self.id().into() }
    }
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        parts.extensions.get().cloned().ok_or_else(|| Refusal::Anonymous.into())
    }
}

impl<S: Sync> OptionalFromRequestParts<S> for Caller {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Option<Self>, Infallible> {
        Ok(parts.extensions.get().cloned())
    }
}
