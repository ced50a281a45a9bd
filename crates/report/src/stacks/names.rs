//! Single stacks with their names, for those who keep one apart from its recording.

use gpulap_trace::read::Recording;

use super::{CallTree, Frame};

/// Names the stacks of a recording.
pub struct StackNames<'a> {
    recording: &'a Recording,
    tree: CallTree,
}

/// One stack.
pub struct NamedStack {
    /// The function, file and line of each frame, outermost first.
    pub frames: Vec<(String, Option<String>, Option<u32>)>,
    /// The user's own line, as a report shows it.
    pub caller: Option<String>,
}

impl<'a> StackNames<'a> {
    /// Looks up the names of all the recording's native frames.
    pub fn of(recording: &'a Recording) -> Self {
        Self { recording, tree: CallTree::of(recording) }
    }

    /// The stack that has this number in the process with this id.
    pub fn get(&self, pid: u32, number: u32) -> Option<NamedStack> {
        // A process that calls `exec` has several streams.
        let stream = self.recording.streams.iter().rfind(|stream| stream.process.pid == pid)?;
        let stack = self.tree.stack(Some(self.tree.node(stream.stack(number))?));
        let named = |frame: &Frame| {
            let location = frame.location.clone();
            (location.function, location.file, location.line)
        };
        Some(NamedStack {
            frames: stack.frames.iter().map(|frame| named(frame)).collect(),
            caller: stack.site.map(|site| site.label()),
        })
    }
}
