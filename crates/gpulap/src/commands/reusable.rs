//! Reusable command buffers, and their cache of translations.

use std::collections::VecDeque;
use std::fmt;
use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};

use foldhash::fast::FixedState;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::bind::BoundList;
use super::translate::{Relocation, TranslateOptions, Translation, translate};
use super::{List, SubmitTarget, Timer};
use crate::Result;
use crate::memory::BufferUse;

/// The number of translations that one command buffer caches.
const CACHED: usize = 16;

/// Finished [`Commands`](crate::Commands), to [execute](crate::Queue::execute) any number of times
/// with a binding table. Clones share the commands, which may be pending on several queues at once.
///
/// The driver's commands are recorded at the first execution with each table on each lane, and the
/// last 16 recordings are cached. If all slots are passed to kernels by address, a new table needs
/// no recording at all.
///
/// ```
/// # let device = gpulap::Device::open("default")?;
/// # let queue = device.queue();
/// let mut commands = device.commands();
/// let slot = commands.slot(4);
/// commands.fill(&slot, 7_u32)?;
/// let commands = commands.finish();
/// for buffer in [queue.upload(&[1_u32, 2])?, queue.upload(&[3_u32, 2])?] {
///     queue.execute(&commands, &[&buffer]).submit()?;
///     assert_eq!(queue.read::<u32>(&buffer)?, [7, 2]);
/// }
/// # Ok::<(), gpulap::Error>(())
/// ```
#[derive(Clone)]
pub struct CommandBuffer(Arc<Reusable>);

struct Reusable {
    list: Arc<List>,
    relocation: OnceLock<Option<Arc<Relocation>>>,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    /// Ordered from the most recently used to the least.
    translations: VecDeque<(Key, Arc<Translation>)>,
    /// The hashes of the last tables that were relocated.
    relocated: VecDeque<u64>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    hardware_queue: usize,
    timer: Option<u64>,
    /// Each slot's block id and offset. A relocated translation fits any table, and has `None`.
    table: Option<SmallVec<[(u64, u64); 8]>>,
}

impl Cache {
    fn find(&mut self, key: &Key) -> Option<Arc<Translation>> {
        let position = self.translations.iter().position(|(known, _)| known == key)?;
        let entry = self.translations.remove(position)?;
        self.translations.push_front(entry);
        self.translations.front().map(|(_, translation)| Arc::clone(translation))
    }

    /// Whether to relocate a table instead of recording it. Fetching addresses slows kernels a
    /// little, so the first table is recorded, and so is a table that was seen recently.
    fn should_relocate(&mut self, key: &Key) -> bool {
        let hash = FixedState::default().hash_one(key);
        if self.translations.is_empty() || self.relocated.contains(&hash) {
            return false;
        }
        self.relocated.truncate(CACHED / 2 - 1);
        self.relocated.push_front(hash);
        true
    }
}

impl CommandBuffer {
    pub(super) fn new(list: Arc<List>) -> Self {
        Self(Arc::new(Reusable { list, relocation: OnceLock::new(), cache: Mutex::default() }))
    }

    /// Returns the number of buffers that a binding table must have.
    pub fn slots(&self) -> usize {
        self.0.list.slots.len()
    }

    /// Returns the number of driver recordings that are cached now.
    pub fn cached(&self) -> usize {
        self.0.cache.lock().translations.len()
    }

    pub(crate) fn list(&self) -> &Arc<List> {
        &self.0.list
    }

    /// Finds or makes a translation. If it is relocated, the caller must write its table first.
    pub(super) fn translation(
        &self,
        target: &SubmitTarget<'_>,
        bound: &BoundList<'_>,
        uses: &[BufferUse],
        timer: Option<&Arc<Timer>>,
    ) -> Result<(Arc<Translation>, Option<&Arc<Relocation>>)> {
        let block = |&(buffer, offset): &(usize, u64)| (uses[buffer].backing.id, offset);
        let mut key = Key {
            hardware_queue: target.hardware_queue,
            timer: timer.map(|timer| timer.id),
            table: Some(bound.slots.iter().map(block).collect()),
        };
        let mut cache = self.0.cache.lock();
        if let Some(translation) = cache.find(&key) {
            return Ok((translation, None));
        }
        // Aliased slots need different barriers, and a profile should show the unmodified kernels.
        let may_relocate = !bound.aliased && timer.is_none() && cache.should_relocate(&key);
        drop(cache);

        let plan = || Relocation::plan(&self.0.list).map(Arc::new);
        let relocation =
            if may_relocate { self.0.relocation.get_or_init(plan).as_ref() } else { None };
        if relocation.is_some() {
            key.table = None;
            if let Some(translation) = self.0.cache.lock().find(&key) {
                return Ok((translation, relocation));
            }
        }
        let options = TranslateOptions { reusable: true, relocation, timer };
        let translation = Arc::new(translate(target, bound, uses, options)?);
        let translations = &mut self.0.cache.lock().translations;
        // A translation for a profile that has ended would keep that profile's memory alive.
        translations.retain(|(other, _)| other.timer.is_none() || other.timer == key.timer);
        translations.truncate(CACHED - 1);
        translations.push_front((key, Arc::clone(&translation)));
        Ok((translation, relocation))
    }
}

impl fmt::Debug for CommandBuffer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("CommandBuffer").field(&self.0.list).finish()
    }
}
