//! Staged contents. They share one nameless file, so a call holds one descriptor and a crash leaves nothing.

use std::collections::BTreeMap;
use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::Path;
use std::sync::Arc;

const BLOCK: usize = 16 << 10;
static ZEROS: [u8; BLOCK] = [0; BLOCK];

/// The contents of one staged file. What was never written reads as zeros.
#[derive(Clone, Default)]
pub struct Blocks {
    len: u64,
    /// From the number of a block to its place in `file`.
    places: BTreeMap<u64, u64>,
    file: Option<Arc<File>>,
}

/// The number of the block that holds `offset`, and how far into it that is.
fn block_of(offset: u64) -> (u64, usize) {
    (offset / BLOCK as u64, (offset % BLOCK as u64) as usize)
}

impl Blocks {
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Fills as much of `buffer` as there is to read.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let total = self.len.saturating_sub(offset).min(buffer.len() as u64) as usize;
        let mut done = 0;
        while done < total {
            let (number, skip) = block_of(offset + done as u64);
            let piece = &mut buffer[done..total.min(done + BLOCK - skip)];
            let stored = match (&self.file, self.places.get(&number)) {
                (Some(file), Some(place)) => file.read_at(piece, place + skip as u64)?,
                _ => 0,
            };
            piece[stored..].fill(0);
            done += piece.len();
        }
        Ok(total)
    }
}

#[derive(Default)]
pub struct Arena {
    file: Option<Arc<File>>,
    end: u64,
    free: Vec<u64>,
    used: u64,
}

/// Creates a folder that only this user can enter, and those above it.
pub fn create_private(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

impl Arena {
    /// The sum of the lengths of all contents, holes included.
    pub fn used(&self) -> u64 {
        self.used
    }

    pub fn write_at(
        &mut self,
        scratch: &Path,
        blocks: &mut Blocks,
        mut bytes: &[u8],
        mut offset: u64,
    ) -> io::Result<()> {
        let file = match &self.file {
            Some(file) => file.clone(),
            None => {
                create_private(scratch)?;
                self.file.insert(Arc::new(tempfile::tempfile_in(scratch)?)).clone()
            }
        };
        blocks.file = Some(file.clone());
        self.set_len(blocks, blocks.len.max(offset + bytes.len() as u64))?;
        while !bytes.is_empty() {
            let (number, skip) = block_of(offset);
            let (piece, rest) = bytes.split_at(bytes.len().min(BLOCK - skip));
            let place = match blocks.places.get(&number) {
                Some(place) => *place,
                None => self.allocate(&file, piece.len() < BLOCK)?,
            };
            blocks.places.insert(number, place);
            file.write_all_at(piece, place + skip as u64)?;
            (bytes, offset) = (rest, offset + piece.len() as u64);
        }
        Ok(())
    }

    fn allocate(&mut self, file: &File, zeroed: bool) -> io::Result<u64> {
        let Some(place) = self.free.pop() else {
            self.end += BLOCK as u64;
            return Ok(self.end - BLOCK as u64);
        };
        if zeroed {
            file.write_all_at(&ZEROS, place)?;
        }
        Ok(place)
    }

    pub fn set_len(&mut self, blocks: &mut Blocks, len: u64) -> io::Result<()> {
        let shrinks = len < blocks.len;
        self.used = self.used - blocks.len + len;
        blocks.len = len;
        if shrinks {
            self.free.extend(blocks.places.split_off(&len.div_ceil(BLOCK as u64)).into_values());
            let (number, kept) = block_of(len);
            if let (Some(file), Some(place)) = (&self.file, blocks.places.get(&number)) {
                file.write_all_at(&ZEROS[kept..], place + kept as u64)?;
            }
        }
        Ok(())
    }

    pub fn release(&mut self, blocks: Blocks) {
        self.used -= blocks.len;
        self.free.extend(blocks.places.into_values());
    }
}
