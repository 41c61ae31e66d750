//! The results of evals.

use serde::Serialize;
use serde_json::Value;
use toolcell_core::Result;

use crate::database::sql;
use crate::{Row, Store, json};

/// An eval in brief.
#[derive(Clone, Debug, Serialize)]
pub struct EvalSummary {
    /// What [`Store::eval`] finds it by.
    pub id: String,
    /// Where its cases came from.
    pub file: String,
    /// When it began, in milliseconds since 1970.
    pub time: i64,
    /// How many cases it had.
    pub total: i64,
    /// How many of them passed.
    pub passed: i64,
}

impl Store {
    /// Keeps an eval's whole result.
    pub async fn keep_eval(&self, project: &str, about: &EvalSummary, result: &impl Serialize) -> Result<()> {
        let EvalSummary { id, file, time, total, passed } = about;
        let insert = sql!(
            "INSERT INTO evals VALUES ($1, $2, $3, $4, $5, $6, $7)",
            id,
            project,
            file,
            *total,
            *passed,
            json(result)?,
            *time
        );
        self.apply(vec![insert]).await.map(drop)
    }

    /// A project's evals, the newest first.
    pub async fn evals(&self, project: &str, limit: u32) -> Result<Vec<EvalSummary>> {
        let select = sql!(
            "SELECT id, file, time, total, passed FROM evals WHERE project = $1 ORDER BY time DESC LIMIT $2",
            project,
            limit
        );
        let summary = |row: &Row| {
            let (id, file) = (row.text(0)?.into(), row.text(1)?.into());
            Ok(EvalSummary { id, file, time: row.int(2)?, total: row.int(3)?, passed: row.int(4)? })
        };
        self.query(select).await?.iter().map(summary).collect()
    }

    /// An eval's whole result.
    pub async fn eval(&self, project: &str, id: &str) -> Result<Option<Value>> {
        let select = sql!("SELECT result FROM evals WHERE project = $1 AND id = $2", project, id);
        self.query_one(select).await?.map(|row| row.json(0)).transpose()
    }

    /// The whole result of the newest eval of `file`.
    pub async fn last_eval(&self, project: &str, file: &str) -> Result<Option<Value>> {
        let select =
            sql!("SELECT result FROM evals WHERE project = $1 AND file = $2 ORDER BY time DESC LIMIT 1", project, file);
        self.query_one(select).await?.map(|row| row.json(0)).transpose()
    }

    /// Deletes a project's evals from before `time`, which hold prompts and answers as runs do.
    pub async fn collect_evals(&self, project: &str, time: i64) -> Result<()> {
        self.apply(vec![sql!("DELETE FROM evals WHERE project = $1 AND time < $2", project, time)]).await.map(drop)
    }
}
