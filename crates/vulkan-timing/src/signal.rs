//! Detects the end of a submission without waiting for it.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ash::prelude::VkResult;
use ash::vk;
use gpulap_trace::host::now_ns;
use parking_lot::Mutex;

use crate::gpu::{Gpu, Owned};
use crate::pool::{Pool, Pooled};

/// What must be signalled after all of a submit call's command buffers.
#[derive(Clone, Copy, Debug)]
pub enum Signal {
    /// A value of the queue's own timeline semaphore, which the program's call can signal.
    Timeline(vk::Semaphore, u64),
    /// On a device without timelines. Fences are slow to create and reset on some drivers, and
    /// need a call of their own when the program passes one too.
    Fence(vk::Fence),
}

#[derive(Default)]
pub(crate) struct Signals {
    timeline: Option<vk::Semaphore>,
    last_value: AtomicU64,
    /// The highest value seen so far. It is kept because a lost device no longer reports it.
    reached: AtomicU64,
    /// Values that have been reached and not yet asked about, each with the host time when it was
    /// seen.
    first_seen: Mutex<VecDeque<(u64, u64)>>,
    fences: Pool<vk::Fence>,
}

impl Signals {
    /// A timeline's values must rise in the order of submission, so only a queue that one thread
    /// uses at a time can have one.
    pub fn new(gpu: &Gpu, externally_synchronized: bool) -> Self {
        let create = || {
            let mut kind =
                vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
            let info = vk::SemaphoreCreateInfo::default().push_next(&mut kind);
            // SAFETY: the feature is enabled.
            gpu.own(unsafe { gpu.device.create_semaphore(&info, None) }, Owned::Semaphore).ok()
        };
        let wanted = gpu.enabled.timeline_semaphores && externally_synchronized;
        Self { timeline: wanted.then(create).flatten(), ..Self::default() }
    }

    /// Returns the next signal, with its pooled fence if it is one.
    pub fn next(&self, gpu: &Gpu) -> VkResult<(Signal, Option<Pooled<vk::Fence>>)> {
        Ok(match self.timeline {
            Some(timeline) => {
                (Signal::Timeline(timeline, self.last_value.fetch_add(1, Relaxed) + 1), None)
            }
            None => self.fence(gpu).map(|fence| (Signal::Fence(*fence), Some(fence)))?,
        })
    }

    /// Takes an unsignalled fence. It must be unsignalled again when it is dropped.
    pub fn fence(&self, gpu: &Gpu) -> VkResult<Pooled<vk::Fence>> {
        self.fences.take(|| {
            // SAFETY: the device is live.
            let fence = unsafe { gpu.device.create_fence(&Default::default(), None) };
            gpu.own(fence, Owned::Fence).map(|fence| [fence])
        })
    }

    /// Polls the timeline, if anything is outstanding on it.
    pub fn refresh(&self, gpu: &Gpu) -> VkResult<()> {
        let outstanding = self.reached.load(Relaxed) < self.last_value.load(Relaxed);
        if let Some(timeline) = self.timeline.filter(|_| outstanding) {
            // SAFETY: the semaphore is ours, and is a timeline.
            let value = unsafe { gpu.device.get_semaphore_counter_value(timeline) }?;
            // Some drivers answer with the largest value once the device is lost.
            if value <= self.last_value.load(Relaxed)
                && self.reached.fetch_max(value, Relaxed) < value
            {
                self.first_seen.lock().push_back((value, now_ns()));
            }
        }
        Ok(())
    }

    /// When a signal was first seen. A wait by the program may have seen it long before the
    /// collector does. Call this in the order of submission.
    pub fn first_seen_ns(&self, signal: Signal) -> Option<u64> {
        let Signal::Timeline(_, value) = signal else { return None };
        let mut first_seen = self.first_seen.lock();
        while first_seen.pop_front_if(|(seen, _)| *seen < value).is_some() {}
        first_seen.front().map(|&(_, ns)| ns)
    }

    /// # Safety
    ///
    /// `signal` belongs to this queue, has been submitted, and is not being reset.
    pub unsafe fn is_signalled(&self, gpu: &Gpu, signal: Signal) -> VkResult<bool> {
        let reached = |value| self.reached.load(Relaxed) >= value;
        match signal {
            Signal::Timeline(_, value) if reached(value) => Ok(true),
            Signal::Timeline(_, value) => self.refresh(gpu).map(|()| reached(value)),
            // SAFETY: the caller promises this.
            Signal::Fence(fence) => unsafe { gpu.device.get_fence_status(fence) },
        }
    }
}
