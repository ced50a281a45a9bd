//! Streams that are cut, damaged, newer than the reader, or not streams at all.

use std::fs;
use std::path::{Path, PathBuf};

use gpulap_synthetic::{Producer, dispatch, process};
use gpulap_trace::frame::{BlockHeader, Channel, STREAM_HEADER_BYTES};
use gpulap_trace::read::Recording;
use gpulap_trace::record::{Batch, Dropped, Record, Shape};
use prost::encoding::message;
use tempfile::tempdir;

use crate::{assert_only_warning, read};

const BLOCKS: usize = 4;

/// A stream with two dispatches in each of its queue's blocks.
fn intact(folder: impl AsRef<Path>) -> (PathBuf, Vec<u8>) {
    let mut producer = Producer::new(folder.as_ref(), &process(1), &["a", "b"]);
    for at in (0..BLOCKS as u64).map(|block| block * 1000) {
        producer.run(0, at, &[dispatch(0, at + 100, at + 200), dispatch(1, at + 300, at + 500)]);
        producer.flush();
    }
    let path = producer.close();
    let bytes = fs::read(&path).unwrap();
    (path, bytes)
}

fn with_first_block(stream: &[u8], channel: Channel, payload: &[u8]) -> Vec<u8> {
    let (header, blocks) = stream.split_at(STREAM_HEADER_BYTES);
    [header, &BlockHeader::encode(channel, payload), payload, blocks].concat()
}

fn refusal(path: impl AsRef<Path>) -> String {
    Recording::open(&[path]).unwrap_err().to_string()
}

#[test]
fn a_cut_at_any_byte_leaves_a_true_prefix_of_whole_blocks() {
    let folder = tempdir().unwrap();
    let (path, bytes) = intact(&folder);
    let (all, health) = read(&folder);
    assert!(health.complete && health.warnings.is_empty());

    let mut lengths = Vec::new();
    for cut in 0..bytes.len() {
        fs::write(&path, &bytes[..cut]).unwrap();
        let (seen, health) = read(&folder);
        assert!(all.starts_with(&seen) && !health.complete, "cut at {cut}");
        assert_only_warning(&health, "did not close its stream");
        lengths.push(seen.len());
    }
    lengths.dedup();
    assert_eq!(lengths, [0, 2, 4, 6, 8]);
}

#[test]
fn a_flipped_byte_anywhere_costs_one_block_and_is_reported() {
    let folder = tempdir().unwrap();
    let (path, bytes) = intact(&folder);
    let (all, _) = read(&folder);
    for at in STREAM_HEADER_BYTES..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[at] ^= 0x10;
        fs::write(&path, damaged).unwrap();
        let (seen, health) = read(&folder);
        assert!(!health.complete, "flip at {at}");
        assert!(health.warnings.iter().any(|warning| warning.contains("1 damaged block")));
        assert!(seen.len() >= all.len() - 2, "flip at {at}");
        assert!(seen.iter().all(|one| all.contains(one) || one.1.is_err()), "flip at {at}");
    }
}

#[test]
fn unknown_kinds_channels_and_minor_versions_are_skipped() {
    let folder = tempdir().unwrap();
    let (path, mut bytes) = intact(&folder);
    let (all, _) = read(&folder);
    let mut novelty = Vec::new();
    message::encode(999, &process(7), &mut novelty);
    prost::encoding::uint64::encode(998, &42, &mut novelty);
    for channel in [Channel::Catalog, Channel::Host, Channel::Queue(0), Channel::Host] {
        bytes = with_first_block(&bytes, channel, &novelty);
    }
    let header = &mut bytes[STREAM_HEADER_BYTES..][..BlockHeader::BYTES];
    header[4] = 9;
    let checksum = crc32fast::hash(&header[..12]);
    header[12..].copy_from_slice(&checksum.to_le_bytes());
    bytes[10] = 77;
    fs::write(path, bytes).unwrap();

    let (seen, health) = read(&folder);
    assert_eq!((seen, health.complete, health.warnings), (all, true, vec![]));
}

#[test]
fn a_batch_that_contradicts_itself_is_damage() {
    let sound = Batch { shapes: vec![0], flags: vec![0], ..Batch::default() };
    let unsound = [
        Batch { shapes: vec![1], ..sound.clone() },
        Batch { flags: vec![], ..sound.clone() },
        Batch { flags: vec![1 << 4], ..sound.clone() },
        Batch { invocations: vec![1, 2], ..sound.clone() },
        Batch { open_labels: vec![0], ..sound.clone() },
        Batch { mark_positions: vec![2], mark_names: vec![0], ..sound.clone() },
        Batch { mark_positions: vec![0], mark_names: vec![1], ..sound.clone() },
    ];
    let folder = tempdir().unwrap();
    let (path, bytes) = intact(&folder);
    for batch in unsound.iter().chain([&sound]) {
        let mut payload = Vec::new();
        message::encode(Shape::KIND, &Shape::default(), &mut payload);
        message::encode(Batch::KIND, batch, &mut payload);
        fs::write(&path, with_first_block(&bytes, Channel::Queue(0), &payload)).unwrap();
        let (seen, health) = read(&folder);
        let is_sound = *batch == sound;
        assert_eq!((seen.len(), health.complete), (2 * BLOCKS + usize::from(is_sound), is_sound));
    }
}

#[test]
fn a_newer_major_version_is_refused_by_name() {
    let folder = tempdir().unwrap();
    let (path, mut bytes) = intact(&folder);
    bytes[8] = 2;
    fs::write(path, bytes).unwrap();
    assert!(refusal(&folder).contains("1.stream has format version 2"));
}

#[test]
fn what_is_not_a_recording_gets_one_message() {
    let folder = tempdir().unwrap();
    assert!(refusal(folder.path().join("missing")).contains("No such file"));
    assert!(refusal(&folder).contains("is not a recording"));
    let foreign = folder.path().join("video.stream");
    fs::write(&foreign, "not ours").unwrap();
    assert!(refusal(&foreign).contains("is not a recording"));
    assert!(refusal(&folder).contains("does not begin as a gpulap stream does"));

    intact(&folder);
    let (seen, health) = read(&folder);
    assert_eq!((seen.len(), health.complete), (2 * BLOCKS, false));
    assert_only_warning(&health, "video.stream does not begin");
}

#[test]
fn a_producer_that_stopped_makes_the_loss_unknown() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("1.stopped"), "").unwrap();
    let (_, without_stream) = read(&folder);
    assert_only_warning(&without_stream, "the disk was full");

    intact(&folder);
    fs::write(folder.path().join("1.stopped"), "a hook panicked\n").unwrap();
    let (_, with_stream) = read(&folder);
    assert_only_warning(
        &with_stream,
        "a hook panicked. The recording is incomplete, by an unknown",
    );
    assert!(!without_stream.complete && !with_stream.complete);
}

#[test]
fn dropped_dispatches_add_up() {
    let folder = tempdir().unwrap();
    let mut producer = Producer::bare(folder.path(), &process(1));
    producer.encoder.catalog(&Dropped { dispatches: 5, blocks: 1 });
    producer.encoder.catalog(&Dropped { dispatches: 7, blocks: 2 });
    producer.close();
    let (_, health) = read(&folder);
    assert_eq!((health.complete, health.dropped), (true, 12));
    assert_only_warning(&health, "12 dispatches");
}
