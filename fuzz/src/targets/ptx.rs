//! PTX, as the checks of an edit rewrite it.

use gpulap_bench::unstable::{decode_text, perturb_ptx};
use gpulap_cuda::cubin::variables_of;

const KERNEL: &str = ".version 6.0
.target sm_52
.address_size 64
.extern .shared .align 16 .b8 rest[];
.global .align 4 .u32 calls[2] = {1, 2};
.visible .entry k(.param .u64 out)
{
    .reg .b32 %r<9>; .reg .b64 %rd<3>; .reg .pred %p;
    .shared .align 4 .f32 tile[8][8]; // Demoted.
    mov.u32 %r1, tile;
    mad.lo.s32 %r2, %tid.x, 4, %r1;
    @%p st.shared.v2.u32 [%r2+-8], {%r3, %r4};
$L__BB0_1:
    bar.sync 0;
    ld.shared.u32 %r5, [rest+4];
    atom.shared.add.u32 %r6, [%r2], 1;
    @!%p st.global.u32 [%rd1], %r5;
    ret;
}
";

pub fn seeds() -> Vec<Vec<u8>> {
    vec![KERNEL.into()]
}

pub fn check(input: &[u8]) -> Option<()> {
    variables_of(input);
    perturb_ptx(&decode_text(input)).map(drop)
}
