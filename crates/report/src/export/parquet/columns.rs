//! The columns: their names, types and encodings.
//!
//! Integers are signed and times are in microseconds, since Spark reads neither unsigned 64-bit
//! numbers as integers nor nanosecond timestamps at all.

use parquet::basic::{Encoding, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, Int64Type};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterPropertiesBuilder};
use parquet::file::writer::SerializedColumnWriter;
use parquet::schema::types::Type;

use super::rows::{GROUP_TEXT_BYTES, Group, Row};
use crate::summary::{Methods, reason_name};

/// This many values are handed to the encoder at once, so that they stay in the cache.
const BATCH_ROWS: usize = 1024;

pub(super) struct Column<'a> {
    name: &'static str,
    values: Values<'a>,
}

enum Values<'a> {
    Flag(fn(&Row<'a>) -> bool),
    Number(fn(&Row<'a>) -> Option<i64>),
    /// A number that mostly rises, so that differences are stored.
    Rising(fn(&Row<'a>) -> Option<i64>),
    /// Microseconds since 1970.
    Time(fn(&Row<'a>) -> Option<i64>),
    Text(fn(&Row<'a>) -> &'a ByteArray),
    /// A position in [`Group::texts`].
    GroupText(fn(&Row<'a>) -> Option<u32>),
    /// One of a few names.
    Word(fn(&Row<'a>) -> Option<&'static str>),
}

/// All but `recording`, `time`, `device_name` and `stack` are fields of the view of dispatches too.
pub(super) fn all<'a>() -> Vec<Column<'a>> {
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

impl<'a> Column<'a> {
    pub(super) fn field(&self) -> Result<Type> {
        let (physical, logical) = match self.values {
            Values::Flag(_) => (Physical::BOOLEAN, None),
            Values::Number(_) | Values::Rising(_) => (Physical::INT64, None),
            Values::Time(_) => {
                (Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MICROS)))
            }
            Values::Text(_) | Values::GroupText(_) | Values::Word(_) => {
                (Physical::BYTE_ARRAY, Some(LogicalType::String))
            }
        };
        let field = Type::primitive_type_builder(self.name, physical);
        field.with_repetition(Repetition::OPTIONAL).with_logical_type(logical).build()
    }

    pub(super) fn configure(&self, properties: WriterPropertiesBuilder) -> WriterPropertiesBuilder {
        match self.values {
            Values::Flag(_) | Values::Number(_) => properties,
            Values::Rising(_) | Values::Time(_) => properties
                .set_column_dictionary_enabled(self.name.into(), false)
                .set_column_encoding(self.name.into(), Encoding::DELTA_BINARY_PACKED),
            // Nearly every group has every text, so their bounds would let a reader skip nothing.
            // A stack is kilobytes long, and a full dictionary would have each row repeat it.
            Values::Text(_) | Values::GroupText(_) | Values::Word(_) => properties
                .set_column_statistics_enabled(self.name.into(), EnabledStatistics::None)
                .set_column_dictionary_page_size_limit(self.name.into(), 2 * GROUP_TEXT_BYTES),
        }
    }

    pub(super) fn write(
        &self,
        Group { rows, texts, .. }: &Group<'a>,
        chunk: &mut SerializedColumnWriter<'_>,
    ) -> Result<()> {
        let rows = rows.iter();
        match self.values {
            Values::Flag(flag) => write::<BoolType>(rows.map(flag).map(Some), chunk),
            Values::Number(number) | Values::Rising(number) | Values::Time(number) => {
                write::<Int64Type>(rows.map(number), chunk)
            }
            Values::Text(text) => write::<ByteArrayType>(rows.map(text).cloned().map(Some), chunk),
            Values::GroupText(position) => {
                let text = |row| Some(texts[position(row)? as usize].clone());
                write::<ByteArrayType>(rows.map(text), chunk)
            }
            Values::Word(word) => {
                let text = |row| Some(bytes::Bytes::from_static(word(row)?.as_bytes()).into());
                write::<ByteArrayType>(rows.map(text), chunk)
            }
        }
    }
}

fn write<T: DataType>(
    mut cells: impl ExactSizeIterator<Item = Option<T::T>>,
    chunk: &mut SerializedColumnWriter<'_>,
) -> Result<()> {
    let mut values = Vec::new();
    let mut present = Vec::new();
    while cells.len() > 0 {
        for cell in cells.by_ref().take(BATCH_ROWS) {
            present.push(i16::from(cell.is_some()));
            values.extend(cell);
        }
        chunk.typed::<T>().write_batch(&values, Some(&present), None)?;
        values.clear();
        present.clear();
    }
    Ok(())
}
