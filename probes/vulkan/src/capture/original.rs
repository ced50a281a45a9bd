//! A kernel as the program gave it, before the clock was added.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use ash::vk;
use gpulap_spirv::reflect::Reflection;
use gpulap_spirv::{MAGIC_NUMBER, Module, Specialization};
use parking_lot::Mutex;

use super::Refusal;

pub struct Original {
    pub words: Arc<[u32]>,
    pub entry_point: Vec<u8>,
    pub specialization: Vec<Specialization>,
    pub id: u64,
    /// False only for a kernel that takes its resources from descriptor heaps.
    pub has_layout: bool,
    /// Set once the pipeline or shader object has been created.
    pub subgroups: OnceLock<Subgroups>,
    /// Set then too, if the code may have images.
    pub image_layout: OnceLock<ImageLayout>,
    /// The pipeline that reads its images, if it has any. It is made for the first site.
    pub image_reader: OnceLock<Result<Option<vk::Pipeline>, Refusal>>,
    name: Mutex<String>,
    matches: AtomicBool,
}

/// A layout that is compatible with a kernel's, and that lives as long as the device.
#[derive(Clone, Copy)]
pub struct ImageLayout {
    pub handle: vk::PipelineLayout,
    pub has_descriptor_buffers: bool,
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
        let (subgroups, image_layout, image_reader, name, matches) = Default::default();
        Self {
            words,
            entry_point,
            specialization,
            id,
            has_layout,
            subgroups,
            image_layout,
            image_reader,
            name,
            matches,
        }
    }

    pub fn reflect(&self) -> Result<Reflection, Refusal> {
        reflect(&self.words, &self.entry_point, &self.specialization, self.has_layout)
    }

    pub fn may_have_images(&self) -> bool {
        Module::parse(&self.words).is_ok_and(|module| module.has_image_types())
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

/// A kernel's interface, or why no execution of it can be captured.
pub fn reflect(
    words: &[u32],
    entry_point: &[u8],
    specialization: &[Specialization],
    has_layout: bool,
) -> Result<Reflection, Refusal> {
    if words.first() != Some(&MAGIC_NUMBER) {
        return Err("its code is not SPIR-V, but a driver's binary or identifier".into());
    }
    if !has_layout {
        return Err("it takes its resources from descriptor heaps".into());
    }
    let reflected = || Module::parse(words)?.entry_point(entry_point)?.reflect(specialization);
    reflected().map_err(|error| error.to_string())
}
