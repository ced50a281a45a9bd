//! A device's compute pipelines, and how a thread finds one without taking a lock.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use ash::vk::{self, Handle};

use super::Kernel;
use crate::capture::Original;
use crate::command_buffer::Bound;
use crate::registry::Registry;
use crate::shortcuts::place_of;

const REMEMBERED_BITS: u32 = 7;

/// The source of versions, so that no two devices ever have the same.
static LAST_VERSION: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// Programs bind a pipeline for each dispatch. A lock there would wait for all of the driver's
    /// writes to the command buffer.
    static REMEMBERED: [Cell<Option<(vk::Pipeline, u64, Bound)>>; 1 << REMEMBERED_BITS] =
        const { [const { Cell::new(None) }; 1 << REMEMBERED_BITS] };
}

#[derive(Default)]
pub struct Pipelines {
    kernels: Registry<Kernel>,
    /// Changes after every change to `kernels`.
    version: AtomicU64,
}

impl Pipelines {
    pub fn insert(&self, pipeline: vk::Pipeline, kernel: Kernel) {
        self.kernels.insert(pipeline, kernel);
        self.changed();
    }

    pub fn remove(&self, pipeline: vk::Pipeline) -> Option<Kernel> {
        self.kernels.remove(pipeline).inspect(|_| self.changed())
    }

    pub fn update(&self, pipeline: vk::Pipeline, update: impl FnOnce(&mut Kernel)) -> Option<()> {
        self.kernels.update(pipeline, update).map(|()| self.changed())
    }

    pub fn original(&self, pipeline: vk::Pipeline) -> Option<Arc<Original>> {
        self.kernels.read(pipeline, |kernel| kernel.original.clone())?
    }

    /// What a command buffer must know of the pipeline once it is bound.
    #[inline(always)]
    pub fn bound(&self, pipeline: vk::Pipeline) -> Option<Bound> {
        let version = self.version.load(Acquire);
        let place = place_of(pipeline.as_raw(), REMEMBERED_BITS);
        match REMEMBERED.with(|remembered| remembered[place].get()) {
            Some((known, seen, bound)) if known == pipeline && seen == version => Some(bound),
            _ => self.look_up(pipeline, version, place),
        }
    }

    #[cold]
    fn look_up(&self, pipeline: vk::Pipeline, version: u64, place: usize) -> Option<Bound> {
        let bound = self.kernels.read(pipeline, |kernel| kernel.bound)?;
        REMEMBERED.with(|remembered| remembered[place].set(Some((pipeline, version, bound))));
        Some(bound)
    }

    fn changed(&self) {
        self.version.store(LAST_VERSION.fetch_add(1, Relaxed) + 1, Release);
    }
}
