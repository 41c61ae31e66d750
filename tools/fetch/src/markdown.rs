//! A web page as Markdown.

use htmd::element_handler::{Context, ContextKind, HandlerResult, Handlers};
use htmd::options::{BulletListMarker, NestingDepthLimit, Options};
use htmd::{Element, HtmlToMarkdown};
use toolcell_sdk::http::Url;
use toolcell_sdk::{Failure, Result};

/// Conversion recurses, and must stay within the cell's stack.
const MAX_DEPTH: usize = 200;
const UNSEEN: [&str; 7] = ["canvas", "iframe", "script", "style", "svg", "template", "title"];

pub fn convert(html: &str, url: &Url) -> Result<String> {
    if is_far_too_deep(html) {
        return Err(too_deep());
    }
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        pad_table_cells: false,
        bare_pre_as_code_block: true,
        nesting_depth_limit: NestingDepthLimit::Error(MAX_DEPTH),
        ..Options::default()
    };
    let tree = HtmlToMarkdown::builder().scripting_enabled(false).build().html_to_tree(html)?;
    let first = |tag| tree.root().find(|node| node.tag_name() == Some(tag));
    let base = first("base").and_then(|base| url.join(&base.attr("href")?).ok()).unwrap_or_else(|| url.clone());
    let converter = HtmlToMarkdown::builder()
        .options(options)
        .skip_tags(UNSEEN.into())
        .add_handler(vec!["a", "img"], move |handlers: &dyn Handlers, element: &Element| link(handlers, element, &base))
        .add_handler(vec!["code", "pre"], code)
        .build();
    let text = converter.convert(&tree).map_err(|_| too_deep())?;
    let title = first("title").filter(|title| title.parent().is_some_and(|parent| parent.tag_name() == Some("head")));
    let title = title.and_then(|title| Some(squeeze(&title.first_child()?.text()?))).unwrap_or_default();
    let text = unescape(text.trim());
    let has_title = title.is_empty() || text.lines().next().is_some_and(|line| line.contains(&title));
    Ok(if has_title || text.is_empty() { text } else { format!("Title: {title}\n\n{text}") })
}

fn too_deep() -> Failure {
    Failure::new(format!("the page nests more than {MAX_DEPTH} elements; raw=true gives its HTML")).kind("too_deep")
}

/// The parser's time grows with the square of the depth, so a rough count comes first. It errs on the low side.
fn is_far_too_deep(html: &str) -> bool {
    const NESTING: [&str; 12] =
        ["article", "b", "blockquote", "div", "em", "i", "ol", "section", "span", "strong", "table", "ul"];
    let mut depth = 0usize;
    html.split('<').skip(1).any(|tag| {
        let name =
            tag.split_once('>').and_then(|(inside, _)| inside.split_ascii_whitespace().next()).unwrap_or_default();
        if name.starts_with('/') {
            depth = depth.saturating_sub(1);
        } else if NESTING.iter().any(|nesting| name.eq_ignore_ascii_case(nesting)) {
            depth += 1;
        }
        depth > 10 * MAX_DEPTH
    })
}

/// A link or image with an absolute address, or just its text where a model could not follow it.
fn link(handlers: &dyn Handlers, element: &Element, base: &Url) -> Option<HandlerResult> {
    let node = element.node;
    let (mark, address, text) = if node.tag_name() == Some("img") {
        ("!", node.attr("src"), node.attr("alt").as_deref().unwrap_or_default().replace(['[', ']'], " "))
    } else if node.attr("href").is_some() && !element.context.literal {
        let context = Context { kind: ContextKind::Inline, ..element.context };
        ("", node.attr("href"), handlers.walk_children_content(node, context))
    } else {
        return Some(handlers.walk_children(node, element.context));
    };
    let target = address.and_then(|address| base.join(&address).ok());
    let markdown = match target.filter(|target| !matches!(target.scheme(), "data" | "javascript" | "blob")) {
        Some(target) if !mark.is_empty() || !text.trim().is_empty() => {
            let target = target.as_str().replace('(', "%28").replace(')', "%29").replace(' ', "%20");
            let [before, after] = [text.starts_with(' '), text.ends_with(' ')].map(|gap| if gap { " " } else { "" });
            format!("{before}{mark}[{}]({target}){after}", squeeze(&text))
        }
        _ => text,
    };
    Some(markdown.into())
}

/// Backslashes in code are its own. NUL, which parsed HTML never has, hides them from [`unescape`].
fn code(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let mut result = handlers.fallback(element)?;
    result.content = result.content.replace('\\', "\0");
    Some(result)
}

/// A model reads this and renders nothing, so `snake\_case` and `R\&D` would only be misquoted.
fn unescape(markdown: &str) -> String {
    let (mut text, mut characters) = (String::with_capacity(markdown.len()), markdown.chars().peekable());
    while let Some(character) = characters.next() {
        text.push(match character {
            '\\' => characters.next_if(|next| "\\&_<>*[]".contains(*next)).unwrap_or('\\'),
            '\0' => '\\',
            other => other,
        });
    }
    text
}

fn squeeze(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
