//! A tool's result, as the model is shown it.

use toolcell_core::text::clip;
use toolcell_core::{Action, Denial, Output, Part, Result};

/// Images and documents in one result, in base64. They are sent again with every later request.
const MAX_MEDIA_BYTES: usize = 8 << 20;
/// Each part has a cost of its own, however empty it is.
const MAX_PARTS: usize = 256;
const MAX_LISTED: usize = 10;
/// The most of a resource's address or of a MIME type that is kept.
const MAX_LABEL_BYTES: usize = 1024;
/// An error keeps this much even under a lower cap, since the model needs it to go on.
const MIN_ERROR_BYTES: usize = 1024;

const CUT: &str = "[Truncated:";

pub(crate) const REMOVED: &str = "[This result was removed to fit the context window.]";

/// The result or the error, within `max_text` bytes, and then what the tool was refused.
pub(crate) fn for_model(result: Result<Output>, denied: &[Denial], effects: &[Action], max_text: usize) -> Vec<Part> {
    // A second try would have a new key, so only the model can keep these from happening twice.
    let sent = list("[Before it failed, the call had already done this. Do not repeat it.]", effects);
    let sent = sent.filter(|_| result.is_err());
    let mut parts = match result {
        Ok(output) if output.content.is_empty() => vec![Part::text("[The call succeeded, with no output.]")],
        Ok(output) => cap(output.content, max_text, MAX_MEDIA_BYTES),
        Err(error) => vec![Part::text(clip(&error.to_string(), max_text.max(MIN_ERROR_BYTES)))],
    };
    parts.extend(sent.into_iter().chain(list("[Access was denied. Only the user can grant it.]", denied)));
    parts
}

fn list(headline: &str, items: &[impl std::fmt::Display]) -> Option<Part> {
    let line = |item| format!("\n- {}", clip(&format!("{item}"), 2 * MAX_LABEL_BYTES));
    let more = (items.len() > MAX_LISTED).then(|| format!("\n- and {} more", items.len() - MAX_LISTED));
    let lines: String = items.iter().take(MAX_LISTED).map(line).chain(more).collect();
    (!items.is_empty()).then(|| Part::text(format!("{headline}{lines}")))
}

/// What the context guard leaves of a result.
pub(crate) fn shorten(parts: Vec<Part>, keep: usize) -> Vec<Part> {
    if keep == 0 { vec![Part::text(REMOVED)] } else { cap(parts, keep, 0) }
}

/// Whether some of a result was left out.
pub(crate) fn is_cut(parts: &[Part]) -> bool {
    parts.iter().any(|part| matches!(part, Part::Text { text } if text.starts_with(CUT)))
}

/// The text of a part, if it has any.
pub(crate) fn text_of(part: &mut Part) -> Option<&mut String> {
    match part {
        Part::Text { text } => Some(text),
        Part::Resource { resource } => resource.text.as_mut(),
        Part::Image { .. } | Part::Audio { .. } => None,
    }
}

pub(crate) fn media_bytes(part: &Part) -> usize {
    match part {
        Part::Text { .. } => 0,
        Part::Image { data, .. } | Part::Audio { data, .. } => data.len(),
        Part::Resource { resource } => resource.blob.as_ref().map_or(0, String::len),
    }
}

fn cap(parts: Vec<Part>, mut text_room: usize, mut media_room: usize) -> Vec<Part> {
    let (mut kept, mut cut) = (Vec::new(), 0);
    for mut part in parts {
        let media = media_bytes(&part);
        let labels = match &mut part {
            Part::Text { .. } => [None, None],
            Part::Image { mime_type, .. } | Part::Audio { mime_type, .. } => [Some(mime_type), None],
            Part::Resource { resource } => [Some(&mut resource.uri), resource.mime_type.as_mut()],
        };
        labels.into_iter().flatten().for_each(|label| label.truncate(label.floor_char_boundary(MAX_LABEL_BYTES)));
        let text = text_of(&mut part);
        let length = text.as_ref().map_or(0, |text| text.len());
        if kept.len() == MAX_PARTS || media > media_room || (length > 0 && text_room == 0) {
            cut += media + length;
            continue;
        }
        if let Some(text) = text.filter(|_| length > text_room) {
            *text = text[..text.floor_char_boundary(text_room)].into();
            cut += length - text.len();
        }
        (text_room, media_room) = (text_room.saturating_sub(length), media_room - media);
        kept.push(part);
    }
    if cut > 0 {
        kept.push(Part::text(format!("{CUT} {cut} more bytes were left out. Ask for a smaller piece.]")));
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(content: Vec<Part>, max: usize) -> Vec<Part> {
        for_model(Ok(Output { content, structured: None }), &[], &[], max)
    }

    #[test]
    fn the_cap_covers_all_parts_together_and_cuts_between_characters() {
        let parts = shown(vec![Part::text("ab"), Part::text("cé"), Part::text("fg")], 4);
        let note = Part::text("[Truncated: 4 more bytes were left out. Ask for a smaller piece.]");
        assert_eq!(parts, [Part::text("ab"), Part::text("c"), note]);
        assert_eq!(shown(vec![Part::text("abcd")], 4), [Part::text("abcd")]);
    }

    #[test]
    fn an_image_is_kept_whole_or_not_at_all() {
        let image = |bytes| Part::Image { data: "A".repeat(bytes), mime_type: "image/png".into() };
        let parts = shown(vec![image(MAX_MEDIA_BYTES + 1), image(100)], 4);
        assert_eq!((parts.len(), &parts[0]), (2, &image(100)));
    }

    #[test]
    fn a_failed_call_names_the_requests_that_it_had_sent() {
        let sent = [Action::Request { method: "POST".into(), url: "https://a.example/pay".into(), status: Some(200) }];
        let parts = for_model(Err(toolcell_core::Error::config("broke")), &[], &sent, 100);
        assert!(
            matches!(&parts[1], Part::Text { text } if text.ends_with("- POST https://a.example/pay")),
            "{parts:?}"
        );
    }

    #[test]
    fn a_flood_of_small_parts_is_cut() {
        assert_eq!(shown(vec![Part::text("a"); 50_000], 1 << 20).len(), MAX_PARTS + 1);
    }
}
