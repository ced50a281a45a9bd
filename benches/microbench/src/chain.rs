//! Chains of small dispatches, where what a profiler adds to each one shows most.

use std::time::Instant;

use anyhow::{Result, ensure};
use gpulap_support::{Gpu, Spirv, Usage};
use serde_json::{Value, json};

const GROUP_SIZE: u32 = 256;
const WARM_UPS: u32 = 3;

/// When repeated, this kernel converges to `2 * a` in every element.
const KERNEL: &str = "#version 450
layout(local_size_x = 256) in;
layout(push_constant) uniform Constants { float a; };
layout(binding = 0) buffer Values { float v[]; };
void main() { v[gl_GlobalInvocationID.x] = v[gl_GlobalInvocationID.x] * 0.5 + a; }";

#[derive(clap::Args)]
pub struct Options {
    /// Dispatches in a chain.
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u32).range(32..))]
    dispatches: u32,
    /// Workgroups in each dispatch of the wide chain.
    #[arg(long, default_value_t = 16384, value_parser = clap::value_parser!(u32).range(1..65536))]
    wide: u32,
    /// Timed runs of each narrow chain. The wide one gets a quarter as many.
    #[arg(long, default_value_t = 40)]
    repeats: u32,
}

/// Returns each chain's nanoseconds per dispatch in every run: to record and submit it (`host_ns`),
/// and from the submit's start to the fence (`device_ns`).
pub fn run(gpu: &Gpu, options: &Options) -> Result<Value> {
    // The wide chain goes first, as it raises an idle GPU's clocks.
    Ok(json!({
        "wide": time_chain(gpu, options.dispatches, options.wide, true, options.repeats / 4)?,
        "tiny": time_chain(gpu, options.dispatches, 1, true, options.repeats)?,
        "overlapping": time_chain(gpu, options.dispatches, 1, false, options.repeats)?,
    }))
}

fn time_chain(
    gpu: &Gpu,
    dispatches: u32,
    groups: u32,
    barriers: bool,
    repeats: u32,
) -> Result<Value> {
    let queue = gpu.queue();
    let layout = gpu.layout(1, 4)?;
    let kernel = layout.kernel(&Spirv::compute(KERNEL)?).name("halve_and_add").build()?;
    let values = gpu.device_buffer((groups * GROUP_SIZE) as usize)?;
    let bindings = layout.bind(&[&values])?;
    let mut chain =
        queue.record(Usage::Once, |commands| _ = commands.fill(&values, 0).barrier())?;
    queue.start(&chain)?.wait()?;

    let mut host_ns = Vec::new();
    let mut device_ns = Vec::new();
    let each = |since: Instant| since.elapsed().as_nanos() as f64 / f64::from(dispatches);
    for run in 0..WARM_UPS + repeats {
        let began = Instant::now();
        chain.record(Usage::Once, |commands| {
            commands.bind(&kernel).bind_buffers(&bindings);
            for _ in 0..dispatches {
                commands.push(&layout, &[1_f32.to_bits()]).dispatch([groups, 1, 1]);
                if barriers {
                    commands.kernel_barrier();
                }
            }
            commands.barrier();
        })?;
        let recorded = Instant::now();
        let pending = queue.start(&chain)?;
        let host = each(began);
        pending.wait()?;
        if run >= WARM_UPS {
            device_ns.push(each(recorded));
            host_ns.push(host);
        }
    }

    let first = gpu.buffer(&[0; GROUP_SIZE as usize])?;
    queue.run(|commands| _ = commands.copy(&values, &first).barrier())?;
    // Without barriers the dispatches race, and only some of the steps are sure to count.
    let expected = if barriers { 2.0..=2.0 } else { 1.0..=2.0 };
    let right = first.read().into_iter().all(|bits| expected.contains(&f32::from_bits(bits)));
    ensure!(right, "the chain computed wrong values");
    Ok(json!({ "host_ns": host_ns, "device_ns": device_ns }))
}
