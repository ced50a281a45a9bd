//! The cubins of the modules that are loaded. The driver cannot be asked for one later.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use gpulap_cuda::driver::Handle;
use parking_lot::Mutex;

#[derive(Clone)]
pub struct Module {
    pub cubin: Arc<[u8]>,
    /// What `describe_triton.py` has said of it, if Triton loaded it.
    pub triton: Option<Arc<str>>,
    /// Unknown for a library's module, which the driver loads lazily.
    handle: Option<Handle>,
}

/// By CUPTI's numbers, which rise.
static MODULES: Mutex<BTreeMap<u32, Module>> = Mutex::new(BTreeMap::new());

thread_local! {
    static JUST_LOADED: Cell<Option<u32>> = const { Cell::new(None) };
}

pub fn add(number: u32, cubin: &[u8]) {
    MODULES.lock().insert(number, Module { cubin: cubin.into(), triton: None, handle: None });
    JUST_LOADED.set(Some(number));
}

pub fn remove(number: u32) {
    MODULES.lock().remove(&number);
}

/// Assigns the handle to the module that this thread has loaded since the last call, if any.
pub fn identify(handle: Option<Handle>, describe: impl FnOnce() -> Option<String>) {
    let Some(number) = JUST_LOADED.take() else { return };
    // Describing it takes Python's lock, so ours must not be held.
    let triton = describe().map(Arc::from);
    if let Some(module) = MODULES.lock().get_mut(&number) {
        module.handle = handle;
        module.triton = triton;
    }
}

/// Finds a module. Several modules may have the same symbol, as the variants of a Triton
/// kernel do, so the newest one that `has_kernel` is only a last resort.
pub fn find(handle: Handle, has_kernel: impl Fn(&[u8]) -> bool) -> Option<Module> {
    let modules = MODULES.lock();
    let newest = |handle| {
        modules.values().rfind(|module| module.handle == handle && has_kernel(&module.cubin))
    };
    newest(Some(handle)).or_else(|| newest(None)).cloned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_is_found_by_its_handle_or_else_by_its_kernel() {
        for (number, cubin, handle) in [(1, b"a1", 7), (2, b"a2", 8), (3, b"a3", 0), (4, b"b4", 0)]
        {
            add(number, cubin);
            identify((handle != 0).then_some(Handle(handle)), || None);
        }
        let found = |handle| find(Handle(handle), |cubin| cubin[0] == b'a').map(|it| it.cubin[1]);
        assert_eq!([7, 8, 9].map(found), [b'1', b'2', b'3'].map(Some));
        remove(3);
        assert_eq!(found(9), None);
    }
}
