//! A device's compute pipelines, and how a thread finds one without taking a lock.

use std::sync::Arc;

use ash::vk;

use super::Kernel;
use crate::capture::Original;
use crate::command_buffer::Bound;
use crate::registry::Registry;
use crate::shortcuts::Shortcuts;

#[derive(Default)]
pub struct Pipelines {
    kernels: Registry<Box<Kernel>>,
    /// Those that have been bound. Programs bind a pipeline for each dispatch, and a lock there
    /// would wait for all of the driver's writes to the command buffer.
    shortcuts: Shortcuts<Bound>,
}

impl Pipelines {
    pub fn insert(&self, pipeline: vk::Pipeline, kernel: Kernel) {
        // If the driver gives an equal pipeline the same handle, the first may be in use.
        self.kernels.insert_or_keep(pipeline, Box::new(kernel));
    }

    pub fn remove(&self, pipeline: vk::Pipeline) -> Option<Box<Kernel>> {
        self.kernels.remove_and(pipeline, || self.shortcuts.remove(pipeline))
    }

    /// # Safety
    ///
    /// No other thread is binding the pipeline.
    pub unsafe fn update(
        &self,
        pipeline: vk::Pipeline,
        update: impl FnOnce(&mut Kernel),
    ) -> Option<()> {
        self.shortcuts.remove(pipeline);
        self.kernels.update(pipeline, |kernel| update(kernel))
    }

    pub fn original(&self, pipeline: vk::Pipeline) -> Option<Arc<Original>> {
        self.kernels.read(pipeline, |kernel| kernel.original.clone())?
    }

    /// What a command buffer must know of the pipeline once it is bound.
    ///
    /// # Safety
    ///
    /// The pipeline is not null, and is neither destroyed nor updated during the borrow.
    #[inline(always)]
    pub unsafe fn bound(&self, pipeline: vk::Pipeline) -> Option<&Bound> {
        let found = self.shortcuts.get(pipeline).or_else(|| self.look_up(pipeline))?;
        // SAFETY: the box stays where it is until the pipeline is destroyed.
        Some(unsafe { &*found })
    }

    #[cold]
    fn look_up(&self, pipeline: vk::Pipeline) -> Option<*const Bound> {
        self.kernels.read(pipeline, |kernel| {
            self.shortcuts.add(pipeline, &kernel.bound);
            &raw const kernel.bound
        })
    }
}
