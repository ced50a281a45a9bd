//! Saves one launch, with the memory from before and after it.

use std::ffi::CString;
use std::ops::Range;

use gpulap_capture::{
    Dispatch, Hex, HexBytes, Kernel, Manifest, Origin, ReadAt, Writer, for_each_piece,
};
use gpulap_cuda::ask;
use gpulap_cuda::cubin::{Cubin, Variable};
use gpulap_cuda::cupti::callback::Launch;
use gpulap_cuda::driver::{Driver, Handle};
use gpulap_cuda::inspect::{Inspector, inspector};
use gpulap_probe_common::capture::{CaptureRequest, Refusal, progress, record_failure};
use gpulap_probe_common::kernels::Compiled;

use super::frees::{FREES, Hold};
use super::maps::Maps;
use super::memory::Memory;
use super::reach::{self, Reached};
use super::{arguments, modules};
use crate::Probe;

const NO_CUBIN: &str = "CUPTI did not tell of a cubin that has it";

const IMAGES: &str = "it uses a texture or a surface, which a capture cannot hold; \
                      capture a version that reads and writes through pointers";

pub struct Snapshot {
    stream: Handle,
    /// Holds each of `memories` as it was before the launch, at the same position.
    writer: Writer,
    memories: Vec<Reached>,
    /// For each of the first `memories`, which are variables, whether it held what the cubin gives it.
    are_initial: Vec<bool>,
    _frees: Hold<'static>,
}

impl Snapshot {
    /// # Safety
    ///
    /// The launch has been entered, on this thread.
    pub unsafe fn begin(
        probe: &Probe,
        wanted: &CaptureRequest,
        nth: u64,
        kernel: &Compiled<'_>,
        launch: &Launch,
    ) -> Result<Self, Refusal> {
        let inspector = inspector()?;
        let stream = launch.config.stream;
        let memory = Memory::after(stream)?;
        let (function, module) = load(inspector, launch.function).map_err(|it| it.to_string())?;
        let has_kernel =
            |it: &[u8]| Cubin::parse(it).and_then(|it| it.code(kernel.symbol)).is_some();
        let cubin = modules::find(module, has_kernel).ok_or(NO_CUBIN)?;
        let parsed = Cubin::parse(&cubin).ok_or(NO_CUBIN)?;
        if parsed.uses_images(kernel.symbol) {
            return Err(IMAGES.into());
        }
        // SAFETY: the function is about to be launched.
        let layout = unsafe { probe.driver.parameters(function) };
        let layout =
            layout.map_err(|it| format!("{it}; capturing needs a driver for CUDA 12.4"))?;
        // SAFETY: the caller promises the launch, and the layout is its function's.
        let (parameters, attributes) =
            unsafe { (arguments::block(launch, &layout), arguments::attributes(launch)) };

        let located =
            parsed.variables().filter_map(|it| Some((locate(probe.driver, module, it.name)?, it)));
        let (roots, variables): (Vec<_>, Vec<_>) = located.unzip();
        let check = |bytes| progress::check_size(wanted, bytes);
        // Frees are blocked only now, because the stream may have been waiting for a thread that
        // frees.
        let _frees = FREES.hold();
        let memories = reach::find(&memory, Maps::own(), &parameters, roots.into_iter(), check)?;
        let bytes = memories.iter().map(Reached::bytes).sum();
        progress::reserve(wanted, bytes, 2 * bytes)?;

        let manifest = Manifest {
            kernel: Kernel {
                name: kernel.name(),
                id: Hex(kernel.id()),
                entry_point: String::from_utf8_lossy(kernel.symbol).into(),
                ..Kernel::default()
            },
            dispatch: Dispatch { groups: launch.config.grid, constants: HexBytes(parameters) },
            cuda: Some(attributes),
            origin: origin(probe, nth).map_err(|error| error.to_string())?,
            ..Manifest::default()
        };
        let mut writer =
            Writer::create(&wanted.snapshot(nth), manifest, &cubin, false).map_err(problem)?;
        let mut are_initial = Vec::new();
        for (position, reached) in memories.iter().enumerate() {
            let read = reached.reader(&memory)?;
            writer
                .add_before(Some(reached.range.start), reached.bytes(), &read)
                .map_err(problem)?;
            if let Some(variable) = variables.get(position) {
                writer.name_memory(Some(variable.name.into()));
                let saved = writer.open_plain(position).map_err(problem)?;
                let read = |offset, contents: &mut [u8]| saved.read_before(offset, contents);
                are_initial.push(is_initial(variable, reached.bytes(), &read)?);
            }
        }
        Ok(Self { stream, writer, memories, are_initial, _frees })
    }

    /// Completes the snapshot, or writes the reason why that failed.
    pub fn end(mut self, was_launched: bool) {
        let nth = self.writer.manifest().origin.nth;
        let name = self.writer.manifest().kernel.name.clone();
        let written = if was_launched { self.finish() } else { Err("its launch failed".into()) };
        if let Err(refusal) = written {
            record_failure(nth, &name, &refusal);
        }
    }

    fn finish(mut self) -> Result<(), Refusal> {
        let memory = Memory::after(self.stream)?;
        let writer = &mut self.writer;
        // Backwards, because removing one moves those after it.
        for (position, reached) in self.memories.iter().enumerate().rev() {
            let saved = writer.open_plain(position).map_err(problem)?;
            let before = |offset, contents: &mut [u8]| saved.read_before(offset, contents);
            let after = reached.reader(&memory)?;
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
fn is_initial(variable: &Variable<'_>, bytes: u64, read: ReadAt<'_>) -> Result<bool, Refusal> {
    let initial = variable.initial;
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

/// The function and module of what is launched. A library's kernel is loaded if need be, so that its
/// variables can be read beforehand.
fn load(inspector: &Inspector, launched: Handle) -> gpulap_cuda::Result<(Handle, Handle)> {
    // SAFETY: each refuses a handle of the other kind.
    unsafe {
        let module =
            |function| Ok((function, ask(|out| inspector.cuFuncGetModule(out, function))?));
        module(launched)
            .or_else(|_| module(ask(|out| inspector.cuKernelGetFunction(out, launched))?))
    }
}

fn locate(driver: &Driver, module: Handle, name: &str) -> Option<Range<u64>> {
    let name = CString::new(name).ok()?;
    let mut start = 0;
    let mut bytes = 0;
    // SAFETY: the module is loaded, and the answers are numbers.
    unsafe { driver.cuModuleGetGlobal_v2(&mut start, &mut bytes, module, name.as_ptr()) }.ok()?;
    Some(start..start + bytes as u64)
}

fn origin(Probe { driver, pid, .. }: &Probe, nth: u64) -> gpulap_cuda::Result<Origin> {
    // SAFETY: the answer is a number.
    let ordinal = ask(|out| unsafe { driver.cuCtxGetDevice(out) })?;
    let device = driver.identities()?.into_iter().nth(ordinal as usize);
    let (major, minor) = driver.version()?;
    Ok(Origin {
        api: "cuda".into(),
        device: device.map(|it| it.name).unwrap_or_default(),
        driver: format!("CUDA {major}.{minor}"),
        pid: *pid,
        nth,
        ..Origin::default()
    })
}
