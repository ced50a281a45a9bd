//! Reading a capture's files.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use lz4_flex::frame::FrameDecoder;
use serde::Deserialize;
use xxhash_rust::xxh3::Xxh3Default;

use crate::writer::unwritable;
use crate::{Change, Error, Manifest, Memory, PlainMemory, Result, VERSION, size};

/// The manifest's file. It is written last, so a folder without it is not a capture.
pub const MANIFEST_FILE: &str = "capture.toml";

/// The file for a Vulkan kernel's code.
pub const SPIRV_FILE: &str = "kernel.spv";
/// The file for a CUDA kernel's code.
pub const CUBIN_FILE: &str = "kernel.cubin";
/// In a snapshot, JSON with a `Result` of its [`Triton`](crate::Triton), if Triton compiled it.
pub const TRITON_FILE: &str = "triton.json";

const MAX_CODE_BYTES: u64 = 256 << 20;

pub(crate) const COMPRESSED: &str = ".lz4";

/// How much of a file is read at a time.
const PIECE_BYTES: usize = 1 << 20;

/// LZ4 cannot compress anything by a larger factor.
const MAX_LZ4_RATIO: u64 = 255;

/// A capture whose manifest is consistent, and whose files are there and could be as large as it
/// says. Their contents are checked as they are read.
#[derive(Clone, Debug)]
pub struct Capture {
    pub(crate) folder: PathBuf,
    /// The contents of `capture.toml`.
    pub manifest: Manifest,
}

impl Capture {
    /// Reads the manifest, and nothing large.
    pub fn open(folder: impl Into<PathBuf>) -> Result<Self> {
        let mut capture = Self { folder: folder.into(), manifest: Manifest::default() };
        if !capture.folder.join(MANIFEST_FILE).exists() {
            return Err(capture.error(if capture.folder.is_dir() {
                format!("it has no {MANIFEST_FILE}, so it is unfinished or is no capture")
            } else {
                "there is no such folder".into()
            }));
        }
        let bytes = capture.small_file("the manifest", MANIFEST_FILE, size::MAX_BYTES)?;
        capture.manifest =
            parse(&bytes).map_err(|it| capture.error(format!("{MANIFEST_FILE}: {it}")))?;
        capture.open_file("kernel.file", &capture.manifest.kernel.file)?;
        for position in 0..capture.manifest.memory.len() {
            for (field, name, bytes) in capture.files(position) {
                capture.open_sized(&field, name, bytes)?;
            }
        }
        Ok(capture)
    }

    /// The capture's folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The kernel's code.
    pub fn code(&self) -> Result<Vec<u8>> {
        let name = &self.manifest.kernel.file;
        let stored = self.small_file("kernel.file", name, MAX_CODE_BYTES)?;
        if !name.ends_with(COMPRESSED) {
            return Ok(stored);
        }
        let mut code = Vec::new();
        match FrameDecoder::new(&*stored).take(MAX_CODE_BYTES).read_to_end(&mut code) {
            Ok(bytes) if (bytes as u64) < MAX_CODE_BYTES => Ok(code),
            Ok(_) => {
                Err(self.error(format!("kernel.file: {name} may hold {MAX_CODE_BYTES} bytes")))
            }
            Err(cause) => Err(self.error(format!("kernel.file: {name} is damaged: {cause}"))),
        }
    }

    /// One of [`Manifest::memory`], as it was just before the dispatch.
    pub fn before(&self, position: usize) -> Result<Vec<u8>> {
        self.read(position, 0)
    }

    /// Writes a memory's contents before the dispatch to `sink`, and returns their hash.
    pub fn read_before(&self, position: usize, sink: &mut dyn Write) -> Result<u64> {
        self.stream(position, 0, sink)
    }

    /// Writes the bytes of a memory's [`Change`] to `sink`, if it has one.
    pub fn read_change(&self, position: usize, sink: &mut dyn Write) -> Result<()> {
        if self.manifest.memory[position].after.is_some() {
            self.stream(position, 1, sink)?;
        }
        Ok(())
    }

    /// Turns the result of [`Self::before`] into the memory's contents just after the dispatch.
    pub fn apply_change(&self, position: usize, contents: &mut [u8]) -> Result<()> {
        if let Some(Change { offset, bytes, .. }) = self.manifest.memory[position].after {
            contents[offset as usize..][..bytes as usize].copy_from_slice(&self.read(position, 1)?);
        }
        Ok(())
    }

    /// The bitmap of a memory's [`Touched`](crate::Touched). It is empty if the memory has none.
    pub fn touched_bitmap(&self, position: usize) -> Result<Vec<u8>> {
        match self.manifest.memory[position].touched {
            Some(_) => self.read(position, self.files(position).len() - 1),
            None => Ok(Vec::new()),
        }
    }

    /// Writes the manifest atomically.
    pub fn save(&self) -> Result<()> {
        self.manifest.check().map_err(|problem| self.error(problem))?;
        let text = toml::to_string(&self.manifest).map_err(io::Error::other);
        let partial = self.folder.join("manifest.partial");
        let whole = self.folder.join(MANIFEST_FILE);
        let written = text
            .and_then(|text| fs::write(&partial, text))
            .and_then(|()| fs::rename(partial, whole));
        written.map_err(|cause| self.error(unwritable(cause)))
    }

    /// Opens a memory of a snapshot.
    pub(crate) fn open_plain(&self, position: usize) -> Result<PlainMemory> {
        let open = |which| {
            let (field, name, bytes) = self.files(position).swap_remove(which);
            if name.ends_with(COMPRESSED) {
                return Err(self.error(format!("{field}: {name} is compressed, unlike a snapshot")));
            }
            self.open_sized(&field, name, bytes)
        };
        let after = match self.manifest.memory[position].after {
            Some(Change { offset, bytes, .. }) => Some((offset..offset + bytes, open(1)?)),
            None => None,
        };
        Ok(PlainMemory { before: open(0)?, after })
    }

    /// The size of all its files.
    pub fn stored_bytes(&self) -> u64 {
        let memory = (0..self.manifest.memory.len()).flat_map(|it| self.files(it)).map(|it| it.1);
        let names = memory.chain([MANIFEST_FILE, &self.manifest.kernel.file]);
        let names = std::collections::BTreeSet::from_iter(names);
        names
            .iter()
            .filter_map(|name| fs::metadata(self.folder.join(name)).ok())
            .map(|it| it.len())
            .sum()
    }

    /// The manifest field, name and size of each of a memory's files: before, after and the bitmap.
    fn files(&self, position: usize) -> Vec<(String, &str, u64)> {
        let Memory { bytes, before, after, touched, .. } = &self.manifest.memory[position];
        let field = format!("memory[{position}]");
        let mut files = vec![(field.clone(), &**before, *bytes)];
        files.extend(after.iter().map(|it| (format!("{field}.after"), &*it.file, it.bytes)));
        files.extend(touched.iter().map(|it| {
            (format!("{field}.touched"), &*it.file, bytes.div_ceil(it.cell_bytes).div_ceil(8))
        }));
        files
    }

    fn read(&self, position: usize, which: usize) -> Result<Vec<u8>> {
        let (field, _, bytes) = self.files(position).swap_remove(which);
        let mut contents = Vec::new();
        if contents.try_reserve_exact(bytes as usize).is_err() {
            return Err(self.error(format!("{field}: the host has no room for its {bytes} bytes")));
        }
        self.stream(position, which, &mut contents).map(|_| contents)
    }

    fn stream(&self, position: usize, which: usize, sink: &mut dyn Write) -> Result<u64> {
        let (field, name, bytes) = self.files(position).swap_remove(which);
        let file = BufReader::with_capacity(PIECE_BYTES, self.open_sized(&field, name, bytes)?);
        let mut reader: Box<dyn BufRead> = if name.ends_with(COMPRESSED) {
            Box::new(FrameDecoder::new(file))
        } else {
            Box::new(file)
        };
        let damaged =
            |cause| self.error(format!("{field}: {name} is damaged or cannot be read: {cause}"));
        let mut hasher = Xxh3Default::new();
        let mut read = 0;
        // Reading must go on to the end, because only then is an LZ4 frame's checksum verified.
        while let piece @ [_, ..] = reader.fill_buf().map_err(damaged)? {
            let length = piece.len();
            read += length as u64;
            if read > bytes {
                return Err(self.error(format!("{field}.bytes is {bytes}, and {name} holds more")));
            }
            hasher.update(piece);
            sink.write_all(piece).map_err(|cause| self.error(format!("{field}: {cause}")))?;
            reader.consume(length);
        }
        if read < bytes {
            return Err(self.error(format!("{field}.bytes is {bytes}, and {name} holds {read}")));
        }
        Ok(hasher.digest())
    }

    fn open_sized(&self, field: &str, name: &str, bytes: u64) -> Result<File> {
        let (file, stored) = self.open_file(field, name)?;
        let is_compressed = name.ends_with(COMPRESSED);
        let could_hold = if is_compressed {
            bytes <= stored.saturating_mul(MAX_LZ4_RATIO)
        } else {
            bytes == stored
        };
        let wrong =
            || format!("{field}.bytes is {bytes}, which the {stored} bytes of {name} cannot hold");
        if could_hold { Ok(file) } else { Err(self.error(wrong())) }
    }

    fn small_file(&self, field: &str, name: &str, most: u64) -> Result<Vec<u8>> {
        let (mut file, stored) = self.open_file(field, name)?;
        let mut contents = Vec::new();
        if stored > most {
            return Err(
                self.error(format!("{field}: {name} has {stored} bytes, and may have {most}"))
            );
        }
        file.read_to_end(&mut contents)
            .map_err(|cause| self.error(format!("{field}: {name}: {cause}")))?;
        Ok(contents)
    }

    /// Returns a file and its size. A link may not lead out of the folder, or to a pipe or device.
    fn open_file(&self, field: &str, name: &str) -> Result<(File, u64)> {
        let open = || {
            let path = self.folder.join(name).canonicalize()?;
            if !path.starts_with(self.folder.canonicalize()?) || !path.is_file() {
                return Err(io::Error::other("it is not a file within the capture"));
            }
            File::open(path).and_then(|file| file.metadata().map(|it| (file, it.len())))
        };
        open().map_err(|cause| self.error(format!("{field}: cannot read {name}: {cause}")))
    }

    pub(crate) fn error(&self, problem: String) -> Error {
        Error { folder: self.folder.clone(), problem }
    }
}

fn parse(bytes: &[u8]) -> std::result::Result<Manifest, String> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }

    let text = str::from_utf8(bytes).map_err(|_| "it is not UTF-8; save it so")?;
    let text = text.trim_start_matches('\u{feff}');
    size::check(text)?;
    let explain = |error: toml::de::Error| {
        let start = error.span().map_or(0, |span| span.start);
        let number = text.get(..start).map_or(0, |before| before.matches('\n').count());
        let line: String = text.lines().nth(number).unwrap_or_default().chars().take(80).collect();
        format!("line {}, {line:?}: {}", number + 1, error.message())
    };
    // The version is read first, since a newer manifest may have fields that are unknown here.
    let Versioned { version } = toml::from_str(text).map_err(explain)?;
    if !(1..=VERSION.into()).contains(&version) {
        return Err(format!(
            "version is {version}, and this gpulap reads up to {VERSION}; use a newer gpulap"
        ));
    }
    let manifest: Manifest = toml::from_str(text).map_err(explain)?;
    manifest.check().map(|()| manifest)
}
