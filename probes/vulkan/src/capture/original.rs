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
    /// False only for a kernel that takes its resources from descriptor heaps.
    pub has_layout: bool,
    /// Set once the pipeline or shader object has been created.
    pub subgroups: OnceLock<Subgroups>,
    name: Mutex<String>,
    matches: AtomicBool,
}

/// How the program has asked for a kernel's workgroups to be divided.
#[derive(Clone, Copy, Default)]
pub struct Subgroups {
    pub required_size: Option<u32>,
    pub are_full: bool,
    pub may_vary_in_size: bool,
}

impl Original {
    pub fn new(
        words: Arc<[u32]>,
        entry_point: Vec<u8>,
        specialization: Vec<Specialization>,
        id: u64,
        has_layout: bool,
    ) -> Self {
        let (subgroups, name, matches) = Default::default();
        Self { words, entry_point, specialization, id, has_layout, subgroups, name, matches }
    }

    pub fn rename(&self, name: &[u8]) {
        let name = String::from_utf8_lossy(name).into_owned();
        let matches = super::request().is_some_and(|it| it.names(&name, self.id));
        self.matches.store(matches, Relaxed);
        *self.name.lock() = name;
    }

    pub fn name(&self) -> String {
        self.name.lock().clone()
    }

    /// Whether `--kernel` selects the kernel under its current name.
    pub fn matches(&self) -> bool {
        self.matches.load(Relaxed)
    }
}
