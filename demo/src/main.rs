//! Plays Conway's Life with four kernels, then checks every generation against the CPU.
//!
//! It knows nothing of gpulap: `cargo xtask demo` records it as it would any other program.

#![forbid(unsafe_code)]

use anyhow::{Result, ensure};
use gpulap_support::{Gpu, Spirv};

const SIDE: u32 = 256;
const CELLS: u32 = SIDE * SIDE;
const GENERATIONS: u32 = 48;
const GRID: [u32; 3] = [SIDE / 16, SIDE / 16, 1];

fn main() -> Result<()> {
    let gpu = Gpu::open()?;
    let populations = play_on(&gpu)?;
    ensure!(populations == play_on_cpu(), "the device and the CPU disagree");
    let alive = populations.last().unwrap_or(&0);
    println!("{alive} cells live after {GENERATIONS} generations on {}, as on the CPU", gpu.name());
    Ok(())
}

/// The population after each generation.
fn play_on(gpu: &Gpu) -> Result<Vec<u32>> {
    let layout = gpu.layout(3, 8)?;
    let kernel = |name: &str, source: &str| {
        let code = Spirv::compute(&[include_str!("../kernels/common.glsl"), source].concat())?;
        layout.kernel(&code).name(name).build()
    };
    let seed = kernel("seed_board", include_str!("../kernels/seed_board.glsl"))?;
    let steps = [
        kernel("count_neighbours", include_str!("../kernels/count_neighbours.glsl"))?,
        kernel("apply_rule", include_str!("../kernels/apply_rule.glsl"))?,
        kernel("sum_population", include_str!("../kernels/sum_population.glsl"))?,
    ];

    let board = gpu.device_buffer(CELLS as usize)?;
    let neighbours = gpu.device_buffer(CELLS as usize)?;
    let populations = gpu.buffer(&[0; GENERATIONS as usize])?;
    let bindings = layout.bind(&[&board, &neighbours, &populations])?;
    for generation in 0..GENERATIONS {
        gpu.queue().run(|commands| {
            commands.bind_buffers(&bindings).push(&layout, &[SIDE, generation]);
            if generation == 0 {
                commands.bind(&seed).dispatch(GRID).barrier();
            }
            for step in &steps {
                commands.bind(step).dispatch(GRID).barrier();
            }
        })?;
    }
    Ok(populations.read())
}

fn play_on_cpu() -> Vec<u32> {
    let seed = |cell: u32| {
        let noise = cell.wrapping_mul(0x9e37_79b9);
        (noise ^ (noise >> 15)).wrapping_mul(0x85eb_ca6b) >> 31
    };
    let mut board: Vec<u32> = (0..CELLS).map(seed).collect();
    let advance = |_| {
        board = (0..CELLS).map(|cell| next_state(&board, cell)).collect();
        board.iter().sum()
    };
    (0..GENERATIONS).map(advance).collect()
}

fn next_state(board: &[u32], cell: u32) -> u32 {
    let (left, top) = (cell % SIDE + SIDE - 1, cell / SIDE + SIDE - 1);
    let at = |i: u32| board[((top + i / 3) % SIDE * SIDE + (left + i % 3) % SIDE) as usize];
    let alive = board[cell as usize];
    let around = (0..9).map(at).sum::<u32>() - alive;
    u32::from(around == 3 || (around == 2 && alive == 1))
}
