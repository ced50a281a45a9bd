//! Assertions and helpers that cases share.

use std::fmt::Debug;

use gpulap::{Error, ErrorKind, Queue, Result, Semaphore};

/// Checks that something failed in this way, with each of `words` in its message.
#[track_caller]
pub fn assert_fails<T>(outcome: Result<T>, kind: ErrorKind, words: &[&str]) {
    let Err(error) = outcome else { panic!("it succeeded, and should have failed with {kind:?}") };
    assert_eq!(error.kind(), kind, "{error}");
    for word in words {
        assert!(error.to_string().contains(word), "{word:?} is missing from: {error}");
    }
}

/// Like `assert_eq!`, but prints only the first difference.
#[track_caller]
pub fn assert_same<T: PartialEq + Debug>(found: &[T], expected: &[T], what: impl Debug) {
    assert_eq!(found.len(), expected.len(), "the length of {what:?}");
    if found != expected
        && let Some(at) = found.iter().zip(expected).position(|(found, expected)| found != expected)
    {
        panic!("element {at} of {what:?} is {:?}, not {:?}", found[at], expected[at]);
    }
}

/// Returns an error such as the caller's own code would.
pub fn cause(text: &str) -> Error {
    Error::new(ErrorKind::Other, text)
}

/// Returns random bytes whose period is a prime, and so no multiple of any chunk size.
pub fn noise(bytes: usize, seed: u64) -> Vec<u8> {
    const PRIME: usize = 65_521;
    let mut period = vec![0; bytes.min(PRIME)];
    fastrand::Rng::with_seed(seed).fill(&mut period);
    let mut all = period.repeat(bytes.div_ceil(PRIME));
    all.truncate(bytes);
    all
}

/// Keeps all later operations on a queue pending, in their order, until the gate is opened.
///
/// Dropping the gate fails those operations, so that a failed case does not hang too.
pub struct Gate(Semaphore);

impl Gate {
    pub fn on(queue: &Queue) -> Result<Self> {
        let semaphore = Semaphore::new(0);
        let opened = semaphore.at(1);
        queue.call(move |_| opened.wait()).submit()?;
        Ok(Self(semaphore))
    }

    pub fn open(self) -> Result<()> {
        self.0.signal(1)
    }
}
