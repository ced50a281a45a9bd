//! Recordings in other tools' formats. `docs/export.md` specifies them.

#[cfg(feature = "arrow")]
pub mod arrow;
mod dispatches;
pub mod folded;
pub mod parquet;
pub mod perfetto;
pub mod pprof;
