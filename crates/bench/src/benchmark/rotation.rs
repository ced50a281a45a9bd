//! How many copies of the inputs a batch goes through in mode `rotate`.

use std::num::NonZeroU32;

/// The copies together take no more than this many times the cache.
const MAX_CACHES: u64 = 16;

/// The sizes that decide the number of copies.
#[derive(Clone, Copy)]
pub(super) struct Rotation<'a> {
    pub cache_bytes: u64,
    /// The device memory that all the copies may take.
    pub room_bytes: u64,
    /// The size of one copy.
    pub copy_bytes: u64,
    /// How much of that a dispatch is known to use.
    pub touched_bytes: u64,
    /// A CUDA variable that would lead every dispatch to the same copy.
    pub pointing_variable: Option<&'a str>,
}

pub(super) struct Plan {
    pub copies: u64,
    pub batch: NonZeroU32,
    pub warning: Option<String>,
}

impl Rotation<'_> {
    /// With too few copies, the batch is shortened so that no copy is used twice. If the user has
    /// set the batch, it stays, and there is a warning.
    pub fn plan(self, batch: NonZeroU32, user_set_batch: bool) -> Plan {
        let Self { cache_bytes, room_bytes, copy_bytes, touched_bytes, pointing_variable } = self;
        // Twice the cache's size is touched between two uses of a copy, which adds that one copy.
        let past_cache = cache_bytes.saturating_mul(2);
        let dispatches = u64::from(batch.get());
        let limit = cache_bytes.saturating_mul(MAX_CACHES).min(room_bytes);
        let most = if pointing_variable.is_some() { 1 } else { (limit / copy_bytes.max(1)).max(1) };
        // Fewer will do for a short batch, since the cache is emptied before each.
        let wanted = past_cache.div_ceil(touched_bytes.max(1)).saturating_add(1).min(dispatches);
        let copies = wanted.min(most);
        if copies == wanted || copies.saturating_mul(touched_bytes) > past_cache {
            return Plan { copies, batch, warning: None };
        }
        if !user_set_batch {
            let batch = NonZeroU32::new(copies as u32).unwrap_or(NonZeroU32::MIN);
            return Plan { copies, batch, warning: None };
        }
        let cause = match pointing_variable {
            Some(symbol) => format!(
                "The variable {symbol} holds pointers, so there is only one copy of the inputs"
            ),
            None => format!(
                "A copy of the inputs takes {copy_bytes} bytes, of which {touched_bytes} are known to \
                 be used, and there is room for only {copies}"
            ),
        };
        let warning = format!(
            "{cause}. Later dispatches of a batch may find them in the cache; with a batch of \
             {copies} none does."
        );
        Plan { copies, batch, warning: Some(warning) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const USUAL: Rotation<'_> = Rotation {
        cache_bytes: 1000,
        room_bytes: u64::MAX,
        copy_bytes: 500,
        touched_bytes: 500,
        pointing_variable: None,
    };

    /// The copies, the batch, and whether there is a warning, for a batch of 64.
    fn planned(rotation: Rotation<'_>, user_set_batch: bool) -> (u64, u32, bool) {
        let Plan { copies, batch, warning } =
            rotation.plan(NonZeroU32::new(64).unwrap(), user_set_batch);
        (copies, batch.get(), warning.is_some())
    }

    #[test]
    fn what_is_touched_of_the_copies_exceeds_twice_the_cache() {
        assert_eq!(planned(USUAL, false), (5, 64, false));
        assert_eq!(planned(Rotation { touched_bytes: 100, ..USUAL }, false), (21, 64, false));
    }

    #[test]
    fn too_few_copies_shorten_only_a_batch_that_was_not_given() {
        let sparse = Rotation { touched_bytes: 0, ..USUAL };
        assert_eq!([false, true].map(|it| planned(sparse, it)), [(32, 32, false), (32, 64, true)]);
        assert_eq!(planned(Rotation { room_bytes: 1000, ..USUAL }, false), (2, 2, false));
    }

    #[test]
    fn one_copy_will_do_if_it_is_far_larger_than_the_cache() {
        let large = Rotation { copy_bytes: 20_000, touched_bytes: 20_000, ..USUAL };
        assert_eq!(planned(large, false), (1, 64, false));
    }

    #[test]
    fn a_variable_with_pointers_allows_one_copy() {
        let tied = Rotation { pointing_variable: Some("table"), ..USUAL };
        assert_eq!([false, true].map(|it| planned(tied, it)), [(1, 1, false), (1, 64, true)]);
    }
}
