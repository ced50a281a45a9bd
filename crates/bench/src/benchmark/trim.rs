//! Saves a capture without the memory that its kernel does not touch.

use std::path::Path;

use gpulap::{ParameterKind, Result};

use super::Benchmark;
use crate::blob::Blob;
use crate::capture::Room;
use crate::check::{GIVEN, Needs, Reference, changed_ranges, footprints};
use crate::inputs::Inputs;
use crate::runner::Runner;

impl Benchmark<'_> {
    /// Writes a copy of the workload's capture into `folder`, which holds only the bytes that the
    /// baseline touches, and its uniform buffers. The rest replays as zeros.
    ///
    /// It returns false, and writes nothing, if the rest is zeros already. It fails if some of the
    /// baseline's accesses cannot be followed, as in any CUDA kernel.
    pub fn save_touched(&self, folder: impl AsRef<Path>) -> Result<bool> {
        let Some(captured) = self.workload.unedited_capture() else {
            return Err(error!(InvalidArgument, "only a capture with its own inputs can be saved"));
        };
        let baseline = &self.variants[0].0;
        let inputs = Inputs::given(self.workload)?;
        let Some(footprints) = footprints(&mut self.runner()?, baseline, &inputs, None)? else {
            return Err(error!(Unsupported, "not all of the kernel's accesses can be followed"));
        };
        // Like push constants, these are the dispatch's arguments, and an edit may use any of them.
        let uniforms = baseline.parameters().filter(|(_, it)| it.kind == ParameterKind::Uniform);
        let uniforms: Vec<_> = uniforms.map(|(index, _)| self.workload.locate(index)).collect();
        captured.write_trimmed(folder.as_ref(), &footprints, &uniforms)
    }
}

/// The same for a CUDA capture, whose accesses cannot be followed.
impl Benchmark<'_> {
    /// Finds what the baseline needs of its memory, unless it follows too many pointers.
    pub(crate) fn needs(&self) -> Result<Option<Needs>> {
        let Some(captured) = self.workload.unedited_capture() else { return Ok(None) };
        let mut runner = self.runner()?;
        self.reference(&mut runner)?.needs(&mut runner, captured)
    }

    pub(crate) fn save_needed(&self, folder: &Path, needs: &Needs, room: Room) -> Result<()> {
        self.workload.captured.iter().try_for_each(|it| it.write_cut(folder, needs, room))
    }

    /// Whether the baseline accesses nothing outside its memories.
    pub(crate) fn stays_within(&self) -> Result<bool> {
        let mut runner = self.runner()?;
        self.reference(&mut runner)?.stays_within(&mut runner)
    }

    /// Whether the baseline changes something, and leaves every byte as the program's did, also
    /// once its memory is moved. That needs no analysis of types, which takes far longer.
    pub(crate) fn reproduces_every_byte(&self) -> Result<bool> {
        let Some(captured) = self.workload.unedited_capture() else { return Ok(false) };
        let inputs = Inputs::given(self.workload)?;
        let is_as_in_program = |memories: &[Blob]| {
            let changes = changed_ranges(&captured.after, memories)?;
            Ok::<_, gpulap::Error>(changes.iter().all(Option::is_none))
        };
        let reproduces = |runner: &mut Runner<'_>| {
            is_as_in_program(&runner.run(&self.variants[0].0, &inputs, GIVEN)?)
        };
        let has_pointers = !captured.pointers.is_empty();
        // While this runner holds its addresses, the second gets others.
        let mut first = self.runner()?;
        Ok(!is_as_in_program(&inputs.memories)?
            && reproduces(&mut first)?
            && (!has_pointers || reproduces(&mut self.runner()?)?))
    }

    fn reference<'s>(&'s self, runner: &mut Runner<'s>) -> Result<Reference<'s>> {
        let inputs = Inputs::given(self.workload)?;
        Reference::new(runner, (self.workload, &self.variants[0].0), &inputs, &[], true)
    }
}
