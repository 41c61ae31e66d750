//! The bundled `time` tools. The time zone database is built in.

use jiff::civil::{DateTime, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{self, AmbiguousOffset, Offset, TimeZone};
use jiff::{Timestamp, ZonedDateTime};
use toolcell_sdk::{Failure, Result, tool};

toolcell_sdk::component! { tools: [now, convert] }

/// Get the current date and time.
#[tool(effect = "read")]
fn now(
    /// An IANA name such as `Europe/Paris`, or an offset such as `+05:30`. UTC if left out.
    timezone: Option<&str>,
) -> Result<String> {
    Ok(show(&Timestamp::now().to_zoned_datetime(zone(timezone.unwrap_or_default())?)))
}

/// Convert a time from one time zone to another.
#[tool(effect = "read")]
fn convert(
    /// Such as `2030-03-01T14:30`, `2030-03-01T14:30:00Z`, or `14:30` for today.
    time: &str,
    /// The zone that `time` is in, such as `America/New_York`. Not needed if `time` has an offset.
    from: Option<&str>,
    /// The zone to convert to.
    to: &str,
) -> Result<String> {
    let to = zone(to)?;
    let line = |moment: &ZonedDateTime| format!("{} = {}", show(moment), show(&moment.with_time_zone(to.clone())));
    let moments = moments(time.trim(), from.map(zone).transpose()?)?;
    let note = if moments.len() > 1 { "\n[the clocks go back then, so this time occurs twice]" } else { "" };
    Ok(moments.iter().map(line).collect::<Vec<_>>().join("\n") + note)
}

/// The moment that `text` means, or both if it is ambiguous.
fn moments(text: &str, from: Option<TimeZone>) -> Result<Vec<ZonedDateTime>> {
    let invalid = |cause: &str| Failure::new(format!("`{text}` {cause}")).kind("invalid_time");
    let needs_zone = || invalid("does not say which time zone it is in; give that as `from`");
    let (local, from) = match Pieces::parse(text) {
        Ok(pieces) => {
            let local = DateTime::from_parts(pieces.date(), pieces.time().unwrap_or_default());
            let from = pieces.to_time_zone()?.or(from);
            if let Some(offset) = pieces.to_numeric_offset() {
                return Ok(vec![offset.to_timestamp(local)?.to_zoned_datetime(from.unwrap_or(offset.to_time_zone()))]);
            }
            (local, from.ok_or_else(needs_zone)?)
        }
        Err(_) => {
            let forms = ["%H:%M", "%H:%M:%S", "%I:%M %p", "%I %p"];
            let time = forms.iter().find_map(|form| Time::strptime(form, text).ok());
            let time =
                time.ok_or_else(|| invalid("is not a valid time; write it like `2030-03-01T14:30` or `14:30`"))?;
            let from = from.ok_or_else(needs_zone)?;
            (from.to_datetime(Timestamp::now()).date().to_datetime(time), from)
        }
    };
    let moment = from.to_ambiguous_zoned_datetime(local);
    Ok(match moment.offset() {
        AmbiguousOffset::Unambiguous { .. } => vec![moment.earlier()?],
        AmbiguousOffset::Fold { .. } => vec![moment.clone().earlier()?, moment.later()?],
        AmbiguousOffset::Gap { .. } => {
            return Err(invalid("does not exist in that zone, as the clocks go forward then"));
        }
    })
}

fn zone(name: &str) -> Result<TimeZone> {
    let name = name.trim().replace(' ', "_");
    if name.is_empty() || name.eq_ignore_ascii_case("z") {
        return Ok(TimeZone::UTC);
    }
    if let Some(offset) = offset(&name) {
        return Ok(offset.to_time_zone());
    }
    TimeZone::get(&name).map_err(|_| {
        let city = name.rsplit('/').next().unwrap_or_default();
        let same_city = |known: &String| known.rsplit('/').next().is_some_and(|own| own.eq_ignore_ascii_case(city));
        let advice = match tz::db().available().map(|known| known.to_string()).find(same_city) {
            Some(known) => format!("did you mean `{known}`?"),
            None => "use an IANA name such as `America/New_York`, or an offset such as `+05:30`".into(),
        };
        Failure::new(format!("`{name}` is not a time zone; {advice}")).kind("unknown_timezone")
    })
}

/// Reads `+05:30`, `-0800` and `UTC+2`.
fn offset(text: &str) -> Option<Offset> {
    let text = text.to_ascii_uppercase();
    let text = text.trim_start_matches("UTC").trim_start_matches("GMT");
    let digits = text.strip_prefix(['+', '-'])?;
    let (hours, minutes) =
        digits.split_once(':').or(digits.split_at_checked(2).filter(|_| digits.len() == 4)).unwrap_or((digits, "0"));
    let (hours, minutes) = (hours.parse::<u8>().ok()?, minutes.parse::<u8>().ok().filter(|minutes| *minutes < 60)?);
    let seconds = i32::from(hours) * 3600 + i32::from(minutes) * 60;
    Offset::from_seconds(if text.starts_with('-') { -seconds } else { seconds }).ok()
}

/// Such as `2030-03-01T14:30:00+01:00 (Friday, Europe/Paris, CET)`.
fn show(moment: &ZonedDateTime) -> String {
    let mut text = moment.strftime("%Y-%m-%dT%H:%M:%S%:z (%A").to_string();
    if let Some(name) = moment.time_zone().iana_name() {
        text.extend([", ", name]);
        let short = moment.strftime("%Z").to_string();
        if short != name && short.starts_with(char::is_alphabetic) {
            text.extend([", ", &short]);
        }
    }
    text + ")"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn now_is_the_clock_in_the_zone() {
        let text = now(Some("asia/kolkata")).unwrap();
        assert!(text.contains("+05:30 (") && text.ends_with("Asia/Kolkata, IST)"), "{text}");
        let moment: Timestamp = text.split(' ').next().unwrap().parse().unwrap();
        assert!((Timestamp::now().as_second() - moment.as_second()).abs() < 600);
        assert!(now(None).unwrap().ends_with(", UTC)"));
    }

    #[test]
    fn conversion_follows_daylight_saving() {
        assert_eq!(
            convert("2024-07-01 21:00", Some("America/New York"), "Europe/Paris").unwrap(),
            "2024-07-01T21:00:00-04:00 (Monday, America/New_York, EDT) = 2024-07-02T03:00:00+02:00 (Tuesday, Europe/Paris, CEST)"
        );
        assert!(convert("2024-01-01T12:00:00Z", None, "Europe/Paris").unwrap().contains("= 2024-01-01T13:00:00+01:00"));
    }

    #[test]
    fn offsets_and_times_of_day_are_read_as_people_write_them() {
        for (time, to) in [("15:00", "+02:00"), ("3:00 PM", "UTC+2"), ("3pm", "+0200"), ("15:00:00", "gmt+2")] {
            assert!(convert(time, Some("UTC"), to).unwrap().contains("T17:00:00+02:00"), "{time} {to}");
        }
    }

    #[test]
    fn a_repeated_time_gives_both_and_a_skipped_time_fails() {
        let both = convert("2024-10-27T02:30", Some("Europe/Paris"), "UTC").unwrap();
        assert!(both.contains("T00:30:00+00:00") && both.contains("T01:30:00+00:00"), "{both}");
        assert!(convert("2024-03-31T02:30", Some("Europe/Paris"), "UTC").unwrap_err().message.contains("go forward"));
    }

    #[test]
    fn mistakes_come_with_their_fix() {
        assert!(now(Some("tokyo")).unwrap_err().message.contains("`Asia/Tokyo`"));
        assert!(now(Some("+99")).unwrap_err().message.contains("IANA"));
        assert!(convert("14:30", None, "UTC").unwrap_err().message.contains("`from`"));
        assert!(convert("2023-02-29T10:00", Some("UTC"), "UTC").unwrap_err().message.contains("not a valid time"));
    }
}
