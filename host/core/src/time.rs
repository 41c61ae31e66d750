//! Points in time as people write them.

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use crate::config::Span;
use crate::text::{clip, one_line};
use crate::{Error, Result};

/// The time that a text stands for, in milliseconds since 1970. A date is its whole day.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    /// Its first millisecond since 1970.
    pub start: i64,
    /// The first millisecond after it.
    pub end: i64,
}

/// Reads `2h`, `2 hours ago`, `now`, `today`, `yesterday`, a date, a date and a time, or RFC 3339.
///
/// Without an offset, a time is in the machine's zone. `now` is in milliseconds since 1970.
pub fn parse(text: &str, now: i64) -> Result<Moment> {
    in_zone(text, now, &TimeZone::system()).ok_or_else(|| {
        Error::config(format!("`{}` is not a time", one_line(&clip(text, 100))))
            .hint("write it like `2h`, `3 days ago`, `yesterday`, `2027-01-31` or `2027-01-31T09:30:00Z`")
    })
}

fn in_zone(text: &str, now: i64, zone: &TimeZone) -> Option<Moment> {
    let (text, lower) = (text.trim(), text.trim().to_lowercase());
    let millis = |time: ZonedDateTime| time.timestamp().as_millisecond();
    let midnight = |date: Date| date.to_zoned_datetime(zone.clone()).ok().map(millis);
    let day = |date: Date| Some(Moment { start: midnight(date)?, end: midnight(date.tomorrow().ok()?)? });
    let today = || Some(Timestamp::from_millisecond(now).ok()?.to_zoned_datetime(zone.clone()).date());
    match lower.as_str() {
        "now" => return Some(Moment { start: now, end: now.saturating_add(1) }),
        "today" => return day(today()?),
        "yesterday" => return day(today()?.yesterday().ok()?),
        _ => {}
    }
    let length = lower.strip_suffix("ago").unwrap_or(&lower).trim_start_matches('-');
    let length =
        ["an ", "a "].iter().find_map(|one| length.strip_prefix(one)).map_or(length.into(), |unit| format!("1{unit}"));
    if let Ok(Span(length)) = length.parse() {
        let start = now.saturating_sub(length.as_millis().try_into().ok()?);
        return Some(Moment { start, end: start + 1 });
    }
    if !text.contains(':') {
        return day(text.parse().ok()?);
    }
    let start = match text.parse::<Timestamp>() {
        Ok(time) => time.as_millisecond(),
        Err(_) => millis(text.parse::<DateTime>().ok()?.to_zoned_datetime(zone.clone()).ok()?),
    };
    // Times are shown to the second, and one that is copied from a list must include its own line.
    Some(Moment { start, end: start + if text.contains('.') { 1 } else { 1000 } })
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: i64 = 3_600_000;
    /// 2027-01-02T00:00:00Z
    const MIDNIGHT: i64 = 1_798_848_000_000;

    fn read(text: &str) -> Option<(i64, i64)> {
        let moment = in_zone(text, MIDNIGHT + 12 * HOUR, &TimeZone::fixed(jiff::tz::offset(2)))?;
        Some((moment.start - MIDNIGHT, moment.end - moment.start))
    }

    #[test]
    fn each_way_of_writing_a_time_is_read() {
        for text in ["2h", "2 hours ago", " 120 Minutes AGO ", "-2h", "1h 60m"] {
            assert_eq!(read(text), Some((10 * HOUR, 1)), "{text}");
        }
        assert_eq!(read("an hour ago"), Some((11 * HOUR, 1)));
        for text in ["2027-01-02T09:00:00Z", "2027-01-02t10:00:00+01:00", "2027-01-02 11:00"] {
            assert_eq!(read(text), Some((9 * HOUR, 1000)), "{text}");
        }
        assert_eq!(read("2027-01-02T00:00:00.250Z"), Some((250, 1)));
        assert_eq!(read("2027-01-02"), Some((-2 * HOUR, 24 * HOUR)));
        assert_eq!(read("today"), read("2027-01-02"));
        assert_eq!(read("Yesterday"), read("2027-01-01"));
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "ago", "2", "soon", "2027-02-30", "01/02/2027", "9999-12-31", "99999999999999999999h"] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
