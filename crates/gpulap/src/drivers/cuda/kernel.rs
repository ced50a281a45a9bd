//! Compiles CUDA C++, and checks a function against its launch configuration.

use std::ops::Range;
use std::sync::Arc;

use gpulap_cuda::driver::{Handle, LaunchAttribute};
use gpulap_cuda::{ask, nvrtc};

use super::buffer::CudaBuffer;
use super::gpu::Gpu;
use super::module::{Module, check_binary, plain_name};
use super::physical::Attribute;
use crate::drivers::{CudaSource, Interface, KernelSource, NativeBinding, NativeKernel, Original};
use crate::{Error, Features, KernelFormat, KernelResources, ParameterKind, Result, Takes};

/// Values of `CUfunction_attribute`.
const MAX_THREADS: u32 = 0;
const STATIC_SHARED_BYTES: u32 = 1;
const LOCAL_BYTES: u32 = 3;
const REGISTERS: u32 = 4;
const MAX_DYNAMIC_SHARED_BYTES: u32 = 8;
const LARGE_CLUSTERS: u32 = 14;

/// The largest cluster that needs no opt-in.
const PORTABLE_CLUSTER: u128 = 8;

pub(crate) struct CudaKernel(pub(super) Arc<Function>);

pub(super) struct Function {
    pub raw: Handle,
    pub interface: Interface,
    pub dynamic_shared_bytes: u32,
    pub attributes: Vec<LaunchAttribute>,
    /// The byte ranges of the parameters that are buffers.
    pub buffers: Vec<Range<u32>>,
    cluster: Option<[u32; 3]>,
    /// For a cooperative launch, the number of workgroups that fit on the device at once.
    resident_groups: Option<u32>,
    module: Arc<Module>,
    /// The entry point as the caller wrote it. Unlike the symbol, this can instantiate a template.
    entry_point: String,
}

impl NativeKernel for CudaKernel {
    fn interface(&self) -> Option<&Interface> {
        Some(&self.0.interface)
    }

    fn resources(&self) -> KernelResources {
        let Function { raw, interface, dynamic_shared_bytes, module, .. } = &*self.0;
        let threads = interface.source.workgroup_size.iter().product();
        KernelResources {
            registers: function_attribute(&module.gpu, *raw, REGISTERS).ok(),
            scratch_bytes: function_attribute(&module.gpu, *raw, LOCAL_BYTES).ok(),
            resident_workgroups: occupancy(&module.gpu, *raw, threads, *dynamic_shared_bytes).ok(),
        }
    }

    fn is_patched(&self) -> bool {
        true
    }
}

impl CudaKernel {
    /// # Safety
    ///
    /// As for [`NativeDevice::compile`](crate::drivers::NativeDevice::compile).
    pub(super) unsafe fn compile(
        gpu: &Arc<Gpu>,
        source: &KernelSource,
        cached: Option<&[u8]>,
        keep: bool,
    ) -> Result<(Self, Option<Vec<u8>>)> {
        let Original::Cuda(cuda) = &source.original else {
            return Err(error!(Unsupported, "CUDA takes only CUDA C++, PTX and cubins"));
        };
        let compiled = (cuda.format == KernelFormat::Cuda && cached.is_none())
            .then(|| through_nvrtc(gpu, cuda, &source.entry_point))
            .transpose()?;
        // The cache keeps the entry point's symbol, a zero and the cubin.
        let compiled = compiled.map(|nvrtc::Compiled { symbol, cubin, .. }| {
            [symbol.as_ref().unwrap_or(&source.entry_point).as_bytes(), &[0], &cubin].concat()
        });
        let (wanted, image) = match cached.or(compiled.as_deref()) {
            Some(kept) => {
                let mut parts = kept.splitn(2, |&byte| byte == 0);
                let [symbol, cubin] = [(); 2].map(|()| parts.next().unwrap_or_default());
                (str::from_utf8(symbol).unwrap_or_default(), cubin)
            }
            None => (&*source.entry_point, &*cuda.code),
        };
        if cuda.format != KernelFormat::Ptx {
            check_binary(image)?;
        }
        // SAFETY: the caller vouches for the code, and for the bytes that are cached.
        let module = Arc::new(unsafe { Module::load(gpu, image) }?);
        let function = Function::new(module, wanted, source, cuda)?;
        // The cache's key does not cover the caller's own headers.
        let has_headers = cuda.launch.nvrtc_options.iter().any(|it| !it.starts_with("-D"))
            || String::from_utf8_lossy(&cuda.code).lines().any(is_own_include);
        Ok((Self(Arc::new(function)), compiled.filter(|_| keep && !has_headers)))
    }

    pub(crate) fn parameters(&self) -> &[Range<u32>] {
        &self.0.interface.parameters
    }

    pub(crate) fn ptx(&self) -> Result<String> {
        let Function { interface, module, entry_point, .. } = &*self.0;
        match &interface.source.original {
            Original::Cuda(cuda) if cuda.format == KernelFormat::Ptx => {
                Ok(String::from_utf8_lossy(&cuda.code).into())
            }
            Original::Cuda(cuda) if cuda.format == KernelFormat::Cuda => {
                Ok(through_nvrtc(&module.gpu, cuda, entry_point)?.ptx)
            }
            _ => Err(error!(Unsupported, "{} was built from machine code", interface.source.name)),
        }
    }

    pub(crate) fn cubin(&self) -> Result<Vec<u8>> {
        let Function { interface, module, entry_point, .. } = &*self.0;
        match &interface.source.original {
            Original::Cuda(cuda) if cuda.format == KernelFormat::Cubin => Ok(cuda.code.to_vec()),
            Original::Cuda(cuda) if cuda.format == KernelFormat::Cuda => {
                Ok(through_nvrtc(&module.gpu, cuda, entry_point)?.cubin)
            }
            _ => Err(error!(Unsupported, "{} was compiled by the driver", interface.source.name)),
        }
    }

    pub(crate) fn variables(&self) -> &[String] {
        &self.0.module.variables
    }

    pub(crate) fn global(&self, name: &str) -> Result<(CudaBuffer, u64)> {
        let module = &self.0.module;
        let (address, bytes) = module.global(name)?;
        Ok((CudaBuffer::over(&module.gpu, address, Some(Box::new(Arc::clone(module)))), bytes))
    }
}

fn is_own_include(line: &str) -> bool {
    let directive = line.trim_start().strip_prefix('#').map(str::trim_start);
    let file = directive.and_then(|it| it.strip_prefix("include")).map(str::trim_start);
    file.is_some_and(|file| !file.starts_with('<') || file.starts_with("</"))
}

fn through_nvrtc(gpu: &Gpu, cuda: &CudaSource, entry_point: &str) -> Result<nvrtc::Compiled> {
    let (driver_major, _) = gpu.call("query the driver's version", |driver| driver.version())?;
    let compiler = nvrtc::compiler(driver_major).map_err(|cause| {
        Error::missing(format!("cannot load NVRTC: {cause}"), gpulap_cuda::nvrtc::REMEDY)
    })?;
    let major = gpu.attribute(Attribute::Major);
    let minor = gpu.attribute(Attribute::Minor);
    // The cubin runs only on this GPU, so it may use architecture-specific features.
    let architecture = format!("-arch=sm_{major}{minor}{}", if major >= 9 { "a" } else { "" });
    let options = [&[architecture], &cuda.launch.nvrtc_options[..]].concat();
    // Only a template must be named. Other kernels are compiled anyway, and can then be listed.
    let template = Some(entry_point).filter(|name| name.contains('<'));
    let compiled = compiler.compile(&cuda.code, template, &options);
    compiled.map_err(|log| error!(InvalidKernel, "it does not compile:\n{log}"))
}

impl Function {
    fn new(
        module: Arc<Module>,
        wanted: &str,
        source: &KernelSource,
        cuda: &CudaSource,
    ) -> Result<Self> {
        let gpu = &*module.gpu;
        let (raw, symbol) = module.function(wanted)?;
        let parameters = parameters(gpu, raw)?;
        let buffers = cuda.takes.as_ref().map(|takes| buffers(takes, &parameters)).transpose()?;
        let buffers = buffers.unwrap_or_default();
        // An address alone does not tell the driver a buffer's length.
        let is_bound = buffers.iter().any(|range| range.len() > 8)
            || !gpu.capabilities.features.contains(Features::DEVICE_ADDRESSES);
        let binding = |binding| NativeBinding { binding, count: 1, kind: ParameterKind::Storage };
        let entry_point = source.entry_point.clone();
        let source = KernelSource {
            name: if source.name.is_empty() { plain_name(&symbol) } else { source.name.clone() },
            entry_point: symbol,
            bindings: (0..buffers.len() as u32).filter(|_| is_bound).map(binding).collect(),
            block_bytes: parameters.last().map_or(0, |last| last.end.next_multiple_of(4)),
            ..source.clone()
        };
        let threads = source.workgroup_size.iter().product();
        let shared_bytes = fit(gpu, raw, threads, cuda.shared_bytes)?;
        let mut attributes = Vec::new();
        if let Some(size) = cuda.launch.cluster {
            allow_cluster(gpu, raw, size)?;
            attributes.push(LaunchAttribute::new(LaunchAttribute::CLUSTER, &size));
        }
        let resident = || resident_groups(gpu, raw, threads, cuda.shared_bytes);
        let resident_groups = cuda.launch.cooperative.then(resident).transpose()?;
        attributes.extend(
            resident_groups.map(|_| LaunchAttribute::new(LaunchAttribute::COOPERATIVE, &[1])),
        );
        Ok(Self {
            raw,
            interface: Interface { source: Arc::new(source), parameters, shared_bytes },
            dynamic_shared_bytes: cuda.shared_bytes,
            attributes,
            buffers,
            cluster: cuda.launch.cluster,
            resident_groups,
            module,
            entry_point,
        })
    }

    /// Rejects a grid now that the driver would reject only after earlier commands had started.
    #[inline]
    pub fn check_grid(&self, grid: [u32; 3]) -> Result<()> {
        let name = &self.interface.source.name;
        if let Some(size) = self.cluster {
            ensure!(
                grid.iter().zip(size).all(|(groups, size)| groups.is_multiple_of(size)),
                InvalidArgument,
                "the grid {grid:?} of {name:?} is not made of whole clusters of {size:?}"
            );
        }
        if let Some(most) = self.resident_groups {
            ensure!(
                volume(grid) <= most.into(),
                Unsupported,
                "{name:?} is cooperative, and its grid {grid:?} exceeds the {most} workgroups that \
                 fit on the device at once"
            );
        }
        Ok(())
    }
}

fn volume(size: [u32; 3]) -> u128 {
    size.into_iter().map(u128::from).product()
}

fn parameters(gpu: &Gpu, function: Handle) -> Result<Vec<Range<u32>>> {
    // SAFETY: the function is alive.
    gpu.call("list its parameters", |driver| unsafe { driver.parameters(function) })
}

/// Checks `takes` against the parameters, and returns the byte ranges of the buffers.
fn buffers(takes: &[Takes], parameters: &[Range<u32>]) -> Result<Vec<Range<u32>>> {
    let sizes: Vec<_> = parameters.iter().map(|range| range.end - range.start).collect();
    ensure!(
        takes.len() == sizes.len(),
        InvalidArgument,
        "it has {} parameters, of {sizes:?} bytes, but takes lists {}",
        sizes.len(),
        takes.len()
    );
    for (position, (&taken, &size)) in takes.iter().zip(&sizes).enumerate() {
        let fits = match taken {
            Takes::Buffer(_) => matches!(size, 8 | 16),
            Takes::Bytes(bytes) => bytes == size,
        };
        ensure!(
            fits,
            InvalidArgument,
            "its parameter {position} has {size} bytes, but takes lists it as {taken:?}"
        );
    }
    let buffers = takes.iter().zip(parameters).filter(|(it, _)| matches!(it, Takes::Buffer(_)));
    Ok(buffers.map(|(_, range)| range.clone()).collect())
}

fn function_attribute(gpu: &Gpu, function: Handle, which: u32) -> Result<u32> {
    // SAFETY: the function is alive, and the output is valid.
    gpu.call("inspect it", |driver| unsafe {
        ask(|out| driver.cuFuncGetAttribute(out, which, function))
    })
}

/// Checks a workgroup's size, opts in to its shared memory, and returns the total shared bytes.
fn fit(gpu: &Gpu, function: Handle, threads: u32, dynamic_bytes: u32) -> Result<u32> {
    let get = |which| function_attribute(gpu, function, which);
    let name = &gpu.capabilities.name;
    let most = get(MAX_THREADS)?;
    ensure!(
        threads <= most,
        Unsupported,
        "it has {threads} invocations in a workgroup, and its registers or bounds allow {most}"
    );
    let bytes = get(STATIC_SHARED_BYTES)? + dynamic_bytes;
    let most = gpu.capabilities.limits.shared_bytes;
    ensure!(
        bytes <= most,
        Unsupported,
        "it has {bytes} bytes of shared memory, and {name} allows {most}"
    );
    if dynamic_bytes > get(MAX_DYNAMIC_SHARED_BYTES)? {
        // SAFETY: the function is alive, and not yet shared.
        gpu.call("give it its shared memory", |driver| unsafe {
            driver.cuFuncSetAttribute(function, MAX_DYNAMIC_SHARED_BYTES, dynamic_bytes)
        })?;
    }
    Ok(bytes)
}

fn allow_cluster(gpu: &Gpu, function: Handle, size: [u32; 3]) -> Result<()> {
    let name = &gpu.capabilities.name;
    ensure!(!size.contains(&0), InvalidArgument, "its cluster, {size:?}, is empty");
    ensure!(gpu.attribute(Attribute::Clusters) != 0, Unsupported, "{name} lacks clusters");
    if volume(size) <= PORTABLE_CLUSTER {
        return Ok(());
    }
    // SAFETY: the function is alive, and not yet shared.
    gpu.call(format_args!("allow clusters of {size:?}"), |driver| unsafe {
        driver.cuFuncSetAttribute(function, LARGE_CLUSTERS, 1)
    })
}

fn resident_groups(gpu: &Gpu, function: Handle, threads: u32, dynamic_bytes: u32) -> Result<u32> {
    let name = &gpu.capabilities.name;
    let is_able = gpu.attribute(Attribute::Cooperative) != 0;
    ensure!(is_able, Unsupported, "{name} lacks cooperative launches");
    occupancy(gpu, function, threads, dynamic_bytes)
}

/// How many workgroups fit on the device at once.
fn occupancy(gpu: &Gpu, function: Handle, threads: u32, dynamic_bytes: u32) -> Result<u32> {
    // SAFETY: the function is alive, and the outputs are valid.
    let each = gpu.call("query its occupancy", |driver| unsafe {
        let bytes = dynamic_bytes as usize;
        ask(|out| driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(out, function, threads, bytes))
    })?;
    Ok(each * gpu.attribute(Attribute::Multiprocessors))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Access;

    #[test]
    fn declared_parameters_must_match_the_kernels() {
        let buffer = Takes::Buffer(Access::Read);
        let ranges = [0..4, 8..16, 16..32];
        assert_eq!(buffers(&[Takes::Bytes(4), buffer, buffer], &ranges).unwrap(), ranges[1..]);
        let refusal = |takes: &[Takes]| buffers(takes, &ranges).unwrap_err().to_string();
        assert!(refusal(&[buffer]).contains("3 parameters, of [4, 8, 16] bytes"));
        assert!(refusal(&[buffer; 3]).contains("parameter 0 has 4 bytes"));
        assert!(refusal(&[Takes::Bytes(4); 3]).contains("parameter 1 has 8 bytes"));
    }

    #[test]
    fn only_the_toolkits_headers_are_assumed_constant() {
        let lines = ["#include <cuda_fp16.h>", " # include \"a.h\"", "#include </a.h>", "int a;"];
        assert_eq!(lines.map(is_own_include), [false, true, true, false]);
    }
}
