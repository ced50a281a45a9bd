//! Saves one launch, with the memory from before and after it.

use std::fs;
use std::ops::Range;

use gpulap_capture::{
    CaptureRequest, Dispatch, Hex, HexBytes, Kernel, Manifest, Origin, ReadAt, TRITON_FILE, Writer,
    for_each_piece,
};
use gpulap_cuda::ask;
use gpulap_cuda::cubin::Cubin;
use gpulap_cuda::driver::Handle;
use gpulap_probe_common::capture::{Refusal, progress};

use super::frees::{FREES, Hold};
use super::memory::Memory;
use super::modules::{self, Module};
use super::reach::{self, AddressSpace, Reached};
use super::{Capturer, Chosen, python, tensor_maps};
use crate::Probe;
use crate::kernel_call::KernelCall;

const NO_CUBIN: &str = "CUPTI did not tell of a cubin that has it";

pub const LAUNCH_FAILED: &str = "its launch failed";

const IMAGES: &str = "it uses a texture or a surface, which a capture cannot hold; \
                      capture a version that reads and writes through pointers";

/// All of a launch but its memory.
pub struct Subject {
    request: &'static CaptureRequest,
    chosen: Chosen,
    manifest: Manifest,
    module: Module,
    variables: Vec<Variable>,
    /// Frees are blocked only once the stream is idle, since it may wait for a thread that frees.
    _frees: Hold<'static>,
}

struct Variable {
    name: String,
    range: Range<u64>,
    /// What the cubin gives it. Empty for zeros.
    initial: Vec<u8>,
}

pub struct Snapshot {
    subject: Subject,
    /// Holds each of `memories` as it was before the launch, at the same position.
    writer: Writer,
    memories: Vec<Reached>,
    /// For each of the first `memories`, which are variables, whether it held what the cubin gives it.
    are_initial: Vec<bool>,
}

impl Subject {
    /// The launch's stream must be idle. `stack` is the number of the stack that made the call.
    pub fn new(
        Capturer { probe, request, .. }: &Capturer,
        chosen: &Chosen,
        call: &KernelCall,
        stack: u32,
    ) -> Result<Self, Refusal> {
        let symbol = &chosen.symbol[..];
        let has_kernel = |it: &[u8]| Cubin::parse(it).and_then(|it| it.code(symbol)).is_some();
        let module = modules::find(call.module, has_kernel).ok_or(NO_CUBIN)?;
        let cubin = Cubin::parse(&module.cubin).ok_or(NO_CUBIN)?;
        if cubin.uses_images(symbol) {
            return Err(IMAGES.into());
        }
        let variables = cubin.variables().filter_map(|it| {
            let range = probe.variable(call.module, it.name)?;
            Some(Variable { name: it.name.into(), range, initial: it.initial.into() })
        });
        let variables = variables.collect();

        let mut launch = call.launch.clone();
        for parameter in &mut launch.parameters {
            parameter.tensor_maps = tensor_maps::find(parameter, &call.constants);
        }
        let origin = origin(probe).map_err(|error| error.to_string())?;
        let manifest = Manifest {
            kernel: Kernel {
                name: chosen.name.to_string(),
                id: Hex(chosen.id),
                entry_point: String::from_utf8_lossy(symbol).into(),
                ..Kernel::default()
            },
            dispatch: Dispatch {
                groups: call.groups,
                base: None,
                constants: HexBytes(call.constants.clone()),
            },
            cuda: Some(launch),
            origin: Origin { nth: chosen.wanted.nth, stack_number: stack, ..origin },
            ..Manifest::default()
        };
        let chosen = chosen.clone();
        Ok(Self { request, chosen, manifest, module, variables, _frees: FREES.hold() })
    }

    pub fn in_graph(mut self) -> Self {
        self.manifest.origin.in_graph = true;
        self
    }

    /// Its variables, and all memory that they and its parameters lead to.
    pub fn reach(&self, space: &impl AddressSpace) -> Result<Vec<Reached>, Refusal> {
        let roots = self.variables.iter().map(|variable| variable.range.clone());
        let check = |bytes| progress::check_size(self.request, bytes);
        reach::find(space, space.maps(), &self.manifest.dispatch.constants.0, roots, check)
    }

    /// Saves the memory as it is before the launch.
    pub fn save(self, space: &impl AddressSpace) -> Result<Snapshot, Refusal> {
        let memories = self.reach(space)?;
        let bytes = memories.iter().map(Reached::bytes).sum();
        progress::reserve(self.request, bytes, 2 * bytes)?;

        let folder = self.request.snapshot(self.chosen.wanted);
        let mut writer = Writer::create(&folder, self.manifest.clone(), &self.module.cubin, false)
            .map_err(problem)?;
        if let Some(triton) = &self.module.triton {
            fs::write(folder.join(TRITON_FILE), &**triton).map_err(|error| error.to_string())?;
        }
        let mut are_initial = Vec::new();
        for (position, reached) in memories.iter().enumerate() {
            let read = reached.reader(space)?;
            writer
                .add_before(Some(reached.range.start), reached.bytes(), &read)
                .map_err(problem)?;
            if let Some(variable) = self.variables.get(position) {
                writer.name_memory(Some(variable.name.clone()));
                let saved = writer.open_plain(position).map_err(problem)?;
                let read = |offset, contents: &mut [u8]| saved.read_before(offset, contents);
                are_initial.push(is_initial(&variable.initial, reached.bytes(), &read)?);
            }
        }
        Ok(Snapshot { subject: self, writer, memories, are_initial })
    }
}

impl Snapshot {
    /// Completes the snapshot once the stream is idle, or writes the reason why that failed.
    pub fn end_on(self, stream: Handle, was_launched: bool) {
        let chosen = self.subject.chosen.clone();
        let memory = if was_launched { Memory::after(stream) } else { Err(LAUNCH_FAILED.into()) };
        if let Err(refusal) = memory.and_then(|memory| self.finish(&memory)) {
            chosen.refuse(&refusal);
        }
    }

    /// Saves what has changed in `space`, which is the memory after the launch.
    pub fn finish(mut self, space: &impl AddressSpace) -> Result<(), Refusal> {
        let writer = &mut self.writer;
        // Backwards, because removing one moves those after it.
        for (position, reached) in self.memories.iter().enumerate().rev() {
            let saved = writer.open_plain(position).map_err(problem)?;
            let before = |offset, contents: &mut [u8]| saved.read_before(offset, contents);
            let after = reached.reader(space)?;
            writer.add_after(position, 0..reached.bytes(), &before, &after).map_err(problem)?;

            // A library's module has dozens of strings and tags, which loading it restores.
            let is_unchanged = writer.manifest().memory[position].after.is_none();
            let was_initial = self.are_initial.get(position) == Some(&true);
            if was_initial && is_unchanged && !reached.is_pointed_to {
                writer.remove_memory(position);
            }
        }
        self.writer.finish().map(drop).map_err(problem)
    }
}

fn problem(error: gpulap_capture::Error) -> Refusal {
    error.problem
}

/// Whether a variable of this size holds what the cubin gives it.
fn is_initial(initial: &[u8], bytes: u64, read: ReadAt<'_>) -> Result<bool, Refusal> {
    let mut is_same = initial.is_empty() || initial.len() as u64 == bytes;
    for_each_piece(0..bytes, read, |offset, contents| {
        is_same &= match initial {
            [] => contents.iter().all(|&byte| byte == 0),
            _ => initial.get(offset as usize..).is_some_and(|rest| rest.starts_with(contents)),
        };
        Ok(())
    })?;
    Ok(is_same)
}

fn origin(Probe { driver, .. }: &Probe) -> gpulap_cuda::Result<Origin> {
    // SAFETY: the answer is a number.
    let ordinal = ask(|out| unsafe { driver.cuCtxGetDevice(out) })?;
    let device = driver.identities()?.into_iter().nth(ordinal as usize);
    let (major, minor) = driver.version()?;
    Ok(Origin {
        api: "cuda".into(),
        device: device.map(|it| it.name).unwrap_or_default(),
        driver: format!("CUDA {major}.{minor}"),
        pid: std::process::id(),
        python: python::interpreter(),
        ..Origin::default()
    })
}
