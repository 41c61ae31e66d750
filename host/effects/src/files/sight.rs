//! How each writable file looked when the call first saw it. A later difference is a conflict.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::time::{Duration, SystemTime};

use toolcell_core::Digest;

use super::Kind;
use super::disk::{Meta, Stamp};
use super::state::digest_of;

/// Past this many paths, any file changed since then counts as changed after it was seen.
const MAX_SIGHTS: usize = 50_000;
/// The largest file that is hashed when it is opened just after a change.
const MAX_HASHED: u64 = 64 << 20;

#[derive(Clone, Copy, Default)]
struct Sight {
    /// Missing where there was no file.
    stamp: Option<Stamp>,
    /// Taken only while the stamp cannot be trusted.
    digest: Option<Digest>,
}

#[derive(Default)]
pub struct Sights {
    /// By a keyed hash of the real path, since the guest chooses how long paths are.
    seen: HashMap<u64, Sight>,
    full_since: Option<SystemTime>,
}

/// Whether the file was changed after `time`, or in the same tick of its file system's clock.
fn changed_around(meta: &Meta, time: SystemTime) -> bool {
    let whole_seconds =
        meta.changed.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|since| since.subsec_nanos() == 0);
    let tick = Duration::from_millis(if whole_seconds { 2100 } else { 50 });
    time.duration_since(meta.changed).map_or(true, |age| age < tick)
}

impl Sights {
    /// Notes what is at `real`, unless it was seen before. `opened` is for more than a look at its size.
    pub fn note(&mut self, real: &str, meta: Option<&Meta>, opened: bool) {
        let key = self.seen.hasher().hash_one(real);
        if self.seen.len() >= MAX_SIGHTS && !self.seen.contains_key(&key) {
            self.full_since.get_or_insert_with(SystemTime::now);
            return;
        }
        let stamp = meta.map(Meta::stamp);
        let sight = self.seen.entry(key).or_insert(Sight { stamp, digest: None });
        if let Some(meta) = meta.filter(|meta| opened && meta.kind == Kind::File && meta.size <= MAX_HASHED)
            && sight.digest.is_none()
            && sight.stamp == stamp
            && changed_around(meta, SystemTime::now())
        {
            sight.digest = digest_of(real, meta).ok().flatten();
        }
    }

    /// Whether `meta`, which is at `real` now, is what was there at first.
    pub fn agree(&self, real: &str, meta: Option<&Meta>) -> bool {
        match self.get(real) {
            Some(sight) => sight.stamp == meta.map(Meta::stamp),
            None => !meta.zip(self.full_since).is_some_and(|(meta, since)| changed_around(meta, since)),
        }
    }

    pub fn digest(&self, real: &str) -> Option<Digest> {
        self.get(real)?.digest
    }

    fn get(&self, real: &str) -> Option<&Sight> {
        self.seen.get(&self.seen.hasher().hash_one(real))
    }
}
