//! A kernel's inputs, and its expected outputs.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use gpulap::{Capabilities, Result, Scalar};

use crate::capture::Captured;
use crate::check::GivenTolerance;
use crate::descriptors::{array_shape, elements_of};
use crate::{Value, triton};

/// The inputs, constants and expected outputs that every [`Variant`](crate::Variant) shares.
///
/// An *index* is a position among the inputs. Every buffer is an input, those that are only written
/// too, and its output is what it holds after one run.
///
/// ```
/// use gpulap_bench::{Benchmark, Variant, Workload};
///
/// # let device = gpulap::Device::open("default")?;
/// # let code = gpulap::Code::wgsl(
/// #     "@group(0) @binding(0) var<storage, read_write> v: array<u32>;
/// #      @compute @workgroup_size(1)
/// #      fn main(@builtin(global_invocation_id) i: vec3<u32>) { v[i.x] *= 2; }",
/// # );
/// # let double = device.kernel(code).build()?;
/// let workload = Workload::new().input("3xu32=1,2,3".parse()?).expect(0, "3xu32=2,4,7".parse()?);
/// let run = Benchmark::new(&device, &workload, Variant::new("all", double, [3, 1, 1]))?.run()?;
/// assert_eq!(run.mismatches[0].first.to_string(), "[2] is 6, not 7");
/// # Ok::<(), gpulap::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Workload {
    pub(crate) inputs: Vec<Value>,
    pub(crate) constants: Vec<u8>,
    pub(crate) expected: BTreeMap<usize, Value>,
    pub(crate) tolerance: GivenTolerance,
    pub(crate) types: BTreeMap<usize, Scalar>,
    /// By index and offset.
    pub(crate) part_types: BTreeMap<(usize, u64), Scalar>,
    /// By index and offset.
    pub(crate) replacements: BTreeMap<(usize, u64), Value>,
    /// By offset.
    pub(crate) constant_types: BTreeMap<usize, Scalar>,
    pub(crate) scratch: BTreeSet<usize>,
    pub(crate) samplers: BTreeMap<usize, String>,
    /// With a capture, the inputs are ranges of its memories. Otherwise each has its own memory.
    pub(crate) captured: Option<Arc<Captured>>,
}

impl Workload {
    /// No inputs and no constants.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the next input: bindings by set and number, then addresses.
    ///
    /// Where the baseline takes an image, the value's shape is any layers, any depth, the height,
    /// the width and the channels. Its 8-bit and 16-bit integers are normalized if the kernel reads
    /// floats. Where it takes a sampler, the value is empty.
    #[must_use]
    pub fn input(mut self, value: Value) -> Self {
        self.inputs.push(value);
        self
    }

    /// Changes the sampler that an input is, or that its image is combined with, as
    /// [`Sampler::with_settings`](gpulap::Sampler::with_settings) does. It starts as a capture's own,
    /// or else clamps and is linear, or nearest for integers.
    #[must_use]
    pub fn sampler(mut self, index: usize, settings: impl Into<String>) -> Self {
        self.samplers.insert(index, settings.into());
        self
    }

    /// Sets the bytes of the dispatch's constants.
    #[must_use]
    pub fn constants(self, constants: impl Into<Vec<u8>>) -> Self {
        Self { constants: constants.into(), ..self }
    }

    /// Sets the type of the constant at an offset, for code that does not declare it. The checks
    /// try other values for floats.
    #[must_use]
    pub fn constant_type(mut self, offset: usize, element: Scalar) -> Self {
        self.constant_types.insert(offset, element);
        self
    }

    /// Puts a value in place of an input's bytes from an offset on.
    ///
    /// A capture's outputs are then no longer expected to be what its program got.
    #[must_use]
    pub fn replace(mut self, index: usize, offset: u64, value: Value) -> Self {
        self.replacements.insert((index, offset), value);
        self
    }

    /// Sets an output's expected value on these inputs. Other outputs must match the baseline's.
    #[must_use]
    pub fn expect(mut self, index: usize, value: Value) -> Self {
        self.expected.insert(index, value);
        self
    }

    /// Says what type an output has.
    ///
    /// The default is that of its expected value or else its input. If that is `u8`, the type is
    /// taken from the kernel or inferred from the values.
    #[must_use]
    pub fn output_type(mut self, index: usize, element: Scalar) -> Self {
        self.types.insert(index, element);
        self
    }

    /// Says what type an input has from an offset up to the next of a capture's pointers, or the
    /// next offset that is given a type.
    #[must_use]
    pub fn part_type(mut self, index: usize, offset: u64, element: Scalar) -> Self {
        self.part_types.insert((index, offset), element);
        self
    }

    /// Says that an input is only the baseline's working memory, so that it is not compared.
    #[must_use]
    pub fn scratch(mut self, index: usize) -> Self {
        self.scratch.insert(index);
        self
    }

    /// Sets the absolute tolerance, in place of one that follows the output's scale and the
    /// baseline's rounding noise.
    ///
    /// Floats agree within `atol + rtol × |expected|`, and NaN equals NaN. Integers must be equal.
    /// The channels of a normalized image count as the fractions that they stand for.
    #[must_use]
    pub fn atol(mut self, atol: f64) -> Self {
        self.tolerance.atol = Some(atol);
        self
    }

    /// Sets the relative tolerance, which adds to [the absolute one](Self::atol).
    ///
    /// | Default | f16 | bf16 | f32 | f64 |
    /// |---|---|---|---|---|
    /// | `rtol` | 2e-3 | 1.6e-2 | 1e-5 | 1e-10 |
    #[must_use]
    pub fn rtol(mut self, rtol: f64) -> Self {
        self.tolerance.rtol = Some(rtol);
        self
    }

    pub(crate) fn replaying(captured: Arc<Captured>) -> Self {
        let mut workload = Self::new().constants(&*captured.manifest.dispatch.constants.0);
        for input in &captured.inputs {
            let range = input.offset..input.offset + input.bytes;
            let mut value = Value::part_of(&captured.before[input.memory], range);
            if let Some(view) = input.descriptor.and_then(|it| it.view) {
                value = value.reshaped(elements_of(view.format).0, array_shape(&view));
            }
            workload = workload.input(value);
        }
        let scratch = triton::scratch_inputs(&captured.manifest).collect();
        Self { captured: Some(captured), scratch, ..workload }
    }

    pub(crate) fn memories(&self) -> Vec<u64> {
        match &self.captured {
            Some(captured) => captured.manifest.memory.iter().map(|it| it.bytes).collect(),
            None => self.inputs.iter().map(Value::bytes).collect(),
        }
    }

    /// The capture, if its inputs have been neither edited nor replaced.
    pub(crate) fn unedited_capture(&self) -> Option<&Captured> {
        self.captured
            .as_deref()
            .filter(|it| !it.is_edited && self.replacements.is_empty() && self.samplers.is_empty())
    }

    /// Whether some output is known without running the baseline.
    pub(crate) fn has_expectations(&self) -> bool {
        !self.expected.is_empty() || self.unedited_capture().is_some()
    }

    /// The memory that an input lies in, and its range there.
    pub(crate) fn locate(&self, index: usize) -> (usize, Range<u64>) {
        let captured = self.captured.as_ref().map(|it| it.inputs[index]);
        let (memory, start) = captured.map_or((index, 0), |input| (input.memory, input.offset));
        (memory, start..start + self.inputs[index].bytes())
    }

    /// Refuses what no kernel could be given on this device.
    pub(crate) fn check(&self, device: &Capabilities) -> Result<()> {
        let limits = &device.limits;
        let count = self.inputs.len();
        let captured = self.captured.as_ref().map_or(count, |it| it.inputs.len());
        ensure!(captured == count, InvalidArgument, "no input can be added to a capture's");
        let most = limits.buffer_bytes.min(limits.memory_bytes);
        for (index, input) in self.inputs.iter().enumerate() {
            let kind = input.kind();
            let bytes = input.bytes();
            let name = &device.name;
            ensure!(
                bytes <= most,
                OutOfMemory,
                "input {index} ({kind}) has {bytes} bytes, and the largest buffer on {name} has {most}"
            );
        }
        let parts = self.part_types.keys().chain(self.replacements.keys()).map(|(index, _)| index);
        let last = self
            .expected
            .keys()
            .chain(self.types.keys())
            .chain(parts)
            .chain(&self.scratch)
            .chain(self.samplers.keys())
            .max();
        if let Some(index) = last.filter(|&&index| index >= count) {
            return Err(error!(
                InvalidArgument,
                "there is no output {index}: the {count} inputs count from 0"
            ));
        }
        for (&index, expected) in &self.expected {
            let input = &self.inputs[index];
            let is_alike = input.element() == expected.element()
                || [input, expected].iter().any(|it| it.element() == Scalar::U8);
            ensure!(
                expected.bytes() == input.bytes() && (is_alike || self.types.contains_key(&index)),
                InvalidArgument,
                "output {index} is {}, and cannot be {}",
                input.kind(),
                expected.kind()
            );
        }
        for (&index, element) in &self.types {
            let bytes = self.inputs[index].bytes();
            let divides = bytes.is_multiple_of(element.bytes() as u64);
            ensure!(
                divides,
                InvalidArgument,
                "the {bytes} bytes of output {index} are not all {element}"
            );
        }
        let typed = self.part_types.iter().map(|(at, element)| (at, element.bytes() as u64));
        let replaced = self.replacements.iter().map(|(at, value)| (at, value.bytes()));
        for (&(index, offset), bytes) in typed.chain(replaced) {
            let room = self.inputs[index].bytes();
            ensure!(
                offset.checked_add(bytes).is_some_and(|end| end <= room),
                InvalidArgument,
                "input {index} has {room} bytes, so {bytes} do not fit at byte {offset}"
            );
        }
        let GivenTolerance { atol, rtol } = self.tolerance;
        match atol.into_iter().chain(rtol).find(|it| !(0.0..f64::INFINITY).contains(it)) {
            Some(wrong) => Err(error!(InvalidArgument, "a tolerance is 0 or more, not {wrong}")),
            None => Ok(()),
        }
    }

    /// The element type of an output. `declared` is the type that a kernel declares for it.
    pub(crate) fn element(&self, index: usize, declared: Option<Scalar>) -> Scalar {
        let input = &self.inputs[index];
        let replacement =
            self.replacements.get(&(index, 0)).filter(|it| it.bytes() == input.bytes());
        let given = self.expected.get(&index).into_iter().chain(replacement).chain([input]);
        let given = given.map(Value::element);
        let declared = declared.filter(|it| input.bytes().is_multiple_of(it.bytes() as u64));
        let inferred = given.filter(|&element| element != Scalar::U8).chain(declared);
        self.types.get(&index).copied().into_iter().chain(inferred).next().unwrap_or(Scalar::U8)
    }
}
