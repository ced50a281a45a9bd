//! The data that CUPTI passes to a subscriber's callback.

use std::ffi::{CStr, c_char};
use std::{ptr, slice};

use super::Cupti;
use crate::driver::{Handle, LaunchConfig};
use crate::{Pointer, text};

/// The domain of the driver's calls.
pub const DRIVER: u32 = 1;
/// The domain of events about contexts, modules and graphs.
pub const RESOURCE: u32 = 3;

/// A context is about to be destroyed.
pub const CONTEXT_DESTROY_STARTING: u32 = 2;

/// A module has been loaded, perhaps only now that one of its kernels is launched.
pub const MODULE_LOADED: u32 = 6;
/// A module is about to be unloaded.
pub const MODULE_UNLOAD_STARTING: u32 = 7;

/// A graph has a new node. One that is a copy is also announced as cloned.
pub const NODE_CREATED: u32 = 13;
/// A node has been copied, as each is when its graph is instantiated.
pub const NODE_CLONED: u32 = 20;

/// `cuModuleLoad` and its variants, whose first argument receives the module.
pub const MODULE_LOADS: [u32; 4] = [18, 19, 20, 21];
/// `cuGraphLaunch`.
pub const GRAPH_LAUNCHES: [u32; 2] = [514, 515];
/// `cuTensorMapEncodeTiled` and its variants, which all take the map, a type, a rank and an address.
pub const TENSOR_MAP_ENCODINGS: [u32; 3] = [697, 698, 781];

// The second of each pair takes stream 0 to be the calling thread's own.
const PLAIN: [u32; 2] = [307, 442];
const COOPERATIVE: [u32; 2] = [477, 478];
const EXTENDED: [u32; 2] = [652, 653];

/// The calls that launch one kernel.
pub const LAUNCHES: [[u32; 2]; 3] = [PLAIN, COOPERATIVE, EXTENDED];

/// `CU_STREAM_PER_THREAD`.
pub const THREADS_STREAM: Handle = Handle(2);

/// `CUpti_CallbackData`.
#[repr(C)]
pub struct CallData {
    site: u32,
    _function_name: *const c_char,
    /// The call's arguments, as a structure.
    pub arguments: Pointer,
    result: *const u32,
    symbol: *const c_char,
    /// The current context.
    pub context: Handle,
    _context_id: u32,
    own: *mut u64,
    /// The correlation id, which the call's activity records have too.
    pub correlation: u32,
}

/// `CUpti_ResourceData`, as it comes with a module.
#[repr(C)]
pub struct ModuleEvent {
    _context: Handle,
    _stream: Handle,
    module: *const ModuleData,
}

#[repr(C)]
struct ModuleData {
    id: u32,
    bytes: usize,
    cubin: *const u8,
}

impl ModuleEvent {
    /// CUPTI's number for the module, and its cubin.
    pub fn module(&self) -> Option<(u32, &[u8])> {
        // SAFETY: only CUPTI makes one, and what it points to lasts as long as it does.
        unsafe {
            let &ModuleData { id, bytes, cubin } = self.module.as_ref()?;
            Some((id, if cubin.is_null() { &[] } else { slice::from_raw_parts(cubin, bytes) }))
        }
    }
}

/// `CUpti_ResourceData`, as it comes with a graph's node.
#[repr(C)]
pub struct NodeEvent {
    _context: Handle,
    _stream: Handle,
    data: *const GraphData,
}

#[repr(C)]
struct GraphData {
    _graphs: [Handle; 2],
    node: Handle,
    original_node: Handle,
}

impl NodeEvent {
    /// The node and, if the event is [`NODE_CLONED`], the one that it is a copy of.
    pub fn nodes(&self) -> Option<[Handle; 2]> {
        // SAFETY: only CUPTI makes one, and what it points to lasts as long as it does.
        unsafe { self.data.as_ref() }.map(|data| [data.node, data.original_node])
    }
}

impl Cupti {
    /// The callback id and the name of each of the driver's functions, in the order of their ids.
    pub fn driver_functions(&self) -> impl Iterator<Item = (u32, String)> {
        /// The driver has less than half as many functions so far.
        const MAX_ID: u32 = 2000;
        (1..MAX_ID).filter_map(|id| {
            let mut name = ptr::null();
            // SAFETY: an id that CUPTI does not know is an error, and a name is a constant string.
            unsafe {
                self.cuptiGetCallbackName(DRIVER, id, &mut name).ok().map(|()| (id, text(name)))
            }
        })
    }

    /// Whether this version of CUPTI knows the driver's function with this callback id.
    pub fn has_driver_function(&self, id: u32) -> bool {
        // SAFETY: an id that CUPTI does not know is an error.
        unsafe { self.cuptiGetCallbackName(DRIVER, id, &mut ptr::null()) }.is_ok()
    }

    /// The addresses of `cuptiSubscribe` and `cuptiSubscribe_v2`, as far as this version has them.
    pub fn subscribe_functions(&self) -> [Option<usize>; 2] {
        [self.cuptiSubscribe.map(|it| it as usize), self.cuptiSubscribe_v2.map(|it| it as usize)]
    }
}

/// One launch, whichever function made it.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    /// A `CUfunction` or a `CUkernel`.
    pub function: Handle,
    /// Its sizes, stream and attributes.
    pub config: LaunchConfig,
    /// It was made by `cuLaunchCooperativeKernel`.
    pub is_cooperative: bool,
    /// A pointer to each argument, or null.
    pub arguments: *const Pointer,
    /// If `arguments` is null, a list that holds them packed.
    pub extra: *const Pointer,
}

#[repr(C)]
struct PlainArguments {
    function: Handle,
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    stream: Handle,
    arguments: *const Pointer,
}

#[repr(C)]
struct ExtendedArguments {
    config: *const LaunchConfig,
    function: Handle,
    arguments: *const Pointer,
    extra: *const Pointer,
}

impl CallData {
    /// Whether the call is being entered, as opposed to returning.
    pub fn is_entering(&self) -> bool {
        self.site == 0
    }

    /// Keeps a number from the call's entry until its return.
    pub fn keep(&self, number: u64) {
        // SAFETY: only CUPTI makes one, and it points to a place that is this call's own.
        unsafe { self.own.as_mut() }.into_iter().for_each(|place| *place = number);
    }

    /// What was [kept](Self::keep) at the call's entry. It is undefined if that was not seen.
    pub fn kept(&self) -> u64 {
        // SAFETY: as in `keep`.
        unsafe { self.own.as_ref() }.copied().unwrap_or(0)
    }

    /// Whether a call that is about to return has succeeded.
    pub fn has_succeeded(&self) -> bool {
        // SAFETY: only CUPTI makes one, and by then it points to the call's result.
        !self.is_entering() && unsafe { self.result.as_ref() } == Some(&0)
    }

    /// The symbol of the kernel that a launch runs.
    pub fn symbol(&self) -> &[u8] {
        // SAFETY: only CUPTI makes one, and it is null or a C string.
        if self.symbol.is_null() { b"" } else { unsafe { CStr::from_ptr(self.symbol) }.to_bytes() }
    }

    /// The launch, if the call is one.
    ///
    /// # Safety
    ///
    /// `id` is the callback id that came with this data, in the driver's domain.
    pub unsafe fn launch(&self, id: u32) -> Option<Launch> {
        let pair = LAUNCHES.into_iter().find(|pair| pair.contains(&id))?;
        // SAFETY: the id tells what the arguments are.
        let mut launch = unsafe {
            if pair == EXTENDED {
                let ExtendedArguments { config, function, arguments, extra } =
                    *self.arguments.cast();
                Launch {
                    function,
                    config: *config.as_ref()?,
                    is_cooperative: false,
                    arguments,
                    extra,
                }
            } else {
                let given = self.arguments.cast::<PlainArguments>();
                let PlainArguments { function, grid, block, shared_bytes, stream, arguments } =
                    *given;
                let attributes = ptr::null();
                let attribute_count = 0;
                let config =
                    LaunchConfig { grid, block, shared_bytes, stream, attributes, attribute_count };
                let extra = if pair == PLAIN { *given.add(1).cast() } else { ptr::null() };
                Launch { function, config, is_cooperative: pair == COOPERATIVE, arguments, extra }
            }
        };
        if id == pair[1] && launch.config.stream == Handle(0) {
            launch.config.stream = THREADS_STREAM;
        }
        Some(launch)
    }

    /// Whether the call can be given attributes, if it is a launch.
    pub fn takes_attributes(id: u32) -> bool {
        EXTENDED.contains(&id)
    }

    /// Makes the call launch something else, on the same stream. NVIDIA does not document that the
    /// driver reads a call's arguments after the callback, but it does.
    ///
    /// # Safety
    ///
    /// As for [`Self::launch`], which has found a launch. The call is being entered, and `other`
    /// and all that it points to stay valid until it returns.
    pub unsafe fn redirect(&self, id: u32, other: &Launch) {
        let &Launch { function, arguments, ref config, .. } = other;
        // SAFETY: the id tells what the arguments are.
        unsafe {
            if EXTENDED.contains(&id) {
                let extra = ptr::null();
                *self.arguments.cast() = ExtendedArguments { config, function, arguments, extra };
                return;
            }
            let given = self.arguments.cast::<PlainArguments>();
            let LaunchConfig { grid, block, shared_bytes, .. } = *config;
            *given = PlainArguments { function, grid, block, shared_bytes, arguments, ..*given };
            if PLAIN.contains(&id) {
                *given.add(1).cast::<*const Pointer>() = ptr::null();
            }
        }
    }
}
