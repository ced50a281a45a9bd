//! Reads the host channels.

use std::collections::BTreeMap;

use prost::Message;

use super::blocks::for_each_record;
use super::wire::Refill;
use super::{Findings, Recording, StackId, Stream, Window};
use crate::record::{Memory, MemoryAction, Record, Submit, Wait};

/// A call that the program made. The numbers and times inside the record are those of its stream.
#[derive(Clone, Copy, Debug)]
pub enum Call<'a> {
    /// It handed work to a queue.
    Submit {
        /// The position in [`Recording::queues`].
        queue: usize,
        /// The details.
        record: &'a Submit,
    },
    /// It allocated, freed or bound memory.
    Memory {
        /// The position in [`Recording::devices`].
        device: usize,
        /// The details.
        record: &'a Memory,
    },
    /// It was held up in the driver.
    Wait {
        /// The position in [`Recording::streams`].
        stream: usize,
        /// The stack that made the call, if known.
        stack: Option<StackId>,
        /// The details.
        record: &'a Wait,
    },
}

impl Recording {
    /// Calls `visit` with every call, one stream after another.
    ///
    /// Calls on a queue or device whose record was lost are left out.
    pub fn for_each_call(&self, mut visit: impl FnMut(Call<'_>)) -> Findings {
        let mut findings = Findings::default();
        for (position, stream) in self.streams.iter().enumerate() {
            findings.add_damage(position, stream.for_each_call(position, self.window, &mut visit));
        }
        findings
    }
}

impl Stream {
    /// Calls `visit` with every wait and its stack, even outside the recording's window, since a
    /// wait that began before the window may reach into it.
    pub fn for_each_wait(&self, mut visit: impl FnMut(&Wait, Option<StackId>)) {
        let mut wait = Wait::default();
        for_each_record(&self.source, &self.host_blocks, |kind, bytes| {
            if kind == Wait::KIND {
                wait.clear();
                wait.merge(bytes)?;
                visit(&wait, self.stack(wait.stack));
            }
            Ok(())
        });
    }

    /// Returns how many blocks were damaged. `stream` is its own position.
    fn for_each_call(
        &self,
        stream: usize,
        window: Window,
        visit: &mut impl FnMut(Call<'_>),
    ) -> u64 {
        let mut submit = Submit::default();
        let mut inherited = Some(Inherited::default());
        let damaged = for_each_record(&self.source, &self.host_blocks, |kind, bytes| {
            match kind {
                Submit::KIND => {
                    submit.refill(bytes)?;
                    if let Some(&queue) = self.queues.get(&submit.queue)
                        && window.contains(self.epoch.rebase(submit.at_ns))
                    {
                        visit(Call::Submit { queue, record: &submit });
                    }
                }
                Wait::KIND => {
                    let record = Wait::decode(bytes)?;
                    if window.contains(self.epoch.rebase(record.at_ns)) {
                        visit(Call::Wait {
                            stream,
                            stack: self.stack(record.stack),
                            record: &record,
                        });
                    }
                }
                Memory::KIND => {
                    let record = Memory::decode(bytes)?;
                    let Some(&device) = self.devices.get(&record.device) else { return Ok(()) };
                    let at_ns = self.epoch.rebase(record.at_ns);
                    match &mut inherited {
                        Some(earlier) if window.begins_after(at_ns) => earlier.add(device, record),
                        // Threads write their records a little out of order, so one that is from
                        // before the window may still come.
                        _ if window.contains(at_ns) || window.begins_after(at_ns) => {
                            self.visit_inherited(inherited.take(), window, visit);
                            visit(Call::Memory { device, record: &record });
                        }
                        _ => {}
                    }
                }
                _ => {}
            }
            Ok(())
        });
        self.visit_inherited(inherited, window, visit);
        damaged
    }

    fn visit_inherited(
        &self,
        inherited: Option<Inherited>,
        window: Window,
        visit: &mut impl FnMut(Call<'_>),
    ) {
        let (Some(inherited), Some(from_ns)) = (inherited, window.from_ns) else { return };
        let at_ns = self.epoch.host_ns(from_ns.saturating_sub(1));
        for ((device, _), record) in inherited.0 {
            visit(Call::Memory { device, record: &Memory { at_ns, ..record } });
        }
    }
}

/// The allocations that are live as a window begins, by device and number.
#[derive(Default)]
struct Inherited(BTreeMap<(usize, u64), Memory>);

impl Inherited {
    fn add(&mut self, device: usize, record: Memory) {
        let key = (device, record.allocation);
        match MemoryAction::try_from(record.action) {
            Ok(MemoryAction::Allocate) => _ = self.0.insert(key, record),
            Ok(MemoryAction::Free) => _ = self.0.remove(&key),
            _ => {}
        }
    }
}
