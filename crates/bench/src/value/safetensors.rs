//! The safetensors format. Only the header and one array are read, as a file may be a whole model.

use std::io::{self, Read, Seek, SeekFrom};

use gpulap::{Result, Scalar};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use super::Value;
use super::file::Location;

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

/// The size of the header's length, to a multiple of which the header is padded.
const LENGTH_BYTES: usize = size_of::<u64>();

/// Where a type has two rows, it is written as the first.
const TYPES: [(Dtype, Scalar); 13] = [
    (Dtype::U8, Scalar::U8),
    (Dtype::U16, Scalar::U16),
    (Dtype::U32, Scalar::U32),
    (Dtype::U64, Scalar::U64),
    (Dtype::I8, Scalar::I8),
    (Dtype::I16, Scalar::I16),
    (Dtype::I32, Scalar::I32),
    (Dtype::I64, Scalar::I64),
    (Dtype::F16, Scalar::F16),
    (Dtype::BF16, Scalar::Bf16),
    (Dtype::F32, Scalar::F32),
    (Dtype::F64, Scalar::F64),
    (Dtype::BOOL, Scalar::U8),
];

/// Seeks to an array's first element, and returns its type and shape.
pub(super) fn seek_to_array(
    file: &mut (impl Read + Seek),
    file_bytes: u64,
    location: &Location,
) -> Result<(Scalar, Vec<u64>)> {
    let path = &location.path;
    let unreadable = |cause| error!(Io, "cannot read {path:?} as a safetensors file: {cause}");
    let (metadata, data_start) = read_header(file).map_err(unreadable)?;
    let name = location.choose(metadata.offset_keys())?;
    let Some(TensorInfo { dtype, shape, data_offsets: (start, end) }) = metadata.info(&name) else {
        return Err(error!(InvalidArgument, "{path:?} holds no array {name:?}"));
    };
    let Some(&(_, element)) = TYPES.iter().find(|(known, _)| known == dtype) else {
        return Err(error!(
            InvalidArgument,
            "{name} in {path:?} has the type {dtype:?}; save it as bytes, or as 16-bit floats"
        ));
    };
    let needed = data_start.saturating_add(*end as u64);
    ensure!(
        file_bytes >= needed,
        Io,
        "{path:?} is cut short: it has {file_bytes} of {needed} bytes"
    );
    file.seek(SeekFrom::Start(data_start + *start as u64)).map_err(unreadable)?;
    Ok((element, shape.iter().map(|&length| length as u64).collect()))
}

/// Returns the offset at which the data begins too.
fn read_header(file: &mut impl Read) -> io::Result<(Metadata, u64)> {
    let mut length = [0; LENGTH_BYTES];
    file.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    if length > MAX_HEADER_BYTES {
        return Err(io::Error::other("it does not begin as one"));
    }
    Ok((serde_json::from_reader(file.take(length))?, LENGTH_BYTES as u64 + length))
}

/// Returns the header of a file that holds this one array.
pub(super) fn header(name: &str, value: &Value) -> Result<Vec<u8>> {
    let unwritable = || error!(InvalidArgument, "{} cannot be saved as safetensors", value.kind());
    let &(dtype, _) = TYPES.iter().find(|(_, it)| *it == value.element).ok_or_else(unwritable)?;
    let shape = value.shape.iter().map(|&length| length as usize).collect();
    let info = TensorInfo { dtype, shape, data_offsets: (0, value.bytes as usize) };
    let metadata = Metadata::new(None, vec![(name.into(), info)]).map_err(|_| unwritable())?;
    let mut json = serde_json::to_vec(&metadata).map_err(|_| unwritable())?;
    json.resize(json.len().next_multiple_of(LENGTH_BYTES), b' ');
    Ok([&(json.len() as u64).to_le_bytes(), &json[..]].concat())
}
