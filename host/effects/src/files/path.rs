//! Paths as text. Names and real paths have one form: `/a/b`, with the empty string for the root.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

use super::Errno;

/// Linux's own limits, so that whatever is staged can be committed.
pub const MAX_PATH: usize = 4095;
const MAX_NAME: usize = 255;
/// Each level costs a look-up on the disk.
const MAX_DEPTH: usize = 128;

pub fn join(folder: &str, name: &str) -> String {
    [folder, "/", name].concat()
}

/// The folder and the last component. The root is its own folder.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or_default()
}

pub fn parent(path: &str) -> &str {
    split(path).0
}

/// What `path` adds to `base`, if it is `base` or lies in it.
pub fn below<'a>(path: &'a str, base: &str) -> Option<&'a str> {
    path.strip_prefix(base).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub fn within(path: &str, base: &str) -> bool {
    below(path, base).is_some()
}

/// The components that lead somewhere.
pub fn parts(text: &str) -> impl DoubleEndedIterator<Item = &str> + Clone {
    text.split('/').filter(|part| !matches!(*part, "" | "."))
}

/// Where `parts` lead from `base` if none of them is a link.
pub fn extend<'a>(base: &str, parts: impl IntoIterator<Item = &'a str>) -> String {
    let mut path = String::with_capacity(base.len() + 64);
    path.push_str(base);
    for part in parts {
        if part == ".." {
            path.truncate(parent(&path).len());
        } else {
            path.extend(["/", part]);
        }
    }
    path
}

/// The path as the operating system and people write an absolute one.
pub fn absolute(path: &str) -> &str {
    if path.is_empty() { "/" } else { path }
}

/// The path as people write one that starts at the project.
pub fn relative(path: &str) -> &str {
    path.get(1..).unwrap_or(".")
}

pub fn check(path: &str) -> Result<(), Errno> {
    if path.len() > MAX_PATH || parts(path).enumerate().any(|(depth, part)| depth >= MAX_DEPTH || part.len() > MAX_NAME)
    {
        Err(Errno::NameTooLong)
    } else if path.contains('\0') {
        Err(Errno::Invalid)
    } else {
        Ok(())
    }
}

/// One spelling for all those that some file system takes for the same path.
pub fn fold(path: &str) -> Cow<'_, str> {
    if !path.is_ascii() {
        // HFS+ and ext4 skip these when they compare names.
        let skipped = |c: &char| {
            matches!(c, '\u{ad}' | '\u{34f}' | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}'
                | '\u{2060}'..='\u{206f}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{e0000}'..='\u{e0fff}')
        };
        let lower = path.nfd().filter(|c| !skipped(c)).flat_map(char::to_lowercase);
        // By way of upper case, which is what makes `ſ` an `s` and `ß` two.
        lower.flat_map(char::to_uppercase).flat_map(char::to_lowercase).nfd().collect()
    } else if path.bytes().any(|byte| byte.is_ascii_uppercase()) {
        path.to_ascii_lowercase().into()
    } else {
        path.into()
    }
}

/// Where a path that the operator gave leads on the host. It need not exist.
pub struct Trace {
    pub real: String,
    /// Each link on the way, and the whole path as it was spelt at that link.
    pub links: Vec<(String, String)>,
}

pub fn trace(path: &str) -> Trace {
    const MAX_LINKS: usize = 40;
    let mut trace = Trace { real: String::new(), links: Vec::new() };
    let mut ahead: Vec<String> = parts(path).rev().map(Into::into).collect();
    while let Some(part) = ahead.pop() {
        trace.real = extend(&trace.real, [part.as_str()]);
        if trace.links.len() < MAX_LINKS
            && let Ok(target) = std::fs::read_link(absolute(&trace.real))
        {
            trace.links.push((trace.real.clone(), extend(&trace.real, ahead.iter().rev().map(String::as_str))));
            trace.real.truncate(if target.is_absolute() { 0 } else { parent(&trace.real).len() });
            ahead.extend(parts(&target.to_string_lossy()).rev().map(Into::into));
        }
    }
    trace
}
