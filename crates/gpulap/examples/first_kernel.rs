//! Scales three numbers on the best device.

use gpulap::{Code, Device, Result};

const SCALE: &str = "
    var<immediate> factor: f32;
    @group(0) @binding(0) var<storage, read_write> values: array<f32>;
    @compute @workgroup_size(1)
    fn scale(@builtin(global_invocation_id) id: vec3<u32>) { values[id.x] *= factor; }";

fn main() -> Result<()> {
    let device = Device::open("default")?;
    let kernel = device.kernel(Code::wgsl(SCALE)).build()?;
    let queue = device.queue();
    let values = queue.upload(&[1.0_f32, 2.0, 3.0])?;
    queue.dispatch(&kernel, 3, &[&values], &10.0_f32).submit()?;
    assert_eq!(queue.read::<f32>(&values)?, [10.0, 20.0, 30.0]);
    Ok(())
}
