//! Capturing dispatches for `gpulap capture`. Nothing here runs in an ordinary recording.
//!
//! Each dispatch of a matching kernel is a *site*, with our copy kernel before and after it. Which
//! execution is wanted is known only at submit. That run of the site is then *armed* with the
//! ranges to copy, and our thread writes the snapshot once the device has made the copies.
//!
//! The device counts each site's runs, and a job names a site and a run. So one run can be armed
//! while others are pending, and nothing waits inside a submit. The copy kernel has no descriptors
//! and no push constants, so only the program's pipeline or shader has to be bound again. The
//! address of its control block is in its code, and the base of its grid names the site. Images are
//! read by a second kernel, which has the program's layout and so sees its descriptors.

mod bracket;
mod copier;
mod copies;
mod descriptor_buffers;
mod descriptors;
mod external;
mod host_memory;
mod image_copies;
mod images;
mod original;
mod ranges;
mod reachable;
mod resources;
mod samplers;
mod snapshot;
mod snapshot_queue;
mod texels;

use std::sync::Arc;

use ash::vk::{self, Handle};
pub use bracket::{Launch, Recorded, Runnable, bracket};
pub use copier::Copier;
pub use descriptor_buffers::DescriptorBuffers;
pub use descriptors::{Descriptors, SetLayout, Template};
pub use external::External;
use gpulap_capture::Origin;
pub use gpulap_probe_common::capture::progress::note_device;
use gpulap_probe_common::capture::{CaptureRequest, UNFINISHED, Wanted, progress, record_failure};
pub use gpulap_probe_common::capture::{Refusal, request};
pub use host_memory::HostMemory;
pub use original::{ImageLayout, Original, Subgroups, reflect};
use parking_lot::Mutex;
pub use resources::{Resources, View};
pub use snapshot_queue::SnapshotQueue;

use crate::command_buffer::CommandBuffer;
use crate::hooks::CaptureNext;

/// What capturing keeps for one device. Locks are taken in the order of these fields.
pub struct Capturer {
    /// The recording's hooks, or else the next layer's commands.
    pub next: CaptureNext,
    pub request: &'static CaptureRequest,
    /// Present if buffers can be given addresses.
    pub addresses: Option<ash::Device>,
    pub origin: Origin,
    /// The extensions that the program enabled.
    pub extensions: Vec<String>,
    pub resources: Mutex<Resources>,
    pub descriptors: Mutex<Descriptors>,
    pub descriptor_buffers: Mutex<DescriptorBuffers>,
    pub copier: Mutex<Result<Arc<Copier>, Refusal>>,
    pub snapshots: Arc<SnapshotQueue>,
    /// Destructions that wait until the device is closed.
    pub at_close: Mutex<Vec<Box<dyn FnOnce() + Send>>>,
    /// Present if a debugger captures in our place.
    pub external: Option<External>,
}

impl Capturer {
    /// Counts the executions in command buffers that are about to be submitted, and arms those
    /// that are wanted, which it returns.
    ///
    /// # Safety
    ///
    /// The command buffers are live.
    pub unsafe fn arm(&self, buffers: impl Iterator<Item = vk::CommandBuffer>) -> Vec<Wanted> {
        let mut armed = Vec::new();
        for handle in buffers.take_while(|_| !progress::is_over()) {
            // SAFETY: the caller promises this.
            let executions = unsafe { CommandBuffer::of(handle) }.capture.lock().executions.clone();
            for execution in executions {
                let run = execution.site.as_ref().map(|site| (site, site.count_run()));
                let kernel = &execution.kernel;
                let count =
                    || progress::count(self.request, &kernel.name(), kernel.id, execution.groups);
                let Some(wanted) = kernel.matches().then(count).flatten() else { continue };
                if let Some(external) = &self.external {
                    external.before_submit(wanted, &kernel.name());
                    continue;
                }
                // No buffer may be destroyed between choosing the ranges and queueing the snapshot.
                let resources = self.resources.lock();
                let snapshot = run.map_err(|reason| reason.to_string()).and_then(|(site, run)| {
                    snapshot::Snapshot::arm(self, &resources, kernel, site, run, wanted)
                });
                match snapshot {
                    Ok(snapshot) => {
                        record_failure(wanted, &kernel.name(), UNFINISHED);
                        self.snapshots.add(snapshot);
                        armed.push(wanted);
                    }
                    Err(refusal) => record_failure(wanted, &kernel.name(), &refusal),
                }
            }
        }
        armed
    }

    /// Undoes [`Self::arm`] after the submission has failed.
    ///
    /// # Safety
    ///
    /// The command buffers are live.
    pub unsafe fn disarm(
        &self,
        buffers: impl Iterator<Item = vk::CommandBuffer>,
        armed: &[Wanted],
    ) {
        const FAILED: &str = "a submission of its command buffer failed";
        self.snapshots.abandon(|wanted| armed.contains(&wanted), FAILED);
        for handle in buffers {
            // SAFETY: the caller promises this.
            let recorded = unsafe { CommandBuffer::of(handle) }.capture.lock();
            recorded.executions.iter().for_each(|execution| execution.may_be_skipped(FAILED));
        }
    }

    /// Destroys a resource or frees memory, as soon as no copy of ours will read it.
    pub fn release(&self, object: impl Handle, release: impl FnOnce() + Send + 'static) {
        self.snapshots.when_unread(object.as_raw(), Box::new(release));
    }

    /// Writes what is left, and destroys our objects. The device must be idle.
    pub fn close(&self) {
        self.external.iter().for_each(External::stop);
        self.snapshots.close();
        *self.copier.lock() = Err("its device was destroyed".into());
        std::mem::take(&mut *self.at_close.lock()).into_iter().for_each(|destroy| destroy());
    }
}
