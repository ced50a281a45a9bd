//! How a failure reaches the operations and threads that depend on it.

use gpulap::{Error, wait_all, wait_any};

use super::prelude::*;

cases![
    a_cause_reaches_every_waiter_and_dependent,
    the_first_failure_wins,
    earlier_work_on_the_queue_does_not_fail,
    one_failure_ends_a_wait_for_several,
    a_host_function_fails_with_its_error_or_panic,
    a_dropped_semaphore_cancels_its_waiters,
    a_failure_runs_down_a_long_chain,
];

fn a_cause_reaches_every_waiter_and_dependent(test: &Test) -> Result<()> {
    let [first, second] = [(); 2].map(|()| test.device.queue());
    let elsewhere = test.other_device()?.queue();
    let value = test.buffer(&[1_u32])?;
    let [root, passed] = [0; 2].map(Semaphore::new);
    let direct = first.fill(&value, 2_u32).after(&root.at(1)).signal(&passed, 1).submit()?;
    let indirect = second.fill(&value, 3_u32).after(&passed.at(1)).submit()?;
    let remote = elsewhere.call(|_| panic!("it ran")).after(&indirect).submit()?;
    thread::scope(|scope| {
        let waiters = [&direct, &indirect, &remote].map(|it| scope.spawn(move || it.wait()));
        root.fail(cause("no weights"));
        for waiter in waiters {
            assert_fails(waiter.join().unwrap(), Other, &["no weights"]);
        }
    });
    assert_fails(passed.value(), Other, &["no weights"]);
    assert_fails(first.fill(&value, 4_u32).wait(), Other, &["no weights"]);
    assert_eq!(test.device.queue().read::<u32>(&value)?, [1]);
    Ok(())
}

fn the_first_failure_wins(test: &Test) -> Result<()> {
    let semaphore = Semaphore::new(2);
    let first = test.queue.call(|_| Err(cause("first"))).signal(&semaphore, 3).submit()?;
    let second = test.queue.call(|_| Err(cause("second"))).submit()?;
    assert_fails(first.wait(), Other, &["first"]);
    assert_fails(second.wait(), Other, &["first"]);
    semaphore.fail(cause("third"));
    assert_fails(semaphore.at(3).wait(), Other, &["first"]);
    assert_fails(semaphore.signal(4), Other, &["first"]);
    Ok(semaphore.at(2).wait()?)
}

fn earlier_work_on_the_queue_does_not_fail(test: &Test) -> Result<()> {
    let value = test.buffer(&[0_u32])?;
    let doomed = Semaphore::new(0);
    let gate = Gate::on(&test.queue)?;
    let earlier = test.queue.fill(&value, 1_u32).submit()?;
    let later = test.queue.fill(&value, 2_u32).after(&doomed.at(1)).submit()?;
    doomed.fail(cause("doomed"));
    gate.open()?;
    assert_fails(later.wait(), Other, &["doomed"]);
    earlier.wait()?;
    assert_eq!(test.device.queue().read::<u32>(&value)?, [1]);
    Ok(())
}

fn one_failure_ends_a_wait_for_several(test: &Test) -> Result<()> {
    let [never, doomed] = [0; 2].map(Semaphore::new);
    let both = [never.at(1), doomed.at(1)];
    let operation = test.device.queue().barrier().after(&both[0]).after(&both[1]).submit()?;
    doomed.fail(cause("doomed"));
    assert_fails(wait_all(&both, None), Other, &["doomed"]);
    assert_fails(wait_any(&both, None), Other, &["doomed"]);
    assert_fails(operation.wait(), Other, &["doomed"]);
    Ok(())
}

fn a_host_function_fails_with_its_error_or_panic(test: &Test) -> Result<()> {
    let failed = test.device.queue().call(|_| Err(Error::other(std::fmt::Error))).wait();
    let error = failed.err().context("it succeeded")?;
    assert!(error.get_ref().is_some_and(|cause| cause.is::<std::fmt::Error>()));
    assert_fails(test.device.queue().call(|_| panic!("at {}", 7)).wait(), Other, &["at 7"]);
    Ok(test.device.queue().call(|_| Ok(())).wait()?)
}

fn a_dropped_semaphore_cancels_its_waiters(test: &Test) -> Result<()> {
    let [abandoned, kept] = [0; 2].map(Semaphore::new);
    let gate = Gate::on(&test.queue)?;
    test.queue.barrier().signal(&kept, 1).submit()?;
    let waiting = test.device.queue().barrier().after(&abandoned.at(1)).submit()?;
    let promised = kept.at(1);
    let beyond = kept.at(2);
    drop((abandoned, kept));
    assert_fails(waiting.wait(), Cancelled, &["dropped"]);
    gate.open()?;
    promised.wait()?;
    assert_fails(beyond.wait(), Cancelled, &["dropped"]);
    Ok(())
}

fn a_failure_runs_down_a_long_chain(test: &Test) -> Result<()> {
    let root = Semaphore::new(0);
    let last =
        (0..20_000).try_fold(root.at(1), |it, _| test.queue.barrier().after(&it).submit())?;
    root.fail(cause("at the root"));
    assert_fails(last.wait(), Other, &["at the root"]);
    Ok(())
}
