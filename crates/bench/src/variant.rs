//! A kernel with its grid, and whether a workload fits it.

use gpulap::{
    Access, Buffer, Capabilities, Code, Device, Kernel, Parameter, ParameterKind, Place, Result,
    Scalar,
};
use gpulap_capture::Packing;
use gpulap_image::View;

use crate::descriptors::{Descriptor, Descriptors};
use crate::value::number::is_float;
use crate::{Value, Workload, about};

/// A kernel with its grid.
///
/// ```
/// use gpulap_bench::{Benchmark, Variant, Workload};
///
/// # let device = gpulap::Device::open("default")?;
/// let code = gpulap::Code::wgsl(
///     "@group(0) @binding(0) var<storage, read_write> v: array<u32>;
///      @compute @workgroup_size(1)
///      fn main(@builtin(global_invocation_id) i: vec3<u32>) { v[i.x] *= 2; }",
/// );
/// let variant = Variant::new("first two", device.kernel(code).build()?, [2, 1, 1]);
/// let workload = Workload::new().input("3xu32=5".parse()?);
/// let run = Benchmark::new(&device, &workload, variant)?.run()?;
/// assert_eq!(run.outputs[0].to_string(), "3xu32=10,10,5");
/// # Ok::<(), gpulap::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Variant {
    pub(crate) name: String,
    pub(crate) kernel: Kernel,
    pub(crate) grid: [u32; 3],
    declared: Vec<(u32, u32)>,
    /// How a CUDA edit gets its parameters from those of a capture.
    pub(crate) packing: Option<Packing>,
}

/// What a variant is compared with.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Baseline,
    /// It must compute what the baseline does.
    Candidate,
    /// It takes the same inputs, and computes something else.
    Unrelated,
    /// It is only timed, like a kernel that is explained and its rewritten copies.
    Unchecked,
}

/// A variant that fits a workload.
#[derive(Clone, Debug)]
pub(crate) struct Fitted {
    pub variant: Variant,
    /// The index of the input for each of its parameters.
    pub inputs: Vec<usize>,
    pub descriptors: Descriptors,
    /// The name under which a [`Worker`](crate::Worker) logs it, the same in every process.
    pub subject: String,
    /// A parameter that is not an input: the log of a rewritten kernel, with its position.
    pub log: Option<(usize, Buffer)>,
}

impl Variant {
    /// `name` is what the report calls it.
    pub fn new(name: impl Into<String>, kernel: Kernel, grid: [u32; 3]) -> Self {
        Self { name: name.into(), kernel, grid, declared: Vec::new(), packing: None }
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

    /// Its workgroups on each axis.
    pub fn grid(&self) -> [u32; 3] {
        self.grid
    }

    /// Returns the binding of each of the workload's inputs, with this variant as the baseline.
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
        (places, descriptors): (&[Place], &Descriptors),
        device: &Capabilities,
    ) -> Result<Fitted> {
        let name = &self.name;
        let grid = self.grid;
        let limit = device.limits.grid;
        ensure!(
            grid.iter().zip(limit).all(|(&count, most)| (1..=most).contains(&count))
                || workload.captured.as_ref().is_some_and(|it| it.manifest.dispatch.groups == grid),
            InvalidArgument,
            "{name}: the grid {grid:?} is not within 1 and the device's limit of {limit:?}"
        );
        let (needed, given) = (self.kernel.constant_bytes(), workload.constants.len());
        ensure!(
            needed <= given || self.packing.is_some(),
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
            let descriptor = descriptors.get(index);
            let fits =
                Descriptor::check_fit(descriptor, parameter).and_then(|()| match descriptor {
                    Some(_) => Ok(()),
                    None => check_fit(parameter, input, device),
                });
            fits.map(|()| index).map_err(about(subject))
        };
        let inputs = self.kernel.parameters().iter().map(input).collect::<Result<_>>()?;
        Ok(Fitted::new(self, inputs, descriptors.clone()))
    }
}

impl Fitted {
    pub fn new(variant: Variant, inputs: Vec<usize>, descriptors: Descriptors) -> Self {
        let Variant { name, kernel, grid, .. } = &variant;
        Self {
            subject: format!("{name} {:x} {grid:?}", kernel.id()),
            variant,
            inputs,
            descriptors,
            log: None,
        }
    }

    /// Builds the variant again from rewritten code. A worker logs both under the same name.
    pub fn rewritten(&self, device: &Device, code: Code<'_>) -> Result<Self> {
        let original = &self.variant.kernel;
        let kernel = device
            .kernel(code)
            .like(original)
            .name(format!("{} (checked)", original.name()))
            .build()?;
        let variant = Variant { kernel, ..self.variant.clone() };
        Ok(Self { variant, ..self.clone() })
    }

    /// For each parameter, the view that it is given if it is an image.
    pub fn views(&self) -> Vec<Option<View>> {
        self.inputs.iter().map(|&index| self.descriptors.view(index)).collect()
    }

    /// The type that it declares for an input.
    pub fn declared(&self, index: usize) -> Option<Scalar> {
        self.parameters().find(|(input, _)| *input == index)?.1.element
    }

    /// For each of the workload's memories, whether it may write there.
    pub fn written_memories(&self, workload: &Workload) -> Vec<bool> {
        let is_addressed =
            |memory| workload.captured.as_ref().is_some_and(|it| it.is_addressed(memory));
        let mut written: Vec<_> = (0..workload.memories().len()).map(is_addressed).collect();
        for (index, parameter) in self.parameters() {
            written[workload.locate(index).0] |= parameter.access == Access::Write;
        }
        written
    }

    /// Each parameter with the index of its input.
    pub fn parameters(&self) -> impl Iterator<Item = (usize, &Parameter)> {
        let log = self.log.as_ref().map(|(position, _)| *position);
        let parameters = self.variant.kernel.parameters().iter().enumerate();
        let parameters = parameters.filter(move |(position, _)| Some(*position) != log);
        self.inputs.iter().copied().zip(parameters.map(|(_, parameter)| parameter))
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
    let bytes = input.bytes();
    let limits = &device.limits;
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
            "the kernel reads {declared}; give that, convert a file's numbers with {declared}=@FILE, \
             or give its bytes with {bytes}xu8=@FILE"
        )),
        _ => Ok(()),
    }
}

/// Kernels unpack small numbers from integers, and most have no type for bf16.
fn can_hold(declared: Scalar, given: Scalar) -> bool {
    let is_packed = if is_float(given) {
        given.bytes() == 2 && declared.bytes() >= 2
    } else {
        given.bytes() <= declared.bytes()
    };
    declared == given || given == Scalar::U8 || !is_float(declared) && is_packed
}
