//! Simulates the writes of gpulap's instrumented kernels and of its resolve kernel.

use ash::vk::{self, Handle};
use gpulap_spirv::clock::{CELL_BYTES, resolve_kernel};

use crate::simulation::{Place, Simulation, Time, counter_at};
use crate::{CONFIG, Driver, ShaderClock, complain};

/// `OpReadClockKHR` with its length.
const READ_CLOCK: u32 = 4 << 16 | 5056;

/// `OpAtomicCompareExchange`, with which a kernel counts through the wraps of a 32-bit clock.
const COMPARE_EXCHANGE: u32 = 9 << 16 | 230;

/// A handle's bit that makes every workgroup read the start.
const UNORDERED: u64 = 1 << 2;

/// The last 8 bytes of the device's push constants.
const HANDLE_OFFSET: u32 = 120;

/// A grid of this many workgroups reaches the compute units whose clocks are skewed.
const WIDE_GROUPS: u32 = 64;
const SKEW_NS: Time = 1_000_000;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Code {
    #[default]
    Plain,
    Instrumented,
    Resolve,
}

impl Code {
    pub fn of(words: &[u32]) -> Self {
        if words.contains(&READ_CLOCK) {
            if words.contains(&COMPARE_EXCHANGE) {
                complain("a kernel takes the whole clock for a truncated one");
            }
            Self::Instrumented
        } else if words == resolve_kernel() {
            Self::Resolve
        } else {
            Self::Plain
        }
    }

    /// Where it takes an address from gpulap.
    pub fn input_offset(self) -> Option<u32> {
        match self {
            Self::Plain => None,
            Self::Instrumented => Some(HANDLE_OFFSET),
            Self::Resolve => Some(0),
        }
    }
}

/// A buffer's handle is the upper half of its addresses.
pub fn address_of(buffer: vk::Buffer) -> u64 {
    buffer.as_raw() << 32
}

fn place(address: u64) -> Place {
    (vk::Buffer::from_raw(address >> 32), address & u64::from(u32::MAX))
}

impl Simulation {
    /// `input` is what has been pushed for it since the last dispatch.
    pub fn run_code(&mut self, code: Code, input: Option<u64>, groups: u32, times: [Time; 2]) {
        match (code, input) {
            (Code::Plain, _) | (Code::Instrumented, Some(0)) => {}
            (_, None) => complain("a kernel of gpulap's runs without its push constant"),
            (Code::Instrumented, Some(handle)) => self.read_clock(handle, groups, times),
            (Code::Resolve, Some(table)) => {
                for entry in (0..u64::from(groups)).map(|group| table + group * CELL_BYTES) {
                    let [handle, _] = self.exchange(entry, [0; 2]);
                    let reading = self.exchange(handle & !(CELL_BYTES - 1), [0; 2]);
                    self.exchange(entry, reading);
                }
            }
        }
    }

    fn read_clock(&mut self, handle: u64, groups: u32, [mut start, mut end]: [Time; 2]) {
        if CONFIG.driver == Driver::Radv && handle & UNORDERED == 0 {
            // The workgroups with the lowest ids were not the first to begin.
            start = start.midpoint(end);
        }
        if CONFIG.shader_clock == ShaderClock::Skewed && groups >= WIDE_GROUPS {
            end += SKEW_NS;
        }
        let is_stopped = CONFIG.shader_clock == ShaderClock::Stopped;
        let [start, end] =
            [start, end].map(|ns| if is_stopped { 1 } else { counter_at(ns as i64) });
        let cell = handle & !(CELL_BYTES - 1);
        let [earlier_start, earlier_end] = self.exchange(cell, [0; 2]);
        self.exchange(cell, [earlier_start.max(!start), earlier_end.max(end)]);
    }

    fn exchange(&mut self, address: u64, mut words: [u64; 2]) -> [u64; 2] {
        let (stored, _) = self.bytes_at(place(address)).as_chunks_mut();
        for (word, stored) in words.iter_mut().zip(stored) {
            *word = u64::from_ne_bytes(std::mem::replace(stored, word.to_ne_bytes()));
        }
        words
    }
}
