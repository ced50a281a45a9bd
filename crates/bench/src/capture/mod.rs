//! A dispatch that `gpulap capture` has saved.

pub(crate) mod arrays;
pub(crate) mod call;
pub(crate) mod cuda;
mod cut;
pub(crate) mod describe;
pub(crate) mod fidelity;
mod filler;
mod join;
mod memory;
pub(crate) mod subgroups;
mod trim;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use cut::Room;
pub(crate) use filler::Filler;
use gpulap::{
    Device, DeviceOptions, Features, Kernel, KernelBuilder, Place, Result, Scalar, TexelFormat,
};
use gpulap_capture::{Binding, Input, Manifest};
pub(crate) use memory::Captured;

use self::subgroups::Overrides;
use crate::api::Api;
use crate::descriptors::{Descriptor, elements_of};
use crate::{Compiled, Variant, Workload, about};

/// A captured dispatch: a kernel, its inputs, and the outputs that the program got.
///
/// ```no_run
/// use gpulap::Device;
/// use gpulap_bench::{Benchmark, Capture, Mode, Source};
///
/// let capture = Capture::open("matvec.lapcap")?;
/// let device = Device::open_with(&capture.require("default".parse()?)?)?;
/// let workload = capture.workload()?;
/// let edited = Source::new("faster.comp").compile()?;
/// // SAFETY: both kernels are trusted.
/// let baseline = unsafe { capture.variant("baseline", &device, &capture.code()?) }?;
/// let edit = unsafe { capture.variant("edit", &device, &edited) }?;
/// let mut benchmark = Benchmark::new(&device, &workload, baseline)?;
/// println!("{}", benchmark.against(edit)?.mode(Mode::Rotate).measure()?);
/// # Ok::<(), gpulap::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Capture(gpulap_capture::Capture);

/// One of a capture's inputs.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CapturedInput {
    /// Its binding, or `None` if the kernel reaches it by address.
    pub place: Option<Place>,
    /// Its size.
    pub bytes: u64,
    /// Inputs with the same number here share memory, and may overlap.
    pub memory: usize,
    /// Where it begins in that memory.
    pub offset: u64,
    /// The dispatch changed some of it, or bytes on both sides of it.
    pub changed: bool,
    /// The type of its elements, if the capture states one.
    pub element: Option<Scalar>,
    pub(crate) descriptor: Option<Descriptor>,
}

impl Capture {
    /// Reads and checks its manifest, and nothing large.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        gpulap_capture::Capture::open(folder.as_ref()).map(Self).map_err(invalid_capture)
    }

    pub(crate) fn manifest(&self) -> &Manifest {
        &self.0.manifest
    }

    pub(crate) fn api(&self) -> Api {
        Api::of_capture(self.manifest())
    }

    /// The capture's folder.
    pub fn folder(&self) -> &Path {
        self.0.folder()
    }

    /// Whether it is a CUDA launch, which only a `cuda` device can replay.
    pub fn is_cuda(&self) -> bool {
        self.api() == Api::Cuda
    }

    /// Whether it leaves out memory that its kernel did not touch, which then replays as zeros.
    pub fn is_trimmed(&self) -> bool {
        self.manifest().memory.iter().any(|memory| memory.touched.is_some())
    }

    /// The name of the program's kernel.
    pub fn name(&self) -> &str {
        &self.manifest().kernel.name
    }

    /// The name of the kernel's entry point.
    pub fn entry_point(&self) -> &str {
        &self.manifest().kernel.entry_point
    }

    /// The hardware on which it was captured.
    pub fn device(&self) -> &str {
        &self.manifest().origin.device
    }

    /// The median time of such dispatches in the program, if that is known.
    pub fn duration(&self) -> Option<Duration> {
        self.manifest().origin.duration_ns.map(Duration::from_nanos)
    }

    /// Its grid.
    pub fn grid(&self) -> [u32; 3] {
        self.manifest().dispatch.groups
    }

    /// Its push constants or CUDA's parameters, with the program's own addresses.
    pub fn constants(&self) -> &[u8] {
        &self.manifest().dispatch.constants.0
    }

    /// The id and the bits of each specialization constant that the program set.
    pub fn specialization(&self) -> impl Iterator<Item = (u32, u64)> {
        let bits = |bytes: &[u8]| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        self.manifest().kernel.specialization.iter().map(move |it| (it.id, bits(&it.value.0)))
    }

    /// Its inputs by index: bindings by set and number, then memory that is reached by address. A
    /// CUDA kernel has one for each pointer, in the order of its parameters.
    pub fn inputs(&self) -> Vec<CapturedInput> {
        let Manifest { bindings, memory: memories, inputs: listed, .. } = self.manifest();
        let input = |place, memory: usize, offset, bytes| {
            let change = memories[memory].after.as_ref();
            let changed = change
                .is_some_and(|it| it.offset < offset + bytes && offset < it.offset + it.bytes);
            CapturedInput { place, bytes, memory, offset, changed, element: None, descriptor: None }
        };
        if !listed.is_empty() {
            let typed = |it: &Input| CapturedInput {
                element: it.element.as_ref().and_then(|name| name.parse().ok()),
                ..input(None, it.memory, it.offset, it.bytes)
            };
            return listed.iter().map(typed).collect();
        }
        let bound = |bound: &Binding| {
            let &Binding { set, binding, element, memory, offset, bytes, .. } = bound;
            let view = self.manifest().view_of(bound);
            let sampler = bound.sampler.map(|sampler| sampler.0);
            let is_buffer = view.is_none() && sampler.is_none() && !bound.null;
            CapturedInput {
                element: view.map(|view| elements_of(view.format).0),
                descriptor: (!is_buffer).then_some(Descriptor::new(view, sampler)),
                ..input(Some(Place::Binding { set, binding, element }), memory, offset, bytes)
            }
        };
        let mut inputs: Vec<_> = bindings.iter().map(bound).collect();
        inputs.sort_by_key(|input| input.place);
        let addressed = memories.iter().enumerate().filter(|(_, it)| it.address.is_some());
        inputs.extend(addressed.map(|(position, it)| input(None, position, 0, it.bytes)));
        inputs
    }

    /// Adds the features and extensions that its kernel needs.
    pub fn require(&self, options: DeviceOptions) -> Result<DeviceOptions> {
        let kernel = &self.manifest().kernel;
        let features: Features =
            kernel.features.join(",").parse().map_err(self.field("kernel.features"))?;
        Ok(kernel.extensions.iter().fold(options.require(features), DeviceOptions::extension))
    }

    /// Its kernel's code.
    pub fn code(&self) -> Result<Compiled> {
        let path = self.0.folder().join(&self.manifest().kernel.file);
        Ok(self.api().captured_code(path, self.0.code().map_err(invalid_capture)?))
    }

    /// Reads its memory. Every output is expected to be what the program got, unless the inputs
    /// have been edited or are [replaced](Workload::replace).
    pub fn workload(&self) -> Result<Workload> {
        Ok(Workload::replaying(Arc::new(Captured::read(&self.0, self.inputs())?)))
    }

    /// [Builds](Self::build) the captured code or an edit, as a variant with the captured grid.
    ///
    /// # Safety
    ///
    /// As for [`Compiled::build`].
    pub unsafe fn variant(
        &self,
        name: impl Into<String>,
        device: &Device,
        code: &Compiled,
    ) -> Result<Variant> {
        // SAFETY: the caller promises the same.
        let kernel = unsafe { self.build(device, code, |builder| builder) }?;
        Ok(Variant::new(name, kernel, self.grid()))
    }

    /// Builds `code` with the program's entry point, constants, subgroups, bindings, first
    /// workgroup and CUDA launch, as far as it has them. What `configure` sets overrides those.
    ///
    /// The program's full subgroups are required only if the width of the code's workgroup is a
    /// multiple of their size.
    ///
    /// # Safety
    ///
    /// As for [`Compiled::build`].
    pub unsafe fn build<'a>(
        &self,
        device: &'a Device,
        code: &'a Compiled,
        configure: impl FnOnce(KernelBuilder<'a>) -> KernelBuilder<'a>,
    ) -> Result<Kernel> {
        // SAFETY: the caller promises the same.
        unsafe { self.build_with(device, code, Overrides::default(), configure) }
    }

    /// Like [`Self::build`], where `overrides` repeats what `configure` does to the workgroup.
    ///
    /// # Safety
    ///
    /// As for [`Compiled::build`].
    pub(crate) unsafe fn build_with<'a>(
        &self,
        device: &'a Device,
        code: &'a Compiled,
        overrides: Overrides<'_>,
        configure: impl FnOnce(KernelBuilder<'a>) -> KernelBuilder<'a>,
    ) -> Result<Kernel> {
        let kernel = &self.manifest().kernel;
        let entry_point = self.api().entry_point(kernel, code)?;
        let overrides =
            Overrides { entry_point: overrides.entry_point.or(entry_point), ..overrides };
        let full_subgroups = self.requires_full_subgroups(device, code, overrides);
        let formats = self.texel_formats(&code.bindings()?)?;
        let as_captured = |builder: KernelBuilder<'a>| {
            let mut builder = builder.name(&kernel.name).raw_addresses(true);
            builder = builder.full_subgroups(full_subgroups);
            builder = builder.varying_subgroup_size(kernel.varying_subgroup_size);
            builder = cuda::configure(builder, self.manifest().cuda.as_ref(), overrides.launch);
            builder = entry_point.into_iter().fold(builder, KernelBuilder::entry_point);
            for (id, bits) in self.specialization() {
                builder = builder.constant_bits(id, bits);
            }
            builder = builder.grid_base(self.manifest().dispatch.base.unwrap_or_default());
            for (&(set, binding), &length) in &self.array_lengths() {
                builder = builder.array_length(set, binding, length);
            }
            for (set, binding, format) in formats {
                builder = builder.texel_format(set, binding, format);
            }
            kernel.subgroup_size.into_iter().fold(builder, KernelBuilder::subgroup_size)
        };
        // SAFETY: the caller promises the same.
        unsafe { code.build(device, |builder| configure(as_captured(builder))) }
    }

    /// How many descriptors each binding has.
    fn array_lengths(&self) -> BTreeMap<(u32, u32), u32> {
        let mut lengths = BTreeMap::new();
        for bound in &self.manifest().bindings {
            *lengths.entry((bound.set, bound.binding)).or_default() += 1;
        }
        lengths
    }

    fn texel_formats(&self, declared: &[(u32, u32)]) -> Result<Vec<(u32, u32, TexelFormat)>> {
        let bindings = self.manifest().bindings.iter();
        let bindings = bindings.filter(|it| declared.contains(&(it.set, it.binding)));
        let formats =
            bindings.filter_map(|it| Some((it, it.texels.as_ref()?))).map(|(it, texels)| {
                let scalar = texels.scalar.parse().map_err(self.field("bindings.texels.type"))?;
                let make =
                    if texels.normalized { TexelFormat::normalized } else { TexelFormat::new };
                Ok((it.set, it.binding, make(scalar, texels.channels)))
            });
        formats.collect()
    }

    fn field(&self, name: &str) -> impl FnOnce(gpulap::Error) -> gpulap::Error {
        about(format!("the capture {:?}: {name}", self.0.folder()))
    }
}

pub(crate) fn invalid_capture(error: gpulap_capture::Error) -> gpulap::Error {
    error!(InvalidArgument, "{error}")
}
