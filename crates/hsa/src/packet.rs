//! The 64-byte packets of a queue, as `hsa.h` lays them out.

use crate::runtime::Signal;

const VENDOR: u8 = 0;
const DISPATCH: u8 = 2;
const BARRIER_AND: u8 = 3;

/// The formats of AMD's vendor packets, in their third byte.
const BARRIER_VALUE: u8 = 2;
const EXTENDED_DISPATCH: u8 = 3;

const BARRIER_BIT: u16 = 1 << 8;
/// The acquire and release scopes, two bits each.
const FENCES: u16 = 0b1111 << 9;

const SYSTEM_FENCES: u16 = 0b1010 << 9;

/// Every kind of packet has its completion signal here.
const COMPLETION_SIGNAL: usize = 56;

/// A packet of any kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C, align(8))]
pub struct Packet([u8; 64]);

impl Packet {
    /// A packet that waits for all earlier ones of its queue, and holds back all later ones.
    pub fn barrier() -> Self {
        Self([0; 64]).with_header(u16::from(BARRIER_AND) | BARRIER_BIT)
    }

    /// A packet of your own, such as a vendor packet that starts hardware counters.
    ///
    /// # Safety
    ///
    /// The device will carry it out. It must be a valid packet, and the memory and signals that it
    /// names must be fit for that until it has completed.
    pub unsafe fn from_bytes(bytes: [u8; 64]) -> Self {
        Self(bytes)
    }

    /// Its bytes.
    pub fn as_bytes(&self) -> &[u8; 64] {
        &self.0
    }

    /// A barrier after which the host sees all that the earlier packets have written.
    pub(crate) fn fence() -> Self {
        Self::barrier().with_header(Self::barrier().header() | SYSTEM_FENCES)
    }

    fn vendor_format(&self) -> Option<u8> {
        (self.0[0] == VENDOR).then_some(self.0[2])
    }

    /// Whether it is a vendor's packet that is neither a barrier nor a dispatch, as far as is known.
    pub(crate) fn is_unknown(&self) -> bool {
        self.vendor_format().is_some_and(|format| format != BARRIER_VALUE)
    }

    /// On an agent that is no GPU, the format of an extended dispatch means something else.
    pub(crate) fn as_dispatch(&self, is_on_gpu: bool) -> Option<DispatchPacket> {
        let is_extended = is_on_gpu && self.vendor_format() == Some(EXTENDED_DISPATCH);
        (self.0[0] == DISPATCH || is_extended).then_some(DispatchPacket(*self))
    }

    /// For a packet that is not a dispatch, whether the next packet must wait for all earlier ones.
    pub(crate) fn blocks_later_packets(&self) -> bool {
        self.header() & BARRIER_BIT != 0
    }

    pub(crate) fn completion_signal(&self) -> Option<Signal> {
        Signal::new(u64::from_le_bytes(self.field(COMPLETION_SIGNAL)))
    }

    pub(crate) fn completing(mut self, signal: Signal) -> Self {
        self.0[COMPLETION_SIGNAL..].copy_from_slice(&signal.get().to_le_bytes());
        self
    }

    /// A barrier that completes this packet's signal in its place, with the same fences. It waits
    /// by its barrier bit and not on our signal, which may have been reused by then.
    pub(crate) fn signal_barrier(&self) -> Option<Self> {
        let barrier = Self::barrier();
        let fenced = barrier.with_header(barrier.header() | self.header() & FENCES);
        Some(fenced.completing(self.completion_signal()?))
    }

    fn header(&self) -> u16 {
        u16::from_le_bytes(self.field(0))
    }

    fn with_header(mut self, header: u16) -> Self {
        self.0[..2].copy_from_slice(&header.to_le_bytes());
        self
    }

    fn field<const N: usize>(&self, offset: usize) -> [u8; N] {
        std::array::from_fn(|byte| self.0[offset + byte])
    }
}

/// A packet that dispatches a kernel, as the program wrote it: HSA's own, or AMD's extended one.
///
/// It is only to be read. Running it again takes the unsafe [`Packet::from_bytes`]:
///
/// ```compile_fail,E0624
/// fn again(dispatch: &gpulap_hsa::DispatchPacket) -> gpulap_hsa::Packet {
///     *dispatch.packet()
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DispatchPacket(Packet);

impl DispatchPacket {
    /// Its bytes.
    pub fn as_bytes(&self) -> &[u8; 64] {
        self.0.as_bytes()
    }

    /// This is private, because a tool could insert the packet again after its arguments are freed.
    pub(crate) fn packet(&self) -> &Packet {
        &self.0
    }

    /// Whether it waits for all earlier packets of its queue.
    pub fn has_barrier(&self) -> bool {
        self.0.header() & BARRIER_BIT != 0
    }

    /// Work-items in a workgroup.
    pub fn workgroup_size(&self) -> [u32; 3] {
        self.axes(|axis| self.half_word(4 + 2 * axis))
    }

    /// Whether it is an `hsa_amd_ext_kernel_dispatch_packet_t`, which counts its grid in clusters.
    pub fn is_extended(&self) -> bool {
        self.0.0[0] == VENDOR
    }

    /// Work-items in the grid, up to `u32::MAX` on each axis.
    pub fn grid_size(&self) -> [u32; 3] {
        if self.is_extended() {
            let groups = self.groups();
            let workgroup = self.workgroup_size();
            return std::array::from_fn(|axis| groups[axis].saturating_mul(workgroup[axis]));
        }
        self.axes(|axis| self.word(12 + 4 * axis))
    }

    /// Workgroups in the grid. The last on an axis may be partly filled.
    pub fn groups(&self) -> [u32; 3] {
        if self.is_extended() {
            let clusters = [self.word(12), self.half_word(16), self.half_word(18)];
            return self.axes(|axis| clusters[axis].saturating_mul(self.0.0[20 + axis].into()));
        }
        let grid = self.grid_size();
        let workgroup = self.workgroup_size();
        std::array::from_fn(|axis| grid[axis].div_ceil(workgroup[axis].max(1)))
    }

    /// Scratch memory for each work-item.
    pub fn private_bytes(&self) -> u32 {
        self.word(24)
    }

    /// Shared memory for each workgroup, static and dynamic.
    pub fn group_bytes(&self) -> u32 {
        self.word(28)
    }

    /// The address of the kernel's descriptor.
    pub fn kernel_object(&self) -> u64 {
        u64::from_le_bytes(self.0.field(32))
    }

    /// The address of the kernel's arguments.
    pub fn arguments_address(&self) -> u64 {
        u64::from_le_bytes(self.0.field(40))
    }

    fn half_word(&self, offset: usize) -> u32 {
        u16::from_le_bytes(self.0.field(offset)).into()
    }

    fn word(&self, offset: usize) -> u32 {
        u32::from_le_bytes(self.0.field(offset))
    }

    /// Programs often leave zeros on the axes that they do not use.
    fn axes(&self, read: impl Fn(usize) -> u32) -> [u32; 3] {
        let setup = self.0.0[if self.is_extended() { 3 } else { 2 }];
        let dimensions = usize::from(setup & 0b11).max(1);
        std::array::from_fn(|axis| if axis < dimensions { read(axis) } else { 1 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dispatch(dimensions: u8, workgroup: [u16; 3], grid: [u32; 3]) -> DispatchPacket {
        let mut bytes = [0; 64];
        bytes[..3].copy_from_slice(&[DISPATCH, 0b1_0100, dimensions]);
        bytes[4..10].copy_from_slice(workgroup.map(u16::to_le_bytes).as_flattened());
        bytes[12..24].copy_from_slice(grid.map(u32::to_le_bytes).as_flattened());
        Packet(bytes).as_dispatch(true).unwrap()
    }

    #[test]
    fn a_partly_filled_group_counts_and_an_unused_axis_is_one() {
        assert_eq!(dispatch(2, [64, 4, 0], [65, 8, 0]).groups(), [2, 2, 1]);
        assert_eq!(dispatch(3, [0, 1, 1], [u32::MAX, 1, 0]).groups(), [u32::MAX, 1, 0]);
    }

    #[test]
    fn a_signal_barrier_has_the_signal_and_the_fences() {
        let plain = dispatch(1, [1; 3], [1; 3]).0;
        assert_eq!(plain.signal_barrier(), None);
        let signal_barrier = plain.completing(Signal::new(77).unwrap()).signal_barrier().unwrap();
        assert_eq!(
            (signal_barrier.header(), signal_barrier.completion_signal()),
            (0x1503, Signal::new(77))
        );
    }
}
