//! The bundled `databricks` tools. The host adds the token to their requests.

use std::collections::BTreeMap;
use std::time::Duration;

use toolcell_sdk::http::{self, Url};
use toolcell_sdk::serde_json::{self, Value, json};
use toolcell_sdk::{Failure, Result, Secret, context, tool};

toolcell_sdk::component! {
    tools: [genie, vector_search],
    http: ["*"],
    env: ["DATABRICKS_HOST", "GENIE_SPACE", "VECTOR_INDEX"],
    secrets: [Secret::new("DATABRICKS_TOKEN", "*").header("Authorization").prefix("Bearer ")],
}

/// In one result.
const MAX_ROWS: usize = 1000;
const MAX_BYTES: usize = 1 << 20;
/// At this pace, five minutes take well under the 100 requests that a call has by default.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const TRIES: u32 = 3;

/// Ask a Genie space a question about its data. Returns its answer, the SQL that it ran, and the rows.
#[tool(effect = "read")]
fn genie(
    question: &str,
    /// From an earlier answer, to follow up on it.
    conversation_id: Option<&str>,
    /// The id of the space, if not the configured one.
    space: Option<String>,
) -> Result<Value> {
    let space = format!("genie/spaces/{}", segment(&setting(space, "space", "GENIE_SPACE")?)?);
    let path = match conversation_id {
        Some(id) => format!("{space}/conversations/{}/messages", segment(id)?),
        None => format!("{space}/start-conversation"),
    };
    let asked = send(&path, Some(&json!({ "content": question })))?;
    let conversation = id_in(&asked, "conversation_id")?;
    let path = format!("{space}/conversations/{conversation}/messages/{}", id_in(&asked, "message_id")?);
    let (mut pause, mut polls) = (Duration::from_millis(250), 0.0);
    let message = loop {
        let message = send(&path, None)?;
        match message["status"].as_str().unwrap_or_default() {
            "COMPLETED" => break message,
            status @ ("FAILED" | "CANCELLED" | "QUERY_RESULT_EXPIRED") => {
                let cause = message["error"]["error"].as_str().unwrap_or("it gave no reason");
                return Err(Failure::new(format!("Genie's answer ended as {status}: {cause}")).kind("genie"));
            }
            status => context::progress(polls, None, Some(status)),
        }
        std::thread::sleep(pause);
        (pause, polls) = (LONGEST_PAUSE.min(pause * 2), polls + 1.0);
    };
    let (mut texts, mut queries) = (vec![], vec![]);
    for attachment in items(&message["attachments"]) {
        texts.extend(attachment["text"]["content"].as_str());
        if let Some(query) = attachment.get("query").filter(|query| query.is_object()) {
            let found =
                send(&format!("{path}/attachments/{}/query-result", id_in(attachment, "attachment_id")?), None)?;
            let mut result = statement_rows(&found["statement_response"])?;
            (result["sql"], result["description"]) = (query["query"].clone(), query["description"].clone());
            queries.push(result);
        }
    }
    Ok(json!({"answer": texts.join("\n\n"), "queries": queries, "conversation_id": conversation}))
}

fn statement_rows(response: &Value) -> Result<Value> {
    if let Some(state) = response["status"]["state"].as_str().filter(|state| *state != "SUCCEEDED") {
        let cause = response["status"]["error"]["message"].as_str().unwrap_or("ask again");
        return Err(Failure::new(format!("Genie's query is {state}: {cause}")).kind("genie"));
    }
    let (mut rows, mut chunk) = (Rows::default(), response["result"].clone());
    while rows.extend(&chunk["data_array"], MAX_ROWS)
        && let Some(next) = chunk["next_chunk_index"].as_u64()
    {
        chunk = send(&format!("sql/statements/{}/result/chunks/{next}", id_in(response, "statement_id")?), None)?;
    }
    // A result may also be left out whole, and then only the manifest tells.
    let manifest = &response["manifest"];
    rows.truncated |=
        manifest["truncated"] == true || manifest["total_row_count"].as_u64() > Some(rows.all.len() as u64);
    Ok(rows.with_columns(&manifest["schema"]["columns"]))
}

/// Search a vector index for the rows closest to a text. The last column is the score.
#[tool(effect = "read")]
fn vector_search(
    query: &str,
    /// The columns to return.
    #[schemars(length(min = 1))]
    columns: Vec<String>,
    #[default(5)]
    #[schemars(range(min = 1, max = 1000))]
    limit: usize,
    /// Such as {"year >=": 2020, "lang": ["en", "de"]}.
    filters: Option<BTreeMap<String, Value>>,
    /// Match keywords too.
    #[default(false)]
    hybrid: bool,
    /// The index as catalog.schema.name, if not the configured one.
    index: Option<String>,
) -> Result<Value> {
    let path = format!("vector-search/indexes/{}", segment(&setting(index, "index", "VECTOR_INDEX")?)?);
    let kind = if hybrid { "HYBRID" } else { "ANN" };
    let mut body = json!({"query_text": query, "columns": columns, "num_results": limit, "query_type": kind});
    if let Some(filters) = filters {
        body["filters_json"] = serde_json::to_string(&filters)?.into();
    }
    let (mut rows, mut page) = (Rows::default(), send(&format!("{path}/query"), Some(&body))?);
    let columns = page["manifest"]["columns"].take();
    // An empty page can have more after it.
    while rows.extend(&page["result"]["data_array"], limit)
        && rows.all.len() < limit
        && let Some(token) = page["next_page_token"].as_str().filter(|token| !token.is_empty())
    {
        page = send(&format!("{path}/query-next-page"), Some(&json!({ "page_token": token })))?;
    }
    Ok(rows.with_columns(&columns))
}

#[derive(Default)]
struct Rows {
    all: Vec<Value>,
    bytes: usize,
    truncated: bool,
}

impl Rows {
    /// Says whether they all fitted.
    fn extend(&mut self, more: &Value, limit: usize) -> bool {
        for row in items(more) {
            self.bytes += row.to_string().len();
            if self.all.len() == limit || self.bytes > MAX_BYTES {
                self.truncated = true;
                break;
            }
            self.all.push(row.clone());
        }
        !self.truncated
    }

    fn with_columns(self, columns: &Value) -> Value {
        let names: Vec<_> = items(columns).iter().map(|column| &column["name"]).collect();
        json!({"columns": names, "rows": self.all, "truncated": self.truncated})
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn setting(given: Option<String>, argument: &str, variable: &str) -> Result<String> {
    let missing = || Failure::new(format!("give `{argument}`, or set `{variable}` in the section's `env`"));
    given.or_else(|| std::env::var(variable).ok()).ok_or_else(missing)
}

/// An id or a name that stays one segment of a path.
fn segment(text: &str) -> Result<&str> {
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c)) && !text.trim_matches('.').is_empty();
    if is_plain {
        Ok(text)
    } else {
        Err(Failure::new(format!("`{text}` is not an id or a name")).kind("invalid_arguments"))
    }
}

fn id_in<'a>(reply: &'a Value, key: &str) -> Result<&'a str> {
    segment(reply[key].as_str().ok_or_else(|| format!("Databricks sent no `{key}`"))?)
}

/// A POST if there is a body. A GET is tried again while the workspace is busy.
fn send(path: &str, body: Option<&Value>) -> Result<Value> {
    let host = std::env::var("DATABRICKS_HOST").map_err(|_| "set `DATABRICKS_HOST` in the section's `env`")?;
    let workspace = Url::parse(&if host.contains("://") { host } else { format!("https://{host}") })?;
    let url = workspace.join(&format!("/api/2.0/{path}"))?;
    let mut tried = 0;
    loop {
        tried += 1;
        let request = body.map_or_else(|| http::get(url.as_str()), |body| http::post(url.as_str()).json(body));
        match request.redirects(0).send()?.success() {
            Err(failure) if failure.retryable && body.is_none() && tried < TRIES => {
                std::thread::sleep(Duration::from_secs(tried.into()));
            }
            response => return response?.json(),
        }
    }
}
