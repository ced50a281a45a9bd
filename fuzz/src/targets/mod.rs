//! The fuzz targets. Each has valid inputs to start from, and a check that parses an input and then
//! uses it as gpulap would.
//!
//! The command line's tests compile this module too, and give it seeded mutations of those inputs.

mod analysis;
mod arrays;
mod capture;
mod cubin;
mod grid;
mod npy;
mod options;
mod parts;
mod ptx;
mod recording;
mod spirv;
mod uri;
mod value;

pub struct Target {
    pub name: &'static str,
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Panics on a fault. `None` means that the input was refused.
    pub check: fn(&[u8]) -> Option<()>,
}

pub const ALL: [Target; 12] = [
    Target { name: "recording", seeds: recording::seeds, check: recording::check },
    Target { name: "capture", seeds: capture::seeds, check: capture::check },
    Target { name: "value", seeds: value::seeds, check: value::check },
    Target { name: "npy", seeds: npy::seeds, check: npy::check },
    Target { name: "arrays", seeds: arrays::seeds, check: arrays::check },
    Target { name: "uri", seeds: uri::seeds, check: uri::check },
    Target { name: "grid", seeds: grid::seeds, check: grid::check },
    Target { name: "spirv", seeds: spirv::seeds, check: spirv::check },
    Target { name: "analysis", seeds: analysis::seeds, check: analysis::check },
    Target { name: "cubin", seeds: cubin::seeds, check: cubin::check },
    Target { name: "ptx", seeds: ptx::seeds, check: ptx::check },
    Target { name: "options", seeds: options::seeds, check: options::check },
];
