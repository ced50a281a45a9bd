//! Strided views, against a model on the CPU.

use fastrand::Rng;
use gpulap::bytemuck::{self, Pod};
use gpulap::{Layout, View};

use super::prelude::*;

cases![
    elements_of_1_byte,
    elements_of_2_bytes,
    elements_of_3_bytes,
    elements_of_4_bytes,
    elements_of_8_bytes,
    crops_and_slices_share_their_parents_memory,
    contiguous_dimensions_are_merged,
];

const ELEMENTS: usize = 8000;

/// Returns the positions of a layout's elements, in row-major order.
fn positions(layout: &Layout) -> Vec<usize> {
    let mut all = vec![layout.offset() as i64];
    for (&size, &stride) in layout.shape().iter().zip(layout.strides()) {
        let along = |start: i64| (0..size as i64).map(move |index| start + index * stride);
        all = all.into_iter().flat_map(along).collect();
    }
    all.into_iter().map(|position| position as usize).collect()
}

/// A layout with no element twice: its dimensions in any order and direction, some with gaps.
fn random_layout(random: &mut Rng, shape: &[u64]) -> Result<Layout> {
    let mut order: Vec<_> = (0..shape.len()).rev().collect();
    if random.bool() {
        random.shuffle(&mut order);
    }
    let mut strides = vec![0; shape.len()];
    let mut span = 1;
    let mut gaps = 2;
    for dimension in order {
        if gaps > 0 && random.u8(..3) == 0 {
            (span, gaps) = (span + 1, gaps - 1);
        }
        strides[dimension] = span as i64;
        span *= shape[dimension].max(1);
    }
    let mut layout = Layout::strided(random.u64(..=ELEMENTS as u64 - span), shape, &strides)?;
    for dimension in (0..shape.len()).filter(|_| random.u8(..4) == 0) {
        layout = layout.flip(dimension)?;
    }
    Ok(layout)
}

fn match_the_model<T: Pod + PartialEq + std::fmt::Debug>(test: &Test) -> Result<()> {
    let mut random = Rng::with_seed(size_of::<T>() as u64);
    let queues = [test.device.queue(), test.transfer_queue()?];
    let elements =
        |seed| bytemuck::pod_collect_to_vec::<u8, T>(&noise(ELEMENTS * size_of::<T>(), seed));
    let shapes: [&[u64]; 9] = [
        &[],
        &[3, 0],
        &[1500],
        &[4, 300],
        &[45, 41],
        &[7, 1, 50],
        &[5, 6, 7, 8],
        &[2; 8],
        &[3, 2, 2, 2, 3, 2, 2, 3],
    ];
    for (round, shape) in shapes.repeat(6).into_iter().enumerate() {
        let queue = &queues[round % 2];
        let from = random_layout(&mut random, shape)?;
        let to = random_layout(&mut random, shape)?;
        let given = elements(1);
        let blank = elements(2);
        let copied = |mut target: Vec<T>| {
            positions(&from)
                .into_iter()
                .zip(positions(&to))
                .for_each(|(from, to)| target[to] = given[from]);
            target
        };
        let mut upload = |data: &[T]| -> Result<Buffer> {
            let offset = [0, 0, 1, 2][random.usize(..4)];
            let buffer = test.device.buffer(offset + size_of_val(data) as u64)?.slice(offset..)?;
            queue.write(&buffer, data)?;
            Ok(buffer)
        };
        let source = View::<T>::new(&upload(&given)?, from)?;
        let what = (&from, &to);

        let packed: Vec<_> = positions(&from).into_iter().map(|at| given[at]).collect();
        assert_same(&queue.read_view(&source)?, &packed, ("read", what));
        let mut host = blank.clone();
        queue.read_view_into(&source, &mut host, &to)?;
        assert_same(&host, &copied(blank.clone()), ("read into", what));

        let target = View::new(&upload(&blank)?, to)?;
        queue.write_view(&target, &given, &from)?;
        assert_same(&queue.read(target.buffer())?, &host, ("write", what));
        let target = View::new(&upload(&blank)?, to)?;
        queue.copy_view(&source, &target).submit()?;
        assert_same(&queue.read(target.buffer())?, &host, ("copy", what));

        queue.copy_view(&source, &View::new(source.buffer(), to)?).submit()?;
        assert_same(&queue.read(source.buffer())?, &copied(given.clone()), ("overlap", what));
    }
    Ok(())
}

fn elements_of_1_byte(test: &Test) -> Result<()> {
    match_the_model::<u8>(test)
}

fn elements_of_2_bytes(test: &Test) -> Result<()> {
    match_the_model::<u16>(test)
}

fn elements_of_3_bytes(test: &Test) -> Result<()> {
    match_the_model::<[u8; 3]>(test)
}

fn elements_of_4_bytes(test: &Test) -> Result<()> {
    match_the_model::<u32>(test)
}

fn elements_of_8_bytes(test: &Test) -> Result<()> {
    match_the_model::<u64>(test)
}

fn crops_and_slices_share_their_parents_memory(test: &Test) -> Result<()> {
    let buffer = test.buffer(&Vec::from_iter(0..12_u16))?;
    let image = buffer.view::<u16>(&[3, 4])?;
    assert_eq!(test.queue.read_view(&image.crop(0, 1..3)?.step(1, 3)?)?, [4, 7, 8, 11]);
    test.queue.write_view(&image.slice(1, 2)?, &[99], &Layout::strided(0, &[3], &[0])?)?;
    assert_eq!(test.queue.read::<u16>(&buffer)?, [0, 1, 99, 3, 4, 5, 99, 7, 8, 9, 99, 11]);

    assert_fails(buffer.view::<u16>(&[13]), InvalidArgument, &["13", "12"]);
    assert_fails(image.crop(1, 2..5), InvalidArgument, &["2..5", "[3, 4]"]);
    let mismatched = test.queue.copy_view(&image, &image.transpose(0, 1)?).submit();
    assert_fails(mismatched, InvalidArgument, &["[3, 4]", "[4, 3]"]);
    let repeating = View::new(&buffer, Layout::strided(0, &[3, 4], &[0, 1])?)?;
    assert_fails(test.queue.copy_view(&image, &repeating).submit(), InvalidArgument, &["several"]);
    Ok(())
}

fn contiguous_dimensions_are_merged(test: &Test) -> Result<()> {
    test.needs(Features::TIMESTAMPS)?;
    let volume =
        || anyhow::Ok(test.device.buffer(4 * 50 * 60)?.view::<u8>(&[4, 50, 60])?.crop(1, 10..50)?);
    let profile =
        test.device.profile(ProfileOptions::memory().families(gpulap::Families::DEVICE))?;
    test.device.queue().copy_view(&volume()?, &volume()?).submit()?;
    let recording = profile.finish()?.recording.context("no recording")?;
    let mut copies = Vec::new();
    recording.for_each(|event| {
        if let gpulap::recording::Event::Transfer(transfer) = event {
            copies.push(transfer.bytes);
        }
    });
    assert_eq!(copies, [40 * 60; 4]);
    Ok(())
}
