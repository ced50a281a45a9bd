//! Reads text and numbers as people save and type them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use gpulap::Result;

use crate::error::failed;

/// No kernel's code or table of numbers is larger.
const MAX_FILE_BYTES: u64 = 256 << 20;

pub(crate) fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let file = File::open(path).map_err(failed("read", path))?;
    let fits = file.metadata().map_err(failed("read", path))?.len() <= MAX_FILE_BYTES;
    ensure!(fits, InvalidArgument, "{path:?} has more than {MAX_FILE_BYTES} bytes");
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).map_err(failed("read", path))?;
    Ok(bytes)
}

/// Decodes UTF-8, or the encoding that a byte order mark names. Another encoding's accents become
/// U+FFFD, which does no harm in a comment or a heading.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

/// A count of elements or workgroups, as people write one. `K`, `M` and `G` are powers of 1,024.
///
/// ```
/// use gpulap_bench::parse_count;
///
/// assert_eq!(["4096", "4_096", "4K", "4Ki", "0x1000"].map(parse_count), [Some(4096); 5]);
/// assert_eq!((parse_count("1e6"), parse_count("1.5")), (Some(1_000_000), None));
/// ```
pub fn parse_count(text: &str) -> Option<u64> {
    gpulap_capture::parse_count(text)
}
