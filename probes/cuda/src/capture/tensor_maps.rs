//! The type of each tensor map's elements. A map hides that, so it is noted when one is made.

use std::collections::BTreeMap;

use gpulap_capture::{Parameter, TENSOR_MAP_BYTES, TensorMap, address_at};
use gpulap_cuda::cupti::callback::CallData;
use parking_lot::Mutex;

/// By `CUtensorMapDataType`. Programs move floats of 8 bits as `u8`.
const TYPES: [&str; 13] =
    ["u8", "u16", "u32", "i32", "u64", "i64", "f16", "f32", "f64", "bf16", "f32", "f32", "f32"];

const MAP_ALIGNMENT: usize = 64;

/// Past this many, all are forgotten.
const MAX_TENSORS: usize = 1 << 18;

/// By the tensor's address.
static ELEMENTS: Mutex<BTreeMap<u64, &str>> = Mutex::new(BTreeMap::new());

/// The first arguments of every function that encodes a map.
#[repr(C)]
struct Arguments {
    _map: usize,
    element: u32,
    _rank: u32,
    address: u64,
}

/// # Safety
///
/// The call encodes a tensor map.
pub unsafe fn note(call: &CallData) {
    // SAFETY: the caller promises the arguments.
    let &Arguments { element, address, .. } = unsafe { &*call.arguments.cast() };
    let mut elements = ELEMENTS.lock();
    if elements.len() == MAX_TENSORS {
        elements.clear();
    }
    elements.insert(address, TYPES.get(element as usize).unwrap_or(&"u8"));
}

/// Lists the maps that a parameter is or holds.
pub fn find(parameter: &Parameter, constants: &[u8]) -> Vec<TensorMap> {
    let elements = ELEMENTS.lock();
    let offsets =
        (0..(parameter.bytes + 1).saturating_sub(TENSOR_MAP_BYTES)).step_by(MAP_ALIGNMENT);
    let map_at = |offset: u32| {
        let address = address_at(constants, (parameter.offset + offset).into())?;
        Some(TensorMap { offset, element: (*elements.get(&address)?).into() })
    };
    offsets.filter_map(map_at).collect()
}
