//! What the targets share: choosing a parser, cutting input, and noticing time that grows faster than it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use libfuzzer_sys::Corpus;
use rustix::time::{ClockId, clock_gettime};
use serde_json::Value;
use toolcell_core::Error;

/// The first byte that chooses a check, and the check.
pub type Check = (u8, fn(&[u8]));

/// Gives the rest of `input` to the check that its first byte names.
pub fn dispatch(input: &[u8], checks: &[Check]) -> Corpus {
    let Some((first, rest)) = input.split_first() else { return Corpus::Reject };
    let Some((_, check)) = checks.iter().find(|(name, _)| name == first) else { return Corpus::Reject };
    check(rest);
    Corpus::Keep
}

/// The fields of an input, which form feeds separate. Those that are missing are empty.
pub fn fields<const N: usize>(input: &[u8]) -> [String; N] {
    let mut fields = input.splitn(N, |byte| *byte == b'\x0c');
    [(); N].map(|()| String::from_utf8_lossy(fields.next().unwrap_or_default()).into_owned())
}

/// Choices that depend on the input alone, so that a finding can be run again.
pub struct Dice(DefaultHasher);

impl Dice {
    pub fn of(input: &[u8]) -> Self {
        let mut hasher = DefaultHasher::new();
        input.hash(&mut hasher);
        Self(hasher)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0.write_u8(0);
        self.0.finish() as usize % bound
    }

    /// `input` in pieces, some of which are empty.
    pub fn cut<'a>(&mut self, mut input: &'a [u8]) -> Vec<&'a [u8]> {
        let (mut pieces, bound) = (vec![], 2 << self.below(8));
        while !input.is_empty() {
            let (piece, rest) = input.split_at(self.below(bound).min(input.len()));
            pieces.push(piece);
            input = rest;
        }
        pieces
    }
}

/// For one input in 128, repeats a part of it more and more often, and fails if `parse` slows down out of proportion.
pub fn stays_linear<T>(input: &[u8], parse: impl Fn(&[u8]) -> T) {
    /// At each step the input grows 8-fold, so quadratic time grows 64-fold.
    const SIZES: [usize; 3] = [4 << 10, 32 << 10, 256 << 10];
    const NOTICEABLE: Duration = Duration::from_millis(100);
    let mut dice = Dice::of(input);
    if dice.below(128) != 0 || input.is_empty() {
        return;
    }
    let mut start = dice.below(input.len());
    let mut end = input.len().min(start + 1 + dice.below(100));
    if dice.below(4) == 0 {
        (start, end) = (0, input.len());
    } else if dice.below(2) == 0 {
        start = input[..start].iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
        end = input[end..].iter().position(|byte| *byte == b'\n').map_or(input.len(), |at| end + at + 1);
    }
    // Names have to differ, so in half of the cases each copy gets its number, at the end of one of its words.
    let ends = (start + 1..end).filter(|at| input[at - 1].is_ascii_alphanumeric() && b"]\"= ".contains(&input[*at]));
    let numbered = ends.take(1 + dice.below(3)).last().filter(|_| dice.below(2) == 0);
    let grow = |size: usize| {
        let mut grown = input[..start].to_vec();
        for copy in 0..size.div_ceil(end - start) {
            let at = numbered.unwrap_or(end);
            grown.extend(&input[start..at]);
            grown.extend(numbered.map(|_| copy.to_string()).unwrap_or_default().bytes());
            grown.extend(&input[at..end]);
        }
        grown.extend(&input[end..]);
        grown
    };
    let time = |size| {
        let (grown, now) = (grow(size), || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap());
        let before = now();
        std::hint::black_box(parse(&grown));
        now() - before
    };
    let mut last = time(SIZES[0]);
    for size in &SIZES[1..] {
        let next = time(*size);
        if next < 12 * last {
            return;
        }
        if next > NOTICEABLE.max(28 * last) && time(*size) > 28 * last {
            let part = String::from_utf8_lossy(&input[start..end]);
            panic!("{size} bytes of {part:?} take {next:?}, and an eighth of them {last:?}");
        }
        last = next;
    }
}

/// A refusal of a file names a fix.
pub fn explained<T>(result: Result<T, Error>) -> Option<T> {
    result.inspect_err(|error| assert!(error.hint.as_ref().is_some_and(|it| !it.is_empty()), "no hint: {error}")).ok()
}

/// `text` as an editor on Windows saves it, unless it has been through one.
pub fn from_windows(text: &str) -> Option<String> {
    (!text.contains('\r')).then(|| format!("\u{feff}{}", text.replace('\n', "\r\n")))
}

/// `value` with `change` applied to each string in it, but not to keys.
pub fn with_strings(value: &Value, change: &impl Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => change(text).into(),
        Value::Array(items) => items.iter().map(|item| with_strings(item, change)).collect(),
        Value::Object(map) => map.iter().map(|(key, item)| (key.clone(), with_strings(item, change))).collect(),
        other => other.clone(),
    }
}
