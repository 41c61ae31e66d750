//! Writes the folder of a new tool.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use toolcell_core::config::Config;
use toolcell_core::text::clip;
use toolcell_core::{Error, Result};

use crate::cases::Cases;
use crate::{Files, Language, file_error};

/// As for any section of a config.
const MAX_NAME: usize = 32;

/// Writes the folder `name` in `parent`, whole or not at all. Gives the files' paths, and the config as written.
pub fn create(parent: &Path, name: &str, language: &dyn Language) -> Result<(Vec<String>, Config)> {
    check_name(name)?;
    let mut files = Files::default();
    files.template("common", name);
    files.template(language.names()[0], name);
    language.vendor(&mut files, name)?;
    let text = files.take(Config::FILE_NAME).unwrap_or_default();
    let config = Config::parse(&text, Config::FILE_NAME)?;
    files.add(Config::FILE_NAME, text);

    let folder = parent.join(name);
    let failed = |cause: std::io::Error| match cause.kind() {
        ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists | ErrorKind::NotADirectory => {
            Error::config(format!("`{name}` already exists, and is not an empty folder"))
                .hint("choose another name, or move it away")
        }
        _ => file_error("create", &folder, cause),
    };
    let draft = tempfile::tempdir_in(parent).map_err(failed)?;
    files.write(&draft.path().join(name))?;
    // This replaces an empty folder and nothing else, whatever appears there meanwhile.
    fs::rename(draft.path().join(name), &folder).map_err(failed)?;
    Ok((files.paths().map(Into::into).collect(), config))
}

fn check_name(name: &str) -> Result<()> {
    if Cases::FILE_NAME.strip_suffix(".toml") == Some(name) {
        let message = format!("`{name}` cannot name a tool, since {name}.toml would be taken for its manifest");
        return Err(Error::config(message).hint("choose another name"));
    }
    let tidy: String = name.to_lowercase().chars().filter(char::is_ascii_alphanumeric).take(MAX_NAME).collect();
    if tidy == name && !name.is_empty() {
        return Ok(());
    }
    let message =
        format!("`{}` cannot name a tool, which takes 1 to {MAX_NAME} lowercase letters and digits", clip(name, 100));
    Err(Error::config(message).hint(match tidy.as_str() {
        _ if name.contains('/') => "give the name alone, and the folder to create it in with `-C`".into(),
        "" => "try `hello`".into(),
        tidy => format!("try `{tidy}`"),
    }))
}
