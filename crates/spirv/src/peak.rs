//! A kernel that multiplies cooperative matrices as fast as a device can. WGSL has none.

use spirv::{
    AddressingModel, Capability, CooperativeMatrixLayout, CooperativeMatrixUse, Decoration, Op,
    Scope, StorageClass,
};

use crate::builder::{Builder, emit, string};
use crate::standalone::Kernel;

/// How many products each subgroup computes.
pub const MATRIX_PRODUCTS: u32 = CHAINS as u32 * ROUNDS;

/// Each product needs the last of its chain, so several chains keep the matrix unit busy.
const CHAINS: usize = 4;
const ROUNDS: u32 = 256;

/// The words of the buffer that one matrix may take.
const MATRIX_WORDS: u32 = 4096;

/// The size of the kernel's one storage buffer, which must hold zeros.
pub const MATRIX_BUFFER_BYTES: u64 = 4 * MATRIX_WORDS as u64 * (CHAINS as u64 + 2);

/// Builds a kernel for `m×k` by `k×n` products of 16-bit floats, none of whose sizes exceeds 64.
/// Its sums have this many bits.
pub fn matrix_kernel([m, n, k]: [u32; 3], sum_bits: u32, invocations: u32) -> Vec<u32> {
    let mut builder = Builder::new();
    let uint = builder.uint_type(32);
    let words = builder.type_id(Op::TypeRuntimeArray, &[uint]);
    let block = builder.type_id(Op::TypeStruct, &[words]);
    let buffer = builder.variable(StorageClass::StorageBuffer, block);
    builder.place_member(block, 0, 0);
    let decorations: [&[u32]; 4] = [
        &[words, Decoration::ArrayStride as u32, 4],
        &[block, Decoration::Block as u32],
        &[buffer, Decoration::DescriptorSet as u32, 0],
        &[buffer, Decoration::Binding as u32, 0],
    ];
    for operands in decorations {
        emit(&mut builder.decorations, Op::Decorate, operands);
    }

    let mut matrix_type = |bits: u32, rows: u32, columns: u32, usage: CooperativeMatrixUse| {
        let component = builder.type_id(Op::TypeFloat, &[bits]);
        let constants =
            [Scope::Subgroup as u32, rows, columns, usage as u32].map(|it| builder.u32(it).id);
        builder.type_id(Op::TypeCooperativeMatrixKHR, &[&[component], &constants[..]].concat())
    };
    let left_type = matrix_type(16, m, k, CooperativeMatrixUse::MatrixAKHR);
    let right_type = matrix_type(16, k, n, CooperativeMatrixUse::MatrixBKHR);
    let sum_type = matrix_type(sum_bits, m, n, CooperativeMatrixUse::MatrixAccumulatorKHR);

    let main = builder.function(|builder| {
        let layout = builder.u32(CooperativeMatrixLayout::RowMajorKHR as u32).id;
        let stride = builder.u32(64).id;
        let pointer = |builder: &mut Builder, matrix: usize| {
            let pointer_type = builder.pointer_type(StorageClass::StorageBuffer, uint);
            let indices = [0, matrix as u32 * MATRIX_WORDS].map(|index| builder.u32(index).id);
            builder.op(Op::AccessChain, pointer_type, &[buffer, indices[0], indices[1]]).id
        };
        let mut load = |type_id, matrix| {
            let from = pointer(builder, matrix);
            builder.op(Op::CooperativeMatrixLoadKHR, type_id, &[from, layout, stride]).id
        };
        let left = load(left_type, CHAINS);
        let right = load(right_type, CHAINS + 1);
        let mut sums: [_; CHAINS] = std::array::from_fn(|chain| load(sum_type, chain));
        for _ in 0..ROUNDS {
            sums = sums.map(|sum| {
                builder.op(Op::CooperativeMatrixMulAddKHR, sum_type, &[left, right, sum]).id
            });
        }
        for (chain, sum) in sums.into_iter().enumerate() {
            let to = pointer(builder, chain);
            builder.statement(Op::CooperativeMatrixStoreKHR, &[to, sum, layout, stride]);
        }
    });

    let mut needs = Vec::new();
    for capability in
        [Capability::Float16, Capability::CooperativeMatrixKHR, Capability::VulkanMemoryModel]
    {
        emit(&mut needs, Op::Capability, &[capability as u32]);
    }
    emit(&mut needs, Op::Extension, &string(b"SPV_KHR_cooperative_matrix"));
    let kernel = Kernel { main, interface: &[buffer], invocations };
    kernel.assemble(builder, 0x0001_0500, &needs, AddressingModel::Logical)
}
