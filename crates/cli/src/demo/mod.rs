//! `gpulap demo`: Conway's Life in four kernels, checked against the CPU.
//!
//! It does not profile itself, so `record` and `capture` see it as they would any other program.

use std::io::{self, Write};

use anyhow::Result;
use gpulap::{Access, Code, Device, ErrorKind, Kernel, KernelFormat, Takes};

use crate::Checks;

const SIDE: u32 = 256;
const CELLS: u32 = SIDE * SIDE;
const GENERATIONS: u32 = 48;
const TILE: u32 = 16;
const GRID: [u32; 2] = [SIDE / TILE; 2];

/// Run a small GPU program, to have something to record and capture
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gpulap record -- gpulap demo
  gpulap demo --device cuda")]
pub struct Arguments {
    /// The device, as `gpulap devices` lists it [default: the best, or else CUDA's]
    #[arg(long, value_name = "URI")]
    device: Option<String>,
}

pub fn run(arguments: Arguments) -> Result<Checks> {
    let device = arguments.device.as_deref().map_or_else(any_device, Device::open)?;
    let populations = play_on(&device)?;
    let is_right = populations == play_on_cpu();
    let alive = populations.last().unwrap_or(&0);
    let name = device.name();
    let verdict = if is_right { "as on the CPU" } else { "but the CPU disagrees" };
    let line = format!("{alive} cells live after {GENERATIONS} generations on {name}, {verdict}");
    Checks::of(is_right, writeln!(io::stdout(), "{line}"))
}

/// Opens the default device, or else CUDA's, since machines for CUDA often have no Vulkan.
fn any_device() -> gpulap::Result<Device> {
    Device::open("default").or_else(|error| match error.kind() {
        ErrorKind::Unavailable => Device::open("cuda").map_err(|_| error),
        _ => Err(error),
    })
}

fn build(device: &Device, name: &str, buffers: usize) -> gpulap::Result<Kernel> {
    if device.capabilities().kernel_formats.contains(&KernelFormat::Wgsl) {
        return device.kernel(Code::wgsl(include_str!("life.wgsl"))).entry_point(name).build();
    }
    let mut takes = vec![Takes::Buffer(Access::Write); buffers];
    takes.push(Takes::Bytes(8));
    // SAFETY: its kernels stay within a board, and within one population for each generation.
    let builder = device.kernel(unsafe { Code::cuda(include_str!("life.cu")) });
    builder.entry_point(name).workgroup_size([TILE, TILE, 1]).takes(&takes).build()
}

/// The population after each generation.
fn play_on(device: &Device) -> gpulap::Result<Vec<u32>> {
    let seed_board = build(device, "seed_board", 1)?;
    let count_neighbours = build(device, "count_neighbours", 2)?;
    let apply_rule = build(device, "apply_rule", 2)?;
    let sum_population = build(device, "sum_population", 2)?;

    let queue = device.queue();
    let board_bytes = size_of::<[u32; CELLS as usize]>() as u64;
    let (board, neighbours) = (device.buffer(board_bytes)?, device.buffer(board_bytes)?);
    let populations = queue.upload(&[0_u32; GENERATIONS as usize])?;
    queue.dispatch(&seed_board, GRID, &[&board], &[SIDE, 0]).submit()?;
    for generation in 0..GENERATIONS {
        let mut commands = device.commands();
        let constants = [SIDE, generation];
        commands.dispatch(&count_neighbours, GRID, &[&board, &neighbours], &constants)?;
        commands.dispatch(&apply_rule, GRID, &[&board, &neighbours], &constants)?;
        commands.dispatch(&sum_population, GRID, &[&board, &populations], &constants)?;
        queue.run(commands).submit()?;
    }
    queue.read(&populations)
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
    let left = cell % SIDE + SIDE - 1;
    let top = cell / SIDE + SIDE - 1;
    let at = |i: u32| board[((top + i / 3) % SIDE * SIDE + (left + i % 3) % SIDE) as usize];
    let alive = board[cell as usize];
    let around = (0..9).map(at).sum::<u32>() - alive;
    u32::from(around == 3 || (around == 2 && alive == 1))
}
