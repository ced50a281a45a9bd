//! What the driver's compiler says of a pipeline.

use std::ptr;

use ash::khr::pipeline_executable_properties::DeviceFn;
use ash::vk::{self, PipelineExecutableStatisticFormatKHR as Format};
use gpulap_trace::record::Statistic;

/// Returns registers, shared memory and the like, or nothing if the driver does not report them.
///
/// # Safety
///
/// The compute pipeline is a live one of the functions' device, and was created to capture
/// statistics.
pub unsafe fn statistics(
    functions: &DeviceFn,
    device: vk::Device,
    pipeline: vk::Pipeline,
) -> Vec<Statistic> {
    let list = functions.get_pipeline_executable_properties_khr;
    let get = functions.get_pipeline_executable_statistics_khr;
    let (mut executables, mut count) = (0, 0);
    let whole = vk::PipelineInfoKHR::default().pipeline(pipeline);
    let first = vk::PipelineExecutableInfoKHR::default().pipeline(pipeline);
    // SAFETY: the feature is enabled, the first executable is asked for only if there is one, and
    // the array is as long as `count` says.
    let mut all = unsafe {
        let _ = list(device, &whole, &mut executables, ptr::null_mut());
        if executables == 0 || get(device, &first, &mut count, ptr::null_mut()).result().is_err() {
            return Vec::new();
        }
        let mut all = vec![vk::PipelineExecutableStatisticKHR::default(); count as usize];
        let _ = get(device, &first, &mut count, all.as_mut_ptr());
        all
    };
    all.truncate(count as usize);
    all.iter().filter_map(to_record).collect()
}

fn to_record(statistic: &vk::PipelineExecutableStatisticKHR<'_>) -> Option<Statistic> {
    // SAFETY: the format says which member the driver wrote, and all began as zeros.
    let value = unsafe {
        match statistic.format {
            Format::BOOL32 => statistic.value.b32.into(),
            Format::INT64 => statistic.value.i64 as f64,
            Format::UINT64 => statistic.value.u64 as f64,
            Format::FLOAT64 => statistic.value.f64,
            _ => return None,
        }
    };
    let name = statistic.name_as_c_str().ok().filter(|name| !name.is_empty())?;
    Some(Statistic { name: name.to_string_lossy().into_owned(), value })
}
