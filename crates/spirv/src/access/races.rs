//! Finds a plain read and a plain write of one number that nothing orders, whatever the schedule.
//!
//! Each number has a shadow word in the log. An access ORs into it whether it reads or writes, its
//! subgroup's or workgroup's id, and the complement of that id. Two different ids leave some bit
//! set in both fields. With a read and a write as well, one of them has read what another wrote.
//! OR commutes, so the order of the accesses does not matter.
//!
//! Within a workgroup, the word's upper half counts the barriers so far. An atomic maximum clears
//! the lower half when a barrier has been passed. Shared memory is followed in the first and the
//! last workgroup, and buffers in the first. Between workgroups, all are followed.
//!
//! Every shortcut can miss a race, but none can invent one: ids are folded into a few bits, and
//! only the first numbers of an access and the start of a large buffer are followed. Code with many
//! sites gets fewer checks at each, since their atomics are slow to compile.

use foldhash::{HashMap, HashSet};
use spirv::{BuiltIn, MemorySemantics, Op, Scope};

use super::emitter::{Emitter, Helper};
use super::find::Access;
use super::locate::{Location, View};
use super::log::{SHARED_SHADOW, ViewField};
use super::record::{Check, CheckKind, Record, Recorder};
use super::{Accesses, Options, Site, Target};
use crate::builder::Value;
use crate::module::Id;

const READ: u32 = 1;
const WRITE: u32 = 2;
const FLAG_BITS: u32 = 2;
const SUBGROUP_BITS: u32 = 7;
const WORKGROUP_BITS: u32 = 15;
const EPOCH_SHIFT: u32 = FLAG_BITS + 2 * SUBGROUP_BITS;
const EPOCHS: u32 = 1 << (32 - EPOCH_SHIFT);

const MAX_NUMBERS_PER_ACCESS: usize = 4;
const MAX_THOROUGH_SITES: usize = 64;
const MAX_SHARED_WORDS: u32 = 1 << 20;
const FOLLOWED_WORKGROUPS: u32 = 2;

/// A buffer's shadow has a word for races between workgroups, and one for those within the first.
pub(super) const BUFFER_SHADOW_WORDS: u32 = 2;

/// Which accesses are followed.
#[derive(Clone, Debug, Default)]
pub(super) struct Plan {
    pub descriptors: HashSet<usize>,
    pub addresses: bool,
    /// The bytes of a buffer for each shadow. No number that is followed is smaller.
    pub granule: u32,
    /// By variable, the first word of its shadow and its granule.
    shared: HashMap<Id, (u32, u32)>,
    words_per_workgroup: u32,
    /// Several numbers of each access are followed, and buffers also within a workgroup.
    is_thorough: bool,
}

fn granule(access: &Access) -> u32 {
    access.runs.iter().map(|run| run.scalar_bytes()).fold(4, u32::min)
}

impl Plan {
    pub fn new(accesses: &Accesses<'_>, options: &Options) -> Self {
        let mut plan = Self { granule: 4, ..Self::default() };
        if !options.races {
            return plan;
        }
        let plain = || accesses.checked.iter().filter(|it| !accesses.sites[it.site].is_atomic);
        let flag = |access: &Access| if accesses.sites[access.site].writes { WRITE } else { READ };

        if !accesses.may_synchronize_buffers() {
            let mut uses = HashMap::<&Target, u32>::default();
            plain().for_each(|it| *uses.entry(&it.path.target).or_default() |= flag(it));
            plan.descriptors.extend(&options.aliased);
            for (target, _) in uses.into_iter().filter(|&(_, flags)| flags == READ | WRITE) {
                match target {
                    Target::Descriptors(range) => plan.descriptors.extend(range.clone()),
                    Target::Address => plan.addresses = true,
                    _ => {}
                }
            }
            let followed = plain().filter(|access| plan.follows_buffer(&access.path.target));
            plan.granule = followed.map(granule).fold(4, u32::min);
        }

        if !accesses.may_synchronize_shared() {
            let mut variables = std::collections::BTreeMap::new();
            for access in plain().filter(|access| access.path.target == Target::Shared) {
                let Some(bytes) = accesses.tracer.shared_bytes(&access.path) else { continue };
                let (flags, least, _) =
                    variables.entry(access.path.root.id).or_insert((0, 4, bytes));
                *flags |= flag(access);
                *least = granule(access).min(*least);
            }
            for (variable, (flags, granule, bytes)) in variables {
                let end = plan.words_per_workgroup.saturating_add(bytes.div_ceil(granule));
                if flags == READ | WRITE && end <= MAX_SHARED_WORDS {
                    plan.shared.insert(variable, (plan.words_per_workgroup, granule));
                    plan.words_per_workgroup = end;
                }
            }
        }

        let is_followed = |access: &&Access| {
            plan.follows_buffer(&access.path.target)
                || plan.shared.contains_key(&access.path.root.id)
        };
        plan.is_thorough = plain().filter(is_followed).count() <= MAX_THOROUGH_SITES;
        plan
    }

    pub fn shared_words(&self) -> u32 {
        self.words_per_workgroup * FOLLOWED_WORKGROUPS
    }

    fn follows_buffer(&self, target: &Target) -> bool {
        match target {
            Target::Descriptors(range) => range.clone().any(|it| self.descriptors.contains(&it)),
            Target::Address => self.addresses,
            _ => false,
        }
    }
}

/// The private variables that race checks use.
pub(super) struct Races<'a> {
    plan: &'a Plan,
    /// The barriers passed so far.
    epoch: Id,
    /// 0 in the first workgroup, 1 in the last, and otherwise [`FOLLOWED_WORKGROUPS`].
    slot: Id,
    subgroup_bits: Id,
    workgroup_bits: Id,
}

/// One number of an access.
#[derive(Clone, Copy)]
struct ShadowAccess {
    is_followed: Value,
    word: Value,
    flag: Value,
    /// What to record if it races: the amount, the tag and the index.
    details: [Value; 3],
}

impl<'a> Races<'a> {
    /// `None` if the plan follows nothing.
    pub fn new(emitter: &mut Emitter<'_>, plan: &'a Plan) -> Option<Self> {
        if plan.shared.is_empty() && plan.descriptors.is_empty() && !plan.addresses {
            return None;
        }
        let [epoch, slot, subgroup_bits, workgroup_bits] = [0; 4].map(|zero| emitter.private(zero));
        Some(Self { plan, epoch, slot, subgroup_bits, workgroup_bits })
    }

    /// Sets the variables, before the kernel begins.
    pub fn begin(&self, emitter: &mut Emitter<'_>, has_subgroups: bool) {
        let built_in =
            if has_subgroups { BuiltIn::SubgroupId } else { BuiltIn::LocalInvocationIndex };
        let subgroup = emitter.scalar_built_in(built_in);
        let bits = identity_bits(emitter, subgroup, SUBGROUP_BITS);
        emitter.set(self.subgroup_bits, bits);

        let id = emitter.vector_built_in(BuiltIn::WorkgroupId);
        let counts = emitter.vector_built_in(BuiltIn::NumWorkgroups);
        let mut linear = emitter.builder.u32(0);
        let mut any_from_first = linear;
        let mut any_from_last = linear;
        for axis in (0..3).rev() {
            linear = emitter.multiply(linear, counts[axis]);
            linear = emitter.add(linear, id[axis]);
            any_from_first = emitter.or(any_from_first, id[axis]);
            let next = emitter.add(id[axis], 1);
            let from_last = emitter.xor(next, counts[axis]);
            any_from_last = emitter.or(any_from_last, from_last);
        }
        let bits = identity_bits(emitter, linear, WORKGROUP_BITS);
        emitter.set(self.workgroup_bits, bits);
        let is_first = emitter.equal(any_from_first, 0);
        let is_last = emitter.equal(any_from_last, 0);
        let slot = emitter.select(is_last, 1, FOLLOWED_WORKGROUPS);
        let slot = emitter.select(is_first, 0, slot);
        emitter.set(self.slot, slot);
    }

    /// Counts the barrier that follows.
    pub fn barrier(&self, emitter: &mut Emitter<'_>) {
        // The kernel's own barrier may order only shared memory, and the shadows are in a buffer.
        let semantics = MemorySemantics::ACQUIRE_RELEASE | MemorySemantics::UNIFORM_MEMORY;
        let operands =
            [Scope::Workgroup as u32, semantics.bits()].map(|it| emitter.builder.u32(it).id);
        emitter.builder.statement(Op::MemoryBarrier, &operands);
        let epoch = emitter.get(self.epoch);
        let epoch = emitter.add(epoch, 1);
        emitter.set(self.epoch, epoch);
    }

    pub fn follow(
        &self,
        emitter: &mut Emitter<'_>,
        recorder: &mut Recorder,
        site: &Site,
        access: &Access,
        location: &Location,
    ) {
        let shared = self.plan.shared.get(&access.path.root.id);
        let view = location.view.filter(|_| self.plan.follows_buffer(&site.target));
        if site.is_atomic || shared.is_none() && view.is_none() {
            return;
        }
        let zero = emitter.builder.u32(0);
        let (index, name) = location.index.clone().unwrap_or((zero, access.path.name.clone()));
        let mut add_check = |emitter: &mut Emitter<'_>, is_between_workgroups| {
            let kind =
                CheckKind::Race { is_between_workgroups, has_index: location.index.is_some() };
            recorder.add(
                emitter,
                site,
                Check { site: access.site, kind, name: name.clone() },
                location,
            )
        };
        let (record, tag) = add_check(emitter, false);
        let between = view.map(|view| (view, add_check(emitter, true)));
        let flag = emitter.builder.u32(if site.writes { WRITE } else { READ });
        let slot = emitter.get(self.slot);

        // Only the subgroup that moves a cooperative matrix is known, and not the invocation.
        let numbers = match access.lines {
            Some(lines) if !lines.is_per_subgroup => 0,
            None if self.plan.is_thorough => MAX_NUMBERS_PER_ACCESS,
            _ => 1,
        };
        for within in access.runs.iter().flat_map(|run| run.scalars()).take(numbers) {
            let offset = emitter.add(location.offset, within);
            let amount = emitter.add(offset, 1);
            let details = [amount, tag, index];
            if let Some(&(first_word, granule)) = shared {
                let is_followed = emitter.less(slot, FOLLOWED_WORKGROUPS);
                let is_followed = emitter.also(location.is_valid, is_followed);
                let shadows = emitter.load_once(SHARED_SHADOW);
                let word = emitter.multiply(slot, self.plan.words_per_workgroup);
                let word = emitter.add(word, shadows);
                let word = emitter.add(word, first_word);
                let element = emitter.divide(offset, granule);
                let word = emitter.add(word, element);
                self.within_workgroup(
                    emitter,
                    record,
                    ShadowAccess { is_followed, word, flag, details },
                );
            }
            if let Some((view, (wider_record, wider_tag))) = between {
                let (is_followed, word) = self.buffer_shadow(emitter, view, location, offset);
                let shadow =
                    ShadowAccess { is_followed, word, flag, details: [amount, wider_tag, index] };
                self.between_workgroups(emitter, wider_record, shadow);
                if !self.plan.is_thorough {
                    continue;
                }
                let is_first = emitter.equal(slot, 0);
                let is_followed = emitter.both(is_followed, is_first);
                let word = emitter.add(word, 1);
                self.within_workgroup(
                    emitter,
                    record,
                    ShadowAccess { is_followed, word, flag, details },
                );
            }
        }
    }

    /// Whether a byte of a buffer has a shadow, and its first word.
    fn buffer_shadow(
        &self,
        emitter: &mut Emitter<'_>,
        view: View,
        location: &Location,
        offset: Value,
    ) -> (Value, Value) {
        let covered = view.field(emitter, ViewField::ShadowedBytes);
        let mut is_covered = emitter.less(offset, covered);
        if let Some(high) = location.offset_high {
            let is_near = emitter.equal(high, 0);
            is_covered = emitter.both(is_covered, is_near);
        }
        let first_word = view.field(emitter, ViewField::FirstShadow);
        let element = emitter.divide(offset, self.plan.granule);
        let words = emitter.multiply(element, BUFFER_SHADOW_WORDS);
        (emitter.also(location.is_valid, is_covered), emitter.add(first_word, words))
    }

    fn within_workgroup(&self, emitter: &mut Emitter<'_>, record: Record, shadow: ShadowAccess) {
        shadow.call(
            emitter,
            Helper::RaceWithinWorkgroup { record: record.number },
            |emitter, shadow| {
                let epoch = emitter.get(self.epoch);
                let fits = emitter.less(epoch, EPOCHS);
                let is_followed = emitter.both(shadow.is_followed, fits);
                emitter.when(is_followed, |emitter| {
                    let cleared = emitter.shift_left(epoch, EPOCH_SHIFT);
                    emitter.atomic(Op::AtomicUMax, shadow.word, cleared);
                    let identity = emitter.get(self.subgroup_bits);
                    let bits = emitter.or(identity, shadow.flag);
                    let old = emitter.atomic(Op::AtomicOr, shadow.word, bits);
                    let old_epoch = emitter.shift_right(old, EPOCH_SHIFT);
                    let is_current = emitter.equal(old_epoch, epoch);
                    let old = emitter.select(is_current, old, 0);
                    shadow.note_if_racing(emitter, record, old, bits, SUBGROUP_BITS);
                });
            },
        );
    }

    fn between_workgroups(&self, emitter: &mut Emitter<'_>, record: Record, shadow: ShadowAccess) {
        shadow.call(
            emitter,
            Helper::RaceBetweenWorkgroups { record: record.number },
            |emitter, shadow| {
                let identity = emitter.get(self.workgroup_bits);
                let bits = emitter.or(identity, shadow.flag);
                // A number that every workgroup reads soon has all the bits, and stops changing.
                let word = emitter.select(shadow.is_followed, shadow.word, 0);
                let known = emitter.atomic_load(word);
                let present = emitter.and(known, bits);
                let is_new = emitter.differ(present, bits);
                let is_needed = emitter.both(shadow.is_followed, is_new);
                emitter.when(is_needed, |emitter| {
                    let old = emitter.atomic(Op::AtomicOr, word, bits);
                    shadow.note_if_racing(emitter, record, old, bits, WORKGROUP_BITS);
                });
            },
        );
    }
}

impl ShadowAccess {
    fn call<'a>(
        self,
        emitter: &mut Emitter<'a>,
        helper: Helper,
        body: impl FnOnce(&mut Emitter<'a>, Self),
    ) {
        let [amount, tag, index] = self.details;
        let arguments = [self.is_followed, self.word, self.flag, amount, tag, index];
        emitter.call(helper, arguments, |emitter, [is_followed, word, flag, details @ ..]| {
            body(emitter, Self { is_followed, word, flag, details });
        });
    }

    /// Notes only the access that completes a race, which is sure to be one side of it.
    fn note_if_racing(
        self,
        emitter: &mut Emitter<'_>,
        record: Record,
        old: Value,
        bits: Value,
        width: u32,
    ) {
        let new = emitter.or(old, bits);
        let was_racing = is_racing(emitter, old, width);
        let was_race_free = emitter.not(was_racing);
        let races_now = is_racing(emitter, new, width);
        let completes = emitter.both(was_race_free, races_now);
        let [amount, tag, index] = self.details;
        let amount = emitter.select(completes, amount, 0);
        record.note(emitter, amount, tag, index);
    }
}

/// An id and its complement, each in `width` bits, above the flags.
fn identity_bits(emitter: &mut Emitter<'_>, id: Value, width: u32) -> Value {
    // An odd modulus keeps apart the ids that differ by a power of two.
    let mask = (1 << width) - 1;
    let folded = emitter.remainder(id, mask);
    let complement = emitter.xor(folded, mask);
    let upper = emitter.shift_left(complement, width);
    let both = emitter.or(upper, folded);
    emitter.shift_left(both, FLAG_BITS)
}

fn is_racing(emitter: &mut Emitter<'_>, shadow: Value, width: u32) -> Value {
    let flags = emitter.and(shadow, READ | WRITE);
    let is_read_and_written = emitter.equal(flags, READ | WRITE);
    let complements = emitter.shift_right(shadow, width);
    let common = emitter.and(shadow, complements);
    let common = emitter.and(common, ((1 << width) - 1) << FLAG_BITS);
    let has_several = emitter.differ(common, 0);
    emitter.both(is_read_and_written, has_several)
}
