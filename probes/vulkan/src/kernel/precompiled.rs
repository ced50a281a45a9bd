//! Pipelines that are made from a driver's binaries or from a module's identifier, with no code.

use std::ptr;

use crate::device::Device;
use crate::hooks::typed;
use crate::{chain, newer as vk, raw};

/// If a pipeline is precompiled, returns words that identify it in every run.
///
/// # Safety
///
/// `info` is valid for this device.
pub unsafe fn precompiled_identity(
    device: &Device,
    info: &vk::ComputePipelineCreateInfo<'_>,
) -> Option<Vec<u32>> {
    type Identifier<'a> = vk::PipelineShaderStageModuleIdentifierCreateInfoEXT<'a>;
    // SAFETY: the caller promises valid chains, whose arrays are as long as they say.
    let bytes: Vec<u8> = unsafe {
        let binaries = chain::find::<vk::PipelineBinaryInfoKHR>(info.p_next);
        match binaries.filter(|it| it.binary_count > 0) {
            Some(it) => raw::array(it.p_pipeline_binaries, it.binary_count)
                .iter()
                .flat_map(|&binary| key(device, binary))
                .collect(),
            None => {
                let it = chain::find::<Identifier<'_>>(info.stage.p_next)
                    .filter(|it| it.identifier_size > 0)?;
                raw::array(it.p_identifier, it.identifier_size).into()
            }
        }
    };
    // With one byte in each word, the result cannot be mistaken for SPIR-V.
    Some(bytes.into_iter().map(u32::from).collect())
}

/// # Safety
///
/// `binary` is a live pipeline binary of this device.
unsafe fn key(device: &Device, binary: u64) -> Vec<u8> {
    let header = vk::Header::of::<vk::PipelineBinaryDataInfoKHR>();
    let info = vk::PipelineBinaryDataInfoKHR { header, pipeline_binary: binary };
    let header = vk::Header::of::<vk::PipelineBinaryKeyKHR>();
    let mut key = vk::PipelineBinaryKeyKHR { header, key_size: 0, key: [0; 32] };
    // SAFETY: the function is looked up by its name. Given no room for data, it writes only the key
    // and the data's size.
    unsafe {
        let found = (device.get_proc_addr)(device.handle, c"vkGetPipelineBinaryDataKHR".as_ptr());
        if let Some(get) = typed::<vk::PFN_vkGetPipelineBinaryDataKHR>(found) {
            let _ = get(device.handle, &info, &mut key, &mut 0, ptr::null_mut());
        }
    }
    key.key.into_iter().take(key.key_size as usize).collect()
}
