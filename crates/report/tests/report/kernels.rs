//! The ranking of kernels.

use gpulap_report::{Format, Request, Screen, View};
use gpulap_synthetic::{dispatch, flagged, kernel, reshaped, untimed};
use gpulap_trace::record::{Clock, Kernel, Statistic, Untimed};
use gpulap_trace::write::{Command, DispatchShape, ShapeRef};
use serde_json::json;
use tempfile::TempDir;

use crate::{assert_says, json, pick, pick_each, record, table, view, written};

/// Two variants of `matmul`, of which the second is costlier, and many short `norm`s.
fn ranked() -> TempDir {
    record(&["matmul", "matmul", "norm", "unused"], |producer| {
        let mut commands =
            vec![dispatch(0, 0, 1000), dispatch(0, 1000, 3000), dispatch(1, 3000, 9000)];
        commands.extend((0..4).map(|n| dispatch(2, 9000 + n * 250, 9250 + n * 250)));
        producer.run(0, 0, &commands);
    })
}

fn shaped(groups: u32, constants: &[u8], duration_ns: u64) -> Command<'_> {
    reshaped(dispatch(0, 0, duration_ns), Some([groups, 1, 1]), constants)
}

#[test]
fn a_name_has_one_row_and_the_id_of_its_costliest_variant() {
    let report = json(ranked(), &Request::default());
    assert_eq!(
        pick(&report, "schema complete timing dispatches untimed dropped busy_ns span_ns warnings"),
        json!([1, true, "shader", 7, 0, 0, 10_000, 10_000, []])
    );
    assert_eq!(
        pick_each(
            &report["kernels"],
            "name id count total_ns median_ns min_ns p95_ns max_ns share"
        ),
        json!([
            ["matmul", "00000002", 3, 9000, 2000, 1000, 6000, 6000, 0.9],
            ["norm", "00000003", 4, 1000, 250, 250, 250, 250, 0.1],
        ])
    );
}

#[test]
fn the_table_ranks_and_then_concludes() {
    let expected = "\
Kernel  Share  Count    Total   Median      p95      Max
matmul  90.0%      3  9.00 µs  2.00 µs  6.00 µs  6.00 µs
norm    10.0%      4  1.00 µs   250 ns   250 ns   250 ns

7 dispatches on Made-up GPU, timed by the shader clock.
GPU busy 10.0 µs of 10.0 µs elapsed (100.0%). GPU-bound: kernels take the largest share of the time.
Measuring cost 200 ns in submit calls.
";
    assert_eq!(table(ranked(), &Request::default()), expected);
}

#[test]
fn rows_can_be_sorted_cut_and_filtered_without_changing_their_shares() {
    let folder = ranked();
    let rows = |request| pick_each(&json(&folder, &request)["kernels"], "name count share");
    let by_count = Request { sort: Some("count".into()), top: Some(1), ..Request::default() };
    assert_says(&table(&folder, &by_count), "… and 1 more row\n");
    assert_eq!(rows(by_count), json!([["norm", 4, 0.1]]));

    let only = |glob: &str| Request { kernel: Some(glob.parse().unwrap()), ..Request::default() };
    assert_eq!(rows(only("mat*")), json!([["matmul", 3, 0.9]]));
    assert_eq!(rows(only("00000001")), json!([["matmul", 2, 0.3]]));
    assert_says(&table(&folder, &only("conv*")), "No kernel that ran matches \"conv*\"");
}

#[test]
fn splitting_takes_shapes_apart_and_shows_the_constants_that_differ() {
    let [small, large] = [[7, 0, 0, 0, 16, 0, 0, 0], [7, 0, 0, 0, 0, 1, 0, 0]];
    let commands = [
        shaped(4, &small, 100),
        shaped(4, &large, 900),
        shaped(4, &small, 200),
        shaped(9, &small, 50),
    ];
    let folder = record(&["matmul"], |producer| producer.run(0, 0, &commands));
    let split = Request { split: true, ..Request::default() };
    assert_eq!(
        pick_each(&json(&folder, &split)["kernels"], "groups_x push_constants count total_ns"),
        json!([
            [4, "0700000000010000", 1, 900],
            [4, "0700000010000000", 2, 300],
            [9, "0700000010000000", 1, 50],
        ])
    );
    assert_says(&table(&folder, &split), "4       [1]=256");
}

#[test]
fn a_narrow_split_table_keeps_what_tells_its_rows_apart() {
    let commands = [shaped(4, &[1, 0, 0, 0], 100), shaped(4, &[2, 0, 0, 0], 900)];
    let folder = record(&["mul_mat_vec_q4_0_f32_f32"], |producer| producer.run(0, 0, &commands));
    let split = Request { split: true, ..Request::default() };
    let table =
        written(&folder, &split, Format::Table, Screen { width: Some(80), is_terminal: true });
    assert_says(&table, "mul_mat_vec_q4_0_f32_f32  4       [0]=2");
    assert_says(&table, "Total");
}

#[test]
fn a_counter_in_the_constants_does_not_make_a_row_for_every_dispatch() {
    let counters: Vec<_> = (0..10_500_u32).map(u32::to_le_bytes).collect();
    let commands: Vec<_> = counters.iter().map(|counter| shaped(1, counter, 10)).collect();
    let folder = record(&["step"], |producer| producer.run(0, 0, &commands));
    let report = json(folder, &Request { split: true, top: Some(2), ..Request::default() });
    assert_eq!(
        pick_each(&report["kernels"], "push_constants count"),
        json!([[null, 500], ["00000000", 1]])
    );
    assert_says(&report["warnings"].to_string(), "first 10000 shapes");
}

#[test]
fn sampled_times_stand_for_those_passed_over() {
    let sampled = |start, end| flagged(dispatch(0, start, end), |flags| flags.sampled = true);
    let mut commands = vec![dispatch(0, 0, 1000), sampled(1000, 1100), sampled(2000, 2300)];
    commands.extend([untimed(0, Untimed::NotSampled); 6]);
    commands.push(untimed(1, Untimed::Filtered));
    let folder = record(&["sampled", "filtered"], |producer| producer.run(0, 0, &commands));

    let report = json(&folder, &Request::default());
    assert_eq!(
        pick(&report, "dispatches untimed untimed_reasons estimated"),
        json!([10, 7, {"not_sampled": 6, "filtered": 1}, true])
    );
    assert_eq!(
        pick_each(&report["kernels"], "count untimed total_ns median_ns estimated"),
        json!([[9, 6, 1000 + 400 * 4, 300, true], [1, 1, 0, null, false]])
    );
    assert_says(&table(&folder, &Request::default()), "~2.60 µs");
}

#[test]
fn a_kernel_that_fell_back_is_marked_and_makes_the_timing_mixed() {
    let folder = record(&["plain"], |producer| {
        producer.encoder.catalog(&Kernel { fallback: "no room".into(), ..kernel(1, "full") });
        let stamped = flagged(dispatch(1, 100, 400), |flags| flags.clock = Ok(Clock::Timestamp));
        producer.run(0, 0, &[dispatch(0, 0, 100), stamped]);
    });
    let report = json(&folder, &Request::default());
    assert_eq!(report["timing"], "mixed");
    assert_eq!(
        pick_each(&report["kernels"], "name timing fallback"),
        json!([["full", "timestamp", "no room"], ["plain", "shader", null]])
    );
    let table = table(&folder, &Request::default());
    assert_says(&table, "\nfull *  ");
    assert_says(&table, "* full fell back to timestamps: no room.");
}

#[test]
fn each_drivers_statistics_are_understood() {
    let drivers: [&[(&str, f64)]; 3] = [
        &[
            ("Register Count", 40.0),
            ("Shared Memory Size", 512.0),
            ("Local Memory Size", 68_719_476_752.0),
        ],
        &[("SGPRs", 9.0), ("VGPRs", 24.0), ("Spilled VGPRs", 3.0), ("LDS size", 1024.0)],
        &[("Spill Count", 5.0), ("Workgroup Memory Size", 64.0)],
    ];
    let folder = record(&[""; 0], |producer| {
        for (index, figures) in (0..).zip(drivers) {
            let statistic = |&(name, value): &(&str, f64)| Statistic { name: name.into(), value };
            let statistics = figures.iter().map(statistic).collect();
            producer.encoder.catalog(&Kernel { statistics, ..kernel(index, index.to_string()) });
            producer.run(0, 0, &[Command { invocations: Some(1024), ..dispatch(index, 0, 10) }; 2]);
        }
    });
    let report = json(&folder, &Request::default());
    assert_eq!(
        pick_each(&report["kernels"], "registers shared_bytes spills scratch_bytes invocations"),
        json!([[40, 512, null, 16, 2048], [24, 1024, 3, null, 2048], [null, 64, 5, null, 2048]])
    );
    assert_eq!(report["kernels"][1]["statistics"]["SGPRs"], 9);
    assert_says(&table(&folder, &Request::default()), "Invocations  Registers    Shared  Spills");
}

#[test]
fn a_batch_is_divided_by_its_repeats_and_busy_time_is_not() {
    let batch = |repeats, start_ns, end_ns| {
        let shape = ShapeRef::Dispatch(DispatchShape { repeats, ..DispatchShape::new(0, None) });
        Command { shape, ..dispatch(0, start_ns, end_ns) }
    };
    let folder = record(&["step"], |producer| {
        producer.run(0, 0, &[batch(10, 0, 2000), batch(1, 2000, 2500), batch(4, 2500, 3700)]);
    });
    let report = json(&folder, &Request::default());
    assert_eq!(pick(&report, "dispatches busy_ns"), json!([3, 3700]));
    assert_eq!(
        pick_each(&report["kernels"], "count total_ns min_ns median_ns max_ns share"),
        json!([[3, 1000, 200, 300, 500, 1.0]])
    );
    assert_says(report["warnings"][0].as_str().unwrap(), "repeated dispatches up to 10 times");
    let rows = &json(&folder, &view(View::Dispatches))["executions"];
    assert_eq!(pick_each(rows, "repeats duration_ns"), json!([[10, 200], [1, 500], [4, 300]]));
}
