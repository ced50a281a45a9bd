//! The calls that launched work: when, and inside which labels.
//!
//! Recording them slows every launch, so it begins only with `--data queue` or the first label.

use std::collections::VecDeque;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use gpulap_cuda::cupti::activity::{Call, kind};
use gpulap_cuda::cupti::{Cupti, callback};
use gpulap_cuda::text;
use parking_lot::Mutex;

use crate::labels::{self, Labels};
use crate::{Probe, clock};

/// Neither domain has that many functions yet.
const MAX_CALL_ID: u32 = 2000;

/// The driver's queues hold a few thousand launches, so the work of older calls has been seen.
const MAX_CALLS: usize = 1 << 17;

/// How long a label waits for another thread to enable the call records, which its launches need.
const SWITCH_LIMIT: Duration = Duration::from_secs(1);

/// Records are enabled once both hold, in whichever order that comes about.
struct Switch {
    is_wanted: bool,
    /// Whether we hold CUPTI. Otherwise we would disable calls that the program's profiler wants.
    is_allowed: bool,
}

static SWITCH: Mutex<Switch> = Mutex::new(Switch { is_wanted: false, is_allowed: false });
static ARE_ENABLED: AtomicBool = AtomicBool::new(false);

/// The kind of record and the id of each function that starts work.
static STARTERS: OnceLock<HashSet<(u32, u32)>> = OnceLock::new();

/// Before 12.5 CUPTI records every call or none, and a polling loop would displace the launches.
pub fn is_launch(call: &Call) -> bool {
    STARTERS.get().is_some_and(|starters| starters.contains(&(call.kind, call.function)))
}

pub fn are_enabled() -> bool {
    ARE_ENABLED.load(Acquire)
}

/// Call it once CUPTI has our buffers and our clock.
pub fn allow(is_wanted: bool) {
    change(|switch| {
        *switch = Switch { is_wanted: switch.is_wanted || is_wanted, is_allowed: true }
    });
}

pub fn want() {
    let is_ours = || Probe::get().is_some_and(|probe| !clock::is_replaced(&probe.cupti));
    change(|switch| {
        *switch = Switch { is_wanted: true, is_allowed: switch.is_allowed && is_ours() }
    });
}

fn change(edit: impl FnOnce(&mut Switch)) {
    if !are_enabled()
        && let Some(mut switch) = SWITCH.try_lock_for(SWITCH_LIMIT)
    {
        edit(&mut switch);
        if switch.is_wanted
            && switch.is_allowed
            && !are_enabled()
            && let Some(probe) = Probe::get()
        {
            enable(&probe.cupti);
            ARE_ENABLED.store(true, Release);
        }
    }
}

fn enable(cupti: &Cupti) {
    let domains = [(callback::DRIVER, kind::DRIVER), (callback::RUNTIME, kind::RUNTIME)];
    let starters = STARTERS.get_or_init(|| {
        let starters_of = |(domain, kind)| {
            let starters = functions(cupti, domain).filter(|(_, name)| starts_work(name));
            starters.map(move |(id, _)| (kind, id))
        };
        domains.into_iter().flat_map(starters_of).collect()
    });
    for (domain, kind) in domains {
        // SAFETY: they take numbers that CUPTI knows.
        unsafe {
            // Once a context exists, enabling single calls does nothing. So the others are disabled.
            let _ = cupti.cuptiActivityEnable(kind);
            for (id, _) in functions(cupti, domain) {
                let is_wanted = starters.contains(&(kind, id)).into();
                let _ = match domain {
                    callback::DRIVER => cupti.cuptiActivityEnableDriverApi(id, is_wanted),
                    _ => cupti.cuptiActivityEnableRuntimeApi(id, is_wanted),
                };
            }
        }
    }
}

/// The id and name of each function of a domain.
fn functions(cupti: &Cupti, domain: u32) -> impl Iterator<Item = (u32, String)> {
    (1..MAX_CALL_ID).filter_map(move |id| {
        let mut name = ptr::null();
        // SAFETY: an id that CUPTI does not know is an error, and a name is a constant string.
        unsafe { cupti.cuptiGetCallbackName(domain, id, &mut name).ok().map(|()| (id, text(name))) }
    })
}

fn starts_work(call: &str) -> bool {
    ["Launch", "Memcpy", "Memset"].iter().any(|word| call.contains(word)) && !call.contains("Node")
}

pub struct Launch {
    /// The call's start and end.
    pub ns: [u64; 2],
    pub labels: Labels,
}

#[derive(Default)]
pub struct Launches {
    by_correlation: HashMap<u32, Launch>,
    /// Oldest first.
    order: VecDeque<u32>,
}

impl Launches {
    pub fn add(&mut self, Call { ns, thread, correlation, .. }: Call) {
        // The runtime's call contains the driver's, and is the one that the program made.
        if let Some(known) = self.by_correlation.get_mut(&correlation) {
            known.ns = [known.ns[0].min(ns[0]), known.ns[1].max(ns[1])];
            return;
        }
        if self.order.len() == MAX_CALLS {
            self.order.pop_front().map(|oldest| self.by_correlation.remove(&oldest));
        }
        self.order.push_back(correlation);
        self.by_correlation.insert(correlation, Launch { ns, labels: labels::at(thread, ns[0]) });
    }

    pub fn get(&self, correlation: u32) -> Option<&Launch> {
        self.by_correlation.get(&correlation)
    }
}
