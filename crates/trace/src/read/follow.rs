//! Reads a recording piece by piece as it grows.

use std::collections::BTreeMap;
use std::mem;
use std::path::{Path, PathBuf};

use super::assemble::assemble;
use super::blocks::Index;
use super::catalog::Catalog;
use super::folder::{LoadedStream, stream_paths};
use super::{Recording, Source};

/// Remembers how far each stream of a folder has been read.
///
/// Apart from the new blocks, its memory and its cost for each call depend on the number of
/// processes and kernels, and not on how long they have run.
pub struct Follower {
    folder: PathBuf,
    bookmarks: BTreeMap<PathBuf, Bookmark>,
}

#[derive(Default)]
struct Bookmark {
    offset: u64,
    catalog: Catalog,
}

impl Follower {
    /// Begins at what the folder holds now.
    pub fn from_now(folder: &Path) -> Self {
        let mut follower = Self { folder: folder.into(), bookmarks: BTreeMap::new() };
        follower.news();
        follower
    }

    /// The whole blocks that have been written since the last call, as a recording of their own.
    ///
    /// Positions and the start time differ from call to call. A stream that cannot be read now is
    /// tried again the next time.
    pub fn news(&mut self) -> Recording {
        let Ok(paths) = stream_paths(&self.folder) else { return Recording::default() };
        self.bookmarks.retain(|path, _| paths.contains(path));
        let read_on = |path: PathBuf| self.bookmarks.entry(path.clone()).or_default().read_on(path);
        assemble(paths.into_iter().filter_map(read_on).collect())
    }
}

impl Bookmark {
    fn read_on(&mut self, path: PathBuf) -> Option<LoadedStream> {
        let source = Source::File(path);
        let index = Index::after(&source, self.offset).ok()?;
        self.offset = index.end;
        if index.channels.is_empty() {
            return None;
        }
        let producer = LoadedStream::after(mem::take(&mut self.catalog), source, index);
        self.catalog = producer.catalog.clone();
        self.catalog.forget_history();
        Some(producer)
    }
}
