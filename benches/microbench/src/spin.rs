//! Kernels whose length is known, because they watch the clock until it has passed.

use std::time::Instant;

use anyhow::Result;
use gpulap_support::{Gpu, Kernel, Layout, Spirv, Usage};
use serde_json::{Value, json};

/// Each kernel's length in nanoseconds, and whether it stores early.
const SPINS: [(u32, bool); 4] = [(2_000, false), (2_000, true), (20_000, false), (200_000, false)];
const REPEATS: u32 = 200;

const KERNEL: &str = "#version 450
#extension GL_EXT_shader_realtime_clock : require
layout(push_constant) uniform Constants { uint ticks; uint slot; };
layout(binding = 0) writeonly buffer Readings { uvec2 readings[]; };
void main() {
    uint start = clockRealtime2x32EXT().x, now = start;
    while (now - start < ticks) now = clockRealtime2x32EXT().x;
    readings[slot] = uvec2(start, now);
}";

/// A kernel's first store takes a while, which makes [`KERNEL`] longer than its spin. This one has
/// that behind it by the time its spin ends.
const STORING_EARLY: &str = "#version 450
#extension GL_EXT_shader_realtime_clock : require
layout(push_constant) uniform Constants { uint ticks; uint slot; };
layout(binding = 0) volatile writeonly buffer Readings { uvec2 readings[]; };
void main() {
    uint start = clockRealtime2x32EXT().x, now = start;
    readings[slot] = uvec2(start, start);
    while (now - start < ticks) now = clockRealtime2x32EXT().x;
    readings[slot] = uvec2(start, now);
}";

/// The length of a tick, and for each kernel how long it was meant to spin and did spin.
pub fn run(gpu: &Gpu) -> Result<Value> {
    let layout = gpu.layout(1, 8)?;
    let spinner = |name: &str, stores_early: bool| -> Result<_> {
        let code = Spirv::compute(if stores_early { STORING_EARLY } else { KERNEL })?;
        Ok(Spinner { gpu, layout: &layout, kernel: layout.kernel(&code).name(name).build()? })
    };
    let tick_ns = spinner("spin_to_calibrate", false)?.tick_ns()?;

    let mut kernels = Vec::new();
    for (meant_ns, stores_early) in SPINS {
        let name =
            format!("spin_{}us{}", meant_ns / 1000, if stores_early { "_early" } else { "" });
        let length = (f64::from(meant_ns) / tick_ns) as u32;
        let spun = spinner(&name, stores_early)?.spin(length, REPEATS)?;
        let mut ticks: Vec<u32> =
            spun.readings.chunks(2).map(|pair| pair[1].wrapping_sub(pair[0])).collect();
        ticks.sort_unstable();
        let spun_ns = f64::from(ticks[ticks.len() / 2]) * tick_ns;
        kernels.push(json!({
            "name": name, "meant_ns": meant_ns, "spun_ns": spun_ns, "stores_early": stores_early,
        }));
    }
    Ok(json!({ "tick_ns": tick_ns, "kernels": kernels }))
}

struct Spinner<'a> {
    gpu: &'a Gpu,
    layout: &'a Layout<'a>,
    kernel: Kernel<'a>,
}

struct Spun {
    /// The clock's low word at the start and the end of each dispatch.
    readings: Vec<u32>,
    wall_ns: f64,
}

impl Spinner<'_> {
    /// Measures the clock against the host's. Subtracting a short run from a long one cancels the
    /// cost of submitting and waiting. Each is many spins, because lavapipe cuts long loops short.
    fn tick_ns(&self) -> Result<f64> {
        let measure = |spins| -> Result<(f64, f64)> {
            let Spun { readings, wall_ns } = self.spin(200_000, spins)?;
            Ok((wall_ns, readings[readings.len() - 1].wrapping_sub(readings[0]).into()))
        };
        // Noise on the host only adds to its time, so the fastest run is the most accurate.
        let best = |spins| -> Result<(f64, f64)> {
            let mut runs = (0..5).map(|_| measure(spins)).collect::<Result<Vec<_>>>()?;
            runs.sort_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
            Ok(runs[0])
        };
        let (short_ns, short_ticks) = best(20)?;
        let (long_ns, long_ticks) = best(500)?;
        Ok((long_ns - short_ns) / (long_ticks - short_ticks))
    }

    fn spin(&self, ticks: u32, count: u32) -> Result<Spun> {
        let queue = self.gpu.queue();
        // A store to the host's memory would make the kernel longer than its spin.
        let stored = self.gpu.device_buffer(2 * count as usize)?;
        let readings = self.gpu.buffer(&vec![0; 2 * count as usize])?;
        let bindings = self.layout.bind(&[&stored])?;
        let spins = queue.record(Usage::Once, |commands| {
            commands.bind(&self.kernel).bind_buffers(&bindings);
            for slot in 0..count {
                commands.push(self.layout, &[ticks, slot]).dispatch([1, 1, 1]).kernel_barrier();
            }
            commands.barrier().copy(&stored, &readings).barrier();
        })?;
        let submitted = Instant::now();
        queue.start(&spins)?.wait()?;
        Ok(Spun { wall_ns: submitted.elapsed().as_nanos() as f64, readings: readings.read() })
    }
}
