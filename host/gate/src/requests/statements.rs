//! A cell's statements on databases. Writes take the way of write requests, through the journal.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use serde::Deserialize;
use toolcell_core::config::data::Connection;
use toolcell_core::text::clip;
use toolcell_core::{Action, Code, Denial, Digest, Error, Result};
use toolcell_data::{Database, Params, Rows, Statement};
use toolcell_effects::http::{Refusal, Response, SendError};

use super::{Attempt, Write, Writes};

/// Of a statement, what the record and the journal keep.
const MAX_RECORDED: usize = 1000;
/// Of a write's parameters, what a person is shown. Each value gets an equal share.
const MAX_SHOWN: usize = 64 << 10;

/// The arguments of any operation.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Asked {
    connection: Option<String>,
    sql: String,
    params: Option<Params>,
    search: String,
    offset: usize,
}

/// A statement that is allowed to change a database.
pub struct Change {
    pub database: Arc<Database>,
    pub statement: Statement,
    /// Two with the same fingerprint are the same effect.
    pub fingerprint: Digest,
}

impl Change {
    /// What stands in the journal in place of a URL. See [`Action::sent`].
    pub fn target(&self) -> String {
        format!("{}: {}", self.database.name(), clip(&self.statement.sql, MAX_RECORDED))
    }

    /// The parameters, one a line. A long value does not hide those after it.
    pub fn shown_params(&self) -> String {
        let values: Vec<_> = match &self.statement.params {
            Params::Named(values) => {
                values.iter().map(|(name, value)| (format!(":{}", clip(name, 64)), value)).collect()
            }
            Params::Positional(values) => values.iter().zip(1..).map(|(value, n)| (n.to_string(), value)).collect(),
        };
        let share = (MAX_SHOWN / values.len().max(1)).max(32);
        values.iter().map(|(name, value)| format!("{name} = {}\n", clip(&value.to_string(), share))).collect()
    }
}

impl Attempt {
    /// Answers an operation of `toolcell:sql`. The guest hears only of failures that it may handle.
    pub(super) async fn sql(&self, operation: &str, arguments: &str, writes: &mut Writes) -> Result<String> {
        self.operate(operation, arguments, writes).await.inspect_err(|error| {
            if !matches!(error.code, Code::ToolError | Code::Denied | Code::InvalidArguments) {
                self.control.end(error.clone());
            }
        })
    }

    async fn operate(&self, operation: &str, arguments: &str, writes: &mut Writes) -> Result<String> {
        self.control.ended().map_or(Ok(()), Err)?;
        let (flight, cap) = (&self.flight, self.flight.tool.granted.limits.requests);
        writes.statements += 1;
        if writes.statements > cap {
            let error = Error::new(Code::Limit, format!("the tool ran more than {cap} statements"));
            return Err(error.hint("raise `requests` in its section"));
        }
        let invalid = |cause: &str| Error::new(Code::InvalidArguments, clip(cause, 500));
        let mut asked: Asked = serde_json::from_str(arguments).map_err(|cause| invalid(&cause.to_string()))?;
        if !matches!(operation, "query" | "execute" | "schema") {
            return Err(invalid(&format!("there is no operation `{operation}`")));
        }
        // Whatever its cell asks for, a named tool runs its own statement.
        let (name, statement) = match &flight.tool.named {
            Some(named) => {
                let arguments = serde_json::from_str(&flight.arguments).unwrap_or_default();
                (named.connection.clone(), named.statement(&arguments)?)
            }
            None => {
                let (sql, params) = (std::mem::take(&mut asked.sql), asked.params.take().unwrap_or_default());
                let write = operation == "execute";
                (flight.tool.connection(asked.connection.take(), write)?, Statement { sql, params, write })
            }
        };
        let access = if statement.write { "sql_write" } else { "sql_read" };
        let on_record = |error: &Error| match error.code {
            Code::Denied => flight.denials.push(Denial::new(access, &name, clip(&error.message, 300), None)),
            _ => Ok(()),
        };
        if let Err(denial) = flight.tool.explain_sql(&name, statement.write) {
            let error = Error::new(Code::Denied, denial.to_string());
            return flight.denials.push(denial).and(Err(error));
        }
        let identity = flight.identity.as_deref();
        let database = flight
            .gate
            .database_of(&flight.tool.granted, &name, statement.write)
            .and_then(|it| it.acting(identity).map(drop).and(Ok(it)));
        // No other statement would fare better, so the call ends.
        let database =
            database.inspect_err(|error| self.control.end(on_record(error).err().unwrap_or(error.clone())))?;

        let (deadline, stop) = (self.control.deadline(), self.over.clone());
        let result = match operation {
            _ if statement.write => self.change(database, statement, writes).await,
            "schema" => {
                let schema = database.live_schema(identity, deadline, stop).await;
                schema.map(|schema| schema.page(&asked.search, asked.offset).to_string())
            }
            _ => database.run(&statement, identity, deadline, stop).await.map(|rows| json(&rows)),
        };
        result.or_else(|error| on_record(&error).and(Err(error)))
    }

    async fn change(&self, database: Arc<Database>, statement: Statement, writes: &mut Writes) -> Result<String> {
        statement.check()?;
        let Connection { as_caller, .. } = database.config();
        let user = self.flight.identity.as_ref().filter(|_| *as_caller).map_or("", |identity| &identity.user);
        let params = Digest::of_json(&serde_json::to_value(&statement.params).unwrap_or_default());
        let [method, name, user, sql] = [Action::STATEMENT, database.name(), user, &statement.sql].map(str::as_bytes);
        let fingerprint = Digest::of_parts(&[method, name, user, sql, &params.0]);
        let reply = self.write(Write::Statement(Change { database, statement, fingerprint }), writes).await?;
        let body = reply.map_or_else(|_| futures::stream::empty().boxed(), |response| response.body);
        let body = body.map_ok(Vec::from).try_concat().await.ok().and_then(|body| String::from_utf8(body).ok());
        // An operator's `--happened` has no rows, and an old result may have been collected.
        Ok(body.filter(|body| body.starts_with(r#"{"columns":"#)).unwrap_or_else(|| json(&Rows::default())))
    }

    /// Runs a write that is journaled. Any failure but doubt has changed nothing.
    pub(super) async fn apply(&self, change: Change) -> Result<Response, SendError> {
        let (identity, deadline) = (self.flight.identity.as_deref(), self.control.deadline());
        match change.database.run(&change.statement, identity, deadline, self.over.clone()).await {
            Ok(rows) => {
                let body = futures::stream::iter([Ok(json(&rows).into())]).boxed();
                Ok(Response { status: 200, headers: http::HeaderMap::new(), body })
            }
            Err(error) if error.code == Code::InDoubt => Err(SendError::Lost(error.message)),
            Err(error) => Err(SendError::Refused(Refusal::Fatal(error))),
        }
    }
}

fn json(rows: &Rows) -> String {
    serde_json::to_string(rows).unwrap_or_default()
}
