//! NumPy's file format, versions 1 to 3.

use std::io::{self, Read};
use std::path::Path;

use gpulap::{Result, Scalar};
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

use super::number::{is_float, is_signed};
use super::{Sink, read_pieces, room, size};
use crate::blob::windows;

const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy's own limit.
const MAX_HEADER_BYTES: u64 = 10_000;

/// NumPy's own limit, which holds for every value so that any can be saved.
pub(super) const MAX_DIMENSIONS: usize = 64;

const ALIGNMENT: usize = 64;

struct Header {
    element: Scalar,
    shape: Vec<u64>,
    is_big_endian: bool,
    is_fortran: bool,
}

impl Header {
    /// Reads the header, and leaves the file at its first element. A file that is too short for its
    /// shape is refused.
    fn read(file: &mut dyn Read, file_bytes: u64, path: &Path) -> Result<Self> {
        let (header, start) = parse(file).map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof => error!(Io, "{path:?} is cut short, within its header"),
            _ => error!(Io, "cannot read {path:?} as a NumPy file: {cause}"),
        })?;
        let DType::Plain(kind) = header.dtype() else {
            return Err(error!(InvalidArgument, "{path:?} holds records; save one field of them"));
        };
        let element = match (kind.type_char(), kind.size_field()) {
            (TypeChar::Bool, 1) => Some(Scalar::U8),
            (TypeChar::RawData, 2) => Some(Scalar::Bf16),
            (_, bytes) => Scalar::ALL
                .iter()
                .copied()
                .find(|&it| it.bytes() as u64 == bytes && letter(it) == kind.type_char().to_str()),
        };
        let element = element.ok_or_else(|| {
            error!(
                InvalidArgument,
                "{path:?} holds the type {kind}; use integers or floats of up to 64 bits"
            )
        })?;

        let shape = header.shape().to_vec();
        let found = file_bytes.saturating_sub(start);
        let needed = size(element, &shape)?;
        ensure!(
            found >= needed,
            Io,
            "{path:?} is cut short: it has {found} of {needed} bytes of data"
        );
        let (is_big_endian, is_fortran) =
            (kind.endianness() == Endianness::Big, header.order() == Order::Fortran);
        Ok(Self { element, shape, is_big_endian, is_fortran })
    }
}

/// Returns the header's size too.
fn parse(file: &mut dyn Read) -> io::Result<(NpyHeader, u64)> {
    let mut head = Vec::new();
    file.take(12).read_to_end(&mut head)?;
    let length = match head.strip_prefix(MAGIC) {
        Some(&[1, _, a, b, ..]) => 10 + usize::from(u16::from_le_bytes([a, b])),
        Some(&[2 | 3, _, a, b, c, d, ..]) => 12 + u32::from_le_bytes([a, b, c, d]) as usize,
        Some(&[version @ (0 | 4..), ..]) => {
            Err(io::Error::other(format!("its version is {version}")))?
        }
        Some(_) => Err(io::ErrorKind::UnexpectedEof)?,
        None if head.starts_with(b"PK") => Err(io::Error::other("it is an archive; name it .npz"))?,
        None => {
            Err(io::Error::other("it does not begin as one; for raw bytes write SHAPExTYPE=@FILE"))?
        }
    };
    if length as u64 > MAX_HEADER_BYTES + 12 {
        return Err(io::Error::other(format!("its header claims {length} bytes")));
    }
    file.take(length.saturating_sub(head.len()) as u64).read_to_end(&mut head)?;
    let head = head.get(..length).ok_or(io::ErrorKind::UnexpectedEof)?;
    if head.windows(3).any(|text| text == b"'|O") {
        return Err(io::Error::other(
            "it holds pickled objects, which are never loaded; save numbers",
        ));
    }
    check_text(&head[if head[MAGIC.len()] == 1 { 10 } else { 12 }..]).map_err(io::Error::other)?;
    Ok((NpyHeader::from_reader(head)?, length as u64))
}

/// Refuses headers that the parser cannot handle safely. Its time doubles with each nested bracket,
/// it recurses on signs, and it multiplies the lengths unchecked.
fn check_text(text: &[u8]) -> Result<(), &'static str> {
    let count = |marks: &[u8]| text.iter().filter(|byte| marks.contains(byte)).count();
    if count(b"[") > 0 {
        return Err("it holds records; save one field of them");
    }
    if count(b"{") > 1 || count(b"(") > 1 || count(b"+-") > 0 {
        return Err("its header is not that of an array of numbers");
    }
    let words = text.split(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_');
    let mut numbers = words.filter(|word| word.first().is_some_and(u8::is_ascii_digit));
    let times = |product: u64, word| {
        product.checked_mul(str::from_utf8(word).ok()?.parse::<u64>().ok()?.max(1))
    };
    numbers.try_fold(1, times).map(drop).ok_or("its shape is too large, or not in plain decimals")
}

/// Returns the type and shape of a file of this size, and gives its elements to any `sink`.
pub(super) fn visit(
    file: &mut dyn Read,
    file_bytes: u64,
    path: &Path,
    sink: Option<Sink<'_>>,
) -> Result<(Scalar, Vec<u64>)> {
    let header = Header::read(file, file_bytes, path)?;
    if let Some(sink) = sink {
        read_elements(file, &header, path, sink)?;
    }
    Ok((header.element, header.shape))
}

/// Passes the elements to `sink`, little-endian and with the last dimension contiguous.
fn read_elements(file: &mut dyn Read, header: &Header, path: &Path, sink: Sink<'_>) -> Result<()> {
    let &Header { element, ref shape, is_big_endian, is_fortran } = header;
    let bytes = size(element, shape)?;
    let size = element.bytes();
    let mut in_order = |piece: &[u8]| {
        if !is_big_endian {
            return sink(piece);
        }
        let swapped = piece.chunks_exact(size).flat_map(|number| number.iter().rev().copied());
        sink(&Vec::from_iter(swapped))
    };
    if !is_fortran {
        return read_pieces(file, bytes, path, &mut in_order);
    }
    let mut contents = room(bytes)?;
    read_pieces(file, bytes, path, &mut |piece| {
        contents.extend_from_slice(piece);
        Ok(())
    })?;
    for window in windows(0..bytes) {
        let mut reordered = Vec::new();
        for position in window.start / size as u64..window.end / size as u64 {
            // The digits of a position, in the other order.
            let digit = |(stored, rest): (u64, u64), length: &u64| {
                (stored * length + rest % length, rest / length)
            };
            let (stored, _) = shape.iter().rev().fold((0, position), digit);
            reordered.extend_from_slice(&contents[stored as usize * size..][..size]);
        }
        in_order(&reordered)?;
    }
    Ok(())
}

/// Returns the header of a file with this type and shape.
pub(super) fn header(element: Scalar, shape: &[u64]) -> Vec<u8> {
    let lengths: String = shape.iter().map(|length| format!("{length},")).collect();
    let letter = letter(element);
    let bytes = element.bytes();
    let mut text =
        format!("{{'descr': '<{letter}{bytes}', 'fortran_order': False, 'shape': ({lengths}), }}");
    let prefix = MAGIC.len() + 4;
    let length = (prefix + text.len() + 1).next_multiple_of(ALIGNMENT) - prefix;
    text = format!("{text:width$}\n", width = length - 1);
    [MAGIC, &[1, 0], &(length as u16).to_le_bytes(), text.as_bytes()].concat()
}

fn letter(element: Scalar) -> &'static str {
    match element {
        Scalar::Bf16 => "V",
        _ if is_float(element) => "f",
        _ if is_signed(element) => "i",
        _ => "u",
    }
}
