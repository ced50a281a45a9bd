//! Writing a capture's files.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

use lz4_flex::frame::{FrameEncoder, FrameInfo};
use xxhash_rust::xxh3::Xxh3Default;

use crate::folder::COMPRESSED;
use crate::pieces::{changed_extent, read_slice};
use crate::{
    CUBIN_FILE, Capture, Change, Hex, Image, Manifest, Memory, PlainMemory, ReadAt, Result,
    SPIRV_FILE, Touched, VERSION, for_each_piece,
};

/// Fills a new folder with a capture. It holds only a piece of any memory at a time.
pub struct Writer {
    capture: Capture,
    compresses: bool,
    /// The hash of each memory before the dispatch.
    hashes: Vec<u64>,
    /// How many memories have been added. It numbers their files.
    added: usize,
}

impl Writer {
    /// Makes the folder, and writes the code. `manifest` has no memory yet, and its version and the
    /// name of the kernel's file are filled in.
    pub fn create(
        folder: &Path,
        mut manifest: Manifest,
        code: &[u8],
        compresses: bool,
    ) -> Result<Self> {
        let file = if manifest.cuda.is_some() { CUBIN_FILE } else { SPIRV_FILE };
        manifest.version = VERSION;
        manifest.kernel.file = file.into();
        let capture = Capture { folder: folder.into(), manifest };
        let written = fs::create_dir_all(folder.join("memory"))
            .and_then(|()| fs::write(folder.join(file), code));
        written.map_err(|cause| capture.error(unwritable(cause)))?;
        Ok(Self { capture, compresses, hashes: Vec::new(), added: 0 })
    }

    /// Stores this code, compressed, in place of what [`Self::create`] was given.
    pub fn compress_code(&mut self, code: &[u8]) -> Result<()> {
        let plain = &self.capture.manifest.kernel.file;
        let file = format!("{plain}{COMPRESSED}");
        let _ = fs::remove_file(self.capture.folder.join(plain));
        let read = |offset, contents: &mut [u8]| read_slice(code, offset, contents);
        self.write(&file, 0..code.len() as u64, &read)?;
        self.capture.manifest.kernel.file = file;
        Ok(())
    }

    /// The manifest that [`Self::finish`] will write.
    pub fn manifest(&mut self) -> &mut Manifest {
        &mut self.capture.manifest
    }

    /// [`Self::add_before`] and [`Self::add_after`], for two slices of the same length.
    pub fn add_memory(&mut self, address: Option<u64>, before: &[u8], after: &[u8]) -> Result<()> {
        let bytes = before.len() as u64;
        let before = |offset, contents: &mut [u8]| read_slice(before, offset, contents);
        let after = |offset, contents: &mut [u8]| read_slice(after, offset, contents);
        let position = self.add_before(address, bytes, &before)?;
        self.add_after(position, 0..bytes, &before, &after)
    }

    /// Adds the next of [`Manifest::memory`], as yet unchanged, and returns its position.
    pub fn add_before(
        &mut self,
        address: Option<u64>,
        bytes: u64,
        before: ReadAt<'_>,
    ) -> Result<usize> {
        let ending = if self.compresses { COMPRESSED } else { ".bin" };
        let file = format!("memory/{}.before{ending}", self.added);
        let hash = self.write(&file, 0..bytes, before)?;
        let address = address.map(Hex);
        let memory = Memory {
            bytes,
            address,
            global: None,
            image: None,
            before: file,
            after: None,
            touched: None,
        };
        self.capture.manifest.memory.push(memory);
        self.hashes.push(hash);
        self.added += 1;
        Ok(self.hashes.len() - 1)
    }

    /// Stores the extent of a memory from the first byte that changed to the last, if any did.
    /// The caller knows that nothing outside `within` has.
    pub fn add_after(
        &mut self,
        position: usize,
        within: Range<u64>,
        before: ReadAt<'_>,
        after: ReadAt<'_>,
    ) -> Result<()> {
        let extent = changed_extent(within, before, after).map_err(|it| self.capture.error(it))?;
        let Some(extent) = extent else { return Ok(()) };
        let file = self.capture.manifest.memory[position].before.replace("before", "after");
        self.write(&file, extent.clone(), after)?;
        let change = Change { offset: extent.start, bytes: extent.end - extent.start, file };
        self.capture.manifest.memory[position].after = Some(change);
        Ok(())
    }

    /// Says that a memory's files hold only the cells whose bits are set.
    pub fn add_touched(&mut self, position: usize, cell_bytes: u64, bitmap: &[u8]) -> Result<()> {
        let file = self.capture.manifest.memory[position].before.replace("before", "touched");
        let read = |offset, contents: &mut [u8]| read_slice(bitmap, offset, contents);
        self.write(&file, 0..bitmap.len() as u64, &read)?;
        self.capture.manifest.memory[position].touched = Some(Touched { cell_bytes, file });
        Ok(())
    }

    /// Opens what has been written of a memory, unless this writer compresses.
    pub fn open_plain(&self, position: usize) -> Result<PlainMemory> {
        self.capture.open_plain(position)
    }

    /// Marks the memory that was added last as a CUDA global variable, if `global` names one.
    pub fn name_memory(&mut self, global: Option<String>) {
        if let Some(memory) = self.capture.manifest.memory.last_mut() {
            memory.global = global;
        }
    }

    /// Marks the memory that was added last as the texels of `image`, if there is one.
    pub fn describe_image(&mut self, image: Option<Image>) {
        if let Some(memory) = self.capture.manifest.memory.last_mut() {
            memory.image = image;
        }
    }

    /// Takes a memory off the list, which moves the later ones up. Its files stay.
    pub fn remove_memory(&mut self, position: usize) {
        self.capture.manifest.memory.remove(position);
        self.hashes.remove(position);
    }

    /// Writes the manifest, which makes it a capture.
    pub fn finish(mut self) -> Result<Capture> {
        let manifest = &mut self.capture.manifest;
        manifest.origin.inputs_hash = Some(manifest.inputs_hash(&self.hashes));
        self.capture.save().map(|()| self.capture)
    }

    /// Returns the hash of the contents.
    fn write(&self, name: &str, range: Range<u64>, read: ReadAt<'_>) -> Result<u64> {
        let write = || {
            let mut file = File::create(self.capture.folder.join(name)).map_err(unwritable)?;
            if !name.ends_with(COMPRESSED) {
                return copy(range, read, &mut file);
            }
            let info = FrameInfo::new().content_checksum(true);
            let mut encoder = FrameEncoder::with_frame_info(info, file);
            let hash = copy(range, read, &mut encoder)?;
            encoder.finish().map_err(|cause| unwritable(cause.into()))?;
            Ok(hash)
        };
        write().map_err(|problem| self.capture.error(problem))
    }
}

/// Returns the hash of what it copied.
fn copy(
    range: Range<u64>,
    read: ReadAt<'_>,
    sink: &mut dyn Write,
) -> std::result::Result<u64, String> {
    let mut hasher = Xxh3Default::new();
    for_each_piece(range, read, |_, contents| {
        hasher.update(contents);
        sink.write_all(contents).map_err(unwritable)
    })?;
    Ok(hasher.digest())
}

pub(crate) fn unwritable(cause: io::Error) -> String {
    format!("it cannot be written: {cause}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_of_many_pieces_reads_back_with_the_hash_of_what_is_listed() {
        let before: Vec<_> = (0..1_000_003_u32).map(|it| (it % 251) as u8).collect();
        let mut after = before.clone();
        after[1000] ^= 1;
        after[900_000] ^= 1;
        for compresses in [false, true] {
            let folder = tempfile::tempdir().unwrap();
            let mut writer =
                Writer::create(folder.path(), Manifest::default(), b"", compresses).unwrap();
            writer.add_memory(None, &[1], &[2]).unwrap();
            writer.add_memory(None, &before, &after).unwrap();
            writer.remove_memory(0);
            writer.add_memory(None, &[], &[]).unwrap();
            let capture = writer.finish().unwrap();

            let manifest = &capture.manifest;
            let change = manifest.memory[0].after.as_ref().unwrap();
            assert_eq!((change.offset, change.bytes), (1000, 899_001));
            let mut contents = capture.before(0).unwrap();
            assert!(contents == before);
            capture.apply_change(0, &mut contents).unwrap();
            assert!(contents == after);
            let hashes = [0, 1].map(|it| capture.read_before(it, &mut io::sink()).unwrap());
            assert_eq!(manifest.origin.inputs_hash, Some(manifest.inputs_hash(&hashes)));
        }
    }
}
