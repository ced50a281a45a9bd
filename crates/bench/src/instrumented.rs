//! Runs a kernel with its memory accesses checked, by the pass in [`gpulap_spirv::access`].

mod findings;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

#[allow(unused_imports, reason = "callers need not name every type")]
pub(crate) use findings::{Findings, OutOfBounds, Race, Space};
use gpulap::{
    Argument, Buffer, Code, Commands, Device, DeviceKind, Kernel, ParameterKind, Place, Queue,
    Result, Scalar,
};
use gpulap_image::View;
use gpulap_spirv::access::{
    Accesses, BoundRange, LogLayout, Memory, Options, Program, Site, Target, Texel, footprint,
};
use gpulap_spirv::reflect::{Number, NumberKind};
use gpulap_spirv::{Module, Specialization};

use crate::descriptors::elements_of;
use crate::variant::Fitted;

const ADDRESS_BYTES: usize = size_of::<u64>();

/// What is recorded besides bounds, which are always checked.
#[derive(Clone, Copy)]
pub(crate) struct Tracking {
    pub footprint: bool,
    pub races: bool,
    /// Replaces the usual limit on the footprint's size. A larger footprint has finer cells.
    pub max_footprint_bytes: Option<u64>,
    /// Keeps loops rolled even on a software device, which may then end them early.
    pub rolls_loops: bool,
}

impl Tracking {
    pub const BOUNDS: Self =
        Self { footprint: false, races: false, max_footprint_bytes: None, rolls_loops: false };
}

/// What is known about a kernel from its code alone.
pub(crate) struct CodeFacts {
    /// For each parameter, whether some access may read it.
    pub loads: Vec<bool>,
    /// It reads through device addresses, or through a pointer that cannot be traced.
    pub loads_by_address: bool,
    /// How many of its accesses to buffers or shared memory cannot be checked.
    pub unchecked: usize,
    /// It packs or unpacks halves, or casts bits between integers and floats.
    pub reinterprets_floats: bool,
    /// Each float in the constants that a dispatch is given, with its offset there.
    pub float_constants: Vec<(usize, Scalar)>,
}

impl CodeFacts {
    /// `None` if the kernel has no SPIR-V, or the pass cannot read it.
    pub fn of(fitted: &Fitted) -> Option<Self> {
        Self::of_kernel(&fitted.variant.kernel, &fitted.views())
    }

    fn of_kernel(kernel: &Kernel, views: &[Option<View>]) -> Option<Self> {
        with_accesses(kernel, views, |accesses| Ok(Self::new(kernel, accesses))).ok()
    }

    fn new(kernel: &Kernel, accesses: &Accesses<'_>) -> Self {
        let sites = accesses.sites();
        let is_indirect = |site: &Site| matches!(site.target, Target::Address | Target::Unknown);
        let loads_by_address = sites.iter().any(|site| site.reads && is_indirect(site));
        let loads = |position| {
            if position < binding_count(kernel) {
                sites_of(sites, position).any(|site| site.reads)
            } else {
                loads_by_address
            }
        };
        let is_unchecked = |site: &&Site| {
            !site.is_checked && site.target != Target::Local && !site.may_read_whole_image()
        };
        let floats = accesses.float_constants().into_iter().filter_map(|(offset, number)| {
            let scalar = Scalar::ALL.iter().find(|&&scalar| to_number(scalar) == number)?;
            Some((without_addresses(kernel, offset), *scalar))
        });
        Self {
            loads: (0..kernel.parameters().len()).map(loads).collect(),
            loads_by_address,
            unchecked: sites.iter().filter(is_unchecked).count(),
            reinterprets_floats: accesses.reinterprets_floats(),
            float_constants: floats.collect(),
        }
    }
}

/// One of a kernel's parameters: a range of one of the memories.
#[derive(Clone)]
pub(crate) struct Bound {
    pub memory: usize,
    pub range: Range<u64>,
    /// Present if the range holds the texels of an image.
    pub view: Option<View>,
}

/// A kernel that checks its accesses. What it computes is the same unless one is out of bounds.
pub(crate) struct Instrumented {
    device: Device,
    original: Kernel,
    arguments: Vec<Bound>,
    program: Arc<Program>,
    kernel: Kernel,
    has_groups: bool,
}

impl Instrumented {
    /// Instruments a kernel for dispatches that may reach `memory_count` memories, by binding or by
    /// address. `arguments` has an entry for each of the kernel's parameters.
    pub fn new(
        device: &Device,
        original: &Kernel,
        tracking: Tracking,
        memory_count: usize,
        arguments: Vec<Bound>,
    ) -> Result<Self> {
        Self::with_groups(device, original, tracking, memory_count, arguments, &[])
    }

    /// The same, with a footprint that tells these [groups](Options::groups) of sites apart.
    pub fn with_groups(
        device: &Device,
        original: &Kernel,
        tracking: Tracking,
        memory_count: usize,
        arguments: Vec<Bound>,
        groups: &[Option<u32>],
    ) -> Result<Self> {
        let bindings = &arguments[..binding_count(original)];
        let views = Vec::from_iter(bindings.iter().map(|bound| bound.view));
        let mut program = with_accesses(original, &views, |accesses| {
            accesses.instrument(&Options {
                footprint: tracking.footprint,
                groups: groups.into(),
                races: tracking.races,
                subgroups: device.capabilities().subgroups.size > 1,
                keeps_loops_rolled: tracking.rolls_loops
                    || device.capabilities().kind != DeviceKind::Software,
                aliased: if tracking.races {
                    aliased(accesses.sites(), bindings)
                } else {
                    Vec::new()
                },
                memories: memory_count.max(1),
            })
        })?;
        program.max_footprint_bytes =
            tracking.max_footprint_bytes.unwrap_or(program.max_footprint_bytes);
        // SAFETY: the pass keeps valid code valid, and adds only accesses within the log. The rest
        // was promised when the original was built.
        let code = unsafe { Code::spirv(&program.code) };
        let name = format!("{} (checked)", original.name());
        let kernel = device.kernel(code).like(original).name(name).build()?;
        let (device, original) = (device.clone(), original.clone());
        Ok(Self {
            device,
            original,
            arguments,
            program: Arc::new(program),
            kernel,
            has_groups: !groups.is_empty(),
        })
    }

    /// Chooses the [page](Program::group_page) of groups that later dispatches mark.
    pub fn set_group_page(&mut self, page: u32) {
        Arc::make_mut(&mut self.program).group_page = page;
    }

    /// Records commands that clear a log and run one dispatch on `given`, the kernel's arguments.
    pub fn record(
        &self,
        commands: &mut Commands,
        grid: [u32; 3],
        (memories, mut given): (&[Buffer], Vec<Box<dyn Argument>>),
        constants: &[u8],
    ) -> Result<Log> {
        let Self { program, kernel, arguments, .. } = self;
        let bindings = &arguments[..binding_count(&self.original)];

        let describe = |it: &Buffer| Memory { bytes: it.bytes(), address: it.address().ok() };
        let bound = |it: &Bound| BoundRange { memory: it.memory, range: it.range.clone() };
        let layout = LogLayout::new(
            program,
            &Vec::from_iter(memories.iter().map(describe)),
            &Vec::from_iter(bindings.iter().map(bound)),
        );
        let buffer = self.device.buffer(layout.bytes)?;
        buffer.set_name("access log");
        let header =
            layout.header(if program.follows_addresses() { buffer.address()? } else { 0 });
        commands.fill(&buffer, 0_u32)?;
        commands.update(&buffer.slice(..size_of_val(&*header) as u64)?, &header)?;

        given.insert(bindings.len(), Box::new(buffer.clone()));
        memories.iter().try_for_each(|memory| commands.retain(memory))?;
        // No barrier is placed for memory that a kernel reaches through pointers.
        commands.barrier();
        commands.dispatch(
            kernel,
            grid,
            &Vec::from_iter(given.iter().map(Box::as_ref)),
            constants,
        )?;
        commands.barrier();
        let is_sampled =
            |&position: &usize| sites_of(&program.sites, position).any(Site::may_read_whole_image);
        let sampled = (0..bindings.len()).filter(|it| !self.has_groups && is_sampled(it));
        let sampled = sampled.map(|position| bindings[position].clone()).collect();
        Ok(Log {
            original: self.original.clone(),
            program: Arc::clone(program),
            layout,
            buffer,
            sampled,
        })
    }
}

/// Finds the pairs of overlapping bindings of which the kernel reads one and writes the other.
fn aliased(sites: &[Site], bindings: &[Bound]) -> Vec<usize> {
    let reads = |&position: &usize| sites_of(sites, position).any(|site| site.reads);
    let writes = |&position: &usize| sites_of(sites, position).any(|site| site.writes);
    let mut aliased = Vec::new();
    for writer in (0..bindings.len()).filter(writes) {
        let written = &bindings[writer];
        let overlaps = |&reader: &usize| {
            let read = &bindings[reader];
            reader != writer
                && read.memory == written.memory
                && read.range.start < written.range.end
                && written.range.start < read.range.end
        };
        for reader in (0..bindings.len()).filter(overlaps).filter(reads) {
            aliased.extend([reader, writer]);
        }
    }
    aliased
}

/// What one dispatch has recorded. Read it after its commands have run.
pub(crate) struct Log {
    original: Kernel,
    program: Arc<Program>,
    layout: LogLayout,
    buffer: Buffer,
    /// The images of which any texel may have been read.
    sampled: Vec<Bound>,
}

impl Log {
    pub fn findings(&self, queue: &Queue) -> Result<Findings> {
        let mut records: Vec<u32> = Vec::new();
        if !self.layout.records.is_empty() {
            records = queue.read(&self.buffer.slice(self.layout.records.clone())?)?;
        }
        let found = self.program.findings(&self.layout, &records);
        Ok(Findings::new(&self.original, &self.program.sites, found))
    }

    pub fn footprint(&self, queue: &Queue, memory: usize) -> Result<Footprint> {
        let Some(range) = self.layout.footprints.get(memory) else {
            return Err(error!(InvalidArgument, "no footprint of memory {memory} was recorded"));
        };
        let cell_bytes = self.layout.cell_bytes;
        let mut cells: Vec<u8> = if range.is_empty() {
            Vec::new()
        } else {
            queue.read(&self.buffer.slice(range.clone())?)?
        };
        for Bound { range, .. } in self.sampled.iter().filter(|bound| bound.memory == memory) {
            let own = (range.start / cell_bytes) as usize..range.end.div_ceil(cell_bytes) as usize;
            cells[own].iter_mut().for_each(|cell| *cell |= Footprint::READ);
        }
        Ok(Footprint { cell_bytes, cells })
    }
}

/// How a kernel has used each part of a memory.
#[derive(Debug)]
pub(crate) struct Footprint {
    /// A power of two.
    pub cell_bytes: u64,
    /// The flags of each cell.
    pub cells: Vec<u8>,
}

impl Footprint {
    pub const READ: u8 = footprint::READ;
    pub const WRITTEN: u8 = footprint::WRITTEN;
    pub const INTEGER: u8 = footprint::INTEGER;
    pub const F16: u8 = footprint::F16;
    pub const BF16: u8 = footprint::BF16;
    pub const F32: u8 = footprint::F32;
    pub const F64: u8 = footprint::F64;

    /// The bytes of each run of cells that have one of these flags.
    pub fn ranges_with(&self, flags: u8) -> impl Iterator<Item = Range<u64>> {
        let mut end = 0;
        self.cells.chunk_by(move |a, b| (a & flags == 0) == (b & flags == 0)).filter_map(
            move |run| {
                let start = end;
                end += run.len() as u64 * self.cell_bytes;
                (run[0] & flags != 0).then_some(start..end)
            },
        )
    }
}

/// Finds the memory accesses in a kernel's SPIR-V, and lets `read` use them. `views` has those of
/// its parameters that are images.
pub fn with_accesses<T>(
    kernel: &Kernel,
    views: &[Option<View>],
    read: impl FnOnce(&Accesses<'_>) -> gpulap_spirv::Result<T>,
) -> Result<T> {
    let name = kernel.name();
    let Some(code) = kernel.spirv() else {
        return Err(error!(Unsupported, "cannot check the accesses of {name}: it has no SPIR-V"));
    };
    let constant = |(id, value): (u32, &[u8])| Specialization { id, value: value.into() };
    let specialization: Vec<_> = kernel.specialization().map(constant).collect();
    let mut texels = Vec::new();
    for (descriptor, parameter) in kernel.parameters().iter().enumerate() {
        if let ParameterKind::UniformTexel(format) | ParameterKind::StorageTexel(format) =
            parameter.kind
        {
            let number = to_number(format.scalar);
            texels.push(Texel { descriptor, number, channels: format.channels, size: None });
        } else if let Some(Some(view)) = views.get(descriptor) {
            let (element, channels) = elements_of(view.format);
            let shape = view.shape();
            let mut axes = shape.size().iter().copied().chain([shape.layers]);
            let size = (shape.levels == 1).then(|| [(); 3].map(|()| axes.next().unwrap_or(1)));
            texels.push(Texel {
                descriptor,
                number: to_number(element),
                channels: channels as u32,
                size,
            });
        }
    }
    let result = Module::parse(code).and_then(|module| {
        let entry = module.entry_point(kernel.entry_point().as_bytes())?;
        read(&Accesses::find(&entry, &specialization, &texels)?)
    });
    result.map_err(|problem| error!(Unsupported, "cannot check the accesses of {name}: {problem}"))
}

/// The sites that may reach a binding. Descriptors are numbered as parameters are.
fn sites_of(sites: &[Site], position: usize) -> impl Iterator<Item = &Site> {
    sites.iter().filter(move |site| match &site.target {
        Target::Descriptors(range) => range.contains(&position),
        _ => false,
    })
}

/// Bindings come before addresses among the parameters.
pub(crate) fn binding_count(kernel: &Kernel) -> usize {
    kernel.parameters().iter().filter(|it| matches!(it.place, Place::Binding { .. })).count()
}

/// Where an offset into the push constants is, once the address parameters are cut out.
fn without_addresses(kernel: &Kernel, offset: u32) -> usize {
    let is_before = |place| matches!(place, Place::Constants { offset: at } if at < offset);
    let before = kernel.parameters().iter().filter(|it| is_before(it.place)).count();
    (offset as usize).saturating_sub(before * ADDRESS_BYTES)
}

fn to_number(scalar: Scalar) -> Number {
    use Scalar::*;
    let kind = match scalar {
        F16 | F32 | F64 => NumberKind::Float,
        Bf16 => NumberKind::BFloat,
        I8 | I16 | I32 | I64 => NumberKind::Signed,
        _ => NumberKind::Unsigned,
    };
    Number { kind, bits: scalar.bytes() as u32 * 8 }
}
