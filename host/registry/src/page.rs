//! A marketplace's page: one file that needs no server, and runs no script but its own.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use toolcell_core::Digest;
use toolcell_core::text::harmless;

use crate::index::{Index, Listing, Offer, Revocation};

const STYLE: &str = include_str!("page/page.css");
const SCRIPT: &str = include_str!("page/page.js");

/// `public_key` is the PEM that users put in their config.
pub fn render(index: &Index, public_key: Option<&str>) -> String {
    let [style_hash, script_hash] = [STYLE, SCRIPT].map(|text| BASE64_STANDARD.encode(Digest::of(text).0));
    let (title, built, count) = (escape(&index.title), escape(&index.built), index.tools.len());
    let day = escape(index.built.split('T').next().unwrap_or_default());
    let key = public_key.map_or("\"marketplace.pub\"".into(), |pem| format!("\"\"\"\n{}\"\"\"", escape(pem)));
    let mut kinds: Vec<_> = index.tools.iter().flat_map(|tool| &tool.kinds).collect();
    kinds.sort();
    kinds.dedup();
    let filter = |kind: &&String| format!("<label><input type=\"checkbox\" value=\"{0}\"> {0}</label>", escape(kind));
    let filters: String = kinds.iter().map(filter).collect();
    let (cards, revoked): (String, _) = (index.tools.iter().map(card).collect(), revocations(&index.revoked));
    let noun = if count == 1 { "tool" } else { "tools" };
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'sha256-{style_hash}'; script-src 'sha256-{script_hash}'; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{STYLE}</style>
<header>
<h1>{title}</h1>
<p>Tools for AI agents. Each runs in a sandbox, and gets only what it asks for and you grant.
Built on <time datetime="{built}">{day}</time>.</p>
<details>
<summary>Use this marketplace</summary>
<p>Add this to <code>toolcell.toml</code>. This page is not signed, so compare the key with one that you got from the marketplace's owner.</p>
<div class="command"><pre>[marketplaces.main]
url = "<span id="address">the folder of this page</span>"
key = {key}</pre><button hidden>Copy</button></div>
</details>
</header>
<main>
<search hidden>
<input id="words" type="search" placeholder="Search names, descriptions and capabilities" aria-label="Search" autocomplete="off">
<fieldset><legend>Hide tools marked</legend>{filters}</fieldset>
</search>
<p id="count" role="status">{count} {noun}</p>
<div id="tools">
{cards}</div>
{revoked}</main>
<script type="module">{SCRIPT}</script>
</html>
"#
    )
}

fn card(
    Listing { name, reference, digest, version, description, publisher, tools, asks, kinds, .. }: &Listing,
) -> String {
    let (name, description, reference) = (escape(name), escape(description), escape(&reference.to_string()));
    let version = escape(version.as_deref().unwrap_or_default());
    let publisher =
        publisher.as_ref().map_or("<span class=\"unverified\">Unverified publisher</span>".into(), |name| {
            format!("<span class=\"signed\">Signed by {}</span>", escape(name))
        });
    let kinds: String = kinds.iter().map(|kind| format!("<li>{}</li>", escape(kind))).collect();
    let asks = match asks.is_empty() {
        true => "<li>nothing: no files, no network, no secrets</li>".into(),
        false => asks.iter().map(|ask| format!("<li>{}</li>", escape(ask))).collect::<String>(),
    };
    let offer = |Offer { name, effect, description }: &Offer| {
        format!(
            "<dt><code>{}</code> <span class=\"{effect}\">{effect}</span></dt><dd>{}</dd>",
            escape(name),
            escape(description)
        )
    };
    let (offers, count): (String, _) = (tools.iter().map(offer).collect(), tools.len());
    let noun = if count == 1 { "function" } else { "functions" };
    format!(
        r#"<article id="tool-{name}">
<div class="title"><h2><a href="&#35;tool-{name}">{name}</a> <small>{version}</small></h2>{publisher}</div>
<p class="about">{description}</p>
<ul class="kinds">{kinds}</ul>
<h3>Asks for</h3>
<ul class="asks">{asks}</ul>
<details><summary>{count} {noun}</summary><dl>{offers}</dl></details>
<details><summary>Source</summary><p><code>{reference}</code><br><code>sha256:{digest}</code></p></details>
<div class="command"><pre>toolcell add {name}</pre><button hidden>Copy</button></div>
</article>
"#
    )
}

fn revocations(revoked: &[Revocation]) -> String {
    let mut list = String::new();
    for Revocation { digest, reason } in revoked {
        let _ = write!(list, "<dt><code>sha256:{digest}</code></dt><dd>{}</dd>", escape(reason));
    }
    match revoked.len() {
        0 => list,
        count => {
            format!("<details id=\"revoked\"><summary>Revoked digests ({count})</summary><dl>{list}</dl></details>\n")
        }
    }
}

/// Text that stays text, in an element or a quoted attribute, and that cannot reorder what is around it.
fn escape(text: &str) -> String {
    harmless(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
