//! The data that CUPTI passes to a subscriber's callback.

use std::ffi::{CStr, c_char};
use std::slice;

use crate::Pointer;
use crate::driver::{Handle, LaunchConfig};

/// The domain of the driver's calls.
pub const DRIVER: u32 = 1;
/// The domain of the runtime's calls.
pub const RUNTIME: u32 = 2;
/// The domain of events about contexts and modules.
pub const RESOURCE: u32 = 3;

/// A context is about to be destroyed.
pub const CONTEXT_DESTROY_STARTING: u32 = 2;

/// A module has been loaded, perhaps only now that one of its kernels is launched.
pub const MODULE_LOADED: u32 = 6;
/// A module is about to be unloaded.
pub const MODULE_UNLOAD_STARTING: u32 = 7;

/// `cuModuleLoad` and its variants, whose first argument receives the module.
pub const MODULE_LOADS: [u32; 4] = [18, 19, 20, 21];
/// `cuGraphLaunch`.
pub const GRAPH_LAUNCHES: [u32; 2] = [514, 515];

// The second of each pair takes stream 0 to be the calling thread's own.
const PLAIN: [u32; 2] = [307, 442];
const COOPERATIVE: [u32; 2] = [477, 478];
const EXTENDED: [u32; 2] = [652, 653];

/// The calls that launch one kernel.
pub const LAUNCHES: [[u32; 2]; 3] = [PLAIN, COOPERATIVE, EXTENDED];

/// `CU_STREAM_PER_THREAD`.
const THREADS_STREAM: Handle = Handle(2);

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
    _own: *mut u64,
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
                let attributes = std::ptr::null();
                let attribute_count = 0;
                let config =
                    LaunchConfig { grid, block, shared_bytes, stream, attributes, attribute_count };
                let extra = if pair == PLAIN { *given.add(1).cast() } else { std::ptr::null() };
                Launch { function, config, is_cooperative: pair == COOPERATIVE, arguments, extra }
            }
        };
        if id == pair[1] && launch.config.stream == Handle(0) {
            launch.config.stream = THREADS_STREAM;
        }
        Some(launch)
    }
}
