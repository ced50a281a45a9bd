//! Reads memory piece by piece, so that the host never has to hold all of it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

/// How much is held at a time. It is a multiple of a pointer's size, so no piece cuts one in two.
const PIECE_BYTES: u64 = 256 << 10;

/// A function that fills a slice with the contents of some memory from an offset on.
pub type ReadAt<'a> = &'a dyn Fn(u64, &mut [u8]) -> Result<(), String>;

/// Calls `visit` with the offset and the contents of each piece of a range, in order.
pub fn for_each_piece(
    range: Range<u64>,
    read: ReadAt<'_>,
    mut visit: impl FnMut(u64, &[u8]) -> Result<(), String>,
) -> Result<(), String> {
    let mut buffer = buffer_for(&range)?;
    for piece in pieces(&range) {
        let contents = &mut buffer[..(piece.end - piece.start) as usize];
        read(piece.start, contents)?;
        visit(piece.start, contents)?;
    }
    Ok(())
}

/// Returns the extent from the first byte of a range that differs to the last.
pub(crate) fn changed_extent(
    range: Range<u64>,
    before: ReadAt<'_>,
    after: ReadAt<'_>,
) -> Result<Option<Range<u64>>, String> {
    let mut old = buffer_for(&range)?;
    let mut new = buffer_for(&range)?;
    let mut first_change = |pieces: &mut dyn Iterator<Item = Range<u64>>| {
        for piece in pieces {
            let length = (piece.end - piece.start) as usize;
            before(piece.start, &mut old[..length])?;
            after(piece.start, &mut new[..length])?;
            if let Some(found) = difference(&old[..length], &new[..length]) {
                return Ok(Some(piece.start + found.start..piece.start + found.end));
            }
        }
        Ok::<_, String>(None)
    };
    let Some(first) = first_change(&mut pieces(&range))? else { return Ok(None) };
    let last = first_change(&mut pieces(&(first.end..range.end)).rev())?;
    Ok(Some(first.start..last.map_or(first.end, |last| last.end)))
}

fn difference(old: &[u8], new: &[u8]) -> Option<Range<u64>> {
    // Whole slices are compared far faster than bytes.
    if old == new {
        return None;
    }
    let differences = || old.iter().zip(new).map(|(old, new)| old != new);
    let first = differences().position(|differs| differs)?;
    let last = differences().rposition(|differs| differs)?;
    Some(first as u64..last as u64 + 1)
}

fn pieces(range: &Range<u64>) -> impl DoubleEndedIterator<Item = Range<u64>> + use<> {
    let Range { start, end } = *range;
    let starts = (0..(end - start).div_ceil(PIECE_BYTES)).map(move |it| start + it * PIECE_BYTES);
    starts.map(move |start| start..end.min(start + PIECE_BYTES))
}

fn buffer_for(range: &Range<u64>) -> Result<Vec<u8>, String> {
    let bytes = PIECE_BYTES.min(range.end - range.start) as usize;
    let mut buffer = Vec::new();
    if buffer.try_reserve_exact(bytes).is_err() {
        return Err(format!("the host has no room for a buffer of {bytes} bytes"));
    }
    buffer.resize(bytes, 0);
    Ok(buffer)
}

/// A snapshot's memory. Its files are not compressed, so it can be read at any offset.
pub struct PlainMemory {
    pub(crate) before: File,
    /// The extent that changed, and its file.
    pub(crate) after: Option<(Range<u64>, File)>,
}

impl PlainMemory {
    /// A [`ReadAt`] for the contents just before the dispatch.
    pub fn read_before(&self, offset: u64, contents: &mut [u8]) -> Result<(), String> {
        read_file(&self.before, offset, contents)
    }

    /// A [`ReadAt`] for the contents just after the dispatch.
    pub(crate) fn read_after(&self, offset: u64, contents: &mut [u8]) -> Result<(), String> {
        let wanted = offset..offset + contents.len() as u64;
        let changed = self.change_within(wanted.clone());
        if changed != wanted {
            self.read_before(offset, contents)?;
        }
        match &self.after {
            Some((extent, file)) if !changed.is_empty() => {
                let part = (changed.start - offset) as usize..(changed.end - offset) as usize;
                read_file(file, changed.start - extent.start, &mut contents[part])
            }
            _ => Ok(()),
        }
    }

    /// The part of a range that is in the extent that changed. It may be empty.
    pub(crate) fn change_within(&self, range: Range<u64>) -> Range<u64> {
        let extent = self.after.as_ref().map_or(0..0, |(extent, _)| extent.clone());
        extent.start.clamp(range.start, range.end)..extent.end.clamp(range.start, range.end)
    }
}

fn read_file(mut file: &File, offset: u64, contents: &mut [u8]) -> Result<(), String> {
    let read = file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(contents));
    read.map_err(|cause| format!("a file of its memory cannot be read: {cause}"))
}

/// A [`ReadAt`] for memory that the host holds.
pub(crate) fn read_slice(whole: &[u8], offset: u64, contents: &mut [u8]) -> Result<(), String> {
    contents.copy_from_slice(&whole[offset as usize..][..contents.len()]);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_extent_of_a_change_is_exact_wherever_its_ends_lie_among_the_pieces() {
        let before = vec![7; 3 * PIECE_BYTES as usize + 5];
        let bytes = before.len() as u64;
        let extent = |after: &[u8]| {
            let old = |offset, contents: &mut [u8]| read_slice(&before, offset, contents);
            let new = |offset, contents: &mut [u8]| read_slice(after, offset, contents);
            changed_extent(0..bytes, &old, &new).unwrap()
        };
        assert_eq!(extent(&before), None);
        let places = [0, PIECE_BYTES - 1, PIECE_BYTES, 2 * PIECE_BYTES + 9, bytes - 1];
        for (index, &first) in places.iter().enumerate() {
            for &last in &places[index..] {
                let mut after = before.clone();
                after[first as usize] = 0;
                after[last as usize] = 0;
                assert_eq!(extent(&after), Some(first..last + 1));
            }
        }
    }
}
