//! Runs variants one dispatch at a time. Each dispatch is a step that a crash can be traced to.

use std::time::{Duration, Instant};

use gpulap::{Commands, Device, ErrorKind, Queue, Result, Timepoint};

use crate::blob::Blob;
use crate::buffers::{DeviceBuffers, commands};
use crate::inputs::Inputs;
use crate::instrumented::{Instrumented, Log};
use crate::isolation::Fault;
use crate::variant::Fitted;
use crate::{Worker, about, built_in};

pub(crate) const INSTRUMENTED_SLOWDOWN: u32 = 4;

/// Waits for a variant's work with a timeout, and logs each step for the supervisor.
#[derive(Clone, Copy)]
pub(crate) struct Watchdog<'a> {
    pub worker: Option<&'a Worker>,
    pub timeout: Duration,
    /// How many times longer than the timeout it waits.
    timeout_factor: u32,
}

impl<'a> Watchdog<'a> {
    pub fn new(worker: Option<&'a Worker>, timeout: Duration) -> Self {
        Self { worker, timeout, timeout_factor: 1 }
    }

    /// A watchdog for our own kernels, which are known to end.
    pub fn for_built_ins() -> Self {
        Self::new(None, Duration::from_secs(30))
    }

    /// Does one step with a variant.
    pub fn attempt<T>(
        &self,
        fitted: &Fitted,
        step: &str,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if let Some(fault) = self.faults_of(fitted).iter().find(|fault| fault.step == step) {
            return Err(error!(
                Driver,
                "{} has failed {step}: {}", fitted.variant.name, fault.cause
            ));
        }
        match self.worker {
            Some(worker) => worker.attempt(&fitted.subject, step, work),
            None => work(),
        }
    }

    /// The steps in which a variant has ended earlier workers.
    pub fn faults_of(&self, fitted: &Fitted) -> &'a [Fault] {
        self.worker.map_or(&[], |worker| worker.faults_of(&fitted.subject))
    }

    /// Waits for `end`. `name` is what an error calls the work.
    pub fn wait(&self, queue: &Queue, end: &Timepoint, name: &str) -> Result<()> {
        end.wait_timeout(self.timeout.saturating_mul(self.timeout_factor)).map_err(|error| match error.kind() {
            ErrorKind::TimedOut => {
                // Closing the device would wait for the kernel.
                std::mem::forget(queue.clone());
                let timeout = self.timeout;
                error!(
                    TimedOut,
                    "{name} has not ended after {timeout:?}, and may never; if it is only slow, \
                     raise the timeout"
                )
            }
            _ => about(format_args!("while {name} ran"))(error),
        })
    }
}

pub(crate) struct Runner<'a> {
    pub buffers: DeviceBuffers<'a>,
    pub watchdog: Watchdog<'a>,
    /// How long the host waited for the last dispatch.
    pub last_wait: Duration,
}

impl<'a> Runner<'a> {
    pub fn new(buffers: DeviceBuffers<'a>, watchdog: Watchdog<'a>) -> Self {
        Self { buffers, watchdog, last_wait: Duration::ZERO }
    }

    pub fn device(&self) -> &Device {
        self.buffers.queue.device()
    }

    /// Whether a variant has ended an earlier worker in this step.
    pub fn has_faulted(&self, fitted: &Fitted, step: &str) -> bool {
        self.watchdog.faults_of(fitted).iter().any(|fault| fault.step == step)
    }

    /// Does some work with another timeout, if a worker can survive that.
    pub fn with_timeout<T>(&mut self, timeout: Duration, work: impl FnOnce(&mut Self) -> T) -> T {
        let usual = self.watchdog;
        if usual.worker.is_some() {
            self.watchdog.timeout = timeout;
        }
        let outcome = work(self);
        self.watchdog = usual;
        outcome
    }

    /// Runs one dispatch, and returns each memory's contents afterwards.
    pub fn run(&mut self, fitted: &Fitted, inputs: &Inputs, step: &str) -> Result<Vec<Blob>> {
        self.buffers.load(inputs)?;
        let mut commands = commands(&self.buffers.queue);
        built_in::poison_shared_memory(self.device(), &mut commands)?;
        self.buffers.set_variables(&mut commands, fitted)?;
        self.buffers.dispatch(&mut commands, fitted, inputs, 0)?;
        self.finish(fitted, commands, step)?;
        self.buffers.read(fitted, inputs, 0)
    }

    /// Runs a variant's instrumented code, in which no access can leave its buffer.
    pub fn inspect(
        &mut self,
        fitted: &Fitted,
        instrumented: &Instrumented,
        inputs: &Inputs,
        step: &str,
    ) -> Result<Log> {
        self.buffers.load(inputs)?;
        let mut commands = commands(&self.buffers.queue);
        let log =
            self.buffers.dispatch_instrumented(&mut commands, fitted, instrumented, inputs)?;
        // Without a worker there is no second try, so the slower code gets more time.
        match self.watchdog.worker {
            Some(_) => self.finish(fitted, commands, step)?,
            None => self.finish_slow(fitted, commands, step)?,
        }
        Ok(log)
    }

    /// Like [`Self::finish`], for code that is far slower to compile and run than the user's own.
    pub fn finish_slow(&mut self, fitted: &Fitted, commands: Commands, step: &str) -> Result<()> {
        let usual = self.watchdog;
        self.watchdog.timeout_factor = INSTRUMENTED_SLOWDOWN;
        let finished = self.finish(fitted, commands, step);
        self.watchdog = usual;
        finished
    }

    /// Submits a variant's commands as one step, and waits for them.
    pub fn finish(&mut self, fitted: &Fitted, commands: Commands, step: &str) -> Result<()> {
        let queue = &self.buffers.queue;
        let watchdog = self.watchdog;
        // The uploads are no part of the variant's time.
        queue.tail().wait()?;
        let began = Instant::now();
        watchdog.attempt(fitted, step, || {
            watchdog.wait(queue, &queue.run(commands).submit()?, &fitted.variant.name)
        })?;
        self.last_wait = began.elapsed();
        Ok(())
    }
}
