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
pub(super) const LOADED: &str = "smsp__sass_data_bytes_mem_global_op_ld.sum";
pub(super) const STORED: &str = "smsp__sass_data_bytes_mem_global_op_st.sum";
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

const OTHERS: [&str; 17] = [
    LOADED,
    STORED,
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

    /// Asynchronous and bulk copies bring in data that no load instruction is counted for.
    fn has_uncounted_loads(&self) -> bool {
        let counted =
            self.get(LOAD_SECTORS).unwrap_or(0.0) + self.get(LOCAL_SECTORS).unwrap_or(0.0);
        let has_atomics = self.get(ATOMICS).is_some_and(|count| count > 0.0);
        !has_atomics
            && self
                .get(FROM_L2)
                .is_some_and(|bytes| bytes > 1.1 * SECTOR_BYTES * counted + 65_536.0)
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
        let is_counted = !self.has_uncounted_loads();
        counts.loaded_bytes = self.get(LOADED).filter(|_| is_counted).map(whole);
        counts.stored_bytes = self.get(STORED).filter(|_| is_counted).map(whole);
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
        let is_counted = !self.has_uncounted_loads();
        let at_most = |bytes: f64, metric| {
            self.get(metric).filter(|_| is_counted).map_or(bytes, |most| most.min(bytes))
        };
        let written = self.get(DRAM_WRITTEN).unwrap_or(0.0).max(changed_bytes as f64);
        let bytes = self
            .get(DRAM_READ)
            .map(|read| (at_most(read, LOADED) + at_most(written, STORED)) as u64);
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
