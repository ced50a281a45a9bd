//! Recordings in other tools' formats. `docs/export.md` specifies them.

pub mod folded;
pub mod parquet;
pub mod perfetto;
pub mod pprof;
