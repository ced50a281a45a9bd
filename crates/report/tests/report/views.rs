//! The views other than the ranking of kernels.

use gpulap_report::{Format, Request, Screen, View};
use gpulap_synthetic::{Producer, START_NS, dispatch, kernel, process, reshaped, untimed};
use gpulap_trace::record::{
    Families, Kernel, Memory, MemoryAction, Operation, Process, Specialization, Untimed,
};
use gpulap_trace::write::{Command, ShapeRef, Submission};
use serde_json::json;

use crate::{assert_says, json, pick_each, record, table, view, written};

fn transfer(operation: Operation, bytes: u64, start_ns: u64, end_ns: u64) -> Command<'static> {
    Command { shape: ShapeRef::Transfer { operation, bytes }, ..dispatch(0, start_ns, end_ns) }
}

#[test]
fn dispatches_are_listed_in_order_and_what_is_unknown_is_empty() {
    let folder = record(&["a"], |producer| {
        let specialization = vec![Specialization { id: 3, value: vec![0, 1, 0, 0] }];
        producer.encoder.catalog(&Kernel { specialization, ..kernel(1, "b") });
        let indirect = reshaped(untimed(1, Untimed::NoRoom), None, &[1, 0xab]);
        producer.encoder.open_label(1, b"step");
        producer.run(1, 5, &[dispatch(0, 10, 40), transfer(Operation::Copy, 8, 40, 50), indirect]);
    });
    let expected = "\
pid,device,queue,kernel,start_ns,duration_ns,groups_x,groups_y,groups_z,id,indirect,workgroup_x,\
workgroup_y,workgroup_z,specialization,push_constants,timing,untimed_reason,repeats,sampled,\
after_barrier,invocations,submission,submitted_ns,label,host,rank,caller_function,caller_file,caller_line
41,0,1,a,10,30,8,2,1,00000001,false,64,1,1,,,shader,,1,false,false,,1,5,step,,,,,
41,0,1,b,,,,,,00000002,true,64,1,1,3=256,01ab,,no_room,1,false,false,,1,5,step,,,,,
";
    assert_eq!(written(&folder, &view(View::Dispatches), Format::Csv, Screen::default()), expected);
    assert_eq!(
        json(&folder, &view(View::Dispatches))["executions"][1]["specialization"],
        json!({"3": 256})
    );
}

#[test]
fn the_longest_dispatches_can_be_picked_from_many() {
    let commands: Vec<_> = (0..5000).map(|n| dispatch(0, n, n + n * 7919 % 5000)).collect();
    let folder = record(&["a"], |producer| producer.run(0, 0, &commands));
    let longest = Request { sort: Some("duration".into()), top: Some(3), ..view(View::Dispatches) };
    let report = json(&folder, &longest);
    assert_eq!(pick_each(&report["executions"], "duration_ns"), json!([[4999], [4998], [4997]]));
    let table = table(&folder, &view(View::Dispatches));
    assert_eq!(table.lines().take_while(|line| !line.is_empty()).count(), 5001);
}

#[test]
fn each_queue_has_its_own_busy_time() {
    let folder = record(&["a"], |producer| {
        producer.run(0, 0, &[dispatch(0, 0, 100), transfer(Operation::Fill, 4, 100, 150)]);
        producer.run(0, 400, &[dispatch(0, 450, 500)]);
        let span_ticks = Some([START_NS + 10, START_NS + 700]);
        let submission = Submission { span_ticks, ..producer.submit(1, 0, &[0]) };
        producer.encoder.submission(submission).command(&dispatch(0, 50, 600));
    });
    let report = json(folder, &view(View::Queues));
    let fields =
        "queue submissions dispatches transfers busy_ns span_ns host_ns call_ns submission_ns";
    assert_eq!(
        pick_each(&report["queues"], fields),
        json!([[0, 2, 2, 1, 200, 500, 250, 1800, null], [1, 1, 1, 0, 550, 550, 0, 900, 690]])
    );
    assert_eq!(report["busy_ns"], 600);
}

#[test]
fn transfers_have_sizes_and_rates() {
    let commands = [
        transfer(Operation::Copy, 1000, 0, 100),
        transfer(Operation::Copy, 3000, 100, 400),
        transfer(Operation::CopyImage, 0, 400, 450),
    ];
    let folder = record(&["a"], |producer| producer.run(0, 0, &commands));
    let report = json(&folder, &view(View::Transfers));
    assert_eq!(
        pick_each(&report["transfers"], "name count total_ns bytes bytes_per_second"),
        json!([["copy", 2, 400, 4000, 10_000_000_000_u64], ["copy_image", 1, 50, 0, null]])
    );
    assert_eq!(report["bound"], "transfers");
    let split = json(&folder, &Request { split: true, ..view(View::Transfers) });
    assert_eq!(pick_each(&split["transfers"], "size_bytes"), json!([[3000], [1000], [null]]));
}

#[test]
fn memory_is_followed_by_heap() {
    use MemoryAction::{Allocate, BindBuffer, Free};
    let calls = [
        (Allocate, 1, 100),
        (Allocate, 2, 50),
        (BindBuffer, 2, 8),
        (Free, 1, 0),
        (Allocate, 3, 20),
    ];
    let folder = record(&["a"], |producer| {
        for (at_ns, (action, allocation, bytes)) in (START_NS..).zip(calls) {
            let (heap, action) = (u32::from(action == Allocate), action.into());
            producer.encoder.host(&Memory {
                at_ns,
                action,
                allocation,
                bytes,
                heap,
                ..Memory::default()
            });
        }
    });
    let fields = "heap allocations frees binds allocated_bytes peak_bytes peak_at_ns live_bytes";
    let report = json(folder, &view(View::Memory));
    assert_eq!(pick_each(&report["memory"], fields), json!([[1, 3, 1, 1, 170, 150, 1, 70]]));
}

#[test]
fn labels_enclose_their_work_across_submissions_and_blocks() {
    let folder = record(&["a"], |producer| {
        for frame in [0, 1000] {
            producer.encoder.open_label(0, b"frame");
            let submission = producer.submit(0, frame, &[0]);
            let mut batch = producer.encoder.submission(submission);
            batch.command(&dispatch(0, frame, frame + 10));
            batch.open_label(b"blur");
            batch.command(&dispatch(0, frame + 20, frame + 50));
            drop(batch);
            producer.flush();
            producer.run(0, frame, &[dispatch(0, frame + 100, frame + 200)]);
            producer.encoder.close_label(0);
            producer.encoder.close_label(0);
        }
        producer.run(0, 2000, &[dispatch(0, 2000, 2500)]);
    });
    let report = json(&folder, &view(View::Labels));
    assert_eq!(
        pick_each(&report["labels"], "name path depth count dispatches total_ns span_ns"),
        json!([["frame", "frame", 1, 2, 6, 280, 400], ["blur", "frame > blur", 2, 2, 4, 260, 360]])
    );
    assert_says(&table(&folder, &view(View::Labels)), "\n  blur ");
}

#[test]
fn a_queue_label_that_is_never_closed_gives_a_region_for_each_opening() {
    let folder = record(&["a"], |producer| {
        for at in (0..100).map(|graph| graph * 1000) {
            producer.encoder.open_label(0, b"graph");
            producer.run(0, at, &[dispatch(0, at, at + 10)]);
            let submission = producer.submit(0, at, &[0]);
            let mut batch = producer.encoder.submission(submission);
            batch.open_label(b"node");
            batch.command(&dispatch(0, at + 20, at + 50));
            batch.close_label();
        }
    });
    let report = json(&folder, &view(View::Labels));
    assert_eq!(
        pick_each(&report["labels"], "path count dispatches span_ns"),
        json!([["graph", 100, 200, 5000], ["graph > node", 100, 100, 3000]])
    );
}

#[test]
fn balanced_labels_of_one_name_keep_their_closes_matched() {
    let folder = record(&["a"], |producer| {
        let mut at = 0;
        // Each step opens a label on the queue, or with "" closes one. A dispatch follows it.
        for step in ["frame", "pass", "pass", "", "", "frame", "", "", "last"] {
            match step {
                "" => producer.encoder.close_label(0),
                name => producer.encoder.open_label(0, name.as_bytes()),
            }
            at += 100;
            producer.run(0, at, &[dispatch(0, at, at + 10)]);
        }
        // Labels in command buffers nest whatever their names.
        let submission = producer.submit(0, 2000, &[0]);
        let mut batch = producer.encoder.submission(submission);
        (0..2).for_each(|_| batch.open_label(b"last"));
        batch.command(&dispatch(0, 2000, 2010));
    });
    let report = json(&folder, &view(View::Dispatches));
    let (frame, pass) = (["frame"], ["frame > pass"]);
    assert_eq!(
        pick_each(&report["executions"], "label"),
        json!([
            frame,
            pass,
            pass,
            pass,
            frame,
            frame,
            frame,
            [null],
            ["last"],
            ["last > last > last"]
        ])
    );
}

#[test]
fn a_view_whose_family_is_missing_says_what_to_pass() {
    let folder = tempfile::tempdir().unwrap();
    let process = Process { families: Families::DISPATCH.bits(), ..process(1) };
    Producer::new(folder.path(), &process, &["a"]).close();
    for (kind, family) in
        [(View::Transfers, "device"), (View::Memory, "memory"), (View::Queues, "queue")]
    {
        assert_says(
            &table(&folder, &view(kind)),
            &format!("Record with --data dispatch,{family}."),
        );
    }
}

#[test]
fn a_recording_of_submits_alone_claims_no_idle_queue_and_no_bad_clock() {
    let folder = tempfile::tempdir().unwrap();
    let submits_only = Process { families: Families::QUEUE.bits(), ..process(1) };
    let mut producer = Producer::bare(folder.path(), &submits_only);
    producer.device(1.0, 64);
    producer.run(0, 0, &[untimed(0, Untimed::Unsupported)]);
    producer.close();

    let report = json(&folder, &view(View::Queues));
    assert_eq!(pick_each(&report["queues"], "submissions busy_ns"), json!([[1, null]]));
    assert_eq!(report["warnings"], json!([]));
}
