//! Fast paths for the two records that come by the million.
//!
//! They handle what our own writer produces. Anything else, including new fields, goes to prost's
//! generic decoder, which is several times slower on records this small.

use prost::Message;
use prost::encoding::WireType::{self, LengthDelimited, Varint};
use prost::encoding::{decode_key, decode_varint};

use super::blocks::Damaged;
use crate::record::{Batch, Submit};

/// A record that can be decoded into the buffers of an earlier one.
pub(super) trait Refill: Message + Sized {
    /// Reads the value of one field. Returns `None` if the generic decoder is needed.
    fn field(&mut self, number: u32, wire_type: WireType, rest: &mut &[u8]) -> Option<()>;

    #[inline]
    fn refill(&mut self, bytes: &[u8]) -> Result<(), Damaged> {
        if self.refill_quickly(bytes).is_none() {
            self.clear();
            self.merge(bytes)?;
        }
        Ok(())
    }

    #[inline]
    fn refill_quickly(&mut self, mut rest: &[u8]) -> Option<()> {
        self.clear();
        while !rest.is_empty() {
            let (number, wire_type) = decode_key(&mut rest).ok()?;
            self.field(number, wire_type, &mut rest)?;
        }
        Some(())
    }
}

impl Refill for Batch {
    #[inline]
    fn field(&mut self, number: u32, wire_type: WireType, rest: &mut &[u8]) -> Option<()> {
        match (number, wire_type) {
            (1, Varint) => self.submission = varint(rest)?,
            (2, Varint) => self.submitted_ns = varint(rest)?,
            (3, Varint) => self.collected_after_ns = varint(rest)?,
            (4, Varint) => self.continued = varint(rest)? != 0,
            (5, Varint) => self.unfinished = varint(rest)? != 0,
            (6, LengthDelimited) => packed(rest, &mut self.span_ticks, |n| n)?,
            (7, LengthDelimited) => packed(rest, &mut self.shapes, |n| n as u32)?,
            (8, LengthDelimited) => packed(rest, &mut self.flags, |n| n as u32)?,
            (9, LengthDelimited) => packed(rest, &mut self.start_deltas, zigzag)?,
            (10, LengthDelimited) => packed(rest, &mut self.durations, zigzag)?,
            (11, LengthDelimited) => packed(rest, &mut self.invocations, |n| n)?,
            (12, LengthDelimited) => packed(rest, &mut self.open_labels, |n| n as u32)?,
            (13, LengthDelimited) => packed(rest, &mut self.mark_positions, |n| n as u32)?,
            (14, LengthDelimited) => packed(rest, &mut self.mark_names, |n| n as u32)?,
            (15, LengthDelimited) => packed(rest, &mut self.submission_deltas, zigzag)?,
            (16, LengthDelimited) => packed(rest, &mut self.submitted_deltas, zigzag)?,
            (17, Varint) => self.other_work_ended_after_ns = varint(rest)?,
            _ => return None,
        }
        Some(())
    }
}

impl Refill for Submit {
    #[inline]
    fn field(&mut self, number: u32, wire_type: WireType, rest: &mut &[u8]) -> Option<()> {
        match (number, wire_type) {
            (1, Varint) => self.submission = varint(rest)?,
            (2, Varint) => self.queue = varint(rest)? as u32,
            (3, Varint) => self.at_ns = varint(rest)?,
            (4, Varint) => self.call_ns = varint(rest)?,
            (5, Varint) => self.probe_ns = varint(rest)?,
            (6, Varint) => self.command_buffers = varint(rest)? as u32,
            (7, Varint) => self.dispatches = varint(rest)?,
            (8, LengthDelimited) => packed(rest, &mut self.kernels, |n| n as u32)?,
            _ => return None,
        }
        Some(())
    }
}

#[inline(always)]
fn varint(rest: &mut &[u8]) -> Option<u64> {
    decode_varint(rest).ok()
}

/// Takes a length, and that many bytes.
#[inline(always)]
pub(super) fn delimited<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(varint(rest)?).ok()?;
    rest.split_off(..length)
}

#[inline(always)]
fn packed<T>(rest: &mut &[u8], column: &mut Vec<T>, convert: impl Fn(u64) -> T) -> Option<()> {
    let mut values = delimited(rest)?;
    while !values.is_empty() {
        column.push(convert(varint(&mut values)?));
    }
    Some(())
}

fn zigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_agrees_with_prost<R: Refill + Default + PartialEq + std::fmt::Debug>(record: R) {
        let (mut bytes, mut read) = (record.encode_to_vec(), R::default());
        assert_eq!((read.refill_quickly(&bytes), &read), (Some(()), &record));
        prost::encoding::fixed32::encode(99, &7, &mut bytes);
        assert_eq!((read.refill(&bytes).is_ok(), &read), (true, &record));
    }

    #[test]
    fn every_field_is_read_as_prost_reads_it_and_new_ones_are_skipped() {
        assert_agrees_with_prost(Batch {
            submission: 1,
            submitted_ns: u64::MAX,
            collected_after_ns: 300,
            other_work_ended_after_ns: 200,
            continued: true,
            unfinished: true,
            span_ticks: vec![4, 1 << 40],
            shapes: vec![5, u32::MAX],
            flags: vec![6],
            start_deltas: vec![-7, i64::MIN],
            durations: vec![8, i64::MAX],
            invocations: vec![9],
            open_labels: vec![10],
            mark_positions: vec![11],
            mark_names: vec![12],
            submission_deltas: vec![13],
            submitted_deltas: vec![-14],
        });
        assert_agrees_with_prost(Submit {
            submission: 1,
            queue: 2,
            at_ns: 1 << 50,
            call_ns: 4,
            probe_ns: 5,
            command_buffers: 6,
            dispatches: 7,
            kernels: vec![8, 900],
        });
    }
}
