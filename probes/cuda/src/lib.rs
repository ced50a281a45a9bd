//! Records CUDA programs, from CUPTI's activity records.
//!
//! This crate is internal to gpulap and has no stable API.

#![cfg(target_os = "linux")]

mod buffers;
mod builds;
mod capture;
mod clock;
mod counters;
mod devices;
mod interner;
mod labels;
mod launches;
pub mod nvtx;
mod recorder;
mod source;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::{env, fs, process, ptr};

use gpulap_cuda::ask;
use gpulap_cuda::cupti::activity::kind;
use gpulap_cuda::cupti::{Callback, Cupti, explain};
use gpulap_cuda::driver::{Driver, Handle, driver};
use gpulap_probe_common::loaded_files;
use gpulap_producer::{Session, guard};
use gpulap_trace::options::Timing;
use gpulap_trace::record::Families;
use gpulap_trace::settings::CUPTI;

/// The state that CUPTI's callbacks share. It is global, because they take no data of ours.
struct Probe {
    session: &'static Session,
    driver: &'static Driver,
    cupti: Cupti,
    buffers: buffers::Buffers,
    counters: counters::Counters,
    launched_builds: builds::LaunchedBuilds,
    is_subscribed: AtomicBool,
    pid: u32,
}

static PROBE: OnceLock<Probe> = OnceLock::new();

impl Probe {
    /// `None` in a forked child, which has no use of CUDA and may have inherited our locks held.
    fn get() -> Option<&'static Self> {
        PROBE.get().filter(|probe| probe.pid == process::id())
    }

    /// Takes CUPTI's one subscription, for these domains and ids.
    ///
    /// # Safety
    ///
    /// The callback understands them.
    unsafe fn subscribe(
        &self,
        callback: Callback,
        mut events: impl Iterator<Item = (u32, u32)>,
    ) -> gpulap_cuda::Result<()> {
        // SAFETY: the callback is a plain function of a library that is never unloaded.
        unsafe {
            let subscriber = ask(|out| self.cupti.cuptiSubscribe(out, callback, ptr::null_mut()))?;
            self.is_subscribed.store(true, Relaxed);
            events.try_for_each(|(domain, id)| {
                self.cupti.cuptiEnableCallback(1, subscriber, domain, id)
            })
        }
    }

    /// Whether a launch's stream runs its work, and is not being recorded into a graph.
    fn is_live(&self, stream: Handle) -> bool {
        // SAFETY: the driver is about to be given the same stream.
        ask(|out| unsafe { self.driver.cuStreamIsCapturing(stream, out) }) == Ok(0)
    }

    fn enable(&self) -> gpulap_cuda::Result<()> {
        let options = &self.session.options;
        let has = |family| options.families.contains(family);
        let kernels =
            if options.timing == Timing::Isolated { kind::KERNEL } else { kind::CONCURRENT_KERNEL };
        // Unlike on other APIs, timing a copy costs next to nothing.
        let has_transfers = has(Families::DEVICE) || !options.families_are_named;
        let kinds = [
            (kernels, has(Families::DISPATCH)),
            (kind::MEMCPY, has_transfers),
            (kind::MEMCPY_BETWEEN_PEERS, has_transfers && may_have_peers()),
            (kind::MEMSET, has_transfers),
            (kind::MEMORY, has(Families::MEMORY)),
        ];
        self.cupti.prefer_thread_buffers();
        // SAFETY: the callbacks are plain functions of a library that is never unloaded.
        unsafe {
            self.cupti.cuptiActivityRegisterCallbacks(buffers::requested, buffers::completed)?;
            let mut wanted = kinds.into_iter().filter(|&(_, is_wanted)| is_wanted);
            wanted.try_for_each(|(kind, _)| self.cupti.cuptiActivityEnable(kind))?;
        }
        launches::allow(options.names(Families::QUEUE));
        Ok(())
    }
}

/// Records of copies between peers slow each node of a graph, so they are left off with one GPU.
/// The driver cannot be asked for the count while it is being initialized.
fn may_have_peers() -> bool {
    !fs::read_dir("/proc/driver/nvidia/gpus").is_ok_and(|gpus| gpus.count() == 1)
}

/// Starts recording, if that is wanted and possible. The driver calls this from `cuInit`.
pub fn load() {
    guard(|| {
        let session = gpulap_probe_common::session();
        if !session.sink.is_stopped() && PROBE.get().is_none() {
            let unrecorded =
                |problem| session.sink.warn(format!("CUDA work was not recorded: {problem}."));
            start(session).unwrap_or_else(unrecorded);
        }
    });
}

fn start(session: &'static Session) -> Result<(), String> {
    let driver = driver()?;
    let given = env::var_os(CUPTI).filter(|path| !path.is_empty());
    // SAFETY: the clock is a plain function of a library that is never unloaded.
    let connect =
        |cupti: &Cupti| unsafe { cupti.cuptiActivityRegisterTimestampCallback(clock::read) };
    let cupti = Cupti::find(driver, given.as_ref().map(AsRef::as_ref), &loaded_files(), connect)?;
    let (buffers, counters, is_subscribed) = Default::default();
    let pid = process::id();
    let probe = PROBE.get_or_init(|| Probe {
        session,
        driver,
        cupti,
        buffers,
        counters,
        launched_builds: Default::default(),
        is_subscribed,
        pid,
    });
    probe.enable().map_err(|error| explain(&error))?;
    if matches!(session.options.timing, Timing::Shader | Timing::Timestamp) {
        session.sink.warn("CUDA kernels are timed by the driver, whatever --timing says.");
    }
    counters::subscribe(probe);
    capture::subscribe(probe);
    session.add_source(Arc::new(source::Flusher::new(probe)));
    Ok(())
}
