mod capabilities;
mod features;
mod options;

pub use capabilities::*;
pub use features::Features;
pub use options::DeviceOptions;
pub(crate) use options::{CacheFolder, Selector};
