//! Blurs one rectangle of an image.
//!
//! Views do the cropping, so the kernel sees only packed tiles and knows nothing of strides.

use std::ops::Range;

use gpulap::{Code, Device, Result};

const HEIGHT: u64 = 96;
const WIDTH: u64 = 128;
const ROWS: Range<u64> = 20..68;
const COLUMNS: Range<u64> = 35..99;

/// The source is one pixel larger than the target on every side.
const BLUR: &str = "
    var<immediate> width: u32;
    @group(0) @binding(0) var<storage> source: array<u32>;
    @group(0) @binding(1) var<storage, read_write> blurred: array<u32>;

    @compute @workgroup_size(8, 8)
    fn blur(@builtin(global_invocation_id) at: vec3<u32>) {
        var sum = 0u;
        for (var i = 0u; i < 9; i++) { sum += source[(at.y + i / 3) * (width + 2) + at.x + i % 3]; }
        blurred[at.y * width + at.x] = sum / 9;
    }";

fn main() -> Result<()> {
    let device = Device::open("default")?;
    let blur = device.kernel(Code::wgsl(BLUR)).build()?;
    let queue = device.queue();
    let pixels: Vec<u32> = (0..HEIGHT * WIDTH).map(|at| (at * at % 251) as u32).collect();
    let image = queue.upload(&pixels)?.view::<u32>(&[HEIGHT, WIDTH])?;

    let with_border = |range: Range<u64>| range.start - 1..range.end + 1;
    let crop = image.crop(0, ROWS)?.crop(1, COLUMNS)?;
    let surroundings = image.crop(0, with_border(ROWS))?.crop(1, with_border(COLUMNS))?;
    let source = device.view::<u32>(surroundings.shape())?;
    let blurred = device.view::<u32>(crop.shape())?;
    let height = crop.shape()[0] as u32;
    let width = crop.shape()[1] as u32;

    // Each command reads what the one before it wrote, and the barriers follow from that.
    let mut commands = device.commands();
    commands.copy_view(&surroundings, &source)?;
    commands.dispatch(
        &blur,
        [width / 8, height / 8],
        &[source.buffer(), blurred.buffer()],
        &width,
    )?;
    commands.copy_view(&blurred, &crop)?;
    queue.run(commands).submit()?;

    assert!(queue.read_view(&image)? == blur_on_cpu(&pixels), "the device and the CPU disagree");
    println!("blurred {width} × {height} of {WIDTH} × {HEIGHT} pixels, and left the rest alone");
    Ok(())
}

fn blur_on_cpu(pixels: &[u32]) -> Vec<u32> {
    let at = |row: u64, column: u64| (row * WIDTH + column) as usize;
    let mut result = pixels.to_vec();
    for row in ROWS {
        for column in COLUMNS {
            let around = (0..9).map(|i| pixels[at(row - 1 + i / 3, column - 1 + i % 3)]);
            result[at(row, column)] = around.sum::<u32>() / 9;
        }
    }
    result
}
