//! DLPack, by which array libraries lend each other their memory.

use std::ffi::{CStr, c_void};
use std::ptr::{self, NonNull};
use std::slice;
use std::sync::Arc;

use anyhow::{Context, Result};
use gpulap::Scalar;
use gpulap_bench::Value;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyCapsule};
use pyo3::{ffi, intern};

use super::layout::Layout;
use super::memory::{Memory, Place};
use crate::error;

const PLAIN: &CStr = c"dltensor";
const VERSIONED: &CStr = c"dltensor_versioned";
pub const VERSION: (u32, u32) = (1, 0);

/// The types of device.
const CPU: i32 = 1;
const CUDA: i32 = 2;
const CUDA_HOST: i32 = 3;
const CUDA_MANAGED: i32 = 13;

/// The kinds of number.
const INT: u8 = 0;
const UINT: u8 = 1;
const FLOAT: u8 = 2;
const BFLOAT: u8 = 4;
const COMPLEX: u8 = 5;

const SCALARS: [(Scalar, u8); 12] = [
    (Scalar::I8, INT),
    (Scalar::I16, INT),
    (Scalar::I32, INT),
    (Scalar::I64, INT),
    (Scalar::U8, UINT),
    (Scalar::U16, UINT),
    (Scalar::U32, UINT),
    (Scalar::U64, UINT),
    (Scalar::F16, FLOAT),
    (Scalar::F32, FLOAT),
    (Scalar::F64, FLOAT),
    (Scalar::Bf16, BFLOAT),
];

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct DataType {
    kind: u8,
    bits: u8,
    lanes: u16,
}

impl DataType {
    pub fn of(scalar: Scalar) -> Self {
        let kind = SCALARS.iter().find(|it| it.0 == scalar).map_or(UINT, |it| it.1);
        Self { kind, bits: 8 * scalar.bytes() as u8, lanes: 1 }
    }

    pub fn bytes(self) -> usize {
        usize::from(self.bits) * usize::from(self.lanes) / 8
    }

    /// The type of its numbers, and how many it has. Booleans and small floats count as bytes.
    pub fn scalar(self) -> Option<(Scalar, u64)> {
        let find = |part| SCALARS.iter().map(|it| it.0).find(|&it| Self::of(it) == part);
        match self.kind {
            COMPLEX => Some((find(Self { kind: FLOAT, bits: self.bits / 2, ..self })?, 2)),
            _ => Some((find(self).or((self.bytes() == 1).then_some(Scalar::U8))?, 1)),
        }
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device: [i32; 2],
    dimensions: i32,
    data_type: DataType,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

#[repr(C)]
struct Plain {
    tensor: Tensor,
    owner: *mut Owner,
    deleter: unsafe extern "C" fn(*mut Self),
}

#[repr(C)]
struct Versioned {
    version: [u32; 2],
    owner: *mut Owner,
    deleter: unsafe extern "C" fn(*mut Self),
    flags: u64,
    tensor: Tensor,
}

/// What a tensor of ours points into.
struct Owner {
    _memory: Arc<Memory>,
    layout: Layout,
}

/// DLPack's type and number of a device.
pub fn device(place: Place) -> (i32, i32) {
    match place {
        Place::Host => (CPU, 0),
        Place::Cuda(ordinal) => (CUDA, ordinal as i32),
    }
}

/// Lends the array whose first element is at `offset` in some memory.
pub fn export<'py>(
    py: Python<'py>,
    memory: Arc<Memory>,
    offset: u64,
    layout: Layout,
    is_versioned: bool,
) -> PyResult<Bound<'py, PyCapsule>> {
    unsafe extern "C" fn delete_plain(managed: *mut Plain) {
        // SAFETY: both were boxed below, and a deleter is called once.
        drop(unsafe { Box::from_raw(Box::from_raw(managed).owner) });
    }
    unsafe extern "C" fn delete_versioned(managed: *mut Versioned) {
        // SAFETY: as above.
        drop(unsafe { Box::from_raw(Box::from_raw(managed).owner) });
    }
    /// A consumer that takes the tensor over renames the capsule.
    unsafe extern "C" fn delete_unless_taken(capsule: *mut ffi::PyObject) {
        // SAFETY: Python passes the capsule, whose name says what it holds.
        unsafe {
            let held = |name: &CStr| {
                (ffi::PyCapsule_IsValid(capsule, name.as_ptr()) != 0)
                    .then(|| ffi::PyCapsule_GetPointer(capsule, name.as_ptr()))
            };
            held(PLAIN).into_iter().for_each(|it| delete_plain(it.cast()));
            held(VERSIONED).into_iter().for_each(|it| delete_versioned(it.cast()));
        }
    }

    let (data, device) = (
        ptr::with_exposed_provenance_mut((memory.address + offset) as usize),
        device(memory.place).into(),
    );
    let owner = Box::new(Owner { _memory: memory, layout });
    let Layout { data_type, shape, strides } = &owner.layout;
    let tensor = Tensor {
        data,
        device,
        dimensions: shape.len() as i32,
        data_type: *data_type,
        shape: shape.as_ptr(),
        strides: strides.as_ptr(),
        byte_offset: 0,
    };
    let owner = Box::into_raw(owner);
    let (managed, name): (NonNull<c_void>, _) = if is_versioned {
        let managed = Versioned {
            version: VERSION.into(),
            owner,
            deleter: delete_versioned,
            flags: 0,
            tensor,
        };
        (NonNull::from(Box::leak(Box::new(managed))).cast(), VERSIONED)
    } else {
        (
            NonNull::from(Box::leak(Box::new(Plain { tensor, owner, deleter: delete_plain })))
                .cast(),
            PLAIN,
        )
    };
    // SAFETY: the pointer is what the name says, and lives until it is deleted.
    unsafe {
        PyCapsule::new_with_pointer_and_destructor(py, managed, name, Some(delete_unless_taken))
    }
}

/// Another library's array, which lives at least as long as this.
pub struct Borrowed {
    _capsule: Py<PyCapsule>,
    pub place: Place,
    pub layout: Layout,
    address: u64,
}

impl Borrowed {
    pub fn of(array: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (py, method) = (array.py(), intern!(array.py(), "__dlpack__"));
        let capsule = match array.call_method(
            method,
            (),
            Some(&[("max_version", VERSION)].into_py_dict(py)?),
        ) {
            // The library knows no versions.
            Err(cause) if cause.is_instance_of::<PyTypeError>(py) => array.call_method0(method),
            capsule => capsule,
        };
        let capsule = capsule?.cast_into::<PyCapsule>()?;
        // SAFETY: the name says what the capsule holds, and its tensor has that many dimensions.
        let (tensor, shape, strides) = unsafe {
            let tensor = if capsule.is_valid_checked(Some(VERSIONED)) {
                (&raw const (*capsule
                    .pointer_checked(Some(VERSIONED))?
                    .cast::<Versioned>()
                    .as_ptr())
                .tensor)
                    .read()
            } else {
                capsule.pointer_checked(Some(PLAIN))?.cast::<Tensor>().read()
            };
            let axes = |first: *const i64| {
                (!first.is_null())
                    .then(|| slice::from_raw_parts(first, tensor.dimensions as usize).to_vec())
            };
            (tensor, axes(tensor.shape).unwrap_or_default(), axes(tensor.strides))
        };
        let place = match tensor.device {
            [CPU | CUDA_HOST, _] => Place::Host,
            [CUDA | CUDA_MANAGED, ordinal] => Place::Cuda(ordinal as u32),
            [kind, _] => {
                return Err(error(format!(
                    "an array is on a device of DLPack's type {kind}, and only CUDA's and the host's can be read"
                )));
            }
        };
        let dense = Layout::dense(tensor.data_type, shape);
        let layout = Layout { strides: strides.unwrap_or(dense.strides), ..dense };
        let address = tensor.data.expose_provenance() as u64 + tensor.byte_offset;
        Ok(Self { _capsule: capsule.unbind(), place, layout, address })
    }

    /// Copies its elements. All work that writes them has ended.
    pub fn read(&self) -> Result<Value> {
        self.read_as(&self.layout)
    }

    /// The same, with each element that is broadcast only once.
    pub fn read_unbroadcast(&self) -> Result<Value> {
        self.read_as(&self.layout.unbroadcast())
    }

    fn read_as(&self, layout: &Layout) -> Result<Value> {
        let span = layout.span();
        // SAFETY: the capsule keeps the array alive, and its library vouches for the layout.
        let bytes = unsafe {
            self.place.read(
                self.address.wrapping_add_signed(span.start),
                (span.end - span.start) as usize,
            )
        }?;
        value(layout, &bytes)
    }
}

/// The elements in the bytes of a layout's span.
pub fn value(layout: &Layout, span: &[u8]) -> Result<Value> {
    let (scalar, shape) = layout.numbers().with_context(|| {
        format!("an array has elements of an unknown type, {:?}", layout.data_type)
    })?;
    Ok(Value::new(scalar, &shape, layout.gather(span))?)
}
