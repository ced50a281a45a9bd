//! Stubs for commands that the next layer lacks.
//!
//! A program can still reach our hook for such a command by asking the instance. Each stub has the
//! signature of its command, does nothing, and returns an error if it can.

use ash::vk;

use super::erase;

pub const RESULT: vk::Result = vk::Result::ERROR_EXTENSION_NOT_PRESENT;

/// What a command returns when it is absent.
pub trait Outcome {
    const ABSENT: Self;
}

impl Outcome for () {
    const ABSENT: Self = ();
}

impl Outcome for vk::Result {
    const ABSENT: Self = RESULT;
}

/// Wraps a function of a command's type. A trait cannot be implemented for that type itself,
/// because it is generic over the lifetimes of its structures.
pub struct Signature<F>(pub F);

macro_rules! stubs {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first, $($rest,)* R: Outcome> Signature<unsafe extern "system" fn($first $(, $rest)*) -> R> {
            /// A function of this type that does nothing.
            #[allow(dead_code, reason = "not every number of arguments occurs")]
            pub fn stub(self) -> vk::PFN_vkVoidFunction {
                extern "system" fn absent<$first, $($rest,)* R: Outcome>(_: $first $(, _: $rest)*) -> R {
                    R::ABSENT
                }
                let function: unsafe extern "system" fn($first $(, $rest)*) -> R = absent;
                // SAFETY: it is a function pointer.
                unsafe { erase(function) }
            }
        }
        stubs!($($rest)*);
    };
}
stubs!(A B C D E F G H I J K);

#[cfg(test)]
mod tests {
    use std::ptr;

    use super::*;
    use crate::hooks::Next;

    #[test]
    fn an_absent_command_does_nothing_and_fails_if_it_can() {
        // SAFETY: no command is found, and the stubs read none of their arguments.
        unsafe {
            let next = Next::load(|_| None);
            (next.cmd_dispatch_base)(vk::CommandBuffer::null(), 1, 2, 3, 4, 5, 6);
            let submitted =
                (next.queue_submit2)(vk::Queue::null(), 0, ptr::null(), vk::Fence::null());
            assert_eq!(submitted, RESULT);
        }
    }
}
