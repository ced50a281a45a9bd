//! What `capture.toml` holds.
//!
//! People edit it, so a field that is not known is an error. A new field needs a new version,
//! except in [`Origin`], on which no replay depends.

use gpulap_image::Sampler;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::{AsText, Hex, HexBytes, Image, ImageView, Parameter, Triton};

/// The version that is written, and the newest that is read.
pub const VERSION: u32 = 4;

/// One dispatch, with all that it takes to run it again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    /// The format's version.
    pub version: u32,
    /// The kernel that ran.
    pub kernel: Kernel,
    /// The grid and constants that it was launched with.
    pub dispatch: Dispatch,
    /// The launch configuration of a CUDA kernel. The code is a cubin if it is set, else SPIR-V.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cuda: Option<CudaLaunch>,
    /// The source of a kernel that Triton compiled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub triton: Option<Triton>,
    /// Where the dispatch was captured. Replay does not depend on this.
    #[serde(default)]
    pub origin: Origin,
    /// The kernel's descriptors, sorted by set, binding and element.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bindings: Vec<Binding>,
    /// What a CUDA kernel's pointers lead to. Without it, each memory is one input.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<Input>,
    /// Ranges of memory. No two overlap, so bindings that overlap refer to the same range.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub memory: Vec<Memory>,
    /// The places that hold an address within that memory.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pointers: Vec<Pointers>,
}

/// A kernel as the program built it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kernel {
    /// Its name in a report.
    pub name: String,
    /// Its id in a recording.
    #[serde(default)]
    pub id: Hex,
    /// The file that holds the program's own code. One that ends in `.lz4` is an LZ4 frame.
    pub file: String,
    /// The name of its entry point.
    pub entry_point: String,
    /// The subgroup size that the program required.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subgroup_size: Option<u32>,
    /// The program required every subgroup to be full.
    #[serde(default, skip_serializing_if = "is_false")]
    pub full_subgroups: bool,
    /// The program let the driver choose the subgroup size.
    #[serde(default, skip_serializing_if = "is_false")]
    pub varying_subgroup_size: bool,
    /// The features that a device needs for it, as `gpulap devices` names them.
    #[serde(default)]
    pub features: Vec<String>,
    /// The driver's extensions that it needs besides.
    #[serde(default)]
    pub extensions: Vec<String>,
    /// The specialization constants that the program set.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub specialization: Vec<Specialization>,
}

/// One specialization constant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Specialization {
    /// Its id.
    pub id: u32,
    /// Its bytes, little-endian.
    pub value: HexBytes,
}

/// The arguments of a dispatch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dispatch {
    /// Its workgroups. Those of an indirect dispatch are what was in memory.
    pub groups: [u32; 3],
    /// The first workgroup, if that is not the origin.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<[u32; 3]>,
    /// Its push constants or CUDA's parameters from offset 0, with the program's own addresses.
    #[serde(default)]
    pub constants: HexBytes,
}

/// A CUDA kernel's launch configuration.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CudaLaunch {
    /// The threads of a block.
    pub block: [u32; 3],
    /// Its dynamic shared memory.
    #[serde(default)]
    pub shared_bytes: u32,
    /// The blocks of a cluster, if the launch gave them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<[u32; 3]>,
    /// Its blocks may wait for one another.
    #[serde(default)]
    pub cooperative: bool,
    /// Where each parameter lies in the constants. Versions 1 and 2 do not say.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parameters: Vec<Parameter>,
}

/// The memory that one pointer leads to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Input {
    /// The pointer's offset in the constants, if it is there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pointer: Option<u32>,
    /// A position in [`Manifest::memory`].
    pub memory: usize,
    /// Where it begins there.
    pub offset: u64,
    /// Its size.
    pub bytes: u64,
    /// The type of its elements, such as `bf16`.
    #[serde(default, rename = "type", skip_serializing_if = "Option::is_none")]
    pub element: Option<String>,
    /// The type comes from its values, and not from the code.
    #[serde(default, skip_serializing_if = "is_false")]
    pub inferred: bool,
    /// The outputs do not depend on it, so only its first bytes are kept.
    #[serde(default, skip_serializing_if = "is_false")]
    pub unused: bool,
}

/// Where a dispatch was captured.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// The API, such as `vulkan`.
    pub api: String,
    /// The hardware's name.
    pub device: String,
    /// The driver's name and version.
    pub driver: String,
    /// The process's id.
    pub pid: u32,
    /// Which of that process's matching dispatches it was, from 1.
    pub nth: u64,
    /// Its grid was read from memory.
    pub indirect: bool,
    /// It was a node of a CUDA graph.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub in_graph: bool,
    /// The median time of such dispatches in the program.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ns: Option<u64>,
    /// How that was timed: `shader`, `timestamp` or `driver`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timing: Option<String>,
    /// The result of replaying the new capture: `exact`, `within tolerance` or `different`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    /// The [`Manifest::inputs_hash`] of the new capture, which reveals later edits of the inputs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inputs_hash: Option<Hex>,
    /// The program's Python interpreter, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub python: Option<String>,
    /// The user's own line in `stack`, as a report shows it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<String>,
    /// In a snapshot, the number that `stack` has in the recording of the same run.
    #[serde(skip_serializing_if = "is_zero")]
    pub stack_number: u32,
    /// In a snapshot, the addresses at which each buffer that came too late to be saved begins and ends.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub late_buffers: Vec<[Hex; 2]>,
    /// The call stack that launched or recorded it, outermost first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stack: Vec<StackFrame>,
}

/// One frame of a call stack.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StackFrame {
    /// Its function.
    pub function: String,
    /// Its source file or, if it has none, its binary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// Its line in that file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
}

/// One descriptor. A sampler or a null descriptor refers to a memory of no bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Binding {
    /// Its set.
    pub set: u32,
    /// Its number in that set.
    pub binding: u32,
    /// Its position, if the binding is an array.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub element: u32,
    /// The position in [`Manifest::memory`] of what it refers to.
    pub memory: usize,
    /// Where it begins there.
    pub offset: u64,
    /// Its size.
    pub bytes: u64,
    /// For a texel buffer, how its bytes are read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub texels: Option<Texels>,
    /// For an image, the part of it that is bound.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub view: Option<ImageView>,
    /// Its sampler, alone or combined with an image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sampler: Option<AsText<Sampler>>,
    /// It is a null descriptor.
    #[serde(default, skip_serializing_if = "is_false")]
    pub null: bool,
}

/// The format of a texel buffer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Texels {
    /// The type of each channel, such as `f32` or `u8`.
    #[serde(rename = "type")]
    pub scalar: String,
    /// From 1 to 4.
    pub channels: u32,
    /// Integers are read as fractions.
    #[serde(default)]
    pub normalized: bool,
}

/// One range of memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Memory {
    /// Its size.
    pub bytes: u64,
    /// Where its first byte was, if the kernel could reach it by address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<Hex>,
    /// The symbol of the `__device__` or `__constant__` variable that it is, if it is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub global: Option<String>,
    /// The image whose texels it holds, if it holds any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
    /// The file that holds it as it was just before the dispatch. One that ends in `.lz4` is an
    /// LZ4 frame, and any other is plain.
    pub before: String,
    /// The bytes that the dispatch changed, if it changed any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<Change>,
    /// Which parts the files hold, if the memory is trimmed. The files have zeros for the rest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub touched: Option<Touched>,
}

/// Which parts of some memory the dispatch read or wrote.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Touched {
    /// The size of a cell, which is a power of two.
    pub cell_bytes: u64,
    /// The file that has a bit for each cell, from the lowest bit of its first byte on.
    pub file: String,
}

/// A part of some memory as it was just after the dispatch. The rest was as before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Change {
    /// Where the part begins.
    pub offset: u64,
    /// Its size.
    pub bytes: u64,
    /// The file that holds it.
    pub file: String,
}

/// The 8-byte addresses in one memory, or in the constants. A replay relocates each of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pointers {
    /// The position in [`Manifest::memory`] that holds them. Without one, the constants do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<usize>,
    /// The offsets of the addresses that the kernel's types declare.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub declared: Vec<u64>,
    /// The offsets of the values that only look like addresses, and may be plain numbers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub guessed: Vec<u64>,
}

impl Pointers {
    /// The offsets of both kinds.
    pub fn offsets(&self) -> impl Iterator<Item = u64> {
        self.declared.iter().chain(&self.guessed).copied()
    }
}

impl Manifest {
    /// Combines the constants and the hash of each memory before the dispatch into one hash.
    pub fn inputs_hash(&self, memory_hashes: &[u64]) -> Hex {
        let mut bytes = self.dispatch.constants.0.clone();
        bytes.extend(memory_hashes.iter().flat_map(|hash| hash.to_le_bytes()));
        Hex(xxh3_64(&bytes))
    }

    /// The position of the memory that a program's address lies in, with its offset there.
    ///
    /// An address just past the end counts too, as a loop's bound may be one.
    pub fn locate(&self, address: u64) -> Option<(usize, u64)> {
        let offsets = self.memory.iter().enumerate().filter_map(|(position, memory)| {
            let offset = address.checked_sub(memory.address?.0)?;
            (offset <= memory.bytes).then_some((position, offset))
        });
        offsets.min_by_key(|&(_, offset)| offset)
    }
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

fn is_false(flag: &bool) -> bool {
    !flag
}
