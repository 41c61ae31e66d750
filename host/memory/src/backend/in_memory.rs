use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use toolcell_core::Result;
use toolcell_store::audit::Entry;

use super::{Backend, Erasure, Guard, Select};
use crate::{Item, Owner, Version};

/// A backend that lasts as long as it does, and keeps no audit trail.
#[derive(Default)]
pub struct InMemory(Mutex<HashMap<(String, String), Shelf>>);

#[derive(Default)]
struct Shelf {
    versions: Vec<Version>,
    last_of: HashMap<String, u64>,
    last_in: HashMap<String, u64>,
    derived: BTreeMap<String, Vec<u8>>,
    locks: HashMap<String, Arc<tokio::sync::Mutex<()>>>,
}

impl InMemory {
    fn shelf(&self, owner: &Owner) -> MappedMutexGuard<'_, Shelf> {
        MutexGuard::map(self.0.lock(), |all| all.entry((owner.project.clone(), owner.caller.clone())).or_default())
    }
}

impl Shelf {
    fn discard(&mut self, prefixes: &[String]) {
        for prefix in prefixes {
            self.derived.extract_if(prefix.clone()..format!("{prefix}\x7f"), |_, _| true).for_each(drop);
        }
    }
}

#[async_trait]
impl Backend for InMemory {
    async fn lock(&self, owner: &Owner, name: &str) -> Result<Guard> {
        let lock = self.shelf(owner).locks.entry(name.into()).or_default().clone();
        Ok(Box::new(lock.lock_owned().await))
    }

    async fn versions(&self, owner: &Owner, select: Select<'_>) -> Result<Vec<Version>> {
        let shelf = self.shelf(owner);
        let all = &shelf.versions;
        let those = |fits: &dyn Fn(&Version) -> bool| all.iter().filter(|it| fits(it)).map(|it| it.seq).collect();
        let mut numbers: Vec<u64> = match select {
            Select::LastAt(time) => Vec::from_iter((all.partition_point(|it| it.time <= time) as u64).checked_sub(1)),
            Select::Between(start, end) => (start..end.min(all.len() as u64)).collect(),
            Select::Numbered(numbers) => numbers.to_vec(),
            Select::LastOf(ids) => ids.iter().filter_map(|id| shelf.last_of.get(id).copied()).collect(),
            Select::LastIn(slots) => slots.iter().filter_map(|slot| shelf.last_in.get(slot).copied()).collect(),
            Select::AllOf(id) => those(&|it| it.id == id),
            Select::MadeBy(id) => those(&|it| it.change == id || it.run.as_deref() == Some(id)),
        };
        numbers.sort_unstable();
        numbers.dedup();
        Ok(numbers.into_iter().filter_map(|seq| all.get(seq as usize).cloned()).collect())
    }

    async fn append(&self, owner: &Owner, versions: Vec<Version>, _: Entry, erasure: Option<Erasure>) -> Result<()> {
        let shelf = &mut *self.shelf(owner);
        if let Some(erasure) = erasure {
            for version in shelf.versions.iter_mut().filter(|version| erasure.ids.contains(&version.id)) {
                version.salt.clear();
                let slot = version.item.take().and_then(|item| item.slot());
                slot.filter(|slot| shelf.last_in.get(slot) == Some(&version.seq))
                    .map(|slot| shelf.last_in.remove(&slot));
            }
            shelf.discard(&erasure.discard);
        }
        for version in versions {
            shelf.last_of.insert(version.id.clone(), version.seq);
            shelf.last_in.extend(version.item.as_ref().and_then(Item::slot).map(|slot| (slot, version.seq)));
            shelf.versions.push(version);
        }
        Ok(())
    }

    async fn derived(&self, owner: &Owner, names: &[String]) -> Result<HashMap<String, Vec<u8>>> {
        let shelf = self.shelf(owner);
        Ok(names.iter().filter_map(|name| Some((name.clone(), shelf.derived.get(name)?.clone()))).collect())
    }

    async fn derive(&self, owner: &Owner, discard: &[String], pieces: Vec<(String, Vec<u8>)>) -> Result<()> {
        let mut shelf = self.shelf(owner);
        shelf.discard(discard);
        shelf.derived.extend(pieces);
        Ok(())
    }
}
