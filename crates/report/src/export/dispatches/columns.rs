//! The columns: their names and types.
//!
//! Integers are signed and times are in microseconds, since Spark reads neither unsigned 64-bit
//! numbers as integers nor nanosecond timestamps at all.

use parquet::data_type::ByteArray;

use super::rows::Row;
use crate::summary::{Methods, reason_name};

pub struct Column<'a> {
    pub name: &'static str,
    pub values: Values<'a>,
}

pub enum Values<'a> {
    Flag(fn(&Row<'a>) -> bool),
    Number(fn(&Row<'a>) -> Option<i64>),
    /// A number that mostly rises, so that differences are stored.
    Rising(fn(&Row<'a>) -> Option<i64>),
    /// Microseconds since 1970.
    Time(fn(&Row<'a>) -> Option<i64>),
    Text(fn(&Row<'a>) -> &'a ByteArray),
    /// A position in [`Group::texts`](super::Group::texts).
    GroupText(fn(&Row<'a>) -> Option<u32>),
    /// One of a few names.
    Word(fn(&Row<'a>) -> Option<&'static str>),
}

/// All but `recording`, `time`, `device_name` and `stack` are fields of the view of dispatches too.
pub fn all<'a>() -> Vec<Column<'a>> {
    use Values::{Flag, GroupText, Number, Rising, Text, Time, Word};
    let column = |name, values| Column { name, values };
    vec![
        column("recording", Text(|row| &row.queue_info.recording)),
        column("host", Text(|row| &row.queue_info.host)),
        column("rank", Number(|row| row.queue_info.stream.process.rank.map(i64::from))),
        column("pid", Number(|row| Some(row.queue_info.stream.process.pid.into()))),
        column("device", Number(|row| Some(row.queue_info.queue.record.device.into()))),
        column("device_name", Text(|row| &row.queue_info.device_name)),
        column("queue", Number(|row| Some(row.queue_info.queue.record.index.into()))),
        column("kernel", Text(|row| &row.kernel.name)),
        column("id", Text(|row| &row.kernel.id)),
        column(
            "time",
            Time(|row| row.queue_info.unix_us(start_ns(row).or(row.submitted_ns).unwrap_or(0))),
        ),
        column("start_ns", Rising(start_ns)),
        column("duration_ns", Number(|row| row.execution.duration_ns().ok().map(signed))),
        column("groups_x", Number(|row| axis(row.groups, 0))),
        column("groups_y", Number(|row| axis(row.groups, 1))),
        column("groups_z", Number(|row| axis(row.groups, 2))),
        column("indirect", Flag(|row| row.indirect)),
        column("workgroup_x", Number(|row| axis(row.kernel.workgroup_size, 0))),
        column("workgroup_y", Number(|row| axis(row.kernel.workgroup_size, 1))),
        column("workgroup_z", Number(|row| axis(row.kernel.workgroup_size, 2))),
        column("specialization", Text(|row| &row.kernel.specialization)),
        column("push_constants", GroupText(|row| Some(row.constants))),
        column("timing", Word(|row| start_ns(row).and(Methods::of(row.execution.flags).name()))),
        column("untimed_reason", Word(|row| row.execution.time.err().map(reason_name))),
        column("repeats", Number(|row| Some(row.execution.repeats.into()))),
        column("sampled", Flag(|row| row.execution.flags.sampled)),
        column("after_barrier", Flag(|row| row.execution.flags.after_barrier)),
        column("invocations", Number(|row| row.invocations.map(signed))),
        column("submission", Rising(|row| Some(signed(row.submission)))),
        column("submitted_ns", Rising(|row| row.submitted_ns)),
        column("label", GroupText(|row| row.label)),
        column("stack", GroupText(|row| row.stack.frames)),
        column("caller_function", GroupText(|row| row.stack.caller_function)),
        column("caller_file", GroupText(|row| row.stack.caller_file)),
        column("caller_line", Number(|row| row.stack.caller_line.map(i64::from))),
    ]
}

fn start_ns(row: &Row<'_>) -> Option<i64> {
    row.execution.time.ok().map(|time| time.start_ns)
}

fn axis(size: Option<[u32; 3]>, axis: usize) -> Option<i64> {
    size.map(|size| size[axis].into())
}

fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
