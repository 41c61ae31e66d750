//! Places that callers share, so that no one of them takes all.

use std::sync::Arc;

use parking_lot::Mutex;
use toolcell_core::Call;

pub struct Tally {
    places: usize,
    holders: Mutex<Vec<String>>,
}

/// Given back when it is dropped.
pub struct Place {
    tally: Arc<Tally>,
    caller: String,
}

impl Tally {
    pub fn new(places: usize) -> Arc<Self> {
        Arc::new(Self { places, holders: Mutex::default() })
    }

    /// The machine's own user may take every place, and anybody else a third of them.
    pub fn enter(self: &Arc<Self>, caller: &str) -> Option<Place> {
        let mut holders = self.holders.lock();
        let share = if caller == Call::LOCAL { self.places } else { self.places / 3 };
        if holders.len() == self.places || holders.iter().filter(|holder| *holder == caller).count() == share {
            return None;
        }
        holders.push(caller.into());
        Some(Place { tally: self.clone(), caller: caller.into() })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut holders = self.tally.holders.lock();
        if let Some(at) = holders.iter().position(|holder| *holder == self.caller) {
            holders.swap_remove(at);
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn one_caller_leaves_places_for_the_others() {
        let tally = super::Tally::new(6);
        let take = |caller| std::iter::from_fn(|| tally.enter(caller)).collect::<Vec<_>>();
        let (ann, bob, local) = (take("ann"), take("bob"), take("local"));
        assert_eq!([ann.len(), bob.len(), local.len(), take("cy").len()], [2, 2, 2, 0]);
        drop(ann);
        assert_eq!(take("cy").len(), 2);
    }
}
