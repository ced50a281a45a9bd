//! Names, labels and tracing spans.

use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use super::prelude::*;

cases![
    objects_keep_their_names,
    labels_reach_a_profile,
    labels_are_valid_on_every_lane,
    a_subscriber_sees_spans,
];

fn objects_keep_their_names(test: &Test) -> Result<()> {
    let device = test.open(|options| options.name("left"))?;
    let queue = device.queue();
    let buffer = device.buffer(8)?;
    let mut commands = device.commands();
    assert_eq!((queue.name(), buffer.name()), (None, None));
    queue.set_name("decode");
    buffer.slice(4..)?.set_name("with\0nul");
    commands.set_name("step");
    let kernel = builder(&device, COUNT)?.name("tally").build()?;
    commands.dispatch(&kernel, 1, &[&buffer], &())?;
    let commands = commands.finish();
    queue.execute(&commands, &[]).wait()?;
    assert_eq!((device.name(), kernel.name(), kernel.entry_point()), ("left", "tally", "count"));
    assert_eq!((queue.name(), buffer.name()), (Some("decode".into()), Some("with\0nul".into())));
    assert!(format!("{commands:?}").contains("step"));
    Ok(())
}

fn labels_reach_a_profile(test: &Test) -> Result<()> {
    test.needs(Features::TIMESTAMPS)?;
    let (queue, count, total) = test.on_one_word(COUNT)?;
    let profile = test.device.profile(ProfileOptions::memory())?;
    let mut commands = test.device.commands();
    commands.begin_label("layer");
    commands.begin_label("attention");
    commands.dispatch(&count, 1, &[&total], &())?;
    commands.end_label()?;
    commands.dispatch(&count, 1, &[&total], &())?;
    queue.begin_label("token");
    queue.set_name("decode");
    let gate = Gate::on(&queue)?;
    queue.run(commands).submit()?;
    queue.end_label()?;
    assert_fails(queue.end_label(), InvalidArgument, &["no open label"]);
    queue.dispatch(&count, 1, &[&total], &()).submit()?;
    gate.open()?;
    let dispatches = profile.finish()?.recording.context("no recording")?.dispatches();
    let labels: Vec<_> = dispatches.iter().map(|it| it.labels.join("/")).collect();
    assert_eq!(labels, ["decode/token/layer/attention", "decode/token/layer", "decode"]);
    Ok(())
}

fn labels_are_valid_on_every_lane(test: &Test) -> Result<()> {
    for queue in test.copying_queues()? {
        let buffer = test.device.buffer(4)?;
        let mut commands = test.device.commands();
        queue.set_name("loader");
        commands.begin_label("weights");
        commands.fill(&buffer, 5_u32)?;
        queue.run(commands).submit()?;
        assert_eq!(queue.read::<u32>(&buffer)?, [5]);
    }
    Ok(())
}

/// Logs the name of each of the runtime's spans.
#[derive(Default)]
struct Spans(Mutex<Vec<&'static str>>);

impl Subscriber for Spans {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("gpulap::")
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        self.0.lock().unwrap().push(span.metadata().name());
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &Event<'_>) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

fn a_subscriber_sees_spans(test: &Test) -> Result<()> {
    let spans = Arc::new(Spans::default());
    tracing::subscriber::with_default(Arc::clone(&spans), || -> Result<()> {
        let device = test.other_device()?;
        let count = build(&device, COUNT)?;
        let total = device.buffer(4)?;
        Ok(device.queue().dispatch(&count, 1, &[&total], &()).wait()?)
    })?;
    let seen = spans.0.lock().unwrap();
    for name in ["open", "build_kernel", "allocate", "submit", "wait_all"] {
        assert!(seen.contains(&name), "{name} is missing from {seen:?}");
    }
    Ok(())
}
