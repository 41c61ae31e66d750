//! One connection: its prepared statements, and a batch as a transaction.

use std::collections::HashMap;

use futures::TryStreamExt;
use futures::future::{join, join_all};
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Error};

use super::values;
use crate::{Row, Statement, Value};

pub struct Connection {
    client: Client,
    prepared: HashMap<(&'static str, Vec<Type>), tokio_postgres::Statement>,
}

/// The rows of a statement, and how many it changed.
type Outcome = Result<(Vec<Row>, u64), Error>;

impl Connection {
    pub fn new(client: Client) -> Self {
        Self { client, prepared: HashMap::new() }
    }

    pub fn is_closed(&self) -> bool {
        self.client.is_closed()
    }

    /// Two round trips however long the batch is: its statements are sent together, then their fate.
    pub async fn transact(&mut self, batch: &[Statement]) -> Result<Option<Vec<Row>>, Error> {
        let mut prepared = Vec::with_capacity(batch.len());
        for statement in batch {
            prepared.push(self.prepare(statement).await?);
        }
        let all = join_all(batch.iter().zip(&prepared).map(|(statement, prepared)| self.execute(statement, prepared)));
        if batch.len() <= 1 {
            return gather(batch, all.await);
        }
        let (begun, outcomes) = join(self.client.batch_execute("BEGIN"), all).await;
        let rows = begun.and_then(|()| gather(batch, outcomes));
        let ended = self.client.batch_execute(if matches!(rows, Ok(Some(_))) { "COMMIT" } else { "ROLLBACK" }).await;
        rows.and_then(|rows| ended.map(|()| rows))
    }

    /// Parameters take the types of their values, as in SQLite. A null has none, so it is written into the text.
    async fn prepare(&mut self, Statement { sql, params, .. }: &Statement) -> Result<tokio_postgres::Statement, Error> {
        let key = (*sql, params.iter().map(values::type_of).collect::<Vec<_>>());
        if let Some(prepared) = self.prepared.get(&key) {
            return Ok(prepared.clone());
        }
        let prepared = self.client.prepare_typed(&with_nulls(sql, params), &key.1).await?;
        self.prepared.insert(key, prepared.clone());
        Ok(prepared)
    }

    async fn execute(&self, statement: &Statement, prepared: &tokio_postgres::Statement) -> Outcome {
        let mut stream = std::pin::pin!(self.client.query_raw(prepared, &statement.params).await?);
        let mut rows = vec![];
        while let Some(row) = stream.try_next().await? {
            rows.push(Row((0..row.len()).map(|column| row.try_get(column)).collect::<Result<_, _>>()?));
        }
        Ok((rows, stream.rows_affected().unwrap_or(0)))
    }
}

/// What follows a guard that changed nothing does not count, even if it failed.
fn gather(batch: &[Statement], outcomes: Vec<Outcome>) -> Result<Option<Vec<Row>>, Error> {
    let mut found = vec![];
    for (statement, outcome) in batch.iter().zip(outcomes) {
        let (rows, changed) = outcome?;
        if statement.is_guard && changed == 0 {
            return Ok(None);
        }
        found.extend(rows);
    }
    Ok(Some(found))
}

fn with_nulls(sql: &str, params: &[Value]) -> String {
    let mut pieces = sql.split('$');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, piece| {
        let (number, rest) = piece.split_at(piece.find(|c: char| !c.is_ascii_digit()).unwrap_or(piece.len()));
        match number.parse::<usize>().ok().and_then(|number| params.get(number.checked_sub(1)?)) {
            Some(Value::Null) => format!("{text}NULL{rest}"),
            _ => format!("{text}${piece}"),
        }
    })
}
