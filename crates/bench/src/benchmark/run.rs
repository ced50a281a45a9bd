//! One run of the baseline, for its outputs.

use gpulap::Result;

use super::Benchmark;
use crate::check::Reference;
use crate::inputs::Inputs;
use crate::{Mismatch, Value};

/// The result of running a kernel once.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Run {
    /// What each input holds afterwards.
    pub outputs: Vec<Value>,
    /// The indices of the inputs that the kernel may have written, or that it changed in a capture.
    pub written: Vec<usize>,
    /// The outputs that are not as expected.
    pub mismatches: Vec<Mismatch>,
    /// Whether the outputs were compared with a captured program's, which needs the same inputs.
    pub is_compared_with_program: bool,
    /// Sentences for the user, about anything that casts doubt on the outputs.
    pub warnings: Vec<String>,
}

impl<'a> Benchmark<'a> {
    /// Runs the baseline once, and compares its outputs with those that are expected.
    ///
    /// Inputs that are too small for the grid are refused before the kernel can overrun them.
    pub fn run(&self) -> Result<Run> {
        let workload = self.workload;
        let baseline = &self.variants[0].0;
        let mut runner = self.runner()?;
        let inputs = Inputs::given(workload)?;
        let is_compared = workload.has_expectations();
        let reference =
            Reference::new(&mut runner, (workload, baseline), &inputs, &self.checks, is_compared)?;

        let (mut outputs, mut written) = (Vec::new(), Vec::new());
        for (index, input) in workload.inputs.iter().enumerate() {
            let (memory, range) = workload.locate(index);
            let after = &reference.outputs()[memory];
            let is_written = match &workload.captured {
                Some(captured) if captured.repeats_another(index) => false,
                Some(captured) if captured.inputs[index].changed => true,
                Some(_) => inputs.memories[memory].changed_extent(after, range.clone())?.is_some(),
                None => baseline.writes(index),
            };
            written.extend(is_written.then_some(index));
            let captured = workload.captured.as_ref().and_then(|it| it.inputs[index].element);
            let element = workload.element(index, baseline.declared(index).or(captured));
            outputs.push(Value::part_of(after, range).retyped(element, input));
        }
        let is_compared_with_program = workload.unedited_capture().is_some();
        Ok(Run {
            outputs,
            written,
            mismatches: reference.mismatches(&mut runner)?,
            is_compared_with_program,
            warnings: reference
                .filler_read
                .iter()
                .map(|read| format!("The kernel {read}."))
                .collect(),
        })
    }

    /// Like [`Self::run`], with the memory at other addresses. No output should depend on those.
    pub fn run_elsewhere(&self) -> Result<Run> {
        let _occupying = self.runner()?;
        self.run()
    }
}
