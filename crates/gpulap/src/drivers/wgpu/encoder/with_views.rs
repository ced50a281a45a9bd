//! A dispatch of a kernel that has typed or structured buffers.

use std::sync::Arc;

use super::super::buffer::WgpuBuffer;
use super::super::commands::Raw;
use super::super::views::{Dispatch, Kernel, View};
use super::WgpuEncoder;
use crate::Result;
use crate::drivers::{Launch, NativeGrid, downcast};

impl WgpuEncoder<'_> {
    pub(super) fn dispatch_with_views(
        &mut self,
        kernel: &Kernel,
        launch: &Launch<'_>,
    ) -> Result<()> {
        let Kernel(kernel) = kernel;
        let device = self.device;
        let mut raw = Vec::new();
        let mut afterwards = Vec::new();
        let grid_span = match &launch.grid {
            NativeGrid::Indirect(span) => Some(span),
            NativeGrid::Direct(_) => None,
        };
        // wgpu clears a buffer that it created at the first use that it sees, so trigger that now.
        for &span in launch.bindings.iter().chain(grid_span) {
            if downcast::<WgpuBuffer>(self.natives[span.buffer]).is_callers() {
                raw.extend(device.transfers.touch(&device.gpu, self.locate(span), span.bytes)?);
            }
        }

        let bound = || kernel.views.iter().zip(launch.bindings);
        let written = bound().filter(|(view, _)| view.is_writable);
        let written: Vec<_> = written.map(|(_, span)| span.buffer).collect();
        let mut locations = Vec::new();
        for (&View { element_bytes, is_writable, .. }, &span) in bound() {
            // A view begins at a whole element, and a resource is either read-only or writable.
            let fits = span.offset.is_multiple_of(element_bytes.into())
                && (is_writable || !written.contains(&span.buffer));
            let (buffer, offset) = if fits {
                (self.locate(span).0.clone(), span.offset)
            } else {
                self.copy_to_temporary(span, &mut raw)?
            };
            if is_writable && !fits {
                afterwards.extend(self.copy_between(
                    (&buffer, offset),
                    self.locate(span),
                    span.bytes,
                )?);
            }
            locations.push((buffer, offset..offset + span.bytes));
        }

        let grid = self.grid(launch, &written, &mut raw)?;
        let pipeline = Arc::clone(kernel);
        let repeats = launch.repeats;
        let mut constants = launch.constants.to_vec();
        constants.resize(kernel.source.block_bytes as usize, 0);
        raw.push(Raw::Native(Box::new(Dispatch { pipeline, locations, constants, grid, repeats })));
        raw.extend(afterwards);
        self.push_dispatch(&kernel.source, launch, raw);
        Ok(())
    }
}
