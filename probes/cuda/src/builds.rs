//! Distinguishes the builds of a kernel that share one symbol, as Triton's do.
//!
//! CUPTI shows a module's code only to its one subscriber, and that role must be left to the
//! program. But each loaded module has its own copy of the symbol, at its own address. So a build
//! is identified by its symbol, its register count, and how many builds with the same symbol and
//! count were launched before it.

use std::ffi::CStr;

use foldhash::HashMap;
use gpulap_cuda::ask;
use gpulap_cuda::cupti::callback::{CallData, Launch};
use gpulap_cuda::driver::Handle;
use gpulap_cuda::inspect::inspector;
use gpulap_probe_common::kernels::Compiled;
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::Probe;
use crate::kernel_call::load;

/// Past this many, numbering starts again.
const MAX_BUILDS: usize = 1 << 18;

/// CUPTI may report more registers than the driver does: never fewer than 16, and 32 for a smaller
/// kernel that has an assertion. Both agree on this number.
pub fn allocated(registers: u32) -> u32 {
    registers.max(32).next_multiple_of(8)
}

/// `CU_FUNC_ATTRIBUTE_NUM_REGS`.
const REGISTERS: u32 = 4;

pub struct Loaded<'a> {
    /// Its device or context. Each has its own copies of the same code.
    pub owner: usize,
    pub symbol: &'a [u8],
    /// The address of CUPTI's copy of the symbol.
    pub symbol_address: usize,
}

#[derive(Default)]
pub struct Builds {
    /// By owner, the symbol's address and its hash. A module may take the place of an unloaded one.
    code_ids: HashMap<(usize, usize, u64), u64>,
    /// By owner and the hash of symbol and registers: how many builds have been seen.
    counts: HashMap<(usize, u64), u64>,
}

impl Builds {
    /// The id of a kernel's code, which is the same in every run that launches builds in this order.
    pub fn code_id(&mut self, kernel: &Loaded<'_>, registers: u32) -> u64 {
        if self.code_ids.len() >= MAX_BUILDS {
            *self = Self::default();
        }
        let hash = xxh3_64_with_seed(kernel.symbol, allocated(registers).into());
        *self.code_ids.entry((kernel.owner, kernel.symbol_address, hash)).or_insert_with(|| {
            let count = self.counts.entry((kernel.owner, hash)).or_default();
            *count += 1;
            xxh3_64_with_seed(&count.to_le_bytes(), hash)
        })
    }
}

/// The kernel of a launch that has been entered, with the id that its activity record will get.
pub fn launched<'a>(probe: &Probe, call: &'a CallData, launch: &Launch) -> Compiled<'a> {
    identify(probe, call.context, call.symbol(), launch.function, launch.config.block)
}

/// The same for a graph's node. The driver's copy of a symbol is the one that callbacks get.
///
/// # Safety
///
/// The function stays loaded while the result is in use.
pub unsafe fn of_node<'a>(
    probe: &Probe,
    context: Handle,
    function: Handle,
    block: [u32; 3],
) -> Option<Compiled<'a>> {
    // SAFETY: the caller promises the function, whose name is a C string.
    let symbol = unsafe {
        let name = |function| ask(|out| probe.driver.cuFuncGetName(out, function)).ok();
        CStr::from_ptr(name(function).or_else(|| name(load(inspector().ok()?, function).ok()?.0))?)
    };
    Some(identify(probe, context, symbol.to_bytes(), function, block))
}

fn identify<'a>(
    probe: &Probe,
    context: Handle,
    symbol: &'a [u8],
    function: Handle,
    block: [u32; 3],
) -> Compiled<'a> {
    let loaded = Loaded { owner: context.0, symbol, symbol_address: symbol.as_ptr().addr() };
    let registers = registers(probe, function).unwrap_or(0);
    Compiled {
        symbol,
        is_named: true,
        workgroup_size: block,
        code_id: probe.launched_builds.lock().code_id(&loaded, registers),
        statistics: Vec::new(),
    }
}

/// The builds that callbacks have seen. Their symbols have other addresses than in activity
/// records.
pub type LaunchedBuilds = Mutex<Builds>;

/// The launched handle is either a function, or a library's kernel that has a function in each
/// context.
pub fn registers(probe: &Probe, launched: Handle) -> Option<u32> {
    // SAFETY: the handle is about to be launched, and each call refuses one of the other kind.
    unsafe {
        let of = |function| ask(|out| probe.driver.cuFuncGetAttribute(out, REGISTERS, function));
        of(launched).ok().or_else(|| {
            let inspector = inspector().ok()?;
            of(ask(|out| inspector.cuKernelGetFunction(out, launched)).ok()?).ok()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn code_ids(loads: &[(usize, usize, u32)]) -> Vec<u64> {
        let mut builds = Builds::default();
        let code_id = |&(owner, symbol_address, registers): &_| {
            builds.code_id(&Loaded { owner, symbol: b"churn", symbol_address }, registers)
        };
        loads.iter().map(code_id).collect()
    }

    #[test]
    fn each_loaded_copy_is_a_build_but_not_on_another_device() {
        let ids = code_ids(&[(0, 100, 32), (0, 200, 32), (0, 100, 32), (1, 300, 32)]);
        assert_ne!(ids[0], ids[1]);
        assert_eq!([ids[2], ids[3]], [ids[0]; 2]);
    }

    #[test]
    fn the_drivers_count_of_registers_gives_the_id_that_cuptis_does() {
        for (driver, cupti) in [(30, 32), (22, 32), (8, 16)] {
            assert_eq!(code_ids(&[(0, 100, driver)]), code_ids(&[(0, 100, cupti)]));
        }
    }

    #[test]
    fn an_id_depends_neither_on_addresses_nor_on_builds_with_other_registers() {
        assert_eq!(code_ids(&[(0, 100, 40), (0, 200, 32)])[1], code_ids(&[(0, 900, 32)])[0]);
        assert_ne!(code_ids(&[(0, 100, 40)]), code_ids(&[(0, 100, 32)]));
    }
}
