//! A kernel as the program gave it, before the clock was added.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use gpulap_spirv::Specialization;
use parking_lot::Mutex;

pub struct Original {
    pub words: Arc<[u32]>,
    pub entry_point: Vec<u8>,
    pub specialization: Vec<Specialization>,
    pub id: u64,
    /// Only a kernel that takes its resources from descriptor heaps has none.
    pub has_layout: bool,
    /// Set if the program requires one.
    pub subgroup_size: OnceLock<u32>,
    name: Mutex<String>,
    matches: AtomicBool,
}

impl Original {
    pub fn new(
        words: Arc<[u32]>,
        entry_point: Vec<u8>,
        specialization: Vec<Specialization>,
        id: u64,
        has_layout: bool,
    ) -> Self {
        let (subgroup_size, name, matches) = Default::default();
        Self { words, entry_point, specialization, id, has_layout, subgroup_size, name, matches }
    }

    pub fn rename(&self, name: &[u8]) {
        let name = String::from_utf8_lossy(name).into_owned();
        let matches = super::wanted().is_some_and(|it| it.kernel.matches(&name, self.id));
        self.matches.store(matches, Relaxed);
        *self.name.lock() = name;
    }

    pub fn name(&self) -> String {
        self.name.lock().clone()
    }

    /// Whether `--kernel` picks it, under the name that it has now.
    pub fn matches(&self) -> bool {
        self.matches.load(Relaxed)
    }
}
