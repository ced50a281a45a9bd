//! Commands as they are stored between submissions, and their encoding into wgpu.

use std::mem;
use std::sync::Arc;

use wgpu::{BufferUses, CommandEncoder, ComputePass};

use super::buffer::WgpuBuffer;
use super::gpu::Gpu;
use super::image::TexelCopy;
use super::timestamps::Pair;
use crate::Result;
use crate::drivers::NativeCommands;
use crate::drivers::journal::{Journal, LoggedCommand};

pub(super) struct WgpuCommands {
    pub name: Option<String>,
    pub is_reusable: bool,
    pub steps: Vec<Step>,
    pub journal: Option<Arc<Journal>>,
    pub mapped: Vec<wgpu::Buffer>,
    /// The driver's own buffers, for the data of updates and for temporary copies.
    pub own: Vec<WgpuBuffer>,
}

impl NativeCommands for WgpuCommands {}

/// One of the runtime's commands.
pub(super) struct Step {
    pub logged: LoggedCommand,
    /// wgpu's commands. A caller's dispatch comes last among them, unless it is a native one.
    pub raw: Vec<Raw>,
}

impl Step {
    pub fn is_native(&self) -> bool {
        self.raw.iter().any(|raw| matches!(raw, Raw::Native(_)))
    }
}

/// One of wgpu's commands.
pub(super) enum Raw {
    Copy {
        source: (wgpu::Buffer, u64),
        target: (wgpu::Buffer, u64),
        bytes: u64,
    },
    Clear {
        target: (wgpu::Buffer, u64),
        bytes: u64,
    },
    Texels(TexelCopy),
    Dispatch(Dispatch),
    #[cfg_attr(not(windows), expect(dead_code, reason = "only Direct3D 12 has any"))]
    Native(Box<dyn NativeDispatch>),
    /// A timestamp that is copied to these 8 bytes after the last step.
    Timestamp {
        target: (wgpu::Buffer, u64),
        idle: Option<Dispatch>,
    },
}

/// A dispatch that wgpu cannot express, and that runs in a native command list.
pub(super) trait NativeDispatch: Send + Sync {
    /// Records the list. If `times` is given, the list writes its start and end ticks there.
    fn record(&self, gpu: &Gpu, times: Option<(&wgpu::Buffer, u64)>)
    -> Result<Box<dyn NativeList>>;
}

/// A native command list. It must be kept until it has run.
pub(super) trait NativeList: Send {
    /// Submits the list, which runs after wgpu's earlier submissions and before its later ones.
    fn execute(&self);

    /// Blocks until the list has run. This is for when wgpu can no longer report that.
    fn wait(&self);
}

/// A batch's commands: each native list with the wgpu commands before it, and then the rest.
pub(super) struct Encoded {
    pub parts: Vec<(wgpu::CommandBuffer, Box<dyn NativeList>)>,
    pub rest: wgpu::CommandBuffer,
}

pub(super) struct Dispatch {
    pub pipeline: wgpu::ComputePipeline,
    pub group: wgpu::BindGroup,
    pub constants: Vec<u8>,
    pub grid: Grid,
    pub repeats: u32,
}

pub(super) enum Grid {
    Direct([u32; 3]),
    Indirect(wgpu::Buffer, u64),
}

/// An encoder that keeps a compute pass open for as long as only untimed dispatches follow.
pub(super) struct StepEncoder<'a> {
    /// Declared before the encoder, which it locks, so that it is dropped first.
    pass: Option<ComputePass<'static>>,
    encoder: CommandEncoder,
    gpu: &'a Gpu,
    name: Option<&'a str>,
    /// The open labels, outermost first.
    labels: Vec<String>,
    parts: Vec<(wgpu::CommandBuffer, Box<dyn NativeList>)>,
}

impl<'a> StepEncoder<'a> {
    pub fn new(gpu: &'a Gpu, name: Option<&'a str>) -> Self {
        let encoder =
            gpu.raw.create_command_encoder(&wgpu::CommandEncoderDescriptor { label: name });
        Self { pass: None, encoder, gpu, name, labels: Vec::new(), parts: Vec::new() }
    }

    pub fn raw(&mut self) -> &mut CommandEncoder {
        self.pass = None;
        &mut self.encoder
    }

    pub fn finish(mut self) -> Encoded {
        self.pass = None;
        Encoded { parts: self.parts, rest: self.encoder.finish() }
    }

    pub fn begin_label(&mut self, text: &str) {
        self.raw().push_debug_group(text);
        self.labels.push(text.into());
    }

    pub fn end_label(&mut self) {
        self.raw().pop_debug_group();
        self.labels.pop();
    }

    /// Adds a native list, and continues in a new encoder. An encoder must end with no open label.
    fn insert(&mut self, list: Box<dyn NativeList>) {
        let mut earlier = mem::replace(self, Self::new(self.gpu, self.name));
        for label in mem::take(&mut earlier.labels) {
            earlier.raw().pop_debug_group();
            self.begin_label(&label);
        }
        let Encoded { parts, rest } = earlier.finish();
        self.parts = parts;
        self.parts.push((rest, list));
    }

    /// Encodes a step, timed if `timed` is given. `clock` has queries for a caller's timestamp.
    pub fn encode<'q>(
        &mut self,
        step: &Step,
        timed: Option<Pair<'q>>,
        clock: &mut impl FnMut() -> Option<Pair<'q>>,
    ) -> Result<()> {
        let (name, mut for_pass, around_step) = match &step.logged {
            LoggedCommand::BeginLabel(text) => {
                self.begin_label(text);
                return Ok(());
            }
            LoggedCommand::EndLabel => {
                self.end_label();
                return Ok(());
            }
            LoggedCommand::Dispatch { kernel, .. } => (Some(&*kernel.name), timed, None),
            _ => (None, None, timed),
        };
        around_step.inspect(|pair| self.raw().write_timestamp(pair.set, pair.first));
        for (position, raw) in step.raw.iter().enumerate() {
            match raw {
                Raw::Copy { source, target, bytes } => self
                    .raw()
                    .copy_buffer_to_buffer(&source.0, source.1, &target.0, target.1, *bytes),
                Raw::Clear { target, bytes } => {
                    self.raw().clear_buffer(&target.0, target.1, Some(*bytes));
                }
                Raw::Texels(copy) => copy.encode(self.raw()),
                Raw::Dispatch(dispatch) => {
                    self.dispatch(
                        dispatch,
                        name,
                        for_pass.filter(|_| position + 1 == step.raw.len()),
                    );
                }
                Raw::Native(dispatch) => {
                    let pair = for_pass.take();
                    // wgpu's queries are resolved with all the others, and so must be written.
                    pair.inspect(|pair| pair.write_both(self.raw()));
                    self.insert(dispatch.record(self.gpu, pair.map(|pair| pair.native_results))?);
                }
                Raw::Timestamp { idle: Some(idle), .. } => self.dispatch(idle, None, clock()),
                Raw::Timestamp { idle: None, .. } => {
                    clock().inspect(|pair| pair.write_both(self.raw()));
                }
            }
        }
        around_step.inspect(|pair| self.raw().write_timestamp(pair.set, pair.first + 1));
        Ok(())
    }

    /// A timed dispatch has a pass to itself: Apple's GPUs read the clock only between encoders.
    fn dispatch(&mut self, dispatch: &Dispatch, name: Option<&str>, timed: Option<Pair<'_>>) {
        let open = self.pass.take().filter(|_| timed.is_none());
        let mut pass = open.unwrap_or_else(|| {
            let timestamp_writes = timed.map(|pair| wgpu::ComputePassTimestampWrites {
                query_set: pair.set,
                beginning_of_pass_write_index: Some(pair.first),
                end_of_pass_write_index: Some(pair.first + 1),
            });
            let descriptor = wgpu::ComputePassDescriptor { label: name, timestamp_writes };
            self.encoder.begin_compute_pass(&descriptor).forget_lifetime()
        });
        pass.set_pipeline(&dispatch.pipeline);
        pass.set_bind_group(0, &dispatch.group, &[]);
        if !dispatch.constants.is_empty() {
            pass.set_immediates(0, &dispatch.constants);
        }
        for _ in 0..dispatch.repeats {
            match &dispatch.grid {
                &Grid::Direct([x, y, z]) => pass.dispatch_workgroups(x, y, z),
                Grid::Indirect(buffer, offset) => {
                    pass.dispatch_workgroups_indirect(buffer, *offset)
                }
            }
        }
        self.pass = Some(pass).filter(|_| timed.is_none());
    }

    /// Makes the device's writes visible through these buffers' mappings.
    pub fn make_host_visible<'b>(&mut self, buffers: impl Iterator<Item = &'b wgpu::Buffer>) {
        // One at a time, as a list may not hold a buffer twice.
        for buffer in buffers {
            let transition = wgpu::BufferTransition { buffer, state: BufferUses::MAP_READ };
            self.raw().transition_resources([transition].into_iter(), [].into_iter());
        }
    }
}
