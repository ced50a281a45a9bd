//! The hardware counters that gpulap knows by name.

/// The share of its peak that the busiest part of the memory system reached.
pub const MEMORY_THROUGHPUT: &str =
    "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed";

/// The share of their peak that the multiprocessors reached.
pub const COMPUTE_THROUGHPUT: &str = "sm__throughput.avg.pct_of_peak_sustained_elapsed";

/// Names that stand for several metrics. The first two include both shares, so that a report can
/// say which one limits the kernel.
pub const PRESETS: [(&str, &[&str]); 3] = [
    (
        "memory",
        &[
            MEMORY_THROUGHPUT,
            COMPUTE_THROUGHPUT,
            "dram__bytes_read.sum",
            "dram__bytes_write.sum",
            "lts__t_sector_hit_rate.pct",
        ],
    ),
    (
        "compute",
        &[
            MEMORY_THROUGHPUT,
            COMPUTE_THROUGHPUT,
            "sm__inst_executed.sum",
            "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed",
        ],
    ),
    ("occupancy", &["sm__warps_active.avg.pct_of_peak_sustained_active"]),
];
