//! Allocating from a pool, and large uploads.

use anyhow::{Result, ensure};
use gpulap::{Memory, Queue};

use crate::{Options, Results, raw};

const PAIRS: u32 = 1000;

/// Each allocation is freed in queue order, and the next reuses its memory.
pub fn pool(queue: &Queue, options: &Options, results: &mut Results) -> Result<()> {
    let pool = queue.device().pool(Memory::Device);
    let mut pairs = |_: &mut dyn FnMut()| {
        for _ in 0..PAIRS {
            let (buffer, _) = queue.allocate(&pool, 1 << 20).submit()?;
            queue.free(&buffer).submit()?;
        }
        Ok(())
    };
    results.measure(
        (None, "allocate and free"),
        (options.repeats, PAIRS),
        &mut [("gpulap", &mut pairs)],
    )?;
    ensure!(pool.statistics().allocated == 1, "the pool did not reuse its memory");
    Ok(())
}

pub fn uploads(queue: &Queue, options: &Options, results: &mut Results) -> Result<()> {
    let device = queue.device();
    let bytes = options.upload_bytes;
    let data: Vec<u8> = (0..bytes).map(|position| (position % 251) as u8).collect();
    let mapped = device.buffer_in(Memory::Upload, bytes)?;
    let target = device.buffer(bytes)?;
    let raw = raw::Commands::new(queue)?;
    raw.copy(&mapped, &target)?;
    results.measure(
        (None, "upload"),
        (options.repeats.div_ceil(4), 1),
        &mut [
            ("raw", &mut |submitted| raw.run(submitted)),
            ("gpulap", &mut |_| Ok(queue.copy(&mapped, &target).wait()?)),
            ("raw, from a slice", &mut |submitted| {
                mapped.map_mut()?.copy_from_slice(&data);
                raw.run(submitted)
            }),
            ("gpulap, from a slice", &mut |_| Ok(queue.write(&target, &data)?.wait()?)),
        ],
    )?;
    queue.fill(&target, 0_u8).submit()?;
    queue.write(&target, &data)?;
    ensure!(queue.read::<u8>(&target)? == data, "the upload wrote wrong bytes");
    Ok(())
}
