//! Asks for one queue more than the program does, on which the timer fetches clock readings.

use ash::vk;
use gpulap_vulkan_timing::Capabilities;

use crate::raw;

/// A copy of the program's queue infos, with one more queue in one of them.
pub struct SpareQueue {
    pub family: u32,
    /// Its position in that family.
    pub ordinal: u32,
    infos: Vec<vk::DeviceQueueCreateInfo<'static>>,
    _priorities: Vec<f32>,
}

impl SpareQueue {
    /// Takes it from the first of the program's families that runs kernels and has a queue left.
    ///
    /// # Safety
    ///
    /// `info` is valid for a device with these capabilities. Its chains outlive any use of the infos.
    pub unsafe fn find(
        info: &vk::DeviceCreateInfo<'_>,
        capabilities: &Capabilities,
    ) -> Option<Self> {
        // SAFETY: a valid info has this many.
        let asked =
            unsafe { raw::array(info.p_queue_create_infos.cast(), info.queue_create_info_count) };
        let mut infos: Vec<vk::DeviceQueueCreateInfo<'static>> = asked.to_vec();
        let has_one_left = |family| {
            let offered = capabilities.families[family as usize];
            let in_family = asked.iter().filter(|it| it.queue_family_index == family);
            offered.queue_flags.contains(vk::QueueFlags::COMPUTE)
                && offered.timestamp_valid_bits > 0
                && in_family.map(|it| it.queue_count).sum::<u32>() < offered.queue_count
        };
        let grown = infos
            .iter_mut()
            .find(|it| it.flags.is_empty() && has_one_left(it.queue_family_index))?;
        // SAFETY: a valid info has a priority for each of its queues, and at least one queue.
        let mut priorities =
            unsafe { raw::array(grown.p_queue_priorities, grown.queue_count) }.to_vec();
        priorities.push(*priorities.first()?);
        let (family, ordinal) = (grown.queue_family_index, grown.queue_count);
        (grown.queue_count, grown.p_queue_priorities) = (ordinal + 1, priorities.as_ptr());
        Some(Self { family, ordinal, infos, _priorities: priorities })
    }

    /// A device's info, with this queue added.
    pub fn added_to<'a>(&'a self, info: vk::DeviceCreateInfo<'a>) -> vk::DeviceCreateInfo<'a> {
        info.queue_create_infos(&self.infos)
    }
}
