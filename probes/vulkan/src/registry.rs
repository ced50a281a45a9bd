//! Maps handles to what the layer knows of them.

use std::collections::hash_map::Entry;
use std::sync::LazyLock;

use ash::vk::Handle;
use foldhash::HashMap;
use parking_lot::RwLock;

/// A map that any thread may use. Values are cloned out, so no lock is held for long.
///
/// Remove a handle *before* the driver destroys it: from then on another thread may be given the
/// same value. A driver may also give equal objects one handle, so insertions are counted.
pub struct Registry<V>(LazyLock<RwLock<HashMap<u64, (V, u32)>>>);

impl<V> Default for Registry<V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<V> Registry<V> {
    pub const fn new() -> Self {
        Self(LazyLock::new(RwLock::default))
    }

    pub fn insert(&self, handle: impl Handle, value: V) {
        let key = handle.as_raw();
        let mut map = self.0.write();
        let count = map.get(&key).map_or(0, |(_, count)| *count);
        map.insert(key, (value, count + 1));
    }

    /// Like [`Self::insert`], but a handle that is known keeps its value.
    pub fn insert_or_keep(&self, handle: impl Handle, value: V) {
        self.0.write().entry(handle.as_raw()).or_insert((value, 0)).1 += 1;
    }

    /// Returns the value once the last of its objects is gone.
    pub fn remove(&self, handle: impl Handle) -> Option<V> {
        self.remove_and(handle, || ())
    }

    /// The same, and calls `on_last` before any thread can insert the handle again.
    pub fn remove_and(&self, handle: impl Handle, on_last: impl FnOnce()) -> Option<V> {
        let mut map = self.0.write();
        let Entry::Occupied(mut entry) = map.entry(handle.as_raw()) else { return None };
        entry.get_mut().1 -= 1;
        (entry.get().1 == 0).then(on_last).map(|()| entry.remove().0)
    }

    pub fn read<T>(&self, handle: impl Handle, read: impl FnOnce(&V) -> T) -> Option<T> {
        self.0.read().get(&handle.as_raw()).map(|(value, _)| read(value))
    }

    /// The same, after entering a value if there is none.
    pub fn read_or_insert<T>(
        &self,
        handle: impl Handle + Copy,
        new: impl FnOnce() -> V,
        read: impl Fn(&V) -> T,
    ) -> T {
        self.read(handle, &read).unwrap_or_else(|| {
            read(&self.0.write().entry(handle.as_raw()).or_insert_with(|| (new(), 1)).0)
        })
    }

    pub fn update<T>(&self, handle: impl Handle, update: impl FnOnce(&mut V) -> T) -> Option<T> {
        self.0.write().get_mut(&handle.as_raw()).map(|(value, _)| update(value))
    }

    pub fn get(&self, handle: impl Handle) -> Option<V>
    where
        V: Clone,
    {
        self.read(handle, V::clone)
    }

    /// Removes everything.
    pub fn drain(&self) -> Vec<V> {
        self.0.write().drain().map(|(_, (value, _))| value).collect()
    }
}

#[cfg(test)]
mod tests {
    use ash::vk::Pipeline;

    use super::*;

    #[test]
    fn equal_objects_share_the_first_value_until_the_last_is_removed() {
        let (registry, handle) = (Registry::new(), Pipeline::from_raw(1));
        registry.insert_or_keep(handle, "first");
        registry.insert_or_keep(handle, "second");
        let mut calls = 0;
        assert_eq!(registry.remove_and(handle, || calls += 1), None);
        assert_eq!(registry.remove_and(handle, || calls += 1), Some("first"));
        assert_eq!((calls, registry.get(handle)), (1, None));
    }
}
