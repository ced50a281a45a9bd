//! Reads the host lanes.

use prost::Message;

use super::blocks::for_each_record;
use super::wire::Refill;
use super::{Findings, Recording};
use crate::record::{Memory, Record, Submit};

/// A call that the program made. The record's own numbers and times are its stream's.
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
}

impl Recording {
    /// Gives `visit` every call, one stream after another.
    ///
    /// Calls on a queue or device whose record was lost are left out.
    pub fn for_each_call(&self, mut visit: impl FnMut(Call<'_>)) -> Findings {
        let mut findings = Findings::default();
        let mut submit = Submit::default();
        for (position, stream) in self.streams.iter().enumerate() {
            let damaged = for_each_record(&stream.source, &stream.host_blocks, |kind, bytes| {
                match kind {
                    Submit::KIND => {
                        submit.refill(bytes)?;
                        if let Some(&queue) = stream.queues.get(&submit.queue) {
                            visit(Call::Submit { queue, record: &submit });
                        }
                    }
                    Memory::KIND => {
                        let record = &Memory::decode(bytes)?;
                        if let Some(&device) = stream.devices.get(&record.device) {
                            visit(Call::Memory { device, record });
                        }
                    }
                    _ => {}
                }
                Ok(())
            });
            findings.add_damage(position, damaged);
        }
        findings
    }
}
