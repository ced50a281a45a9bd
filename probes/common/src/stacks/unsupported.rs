//! On a system whose stacks we cannot read.

use gpulap_producer::Session;
use gpulap_trace::options::StackFrames;

#[derive(Clone, Copy)]
pub enum Walker {}

impl Walker {
    pub fn new(session: &Session) -> Option<Self> {
        if !matches!(session.options.stacks, StackFrames::Auto | StackFrames::None) {
            session.sink.warn_of("stacks", "Call stacks need Linux on x86-64 or 64-bit Arm.");
        }
        None
    }

    pub fn native() -> Option<Self> {
        None
    }

    pub fn python_caller(&self) -> Option<String> {
        match *self {}
    }

    pub fn walk(&self, _: &Session) -> u32 {
        match *self {}
    }
}
