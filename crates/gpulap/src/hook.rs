//! Callbacks that see every dispatch.

use std::fmt;
use std::num::NonZeroU32;
use std::sync::{Arc, Weak};
use std::time::Duration;

use smallvec::SmallVec;

use crate::commands::{Action, List, Range, Resource, Target};
use crate::device::Core;
use crate::drivers::Work;
use crate::schedule::catching;
use crate::{Buffer, Commands, DeviceId, Kernel, QueueId, Result};

/// Sees each dispatch that is submitted to a device. [`Device::add_hook`](crate::Device::add_hook)
/// installs one.
///
/// It does not see the runtime's built-in kernels, nor the dispatches that hooks add. While a device
/// has a hook, its dispatches are timed, and command buffers are recorded anew at each execution.
pub trait Hook: Send + Sync + 'static {
    /// Records what goes before a dispatch, on the thread that submits it.
    ///
    /// An error refuses the whole submission.
    fn before(&self, dispatch: &Dispatch, commands: &mut Commands) -> Result<()> {
        let _ = (dispatch, commands);
        Ok(())
    }

    /// Records what goes after it.
    fn after(&self, dispatch: &Dispatch, commands: &mut Commands) -> Result<()> {
        let _ = (dispatch, commands);
        Ok(())
    }

    /// Is told how long a dispatch took, before its operation counts as ended.
    ///
    /// There is no time if the grid was empty, the device cannot time it or has been lost, or a
    /// running profile has passed it over. This runs on any thread, and must not wait for the device.
    fn completed(&self, dispatch: &Dispatch, time: Option<Duration>) {
        let _ = (dispatch, time);
    }

    /// Is told that a queue has been dropped, and that its last operation has ended.
    fn queue_destroyed(&self, queue: QueueId) {
        let _ = queue;
    }
}

impl<H: Hook + ?Sized> Hook for Arc<H> {
    fn before(&self, dispatch: &Dispatch, commands: &mut Commands) -> Result<()> {
        H::before(self, dispatch, commands)
    }

    fn after(&self, dispatch: &Dispatch, commands: &mut Commands) -> Result<()> {
        H::after(self, dispatch, commands)
    }

    fn completed(&self, dispatch: &Dispatch, time: Option<Duration>) {
        H::completed(self, dispatch, time);
    }

    fn queue_destroyed(&self, queue: QueueId) {
        H::queue_destroyed(self, queue);
    }
}

/// One execution of a kernel, as a [`Hook`] sees it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Dispatch {
    /// The device that runs it.
    pub device: DeviceId,
    /// The queue that it was submitted to.
    pub queue: QueueId,
    /// The lane that runs it.
    pub lane: usize,
    /// How many dispatches were submitted to that queue before it.
    pub index: u64,
    /// What it runs.
    pub kernel: Kernel,
    /// Its workgroups, unless it is indirect.
    pub grid: Option<[u32; 3]>,
    /// Its buffers, one for each of the kernel's parameters.
    pub arguments: Vec<Buffer>,
    /// Its constants.
    pub constants: Vec<u8>,
}

/// Keeps a hook installed, until it is dropped. Work that was submitted by then still reaches it.
#[must_use = "dropping this removes the hook"]
pub struct HookGuard {
    pub(crate) core: Weak<Core>,
    pub(crate) id: u64,
}

impl Drop for HookGuard {
    fn drop(&mut self) {
        if let Some(core) = self.core.upgrade() {
            core.observers.remove_hook(self.id);
        }
    }
}

impl fmt::Debug for HookGuard {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("HookGuard").finish_non_exhaustive()
    }
}

/// Hooks with their guards' ids, in the order of installation.
pub(crate) type Hooks = Arc<[(u64, Arc<dyn Hook>)]>;

/// The dispatches of one execution that hooks have seen.
pub(crate) struct Hooked {
    pub hooks: Hooks,
    /// Each with its position among all the commands.
    dispatches: Vec<(usize, Dispatch)>,
    list: Arc<List>,
}

impl Hooked {
    /// Records a list again, with its table's buffers and with what the hooks add.
    pub fn expand(
        hooks: Hooks,
        target: &Target<'_>,
        (list, table): (&Arc<List>, &[&Buffer]),
        mut index: u64,
    ) -> Result<(Arc<List>, Self)> {
        Target::check(list, table)?;
        let (mut commands, mut dispatches) = (Commands::new(target.core), Vec::new());
        commands.list.name.clone_from(&list.name);
        commands.list.scratch_bytes = list.scratch_bytes;
        commands.batch = NonZeroU32::MIN;
        let id = commands.list.id;
        let call = |commands: &mut Commands, hook: &dyn Fn(&mut Commands) -> Result<()>| {
            hook(commands)?;
            ensure!(commands.list.id == id, InvalidArgument, "a hook has replaced its commands");
            Ok(())
        };
        for allocation in list.buffers.items.iter().chain(table.iter().map(|it| &it.allocation)) {
            commands.list.resource(allocation);
        }

        for (action, ranges) in list.commands() {
            let buffers = ranges.iter().map(|range| buffer_of(range, list, table));
            let buffers: SmallVec<[Option<Buffer>; 8]> = buffers.collect();
            let ranges = ranges.iter().zip(&buffers).map(|(&range, buffer)| match buffer {
                Some(it) => Range {
                    resource: commands.list.resource(&it.allocation),
                    offset: it.offset,
                    ..range
                },
                None => range,
            });
            let ranges: SmallVec<[Range; 8]> = ranges.collect();
            let Action::Dispatch { kernel, groups, at, built_in: false, .. } = action else {
                repeat(&mut commands, list, action, &ranges)?;
                continue;
            };
            let kernel = &list.kernels.items[kernel as usize];
            let dispatch = Dispatch {
                device: DeviceId(target.core.id),
                queue: QueueId(target.order.id),
                lane: target.lane,
                index,
                kernel: kernel.clone(),
                grid: groups,
                arguments: buffers.into_iter().take(kernel.parameters().len()).flatten().collect(),
                constants: list.kept(at, kernel.constant_bytes()).to_vec(),
            };
            for (_, hook) in hooks.iter() {
                call(&mut commands, &|commands| hook.before(&dispatch, commands))?;
            }
            let position = commands.list.len();
            repeat(&mut commands, list, action, &ranges)?;
            for (_, hook) in hooks.iter().rev() {
                call(&mut commands, &|commands| hook.after(&dispatch, commands))?;
            }
            dispatches.push((position, dispatch));
            index += 1;
        }
        let list = commands.into_list();
        Ok((Arc::clone(&list), Self { hooks, dispatches, list }))
    }

    /// `times` has one for every dispatch of the expanded list, or none at all.
    pub fn complete(&self, times: &[Option<u64>]) -> Result<()> {
        let all = self.list.commands().enumerate();
        let all = all.filter(|(_, (action, _))| matches!(action, Action::Dispatch { .. }));
        let mut timed = all.map(|(position, _)| position).zip(times);
        catching("a hook", || {
            for (position, dispatch) in &self.dispatches {
                let time = timed.find(|(at, _)| at == position).and_then(|(_, time)| *time);
                let time = time.map(Duration::from_nanos);
                self.hooks.iter().for_each(|(_, hook)| hook.completed(dispatch, time));
            }
            Ok(())
        })
    }
}

/// The buffer that a range is, unless it is scratch memory.
fn buffer_of(range: &Range, list: &List, table: &[&Buffer]) -> Option<Buffer> {
    let whole = match range.resource {
        Resource::Buffer(number) => Buffer::whole(Arc::clone(&list.buffers.items[number as usize])),
        Resource::Slot(index) => table[index as usize].clone(),
        Resource::Scratch => return None,
    };
    Some(whole.part(range.offset, range.bytes))
}

/// Records one of `list`'s commands, on `ranges` that are already `commands`' own.
fn repeat(commands: &mut Commands, list: &List, action: Action, ranges: &[Range]) -> Result<()> {
    match action {
        Action::Dispatch { kernel, groups, at, repeats, built_in } => {
            let kernel = &list.kernels.items[kernel as usize];
            let constants = list.kept(at, kernel.constant_bytes());
            commands.batch = repeats;
            commands.push_dispatch(kernel, groups, ranges, constants, built_in)?;
            commands.batch = NonZeroU32::MIN;
        }
        Action::Update { at } => {
            let at = commands.list.keep(list.kept(at, ranges[0].bytes as usize))?;
            commands.list.push_transfer(Action::Update { at }, ranges);
        }
        Action::Fill(_) | Action::Copy => commands.list.push_transfer(action, ranges),
        Action::Timestamp => {
            commands.list.work |= Work::TIMESTAMPS;
            commands.list.push(action, ranges);
        }
        Action::Barrier => commands.barrier(),
        Action::BeginLabel(label) => commands.begin_label(&list.labels[label]),
        Action::EndLabel => commands.end_label()?,
    }
    Ok(())
}
