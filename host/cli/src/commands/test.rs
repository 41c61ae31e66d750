//! `toolcell test`

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;
use toolcell_authoring::Sources;
use toolcell_authoring::cases::{Case, Cases, Problem, Setup};
use toolcell_core::config::Source;
use toolcell_core::manifest::{Manifest, full_name, public_name};
use toolcell_core::text::{clip, harmless, nearest, one_line};
use toolcell_core::{Call, Code, Denial, Error, Notice, Observer, Result, Toolbox};
use toolcell_effects::http::Network;
use toolcell_gate::{Gate, Home, Project, Sandbox, source_of};

use super::{build, read_input};
use crate::Exit;
use crate::context::{Context, compiler};
use crate::output::{DIM, GREEN, RED, print, print_json};

/// What each case's config calls the component.
const SECTION: &str = "test";
/// The last lines of its log that a case keeps.
const MAX_LOG: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// The tool's folder, or a file of cases
    #[arg(default_value = ".")]
    path: PathBuf,
    /// Run only the cases whose name has this in it
    #[arg(long, value_name = "TEXT")]
    case: Option<String>,
    /// Test the component as it is, and run no toolchain
    #[arg(long)]
    no_build: bool,
    /// Go on, and test again whenever a file changes
    #[arg(long)]
    watch: bool,
}

/// What all the cases of one run share.
struct Bench<'a> {
    /// Holds the cases.
    folder: &'a Path,
    source: Source,
    manifest: &'a Manifest,
    home: Home,
    sandbox: Sandbox,
}

#[derive(Serialize)]
struct Report<'a> {
    name: &'a str,
    line: usize,
    ok: bool,
    problems: Vec<Problem>,
    denied: Vec<Denial>,
    log: Vec<String>,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let here = context.folder()?;
    let file = match args.path.is_dir() {
        true => {
            let folder = Sources::find(&args.path).map_or(here.join(&args.path), |sources| sources.folder);
            let own = here.join(&args.path).join(Cases::FILE_NAME);
            if own.exists() { own } else { folder.join(Cases::FILE_NAME) }
        }
        false => here.join(&args.path),
    };
    let folder = file.parent().unwrap_or(&here);
    let name = file.strip_prefix(&here).unwrap_or(&file).to_string_lossy();
    if !file.is_file() {
        return Err(Error::config(format!("there is no file {name}")).hint("docs/testing.md shows how to write cases"));
    }
    let sources = Sources::find(folder).ok();
    let output = sources.as_ref().filter(|_| !args.no_build).and_then(|it| build::output_of(&it.folder).ok());
    let watched = args.watch.then(|| sources.as_ref().map_or(folder, |sources| &sources.folder));
    build::repeat(context, watched, output.as_deref(), async || once(context, &args, folder, &name).await).await
}

async fn once(context: &Context, args: &Args, folder: &Path, file: &str) -> Result<Exit> {
    let Cases { source, mut cases, .. } = Cases::parse(&read_input(file)?, file)?;
    let wanted = args.case.as_deref().unwrap_or_default();
    cases.retain(|case| case.name().to_lowercase().contains(&wanted.to_lowercase()));
    if cases.is_empty() {
        return Err(Error::config(format!("no case in {file} has `{wanted}` in its name")).hint("check `--case`"));
    }
    let source = match source {
        Some(Source::File(path)) => Source::File(folder.join(path)),
        Some(builtin) => builtin,
        None => {
            let sources = Sources::find(folder).ok();
            let output = build::output_of(sources.as_ref().map_or(folder, |sources| &sources.folder))?;
            if let Some(sources) = sources.filter(|_| !args.no_build) {
                build::build(context, &sources, &output).await?;
            }
            Source::File(output)
        }
    };
    let found = source_of(&source, folder);
    let found =
        found.map_err(|error| error.hint(format!("build it, or name the component with `source` in {file}")))?;
    let home = Home::find()?;
    let sandbox = home.sandbox(compiler())?;
    let component = sandbox.load(found).await?;
    let bench = Bench { folder, source, manifest: component.manifest(), home, sandbox };

    let mut reports = vec![];
    for case in &cases {
        let report = bench.run(case).await.map_err(|error| error.at(format_args!("{file}:{}", case.line)))?;
        if !context.output.json {
            print(&report.text(file))?;
        }
        reports.push(report);
    }
    let failed = reports.iter().filter(|report| !report.ok).count();
    let mut fields = json!({"passed": reports.len() - failed, "failed": failed, "cases": reports});
    if failed == 0 {
        return context.output.success(fields, || format!("{} passed", reports.len()));
    }
    let error = Error::new(Code::Test, format!("{failed} of {} cases failed", reports.len()));
    let error = error.hint("`--case NAME` runs one alone");
    if !context.output.json {
        return Err(error);
    }
    (fields["ok"], fields["error"]) = (false.into(), json!(error));
    print_json(&fields).map(|()| Exit::Failure)
}

impl Bench<'_> {
    /// Through a gate of the case's own, which shares only compiled code with the user's.
    async fn run<'a>(&self, case: &'a Case) -> Result<Report<'a>> {
        let tool = self.tool_named(&case.tool)?;
        let unusable = |cause| Error::storage("make a temporary folder", cause).hint("check `TMPDIR`");
        let temporary = tempfile::tempdir().map_err(unusable)?;
        let base = temporary.path().canonicalize().map_err(unusable)?;
        let (root, home) = (base.join("project"), Home { state: base.join("state"), ..self.home.clone() });
        let Setup { mut config, secrets, server } =
            case.set_up(SECTION, &self.manifest.capabilities, self.folder, &root)?;
        config.tools.values_mut().for_each(|section| section.source = self.source.clone());

        let (server, store) = (Arc::new(server), home.store()?);
        let mock = server.clone();
        let network = Network::mocked(Arc::new(move |request| mock.answer(request)));
        let gate =
            Gate::from_parts(Project::written(root.clone(), config), home, store, self.sandbox.clone(), network)?;
        secrets.iter().try_for_each(|(name, value)| gate.secrets().set(name, value))?;

        let log = Arc::new(Log::default());
        let outcome =
            gate.call(Call { yes: true, observer: Some(log.clone()), ..Call::new(tool, case.arguments()) }).await;
        let problems = case.problems(&outcome, &server, self.folder, &root)?;
        let mut log = std::mem::take(&mut *log.0.lock());
        log.extend(outcome.result.err().iter().flat_map(|error| &error.trace).map(|function| format!("in {function}")));
        Ok(Report {
            name: case.name(),
            line: case.line,
            ok: problems.is_empty(),
            problems,
            denied: outcome.denied,
            log,
        })
    }

    /// A case names a function, with or without a section in front.
    fn tool_named(&self, name: &str) -> Result<String> {
        let functions: Vec<_> = self.manifest.tools.iter().map(|tool| tool.name.replace('-', "_")).collect();
        let wanted = name.replace('-', "_");
        let spellings = [Some(wanted.as_str()), wanted.split_once('_').map(|(_, function)| function)];
        match spellings.into_iter().flatten().find(|name| functions.iter().any(|known| known == name)) {
            Some(function) => Ok(public_name(&full_name(SECTION, function))),
            None => Err(Error::config(format!("the component has no tool `{}`", clip(name, 100))).hint(match nearest(
                name,
                functions.iter().map(String::as_str),
            ) {
                Some(guess) => format!("did you mean `{guess}`?"),
                None => format!("it has {}", clip(&functions.join(", "), 500)),
            })),
        }
    }
}

impl Report<'_> {
    fn text(&self, file: &str) -> String {
        let name = one_line(self.name);
        if self.ok {
            return format!("{GREEN}ok{GREEN:#}      {name}");
        }
        let mut text = format!("{RED}FAILED{RED:#}  {name} {DIM}({}:{}){DIM:#}\n", one_line(file), self.line);
        for Problem { what, expected, actual } in &self.problems {
            let [expected, actual] = [expected, actual].map(|value| harmless(value).replace('\n', "\n              "));
            let _ = writeln!(text, "  {}\n    expected: {expected}\n    actual:   {actual}", one_line(what));
        }
        for Denial { access, target, reason, .. } in &self.denied {
            let _ = writeln!(text, "  denied: {access} `{}`: {}", one_line(target), one_line(reason));
        }
        self.log.iter().for_each(|line| _ = writeln!(text, "  {DIM}| {}{DIM:#}", one_line(line)));
        text
    }
}

#[derive(Default)]
struct Log(Mutex<Vec<String>>);

impl Observer for Log {
    fn notice(&self, _: &str, notice: Notice) {
        if let Notice::Log { message, .. } = notice {
            let mut lines = self.0.lock();
            lines.extend(message.lines().map(|line| clip(line, 500).into_owned()));
            let surplus = lines.len().saturating_sub(MAX_LOG);
            lines.drain(..surplus);
        }
    }
}
