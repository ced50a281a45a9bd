//! Records dispatches.

use std::num::NonZeroU32;

use smallvec::SmallVec;

use super::argument::{Groups, Reference};
use super::{Action, Commands, Range, Resource};
use crate::device_core::BuiltIn;
use crate::drivers::Work;
use crate::{
    Access, Argument, AsBytes, Features, Grid, Kernel, Limits, Parameter, ParameterKind, Result,
};

const GRID_BYTES: u64 = size_of::<[u32; 3]>() as u64;

impl Commands {
    /// Records a dispatch of a kernel.
    ///
    /// `arguments` has one item for each of the kernel's [parameters](Kernel::parameters):
    /// bindings by set and number, then addresses. `constants` are [its other
    /// constants](Kernel::constant_bytes).
    pub fn dispatch<'a>(
        &mut self,
        kernel: &Kernel,
        grid: impl Into<Grid<'a>>,
        arguments: &[&dyn Argument],
        constants: &(impl AsBytes + ?Sized),
    ) -> Result<()> {
        let recorded = self.try_dispatch(kernel, grid.into().0, arguments, constants.as_bytes());
        recorded.map_err(|error| error.about(format_args!("cannot dispatch {:?}", kernel.name())))
    }

    fn try_dispatch(
        &mut self,
        kernel: &Kernel,
        grid: Groups<'_>,
        arguments: &[&dyn Argument],
        constants: &[u8],
    ) -> Result<()> {
        let parameters = kernel.parameters();
        let limits = &self.core.capabilities.limits;
        check_call(kernel, self.core.id, arguments.len(), constants.len())?;
        let counts = self.check_grid(grid)?;
        // Check every argument before adding any, so that a rejected command leaves no trace.
        for (position, (parameter, argument)) in parameters.iter().zip(arguments).enumerate() {
            let checked = match argument.reference() {
                Ok(range) => {
                    self.check_buffer(Ok(range)).and_then(|it| check_fit(parameter, it, limits))
                }
                Err(opaque) => self.check_opaque(kernel, parameter, opaque, arguments),
            };
            checked.map_err(|error| {
                error.about(format_args!("argument {position} ({})", parameter.name))
            })?;
        }

        let mut ranges = SmallVec::<[Range; 8]>::new();
        for (parameter, argument) in parameters.iter().zip(arguments) {
            let range = match argument.reference() {
                Ok(reference) => self.range(reference, parameter.access),
                Err(opaque) => self.opaque_range(opaque, parameter.access),
            };
            let alignment = alignment(parameter.kind, &self.core.capabilities.limits);
            let by_address = matches!(parameter.kind, ParameterKind::Address { .. });
            self.list.require(range.resource, alignment, by_address);
            ranges.push(range);
        }
        if let Some(counts) = counts {
            ranges.push(self.indirect_grid(counts, kernel.is_checked())?);
        }
        let groups = if let Groups::Direct(groups) = grid { Some(groups) } else { None };
        self.push_dispatch(kernel, groups, &ranges, constants, false)
    }

    /// Adds a dispatch that is known to be valid.
    #[inline]
    pub(crate) fn push_dispatch(
        &mut self,
        kernel: &Kernel,
        groups: Option<[u32; 3]>,
        ranges: &[Range],
        constants: &[u8],
        built_in: bool,
    ) -> Result<()> {
        let list = &mut self.list;
        let repeats = if built_in { NonZeroU32::MIN } else { self.batch };
        let at = list.store(constants)?;
        let position = list.kernels.add(kernel.key(), || {
            if kernel.parameters().iter().any(|parameter| parameter.kind == ParameterKind::Uniform)
            {
                list.work |= Work::UNIFORMS;
            }
            kernel.clone()
        });
        list.work |= if groups.is_some() { Work::KERNELS } else { Work::KERNELS | Work::INDIRECT };
        list.own_dispatches += u64::from(!built_in);
        list.push(Action::Dispatch { kernel: position, groups, at, repeats, built_in }, ranges);
        Ok(())
    }

    /// Returns where the counts of an indirect grid are.
    #[inline]
    fn check_grid<'a>(&self, grid: Groups<'a>) -> Result<Option<Reference<'a>>> {
        match grid {
            Groups::Direct(groups) => {
                let limit = self.core.capabilities.limits.grid;
                ensure!(
                    groups.iter().zip(limit).all(|(&count, most)| count <= most),
                    Unsupported,
                    "the grid {groups:?} exceeds the device's limit of {limit:?}; use another \
                     axis, or several dispatches"
                );
                Ok(None)
            }
            Groups::Indirect(counts) => {
                let name = &self.core.name;
                let feature = Features::INDIRECT_DISPATCH;
                ensure!(
                    self.core.capabilities.features.contains(feature),
                    Unsupported,
                    "{name} lacks {feature}; dispatch the largest grid, and have the kernel read \
                     its bounds"
                );
                let counts = self.check_buffer(counts)?;
                ensure!(
                    counts.bytes() >= GRID_BYTES && counts.offset().is_multiple_of(4),
                    InvalidArgument,
                    "an indirect grid is {GRID_BYTES} bytes at a multiple of 4, not {counts:?}"
                );
                Ok(Some(counts))
            }
        }
    }

    /// Returns the range that an indirect dispatch reads. A grid over the limit is undefined
    /// behaviour, so a kernel built by safe code reads a copy that is zeroed in that case.
    fn indirect_grid(&mut self, counts: Reference<'_>, guarded: bool) -> Result<Range> {
        let guard = if guarded { Some(self.core.built_in(BuiltIn::LimitGrid)?) } else { None };
        let given = Range { bytes: GRID_BYTES, ..self.range(counts, Access::Read) };
        self.list.require(given.resource, 4, false);
        let Some(guard) = guard else { return Ok(given) };

        let Limits { grid, storage, .. } = self.core.capabilities.limits;
        let offset = self.list.scratch(GRID_BYTES, storage.alignment).start;
        let copy = Range { resource: Resource::Scratch, access: Access::Write, offset, ..given };
        self.list.push_transfer(Action::Copy, &[given, copy]);
        self.push_dispatch(&guard, Some([1; 3]), &[copy], grid.as_bytes(), true)?;
        Ok(Range { access: Access::Read, ..copy })
    }
}

#[inline]
fn check_call(
    kernel: &Kernel,
    device_id: u64,
    arguments: usize,
    constant_bytes: usize,
) -> Result<()> {
    let parameters = kernel.parameters();
    ensure!(kernel.device_id() == device_id, InvalidArgument, "it was built for another device");
    ensure!(
        arguments == parameters.len(),
        InvalidArgument,
        "it takes {} arguments ({}), and was given {arguments}",
        parameters.len(),
        parameters.iter().map(|parameter| &*parameter.name).collect::<Vec<_>>().join(", ")
    );
    ensure!(
        constant_bytes == kernel.constant_bytes(),
        InvalidArgument,
        "it takes {} bytes of constants, and was given {constant_bytes}",
        kernel.constant_bytes()
    );
    Ok(())
}

#[inline]
fn check_fit(parameter: &Parameter, argument: Reference<'_>, limits: &Limits) -> Result<()> {
    let (least, most) = match parameter.kind {
        ParameterKind::Storage => (parameter.least_bytes.max(1), limits.storage.size),
        ParameterKind::Uniform => (parameter.least_bytes.max(1), limits.uniform.size),
        ParameterKind::UniformTexel(format) | ParameterKind::StorageTexel(format) => {
            let texel = format.bytes();
            ensure!(
                argument.bytes().is_multiple_of(texel),
                InvalidArgument,
                "{argument:?} does not hold a whole number of texels of {texel} bytes"
            );
            (texel, limits.texel.size.saturating_mul(texel))
        }
        ParameterKind::Structured { stride, .. } => {
            ensure!(
                argument.bytes().is_multiple_of(stride.into()),
                InvalidArgument,
                "{argument:?} does not hold a whole number of structures of {stride} bytes"
            );
            (stride.into(), limits.storage.size.min(limits.texel.size * u64::from(stride)))
        }
        ParameterKind::Address { .. } => {
            if let Reference::Buffer(buffer) = argument {
                ensure!(buffer.allocation.address != 0, Unsupported, "{buffer:?} has no address");
            }
            (parameter.least_bytes, u64::MAX)
        }
        ParameterKind::Image(_) | ParameterKind::Sampler => {
            return Err(super::images::misfit(parameter, &argument));
        }
    };
    let bytes = argument.bytes();
    let alignment = alignment(parameter.kind, limits);
    ensure!(bytes >= least, InvalidArgument, "{argument:?} is too small; it needs {least} bytes");
    ensure!(
        bytes <= most,
        Unsupported,
        "{argument:?} exceeds the {most} bytes that the device can bind; slice it, or pass its address"
    );
    ensure!(
        argument.offset() & (alignment - 1) == 0,
        InvalidArgument,
        "{argument:?} must begin at a multiple of {alignment}"
    );
    Ok(())
}

#[inline]
fn alignment(kind: ParameterKind, limits: &Limits) -> u64 {
    match kind {
        ParameterKind::Storage => limits.storage.alignment,
        ParameterKind::Uniform => limits.uniform.alignment,
        ParameterKind::UniformTexel(_) | ParameterKind::StorageTexel(_) => limits.texel.alignment,
        ParameterKind::Structured { .. } => 4,
        ParameterKind::Address { alignment } => alignment.into(),
        ParameterKind::Image(_) | ParameterKind::Sampler => 1,
    }
}
