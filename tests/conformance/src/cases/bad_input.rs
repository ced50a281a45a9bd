//! Bad input is rejected with a message that has its values, before anything is submitted.

use gpulap::{ErrorKind, Operation};

use super::prelude::*;

cases![
    copies_out_of_range_or_overlapping,
    wrong_bindings,
    a_binding_over_the_limit,
    a_wrong_binding_table,
    a_grid_over_the_limit,
    a_missing_feature,
    malformed_code,
    objects_of_another_device,
    exhausted_memory,
    a_refused_command_is_left_out,
];

/// Checks the error, that nothing was submitted or signalled, and that the queue still works.
#[track_caller]
fn assert_refused(queue: &Queue, operation: Operation<'_>, kind: ErrorKind, words: &[&str]) {
    let semaphore = Semaphore::new(0);
    let before = queue.device().statistics().submissions;
    assert_fails(operation.signal(&semaphore, 1).submit(), kind, words);
    assert_eq!(queue.device().statistics().submissions, before);
    assert_works(queue).unwrap();
    assert_eq!(semaphore.value().unwrap(), 0);
}

fn assert_works(queue: &Queue) -> Result<()> {
    let value = queue.upload(&[4_u32])?;
    queue.dispatch(&build(queue.device(), APPEND)?, 1, &[&value], &2_u32).submit()?;
    assert_eq!(queue.read::<u32>(&value)?, [42]);
    Ok(())
}

fn copies_out_of_range_or_overlapping(test: &Test) -> Result<()> {
    let queue = test.device.queue();
    let [small, large] = [test.buffer(&[1_u8; 10])?, test.buffer(&[2_u8; 30])?];
    let refused =
        |operation, words: &[&str]| assert_refused(&queue, operation, InvalidArgument, words);
    assert_fails(small.slice(4..11), InvalidArgument, &["4..11", "10 bytes"]);
    assert_fails(small.slice(..=u64::MAX), InvalidArgument, &["18446744073709551616"]);
    assert_fails(large.slice(5..15)?.slice(11..), InvalidArgument, &["11..10"]);
    refused(queue.copy(&large, &small), &["30 bytes", "10 bytes"]);
    refused(queue.copy(&large.slice(3..13)?, &large.slice(12..22)?), &["overlap", "at 3", "at 12"]);
    refused(queue.update(&small, &[0_u8; 11]), &["11 bytes", "10 bytes"]);
    refused(queue.fill(&small, 0_u32), &["10 bytes", "4 bytes"]);
    assert_fails(queue.write(&small, &[0_u8; 20_000]), InvalidArgument, &["20000", "10 bytes"]);
    assert_fails(
        queue.read_into(&small, &mut [0_u8; 9]),
        InvalidArgument,
        &["9 bytes", "10 bytes"],
    );
    assert_eq!((queue.read::<u8>(&small)?, queue.read::<u8>(&large)?), (vec![1; 10], vec![2; 30]));
    Ok(())
}

fn wrong_bindings(test: &Test) -> Result<()> {
    // The names and sizes in the messages come from the WGSL code.
    test.needs_format(KernelFormat::Wgsl)?;
    let mix = test.wgsl(MIX)?;
    let buffer = test.device.buffer(1024)?;
    let refused =
        |operation, words: &[&str]| assert_refused(&test.queue, operation, InvalidArgument, words);
    let with_output = |output: &Buffer| test.queue.dispatch(&mix, 1, &[&buffer, output], &0_u32);
    refused(
        test.queue.dispatch(&mix, 1, &[&buffer], &0_u32),
        &["mix", "2 arguments", "input, output", "given 1"],
    );
    refused(test.queue.dispatch(&mix, 1, &[&buffer, &buffer], &0_u64), &["4 bytes", "given 8"]);
    refused(with_output(&buffer.slice(..3)?), &["output", "3 bytes", "needs 4"]);
    let alignment = test.device.capabilities().limits.storage.alignment;
    if alignment > 1 {
        refused(with_output(&buffer.slice(1..)?), &["at 1", &format!("multiple of {alignment}")]);
    }
    let slot = test.device.commands().slot(4);
    refused(test.queue.dispatch(&mix, 1, &[&buffer, &slot], &0_u32), &["other commands"]);
    Ok(())
}

fn a_binding_over_the_limit(test: &Test) -> Result<()> {
    let kernel = test.wgsl(
        "@group(0) @binding(0) var<uniform> given: u32;
         @group(0) @binding(1) var<storage, read_write> kept: u32;
         @compute @workgroup_size(1) fn keep() { kept = given; }",
    )?;
    let mut commands = test.device.commands();
    let limit = test.device.capabilities().limits.uniform.size;
    let slots = [commands.slot(limit + 1), commands.slot(4)];
    let recorded = commands.dispatch(&kernel, 1, &[&slots[0], &slots[1]], &());
    assert_fails(recorded, Unsupported, &["given", &limit.to_string(), &(limit + 1).to_string()]);
    Ok(())
}

fn a_wrong_binding_table(test: &Test) -> Result<()> {
    let buffer = test.device.buffer(64)?;
    let mut commands = test.device.commands();
    let slots = [commands.slot(16), commands.slot(16)];
    commands.copy(&slots[0], &slots[1])?;
    let reusable = commands.finish();
    let front = buffer.slice(..16)?;
    let refused = |table: &[&Buffer], words: &[&str]| {
        assert_refused(&test.queue, test.queue.execute(&reusable, table), InvalidArgument, words);
    };
    refused(&[&front], &["2 slots", "1 buffers"]);
    refused(&[&front, &buffer.slice(49..)?], &["slot 1", "15 bytes", "needs 16"]);
    refused(&[&front, &buffer.slice(15..)?], &["overlap", "from 0 to 15"]);
    Ok(test.queue.execute(&reusable, &[&front, &buffer.slice(16..)?]).wait()?)
}

fn a_grid_over_the_limit(test: &Test) -> Result<()> {
    let (queue, count, total) = test.on_one_word(COUNT)?;
    let limit = test.device.capabilities().limits.grid;
    for axis in (0..3).filter(|&axis| limit[axis] < u32::MAX) {
        let mut grid = [1; 3];
        grid[axis] = limit[axis] + 1;
        let values = [format!("{grid:?}"), format!("{limit:?}")];
        let dispatch = queue.dispatch(&count, grid, &[&total], &());
        assert_refused(&queue, dispatch, Unsupported, &[&values[0], &values[1]]);
    }
    let short = queue.dispatch(&count, Grid::indirect(&total), &[&total], &());
    if test.has(Features::INDIRECT_DISPATCH) {
        assert_refused(&queue, short, InvalidArgument, &["12 bytes", "4 bytes"])
    } else {
        assert_refused(&queue, short, Unsupported, &["indirect_dispatch"])
    }
    assert_eq!(queue.read::<u32>(&total)?, [0]);
    Ok(())
}

fn a_missing_feature(test: &Test) -> Result<()> {
    test.needs_format(KernelFormat::Spirv)?;
    let off = Features::F64 | Features::SUBGROUP_SIZE_CONTROL | Features::EXTERNAL_MEMORY;
    let device = test.open(|options| options.without(off))?;
    let doubles = Glsl::new(
        "#version 460
         layout(binding = 0) buffer Data { double value; };
         void main() { value *= 2; }",
    )?;
    assert_fails(device.kernel(doubles.code()).build(), Unsupported, &["f64"]);
    let sized = device.kernel(Code::wgsl(COUNT)).subgroup_size(8).build();
    assert_fails(sized, Unsupported, &["subgroup_size_control"]);
    assert_fails(device.exportable_buffer(4), Unsupported, &["external_memory"]);
    assert_works(&device.queue())
}

fn malformed_code(test: &Test) -> Result<()> {
    test.needs_format(KernelFormat::Spirv)?;
    let whole = Glsl::new("#version 460\nvoid main() {}")?.0.0;
    let damaged = |at: usize, word: u32| [&whole[..at], &[word], &whole[at + 1..]].concat();
    let build = |words: &[u32]| {
        // SAFETY: obvious corruption is documented to be an error.
        test.device.kernel(unsafe { Code::spirv(words) }).name("broken").build()
    };
    let cut = [0, 3, 5, 6, whole.len() - 1].map(|length| whole[..length].to_vec());
    for words in cut.into_iter().chain([damaged(0, 0xdead_beef), damaged(5, 0), damaged(5, !0)]) {
        assert_fails(build(&words), InvalidKernel, &["broken"]);
    }
    // SAFETY: as above.
    let ragged = unsafe { Code::spirv_bytes(&[0; 23]) };
    assert_fails(test.device.kernel(ragged).build(), InvalidKernel, &["23 bytes"]);
    let misspelt = Code::wgsl("@compute @workgroup_size(1) fn main() { let one = tow; }");
    assert_fails(test.device.kernel(misspelt).build(), InvalidKernel, &["tow"]);
    assert_works(&test.device.queue())
}

fn objects_of_another_device(test: &Test) -> Result<()> {
    let queue = test.device.queue();
    let other = test.other_device()?;
    let ours = test.device.buffer(4)?;
    let theirs = other.buffer(4)?;
    let count = test.wgsl(COUNT)?;
    theirs.set_name("theirs");
    let refused =
        |operation, words: &[&str]| assert_refused(&queue, operation, InvalidArgument, words);
    let words = ["theirs", "another device"];
    refused(queue.fill(&theirs, 0_u8), &words);
    refused(queue.copy(&theirs, &ours), &words);
    refused(queue.dispatch(&count, 1, &[&theirs], &()), &words);
    refused(queue.free(&theirs), &words);
    let file = gpulap::File::in_memory([0; 4]);
    assert_refused(&queue, queue.read_file(&file, 0, &theirs), InvalidArgument, &words);
    assert_fails(queue.read::<u8>(&theirs), InvalidArgument, &words);
    refused(queue.dispatch(&build(&other, COUNT)?, 1, &[&ours], &()), &["count", "another device"]);
    refused(queue.run(other.commands()), &["another device"]);
    let pool = other.pool(Memory::Device);
    assert_fails(queue.allocate(&pool, 4).submit(), InvalidArgument, &["another device"]);
    Ok(())
}

fn exhausted_memory(test: &Test) -> Result<()> {
    let semaphore = Semaphore::new(0);
    for memory in [Memory::Device, Memory::Upload, Memory::Readback] {
        for bytes in [1 << 50, u64::MAX] {
            let pool = test.device.pool(memory);
            let size = bytes.to_string();
            assert_fails(test.device.buffer_in(memory, bytes), OutOfMemory, &[&size]);
            let allocated = test.queue.allocate(&pool, bytes).signal(&semaphore, 1).submit();
            assert_fails(allocated, OutOfMemory, &[&size]);
        }
    }
    assert_works(&test.queue)?;
    assert_eq!(semaphore.value()?, 0);
    Ok(())
}

fn a_refused_command_is_left_out(test: &Test) -> Result<()> {
    let (queue, append, value) = test.on_one_word(APPEND)?;
    let freed = test.device.buffer(8)?;
    let mut commands = test.device.commands();
    commands.dispatch(&append, 1, &[&value], &1_u32)?;
    assert_fails(commands.copy(&freed, &value), InvalidArgument, &["8 bytes"]);
    assert_fails(commands.end_label(), InvalidArgument, &["no open label"]);
    commands.dispatch(&append, 1, &[&value], &2_u32)?;
    queue.free(&freed).submit()?;
    queue.run(commands).submit()?;
    assert_eq!(queue.read::<u32>(&value)?, [12]);
    Ok(())
}
