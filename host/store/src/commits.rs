//! The journal of file commits. A row is `open` from its intent until it is `done`.

use serde::{Deserialize, Serialize};
use toolcell_core::{Digest, Result};

use crate::audit::Entry;
use crate::database::sql;
use crate::keys::Success;
use crate::runs::Owner;
use crate::{Lock, Row, Statement, Store, json, now};

/// All that is needed to end the call, so that another process can do it after a crash.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Intent {
    /// The call's record.
    pub entry: Entry,
    /// The key that succeeds with it.
    pub key: Option<Digest>,
    /// The call's result.
    pub result: Success,
    /// The commits that this one takes back.
    pub undoes: Vec<String>,
}

/// A commit that has ended.
pub struct Committed {
    /// The call that made it.
    pub call_id: String,
    /// The tool of that call.
    pub tool: String,
    /// Whether it has been taken back.
    pub undone: bool,
}

/// Journals a commit that is about to change files.
pub fn intend(intent: &Intent) -> Result<Statement> {
    let Entry { call_id, project, run_id, caller, tool, .. } = &intent.entry;
    Ok(sql!(
        "INSERT INTO commits (call_id, project, run_id, state, intent, time, caller, tool)
         VALUES ($1, $2, $3, 'open', $4, $5, $6, $7)",
        call_id,
        project,
        run_id.as_ref(),
        json(intent)?,
        now(),
        caller,
        tool
    ))
}

/// Marks a commit as done.
pub fn finish(intent: &Intent) -> Vec<Statement> {
    let done = sql!("UPDATE commits SET state = 'done', intent = NULL WHERE call_id = $1", &intent.entry.call_id);
    let undone = intent
        .undoes
        .iter()
        .map(|id| sql!("UPDATE commits SET undone_by = $2 WHERE call_id = $1", id, &intent.entry.call_id));
    undone.chain([done]).collect()
}

/// Drops a commit that was reverted, or whose undo data has been collected.
pub fn forget(call_id: &str) -> Statement {
    sql!("DELETE FROM commits WHERE call_id = $1", call_id)
}

impl Store {
    /// One commit at a time, since the folders of different projects may overlap.
    pub async fn lock_commits(&self) -> Result<Lock> {
        self.lock("commits").await
    }

    /// Commits that have not ended. To the holder of the commit lock, their owners are dead.
    pub async fn open_commits(&self) -> Result<Vec<Intent>> {
        let open = self.query(sql!("SELECT intent FROM commits WHERE state = 'open' ORDER BY seq")).await?;
        open.iter().map(|row| row.json(0)).collect()
    }

    /// The commits of a call or of a run of the owner's, oldest first. The machine's own user may name any call.
    pub async fn commits_by(&self, owner: &Owner, id: &str) -> Result<Vec<Committed>> {
        let select = sql!(
            "WITH RECURSIVE undos (seq, call_id, tool, undone_by, depth) AS (
                 SELECT seq, call_id, tool, undone_by, 0 FROM commits
                 WHERE project = $1 AND (call_id = $2 AND $3 IN (caller, 'local') OR run_id = $2 AND caller = $3)
                 UNION ALL SELECT undos.seq, undos.call_id, undos.tool, commits.undone_by, depth + 1
                 FROM undos JOIN commits ON commits.call_id = undos.undone_by
             ) SELECT call_id, tool, MAX(depth) FROM undos GROUP BY seq, call_id, tool ORDER BY seq",
            &owner.project,
            id,
            &owner.caller
        );
        // An undo can be undone, and so on.
        let committed = |row: &Row| {
            Ok(Committed { call_id: row.text(0)?.into(), tool: row.text(1)?.into(), undone: row.int(2)? % 2 == 1 })
        };
        self.query(select).await?.iter().map(committed).collect()
    }

    /// Drops a project's ended commits from before `time`.
    pub async fn collect_commits(&self, project: &str, time: i64) -> Result<usize> {
        let delete =
            sql!("DELETE FROM commits WHERE project = $1 AND time < $2 AND state != 'open' RETURNING 1", project, time);
        Ok(self.query(delete).await?.len())
    }

    /// The calls, of any project, whose undo data is still needed.
    pub async fn committed_calls(&self) -> Result<Vec<String>> {
        self.query(sql!("SELECT call_id FROM commits")).await?.iter().map(|row| Ok(row.text(0)?.into())).collect()
    }
}
