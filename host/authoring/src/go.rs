//! Go: the standard toolchain builds a preview 1 command.

use std::path::{Path, PathBuf};

use toolcell_core::Result;

use crate::command::Manifest;
use crate::{Files, Job, Language, Program};

const GO: Program = Program {
    name: "go",
    install: "install Go 1.21 or later with `brew install go` or `snap install go --classic`, or from https://go.dev/dl",
};

pub struct Go;

impl Language for Go {
    fn names(&self) -> &'static [&'static str] {
        &["go", "golang"]
    }

    fn detect(&self, folder: &Path) -> bool {
        folder.join("go.mod").is_file()
    }

    fn vendor(&self, _: &mut Files, _: &str) -> Result<()> {
        Ok(())
    }

    fn build(&self, job: &Job) -> Result<PathBuf> {
        let (manifest, module) = (Manifest::read(job)?, job.scratch()?.join("module.wasm"));
        job.step("building with go");
        let mut go = job.command(GO.name);
        // A Go panic prints its own trace, which needs no symbols.
        go.args(["build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o"]).arg(&module).arg(".");
        job.run(GO, go.envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("CGO_ENABLED", "0")]))?;
        manifest.embed_in(job, &module)
    }
}
