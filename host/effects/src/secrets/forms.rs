//! The ways in which a server may write a secret.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};

const MARK: &str = "[redacted]";

/// A part of a secret, or an encoding of it, that is shorter than this would mostly match innocent text.
const MIN_PART: usize = 6;

/// What may come between two characters of base64: nothing, or the end of a line, bare or escaped.
const WRAPS: [&[u8]; 5] = [b"", b"\n", b"\r\n", b"\\n", b"\\r\\n"];

/// The byte strings that one character may be written as, in any letter case.
type Spellings = Arc<[Vec<u8>]>;

/// One encoding of one secret. Each character may be escaped in its own way, as encoders differ on which to escape.
pub(super) struct Form {
    units: Vec<Spellings>,
    gaps: &'static [&'static [u8]],
    /// What takes its place.
    pub mark: Vec<u8>,
    pub is_utf16: bool,
}

impl Form {
    pub fn all(values: &[String]) -> Vec<Self> {
        let mut known: HashMap<char, Spellings> = HashMap::new();
        let mut escapable = |text: &str, gaps| Self {
            units: text.chars().map(|c| known.entry(c).or_insert_with(|| spellings(c)).clone()).collect(),
            gaps,
            mark: MARK.into(),
            is_utf16: false,
        };
        let mut forms = vec![];
        for value in values.iter().flat_map(|value| parts(value)).collect::<BTreeSet<_>>() {
            let as_latin1 = value.bytes().map(char::from).collect();
            let as_hex = Some(hex::encode(&value)).filter(|text| text.len() >= MIN_PART);
            let texts: BTreeSet<String> = [value.clone(), as_latin1].into_iter().chain(as_hex).collect();
            forms.extend(texts.iter().map(|text| escapable(text, &WRAPS[..1])));
            forms.extend(base64_runs(value.as_bytes()).iter().map(|text| escapable(text, &WRAPS)));
            forms.extend([u16::to_le_bytes, u16::to_be_bytes].map(|order| {
                let wide = |text: &str| text.encode_utf16().flat_map(order).collect::<Vec<u8>>();
                Self { units: vec![[wide(&value)].into()], gaps: &WRAPS[..1], mark: wide(MARK), is_utf16: true }
            }));
        }
        forms
    }

    /// The length of the longest match at the start of `input`. The vectors are scratch space.
    pub fn match_at(&self, input: &[u8], [ends, next]: &mut [Vec<usize>; 2]) -> Option<usize> {
        let after = |at: usize, text: &[u8]| {
            input
                .get(at..at + text.len())
                .is_some_and(|found| found.eq_ignore_ascii_case(text))
                .then(|| at + text.len())
        };
        // `%`, `&` and `\` may be themselves or start an escape, so several readings can be open at once.
        ends.clear();
        ends.push(0);
        for (index, unit) in self.units.iter().enumerate() {
            next.clear();
            for &end in ends.iter() {
                for start in self.gaps_before(index).iter().filter_map(|gap| after(end, gap)) {
                    next.extend(unit.iter().filter_map(|spelling| after(start, spelling)));
                }
            }
            if next.is_empty() {
                return None;
            }
            next.sort_unstable();
            next.dedup();
            std::mem::swap(ends, next);
        }
        ends.last().copied()
    }

    /// How a match may begin: its first byte, and its second unless it has only one.
    pub fn openings(&self) -> Vec<(u8, Option<u8>)> {
        let second_units = self.units.get(1).into_iter().flat_map(|unit| unit.iter().map(Vec::as_slice));
        let seconds: Vec<u8> =
            second_units.chain(self.gaps.iter().copied()).filter_map(<[u8]>::first).copied().collect();
        let mut openings = vec![];
        for spelling in self.units.iter().take(1).flat_map(|unit| unit.iter()) {
            match **spelling {
                [] => {}
                [first] if self.units.len() == 1 => openings.push((first, None)),
                [first] => openings.extend(seconds.iter().map(|&second| (first, Some(second)))),
                [first, second, ..] => openings.push((first, Some(second))),
            }
        }
        openings
    }

    /// No match is longer than this.
    pub fn longest(&self) -> usize {
        let gap = self.gaps.iter().map(|gap| gap.len()).max().unwrap_or(0);
        self.units.iter().map(|unit| gap + unit.iter().map(Vec::len).max().unwrap_or(0)).sum()
    }

    fn gaps_before(&self, index: usize) -> &[&[u8]] {
        if index == 0 { &WRAPS[..1] } else { self.gaps }
    }
}

/// The value, and what a server may take out of it: the token of `Bearer TOKEN`, or the password of Basic credentials.
pub(super) fn parts(value: &str) -> Vec<String> {
    let token = value.rsplit(' ').next().unwrap_or(value);
    let decoded = BASE64_STANDARD.decode(token).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    // Some APIs take the key as the user name, with a dummy password.
    let password = decoded.as_deref().filter(|text| !text.contains(char::is_control)).and_then(|text| {
        text.split_once(':').map(|(user, password)| if password.len() < MIN_PART { user } else { password })
    });
    let inner = [token].into_iter().chain(password).filter(|part| part.len() >= MIN_PART);
    inner.chain([value]).filter(|part| !part.is_empty()).map(String::from).collect()
}

/// What base64 of any text that holds `value` must contain: one run for each alignment and alphabet.
fn base64_runs(value: &[u8]) -> BTreeSet<String> {
    let mut runs = BTreeSet::new();
    for shift in 0..3 {
        let shifted = [&[0; 2][..shift], value].concat();
        for engine in [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD] {
            let text = engine.encode(&shifted);
            // The characters at either end also depend on the neighbours, unless the text ends with the value.
            let start = (shift * 8).div_ceil(6);
            let whole = [shifted.len() * 8 / 6, text.len()].map(|end| text.get(start..end));
            runs.extend(whole.into_iter().flatten().filter(|run| run.len() >= MIN_PART).map(String::from));
        }
    }
    runs
}

fn spellings(c: char) -> Spellings {
    let code = u32::from(c);
    let bytes = |prefix: &str| c.to_string().bytes().map(|byte| format!("{prefix}{byte:02x}")).collect::<String>();
    let json =
        |prefix: &str| c.encode_utf16(&mut [0; 2]).iter().map(|u| format!("{prefix}u{u:04x}")).collect::<String>();
    // URLs inside URLs and JSON inside JSON are escaped twice.
    let mut all = vec![c.to_string(), bytes("%"), bytes("%25"), bytes("\\x"), json("\\"), json("\\\\")];
    all.extend([format!("&#{code};"), format!("&#{code:03};"), format!("&#x{code:x};"), format!("&#x{code:04x};")]);
    if c.is_ascii_punctuation() {
        all.extend(["\\", "\\\\", "\\\\\\"].map(|escape| format!("{escape}{c}")));
    }
    let named: &[&str] = match c {
        '&' => &["&amp;"],
        '<' => &["&lt;"],
        '>' => &["&gt;"],
        '"' => &["&quot;"],
        '\'' => &["&apos;"],
        '/' => &["&sol;"],
        '=' => &["&equals;"],
        '+' => &["&plus;"],
        ' ' => &["+"],
        _ => &[],
    };
    all.extend(named.iter().map(|name| name.to_string()));
    all.into_iter().map(String::into_bytes).collect::<BTreeSet<_>>().into_iter().collect()
}
