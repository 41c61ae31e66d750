//! `toolcell import`

mod policy;
mod yaml;

use std::fmt::Write;
use std::path::{Path, PathBuf};

use serde_json::json;
use toolcell_core::config::Config;
use toolcell_core::text::{clip, one_line, toml_string};
use toolcell_core::{Error, Result};

use self::policy::Grants;
use super::read_input;
use crate::Exit;
use crate::context::Context;
use crate::output::{YELLOW, note};

const MAX_POLICY: usize = 256 << 10;
const MAX_SHOWN: usize = 30;

#[derive(clap::Args)]
pub struct Args {
    /// Wassette's policy.yaml, or - for stdin
    policy: String,
    /// The component that it is for [default: the .wasm file beside the policy]
    component: Option<PathBuf>,
    /// The section's name [default: the component's]
    #[arg(long)]
    name: Option<String>,
}

pub fn run(context: &Context, args: Args) -> Result<Exit> {
    let grants = read(&args.policy)?;
    let component = args.component.unwrap_or_else(|| component_of(args.policy.as_ref()));
    let name = args.name.unwrap_or_else(|| {
        let stem = component.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
        let name: String = stem.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
        if name.is_empty() { "component".into() } else { name }
    });
    let section = section(&name, &component, &grants);
    Config::parse(&section, "the new section")?;

    // Neither keeps the section from being right, but the first call would fail.
    let needed = grants.read.iter().map(Path::new).chain([component.as_path()]);
    for path in needed.filter(|path| !path.exists()).take(MAX_SHOWN) {
        let path = path.to_string_lossy();
        note(format_args!(
            "{YELLOW}note{YELLOW:#}: `{}` is not here; it must exist for the tool to load",
            one_line(&path)
        ));
    }
    if !grants.env.is_empty() {
        let names = grants.env.join(", ");
        note(format_args!("{YELLOW}note{YELLOW:#}: set these in the section: {}", one_line(&clip(&names, 1000))));
    }
    context.output.success(json!({"name": name, "section": section, "unset": grants.env}), || section.clone())
}

fn read(file: &str) -> Result<Grants> {
    let text = read_input(file)?;
    if text.len() > MAX_POLICY {
        return Err(Error::config(format!("{file} is larger than 256 KiB")).hint("give a Wassette policy.yaml"));
    }
    let policy = yaml::parse(&text).map_err(|(line, cause)| {
        let hint = match text.lines().nth(line.saturating_sub(1)).unwrap_or_default() {
            _ if text.trim_start().starts_with("```") => "remove the lines with ``` around the policy",
            _ if text.contains('\u{a0}') => "the file has a no-break space in it; replace it with a plain one",
            source if source.starts_with('\t') => "indent with spaces, not tabs",
            _ => "correct that line; docs/wassette.md shows what a policy may hold",
        };
        Error::config(format!("{file}:{line}: cannot read the YAML: {}", clip(&cause, 300))).hint(hint)
    })?;
    let grants = Grants::of(&policy);
    if grants.refused.is_empty() {
        return Ok(grants);
    }
    let mut message = format!("{file} has rules that a section cannot express, so nothing was imported:");
    grants.refused.iter().take(MAX_SHOWN).for_each(|(line, why)| _ = write!(message, "\n{file}:{line}: {why}"));
    if grants.refused.len() > MAX_SHOWN {
        let _ = write!(message, "\nand {} more", grants.refused.len() - MAX_SHOWN);
    }
    Err(Error::config(message).hint("change or remove them, and import again; docs/wassette.md has the mapping"))
}

/// Wassette keeps `ID.policy.yaml` beside `ID.wasm`, and a tool's own folder has `policy.yaml`.
fn component_of(policy: &Path) -> PathBuf {
    let name = policy.file_name().unwrap_or_default().to_string_lossy();
    if let Some((id, _)) = name.rsplit_once(".policy.") {
        return policy.with_file_name(format!("{id}.wasm"));
    }
    let siblings = std::fs::read_dir(Path::new(".").join(policy.with_file_name(""))).into_iter().flatten().flatten();
    let found: Vec<_> =
        siblings.map(|file| file.file_name()).filter(|name| name.as_encoded_bytes().ends_with(b".wasm")).collect();
    policy.with_file_name(if let [only] = &found[..] { only.as_os_str() } else { "component.wasm".as_ref() })
}

/// It starts with a line break, so that it can be appended to any config.
fn section(name: &str, component: &Path, grants: &Grants) -> String {
    let is_bare = name.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let name = if is_bare { name.into() } else { toml_string(name) };
    let mut text = format!("\n[tools.{name}]\nsource = {}\n", toml_string(&component.to_string_lossy()));
    for (key, list) in
        [("read", &grants.read), ("write", &grants.write), ("hide", &grants.hide), ("http", &grants.http)]
    {
        let items: Vec<_> = list.iter().map(|item| toml_string(item)).collect();
        let _ = match items.len() {
            0 => Ok(()),
            1 | 2 => writeln!(text, "{key} = [{}]", items.join(", ")),
            _ => writeln!(text, "{key} = [\n    {},\n]", items.join(",\n    ")),
        };
    }
    if let Some(bytes) = grants.memory {
        let size = if bytes % (1 << 20) == 0 { format!("{}MiB", bytes >> 20) } else { format!("{bytes}B") };
        let _ = writeln!(text, "memory = \"{size}\"");
    }
    if !grants.env.is_empty() {
        text += "# The tool can read what you set here. For a token, use `secrets`, which it never sees.\n";
        grants.env.iter().for_each(|name| _ = writeln!(text, "# env.{} = \"\"", toml_string(name)));
    }
    text
}
