//! The runtime benchmark's chain of small dispatches, on wgpu at its best: one pass, with the
//! pipeline and bind group set once. It takes the chain's length and the repeats, and prints JSON.

#![forbid(unsafe_code)]

use std::env;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::json;

const WARM_UPS: u32 = 3;
const BYTES: u64 = 1024;

const KERNEL: &str = "
var<immediate> a: f32;
@group(0) @binding(0) var<storage, read_write> v: array<f32>;
@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) { v[id.x] = v[id.x] * 0.5 + a; }";

struct Peer {
    device: wgpu::Device,
    queue: wgpu::Queue,
    pipeline: wgpu::ComputePipeline,
    values: wgpu::Buffer,
    bindings: wgpu::BindGroup,
}

impl Peer {
    fn open() -> Result<Self> {
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
        descriptor.flags = wgpu::InstanceFlags::empty();
        let power_preference = wgpu::PowerPreference::HighPerformance;
        let options = wgpu::RequestAdapterOptions { power_preference, ..Default::default() };
        let adapter =
            pollster::block_on(wgpu::Instance::new(descriptor).request_adapter(&options))?;
        let (device, queue) =
            pollster::block_on(adapter.request_device(&wgpu::DeviceDescriptor {
                required_features: wgpu::Features::IMMEDIATES,
                required_limits: adapter.limits(),
                ..Default::default()
            }))?;
        let source = wgpu::ShaderSource::Wgsl(KERNEL.into());
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &device
                .create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let values = buffer(&device, wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC);
        let bindings = device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.get_bind_group_layout(0),
            entries: &[wgpu::BindGroupEntry { binding: 0, resource: values.as_entire_binding() }],
        });
        Ok(Self { device, queue, pipeline, values, bindings })
    }

    /// Returns the nanoseconds per dispatch until the chain is submitted, and until it has ended.
    fn time_chain(&self, dispatches: u32) -> Result<[f64; 2]> {
        let began = Instant::now();
        let each = || began.elapsed().as_nanos() as f64 / f64::from(dispatches);
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.bindings, &[]);
        for _ in 0..dispatches {
            pass.set_immediates(0, &1_f32.to_ne_bytes());
            pass.dispatch_workgroups(1, 1, 1);
        }
        drop(pass);
        self.queue.submit([encoder.finish()]);
        let host = each();
        self.device.poll(wgpu::PollType::wait_indefinitely())?;
        Ok([host, each()])
    }

    fn check(&self) -> Result<()> {
        let copy =
            buffer(&self.device, wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST);
        let mut encoder = self.device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(&self.values, 0, &copy, 0, BYTES);
        self.queue.submit([encoder.finish()]);
        copy.map_async(wgpu::MapMode::Read, .., drop);
        self.device.poll(wgpu::PollType::wait_indefinitely())?;
        let is_right = copy.get_mapped_range(..)?.chunks(4).all(|it| it == 2_f32.to_ne_bytes());
        ensure!(is_right, "the chain computed wrong values");
        Ok(())
    }
}

fn buffer(device: &wgpu::Device, usage: wgpu::BufferUsages) -> wgpu::Buffer {
    let label = None;
    let mapped_at_creation = false;
    device.create_buffer(&wgpu::BufferDescriptor { label, size: BYTES, usage, mapped_at_creation })
}

fn main() -> Result<()> {
    let number = |position| -> Result<u32> {
        Ok(env::args().nth(position).context("give the dispatches and the repeats")?.parse()?)
    };
    let dispatches = number(1)?;
    let repeats = number(2)?;
    let peer = Peer::open()?;
    let times = |dispatches, repeats: u32| -> Result<Vec<[f64; 2]>> {
        let all = (0..WARM_UPS + repeats).map(|_| peer.time_chain(dispatches));
        Ok(all.collect::<Result<Vec<_>>>()?.split_off(WARM_UPS as usize))
    };
    let chains = times(dispatches, repeats)?;
    let trips = times(1, 20 * repeats)?;
    peer.check()?;
    let column = |times: &[[f64; 2]], at: usize| times.iter().map(|it| it[at]).collect::<Vec<_>>();
    let printed = json!({
        "record": { "wgpu": column(&chains, 0) },
        "record and run": { "wgpu": column(&chains, 1) },
        "one-shot round trip": { "wgpu": column(&trips, 1) },
    });
    println!("{printed}");
    Ok(())
}
