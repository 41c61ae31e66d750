//! `toolcell init`

use std::io;
use std::path::Path;

use serde_json::json;
use toolcell_core::config::Config;
use toolcell_core::text::{one_line, toml_string};
use toolcell_core::{Code, Error, Result};
use toolcell_gate::Project;
use toolcell_models::Providers;

use super::setup;
use crate::Exit;
use crate::context::Context;
use crate::data::Template;
use crate::output::{BOLD, Output};
use crate::terminal::Terminal;

#[derive(clap::Args)]
pub struct Args {
    /// The model, as provider/model. By default, it follows from the provider's key that is set
    #[arg(short, long)]
    model: Option<String>,
    /// Start from a template, with sample databases
    #[arg(short, long)]
    template: Option<Template>,
}

#[derive(Clone, Default)]
struct Choices {
    model: Option<String>,
    /// The address of a server that is not predefined.
    base_url: Option<String>,
    read: Vec<String>,
    write: Option<String>,
    template: Option<Template>,
}

pub async fn run(context: &Context, args: Args) -> Result<Exit> {
    let file = context.folder()?.join(context.globals.config.as_deref().unwrap_or(Path::new(Config::FILE_NAME)));
    let exists = || {
        Error::config(format!("{} exists already", file.display())).hint("edit it, or check it with `toolcell doctor`")
    };
    if file.symlink_metadata().is_ok() {
        return Err(exists());
    }
    let bare = Project::without_config(file.parent().unwrap_or(&file))?;
    let providers = setup::providers(&bare);
    // The default grants nothing in a home folder, and neither does this.
    let read = bare.config.sections().flat_map(|(_, section)| section.read.clone()).collect();
    let mut choices = Choices {
        model: args.model.or_else(|| providers.default_model().ok()),
        read,
        template: args.template,
        ..Choices::default()
    };
    if let Some(terminal) = Terminal::open().filter(|_| !context.globals.yes) {
        choices = wizard(&terminal, &bare, choices)
            .await
            .ok_or_else(|| Error::new(Code::Cancelled, "nothing was written"))?;
    }
    choices.check(&bare)?;

    let unwritable = |cause: io::Error| match cause.kind() {
        io::ErrorKind::AlreadyExists => exists(),
        _ => Error::unwritable(file.display(), &cause, "run it in a folder of your own"),
    };
    let store = context.store()?;
    choices
        .write
        .iter()
        .try_for_each(|folder| std::fs::create_dir_all(bare.root().join(folder)))
        .map_err(unwritable)?;
    args.template.iter().try_for_each(|template| template.create_samples(bare.root()))?;
    toolcell_core::file::create(&file, 0o666, choices.text().as_bytes()).map_err(unwritable)?;
    // A `.env` that was here before may be a stranger's.
    let project = Project::load(&file)?;
    project.clone().without_dotenv().trust(&store).await?;

    let missing = match project.untrusted(&store).await? {
        Some(_) => Some("read the `.env`, which redirects requests, then run `toolcell trust`".into()),
        None => setup::providers(&project).client(choices.model.as_deref(), &[]).err().and_then(|error| error.hint),
    };
    context.output.success(json!({"config": file, "model": choices.model}), || {
        let first = missing.map(|hint| format!("Before you ask: {}.\n", one_line(&hint))).unwrap_or_default();
        let question = args.template.map_or("What is in this folder?", Template::question);
        let next = format!("toolcell doctor\n  toolcell ask \"{question}\"\n  toolcell mcp --print-config");
        format!("Wrote {}.\n{first}Next:\n  {next}", one_line(&file.display().to_string()))
    })
}

/// `None` if the input ends.
async fn wizard(terminal: &Terminal, bare: &Project, mut choices: Choices) -> Option<Choices> {
    let ask = async |question: &str, default: &str| {
        let answer = terminal.next_line(&format!("{BOLD}{question}{BOLD:#} [{}] ", one_line(default))).await?;
        Some(Some(answer).filter(|answer| !answer.is_empty()))
    };
    let accept =
        |choices: &Choices| choices.check(bare).inspect_err(|error| _ = Output { json: false }.failure(error)).is_ok();
    let default = choices.model.take();
    loop {
        let question = "Which model? Write provider/model, such as anthropic/claude-sonnet-5-6 or ollama/qwen3.";
        choices.model = ask(question, default.as_deref().unwrap_or("decide later")).await?.or_else(|| default.clone());
        choices.base_url = None;
        if let Some(provider) = choices.provider().filter(|provider| setup::providers(bare).status(provider).is_err()) {
            let question =
                format!("`{}` is not predefined. What is its OpenAI-compatible address?", one_line(provider));
            choices.base_url = ask(&question, "go back").await?;
        }
        if accept(&choices) {
            break;
        }
    }
    if choices.template.is_some() {
        return Some(choices);
    }
    loop {
        let question = "Which folder may the tools write in? You are asked before a file is changed or removed.";
        choices.write =
            ask(question, "none").await?.filter(|folder| !["none", "no", "n"].contains(&&*folder.to_lowercase()));
        if accept(&choices) {
            return Some(choices);
        }
    }
}

impl Choices {
    fn provider(&self) -> Option<&str> {
        self.model.as_deref()?.split_once('/').map(|(provider, _)| provider)
    }

    fn check(&self, bare: &Project) -> Result<()> {
        let providers = Providers::new(&Config::parse(&self.text(), "the new config")?.providers, bare.env());
        self.model.iter().try_for_each(|model| providers.info(model).map(drop))
    }

    fn text(&self) -> String {
        let read: Vec<_> = self.read.iter().map(|folder| toml_string(folder)).collect();
        let write = self
            .write
            .as_ref()
            .map_or("# write = [\"out\"]".into(), |folder| format!("write = [{}]", toml_string(folder)));
        let example = "# model = \"anthropic/claude-sonnet-5-6\"";
        let model = self.model.as_ref().map_or(example.into(), |model| format!("model = {}", toml_string(model)));
        let server = self.provider().zip(self.base_url.as_ref()).map(|(provider, url)| {
            let is_bare = provider.chars().all(|c| c.is_ascii_alphanumeric());
            let name = if is_bare { provider.into() } else { toml_string(provider) };
            format!(
                "\n[providers.{name}]\napi = \"openai-chat\"\nbase_url = {}\n# key_env = \"MY_API_KEY\"\n",
                toml_string(url)
            )
        });
        if let Some((tools, agent)) = self.template.map(Template::config) {
            return format!("{tools}[agent]\n{model}\n{agent}{}", server.unwrap_or_default());
        }
        format!(
            "# Tools get only what is granted here. Paths start at this folder.\n\n\
             [tools.fs]\nsource = \"builtin:fs\"\nread = [{}]\n{write}\n\n\
             [tools.time]\nsource = \"builtin:time\"\n\n\
             [agent]\n{model}\n# instructions = \"Be brief.\"\n# budget = {{ model_calls = 50, tool_calls = 200 }}\n{}",
            read.join(", "),
            server.unwrap_or_default()
        )
    }
}
