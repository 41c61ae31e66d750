//! Durations, sizes and rates as people write them.

use std::fmt;
use std::time::Duration;

use serde::Deserialize;
use serde::de::{Deserializer, Error as _, Visitor};

/// Reads a string, and says what one looks like when it gets anything else.
fn with_unit<'de, D: Deserializer<'de>, T: std::str::FromStr<Err = String>>(
    deserializer: D,
    example: &'static str,
) -> Result<T, D::Error> {
    struct Text(&'static str);

    impl Visitor<'_> for Text {
        type Value = String;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            write!(f, "a string with a unit, such as \"{}\"", self.0)
        }

        fn visit_str<E>(self, text: &str) -> Result<String, E> {
            Ok(text.into())
        }
    }

    deserializer.deserialize_str(Text(example))?.parse().map_err(D::Error::custom)
}

/// A length of time, such as `"500ms"` or `"2m"`: more than nothing, and at most 100 years.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

impl std::str::FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const MAX: Duration = Duration::from_secs(100 * 366 * 24 * 3600);
        // In lower case, so that `5M` is minutes and not months.
        match humantime::parse_duration(&text.trim().to_lowercase()) {
            Ok(span) if span.is_zero() || span > MAX => Err(format!("`{text}` must be above zero and below 100 years")),
            Ok(span) => Ok(Self(span)),
            Err(_) => Err(format!("`{text}` is not a length of time, such as \"500ms\", \"30s\", \"5m\" or \"7d\"")),
        }
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        with_unit(deserializer, "30s")
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

/// A number of bytes, such as `"64MiB"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

impl std::str::FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let size = text.trim().parse::<bytesize::ByteSize>().ok().filter(|_| text.contains(char::is_alphabetic));
        size.map(|size| Self(size.as_u64())).ok_or_else(|| format!("`{text}` is not a size, such as \"64MiB\""))
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        with_unit(deserializer, "64MiB")
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&bytesize::ByteSize(self.0).to_string().replace(".0 ", " "))
    }
}

/// So many in a length of time, such as `"10/min"` or `"100/5m"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    /// How many.
    pub count: u32,
    /// In what time.
    pub per: Span,
}

impl std::str::FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let rate = text.split_once('/').and_then(|(count, per)| {
            let per = per.parse().or_else(|_| format!("1{}", per.trim()).parse()).ok()?;
            Some(Self { count: count.trim().parse().ok().filter(|count| *count > 0)?, per })
        });
        rate.ok_or_else(|| format!("`{text}` is not a rate, such as \"10/min\" or \"100/5m\""))
    }
}

impl<'de> Deserialize<'de> for Rate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        with_unit(deserializer, "10/min")
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.count, self.per)
    }
}
