//! `gpulap-launch` in a process that is not `gpulap`, as a binding for another language uses it.

use std::sync::{Arc, mpsc};

use gpulap_launch::{Caller, CaptureOptions, RecordOptions, Target, capture, record};

use crate::test_dir::TestDir;

#[test]
fn another_executable_records_and_captures_with_gpulap_as_its_helper() {
    let gpulap = env!("CARGO_BIN_EXE_gpulap");
    let dir = TestDir::new();
    let (sender, messages) = mpsc::channel();
    let notify = Arc::new(move |message: &str| sender.send(message.to_owned()).unwrap());
    let caller = Caller { helper: gpulap.into(), relays_signals: false, notify };
    let command = vec![gpulap.into(), "demo".into()];

    let output = Some(dir.path("run.lap"));
    let options = RecordOptions { command: command.clone(), output, ..RecordOptions::default() };
    assert_eq!(record(&caller, &options, |_, _| ()).unwrap().status, 0);
    dir.gpulap("report run.lap").assert_says(0, &["145 dispatches"]);

    let options = CaptureOptions {
        command,
        targets: vec![Target::new("seed_board".parse().unwrap())],
        count: 1,
        output: Some(dir.path("c.lapcap")),
        force: false,
        max_bytes: 1 << 30,
        all_memory: false,
        with_renderdoc: false,
    };
    assert_eq!(capture(&caller, &options).unwrap().paths, [dir.path("c.lapcap")]);
    let messages: Vec<_> = messages.try_iter().collect();
    assert!(messages.iter().any(|it| it.contains("replays exactly")), "{messages:?}");
}
