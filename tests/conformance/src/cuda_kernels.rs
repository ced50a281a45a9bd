//! The shared kernels in CUDA C++, for a device that takes neither WGSL nor SPIR-V.

use gpulap::{Access, Code, Device, KernelBuilder, KernelFormat, Takes};

use crate::kernels::{APPEND, CHASE, COUNT, MIX, MIX_BY_ADDRESS, TALLY};

const READ: Takes = Takes::Buffer(Access::Read);
const WRITE: Takes = Takes::Buffer(Access::Write);
const WORD: Takes = Takes::Bytes(4);

macro_rules! cuda {
    ($function:literal) => {
        concat!(
            "struct Words { unsigned* at; unsigned long long bytes; };
            #define ID (blockIdx.x * blockDim.x + threadIdx.x)
            extern \"C\" __global__ void ",
            $function
        )
    };
}

/// Each original kernel, its CUDA version, the size of its workgroup and its parameters.
const CUDA_VERSIONS: [(&str, &str, u32, &[Takes]); 6] = [
    (
        APPEND,
        cuda!(
            "append(unsigned digit, Words values) {
                if (ID < values.bytes / 4) values.at[ID] = values.at[ID] * 10 + digit;
            }"
        ),
        64,
        &[WORD, WRITE],
    ),
    (
        MIX,
        cuda!(
            "mix(Words input, Words output, unsigned extra) {
                if (ID < output.bytes / 4) output.at[ID] = output.at[ID] * 31 + input.at[ID] + extra;
            }"
        ),
        64,
        &[READ, WRITE, WORD],
    ),
    (COUNT, cuda!("count(unsigned* total) { atomicAdd(total, 1); }"), 1, &[WRITE]),
    (TALLY, cuda!("tally(unsigned* total) { atomicAdd(total, 1); }"), 1, &[WRITE]),
    (
        MIX_BY_ADDRESS,
        cuda!(
            "mix(const unsigned* source, unsigned* target, unsigned extra) {
                target[ID] = target[ID] * 31 + source[ID] + extra;
            }"
        ),
        1,
        &[READ, WRITE, WORD],
    ),
    (
        CHASE,
        cuda!("chase(unsigned* const* table, unsigned digit) { **table = **table * 10 + digit; }"),
        1,
        &[READ, WORD],
    ),
];

/// Returns a builder for the CUDA version of `original`, if there is one and the device takes it.
pub fn of<'a>(device: &'a Device, original: &str) -> Option<KernelBuilder<'a>> {
    let (_, version, width, takes) =
        CUDA_VERSIONS.into_iter().find(|version| version.0 == original)?;
    // SAFETY: each case keeps its kernels inside their buffers.
    let builder = device.kernel(unsafe { Code::cuda(version) }).workgroup_size([width, 1, 1]);
    device.capabilities().kernel_formats.contains(&KernelFormat::Cuda).then(|| builder.takes(takes))
}
