//! Conversions between our terms and Vulkan's.

use std::ffi::CString;
use std::fmt::Display;

use ash::prelude::VkResult;
use ash::vk;

use crate::drivers::Work;
use crate::{DeviceKind, Error, ImageUse, ParameterKind, Scalar, TexelFormat};

/// An error reads "cannot `doing`".
#[cold]
pub(super) fn failure(doing: impl Display, code: vk::Result) -> Error {
    match code {
        vk::Result::ERROR_DEVICE_LOST => error!(DeviceLost, "cannot {doing}: the device is lost"),
        vk::Result::ERROR_OUT_OF_DEVICE_MEMORY
        | vk::Result::ERROR_OUT_OF_HOST_MEMORY
        | vk::Result::ERROR_TOO_MANY_OBJECTS => {
            error!(OutOfMemory, "cannot {doing}: there is not enough memory ({code:?})")
        }
        vk::Result::ERROR_INVALID_EXTERNAL_HANDLE => {
            error!(InvalidArgument, "cannot {doing}: the driver does not accept the handle")
        }
        _ => error!(Driver, "cannot {doing}: Vulkan returned {code:?}"),
    }
}

pub(super) trait OrCannot<T> {
    /// Turns Vulkan's error into a [`failure`].
    fn or_cannot(self, doing: impl Display) -> Result<T, Error>;
}

impl<T> OrCannot<T> for VkResult<T> {
    #[inline]
    fn or_cannot(self, doing: impl Display) -> Result<T, Error> {
        self.map_err(|code| failure(doing, code))
    }
}

/// Converts a name or label, replacing any NUL.
pub(super) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{fffd}")).unwrap_or_default()
}

pub(super) fn version_text(version: u32) -> String {
    let parts = [vk::api_version_major, vk::api_version_minor, vk::api_version_patch];
    parts.map(|part| part(version).to_string()).join(".")
}

pub(super) fn device_kind(kind: vk::PhysicalDeviceType) -> DeviceKind {
    match kind {
        vk::PhysicalDeviceType::DISCRETE_GPU => DeviceKind::Discrete,
        vk::PhysicalDeviceType::INTEGRATED_GPU => DeviceKind::Integrated,
        vk::PhysicalDeviceType::VIRTUAL_GPU => DeviceKind::Virtual,
        vk::PhysicalDeviceType::CPU => DeviceKind::Software,
        _ => DeviceKind::Other,
    }
}

pub(super) fn scalar(component: vk::ComponentTypeKHR) -> Option<Scalar> {
    use vk::ComponentTypeKHR as Component;
    const BFLOAT16: Component = Component::from_raw(1_000_141_000);
    Some(match component {
        Component::SINT8 => Scalar::I8,
        Component::SINT16 => Scalar::I16,
        Component::SINT32 => Scalar::I32,
        Component::SINT64 => Scalar::I64,
        Component::UINT8 => Scalar::U8,
        Component::UINT16 => Scalar::U16,
        Component::UINT32 => Scalar::U32,
        Component::UINT64 => Scalar::U64,
        Component::FLOAT16 => Scalar::F16,
        BFLOAT16 => Scalar::Bf16,
        Component::FLOAT32 => Scalar::F32,
        Component::FLOAT64 => Scalar::F64,
        _ => return None,
    })
}

pub(super) fn texel_format(format: TexelFormat) -> Option<vk::Format> {
    use vk::Format as F;
    let by_channels = match (format.scalar, format.normalized) {
        (Scalar::U8, true) => [F::R8_UNORM, F::R8G8_UNORM, F::R8G8B8_UNORM, F::R8G8B8A8_UNORM],
        (Scalar::I8, true) => [F::R8_SNORM, F::R8G8_SNORM, F::R8G8B8_SNORM, F::R8G8B8A8_SNORM],
        (Scalar::U16, true) => {
            [F::R16_UNORM, F::R16G16_UNORM, F::R16G16B16_UNORM, F::R16G16B16A16_UNORM]
        }
        (Scalar::I16, true) => {
            [F::R16_SNORM, F::R16G16_SNORM, F::R16G16B16_SNORM, F::R16G16B16A16_SNORM]
        }
        (_, true) | (Scalar::Bf16, _) => return None,
        (Scalar::U8, _) => [F::R8_UINT, F::R8G8_UINT, F::R8G8B8_UINT, F::R8G8B8A8_UINT],
        (Scalar::I8, _) => [F::R8_SINT, F::R8G8_SINT, F::R8G8B8_SINT, F::R8G8B8A8_SINT],
        (Scalar::U16, _) => [F::R16_UINT, F::R16G16_UINT, F::R16G16B16_UINT, F::R16G16B16A16_UINT],
        (Scalar::I16, _) => [F::R16_SINT, F::R16G16_SINT, F::R16G16B16_SINT, F::R16G16B16A16_SINT],
        (Scalar::F16, _) => {
            [F::R16_SFLOAT, F::R16G16_SFLOAT, F::R16G16B16_SFLOAT, F::R16G16B16A16_SFLOAT]
        }
        (Scalar::U32, _) => [F::R32_UINT, F::R32G32_UINT, F::R32G32B32_UINT, F::R32G32B32A32_UINT],
        (Scalar::I32, _) => [F::R32_SINT, F::R32G32_SINT, F::R32G32B32_SINT, F::R32G32B32A32_SINT],
        (Scalar::F32, _) => {
            [F::R32_SFLOAT, F::R32G32_SFLOAT, F::R32G32B32_SFLOAT, F::R32G32B32A32_SFLOAT]
        }
        (Scalar::U64, _) => [F::R64_UINT, F::R64G64_UINT, F::R64G64B64_UINT, F::R64G64B64A64_UINT],
        (Scalar::I64, _) => [F::R64_SINT, F::R64G64_SINT, F::R64G64B64_SINT, F::R64G64B64A64_SINT],
        (Scalar::F64, _) => {
            [F::R64_SFLOAT, F::R64G64_SFLOAT, F::R64G64B64_SFLOAT, F::R64G64B64A64_SFLOAT]
        }
    };
    by_channels.get(format.channels.checked_sub(1)? as usize).copied()
}

pub(super) fn descriptor_type(kind: ParameterKind) -> vk::DescriptorType {
    match kind {
        ParameterKind::Storage
        | ParameterKind::Structured { .. }
        | ParameterKind::Address { .. } => vk::DescriptorType::STORAGE_BUFFER,
        ParameterKind::Uniform => vk::DescriptorType::UNIFORM_BUFFER,
        ParameterKind::UniformTexel(_) => vk::DescriptorType::UNIFORM_TEXEL_BUFFER,
        ParameterKind::StorageTexel(_) => vk::DescriptorType::STORAGE_TEXEL_BUFFER,
        ParameterKind::Image(image) => match image.usage {
            ImageUse::Sampled => vk::DescriptorType::SAMPLED_IMAGE,
            ImageUse::Combined => vk::DescriptorType::COMBINED_IMAGE_SAMPLER,
            ImageUse::Storage => vk::DescriptorType::STORAGE_IMAGE,
        },
        ParameterKind::Sampler => vk::DescriptorType::SAMPLER,
    }
}

/// One side of a barrier.
#[derive(Clone, Copy, Default)]
pub(super) struct Scope {
    pub stages: vk::PipelineStageFlags,
    pub reads: vk::AccessFlags,
    pub writes: vk::AccessFlags,
}

impl Scope {
    /// Every command, and the host.
    pub fn everything() -> Self {
        Self {
            stages: vk::PipelineStageFlags::ALL_COMMANDS | vk::PipelineStageFlags::HOST,
            reads: vk::AccessFlags::MEMORY_READ | vk::AccessFlags::HOST_READ,
            writes: vk::AccessFlags::MEMORY_WRITE | vk::AccessFlags::HOST_WRITE,
        }
    }

    /// The stages and accesses of `work`, and no others, so it is valid on any queue that runs it.
    pub fn of(work: Work) -> Self {
        use vk::{AccessFlags as Access, PipelineStageFlags as Stage};
        let kinds = [
            (Work::TRANSFERS, Stage::TRANSFER, Access::TRANSFER_READ, Access::TRANSFER_WRITE),
            (Work::KERNELS, Stage::COMPUTE_SHADER, Access::SHADER_READ, Access::SHADER_WRITE),
            (Work::UNIFORMS, Stage::COMPUTE_SHADER, Access::UNIFORM_READ, Access::NONE),
            (Work::INDIRECT, Stage::DRAW_INDIRECT, Access::INDIRECT_COMMAND_READ, Access::NONE),
        ];
        let present = kinds.into_iter().filter(|&(kind, ..)| work.contains(kind));
        present.fold(Self::default(), |all, (_, stage, reads, writes)| Self {
            stages: all.stages | stage,
            reads: all.reads | reads,
            writes: all.writes | writes,
        })
    }
}
