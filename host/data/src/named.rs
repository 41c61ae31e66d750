//! Named queries and database functions, as tools with typed arguments.

use serde::Deserialize;
use serde_json::{Map, Value, json};
use toolcell_core::config::data::{Engine, Function, Query};
use toolcell_core::schema::Schema;
use toolcell_core::text::clip;
use toolcell_core::{Code, Error, Result};

use crate::{Bounds, Database, Params, Statement, databricks, invalid, postgres};

/// A statement that the operator chose. Its caller gives nothing but the values of its parameters.
pub struct Named {
    pub name: String,
    pub connection: String,
    pub description: String,
    pub input_schema: Value,
    pub write: bool,
    text: Text,
    checker: Schema,
}

enum Text {
    /// With the values of the parameters that may be left out.
    Query { sql: String, defaults: Map<String, Value> },
    /// `head`, the arguments that were given, and a parenthesis.
    Call { head: String, inputs: Vec<Input> },
}

/// An input of a function.
struct Input {
    name: String,
    /// What comes before its value when it is passed by name, if it can be.
    label: Option<String>,
    /// Its type in SQL.
    kind: String,
    is_required: bool,
    comment: Option<String>,
}

#[derive(Deserialize)]
struct FunctionInfo {
    full_name: String,
    data_type: String,
    comment: Option<String>,
    input_params: Option<Parameters>,
}

#[derive(Deserialize)]
struct Parameters {
    #[serde(default)]
    parameters: Vec<Parameter>,
}

#[derive(Deserialize)]
struct Parameter {
    name: String,
    type_text: String,
    position: u32,
    comment: Option<String>,
    parameter_default: Option<String>,
}

impl Named {
    pub fn query(name: &str, query: &Query) -> Result<Self> {
        if let Some(unused) = query.params.keys().find(|param| !query.sql.contains(&format!(":{param}"))) {
            let error = Error::config(format!("the query `{name}` does not use its parameter `{unused}`"));
            return Err(error.hint(format!("write `:{unused}` where its value goes")));
        }
        let (mut properties, mut defaults) = (Map::new(), Map::new());
        for (name, param) in &query.params {
            let default = param.schema.get("default").cloned().or(param.optional.then_some(Value::Null));
            defaults.extend(default.map(|default| (name.clone(), default)));
            properties.insert(name.clone(), param.schema.clone().into());
        }
        let required = query.params.keys().filter(|name| !defaults.contains_key(*name)).cloned().collect();
        let description = Some(query.description.clone()).filter(|text| !text.is_empty());
        let description = description.unwrap_or_else(|| format!("Runs: {}", clip(query.sql.trim(), 1000)));
        let text = Text::Query { sql: query.sql.clone(), defaults };
        Self::new(name, &query.connection, description, query.write, text, (properties, required))
    }

    /// Reads the function's signature with the connection's own credentials.
    pub async fn function(name: &str, function: &Function, database: &Database) -> Result<Self> {
        let wanted = function.name.as_deref().unwrap_or(name);
        let (head, comment, inputs) = match database.config.engine()? {
            Engine::Databricks(address) => {
                let api = databricks::Api::new(database, address, None).await?;
                Bounds::own().within(in_databricks(&api, database, wanted)).await?
            }
            _ => in_postgres(database, wanted).await?,
        };
        let property = |input: &Input| {
            let mut schema = schema_of(&input.kind);
            schema["description"] = clip(input.comment.as_ref().unwrap_or(&input.kind), 1000).into();
            (input.name.clone(), schema)
        };
        let required = inputs.iter().filter(|input| input.is_required).map(|input| input.name.clone()).collect();
        let arguments = (inputs.iter().map(property).collect(), required);
        let description = function.description.clone().or(comment).unwrap_or_else(|| format!("Calls `{wanted}`."));
        let (description, text) = (clip(&description, 4000).into(), Text::Call { head, inputs });
        Self::new(name, &function.connection, description, function.write, text, arguments)
    }

    fn new(
        name: &str,
        connection: &str,
        description: String,
        write: bool,
        text: Text,
        (properties, required): (Map<String, Value>, Vec<String>),
    ) -> Result<Self> {
        let input_schema =
            json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
        let checker = Schema::compile(&input_schema).map_err(|cause| {
            Error::config(format!("the parameters of `{name}` cannot be used: {cause}")).hint("correct its `params`")
        })?;
        Ok(Self { name: name.into(), connection: connection.into(), description, input_schema, write, text, checker })
    }

    /// The statement for a call with these arguments.
    pub fn statement(&self, arguments: &Value) -> Result<Statement> {
        self.checker.check(arguments).map_err(|problem| Error::new(Code::InvalidArguments, problem))?;
        let mut given = arguments.as_object().cloned().unwrap_or_default();
        let (sql, values) = match &self.text {
            Text::Query { sql, defaults } => (sql.clone(), defaults.clone().into_iter().chain(given).collect()),
            Text::Call { head, inputs } => {
                let (mut list, mut values) = (vec![], Map::new());
                for (n, input) in inputs.iter().enumerate() {
                    let Some(value) = given.remove(&input.name) else { continue };
                    // After one that is left out, the rest go by name.
                    let label = if list.len() == n { Some("") } else { input.label.as_deref() };
                    let label =
                        label.ok_or_else(|| invalid(format!("`{}` needs the arguments before it", input.name)))?;
                    let is_nested = input.kind.contains('<');
                    list.push(match is_nested {
                        true => format!("{label}from_json(:p{n}, '{}')", input.kind.replace(['\\', '\''], "")),
                        false => format!("{label}CAST(:p{n} AS {})", input.kind),
                    });
                    values.insert(format!("p{n}"), value);
                }
                (format!("{head}{})", list.join(", ")), values)
            }
        };
        Ok(Statement { sql, params: Params::Named(values), write: self.write })
    }
}

async fn in_postgres(database: &Database, name: &str) -> Result<(String, Option<String>, Vec<Input>)> {
    type Found = (String, Option<String>, usize, Vec<(Option<String>, String)>);
    let lookup =
        Statement::read(postgres::FUNCTION, [("name", Some(name.into())), ("schema", database.config.schema.clone())]);
    let found: Vec<Found> = database.run_as(&lookup, None, &Bounds::own()).await?.whole()?;
    let [(full_name, comment, defaults, inputs)] = <[Found; 1]>::try_from(found).map_err(|found| {
        let message = format!("`{}` has {} functions named `{name}` with fixed arguments", database.name, found.len());
        Error::config(message).hint("give `name` with its schema, or call the function from one of `queries`")
    })?;
    let required = inputs.len().saturating_sub(defaults);
    let input = |(n, (name, kind)): (usize, (Option<String>, String))| Input {
        label: name.as_ref().map(|name| format!("\"{}\" => ", name.replace('"', "\"\""))),
        name: name.unwrap_or_else(|| format!("arg{}", n + 1)),
        // In a cast, these two names alone mean a length of one.
        kind: match &*kind {
            "character" => "bpchar".into(),
            "bit" => "varbit".into(),
            _ => kind,
        },
        is_required: n < required,
        comment: None,
    };
    Ok((format!("SELECT * FROM {full_name}("), comment, inputs.into_iter().enumerate().map(input).collect()))
}

async fn in_databricks(
    api: &databricks::Api<'_>,
    database: &Database,
    name: &str,
) -> Result<(String, Option<String>, Vec<Input>)> {
    let above = [&database.config.catalog, &database.config.schema].into_iter();
    let above = above.take(2usize.saturating_sub(name.matches('.').count())).flatten().map(String::as_str);
    let name = above.chain([name]).collect::<Vec<_>>().join(".");
    let info: FunctionInfo = api.get(&["api", "2.1", "unity-catalog", "functions", &name]).await?;
    let quote = |name: &str| format!("`{}`", name.replace('`', "``"));
    let mut parameters = info.input_params.map_or_else(Vec::new, |all| all.parameters);
    parameters.sort_by_key(|parameter| parameter.position);
    let input = |it: Parameter| Input {
        label: Some(format!("{} => ", quote(&it.name))),
        name: it.name,
        kind: it.type_text,
        is_required: it.parameter_default.is_none(),
        comment: it.comment,
    };
    let select = if info.data_type == "TABLE_TYPE" { "SELECT * FROM" } else { "SELECT" };
    let head = format!("{select} {}(", info.full_name.split('.').map(quote).collect::<Vec<_>>().join("."));
    Ok((head, info.comment, parameters.into_iter().map(input).collect()))
}

/// The JSON Schema for a type of PostgreSQL or Databricks.
fn schema_of(kind: &str) -> Value {
    let kind = kind.to_lowercase();
    if let Some(element) = kind.strip_suffix("[]") {
        return json!({"type": "array", "items": schema_of(element.trim_end_matches("[]"))});
    }
    match kind.split(['(', '<']).next().unwrap_or_default() {
        "tinyint" | "smallint" | "int" | "integer" => json!({"type": "integer"}),
        // A result gives the largest of these as strings, which have to be accepted back.
        "bigint" => json!({"type": ["integer", "string"]}),
        "numeric" | "decimal" => json!({"type": ["number", "string"]}),
        "real" | "float" | "double" | "double precision" => json!({"type": "number"}),
        "boolean" => json!({"type": "boolean"}),
        "array" => json!({"type": "array", "items": {}}),
        "map" | "struct" | "bytea" => json!({"type": "object"}),
        "json" | "jsonb" => json!({}),
        _ => json!({"type": "string"}),
    }
}
