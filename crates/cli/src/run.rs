//! `gpulap run`.

use std::io::{self, Write};

use anyhow::Result;
use gpulap_bench::Benchmark;

use crate::{Checks, console, kernel};

/// Run a kernel once, and print, save or check what it writes
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gpulap run scale.wgsl --input 4xf32=1,2,3,4 --constant f32=10 --expect 0=4xf32=10,20,30,40
  gpulap run matmul.comp -D TILE=16 --groups 512/TILE,512/TILE \\
      --input @a.npy --input @b.npy --input 512x512xf32 --output 2=@c.npy")]
pub struct Arguments {
    #[command(flatten)]
    kernel: kernel::Arguments,
}

pub fn run(Arguments { kernel: arguments }: Arguments) -> Result<Checks> {
    let recipe = arguments.recipe();
    if arguments.describe {
        return recipe.describe(&arguments.open_device()?).map(|()| Checks::Passed);
    }
    let (program, workload, files) =
        (recipe.compile()?, arguments.workload()?, arguments.outputs()?);
    let device = arguments.open_device()?;
    let variant = recipe.build("the kernel", &device, &program)?;
    let ran = Benchmark::new(&device, &workload, variant)?.timeout(arguments.timeout).run()?;
    files.save(&ran.outputs)?;
    ran.mismatches.iter().for_each(|mismatch| console::say(&kernel::explain(mismatch)));

    let out = &mut io::stdout().lock();
    let mut printed = ran.written.iter().filter(|&&index| !files.has(index));
    let written = printed.try_for_each(|&index| writeln!(out, "{index}={}", ran.outputs[index]));
    Checks::of(ran.mismatches.is_empty(), written)
}
