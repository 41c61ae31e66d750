//! A `[tools.NAME]` section, written in Rust.

use std::time::Duration;

use toml::{Table, Value};

/// A component, and what it is granted: nothing, until a method says otherwise.
///
/// It is checked as a section of a config is, when its [`Builder`](crate::Builder) is opened.
#[derive(Clone, Debug)]
#[must_use]
pub struct Tool(pub(crate) Table);

impl Tool {
    /// `source` is the path of a `.wasm` file, or `builtin:NAME`.
    pub fn new(source: impl Into<String>) -> Self {
        Self(Table::from_iter([("source".into(), source.into().into())]))
    }

    /// Lets it read a folder or a file.
    pub fn read(self, path: impl Into<String>) -> Self {
        self.add("read", path.into())
    }

    /// Lets it read and change a folder or a file.
    pub fn write(self, path: impl Into<String>) -> Self {
        self.add("write", path.into())
    }

    /// Hides what matches a glob, such as `**/*.pem`, inside its grants.
    pub fn hide(self, glob: impl Into<String>) -> Self {
        self.add("hide", glob.into())
    }

    /// Lets it send the requests that match a rule, such as `GET https://api.example.com/**`.
    pub fn http(self, rule: impl Into<String>) -> Self {
        self.add("http", rule.into())
    }

    /// Has the host send the secret `from`, such as `env:TOKEN`, as a bearer token to the URLs that match `to`.
    pub fn bearer(self, from: &str, to: &str) -> Self {
        let binding = [("from", from), ("to", to), ("header", "Authorization"), ("prefix", "Bearer ")];
        self.add("secrets", binding.into_iter().map(|(key, text)| (key.into(), text.into())).collect::<Table>())
    }

    /// Says yes in advance to an effect, such as `write out/**`.
    pub fn approve(self, effect: impl Into<String>) -> Self {
        self.add("approve", effect.into())
    }

    /// Ends a call that takes longer.
    pub fn timeout(self, limit: Duration) -> Self {
        self.set("timeout", format!("{}ms", limit.as_millis()))
    }

    /// Sets any key of a section, as in `.set("memory", "64MiB")`.
    pub fn set(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0.insert(key.into(), value.into());
        self
    }

    fn add(mut self, key: &str, item: impl Into<Value>) -> Self {
        // Anything but a list was put there by `set`, and fails the load.
        if let Value::Array(items) = self.0.entry(key).or_insert(Value::Array(vec![])) {
            items.push(item.into());
        }
        self
    }
}
