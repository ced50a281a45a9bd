//! `gpulap._native`: what the Python package does within the user's process.
//!
//! Kernels from files and captures may crash or hang, so the package runs those through the
//! command. `python/gpulap/_native.pyi` declares this module's types.

mod arrays;
mod capture;
mod compare;
mod own;
mod recording;

use std::fmt::Display;

use pyo3::prelude::*;

pyo3::import_exception!(gpulap._errors, Error);

/// An exception with the message that the command would print.
fn error(cause: impl Display) -> PyErr {
    Error::new_err(format!("{cause:#}"))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        arrays::Array,
        capture::read_capture,
        compare::Comparer,
        own::Recorder,
        recording::{Recording, Table},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
