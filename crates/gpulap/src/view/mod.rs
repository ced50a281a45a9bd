//! Typed, strided views of buffers.

mod copy;
mod host;
mod layout;
mod typed;

pub use layout::Layout;
pub use typed::View;
