//! What differs between versions of CUPTI, and between chips.

use anyhow::{Result, ensure};
use gpulap_cuda_tests::{Mocks, Version};
use gpulap_harness::{Outcome, Program, cases, expect_equal, expect_said};
use serde_json::{Value, json};

use crate::capture::{Captured, EXACT};
use crate::counters::READ;
use crate::kernels::TWO_KERNELS;
use crate::loading::{copy_into, expect_used, with_loaded};

cases![
    cached_data_in_a_preset,
    cached_data_in_one_pass,
    no_memory_to_evict_with,
    renamed_and_unknown_metrics,
    labels_outlast_polling,
    unsuited_copy,
    no_device,
    thread_buffers,
    capturing
];

const FIRST_WITH_THREAD_BUFFERS: Version = Version(12, 3);
const FIRST_WITH_PARAMETERS: Version = Version(12, 4);
pub const FIRST_WITH_COUNTERS: Version = Version(12, 6);
const FIRST_WITH_CACHE_CONTROL: Version = Version(13, 4);

/// Records `cached_data`. `None` if this version has no counters, which it must say.
fn measure(mocks: &Mocks, pretence: &str, counters: &str) -> Result<Option<Outcome>> {
    let program = Program::new(mocks, "cached_data").pretending(pretence);
    let outcome = program.record(&["--data=all", "--counters", counters])?;
    expect_equal(outcome.summary.counts(), [("often", 5), ("once", 1)].into())?;
    if mocks.version() < FIRST_WITH_COUNTERS {
        return outcome.expect_warning(&["CUDA 12.6"]).map(|()| None);
    }
    Ok(Some(outcome))
}

fn bytes_read(outcome: &Outcome, kernel: &str) -> Result<Option<f64>> {
    Ok(outcome.summary.kernel(kernel)?.more["counters"][READ].as_f64())
}

fn cached_data_in_a_preset(mocks: &Mocks) -> Result<()> {
    let Some(outcome) = measure(mocks, "", "memory")? else { return Ok(()) };
    expect_equal(bytes_read(&outcome, "often")?, Some(4096.0))?;
    expect_equal(&outcome.summary.kernel("often")?.more["memory_percent"], &json!(90.0))?;
    if mocks.version() >= FIRST_WITH_CACHE_CONTROL {
        return expect_equal(bytes_read(&outcome, "once")?, Some(8192.0));
    }
    expect_equal(bytes_read(&outcome, "once")?, Some(0.0))?;
    outcome.expect_warning(&["fits the L2 cache", "--cupti"])?;
    outcome.expect_warning(&["only once", "L2 cache"])
}

/// The program allocates nothing, so the recording must not show the eviction's memory.
fn cached_data_in_one_pass(mocks: &Mocks) -> Result<()> {
    let Some(outcome) = measure(mocks, "", READ)? else { return Ok(()) };
    expect_equal(bytes_read(&outcome, "often")?, Some(4096.0))?;
    expect_equal(bytes_read(&outcome, "once")?, Some(8192.0))?;
    expect_equal(outcome.rows("memory", &[])?, Vec::<Value>::new())
}

fn no_memory_to_evict_with(mocks: &Mocks) -> Result<()> {
    match measure(mocks, "no_memory", READ)? {
        Some(outcome) if mocks.version() < FIRST_WITH_CACHE_CONTROL => {
            outcome.expect_warning(&["could not be emptied", "CUDA_ERROR_OUT_OF_MEMORY"])
        }
        Some(outcome) => expect_equal(bytes_read(&outcome, "often")?, Some(4096.0)),
        None => Ok(()),
    }
}

/// Neither a metric that the chip lacks nor one without an ending costs the others.
fn renamed_and_unknown_metrics(mocks: &Mocks) -> Result<()> {
    let counters = "memory,dram__no_such.sum,sm__inst_executed";
    let Some(outcome) = measure(mocks, "gb202", counters)? else { return Ok(()) };
    expect_equal(bytes_read(&outcome, "often")?, Some(4096.0))?;
    expect_equal(&outcome.summary.kernel("often")?.more["limiter"], &json!("memory"))?;
    outcome.expect_warning(&["no counter", "dram__no_such.sum"])?;
    outcome.expect_warning(&["no counter", "sm__inst_executed"])
}

fn labels_outlast_polling(mocks: &Mocks) -> Result<()> {
    let dispatches = Program::new(mocks, "polling").record(&[])?.dispatches()?;
    expect_equal(Vec::from_iter(dispatches.iter().map(|it| &*it.label)), vec!["step"])
}

fn unsuited_copy(mocks: &Mocks) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let unsuited = copy_into(mocks, &folder.path().join("unsuited"))?;
    expect_used(with_loaded(mocks, &unsuited), &[], &mocks.cupti())?;

    let flag = format!("--cupti={}", unsuited.display());
    let outcome = Program::new(mocks, "two_kernels").record(&[&flag])?;
    outcome.expect_warning(&["does not suit the driver", "nvidia-cuda-cupti"])
}

/// The mock aborts if CUPTI is called all the same.
fn no_device(mocks: &Mocks) -> Result<()> {
    let mut gpulap = Program(mocks.gpulap(&["devices", "--counters"])).pretending("no_device");
    let finished = gpulap.run()?;
    ensure!(finished.status.code().is_some_and(|code| code != 0), "{finished:?}");
    expect_said(&finished, "CUDA_ERROR_NO_DEVICE")
}

fn thread_buffers(mocks: &Mocks) -> Result<()> {
    let outcome = Program::new(mocks, "two_kernels").record(&[])?;
    let has_them = outcome.finished.stderr.contains("a buffer for each thread");
    expect_equal(has_them, mocks.version() >= FIRST_WITH_THREAD_BUFFERS)?;
    outcome.expect_exactly(&TWO_KERNELS)
}

fn capturing(mocks: &Mocks) -> Result<()> {
    let is_able = mocks.version() >= FIRST_WITH_PARAMETERS;
    let words = if is_able { EXACT } else { "that needs a driver for CUDA 12.4" };
    expect_said(&Captured::new(mocks, "1")?.finished, words)
}
