//! A descriptor through which a kernel accesses one buffer.

use std::ops::Range;

use windows::Win32::Graphics::Direct3D12::*;
use windows::Win32::Graphics::Dxgi::Common::*;

use crate::{Access, ParameterKind, Scalar, TexelFormat};

#[derive(Clone, Copy)]
pub(crate) struct View {
    pub element_bytes: u32,
    /// Whether this is an unordered-access view, and not a shader-resource view.
    pub is_writable: bool,
    /// Unknown for structures, and typeless for a raw view.
    format: DXGI_FORMAT,
}

impl View {
    pub(super) fn of(kind: ParameterKind) -> Self {
        let typed = |it: TexelFormat, is_writable| (it.bytes() as u32, is_writable, translate(it));
        let (element_bytes, is_writable, format) = match kind {
            ParameterKind::UniformTexel(format) => typed(format, false),
            ParameterKind::StorageTexel(format) => typed(format, true),
            ParameterKind::Structured { stride, access } => {
                (stride, access == Access::Write, DXGI_FORMAT_UNKNOWN)
            }
            _ => (4, true, DXGI_FORMAT_R32_TYPELESS),
        };
        Self { element_bytes, is_writable, format }
    }

    /// # Safety
    ///
    /// `bytes` begin at a whole element and lie within `resource`. `handle` is a free descriptor's.
    pub(super) unsafe fn write(
        self,
        device: &ID3D12Device,
        (resource, bytes): (&ID3D12Resource, &Range<u64>),
        handle: D3D12_CPU_DESCRIPTOR_HANDLE,
    ) {
        let first = bytes.start / u64::from(self.element_bytes);
        let count = (bytes.end - bytes.start).div_ceil(self.element_bytes.into()) as u32;
        let stride = if self.format == DXGI_FORMAT_UNKNOWN { self.element_bytes } else { 0 };
        if self.is_writable {
            let is_raw = self.format == DXGI_FORMAT_R32_TYPELESS;
            let buffer = D3D12_BUFFER_UAV {
                FirstElement: first,
                NumElements: count,
                StructureByteStride: stride,
                CounterOffsetInBytes: 0,
                Flags: if is_raw { D3D12_BUFFER_UAV_FLAG_RAW } else { D3D12_BUFFER_UAV_FLAG_NONE },
            };
            let view = D3D12_UNORDERED_ACCESS_VIEW_DESC {
                Format: self.format,
                ViewDimension: D3D12_UAV_DIMENSION_BUFFER,
                Anonymous: D3D12_UNORDERED_ACCESS_VIEW_DESC_0 { Buffer: buffer },
            };
            // SAFETY: the caller vouches for the range and the handle.
            unsafe { device.CreateUnorderedAccessView(resource, None, Some(&view), handle) };
        } else {
            let buffer = D3D12_BUFFER_SRV {
                FirstElement: first,
                NumElements: count,
                StructureByteStride: stride,
                Flags: D3D12_BUFFER_SRV_FLAG_NONE,
            };
            let view = D3D12_SHADER_RESOURCE_VIEW_DESC {
                Format: self.format,
                ViewDimension: D3D12_SRV_DIMENSION_BUFFER,
                Shader4ComponentMapping: D3D12_DEFAULT_SHADER_4_COMPONENT_MAPPING,
                Anonymous: D3D12_SHADER_RESOURCE_VIEW_DESC_0 { Buffer: buffer },
            };
            // SAFETY: the caller vouches for the range and the handle.
            unsafe { device.CreateShaderResourceView(resource, Some(&view), handle) };
        }
    }
}

fn translate(format: TexelFormat) -> DXGI_FORMAT {
    let by_channels = match (format.scalar, format.normalized) {
        (Scalar::F32, _) => {
            [DXGI_FORMAT_R32_FLOAT, DXGI_FORMAT_R32G32_FLOAT, DXGI_FORMAT_R32G32B32A32_FLOAT]
        }
        (Scalar::F16, _) => {
            [DXGI_FORMAT_R16_FLOAT, DXGI_FORMAT_R16G16_FLOAT, DXGI_FORMAT_R16G16B16A16_FLOAT]
        }
        (Scalar::I32, _) => {
            [DXGI_FORMAT_R32_SINT, DXGI_FORMAT_R32G32_SINT, DXGI_FORMAT_R32G32B32A32_SINT]
        }
        (Scalar::U32, _) => {
            [DXGI_FORMAT_R32_UINT, DXGI_FORMAT_R32G32_UINT, DXGI_FORMAT_R32G32B32A32_UINT]
        }
        (Scalar::I16, false) => {
            [DXGI_FORMAT_R16_SINT, DXGI_FORMAT_R16G16_SINT, DXGI_FORMAT_R16G16B16A16_SINT]
        }
        (Scalar::U16, false) => {
            [DXGI_FORMAT_R16_UINT, DXGI_FORMAT_R16G16_UINT, DXGI_FORMAT_R16G16B16A16_UINT]
        }
        (Scalar::I16, true) => {
            [DXGI_FORMAT_R16_SNORM, DXGI_FORMAT_R16G16_SNORM, DXGI_FORMAT_R16G16B16A16_SNORM]
        }
        (Scalar::U16, true) => {
            [DXGI_FORMAT_R16_UNORM, DXGI_FORMAT_R16G16_UNORM, DXGI_FORMAT_R16G16B16A16_UNORM]
        }
        (Scalar::I8, false) => {
            [DXGI_FORMAT_R8_SINT, DXGI_FORMAT_R8G8_SINT, DXGI_FORMAT_R8G8B8A8_SINT]
        }
        (Scalar::U8, false) => {
            [DXGI_FORMAT_R8_UINT, DXGI_FORMAT_R8G8_UINT, DXGI_FORMAT_R8G8B8A8_UINT]
        }
        (Scalar::I8, true) => {
            [DXGI_FORMAT_R8_SNORM, DXGI_FORMAT_R8G8_SNORM, DXGI_FORMAT_R8G8B8A8_SNORM]
        }
        (Scalar::U8, true) => {
            [DXGI_FORMAT_R8_UNORM, DXGI_FORMAT_R8G8_UNORM, DXGI_FORMAT_R8G8B8A8_UNORM]
        }
        _ => unreachable!("a driver is given only valid formats"),
    };
    by_channels[format.channels.ilog2() as usize]
}
