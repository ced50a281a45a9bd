//! Captures a node through its [gates](super::gates), which copy memory into a staging area.
//!
//! What to copy must be known before the graph runs. So pointers are followed through memory as it
//! is then, and one that the graph itself stores on its way is missed. The replay shows that.

use std::ops::Range;
use std::sync::atomic::Ordering::Release;
use std::{ptr, slice};

use gpulap_cuda::ask;
use gpulap_cuda::driver::{Driver, Handle};
use gpulap_probe_common::capture::Refusal;

use super::executable::{Executable, Node};
use super::gates::{FOR_EVERY_DEVICE, Slots};
use super::{Capturer, Chosen, ChosenNodes};
use crate::capture::maps::Maps;
use crate::capture::memory::Memory;
use crate::capture::reach::AddressSpace;
use crate::capture::snapshot::{LAUNCH_FAILED, Subject};

const NO_GATES: &str = "an update has put it into a graph that gpulap cannot copy; capture a launch \
                        that comes before the update";

/// The memory before a launch. The graph's own allocations hold nothing yet.
struct Planned<'a> {
    memory: &'a Memory,
    allocations: &'a [Range<u64>],
}

impl AddressSpace for Planned<'_> {
    fn maps(&self) -> Option<Maps> {
        self.memory.maps()
    }

    fn mapping(&self, address: u64) -> Option<(Range<u64>, u64)> {
        let own = self.allocations.iter().find(|range| range.contains(&address));
        own.map(|range| (range.clone(), range.start)).or_else(|| self.memory.mapping(address))
    }

    fn read(&self, start: u64, contents: &mut [u8]) -> Result<(), Refusal> {
        if self.allocations.iter().any(|range| range.contains(&start)) {
            contents.fill(0);
            return Ok(());
        }
        self.memory.read(start, contents)
    }
}

/// What one gate copies, in pinned memory that begins with its list.
struct Staged {
    driver: &'static Driver,
    address: u64,
    /// Each range of the program's, and the address of its copy.
    copies: Vec<(Range<u64>, u64)>,
}

impl Staged {
    fn new(driver: &'static Driver, ranges: &[Range<u64>]) -> Result<Self, Refusal> {
        let list_bytes = size_of::<[u64; 3]>() * (ranges.len() + 1);
        let bytes =
            list_bytes + ranges.iter().map(|it| (it.end - it.start) as usize).sum::<usize>();
        // SAFETY: the answer is a number.
        let address = ask(|out| unsafe { driver.cuMemHostAlloc(out, bytes, FOR_EVERY_DEVICE) })
            .map_err(|error| format!("{bytes} bytes of host memory cannot be pinned ({error})"))?;
        let mut next = address + list_bytes as u64;
        let mut place = |range: &Range<u64>| {
            next += range.end - range.start;
            (range.clone(), next - (range.end - range.start))
        };
        let copies = Vec::from_iter(ranges.iter().map(&mut place));
        let entries = copies.iter().map(|(from, to)| [from.start, *to, from.end - from.start]);
        for (position, entry) in entries.chain([[0; 3]]).enumerate() {
            // SAFETY: the memory is aligned, and has room for the list.
            unsafe {
                ptr::with_exposed_provenance_mut::<[u64; 3]>(address as usize)
                    .add(position)
                    .write(entry)
            };
        }
        Ok(Self { driver, address, copies })
    }

    fn find(&self, address: u64) -> Option<&(Range<u64>, u64)> {
        self.copies.iter().find(|(range, _)| range.contains(&address))
    }
}

impl AddressSpace for Staged {
    fn mapping(&self, address: u64) -> Option<(Range<u64>, u64)> {
        self.find(address).map(|(range, _)| (range.clone(), range.start))
    }

    fn read(&self, start: u64, contents: &mut [u8]) -> Result<(), Refusal> {
        let found = self.find(start).filter(|it| start + contents.len() as u64 <= it.0.end);
        let (range, copy) =
            found.ok_or_else(|| format!("its memory at {start:#x} was not copied"))?;
        let from = ptr::with_exposed_provenance((copy + (start - range.start)) as usize);
        // SAFETY: those bytes are within our memory, and the gate has ended.
        contents.copy_from_slice(unsafe { slice::from_raw_parts(from, contents.len()) });
        Ok(())
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        // SAFETY: the memory is ours, and no gate will use it again.
        let _ = unsafe { self.driver.cuMemFreeHost(self.address) };
    }
}

struct Armed {
    chosen: Chosen,
    subject: Subject,
    slots: Slots,
    staged: [Staged; 2],
}

impl Armed {
    fn new(
        capturer: &Capturer,
        node: &Node,
        chosen: &Chosen,
        planned: &Planned<'_>,
    ) -> Result<Self, Refusal> {
        let slots = node.gates.ok_or(NO_GATES)?;
        let subject = node.subject(capturer, chosen)?;
        let ranges = Vec::from_iter(subject.reach(planned)?.into_iter().map(|it| it.range));
        let stage = || Staged::new(capturer.probe.driver, &ranges);
        let staged = [stage()?, stage()?];
        slots.iter().zip(&staged).for_each(|(slot, it)| slot.store(it.address, Release));
        Ok(Self { chosen: chosen.clone(), subject, slots, staged })
    }

    fn end(self, ended: &Result<Memory, Refusal>) {
        let Self { chosen, subject, slots, staged } = self;
        slots.iter().for_each(|slot| slot.store(0, Release));
        if let Err(refusal) = ended {
            // A gate may still be running.
            std::mem::forget(staged);
            return chosen.refuse(refusal);
        }
        let [before, after] = &staged;
        if let Err(refusal) = subject.save(before).and_then(|snapshot| snapshot.finish(after)) {
            chosen.refuse(&refusal);
        }
    }
}

/// Tells the gates what to copy in the launch that has been entered on this stream, and returns
/// what to do when that call has returned.
pub fn arm(
    capturer: &Capturer,
    graph: &Executable,
    chosen: &ChosenNodes,
    stream: Handle,
) -> Result<impl FnOnce(bool) + use<>, Refusal> {
    let planned = Planned { memory: &Memory::after(stream)?, allocations: &graph.allocations };
    let arm = |(position, chosen): &(usize, Chosen)| {
        let armed = Armed::new(capturer, &graph.nodes[*position], chosen, &planned);
        armed.map_err(|refusal| chosen.refuse(&refusal)).ok()
    };
    let armed = Vec::from_iter(chosen.iter().filter_map(arm));
    Ok(move |was_launched| {
        let ended = if was_launched { Memory::after(stream) } else { Err(LAUNCH_FAILED.into()) };
        armed.into_iter().for_each(|armed| armed.end(&ended));
    })
}
