//! From text to the terms that it is found by. A change here needs a new `WORDS` name.

use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// A word, a tag, a namespace or a part of a triple, as a hash.
pub type Term = u64;

/// Longer words are found by their start.
const MAX_WORD: usize = 64;

/// English words that say nothing of what a query is about.
const FILLERS: &str = "a about am an and any are as at be been but by can could d did do does for from had has have \
    he her him his how i if in into is it its ll m me my of on or our please re s she should so t than that the their \
    them then there these they this those to us ve was we were what when where which who whom why will with would you your";

/// `field` keeps the kinds of term apart.
pub fn term(field: &str, text: &str) -> Term {
    let bytes = field.bytes().chain([0]).chain(text.bytes());
    mix(bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)))
}

/// Spreads every bit of a number over all of them.
pub fn mix(mut number: u64) -> u64 {
    number = (number ^ (number >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    number = (number ^ (number >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    number ^ (number >> 31)
}

/// Whether a character stands for a word or a syllable, and so is worth finding alone.
fn is_ideograph(c: char) -> bool {
    matches!(c, '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
}

/// Whether a character is of a script in which no space marks the end of a word.
fn is_unspaced(c: char) -> bool {
    is_ideograph(c)
        || matches!(c, '\u{0e00}'..='\u{0eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3040}'..='\u{30ff}')
}

/// In lower case and without accents.
fn plain(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let bare = text.nfkd().filter(|c| !matches!(c, '\u{0300}'..='\u{036f}' | '\u{ad}')).flat_map(char::to_lowercase);
    let respelt = bare.map(|c| match c {
        'ø' => 'o',
        'ł' => 'l',
        'đ' => 'd',
        'ı' => 'i',
        'ς' => 'σ',
        c => c,
    });
    respelt.nfc().collect::<String>().replace('ß', "ss").replace('æ', "ae").replace('œ', "oe")
}

/// Calls `each` with the words of a text. Where a script has no spaces, they are its pairs of characters.
pub fn split(text: &str, mut each: impl FnMut(&str)) {
    let text = plain(text);
    for mut rest in text.split(|c: char| !c.is_alphanumeric() && !is_combining_mark(c)) {
        while let Some(first) = rest.chars().next() {
            let run;
            (run, rest) = rest.split_at(rest.find(|c| is_unspaced(c) != is_unspaced(first)).unwrap_or(rest.len()));
            if !is_unspaced(first) || run.len() == first.len_utf8() {
                each(&run[..run.floor_char_boundary(MAX_WORD)]);
                continue;
            }
            let mut before = None;
            for (start, c) in run.char_indices() {
                let end = start + c.len_utf8();
                if is_ideograph(c) {
                    each(&run[start..end]);
                }
                if let Some(before) = before.replace(start) {
                    each(&run[before..end]);
                }
            }
        }
    }
}

fn word_term(word: &str) -> Term {
    match word.len() > 3 && word.bytes().all(|byte| byte.is_ascii_lowercase()) {
        true => term("word", &Stemmer::create(Algorithm::English).stem(word)),
        false => term("word", word),
    }
}

/// The term of each word, in order.
pub fn of_text(text: &str) -> Vec<Term> {
    let mut terms = vec![];
    split(text, |word| terms.push(word_term(word)));
    terms
}

/// The distinct terms that a query is searched by. Fillers count only when it has nothing else.
pub fn of_query(query: &str) -> Vec<Term> {
    /// Of a longer query, the start and the end say what it is about.
    const MAX_TERMS: usize = 128;
    let mut terms = vec![];
    split(query, |word| terms.extend((!FILLERS.split(' ').any(|filler| filler == word)).then(|| word_term(word))));
    if terms.is_empty() {
        terms = of_text(query);
    }
    let mut seen = std::collections::HashSet::new();
    terms.retain(|term| seen.insert(*term));
    if terms.len() > MAX_TERMS {
        terms.drain(MAX_TERMS / 2..terms.len() - MAX_TERMS / 2);
    }
    terms
}
