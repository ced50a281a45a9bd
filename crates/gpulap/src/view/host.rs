//! Copies between the host and a view.
//!
//! Only packed elements cross the bus. Each side gathers or scatters its own.

use std::borrow::Cow;

use bytemuck::Pod;

use super::typed::{ensure_copyable, ensure_within};
use crate::queue::zeroed;
use crate::{Layout, Queue, Result, Timepoint, View};

impl Queue {
    /// Writes the elements of `data` that `layout` selects to `target`. The shapes must be equal.
    ///
    /// This blocks until `data` is staged, and returns the timepoint when `target` is written.
    pub fn write_view<T: Pod>(
        &self,
        target: &View<T>,
        data: &[T],
        layout: &Layout,
    ) -> Result<Timepoint> {
        ensure_within(layout, data.len() as u64, format_args!("the slice"))?;
        ensure_copyable(layout, target.layout())?;
        let mut packed = Cow::Borrowed(&data[..0]);
        if layout.is_contiguous() && !layout.is_empty() {
            packed = Cow::Borrowed(&data[layout.offset() as usize..][..layout.len() as usize]);
        } else if !layout.is_empty() {
            let mut gathered = zeroed(layout.len() as usize)?;
            Layout::copy_on_host(data, layout, &mut gathered, &Layout::contiguous(layout.shape())?);
            packed = Cow::Owned(gathered);
        }
        if is_packed(target) {
            return self.write(&target.extent(), &packed);
        }
        let staged = self.packed_like(target)?;
        self.write(staged.buffer(), &packed)?;
        self.copy_view(&staged, target).submit()
    }

    /// Returns the elements of `source` in row-major order.
    pub fn read_view<T: Pod>(&self, source: &View<T>) -> Result<Vec<T>> {
        if is_packed(source) {
            return self.read(&source.extent());
        }
        let staged = self.packed_like(source)?;
        self.copy_view(source, &staged).submit()?;
        self.read(staged.buffer())
    }

    /// Copies `source` to the elements of `data` that `layout` picks. Both have the same shape.
    pub fn read_view_into<T: Pod>(
        &self,
        source: &View<T>,
        data: &mut [T],
        layout: &Layout,
    ) -> Result<()> {
        ensure_within(layout, data.len() as u64, format_args!("the slice"))?;
        ensure_copyable(source.layout(), layout)?;
        Layout::copy_on_host(
            &self.read_view(source)?,
            &Layout::contiguous(layout.shape())?,
            data,
            layout,
        );
        Ok(())
    }

    /// Allocates a contiguous view of the same shape in device memory.
    fn packed_like<T: Pod>(&self, view: &View<T>) -> Result<View<T>> {
        view.buffer().ensure_on(self.device().core().id)?;
        self.device().view(view.shape())
    }
}

fn is_packed<T: Pod>(view: &View<T>) -> bool {
    view.layout().is_contiguous() || view.layout().is_empty()
}
