//! The files and values that people write.

use toolcell_core::ceiling::Ceiling;
use toolcell_core::config::{Config, Rate, Size, Span};
use toolcell_core::time;
use toolcell_fuzz::{explained, fields, from_windows, stays_linear};

use crate::dotenv;

pub fn config(input: &[u8]) {
    file(input, |text| explained(Config::parse(text, Config::FILE_NAME)).is_some());
}

pub fn ceiling(input: &[u8]) {
    // A publisher's `key` may name any file on this machine, which would be read.
    if !String::from_utf8_lossy(input).contains("publishers") {
        file(input, |text| explained(Ceiling::parse(text, "ceiling.toml".as_ref())).is_some());
    }
}

fn file(input: &[u8], is_valid: fn(&str) -> bool) {
    let [text] = fields(input);
    if is_valid(&text) {
        assert!(from_windows(&text).is_none_or(|text| is_valid(&text)), "refused with a BOM and CRLF");
        stays_linear(input, |input| is_valid(&String::from_utf8_lossy(input)));
    }
}

/// A `.env`.
pub fn variables(input: &[u8]) {
    let [text] = fields(input);
    let found = dotenv::parse(&text);
    assert!(found.unused.is_sorted() && found.unused.iter().all(|line| (1..=text.lines().count()).contains(line)));
    if let Some(saved) = from_windows(&text).map(|text| dotenv::parse(&text)) {
        assert_eq!((&saved.pairs, &saved.unused), (&found.pairs, &found.unused));
    }
    let quoted = |value: &str| value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    let pairs: Vec<_> = found.pairs.into_iter().filter(|(_, value)| !value.contains("${")).collect();
    let written: String = pairs.iter().map(|(name, value)| format!("{name}=\"{}\"\n", quoted(value))).collect();
    assert_eq!(dotenv::parse(&written).pairs, pairs);
    stays_linear(input, |input| dotenv::parse(&String::from_utf8_lossy(input)));
}

/// A time, or a value with a unit.
pub fn times(input: &[u8]) {
    const NOW: i64 = 1_800_000_000_000;
    let [text] = fields(input);
    if let Some(moment) = explained(time::parse(&text, NOW)) {
        assert!(moment.start < moment.end, "{moment:?}");
    }
    if let Ok(span) = text.parse::<Span>() {
        assert_eq!(span.to_string().parse(), Ok(span));
    }
    if let Ok(rate) = text.parse::<Rate>() {
        assert_eq!(rate.to_string().parse(), Ok(rate));
    }
    if let Ok(size) = text.parse::<Size>() {
        // It is shown to one decimal.
        assert!(size.to_string().parse::<Size>().unwrap().0.abs_diff(size.0) <= size.0 / 10, "{size}");
    }
    stays_linear(input, |input| time::parse(&String::from_utf8_lossy(input), NOW));
}
