//! Builds rewritten copies of a kernel on every core, and times them in turns with it.

use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use gpulap::Result;
use gpulap_bench::unstable::{Replay, Rewritten, Timings};
use gpulap_spirv::analysis::{Analysis, WhatIf};

use super::Possible;

/// Refers to one of the copies.
#[derive(Clone, Copy)]
pub(super) struct Plan(usize);

struct Source {
    code: Vec<u32>,
    log_words: usize,
    /// `None` for the kernel's own.
    grid: Option<[u32; 3]>,
    /// Its registers are wanted. Asking for them compiles it again, so that is done in parallel too.
    is_clocked: bool,
}

/// Copies that are still to be built. Their code must come from the passes of [`Analysis`].
#[derive(Default)]
pub(super) struct Copies(Vec<Possible<Source>>);

/// Each copy, with its registers if it is clocked.
pub(super) struct Built(Vec<Possible<(Rewritten, Option<u32>)>>);

pub(super) struct Timed {
    pub built: Built,
    pub timings: Timings,
}

impl Copies {
    pub fn add(&mut self, code: &[u32], log_words: usize) -> Plan {
        self.push(Ok(Source { code: code.into(), log_words, grid: None, is_clocked: false }))
    }

    pub fn add_clocked(&mut self, code: &[u32], log_words: usize) -> Plan {
        self.push(Ok(Source { code: code.into(), log_words, grid: None, is_clocked: true }))
    }

    /// Adds the first of these changes that suits the kernel.
    pub fn add_what_if(&mut self, analysis: &Analysis<'_>, changes: &[WhatIf]) -> Plan {
        let mut source = Err("no change suits its code".into());
        for change in changes {
            let code = change.apply(analysis).map_err(|problem| problem.to_string());
            source = code.map(|code| Source {
                code,
                log_words: WhatIf::LOG_WORDS,
                grid: Some(change.grid(analysis.launch().grid)),
                is_clocked: false,
            });
            if source.is_ok() {
                break;
            }
        }
        self.push(source)
    }

    fn push(&mut self, source: Possible<Source>) -> Plan {
        self.0.push(source);
        Plan(self.0.len() - 1)
    }

    pub fn build(self, replay: &Replay<'_>) -> Built {
        // SAFETY: the passes stay within their logs, and refuse a change that could reach an address.
        let builder = unsafe { replay.builder() };
        let own_grid = replay.variant().grid();
        let results: Vec<OnceLock<_>> = self.0.iter().map(|_| OnceLock::new()).collect();
        let next = AtomicUsize::new(0);
        let work = || {
            while let index = next.fetch_add(1, Relaxed)
                && let Some(source) = self.0.get(index)
            {
                results[index].get_or_init(|| {
                    let Source { code, log_words, grid, is_clocked } =
                        source.as_ref().map_err(String::clone)?;
                    let copy = builder(code, grid.unwrap_or(own_grid), *log_words)
                        .map_err(|error| error.to_string())?;
                    let registers =
                        is_clocked.then(|| copy.kernel().resources().registers).flatten();
                    Ok((copy, registers))
                });
            }
        };
        let threads = thread::available_parallelism().map_or(1, usize::from).min(self.0.len());
        let step = format!("while {} rewritten copies were compiled", self.0.len());
        let crash = replay.attempt(&step, || {
            thread::scope(|scope| {
                for _ in 1..threads {
                    let _ = thread::Builder::new()
                        .name("gpulap-compile".into())
                        .spawn_scoped(scope, work);
                }
                work();
            });
        });
        let problem = crash.err().map(|error| error.to_string()).unwrap_or_default();
        Built(
            results
                .into_iter()
                .map(|result| result.into_inner().unwrap_or_else(|| Err(problem.clone())))
                .collect(),
        )
    }
}

impl Built {
    pub fn get(&self, plan: Plan) -> Possible<&Rewritten> {
        self.0[plan.0].as_ref().map(|(copy, _)| copy).map_err(String::clone)
    }

    pub fn registers(&self, plan: Plan) -> Option<u32> {
        self.0[plan.0].as_ref().ok()?.1
    }

    pub fn time(self, replay: &Replay<'_>) -> Result<Timed> {
        let copies: Vec<_> = self.0.iter().flatten().map(|(copy, _)| copy.clone()).collect();
        Ok(Timed { timings: replay.time(&copies)?, built: self })
    }
}

impl Timed {
    pub fn time_ns(&self, plan: Plan) -> Possible<f64> {
        self.built.get(plan)?;
        let earlier = self.built.0[..plan.0].iter().flatten().count();
        self.timings.rewritten_ns[earlier]
            .ok_or_else(|| "the changed kernel crashed or hung".into())
    }
}
