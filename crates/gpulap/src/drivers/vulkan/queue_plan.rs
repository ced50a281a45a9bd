//! Which hardware queues a device uses, and which lanes feed them.

use ash::vk::{self, QueueFlags};

use crate::{Lane, LaneKind};

/// The minimum and maximum number of lanes of each kind. Every device gets two compute lanes, so
/// that a program which works on one device finds the lanes that it needs on another.
const COMPUTE_LANES: (u32, u32) = (2, 4);
const TRANSFER_LANES: (u32, u32) = (1, 2);

/// A Vulkan queue's family, and its index in that family.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct QueueLocation {
    pub family: u32,
    pub ordinal: u32,
}

#[derive(Default)]
pub(super) struct QueuePlan {
    /// Empty if the device cannot run kernels.
    pub lanes: Vec<Lane>,
    pub queues: Vec<QueueLocation>,
}

impl QueuePlan {
    /// Each family's `queue_count` is the number that may be used.
    pub fn plan(families: &[vk::QueueFamilyProperties], sparse: bool) -> Self {
        let mut plan = Self::default();
        let usable = || (0..).zip(families).filter(|(_, family)| family.queue_count > 0);
        let with = |flag| usable().filter(move |(_, family)| family.queue_flags.contains(flag));

        let compute = with(QueueFlags::COMPUTE).min_by_key(|(_, family)| {
            (family.timestamp_valid_bits == 0, family.queue_flags.contains(QueueFlags::GRAPHICS))
        });
        let Some(compute) = compute else { return plan };
        plan.add(LaneKind::Compute, compute, COMPUTE_LANES);

        // Video and optical-flow engines can copy too, but are not meant for it.
        let copying = QueueFlags::TRANSFER | QueueFlags::SPARSE_BINDING | QueueFlags::PROTECTED;
        let transfer = with(QueueFlags::TRANSFER).find(|(_, it)| copying.contains(it.queue_flags));
        plan.add(LaneKind::Transfer, transfer.unwrap_or(compute), TRANSFER_LANES);

        let binding = with(QueueFlags::SPARSE_BINDING).min_by_key(|&(index, family)| {
            (plan.used(index) == family.queue_count, plan.used(index) == 0)
        });
        if let Some(family) = binding.filter(|_| sparse) {
            plan.add(LaneKind::Sparse, family, (1, 1));
        }
        plan
    }

    /// Adds lanes on a family's unused queues. When those run out, lanes share the last queue.
    fn add(
        &mut self,
        kind: LaneKind,
        (family, properties): (u32, &vk::QueueFamilyProperties),
        (fewest, most): (u32, u32),
    ) {
        let unused = properties.queue_count - self.used(family);
        for _ in 0..unused.clamp(fewest, most) {
            let ordinal = self.used(family);
            if ordinal < properties.queue_count {
                self.queues.push(QueueLocation { family, ordinal });
            }
            let last = self.queues.iter().rposition(|queue| queue.family == family);
            self.lanes.extend(last.map(|hardware_queue| Lane { kind, hardware_queue }));
        }
    }

    /// How many of a family's queues are used.
    pub fn used(&self, family: u32) -> u32 {
        self.queues.iter().filter(|queue| queue.family == family).count() as u32
    }

    /// The families that are used, each once.
    pub fn families(&self) -> Vec<u32> {
        self.queues.iter().filter(|queue| queue.ordinal == 0).map(|queue| queue.family).collect()
    }

    /// The hardware queue of the first lane of a kind.
    pub fn first(&self, kind: LaneKind) -> Option<usize> {
        self.lanes.iter().find(|lane| lane.kind == kind).map(|lane| lane.hardware_queue)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each lane's hardware queue, family and ordinal.
    fn planned(families: &[(QueueFlags, u32)]) -> Vec<(usize, u32, u32)> {
        let family = |&(flags, queue_count)| vk::QueueFamilyProperties {
            queue_flags: flags | QueueFlags::TRANSFER | QueueFlags::SPARSE_BINDING,
            queue_count,
            timestamp_valid_bits: 64,
            ..Default::default()
        };
        let QueuePlan { lanes, queues } =
            QueuePlan::plan(&Vec::from_iter(families.iter().map(family)), true);
        let numbers = lanes.iter().map(|lane| lane.hardware_queue);
        numbers.map(|number| (number, queues[number].family, queues[number].ordinal)).collect()
    }

    #[test]
    fn lanes_take_specialized_families_and_share_only_when_they_must() {
        let general = QueueFlags::GRAPHICS | QueueFlags::COMPUTE;
        assert_eq!(planned(&[(general, 1)]), [(0, 0, 0); 4]);
        let video = (QueueFlags::VIDEO_DECODE_KHR, 1);
        assert_eq!(
            planned(&[(general, 16), video, (QueueFlags::empty(), 2), (QueueFlags::COMPUTE, 8)]),
            [(0, 3, 0), (1, 3, 1), (2, 3, 2), (3, 3, 3), (4, 2, 0), (5, 2, 1), (6, 3, 4)]
        );
        assert_eq!(planned(&[video]), []);
    }
}
