//! Questions that wait for a person, and the answers "always".

use std::time::Duration;

use serde::{Deserialize, Serialize};
use toolcell_core::{Digest, Question, Result};

use crate::database::sql;
use crate::keys::Success;
use crate::runs::Owner;
use crate::{Row, Statement, Store, json, millis, now};

/// How long a waiting question, and then its answer, holds.
pub const LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

/// How many questions of one caller may wait, and are listed.
pub const MAX_LISTED: u32 = 1000;
/// The bytes of those questions, with their diffs and kept results.
const MAX_BYTES: i64 = 256 << 20;

/// A question that waits in the store.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Approval {
    /// What it is answered by.
    pub id: String,
    /// What is asked.
    pub question: Question,
    /// Whose call it is.
    pub caller: String,
    /// The run that the call is part of.
    pub run_id: Option<String>,
    /// The build of the tool that asks.
    pub component: Digest,
    /// When it was asked, in milliseconds since 1970.
    pub time: i64,
    /// The result of the call, when its change set is kept to be committed with no second run.
    pub result: Option<Success>,
    /// Whose yes counts.
    #[serde(default)]
    pub needs: Needs,
    /// The verified user behind `caller`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// The caller who answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answered_by: Option<String>,
}

/// Whose yes counts for a question, from the most lenient to the strictest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Needs {
    /// Also one given in advance: `--yes`, `approve` or "always".
    #[default]
    Anyone,
    /// Only a person's, to this very question.
    Person,
    /// Only that of a person other than the caller.
    SecondPerson,
}

/// Whose yes it is, and for which build of which tool.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    /// The project's id.
    pub project: &'a str,
    /// Whose calls it covers.
    pub caller: &'a str,
    /// The tool's name.
    pub tool: &'a str,
    /// The build of the tool.
    pub component: Digest,
}

/// An answer of "always".
#[derive(Clone, Debug, Serialize)]
pub struct Standing {
    /// The tool's name.
    pub tool: String,
    /// The kind of effect that it covers.
    pub kind: String,
    /// Whose calls it covers.
    pub caller: String,
    /// The build of the tool.
    pub component: Digest,
}

/// Says yes from now on to one kind of effect.
pub fn always(scope: Scope, kind: &str) -> Statement {
    let Scope { project, caller, tool, component } = scope;
    sql!(
        "INSERT INTO standing_approvals VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING",
        project,
        caller,
        tool,
        component,
        kind
    )
}

/// Answers a waiting question. `approval` says who did.
pub fn answer(approval: &Approval, yes: bool) -> Result<Statement> {
    Ok(sql!(
        "UPDATE approvals SET state = $2, expires = $3, details = $4 WHERE id = $1 AND state = 'waiting'",
        &approval.id,
        if yes { "approved" } else { "denied" },
        now() + millis(LIFETIME),
        json(approval)?
    ))
}

impl Store {
    /// Whether a caller may leave this question for later. Calls that ask at the same moment may all be told so.
    pub async fn has_room_to_wait(&self, project: &str, caller: &str, question: Digest) -> Result<bool> {
        let select = sql!(
            "SELECT COUNT(*), COALESCE(SUM(OCTET_LENGTH(details)), 0) FROM approvals
             WHERE project = $1 AND state = 'waiting' AND caller = $2 AND expires > $3
             AND NOT EXISTS (SELECT 1 FROM approvals WHERE digest = $4 AND expires > $3)",
            project,
            caller,
            now(),
            question
        );
        let Some(row) = self.query_one(select).await? else { return Ok(true) };
        Ok(row.int(0)? < i64::from(MAX_LISTED) && row.int(1)? < MAX_BYTES)
    }

    /// Leaves a question for later, and returns its id: that of the same question, if it already waits.
    pub async fn park(&self, project: &str, key: Option<Digest>, approval: &Approval) -> Result<String> {
        let digest = approval.question.digest;
        let batch = vec![
            sql!("DELETE FROM approvals WHERE digest = $1 AND expires <= $2", digest, now()),
            sql!(
                "INSERT INTO approvals VALUES ($1, $2, $3, $4, 'waiting', $5, $6, $7, $8) ON CONFLICT DO NOTHING",
                &approval.id,
                digest,
                project,
                key.filter(|_| approval.result.is_some()),
                json(approval)?,
                now() + millis(LIFETIME),
                &approval.caller,
                approval.run_id.as_ref()
            ),
        ];
        self.apply(batch).await?;
        let row = self.query_one(sql!("SELECT id FROM approvals WHERE digest = $1", digest)).await?;
        row.map_or(Ok(approval.id.clone()), |row| Ok(row.text(0)?.into()))
    }

    /// A project's questions that have no answer yet.
    pub async fn waiting(&self, project: &str) -> Result<Vec<Approval>> {
        let select = sql!(
            "SELECT details FROM approvals WHERE project = $1 AND state = 'waiting' AND expires > $2 ORDER BY expires",
            project,
            now()
        );
        self.query(select).await?.iter().map(|row| row.json(0)).collect()
    }

    /// The oldest [`MAX_LISTED`] waiting questions of one caller, or of each. So nobody's flood hides another's.
    pub async fn inbox(&self, project: &str, caller: Option<&String>) -> Result<Vec<Approval>> {
        let select = sql!(
            "SELECT details FROM approvals WHERE id IN (
                 SELECT id FROM (
                     SELECT id, ROW_NUMBER() OVER (PARTITION BY caller ORDER BY expires) AS place FROM approvals
                     WHERE project = $1 AND state = 'waiting' AND expires > $2 AND caller = COALESCE($3, caller)
                 ) AS queue WHERE place <= $4
             ) ORDER BY expires",
            project,
            now(),
            caller,
            MAX_LISTED
        );
        self.query(select).await?.iter().map(|row| row.json(0)).collect()
    }

    /// The question with this id, if it has no answer yet.
    pub async fn waiting_question(&self, project: &str, id: &str) -> Result<Option<Approval>> {
        let select = sql!(
            "SELECT details FROM approvals WHERE id = $1 AND project = $2 AND state = 'waiting' AND expires > $3",
            id,
            project,
            now()
        );
        self.query_one(select).await?.map(|row| row.json(0)).transpose()
    }

    /// The ids of [`Self::waiting`], which are much less to read.
    pub async fn waiting_ids(&self, project: &str) -> Result<Vec<String>> {
        let select =
            sql!("SELECT id FROM approvals WHERE project = $1 AND state = 'waiting' AND expires > $2", project, now());
        self.query(select).await?.iter().map(|row| Ok(row.text(0)?.into())).collect()
    }

    /// The question whose change set is kept for a key.
    pub async fn kept_for(&self, key: Digest) -> Result<Option<Approval>> {
        let select = sql!("SELECT details FROM approvals WHERE key = $1 AND expires > $2", key, now());
        self.query_one(select).await?.map(|row| row.json(0)).transpose()
    }

    /// Uses up the answer that was left for a question: whether it was yes, and the question.
    pub async fn take_answer(&self, question: Digest) -> Result<Option<(bool, Approval)>> {
        let delete = sql!(
            "DELETE FROM approvals WHERE digest = $1 AND state != 'waiting' AND expires > $2 RETURNING state, details",
            question,
            now()
        );
        self.query_one(delete).await?.map(|row| Ok((row.text(0)? == "approved", row.json(1)?))).transpose()
    }

    /// Drops a question that has been settled.
    pub async fn withdraw(&self, question: Digest) -> Result<()> {
        self.apply(vec![sql!("DELETE FROM approvals WHERE digest = $1", question)]).await.map(drop)
    }

    /// Drops the questions that a run waits for.
    pub async fn withdraw_of_run(&self, owner: &Owner, run: &str) -> Result<()> {
        let delete = sql!(
            "DELETE FROM approvals WHERE project = $1 AND state = 'waiting' AND caller = $2 AND run_id = $3",
            &owner.project,
            &owner.caller,
            run
        );
        self.apply(vec![delete]).await.map(drop)
    }

    /// The kinds of effect that always get a yes in this scope.
    pub async fn standing_kinds(&self, scope: Scope<'_>) -> Result<Vec<String>> {
        let select = sql!(
            "SELECT kind FROM standing_approvals WHERE project = $1 AND caller = $2 AND tool = $3 AND component = $4",
            scope.project,
            scope.caller,
            scope.tool,
            scope.component
        );
        self.query(select).await?.iter().map(|row| Ok(row.text(0)?.into())).collect()
    }

    /// A project's answers of "always".
    pub async fn standing(&self, project: &str) -> Result<Vec<Standing>> {
        let select = sql!(
            "SELECT tool, kind, caller, component FROM standing_approvals WHERE project = $1 ORDER BY 1, 2",
            project
        );
        let standing = |row: &Row| {
            let (tool, kind, caller) = (row.text(0)?.into(), row.text(1)?.into(), row.text(2)?.into());
            Ok(Standing { tool, kind, caller, component: row.digest(3)? })
        };
        self.query(select).await?.iter().map(standing).collect()
    }

    /// Takes back every "always" for a tool, and says how many there were.
    pub async fn revoke(&self, project: &str, tool: &str) -> Result<usize> {
        let delete = sql!("DELETE FROM standing_approvals WHERE project = $1 AND tool = $2 RETURNING 1", project, tool);
        Ok(self.query(delete).await?.len())
    }

    /// Drops expired questions, and returns the ids of the rest, of any project.
    pub async fn collect_approvals(&self) -> Result<Vec<String>> {
        self.apply(vec![sql!("DELETE FROM approvals WHERE expires <= $1", now())]).await?;
        self.query(sql!("SELECT id FROM approvals")).await?.iter().map(|row| Ok(row.text(0)?.into())).collect()
    }
}
