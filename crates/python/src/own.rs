//! Records blocks of this process.

use std::ffi::OsString;
use std::path::PathBuf;

use gpulap_launch::OwnRecorder;
use pyo3::prelude::*;

use crate::error;

#[pyclass(module = "gpulap._native")]
pub struct Recorder(OwnRecorder);

#[pymethods]
impl Recorder {
    #[new]
    fn new() -> PyResult<Self> {
        OwnRecorder::new().map(Self).map_err(error)
    }

    fn variables(&self) -> Vec<(&'static str, OsString)> {
        self.0.variables()
    }

    fn variables_for_period(&self) -> Vec<(&'static str, OsString)> {
        self.0.variables_for_period()
    }

    fn scratch(&self) -> PathBuf {
        self.0.scratch().into()
    }

    fn start(&mut self, py: Python<'_>) -> PyResult<()> {
        py.detach(|| self.0.start()).map_err(error)
    }

    fn stop(&mut self, py: Python<'_>, output: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.stop(&output)).map_err(error)
    }
}
