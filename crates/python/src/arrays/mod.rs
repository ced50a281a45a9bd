//! Arrays that gpulap lends to Python's libraries, and borrows from them.

pub mod dlpack;
pub mod layout;
pub mod memory;

use std::path::PathBuf;
use std::sync::Arc;

use gpulap_bench::Value;
use gpulap_cuda::contexts;
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyCapsule};

use self::dlpack::{Borrowed, DataType};
use self::layout::Layout;
use self::memory::{Memory, Place};
use crate::error;

enum Contents {
    /// Each consumer gets a copy, and may change it.
    Value(Value),
    /// Consumers share it. Its first element is at this offset.
    Placed(Arc<Memory>, u64),
}

#[pyclass(frozen, module = "gpulap._native")]
pub struct Array {
    contents: Contents,
    layout: Layout,
}

impl Array {
    pub fn of(value: Value) -> Self {
        let shape = value.shape().iter().map(|&length| length as i64).collect();
        Self {
            layout: Layout::dense(DataType::of(value.element()), shape),
            contents: Contents::Value(value),
        }
    }

    pub fn placed(memory: Arc<Memory>, offset: u64, layout: Layout) -> Self {
        Self { contents: Contents::Placed(memory, offset), layout }
    }

    fn value(&self) -> PyResult<&Value> {
        match &self.contents {
            Contents::Value(value) => Ok(value),
            Contents::Placed(..) => Err(error("this array can be read only through DLPack")),
        }
    }
}

#[pymethods]
impl Array {
    /// Copies anything that has `__dlpack__`.
    #[staticmethod]
    fn copy_of(py: Python<'_>, array: &Bound<'_, PyAny>) -> PyResult<Self> {
        let borrowed = Borrowed::of(array)?;
        let read = || {
            if borrowed.place != Place::Host {
                contexts::synchronize_all()?;
            }
            borrowed.read()
        };
        py.detach(read).map(Self::of).map_err(error)
    }

    #[staticmethod]
    fn from_bytes(type_name: &str, shape: Vec<u64>, contents: Vec<u8>) -> PyResult<Self> {
        type_name
            .parse()
            .and_then(|element| Value::new(element, &shape, contents))
            .map(Self::of)
            .map_err(error)
    }

    /// Reads a file at once.
    #[staticmethod]
    fn open(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        let read = || {
            let value = Value::open(&path)?;
            Value::new(value.element(), value.shape(), value.contents()?.into_owned())
        };
        py.detach(read).map(Self::of).map_err(error)
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        let value = self.value()?;
        py.detach(|| value.save(&path)).map_err(error)
    }

    fn type_name(&self) -> PyResult<String> {
        Ok(self.value()?.element().to_string())
    }

    fn shape(&self) -> Vec<i64> {
        self.layout.shape.clone()
    }

    fn contents<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyByteArray>> {
        Ok(PyByteArray::new(py, &self.value()?.contents().map_err(error)?))
    }

    fn __dlpack_device__(&self) -> (i32, i32) {
        dlpack::device(match &self.contents {
            Contents::Value(_) => Place::Host,
            Contents::Placed(memory, _) => memory.place,
        })
    }

    /// No work on the array is pending, so every stream may use it at once.
    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<Bound<'py, PyAny>>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        drop(stream);
        if dl_device.is_some_and(|device| device != self.__dlpack_device__()) {
            return Err(PyBufferError::new_err(
                "the array is on another device; take it as it is, and then move it",
            ));
        }
        let (memory, offset) = match &self.contents {
            Contents::Value(value) => {
                let memory = py.detach(|| Memory::holding(Place::Host, &value.contents()?));
                (Arc::new(memory.map_err(error)?), 0)
            }
            Contents::Placed(..) if copy == Some(true) => {
                return Err(PyBufferError::new_err("this array cannot be copied"));
            }
            Contents::Placed(memory, offset) => (Arc::clone(memory), *offset),
        };
        dlpack::export(
            py,
            memory,
            offset,
            self.layout.clone(),
            max_version.is_some_and(|it| it.0 >= dlpack::VERSION.0),
        )
    }
}
