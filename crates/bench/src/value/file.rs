//! Files that hold arrays.

use std::env;
use std::fs::File;
use std::io::{BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use gpulap::{Result, Scalar};

use super::{Sink, Value, failed, npy, npz, png, read_pieces, safetensors, table};

/// What NumPy calls an array that is saved into an archive without a name.
const SAVED_NAME: &str = "arr_0";

/// An error lists this many of an archive's arrays.
const LISTED_NAMES: usize = 8;

/// A file's format, which follows from its extension.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Format {
    Npy,
    Npz,
    Safetensors,
    Png,
    /// A text table, with the delimiter for writing it.
    Table(u8),
    Raw,
}

impl Format {
    pub fn of(path: &Path) -> Self {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("npy") => Self::Npy,
            Some("npz") => Self::Npz,
            Some("safetensors") => Self::Safetensors,
            Some("png") => Self::Png,
            Some("csv") => Self::Table(b','),
            Some("tsv") => Self::Table(b'\t'),
            _ => Self::Raw,
        }
    }
}

/// A file, or one of the arrays in an archive.
#[derive(Clone, Debug)]
pub(super) struct Location {
    pub path: PathBuf,
    pub format: Format,
    name: Option<String>,
}

impl Location {
    /// `FILE` or `ARCHIVE:NAME`.
    pub fn new(path: &Path) -> Self {
        let path = with_home(path);
        let text = path.to_str().filter(|_| !path.exists()).unwrap_or_default();
        for (colon, _) in text.match_indices(':') {
            let archive = Path::new(&text[..colon]);
            if let format @ (Format::Npz | Format::Safetensors) = Format::of(archive) {
                return Self { path: archive.into(), format, name: Some(text[colon + 1..].into()) };
            }
        }
        Self { format: Format::of(&path), path, name: None }
    }

    /// The name of the array that is meant, among those of its archive.
    pub fn choose(&self, mut names: Vec<String>) -> Result<String> {
        let path = &self.path;
        match (&self.name, &names[..]) {
            (Some(name), _) if names.contains(name) => return Ok(name.clone()),
            (None, [only]) => return Ok(only.clone()),
            (_, []) => return Err(error!(InvalidArgument, "{path:?} holds no array")),
            _ => {}
        }
        names.sort();
        let count = names.len();
        if count > LISTED_NAMES {
            names.splice(LISTED_NAMES.., ["…".into()]);
        }
        Err(error!(
            InvalidArgument,
            "{path:?} holds {count} arrays ({}); name one of them, as in @{}:{}",
            names.join(", "),
            path.display(),
            names[0]
        ))
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}", self.path.display())?;
        self.name.iter().try_for_each(|name| write!(formatter, ":{name}"))
    }
}

/// A shell leaves `~` alone after `@` or `=`.
fn with_home(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

/// An array in a file that states its type and shape. Its elements are read when they are needed.
#[derive(Clone, Debug)]
pub(super) struct ArrayFile {
    pub location: Location,
    pub element: Scalar,
    pub shape: Vec<u64>,
}

impl ArrayFile {
    pub fn open(location: Location) -> Result<Self> {
        let (element, shape) = visit(&location, None)?;
        Ok(Self { location, element, shape })
    }

    /// Gives `sink` the elements, little-endian and with the last dimension contiguous.
    pub fn read(&self, sink: Sink<'_>) -> Result<()> {
        let path = &self.location.path;
        let is_same = |found| found == (self.element, self.shape.clone());
        ensure!(
            is_same(visit(&self.location, None)?),
            Io,
            "{path:?} has changed since it was opened"
        );
        visit(&self.location, Some(sink)).map(drop)
    }
}

/// Returns an array's type and shape, and gives its elements to any `sink`.
fn visit(location: &Location, sink: Option<Sink<'_>>) -> Result<(Scalar, Vec<u64>)> {
    let path = &location.path;
    let file = File::open(path).map_err(failed("read", path))?;
    let bytes = file.metadata().map_err(failed("read", path))?.len();
    let mut file = BufReader::new(file);
    match location.format {
        Format::Npz => npz::visit(file, location, sink),
        Format::Png => png::visit(file, path, sink),
        Format::Safetensors => {
            let (element, shape) = safetensors::seek_to_array(&mut file, bytes, location)?;
            if let Some(sink) = sink {
                read_pieces(file, super::size(element, &shape)?, path, sink)?;
            }
            Ok((element, shape))
        }
        _ => npy::visit(&mut file, bytes, path, sink),
    }
}

/// Writes a value in the format that the path's extension names.
pub(super) fn save(value: &Value, path: &Path) -> Result<()> {
    let mut file = BufWriter::new(File::create(path).map_err(failed("write", path))?);
    let write = |out: &mut dyn Write, header: &[u8]| {
        out.write_all(header).map_err(failed("write", path))?;
        value.stream(0, &mut |piece| out.write_all(piece).map_err(failed("write", path)))
    };
    let npy_header = || npy::header(value.element, &value.shape);
    match Format::of(path) {
        Format::Raw => write(&mut file, &[]),
        Format::Npy => write(&mut file, &npy_header()),
        Format::Npz => npz::write(&mut file, SAVED_NAME, path, |out| write(out, &npy_header())),
        Format::Safetensors => write(&mut file, &safetensors::header(SAVED_NAME, value)?),
        Format::Png => png::write(&mut file, value, path),
        Format::Table(delimiter) => table::write(&mut file, delimiter, value, path),
    }?;
    file.flush().map_err(failed("write", path))
}
