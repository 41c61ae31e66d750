//! Files as parts of a message.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use toolcell_core::config::Size;
use toolcell_core::text::one_line;
use toolcell_core::{Error, Part, Resource, Result};

/// The largest file that [`attachment`] takes. In base64 it still fits a provider's 32 MB request.
pub const MAX_ATTACHMENT: Size = Size(20 << 20);

pub(crate) const PDF: &str = "application/pdf";

/// A PNG, JPEG, GIF or WebP image, a PDF or UTF-8 text, told apart by content, for [`crate::Message::User`].
pub fn attachment(name: &str, bytes: &[u8]) -> Result<Part> {
    let fail = |cause: &str, hint| Error::config(format!("`{}` {cause}", one_line(name))).hint(hint);
    if bytes.len() as u64 > MAX_ATTACHMENT.0 {
        return Err(fail(&format!("is larger than {MAX_ATTACHMENT}"), "attach a smaller file"));
    }
    let image = |kind: &str| Part::Image { data: STANDARD.encode(bytes), mime_type: format!("image/{kind}") };
    let resource = |mime: &str, text, blob| Part::Resource {
        resource: Resource { uri: name.into(), mime_type: Some(mime.into()), text, blob },
    };
    Ok(match bytes {
        [0x89, b'P', b'N', b'G', ..] => image("png"),
        [0xff, 0xd8, 0xff, ..] => image("jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => image("gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => image("webp"),
        [b'%', b'P', b'D', b'F', b'-', ..] => resource(PDF, None, Some(STANDARD.encode(bytes))),
        _ => {
            let text = toolcell_core::file::decode(bytes).map_err(|_| {
                fail("is no image, PDF or UTF-8 text", "convert it to PNG, JPEG, GIF, WebP, PDF or UTF-8")
            })?;
            resource("text/plain", Some(text), None)
        }
    })
}
