//! Recordings of made-up runs, for tests and benchmarks that need known times and no GPU.
//!
//! This crate is internal to gpulap and has no stable API. Its functions panic if they cannot write.

#![forbid(unsafe_code)]

mod pytorch;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use gpulap_trace::frame::{STREAM_EXTENSION, stream_header};
use gpulap_trace::record::{
    Clock, ClockSample, ClockSource, Closed, Device, Families, Flags, Frame, Kernel, Pause,
    Process, Queue, ShaderClockSample, Submit, Untimed, Wait, WaitReason,
};
use gpulap_trace::write::{
    Block, Command, DispatchShape, Encoder, ShapeRef, StackTable, Submission,
};
pub use pytorch::pytorch_names;

/// What the host's clock reads when a [`process`] starts.
pub const START_NS: u64 = 5_000_000_000;

/// A process that starts at [`START_NS`] and records every family.
pub fn process(pid: u32) -> Process {
    Process {
        boot_id: "boot".into(),
        pid,
        opened_ns: START_NS,
        opened_unix_ns: 1_800_000_000_000_000_000,
        families: Families::all().bits(),
        ..Process::default()
    }
}

/// A [`process`] that is one rank of a job. Its pid is 1000 more than its rank.
pub fn rank(rank: u32) -> Process {
    Process { rank: Some(rank), ..process(1000 + rank) }
}

/// One stream that is being written.
pub struct Producer {
    /// Takes any record that the methods do not offer.
    pub encoder: Encoder,
    file: File,
    path: PathBuf,
    submissions: u64,
    stacks: StackTable,
}

impl Producer {
    /// A stream that holds nothing but `process`. Creates `folder` if it is missing.
    pub fn bare(folder: &Path, process: &Process) -> Self {
        fs::create_dir_all(folder).expect("the folder can be created");
        let path = folder.join(format!("{}.{STREAM_EXTENSION}", process.pid));
        let mut file = File::create(&path).expect("the stream can be created");
        file.write_all(&stream_header()).expect("the stream can be written");
        let mut encoder = Encoder::default();
        encoder.catalog(process);
        Self { encoder, file, path, submissions: 0, stacks: StackTable::default() }
    }

    /// A stream with device 0, its queues 0 and 1, and a kernel for each of `kernels`.
    ///
    /// Both of the device's clocks read the same as the host's. Kernel N has the short id N + 1.
    pub fn new(folder: &Path, process: &Process, kernels: &[impl AsRef<[u8]>]) -> Self {
        let mut producer = Self::bare(folder, process);
        producer.device(1.0, 64);
        let at = process.opened_ns;
        producer.sample(ClockSource::Driver, at, 64, [at, at]);
        for ticks in [at, at + 1_000_000] {
            producer.shader_sample(ticks, [ticks - 1, ticks + 1], 64, ticks);
        }
        for (index, name) in (0..).zip(kernels) {
            producer.encoder.catalog(&kernel(index, name));
        }
        producer
    }

    /// Adds device 0 and its queues 0 and 1.
    pub fn device(&mut self, tick_ns: f64, timestamp_bits: u32) {
        self.encoder.catalog(&Device { name: "Made-up GPU".into(), tick_ns, ..Device::default() });
        for index in 0..2 {
            let name = format!("compute 0.{index}");
            self.encoder.catalog(&Queue { index, device: 0, name, timestamp_bits });
        }
    }

    /// Adds a sample of device 0's timestamp counter, between two host times.
    pub fn sample(&mut self, source: ClockSource, ticks: u64, bits: u32, host_ns: [u64; 2]) {
        self.encoder.catalog(&ClockSample::new(0, source, ticks, bits, host_ns));
    }

    /// Adds a sample of device 0's shader clock, between two timestamps.
    pub fn shader_sample(
        &mut self,
        shader_ticks: u64,
        ticks: [u64; 2],
        bits: u32,
        collected_ns: u64,
    ) {
        let [before_ticks, after_ticks] = ticks;
        let sample = ShaderClockSample {
            device: 0,
            shader_ticks,
            before_ticks,
            after_ticks,
            bits,
            collected_ns,
        };
        self.encoder.catalog(&sample);
    }

    /// Adds a Python stack of functions, files and lines, outermost first. Returns its number.
    pub fn stack(&mut self, frames: &[(&str, &str, u32)]) -> u32 {
        let Self { stacks, encoder, .. } = self;
        frames.iter().fold(0, |caller, &(function, path, line)| {
            let file = stacks.file(encoder, path.as_bytes(), &[]);
            let frame = Frame { file, function: function.into(), line, ..Frame::default() };
            let frame = stacks.frame(encoder, frame);
            stacks.stack(encoder, caller, frame)
        })
    }

    /// Adds the stack in which `caller` calls native code at an address of a file. Returns its number.
    pub fn native_stack(&mut self, caller: u32, path: &[u8], build_id: &[u8], address: u64) -> u32 {
        let Self { stacks, encoder, .. } = self;
        let file = stacks.file(encoder, path, build_id);
        let frame =
            stacks.frame(encoder, Frame { file, address: Some(address), ..Frame::default() });
        stacks.stack(encoder, caller, frame)
    }

    /// Adds a call that held the host up, from and until these times after [`START_NS`].
    pub fn wait(&mut self, reason: WaitReason, function: &str, stack: u32, times_ns: [u64; 2]) {
        let [start_ns, end_ns] = times_ns;
        self.encoder.host(&Wait {
            at_ns: START_NS + start_ns,
            duration_ns: end_ns - start_ns,
            reason: reason.into(),
            function: function.into(),
            stack,
        });
    }

    /// Adds a pause, from and until these times after [`START_NS`]. It may have no end.
    pub fn pause(&mut self, from_ns: u64, until_ns: Option<u64>) {
        self.encoder.catalog(&Pause { at_ns: START_NS + from_ns, ends: false });
        if let Some(until_ns) = until_ns {
            self.encoder.catalog(&Pause { at_ns: START_NS + until_ns, ends: true });
        }
    }

    /// Adds commands as a CUDA stream runs them: each is launched by itself, at its time after
    /// [`START_NS`], and waits for the one before.
    pub fn launch(&mut self, queue: u32, launches: &[(u64, Command<'_>)]) {
        let submitted_ns = START_NS + launches.first().map_or(0, |&(at_ns, _)| at_ns);
        let mut batch = self.encoder.submission(Submission {
            queue,
            number: self.submissions + 1,
            submitted_ns,
            collected_ns: submitted_ns + 100_000_000_000,
            ..Submission::default()
        });
        for &(at_ns, command) in launches {
            self.submissions += 1;
            let command = flagged(command, |flags| flags.after_barrier = true);
            batch.submitted(self.submissions, Some(START_NS + at_ns), &command);
        }
        drop(batch);
        let full = self.encoder.take_full();
        self.write(full);
    }

    /// Adds only the host's record of a submit, `at_ns` after [`START_NS`], that runs `kernels`.
    pub fn submit(&mut self, queue: u32, at_ns: u64, kernels: &[u32]) -> Submission {
        self.submissions += 1;
        let number = self.submissions;
        let submitted_ns = START_NS + at_ns;
        self.encoder.host(&Submit {
            submission: number,
            queue,
            at_ns: submitted_ns,
            call_ns: 900,
            probe_ns: 200,
            command_buffers: 1,
            dispatches: kernels.len() as u64,
            kernels: kernels.to_vec(),
        });
        let collected_ns = submitted_ns + 100_000_000;
        Submission { queue, number, submitted_ns, collected_ns, ..Submission::default() }
    }

    /// Adds a submit, `at_ns` after [`START_NS`], and the commands that it ran.
    pub fn run(&mut self, queue: u32, at_ns: u64, commands: &[Command<'_>]) {
        let kernel = |command: &Command<'_>| match command.shape {
            ShapeRef::Dispatch(DispatchShape { kernel, .. }) => Some(kernel),
            ShapeRef::Transfer { .. } | ShapeRef::Copy { .. } => None,
        };
        let submission =
            self.submit(queue, at_ns, &Vec::from_iter(commands.iter().filter_map(kernel)));
        let mut batch = self.encoder.submission(submission);
        commands.iter().for_each(|command| batch.command(command));
        drop(batch);
        let full = self.encoder.take_full();
        self.write(full);
    }

    /// Ends every channel's block here.
    pub fn flush(&mut self) {
        let all = self.encoder.take_all();
        self.write(all);
    }

    /// Ends the stream as a killed program would. Returns its path.
    pub fn abandon(mut self) -> PathBuf {
        self.flush();
        self.path
    }

    /// Ends the stream properly. Returns its path.
    pub fn close(mut self) -> PathBuf {
        self.flush();
        self.encoder.catalog(&Closed::default());
        self.abandon()
    }

    fn write(&mut self, blocks: Vec<Block>) {
        for block in blocks {
            self.file.write_all(&block.bytes).expect("the stream can be written");
        }
    }
}

/// The record of a kernel whose short id is `index + 1`.
pub fn kernel(index: u32, name: impl AsRef<[u8]>) -> Kernel {
    let id = (u64::from(index) + 1) << 32;
    let name = name.as_ref().to_vec();
    Kernel { index, id, name, workgroup_size: vec![64, 1, 1], ..Kernel::default() }
}

/// A dispatch of 8×2×1 groups with these raw readings, or with none for this reason.
pub fn raw_dispatch(
    kernel: u32,
    clock: Result<Clock, Untimed>,
    ticks: [u64; 2],
) -> Command<'static> {
    let shape = ShapeRef::Dispatch(DispatchShape::new(kernel, Some([8, 2, 1])));
    let flags = Flags::new(clock);
    Command { shape, flags, ticks, invocations: None, stack: 0 }
}

/// A dispatch that the shader clock of [`Producer::new`] timed, in nanoseconds after [`START_NS`].
pub fn dispatch(kernel: u32, start_ns: u64, end_ns: u64) -> Command<'static> {
    raw_dispatch(kernel, Ok(Clock::Shader), [START_NS + start_ns, START_NS + end_ns])
}

/// A dispatch that has no times.
pub fn untimed(kernel: u32, reason: Untimed) -> Command<'static> {
    raw_dispatch(kernel, Err(reason), [0; 2])
}

/// `command` with changed flags.
pub fn flagged(mut command: Command<'_>, change: impl FnOnce(&mut Flags)) -> Command<'_> {
    change(&mut command.flags);
    command
}

/// `command` as the stack with this number launched it.
pub fn from_stack(stack: u32, command: Command<'_>) -> Command<'_> {
    Command { stack, ..command }
}

/// A dispatch with another grid and these constants. Without a grid, it is indirect.
pub fn reshaped<'a>(
    dispatch: Command<'a>,
    groups: Option<[u32; 3]>,
    constants: &'a [u8],
) -> Command<'a> {
    let ShapeRef::Dispatch(DispatchShape { kernel, .. }) = dispatch.shape else {
        panic!("only a dispatch has a grid")
    };
    let shape = DispatchShape { constants, ..DispatchShape::new(kernel, groups) };
    Command { shape: shape.into(), ..dispatch }
}

/// Writes a complete stream in which `process` submits `commands` once, at its start.
pub fn write_stream(
    folder: &Path,
    process: &Process,
    kernels: &[impl AsRef<[u8]>],
    commands: &[Command<'_>],
) {
    let mut producer = Producer::new(folder, process, kernels);
    producer.run(0, 0, commands);
    producer.close();
}
