//! Records a list again with the commands that hooks add, and reports the times to the hooks.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::{Dispatch, Hook};
use crate::commands::{Action, List, Range, Resource, SubmitTarget};
use crate::drivers::Work;
use crate::schedule::{Completion, catch_panic};
use crate::sync::DeferScope;
use crate::{Buffer, Commands, DeviceId, QueueId, Result};

/// Hooks with their guards' ids, in the order of installation.
pub(crate) type Hooks = Arc<[(u64, Arc<dyn Hook>)]>;

/// The dispatches of one execution that hooks have seen.
pub(crate) struct Hooked {
    hooks: Hooks,
    /// Each dispatch with its index among all the commands.
    dispatches: Vec<(usize, Dispatch)>,
    list: Arc<List>,
}

impl Hooked {
    /// Records a list again, with its table's buffers and with what the hooks add.
    pub fn expand(
        hooks: Hooks,
        target: &SubmitTarget<'_>,
        (list, table): (&Arc<List>, &[&Buffer]),
        mut index: u64,
    ) -> Result<(Arc<List>, Self)> {
        SubmitTarget::check(list, table)?;
        let mut commands = Commands::new(target.core);
        let mut dispatches = Vec::new();
        commands.list.name.clone_from(&list.name);
        commands.list.scratch_bytes = list.scratch_bytes;
        commands.list.descriptors.clone_from(&list.descriptors);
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
            let arguments = buffers.into_iter().zip(&ranges).take(kernel.parameters().len());
            let dispatch = Dispatch {
                device: DeviceId(target.core.id),
                queue: QueueId(target.pending.id),
                lane: target.lane,
                index,
                kernel: kernel.clone(),
                grid: groups,
                arguments: arguments
                    .filter(|it| it.1.descriptor.is_none())
                    .filter_map(|it| it.0)
                    .collect(),
                constants: list.stored(at, kernel.constant_bytes()).to_vec(),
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
}

impl Completion for Hooked {
    fn defer_drop(&self, scope: &DeferScope) {
        let hooks = Arc::clone(&self.hooks);
        scope.defer(move || drop(hooks));
    }

    /// `times` has an item for every dispatch of the expanded list, or is empty.
    fn complete(&self, times: &[Option<u64>]) -> Result<()> {
        let all = self.list.commands().enumerate();
        let all = all.filter(|(_, (action, _))| matches!(action, Action::Dispatch { .. }));
        let mut timed = all.map(|(position, _)| position).zip(times);
        catch_panic("a hook", || {
            for (position, dispatch) in &self.dispatches {
                let time = timed.find(|(at, _)| at == position).and_then(|(_, time)| *time);
                let time = time.map(Duration::from_nanos);
                self.hooks.iter().for_each(|(_, hook)| hook.completed(dispatch, time));
            }
            Ok(())
        })
    }
}

/// Returns a range of the caller's memory as a buffer. That of an image must not reach a hook.
fn buffer_of(range: &Range, list: &List, table: &[&Buffer]) -> Option<Buffer> {
    let whole = match range.resource {
        Resource::Buffer(number) => Buffer::whole(Arc::clone(&list.buffers.items[number as usize])),
        Resource::Slot(index) => table[index as usize].clone(),
        Resource::Scratch | Resource::Nothing => return None,
    };
    Some(whole.part(range.offset, range.bytes))
}

/// Copies one of `list`'s commands to `commands`. `ranges` already refer to the new list.
fn repeat(commands: &mut Commands, list: &List, action: Action, ranges: &[Range]) -> Result<()> {
    match action {
        Action::Dispatch { kernel, groups, at, repeats, built_in } => {
            let kernel = &list.kernels.items[kernel as usize];
            let constants = list.stored(at, kernel.constant_bytes());
            commands.batch = repeats;
            commands.push_dispatch(kernel, groups, ranges, constants, built_in)?;
            commands.batch = NonZeroU32::MIN;
        }
        Action::Update { at } => {
            let at = commands.list.store(list.stored(at, ranges[0].bytes as usize))?;
            commands.list.push_transfer(Action::Update { at }, ranges);
        }
        Action::Fill(_) | Action::Copy | Action::TransferImage => {
            commands.list.push_transfer(action, ranges)
        }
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
