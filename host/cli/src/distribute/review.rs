//! Showing a tool to the person who decides on it. All of a publisher's text stands behind a bar.

use std::fmt::Write;

use toolcell_core::lock::{Declaration, DeclaredTool, Pinned, Signed};
use toolcell_core::text::{harmless, one_line};
use toolcell_core::{Code, Effect, Error, Result, schema};

use super::session::Candidate;
use crate::commands::tools::requests;
use crate::context::Context;
use crate::output::{BOLD, DIM, GREEN, YELLOW};
use crate::terminal::Terminal;

/// What a plain component is said to ask for.
pub const WHATEVER: &str = "whatever its section grants, since it is a plain component and declares nothing";

/// Where it is from, who signed it, its tools with their whole descriptions, and what it asks for.
pub fn describe(candidate: &Candidate) -> String {
    let declaration = &candidate.pinned.declaration;
    let mut text = heading(candidate);
    declaration.description.iter().for_each(|description| text += &quoted(description));
    let _ = writeln!(text, "\n{BOLD}It offers{BOLD:#}");
    declaration.tools.iter().for_each(|(name, tool)| text += &offer(name, tool));
    let asks = asks(declaration);
    let _ = writeln!(text, "\n{BOLD}It asks for{}{BOLD:#}", if asks.is_empty() { " nothing" } else { "" });
    asks.iter().for_each(|line| _ = writeln!(text, "  {}", one_line(line)));
    text
}

pub fn heading(Candidate { pinned, has_policy }: &Candidate) -> String {
    let Pinned { source, digest, listing, declaration, .. } = pinned;
    let mut text = format!("\n{BOLD}{source}{BOLD:#}\n  digest     sha256:{digest}\n");
    let title: Vec<_> = [&declaration.name, &declaration.version].into_iter().flatten().map(String::as_str).collect();
    if !title.is_empty() {
        let _ = writeln!(text, "  called     {:.60}", one_line(&title.join(" ")));
    }
    let style = if pinned.publisher.is_some() { GREEN } else { YELLOW };
    let _ = writeln!(text, "  publisher  {style}{}{style:#}", one_line(&publisher(pinned.publisher.as_ref())));
    listing.iter().for_each(|listed| _ = writeln!(text, "  listed by  the marketplace `{}`", listed.marketplace));
    if *has_policy {
        text += "  policy     it carries a Wassette policy, which is not applied\n";
    }
    text
}

pub fn publisher(signed: Option<&Signed>) -> String {
    signed
        .map_or("unverified: it is in the scope of no configured publisher, so anybody may have made it".into(), |it| {
            format!("{}, whose signature is verified ({})", it.name, it.signer)
        })
}

pub fn offer(name: &str, DeclaredTool { effect, description, input_schema, .. }: &DeclaredTool) -> String {
    let signature = schema::signature(&input_schema.parse().unwrap_or_default());
    let (name, effect) = (name.replace('-', "_"), effect_in_words(*effect));
    format!("  {} {} {DIM}{effect}{DIM:#}\n{}", one_line(&name), one_line(&signature), quoted(description))
}

pub fn effect_in_words(effect: Effect) -> &'static str {
    match effect {
        Effect::Read => "read: changes nothing",
        Effect::Write => "write: may change things",
        Effect::Destructive => "destructive: confirmed at each call",
    }
}

pub fn asks(declaration: &Declaration) -> Vec<String> {
    declaration.capabilities.as_ref().map_or_else(|| vec![WHATEVER.into()], requests)
}

fn quoted(text: &str) -> String {
    harmless(text)
        .lines()
        .filter(|line| !line.trim().is_empty())
        .map(|line| format!("  {DIM}│{DIM:#} {line}\n"))
        .collect()
}

/// A yes to the whole. With a terminal, the person also wants to be asked about each grant that was left out.
pub type Consent = Option<Terminal>;

/// Takes `--yes`, or asks. `has_more` says whether any grant was left out.
pub async fn consent(context: &Context, question: &str, has_more: bool) -> Result<Consent> {
    if context.globals.yes {
        return Ok(None);
    }
    let Some(terminal) = Terminal::open() else {
        return Err(Error::new(Code::Unconfirmed, "nothing was changed, since there is nobody to ask")
            .hint("read the review on stderr, then run it at a terminal or with `--yes`"));
    };
    let more = if has_more { "Answer `m` to go on to a question about each grant that is left out.\n" } else { "" };
    let answer = terminal.line(&format!("{more}{BOLD}{question}{BOLD:#} [y/N] ")).await;
    match answer.unwrap_or_default().to_lowercase().as_str() {
        "y" | "yes" => Ok(None),
        "m" | "more" if has_more => Ok(Some(terminal)),
        _ => Err(Error::new(Code::Unconfirmed, "nothing was changed, since the answer was no")
            .hint("run it again to be asked again")),
    }
}
