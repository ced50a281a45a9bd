//! Records CUDA programs, from CUPTI's activity records.
//!
//! This crate is internal to gpulap and has no stable API.

#![cfg(target_os = "linux")]

mod buffers;
mod builds;
mod calls;
mod capture;
mod clock;
mod counters;
mod devices;
mod fork;
mod graph_calls;
mod interner;
mod kernel_call;
mod labels;
pub mod nvtx;
mod origins;
mod pauses;
mod recorder;
mod relaxed;
mod replace;
mod returning;
mod source;
mod subscription;

use std::ffi::CString;
use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::{env, fs};

use gpulap_cuda::ask;
use gpulap_cuda::cupti::activity::kind;
use gpulap_cuda::cupti::{Cupti, explain};
use gpulap_cuda::driver::{Driver, Handle, driver};
use gpulap_probe_common::loaded_files;
use gpulap_probe_common::stacks::Stacks;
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
    subscription: subscription::Subscription,
    calls: calls::Calls,
    pauses: pauses::Pauses,
}

static PROBE: OnceLock<Probe> = OnceLock::new();

impl Probe {
    /// `None` in a forked child, which has no use of CUDA and may have inherited our locks held.
    fn get() -> Option<&'static Self> {
        PROBE.get().filter(|_| !fork::is_child())
    }

    /// Whether a launch's stream runs its work, and is not being recorded into a graph.
    fn is_live(&self, stream: Handle) -> bool {
        // SAFETY: the driver is about to be given the same stream.
        ask(|out| unsafe { self.driver.cuStreamIsCapturing(stream, out) }) == Ok(0)
    }

    /// CUPTI's number for a graph's node. Unlike a handle, it is never used again.
    ///
    /// # Safety
    ///
    /// The node is alive.
    unsafe fn node_id(&self, node: Handle) -> Option<NonZeroU64> {
        // SAFETY: the caller promises the node.
        NonZeroU64::new(ask(|out| unsafe { self.cupti.cuptiGetGraphNodeId(node, out) }).ok()?)
    }

    /// The addresses of a variable, if a loaded module has one with this symbol.
    fn variable(&self, module: Handle, symbol: &str) -> Option<Range<u64>> {
        let symbol = CString::new(symbol).ok()?;
        let mut bytes = 0;
        // SAFETY: the name is terminated, and the answers are numbers.
        let start = ask(|out| unsafe {
            self.driver.cuModuleGetGlobal_v2(out, &mut bytes, module, symbol.as_ptr())
        });
        start.ok().map(|start| start..start + bytes as u64)
    }

    fn connect(&self) -> gpulap_cuda::Result<()> {
        self.cupti.prefer_thread_buffers();
        // SAFETY: the callbacks are plain functions of a library that is never unloaded.
        unsafe {
            self.cupti.cuptiActivityRegisterCallbacks(buffers::requested, buffers::completed)?;
            // What is allocated during a pause may be in use after it.
            if self.session.options.families.contains(Families::MEMORY) {
                self.cupti.cuptiActivityEnable(kind::MEMORY)?;
            }
        }
        Ok(())
    }
}

fn warn_of_failure(session: &Session, problem: &str) {
    session.sink.warn_of("cuda failure", format!("CUDA work was not recorded: {problem}."));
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
            start(session).unwrap_or_else(|problem| warn_of_failure(session, &problem));
        }
    });
}

fn start(session: &'static Session) -> Result<(), String> {
    fork::watch();
    let driver = driver()?;
    let given = env::var_os(CUPTI).filter(|path| !path.is_empty());
    // SAFETY: the clock is a plain function of a library that is never unloaded.
    let connect =
        |cupti: &Cupti| unsafe { cupti.cuptiActivityRegisterTimestampCallback(clock::read) };
    let cupti = Cupti::find(driver, given.as_ref().map(AsRef::as_ref), &loaded_files(), connect)?;
    let probe = PROBE.get_or_init(|| Probe {
        session,
        driver,
        calls: calls::Calls::new(&cupti, Stacks::new(session)),
        cupti,
        buffers: Default::default(),
        counters: Default::default(),
        launched_builds: Default::default(),
        subscription: Default::default(),
        pauses: Default::default(),
    });
    probe.connect().map_err(|error| explain(&error))?;
    if matches!(session.options.timing, Timing::Shader | Timing::Timestamp) {
        session.sink.warn("CUDA kernels are timed by the driver, whatever --timing says.");
    }
    counters::subscribe(probe);
    capture::subscribe(probe);
    replace::subscribe(probe);
    probe.subscription.borrow(probe);
    probe.subscription.enable(probe, probe.calls.lasting_events(session.obeys_program()));
    probe.follow_pauses();
    session.add_source(Arc::new(source::Flusher::new(probe)));
    Ok(())
}
