//! Reads a kernel's hardware counters, and turns them into its counts.

use std::collections::BTreeMap;

use gpulap::Result;
use gpulap_bench::unstable::Replay;
use gpulap_cuda::cupti::counters::{Chip, Reader};
use gpulap_spirv::analysis::Operation;

use super::Profiler;
use crate::floor::Demand;
use crate::peaks::name;
use crate::{Explanation, Limit};

const SECTOR_BYTES: f64 = 32.0;

pub(super) const DRAM_READ: &str = "dram__bytes_read.sum";
pub(super) const DRAM_WRITTEN: &str = "dram__bytes_write.sum";
const LOADED: &str = "smsp__sass_data_bytes_mem_global_op_ld.sum";
const STORED: &str = "smsp__sass_data_bytes_mem_global_op_st.sum";
/// What `cp.async` loads straight into shared memory.
const COPIED: &str = "sm__sass_data_bytes_mem_global_op_ldgsts.sum";
const BULK_LOADED: &str = "l1tex__m_xbar2l1tex_read_bytes_mem_global_op_tma_ld.sum";
const BULK_STORED: &str = "l1tex__m_l1tex2xbar_write_bytes_mem_global_op_tma_st.sum";
const BULK_REDUCED: &str = "l1tex__m_l1tex2xbar_write_bytes_mem_global_op_tma_red.sum";
pub(super) const LOAD_SECTORS: &str = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum";
pub(super) const STORE_SECTORS: &str = "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum";
pub(super) const LOCAL_SECTORS: &str = "l1tex__t_sectors_pipe_lsu_mem_local_op_ld.sum";
pub(super) const FROM_L2: &str = "l1tex__m_xbar2l1tex_read_bytes.sum";
pub(super) const SHARED_PASSES: &str = "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum";
pub(super) const BANK_CONFLICTS: &str = "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum";
pub(super) const LOAD_CONFLICTS: &str = "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum";
pub(super) const ATOMICS: &str = "smsp__inst_executed_op_global_atom.sum";
pub(super) const REDUCTIONS: &str = "smsp__inst_executed_op_global_red.sum";
pub(super) const INSTRUCTIONS: &str = "smsp__inst_executed.sum";
pub(super) const ACTIVE_LANES: &str = "smsp__thread_inst_executed.sum";
pub(super) const MEAN_ACTIVE_CYCLES: &str = "sm__cycles_active.avg";
pub(super) const MOST_ACTIVE_CYCLES: &str = "sm__cycles_active.max";
const TENSOR_SHARE: &str = "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed";
const DURATION: &str = "gpu__time_duration.sum";

/// These fit one pass, which is all that finds an empty cache before CUPTI 13.4.
const COLD: [&str; 2] = [DRAM_READ, DRAM_WRITTEN];

const OTHERS: [&str; 21] = [
    LOADED,
    STORED,
    COPIED,
    BULK_LOADED,
    BULK_STORED,
    BULK_REDUCED,
    LOAD_SECTORS,
    STORE_SECTORS,
    LOCAL_SECTORS,
    FROM_L2,
    SHARED_PASSES,
    BANK_CONFLICTS,
    LOAD_CONFLICTS,
    ATOMICS,
    REDUCTIONS,
    INSTRUCTIONS,
    ACTIVE_LANES,
    MEAN_ACTIVE_CYCLES,
    MOST_ACTIVE_CYCLES,
    TENSOR_SHARE,
    DURATION,
];

/// Each instruction on floats, with its operations for one thread. One on halves has two of them.
const ARITHMETIC: [(Operation, &str, f64); 9] = [
    (Operation::F16, "smsp__sass_thread_inst_executed_op_hadd_pred_on.sum", 2.0),
    (Operation::F16, "smsp__sass_thread_inst_executed_op_hmul_pred_on.sum", 2.0),
    (Operation::F16, "smsp__sass_thread_inst_executed_op_hfma_pred_on.sum", 4.0),
    (Operation::F32, "smsp__sass_thread_inst_executed_op_fadd_pred_on.sum", 1.0),
    (Operation::F32, "smsp__sass_thread_inst_executed_op_fmul_pred_on.sum", 1.0),
    (Operation::F32, "smsp__sass_thread_inst_executed_op_ffma_pred_on.sum", 2.0),
    (Operation::F64, "smsp__sass_thread_inst_executed_op_dadd_pred_on.sum", 1.0),
    (Operation::F64, "smsp__sass_thread_inst_executed_op_dmul_pred_on.sum", 1.0),
    (Operation::F64, "smsp__sass_thread_inst_executed_op_dfma_pred_on.sum", 2.0),
];

/// The operations of the tensor cores on floats, by the type of their operands.
const TENSOR_OPERATIONS: [(Operation, &str); 5] = [
    (Operation::MatrixF16, "sm__ops_path_tensor_src_fp16.sum"),
    (Operation::MatrixFloat, "sm__ops_path_tensor_src_bf16_dst_fp32.sum"),
    (Operation::MatrixFloat, "sm__ops_path_tensor_src_tf32_dst_fp32.sum"),
    (Operation::MatrixFloat, "sm__ops_path_tensor_src_fp8.sum"),
    (Operation::MatrixFloat, "sm__ops_path_tensor_src_fp64.sum"),
];

/// The value of each counter that the chip has.
#[derive(Default)]
pub(super) struct Counters(BTreeMap<String, f64>);

impl Counters {
    pub fn read(profiler: &Profiler, replay: &mut Replay<'_>) -> Result<gpulap_cuda::Result<Self>> {
        let arithmetic = ARITHMETIC.iter().map(|(_, metric, _)| *metric);
        let others: Vec<&str> = OTHERS
            .into_iter()
            .chain(arithmetic)
            .chain(TENSOR_OPERATIONS.map(|(_, metric)| metric))
            .collect();
        let mut values = BTreeMap::new();
        for metrics in [&COLD[..], &others] {
            let chip = Chip::of(&profiler.cupti, profiler.ordinal, Some(profiler.context));
            let mut reader = match chip.and_then(|chip| Reader::new(chip, metrics)) {
                Ok(Some(reader)) => reader,
                Ok(None) => continue,
                Err(error) => return Ok(Err(error)),
            };
            let read = replay.launch(metrics == COLD, |launch| {
                if let Err(error) = reader.start(profiler.context) {
                    return Ok(Err(error));
                }
                let launched = launch();
                let read = reader.stop();
                launched.map(|()| read)
            })?;
            match read {
                Ok(read) => values.extend(
                    reader
                        .metrics()
                        .iter()
                        .cloned()
                        .zip(read)
                        .filter(|(_, value)| value.is_finite()),
                ),
                Err(error) => return Ok(Err(error)),
            }
        }
        Ok(Ok(Self(values)))
    }

    pub fn get(&self, metric: &str) -> Option<f64> {
        self.0.get(metric).copied()
    }

    /// The first counter over the second, unless that is 0.
    pub fn ratio(&self, numerator: &str, denominator: &str) -> Option<f64> {
        Some(self.get(numerator)? / self.get(denominator).filter(|&value| value > 0.0)?)
    }

    /// The bytes that the kernel loads and stores, unless it moves some that no counter counts.
    pub fn moved_bytes(&self) -> Option<[f64; 2]> {
        let or_zero = |metric| self.get(metric).unwrap_or(0.0);
        let (loaded, stored) = (self.get(LOADED)? + or_zero(COPIED), self.get(STORED)?);
        let has_bulk_copies = [BULK_LOADED, BULK_STORED, BULK_REDUCED].map(or_zero) != [0.0; 3];
        // A chip may have ways to load that these counters know nothing of.
        let in_sectors = SECTOR_BYTES * (or_zero(LOAD_SECTORS) + or_zero(LOCAL_SECTORS));
        let has_other_loads = (loaded == 0.0 && or_zero(LOAD_SECTORS) > 0.0)
            || (or_zero(ATOMICS) == 0.0 && or_zero(FROM_L2) > 1.1 * in_sectors + 65_536.0);
        (!has_bulk_copies && !has_other_loads).then_some([loaded, stored])
    }

    /// The operations by type, and whether that is all of them.
    fn operations(&self) -> (BTreeMap<Operation, u64>, bool) {
        let mut operations = BTreeMap::new();
        let tensor = TENSOR_OPERATIONS.map(|(operation, metric)| (operation, metric, 1.0));
        for (operation, metric, each) in ARITHMETIC.into_iter().chain(tensor) {
            *operations.entry(operation).or_default() +=
                (self.get(metric).unwrap_or(0.0) * each) as u64;
        }
        operations.retain(|_, count| *count > 0);
        let has_tensor_count =
            tensor.iter().any(|(operation, ..)| operations.contains_key(operation));
        let uses_tensor_cores = self.get(TENSOR_SHARE).is_some_and(|share| share > 0.0);
        let is_complete = ARITHMETIC.iter().all(|(_, metric, _)| self.get(metric).is_some())
            && (has_tensor_count || !uses_tensor_cores);
        (operations, is_complete)
    }

    pub fn fill_in(&self, explanation: &mut Explanation) {
        let whole = |value: f64| value as u64;
        let counts = &mut explanation.counts;
        counts.loaded_bytes = self.moved_bytes().map(|[loaded, _]| whole(loaded));
        counts.stored_bytes = self.moved_bytes().map(|[_, stored]| whole(stored));
        counts.dram_bytes = self
            .get(DRAM_READ)
            .zip(self.get(DRAM_WRITTEN))
            .map(|(read, written)| whole(read + written));
        // These counters are of warps, which gives the number for threads only if it is 0.
        counts.atomics =
            (self.get(ATOMICS) == Some(0.0) && self.get(REDUCTIONS) == Some(0.0)).then_some(0);
        counts.active_lanes = self.ratio(ACTIVE_LANES, INSTRUCTIONS);
        if let (operations, true) = self.operations() {
            counts.flops = Some(operations.values().sum());
            counts.operations = Some(
                operations.into_iter().map(|(operation, count)| (name(operation), count)).collect(),
            );
        }
        explanation.workgroups.imbalance = self.ratio(MOST_ACTIVE_CYCLES, MEAN_ACTIVE_CYCLES);
    }

    /// What a cold cache fetches stands for the unique bytes that are read. Written bytes stay in
    /// the cache past the kernel's end, so those that have changed are taken if they are more.
    pub fn demand(&self, changed_bytes: u64) -> Demand {
        let [loaded, stored] = self.moved_bytes().unwrap_or([f64::INFINITY; 2]);
        let written = self.get(DRAM_WRITTEN).unwrap_or(0.0).max(changed_bytes as f64);
        let bytes = self.get(DRAM_READ).map(|read| (read.min(loaded) + written.min(stored)) as u64);
        let mut operations = self.operations().0;
        operations.retain(|operation, _| TENSOR_OPERATIONS.iter().all(|(own, _)| own != operation));
        Demand { bytes, operations }
    }

    /// No kernel of ours reaches the tensor cores' peak on every GPU, but the chip reports its share.
    pub fn tensor_limit(&self, explanation: &Explanation) -> Option<Limit> {
        let floor_ns =
            self.get(TENSOR_SHARE).filter(|&share| share > 0.0)? / 100.0 * self.get(DURATION)?;
        let amount: f64 = TENSOR_OPERATIONS.iter().filter_map(|(_, metric)| self.get(metric)).sum();
        Some(Limit {
            resource: "tensor_cores",
            amount: amount as u64,
            peak_per_second: amount * 1e9 / floor_ns,
            floor_ns,
            share: floor_ns / explanation.time_ns,
            beaten: false,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BYTES: f64 = 1e6;

    /// The counters of a kernel that reads its input from DRAM, and stores half as much.
    fn with(others: &[(&str, f64)]) -> Counters {
        let usual = [(DRAM_READ, BYTES), (FROM_L2, BYTES), (LOADED, 0.0), (STORED, BYTES / 2.0)];
        Counters(usual.iter().chain(others).map(|&(name, value)| (name.into(), value)).collect())
    }

    #[test]
    fn asynchronous_copies_are_loads() {
        let counters = with(&[(COPIED, BYTES), (LOAD_SECTORS, BYTES / SECTOR_BYTES)]);
        assert_eq!(counters.moved_bytes(), Some([BYTES, BYTES / 2.0]));
        assert_eq!(counters.demand(500_000).bytes, Some(1_500_000));
    }

    #[test]
    fn bytes_that_no_counter_counts_are_unknown_and_not_zero() {
        let sectors = (LOAD_SECTORS, BYTES / SECTOR_BYTES);
        for others in [
            &[sectors][..],
            &[],
            &[(BULK_LOADED, BYTES), (ATOMICS, 1.0)],
            &[(LOADED, BYTES), sectors, (STORED, 0.0), (BULK_STORED, BYTES)],
        ] {
            assert_eq!(with(others).moved_bytes(), None, "{others:?}");
            assert_eq!(with(others).demand(500_000).bytes, Some(1_500_000));
        }
    }
}
