//! Each stated limit of an export, at its value and one beyond, with 1 GB of memory.

use gpulap_synthetic::{Producer, START_NS, dispatch, kernel, process, reshaped};
use gpulap_trace::record::{Device, Kernel, Memory, Process, Queue, Specialization};
use gpulap_trace::write::Command;
use serde_json::Value;

use crate::limits::{capped, recorded};
use crate::test_dir::TestDir;

/// The data that the recording's page carries.
fn page(dir: &TestDir) -> Value {
    capped(dir, "export r.lap --to html").assert_says(0, &["wrote"]);
    let html = String::from_utf8(dir.read("r.html")).unwrap();
    let (_, data) = html.split_once(r#"type="application/json">"#).unwrap();
    serde_json::from_str(data.split_once("</script>").unwrap().0).unwrap()
}

/// `measure` takes a number of items. It returns how many the page shows, and whether it warns.
#[track_caller]
fn assert_limit(limit: u32, measure: impl Fn(u32) -> (usize, bool)) {
    let kept = limit as usize;
    assert_eq!([limit, limit + 1].map(measure), [(kept, false), (kept, true)]);
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

fn mentions(notes: &Value, words: &str) -> bool {
    notes.to_string().contains(words)
}

/// Returns one of a series of consecutive dispatches.
fn nth_dispatch(kernel: u32, number: u32) -> Command<'static> {
    let start_ns = u64::from(number) * 10;
    dispatch(kernel, start_ns, start_ns + 8)
}

fn add_busy_kernels(producer: &mut Producer, count: u32) {
    (0..count).for_each(|index| producer.encoder.catalog(&kernel(index, format!("k{index}"))));
    producer.run(0, 0, &Vec::from_iter((0..count).map(|index| nth_dispatch(index, index))));
}

fn add_busy_queues(producer: &mut Producer, count: u32) {
    for index in 0..count {
        producer.encoder.catalog(&Queue { index, device: 0, name: "q".into(), timestamp_bits: 64 });
        producer.run(index, 0, &[nth_dispatch(0, index)]);
    }
}

#[test]
fn kernels_and_their_charts_are_limited() {
    let with_kernels = |count| page(&recorded(|producer| add_busy_kernels(producer, count)));
    assert_limit(2000, |count| {
        let page = with_kernels(count);
        (items(&page["kernels"]).len(), mentions(&page["kernel_limits"], "first 2000 rows"))
    });
    assert_limit(300, |count| {
        let page = with_kernels(count);
        let charted = items(&page["kernels"]).iter().filter(|it| it["detail"].is_object());
        (charted.count(), mentions(&page["kernel_limits"], "costliest 300 kernels"))
    });
}

#[test]
fn a_kernels_shapes_are_limited() {
    assert_limit(40, |count| {
        let shaped = |number| reshaped(nth_dispatch(0, number), Some([number + 1, 1, 1]), &[]);
        let page = page(&recorded(|it| it.run(0, 0, &Vec::from_iter((0..count).map(shaped)))));
        let detail = &page["kernels"][0]["detail"];
        (items(&detail["shapes"]).len(), detail["more_shapes"] == 1)
    });
}

#[test]
fn a_kernels_constants_and_other_texts_are_limited() {
    let page = page(&recorded(|producer| {
        let constant = |id| Specialization { id, value: vec![1; 4] };
        let specialization = (0..101).map(constant).collect();
        producer.encoder.catalog(&Kernel { specialization, ..kernel(0, "a") });
        producer.encoder.open_label(0, "a".repeat(2000).as_bytes());
        producer.encoder.open_label(0, b"b");
        producer.run(0, 0, &[nth_dispatch(0, 0)]);
    }));
    assert_eq!(page["kernels"][0]["specialization"].as_object().unwrap().len(), 100);
    let [whole, cut] = items(&page["views"]["labels"]["rows"]) else { panic!("{}", page["views"]) };
    let path = cut["path"].as_str().unwrap();
    assert_eq!((path.chars().count(), path.contains('…')), (2000, true));
    assert_eq!(whole["path"], "a".repeat(2000));
}

#[test]
fn full_names_are_limited() {
    // 64 of the longest names are 4 MiB.
    assert_limit(64, |count| {
        let page = page(&recorded(|producer| {
            for number in 0..count {
                producer
                    .encoder
                    .catalog(&kernel(number, format!("{number:2}{}", "a".repeat(65534))));
                producer.run(0, 0, &[nth_dispatch(number, number)]);
            }
        }));
        let names = || items(&page["kernels"]).iter().map(|kernel| &kernel["name"]);
        let whole = names().filter(|name| name["whole"].as_str().unwrap().len() == 65536);
        (whole.count(), names().any(|name| name["is_cut"] == true))
    });
}

#[test]
fn queues_on_the_timeline_and_in_their_table_are_limited() {
    let with_queues = |count| page(&recorded(|producer| add_busy_queues(producer, count)));
    assert_limit(128, |count| {
        let timeline = &with_queues(count)["timeline"];
        let own = items(&timeline["tracks"]).iter().filter(|track| track["is_host"] == false);
        (own.count(), mentions(&timeline["limits"], "busiest 128 of 129"))
    });
    assert_limit(1000, |count| {
        let table = &with_queues(count)["views"]["queues"];
        (items(&table["rows"]).len(), mentions(&table["notes"], "first 1000 rows"))
    });
}

#[test]
fn heaps_are_limited() {
    assert_limit(8, |count| {
        let page = page(&recorded(|producer| {
            for heap in 0..count {
                let at_ns = START_NS;
                let allocation = u64::from(heap) + 1;
                let rest = Memory::default();
                producer.encoder.host(&Memory { at_ns, allocation, bytes: 64, heap, ..rest });
            }
        }));
        (items(&page["heaps"]).len(), mentions(&page["views"]["memory"]["notes"], "the 8 heaps"))
    });
}

#[test]
fn overlapping_slices_in_a_trace_are_limited() {
    for count in [65_536, 65_537] {
        let dir = recorded(|producer| producer.run(0, 0, &vec![dispatch(0, 10, 20); count]));
        let ran = capped(&dir, "export r.lap --to perfetto");
        let is_warned = ran.stderr.contains("instants stand for 1 slice");
        assert_eq!((ran.status, is_warned), (0, count > 65_536), "{ran:?}");
    }
}

#[test]
fn queues_do_not_each_copy_a_huge_name_of_their_host_or_device() {
    let dir = TestDir::new();
    let huge = "€".repeat(1 << 20);
    let process = Process { host: huge.clone(), ..process(1) };
    let mut producer = Producer::new(&dir.path("r.lap"), &process, &["saxpy"]);
    producer.encoder.catalog(&Device { name: huge, tick_ns: 1.0, ..Device::default() });
    add_busy_queues(&mut producer, 1000);
    producer.close();
    for format in ["perfetto", "parquet"] {
        capped(&dir, &format!("export r.lap --to {format}")).assert_says(0, &["wrote"]);
    }
    let queue = &page(&dir)["views"]["queues"]["rows"][0];
    let kept = "€".repeat(1024 / 3);
    assert_eq!(["host", "device_name"].map(|it| queue[it].as_str()), [Some(&*kept); 2]);
}

#[test]
fn kernels_do_not_each_copy_a_huge_command() {
    let dir = TestDir::new();
    let command = vec![b"train".into(), vec![b'x'; 8 << 20]];
    let mut producer =
        Producer::new(&dir.path("r.lap"), &Process { command, ..process(1) }, &["k"]);
    add_busy_kernels(&mut producer, 300);
    producer.close();
    let capture = page(&dir)["kernels"][0]["detail"]["capture"].to_string();
    assert!(capture.contains("-- train") && capture.contains('…'), "{capture}");
}
