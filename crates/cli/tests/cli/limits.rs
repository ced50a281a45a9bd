//! Input that is too large gets an error that names it. Each command may use 1 GB of memory.

use std::fs::{self, File};
use std::os::unix::fs::symlink;

use gpulap_synthetic::{Producer, START_NS, dispatch, kernel, process};
use gpulap_trace::record::{Counters, Kernel, Rename, Specialization, Statistic};

use crate::replay::scaled;
use crate::test_dir::{TestDir, wgsl};
use crate::{Ran, run, under};

/// Runs gpulap with a limit on its data. Limiting addresses would count a driver's reservations.
pub fn capped(dir: &TestDir, arguments: &str) -> Ran {
    run(under(&["sh", "-c"], "ulimit -d 1000000", &dir.command(arguments)))
}

/// Creates a test folder whose `r.lap` has the kernel `saxpy`, and what `fill` adds.
pub fn recorded(fill: impl FnOnce(&mut Producer)) -> TestDir {
    let dir = TestDir::new();
    let mut producer = Producer::new(&dir.path("r.lap"), &process(1), &["saxpy"]);
    fill(&mut producer);
    producer.close();
    dir
}

/// Creates a sparse file, which takes no room on the disk.
fn make_sparse_file(dir: &TestDir, name: &str, bytes: u64) {
    File::create(dir.path(name)).unwrap().set_len(bytes).unwrap();
}

#[test]
fn a_flag_or_a_kernel_beyond_its_limit_is_refused() {
    let dir = TestDir::new().with("k.wgsl", wgsl("u32", "a[i] += 1;"));
    make_sparse_file(&dir, "large.spv", 2 << 30);
    symlink("/dev/zero", dir.path("endless.spv")).unwrap();
    let values = vec!["1"; 999].join(",");
    let sweeps = format!("--sweep a={values} --sweep b={values} --sweep c={values}");
    let small = "k.wgsl --input u32";
    for (arguments, words) in [
        ("run k.wgsl --input 99999999999xu32".into(), "has 399999999996 bytes"),
        (format!("run k.wgsl --input {}u32", "1x".repeat(40_000)), "64 dimensions at most"),
        (format!("run {small} --expect 0=99999999999xu32"), "cannot be 99999999999xu32"),
        (format!("run {small} --constant 99999999999xu32"), "is too large"),
        (format!("run {small} --groups 4000000000"), "the device's limit"),
        (format!("run {small} --groups {}", "(".repeat(9999)), "512 characters at most"),
        (format!("bench {small} --batch 65537"), "65536 at most"),
        (format!("bench {small} --mode cold --cache-size 900T"), "the cache's size"),
        (format!("bench {small} {sweeps}"), "may have 1024"),
        ("run large.spv".into(), "more than 268435456 bytes"),
        ("run endless.spv".into(), "is not a plain file"),
        (format!("report x --kernel {}", "*?".repeat(30_000)), "too complex"),
        (format!("report x --kernel {}{}", "{a,".repeat(900), "}".repeat(900)), "too complex"),
    ] {
        capped(&dir, &arguments).assert_says(2, &[words]);
    }
    capped(&dir, "capture --kernel k --count 1001 -- true").assert_says(125, &["1..=1000"]);

    // The largest glob that is allowed compiles.
    let glob = ["a".repeat(60_000), "*?".repeat(1980), "{a,".repeat(64), "}".repeat(64)].concat();
    capped(&dir, &format!("report x --kernel {glob}")).assert_refusal(2, "cannot read");
}

#[test]
fn a_small_recording_whose_records_multiply_is_read() {
    let dir = recorded(|producer| {
        for index in 1..6000 {
            let values = vec![Statistic { name: format!("metric{index}"), value: 1.0 }];
            producer.encoder.catalog(&Counters { id: 7, values });
            producer.encoder.catalog(&Kernel { id: 7, ..kernel(index, "idle") });
        }
        producer.run(0, 0, &[dispatch(0, 10, 20)]);
    });
    capped(&dir, "report r.lap").assert_says(0, &["saxpy"]);
}

#[test]
fn names_that_share_one_large_kernel_do_not_each_copy_it() {
    const MANY: u32 = 6000;
    let dir = recorded(|producer| {
        let figure = |number| Statistic { name: format!("metric{number}"), value: 1.0 };
        let figures: Vec<_> = (0..MANY).map(figure).collect();
        let constant = |id| Specialization { id, value: vec![1; if id % 2 == 0 { 4 } else { 40 }] };
        producer.encoder.catalog(&Counters { id: 7, values: figures.clone() });
        producer.encoder.catalog(&Kernel {
            id: 7,
            statistics: figures,
            specialization: (0..MANY).map(constant).collect(),
            fallback: "why ".repeat(100_000),
            ..kernel(1, "first")
        });
        for at_ns in (0..MANY.into()).map(|number: u64| number * 10) {
            let name = format!("name{at_ns}").into();
            producer.encoder.catalog(&Rename { kernel: 1, name, at_ns: START_NS + at_ns });
            producer.run(0, at_ns, &[dispatch(1, at_ns, at_ns + 8)]);
        }
    });
    for (arguments, words) in [
        ("report r.lap", "name59990"),
        ("report r.lap --view dispatches", "name59990"),
        ("export r.lap --to html", "wrote"),
        ("export r.lap --to parquet --until 100ns", "wrote"),
    ] {
        capped(&dir, arguments).assert_says(0, &[words]);
    }
}

#[test]
fn label_paths_beyond_the_limit_get_a_warning() {
    for paths in [50_000, 50_001] {
        let dir = recorded(|producer| {
            let submission = producer.submit(0, 0, &[0]);
            let mut batch = producer.encoder.submission(submission);
            for number in 0..paths {
                batch.open_label(number.to_string().as_bytes());
                batch.command(&dispatch(0, number * 10, number * 10 + 8));
                batch.close_label();
            }
        });
        let ran = capped(&dir, "report r.lap --view dispatches --top 1");
        let is_warned = ran.stdout.contains("too many different labels");
        assert_eq!((ran.status, is_warned), (0, paths > 50_000), "{ran:?}");
    }
}

#[test]
fn a_capture_beyond_its_limits_is_refused() {
    let dir = scaled();
    let path = dir.path("c.lapcap/capture.toml");
    let good = fs::read_to_string(&path).unwrap();
    make_sparse_file(&dir, "c.lapcap/large", 600 << 20);
    let with = |more: String| [&*good, &more].concat();
    let large = "bytes = 629145600\nbefore = 'large'";
    for (manifest, words) in [
        (with("#".repeat(16 << 20)), "may have 16777216"),
        (with(format!("[[pointers]]\nguessed = [{}]", "0,".repeat(7 << 20))), "words, marks"),
        (with(format!("x = [{}]", "{a=[]},".repeat(2 << 20))), "opening brackets"),
        (with("[[memory]]\nbytes = 4398046511105\nbefore = 'x'".into()), "more than any device"),
        (with(format!("[[memory]]\n{large}\n").repeat(3)), "memory 2: cannot allocate"),
        (good.replace("kernel.spv", "large"), "may have 268435456"),
    ] {
        fs::write(&path, manifest).unwrap();
        capped(&dir, "run c.lapcap").assert_refusal(2, words);
    }
    // A replay needs little memory besides the device's own.
    fs::write(&path, with(format!("[[memory]]\n{large}\naddress = '0x1000'"))).unwrap();
    capped(&dir, "run c.lapcap").assert_says(0, &[]);
}
