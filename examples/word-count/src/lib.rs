//! Counting, which models are bad at.

use std::collections::BTreeMap;

use toolcell_sdk::{Result, data, tool};

toolcell_sdk::component! { tools: [count], read: ["notes"] }

#[data]
struct Counts {
    words: usize,
    /// The most frequent words, each with its count.
    top: Vec<(String, usize)>,
}

/// Count the words of a text file, and find the most frequent ones.
#[tool(effect = "read")]
fn count(
    /// A file under `notes`.
    path: &str,
    /// How many frequent words to return.
    #[default(3)]
    top: usize,
) -> Result<Counts> {
    let text = std::fs::read_to_string(path).map_err(|error| format!("cannot read `{path}`: {error}"))?;
    let mut seen = BTreeMap::new();
    for word in text.split_whitespace().map(|word| word.trim_matches(|c: char| !c.is_alphanumeric())) {
        *seen.entry(word.to_lowercase()).or_insert(0) += 1;
    }
    seen.remove("");
    let words = seen.values().sum();
    let mut ranked = Vec::from_iter(seen);
    ranked.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    ranked.truncate(top);
    Ok(Counts { words, top: ranked })
}

#[test]
fn words_are_counted_whatever_their_case() {
    let counts = count("notes/plan.txt", 1).unwrap();
    assert_eq!((counts.words, counts.top), (12, vec![("the".into(), 3)]));
}
