//! The host copies of one image, from before and after the dispatch.

use gpulap_capture::{Image, Writer};
use gpulap_image::{FormatInfo, View, texel};
use gpulap_spirv::copy::images::{Read, TEXEL_BYTES};

use super::Refusal;
use super::copies::{self, Moment};
use super::host_memory::{HostMemory, Suballocation};

/// The texels of one image that a dispatch can reach.
#[derive(Default)]
pub struct ReachedImage {
    pub views: Vec<ReachedView>,
}

/// A view, and a descriptor through which it can be read.
#[derive(Clone, Copy)]
pub struct ReachedView {
    pub view: View,
    /// The position of the binding among the kernel's, and of the descriptor in that.
    pub descriptor: (usize, u32),
    pub may_write: bool,
}

/// Each view with its copy from before, and from after if the kernel may write it.
pub struct CopiedImage(Vec<(ReachedView, Suballocation, Option<Suballocation>)>);

impl ReachedImage {
    pub fn add(&mut self, reached: ReachedView) {
        match self.views.iter_mut().find(|known| known.view == reached.view) {
            Some(known) => known.may_write |= reached.may_write,
            None => self.views.push(reached),
        }
    }

    /// One of its views, as a view of an image that has only the levels and layers which are reached.
    pub fn cropped(&self, view: &View) -> View {
        let bounds = |of: fn(&View) -> [u32; 2]| {
            let ranges = self.views.iter().map(|reached| of(&reached.view));
            ranges.fold(of(view), |all, it| [all[0].min(it[0]), all[1].max(it[1])])
        };
        let reached =
            View { levels: bounds(|it| it.levels), layers: bounds(|it| it.layers), ..*view };
        View {
            whole: reached.shape(),
            levels: view.levels.map(|level| level - reached.levels[0]),
            layers: view.layers.map(|layer| layer - reached.layers[0]),
            ..*view
        }
    }

    /// Its size in a capture.
    pub fn bytes(&self) -> u64 {
        self.views.first().map_or(0, |first| whole_of(&self.cropped(&first.view)).bytes())
    }

    pub fn allocate(&self, memory: &HostMemory) -> Result<CopiedImage, Refusal> {
        let copy = |reached: &ReachedView| {
            let bytes = reached.view.bytes() / reached.view.format.bytes() * TEXEL_BYTES;
            let mut both =
                copies::reserve(memory, &vec![bytes; 1 + usize::from(reached.may_write)])?;
            let before = both.remove(0);
            Ok((ReachedView { view: self.cropped(&reached.view), ..*reached }, before, both.pop()))
        };
        self.views.iter().map(copy).collect::<Result<_, _>>().map(CopiedImage)
    }
}

fn whole_of(view: &View) -> View {
    View::of(view.format, view.whole)
}

impl Drop for CopiedImage {
    fn drop(&mut self) {
        for copy in
            self.0.iter_mut().flat_map(|(_, before, after)| [before].into_iter().chain(after))
        {
            // SAFETY: copies are kept for as long as a kernel may use them.
            unsafe { copy.wipe(0..u64::MAX) };
        }
    }
}

impl CopiedImage {
    fn copies(&self, moment: Moment) -> impl Iterator<Item = (&ReachedView, &Suballocation)> {
        self.0.iter().filter_map(move |(reached, before, after)| match moment {
            Moment::Before => Some((reached, before)),
            Moment::After => Some((reached, after.as_ref()?)),
        })
    }

    pub fn reads(&self, moment: Moment) -> impl Iterator<Item = Read> {
        self.copies(moment).flat_map(|(&ReachedView { view, descriptor, .. }, copy)| {
            view.each_level().map(move |level| Read {
                binding: descriptor.0,
                element: descriptor.1,
                level: level.number - view.levels[0],
                extent: [level.extent[0], level.extent[1], level.extent[2] * view.shape().layers],
                address: copy.address() + level.in_view.start / view.format.bytes() * TEXEL_BYTES,
            })
        })
    }

    /// Adds the image to a snapshot.
    ///
    /// # Safety
    ///
    /// The device has finished with the copies.
    pub unsafe fn write(&self, writer: &mut Writer) -> gpulap_capture::Result<()> {
        let whole = whole_of(&self.0[0].0.view);
        let mut before = vec![0; whole.bytes() as usize];
        let pack = |moment, texels: &mut [u8]| {
            for (reached, copy) in self.copies(moment) {
                // SAFETY: the caller promises this.
                pack(&reached.view, unsafe { copy.bytes() }, texels);
            }
        };
        pack(Moment::Before, &mut before);
        let mut after = before.clone();
        pack(Moment::After, &mut after);
        writer.add_memory(None, &before, &after)?;
        writer.describe_image(Some(Image::of(&whole)));
        Ok(())
    }
}

/// Stores what a kernel has `read` of a view among the texels of the whole image, in their format.
fn pack(view: &View, read: &[u8], whole: &mut [u8]) {
    let info = FormatInfo::of(view.format);
    // For each of the image's channels, where the swizzle shows it. One that is hidden stays zero.
    let shown_at = b"rgba".map(|channel| view.sources().iter().position(|&it| it == channel));
    let mut read = read.as_chunks::<4>().0.as_chunks::<4>().0.iter();
    for level in view.each_level() {
        let texels = &mut whole[level.in_whole.start as usize..level.in_whole.end as usize];
        for (texel, words) in texels.chunks_exact_mut(view.format.bytes() as usize).zip(&mut read) {
            texel::encode(
                info,
                shown_at.map(|at| at.map_or(0, |at| u32::from_ne_bytes(words[at]))),
                texel,
            );
        }
    }
}
