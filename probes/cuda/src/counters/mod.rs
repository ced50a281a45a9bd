//! Reads hardware counters around the first launches of each matching kernel.

mod eviction;
mod launch_lock;
mod readers;
mod readings;

use std::cell::Cell;
use std::ffi::CStr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use eviction::{Evicted, Evictions};
use foldhash::HashMap;
use gpulap_cuda::cupti::activity::{Activity, Work, WorkKind};
use gpulap_cuda::cupti::callback::{self, CallData, Launch};
use gpulap_cuda::cupti::counters::{Cache, remedy};
use gpulap_cuda::driver::Handle;
use gpulap_cuda::{Error, Pointer, Result};
use gpulap_producer::guard;
use gpulap_trace::host::now_ns;
use launch_lock::LaunchLock;
use parking_lot::Mutex;
use readers::{DURATION, Readers};
use readings::Readings;

use crate::{Probe, builds};

/// How many launches of a kernel are measured. Each takes about half a second.
const MAX_LAUNCHES: u32 = 8;

/// A kernel that CUPTI itself runs before a measured launch, and reports as part of that launch.
const CUPTI_WAIT_KERNEL: &CStr = c"WaitNs";

#[derive(Default)]
pub struct Counters {
    launch_lock: LaunchLock,
    /// By context.
    readers: Mutex<HashMap<Handle, Readers>>,
    /// By id, how many more of a kernel's launches to measure.
    left: Mutex<HashMap<u64, u32>>,
    /// By correlation: when a measured launch was made, and that plus its duration.
    times: Mutex<HashMap<u32, [u64; 2]>>,
    readings: Mutex<Readings>,
    evictions: Evictions,
    has_started: AtomicBool,
    has_measured: AtomicBool,
    has_failed: AtomicBool,
}

#[derive(Clone, Copy)]
struct Measuring {
    start_ns: u64,
    /// How many of its kernel's launches were measured before it.
    earlier: u32,
    evicted: Option<Evicted>,
}

// Neither has a destructor, since an exit handler may launch after those have run.
thread_local! {
    /// From a measured launch's entry to its exit.
    static MEASURING: Cell<Option<Measuring>> = const { Cell::new(None) };
    /// CUPTI may call the driver while we call it.
    static IS_IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

pub fn subscribe(probe: &'static Probe) {
    if probe.session.options.metrics.is_empty() {
        return;
    }
    // A graph is not measured, but must take the launch lock too.
    let launches = callback::LAUNCHES.as_flattened().iter().chain(&callback::GRAPH_LAUNCHES);
    let launches = launches.map(|&id| (callback::DRIVER, id));
    let events = launches.chain([(callback::RESOURCE, callback::CONTEXT_DESTROY_STARTING)]);
    // SAFETY: those are the events that it expects.
    unsafe { probe.subscription.take_for(probe, on_event, events) }
        .unwrap_or_else(|error| warn(probe, &error));
}

fn warn(probe: &Probe, error: &Error) {
    let text = format!("Hardware counters could not be read ({error}). {}.", remedy(error));
    probe.session.sink.warn_of("cuda counters", text);
}

unsafe extern "C" fn on_event(_: Pointer, domain: u32, id: u32, data: Pointer) {
    let Some(probe) = Probe::get().filter(|_| !IS_IN_CALLBACK.replace(true)) else { return };
    // SAFETY: the domain and the id tell what the data is. A resource's begins with its context.
    guard(|| unsafe {
        if domain == callback::RESOURCE {
            probe.counters.take_readers(*data.cast::<Handle>());
        } else if let Some(call) = data.cast::<CallData>().as_ref() {
            if call.is_entering() {
                probe.counters.enter(probe, call, call.launch(id))
            } else {
                probe.counters.leave(probe, call)
            }
        }
    });
    IS_IN_CALLBACK.set(false);
}

impl Counters {
    pub fn has_measured(&self) -> bool {
        self.has_measured.load(Relaxed)
    }

    /// Fills in the times of measured launches. If one of them is being measured, this waits for
    /// it.
    pub fn fill_in(&self, work: &mut [Work]) {
        self.launch_lock.wait_for(|measured| work.iter().any(|it| it.correlation == measured));
        let mut times = self.times.lock();
        if !times.is_empty() {
            for work in work {
                work.ns = times.remove(&work.correlation).unwrap_or(work.ns);
            }
        }
    }

    /// Whether a launch was measured, and its reading is yet to be written.
    pub fn has_reading(&self, correlation: u32) -> bool {
        self.has_measured() && self.readings.lock().has(correlation)
    }

    /// Writes what was read around a launch that has been [filled in](Self::fill_in), if anything
    /// was.
    pub fn write_reading(&self, probe: &Probe, correlation: u32, kernel_id: impl FnOnce() -> u64) {
        if self.has_measured() {
            self.readings.lock().write(&probe.session.sink, correlation, kernel_id);
        }
    }

    /// Call it once no more launches will come.
    pub fn write_remaining(&self, probe: &Probe) {
        self.readings.lock().write_remaining(&probe.session.sink);
    }

    /// Whether an activity is part of the measuring, and not of the program.
    pub fn has_caused(&self, activity: &Activity) -> bool {
        self.has_started.load(Relaxed)
            && (self.evictions.have_caused(activity) || is_kernel(activity, CUPTI_WAIT_KERNEL))
    }

    fn enter(&self, probe: &'static Probe, call: &CallData, launch: Option<Launch>) {
        let chosen = launch.and_then(|it| Some((it.config.stream, self.choose(probe, call, &it)?)));
        let is_exclusive = self.launch_lock.enter(call.correlation, chosen.is_some());
        let Some((stream, earlier)) = chosen else { return };
        if !is_exclusive {
            warn_of_overlap(probe);
        } else if let Some(Some(measuring)) =
            self.check(probe, self.start(probe, call.context, stream, earlier))
        {
            MEASURING.set(Some(measuring));
        } else {
            self.launch_lock.leave(true);
            self.launch_lock.enter(call.correlation, false);
        }
    }

    fn leave(&self, probe: &Probe, call: &CallData) {
        let measuring = MEASURING.take();
        measuring.inspect(|&measuring| self.finish(probe, call, measuring));
        self.launch_lock.leave(measuring.is_some());
    }

    /// If this launch is to be measured, returns how many launches of its kernel were measured
    /// before.
    fn choose(&self, probe: &Probe, call: &CallData, launch: &Launch) -> Option<u32> {
        let kernel = builds::launched(probe, call, launch);
        let id = kernel.id();
        let options = &probe.session.options;
        let allowed = || if options.selects(&kernel.name(), id) { MAX_LAUNCHES } else { 0 };
        let has_more = *self.left.lock().entry(id).or_insert_with(allowed) > 0;
        let is_wanted = has_more
            && !self.has_failed.load(Relaxed)
            && !probe.session.sink.is_stopped()
            && probe.session.is_recording()
            // Measuring would wait for the stream, which ends a graph's capture.
            && probe.is_live(launch.config.stream);
        // An attempt counts even if it fails, which bounds the time that is lost.
        if !is_wanted {
            return None;
        }
        let mut left = self.left.lock();
        let left = left.get_mut(&id)?;
        *left = left.checked_sub(1)?;
        Some(MAX_LAUNCHES - 1 - *left)
    }

    /// `None` if there is nothing to read.
    fn start(
        &self,
        probe: &'static Probe,
        context: Handle,
        stream: Handle,
        earlier: u32,
    ) -> Result<Option<Measuring>> {
        let known = self.take_readers(context);
        let Some(mut readers) =
            known.map_or_else(|| Readers::open(probe, context), |it| Ok(Some(it)))?
        else {
            self.has_failed.store(true, Relaxed);
            return Ok(None);
        };
        let reader = readers.for_launch(earlier);
        self.has_started.store(true, Relaxed);
        let mut evicted = None;
        if reader.cache() == Cache::AsFound {
            evicted = self.evictions.evict(probe, context, stream);
        }
        reader.start(context).inspect_err(|_| self.evictions.release(probe, evicted))?;
        self.readers.lock().insert(context, readers);
        Ok(Some(Measuring { start_ns: now_ns(), earlier, evicted }))
    }

    fn finish(&self, probe: &Probe, call: &CallData, measuring: Measuring) {
        let Measuring { start_ns, earlier, evicted } = measuring;
        let Some(mut readers) = self.take_readers(call.context) else { return };
        let stopped = readers.stop(earlier);
        self.readers.lock().insert(call.context, readers);
        self.evictions.release(probe, evicted);
        if !self.launch_lock.has_stayed_exclusive() {
            warn_of_overlap(probe);
        } else if call.has_succeeded()
            && let Some(reading) = self.check(probe, stopped)
        {
            self.has_measured.store(true, Relaxed);
            if let Some(duration) = reading.values.iter().find(|it| it.name == DURATION) {
                let end_ns = start_ns + duration.value as u64;
                self.times.lock().insert(call.correlation, [start_ns, end_ns]);
            }
            self.readings.lock().add(call.correlation, reading);
        }
    }

    /// Readers are used outside the lock, since they may wait for the device.
    fn take_readers(&self, context: Handle) -> Option<Readers> {
        self.readers.lock().remove(&context)
    }

    fn check<T>(&self, probe: &Probe, result: Result<T>) -> Option<T> {
        self.has_failed.fetch_or(result.is_err(), Relaxed);
        result.inspect_err(|error| warn(probe, error)).ok()
    }
}

fn is_kernel(activity: &Activity, symbol: &CStr) -> bool {
    let Activity::Work(Work { what: WorkKind::Kernel(kernel, _), .. }) = activity else {
        return false;
    };
    // SAFETY: a delivered kernel points to our own copy of its symbol, which is never freed.
    !kernel.symbol.is_null() && unsafe { CStr::from_ptr(kernel.symbol) } == symbol
}

fn warn_of_overlap(probe: &Probe) {
    let text = "Some launches were not measured, because another thread's launches overlapped \
                them. Launch from one thread to get their counters.";
    probe.session.sink.warn_of("cuda crowded counters", text);
}
