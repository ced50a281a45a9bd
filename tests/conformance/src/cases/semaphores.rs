//! Timeline semaphores, and waits that come before their signals.

use gpulap::{wait_all, wait_any};

use super::prelude::*;

cases![
    the_host_signals_queries_and_waits,
    waits_for_all_or_any,
    polling_alone_sees_a_signal,
    a_wait_precedes_its_signal_on_one_queue,
    a_wait_precedes_its_signal_on_another_queue,
    a_wait_precedes_its_signal_on_another_device,
    a_hundred_thousand_waits_in_reverse,
    a_barrier_joins_every_lane,
    an_operation_signals_several,
];

const MOMENT: Duration = Duration::from_millis(10);

fn the_host_signals_queries_and_waits(_test: &Test) -> Result<()> {
    let semaphore = Semaphore::new(3);
    assert_eq!(semaphore.value()?, 3);
    assert!(semaphore.at(3).is_reached()? && !semaphore.at(4).is_reached()?);
    assert_fails(semaphore.signal(3), InvalidArgument, &["at 3", "to 3"]);
    assert_fails(semaphore.at(4).wait_timeout(MOMENT), TimedOut, &["10ms"]);
    thread::scope(|scope| {
        let waiter = scope.spawn(|| semaphore.at(5).wait());
        semaphore.signal(u64::MAX)?;
        waiter.join().unwrap()
    })?;
    assert_eq!(semaphore.value()?, u64::MAX);
    Ok(())
}

fn waits_for_all_or_any(test: &Test) -> Result<()> {
    let buffer = test.device.buffer(4)?;
    let never = Semaphore::new(0);
    let gate = Gate::on(&test.queue)?;
    let both = [never.at(1), test.queue.fill(&buffer, 1_u8).submit()?];
    assert_fails(wait_any(&both, Some(MOMENT)), TimedOut, &[]);
    assert_fails(wait_any([], None), InvalidArgument, &[]);
    gate.open()?;
    assert_eq!(wait_any(&both, None)?, 1);
    assert_fails(wait_all(&both, Some(Duration::ZERO)), TimedOut, &[]);
    never.signal(1)?;
    wait_all(&both, Some(Duration::ZERO))?;
    Ok(wait_all([], Some(Duration::MAX))?)
}

fn polling_alone_sees_a_signal(test: &Test) -> Result<()> {
    let buffer = test.device.buffer(4)?;
    let done = Semaphore::new(0);
    test.queue.fill(&buffer, 1_u8).signal(&done, 7).submit()?;
    while done.value()? == 0 {
        thread::yield_now();
    }
    assert_eq!(done.value()?, 7);
    Ok(())
}

/// Appends 2 on `waiter`, submitted first, after 1 on `signaller`.
fn append_in_reverse(waiter: &Queue, signaller: &Queue) -> Result<()> {
    let append = build(waiter.device(), APPEND)?;
    let first = Semaphore::new(0);
    let value = waiter.upload(&[0_u32])?;
    waiter.tail().wait()?;
    let second = waiter.dispatch(&append, 1, &[&value], &2_u32).after(&first.at(1)).submit()?;
    assert_fails(second.wait_timeout(MOMENT), TimedOut, &[]);
    signaller.update(&value, &[1_u32]).signal(&first, 1).submit()?;
    second.wait()?;
    assert_eq!(waiter.read::<u32>(&value)?, [12]);
    Ok(())
}

fn a_wait_precedes_its_signal_on_one_queue(test: &Test) -> Result<()> {
    append_in_reverse(&test.queue, &test.queue)
}

fn a_wait_precedes_its_signal_on_another_queue(test: &Test) -> Result<()> {
    let waiter = test.device.queue();
    test.copying_queues()?.iter().try_for_each(|signaller| append_in_reverse(&waiter, signaller))
}

fn a_wait_precedes_its_signal_on_another_device(test: &Test) -> Result<()> {
    let here = test.device.queue();
    let there = test.other_device()?.queue();
    let ours = test.device.buffer(4)?;
    let theirs = there.device().buffer_in(Memory::Readback, 4)?;
    let signal = Semaphore::new(0);
    let last = here.fill(&ours, 1_u32).after(&signal.at(1)).submit()?;
    let gate = Gate::on(&there)?;
    there.fill(&theirs, 2_u32).signal(&signal, 1).submit()?;
    assert_fails(last.wait_timeout(MOMENT), TimedOut, &[]);
    gate.open()?;
    last.wait()?;
    assert_eq!(*theirs.map::<u32>()?, [2]);
    assert_eq!(here.read::<u32>(&ours)?, [1]);
    Ok(())
}

fn a_hundred_thousand_waits_in_reverse(test: &Test) -> Result<()> {
    const LINKS: u64 = 100_000;
    let queues = test.queues(&[LaneKind::Compute])?;
    let chain = Semaphore::new(0);
    let mix = test.wgsl(MIX)?;
    let extra = test.buffer(&[0_u32])?;
    let value = test.buffer(&[0_u32])?;
    let is_dispatch = |link: &u64| link.is_multiple_of(997);
    for link in (1..=LINKS).rev() {
        let queue = &queues[(link / 3) as usize % queues.len()];
        let operation = if is_dispatch(&link) {
            queue.dispatch(&mix, 1, &[&extra, &value], &(link as u32))
        } else {
            queue.barrier()
        };
        operation.after(&chain.at(link)).signal(&chain, link + 1).submit()?;
    }
    assert_eq!(chain.value()?, 0);
    chain.signal(1)?;
    chain.at(LINKS + 1).wait()?;
    let expected = (1..=LINKS).filter(is_dispatch).fold(0, |sum, link| mixed(sum, 0, link as u32));
    assert_eq!(queues[0].read::<u32>(&value)?, [expected]);
    Ok(())
}

fn a_barrier_joins_every_lane(test: &Test) -> Result<()> {
    const PART: u64 = 1 << 20;
    let queues = test.copying_queues()?;
    let reader = test.device.queue();
    let buffer = test.device.buffer(PART * queues.len() as u64)?;
    for round in 0..10 {
        let mut barrier = reader.barrier();
        for (number, queue) in (0..).zip(&queues) {
            let part = buffer.slice(number * PART..(number + 1) * PART)?;
            let fill = queue.fill(&part, (round * 16 + number) as u8).after(&reader.tail());
            barrier = barrier.after(&fill.submit()?);
        }
        barrier.submit()?;
        let parts = (0..queues.len() as u64).map(|it| vec![(round * 16 + it) as u8; PART as usize]);
        assert_same(&reader.read::<u8>(&buffer)?, &parts.collect::<Vec<_>>().concat(), round);
    }
    Ok(())
}

fn an_operation_signals_several(test: &Test) -> Result<()> {
    let [one, other] = [0, 5].map(Semaphore::new);
    test.queue.fill(&test.device.buffer(4)?, 0_u8).signal(&one, 2).signal(&other, 9).wait()?;
    assert_eq!((one.value()?, other.value()?), (2, 9));
    assert_fails(
        test.queue.barrier().signal(&one, 3).signal(&other, 9).submit(),
        InvalidArgument,
        &["9"],
    );
    assert_eq!(one.value()?, 2);
    Ok(())
}
