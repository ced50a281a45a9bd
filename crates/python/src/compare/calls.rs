//! Makes one call of a Python function: with new arguments, a cold cache, and known times.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::mem;

use gpulap::ErrorKind;
use gpulap_bench::unstable::{CallFailure, Functions, Purpose, Side};
use gpulap_bench::{Check, Value};
use gpulap_cuda::driver::Handle;
use gpulap_cuda::{contexts, eviction};
use gpulap_report::busy::Call;
use gpulap_trace::host::now_ns;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;

use super::arguments::Argument;
use crate::arrays::dlpack::Borrowed;
use crate::arrays::layout::Layout;
use crate::arrays::memory::{Memory, Place};
use crate::error;

pyo3::import_exception!(gpulap._errors, WrongResultError);

pub struct Logged {
    pub side: Side,
    pub purpose: Purpose,
    pub call: Call,
}

pub struct Calls {
    /// A `gpulap._calls.Calls`.
    python: Py<PyAny>,
    arguments: Vec<(Place, Layout)>,
    /// Where the reference's first results were.
    result_places: Option<Vec<Place>>,
    /// For each device, the kernel and the memory that empty its cache.
    evictions: BTreeMap<u32, (eviction::Reader, Memory)>,
    pub log: Vec<Logged>,
    /// What has ended the checks, such as `KeyboardInterrupt`.
    pub exception: Option<PyErr>,
}

impl Calls {
    pub fn new(python: Py<PyAny>, arguments: Vec<(Place, Layout)>) -> Self {
        Self {
            python,
            arguments,
            result_places: None,
            evictions: BTreeMap::new(),
            log: Vec::new(),
            exception: None,
        }
    }

    /// Whether any device's cache has been emptied before the calls.
    pub fn are_cold(&self) -> bool {
        !self.evictions.is_empty()
    }

    /// Whether the functions can get at their values without a copy from a device.
    pub fn have_host_arguments(&self) -> bool {
        self.arguments.iter().any(|(place, _)| *place == Place::Host)
    }

    /// Waits for all work, and empties the caches.
    fn quiesce(&mut self) -> anyhow::Result<()> {
        contexts::synchronize_all()?;
        for ordinal in contexts::active() {
            let (reader, memory) = match self.evictions.entry(ordinal) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let memory = Memory::reserve(
                        Place::Cuda(ordinal),
                        contexts::within(ordinal, eviction::bytes)?,
                    )?;
                    new.insert((contexts::within(ordinal, eviction::Reader::load)?, memory))
                }
            };
            // SAFETY: this is a whole allocation on that device.
            contexts::within(ordinal, |driver| unsafe {
                reader.read(driver, Handle(0), memory.address, memory.bytes)
            })?;
        }
        Ok(())
    }

    /// The outer error ends the checks, and the inner one is the function's.
    fn try_call(
        &mut self,
        side: Side,
        values: &[Value],
        purpose: Purpose,
    ) -> PyResult<Result<Vec<Value>, CallFailure>> {
        if let Err(cause) = contexts::synchronize_all() {
            return Ok(Err(device_failure(cause)));
        }
        let new = |((place, layout), value): (&(Place, Layout), &Value)| {
            Argument::new(*place, layout, value)
        };
        let arguments = self
            .arguments
            .iter()
            .zip(values)
            .map(new)
            .collect::<anyhow::Result<Vec<_>>>()
            .map_err(error)?;
        let function = Python::attach(|py| {
            py.check_signals()?;
            let arrays = Vec::from_iter(arguments.iter().map(Argument::array));
            self.python.call_method1(
                py,
                "bind",
                (side == Side::Candidate, arrays, purpose != Purpose::First),
            )
        })?;
        self.quiesce().map_err(error)?;

        let start_ns = now_ns();
        let results = Python::attach(|py| {
            let results = function.bind(py).call0().and_then(|it| {
                it.try_iter()?.map(|it| Borrowed::of(&it?)).collect::<PyResult<Vec<_>>>()
            });
            let is_first = self.result_places.is_none();
            match results {
                // The user should see how the reference fails on the arguments that they gave.
                Err(cause) if is_first || !cause.is_instance_of::<PyException>(py) => Err(cause),
                Err(cause) if cause.is_instance_of::<WrongResultError>(py) => {
                    Ok(Err(CallFailure {
                        check: Check::Differs,
                        finding: cause.value(py).to_string(),
                    }))
                }
                Err(cause) => Ok(Err(CallFailure {
                    check: Check::Fault,
                    finding: format!("it raised {cause}"),
                })),
                Ok(results) => Ok(Ok(results)),
            }
        })?;
        let ended = contexts::synchronize_all().map_err(device_failure);
        let download_ns = now_ns();
        let arrays = match results.and_then(|results| ended.map(|()| results)) {
            Ok(results) => self.download(&arguments, &results).map_err(error)?,
            Err(failure) => Err(failure),
        };
        self.log.push(Logged { side, purpose, call: Call { ns: start_ns..now_ns(), download_ns } });
        // Attaching frees what has been dropped meanwhile.
        Python::attach(|py| function.drop_ref(py));
        Ok(arrays)
    }

    fn download(
        &mut self,
        arguments: &[Argument],
        results: &[Borrowed],
    ) -> anyhow::Result<Result<Vec<Value>, CallFailure>> {
        let places = Vec::from_iter(results.iter().map(|result| result.place));
        if *self.result_places.get_or_insert_with(|| places.clone()) != places {
            let finding = "its results are not on the same devices as the reference's".into();
            return Ok(Err(CallFailure { check: Check::Differs, finding }));
        }
        let mut arrays = Vec::new();
        for (position, argument) in arguments.iter().enumerate() {
            let Some(value) = argument.read()? else {
                return Ok(Err(CallFailure {
                    check: Check::OutOfBounds,
                    finding: format!("it writes outside {}", self.name(position)),
                }));
            };
            arrays.push(value);
        }
        results.iter().try_for_each(|result| result.read().map(|value| arrays.push(value)))?;
        Ok(Ok(arrays))
    }

    fn keep<T>(&mut self, result: PyResult<T>) -> gpulap::Result<T> {
        result.map_err(|exception| {
            self.exception = Some(exception);
            gpulap::Error::new(ErrorKind::Cancelled, "Python has raised an exception")
        })
    }
}

impl Drop for Calls {
    fn drop(&mut self) {
        for (ordinal, (reader, _)) in mem::take(&mut self.evictions) {
            // That fails only in a context that is lost.
            let _ = contexts::within(ordinal, |driver| reader.unload(driver));
        }
    }
}

fn device_failure(cause: gpulap_cuda::Error) -> CallFailure {
    let finding =
        format!("it made the device fail ({cause}), and this process cannot use CUDA again");
    CallFailure { check: Check::Fault, finding }
}

impl Functions for Calls {
    fn call(
        &mut self,
        side: Side,
        arguments: &[Value],
        purpose: Purpose,
    ) -> gpulap::Result<Result<Vec<Value>, CallFailure>> {
        let called = self.try_call(side, arguments, purpose);
        self.keep(called)
    }

    fn name(&self, position: usize) -> String {
        let name =
            Python::attach(|py| self.python.call_method1(py, "name", (position,))?.extract(py));
        name.unwrap_or_else(|_: PyErr| format!("array {position}"))
    }

    fn progress(&mut self, stage: &str, fraction: f64) -> gpulap::Result<()> {
        let shown = Python::attach(|py| {
            self.python.call_method1(py, "progress", (stage, fraction)).map(drop)
        });
        self.keep(shown)
    }
}
