//! The kinds of value in a case. Each is checked as it is read, so that an error has its line.

use std::borrow::Cow;
use std::fmt;
use std::fs;
use std::path::{Component, Path};

use serde::Deserialize;
use serde_json::Value;
use toolcell_core::{Error, Result};
use url::Url;

/// A TOML value, or JSON in a string, which can also say `null`.
#[derive(Clone, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Json(pub Value);

impl TryFrom<toml::Value> for Json {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        match value {
            toml::Value::String(text) => text.parse().map_err(|cause| format!("the string is not JSON: {cause}")),
            value => to_json(value),
        }
        .map(Self)
    }
}

fn to_json(value: toml::Value) -> Result<Value, String> {
    Ok(match value {
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Float(number) if !number.is_finite() => return Err(format!("JSON has no number `{number}`")),
        toml::Value::Array(items) => items.into_iter().map(to_json).collect::<Result<_, _>>()?,
        toml::Value::Table(fields) => {
            fields.into_iter().map(|(name, value)| Ok((name, to_json(value)?))).collect::<Result<_, String>>()?
        }
        scalar => serde_json::json!(scalar),
    })
}

/// One string, or a list of them.
#[derive(Default, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Texts(pub Vec<String>);

impl TryFrom<toml::Value> for Texts {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let list = if value.is_array() { value } else { vec![value].into() };
        list.try_into().map(Self).map_err(|_| "expected a string, or a list of them")
    }
}

/// A path that stays inside the case's own folder.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(try_from = "String")]
pub struct FilePath(pub String);

impl TryFrom<String> for FilePath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // In a cell, `/data` is `data`.
        let path = text.trim_start_matches("./").trim_start_matches('/');
        let is_plain = Path::new(path).components().all(|part| matches!(part, Component::Normal(_)));
        if path.is_empty() || path.contains(['\\', '\0']) || !is_plain {
            return Err(format!("`{text}` is not a path inside the case's folder; write it with `/` and without `..`"));
        }
        Ok(Self(path.into()))
    }
}

/// What a file or a body holds.
#[derive(Deserialize)]
#[serde(try_from = "toml::Value")]
pub enum Contents {
    Text(String),
    /// A file of the author's, by its path from the cases.
    From(String),
    /// There is no such file.
    Absent,
}

impl TryFrom<toml::Value> for Contents {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let from = value.as_table().filter(|table| table.len() == 1).and_then(|table| table.get("from")?.as_str());
        match (&value, from) {
            (toml::Value::String(text), _) => Ok(Self::Text(text.clone())),
            (toml::Value::Boolean(false), _) => Ok(Self::Absent),
            (_, Some(path)) => Ok(Self::From(path.into())),
            _ => Err("expected text, `{ from = \"FILE\" }` or `false`; a file's name goes in quotes"),
        }
    }
}

impl Contents {
    /// As for a response's body.
    const MAX_FILE: u64 = 128 << 20;

    /// `folder` holds the cases.
    pub fn bytes(&self, folder: &Path) -> Result<Option<Cow<'_, [u8]>>> {
        let path = match self {
            Self::Text(text) => return Ok(Some(text.as_bytes().into())),
            Self::Absent => return Ok(None),
            Self::From(path) => path,
        };
        let read = fs::metadata(folder.join(path)).and_then(|about| {
            let fits = about.is_file() && about.len() <= Self::MAX_FILE;
            if fits {
                fs::read(folder.join(path))
            } else {
                Err(std::io::Error::other("it is no file of up to 128 MiB"))
            }
        });
        read.map(|bytes| Some(bytes.into())).map_err(|cause| {
            Error::config(format!("cannot read `{path}`: {cause}")).hint("`from` starts at the folder of the cases")
        })
    }
}

/// `METHOD URL`
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct RequestLine {
    pub method: String,
    pub url: Url,
}

impl TryFrom<String> for RequestLine {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parsed = text.trim().split_once(' ').and_then(|(method, url)| {
            let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
            Some(Self { method: method.to_uppercase(), url })
        });
        parsed.ok_or_else(|| format!("`{text}` is not a method and a URL, as in `GET https://api.example.com/user`"))
    }
}

impl RequestLine {
    /// Of the query, only the parameters that this line names count.
    pub fn matches(&self, sent: &Self) -> bool {
        let (own, theirs) = (&self.url, &sent.url);
        (&self.method, own.origin(), own.path()) == (&sent.method, theirs.origin(), theirs.path())
            && own.query_pairs().all(|pair| theirs.query_pairs().any(|other| other == pair))
    }
}

impl fmt::Display for RequestLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, self.url)
    }
}

/// Headers by name.
#[derive(Default, Deserialize)]
#[serde(try_from = "std::collections::HashMap<String, String>")]
pub struct Headers(pub http::HeaderMap);

impl TryFrom<std::collections::HashMap<String, String>> for Headers {
    type Error = http::Error;

    fn try_from(map: std::collections::HashMap<String, String>) -> Result<Self, http::Error> {
        (&map).try_into().map(Self)
    }
}
