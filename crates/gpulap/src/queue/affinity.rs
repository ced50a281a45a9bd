//! Sets of lanes.

use std::fmt;
use std::ops::BitOr;

/// A set of a device's [lanes](crate::Capabilities::lanes): bit *n* is lane *n*.
///
/// ```
/// # let device = gpulap::Device::open("default")?;
/// let lanes = device.affinity(gpulap::LaneKind::Compute);
/// assert!(lanes.contains(device.queue_on(lanes)?.lane()));
/// # Ok::<(), gpulap::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Affinity(pub u64);

impl Affinity {
    /// The set of all lanes.
    pub const ANY: Self = Self(u64::MAX);

    /// Returns the set of one lane.
    pub const fn lane(number: usize) -> Self {
        Self(if number < u64::BITS as usize { 1 << number } else { 0 })
    }

    /// Whether the set contains this lane.
    pub const fn contains(self, lane: usize) -> bool {
        self.0 & Self::lane(lane).0 != 0
    }
}

impl BitOr for Affinity {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl FromIterator<Self> for Affinity {
    fn from_iter<I: IntoIterator<Item = Self>>(sets: I) -> Self {
        sets.into_iter().fold(Self(0), Self::bitor)
    }
}

impl fmt::Debug for Affinity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Affinity({:#b})", self.0)
    }
}
