//! Arrays of numbers: a kernel's inputs and outputs.

mod file;
mod npy;
mod npz;
pub(crate) mod number;
mod parse;
pub(crate) mod png;
mod safetensors;
mod table;

use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs};

use gpulap::{Result, Scalar};
pub use number::Number;

use self::file::{ArrayFile, Format, Location};
use crate::blob::{Blob, CHUNK_BYTES, windows};
use crate::error::failed;

/// A value prints in full up to this many elements, and otherwise half as many from each end.
const PRINTED_ELEMENTS: u64 = 64;

/// A callback that receives the bytes of an array, in pieces that never split a number.
type Sink<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

/// An array of numbers. Its contents are made or read only when they are needed.
///
/// | As text | It is |
/// |---|---|
/// | `2x3xf32=1,2,3,4,5,6` | these numbers; spaces and brackets are allowed |
/// | `1024xf32` | zeros |
/// | `1024xf32=1.5`, `f32=1.5` | that number everywhere |
/// | `1024xf32=random` | floats from -1 to 1, or any integers; the same in every run |
/// | `@x.npy`, `@x.npz:NAME`, `@x.safetensors:NAME` | that array; an archive of one needs no name |
/// | `@x.png` | its rows, columns and channels of `u8` or `u16`; colours get an alpha channel |
/// | `sampler` | no numbers, for a parameter that is a sampler |
/// | `1024xf32=@x.npy`, `f32=@x.npy` | the same, converted to that type |
/// | `32x32xf32=@x.csv` | a table of that many numbers |
/// | `1024xf32=@x.bin` | a file of little-endian numbers |
///
/// ```
/// let value: gpulap_bench::Value = "2x2xu8=[1 2] [3 4]".parse()?;
/// assert_eq!((value.element(), value.shape()), (gpulap::Scalar::U8, &[2, 2][..]));
/// assert_eq!(*value.contents()?, [1, 2, 3, 4]);
/// # Ok::<(), gpulap::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Value {
    element: Scalar,
    shape: Vec<u64>,
    bytes: u64,
    contents: Contents,
}

#[derive(Clone, Debug)]
enum Contents {
    Given(Arc<Vec<u8>>),
    Stored(Blob, u64),
    Filled(Number),
    Random,
    Raw(PathBuf),
    File(ArrayFile),
    /// The contents are an array file's numbers, converted to the value's type.
    Converted(ArrayFile),
}

impl Value {
    /// The little-endian numbers in `bytes`, with the last dimension contiguous.
    pub fn new(element: Scalar, shape: &[u64], bytes: Vec<u8>) -> Result<Self> {
        let given = bytes.len() as u64;
        let value = Self::with(element, shape, Contents::Given(Arc::new(bytes)))?;
        let kind = value.kind();
        let needed = value.bytes;
        ensure!(given == needed, InvalidArgument, "{kind} takes {needed} bytes, not {given}");
        Ok(value)
    }

    /// Zeros.
    pub fn zeros(element: Scalar, shape: &[u64]) -> Result<Self> {
        Self::with(element, shape, Contents::Filled(Number::read(element, &[])))
    }

    /// Floats from -1 to 1, or any integers. They depend only on the input's position.
    pub fn random(element: Scalar, shape: &[u64]) -> Result<Self> {
        Self::with(element, shape, Contents::Random)
    }

    /// The array in a `.npy`, `.npz`, `.safetensors` or `.png` file. `FILE:NAME` picks one of several.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let location = Location::new(path.as_ref());
        if let Format::Table(_) = location.format {
            let table::Table { rows, columns, .. } = table::read(&location.path, Scalar::F64)?;
            return Err(error!(
                InvalidArgument,
                "a table does not tell its type; write it as in {rows}x{columns}xf32=@{location}"
            ));
        }
        let file = ArrayFile::open(location)?;
        Self::with(file.element, &file.shape.clone(), Contents::File(file))
    }

    /// The bytes in a range of `whole`.
    pub(crate) fn part_of(whole: &Blob, range: Range<u64>) -> Self {
        let bytes = range.end - range.start;
        let contents =
            Contents::Stored(whole.slice_chunks(range.clone()), range.start % CHUNK_BYTES);
        Self { element: Scalar::U8, shape: vec![bytes], bytes, contents }
    }

    fn with(element: Scalar, shape: &[u64], contents: Contents) -> Result<Self> {
        Ok(Self { element, shape: shape.into(), bytes: size(element, shape)?, contents })
    }

    /// The type of its numbers.
    pub fn element(&self) -> Scalar {
        self.element
    }

    /// Its length in each dimension. A single number has none.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// Its size.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Its shape and type, such as `2x3xf32`.
    pub fn kind(&self) -> String {
        let dimensions: String = self.shape.iter().map(|length| format!("{length}x")).collect();
        format!("{dimensions}{}", self.element)
    }

    /// Its numbers, little-endian, with the last dimension contiguous.
    pub fn contents(&self) -> Result<Cow<'_, [u8]>> {
        match &self.contents {
            Contents::Given(bytes) => Ok(bytes[..].into()),
            Contents::Stored(blob, start) => blob.read(*start..start + self.bytes),
            _ => {
                let mut contents = room(self.bytes)?;
                self.stream(0, &mut |piece| {
                    contents.extend_from_slice(piece);
                    Ok(())
                })?;
                Ok(contents.into())
            }
        }
    }

    /// Writes it as `.npy`, `.npz`, `.safetensors`, `.png`, `.csv` or `.tsv` if `path` ends so, or else
    /// as its bytes. In an archive it is called `arr_0`.
    ///
    /// NumPy has no bf16, so that is written as pairs of bytes, as `ml_dtypes` does.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        if matches!(self.contents, Contents::Raw(_) | Contents::File(_) | Contents::Converted(_)) {
            // It may be saved over the very file that it is read from.
            let contents = Contents::Stored(self.to_blob(0)?, 0);
            return Self { contents, ..self.clone() }.save(path);
        }
        file::save(self, path)
    }

    /// Whether any values of its type would do as well.
    pub(crate) fn is_random(&self) -> bool {
        matches!(self.contents, Contents::Random)
    }

    /// Its contents as the input at this position.
    pub(crate) fn to_blob(&self, position: usize) -> Result<Blob> {
        let mut blob = Blob::zeros(self.bytes)?;
        let mut offset = 0;
        self.stream(position, &mut |piece| {
            blob.write(offset, piece)?;
            offset += piece.len() as u64;
            Ok(())
        })?;
        Ok(blob)
    }

    /// Passes its contents as the input at this position to `sink`, piece by piece.
    fn stream(&self, position: usize, sink: Sink<'_>) -> Result<()> {
        let mut generate = |next: &mut dyn FnMut() -> Number| {
            windows(0..self.bytes).try_for_each(|window| {
                let mut piece = Vec::with_capacity(CHUNK_BYTES.min(self.bytes) as usize);
                window.step_by(self.element.bytes()).for_each(|_| next().write(&mut piece));
                sink(&piece)
            })
        };
        match &self.contents {
            Contents::Filled(number) => generate(&mut || *number),
            Contents::Random => {
                let mut random = fastrand::Rng::with_seed(position as u64);
                generate(&mut || Number::random(self.element, &mut random))
            }
            Contents::Given(bytes) => sink(bytes),
            Contents::Stored(blob, start) => {
                windows(*start..start + self.bytes).try_for_each(|window| sink(&blob.read(window)?))
            }
            Contents::Raw(path) => {
                let file = fs::File::open(path).map_err(failed("read", path))?;
                read_pieces(file, self.bytes, path, sink)
            }
            Contents::File(file) => file.read(sink),
            Contents::Converted(file) => file.read(&mut |piece| {
                let mut converted = Vec::new();
                for stored in piece.chunks(file.element.bytes()) {
                    let number = Number::read(file.element, stored).convert(self.element);
                    number.map_err(crate::about(&file.location))?.write(&mut converted);
                }
                sink(&converted)
            }),
        }
    }

    /// Reinterprets the bytes as `element`. If that is as wide as the elements of `like`, the
    /// result has the shape of `like`.
    pub(crate) fn retyped(self, element: Scalar, like: &Self) -> Self {
        let shape = if element.bytes() == like.element.bytes() {
            like.shape.clone()
        } else {
            vec![self.bytes / element.bytes() as u64]
        };
        Self { element, shape, ..self }
    }

    /// Reinterprets the bytes as an array of the same size.
    pub(crate) fn reshaped(self, element: Scalar, shape: Vec<u64>) -> Self {
        Self { element, shape, ..self }
    }

    /// The numbers in a range of its bytes, as text. Only a value that holds its contents has any.
    fn texts(&self, range: Range<u64>) -> Result<Vec<String>, fmt::Error> {
        let bytes = match &self.contents {
            Contents::Given(bytes) => bytes[range.start as usize..range.end as usize].into(),
            Contents::Stored(blob, start) => {
                blob.read(start + range.start..start + range.end).map_err(|_| fmt::Error)?
            }
            _ => Cow::default(),
        };
        let numbers = bytes.chunks(self.element.bytes());
        Ok(numbers.map(|number| Number::read(self.element, number).to_string()).collect())
    }
}

/// A value prints in the form that it is parsed from. A long one is shortened, except with `#`.
impl fmt::Display for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.kind())?;
        match &self.contents {
            Contents::Filled(number) => return write!(formatter, "={number}"),
            Contents::Random => return formatter.write_str("=random"),
            Contents::Raw(path) => return write!(formatter, "=@{}", path.display()),
            Contents::File(file) | Contents::Converted(file) => {
                return write!(formatter, "=@{}", file.location);
            }
            Contents::Given(_) | Contents::Stored(..) => {}
        }
        let size = self.element.bytes() as u64;
        let left_out = (self.bytes / size).saturating_sub(PRINTED_ELEMENTS);
        let texts = if left_out == 0 || formatter.alternate() {
            self.texts(0..self.bytes)?
        } else {
            let half = PRINTED_ELEMENTS / 2 * size;
            let gap = vec![format!("…{left_out} more…")];
            [self.texts(0..half)?, gap, self.texts(self.bytes - half..self.bytes)?].concat()
        };
        write!(formatter, "={}", texts.join(","))
    }
}

fn size(element: Scalar, shape: &[u64]) -> Result<u64> {
    let dimensions = shape.len();
    let most = npy::MAX_DIMENSIONS;
    ensure!(
        dimensions <= most,
        InvalidArgument,
        "a value has {most} dimensions at most, not {dimensions}"
    );
    // As in NumPy, an empty array's other lengths count too.
    let times = |bytes: u64, &length: &u64| bytes.checked_mul(length.max(1));
    let bytes = shape.iter().try_fold(element.bytes() as u64, times);
    let bytes = bytes.map(|bytes| if shape.contains(&0) { 0 } else { bytes });
    bytes.ok_or_else(|| error!(InvalidArgument, "the shape {shape:?} is too large for any memory"))
}

/// An empty vector that can take this many bytes.
pub(crate) fn room(bytes: u64) -> Result<Vec<u8>> {
    let mut room = Vec::new();
    let reserved = room.try_reserve_exact(bytes.try_into().unwrap_or(usize::MAX));
    ensure!(reserved.is_ok(), OutOfMemory, "the host has no room for {bytes} bytes");
    Ok(room)
}

/// Passes this many bytes of a file to `sink`, in pieces that never split a number.
fn read_pieces(mut file: impl Read, bytes: u64, path: &Path, sink: Sink<'_>) -> Result<()> {
    let mut piece = Vec::new();
    for window in windows(0..bytes) {
        piece.clear();
        let mut rest = file.by_ref().take(window.end - window.start);
        let read =
            window.start + rest.read_to_end(&mut piece).map_err(failed("read", path))? as u64;
        ensure!(read == window.end, Io, "{path:?} is cut short: it has {read} of {bytes} bytes");
        sink(&piece)?;
    }
    Ok(())
}
