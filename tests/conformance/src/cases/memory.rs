//! Pools, allocators, sparse buffers and mirrors.

use gpulap::{Allocator, Block, Error, Heap, Mirrored};

use super::prelude::*;

cases![
    a_queue_reuses_what_it_freed_at_once,
    another_queue_reuses_only_after_the_last_use,
    memory_that_another_queue_uses_is_not_recycled,
    reused_memory_makes_another_queue_wait,
    what_a_failed_queue_freed_is_reused,
    allocating_and_freeing_wait_and_signal,
    statistics_count_memory_and_trimming_returns_it,
    a_custom_allocator_is_used_and_pools_are_trimmed_for_it,
    an_allocators_short_block_is_refused,
    a_sparse_buffer_exceeds_the_largest_allocation,
    without_sparse_binding_the_largest_allocation_is_the_limit,
    a_mirror_copies_only_to_a_stale_side,
];

fn a_queue_reuses_what_it_freed_at_once(test: &Test) -> Result<()> {
    let pool = test.device.pool(Memory::Device);
    let results = test.device.buffer(40)?;
    let gate = Gate::on(&test.queue)?;
    for round in 0..10 {
        let (buffer, _) = test.queue.allocate(&pool, 1024).submit()?;
        test.queue.fill(&buffer, round as u32).submit()?;
        test.queue.copy(&buffer.slice(..4)?, &results.slice(round * 4..round * 4 + 4)?).submit()?;
        test.queue.free(&buffer).submit()?;
    }
    let statistics = pool.statistics();
    assert_eq!((statistics.allocated, statistics.reused), (1, 9));
    gate.open()?;
    assert_eq!(test.queue.read::<u32>(&results)?, Vec::from_iter(0..10));
    Ok(())
}

fn another_queue_reuses_only_after_the_last_use(test: &Test) -> Result<()> {
    let [first, second] = [(); 2].map(|()| test.device.queue());
    let pool = test.device.pool(Memory::Device);
    let gate = Gate::on(&first)?;
    let (buffer, _) = first.allocate(&pool, 1024).submit()?;
    first.fill(&buffer, 1_u8).submit()?;
    let freed = first.free(&buffer).submit()?;
    let _meanwhile = (second.allocate(&pool, 1024).submit()?, pool.buffer(1024)?);
    assert_eq!(pool.statistics().reused, 0);
    gate.open()?;
    freed.wait()?;
    second.allocate(&pool, 1024).submit()?;
    assert_eq!((pool.statistics().allocated, pool.statistics().reused), (3, 1));
    Ok(())
}

fn memory_that_another_queue_uses_is_not_recycled(test: &Test) -> Result<()> {
    let [owner, reader] = [(); 2].map(|()| test.device.queue());
    let pool = test.device.pool(Memory::Device);
    let buffer = pool.buffer(4)?;
    let copy = test.device.buffer(4)?;
    owner.fill(&buffer, 1_u32).wait()?;
    let gate = Gate::on(&reader)?;
    reader.copy(&buffer, &copy).submit()?;
    owner.free(&buffer).submit()?;
    let (next, _) = owner.allocate(&pool, 4).submit()?;
    owner.fill(&next, 2_u32).wait()?;
    gate.open()?;
    assert_eq!(reader.read::<u32>(&copy)?, [1]);
    Ok(())
}

fn reused_memory_makes_another_queue_wait(test: &Test) -> Result<()> {
    let [owner, writer] = [(); 2].map(|()| test.device.queue());
    let pool = test.device.pool(Memory::Device);
    let buffer = pool.buffer(4)?;
    let copy = test.device.buffer(4)?;
    owner.fill(&buffer, 1_u32).wait()?;
    let gate = Gate::on(&owner)?;
    owner.copy(&buffer, &copy).submit()?;
    owner.free(&buffer).submit()?;
    let (next, _) = owner.allocate(&pool, 4).submit()?;
    assert_eq!(pool.statistics().reused, 1);
    let written = writer.fill(&next, 2_u32).submit()?;
    assert_fails(written.wait_timeout(Duration::from_millis(20)), TimedOut, &[]);
    gate.open()?;
    assert_eq!((owner.read::<u32>(&copy)?, writer.read::<u32>(&next)?), (vec![1], vec![2]));
    Ok(())
}

fn what_a_failed_queue_freed_is_reused(test: &Test) -> Result<()> {
    let doomed = test.device.queue();
    let pool = test.device.pool(Memory::Device);
    let gate = Gate::on(&doomed)?;
    let buffer = pool.buffer(4)?;
    doomed.fill(&buffer, 1_u32).submit()?;
    let freed = doomed.free(&buffer).submit()?;
    drop(gate);
    assert_fails(freed.wait(), Cancelled, &[]);
    let (next, _) = test.queue.allocate(&pool, 4).submit()?;
    test.queue.fill(&next, 2_u32).submit()?;
    assert_eq!((test.queue.read::<u32>(&next)?, pool.statistics().reused), (vec![2], 1));
    Ok(())
}

fn allocating_and_freeing_wait_and_signal(test: &Test) -> Result<()> {
    let queue = test.device.queue();
    let pool = test.device.pool(Memory::Device);
    let step = Semaphore::new(0);
    let (buffer, end) = queue.allocate(&pool, 256).after(&step.at(1)).signal(&step, 2).submit()?;
    let freed = queue.free(&buffer).after(&step.at(3)).signal(&step, 4).submit()?;
    assert!(!end.is_reached()?);
    step.signal(1)?;
    end.wait()?;
    assert_eq!((step.value()?, pool.statistics().spare_bytes), (2, 0));
    step.signal(3)?;
    freed.wait()?;
    assert_eq!((step.value()?, pool.statistics().spare_bytes), (4, 256));
    Ok(())
}

fn statistics_count_memory_and_trimming_returns_it(test: &Test) -> Result<()> {
    let device = &test.device;
    let pool = test.device.pool(Memory::Upload);
    let buffers = (device.buffer(1000)?, device.buffer(24)?, pool.buffer(4096)?);
    let memory = device.statistics().memory;
    assert_eq!((memory.device.blocks, memory.device.bytes, memory.upload.bytes), (2, 1024, 4096));
    assert!(memory.reserved_bytes >= 5120);
    drop(buffers);
    let memory = device.statistics().memory;
    assert_eq!(
        (memory.device.bytes, memory.device.peak_bytes, memory.upload.bytes),
        (0, 1024, 4096)
    );
    pool.trim();
    assert_eq!((pool.statistics().spare_bytes, device.statistics().memory.upload.bytes), (0, 0));
    device.trim();
    assert_eq!(device.statistics().memory.reserved_bytes, 0);
    Ok(())
}

/// Allows 1 MiB, and logs its calls.
#[derive(Default)]
struct Budget(Mutex<Vec<String>>);

impl Allocator for Budget {
    fn allocate(&self, heap: &Heap, memory: Memory, bytes: u64) -> gpulap::Result<Block> {
        if heap.statistics().device.bytes + bytes > 1 << 20 {
            return Err(Error::new(OutOfMemory, "over budget"));
        }
        self.0.lock().unwrap().push(format!("allocate {bytes}"));
        heap.allocate(memory, bytes)
    }

    fn free(&self, block: Block) {
        self.0.lock().unwrap().push(format!("free {}", block.bytes()));
    }

    fn trim(&self) {
        self.0.lock().unwrap().push("trim".into());
    }
}

fn a_custom_allocator_is_used_and_pools_are_trimmed_for_it(test: &Test) -> Result<()> {
    let budget = Arc::new(Budget::default());
    let pool = test.device.pool(Memory::Device);
    test.device.set_allocator(Arc::clone(&budget));
    drop(pool.buffer(1 << 20)?);
    let small = test.device.buffer(8)?;
    assert_fails(test.device.buffer(1 << 20), OutOfMemory, &["over budget"]);
    drop(small);
    let calls = ["allocate 1048576", "free 1048576", "trim", "allocate 8", "trim", "free 8"];
    assert_eq!(*budget.0.lock().unwrap(), calls);
    Ok(())
}

fn an_allocators_short_block_is_refused(test: &Test) -> Result<()> {
    struct ShortBlocks;
    impl Allocator for ShortBlocks {
        fn allocate(&self, heap: &Heap, memory: Memory, bytes: u64) -> gpulap::Result<Block> {
            heap.allocate(memory, bytes / 2)
        }
    }
    test.device.set_allocator(ShortBlocks);
    assert_fails(test.device.buffer(100), InvalidArgument, &["100", "50"]);
    Ok(())
}

fn a_sparse_buffer_exceeds_the_largest_allocation(test: &Test) -> Result<()> {
    const PIECE: u64 = 4 << 20;
    test.needs(Features::SPARSE_BINDING)?;
    let device = test.open(|options| options.allocation_bytes(PIECE))?;
    assert_eq!(device.capabilities().limits.allocation_bytes, PIECE);
    let queue = device.queue();
    let pool = device.pool(Memory::Device);
    let mut expected = noise(3 * PIECE as usize + 12_345, 1);
    let (buffer, _) = queue.allocate(&pool, expected.len() as u64).submit()?;
    queue.write(&buffer, &expected)?;

    let seam = buffer.slice(PIECE - 256..PIECE + 256)?;
    queue.fill(&seam, 0_u8).submit()?;
    queue.dispatch(&build(&device, APPEND)?, 2, &[&seam], &0x0707_0707_u32).submit()?;
    expected[PIECE as usize - 256..][..512].fill(7);
    assert_same(&queue.read::<u8>(&buffer)?, &expected, "the sparse buffer");
    queue.free(&buffer).wait()?;
    assert_fails(device.buffer_in(Memory::Upload, PIECE + 1), OutOfMemory, &["4194305", "4194304"]);
    device.trim();
    assert_eq!(device.statistics().memory.device.bytes, 0);
    Ok(())
}

fn without_sparse_binding_the_largest_allocation_is_the_limit(test: &Test) -> Result<()> {
    let device = test.open(|it| it.without(Features::SPARSE_BINDING).allocation_bytes(1 << 20))?;
    assert_fails(device.buffer((1 << 20) + 1), OutOfMemory, &["1048577", "1048576"]);
    assert_eq!(device.buffer(1 << 20)?.bytes(), 1 << 20);
    Ok(())
}

fn a_mirror_copies_only_to_a_stale_side(test: &Test) -> Result<()> {
    let append = test.wgsl(APPEND)?;
    let submissions = || test.device.statistics().submissions.iter().sum::<u64>();
    let mut mirror = Mirrored::new(&test.queue, vec![1_u32, 2])?;
    assert_eq!((mirror.host()?, submissions()), (&[1, 2][..], 0));
    mirror.device()?;
    mirror.device()?;
    assert_eq!((mirror.host()?, submissions()), (&[1, 2][..], 1));
    test.queue.dispatch(&append, 1, &[mirror.device_mut()?], &5_u32).submit()?;
    assert!(mirror.is_device_dirty() && !mirror.is_host_dirty());
    mirror.host()?;
    assert_eq!((mirror.host()?, submissions()), (&[15, 25][..], 3));
    mirror.host_mut()?[0] = 3;
    test.queue.dispatch(&append, 1, &[mirror.device_mut()?], &6_u32).submit()?;
    assert_eq!((mirror.into_vec()?, submissions()), (vec![36, 256], 6));
    Ok(())
}
