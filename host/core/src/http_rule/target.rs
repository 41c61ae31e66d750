//! A request's path as it is sent, and what servers may make of it.
//!
//! Servers differ in how often they decode a path, in whether a backslash separates segments, and in what they
//! cut off. Any mix of these habits may be at the other end, so a path is judged by the worst of them.

use percent_encoding::{percent_decode, percent_decode_str};
use url::Url;

/// A segment that still changes after this many decodings is taken to hide anything.
const MAX_DECODINGS: usize = 4;

/// A URL, read once for matching against many rules.
pub struct Target<'a> {
    pub(super) url: &'a Url,
    /// The path's segments, decoded once.
    pub(super) words: Vec<Vec<u8>>,
    pub(super) readings: Vec<Reading>,
    /// How many leading segments no hidden `..` can climb out of.
    pub(super) floor: usize,
}

impl<'a> Target<'a> {
    /// Reads the path of `url` once, for any number of rules.
    pub fn new(url: &'a Url) -> Self {
        let words: Vec<Vec<u8>> =
            url.path().split('/').skip(1).map(|word| percent_decode_str(word).collect()).collect();
        let readings: Vec<Reading> = words.iter().map(|word| Reading::of(word)).collect();
        let (mut depth, mut floor) = (0_usize, usize::MAX);
        for reading in &readings {
            if reading.climbs > 0 {
                depth = depth.saturating_sub(reading.climbs);
                floor = floor.min(depth);
            } else if reading.descends {
                depth += 1;
            }
        }
        Self { url, words, readings, floor }
    }

    /// The URL that it was made from.
    pub fn url(&self) -> &'a Url {
        self.url
    }
}

/// What a server may take one segment to be.
pub(super) struct Reading {
    /// The number of `..` it may hide.
    pub climbs: usize,
    /// It is at least one name to every server.
    descends: bool,
    /// It is exactly one name to every server.
    pub is_one: bool,
    /// It may end the path.
    pub cuts: bool,
}

impl Reading {
    pub fn of(word: &[u8]) -> Self {
        let mut word = word.to_vec();
        let settles = (0..MAX_DECODINGS).any(|_| {
            let length = word.len();
            word = percent_decode(&word).collect();
            word.len() == length
        });
        let names: Vec<&[u8]> = word
            .split(|byte| b"/\\".contains(byte))
            .map(|piece| piece.split(|byte| b";?#\0".contains(byte)).next().unwrap_or_default().trim_ascii())
            .collect();
        let climbs = if settles { names.iter().filter(|name| **name == b"..").count() } else { usize::MAX };
        let descends = climbs == 0 && names.first().is_some_and(|name| !matches!(*name, b"" | b"."));
        Self { climbs, descends, is_one: descends && names.len() == 1, cuts: word.iter().any(|b| b"?#\0".contains(b)) }
    }

    pub fn is_plain(&self) -> bool {
        self.is_one && !self.cuts
    }
}
