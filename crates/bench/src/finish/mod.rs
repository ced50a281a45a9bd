//! Turns a probe's snapshot into a capture, and checks the capture by replaying it.
//!
//! The snapshot is pruned to the memory that the kernel can reach, compressed piece by piece,
//! trimmed to the bytes that the kernel needs, and replayed.

mod guesses;
mod parameters;
pub(crate) mod replay;

use std::convert::Infallible;
use std::fs;
use std::path::Path;
use std::process::Command;

use gpulap::{Code, Features, Result};
use gpulap_capture::{Capture, Manifest};
use gpulap_spirv::reflect::PointerTypes;
use gpulap_spirv::{Module, Specialization};
use gpulap_trace::read::{Action, Recording};

use self::replay::{Replay, Trimming};
use crate::api::Api;
use crate::capture::fidelity::Fidelity;
use crate::capture::invalid_capture;
use crate::error::invalid_kernel;

/// How to finish a snapshot.
#[derive(Debug)]
pub struct FinishOptions<'a> {
    /// The recording of the same run, from which the dispatch's duration is taken.
    pub recording: Option<&'a Recording>,
    /// Whether to keep all the memory that the kernel can reach, and not only what it touches.
    pub all_memory: bool,
    /// An executable that calls [`serve_replay_request`](replay::serve_replay_request) at startup.
    pub helper: &'a Path,
}

/// A complete capture, in a folder beside its snapshot.
#[derive(Debug)]
pub struct FinishedCapture {
    /// The capture, which the caller should move to its final place.
    pub capture: Capture,
    /// How its replay compares with the program.
    pub fidelity: Fidelity,
    /// What the capture lacks, or holds in excess, and why.
    pub warnings: Vec<String>,
}

/// Makes a capture from `snapshot`, and replays it in a helper process.
pub fn finish_snapshot(snapshot: &Capture, options: &FinishOptions<'_>) -> Result<FinishedCapture> {
    let draft = snapshot.folder().with_extension("draft");
    let trimmed = snapshot.folder().with_extension("trimmed");
    let mut manifest = snapshot.manifest.clone();
    let api = Api::of_capture(&manifest);
    let code = snapshot.code().map_err(invalid_capture)?;
    let types = match api.captured_code(draft.clone(), code).spirv_words() {
        Some(words) => Some(reflect(&mut manifest, &words)?),
        None => None,
    };
    let mut warnings = Vec::from_iter(parameters::describe(&mut manifest, snapshot.folder()).err());
    options.recording.into_iter().for_each(|recording| add_duration(&mut manifest, recording));

    let trim_to = (!options.all_memory).then_some(&*trimmed);
    let mut trimming = Trimming::NotNeeded;
    let replay = |folder: &Path| {
        let replay = Replay::in_helper(Command::new(options.helper), folder, trim_to);
        trimming = replay.trimming;
        replay.fidelity
    };
    let (mut capture, fidelity) =
        guesses::resolve(snapshot, types.as_ref(), &manifest, &draft, replay)
            .map_err(invalid_capture)?;
    match trimming {
        Trimming::Done => {
            let _ = fs::remove_dir_all(&draft);
            capture = Capture::open(&trimmed).map_err(invalid_capture)?;
        }
        Trimming::Failed(reason) => warnings.push(format!(
            "it holds all the memory that the kernel can reach, touched or not: {reason}"
        )),
        Trimming::NotNeeded => {}
    }
    capture.manifest.origin.check = fidelity.manifest_value().map(Into::into);
    capture.save().map_err(invalid_capture)?;
    Ok(FinishedCapture { capture, fidelity, warnings })
}

/// Completes a manifest from its SPIR-V, and finds where the code declares pointers.
fn reflect(manifest: &mut Manifest, words: &[u32]) -> Result<PointerTypes> {
    let module = Module::parse(words).map_err(invalid_kernel)?;
    let specialization = manifest.kernel.specialization.iter();
    let specialization: Vec<_> =
        specialization.map(|it| Specialization { id: it.id, value: it.value.0.clone() }).collect();
    let entry =
        module.entry_point(manifest.kernel.entry_point.as_bytes()).map_err(invalid_kernel)?;

    // A program need not push the constants that its kernel never reads.
    let block = entry.reflect(&specialization).map_err(invalid_kernel)?.block;
    let constants = &mut manifest.dispatch.constants.0;
    constants.resize(constants.len().max(block.bytes as usize), 0);
    narrow_requirements(manifest, &module, words)?;
    entry.pointer_types(&specialization).map_err(invalid_kernel)
}

/// Of all the extensions that the program enabled, keeps those that the kernel declares.
fn narrow_requirements(manifest: &mut Manifest, module: &Module<'_>, words: &[u32]) -> Result<()> {
    // Vulkan's name for an extension differs from SPIR-V's in its prefix, and may add `shader`.
    let stem = |name: &str| name.split_once('_').map(|(_, rest)| rest.replace("_shader_", "_"));
    let declared: Vec<_> =
        module.extensions().map(|it| stem(&String::from_utf8_lossy(&it))).collect();
    // SAFETY: it is only read, and not run.
    let code = unsafe { Code::spirv(words) };
    let known = code.extensions()?;
    let kernel = &mut manifest.kernel;
    let mut features = code.features()?;
    features.set(Features::NULL_DESCRIPTORS, manifest.bindings.iter().any(|binding| binding.null));
    kernel.features = features.names().collect();
    kernel.extensions.retain(|name| known.contains(name) || declared.contains(&stem(name)));
    Ok(())
}

/// Stores the median duration of the executions that have the same grid and constants. The captured
/// execution alone would mislead, since it runs between copies that disturb the caches.
fn add_duration(manifest: &mut Manifest, recording: &Recording) {
    let Manifest { kernel, dispatch, origin, .. } = manifest;
    let mut times = Vec::new();
    let Ok(_) = recording.for_each_work::<Infallible>(|work| {
        let alike = work.executions.iter().filter(|execution| {
            let Action::Dispatch(ran) = execution.action else { return false };
            let shape = work.shape(execution);
            recording.kernels[ran].record.id == kernel.id.0
                && (shape.indirect || shape.groups == dispatch.groups)
                && shape.constants.iter().zip(&dispatch.constants.0).all(|(a, b)| a == b)
        });
        times.extend(alike.filter_map(|it| it.duration_ns().ok().zip(it.flags.clock.ok())));
        Ok(())
    });
    times.sort_unstable_by_key(|&(ns, _)| ns);
    if let Some(&(ns, clock)) = times.get(times.len() / 2) {
        origin.duration_ns = Some(ns);
        origin.timing = Some(clock.name().into());
    }
}
