//! CUDA's machine code.

use gpulap_cuda::cubin::{Cubin, variables_of};

const TRITON: &[u8] = include_bytes!("../../../promises/format-3/triton.lapcap/kernel.cubin");

pub fn seeds() -> Vec<Vec<u8>> {
    vec![TRITON.into()]
}

pub fn check(input: &[u8]) -> Option<()> {
    const KERNEL: &[u8] = b"scale";
    variables_of(input);
    let cubin = Cubin::parse(input)?;
    let _ = (cubin.architecture(), cubin.uses_images(KERNEL), cubin.instruction_kinds(KERNEL));
    assert_eq!(cubin.with_only(KERNEL).len(), input.len());
    cubin.code(KERNEL).map(drop)
}
