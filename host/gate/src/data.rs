//! A project's database connections, who may use them, and the tools that named statements become.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};
use toolcell_core::ceiling::{ASK_THE_ADMINISTRATOR, Ceilings, Pattern};
use toolcell_core::config::SecretSource;
use toolcell_core::config::data::DataAgent;
use toolcell_core::manifest::{Capabilities, Function};
use toolcell_core::text::toml_string;
use toolcell_core::{Code, Denial, Effect, Error, Identity, Result};
use toolcell_data::{Database, Named, Surroundings};
use toolcell_effects::files::real_path;

use crate::catalog::{Granted, Tool};
use crate::{Gate, Project};

/// Built by the first call that needs one.
pub type Databases = OnceLock<BTreeMap<String, Arc<Database>>>;

/// A tool that a section offers: what callers see, which function of its component runs, and its statement if it is named.
pub struct Offer {
    pub function: Function,
    pub index: usize,
    pub named: Option<Arc<Named>>,
}

impl Project {
    /// The SQLite files, which no file grant reveals: through one, a tool would get around its connection's rules.
    pub(crate) fn database_files(&self) -> Vec<PathBuf> {
        let files = self.config.connections.values().filter_map(|connection| connection.sqlite.as_ref());
        let with_companions = |path: PathBuf| {
            let real = real_path(&path).into_os_string();
            let companions =
                ["-wal", "-shm", "-journal"].map(|end| [&real, std::ffi::OsStr::new(end)].into_iter().collect());
            companions.map(|name: std::ffi::OsString| PathBuf::from(name)).into_iter().chain([path])
        };
        files.map(|path| self.root().join(path)).flat_map(with_companions).collect()
    }

    /// The files that the host reads for its connections, which no tool may write.
    pub(crate) fn connection_inputs(&self) -> impl Iterator<Item = PathBuf> {
        let inputs = self.config.connections.iter().flat_map(|(name, connection)| {
            let address = connection.secret_address().and_then(|source| match source {
                SecretSource::File(path) => Some(path.clone()),
                _ => None,
            });
            [Some(connection.schema_file(name)), connection.authorities(), address]
        });
        inputs.flatten().map(|path| self.root().join(path))
    }
}

impl Gate {
    /// A connection for reading, if the ceiling admits it. Statements run on it pass no grant and leave no record.
    pub fn database(&self, name: &str) -> Result<Arc<Database>> {
        self.database_for(name, false)
    }

    pub(crate) fn database_for(&self, name: &str, write: bool) -> Result<Arc<Database>> {
        let (project, config) = (self.project(), self.project().config.connection(name)?);
        let all = self.0.databases.get_or_init(|| {
            let (root, private, secrets) = (project.root().into(), self.0.home.private(), self.secrets().clone());
            let around = Arc::new(Surroundings { root, private, secrets });
            let open = |(name, config): (&String, &_)| {
                (name.clone(), Database::new(name, Clone::clone(config), around.clone()).into())
            };
            project.config.connections.iter().map(open).collect()
        });
        let (database, ceilings) = (all[name].clone(), Ceilings::current()?);
        let location = database.location()?;
        match location.to_file_path().ok().filter(|_| config.sqlite.is_some()) {
            Some(file) => {
                ceilings.check_database(&file.to_string_lossy())?;
                ceilings.check_file(&file, project.root(), write)?;
            }
            None => ceilings.check_database(location.as_str().trim_end_matches('/'))?,
        }
        let api = config.databricks.as_ref().and_then(|_| location.join("api/2.0/sql/statements").ok());
        if let Some(api) = &api {
            ceilings.check_destination(&format!("the connection `{name}`"), "POST", api)?;
        }
        for source in config.secrets() {
            let real = match source {
                SecretSource::File(path) => SecretSource::File(real_path(&project.root().join(path))),
                other => other.clone(),
            };
            ceilings.check_secret(&real, api.as_ref())?;
        }
        Ok(database)
    }

    /// A connection for a section, whose own tables in the ceilings count too.
    pub(crate) fn database_of(&self, granted: &Granted, name: &str, write: bool) -> Result<Arc<Database>> {
        let database = self.database_for(name, write)?;
        let location = database.location()?;
        let file = location.to_file_path().ok().filter(|_| location.scheme() == "file");
        let file = file.map(|file| file.display().to_string());
        let address = file.as_deref().unwrap_or(location.as_str().trim_end_matches('/'));
        let unlisted = granted.bounds.iter().find(|bound| !Pattern::admits(bound.databases.as_deref(), address));
        let reason = unlisted.map(|bound| bound.outside("databases"));
        match reason.or_else(|| granted.files.refused_by_ceiling(file.as_ref()?, write)) {
            Some(reason) => {
                Err(Error::new(Code::Denied, format!("the connection `{name}` is {reason}"))
                    .hint(ASK_THE_ADMINISTRATOR))
            }
            None => Ok(database),
        }
    }

    /// The tables that `question` is likely to need, of the data agent's connections that one of its `tools` reaches.
    pub async fn tables_for(
        &self,
        agent: &DataAgent,
        tools: &[&str],
        identity: Option<&Identity>,
        question: &str,
    ) -> Result<String> {
        let mut found = vec![];
        for name in tools {
            found.extend(self.find(name, identity).await.ok());
        }
        let is_barred = |tool: &Tool, name: &str| {
            tool.explain_sql(name, false).is_err()
                || self.database_of(&tool.granted, name, false).is_err_and(|error| error.code == Code::Denied)
        };
        let reached: Vec<_> =
            agent.connections.iter().filter(|name| found.iter().any(|tool| !is_barred(tool, name))).collect();
        let source = async |name: &String| {
            let dialect = self.project().config.connection(name)?.engine()?.dialect();
            let known = async { self.database(name)?.known_schema(identity).await }.await;
            // One source that fails does not take the others with it.
            let known = known.inspect_err(|error| tracing::warn!("{error}")).ok().flatten();
            Ok(toolcell_data::tables_for(name, dialect, known.as_ref().map(|(schema, _)| schema), question))
        };
        futures::future::join_all(reached.into_iter().map(source)).await.into_iter().collect()
    }

    /// The functions of a section's component, and its named statements.
    pub(crate) async fn offers(&self, granted: &Granted) -> Result<Vec<Offer>> {
        let (section, functions) = (&granted.section, &granted.component.manifest().tools);
        let own = functions.iter().cloned().enumerate().map(|(index, function)| Offer { function, index, named: None });
        let mut offers: Vec<_> = own.collect();
        if !section.is_bundled_sql() {
            return Ok(offers);
        }
        for Offer { function, .. } in &mut offers {
            let names = granted.free_connections(function.effect != Effect::Read);
            let dialect = |name: &str| Some(self.project().config.connections.get(name)?.engine().ok()?.dialect());
            let known: Vec<_> =
                names.iter().filter_map(|name| Some(format!("`{name}` ({})", dialect(name)?))).collect();
            function.description += &format!("\nConnections: {}.", known.join(", "));
        }
        let mut all =
            section.queries.iter().map(|(name, query)| Named::query(name, query)).collect::<Result<Vec<_>>>()?;
        for (name, function) in &section.functions {
            all.push(Named::function(name, function, &*self.database(&function.connection)?).await?);
        }
        for named in all {
            let (runner, effect) = if named.write { ("execute", Effect::Write) } else { ("query", Effect::Read) };
            let index = functions.iter().position(|function| function.name == runner).unwrap_or_default();
            let Named { name, description, input_schema, .. } = &named;
            let (name, description, input_schema) = (name.clone(), description.clone(), input_schema.clone());
            let function = Function { name, description, input_schema, output_schema: None, effect };
            offers.push(Offer { function, index, named: Some(named.into()) });
        }
        Ok(offers)
    }
}

impl Granted {
    /// The connections that any statement may be sent to.
    fn free_connections(&self, write: bool) -> Vec<&str> {
        let (section, declared) = (&self.section, &self.component.manifest().capabilities.sql);
        let granted = section.sql_read.iter().filter(|_| !write).chain(&section.sql_write).map(String::as_str);
        let mut names: Vec<_> = granted.filter(|name| Capabilities::declares(declared, name)).collect();
        names.sort_unstable();
        names.dedup();
        names
    }
}

impl Tool {
    /// Whether it is one of the bundled tool's own, and has no connection to work on. Such a tool is not listed.
    pub(crate) fn is_idle(&self) -> bool {
        let Self { granted, named, index, .. } = self;
        if named.is_some() || !granted.section.is_bundled_sql() {
            return false;
        }
        let writes = granted.component.manifest().tools.get(*index).is_some_and(|it| it.effect != Effect::Read);
        (writes && self.is_read_only()) || granted.free_connections(writes).is_empty()
    }

    /// What a named tool's cell is given, once `arguments` fit. The host keeps the statement.
    pub(crate) fn stand_in(&self, arguments: &Value) -> Result<Option<Value>> {
        self.named.as_ref().map(|named| named.statement(arguments).map(|_| json!({ "sql": named.name }))).transpose()
    }

    /// The connection that was named, or else the only one that there is.
    pub(crate) fn connection(&self, named: Option<String>, write: bool) -> Result<String> {
        let mut all = self.granted.free_connections(write);
        // With none, the denial then says what to grant.
        if all.is_empty() {
            all.extend(self.granted.section.connections().map(|(name, _)| name).take(1));
        }
        match (named, &all[..]) {
            (Some(name), _) => Ok(name),
            (None, [only]) => Ok((*only).into()),
            (None, []) => Ok("NAME".into()),
            (None, all) => {
                Err(Error::new(Code::InvalidArguments, format!("name the connection: `{}`", all.join("` or `"))))
            }
        }
    }

    /// The rule that lets the tool read or change a connection.
    pub(crate) fn explain_sql(&self, name: &str, write: bool) -> Result<String, Denial> {
        let (section, key) = (&self.granted.section, if write { "sql_write" } else { "sql_read" });
        let deny = |reason: &str, allow| Err(Denial::new(key, name, reason, allow));
        match &self.named {
            _ if write && self.is_read_only() => deny("the tool only reads", None),
            Some(named) if named.connection == name => Ok(format!("its own statement is on `{name}`")),
            Some(_) => deny("a named statement has one connection", None),
            None if !Capabilities::declares(&self.granted.component.manifest().capabilities.sql, name) => {
                deny("the tool does not declare it", None)
            }
            None if section.sql_write.iter().any(|own| own == name) => Ok(format!("`sql_write` has `{name}`")),
            None if !write && section.sql_read.iter().any(|own| own == name) => Ok(format!("`sql_read` has `{name}`")),
            None => deny(&format!("not in `{key}`"), Some(format!("{key} = [{}]", toml_string(name)))),
        }
    }
}
