//! SPIR-V, through the passes of `gpulap explain`.

use gpulap_spirv::Module;
use gpulap_spirv::access::Accesses;
use gpulap_spirv::analysis::{
    Analysis, BlockCounter, CoalescedSite, DivisorLogger, Launch, Region, RequestTracer, SpanClock,
    TimelineClock, Unrolling, WhatIf,
};

use super::spirv::{compile, expect_module, words};

const KERNEL: &str = "#version 450
layout(local_size_x = 64) in;
layout(push_constant) uniform Constants { uint count, stride; };
layout(binding = 0) readonly buffer Input { float x[]; };
layout(binding = 1) buffer Output { uint total; float y[]; };
shared float tile[8][8];
float load(uint at) { return at < count ? x[at * stride] : 0; }
void main() {
    uint lane = gl_LocalInvocationID.x;
    float sums[2] = {0, 0};
    for (uint at = lane; at < count; at += 64) sums[at / stride % 2] += exp(load(at));
    tile[lane % 8][lane / 8] = sums[0] * sums[1];
    barrier();
    switch (lane) { case 0: atomicAdd(total, 1); break; default: y[gl_GlobalInvocationID.x] = tile[1][2]; }
}";

/// So many of a kernel's sites, loops and branches are changed.
const MAX_CHANGED: usize = 12;

pub fn seeds() -> Vec<Vec<u8>> {
    vec![compile(KERNEL, "vulkan1.1", "-g"), compile(KERNEL, "vulkan1.3", "-gVS")]
}

pub fn check(input: &[u8]) -> Option<()> {
    let code = words(input);
    let module = Module::parse(&code).ok()?;
    module.check().ok()?;
    let entry = module.entry_points().next()?;
    let accesses = Accesses::find(&entry, &[], &[]).ok()?;
    let launch = Launch { grid: [8, 2, 1], workgroup_size: [64, 1, 1], overlapping: Vec::new() };
    let analysis = &Analysis::new(&accesses, launch).ok()?;
    let outline = analysis.outline();

    let blocks = vec![true; outline.blocks.len()];
    let positions = Vec::from_iter(0..outline.statements.len());
    let loops = Vec::from_iter((0..outline.loops.len()).map(Region::Loop));
    if let Ok(counter) = BlockCounter::new(analysis, &blocks, Unrolling::Forbidden) {
        let _ = counter.read(&vec![1; counter.log_words()]);
        expect_module(Ok(counter.code));
    }
    expect_module(RequestTracer::new(analysis, &blocks, Unrolling::Allowed).map(|it| it.code));
    expect_module(DivisorLogger::new(analysis, &positions).map(|it| it.code));
    expect_module(SpanClock::new(analysis, &loops).map(|it| it.code));
    expect_module(TimelineClock::new(analysis, 2).map(|it| it.code));

    let of_site = |site| {
        [
            WhatIf::Coalesced(vec![CoalescedSite { site, bytes: 0..256 }]),
            WhatIf::CachedLoads(vec![site]),
            WhatIf::NoLoads(vec![site]),
            WhatIf::NoAtomics(vec![site]),
            WhatIf::PaddedShared(site),
            WhatIf::ConstantIndices(vec![site]),
        ]
    };
    let some = |count: usize| 0..count.min(MAX_CHANGED);
    let changes = [WhatIf::NoWork, WhatIf::Replicated(2), WhatIf::Merged(2)]
        .into_iter()
        .chain([WhatIf::NoArithmetic(positions.clone()), WhatIf::NoBarriers(positions)])
        .chain(some(outline.sites.len()).flat_map(of_site))
        .chain(some(outline.branches.len()).map(WhatIf::UniformBranch))
        .chain(some(outline.loops.len()).map(WhatIf::UniformLoop));
    changes.for_each(|change| expect_module(change.apply(analysis)));
    Some(())
}
