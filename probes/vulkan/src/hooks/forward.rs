//! Declares the hooks that pass a call on unchanged, and only take note of it.
//!
//! The recording's hooks and the capture's both use these macros. Each of the two modules has a
//! `state_of` function, which returns its own state for a device, with the next layer's commands.

pub type Allocator<'a> = *const ash::vk::AllocationCallbacks<'a>;

/// Hooks that update our state and then pass the call on.
macro_rules! note_before {
    ($($hook:ident($handle:ident: $kind:ty $(, $argument:ident: $type:ty)* $(,)?) $(-> $result:ty)?
        => |$state:ident| $note:expr;)*) => {$(
        pub unsafe extern "system" fn $hook($handle: $kind $(, $argument: $type)*) $(-> $result)? {
            // SAFETY: the arguments are the program's, and the note reads only what they point to.
            unsafe {
                let device = crate::device::Device::of($handle);
                let $state = super::state_of(&device);
                gpulap_producer::guard(|| $note);
                ($state.next.$hook)($handle $(, $argument)*)
            }
        }
    )*};
}
pub(super) use note_before;

/// Hooks that pass the call on, and update our state if it succeeds.
macro_rules! note_after {
    ($($hook:ident($handle:ident: $kind:ty $(, $argument:ident: $type:ty)* $(,)?)
        => |$state:ident| $note:expr;)*) => {$(
        pub unsafe extern "system" fn $hook($handle: $kind $(, $argument: $type)*) -> vk::Result {
            // SAFETY: the arguments are the program's, and results are read only after success.
            unsafe {
                let device = crate::device::Device::of($handle);
                let $state = super::state_of(&device);
                let result = ($state.next.$hook)($handle $(, $argument)*);
                if result == vk::Result::SUCCESS {
                    gpulap_producer::guard(|| $note);
                }
                result
            }
        }
    )*};
}
pub(super) use note_after;
