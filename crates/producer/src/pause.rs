//! Pauses and resumes a producer, and obeys the requests in its recording's folder.

use std::sync::atomic::Ordering::Relaxed;

use gpulap_trace::control::{Control, Request};
use gpulap_trace::host::{now_ns, unix_ns};
use gpulap_trace::record::{Pause, Process};

use crate::Producer;

/// A pause is answered after this long, even if work from before it has still not ended.
const COLLECTION_LIMIT_NS: u64 = 250_000_000;

/// Switches a driver's own recording off, or with `false` on.
pub(crate) type Switch = Box<dyn Fn(bool) + Send>;

impl Producer {
    /// Whether recording is paused.
    #[inline]
    pub fn is_paused(&self) -> bool {
        self.is_paused.load(Relaxed)
    }

    /// Calls `switch` with whether recording is paused: now, and at each change.
    pub fn on_pause(&self, switch: impl Fn(bool) + Send + 'static) {
        let mut switches = self.switches.lock();
        switch(self.is_paused());
        switches.push(Box::new(switch));
    }

    /// Pauses or resumes recording. Work that is submitted after this returns has the new state.
    pub fn set_paused(&self, is_paused: bool) {
        self.set_paused_from(is_paused, now_ns);
    }

    pub(crate) fn set_paused_from(&self, is_paused: bool, at_ns: impl FnOnce() -> u64) {
        let switches = self.switches.lock();
        if self.is_paused() == is_paused {
            return;
        }
        let switch_all = || {
            self.is_paused.store(is_paused, Relaxed);
            switches.iter().for_each(|switch| switch(is_paused));
        };
        // The stream's pause covers all the time in which anything is off, so that no work is
        // missing from a time that it calls recorded.
        if !is_paused {
            switch_all();
        }
        self.sink.pause(&Pause { at_ns: at_ns(), ends: !is_paused });
        if is_paused {
            switch_all();
        }
    }
}

/// Carries out the requests of `gpulap pause` and `gpulap resume`.
pub(crate) struct Listener {
    control: Control,
    process: Process,
    /// The latest request, and the host time at which it was carried out.
    request: Request,
    obeyed_ns: u64,
    is_answer_due: bool,
    answered: Option<u64>,
}

impl Listener {
    /// The request with the number `old_request` was for an earlier run.
    pub(crate) fn new(control: Control, process: Process, old_request: u64) -> Self {
        let request = Request { number: old_request, ..Request::default() };
        Self { control, process, request, obeyed_ns: 0, is_answer_due: false, answered: None }
    }

    /// Reads the request, and returns the state that it asks for, unless that is no news. The
    /// program may also pause and resume by itself, which holds until the next request.
    pub(crate) fn wants_pause(&mut self) -> Option<bool> {
        // Of two commands at once, the one that wrote last holds, whichever number is higher.
        let new = self.control.request().filter(|new| new.number != self.request.number);
        self.request = new.unwrap_or(self.request);
        self.is_answer_due |= new.is_some();
        let has_expired = self.request.until_unix_ns.take_if(|&mut ns| ns <= unix_ns()).is_some();
        (new.is_some() || has_expired).then(|| {
            self.obeyed_ns = now_ns();
            has_expired || !self.request.records
        })
    }

    /// Answers a request that has been carried out. The stream holds all work that was submitted
    /// before `written_until_ns`, so a report that follows a pause misses nothing.
    pub(crate) fn answer(&mut self, written_until_ns: u64) {
        let is_complete = self.request.records
            || written_until_ns > self.obeyed_ns
            || now_ns() > self.obeyed_ns + COLLECTION_LIMIT_NS;
        if self.is_answer_due && is_complete {
            self.is_answer_due = false;
            let earlier = self.answered.replace(self.request.number);
            // The command reports a process that does not answer.
            let _ = self.control.answer(&self.process, self.request.number, earlier);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_request_that_was_numbered_first_but_written_last_holds() {
        let recording = tempfile::tempdir().unwrap();
        let control = Control::of(recording.path());
        let mut listener = Listener::new(control.clone(), Process::default(), 0);
        let file = control.folder().join("request");
        control.send(false, None).unwrap();
        let overtaken = fs::read(&file).unwrap();
        control.send(true, None).unwrap();
        assert_eq!(listener.wants_pause(), Some(false));
        fs::write(&file, overtaken).unwrap();
        assert_eq!([listener.wants_pause(), listener.wants_pause()], [Some(true), None]);
    }
}
