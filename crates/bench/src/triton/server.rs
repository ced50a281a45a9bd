//! The Python process that runs Triton. It is kept for later requests, since importing Triton and
//! PyTorch takes longer than compiling most kernels. Each request and each answer is a line of JSON.

use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Mutex, PoisonError};

use gpulap::Result;
use gpulap_trace::settings::{CAPTURE, OUTPUT};
use serde::Deserialize;
use serde_json::{Value, json};

/// Each module may import those before it.
const MODULES: [(&str, &str); 4] = [
    ("gpulap_grid", include_str!("gpulap_grid.py")),
    ("gpulap_emit", include_str!("gpulap_emit.py")),
    ("gpulap_compile", include_str!("gpulap_compile.py")),
    ("gpulap_serve", include_str!("gpulap_serve.py")),
];

/// Loads the modules from the first line of input, and reads no further. The current folder must
/// not hide Python's own modules.
const START: &str = "import sys
sys.path[:] = [folder for folder in sys.path if folder]
import json, types
for name, text in json.loads(sys.stdin.buffer.raw.readline()):
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(text, f'<{name}>', 'exec'), vars(module))
module.serve()";

/// It ends when its input is closed, and so with this process.
struct Server {
    python: PathBuf,
    process: Child,
    answers: BufReader<ChildStdout>,
}

static SERVER: Mutex<Option<Server>> = Mutex::new(None);

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Answer<T> {
    Result(T),
    /// The kernel is at fault.
    Error(String),
    /// That Python lacks Triton.
    Missing(String),
}

pub(super) fn ask<T: for<'de> Deserialize<'de>>(python: &Path, request: &Value) -> Result<T> {
    const REMEDY: &str = "Pass --python with the Python of an environment that has Triton";
    let shown = python.display();
    let mut slot = SERVER.lock().unwrap_or_else(PoisonError::into_inner);
    let running = slot.take().filter(|server| server.python == python);
    let mut server = running
        .map_or_else(|| Server::start(python), Ok)
        .map_err(|cause| error!(Unavailable, "cannot run {shown}: {cause}").with_remedy(REMEDY))?;
    // Triton's compiler crashes on some kernels, and the next request then starts another process.
    let answer = server
        .exchange(request)
        .map_err(|cause| error!(InvalidKernel, "{shown} ended as it compiled: {cause}"))?;
    *slot = Some(server);
    match answer {
        Answer::Result(result) => Ok(result),
        Answer::Error(message) => Err(error!(InvalidKernel, "{message}")),
        Answer::Missing(message) => {
            Err(error!(Unavailable, "{shown}: {message}").with_remedy(REMEDY))
        }
    }
}

impl Server {
    fn start(python: &Path) -> io::Result<Self> {
        let mut command = Command::new(python);
        command.args(["-B", "-c", START]).stdin(Stdio::piped()).stdout(Stdio::piped());
        // An outer gpulap must not take it for the program that it records.
        let mut process = command.env_remove(OUTPUT).env_remove(CAPTURE).spawn()?;
        let answers = BufReader::new(process.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
        let mut server = Self { python: python.into(), process, answers };
        server.send(&json!(MODULES)).map(|()| server)
    }

    fn send(&mut self, message: &Value) -> io::Result<()> {
        let input = self.process.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        input.write_all(format!("{message}\n").as_bytes())
    }

    fn exchange<T: for<'de> Deserialize<'de>>(&mut self, request: &Value) -> io::Result<Answer<T>> {
        self.send(request)?;
        // A script that runs as Python starts may print lines of its own.
        for line in (&mut self.answers).split(b'\n') {
            if let Some(answer) = line?.strip_prefix(b"gpulap:") {
                return Ok(serde_json::from_slice(answer)?);
            }
        }
        Err(io::Error::other(self.process.wait()?.to_string()))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.process.wait();
    }
}
