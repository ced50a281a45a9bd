mod external;
mod kind;

pub use external::{ExternalHandle, ExternalMemory};
pub use kind::Memory;
