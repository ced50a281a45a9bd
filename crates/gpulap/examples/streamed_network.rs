//! Runs a two-layer network whose weights stream from a file.
//!
//! One queue loads and another computes. Only timepoints order the two, so a layer's weights can
//! arrive while the layer before it runs, and the host waits just once, for the result.

use std::error::Error;
use std::io::Write;

use gpulap::{Code, Device, File, LaneKind, Memory, bytemuck};

/// The inputs and outputs of each layer.
const LAYERS: [(u32, u32); 2] = [(256, 512), (512, 10)];
const FLOAT_BYTES: u64 = size_of::<f32>() as u64;

const DENSE: &str = "
    @group(0) @binding(0) var<storage> weights: array<f32>;
    @group(0) @binding(1) var<storage> input: array<f32>;
    @group(0) @binding(2) var<storage, read_write> output: array<f32>;

    @compute @workgroup_size(64)
    fn dense_relu(@builtin(global_invocation_id) id: vec3<u32>) {
        if id.x >= arrayLength(&output) { return; }
        let width = arrayLength(&input);
        var sum = 0.0;
        for (var i = 0u; i < width; i++) { sum += weights[id.x * width + i] * input[i]; }
        output[id.x] = max(sum, 0.0);
    }";

fn main() -> Result<(), Box<dyn Error>> {
    let input = noise(LAYERS[0].0);
    let weights = LAYERS.map(|(inputs, outputs)| noise(inputs * outputs));
    let mut file = tempfile::tempfile()?;
    file.write_all(bytemuck::cast_slice(&weights.concat()))?;

    let output = infer(&Device::open("default")?, &file.into(), &input)?;

    let expected = weights.iter().fold(input, |values, layer| dense_relu(layer, &values));
    let is_close = output.iter().zip(&expected).all(|(got, wanted)| (got - wanted).abs() < 1e-3);
    assert!(is_close && output.len() == expected.len(), "{output:?} is not {expected:?}");
    println!("{output:.2?}, as on the CPU");
    Ok(())
}

fn infer(device: &Device, file: &File, input: &[f32]) -> gpulap::Result<Vec<f32>> {
    let dense = device.kernel(Code::wgsl(DENSE)).build()?;
    let compute = device.queue();
    let transfer = device.queue_on(device.affinity(LaneKind::Transfer))?;
    let pool = device.pool(Memory::Device);

    let mut values = compute.upload(input)?;
    let mut offset = 0;
    for (inputs, outputs) in LAYERS {
        let (weights, _) =
            transfer.allocate(&pool, u64::from(inputs * outputs) * FLOAT_BYTES).submit()?;
        let loaded = transfer.read_file(file, offset, &weights).submit()?;
        offset += weights.bytes();

        let (output, _) = compute.allocate(&pool, u64::from(outputs) * FLOAT_BYTES).submit()?;
        let layer =
            compute.dispatch(&dense, outputs.div_ceil(64), &[&weights, &values, &output], &());
        layer.after(&loaded).submit()?;
        // The pool can reuse this memory as soon as the layer has run.
        compute.free(&weights).submit()?;
        values = output;
    }
    compute.read(&values)
}

fn dense_relu(weights: &[f32], input: &[f32]) -> Vec<f32> {
    let dot =
        |row: &[f32]| row.iter().zip(input).map(|(weight, value)| weight * value).sum::<f32>();
    weights.chunks(input.len()).map(|row| dot(row).max(0.0)).collect()
}

/// Numbers between -0.5 and 0.5, the same in every run.
fn noise(count: u32) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(count.into());
    (0..count).map(|_| random.f32() - 0.5).collect()
}
