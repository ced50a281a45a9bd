//! Snapshots that await the device, and the thread that writes them.

use std::mem;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use gpulap_os::at_exit;
use gpulap_producer::{Worker, guard};
use parking_lot::Mutex;

use super::snapshot::Snapshot;

const PERIOD: Duration = Duration::from_millis(10);

/// How long the program waits for a dispatch that may itself be waiting for the program.
const DEVICE_LIMIT: Duration = Duration::from_secs(5);

/// How long it may be paused for the disk.
const WRITE_LIMIT: Duration = Duration::from_secs(600);

/// `exit` may be called by a signal handler, on a thread that holds the lock.
const EXIT_LOCK_LIMIT: Duration = Duration::from_millis(100);

/// Those of every device, with the process that has their thread.
static ALL: Mutex<Vec<(u32, Weak<Flights>)>> = Mutex::new(Vec::new());

type Destruction = Box<dyn FnOnce() + Send>;

pub struct Flights {
    shared: Arc<Shared>,
    /// It is asked to wait so long for the device.
    writer: Option<Worker<Duration>>,
    /// What the program has destroyed, and a copy has yet to read.
    postponed: Mutex<Vec<(u64, Destruction)>>,
}

#[derive(Default)]
struct Shared {
    waiting: Mutex<Vec<Snapshot>>,
    /// Those that wait, and those being written.
    unwritten: AtomicUsize,
}

impl Flights {
    pub fn start() -> Arc<Self> {
        let shared = Arc::<Shared>::default();
        let own = Arc::clone(&shared);
        let work =
            move |limit: Option<Duration>| _ = guard(|| own.write(limit.unwrap_or_default()));
        let writer = Worker::spawn("gpulap-capture", PERIOD, work).ok();
        let flights = Arc::new(Self { shared, writer, postponed: Mutex::default() });
        let mut all = ALL.lock();
        all.retain(|(_, flights)| flights.strong_count() > 0);
        all.push((std::process::id(), Arc::downgrade(&flights)));
        // Hooks run newest first, so this one precedes those of the driver.
        at_exit(on_exit);
        flights
    }

    pub fn add(&self, snapshot: Snapshot) {
        self.shared.unwritten.fetch_add(1, Release);
        self.shared.waiting.lock().push(snapshot);
    }

    /// Gives up those that `is_lost` picks by number. The device will never run them.
    pub fn abandon(&self, is_lost: impl Fn(u64) -> bool, reason: &str) {
        for snapshot in self.shared.take(|snapshot| is_lost(snapshot.nth())) {
            snapshot.abandon(reason);
            self.shared.unwritten.fetch_sub(1, Release);
        }
    }

    /// Pauses until all that the device has copied is on disk. A program that has seen its results
    /// may end without warning.
    pub fn catch_up(&self) {
        self.ask(Duration::ZERO);
        let unread = |(object, _): &mut (u64, _)| !self.will_read(*object);
        let due: Vec<_> = self.postponed.lock().extract_if(.., unread).collect();
        due.into_iter().for_each(|(_, destroy)| destroy());
    }

    /// Runs `destroy` now, unless a copy has yet to read the object. A program is free to destroy
    /// a buffer that its kernel could reach and does not use.
    pub fn when_unread(&self, object: u64, destroy: Destruction) {
        match self.will_read(object) {
            true => self.postponed.lock().push((object, destroy)),
            false => destroy(),
        }
    }

    /// Waits, with a limit, until no copy will read the object.
    pub fn await_reads(&self, object: u64) {
        if self.will_read(object) {
            self.ask(DEVICE_LIMIT);
        }
    }

    /// For when the device is idle, and about to be destroyed.
    pub fn close(&self) {
        self.ask(Duration::ZERO);
        self.abandon(|_| true, "the device never ran it to the end");
        let postponed = mem::take(&mut *self.postponed.lock());
        postponed.into_iter().for_each(|(_, destroy)| destroy());
    }

    fn will_read(&self, object: u64) -> bool {
        self.shared.waiting.lock().iter().any(|snapshot| snapshot.will_read(object))
    }

    fn ask(&self, limit: Duration) {
        if self.shared.unwritten.load(Acquire) > 0 {
            match &self.writer {
                Some(writer) => _ = writer.send_and_wait(limit, WRITE_LIMIT),
                None => self.shared.write(limit),
            }
        }
    }
}

impl Shared {
    /// Writes those that are copied, or that come to be within `limit`.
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
        let all = ALL.try_lock_for(EXIT_LOCK_LIMIT).map(|mut all| mem::take(&mut *all));
        let own = all.into_iter().flatten().filter(|(pid, _)| *pid == std::process::id());
        own.filter_map(|(_, flights)| flights.upgrade()).for_each(|it| it.ask(DEVICE_LIMIT));
    });
}
