//! The user's kernel, loaded into the program, and how a launch is changed to suit it.

use std::ffi::CString;
use std::ops::Range;
use std::ptr::{null, null_mut};
use std::slice;

use gpulap_capture::variables::of_workgroup;
use gpulap_capture::{Call, CudaEdit, GridExpression, Replacements, Requirement};
use gpulap_cuda::cubin::variables_of;
use gpulap_cuda::cupti::activity::Kernel;
use gpulap_cuda::cupti::callback::Launch;
use gpulap_cuda::driver::{Handle, LaunchAttribute, LaunchConfig, driver};
use gpulap_cuda::inspect::inspector;
use gpulap_cuda::{Pointer, ask};
use gpulap_probe_common::kernels::Compiled;
use gpulap_probe_common::replace::Outcome;
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use crate::Probe;
use crate::builds::{self, allocated};
use crate::kernel_call::{KernelCall, load};
use crate::relaxed::Relaxed;

pub const REFUSED: &str = "the driver refused to launch it";

/// `CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES`.
const MAX_DYNAMIC_SHARED_BYTES: u32 = 8;

/// Compilers name their own strings and tables so, and those never change.
const GENERATED_PREFIXES: [&str; 5] = ["$", "_$", "__", "assert", "printf"];

/// No more outcomes than this are logged for one edit.
const MAX_OUTCOMES: usize = 8;

/// The program's kernel, as a recording without the edit has it.
pub struct Original {
    pub id: u64,
    pub code_id: u64,
    pub symbol: Vec<u8>,
    pub registers: u32,
}

pub struct Edit {
    pub original: Original,
    /// A hash of its code.
    pub code_id: u64,
    plan: CudaEdit,
    function: Handle,
    layout: Vec<Range<u32>>,
    block: [u32; 3],
    registers: u32,
    /// For each `__constant__` variable of both modules: the program's, the edit's and its size.
    constants: Vec<(u64, u64, usize)>,
    wanted: &'static Replacements,
    number: usize,
    outcomes: Mutex<Vec<Outcome>>,
}

/// A launch of the edit, with all that it points to.
pub struct Adapted {
    pub launch: Launch,
    /// It has the cluster and the cooperation of the program's launch.
    pub keeps_attributes: bool,
    _storage: (Vec<u8>, Vec<Pointer>, Vec<LaunchAttribute>),
}

impl Edit {
    pub fn load(
        probe: &Probe,
        (wanted, number): (&'static Replacements, usize),
        (kernel, launched): (&Compiled<'_>, Handle),
        plan: CudaEdit,
        image: &[u8],
    ) -> Result<Self, String> {
        let driver = probe.driver;
        let _relaxed = Relaxed::enter()?;
        let symbol = CString::new(&*plan.symbol).unwrap_or_default();
        // The driver wants binaries aligned, and text terminated.
        let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        let aligned = Vec::from_iter(image.chunks(8).map(word).chain([0]));
        let inspector = inspector()?;
        // SAFETY: gpulap has loaded the same image, and the module is never unloaded.
        let load = || unsafe {
            let module = ask(|out| {
                driver.cuModuleLoadDataEx(out, aligned.as_ptr().cast(), 0, null(), null_mut())
            })?;
            let function = ask(|out| driver.cuModuleGetFunction(out, module, symbol.as_ptr()))?;
            let (_, original_module) = load(inspector, launched)?;
            Ok::<_, gpulap_cuda::Error>((
                [original_module, module],
                function,
                driver.parameters(function)?,
            ))
        };
        let (modules, function, layout) =
            load().map_err(|error| format!("it cannot be loaded ({error})"))?;
        let registers = |function| allocated(builds::registers(probe, function).unwrap_or(0));
        Ok(Self {
            original: Original {
                id: kernel.id(),
                code_id: kernel.code_id,
                symbol: kernel.symbol.into(),
                registers: registers(launched),
            },
            code_id: xxh3_64(image),
            function,
            layout,
            block: plan.block.unwrap_or(kernel.workgroup_size),
            registers: registers(function),
            constants: shared_constants(probe, modules, image)?,
            plan,
            wanted,
            number,
            outcomes: Mutex::default(),
        })
    }

    /// Whether an activity record may be of this edit.
    pub fn looks_like(&self, kernel: &Kernel, symbol: &[u8]) -> bool {
        (symbol, kernel.block, allocated(kernel.registers.into()))
            == (self.plan.symbol.as_bytes(), self.block, self.registers)
            && self.outcomes.lock().contains(&Ok(()))
    }

    /// Tells the user what became of a launch, unless that is known already.
    pub fn note(&self, outcome: Outcome) {
        let mut outcomes = self.outcomes.lock();
        if !outcomes.contains(&outcome) && (outcome.is_ok() || outcomes.len() < MAX_OUTCOMES) {
            // The folder is gone if this process has outlived gpulap.
            let _ = self.wanted.note(self.number, &outcome);
            outcomes.push(outcome);
        }
    }

    /// A program may raise its own kernel's limit before any launch. If this fails, so does that.
    fn allow_shared_bytes(&self, bytes: u32) -> Option<()> {
        let driver = driver().ok()?;
        // SAFETY: the function is ours.
        unsafe {
            let get = |out| driver.cuFuncGetAttribute(out, MAX_DYNAMIC_SHARED_BYTES, self.function);
            let set = || driver.cuFuncSetAttribute(self.function, MAX_DYNAMIC_SHARED_BYTES, bytes);
            (bytes > ask(get).ok()?).then(set)?.ok()
        }
    }

    pub fn has_constants(&self) -> bool {
        !self.constants.is_empty()
    }

    /// Gives the edit's `__constant__` variables the values that the program's have by then.
    ///
    /// # Safety
    ///
    /// The stream is alive.
    pub unsafe fn copy_constants(&self, probe: &Probe, stream: Handle) -> Result<(), String> {
        // SAFETY: the caller promises the stream, and both variables have that size.
        let copy =
            |&(from, to, bytes): &_| unsafe { probe.driver.cuMemcpyAsync(to, from, bytes, stream) };
        self.constants.iter().try_for_each(copy).map_err(|error| error.to_string())
    }

    /// The result is boxed, because a redirected call points to its configuration.
    ///
    /// # Safety
    ///
    /// The launch's function and pointers are valid.
    pub unsafe fn adapt(&self, launch: &Launch) -> Result<Box<Adapted>, String> {
        let plan = &self.plan;
        // SAFETY: the caller promises the launch.
        let KernelCall { groups, launch: given, constants, .. } =
            unsafe { KernelCall::read(launch) }?;
        let mut parameters = given.parameters;
        for (parameter, known) in parameters.iter_mut().zip(&plan.parameters) {
            parameter.name.clone_from(&known.name);
            parameter.declared.clone_from(&known.declared);
        }
        let call = Call { parameters: &parameters, constants: &constants, groups };
        let variables =
            [call.variables(), of_workgroup(self.block), plan.variables.clone()].concat();
        plan.requirements.iter().try_for_each(|it| check(it, &call, &variables))?;
        let block =
            call.pack(plan.arguments.as_deref(), &self.layout, &variables)?.apply(&constants);
        let pointers =
            self.layout.iter().map(|it| block[it.start as usize..].as_ptr().cast_mut().cast());
        let pointers = Vec::from_iter(pointers);

        let cluster = plan.cluster.or(given.cluster).filter(|&it| it != [1; 3]);
        let cooperative = plan.cooperative.unwrap_or(given.cooperative);
        // SAFETY: the caller promises the launch.
        let attributes = unsafe { attributes(&launch.config, cluster, cooperative) };
        let config = LaunchConfig {
            grid: plan.groups.as_deref().map_or(Ok(groups), |it| grid(it, &variables))?,
            block: self.block,
            shared_bytes: plan.shared_bytes.unwrap_or(given.shared_bytes),
            attributes: attributes.as_ptr(),
            attribute_count: attributes.len() as u32,
            ..launch.config
        };
        let function = self.function;
        self.allow_shared_bytes(config.shared_bytes);
        Ok(Box::new(Adapted {
            launch: Launch {
                function,
                config,
                arguments: pointers.as_ptr(),
                extra: null(),
                ..*launch
            },
            keeps_attributes: (cluster, cooperative)
                == (given.cluster.filter(|&it| it != [1; 3]), given.cooperative),
            _storage: (block, pointers, attributes),
        }))
    }
}

fn grid(expression: &str, variables: &[(String, u64)]) -> Result<[u32; 3], String> {
    expression.parse::<GridExpression>()?.evaluate(variables)
}

/// The program's attributes with another cluster and cooperation. An early start is left out,
/// since the edit may not wait for the kernel before it.
///
/// # Safety
///
/// The configuration's attributes are valid.
unsafe fn attributes(
    config: &LaunchConfig,
    cluster: Option<[u32; 3]>,
    cooperative: bool,
) -> Vec<LaunchAttribute> {
    const CHANGED: [u32; 3] =
        [LaunchAttribute::CLUSTER, LaunchAttribute::COOPERATIVE, LaunchAttribute::EARLY_START];
    let count = config.attribute_count as usize;
    let given = match count {
        0 => &[],
        // SAFETY: the caller promises that many.
        _ => unsafe { slice::from_raw_parts(config.attributes, count) },
    };
    let kept = given.iter().filter(|attribute| !CHANGED.contains(&attribute.id)).copied();
    kept.chain(cluster.map(|size| LaunchAttribute::new(LaunchAttribute::CLUSTER, &size)))
        .chain(cooperative.then(|| LaunchAttribute::new(LaunchAttribute::COOPERATIVE, &[1])))
        .collect()
}

fn check(
    requirement: &Requirement,
    call: &Call<'_>,
    variables: &[(String, u64)],
) -> Result<(), String> {
    let value = |argument: &String, bytes: u32| {
        let place = 0..bytes;
        let packing =
            call.pack(Some(slice::from_ref(argument)), slice::from_ref(&place), variables)?;
        let block = packing.apply(call.constants);
        let unused = 64 - 8 * bytes.clamp(1, 8);
        let bits = block.iter().rfold(0, |bits, &byte| bits << 8 | i64::from(byte));
        Ok::<_, String>(bits << unused >> unused)
    };
    let name = |argument: &String| {
        call.parameter(argument).and_then(|it| it.name.clone()).unwrap_or(argument.clone())
    };
    let problem = match *requirement {
        Requirement::Sizes(ref sizes) => {
            let own = Vec::from_iter(call.parameters.iter().map(|parameter| parameter.bytes));
            (!own.starts_with(sizes))
                .then(|| format!("parameters of {sizes:?} bytes, and not of {own:?}"))
        }
        Requirement::Multiple(ref argument, bytes, factor) => {
            let is_met = value(argument, bytes)?.unsigned_abs().is_multiple_of(factor);
            (!is_met).then(|| format!("{} to be a multiple of {factor}", name(argument)))
        }
        Requirement::Equal(ref argument, bytes, expected) => (value(argument, bytes)? != expected)
            .then(|| format!("{} to be {expected}", name(argument))),
        Requirement::Grid(ref expression) => (grid(expression, variables)? != call.groups)
            .then(|| format!("the program's grid to be {expression}; correct its function grid")),
    };
    problem.map_or(Ok(()), |problem| {
        Err(format!("it was compiled for another launch, and needs {problem}"))
    })
}

/// The edit has a module of its own, and so its own copy of each variable.
fn shared_constants(
    probe: &Probe,
    modules: [Handle; 2],
    image: &[u8],
) -> Result<Vec<(u64, u64, usize)>, String> {
    let mut constants = Vec::new();
    for variable in variables_of(image) {
        let name = variable.name;
        let [Some(from), Some(to)] = modules.map(|module| probe.variable(module, name)) else {
            continue;
        };
        if GENERATED_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
            continue;
        }
        let bytes = to.end - to.start;
        if variable.is_writable || bytes != from.end - from.start {
            return Err(format!(
                "it has its own copy of the program's variable {name}; only a __constant__ \
                 variable of the same size can follow the program's"
            ));
        }
        constants.push((from.start, to.start, bytes as usize));
    }
    Ok(constants)
}
