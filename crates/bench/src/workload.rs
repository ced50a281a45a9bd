//! What a kernel is given, and whether it fits.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use gpulap::{Access, Capabilities, Kernel, Parameter, ParameterKind, Place, Result, Scalar};

use crate::capture::Captured;
use crate::compare::Tolerance;
use crate::value::number::is_float;
use crate::{Value, about};

/// The inputs and constants that every [`Variant`] is given, and what its outputs must be.
///
/// An *index* is a position among the inputs. Every buffer is an input, those that are only written
/// too, and its output is what it holds after one run.
#[derive(Clone, Debug, Default)]
pub struct Workload {
    pub(crate) inputs: Vec<Value>,
    pub(crate) constants: Vec<u8>,
    pub(crate) expected: BTreeMap<usize, Value>,
    pub(crate) tolerance: Tolerance,
    types: BTreeMap<usize, Scalar>,
    /// With a capture, inputs are parts of its memories. Without, each is a memory of its own.
    pub(crate) captured: Option<Arc<Captured>>,
}

impl Workload {
    /// No inputs and no constants.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the next buffer: bindings by set and number, then addresses.
    #[must_use]
    pub fn input(mut self, value: Value) -> Self {
        self.inputs.push(value);
        self
    }

    /// Sets the bytes of the dispatch's constants.
    #[must_use]
    pub fn constants(self, constants: impl Into<Vec<u8>>) -> Self {
        Self { constants: constants.into(), ..self }
    }

    /// Says what an output must be. Others must be what the baseline makes them.
    #[must_use]
    pub fn expect(mut self, index: usize, value: Value) -> Self {
        self.expected.insert(index, value);
        self
    }

    /// Says what type an output has.
    ///
    /// The default is that of its expected value or else its input, unless that is `u8` and the
    /// kernel declares another.
    #[must_use]
    pub fn output_type(mut self, index: usize, element: Scalar) -> Self {
        self.types.insert(index, element);
        self
    }

    /// Floats agree within `atol + rtol × |expected|`, and NaN equals NaN. Integers must be equal.
    ///
    /// | Default | f16 | bf16 | f32 | f64 |
    /// |---|---|---|---|---|
    /// | `atol` | 1e-4 | 1e-4 | 1e-6 | 1e-12 |
    /// | `rtol` | 2e-3 | 1.6e-2 | 1e-5 | 1e-10 |
    #[must_use]
    pub fn tolerance(self, atol: Option<f64>, rtol: Option<f64>) -> Self {
        Self { tolerance: Tolerance { absolute: atol, relative: rtol }, ..self }
    }

    pub(crate) fn replaying(captured: Arc<Captured>) -> Self {
        let mut workload = Self::new().constants(&*captured.manifest.dispatch.constants.0);
        for (index, input) in captured.inputs.iter().enumerate() {
            let [before, after] = captured.values(input);
            workload = workload.input(before);
            if !captured.repeats_another(index) {
                workload = workload.expect(index, after);
            }
        }
        Self { captured: Some(captured), ..workload }
    }

    /// The size of each memory.
    pub(crate) fn memories(&self) -> Vec<u64> {
        match &self.captured {
            Some(captured) => captured.manifest.memory.iter().map(|it| it.bytes).collect(),
            None => self.inputs.iter().map(Value::bytes).collect(),
        }
    }

    pub(crate) fn memory_contents(&self, memory: usize) -> Result<Cow<'_, [u8]>> {
        match &self.captured {
            Some(captured) => Ok(captured.contents[memory][0].as_slice().into()),
            None => self.inputs[memory].contents_at(memory),
        }
    }

    /// The memory that an input lies in, and its offset there.
    pub(crate) fn locate(&self, index: usize) -> (usize, u64) {
        let captured = self.captured.as_ref().map(|it| it.inputs[index]);
        captured.map_or((index, 0), |input| (input.memory, input.offset))
    }

    /// Refuses what no kernel could be given on this device.
    pub(crate) fn check(&self, device: &Capabilities) -> Result<()> {
        let (limits, count) = (&device.limits, self.inputs.len());
        let captured = self.captured.as_ref().map_or(count, |it| it.inputs.len());
        ensure!(captured == count, InvalidArgument, "no input can be added to a capture's");
        let most = limits.buffer_bytes.min(limits.memory_bytes);
        for (index, input) in self.inputs.iter().enumerate() {
            let (kind, bytes, name) = (input.kind(), input.bytes(), &device.name);
            ensure!(
                bytes <= most,
                OutOfMemory,
                "input {index} ({kind}) has {bytes} bytes, and the largest buffer on {name} has {most}"
            );
        }
        let last = self.expected.keys().chain(self.types.keys()).max();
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
        let Tolerance { absolute, relative } = self.tolerance;
        match absolute.into_iter().chain(relative).find(|it| !(0.0..f64::INFINITY).contains(it)) {
            Some(wrong) => Err(error!(InvalidArgument, "a tolerance is 0 or more, not {wrong}")),
            None => Ok(()),
        }
    }

    /// What an output is read as. `declared` is the type that a kernel gives it.
    pub(crate) fn element(&self, index: usize, declared: Option<Scalar>) -> Scalar {
        let input = &self.inputs[index];
        let given = self.expected.get(&index).into_iter().chain([input]).map(Value::element);
        let declared = declared.filter(|it| input.bytes().is_multiple_of(it.bytes() as u64));
        let inferred = given.filter(|&element| element != Scalar::U8).chain(declared);
        self.types.get(&index).copied().into_iter().chain(inferred).next().unwrap_or(Scalar::U8)
    }
}

/// A kernel with its grid.
#[derive(Clone, Debug)]
pub struct Variant {
    pub(crate) name: String,
    pub(crate) kernel: Kernel,
    pub(crate) groups: [u32; 3],
    declared: Vec<(u32, u32)>,
}

/// A variant that fits a workload.
pub(crate) struct Fitted {
    pub variant: Variant,
    /// The index of the input for each of its parameters.
    pub inputs: Vec<usize>,
}

impl Variant {
    /// `name` is what the report calls it.
    pub fn new(name: impl Into<String>, kernel: Kernel, groups: [u32; 3]) -> Self {
        Self { name: name.into(), kernel, groups, declared: Vec::new() }
    }

    /// Lets the workload have an input for each of these [bindings](gpulap::Code::bindings) too,
    /// whether or not the kernel uses it.
    #[must_use]
    pub fn declaring(self, bindings: Vec<(u32, u32)>) -> Self {
        Self { declared: bindings, ..self }
    }

    /// What the report calls it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it runs.
    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    /// Where each of the workload's inputs goes, when this is the kernel that defines that.
    pub(crate) fn places(&self, workload: &Workload) -> Result<Vec<Place>> {
        if let Some(captured) = &workload.captured {
            return Ok(captured.inputs.iter().filter_map(|input| input.place).collect());
        }
        let (parameters, given) = (self.kernel.parameters(), workload.inputs.len());
        let mut places: Vec<Place> = parameters.iter().map(|parameter| parameter.place).collect();
        if places.len() != given {
            let first = |&(set, binding): &(u32, u32)| Place::Binding { set, binding, element: 0 };
            places.extend(self.declared.iter().map(first));
            places.sort_unstable();
            places.dedup();
        }
        ensure!(
            places.len() == given,
            InvalidArgument,
            "{} takes {} inputs ({}), and was given {given}",
            self.kernel.name(),
            parameters.len(),
            parameters.iter().map(describe).collect::<Vec<_>>().join(", ")
        );
        let (needed, given) = (self.kernel.constant_bytes(), workload.constants.len());
        ensure!(
            needed == given,
            InvalidArgument,
            "{} takes {needed} bytes of constants, and was given {given}",
            self.kernel.name()
        );
        Ok(places)
    }

    /// Matches its parameters with the inputs at `places`. It may leave some unused.
    pub(crate) fn fit(
        self,
        workload: &Workload,
        places: &[Place],
        device: &Capabilities,
    ) -> Result<Fitted> {
        let (name, groups, limit) = (&self.name, self.groups, device.limits.grid);
        ensure!(
            groups.iter().zip(limit).all(|(&count, most)| (1..=most).contains(&count))
                || workload
                    .captured
                    .as_ref()
                    .is_some_and(|it| it.manifest.dispatch.groups == groups),
            InvalidArgument,
            "{name}: the grid {groups:?} is not within 1 and the device's limit of {limit:?}"
        );
        let (needed, given) = (self.kernel.constant_bytes(), workload.constants.len());
        ensure!(
            needed <= given,
            InvalidArgument,
            "{name} takes {needed} bytes of constants, and the baseline has {given}"
        );
        let input = |parameter: &Parameter| {
            let described = describe(parameter);
            let index = places.iter().position(|&place| place == parameter.place);
            let index = index.ok_or_else(|| {
                error!(
                    InvalidArgument,
                    "{name} takes {described}, which the baseline does not have"
                )
            })?;
            let input = &workload.inputs[index];
            let subject =
                format!("input {index} ({}) does not fit {name}'s {described}", input.kind());
            check_fit(parameter, input, device).map(|()| index).map_err(about(subject))
        };
        let inputs = self.kernel.parameters().iter().map(input).collect::<Result<_>>()?;
        Ok(Fitted { variant: self, inputs })
    }
}

impl Fitted {
    /// Each parameter with the index of its input.
    pub fn parameters(&self) -> impl Iterator<Item = (usize, &Parameter)> {
        self.inputs.iter().copied().zip(self.variant.kernel.parameters())
    }

    pub fn writes(&self, index: usize) -> bool {
        self.parameters()
            .any(|(input, parameter)| input == index && parameter.access == Access::Write)
    }
}

fn describe(parameter: &Parameter) -> String {
    let place = match parameter.place {
        Place::Binding { set, binding, .. } => format!("set {set}, binding {binding}"),
        _ => "an address".into(),
    };
    if parameter.name.is_empty() { place } else { format!("{:?} at {place}", parameter.name) }
}

fn check_fit(parameter: &Parameter, input: &Value, device: &Capabilities) -> Result<()> {
    let (bytes, limits) = (input.bytes(), &device.limits);
    let (least, most) = match parameter.kind {
        ParameterKind::Storage => (1, limits.storage.size),
        ParameterKind::Uniform => (1, limits.uniform.size),
        _ => (0, u64::MAX),
    };
    let least = parameter.least_bytes.max(least);
    ensure!(bytes >= least, InvalidArgument, "it has {bytes} bytes, and needs {least} at least");
    ensure!(
        bytes <= most,
        Unsupported,
        "it has {bytes} bytes, and {} binds {most} at most",
        device.name
    );
    match parameter.element {
        Some(declared) if !can_hold(declared, input.element()) => Err(error!(
            InvalidArgument,
            "the kernel reads {declared}; give that, or bytes, as in {bytes}xu8=@FILE"
        )),
        _ => Ok(()),
    }
}

/// Kernels unpack small numbers from integers, and most have no type for bf16.
fn can_hold(declared: Scalar, given: Scalar) -> bool {
    let is_packed = match is_float(given) {
        true => given.bytes() == 2 && declared.bytes() >= 2,
        false => given.bytes() <= declared.bytes(),
    };
    declared == given || given == Scalar::U8 || !is_float(declared) && is_packed
}
