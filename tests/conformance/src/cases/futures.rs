//! Timepoints as futures, on an executor that knows nothing of the runtime.

use std::pin::pin;
use std::sync::mpsc;
use std::task::{Context, Poll, Wake, Waker};

use super::prelude::*;

cases![
    device_and_host_work_is_awaited,
    a_failure_is_awaited,
    only_the_latest_waker_of_a_live_future_is_woken,
    a_waker_that_panics_harms_no_other_waiter,
];

struct Notify(mpsc::Sender<()>);

impl Wake for Notify {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(());
    }
}

fn waker() -> (Waker, mpsc::Receiver<()>) {
    let (sender, woken) = mpsc::channel();
    (Arc::new(Notify(sender)).into(), woken)
}

/// Polls only when woken, so a lost wake-up hangs. `meanwhile` runs after the first poll.
fn block_on<T>(future: impl IntoFuture<Output = T>, meanwhile: impl FnOnce()) -> T {
    let mut future = pin!(future.into_future());
    let (waker, woken) = waker();
    let mut poll = || future.as_mut().poll(&mut Context::from_waker(&waker));
    assert!(poll().is_pending());
    meanwhile();
    loop {
        woken.recv().unwrap();
        if let Poll::Ready(output) = poll() {
            return output;
        }
    }
}

fn device_and_host_work_is_awaited(test: &Test) -> Result<()> {
    let count = test.wgsl(COUNT)?;
    let go = Semaphore::new(0);
    let total = test.device.buffer_in(Memory::Readback, 4)?;
    let rounds = async {
        test.queue.fill(&total, 0_u32).after(&go.at(1)).submit()?.await?;
        for round in 1..=100 {
            test.queue.dispatch(&count, 1, &[&total], &()).submit()?.await?;
            assert_eq!(*total.map::<u32>()?, [round]);
            test.queue.call(|_| Ok(())).submit()?.await?;
        }
        Ok(())
    };
    block_on(rounds, || go.signal(1).unwrap())
}

fn a_failure_is_awaited(test: &Test) -> Result<()> {
    let doomed = Semaphore::new(0);
    let end = test.device.queue().barrier().after(&doomed.at(1)).submit()?;
    assert_fails(block_on(end, || doomed.fail(cause("doomed"))), Other, &["doomed"]);
    Ok(())
}

fn only_the_latest_waker_of_a_live_future_is_woken(_test: &Test) -> Result<()> {
    let semaphore = Semaphore::new(0);
    let [mut kept, mut dropped] = [(); 2].map(|()| Box::pin(semaphore.at(1).into_future()));
    let [(old, old_woken), (new, new_woken)] = [(); 2].map(|()| waker());
    assert!(kept.as_mut().poll(&mut Context::from_waker(&old)).is_pending());
    assert!(kept.as_mut().poll(&mut Context::from_waker(&new)).is_pending());
    assert!(dropped.as_mut().poll(&mut Context::from_waker(&new)).is_pending());
    drop(dropped);
    semaphore.signal(1)?;
    assert_eq!((old_woken.try_iter().count(), new_woken.try_iter().count()), (0, 1));
    Ok(())
}

fn a_waker_that_panics_harms_no_other_waiter(test: &Test) -> Result<()> {
    struct Panic;
    impl Wake for Panic {
        fn wake(self: Arc<Self>) {
            panic!("the executor has shut down");
        }
    }

    let buffer = test.device.buffer(4)?;
    let gate = Gate::on(&test.queue)?;
    let end = test.queue.fill(&buffer, 0_u8).submit()?;
    let mut broken = pin!(end.clone().into_future());
    let waker = Waker::from(Arc::new(Panic));
    assert!(broken.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    Ok(block_on(end, || gate.open().unwrap())?)
}
