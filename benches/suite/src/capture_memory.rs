//! The host memory that it takes to capture and to replay a dispatch which reaches 2 GiB.

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use gpulap_harness::{Finished, expect_said, output};

use super::figure::Figure;
use super::session::Session;

const LIMIT: Duration = Duration::from_secs(900);

const BUFFERS: u64 = 16;
const BUFFER_BYTES: u64 = 128 << 20;
const ALL_BYTES: u64 = BUFFERS * BUFFER_BYTES;

/// The target, as a multiple of the memory that is captured.
const MAX_MULTIPLE: f64 = 1.5;

/// The kernel accesses its buffers by address, so gpulap cannot know which ones it writes.
const KERNEL: &str = "#version 450
#extension GL_EXT_buffer_reference : require
layout(local_size_x = 128) in;
layout(buffer_reference, buffer_reference_align = 16) buffer Words { uvec4 at[]; };
layout(push_constant) uniform C { Words a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p; };
void work(Words x, Words y) {
    uint index = gl_GlobalInvocationID.x + gl_WorkGroupID.y * gl_NumWorkGroups.x * 128;
    y.at[index] = x.at[index] + 1;
    if (IN_PLACE != 0) x.at[index] += 2;
}
void main() {
    work(a, i); work(b, j); work(c, k); work(d, l); work(e, m); work(f, n); work(g, o); work(h, p);
}";

/// The grid that covers a whole buffer.
const WHOLE_GRID: &str = "256,256";

struct Case {
    what: &'static str,
    groups: &'static str,
    is_in_place: bool,
    /// The initial value of the second half of the buffers. A capture treats only zeros specially.
    outputs: &'static str,
}

const CASES: [Case; 4] = [
    Case { what: "Changes 16 KiB", groups: "1", is_in_place: false, outputs: "7" },
    Case {
        what: "Fills a half that was zeros",
        groups: WHOLE_GRID,
        is_in_place: false,
        outputs: "0",
    },
    Case { what: "Overwrites a half", groups: WHOLE_GRID, is_in_place: false, outputs: "7" },
    Case { what: "Overwrites all", groups: WHOLE_GRID, is_in_place: true, outputs: "7" },
];

pub fn run(session: &mut Session) -> Result<()> {
    session.log.heading("Host memory for a capture of 2 GiB");
    CASES.iter().try_for_each(|case| case.measure(session))
}

impl Case {
    fn measure(&self, session: &mut Session) -> Result<()> {
        let folder = tempfile::tempdir_in(session.log.folder())?;
        fs::write(folder.path().join("k.comp"), KERNEL)?;
        let Session { log, products, software, .. } = session;
        let gpulap = |arguments: &str| {
            let mut command = products.command("gpulap");
            command.current_dir(&folder).args(arguments.split(' '));
            command
        };
        // A software device's memory is the host's.
        let devices_own = if *software { ALL_BYTES } else { 0 };
        let times = |finished: &Finished| {
            finished.peak_bytes.saturating_sub(devices_own) as f64 / ALL_BYTES as f64
        };

        let mut program = self.program(gpulap("run k.comp --checks=differs --timeout=10m"));
        let plain = output(&mut program, LIMIT)?;
        let mut capture = gpulap("capture --kernel=* -o c.lapcap --");
        capture.arg(program.get_program()).args(program.get_args());
        let captured = output(&mut capture, LIMIT)?;
        expect_said(&captured, "replays exactly")?;
        let figure = Figure::new(format!("{}: `capture`", self.what), times(&captured), "×");
        log.figure(figure.baseline("the program", times(&plain)).at_most(MAX_MULTIPLE));

        let bench = "bench c.lapcap --against c.lapcap/kernel.spv --timeout=10m";
        for (name, arguments) in [("run", "run c.lapcap --timeout=10m"), ("bench", bench)] {
            let replayed = output(&mut gpulap(arguments), LIMIT)?;
            let figure = Figure::new(format!("{}: `{name}`", self.what), times(&replayed), "×");
            log.figure(figure.at_most(MAX_MULTIPLE));
        }
        Ok(())
    }

    /// Adds the kernel's grid and inputs to `gpulap run`.
    fn program(&self, mut run: Command) -> Command {
        run.args(["--groups", self.groups]);
        run.arg(format!("-DIN_PLACE={}", u8::from(self.is_in_place)));
        for buffer in 0..BUFFERS {
            let value = if buffer < BUFFERS / 2 { "7" } else { self.outputs };
            run.arg(format!("--input={}xu32={value}", BUFFER_BYTES / 4));
        }
        run
    }
}
