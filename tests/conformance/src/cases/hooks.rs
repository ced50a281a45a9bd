//! Dispatch hooks.

use std::sync::mpsc;

use gpulap::{Commands, Dispatch, Hook, Kernel, QueueId};

use super::prelude::*;

cases![
    a_hook_sees_each_dispatch_and_its_time,
    hooks_add_commands_around_a_dispatch,
    a_hook_and_a_profile_agree,
    a_hooks_error_rejects_a_submission_and_its_panic_fails_it,
    a_queue_is_destroyed_once_its_work_has_ended,
];

#[derive(Default)]
pub struct Log(pub Mutex<Vec<(Dispatch, Option<Duration>)>>);

impl Hook for Log {
    fn completed(&self, dispatch: &Dispatch, time: Option<Duration>) {
        self.0.lock().unwrap().push((dispatch.clone(), time));
    }
}

fn a_hook_sees_each_dispatch_and_its_time(test: &Test) -> Result<()> {
    let queue = test.device.queue();
    let count = test.wgsl(COUNT)?;
    let log = Arc::new(Log::default());
    let total = test.buffer(&[0_u32])?;
    let counts = test.buffer(&[4_u32, 1, 1])?;
    let mut commands = test.device.commands();
    let slot = commands.slot(4);
    commands.dispatch(&count, [2, 3], &[&slot], &())?;
    let direct = (!test.has(Features::INDIRECT_DISPATCH)).then_some([4, 1, 1]);
    commands.dispatch(&count, direct.map_or(Grid::indirect(&counts), Grid::from), &[&slot], &())?;
    let reusable = commands.finish();
    total.set_name("total");

    queue.execute(&reusable, &[&total]).submit()?;
    let guard = test.device.add_hook(Arc::clone(&log))?;
    let gate = Gate::on(&queue)?;
    queue.execute(&reusable, &[&total]).submit()?;
    queue.dispatch(&count, 5, &[&total], &()).submit()?;
    drop(guard);
    queue.execute(&reusable, &[&total]).submit()?;
    gate.open()?;
    assert_eq!(queue.read::<u32>(&total)?, [35]);

    let seen = log.0.lock().unwrap();
    let grids: Vec<_> = seen.iter().map(|(it, _)| (it.index, it.grid)).collect();
    assert_eq!(grids, [(2, Some([2, 3, 1])), (3, direct), (4, Some([5, 1, 1]))]);
    for (it, time) in seen.iter() {
        assert_eq!((it.device, it.queue, it.lane), (test.device.id(), queue.id(), queue.lane()));
        assert_eq!((it.kernel.id(), it.arguments[0].name()), (count.id(), total.name()));
        assert_eq!(time.is_some(), test.has(Features::TIMESTAMPS));
    }
    Ok(())
}

/// Appends one digit before each dispatch, and one after it.
pub struct Bracket(pub Kernel, pub u32, pub u32);

impl Hook for Bracket {
    fn before(&self, dispatch: &Dispatch, commands: &mut Commands) -> gpulap::Result<()> {
        commands.dispatch(&self.0, 1, &[&dispatch.arguments[0]], &self.1)
    }

    fn after(&self, dispatch: &Dispatch, commands: &mut Commands) -> gpulap::Result<()> {
        commands.dispatch(&self.0, 1, &[&dispatch.arguments[0]], &self.2)
    }
}

fn hooks_add_commands_around_a_dispatch(test: &Test) -> Result<()> {
    let (queue, append, value) = test.on_one_word(APPEND)?;
    let _outer = test.device.add_hook(Bracket(append.clone(), 1, 5))?;
    let _inner = test.device.add_hook(Bracket(append.clone(), 2, 4))?;
    queue.dispatch(&append, 1, &[&value], &3_u32).submit()?;
    assert_eq!(queue.read::<u32>(&value)?, [12_345]);
    Ok(())
}

fn a_hook_and_a_profile_agree(test: &Test) -> Result<()> {
    test.needs(Features::TIMESTAMPS)?;
    let (queue, append, value) = test.on_one_word(APPEND)?;
    let log = Arc::new(Log::default());
    let extra = builder(&test.device, APPEND)?.name("extra");
    let _hooks = [
        test.device.add_hook(Arc::clone(&log))?,
        test.device.add_hook(Bracket(extra.build()?, 1, 3))?,
    ];
    let profile = test.device.profile(ProfileOptions::statistics())?;
    queue.dispatch(&append, 1, &[&value], &2_u32).submit()?;
    let statistics = profile.finish()?.statistics;
    let own = statistics.iter().find(|it| it.name == "append").context("it was not counted")?;
    assert_eq!(Vec::from_iter(log.0.lock().unwrap().iter().map(|it| it.1)), [Some(own.total)]);
    Ok(())
}

fn a_hooks_error_rejects_a_submission_and_its_panic_fails_it(test: &Test) -> Result<()> {
    struct Rejecting;
    impl Hook for Rejecting {
        fn before(&self, dispatch: &Dispatch, _: &mut Commands) -> gpulap::Result<()> {
            if dispatch.grid == Some([1; 3]) { Err(cause("too small")) } else { Ok(()) }
        }

        fn completed(&self, dispatch: &Dispatch, _: Option<Duration>) {
            panic!("dispatch {} is late", dispatch.index);
        }
    }
    let (queue, count, total) = test.on_one_word(COUNT)?;
    let _guard = test.device.add_hook(Rejecting)?;
    assert_fails(queue.dispatch(&count, 1, &[&total], &()).submit(), Other, &["too small"]);
    assert_fails(queue.dispatch(&count, 2, &[&total], &()).wait(), Other, &["dispatch 0 is late"]);
    assert_eq!(test.device.queue().read::<u32>(&total)?, [2]);
    Ok(())
}

fn a_queue_is_destroyed_once_its_work_has_ended(test: &Test) -> Result<()> {
    struct ReportDestroyed(mpsc::Sender<QueueId>);
    impl Hook for ReportDestroyed {
        fn queue_destroyed(&self, queue: QueueId) {
            self.0.send(queue).unwrap();
        }
    }
    let queue = test.device.queue();
    let buffer = test.device.buffer(4)?;
    let (sender, destroyed) = mpsc::channel();
    let _guard = test.device.add_hook(ReportDestroyed(sender))?;
    queue.read_file(&gpulap::File::in_memory([0; 4]), 0, &buffer).wait()?;
    let id = queue.id();
    let gate = Gate::on(&queue)?;
    let end = queue.fill(&buffer, 0_u8).submit()?;
    drop(queue);
    assert!(destroyed.try_recv().is_err());
    gate.open()?;
    assert_eq!(destroyed.recv()?, id);
    assert!(end.is_reached()? && destroyed.try_recv().is_err());
    Ok(())
}
