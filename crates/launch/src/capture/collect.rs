//! Makes a capture of each snapshot that the probe has left, and says what is missing.

use std::path::{Path, PathBuf};

use anyhow::Result;
use gpulap_bench::unstable::{FinishOptions, finish_snapshot};
use gpulap_capture::{
    Capture, CaptureRequest, LARGE_SNAPSHOT_BYTES, MANIFEST_FILE, Origin, StackFrame, Wanted,
};
use gpulap_report::output::units;
use gpulap_report::{NamedStack, StackNames};
use gpulap_trace::read::Recording;

use super::missed;
use super::output::Output;
use crate::Caller;

pub struct Collector<'a> {
    request: &'a CaptureRequest,
    folder: &'a Path,
    /// The recording in `folder`, which has the dispatches' times and stacks.
    recording: Option<Recording>,
    all_memory: bool,
    output: &'a Output<'a>,
    caller: &'a Caller,
}

impl<'a> Collector<'a> {
    pub fn new(
        request: &'a CaptureRequest,
        folder: &'a Path,
        all_memory: bool,
        output: &'a Output<'a>,
        caller: &'a Caller,
    ) -> Self {
        let recording = Recording::open(&[folder]).ok();
        Self { request, folder, recording, all_memory, output, caller }
    }

    /// Returns a capture, or the reason why there is none, for each execution that the program
    /// reached. The last error may be about targets that it never reached.
    pub fn collect(&self) -> Vec<Result<PathBuf>> {
        let request = self.request;
        let stacks = self.recording.as_ref().map(StackNames::of);
        let mut results = Vec::new();
        let mut never_reached = Vec::new();
        for target in 0..request.targets.len() {
            let each = request.executions(target).map_while(|nth| {
                let wanted = Wanted { target, nth };
                let snapshot = request.snapshot(request.saved_as(wanted));
                if snapshot.join(MANIFEST_FILE).exists() {
                    Some(self.finish(&snapshot, wanted, stacks.as_ref()))
                } else {
                    missed::probe_failure(request, wanted).map(Err)
                }
            });
            let reached = Vec::from_iter(each);
            let count = request.count as usize;
            match reached.len() {
                0 => never_reached.push(target),
                few if few < count => self
                    .caller
                    .say(&format!("warning: the program ran only {few} of the {count} wanted")),
                _ => {}
            }
            results.extend(reached);
        }
        if !never_reached.is_empty() {
            results.push(Err(missed::never_reached(request, &never_reached, self.folder)));
        }
        results
    }

    /// Makes a capture from a snapshot and moves it into place. Returns its path.
    fn finish(
        &self,
        snapshot: &Path,
        wanted: Wanted,
        stacks: Option<&StackNames<'_>>,
    ) -> Result<PathBuf> {
        let Self { caller, all_memory, .. } = *self;
        let mut snapshot = Capture::open(snapshot)?;
        let origin = &mut snapshot.manifest.origin;
        origin.nth = wanted.nth;
        let number = std::mem::take(&mut origin.stack_number);
        if let Some(stack) = stacks.and_then(|stacks| stacks.get(origin.pid, number)) {
            add_stack(origin, stack);
        }

        let name = &snapshot.manifest.kernel.name;
        let bytes: u64 = snapshot.manifest.memory.iter().map(|memory| memory.bytes).sum();
        if bytes >= LARGE_SNAPSHOT_BYTES {
            let size = units::size(bytes);
            caller.say(&format!("{name} may reach {size} of memory; compressing and checking it"));
        }
        let recording = self.recording.as_ref();
        let options = FinishOptions { recording, all_memory, helper: &caller.helper };
        let finished = finish_snapshot(&snapshot, &options)?;
        let size = units::size(finished.capture.stored_bytes());
        let path = self.output.publish(finished.capture.folder(), name, wanted)?;

        let origin = &finished.capture.manifest.origin;
        let took = origin.duration_ns.map(|ns| format!(", {} in the program", units::time(ns)));
        caller.say(&format!(
            "captured dispatch {} of {name}{}: {} ({size})",
            origin.nth,
            took.unwrap_or_default(),
            path.display()
        ));
        caller.say(&finished.fidelity.to_string());
        finished.warnings.iter().for_each(|warning| caller.say(&format!("warning: {warning}")));
        Ok(path)
    }
}

fn add_stack(origin: &mut Origin, stack: NamedStack) {
    let frame = |(function, file, line)| StackFrame { function, file, line };
    origin.stack = stack.frames.into_iter().map(frame).collect();
    origin.caller = stack.caller;
}
