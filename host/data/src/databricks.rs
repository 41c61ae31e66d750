//! Databricks SQL, through its statement API.

use std::time::Duration;

use reqwest::{Client, Method, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use tokio::time::{sleep, timeout, timeout_at};
use toolcell_core::config::data::Address;
use toolcell_core::{Code, Error, Result};
use toolcell_effects::secrets::Scrubber;
use url::Url;

use crate::params::{self, Params};
use crate::tls;
use crate::{Bounds, Column, Database, GRACE, Rows, Statement, forbidden, invalid, lost, read_only, rejected, rows};

/// The API sends at most 25 MiB of rows inline.
const MAX_RESPONSE: usize = 32 << 20;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// For a request that only reads, while the workspace is busy or out of reach.
const TRIES: u32 = 5;

pub const COLUMNS: &str = "
    SELECT concat_ws('.', c.table_catalog, c.table_schema, c.table_name), if(c.ordinal_position <= 1, t.comment, NULL),
        c.column_name, c.full_data_type, NULL, c.comment
    FROM system.information_schema.columns c
    JOIN system.information_schema.tables t USING (table_catalog, table_schema, table_name)
    WHERE c.table_catalog = current_catalog() AND c.table_schema != 'information_schema'
        AND c.table_schema = coalesce(lower(:schema), c.table_schema)
    ORDER BY 1, c.ordinal_position";

#[derive(Default)]
pub struct Http(OnceCell<Client>);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Response {
    statement_id: String,
    status: Status,
    manifest: Manifest,
    result: Option<Chunk>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    state: String,
    error: Option<Problem>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Problem {
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    schema: Columns,
    truncated: bool,
    total_chunk_count: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Columns {
    columns: Vec<ColumnInfo>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ColumnInfo {
    name: String,
    type_name: String,
    type_text: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Chunk {
    data_array: Option<Vec<Vec<Option<String>>>>,
    next_chunk_index: Option<u64>,
}

pub fn workspace(database: &Database, address: &Address) -> Result<Url> {
    let text = database.address(address)?;
    let url = Url::parse(&if text.contains("://") { text } else { format!("https://{text}") }).ok();
    let is_safe = |url: &Url| url.scheme() == "https" || (url.scheme() == "http" && is_local(url));
    url.filter(is_safe).and_then(|url| url.origin().ascii_serialization().parse().ok()).ok_or_else(|| {
        database.unusable("its address is not an `https://` URL", "give the address of the workspace in `databricks`")
    })
}

fn is_local(url: &Url) -> bool {
    url.host_str().is_some_and(tls::is_loopback)
}

/// A workspace, and the token to use there.
pub struct Api<'a> {
    database: &'a Database,
    client: &'a Client,
    workspace: Url,
    token: String,
    scrubber: Scrubber,
}

/// A request that failed, and whether the workspace may have acted on it all the same.
struct Failure(Error, bool);

impl<'a> Api<'a> {
    pub async fn new(database: &'a Database, address: &Address, token: Option<&str>) -> Result<Self> {
        let workspace = workspace(database, address)?;
        let token = match (token, &database.config.token) {
            (Some(token), _) => token.into(),
            (None, Some(source)) => database.around.secrets.read(source)?,
            (None, None) => return Err(database.unusable("it has no token of its own", "add `token`")),
        };
        let (is_plain, is_local) = (workspace.scheme() == "http", is_local(&workspace));
        let build = move || -> Result<Client, Box<dyn std::error::Error + Send + Sync>> {
            let builder = Client::builder()
                .tls_backend_preconfigured(tls::config(is_plain)?)
                .redirect(reqwest::redirect::Policy::none())
                .retry(reqwest::retry::never())
                .connect_timeout(Duration::from_secs(10))
                .pool_idle_timeout(Duration::from_secs(15));
            Ok(if is_local { builder.no_proxy() } else { builder }.build()?)
        };
        let client = database.databricks.0.get_or_try_init(async || tokio::task::spawn_blocking(build).await?).await;
        let client = client.map_err(|cause| database.unavailable(&cause.to_string()))?;
        Ok(Self { database, client, workspace, scrubber: Scrubber::new(std::slice::from_ref(&token)), token })
    }

    async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        body: Option<&Value>,
    ) -> Result<T, Failure> {
        let broke = |cause: reqwest::Error| {
            let may_have_left = !cause.is_connect() && !cause.is_builder();
            let cause = cause.without_url();
            let root = std::iter::successors(Some(&cause as &dyn std::error::Error), |&it| it.source()).last();
            Failure(self.database.unavailable(&root.map(ToString::to_string).unwrap_or_default()), may_have_left)
        };
        let mut url = self.workspace.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.clear().extend(path);
        }
        let request = self.client.request(method, url).bearer_auth(&self.token);
        let mut response = body.into_iter().fold(request, |it, body| it.json(body)).send().await.map_err(broke)?;
        let mut bytes = vec![];
        while let Some(piece) = response.chunk().await.map_err(broke)? {
            bytes.extend_from_slice(&piece);
            if bytes.len() > MAX_RESPONSE {
                return Err(Failure(
                    Error::new(Code::Limit, "Databricks sent more than 32 MiB").hint("ask for less"),
                    true,
                ));
            }
        }
        let (status, bytes) = (response.status(), self.scrubber.bytes(&bytes));
        if status.is_success() {
            let unknown = |cause| Failure(rejected(&format!("Databricks sent an unknown reply: {cause}")), true);
            return serde_json::from_slice(&bytes).map_err(unknown);
        }
        let Problem { message } = serde_json::from_slice(&bytes).unwrap_or_default();
        let cause = format!("Databricks answered {status}: {message}");
        let error = match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                forbidden(&cause).hint("check the token and its grants")
            }
            _ if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                self.database.unavailable(&cause)
            }
            _ => rejected(&cause),
        };
        Err(Failure(error, status.is_server_error()))
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        let mut tried = 0;
        loop {
            tried += 1;
            match self.send(Method::GET, path, None).await {
                Err(Failure(error, _)) if error.retryable && tried < TRIES => sleep(FIRST_PAUSE * (2 << tried)).await,
                result => return result.map_err(|Failure(error, _)| error),
            }
        }
    }

    async fn wait(&self, id: &str, mut response: Response) -> Result<Response> {
        let mut pause = FIRST_PAUSE;
        while matches!(&*response.status.state, "PENDING" | "RUNNING") {
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 3 / 2);
            response = self.get(&at(&[id])).await?;
        }
        Ok(response)
    }

    async fn rows(&self, id: &str, Response { manifest, result, .. }: Response, bounds: &Bounds) -> Result<Rows> {
        let columns = manifest.schema.columns;
        let column = |it: &ColumnInfo| Column { name: it.name.clone(), kind: it.type_text.clone() };
        let mut rows = Rows::new(columns.iter().map(column).collect());
        let first = Chunk { data_array: None, next_chunk_index: (manifest.total_chunk_count > 0).then_some(0) };
        let (mut chunk, mut last) = (result.unwrap_or(first), None);
        loop {
            for row in chunk.data_array.into_iter().flatten() {
                if !rows.push(columns.iter().zip(row).map(|(column, text)| cell(&column.type_name, text)), bounds) {
                    return Ok(rows);
                }
            }
            let Some(next) = chunk.next_chunk_index else { break };
            if last.replace(next) >= Some(next) {
                return Err(rejected("Databricks sent a chunk of the result twice"));
            }
            chunk = self.get(&at(&[id, "result", "chunks", &next.to_string()])).await?;
        }
        rows.truncated |= manifest.truncated;
        Ok(rows)
    }
}

fn at<'a>(rest: &[&'a str]) -> Vec<&'a str> {
    [&["api", "2.0", "sql", "statements"], rest].concat()
}

pub async fn run(
    database: &Database,
    address: &Address,
    statement: &Statement,
    token: Option<&str>,
    bounds: &Bounds,
) -> Result<Rows> {
    let (body, write) = (request(database, statement, bounds)?, statement.write);
    let api = bounds.within(Api::new(database, address, token)).await?;
    let doubted = |error: Error| if write { lost(&error.message) } else { error };
    // This is seen through even after a stop, since only its reply says what to cancel.
    let path = at(&[]);
    let mut submit = std::pin::pin!(api.send::<Response>(Method::POST, &path, Some(&body)));
    let submitted = match bounds.within(async { Ok(submit.as_mut().await) }).await {
        Ok(submitted) => submitted,
        Err(reason) => timeout(GRACE, submit).await.unwrap_or(Err(Failure(reason, true))),
    };
    let response = submitted.map_err(|Failure(error, left)| if left { doubted(error) } else { error })?;
    let id = response.statement_id.clone();
    let is_over = !matches!(&*response.status.state, "PENDING" | "RUNNING");
    let response = match if is_over { Ok(response) } else { bounds.within(api.wait(&id, response)).await } {
        Ok(response) => response,
        Err(error) => {
            let _ = timeout(GRACE, api.send::<Value>(Method::POST, &at(&[&id, "cancel"]), None)).await;
            return Err(doubted(error));
        }
    };
    match (&*response.status.state, &response.status.error) {
        ("SUCCEEDED", _) if write => {
            // It has happened, whatever becomes of its rows.
            let rows = timeout_at(bounds.deadline, api.rows(&id, response, bounds)).await.ok().and_then(Result::ok);
            let mut rows = rows.unwrap_or_else(|| {
                let mut none = Rows::default();
                none.truncated = true;
                none
            });
            let is_counted = rows.columns.first().is_some_and(|column| column.name == "num_affected_rows");
            let counts = rows.whole::<Vec<Option<u64>>>().ok().filter(|_| is_counted);
            rows.changed = counts.and_then(|counts| *counts.first()?.first()?);
            Ok(rows)
        }
        ("SUCCEEDED", _) => bounds.within(api.rows(&id, response, bounds)).await,
        ("FAILED", problem) => {
            let error = rejected(problem.as_ref().map_or("the statement failed", |problem| &problem.message));
            // A script that fails has kept what its earlier statements did.
            const ATOMIC: &str = "insert update delete merge create alter drop truncate with select";
            Err(if starts_with(&statement.sql, ATOMIC) { error } else { doubted(error) })
        }
        (state, _) => Err(doubted(rejected(&format!("the statement ended as `{state}`")))),
    }
}

fn starts_with(sql: &str, words: &str) -> bool {
    let first =
        sql.trim_start().split(|c: char| c.is_ascii_whitespace() || "*(".contains(c)).next().unwrap_or_default();
    words.split(' ').any(|word| word.eq_ignore_ascii_case(first))
}

/// A warehouse has no read-only mode. But it takes one statement, and its parser reads one that starts with these words,
/// or with a parenthesis, as nothing but a query.
fn only_a_query(sql: &str) -> Result<String> {
    if starts_with(sql, "select values show describe desc explain") {
        return Ok(sql.into());
    }
    if starts_with(sql, "with from table") || sql.trim_start().starts_with(['(', '-', '/']) {
        return Ok(format!("(\n{}\n)", sql.trim_end().trim_end_matches(';')));
    }
    Err(read_only())
}

fn request(database: &Database, statement: &Statement, bounds: &Bounds) -> Result<Value> {
    let parameters: Vec<_> = match &statement.params {
        Params::Named(named) => named.iter().map(|(name, value)| parameter(name, value)).collect(),
        none if none.count() == 0 => vec![],
        _ => return Err(invalid("Databricks has only named parameters").hint("write `:name`, and pass an object")),
    };
    let mut body = json!({
        "warehouse_id": database.config.warehouse,
        "statement": if statement.write { statement.sql.clone() } else { only_a_query(&statement.sql)? },
        "parameters": parameters,
        // The id comes at once, so there is never a running statement that cannot be cancelled.
        "wait_timeout": "0s",
        "disposition": "INLINE",
        "format": "JSON_ARRAY",
        "row_limit": bounds.rows + 1,
        "byte_limit": bounds.bytes.saturating_mul(4).min(24 << 20),
    });
    for (key, value) in [("catalog", &database.config.catalog), ("schema", &database.config.schema)] {
        value.iter().for_each(|value| body[key] = json!(value));
    }
    Ok(body)
}

fn parameter(name: &str, value: &Value) -> Value {
    let kind = match value {
        Value::Null => return json!({ "name": name }),
        Value::Bool(_) => "BOOLEAN",
        // `LIMIT` takes no BIGINT.
        Value::Number(number) if number.as_i64().is_some_and(|number| i32::try_from(number).is_ok()) => "INT",
        Value::Number(number) if number.is_i64() => "BIGINT",
        Value::Number(_) => "DOUBLE",
        _ => "STRING",
    };
    json!({"name": name, "value": params::spelt(value), "type": kind})
}

fn cell(kind: &str, text: Option<String>) -> String {
    let Some(text) = text else { return rows::null() };
    let typed = match kind {
        "BYTE" | "SHORT" | "INT" | "LONG" => text.parse().ok().map(rows::integer),
        "FLOAT" | "DOUBLE" => text.parse().ok().map(rows::float),
        "BOOLEAN" => text.parse().ok().map(|value: bool| value.to_string()),
        "BINARY" => Some(json!({ "base64": text }).to_string()),
        "ARRAY" | "MAP" | "STRUCT" => Some(rows::json(&text)),
        _ => None,
    };
    typed.unwrap_or_else(|| rows::text(&text))
}
