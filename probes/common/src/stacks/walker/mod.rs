//! Walks a thread's Python frames and its native ones, and joins them into one stack.

#[expect(unsafe_code, reason = "it reads the thread's stack, and the loaded files")]
mod native;
#[expect(unsafe_code, reason = "it reads the interpreter's memory")]
mod python;

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::sync::LazyLock;

use foldhash::quality::FixedState;
use gpulap_producer::{Session, StackBuilder};
use gpulap_trace::options::StackFrames;

use self::native::{NativeFrame, Unwinder};
use self::python::{Interpreter, PythonFrame};
use crate::loaded_files;

#[derive(Clone, Copy)]
pub struct Walker {
    interpreter: Option<&'static Interpreter>,
    frames: StackFrames,
}

/// What a thread keeps between walks. The frames are innermost first.
#[derive(Default)]
struct Walk {
    python: Vec<PythonFrame>,
    native: Vec<NativeFrame>,
    unwinder: Option<Unwinder>,
}

thread_local! {
    static WALK: RefCell<Walk> = RefCell::default();
}

/// PyTorch runs a backward pass on threads of its own, where only native frames name the operator.
static HAS_PYTORCH: LazyLock<bool> = LazyLock::new(|| {
    loaded_files().iter().any(|file| file.file_name().is_some_and(|name| name == "libtorch_cpu.so"))
});

impl Walker {
    pub fn new(session: &Session) -> Option<Self> {
        let frames = session.options.stacks;
        let wants_python = !matches!(frames, StackFrames::Native | StackFrames::None);
        let found = if wants_python { Interpreter::find() } else { Ok(None) };
        let interpreter = found.inspect_err(|problem| warn(session, problem)).unwrap_or_default();
        let wants_native = matches!(frames, StackFrames::Native | StackFrames::All);
        (interpreter.is_some() || wants_native).then_some(Self { interpreter, frames })
    }

    pub fn native() -> Option<Self> {
        Some(Self { interpreter: None, frames: StackFrames::Native })
    }

    pub fn python_caller(&self) -> Option<String> {
        let interpreter = self.interpreter?;
        let mut frames = Vec::new();
        interpreter.walk(&mut frames).ok()?;
        Some(String::from_utf8_lossy(&interpreter.names(frames.first()?)[0]).into())
    }

    #[inline(never)]
    pub fn walk(&self, session: &Session) -> u32 {
        let kept =
            WALK.try_with(|walk| Some(self.walk_with(session, &mut *walk.try_borrow_mut().ok()?)));
        // An exit handler may launch after the thread's storage is gone.
        kept.ok().flatten().unwrap_or_else(|| self.walk_with(session, &mut Walk::default()))
    }

    fn walk_with(&self, session: &Session, walk: &mut Walk) -> u32 {
        walk.python.clear();
        walk.native.clear();
        if let Some(Err(problem)) = self.interpreter.map(|it| it.walk(&mut walk.python)) {
            warn(session, &problem);
        }
        let wants_native = match self.frames {
            StackFrames::Native | StackFrames::All => true,
            StackFrames::Auto => walk.python.is_empty() && *HAS_PYTORCH,
            StackFrames::Python | StackFrames::None => false,
        };
        if wants_native {
            walk.unwinder.get_or_insert_with(Unwinder::new).walk(&mut walk.native);
        }
        if walk.python.is_empty() && walk.native.is_empty() {
            return 0;
        }
        // With 2¹⁸ stacks, the chance that any two share a fingerprint is 2⁻²⁹.
        let fingerprint = FixedState::default().hash_one((&walk.python, &walk.native));
        session.stack(fingerprint, |stack| self.describe(walk, stack))
    }

    /// Python frames go inside the native frame of the interpreter that runs them.
    fn describe(&self, walk: &Walk, stack: &mut StackBuilder<'_>) {
        let mut python = walk.python.iter().peekable();
        let mut describe_python_below = |end: usize, stack: &mut StackBuilder<'_>| {
            while let Some(frame) = python.next_if(|frame| frame.native_stack < end) {
                self.interpreter.inspect(|interpreter| interpreter.describe(frame, stack));
            }
        };
        for frame in &walk.native {
            describe_python_below(frame.stack_end, stack);
            walk.unwinder.as_ref().inspect(|unwinder| unwinder.describe(frame, stack));
        }
        python.for_each(|frame| _ = self.interpreter.inspect(|it| it.describe(frame, stack)));
    }
}

fn warn(session: &Session, problem: &str) {
    let text = format!(
        "There are no Python stacks, because {problem}. gpulap reads CPython 3.10 to 3.15, in \
         builds that are not free-threaded."
    );
    session.sink.warn_of("python stacks", text);
}
