//! What `tests/fuzz` needs of this crate's private parts.

use crate::adapters::Reader;
use crate::draft::Draft;
use crate::mask::Mask;
use crate::{Attempt, Completion, Failure, Origin, Tools};

/// Reads a body that comes in `pieces`, and masks `keys` in it.
pub fn read_reply(
    origin: Origin,
    prompted: bool,
    keys: &[String],
    pieces: &[&[u8]],
    attempt: &mut Attempt<'_>,
) -> Result<Completion, Failure> {
    let (mut draft, mut reader) = (Draft::new(attempt, Tools::none(), prompted), Reader::new(origin.api, None));
    draft.mask = Mask::new(keys);
    for piece in pieces {
        if reader.feed(piece, &mut draft)? {
            return draft.finish(origin);
        }
    }
    reader.end(&mut draft)?;
    draft.finish(origin)
}
