//! One process's part in `gpulap record`: its settings, its threads, and its exit and forks.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{env, ptr};

use gpulap_os::{at_exit, now_ns, private_folder};
use gpulap_trace::control::Control;
use gpulap_trace::period::Period;
use gpulap_trace::record::Process;
use gpulap_trace::settings::Settings;
use gpulap_trace::write::Sink;
use parking_lot::Mutex;

use crate::pause::Listener;
use crate::writer::{AfterFlush, Writer};
use crate::{Collector, Producer, Source};

/// A signal handler may call `exit` on a thread that holds one of our locks.
const EXIT_LOCK_TIMEOUT: Duration = Duration::from_millis(100);

/// A forked child inherits its parent's session without the threads. The pid tells them apart.
struct PerProcess {
    pid: u32,
    session: OnceLock<Session>,
}

static CURRENT: AtomicPtr<PerProcess> = AtomicPtr::new(ptr::null_mut());

thread_local! {
    /// Whether this thread has called `exit`.
    static IS_EXITING: Cell<bool> = const { Cell::new(false) };
}

fn per_process() -> &'static PerProcess {
    let pid = std::process::id();
    loop {
        let seen = CURRENT.load(Acquire);
        // SAFETY: the pointer is null, or was leaked below.
        match unsafe { seen.as_ref() } {
            Some(current) if current.pid == pid => return current,
            _ => {
                let new = Box::leak(Box::new(PerProcess { pid, session: OnceLock::new() }));
                let _ = CURRENT.compare_exchange(seen, new, AcqRel, Acquire);
            }
        }
    }
}

/// The [`Producer`] that all of a process's devices share. Outside `gpulap record` it is stopped.
pub struct Session {
    producer: Arc<Producer>,
    /// In host time. The sink leaves out work that is submitted outside this period.
    period: Period,
    /// Whether `--paused` was given.
    has_started_paused: bool,
    /// Whether the process records itself, as `gpulap.profile` in Python does.
    is_own_recorder: bool,
    writer: Option<Writer>,
    collectors: Arc<Mutex<Vec<Arc<Collector>>>>,
    /// How many sources may have work that is not recorded. With none, the stream is complete.
    undrained: Arc<AtomicUsize>,
    has_exited: Arc<AtomicBool>,
    has_warned_of_exit: AtomicBool,
}

impl Deref for Session {
    type Target = Arc<Producer>;

    fn deref(&self) -> &Arc<Producer> {
        &self.producer
    }
}

impl Session {
    /// Returns the session of this process. The first call creates its stream.
    pub fn get() -> &'static Self {
        per_process().session.get_or_init(Self::open)
    }

    fn open() -> Self {
        let read_options = Settings::options_from(env::var_os);
        let read_period = Settings::period_from(env::var_os);
        let read_start = Settings::start_from(env::var_os);
        let start = read_start.as_ref().copied().unwrap_or_default();
        let options = read_options.as_ref().cloned().unwrap_or_default();
        let unix_period = read_period.as_ref().copied().unwrap_or_default();
        let process = Process::current(&options).within(unix_period);
        let is_late = process.period().has_ended_by(process.opened_ns);
        let folder = Settings::output_from(env::var_os).filter(|_| !is_late);
        let is_own_recorder = Settings::owner_from(env::var_os).is_some();
        // Most processes that could record themselves never open a GPU, and are to leave nothing.
        let folder = folder.filter(|it| !is_own_recorder || private_folder(it).is_ok());
        let sink = folder.as_ref().map_or_else(Sink::disabled, |it| Sink::new(it, &process));
        if let Err(error) = read_options {
            sink.warn(format!("{error}. The default options were used."));
        }
        if let Err(error) = read_period.and(read_start) {
            sink.warn(format!("{error}. The whole run was recorded."));
        }
        let mut session = Self {
            producer: Arc::new(Producer::new(sink, options)),
            period: process.period(),
            has_started_paused: start.is_paused,
            is_own_recorder,
            writer: None,
            collectors: Arc::default(),
            undrained: Arc::default(),
            has_exited: Arc::default(),
            has_warned_of_exit: AtomicBool::new(false),
        };
        if let Some(folder) = folder {
            let opened_ns = process.opened_ns;
            let mut listener = Listener::new(Control::of(&folder), process, start.old_request);
            let is_paused = listener.wants_pause().unwrap_or(start.is_paused);
            session.set_paused_from(is_paused, || opened_ns);
            session.start_writer(listener);
        }
        session
    }

    fn start_writer(&mut self, listener: Listener) {
        let producer = Arc::clone(&self.producer);
        let undrained = Arc::clone(&self.undrained);
        let collectors = Arc::clone(&self.collectors);
        let has_exited = Arc::clone(&self.has_exited);
        let period = self.period;
        let listener = RefCell::new(listener);
        let flush = move || {
            let mut listener = listener.borrow_mut();
            // A driver that may be unloading must not be switched.
            if let Some(is_paused) = listener.wants_pause().filter(|_| !has_exited.load(Acquire)) {
                producer.set_paused(is_paused);
            }
            // A source that is being removed is no longer listed, but is still counted.
            let listed = collectors.try_lock().filter(|all| all.len() >= undrained.load(Acquire));
            let collected_until_ns = listed.map_or(0, |all| {
                all.iter().map(|it| it.collected_until_ns()).fold(now_ns(), u64::min)
            });
            if period.has_ended_by(collected_until_ns) {
                producer.sink.finish();
            } else {
                producer.sink.flush(undrained.load(Acquire) == 0);
            }
            listener.answer(collected_until_ns);
        };
        match Writer::spawn(move || _ = guard(&flush)) {
            Ok(writer) => self.writer = Some(writer),
            Err(error) => {
                self.sink.stop(format!("it could not start a thread: {error}"));
                self.sink.flush(false);
            }
        }
        at_exit(on_exit);
        self.flush();
    }

    /// Starts collecting from a device that has just been opened.
    pub fn add_source(&self, source: Arc<dyn Source>) -> Option<Arc<Collector>> {
        if self.sink.is_stopped() || !self.accepts_work() {
            return None;
        }
        let stop = |error: &_| self.sink.stop(format!("it could not start a thread: {error}"));
        let collector = Arc::new(Collector::spawn(source).inspect_err(stop).ok()?);
        self.collectors.lock().push(Arc::clone(&collector));
        self.undrained.fetch_add(1, Release);
        // Exit hooks run newest first, so this one precedes those of the driver that just loaded.
        at_exit(on_exit);
        // A crash from here on must not leave a stream that looks complete.
        self.flush();
        Some(collector)
    }

    /// Drains a device that is about to be destroyed, calls `on_drained`, and writes everything.
    ///
    /// `on_drained` is skipped if the collector is stuck, and is therefore still using the device.
    pub fn remove_source(&self, collector: &Arc<Collector>, on_drained: impl FnOnce()) {
        if !per_process().session.get().is_some_and(|own| ptr::eq(self, own)) {
            // A forked child is running its parent's destructors.
            return;
        }
        self.collectors.lock().retain(|other| !Arc::ptr_eq(other, collector));
        if collector.drain() {
            on_drained();
            if !self.has_exited.load(Acquire) {
                self.undrained.fetch_sub(1, Release);
            }
        }
        self.flush();
    }

    /// Writes all that is known about a device now, because the program may be about to die.
    pub fn save(&self, collector: &Collector) {
        collector.drain();
        collector.resume();
        self.flush();
    }

    /// Writes all work so far, and returns whether that has succeeded.
    pub fn save_all(&self) -> bool {
        let collectors = self.collectors.lock().clone();
        let drained = collectors.iter().filter(|collector| collector.drain()).count();
        collectors.iter().for_each(|collector| collector.resume());
        self.flush();
        drained == collectors.len() && !self.sink.is_stopped()
    }

    /// Whether work that this thread is about to submit will be collected.
    ///
    /// The program's exit handlers may run after ours, and their work is collected. Work that other
    /// threads submit by then is not, because waiting for it could keep the process alive for ever.
    pub fn accepts_work(&self) -> bool {
        if !self.has_exited.load(Relaxed) {
            return true;
        }
        if IS_EXITING.get() {
            self.resume();
        } else if !self.has_warned_of_exit.swap(true, Relaxed) {
            self.sink
                .warn("Work that other threads submitted while the program exited is left out.");
            self.flush();
        }
        IS_EXITING.get()
    }

    /// Whether work that is submitted now is recorded.
    pub fn is_recording(&self) -> bool {
        !self.is_paused() && self.period.contains(now_ns())
    }

    /// Whether the program's calls of its driver's profiler pause and resume the recording. Code
    /// that a process times by itself must not be able to hide its work in that way.
    pub fn obeys_program(&self) -> bool {
        self.has_started_paused && !self.is_own_recorder
    }

    /// Whether the recording was started with `--paused`.
    pub fn has_started_paused(&self) -> bool {
        self.has_started_paused
    }

    fn resume(&self) {
        if self.has_exited.swap(false, AcqRel) {
            let collectors = self.collectors.lock();
            self.undrained.fetch_add(collectors.len(), Release);
            collectors.iter().for_each(|collector| collector.resume());
            if let Some(writer) = &self.writer {
                writer.resume();
            }
            // The C library runs a hook that is added during exit next.
            at_exit(on_exit);
        }
    }

    fn flush(&self) {
        if let Some(writer) = &self.writer {
            let has_exited = self.has_exited.load(Acquire);
            writer.flush(if has_exited { AfterFlush::Pause } else { AfterFlush::Continue });
        }
    }

    fn exit(&self) {
        IS_EXITING.set(true);
        let collectors = self.collectors.try_lock_for(EXIT_LOCK_TIMEOUT).map(|all| all.clone());
        if !self.has_exited.swap(true, AcqRel) {
            let drained = collectors.iter().flatten().filter(|collector| collector.drain()).count();
            self.undrained.fetch_sub(drained, Release);
        }
        self.flush();
    }
}

extern "C" fn on_exit() {
    if let Some(session) = per_process().session.get() {
        guard(|| session.exit());
    }
}

/// Runs gpulap's code inside the user's program. If it panics, recording stops and the program
/// continues.
#[inline(always)]
pub fn guard<T>(work: impl FnOnce() -> T) -> Option<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|panic| stop_after(&*panic)).ok()
}

#[cold]
fn stop_after(panic: &(dyn Any + Send)) {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
    if let Some(session) = per_process().session.get() {
        session.sink.stop(format!("gpulap has a bug; please report it: {text}"));
    }
}
