//! Python: componentize-py runs the tool's modules once, and saves the interpreter as a component.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::{Map, Value};
use toolcell_core::text::clip;
use toolcell_core::{Code, Error, Result};

use crate::{Files, Job, Language, Program, file_error};

const PROJECT: &str = "pyproject.toml";
const MAIN: &str = "src/main.py";
const VENDORED: &str = "vendor/toolcell";
/// Of what componentize-py says when it fails.
const MAX_COMPLAINT: usize = 8 << 10;

const INSTALL: &str = "install Python 3.9 or later with `apt install python3 python3-venv` or `brew install python`";
const PYTHON: Program = Program { name: "python3", install: INSTALL };
const PIP: Program = Program { name: "pip", install: "delete the folder `.build`, and build again" };

pub struct Python;

impl Language for Python {
    fn names(&self) -> &'static [&'static str] {
        &["python", "py"]
    }

    fn detect(&self, folder: &Path) -> bool {
        folder.join(PROJECT).is_file()
    }

    fn vendor(&self, files: &mut Files, _name: &str) -> Result<()> {
        add_sdk(files, VENDORED);
        Ok(())
    }

    fn build(&self, job: &Job) -> Result<PathBuf> {
        let project = Project::read(&job.folder.join(PROJECT))?;
        if !job.folder.join(MAIN).is_file() {
            return Err(Error::new(Code::Build, format!("there is no `{MAIN}`")).hint("put the tools in that file"));
        }
        let scratch = job.scratch()?;
        let (sdk, venv, packages) = (find_sdk(job, &scratch)?, scratch.join("venv"), scratch.join("packages"));
        install_toolchain(job, &venv, &sdk.join("requirements.txt"))?;
        install_dependencies(job, &venv, &packages, &project.dependencies)?;

        // The guest reads what the project is called from this folder, and leaves its errors there.
        let (exchange, output) = (scratch.join("exchange"), scratch.join("tool.wasm"));
        let mut files = Files::default();
        files.add("about.json", Value::Object(project.about).to_string());
        remove(&exchange).and_then(|()| files.write(&exchange))?;

        job.step("Running componentize-py");
        // Through its interpreter, since the script names that by a path that moves with the folder.
        let mut command = job.command(venv.join("bin/python"));
        command.arg("-I").arg(venv.join("bin/componentize-py")).args(["-q", "-w", "guest", "-d"]).arg(sdk.join("wit"));
        // The guest knows these folders by their order. `VIRTUAL_ENV` adds the last, in place of the system's packages.
        command.args(["componentize", "toolcell_cell.app", "-p", "src", "-p"]).arg(&sdk).arg("-p").arg(&exchange);
        command.arg("-o").arg(&output).env("VIRTUAL_ENV", &packages).env("RUST_BACKTRACE", "0");
        let ended = command.stderr(Stdio::piped()).output().map_err(|cause| file_error("run", &venv, cause))?;
        if ended.status.success() {
            return Ok(output);
        }
        let complaint = fs::read(exchange.join("error.txt")).unwrap_or_else(|_| {
            [format!("componentize-py failed ({})\n", ended.status).as_bytes(), &ended.stderr].concat()
        });
        let complaint = String::from_utf8_lossy(&complaint);
        let (headline, detail) = complaint.split_once('\n').unwrap_or((&complaint, ""));
        let (cause, fix) = headline.rsplit_once("; ").filter(|_| detail.is_empty()).unwrap_or((headline, ""));
        let error = Error::new(Code::Build, clip(cause, MAX_COMPLAINT));
        Err(match [fix, detail.trim_end()].concat() {
            advice if advice.is_empty() => error,
            advice => error.hint(clip(&advice, MAX_COMPLAINT)),
        })
    }
}

/// What the build takes from `pyproject.toml`.
struct Project {
    /// The start of the manifest.
    about: Map<String, Value>,
    dependencies: Vec<String>,
}

impl Project {
    fn read(path: &Path) -> Result<Self> {
        Self::parse(&toolcell_core::file::read_text(path).map_err(|cause| file_error("read", path, cause))?)
    }

    fn parse(text: &str) -> Result<Self> {
        let invalid = |cause: &str| {
            Error::config(format!("{PROJECT} is not valid: {cause}"))
                .hint("list packages under `[project]`, as in `dependencies = [\"tabulate>=0.9\"]`")
        };
        let file: Value = toml::from_str(text).map_err(|cause| {
            Error::config(format!("{PROJECT} is not TOML: {}", cause.message())).hint(cause.to_string())
        })?;
        let project = &file["project"];
        if project["dynamic"].as_array().is_some_and(|keys| keys.iter().any(|key| key == "dependencies")) {
            return Err(invalid("its dependencies are `dynamic`"));
        }
        let dependencies = serde_json::from_value::<Option<_>>(project["dependencies"].clone());
        let about = ["name", "version", "description"].into_iter().filter(|key| project[key].is_string());
        Ok(Self {
            about: about.map(|key| (key.into(), project[key].clone())).collect(),
            dependencies: dependencies
                .map_err(|_| invalid("`dependencies` is not a list of strings"))?
                .unwrap_or_default(),
        })
    }
}

fn add_sdk(files: &mut Files, to: &str) {
    files.copy("guest-sdk/python", to);
    files.copy("wit", &format!("{to}/wit/deps"));
    // It holds only the settings of the SDK's own checks.
    files.take(&format!("{to}/{PROJECT}"));
}

/// The project's own copy of the SDK, or else the one in this binary.
fn find_sdk(job: &Job, scratch: &Path) -> Result<PathBuf> {
    if job.folder.join(VENDORED).is_dir() {
        return Ok(job.folder.join(VENDORED));
    }
    let (sdk, mut files) = (scratch.join("sdk"), Files::default());
    add_sdk(&mut files, "sdk");
    remove(&sdk).and_then(|()| files.write(scratch)).map(|()| sdk)
}

fn install_toolchain(job: &Job, venv: &Path, requirements: &Path) -> Result<()> {
    let wanted = fs::read_to_string(requirements).map_err(|cause| file_error("read", requirements, cause))?;
    // The link to the interpreter breaks when the system's is upgraded.
    if venv.join("bin/python").exists() && is_installed(venv, &wanted) {
        return Ok(());
    }
    remove(venv)?;
    job.step(format_args!("Installing {} in .build", wanted.trim()));
    job.run(PYTHON, job.command(PYTHON.name).args(["-I", "-m", "venv"]).arg(venv))
        .map_err(|error| error.hint(INSTALL))?;
    job.run(PIP, pip(job, venv).arg("-r").arg(requirements))?;
    mark_installed(venv, &wanted)
}

fn install_dependencies(job: &Job, venv: &Path, packages: &Path, dependencies: &[String]) -> Result<()> {
    let wanted = dependencies.join("\n");
    // A package in a local folder can change while its line stays the same.
    let local = dependencies.iter().any(|line| line.contains("file:") || line.starts_with(['.', '/']));
    if !local && is_installed(packages, &wanted) {
        return Ok(());
    }
    let target = packages.join("lib/site-packages");
    remove(packages)?;
    fs::create_dir_all(&target).map_err(|cause| file_error("create", &target, cause))?;
    if !dependencies.is_empty() {
        job.step(format_args!("Installing {} in .build", dependencies.join(", ")));
        job.run(PIP, pip(job, venv).arg("--target").arg(&target).arg("--").args(dependencies))?;
    }
    mark_installed(packages, &wanted)
}

fn pip(job: &Job, venv: &Path) -> std::process::Command {
    let mut command = job.command(venv.join("bin/python"));
    command.args(["-I", "-m", "pip", "install", "--quiet", "--no-compile", "--disable-pip-version-check"]);
    command
}

fn is_installed(folder: &Path, wanted: &str) -> bool {
    fs::read_to_string(folder.join("installed")).is_ok_and(|installed| installed == wanted)
}

/// The last step of an install, so that one that is cut short is done again.
fn mark_installed(folder: &Path, wanted: &str) -> Result<()> {
    fs::write(folder.join("installed"), wanted).map_err(|cause| file_error("write in", folder, cause))
}

fn remove(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(cause) if cause.kind() != ErrorKind::NotFound => Err(file_error("remove", folder, cause)),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_project_is_read_as_people_save_it() {
        let text = "\u{feff}[project]\r\nname = 'a'\r\nreadme = 'b'\r\ndependencies = ['six>=1']\r\n";
        let project = Project::parse(text).unwrap();
        assert_eq!(Value::Object(project.about), serde_json::json!({"name": "a"}));
        assert_eq!(project.dependencies, ["six>=1"]);
        assert!(Project::parse("").unwrap().dependencies.is_empty());
    }

    #[test]
    fn dependencies_that_would_be_missed_are_refused() {
        for line in ["dynamic = ['dependencies']", "dependencies = 'six'", "dependencies = { six = '1' }"] {
            let error = Project::parse(&format!("[project]\n{line}")).err().unwrap();
            assert!(error.message.contains("dependencies") && error.hint.is_some(), "{error}");
        }
    }
}
