//! The files that an eval reads and writes.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use toolcell_core::text::{clip, one_line};
use toolcell_core::{Code, Error, Result};
use toolcell_eval::{Case, EvalResult, MAX_FILE};
use toolcell_gate::{Gate, Project};
use toolcell_runtime::Host;

use crate::Exit;
use crate::commands::{read_bytes, read_text};
use crate::context::Context;
use crate::output::json_text;

fn read(path: &Path) -> Result<Vec<u8>> {
    read_bytes(path, MAX_FILE.0).map_err(|cause| {
        let hint = if cause.kind() == io::ErrorKind::FileTooLarge { "split it" } else { "check the path" };
        Error::config(format!("cannot read {}: {cause}", path.display())).hint(hint)
    })
}

pub fn cases(path: &Path) -> Result<Vec<Case>> {
    toolcell_eval::parse(&read(path)?, &path.display().to_string())
}

/// The same for one file, whichever folder the command runs in.
pub fn name(project: &Project, path: &Path) -> String {
    let real = path.canonicalize().unwrap_or_else(|_| path.into());
    real.strip_prefix(project.root()).unwrap_or(&real).display().to_string()
}

/// `None` only for the `last` of a file that has had no eval yet.
pub async fn baseline(gate: &Gate, given: &str, file: &str) -> Result<Option<EvalResult>> {
    let (store, project) = (gate.store(), gate.project().id());
    let hint = "give `--baseline` a file that `--output` or `--json` wrote, an eval's id, or `last`";
    let unusable = |cause: serde_json::Error| {
        Error::config(format!("`{given}` is not the result of an eval: {}", clip(&cause.to_string(), 200))).hint(hint)
    };
    let result: Option<Value> = match given {
        "last" => store.last_eval(project, file).await?,
        _ if Path::new(given).exists() => {
            Some(serde_json::from_str(&read_text(given, MAX_FILE.0 >> 20, hint)?).map_err(unusable)?)
        }
        id => Some(
            store
                .eval(project, id)
                .await?
                .ok_or_else(|| Error::config(format!("there is no file or eval `{id}`")).hint(hint))?,
        ),
    };
    if result.is_none() {
        tracing::warn!("there is no earlier eval of {} to compare with", one_line(file));
    }
    result.map(serde_json::from_value).transpose().map_err(unusable)
}

/// A file that is known to be writable before any case runs, and keeps its contents until the result is there.
pub struct Draft(PathBuf);

impl Draft {
    pub fn new(path: &Path, cases: Option<&Path>) -> Result<Self> {
        let real = path.canonicalize().ok();
        if real.is_some() && real == cases.and_then(|cases| cases.canonicalize().ok()) {
            return Err(Error::config(format!("the result would overwrite the cases in {}", path.display()))
                .hint("name another file"));
        }
        let probe = || {
            if path.exists() {
                File::options().append(true).open(path)?;
            }
            let Some(folder) = replaceable(path)?.map(|real| real.with_file_name("")) else { return Ok(()) };
            fs::create_dir_all(&folder).and_then(|()| tempfile::tempfile_in(folder)).map(drop)
        };
        probe().map_err(|cause| Error { code: Code::Config, ..unwritable(path, &cause) })?;
        Ok(Self(path.into()))
    }

    pub fn finish(self, text: &str) -> Result<()> {
        let written = replaceable(&self.0).and_then(|real| match real {
            Some(real) => toolcell_core::file::replace(&real, text.as_bytes()),
            None => fs::write(&self.0, text),
        });
        written.map_err(|cause| unwritable(&self.0, &cause))
    }
}

/// The file that `path` leads to, or will. `None` for a pipe or a device, which can only be written to.
fn replaceable(path: &Path) -> io::Result<Option<PathBuf>> {
    match fs::metadata(path) {
        Ok(about) => about.is_file().then(|| path.canonicalize()).transpose(),
        Err(_) => std::path::absolute(path).map(Some),
    }
}

fn unwritable(path: &Path, cause: &io::Error) -> Error {
    Error::storage(format_args!("write {}", path.display()), cause)
        .hint("name a file in a folder that is writable and has room")
}

/// Adds runs to a file of cases.
pub async fn export(context: &Context, host: &Host, run_ids: &[String], path: &Path) -> Result<Exit> {
    let old = if path.exists() { read(path)? } else { vec![] };
    if str::from_utf8(&old).is_err() {
        return Err(Error::config(format!("{} is not UTF-8, as new rows are", path.display())).hint("save it as UTF-8"));
    }
    let mut added = String::from(if old.last().is_some_and(|byte| *byte != b'\n') { "\n" } else { "" });
    for run_id in run_ids {
        let row = toolcell_eval::export(host, run_id).await?;
        if let Some(tools) = row.get("volatile") {
            tracing::warn!(
                "the results of {tools} differ from those in `{run_id}` already, so they are marked `volatile`"
            );
        }
        added += &(json_text(&row)? + "\n");
    }
    // The file must still load, which it would not with an id twice, or if it holds something else.
    toolcell_eval::parse(&[&old, added.as_bytes()].concat(), &path.display().to_string())
        .map_err(|error| error.hint("nothing was added; remove the row that is named, or export to another file"))?;
    Draft::new(path, None)?;
    let file = File::options().append(true).create(true).open(path);
    // Half a row would keep the whole file from loading.
    file.and_then(|mut file| file.write_all(added.as_bytes()).inspect_err(|_| _ = file.set_len(old.len() as u64)))
        .map_err(|cause| unwritable(path, &cause))?;
    context.output.success(json!({"file": path, "runs": run_ids}), || {
        let path = path.display();
        format!("Added to {path}, with the prompts and the tools' results. Run it with: toolcell eval {path}")
    })
}
