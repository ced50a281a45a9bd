//! Which kernel is at which address, from the symbols of frozen executables.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use foldhash::HashMap;
use parking_lot::RwLock;

use crate::runtime::{Handle, Pointer, Runtime, SUCCESS, Status, ask, push_handle};

const TYPE: u32 = 0;
const NAME_LENGTH: u32 = 1;
const NAME: u32 = 2;
const KERNEL_OBJECT: u32 = 22;
const TYPE_KERNEL: u32 = 1;

/// A program that loads code by itself could dispatch from ever new addresses.
const MAX_PLACEHOLDERS: usize = 4096;

/// A kernel that the program has loaded.
#[derive(Debug)]
pub struct Kernel {
    name: String,
    serial: u64,
    /// `None` for a placeholder.
    executable: Option<Handle>,
}

impl Kernel {
    fn new(name: String, executable: Option<Handle>) -> Arc<Self> {
        static LOADED: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self { name, serial: LOADED.fetch_add(1, Relaxed), executable })
    }

    /// Its mangled symbol, without the `.kd`. If it has no symbol, `kernel@` and its address.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether its name is a symbol's.
    pub fn has_symbol(&self) -> bool {
        self.executable.is_some()
    }

    /// A number that is unique in this process, unlike its address, which may be reused.
    pub fn serial(&self) -> u64 {
        self.serial
    }
}

#[derive(Default)]
pub(crate) struct Kernels {
    named: RwLock<HashMap<u64, Arc<Kernel>>>,
    placeholders: RwLock<HashMap<u64, Arc<Kernel>>>,
    has_learned: AtomicBool,
}

impl Kernels {
    pub(crate) fn at(&self, object: u64) -> Arc<Kernel> {
        if let Some(kernel) = self.named.read().get(&object) {
            return Arc::clone(kernel);
        }
        let mut placeholders = self.placeholders.write();
        if placeholders.len() >= MAX_PLACEHOLDERS {
            placeholders.clear();
        }
        let new = || Kernel::new(format!("kernel@{object:#x}"), None);
        Arc::clone(placeholders.entry(object).or_insert_with(new))
    }

    /// # Safety
    ///
    /// The executable is live and frozen.
    pub(crate) unsafe fn learn(&self, runtime: &Runtime, executable: Handle) {
        unsafe extern "C" fn visit(_: Handle, symbol: Handle, all: Pointer) -> Status {
            // SAFETY: `all` is the list below.
            unsafe { push_handle(symbol, all) }
        }
        // SAFETY: the visitor is given the type that it expects.
        let iterate = |all| unsafe { (runtime.iterate_symbols)(executable, visit, all) };
        let symbols = ask(Vec::<Handle>::new(), iterate).unwrap_or_default();
        // SAFETY: the symbols live as long as the executable.
        let kernels = symbols.into_iter().filter_map(|symbol| unsafe { describe(runtime, symbol) });
        let kernels = kernels.map(|(object, name)| (object, Kernel::new(name, Some(executable))));
        let kernels = Vec::from_iter(kernels);
        self.has_learned.fetch_or(!kernels.is_empty(), Relaxed);
        self.named.write().extend(kernels);
    }

    pub(crate) fn has_learned_any(&self) -> bool {
        self.has_learned.load(Relaxed)
    }

    pub(crate) fn forget(&self, executable: Handle) {
        self.named.write().retain(|_, kernel| kernel.executable != Some(executable));
    }
}

/// A symbol's address and name, if it is a kernel's.
///
/// # Safety
///
/// The symbol is live.
unsafe fn describe(runtime: &Runtime, symbol: Handle) -> Option<(u64, String)> {
    // SAFETY: each caller gives room for its attribute.
    let query = |attribute| move |out| unsafe { (runtime.symbol_get_info)(symbol, attribute, out) };
    ask(0_u32, query(TYPE)).filter(|&kind| kind == TYPE_KERNEL)?;
    let length = ask(0_u32, query(NAME_LENGTH))? as usize;
    // The name is not terminated, but a byte to spare costs nothing.
    let mut name = vec![0_u8; length + 1];
    (query(NAME)(name.as_mut_ptr().cast()) == SUCCESS).then_some(())?;
    let name = String::from_utf8_lossy(&name);
    let name = name.trim_end_matches('\0');
    Some((ask(0_u64, query(KERNEL_OBJECT))?, name.strip_suffix(".kd").unwrap_or(name).into()))
}
