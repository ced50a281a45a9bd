//! Random graphs of operations across queues, against a model on the CPU.
//!
//! A graph is made in one order, in which the model runs it. Each operation waits for the earlier
//! ones that it conflicts with, unless its queue orders them. Some are then submitted too early,
//! or held back by the host, so the device runs them in another order.

use std::collections::BTreeSet;
use std::env;

use fastrand::Rng;
use gpulap::bytemuck::{cast_slice, cast_slice_mut};
use gpulap::{CommandBuffer, File, Kernel, Operation, Pool, wait_all};

use super::prelude::*;

cases![random_graphs_match_the_model,];

/// The variable that selects a single graph by its seed.
const SEED: &str = "GPULAP_SEED";
const GRAPHS: u64 = 40;
const STEPS: usize = 120;
const BUFFERS: usize = 6;
const WORDS: usize = 256;
const BYTES: usize = WORDS * 4;
/// The buffers from this one on can be mapped.
const FIRST_MAPPED: usize = 4;

#[derive(Clone, Debug)]
enum Action {
    Fill {
        at: usize,
        bytes: usize,
        value: u8,
    },
    Update {
        at: usize,
        data: Vec<u8>,
    },
    Copy {
        from: usize,
        to: usize,
        bytes: usize,
    },
    /// A strided copy, which takes a built-in kernel.
    Reverse,
    Mix(u32),
    /// Two dispatches of a reusable command buffer.
    Execute,
    /// Writes the source to a file, or reads the target from it.
    Save,
    Load,
    Call(u32),
    /// Mixes through a buffer that is allocated and freed in queue order.
    Borrow(u32),
}

#[derive(Clone, Debug)]
struct Step {
    action: Action,
    queue: usize,
    /// Positions among the buffers. The file is the last.
    source: usize,
    target: usize,
    waits: BTreeSet<usize>,
    /// Whether the step waits for the host, which releases it at some later time.
    held: bool,
    /// Whether the step is submitted before the previous step, which it waits for.
    early: bool,
}

type Model = [[u32; WORDS]; BUFFERS + 1];

fn random_graphs_match_the_model(test: &Test) -> Result<()> {
    let mix = test.wgsl(MIX)?;
    let mut commands = test.device.commands();
    let [source, target] = [(); 2].map(|()| commands.slot(BYTES as u64));
    commands.dispatch(&mix, GROUPS, &[&source, &target], &1_u32)?;
    commands.dispatch(&mix, GROUPS, &[&source, &target], &2_u32)?;
    let tools = Tools { mix, twice: commands.finish(), pool: test.device.pool(Memory::Device) };
    let seeds = env::var(SEED).map_or(Ok(0..GRAPHS), |it| it.parse().map(|it: u64| it..it + 1))?;
    for seed in seeds {
        run(test, &tools, seed).with_context(|| format!("with {SEED}={seed}"))?;
    }
    Ok(())
}

const GROUPS: u32 = WORDS as u32 / 64;

struct Tools {
    mix: Kernel,
    twice: CommandBuffer,
    pool: Pool,
}

fn plan(random: &mut Rng, runs_kernels: &[bool]) -> Vec<Step> {
    let mut steps = Vec::<Step>::new();
    // A parked step loses its position in its queue, and so does a step that waits for it.
    let mut is_sequenced = Vec::<bool>::new();
    for number in 0..STEPS {
        let queue = random.usize(..runs_kernels.len());
        let mut target = random.usize(..BUFFERS);
        let mut source = (target + random.usize(1..BUFFERS)) % BUFFERS;
        let bytes = random.usize(..=BYTES);
        let [at, from] = [(); 2].map(|()| random.usize(..=BYTES - bytes));
        let action = match random.u8(..if runs_kernels[queue] { 14 } else { 7 }) {
            0 => Action::Fill { at, bytes, value: random.u8(..) },
            1 => Action::Update { at, data: noise(bytes, random.u64(..)) },
            2 => Action::Copy { from, to: at, bytes },
            3 => Action::Reverse,
            4 => Action::Save,
            5 => Action::Load,
            6 => Action::Call(random.u32(..)),
            7..9 => Action::Mix(random.u32(..)),
            9..11 => Action::Execute,
            _ => Action::Borrow(random.u32(..)),
        };
        match action {
            Action::Save => target = BUFFERS,
            Action::Load => source = BUFFERS,
            Action::Call(_) => target = random.usize(FIRST_MAPPED..BUFFERS),
            _ => {}
        }
        if matches!(action, Action::Fill { .. } | Action::Update { .. } | Action::Call(_)) {
            source = target;
        }
        let held = number > STEPS / 2 && random.u8(..16) == 0;
        let early = number > STEPS / 3 && !steps[number - 1].early && random.u8(..10) == 0;
        let conflicts = |it: &Step| [source, target].contains(&it.target) || it.source == target;
        let mut waits: BTreeSet<_> = (0..number).filter(|&it| conflicts(&steps[it])).collect();
        waits.retain(|&it| early || steps[it].queue != queue || !is_sequenced[it]);
        waits.extend(early.then(|| number - 1));
        is_sequenced.push(!held && !early && waits.iter().all(|&it| is_sequenced[it]));
        steps.push(Step { action, queue, source, target, waits, held, early });
    }
    steps
}

fn apply(model: &mut Model, step: &Step) {
    let source = model[step.source];
    let target = &mut model[step.target];
    let mut mix = |extra| {
        target.iter_mut().zip(source).for_each(|(word, input)| *word = mixed(*word, input, extra));
    };
    match step.action {
        Action::Mix(extra) | Action::Borrow(extra) | Action::Call(extra) => mix(extra),
        Action::Execute => [1, 2].into_iter().for_each(mix),
        Action::Fill { at, bytes, value } => cast_slice_mut(target)[at..][..bytes].fill(value),
        Action::Update { at, ref data } => {
            cast_slice_mut(target)[at..][..data.len()].copy_from_slice(data);
        }
        Action::Copy { from, to, bytes } => cast_slice_mut::<_, u8>(target)[to..][..bytes]
            .copy_from_slice(&cast_slice(&source)[from..][..bytes]),
        Action::Reverse => *target = std::array::from_fn(|at| source[WORDS - 1 - at]),
        Action::Save | Action::Load => *target = source,
    }
}

fn run(test: &Test, tools: &Tools, seed: u64) -> Result<()> {
    let mut random = Rng::with_seed(seed);
    let queues = test.copying_queues()?;
    let lanes = &test.device.capabilities().lanes;
    let runs_kernels = queues.iter().map(|queue| lanes[queue.lane()].kind == LaneKind::Compute);
    let steps = plan(&mut random, &runs_kernels.collect::<Vec<_>>());
    let mut model: Model = std::array::from_fn(|_| std::array::from_fn(|_| random.u32(..)));

    let file = File::in_memory(cast_slice(&model[BUFFERS]));
    let mut buffers = Vec::new();
    for (number, words) in model[..BUFFERS].iter().enumerate() {
        let memory = if number < FIRST_MAPPED { Memory::Device } else { Memory::Readback };
        buffers.push(test.device.buffer_in(memory, BYTES as u64)?);
        queues[0].write(&buffers[number], words)?.wait()?;
    }
    let ends: Vec<_> = steps.iter().map(|_| Semaphore::new(0)).collect();
    let graph = Graph { tools, queues, buffers, file, ends };

    let mut order = Vec::from_iter(0..STEPS);
    (1..STEPS).filter(|&it| steps[it].early).for_each(|it| order.swap(it - 1, it));
    let mut holds = Vec::new();
    for number in order {
        let hold = steps[number].held.then(|| Semaphore::new(0));
        graph.submit(number, &steps[number], hold.as_ref())?;
        holds.extend(hold);
        if !holds.is_empty() && random.u8(..8) == 0 {
            holds.swap_remove(random.usize(..holds.len())).signal(1)?;
        }
    }
    random.shuffle(&mut holds);
    holds.iter().try_for_each(|hold| hold.signal(1))?;
    wait_all(&Vec::from_iter(graph.ends.iter().map(|end| end.at(1))), None)?;

    steps.iter().for_each(|step| apply(&mut model, step));
    for (number, buffer) in graph.buffers.iter().enumerate() {
        let what = format_args!("buffer {number} with {SEED}={seed}");
        assert_same(&graph.queues[0].read::<u32>(buffer)?, &model[number], what);
    }
    let what = format_args!("the file with {SEED}={seed}");
    assert_same(&graph.file.to_vec()?, cast_slice(&model[BUFFERS]), what);
    Ok(())
}

struct Graph<'a> {
    tools: &'a Tools,
    queues: Vec<Queue>,
    buffers: Vec<Buffer>,
    file: File,
    /// The semaphore that each step signals.
    ends: Vec<Semaphore>,
}

impl Graph<'_> {
    fn submit(&self, number: usize, step: &Step, hold: Option<&Semaphore>) -> Result<()> {
        let queue = &self.queues[step.queue];
        let Tools { mix, twice, pool } = self.tools;
        let buffer = |position: usize| &self.buffers[position.min(BUFFERS - 1)];
        let source = buffer(step.source);
        let target = buffer(step.target);
        let part = |of: &Buffer, at: usize, bytes: usize| of.slice(at as u64..(at + bytes) as u64);
        let waits = step.waits.iter().map(|&it| &self.ends[it]).chain(hold).map(|it| it.at(1));
        let waits = Vec::from_iter(waits);
        let submit = |it: Operation<'_>| waits.iter().fold(it, Operation::after).submit();
        let finish = |it: Operation<'_>| submit(it.signal(&self.ends[number], 1));
        match step.action {
            Action::Fill { at, bytes, value } => {
                finish(queue.fill(&part(target, at, bytes)?, value))
            }
            Action::Update { at, ref data } => {
                finish(queue.update(&part(target, at, data.len())?, data))
            }
            Action::Copy { from, to, bytes } => {
                finish(queue.copy(&part(source, from, bytes)?, &part(target, to, bytes)?))
            }
            Action::Reverse => {
                let words = |buffer: &Buffer| buffer.view::<u32>(&[WORDS as u64]);
                finish(queue.copy_view(&words(source)?.flip(0)?, &words(target)?))
            }
            Action::Mix(extra) => finish(queue.dispatch(mix, GROUPS, &[source, target], &extra)),
            Action::Execute => finish(queue.execute(twice, &[source, target])),
            Action::Save => finish(queue.write_file(source, &self.file, 0)),
            Action::Load => finish(queue.read_file(&self.file, 0, target)),
            Action::Call(extra) => {
                let target = target.clone();
                finish(queue.call(move |host| {
                    let mut words = host.map_mut::<u32>(&target)?;
                    words.iter_mut().for_each(|word| *word = mixed(*word, *word, extra));
                    Ok(())
                }))
            }
            Action::Borrow(extra) => {
                let (borrowed, _) = queue.allocate(pool, BYTES as u64).submit()?;
                let copied = submit(queue.copy(source, &borrowed))?;
                finish(queue.dispatch(mix, GROUPS, &[&borrowed, target], &extra).after(&copied))?;
                queue.free(&borrowed).submit()
            }
        }?;
        Ok(())
    }
}
