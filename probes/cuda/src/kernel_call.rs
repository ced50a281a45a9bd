//! Our own copy of a kernel's launch, with its parameters and attributes.

use std::ops::Range;
use std::slice;

use gpulap_capture::{CudaLaunch, Parameter};
use gpulap_cuda::ask;
use gpulap_cuda::cupti::callback::Launch;
use gpulap_cuda::driver::{Handle, KernelNode, LaunchAttribute, LaunchConfig, driver};
use gpulap_cuda::inspect::{Inspector, inspector};

// The keys in a launch's `extra`.
const PACKED: usize = 1;
const PACKED_SIZE: usize = 2;

#[derive(Clone)]
pub struct KernelCall {
    pub module: Handle,
    pub groups: [u32; 3],
    pub launch: CudaLaunch,
    /// The parameters, as the driver lays them out.
    pub constants: Vec<u8>,
}

impl KernelCall {
    /// # Safety
    ///
    /// The launch's function and pointers are valid.
    pub unsafe fn read(launch: &Launch) -> Result<Self, String> {
        let (function, module) =
            load(inspector()?, launch.function).map_err(|it| it.to_string())?;
        // SAFETY: the caller promises the launch, and the layout is its function's.
        unsafe {
            let layout = driver()?.parameters(function);
            let layout = layout.map_err(|it| format!("{it}; that needs a driver for CUDA 12.4"))?;
            let constants = block(launch, &layout);
            let parameters = layout.into_iter().map(Parameter::at).collect();
            let groups = launch.config.grid;
            let launch = CudaLaunch { parameters, ..attributes(launch) };
            Ok(Self { module, groups, launch, constants })
        }
    }
}

/// The launch that a graph's node stands for. It points into `node` and `attributes`.
pub fn launch_of(node: &KernelNode, attributes: &[LaunchAttribute]) -> Launch {
    let &KernelNode { function, kernel, grid, block, shared_bytes, parameters, extra, .. } = node;
    Launch {
        function: if function == Handle(0) { kernel } else { function },
        config: LaunchConfig {
            grid,
            block,
            shared_bytes,
            stream: Handle(0),
            attributes: attributes.as_ptr(),
            attribute_count: attributes.len() as u32,
        },
        is_cooperative: false,
        arguments: parameters.cast(),
        extra: extra.cast(),
    }
}

/// The function and module of what is launched. A library's kernel is loaded if need be, so that its
/// variables can be read beforehand.
pub fn load(inspector: &Inspector, launched: Handle) -> gpulap_cuda::Result<(Handle, Handle)> {
    // SAFETY: each refuses a handle of the other kind.
    unsafe {
        let module =
            |function| Ok((function, ask(|out| inspector.cuFuncGetModule(out, function))?));
        module(launched)
            .or_else(|_| module(ask(|out| inspector.cuKernelGetFunction(out, launched))?))
    }
}

/// Copies a launch's parameters into one block.
///
/// # Safety
///
/// The launch's pointers are valid, and `layout` is its function's.
unsafe fn block(launch: &Launch, layout: &[Range<u32>]) -> Vec<u8> {
    let mut block = vec![0; layout.iter().map(|range| range.end as usize).max().unwrap_or(0)];
    // SAFETY: the caller promises an argument for each range, or a list of pairs that ends in 0.
    unsafe {
        if !launch.arguments.is_null() {
            for (index, range) in layout.iter().enumerate() {
                let argument = launch.arguments.add(index).read().cast::<u8>();
                block[range.start as usize..range.end as usize]
                    .copy_from_slice(slice::from_raw_parts(argument, range.len()));
            }
        } else if !launch.extra.is_null() {
            let pairs = (0..).map(|index| launch.extra.add(2 * index));
            let pairs = pairs.take_while(|pair| !pair.read().is_null());
            let value = |key| pairs.clone().find(|it| it.read().addr() == key).map(|it| *it.add(1));
            if let Some((packed, size)) = value(PACKED).zip(value(PACKED_SIZE)) {
                let bytes = size.cast::<usize>().read().min(block.len());
                block[..bytes].copy_from_slice(slice::from_raw_parts(packed.cast(), bytes));
            }
        }
    }
    block
}

/// The attributes that affect the result. Priorities, events and cache preferences do not.
///
/// # Safety
///
/// The launch's pointers are valid.
unsafe fn attributes(Launch { config, is_cooperative, .. }: &Launch) -> CudaLaunch {
    // SAFETY: the caller promises that many. A value is read only as far as its id says.
    let word = |id, position: usize| unsafe {
        let mut all = (0..config.attribute_count as usize).map(|it| config.attributes.add(it));
        all.find(|&it| (*it).id == id).map_or(0, |it| (*it).value[position])
    };
    let cluster = [0, 1, 2].map(|axis| word(LaunchAttribute::CLUSTER, axis));
    CudaLaunch {
        block: config.block,
        shared_bytes: config.shared_bytes,
        cluster: Some(cluster).filter(|it| !it.contains(&0)),
        cooperative: *is_cooperative || word(LaunchAttribute::COOPERATIVE, 0) != 0,
        parameters: Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use std::ptr;

    use gpulap_cuda::Pointer;

    use super::*;

    fn launch(given: &[LaunchAttribute]) -> Launch {
        let config = LaunchConfig {
            grid: [1; 3],
            block: [32, 2, 1],
            shared_bytes: 64,
            stream: Handle(0),
            attributes: given.as_ptr(),
            attribute_count: given.len() as u32,
        };
        let (arguments, extra) = (ptr::null(), ptr::null());
        Launch { function: Handle(1), config, is_cooperative: false, arguments, extra }
    }

    fn pointer<T>(value: &T) -> Pointer {
        ptr::from_ref(value).cast_mut().cast()
    }

    #[test]
    fn separate_and_packed_arguments_make_the_same_block() {
        let (whole, key) = ([1_u8, 0, 2, 3], ptr::without_provenance_mut);
        let separate = [pointer(&1_u8), pointer(&[2_u8, 3])];
        let packed = [key(PACKED_SIZE), pointer(&4_usize), key(PACKED), pointer(&whole), key(0)];
        let launches = [
            Launch { arguments: separate.as_ptr(), ..launch(&[]) },
            Launch { extra: packed.as_ptr(), ..launch(&[]) },
        ];
        // SAFETY: they point to the above.
        assert_eq!(launches.map(|it| unsafe { block(&it, &[0..1, 2..4]) }), [whole; 2]);
    }

    #[test]
    fn clusters_and_cooperation_are_read_from_attributes() {
        let given = [8, LaunchAttribute::CLUSTER, LaunchAttribute::COOPERATIVE]
            .map(|id| LaunchAttribute::new(id, &[id; 3]));
        // SAFETY: they point to the above.
        let [with, without] = [&given[..], &[]].map(|it| unsafe { attributes(&launch(it)) });
        assert_eq!((with.cluster, with.cooperative), (Some([4; 3]), true));
        assert_eq!((without.cluster, without.cooperative), (None, false));
    }
}
