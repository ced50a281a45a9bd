//! Reads a capture.

use std::path::PathBuf;

use gpulap_bench::Capture;
use gpulap_bench::unstable::{CapturedArray, capture_as_json, captured_arrays};
use pyo3::prelude::*;

use crate::arrays::Array;
use crate::error;

/// An input's name, and what it held before and after the dispatch.
type Input = (String, Array, Array);

/// Returns what `--describe` says of it as JSON, and its inputs.
#[pyfunction]
pub fn read_capture(py: Python<'_>, folder: PathBuf) -> PyResult<(String, Vec<Input>)> {
    let read = || -> gpulap::Result<_> {
        let capture = Capture::open(&folder)?;
        let input = |it: CapturedArray| (it.name, Array::of(it.before), Array::of(it.after));
        Ok((
            capture_as_json(&capture).to_string(),
            captured_arrays(&capture)?.into_iter().map(input).collect(),
        ))
    };
    py.detach(read).map_err(error)
}
