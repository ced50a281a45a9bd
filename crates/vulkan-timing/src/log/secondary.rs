//! Logs the execution of secondary command buffers.
//!
//! A secondary's times stay where they are until the submission's resolve pass. They are moved only
//! if it is about to run a second time. That uses transfer commands, because a dispatch of ours
//! would count in the program's queries, and could be skipped by its conditional rendering.

use std::sync::Arc;

use ash::prelude::VkResult;

use super::{Call, CallTimes, CommandLog, LogBuilder, MovedTimes, Step};
use crate::commands::{Commands, Scope};
use crate::queries::Queries;

impl LogBuilder {
    /// Whether [`Self::call`] would record commands. Earlier calls must be recorded by then.
    pub fn call_needs_commands(&self, secondary: &Arc<CommandLog>) -> bool {
        secondary.with_calls().any(|log| self.in_place.contains_key(&log.key()))
    }

    /// Call this before the execution of a secondary command buffer.
    pub fn call(&mut self, secondary: &Arc<CommandLog>) {
        self.end_repeats();
        let mut mixed = false;
        for log in secondary.with_calls() {
            if let Some(earlier) = self.in_place.remove(&log.key()) {
                let moved = (!secondary.resumes_rendering).then(|| self.move_times(log).ok());
                self.log.calls[earlier].times = match moved.flatten() {
                    Some(moved) => CallTimes::Moved(Arc::new(moved)),
                    None => {
                        mixed = true;
                        CallTimes::Lost
                    }
                };
            }
        }

        let first = Call { log: Arc::clone(secondary), times: CallTimes::InPlace };
        for mut call in [first].into_iter().chain(secondary.calls.iter().cloned()) {
            if mixed {
                call.times = CallTimes::Lost;
            }
            // Cells that are not cleared would corrupt the next execution's times too.
            if call.log.has_times() && !matches!(call.times, CallTimes::Moved(_)) {
                self.in_place.insert(call.log.key(), self.log.calls.len());
            }
            self.log.calls.push(call);
        }
        self.log_gap();
        self.log.list.steps.push(Step::Call);
        self.log.dispatches += secondary.dispatches;
        self.log.resumes_rendering |= secondary.resumes_rendering;
        // It is not known how the secondary ends.
        self.suspends_rendering = true;
        self.log.has_other_work = true;
        self.forget_timestamp();
    }

    fn move_times(&mut self, from: &CommandLog) -> VkResult<MovedTimes> {
        let timer = &*self.timer;
        let log = &mut self.log;
        // SAFETY: see `new`. A secondary with times holds commands that are valid only outside a
        // render pass, on a queue that can also copy.
        let commands = unsafe { Commands::new(&timer.gpu, self.buffer) };
        commands.barrier(Scope::ALL, Scope::TRANSFERS);
        let mut stage = |queries: &Queries| {
            let ranges = log.staging.copy_queries(commands, &timer.host_pages, queries.ranges())?;
            VkResult::Ok(log.staging.regions(&ranges))
        };
        let moved = stage(&from.timestamps).and_then(|timestamps| {
            let statistics = stage(&from.statistics)?;
            let slots = log.cells.move_from(commands, &timer.device_pages, &from.cells)?;
            Ok(MovedTimes { slots, timestamps, statistics })
        });
        commands.barrier(Scope::TRANSFERS, Scope::ALL);
        moved
    }
}
