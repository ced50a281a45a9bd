//! Snapshots that are waiting for the device, and the thread that writes them.

use std::mem;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use gpulap_os::at_exit;
use gpulap_producer::{Worker, guard};
use parking_lot::Mutex;

use super::Wanted;
use super::snapshot::Snapshot;

const PERIOD: Duration = Duration::from_millis(10);

/// How long the program waits for a dispatch that may itself be waiting for the program.
const DEVICE_TIMEOUT: Duration = Duration::from_secs(5);

/// How long the program may be paused for the disk.
const WRITE_TIMEOUT: Duration = Duration::from_secs(600);

/// `exit` may be called by a signal handler, on a thread that holds the lock.
const EXIT_LOCK_TIMEOUT: Duration = Duration::from_millis(100);

/// Every device's queue of snapshots, with the process that owns its thread.
static ALL: Mutex<Vec<(u32, Weak<SnapshotQueue>)>> = Mutex::new(Vec::new());

type Destruction = Box<dyn FnOnce() + Send>;

pub struct SnapshotQueue {
    shared: Arc<Shared>,
    /// A request says how long to wait for the device.
    writer: Option<Worker<Duration>>,
    /// Objects that the program has destroyed, but that a copy still has to read.
    postponed: Mutex<Vec<(u64, Destruction)>>,
}

#[derive(Default)]
struct Shared {
    waiting: Mutex<Vec<Snapshot>>,
    /// How many snapshots are waiting or being written.
    unwritten: AtomicUsize,
}

impl SnapshotQueue {
    pub fn start() -> Arc<Self> {
        let shared = Arc::<Shared>::default();
        let own = Arc::clone(&shared);
        let work =
            move |limit: Option<Duration>| _ = guard(|| own.write(limit.unwrap_or_default()));
        let writer = Worker::spawn("gpulap-capture", PERIOD, work).ok();
        let snapshots = Arc::new(Self { shared, writer, postponed: Mutex::default() });
        let mut all = ALL.lock();
        all.retain(|(_, snapshots)| snapshots.strong_count() > 0);
        all.push((std::process::id(), Arc::downgrade(&snapshots)));
        // Hooks run newest first, so this one precedes those of the driver.
        at_exit(on_exit);
        snapshots
    }

    pub fn add(&self, snapshot: Snapshot) {
        self.shared.unwritten.fetch_add(1, Release);
        self.shared.waiting.lock().push(snapshot);
    }

    pub fn note_late_buffer(&self, addresses: &Range<u64>) {
        self.shared.waiting.lock().iter_mut().for_each(|it| it.note_late_buffer(addresses));
    }

    /// Abandons the snapshots whose execution `is_lost` accepts. The device will never run them.
    pub fn abandon(&self, is_lost: impl Fn(Wanted) -> bool, reason: &str) {
        for snapshot in self.shared.take(|snapshot| is_lost(snapshot.wanted)) {
            snapshot.abandon(reason);
            self.shared.unwritten.fetch_sub(1, Release);
        }
    }

    /// Waits until everything that the device has copied is on disk. A program that has seen its
    /// results may end without warning.
    pub fn wait_until_written(&self) {
        self.write_and_wait(Duration::ZERO);
        let unread = |(object, _): &mut (u64, _)| !self.will_read(*object);
        let due: Vec<_> = self.postponed.lock().extract_if(.., unread).collect();
        due.into_iter().for_each(|(_, destroy)| destroy());
    }

    /// Runs `destroy` now, or once no copy has to read the object. A kernel that uses addresses has
    /// every addressable buffer copied, and the program may destroy those that it knows are unused.
    pub fn when_unread(&self, object: u64, destroy: Destruction) {
        if self.will_read(object) {
            self.postponed.lock().push((object, destroy))
        } else {
            destroy()
        }
    }

    /// Waits, with a timeout, until no copy will read the object.
    pub fn await_reads(&self, object: u64) {
        if self.will_read(object) {
            self.write_and_wait(DEVICE_TIMEOUT);
        }
    }

    /// Call this when the device is idle and about to be destroyed.
    pub fn close(&self) {
        self.write_and_wait(Duration::ZERO);
        self.abandon(|_| true, "the device never ran it to the end");
        let postponed = mem::take(&mut *self.postponed.lock());
        postponed.into_iter().for_each(|(_, destroy)| destroy());
    }

    fn will_read(&self, object: u64) -> bool {
        self.shared.waiting.lock().iter().any(|snapshot| snapshot.will_read(object))
    }

    fn write_and_wait(&self, limit: Duration) {
        if self.shared.unwritten.load(Acquire) > 0 {
            match &self.writer {
                Some(writer) => _ = writer.send_and_wait(limit, WRITE_TIMEOUT),
                None => self.shared.write(limit),
            }
        }
    }
}

impl Shared {
    /// Writes the snapshots whose copies are done, or are done within `limit`.
    fn write(&self, limit: Duration) {
        let started = Instant::now();
        loop {
            for snapshot in self.take(Snapshot::is_copied) {
                snapshot.write();
                self.unwritten.fetch_sub(1, Release);
            }
            if started.elapsed() >= limit || self.waiting.lock().is_empty() {
                return;
            }
            thread::sleep(PERIOD);
        }
    }

    fn take(&self, picks: impl Fn(&Snapshot) -> bool) -> Vec<Snapshot> {
        self.waiting.lock().extract_if(.., |snapshot| picks(snapshot)).collect()
    }
}

extern "C" fn on_exit() {
    guard(|| {
        let all = ALL.try_lock_for(EXIT_LOCK_TIMEOUT).map(|mut all| mem::take(&mut *all));
        let own = all.into_iter().flatten().filter(|(pid, _)| *pid == std::process::id());
        own.filter_map(|(_, snapshots)| snapshots.upgrade())
            .for_each(|it| it.write_and_wait(DEVICE_TIMEOUT));
    });
}
