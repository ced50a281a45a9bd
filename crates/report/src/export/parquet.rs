//! One row for each dispatch, as Parquet.

use std::io::{self, Write};
use std::sync::Arc;

use gpulap_trace::read::Recording;
use parquet::basic::{Compression, Encoding, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::data_type::{BoolType, ByteArrayType, DataType, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::Type;

use super::dispatches::columns::{self, Column, Values};
use super::dispatches::{GROUP_TEXT_BYTES, Group, encode_groups};
use crate::Summary;
use crate::output::SCHEMA;

/// This many values are handed to the encoder at once, so that they stay in the cache.
const BATCH_ROWS: usize = 1024;

/// Writes the dispatches of `recording`. The caller should show the summary's warnings.
pub fn write(recording: &Recording, out: &mut (dyn Write + Send)) -> io::Result<Summary> {
    let mut file = begin(&columns::all(), out).map_err(to_io)?;
    let summary = encode_groups(recording, |group| write_group(&group, &mut file).map_err(to_io))?;
    let metadata = |key: &str, value: String| KeyValue::new(key.into(), value);
    file.append_key_value_metadata(metadata("gpulap.schema", SCHEMA.to_string()));
    file.append_key_value_metadata(metadata("gpulap.summary", serde_json::to_string(&summary)?));
    file.close().map_err(to_io)?;
    Ok(summary)
}

fn begin<W: Write + Send>(
    columns: &[Column<'_>],
    out: W,
) -> Result<SerializedFileWriter<W>, ParquetError> {
    let fields = columns.iter().map(|column| column.field().map(Arc::new));
    let schema =
        Type::group_type_builder("dispatch").with_fields(fields.collect::<Result<_, _>>()?);
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk);
    let properties = columns.iter().fold(properties, |so_far, column| column.configure(so_far));
    SerializedFileWriter::new(out, Arc::new(schema.build()?), Arc::new(properties.build()))
}

fn write_group<W: Write + Send>(
    group: &Group<'_>,
    file: &mut SerializedFileWriter<W>,
) -> Result<(), ParquetError> {
    let mut row_group = file.next_row_group()?;
    for column in columns::all() {
        let mut chunk = row_group.next_column()?.expect("the schema has the same columns");
        column.write(group, &mut chunk)?;
        chunk.close()?;
    }
    row_group.close().map(drop)
}

/// Keeps the system's own words for a full disk.
fn to_io(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |io| *io),
        other => other.into(),
    }
}

impl<'a> Column<'a> {
    fn field(&self) -> Result<Type> {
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

    fn configure(&self, properties: WriterPropertiesBuilder) -> WriterPropertiesBuilder {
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

    fn write(
        &self,
        Group { rows, texts, .. }: &Group<'a>,
        chunk: &mut SerializedColumnWriter<'_>,
    ) -> Result<()> {
        let rows = rows.iter();
        match self.values {
            Values::Flag(flag) => write_cells::<BoolType>(rows.map(flag).map(Some), chunk),
            Values::Number(number) | Values::Rising(number) | Values::Time(number) => {
                write_cells::<Int64Type>(rows.map(number), chunk)
            }
            Values::Text(text) => {
                write_cells::<ByteArrayType>(rows.map(text).cloned().map(Some), chunk)
            }
            Values::GroupText(position) => {
                let text = |row| Some(texts[position(row)? as usize].clone());
                write_cells::<ByteArrayType>(rows.map(text), chunk)
            }
            Values::Word(word) => {
                let text = |row| Some(bytes::Bytes::from_static(word(row)?.as_bytes()).into());
                write_cells::<ByteArrayType>(rows.map(text), chunk)
            }
        }
    }
}

fn write_cells<T: DataType>(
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
