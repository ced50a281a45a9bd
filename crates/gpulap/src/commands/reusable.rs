//! Commands that are executed many times, and the translations that are kept for them.

use std::collections::VecDeque;
use std::fmt;
use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};

use foldhash::fast::FixedState;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::bind::Bound;
use super::translate::{Relocation, Style, Translation, translate};
use super::{List, Target, Timer};
use crate::Result;
use crate::memory::Use;

/// How many of the driver's recordings one command buffer keeps.
const CACHED: usize = 16;

/// Finished [`Commands`](crate::Commands), to [execute](crate::Queue::execute) any number of times
/// with a binding table. Clones are the same, and may be pending on several queues at once.
///
/// The driver's own commands are recorded at the first execution with each table on each lane, and
/// the last 16 of those are kept. If all slots are passed to kernels by address,
/// a new table needs no recording at all.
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
    /// The most recently used first.
    translations: VecDeque<(Key, Arc<Translation>)>,
    /// The hashes of the last tables that were relocated.
    relocated: VecDeque<u64>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    hardware_queue: usize,
    timer: Option<u64>,
    /// For each slot, its block's id and its offset there. `None` if any table will do.
    table: Option<SmallVec<[(u64, u64); 8]>>,
}

impl Cache {
    fn find(&mut self, key: &Key) -> Option<Arc<Translation>> {
        let position = self.translations.iter().position(|(known, _)| known == key)?;
        let entry = self.translations.remove(position)?;
        self.translations.push_front(entry);
        self.translations.front().map(|(_, translation)| Arc::clone(translation))
    }

    /// Whether a table is better relocated than recorded. Fetching addresses costs kernels a
    /// little, so the first table is recorded, and so is one that comes back soon.
    fn is_passing(&mut self, key: &Key) -> bool {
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

    /// How many buffers its binding table has.
    pub fn slots(&self) -> usize {
        self.0.list.slots.len()
    }

    /// How many of the driver's recordings it keeps now.
    pub fn cached(&self) -> usize {
        self.0.cache.lock().translations.len()
    }

    pub(crate) fn list(&self) -> &Arc<List> {
        &self.0.list
    }

    /// A translation for this execution. With a relocation, its table must be written first.
    pub(super) fn translation(
        &self,
        target: &Target<'_>,
        bound: &Bound<'_>,
        uses: &[Use],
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
        // Aliases need other barriers, and a profile should show the caller's own kernels.
        let may_relocate = !bound.aliased && timer.is_none() && cache.is_passing(&key);
        drop(cache);

        let plan = || Relocation::plan(&self.0.list).map(Arc::new);
        let relocation =
            may_relocate.then(|| self.0.relocation.get_or_init(plan).as_ref()).flatten();
        if relocation.is_some() {
            key.table = None;
            if let Some(translation) = self.0.cache.lock().find(&key) {
                return Ok((translation, relocation));
            }
        }
        let style = Style { reusable: true, relocation, timer };
        let translation = Arc::new(translate(target, bound, uses, style)?);
        let translations = &mut self.0.cache.lock().translations;
        // One for a profile that has ended would keep that profile's memory.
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
