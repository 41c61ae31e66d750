//! A database's tables and columns, and the places that they come from.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use toolcell_core::config::data::{Engine, Tables};
use toolcell_core::text::clip;
use toolcell_core::{Digest, Error, Identity, Result, file};

use crate::{Bounds, Database, Statement, databricks, postgres, sqlite};

const VERSION: u32 = 1;
const MAX_FILE: u64 = 32 << 20;
const MAX_COMMENT: usize = 300;
/// What apx-agent bakes.
const APX_FILE: &str = ".apx/schema.json";
/// How long a server's tables are taken to stay as they are, for the runs of one process.
const FRESH: Duration = Duration::from_secs(60);
const MAX_CACHED: usize = 32;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schema {
    /// In order of their names.
    pub tables: Vec<Table>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Table {
    pub name: String,
    /// Each as `name(type)`, then `-> table.column` for what it refers to, and `-- comment`.
    pub columns: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
}

/// Where an agent's knowledge of a database came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Explicit,
    Baked,
    Live,
}

/// The baked file. Without `version` and `comments`, it is apx-agent's.
#[derive(Serialize, Deserialize)]
struct Baked {
    version: Option<u32>,
    catalog: Option<String>,
    schema: Option<String>,
    tables: BTreeMap<String, Vec<String>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    comments: BTreeMap<String, String>,
}

/// By the role or token that was used, since each sees other tables.
#[derive(Default)]
pub struct Cache(Mutex<HashMap<Option<Digest>, (Instant, Schema)>>);

impl Schema {
    fn of(tables: BTreeMap<String, Vec<String>>, mut comments: BTreeMap<String, String>) -> Self {
        let table = |(name, columns)| Table { comment: comments.remove(&name), name, columns };
        Self { tables: tables.into_iter().map(table).collect() }
    }
}

impl Database {
    /// What an agent knows before its first question: from the config, the baked file or the database, in that order.
    /// `None` leaves it to find out with its tools.
    pub async fn known_schema(self: &Arc<Self>, identity: Option<&Identity>) -> Result<Option<(Schema, Origin)>> {
        let names = match &self.config.tables {
            Some(Tables::Columns(tables)) => {
                return Ok(Some((Schema::of(tables.clone(), [].into()), Origin::Explicit)));
            }
            Some(Tables::Names(names)) => Some(names),
            None => None,
        };
        let found = match self.baked()? {
            Some(schema) => Some((schema, Origin::Baked)),
            None if self.config.introspect == Some(false) => None,
            None => (self.recent_schema(identity).await)
                .inspect_err(|error| tracing::warn!("the tables of `{}` were not read: {}", self.name, error.message))
                .ok()
                .map(|schema| (schema, Origin::Live)),
        };
        let Some(names) = names else { return Ok(found) };
        let all = found.map_or_else(Vec::new, |(schema, _)| schema.tables);
        let table = |name: &String| {
            let is_it = |own: &str| own.eq_ignore_ascii_case(name);
            let short = || all.iter().find(|table| table.name.rsplit('.').next().is_some_and(is_it));
            let known = all.iter().find(|table| is_it(&table.name)).or_else(short).cloned();
            known.unwrap_or_else(|| Table { name: name.clone(), columns: vec![], comment: None })
        };
        Ok(Some((Schema { tables: names.iter().map(table).collect() }, Origin::Explicit)))
    }

    async fn recent_schema(&self, identity: Option<&Identity>) -> Result<Schema> {
        let acting = self.acting(identity)?;
        let key = acting.map(Digest::of);
        if let Some((_, schema)) = self.schemas.0.lock().get(&key).filter(|(read, _)| read.elapsed() < FRESH) {
            return Ok(schema.clone());
        }
        let schema = self.introspect(acting, &Bounds::own()).await?;
        let mut cache = self.schemas.0.lock();
        cache.retain(|_, (read, _)| read.elapsed() < FRESH);
        if self.config.sqlite.is_none() && cache.len() < MAX_CACHED {
            cache.insert(key, (Instant::now(), schema.clone()));
        }
        Ok(schema)
    }

    /// The tables that `identity` can read now. Like [`Database::run`], it has to be awaited to its end.
    pub async fn live_schema(
        &self,
        identity: Option<&Identity>,
        deadline: tokio::time::Instant,
        stop: tokio_util::sync::CancellationToken,
    ) -> Result<Schema> {
        self.introspect(self.acting(identity)?, &Bounds { deadline, stop, ..Bounds::own() }).await
    }

    async fn introspect(&self, acting: Option<&str>, bounds: &Bounds) -> Result<Schema> {
        let schema = [("schema", self.config.schema.clone())];
        let ask = async |sql| self.run_as(&Statement::read(sql, schema), acting, bounds).await?.whole();
        let columns = match self.config.engine()? {
            Engine::Sqlite(_) => sqlite::columns(self, bounds).await?,
            Engine::Postgres(_) => ask(postgres::COLUMNS).await?,
            Engine::Databricks(_) => ask(databricks::COLUMNS).await?,
        };
        let (mut tables, mut comments) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
        for row in columns {
            let [Some(table), about_table, Some(name), kind, target, comment] = row else { continue };
            let mut column = format!("{name}({})", kind.unwrap_or_default());
            column.extend(target.map(|target| format!(" -> {target}")));
            column.extend(comment.filter(|it| !it.is_empty()).map(|it| format!(" -- {}", clip(&it, MAX_COMMENT))));
            comments.extend(about_table.map(|comment| (table.clone(), clip(&comment, MAX_COMMENT).into())));
            tables.entry(table).or_default().push(column);
        }
        Ok(Schema::of(tables, comments))
    }

    /// The schema in the baked file, if there is one.
    pub fn baked(&self) -> Result<Option<Schema>> {
        let own = self.config.schema_file(&self.name);
        let unusable = |cause: String| {
            Error::config(format!("cannot use {}: {}", own.display(), clip(&cause, 500)))
                .hint(format!("run `toolcell schema refresh {}`", self.name))
        };
        let baked = match read(&self.around.root.join(&own)) {
            Ok(baked) if baked.version > Some(VERSION) => return Err(unusable("a newer toolcell wrote it".into())),
            Ok(baked) => Some(baked),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                read(&self.around.root.join(APX_FILE)).ok().filter(|it| {
                    it.catalog.is_some() && (&it.catalog, &it.schema) == (&self.config.catalog, &self.config.schema)
                })
            }
            Err(cause) => return Err(unusable(cause.to_string())),
        };
        Ok(baked.map(|baked| Schema::of(baked.tables, baked.comments)))
    }

    /// Reads the tables that `role`, or else the connection itself, can see, and writes them to the baked file.
    pub async fn bake(&self, role: Option<&str>) -> Result<(PathBuf, Schema)> {
        if role.is_some() && self.config.postgres.is_none() {
            return Err(Error::config(format!("`{}` has no roles", self.name)).hint("`--role` is for PostgreSQL"));
        }
        let path = self.around.root.join(self.config.schema_file(&self.name));
        let schema = self.introspect(role, &Bounds::own()).await?;
        // An empty file would stand in for the live tables from then on.
        if schema.tables.is_empty() {
            let error = Error::config(format!("`{}` shows no tables, so nothing was written", self.name));
            return Err(error.hint("check its grants; where it runs as the caller, name a role with `--role`"));
        }
        let tables = || schema.tables.iter().cloned();
        let baked = Baked {
            version: Some(VERSION),
            catalog: self.config.catalog.clone(),
            schema: self.config.schema.clone(),
            tables: tables().map(|table| (table.name, table.columns)).collect(),
            comments: tables().filter_map(|table| Some((table.name, table.comment?))).collect(),
        };
        write(&path, &baked).map_err(|cause| {
            Error::config(format!("cannot write {}: {cause}", path.display()))
                .hint("name another place in `schema_file`")
        })?;
        Ok((path, schema))
    }
}

fn read(path: &Path) -> io::Result<Baked> {
    let text = file::decode(&file::read(path, MAX_FILE)?)?;
    serde_json::from_str(&text).map_err(|cause| io::Error::other(file::json_fault(&cause, &text)))
}

fn write(path: &Path, baked: &Baked) -> io::Result<()> {
    file::replace(path, (serde_json::to_string_pretty(baked)? + "\n").as_bytes())
}
