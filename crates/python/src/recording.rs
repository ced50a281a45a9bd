//! Reads a recording, as text and as Arrow.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{RecordBatch, RecordBatchIterator};
use clap::ValueEnum;
use gpulap_report::export::arrow::batches;
use gpulap_report::{Request, Screen, View};
use gpulap_trace::read::{self, Window};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error;

const SIGNAL_PERIOD: Duration = Duration::from_millis(50);

/// The flags of `gpulap report`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Query {
    view: String,
    sort: Option<String>,
    top: Option<usize>,
    split: bool,
    kernel: Option<String>,
}

impl Query {
    fn request(self) -> PyResult<Request> {
        let Self { view, sort, top, split, kernel } = self;
        let view = View::from_str(&view, true).map_err(|_| {
            let names = View::value_variants()
                .iter()
                .filter_map(|it| Some(it.to_possible_value()?.get_name().to_owned()));
            error(format!("{view:?} is no view; use one of: {}", Vec::from_iter(names).join(", ")))
        })?;
        let kernel = kernel.map(|pattern| pattern.parse()).transpose().map_err(error)?;
        Ok(Request { view, sort, top, split, kernel, ..Request::default() })
    }
}

#[pyclass(frozen, module = "gpulap._native")]
pub struct Recording(pub read::Recording);

#[pymethods]
impl Recording {
    #[new]
    fn new(
        py: Python<'_>,
        folders: Vec<PathBuf>,
        from_ns: Option<i64>,
        until_ns: Option<i64>,
    ) -> PyResult<Self> {
        let recording = py.detach(|| read::Recording::open(&folders)).map_err(error)?;
        Ok(Self(recording.cut(Window { from_ns, until_ns })))
    }

    fn report(&self, py: Python<'_>, query: Query, format: &str) -> PyResult<String> {
        let request = Request {
            format: ValueEnum::from_str(format, true).map_err(error)?,
            ..query.request()?
        };
        let mut text = Vec::new();
        py.detach(|| gpulap_report::write(&self.0, &request, Screen::default(), &mut text))
            .map_err(error)?;
        Ok(String::from_utf8_lossy(&text).into())
    }

    /// Returns the rows, and the summary's warnings.
    fn table(&self, py: Python<'_>, query: Query) -> PyResult<(Table, Vec<String>)> {
        let request = query.request()?;
        let made = py.detach(|| {
            until_interrupted(|is_cancelled| batches(&self.0, &request, is_cancelled))
        })?;
        made.map(|(batches, summary)| (Table(batches), summary.warnings)).map_err(error)
    }
}

/// Does work on another thread, while this one lets Python handle signals.
fn until_interrupted<T: Send>(
    work: impl FnOnce(&(dyn Fn() -> bool + Sync)) -> T + Send,
) -> PyResult<T> {
    let is_cancelled = &AtomicBool::new(false);
    let (sender, done) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(move || _ = sender.send(work(&|| is_cancelled.load(Relaxed))));
        loop {
            match done.recv_timeout(SIGNAL_PERIOD) {
                Err(RecvTimeoutError::Timeout) => {
                    Python::attach(|py| py.check_signals())
                        .inspect_err(|_| is_cancelled.store(true, Relaxed))?;
                }
                ended => return ended.map_err(error),
            }
        }
    })
}

/// It has at least one batch.
#[pyclass(frozen, module = "gpulap._native")]
pub struct Table(Vec<RecordBatch>);

#[pymethods]
impl Table {
    fn __len__(&self) -> usize {
        self.0.iter().map(RecordBatch::num_rows).sum()
    }

    fn columns(&self) -> Vec<String> {
        self.0[0].schema().fields().iter().map(|field| field.name().clone()).collect()
    }

    /// The stream shares the table's memory.
    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let reader =
            RecordBatchIterator::new(self.0.clone().into_iter().map(Ok), self.0[0].schema());
        PyCapsule::new_with_value(
            py,
            FFI_ArrowArrayStream::new(Box::new(reader)),
            c"arrow_array_stream",
        )
    }
}
