//! Fills, updates and copies, at every alignment and on every lane.

use std::ops::Range;

use gpulap::Commands;

use super::prelude::*;

cases![
    fills,
    updates,
    copies,
    neighbouring_bytes_are_written_in_queue_order,
    any_amount_is_written_and_read,
];

const CELL: usize = 32;

/// Runs `record` on every offset and short length, each in a cell of its own, and then on some long
/// ranges. It returns what the range should hold. All other bytes must stay.
fn at_every_alignment(
    test: &Test,
    unit: usize,
    record: impl Fn(&mut Commands, &Buffer, usize) -> Result<Vec<u8>>,
) -> Result<()> {
    let short = (0..8).flat_map(|offset| (0..=13).map(move |units| (offset, units * unit)));
    let long = [(0, 65_536), (0, 65_540), (1, 70_000), (3, 4_100)];
    let mut ranges = Vec::<Range<usize>>::new();
    let mut end = 0;
    for (offset, bytes) in short.chain(long) {
        ranges.push(end + offset..end + offset + bytes);
        end = (end + offset + bytes + 1).next_multiple_of(CELL);
    }
    for queue in test.copying_queues()? {
        let mut expected = noise(end, 1);
        let buffer = queue.upload(&expected)?;
        let mut commands = test.device.commands();
        for (number, range) in ranges.iter().enumerate() {
            let target = buffer.slice(range.start as u64..range.end as u64)?;
            expected[range.clone()].copy_from_slice(&record(&mut commands, &target, number)?);
        }
        queue.run(commands).submit()?;
        assert_same(&queue.read::<u8>(&buffer)?, &expected, &queue);
    }
    Ok(())
}

fn fill_with<P: gpulap::Pattern>(test: &Test, pattern: P) -> Result<()> {
    at_every_alignment(test, size_of::<P>(), |commands, target, _| {
        commands.fill(target, pattern)?;
        Ok(gpulap::bytemuck::bytes_of(&pattern).repeat(target.bytes() as usize / size_of::<P>()))
    })
}

fn fills(test: &Test) -> Result<()> {
    fill_with(test, 0xa1_u8)?;
    fill_with(test, 0xb1b2_u16)?;
    fill_with(test, 0xc1c2_c3c4_u32)
}

fn updates(test: &Test) -> Result<()> {
    at_every_alignment(test, 1, |commands, target, number| {
        let data = noise(target.bytes() as usize, number as u64 + 2);
        commands.update(target, &data)?;
        Ok(data)
    })
}

fn copies(test: &Test) -> Result<()> {
    let data = noise(80_000, 2);
    let source = test.buffer(&data)?;
    (0..4).try_for_each(|from| {
        at_every_alignment(test, 1, |commands, target, _| {
            commands.copy(&source.slice(from..from + target.bytes())?, target)?;
            Ok(data[from as usize..][..target.bytes() as usize].to_vec())
        })
    })
}

fn neighbouring_bytes_are_written_in_queue_order(test: &Test) -> Result<()> {
    for queue in test.copying_queues()? {
        let buffer = test.device.buffer(7)?;
        queue.fill(&buffer, 1_u8).submit()?;
        queue.update(&buffer.slice(1..3)?, &[2_u8, 3]).submit()?;
        queue.copy(&buffer.slice(..3)?, &buffer.slice(3..6)?).submit()?;
        queue.fill(&buffer.slice(5..)?, [8_u8, 9]).submit()?;
        assert_eq!(queue.read::<u8>(&buffer)?, [1, 2, 3, 1, 2, 8, 9]);
    }
    Ok(())
}

fn any_amount_is_written_and_read(test: &Test) -> Result<()> {
    let queues = [test.device.queue(), test.transfer_queue()?];
    let sizes = [0, 1, 16 << 10, (16 << 10) + 1, 4 << 20, (4 << 20) + 1, (40 << 20) + 3];
    for (queue, bytes) in queues.iter().flat_map(|queue| sizes.map(|bytes| (queue, bytes))) {
        let data = noise(bytes, bytes as u64);
        let target = test.device.buffer(bytes as u64 + 1)?.slice(1..)?;
        queue.write(&target, &data)?;
        assert_same(&queue.read::<u8>(&target)?, &data, (queue, bytes));
    }
    let memory = test.device.statistics().memory;
    assert!(memory.upload.peak_bytes.max(memory.readback.peak_bytes) <= 64 << 20);
    Ok(())
}
