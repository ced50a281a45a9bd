//! Reading and writing files in queue order.

use std::fs;

use gpulap::File;

use super::prelude::*;

cases![
    on_disk,
    in_memory,
    a_read_follows_a_pending_write_and_precedes_a_free,
    errors_name_the_file,
];

/// Enough for several staging threads, each with several chunks.
const LARGE: usize = (36 << 20) + 5;

fn round_trip(test: &Test, source: &File, data: &[u8], target: &File) -> Result<()> {
    for (queue, bytes) in [(test.device.queue(), 3), (test.transfer_queue()?, LARGE - 7)] {
        let buffer = test.device.buffer(bytes as u64 + 1)?.slice(1..)?;
        let step = Semaphore::new(0);
        let written = queue.write_file(&buffer, target, 2).after(&step.at(2)).submit()?;
        queue.read_file(source, 7, &buffer).after(&step.at(1)).signal(&step, 2).submit()?;
        assert!(!written.is_reached()?);
        step.signal(1)?;
        written.wait()?;
        assert_same(&target.to_vec()?, &[&[0, 0], &data[7..][..bytes]].concat(), target);
    }
    Ok(())
}

fn on_disk(test: &Test) -> Result<()> {
    let data = noise(LARGE, 1);
    fs::write(test.path("source"), &data)?;
    let target = fs::File::create_new(test.path("target"))?;
    round_trip(test, &File::open(test.path("source"))?, &data, &target.into())
}

fn in_memory(test: &Test) -> Result<()> {
    let data = noise(LARGE, 2);
    round_trip(test, &File::in_memory(data.clone()), &data, &File::in_memory([]))
}

fn a_read_follows_a_pending_write_and_precedes_a_free(test: &Test) -> Result<()> {
    let file = File::in_memory([]);
    let append = test.wgsl(APPEND)?;
    let source = test.buffer(&[1_u32, 2])?;
    let target = test.device.buffer(8)?;
    let gate = Gate::on(&test.queue)?;
    test.queue.dispatch(&append, 1, &[&source], &3_u32).submit()?;
    test.queue.write_file(&source, &file, 0).submit()?;
    test.queue.free(&source).submit()?;
    test.queue.read_file(&file, 0, &target).submit()?;
    test.queue.dispatch(&append, 1, &[&target], &4_u32).submit()?;
    gate.open()?;
    assert_eq!(test.queue.read::<u32>(&target)?, [134, 234]);
    Ok(())
}

fn errors_name_the_file(test: &Test) -> Result<()> {
    let path = test.path("weights");
    let buffer = test.buffer(&[1_u8; 100])?;
    assert_fails(File::open(&path), Io, &["weights"]);
    fs::write(&path, [2; 100])?;
    let file = File::open(&path)?;
    let beyond = test.queue.read_file(&file, 1, &buffer).submit();
    assert_fails(beyond, InvalidArgument, &["100 bytes at 1", "weights"]);
    assert_fails(test.device.queue().write_file(&buffer, &file, 0).wait(), Io, &["weights"]);

    let gate = Gate::on(&test.queue)?;
    let read = test.queue.read_file(&file, 0, &buffer).submit()?;
    fs::write(&path, [3; 10])?;
    gate.open()?;
    assert_fails(read.wait(), Io, &["100 bytes", "weights"]);
    assert_eq!(test.device.queue().read::<u8>(&buffer)?, [1; 100]);
    Ok(())
}
