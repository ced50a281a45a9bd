//! What the runtime costs, against raw Vulkan on the same device and queue. It prints JSON: for
//! each measurement and each implementation, the nanoseconds of every repeat.
//!
//! The implementations run in turn, since a machine's speed drifts.

mod batch;
mod chain;
mod memory;
mod raw;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use clap::Parser;
use gpulap::Device;

const WARM_UPS: u32 = 3;

#[derive(Parser)]
struct Options {
    /// The Vulkan device.
    #[arg(long, default_value = "vulkan")]
    device: String,
    /// Dispatches in a chain.
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u32).range(32..))]
    dispatches: u32,
    /// Timed runs of each chain. Round trips get twenty times as many, and uploads a quarter.
    #[arg(long, default_value_t = 40)]
    repeats: u32,
    /// The size of an upload.
    #[arg(long, default_value_t = 1 << 30)]
    upload_bytes: u64,
    /// Only time a raw batch of this GLSL kernel, and print the nanoseconds of one dispatch.
    #[arg(long)]
    batch_of: Option<PathBuf>,
}

/// Nanoseconds, keyed by measurement and then by implementation.
#[derive(Default)]
struct Results(BTreeMap<&'static str, BTreeMap<&'static str, Vec<f64>>>);

/// A name, and a function that does the work. That calls its argument when the host's part is done.
type Variant<'a> = (&'static str, &'a mut dyn FnMut(&mut dyn FnMut()) -> Result<()>);

impl Results {
    /// Times each implementation, per item. The host's part is stored under the first name, if
    /// there is one, and the total under the second.
    fn measure(
        &mut self,
        names: (Option<&'static str>, &'static str),
        (repeats, items): (u32, u32),
        variants: &mut [Variant<'_>],
    ) -> Result<()> {
        for repeat in 0..WARM_UPS + repeats {
            for (variant, run) in variants.iter_mut() {
                let began = Instant::now();
                let mut host = 0.0;
                let each = || began.elapsed().as_nanos() as f64 / f64::from(items);
                run(&mut || host = each())?;
                for (name, time) in [(names.0, host), (Some(names.1), each())] {
                    if let Some(name) = name.filter(|_| repeat >= WARM_UPS) {
                        self.0.entry(name).or_default().entry(variant).or_default().push(time);
                    }
                }
            }
            // Rotate, because whichever runs first may find colder caches.
            variants.rotate_left(1);
        }
        Ok(())
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    let mut results = Results::default();
    let queue = Device::open(&options.device)?.queue();
    if let Some(kernel) = &options.batch_of {
        println!("{}", batch::time(&queue, kernel)?);
        return Ok(());
    }
    // The uploads go first, as they raise an idle GPU's clocks.
    memory::uploads(&queue, &options, &mut results)?;
    chain::run(&queue, &options, &mut results)?;
    memory::pool(&queue, &options, &mut results)?;
    println!("{}", serde_json::to_string(&results.0)?);
    Ok(())
}
