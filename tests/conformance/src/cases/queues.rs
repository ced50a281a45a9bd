//! Lanes, and the order of a queue.

use gpulap::Affinity;

use super::prelude::*;

cases![
    an_affinity_chooses_the_lane,
    built_in_kernels_run_on_compute_lanes,
    a_sparse_lane_allocates_but_cannot_transfer,
    a_blocked_queue_blocks_no_other_queue,
    flush_and_wait_idle_skip_parked_operations,
    a_host_function_submits_and_waits_elsewhere,
    many_threads_share_one_queue,
];

fn an_affinity_chooses_the_lane(test: &Test) -> Result<()> {
    let device = &test.device;
    let lanes = &test.device.capabilities().lanes;
    for lane in 0..lanes.len() {
        assert_eq!(device.queue_on(Affinity::lane(lane))?.lane(), lane);
    }
    assert_eq!(lanes[device.queue_on(Affinity::ANY)?.lane()].kind, LaneKind::Compute);
    assert_eq!(lanes[test.transfer_queue()?.lane()].kind, LaneKind::Transfer);
    assert_ne!(device.queue().lane(), device.queue().lane());
    let count = format!("{} lanes", lanes.len());
    assert_fails(device.queue_on(Affinity::lane(lanes.len())), InvalidArgument, &[&count]);
    Ok(())
}

fn built_in_kernels_run_on_compute_lanes(test: &Test) -> Result<()> {
    let queue = test.transfer_queue()?;
    let data = Vec::from_iter(0..10_000_u32);
    let source = test.device.buffer(40_000)?;
    let target = test.device.buffer(40_000)?;
    let submissions = || {
        let all = test.device.statistics().submissions;
        let compute = test.device.affinity(LaneKind::Compute);
        let on_compute = all.iter().enumerate().filter(|(lane, _)| compute.contains(*lane));
        (all[queue.lane()], on_compute.map(|(_, count)| count).sum::<u64>())
    };
    queue.update(&source, &data).submit()?;
    assert_eq!(submissions(), (1, 0));
    let transposed = source.view::<u32>(&[100, 100])?.transpose(0, 1)?;
    queue.copy_view(&transposed, &target.view(&[100, 100])?).submit()?;
    assert_eq!(submissions(), (1, 1));
    let expected: Vec<_> = (0..10_000).map(|at| at % 100 * 100 + at / 100).collect();
    assert_same(&queue.read::<u32>(&target)?, &expected, "the transpose");
    assert_eq!(submissions(), (2, 1));
    let dispatch = queue.dispatch(&test.wgsl(COUNT)?, 1, &[&target], &());
    assert_fails(dispatch.submit(), Unsupported, &[&format!("lane {}", queue.lane())]);
    Ok(())
}

fn a_sparse_lane_allocates_but_cannot_transfer(test: &Test) -> Result<()> {
    test.needs(Features::SPARSE_BINDING)?;
    let queue = test.device.queue_on(test.device.affinity(LaneKind::Sparse))?;
    let (buffer, _) = queue.allocate(&test.device.pool(Memory::Device), 4).submit()?;
    assert_fails(queue.fill(&buffer, 0_u8).submit(), Unsupported, &["only binds memory"]);
    let mut free = queue.free(&buffer);
    let others = test.copying_queues()?;
    let parts = test.device.buffer(64)?;
    for (at, other) in (0..).step_by(4).zip(&others) {
        free = free.after(&other.fill(&parts.slice(at..at + 4)?, 0_u8).submit()?);
    }
    Ok(free.wait()?)
}

fn a_blocked_queue_blocks_no_other_queue(test: &Test) -> Result<()> {
    let [blocked, free] =
        [test.device.queue_on(Affinity::lane(0))?, test.device.queue_on(Affinity::lane(0))?];
    let buffer = test.device.buffer(4)?;
    let gate = Gate::on(&blocked)?;
    let held = blocked.fill(&buffer, 1_u32).submit()?;
    free.fill(&buffer, 2_u32).submit()?;
    free.call(|_| Ok(())).submit()?;
    assert_eq!(free.read::<u32>(&buffer)?, [2]);
    assert!(!held.is_reached()?);
    gate.open()?;
    assert_eq!(blocked.read::<u32>(&buffer)?, [1]);
    Ok(())
}

fn flush_and_wait_idle_skip_parked_operations(test: &Test) -> Result<()> {
    let [never, called] = [0; 2].map(Semaphore::new);
    let parked = test.queue.barrier().after(&never.at(1)).submit()?;
    let slow = |_: &_| {
        thread::sleep(Duration::from_millis(30));
        Ok(())
    };
    test.queue.call(slow).signal(&called, 1).submit()?;
    test.queue.fill(&test.device.buffer(4)?, 0_u8).submit()?;
    test.queue.flush()?;
    assert_eq!(called.value()?, 1);
    let last = test.queue.call(slow).submit()?;
    test.device.wait_idle()?;
    assert!(last.is_reached()? && !parked.is_reached()?);
    Ok(())
}

fn a_host_function_submits_and_waits_elsewhere(test: &Test) -> Result<()> {
    let buffer = test.buffer(&[0_u32])?;
    let inner = test.device.queue();
    let queue = test.device.queue();
    let target = buffer.clone();
    let nested = move |_: &_| {
        inner.call(|_| Ok(())).submit()?;
        inner.fill(&target, 4_u32).wait()
    };
    queue.call(nested).submit()?;
    assert_eq!(queue.read::<u32>(&buffer)?, [4]);
    Ok(())
}

fn many_threads_share_one_queue(test: &Test) -> Result<()> {
    const THREADS: u32 = 8;
    const ROUNDS: u32 = 100;
    let queue = test.device.queue();
    let pool = test.device.pool(Memory::Device);
    let count = test.wgsl(COUNT)?;
    let mix = test.wgsl(MIX)?;
    let total = test.buffer(&[0_u32])?;
    let work = |number: u32| -> Result<()> {
        let own = queue.upload(&[number])?;
        let mut expected = number;
        for round in 0..ROUNDS {
            let (scratch, _) = queue.allocate(&pool, 4).submit()?;
            queue.fill(&scratch, number).submit()?;
            queue.dispatch(&mix, 1, &[&scratch, &own], &round).submit()?;
            queue.free(&scratch).submit()?;
            expected = mixed(expected, number, round);
            queue.dispatch(&count, 1, &[&total], &()).submit()?;
            match (round + number) % 10 {
                0 => queue.call(|_| Ok(())).wait()?,
                5 => assert_eq!(queue.read::<u32>(&own)?, [expected]),
                _ => {}
            }
        }
        assert_eq!(queue.read::<u32>(&own)?, [expected]);
        Ok(())
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|it| scope.spawn(move || work(it))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })?;
    assert_eq!(queue.read::<u32>(&total)?, [THREADS * ROUNDS]);
    Ok(())
}
