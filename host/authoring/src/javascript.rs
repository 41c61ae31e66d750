//! JavaScript and TypeScript: npm installs the toolchain in the project, and the SDK's own script drives it.

use std::fs;
use std::path::{Path, PathBuf};

use toolcell_core::{Error, Result};

use crate::{Files, Job, Language, Program, file_error};

const INSTALL: &str = "install Node.js 20.19 or later, with `brew install node` or `apt install nodejs npm`";
const NODE: Program = Program { name: "node", install: INSTALL };
const NPM: Program = Program { name: "npm", install: INSTALL };
const OLDEST_NODE: [u32; 2] = [20, 19];
const SDK: &str = "vendor/toolcell";
/// Holds the files that decide what is installed, as they were after the last install.
const STAMP: &str = "node_modules/.toolcell-installed";

/// The two differ only in their templates, so a folder of either builds the same way.
pub struct JavaScript(&'static [&'static str]);

pub const JS: JavaScript = JavaScript(&["js", "javascript"]);
pub const TS: JavaScript = JavaScript(&["ts", "typescript"]);

impl Language for JavaScript {
    fn names(&self) -> &'static [&'static str] {
        self.0
    }

    fn detect(&self, folder: &Path) -> bool {
        folder.join("package.json").is_file()
    }

    fn vendor(&self, files: &mut Files, name: &str) -> Result<()> {
        if self.0 == TS.0 {
            // Every type in the JavaScript template is inferred, so its sources serve as they are.
            let mut js = Files::default();
            js.template("js", name);
            for path in [".gitignore", "src/index.js", "src/index.test.js"] {
                files.add(&path.replace(".js", ".ts"), js.take(path).unwrap_or_default());
            }
        }
        add_sdk(files);
        Ok(())
    }

    fn build(&self, job: &Job) -> Result<PathBuf> {
        // Before anything is written: this could be any Node project.
        if !fs::read_to_string(job.folder.join("package.json")).is_ok_and(|text| text.contains(SDK)) {
            return Err(Error::config("package.json does not depend on toolcell's SDK")
                .hint(format!("add `\"toolcell-sdk\": \"file:{SDK}\"` to its `dependencies`")));
        }
        check_version(job.capture(NODE, job.command(NODE.name).arg("--version"))?.trim())?;
        if !job.folder.join(SDK).join("package.json").exists() {
            let mut files = Files::default();
            add_sdk(&mut files);
            files.write(job.folder)?;
        }
        install(job)?;
        let output = job.scratch()?.join("tool.wasm");
        job.run(NODE, job.command(NODE.name).arg(format!("{SDK}/build/main.js")).arg(&output))?;
        Ok(output)
    }
}

fn add_sdk(files: &mut Files) {
    files.copy("guest-sdk/js", SDK);
    files.copy("wit", &format!("{SDK}/wit/deps"));
}

fn check_version(version: &str) -> Result<()> {
    let numbers = version.trim_start_matches('v').split('.').map_while(|number| number.parse::<u32>().ok());
    if numbers.ge(OLDEST_NODE) {
        return Ok(());
    }
    Err(Error::config(format!("Node.js `{version}` is too old")).hint(INSTALL))
}

fn install(job: &Job) -> Result<()> {
    let lists = ["package.json", "package-lock.json", &format!("{SDK}/package.json")].map(|file| job.folder.join(file));
    let wanted = || lists.iter().flat_map(fs::read).flatten().collect::<Vec<u8>>();
    let stamp = job.folder.join(STAMP);
    if fs::read(&stamp).is_ok_and(|installed| installed == wanted()) {
        return Ok(());
    }
    job.step("Installing dependencies with npm");
    // Install scripts would run outside any sandbox, and nothing that works in a cell needs one.
    let options = ["--ignore-scripts", "--include=dev", "--include=optional", "--install-links=false"];
    job.run(NPM, job.command(NPM.name).args(["install", "--no-audit", "--no-fund"]).args(options))?;
    fs::write(&stamp, wanted()).map_err(|cause| file_error("write", &stamp, cause))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_node_is_refused() {
        for (version, fits) in [("v20.19.0", true), ("v100.0.0", true), ("v20.9.9", false), ("v18.20.1", false)] {
            assert_eq!(check_version(version).is_ok(), fits, "{version}");
        }
    }
}
