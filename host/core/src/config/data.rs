//! `[connections.NAME]`, a section's named statements, and an agent's `data`.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Map, Value};
use url::Url;

use super::{Config, SecretSource, Section, Size, Source, Span};
use crate::access::Paths;
use crate::text::{clip, nearest};
use crate::{Digest, Error, Result};

/// A database that the host holds for its tools. Exactly one of `sqlite`, `postgres` and `databricks` is set.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table, such as `[connections.shop]` with `sqlite` under it")]
pub struct Connection {
    /// The file of an SQLite database.
    pub sqlite: Option<PathBuf>,
    /// The URL of a PostgreSQL database.
    pub postgres: Option<Address>,
    /// The URL of a Databricks workspace.
    pub databricks: Option<Address>,

    /// For PostgreSQL.
    pub password: Option<SecretSource>,
    /// A PEM file of the authorities that may vouch for the PostgreSQL server, in place of the system's.
    pub ca: Option<PathBuf>,
    /// For Databricks.
    pub token: Option<SecretSource>,
    /// The Databricks SQL warehouse.
    pub warehouse: Option<String>,
    /// Where Databricks looks for a schema's name.
    pub catalog: Option<String>,
    /// Where a table's name is looked for.
    pub schema: Option<String>,

    /// Statements run with the caller's role or token, and never with the connection's own.
    pub as_caller: bool,
    /// The PostgreSQL role of each user. Without it, a user's role is the one of the same name.
    pub roles: Option<BTreeMap<String, String>>,

    /// The most rows in one result.
    pub max_rows: Option<NonZeroU32>,
    /// The most bytes in one result.
    pub max_bytes: Option<Size>,
    /// For one statement. The call's own `timeout` holds too.
    pub timeout: Option<Span>,

    /// The tables that may be used.
    pub tables: Option<Tables>,
    /// A file that describes the tables.
    pub schema_file: Option<PathBuf>,
    /// Whether an agent's tables may be read from the database before a run.
    pub introspect: Option<bool>,
}

/// The kind of a database, and where it is.
#[derive(Clone, Copy, Debug)]
pub enum Engine<'a> {
    /// The database's file.
    Sqlite(&'a PathBuf),
    /// The database's address.
    Postgres(&'a Address),
    /// The workspace's address.
    Databricks(&'a Address),
}

impl Engine<'_> {
    /// The dialect of SQL, as people call it.
    pub fn dialect(self) -> &'static str {
        match self {
            Self::Sqlite(_) => "SQLite",
            Self::Postgres(_) => "PostgreSQL",
            Self::Databricks(_) => "Databricks SQL",
        }
    }
}

/// A URL with no password in it, or the secret that holds a URL.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Address {
    /// Written out.
    Url(Url),
    /// Kept as a secret.
    Secret(SecretSource),
}

impl TryFrom<String> for Address {
    type Error = &'static str;

    // The text may hold a password, so no message repeats it.
    fn try_from(text: String) -> Result<Self, Self::Error> {
        const FORMS: &str = "write a URL with its scheme, or `env:NAME`, `file:PATH` or `secret:NAME` for one";
        if !text.contains("://") {
            return text.try_into().map(Self::Secret).map_err(|_| FORMS);
        }
        let url = Url::parse(text.trim()).map_err(|_| FORMS)?;
        if url.password().is_some() || url.query_pairs().any(|(name, _)| name == "password") {
            return Err("the URL has a password in it; leave that out, and write `password = \"env:NAME\"`");
        }
        Ok(Self::Url(url))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Url(url) => url.fmt(f),
            Self::Secret(source) => source.fmt(f),
        }
    }
}

/// What an agent is told of a database. It grants and hides nothing.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged, expecting = "`tables` is a list of names, or a table such as `{ orders = [\"id(INTEGER)\"] }`")]
pub enum Tables {
    /// Only these, with their columns from the baked file or the database.
    Names(Vec<String>),
    /// Tables by name, each with the columns that may be used.
    Columns(BTreeMap<String, Vec<String>>),
}

impl Connection {
    /// `max_rows`, where the config sets none.
    pub const DEFAULT_ROWS: u32 = 1000;
    /// `max_bytes`, where the config sets none.
    pub const DEFAULT_BYTES: Size = Size(1 << 20);
    /// The default `output` of a section, less room for the columns.
    pub const MAX_BYTES: Size = Size(15 << 20);

    /// The kind of database, and where it is.
    pub fn engine(&self) -> Result<Engine<'_>> {
        match (&self.sqlite, &self.postgres, &self.databricks) {
            (Some(path), None, None) => Ok(Engine::Sqlite(path)),
            (None, Some(address), None) => Ok(Engine::Postgres(address)),
            (None, None, Some(address)) => Ok(Engine::Databricks(address)),
            _ => Err(Error::config("a connection has exactly one of `sqlite`, `postgres` and `databricks`")
                .hint("write, for example, `sqlite = \"shop.db\"`")),
        }
    }

    /// The secret that holds the address, if one does.
    pub fn secret_address(&self) -> Option<&SecretSource> {
        match self.postgres.as_ref().or(self.databricks.as_ref())? {
            Address::Secret(source) => Some(source),
            Address::Url(_) => None,
        }
    }

    /// The file in `ca`, or else the `sslrootcert` of a URL that is written out.
    pub fn authorities(&self) -> Option<PathBuf> {
        self.ca.clone().or_else(|| {
            let Address::Url(url) = self.postgres.as_ref()? else { return None };
            let (_, path) = url.query_pairs().filter(|(name, _)| name == "sslrootcert").last()?;
            (path != "system").then(|| PathBuf::from(&*path))
        })
    }

    /// Where its credentials come from.
    pub fn secrets(&self) -> impl Iterator<Item = &SecretSource> {
        let url = self.secret_address().filter(|_| self.postgres.is_some());
        url.into_iter().chain(&self.password).chain(&self.token)
    }

    /// The file that `toolcell schema refresh` writes for the connection called `name`.
    pub fn schema_file(&self, name: &str) -> PathBuf {
        self.schema_file.clone().unwrap_or_else(|| format!("{name}.schema.json").into())
    }

    /// What it reaches and as whom, in plain words. Trust covers this.
    pub(crate) fn reach(&self, paths: &impl Paths) -> String {
        let source = |source: &SecretSource| match source {
            SecretSource::File(path) => SecretSource::File(paths.file(path)).to_string(),
            other => other.to_string(),
        };
        let mut parts = vec![];
        parts.extend(self.sqlite.iter().map(|path| format!("opens {}", paths.file(path).display())));
        parts.extend(self.postgres.iter().chain(&self.databricks).map(|address| match address {
            Address::Url(url) => format!("reaches {url}"),
            Address::Secret(from) => format!("reaches the address in {}", source(from)),
        }));
        parts.extend(self.password.iter().chain(&self.token).map(|from| format!("with the secret {}", source(from))));
        parts.extend(self.ca.iter().map(|path| format!("trusting {}", paths.file(path).display())));
        let places = [&self.warehouse, &self.catalog, &self.schema].into_iter().flatten();
        parts.extend(places.map(|place| format!("in `{place}`")));
        parts.extend(self.as_caller.then(|| "as the caller".into()));
        parts.extend(self.roles.iter().flatten().map(|(user, role)| format!("`{user}` as `{role}`")));
        parts.extend(self.schema_file.iter().map(|path| format!("with its schema in {}", paths.file(path).display())));
        parts.join(", ")
    }

    fn check(&self, name: &str) -> Result<()> {
        let fail = |message: String, hint: &str| Err(Error::config(message).hint(hint));
        if !is_name(name) {
            return fail("a connection's name is 1 to 64 letters, digits and `_`".into(), "rename it");
        }
        let engine = self.engine()?;
        let (postgres, databricks) = (self.postgres.is_some(), self.databricks.is_some());
        for (key, is_set, applies) in [
            ("password", self.password.is_some(), postgres),
            ("ca", self.ca.is_some(), postgres),
            ("roles", self.roles.is_some(), postgres),
            ("token", self.token.is_some(), databricks),
            ("warehouse", self.warehouse.is_some(), databricks),
            ("catalog", self.catalog.is_some(), databricks),
            ("schema", self.schema.is_some(), postgres || databricks),
            ("as_caller", self.as_caller, postgres || databricks),
        ] {
            if is_set && !applies {
                return fail(format!("`{key}` cannot be used with {}", engine.dialect()), "remove it");
            }
        }
        if self.secrets().chain(self.secret_address()).any(|source| *source == SecretSource::Caller) {
            return fail(
                "`caller:token` cannot be used in a connection".into(),
                "write `as_caller = true` in its place",
            );
        }
        if self.roles.is_some() && !self.as_caller {
            return fail("`roles` would not be used".into(), "add `as_caller = true`");
        }
        if self.max_bytes.is_some_and(|size| size > Self::MAX_BYTES || size.0 == 0) {
            return fail(format!("`max_bytes` must be above zero and at most {}", Self::MAX_BYTES), "correct it");
        }
        match engine {
            Engine::Sqlite(path) if path.as_os_str().is_empty() || path.starts_with("~") => {
                fail("`sqlite` is not the path of a file".into(), "write the path in full")
            }
            Engine::Postgres(Address::Url(url)) if !matches!(url.scheme(), "postgres" | "postgresql") => {
                fail("`postgres` is not a PostgreSQL URL".into(), "write `postgres://USER@HOST/DATABASE`")
            }
            Engine::Databricks(_) if self.warehouse.is_none() => {
                fail("`databricks` needs a `warehouse`".into(), "add the id of a SQL warehouse")
            }
            Engine::Databricks(_) if self.token.is_none() && !self.as_caller => fail(
                "`databricks` needs a `token`".into(),
                "add `token = \"env:DATABRICKS_TOKEN\"`, or `as_caller = true`",
            ),
            _ => Ok(()),
        }
    }
}

/// `[tools.SECTION.queries.NAME]`: a statement that is a tool of its own.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `connection` and `sql`")]
pub struct Query {
    /// The connection's name.
    pub connection: String,
    /// Its parameters are written `:name`.
    pub sql: String,
    /// What models are told about it.
    #[serde(default)]
    pub description: String,
    /// Its parameters, by name.
    #[serde(default)]
    pub params: BTreeMap<String, Param>,
    /// Whether it changes data.
    #[serde(default)]
    pub write: bool,
}

/// A parameter's JSON Schema, or the name of its type alone. One with a `default` may be left out.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub struct Param {
    /// The JSON Schema that a value must fit.
    pub schema: Map<String, Value>,
    /// It is NULL when it is left out.
    pub optional: bool,
}

impl TryFrom<Value> for Param {
    type Error = String;

    fn try_from(written: Value) -> Result<Self, String> {
        const TYPES: [&str; 6] = ["string", "integer", "number", "boolean", "array", "object"];
        const KEYS: &str = "type description default enum format pattern minimum maximum minLength maxLength items \
            minItems maxItems";
        let mut schema = match written {
            Value::Object(schema) => schema,
            kind => Map::from_iter([("type".into(), kind)]),
        };
        let optional = schema.remove("optional").map_or(Some(false), |value| value.as_bool());
        if let Some(key) = schema.keys().find(|key| !KEYS.split(' ').any(|known| known == *key)) {
            return Err(format!("a parameter has no `{key}`; it has optional, {}", KEYS.replace(' ', ", ")));
        }
        if !schema.get("type").and_then(Value::as_str).is_some_and(|kind| TYPES.contains(&kind)) {
            return Err(format!("a parameter's type is one of {}", TYPES.join(", ")));
        }
        Ok(Self { schema, optional: optional.ok_or("`optional` is true or false")? })
    }
}

/// `[tools.SECTION.functions.NAME]`: a function of the database that is a tool of its own.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `connection`")]
pub struct Function {
    /// The connection's name.
    pub connection: String,
    /// Its name in the database, if that is not the tool's.
    pub name: Option<String>,
    /// Replaces the function's comment.
    pub description: Option<String>,
    /// Whether it changes data.
    #[serde(default)]
    pub write: bool,
}

/// An agent's `data`: the databases that it knows before the first question.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, such as `{ connections = [\"shop\"] }`")]
pub struct DataAgent {
    /// The connections that it works with.
    pub connections: Vec<String>,
    /// Whom it speaks as.
    pub persona: Option<String>,
    /// What it is for.
    pub objective: Option<String>,
    /// What ties the rows of one source to those of another.
    pub join_key: Option<String>,
}

impl Section {
    /// Each connection that its tools may use, and whether for writing. One may come more than once.
    pub fn connections(&self) -> impl Iterator<Item = (&str, bool)> {
        let free = self.sql_read.iter().map(|name| (name, false)).chain(self.sql_write.iter().map(|name| (name, true)));
        let queries = self.queries.values().map(|query| (&query.connection, query.write));
        let functions = self.functions.values().map(|function| (&function.connection, function.write));
        free.chain(queries).chain(functions).map(|(name, write)| (name.as_str(), write))
    }

    /// Whether it is the bundled `sql` tool, which runs named statements.
    pub fn is_bundled_sql(&self) -> bool {
        matches!(&self.source, Source::Builtin(name) if name == "sql")
    }

    /// What it may do in databases, in plain words. Trust covers this list.
    pub(crate) fn sql_reach(&self) -> Vec<String> {
        let how = |write| if write { "changing" } else { "reading" };
        let mut may: Vec<_> =
            self.sql_read.iter().chain(&self.sql_write).map(|name| format!("run any query on `{name}`")).collect();
        may.extend(self.sql_write.iter().map(|name| format!("change `{name}`")));
        may.extend(self.queries.values().map(|Query { connection, sql, write, .. }| {
            format!("run `{}` ({}), {} `{connection}`", clip(sql, 200), Digest::of(sql), how(*write))
        }));
        may.extend(self.functions.iter().map(|(tool, Function { connection, name, write, .. })| {
            format!("call `{}`, {} `{connection}`", name.as_ref().unwrap_or(tool), how(*write))
        }));
        may
    }
}

impl Config {
    /// Where the credentials of all the connections come from.
    pub fn connection_secrets(&self) -> impl Iterator<Item = &SecretSource> {
        self.connections.values().flat_map(Connection::secrets)
    }

    /// Fails with the nearest name if there is no such connection.
    pub fn connection(&self, name: &str) -> Result<&Connection> {
        self.connections.get(name).ok_or_else(|| {
            let hint = match nearest(name, self.connections.keys().map(String::as_str)) {
                Some(guess) => format!("did you mean `{guess}`?"),
                None => "define it in a `[connections.NAME]` table".into(),
            };
            Error::config(format!("there is no connection `{}`", clip(name, 100))).hint(hint)
        })
    }

    pub(super) fn check_data(&self) -> Result<()> {
        for (name, connection) in &self.connections {
            let place = |error: &Error| self.place(&["connections", name], &error.message);
            connection
                .check(name)
                .map_err(|error| error.clone().at(format!("{}: [connections.{name}]", place(&error))))?;
        }
        self.sections().try_for_each(|(name, section)| self.check_sql(section).map_err(|it| self.in_section(name, it)))
    }

    fn check_sql(&self, section: &Section) -> Result<()> {
        let fail = |message: String, hint: &str| Err(Error::config(message).hint(hint));
        section.connections().try_for_each(|(name, _)| self.connection(name).map(drop))?;
        let params = section.queries.values().flat_map(|query| query.params.keys());
        if let Some(name) = section.queries.keys().chain(section.functions.keys()).chain(params).find(|it| !is_name(it))
        {
            return fail(format!("the name `{name}` is not 1 to 64 letters, digits and `_`"), "rename it");
        }
        let has_named = !section.queries.is_empty() || !section.functions.is_empty();
        if has_named && !section.is_bundled_sql() {
            return fail("`queries` and `functions` need the bundled tool".into(), "write `source = \"builtin:sql\"`");
        }
        if section.is_bundled_sql() && section.connections().next().is_none() {
            return fail("it is granted no connection".into(), "add `sql_read = [\"NAME\"]`, or a named query");
        }
        let is_sqlite = |function: &Function| self.connection(&function.connection).is_ok_and(|it| it.sqlite.is_some());
        if let Some((name, _)) = section.functions.iter().find(|(_, function)| is_sqlite(function)) {
            return fail(format!("`{name}` is on SQLite, which stores no functions"), "write it under `queries`");
        }
        match section.http.iter().find(|rule| rule.url.has_wildcard_host()) {
            Some(rule) if section.connections().next().is_some() && !section.files_with_wildcard_hosts => fail(
                format!("a database together with the wildcard host in `{rule}` lets a GET carry its rows away"),
                "name the hosts, or accept the risk with `files_with_wildcard_hosts = true`",
            ),
            _ => Ok(()),
        }
    }

    /// Fails unless some tool can use each connection of a data agent.
    pub fn check_data_agent(&self, agent: &DataAgent) -> Result<()> {
        if agent.connections.is_empty() {
            return Err(Error::config("`data` has no `connections`").hint("name at least one"));
        }
        for name in &agent.connections {
            self.connection(name)?;
            if !self.tools.values().flat_map(Section::connections).any(|(granted, _)| granted == name) {
                let hint = format!("add `[tools.sql]` with `source = \"builtin:sql\"` and `sql_read = [\"{name}\"]`");
                return Err(Error::config(format!("no tool is granted the connection `{name}`")).hint(hint));
            }
        }
        Ok(())
    }
}

fn is_name(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
