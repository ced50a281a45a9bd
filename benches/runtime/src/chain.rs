//! Chains of small dependent dispatches, and single ones.

use anyhow::{Result, ensure};
use gpulap::{Argument, Buffer, Code, CommandBuffer, Commands, Kernel, Queue, Timepoint};
use gpulap_support::Spirv;

use crate::{Options, Results, raw};

const BYTES: u64 = 1024;

/// Four times what a command buffer caches, so that each table is a cache miss.
const TABLES: u64 = 64;

/// When repeated, either kernel converges to `2 * a` in every element.
const BY_BINDING: &str = "
layout(push_constant) uniform Constants { float a; };
layout(binding = 0) buffer Values { float v[]; } values;";
const BY_ADDRESS: &str = "#extension GL_EXT_buffer_reference : require
layout(buffer_reference, buffer_reference_align = 4) buffer Values { float v[]; };
layout(push_constant) uniform Constants { Values values; float a; };";

fn compile(queue: &Queue, parameters: &str) -> Result<(Spirv, Kernel)> {
    let source = format!(
        "#version 450\n{parameters}
        layout(local_size_x = 256) in;
        void main() {{ uint i = gl_GlobalInvocationID.x; values.v[i] = values.v[i] * 0.5 + a; }}"
    );
    let spirv = Spirv::glsl("halve_and_add.comp", &source, &["--target-env", "vulkan1.2"])?;
    // SAFETY: glslang's code is valid, and each dispatch runs one group on a buffer of 256 floats.
    let kernel = queue.device().kernel(unsafe { Code::spirv(&spirv.0) }).build()?;
    Ok((spirv, kernel))
}

fn chain(
    commands: &mut Commands,
    kernel: &Kernel,
    values: &dyn Argument,
    dispatches: u32,
) -> Result<()> {
    Ok((0..dispatches).try_for_each(|_| commands.dispatch(kernel, 1, &[values], &1_f32))?)
}

fn reusable(queue: &Queue, kernel: &Kernel, dispatches: u32) -> Result<CommandBuffer> {
    let mut commands = queue.device().commands();
    let slot = commands.slot(BYTES);
    chain(&mut commands, kernel, &slot, dispatches)?;
    Ok(commands.finish())
}

fn finish(end: gpulap::Result<Timepoint>, submitted: &mut dyn FnMut()) -> Result<()> {
    submitted();
    Ok(end?.wait()?)
}

pub fn run(queue: &Queue, options: &Options, results: &mut Results) -> Result<()> {
    let &Options { dispatches, repeats, .. } = options;
    let (spirv, by_binding) = compile(queue, BY_BINDING)?;
    let (_, by_address) = compile(queue, BY_ADDRESS)?;
    let zeros = |_| queue.upload(&[0_u8; BYTES as usize]);
    let buffers: Vec<Buffer> = (0..3 + TABLES).map(zeros).collect::<Result<_, _>>()?;
    let [for_raw, for_once, for_reuse, changing @ ..] = &buffers[..] else { unreachable!() };
    queue.tail().wait()?;
    let raw_kernel = raw::Kernel::new(queue, &spirv.0, for_raw)?;
    let raw = raw::Commands::new(queue)?;

    let recorded = [
        ((Some("record"), "record and run"), dispatches, repeats),
        ((None, "one-shot round trip"), 1, 20 * repeats),
    ];
    for (names, dispatches, repeats) in recorded {
        let mut by_hand = |submitted: &mut dyn FnMut()| {
            raw.chain(&raw_kernel, dispatches, true)?;
            raw.run(submitted)
        };
        let mut ours = |submitted: &mut dyn FnMut()| {
            let mut commands = queue.device().commands();
            chain(&mut commands, &by_binding, for_once, dispatches)?;
            finish(queue.run(commands).submit(), submitted)
        };
        results.measure(
            names,
            (repeats, dispatches),
            &mut [("raw", &mut by_hand), ("gpulap", &mut ours)],
        )?;
    }

    let long = reusable(queue, &by_binding, dispatches)?;
    let short = reusable(queue, &by_binding, 1)?;
    let addressed = reusable(queue, &by_address, dispatches)?;
    let mut tables = changing.iter().cycle();
    let execute = |commands, values: &Buffer, submitted: &mut dyn FnMut()| {
        finish(queue.execute(commands, &[values]).submit(), submitted)
    };
    raw.chain(&raw_kernel, dispatches, false)?;
    results.measure(
        (Some("submit again"), "run again"),
        (repeats, dispatches),
        &mut [
            ("raw", &mut |submitted| raw.run(submitted)),
            ("gpulap", &mut |submitted| execute(&long, for_reuse, submitted)),
            ("gpulap, new addresses", &mut |submitted| {
                execute(&addressed, tables.next().unwrap_or(for_reuse), submitted)
            }),
        ],
    )?;
    raw.chain(&raw_kernel, 1, false)?;
    results.measure(
        (None, "round trip"),
        (20 * repeats, 1),
        &mut [
            ("raw", &mut |submitted| raw.run(submitted)),
            ("gpulap", &mut |submitted| execute(&short, for_reuse, submitted)),
        ],
    )?;

    for values in [for_raw, for_once, for_reuse, &changing[0], &changing[2]] {
        ensure!(queue.read::<f32>(values)? == [2.0; 256], "a chain computed wrong values");
    }
    Ok(())
}
