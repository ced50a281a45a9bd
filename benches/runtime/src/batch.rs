//! The batch as one would write it in plain Vulkan, to check `gpulap bench` against. The host's
//! clock times it, so the two share nothing but the device.

use std::fs;
use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use gpulap::Queue;
use gpulap_support::Spirv;

use crate::raw;

/// Long enough that submitting and waiting are negligible.
const BATCH_NS: f64 = 50e6;
const REPEATS: usize = 7;

/// The median nanoseconds of one group of a GLSL kernel that takes 256 floats and one constant.
pub fn time(queue: &Queue, kernel: &Path) -> Result<f64> {
    let spirv =
        Spirv::glsl("kernel.comp", &fs::read_to_string(kernel)?, &["--target-env", "vulkan1.2"])?;
    let values = queue.upload(&[0_f32; 256])?;
    queue.tail().wait()?;
    let kernel = raw::Kernel::new(queue, &spirv.0, &values)?;
    let commands = raw::Commands::new(queue)?;
    let median = |dispatches: u32| -> Result<f64> {
        commands.chain(&kernel, dispatches, false)?;
        let once = |_| {
            let began = Instant::now();
            commands
                .run(&mut || ())
                .map(|()| began.elapsed().as_nanos() as f64 / f64::from(dispatches))
        };
        let mut times: Vec<f64> = (0..REPEATS).map(once).collect::<Result<_>>()?;
        times.sort_by(f64::total_cmp);
        Ok(times[REPEATS / 2])
    };
    median((BATCH_NS / median(16)?).ceil() as u32)
}
